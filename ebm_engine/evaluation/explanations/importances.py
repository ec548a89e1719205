"""Term and feature importances, over a dataset's rows or the model's training weights."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ebm_engine.model import FloatArray, Model, Rows, Term, TermKey, scoring
from ebm_engine.model.importance import compute_term_importance


class Importance(NamedTuple):
    """The importance statistics of one term or one feature.

    The statistics are on the link scale and averaged over the classes. `key` holds the term's features, or the one
    feature.
    """

    key: TermKey
    title: str
    mean_absolute: float
    range: float
    variance: float
    #: `variance` divided by the sum of the variances of all terms or all features, as the PiML toolbox reports it.
    variance_fraction: float


def _compute_score_statistics(scores: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Return the mean absolute value, the range and the variance of `scores`, whose rows have `weights`."""
    if weights is not None:
        scores, weights = scores[weights > 0], weights[weights > 0]
    if not len(scores):
        return np.zeros(3)
    variances = np.average((scores - np.average(scores, 0, weights)) ** 2, 0, weights)
    return np.array([np.average(np.abs(scores), 0, weights).mean(), np.ptp(scores), variances.mean()])


def _compute_weighted_statistics(term: Term) -> FloatArray:
    """Return the statistics of `_compute_score_statistics`, computed from the training weights of `term`."""
    return np.array(
        [compute_term_importance(term, measure) for measure in ("avg_weight", "min_max", "variance")]
    )


def _rank_importances(model: Model, statistics: Iterable[tuple[TermKey, FloatArray]]) -> list[Importance]:
    with np.errstate(invalid="ignore"):
        # A single-class model has infinite scores; its importances are 0.
        finite = {key: np.nan_to_num(values, posinf=0.0).tolist() for key, values in statistics}
    total = sum(variance for *_, variance in finite.values()) or 1.0
    importances = [
        Importance(key, model.format_term_title(key), mean, score_range, variance, variance / total)
        for key, (mean, score_range, variance) in finite.items()
    ]
    return sorted(importances, key=lambda importance: -importance.mean_absolute)


def compute_term_importances(
    model: Model, rows: Rows | None = None, weights: FloatArray | None = None
) -> list[Importance]:
    """Compute the importance of each term of `model` on `rows`, sorted by decreasing mean absolute score.

    If `rows` is None, the training weights are used. To evaluate a subset of a dataset, pass that subset of
    `dataset.rows`. `weights` are the sample weights of `rows`.
    """

    def compute_statistics(term: Term) -> FloatArray:
        return (
            _compute_weighted_statistics(term)
            if rows is None
            else _compute_score_statistics(scoring.compute_term_contribution(term, rows), weights)
        )

    return _rank_importances(model, ((term.features, compute_statistics(term)) for term in model.terms))


def compute_feature_importances(
    model: Model, rows: Rows | None = None, weights: FloatArray | None = None
) -> list[Importance]:
    """Compute the importance of each feature that `model` uses, on `rows` or else from the training weights.

    A feature's contribution is its main effect plus an equal fraction of each of its interactions. Without `rows`,
    the joint distribution of those terms is unknown, so their statistics are summed. The mean absolute score and the
    range are then upper bounds, and the variance assumes that the terms are uncorrelated. `weights` are
    the sample weights of `rows`.
    """

    def compute_statistics(name: str) -> FloatArray:
        terms = model.get_feature_terms(name)
        if rows is None:
            return np.sum(
                [_compute_weighted_statistics(term) / np.power(len(term.axes), [1, 1, 2]) for term in terms],
                axis=0,
            )
        scores = np.zeros((len(rows), model.n_outputs))
        for term in terms:
            scoring.add_table(term.axes, term.scores / len(term.axes), rows, scores)
        return _compute_score_statistics(scores, weights)

    return _rank_importances(
        model, (((feature.name,), compute_statistics(feature.name)) for feature in model.used_features)
    )

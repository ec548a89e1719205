"""Metrics of how well predictions rank the labelled rows, with their influence values (see `variance`)."""

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions, memoize_on_instance
from ebm_engine.evaluation.performance.calibration import fit_calibration_spline
from ebm_engine.evaluation.performance.confidence_bounds import Bounds
from ebm_engine.evaluation.performance.ranking import Ranking, get_exposures, rank_predictions, rank_values
from ebm_engine.evaluation.performance.roc_auc import compute_roc_auc
from ebm_engine.evaluation.performance.variance import (
    Variance,
    compute_weighted_mean,
)
from ebm_engine.model import BoolArray, FloatArray
from ebm_engine.model.target import compute_effective_count

#: The 95% quantile of Kolmogorov's distribution.
_KOLMOGOROV_CRITICAL_VALUE = 1.3581


def _list_one_vs_rest_pairs(predictions: Predictions) -> list[tuple[FloatArray, BoolArray]]:
    """List the one-vs-rest problems of `predictions` as `(probabilities, is_positive)` pairs of per-row arrays.

    A binary task has one pair, for the positive class, and a multiclass task has one per class. A pair is omitted
    unless it has both positive and negative rows.
    """
    if predictions.task == "binary":
        pairs = [(predictions.prediction, predictions.observed == 1)]
    else:
        pairs = [
            (column, predictions.outcomes == index) for index, column in enumerate(predictions.responses.T)
        ]
    return [
        (probabilities, is_positive)
        for probabilities, is_positive in pairs
        if is_positive.any() and not is_positive.all()
    ]


@memoize_on_instance
def _rank_one_vs_rest_pairs(predictions: Predictions) -> list[tuple[Ranking, BoolArray]]:
    return [
        (rank_predictions(predictions) if predictions.task == "binary" else rank_values(values), is_positive)
        for values, is_positive in _list_one_vs_rest_pairs(predictions)
    ]


def _average_over_classes(values: list[float]) -> float:
    return sum(values) / len(values) if values else np.nan


def _compute_concordance(ranking: Ranking, upper_masses: FloatArray, lower_masses: FloatArray) -> float:
    """Compute the probability that a row drawn by `upper_masses` outranks one drawn by `lower_masses`."""
    lower_fractions = ranking.compute_lower_fractions(lower_masses)
    return np.einsum("i,i", upper_masses, lower_fractions) / upper_masses.sum()


def _compute_concordance_influences(
    predictions: Predictions, ranking: Ranking, upper: np.ndarray, lower: np.ndarray
) -> FloatArray:
    """Compute the influence values of the concordance whose masses are `upper` and `lower` times the weights."""
    influences = np.zeros(len(predictions))
    for amounts, opposite_amounts, sign in ((upper, lower, 1), (lower, upper, -1)):
        placements = ranking.compute_lower_fractions(predictions.weights * opposite_amounts)
        shares = amounts / compute_weighted_mean(predictions, amounts)
        placements -= compute_weighted_mean(predictions, shares * placements)
        influences += sign * shares * placements
    return influences


@memoize_on_instance
def compute_auc(predictions: Predictions) -> float:
    if not predictions.is_weighted:
        return _average_over_classes(
            [compute_roc_auc(*pair) for pair in _list_one_vs_rest_pairs(predictions)]
        )
    weights = predictions.weights
    return _average_over_classes(
        [
            _compute_concordance(ranking, weights * is_positive, weights * ~is_positive)
            for ranking, is_positive in _rank_one_vs_rest_pairs(predictions)
        ]
    )


@memoize_on_instance
def compute_auc_influences(predictions: Predictions) -> FloatArray:
    """Compute the influence values of the AUC, scaled so that unweighted rows give DeLong's variance estimate."""
    pairs, row_count = _rank_one_vs_rest_pairs(predictions), len(predictions)
    influences = np.zeros(row_count)
    for ranking, is_positive in pairs:
        class_counts = np.bincount(is_positive)
        # DeLong applies Bessel's correction within each class, and `estimate_variance` over all rows.
        corrections = np.sqrt(class_counts / (class_counts - 1) * (row_count - 1) / row_count) / len(pairs)
        class_influences = _compute_concordance_influences(predictions, ranking, is_positive, ~is_positive)
        influences += class_influences * corrections.take(is_positive)
    return influences


def compute_gini(predictions: Predictions) -> float:
    """Compute the Gini coefficient: `2 * auc - 1` or, for a regressor, that of the Lorenz curve."""
    if predictions.task != "regression":
        return 2 * compute_auc(predictions) - 1
    if predictions.observed.min() < 0:
        return np.nan
    masses = predictions.weights * predictions.observed, predictions.weights * get_exposures(predictions)
    return 2 * _compute_concordance(rank_predictions(predictions), *masses) - 1


def compute_gini_influences(predictions: Predictions) -> FloatArray:
    if predictions.task != "regression":
        return 2 * compute_auc_influences(predictions)
    return 2 * _compute_concordance_influences(
        predictions, rank_predictions(predictions), predictions.observed, get_exposures(predictions)
    )


@memoize_on_instance
def _estimate_average_precision(predictions: Predictions) -> tuple[float, FloatArray]:
    """Compute the average precision of `predictions` and its influence values."""
    pairs, weights = _rank_one_vs_rest_pairs(predictions), predictions.weights
    areas, influences = [], np.zeros(len(predictions))
    for ranking, is_positive in pairs:
        positives, flagged = ranking.sum_by_level(weights * is_positive), ranking.sum_at_or_above(weights)
        precisions = positives[::-1].cumsum()[::-1] / flagged
        areas.append(np.einsum("i,i", positives, precisions) / positives.sum())
        # A row changes the precision at every level up to its own.
        shares = positives / flagged
        positive_effects = (precisions - areas[-1] + shares.cumsum()).take(ranking.level_indices)
        effects = is_positive * positive_effects - (shares * precisions).cumsum().take(ranking.level_indices)
        influences += effects * (weights.sum() / positives.sum() / len(pairs))
    return _average_over_classes(areas), influences


def compute_average_precision(predictions: Predictions) -> float:
    return _estimate_average_precision(predictions)[0]


def compute_average_precision_influences(predictions: Predictions) -> FloatArray:
    return _estimate_average_precision(predictions)[1]


def _compute_separations(predictions: Predictions, outcomes: FloatArray) -> FloatArray:
    """Compute sensitivity minus false positive rate with each distinct prediction as the threshold."""
    prevalence = compute_weighted_mean(predictions, outcomes)
    totals = rank_predictions(predictions).sum_at_or_above(predictions.weights * (outcomes - prevalence))
    return totals / (predictions.weights.sum() * prevalence * (1 - prevalence))


def compute_ks(predictions: Predictions) -> float:
    """Compute the Kolmogorov-Smirnov distance between the predictions of the positive and the negative rows."""
    if not np.ptp(predictions.observed):
        return np.nan
    return min(np.abs(_compute_separations(predictions, predictions.observed)).max(), 1.0)


@memoize_on_instance
def _estimate_smooth_ks(predictions: Predictions) -> tuple[float, FloatArray]:
    """Compute the separation, and its influence values, at the threshold where the smooth calibration curve peaks it.

    Unlike the maximum over all thresholds, this is not inflated by the noise of single rows.
    """
    observed, fit = predictions.observed, fit_calibration_spline(predictions)
    separations = _compute_separations(predictions, observed)
    level_index = np.abs(
        separations if fit is None else _compute_separations(predictions, fit.means)
    ).argmax()
    is_flagged = rank_predictions(predictions).level_indices >= level_index
    influences = np.zeros(len(predictions))
    for in_class, sign in ((observed, 1), (1 - observed, -1)):
        shares = in_class / compute_weighted_mean(predictions, in_class)
        influences += sign * shares * (is_flagged - compute_weighted_mean(predictions, shares * is_flagged))
    return abs(separations[level_index]), influences


def compute_ks_influences(predictions: Predictions) -> FloatArray:
    return _estimate_smooth_ks(predictions)[1]


def compute_ks_bounds(predictions: Predictions, distance: float, variance: Variance) -> Bounds:
    """Compute the 95% interval of the Kolmogorov-Smirnov `distance`, centred on `_estimate_smooth_ks`.

    The lower bound is 0 unless the Kolmogorov-Smirnov test rejects equal distributions.
    """
    centre, weights, observed = _estimate_smooth_ks(predictions)[0], predictions.weights, predictions.observed
    null_variance = sum(1 / compute_effective_count(weights * rows) for rows in (observed, 1 - observed))
    is_significant = distance > _KOLMOGOROV_CRITICAL_VALUE * np.sqrt(null_variance)
    low = max(centre - variance.margin, 0.0) if is_significant else 0.0
    return low, np.clip(centre + variance.margin, distance, 1)

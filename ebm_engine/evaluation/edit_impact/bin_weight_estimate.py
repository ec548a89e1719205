"""The impact of an edit, estimated from the training weights without a dataset."""

from typing import NamedTuple

import numpy as np

from ebm_engine.editing.resolution import refine_to_common_axes
from ebm_engine.model import FloatArray, Model, Term
from ebm_engine.model.rebinning import find_source_bins, merge_axes, subtract_finite_scores

_ROUNDING_TOLERANCE = 1e-11
_SAMPLE_SIZE = 2000


class TrainingImpact(NamedTuple):
    #: The largest fraction of training weight whose score changed in any one term. It is 1 if the intercept changed,
    #: and None if the model has no weights.
    affected_fraction: float | None
    #: The change in the mean score.
    mean_shift: float


def _compute_difference_terms(before: Model, after: Model) -> list[Term]:
    """Return, for each changed term, a term whose scores are `after` minus `before`."""
    differences = [
        Term(term.axes, -term.scores, term.weights)
        for term in before.terms
        if after.find_term(term.features) is None
    ]
    for new in after.terms:
        old = before.find_term(new.features)
        if old is None:
            differences.append(new)
        elif old is not new:
            new, old = refine_to_common_axes(after, new, old)
            differences.append(Term(new.axes, subtract_finite_scores(new.scores, old.scores), new.weights))
    return differences


def _is_net_change_zero(differences: list[Term], shift: FloatArray) -> bool:
    """Return whether the term `differences` and the intercept `shift` cancel out, so that no prediction changes.

    Centring and purification have this effect, because they only move scores between terms. The sum is tested on a
    random sample of cells. Return False if all sampled differences are zero.
    """
    rng, axes = np.random.default_rng(0), [axis for term in differences for axis in term.axes]
    names = dict.fromkeys(axis.feature for axis in axes)
    union_axes = {name: merge_axes([axis for axis in axes if axis.feature == name]) for name in names}
    bins = {name: rng.integers(axis.size, size=_SAMPLE_SIZE) for name, axis in union_axes.items()}
    contributions = [
        term.scores[
            tuple(find_source_bins(axis, union_axes[axis.feature])[bins[axis.feature]] for axis in term.axes)
        ]
        for term in differences
    ]
    return any(contribution.any() for contribution in contributions) and bool(
        np.abs(sum(contributions) + shift).max() < _ROUNDING_TOLERANCE
    )


def estimate_training_impact(before: Model, after: Model, output_index: int = 0) -> TrainingImpact:
    """Estimate the fraction of affected training rows and the change in the mean score from the bin weights."""
    shift, differences = (
        subtract_finite_scores(after.intercept, before.intercept),
        _compute_difference_terms(before, after),
    )
    fractions, mean_shift = [float(np.abs(shift).max() > _ROUNDING_TOLERANCE)], float(shift[output_index])
    if len(differences) + shift.any() > 1 and _is_net_change_zero(differences, shift):
        differences, fractions, mean_shift = [], [0.0], 0.0
    for term in differences:
        mean_shift += float(term.compute_mean(term.scores)[output_index])
        fractions.append(float(term.compute_mean(term.scores.any(axis=-1, keepdims=True).astype(float))[0]))
    has_weights = all(term.weights is not None for term in before.terms)
    return TrainingImpact(max(fractions) if has_weights else None, mean_shift)

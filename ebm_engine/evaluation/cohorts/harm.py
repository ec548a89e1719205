"""Detection of the subgroups whose loss an edit increases by more than chance explains."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
lazy from scipy.special import boxcox, ndtri

from ebm_engine.evaluation.cohorts.candidates import (
    MIN_ROW_COUNT,
    BinnedColumn,
    bin_candidate_columns,
    find_outcome_proxies,
)
from ebm_engine.evaluation.cohorts.condition_masks import InapplicableConditionError, compute_subgroup_mask
from ebm_engine.evaluation.cohorts.conditions import Conditions, format_conditions
from ebm_engine.evaluation.cohorts.residual_tests import (
    OutcomeFamily,
    compute_tail_probability,
    estimate_dispersion,
    select_testable_rows,
    sum_by_cluster,
)
from ebm_engine.evaluation.cohorts.subgroup_search import SIGNIFICANCE_LEVEL
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.model import BoolArray, FloatArray

_MAX_AUTOMATIC_RESULTS = 3
_MAX_TESTS_PER_ROUND = 10
_MIN_PROBABILITY = 1e-15
# A relative change in a prediction below this is rounding error.
_ROUNDING_TOLERANCE = 1e-10


class HarmedSubgroup(NamedTuple):
    """A subgroup whose loss is higher after an edit.

    Attributes
    ----------
    label : str
        The name of a saved subgroup, or else the text form of `conditions`.
    conditions : tuple of Condition
        The definition of the subgroup.
    row_count : int
        The number of its rows that have an outcome.
    observed, expected_before, expected_after : float
        The weighted means of the outcome and of the two predictions.
    loss_change : float
        The weighted mean increase in log loss or deviance.
    adjusted_p_value : float
        The one-sided p-value, corrected for all candidates.
    """

    label: str
    conditions: Conditions
    row_count: int
    observed: float
    expected_before: float
    expected_after: float
    loss_change: float
    adjusted_p_value: float


def _compute_loss_changes(before: Predictions, after: Predictions) -> tuple[FloatArray, FloatArray]:
    """Return each row's change in log loss or deviance, and its variance if the truth is midway between the models."""
    if before.task == "multiclass":
        assert before.outcomes is not None
        log_ratios = np.log(before.responses.clip(_MIN_PROBABILITY) / after.responses.clip(_MIN_PROBABILITY))
        probabilities = (before.responses + after.responses) / 2
        centered = log_ratios - (probabilities * log_ratios).sum(axis=1, keepdims=True)
        changes = log_ratios[np.arange(len(before)), before.outcomes.astype(np.intp)]
        return changes, (probabilities * centered**2).sum(axis=1)
    # Each loss is linear in the outcome, up to a term that does not depend on the prediction.
    family = OutcomeFamily.from_predictions(before)
    old, new = family.clip_means(before.prediction), family.clip_means(after.prediction)
    if family.is_binary:
        constants = np.log((1 - old) / (1 - new))
        slopes = np.log(old / new) - constants
    elif power := family.variance_power:
        constants = 2 * (boxcox(new, 2 - power) - boxcox(old, 2 - power))
        slopes = 2 * (boxcox(old, 1 - power) - boxcox(new, 1 - power))
    else:
        constants, slopes = (new - old) * (new + old), 2 * (old - new)
    return constants + slopes * before.observed, slopes**2 * family.compute_variances((old + new) / 2)


class _LossComparison:
    """The weighted loss changes of the labelled rows whose prediction changed."""

    def __init__(self, before: Predictions, after: Predictions, is_changed: BoolArray) -> None:
        self.rows = before.take_rows(is_changed)
        self.dataset_indices = before.get_dataset_indices(np.flatnonzero(is_changed))
        changes, variances = _compute_loss_changes(self.rows, after.take_rows(is_changed))
        means = OutcomeFamily.from_predictions(before).clip_means(before.prediction)
        self.changes = self.rows.weights * changes
        self.variances = self.rows.weights**2 * variances * estimate_dispersion(before, means)

    def compute_p_value(self, mask: BoolArray) -> float:
        """Test whether the mean loss change of the rows in `mask` is positive.

        The variance is the larger of the sandwich estimate and the model-based one. The sandwich estimate alone is
        far too small for a subgroup that happens to have no events.
        """
        changes, variances, weights = self.changes[mask], self.variances[mask], self.rows.weights[mask]
        if changes.sum() <= 0 or not variances.sum():
            return 1.0
        groups = None if self.rows.groups is None else self.rows.groups[mask]
        deviations = sum_by_cluster(changes - weights * changes.sum() / weights.sum(), groups)
        z_score = changes.sum() / np.sqrt(np.maximum(deviations @ deviations, variances.sum()))
        return compute_tail_probability(float(z_score), sum_by_cluster(variances, groups))

    def compute_contrast(self, inside: BoolArray, outside: BoolArray, weights: FloatArray) -> float:
        """Compute the z-score by which the mean loss change `inside` exceeds that `outside`; 0 if either is empty.

        All arguments have one value per row of the dataset.
        """
        means, variance = [], 0.0
        for mask in (inside, outside):
            if not (total_weight := weights[mask].sum()):
                return 0.0
            is_member = mask[self.dataset_indices]
            means.append(self.changes[is_member].sum() / total_weight)
            variance += self.variances[is_member].sum() / total_weight**2
        return float((means[0] - means[1]) / np.sqrt(variance))

    def rank_candidates(
        self, columns: list[BinnedColumn], mask: BoolArray, min_z_score: float
    ) -> list[Conditions]:
        """List the condition of each column that concentrates the loss increase of the rows in `mask` best."""
        values = np.zeros((len(mask), 4))
        values[mask, 0], values[mask, 1] = self.changes[mask], self.variances[mask]
        priorities: dict[Conditions, float] = {}
        for column in columns:
            changes, variances = column.sum_by_condition(values).T[:2]
            is_promising = (changes > min_z_score * np.sqrt(variances)) & (column.row_counts >= MIN_ROW_COUNT)
            if is_promising.any():
                # Dividing by the size of the whole subgroup prefers the one with the fewest unaffected rows.
                scores = np.where(is_promising, changes / np.sqrt(np.maximum(column.row_counts, 1)), 0)
                priorities[(column.conditions[scores.argmax()],)] = scores.max()
        return sorted(priorities, key=lambda conditions: -priorities[conditions])


def _iterate_harmed_conditions(
    dataset: Dataset,
    before: Predictions,
    comparison: _LossComparison,
    is_explained: BoolArray,
    family_count: int,
) -> Iterator[tuple[Conditions, float]]:
    """Yield single conditions with their adjusted p-values, each tested on the rows outside the earlier results.

    `is_explained` marks the rows of `dataset` in earlier results. A subgroup must also be harmed more than the other
    rows. If the loss increases but no subgroup stands out, yield the empty conditions.
    """
    columns = bin_candidate_columns(dataset)
    other_columns = [
        column.take_rows(before.row_indices)
        for column in columns
        if column.name not in dataset.binding.columns
    ]
    proxies = find_outcome_proxies(dataset, other_columns, before.observed - before.prediction)
    columns = [
        column.take_rows(comparison.dataset_indices) for column in columns if column.name not in proxies
    ]
    multiplier = family_count * max(sum(len(column.conditions) for column in columns), 1)
    min_z_score = -ndtri(SIGNIFICANCE_LEVEL / multiplier)
    weights = np.zeros(len(dataset))
    weights[before.get_dataset_indices(np.arange(len(before)))] = before.weights

    def evaluate_candidate(conditions: Conditions) -> tuple[Conditions, BoolArray, float] | None:
        mask = compute_subgroup_mask(dataset, conditions)
        inside, outside = mask & ~is_explained, ~mask & ~is_explained
        p_value = comparison.compute_p_value(inside[comparison.dataset_indices]) * multiplier
        if (
            p_value <= SIGNIFICANCE_LEVEL
            and comparison.compute_contrast(inside, outside, weights) > min_z_score
        ):
            return conditions, mask, p_value
        return None

    for _ in range(_MAX_AUTOMATIC_RESULTS):
        candidates = comparison.rank_candidates(
            columns, ~is_explained[comparison.dataset_indices], min_z_score
        )
        if (
            result := next(filter(None, map(evaluate_candidate, candidates[:_MAX_TESTS_PER_ROUND])), None)
        ) is None:
            break
        conditions, mask, p_value = result
        yield conditions, p_value
        is_explained = is_explained | mask
    if not is_explained.any():
        p_value = comparison.compute_p_value(np.ones(len(comparison.rows), dtype=bool)) * multiplier
        if p_value <= SIGNIFICANCE_LEVEL:
            yield (), p_value


def find_harmed_subgroups(
    dataset: Dataset,
    before: Predictions,
    after: Predictions,
    saved_subgroups: Mapping[str, Conditions] | None = None,
    dataset_count: int = 1,
) -> list[HarmedSubgroup]:
    """Find the subgroups whose log loss or deviance is significantly higher after an edit.

    The candidates are `saved_subgroups` and all subgroups of one condition. If the edit harms none of them, the
    probability of any result is at most about 5%.

    Parameters
    ----------
    dataset : Dataset
        The result of `bind`.
    before, after : Predictions
        The results of `ScoreCache.scored` for the same rows of `dataset`.
    saved_subgroups : mapping of str to tuple of Condition, optional
        Subgroups by name. One whose column `dataset` lacks is skipped.
    dataset_count : int, default=1
        The number of datasets on which the edit is tested, which share the significance level.

    Returns
    -------
    list of HarmedSubgroup
        The saved subgroups, followed by at most three that are harmed more than the other rows. If the loss
        increases but there are none of either kind, the only item is "all cases", with no conditions.
    """
    before, after, saved_subgroups = select_testable_rows(before), after.labelled, saved_subgroups or {}
    is_changed = ~np.isclose(before.responses, after.responses, rtol=_ROUNDING_TOLERANCE, atol=0).all(axis=1)
    if len(before) < MIN_ROW_COUNT or not is_changed.any():
        return []
    comparison = _LossComparison(before, after, is_changed)
    family_count = dataset_count * (2 if saved_subgroups else 1)

    def summarize_subgroup(label: str, conditions: Conditions, p_value: float) -> HarmedSubgroup:
        mask = compute_subgroup_mask(dataset, conditions)
        is_member = mask if before.row_indices is None else mask[before.row_indices]
        weights = before.weights[is_member]
        observed, old, new = (
            float(np.average(values[is_member], weights=weights))
            for values in (before.observed, before.prediction, after.prediction)
        )
        loss_change = float(comparison.changes[mask[comparison.dataset_indices]].sum() / weights.sum())
        return HarmedSubgroup(label, conditions, len(weights), observed, old, new, loss_change, p_value)

    results, is_explained = [], np.zeros(len(dataset), dtype=bool)
    for name, conditions in saved_subgroups.items():
        with suppress(InapplicableConditionError):
            mask = compute_subgroup_mask(dataset, conditions)
            p_value = (
                comparison.compute_p_value(mask[comparison.dataset_indices])
                * family_count
                * len(saved_subgroups)
            )
            if p_value <= SIGNIFICANCE_LEVEL:
                results.append(summarize_subgroup(name, conditions, p_value))
                is_explained |= mask
    harmed_conditions = _iterate_harmed_conditions(dataset, before, comparison, is_explained, family_count)
    return results + [
        summarize_subgroup(format_conditions(conditions) or "all cases", conditions, p_value)
        for conditions, p_value in harmed_conditions
    ]

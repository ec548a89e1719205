"""A search for the subgroups of one or two conditions in which a model is worst calibrated.

Histograms of residual sums rank all candidates approximately. The best are then tested on their rows, with a
Bonferroni correction for all candidates. Each discovery gets its own offset in the baseline before the next round, so
that subgroups which merely overlap it are not discoveries.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
lazy from scipy.special import ndtri, xlogy

from ebm_engine.evaluation.cohorts.candidates import (
    MIN_ROW_COUNT,
    BinnedColumn,
    bin_candidate_columns,
    find_outcome_proxies,
)
from ebm_engine.evaluation.cohorts.condition_masks import compute_subgroup_mask
from ebm_engine.evaluation.cohorts.conditions import Conditions, format_conditions
from ebm_engine.evaluation.cohorts.histograms import sum_by_bin_pair
from ebm_engine.evaluation.cohorts.residual_tests import CalibrationBaseline, select_testable_rows
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.model import BoolArray, FloatArray, IndexArray

#: The limit on the probability of any false discovery.
SIGNIFICANCE_LEVEL = 0.05
_MAX_STRATUM_SIZE = 50_000
# Not a common seed, so that the sample is independent of simulated data.
_SAMPLE_SEED = 7_340_033
_MAX_ROUNDS = 8
_MAX_TESTS_PER_ROUND = 12
# With more columns, pairs are formed among those with the highest single-condition z-scores.
_MAX_PAIRED_COLUMNS = 30
# A candidate is tested on its rows if its approximate z-score reaches this fraction of the critical value.
_SCREENING_FRACTION = 0.85
# A subgroup is a near-duplicate if this fraction of its rows is in earlier discoveries of the same direction.
_MAX_OVERLAP_FRACTION = 0.7
# The z-score by which the rows that a second condition excludes must differ from those that it keeps.
_MIN_CONTRAST = 3.5


class MiscalibratedSubgroup(NamedTuple):
    """A subgroup whose outcomes differ from its predictions by more than chance and overall miscalibration explain.

    Attributes
    ----------
    conditions : tuple of Condition
        One or two conditions. `label` is their text form.
    row_count : int
        The number of its rows that have an outcome.
    observed, expected : float
        The weighted means of the outcome and of the prediction.
    adjusted_p_value : float
        The p-value, corrected for all candidates.
    """

    conditions: Conditions
    row_count: int
    observed: float
    expected: float
    adjusted_p_value: float

    @property
    def label(self) -> str:
        return format_conditions(self.conditions)

    @property
    def observed_expected_ratio(self) -> float | None:
        return self.observed / self.expected if self.expected > 0 and self.observed >= 0 else None


class SubgroupSearch(NamedTuple):
    """The result of `find_miscalibrated_subgroups`.

    Attributes
    ----------
    subgroups : list of MiscalibratedSubgroup
        The discoveries, strongest first.
    tested_count : int
        The number of candidates; 0 if there are too few rows with an outcome.
    outcome_proxies : list of str
        The columns that were left out because they restate the outcome.
    """

    subgroups: list[MiscalibratedSubgroup]
    tested_count: int
    outcome_proxies: list[str]


class _Discovery(NamedTuple):
    conditions: Conditions
    #: Indices into the searched predictions.
    indices: IndexArray
    adjusted_p_value: float


def _build_row_values(baseline: CalibrationBaseline) -> FloatArray:
    """Return each row's residual from the baseline, residual from the prediction, variance, and the count 1."""
    weights, observed = baseline.predictions.weights, baseline.predictions.observed
    residuals = [weights * (observed - means) for means in (baseline.means, baseline.original_means)]
    return np.column_stack([*residuals, baseline.variances * baseline.dispersion, np.ones(len(weights))])


def _approximate_z_scores(sums: FloatArray, totals: FloatArray, event_weight: float | None) -> FloatArray:
    """Approximate the absolute z-scores of `compute_p_value` from `sums` of `_build_row_values` on the last axis.

    `totals` are the sums over all rows. `event_weight` is the typical weight of an event, or None for amounts.
    """
    residuals, original_residuals, variances, counts = np.moveaxis(sums, -1, 0)
    is_valid = (counts >= MIN_ROW_COUNT) & (counts < totals[3]) & (residuals * original_residuals > 0)
    with np.errstate(all="ignore"):
        z_scores = np.minimum(
            abs(residuals) / np.sqrt(variances * np.maximum(1 - variances / totals[2], 0.05)),
            abs(original_residuals) / np.sqrt(variances),
        )
        if event_weight is not None:
            # Bennett's function discounts an excess over a small expected count.
            excess = np.maximum(residuals * event_weight / variances, 1e-4)
            z_scores *= np.sqrt(2 * (xlogy(1 + excess, 1 + excess) - excess)) / excess
    return np.where(is_valid & np.isfinite(z_scores), z_scores, 0)


class _CandidateScreen:
    """Ranks the candidates of `columns` by their approximate z-scores."""

    def __init__(self, columns: list[BinnedColumn]) -> None:
        self._columns = columns
        single_count = sum(len(column.conditions) for column in columns)
        #: The number of candidates, by number of conditions.
        self.candidate_counts = {1: single_count, 2: max(single_count * (single_count - 1) // 2, 1)}
        self._paired_columns: list[BinnedColumn] = []

    def compute_multiplier(self, condition_count: int) -> int:
        """Return the Bonferroni multiplier. Single conditions and pairs each get half of the significance level."""
        return 2 * self.candidate_counts[condition_count]

    def _compute_critical_value(self, condition_count: int) -> float:
        return -ndtri(SIGNIFICANCE_LEVEL / 2 / self.compute_multiplier(condition_count))

    def _select_paired_columns(self, single_z_scores: FloatArray) -> None:
        indices = np.sort(np.argsort(-single_z_scores.max(axis=1), kind="stable")[:_MAX_PAIRED_COLUMNS])
        self._paired_columns = [self._columns[index] for index in indices]
        self._codes = np.stack([column.codes for column in self._paired_columns])
        self._memberships = np.stack([column.membership for column in self._paired_columns])
        # A column paired with itself gives ranges.
        self._pairs = np.array(list(combinations_with_replacement(range(len(indices)), 2)), dtype=np.intp)

    def rank_candidates(self, baseline: CalibrationBaseline) -> list[Conditions]:
        """List the best candidate of each column and column pair that may be significant, best first.

        A column pair without such a candidate is left out of later calls.
        """
        values, weights = _build_row_values(baseline), baseline.predictions.weights
        totals = np.ones(len(values)) @ values
        event_weight = (
            totals[2] / (baseline.variances / weights).sum() if baseline.family.is_discrete else None
        )
        single_sums = np.stack([column.sum_by_condition(values) for column in self._columns])
        single_z_scores = _approximate_z_scores(single_sums, totals, event_weight)
        if not self._paired_columns:
            self._select_paired_columns(single_z_scores)
        histograms = np.moveaxis(sum_by_bin_pair(self._codes, self._pairs, values), -1, 0)
        first, second = self._memberships[self._pairs.T]
        pair_sums = np.moveaxis(first @ np.ascontiguousarray(histograms) @ second.mT, 0, -1)
        pair_z_scores = _approximate_z_scores(pair_sums, totals, event_weight)

        # Subtracting the squared critical value ranks a pair above a single condition only if it is clearly better.
        priorities: dict[Conditions, float] = {}
        critical_value = self._compute_critical_value(1)
        for column, z_scores in zip(self._columns, single_z_scores, strict=True):
            if z_scores.max() > _SCREENING_FRACTION * critical_value:
                priorities[(column.conditions[z_scores.argmax()],)] = z_scores.max() ** 2 - critical_value**2
        critical_value = self._compute_critical_value(2)
        is_promising = pair_z_scores.max(axis=(1, 2)) > _SCREENING_FRACTION * critical_value
        self._pairs = self._pairs[is_promising]
        for pair, z_scores in zip(self._pairs, pair_z_scores[is_promising], strict=True):
            indices = np.unravel_index(z_scores.argmax(), z_scores.shape)
            conditions = tuple(
                self._paired_columns[column_index].conditions[index]
                for column_index, index in zip(pair, indices, strict=True)
            )
            if conditions[0] != conditions[1]:
                priorities[conditions] = z_scores.max() ** 2 - critical_value**2
        return sorted(priorities, key=lambda conditions: -priorities[conditions])


def sample_large_predictions(predictions: Predictions) -> Predictions:
    """Sample about `_MAX_STRATUM_SIZE` rows with an event, and as many without, reweighted by inclusion probability.

    A smaller stratum is kept whole, so that rare events are not lost.
    """
    if len(predictions) <= 2 * _MAX_STRATUM_SIZE:
        return predictions
    strata = (predictions.observed != 0).astype(np.intp)
    probabilities = (_MAX_STRATUM_SIZE / np.maximum(np.bincount(strata), _MAX_STRATUM_SIZE))[strata]
    is_sampled = np.random.default_rng(_SAMPLE_SEED).random(len(predictions)) < probabilities
    sample = predictions.take_rows(is_sampled)
    assert sample.target is not None
    return replace(sample, target=replace(sample.target, weights=sample.weights / probabilities[is_sampled]))


def _find_member_indices(dataset: Dataset, predictions: Predictions, conditions: Conditions) -> IndexArray:
    """Return the indices into `predictions` of the rows that satisfy `conditions`."""
    mask = compute_subgroup_mask(dataset, conditions)
    return np.flatnonzero(mask if predictions.row_indices is None else mask[predictions.row_indices])


def _list_discoveries(
    dataset: Dataset, predictions: Predictions, screen: _CandidateScreen
) -> list[_Discovery]:
    """List the significant candidate with the highest rank in each round."""
    baseline = CalibrationBaseline(predictions)

    def evaluate_candidate(conditions: Conditions, indices: IndexArray) -> _Discovery | None:
        if len(indices) < MIN_ROW_COUNT:
            return None
        p_value = baseline.compute_p_value(indices) * screen.compute_multiplier(len(conditions))
        return _Discovery(conditions, indices, p_value) if p_value <= SIGNIFICANCE_LEVEL else None

    def simplify_discovery(discovery: _Discovery) -> _Discovery:
        """Drop one of two conditions if the rows that it excludes are not clearly different."""
        for condition in discovery.conditions if len(discovery.conditions) > 1 else ():
            indices = _find_member_indices(dataset, predictions, (condition,))
            excluded = indices[np.isin(indices, discovery.indices, invert=True, kind="table")]
            is_redundant = (
                not len(excluded) or baseline.compute_contrast(discovery.indices, excluded) < _MIN_CONTRAST
            )
            if is_redundant and (simpler := evaluate_candidate((condition,), indices)):
                return simpler
        return discovery

    discoveries: list[_Discovery] = []
    for _ in range(_MAX_ROUNDS):
        candidates = screen.rank_candidates(baseline)[:_MAX_TESTS_PER_ROUND]
        results = (
            evaluate_candidate(conditions, _find_member_indices(dataset, predictions, conditions))
            for conditions in candidates
        )
        if (discovery := next(filter(None, results), None)) is None:
            break
        discoveries.append(simplify_discovery(discovery))
        baseline.add_subgroups([discoveries[-1].indices])
    # A second condition may only have excluded the rows of a later discovery.
    for index, discovery in enumerate(discoveries[:-1]):
        if len(discovery.conditions) > 1:
            baseline = CalibrationBaseline(predictions)
            baseline.add_subgroups([other.indices for other in discoveries if other is not discovery])
            discoveries[index] = simplify_discovery(discovery)
    return discoveries


def find_miscalibrated_subgroups(dataset: Dataset, predictions: Predictions) -> SubgroupSearch:
    """Search for the subgroups of one or two conditions in which the model is worst calibrated.

    A subgroup is reported if its outcomes deviate from its predictions both as they are and after an overall
    recalibration of intercept and slope. The probability of any false discovery is at most about 5%.

    Parameters
    ----------
    dataset : Dataset
        The result of `bind`. Conditions may use its features and its other columns.
    predictions : Predictions
        The result of `ScoreCache.scored` for all or some rows of `dataset`. A multiclass model is tested on its
        positive class.

    Returns
    -------
    SubgroupSearch
        Its `subgroups` is empty if none is significant.
    """
    predictions = select_testable_rows(predictions)
    if len(predictions) < 2 * MIN_ROW_COUNT or not np.ptp(predictions.observed):
        return SubgroupSearch([], 0, [])
    sample = sample_large_predictions(predictions)
    columns = [column.take_rows(sample.row_indices) for column in bin_candidate_columns(dataset)]
    proxies = find_outcome_proxies(dataset, columns, sample.observed - sample.prediction)
    columns = [column for column in columns if column.name not in proxies and column.conditions]
    if not columns:
        return SubgroupSearch([], 0, proxies)
    screen, subgroups = _CandidateScreen(columns), []
    covered_masks: dict[bool, BoolArray] = {key: np.zeros(len(predictions), bool) for key in (False, True)}
    for conditions, _, p_value in _list_discoveries(dataset, sample, screen):
        indices = _find_member_indices(dataset, predictions, conditions)
        observed, expected = (
            float(np.average(values[indices], weights=predictions.weights[indices]))
            for values in (predictions.observed, predictions.prediction)
        )
        is_covered = covered_masks[observed > expected]
        if is_covered[indices].mean() < _MAX_OVERLAP_FRACTION:
            subgroups.append(MiscalibratedSubgroup(conditions, len(indices), observed, expected, p_value))
            is_covered[indices] = True
    return SubgroupSearch(subgroups, sum(screen.candidate_counts.values()), proxies)

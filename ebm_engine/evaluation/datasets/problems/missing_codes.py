"""Detection of numbers, such as -9, 0 and 999, that a table uses for a missing value."""

import re

import numpy as np

from ebm_engine.evaluation.datasets.problems.feature_sample import FeatureSample
from ebm_engine.formatting import format_exact_number
from ebm_engine.model import FloatArray
from ebm_engine.parsing.column_mapping import convert_unit

_CONVENTIONAL_CODE = re.compile(r"0|-[1-9]|-?(?:9+(?:\.9+)?|9+[678]|88+|77+)|-10{2,}")
_CANDIDATE_COUNT = 8
# A point mass has at least this many rows, and this many times the rows of each adjacent value.
_MIN_POINT_MASS_COUNT, _MIN_NEIGHBOR_RATIO = 5, 5
# Within the training range, a code must fill this fraction of the rows, and exceed its training fraction by this ratio.
_MIN_INTERIOR_FRACTION, _MIN_TRAINING_RATIO = 0.05, 10
_MAX_CHANCE_PROBABILITY = 1e-9


def is_conventional_code(text: str) -> bool:
    return _CONVENTIONAL_CODE.fullmatch(text) is not None


def _is_exterior_code(
    feature: FeatureSample, value: float, count: int, others: FloatArray, is_point_mass: bool
) -> bool:
    """Return whether `value`, which `count` rows have, is too far outside the training range to be a measurement.

    `others` are the table's distinct values that are not conventional codes. All numbers are in the feature's unit.
    """
    if feature.feature.bounds is None:
        return False
    low, high = feature.feature.bounds
    gap = max(low - value, value - high)
    if gap <= 0:
        return False
    distribution = feature.distribution
    spread = high - low if distribution is None or distribution.is_discrete else distribution.spread
    # A rare value just above the range, such as a count of 9, is more probably the tail of the distribution.
    min_gap = spread * (2 if value > high and not is_point_mass else 0.4)
    has_impossible_sign = value <= 0 <= low and is_point_mass and count > 0.02 * len(feature.sample.rows)
    is_isolated = np.abs(others - value).min(initial=np.inf) > gap / 2
    return bool((gap > min_gap or has_impossible_sign) and (is_isolated or is_point_mass))


def _is_interior_code(feature: FeatureSample, value: float, count: int, value_count: int) -> bool:
    """Return whether `count` of `value_count` values at `value` are far more than the training data support."""
    distribution = feature.distribution
    if distribution is None or distribution.is_discrete:
        return False
    expected_fraction = distribution.compute_bin_fraction(value) + 1 / max(distribution.total_weight, 100)
    if count == value_count:
        return min(expected_fraction, 1) ** count < _MAX_CHANCE_PROBABILITY
    is_frequent = count >= max(2 * _MIN_POINT_MASS_COUNT, _MIN_INTERIOR_FRACTION * value_count)
    return is_frequent and count / value_count > _MIN_TRAINING_RATIO * expected_fraction


def find_missing_codes(feature: FeatureSample) -> list[float]:
    """Return the numbers in the column of a continuous `feature` that appear to mean missing, in the table's unit."""
    numbers = feature.source_numbers[feature.sample.row_indices]
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return []
    # The sample can miss a rare code, which is then usually an extreme of the whole column.
    extremes = [np.nanmin(feature.source_numbers), np.nanmax(feature.source_numbers)]
    values, counts = np.unique(np.append(numbers, np.setdiff1d(extremes, numbers)), return_counts=True)
    indices = np.arange(len(values))
    candidates = [
        index
        for index in np.unique([*np.argsort(-counts)[:_CANDIDATE_COUNT], *indices[:3], *indices[-3:]])
        if is_conventional_code(format_exact_number(float(values[index])))
    ]
    converted = convert_unit(values, feature.mapping)
    others, other_counts = np.delete(converted, candidates), np.delete(counts, candidates)
    codes = []
    for index in candidates:
        value, count = converted[index], int(counts[index])
        neighbor_counts = other_counts[np.argsort(np.abs(others - value))[:2]]
        # Small integers are conventional codes too, but are measurements if they continue a run of values.
        is_in_run = 0 < abs(values[index]) <= 9 and np.isin(values[index] + np.array([-1, 1]), values).any()
        if is_in_run:
            neighbor_counts = np.append(neighbor_counts, counts[np.abs(values - values[index]) == 1])
        is_point_mass = count >= max(
            _MIN_POINT_MASS_COUNT, _MIN_NEIGHBOR_RATIO * int(neighbor_counts.max(initial=0))
        )
        if (
            _is_exterior_code(feature, value, count, others, is_point_mass)
            and (is_point_mass or not is_in_run)
        ) or (is_point_mass and _is_interior_code(feature, value, count, int(counts.sum()))):
            codes.append(float(values[index]))
    return codes

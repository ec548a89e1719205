"""Detection of a column that is wholly or partly in another unit than its feature, or at another level."""

from typing import NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.problems.feature_sample import FeatureSample
from ebm_engine.evaluation.datasets.problems.problem import MatchProblem
from ebm_engine.evaluation.datasets.problems.training_distribution import NumberDistribution
from ebm_engine.evaluation.datasets.problems.unit_conversions import UNIT_CONVERSIONS, UnitConversion
from ebm_engine.formatting import find_roundest_number, format_count, format_number
from ebm_engine.model import FloatArray
from ebm_engine.parsing.column_mapping import convert_unit
from ebm_engine.parsing.mapping_descriptions import describe_arithmetic

_MIN_VALUE_COUNT = 8
# Kolmogorov-Smirnov distances to the training distribution, above which values fit it poorly, and not at all.
_MIN_MISFIT_DISTANCE, _MIN_GROSS_DISTANCE = 0.3, 0.6
# The distances below which converted values fit, for any conversion and for one that the feature's name suggests.
_MAX_FIT_DISTANCE, _MAX_NAMED_FIT_DISTANCE = 0.3, 0.5
_MIN_SHIFT_DISTANCE = 0.2
# The rows in another unit must be this many times more frequent than training rows with such values.
_MIN_EXCESS_RATIO = 10
_IDENTITY = UnitConversion(1.0)


class _Fit(NamedTuple):
    conversion: UnitConversion
    #: The converted values, in the table's unit.
    values: FloatArray
    converts_above: float | None = None
    converts_below: float | None = None


def _is_named(feature: FeatureSample, conversion: UnitConversion) -> bool:
    return conversion.matches_name(
        f"{feature.name} {feature.feature.display_name} {feature.column}".replace("_", " ")
    )


def _select_best_fit(
    feature: FeatureSample, distribution: NumberDistribution, fits: list[_Fit]
) -> _Fit | None:
    """Return the one of `fits` whose converted values are closest to `distribution`, or None if none is close.

    Among so many factors, one fits almost any change of population. A factor other than a power of ten therefore
    needs a matching feature name, or values that are nearly all outside the training range.
    """
    low, high = distribution.edges[[0, -1]]
    ranked = []
    for fit in fits:
        conversion, is_named = fit.conversion, _is_named(feature, fit.conversion)
        is_outside = np.mean((fit.values < low) | (fit.values > high)) > 0.9
        distance = distribution.compute_distance(fit.values, conversion.factor, conversion.addend)
        max_distance = _MAX_NAMED_FIT_DISTANCE if is_named or conversion is _IDENTITY else _MAX_FIT_DISTANCE
        if conversion.description and not is_named and (conversion.addend or not is_outside):
            continue
        if distance < max_distance:
            # The penalties prefer the simpler explanation among similar fits.
            penalty = 0.0 if is_named or conversion is _IDENTITY else 0.25 if conversion.description else 0.1
            is_partial = fit.converts_above is not None or fit.converts_below is not None
            ranked.append((distance + penalty + 0.1 * is_partial, fit))
    return min(ranked, key=lambda item: item[0])[1] if ranked else None


def _split_values(
    distribution: NumberDistribution, values: FloatArray, conversion: UnitConversion
) -> _Fit | None:
    """Return the sorted `values` that are in the source unit of `conversion`, if a bound separates them."""
    low, high = distribution.compute_quantile(0.02), distribution.compute_quantile(0.98)
    source_low, source_high = ((bound - conversion.addend) / conversion.factor for bound in (low, high))
    is_above = source_high > high
    gap_low, gap_high = (high, source_low) if is_above else (source_high, low)
    if not 0 < gap_low < gap_high:
        return None
    bound = find_roundest_number(gap_low * (gap_high / gap_low) ** 0.4, gap_low * (gap_high / gap_low) ** 0.6)
    selected = values[values > bound] if is_above else values[values < bound]
    fraction_below = distribution.compute_fraction_below(bound)
    expected_count = len(values) * (1 - fraction_below if is_above else fraction_below)
    # Identical values are a code or a cap, whatever their product with a factor.
    if (
        len(selected) < max(_MIN_VALUE_COUNT, _MIN_EXCESS_RATIO * expected_count)
        or selected[0] == selected[-1]
    ):
        return None
    return _Fit(conversion, selected, bound if is_above else None, None if is_above else bound)


def _is_remainder_plausible(distribution: NumberDistribution, values: FloatArray, fit: _Fit) -> bool:
    """Return whether the sorted `values` that `fit` does not convert are close to `distribution`."""
    remainder = values[len(fit.values) :] if fit.converts_below is not None else values[: -len(fit.values)]
    return bool(len(remainder)) and distribution.compute_distance(remainder) < _MAX_NAMED_FIT_DISTANCE


def _list_fits(feature: FeatureSample, distribution: NumberDistribution, values: FloatArray) -> list[_Fit]:
    """List the conversions of all the sorted `values`, and of those beyond a bound, that are worth comparing."""
    distance = distribution.compute_distance(np.sort(convert_unit(values, feature.mapping)))
    if feature.mapping.converts_unit and distance < _MIN_MISFIT_DISTANCE:
        return []
    # If the rest does not fit either, the selected values are only the tail of a column that is wholly different.
    fits = [
        fit
        for conversion in UNIT_CONVERSIONS
        if (fit := _split_values(distribution, values, conversion))
        and _is_remainder_plausible(distribution, values, fit)
    ]
    if distance > max(_MIN_MISFIT_DISTANCE, min(0.9, distribution.compute_sampling_distance(len(values)))):
        for conversion in (_IDENTITY, *UNIT_CONVERSIONS):
            converted_distance = distribution.compute_distance(values, conversion.factor, conversion.addend)
            # A change of population can also cause a moderate distance, so the conversion must then remove most of it.
            if converted_distance < distance / (2 if distance > _MIN_GROSS_DISTANCE else 4):
                fits.append(_Fit(conversion, values))
    return fits


def _describe_alternative(feature: FeatureSample, distribution: NumberDistribution, fit: _Fit) -> str:
    """Name a power of ten or a named conversion that fits about as well as `fit`; "" if there is none."""
    max_distance = (
        distribution.compute_distance(fit.values, fit.conversion.factor, fit.conversion.addend) + 0.05
    )
    for other in UNIT_CONVERSIONS:
        is_plausible = other != fit.conversion and (not other.description or _is_named(feature, other))
        if (
            is_plausible
            and distribution.compute_distance(fit.values, other.factor, other.addend) <= max_distance
        ):
            return f" But {describe_arithmetic(other.factor, other.addend)} fits too, so check the unit."
    return ""


def _describe_conversion(
    feature: FeatureSample, distribution: NumberDistribution, fit: _Fit, row_count: int
) -> str:
    medians = (
        f"{format_number(float(np.median(fit.values)), 3)}, against "
        f"{format_number(distribution.compute_quantile(0.5), 3)} in training"
    )
    units = f" ({fit.conversion.description})" if _is_named(feature, fit.conversion) else ""
    arithmetic = describe_arithmetic(fit.conversion.factor, fit.conversion.addend)
    if fit.conversion is _IDENTITY:
        return f"'{feature.column}' is converted, but appears to be in the model's unit: its median is {medians}."
    if fit.converts_above is None and fit.converts_below is None:
        return (
            f"'{feature.column}' appears to be in another unit: its median is {medians}. "
            f"It fits after {arithmetic}{units}."
        )
    side = (
        f"above {fit.converts_above:g}" if fit.converts_above is not None else f"below {fit.converts_below:g}"
    )
    return (
        f"'{feature.column}' appears to mix two units. Only the {format_count(row_count, 'row')} {side} are in "
        f"the other one: their median is {medians}. They fit after {arithmetic}{units}."
    )


def find_unit_error(feature: FeatureSample, codes: list[float]) -> MatchProblem | None:
    """Return the unit error of a continuous `feature`, or None. The missing `codes` are left out of the comparison."""
    if feature.distribution is None or feature.distribution.is_discrete:
        return None
    distribution, numbers = (
        feature.distribution.omit_frequent_zero(),
        feature.source_numbers[feature.sample.row_indices],
    )
    values = distribution.select_comparable_values(numbers[~np.isin(numbers, codes)])
    if len(values) < _MIN_VALUE_COUNT or values[0] == values[-1]:
        return None
    best_fit = _select_best_fit(feature, distribution, _list_fits(feature, distribution, values))
    if best_fit is None:
        return None
    factor, addend = best_fit.conversion.factor, best_fit.conversion.addend
    remedies = feature.build_remedies(
        factor=factor,
        addend=addend,
        converts_above=best_fit.converts_above,
        converts_below=best_fit.converts_below,
    )
    all_numbers = feature.source_numbers[
        np.isfinite(feature.source_numbers) & ~np.isin(feature.source_numbers, codes)
    ]
    row_count = int(
        np.count_nonzero(
            convert_unit(all_numbers, remedies[0].mapping) != convert_unit(all_numbers, feature.mapping)
        )
    )
    if not row_count:
        return None
    return MatchProblem(
        kind="unit_error",
        features=(feature.name,),
        row_count=row_count,
        message=_describe_conversion(feature, distribution, best_fit, row_count)
        + _describe_alternative(feature, distribution, best_fit),
        remedies=remedies,
        remedy_label="Remove the conversion"
        if best_fit.conversion is _IDENTITY
        else f"Convert: {describe_arithmetic(factor, addend)}",
    )


def find_level_shift(feature: FeatureSample, codes: list[float]) -> MatchProblem | None:
    """Return a problem if the values of a continuous `feature`, without `codes`, are clearly higher or lower."""
    if feature.distribution is None or feature.distribution.is_discrete:
        return None
    distribution, numbers = (
        feature.distribution.omit_frequent_zero(),
        feature.source_numbers[feature.sample.row_indices],
    )
    values = distribution.select_comparable_values(
        convert_unit(numbers[~np.isin(numbers, codes)], feature.mapping)
    )
    if len(values) < _MIN_VALUE_COUNT:
        return None
    median, training_median = float(np.median(values)), distribution.compute_quantile(0.5)
    min_distance = max(_MIN_SHIFT_DISTANCE, distribution.compute_sampling_distance(len(values)))
    if (
        distribution.compute_distance(values) < min_distance
        or abs(median - training_median) < distribution.spread / 8
    ):
        return None
    message = (
        f"'{feature.column}' is clearly {'higher' if median > training_median else 'lower'} than in training: "
        f"its median is {format_number(median, 3)}, against {format_number(training_median, 3)}. "
        "Either the cases differ, or it is measured differently."
    )
    row_count = feature.sample.extrapolate_count(len(values))
    return MatchProblem(
        kind="level_shift", features=(feature.name,), row_count=row_count, message=message, is_serious=False
    )

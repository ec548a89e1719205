"""Detection of discontinuities in a main effect."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy.interpolate import CubicSpline

from ebm_engine.editing import Interpolate
from ebm_engine.evaluation.findings.finding import Finding
from ebm_engine.evaluation.findings.shape_function import MIN_BINS, ShapeFunction
from ebm_engine.model import BoolArray, FloatArray

# Window sizes, as fractions of the samples. `_JUMP_WIDTHS` are the candidate widths of a jump's transition.
# `_NEAR_FRACTION` is the window on each side of the transition. `_FAR_FRACTION` is the next window outwards, from which
# the slope of the trend is estimated.
_JUMP_WIDTHS, _NEAR_FRACTION, _FAR_FRACTION = (0.0, 0.015, 0.04), 0.03, 0.15
_MAX_WINDOW_FRACTION, _MIN_STEP_FRACTION = 0.2, 0.5
_MIN_EFFECT, _MIN_Z, _MIN_RANGE_FRACTION, _MAX_JUMPS = 0.2, 3.1, 0.12, 3
_MIN_STEP_GAIN_Z, _DOMINANT_RANGE_FRACTION, _DOMINANT_GAIN_FRACTION = 2.5, 0.3, 0.72

_OBSERVED_WINDOWS, _OBSERVED_MIN_EFFECT, _OBSERVED_MIN_Z, _MIN_MODELLED_FRACTION = (0.25, 0.1), 0.3, 4.7, 0.1


class Jump(NamedTuple):
    z: float
    #: The bins `start:stop` form the transition, which may be empty.
    start: int
    stop: int
    height: float
    #: The model has a gradual slope here, but the dataset's outcomes have a step.
    is_observed_only: bool = False


def _compute_central_range(curve: ShapeFunction) -> float:
    """Return the range between the weighted 2% and 98% quantiles of the scores."""
    order = np.argsort(curve.scores)
    fractions = np.cumsum(curve.counts[order]) / curve.counts.sum()
    return float(np.ptp(curve.scores[order][np.searchsorted(fractions, [0.02, 0.98])]))


def _find_strongest_jump(
    curve: ShapeFunction, width: float, min_effect: float, is_excluded: BoolArray
) -> Jump:
    """Find the candidate jump in `curve` that has the highest z-score relative to the adjacent trend.

    `width` is the fraction of the samples that the transition may span. The score change must exceed the trend by
    more than `min_effect`, and must not be near a bin in `is_excluded`. The result's `z` is 0 if no candidate
    qualifies.
    """
    starts = np.arange(1, len(curve))
    stops = (curve.find_window_stop(starts, width + 1e-12) - 1).clip(starts, len(curve) - 1)
    left, right = (
        curve.find_window_start(starts, _NEAR_FRACTION),
        curve.find_window_stop(stops, _NEAR_FRACTION),
    )
    window_starts = np.array([curve.find_window_start(left, _FAR_FRACTION), left, stops, right])
    window_stops = np.array([left, starts, right, curve.find_window_stop(right, _FAR_FRACTION)])

    def compute_window_differences(values: FloatArray) -> FloatArray:
        return np.diff(curve.compute_means(values, window_starts, window_stops), axis=0)

    score_differences = compute_window_differences(curve.scores)
    expected = np.zeros(len(starts))
    # A skewed feature's effect may be smooth in its value or in its rank, so either scale may explain the change.
    for scale in (curve.positions, curve.ranks):
        distances, window_bounds = compute_window_differences(scale), ([left, stops], [starts - 1, right - 1])
        with np.errstate(invalid="ignore", divide="ignore"):
            slopes = (np.sign(score_differences[1]) * score_differences / distances)[[0, 2]]
            # A steep slope that continues on both sides of the transition is also a trend, not a jump.
            adjacent_slopes = (
                np.sign(score_differences[1])
                * np.diff(curve.scores[window_bounds,], axis=0)
                / np.diff(scale[window_bounds,], axis=0)
            )
        trend_slope = np.where(np.isnan(slopes), slopes[::-1], slopes).clip(0).mean(axis=0)
        expected = np.fmax(expected, np.fmax(trend_slope, adjacent_slopes[0].min(axis=0)) * distances[1])
    excess = abs(score_differences[1]) - expected
    below, above = curve.cumulative_fractions[starts], 1 - curve.cumulative_fractions[stops]
    excluded_counts = np.append(0, np.cumsum(is_excluded))
    is_jump = (excess > min_effect) & (excess > expected) & (np.minimum(below, above) > _NEAR_FRACTION)
    # Next to a value with a large fraction of the samples, any trend looks like a step.
    is_jump &= (
        np.maximum(
            below - curve.cumulative_fractions[left],
            curve.cumulative_fractions[right] - curve.cumulative_fractions[stops],
        )
        < _MAX_WINDOW_FRACTION
    )
    step_heights = (curve.scores[stops] - curve.scores[starts - 1]) * np.sign(score_differences[1])
    is_jump &= curve.is_narrow(starts, stops) & (
        step_heights > _MIN_STEP_FRACTION * abs(score_differences[1])
    )
    z = np.where(
        is_jump & (excluded_counts[right] == excluded_counts[left]),
        excess / curve.compute_standard_error(below, above),
        0,
    )
    best_index = int(z.argmax())
    return Jump(
        z[best_index], int(starts[best_index]), int(stops[best_index]), score_differences[1, best_index]
    )


def _compute_step_gain(curve: ShapeFunction, jump: Jump, n_knots: int) -> tuple[float, float]:
    """Measure how much a step at `jump` improves the fit of a spline with `n_knots` knots to `curve`.

    Return the reduction in chi-square in two forms: as a z-score, and as a fraction of the chi-square of the spline
    without the step.
    """

    indices = np.arange(len(curve))
    is_included = (abs(curve.ranks - 0.5) < 0.48) & ((indices < jump.start) | (indices >= jump.stop))
    knots = np.unique(np.interp(np.linspace(0.03, 0.97, n_knots), curve.ranks, curve.positions))
    spline_basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(curve.positions)
    spline_chi_square = curve.compute_chi_square(spline_basis, is_included)
    gain = max(
        spline_chi_square
        - curve.compute_chi_square(np.column_stack([spline_basis, indices >= jump.stop]), is_included),
        0,
    )
    return gain**0.5, gain / (spline_chi_square or 1)


def _is_significant_jump(curve: ShapeFunction, jump: Jump) -> bool:
    """Return whether `jump` is a real discontinuity of `curve` rather than an artefact of boosting.

    Boosting approximates even a smooth effect by steps. A jump is significant if it improves a spline fit by more
    than noise would, or if it dominates the score range and explains most of the spline's error.
    """
    # Each additional class is another test that can give a false positive.
    if _compute_step_gain(curve, jump, 4)[0] > _MIN_STEP_GAIN_Z * (1 if curve.class_label is None else 1.25):
        return True
    return (
        curve.class_label is None
        and min(curve.cumulative_fractions[jump.start], 1 - curve.cumulative_fractions[jump.stop])
        > _FAR_FRACTION
        and abs(jump.height) > _DOMINANT_RANGE_FRACTION * _compute_central_range(curve)
        and _compute_step_gain(curve, jump, 3)[1] > _DOMINANT_GAIN_FRACTION
    )


def _estimate_discontinuities(
    curve: ShapeFunction, observed: ShapeFunction, window_fraction: float
) -> tuple[FloatArray, FloatArray]:
    """Estimate the discontinuity of `observed` at each cut of `curve`, and return the estimates and variances.

    A line is fitted to `window_fraction` of the samples on each side of the cut. The estimate is the difference
    between the two lines at the cut.
    """
    indices, x, y = np.arange(1, len(curve)), curve.ranks, observed.scores
    sums = np.cumsum(observed.counts * np.array([x**0, x, x * x, y, x * y]), axis=1)
    sums = np.pad(sums, ((0, 0), (1, 0)))
    discontinuity, variance = np.zeros((2, len(indices)))
    for sign, start, stop in (
        (-1, curve.find_window_start(indices, window_fraction), indices),
        (1, indices, curve.find_window_stop(indices, window_fraction)),
    ):
        count, *totals = sums[:, stop] - sums[:, start]
        mean_x, mean_xx, mean_y, mean_xy = totals / np.where((count > 0) & (stop - start > 2), count, np.nan)
        x_variance, x_offset = (mean_xx - mean_x**2).clip(1e-12), curve.cumulative_fractions[indices] - mean_x
        discontinuity += sign * (mean_y + x_offset * (mean_xy - mean_x * mean_y) / x_variance)
        variance += (1 + x_offset**2 / x_variance) / count.clip(1) / curve.information
    return discontinuity, variance


def _iterate_observed_jumps(curve: ShapeFunction) -> Iterator[Jump]:
    """Yield the strongest step in the dataset's outcomes that `curve` has smoothed into a slope, if there is one."""
    if (observed := curve.estimate_observed_curve()) is None:
        return
    (wide_estimate, variance), (narrow_estimate, _) = (
        _estimate_discontinuities(curve, observed, window_fraction) for window_fraction in _OBSERVED_WINDOWS
    )
    indices = np.arange(1, len(curve))
    left, right = (
        curve.find_window_start(indices, _OBSERVED_WINDOWS[1]),
        curve.find_window_stop(indices, _OBSERVED_WINDOWS[1]),
    )
    modelled_change = curve.compute_means(curve.scores, indices, right) - curve.compute_means(
        curve.scores, left, indices
    )
    # A change of slope also gives a nonzero estimate, but that estimate shrinks with the window. A step must therefore
    # have a similar estimate in the narrow window.
    is_step = (abs(wide_estimate) > _OBSERVED_MIN_EFFECT * curve.effect_scale.unit) & (
        narrow_estimate * wide_estimate > 0.7 * wide_estimate**2
    )
    is_step &= (modelled_change * wide_estimate > _MIN_MODELLED_FRACTION * wide_estimate**2) & (
        abs(curve.cumulative_fractions[indices] - 0.5) < 0.5 - _FAR_FRACTION
    )
    z = np.where(is_step, abs(wide_estimate) / np.sqrt(variance), 0)
    best_index = int(z.argmax())
    if z[best_index] > _OBSERVED_MIN_Z:
        yield Jump(
            z[best_index], best_index + 1, best_index + 1, wide_estimate[best_index], is_observed_only=True
        )


def find_jumps(curve: ShapeFunction) -> list[Jump]:
    """Find the jumps in the scores of `curve` or, if there are none, in the dataset's outcomes."""
    return (
        [] if len(curve) < MIN_BINS else [*_iterate_score_jumps(curve)] or [*_iterate_observed_jumps(curve)]
    )


def _iterate_score_jumps(curve: ShapeFunction) -> Iterator[Jump]:
    """Yield up to `_MAX_JUMPS` significant, non-overlapping jumps in the scores of `curve`, strongest first."""
    is_excluded = np.zeros(len(curve), dtype=bool)
    min_effect = max(
        _MIN_EFFECT * curve.effect_scale.unit, _MIN_RANGE_FRACTION * _compute_central_range(curve)
    )
    for _ in range(_MAX_JUMPS):
        jump = max(_find_strongest_jump(curve, width, min_effect, is_excluded) for width in _JUMP_WIDTHS)
        if jump.z < _MIN_Z:
            return
        if _is_significant_jump(curve, jump):
            yield jump
        is_excluded[
            curve.find_window_start(jump.start, _NEAR_FRACTION) : curve.find_window_stop(
                jump.stop, _NEAR_FRACTION
            )
        ] = True


def _is_round_number(curve: ShapeFunction, value: float | str) -> bool:
    """Return whether `value` is a round number on the scale of the feature of `curve`.

    A round number is a multiple of `5 * 10**k`, where `k` increases with the range and spacing of the feature's
    values.
    """
    value_range = np.ptp(curve.compute_quantiles(0.1, 0.9))
    if isinstance(value, str) or not value_range:
        return False
    step = 5 * 10 ** np.ceil(np.log10(max(value_range / 100, np.median(np.diff(curve.positions)) / 2)))
    return bool(abs(value / step - round(value / step)) < 1e-9)


def build_jump_finding(curve: ShapeFunction, jump: Jump) -> Finding:
    steps = np.sign(jump.height) * np.diff(curve.scores[jump.start - 1 : jump.stop + 1])
    previous_value, value = (
        curve.find_round_boundary(jump.start + int(steps.argmax()), is_first) for is_first in (False, True)
    )
    is_round = _is_round_number(curve, value) or _is_round_number(curve, previous_value)
    location_text = f"at {curve.title} near {curve.format_value(previous_value)}"
    if not isinstance(previous_value, str) and value == previous_value + 1:
        location_text = (
            f"as {curve.title} goes from {curve.format_value(previous_value)} to {curve.format_value(value)}"
        )
    near_range = (
        int(curve.find_window_start(jump.start, _NEAR_FRACTION)),
        int(curve.find_window_stop(jump.stop, _NEAR_FRACTION)),
    )
    interpolation_range = (
        min(int(curve.find_window_start(jump.start, _FAR_FRACTION)), max(jump.start - 2, 0)),
        max(int(curve.find_window_stop(jump.stop, _FAR_FRACTION)), min(jump.stop + 2, len(curve))),
    )
    source_text = " in the table's outcomes, which the graph smooths over" * jump.is_observed_only
    message = (
        f"{curve.response} {'jumps' if curve.is_shown_as_increase(jump.height) else 'drops'} suddenly {location_text} "
        f"({curve.describe_difference(jump.height)}{source_text}), with {curve.describe_support(*near_range)} close by"
        + ("; a round number may point to a rule or a treatment." if is_round else ".")
    )
    priority = curve.effect_scale.compute_priority(
        jump.height, curve.compute_sample_fraction(*interpolation_range)
    ) * (1.25 if is_round else 1)
    suggested_edit = Interpolate(term=curve.term.features, where=(curve.select_region(*interpolation_range),))
    return curve.build_finding(
        "jump", value, curve.select_region(*near_range), message, priority, suggested_edit
    )

"""Detection of point masses in a feature's distribution, and of narrow spikes in its scores.

A point mass is a bin with far more samples than the nearby bins, such as the bin of a default or imputed value.
"""

from collections.abc import Iterator

import numpy as np
lazy from scipy.ndimage import maximum_filter

from ebm_engine.editing import Edit, Flatten, Interpolate
from ebm_engine.evaluation.findings.finding import Finding
from ebm_engine.evaluation.findings.shape_function import MIN_BINS, ShapeFunction
from ebm_engine.model import BoolArray, ContinuousAxis, FloatArray, NumberColumn

# The number of bins on each side with which a bin's sample count is compared. The radius includes the next multiple of
# ten, so that values that are frequent only because of rounding are not detected as point masses.
_NEIGHBOUR_RADIUS = 12
_POINT_MASS_RATIO, _MODE_RATIO, _END_POINT_MASS_RATIO, _NARROW_BIN_RATIO, _POINT_MASS_Z = (
    1.7,
    1.35,
    3.0,
    0.6,
    5.0,
)
_SENTINEL_VALUES = (0, -1, -9, -99, -999, 99, 999, 9999)
# Fractions of the samples.
_MIN_MASS_FRACTION, _MEDIUM_MASS_FRACTION, _LARGE_MASS_FRACTION, _MARGIN_FRACTION, _BASELINE_FRACTION = (
    0.004,
    0.02,
    0.1,
    0.02,
    0.05,
)
_POINT_MASS_MIN_EFFECT, _SPIKE_MIN_EFFECT, _SPIKE_Z = 0.15, 0.4, 3.0


def _compute_bin_widths(curve: ShapeFunction) -> FloatArray:
    axis = curve.term.axes[0]
    assert isinstance(axis, ContinuousAxis)
    return np.diff(axis.compute_edges(curve.model.get_feature(curve.feature).bounds))[curve.bins - 1]


def _is_isolated_end_bin(curve: ShapeFunction, end_index: int) -> bool:
    """Return whether the first or last bin of `curve`, at `end_index`, is far from the other bins.

    This distinguishes a sentinel value such as -999, which is isolated, from a clipped value, which is not.
    """
    from_end = slice(None, None, 1 if end_index == 0 else -1)
    widths, bounds = _compute_bin_widths(curve)[from_end], curve.model.get_feature(curve.feature).bounds
    # A few outliers may lie in the gap, such as a heart rate of 1 next to the sentinel 0.
    has_sparse_neighbours = curve.counts[from_end][1:5].max() < np.median(curve.counts) / 2
    # A single negative value in an otherwise non-negative feature is not a measurement.
    is_lone_negative = end_index == 0 and bounds and bounds[0] < 0 <= float(curve.get_bin_value(1))
    is_sentinel = (
        bounds and bounds[end_index > 0] in _SENTINEL_VALUES and (has_sparse_neighbours or is_lone_negative)
    )
    return bool(widths[0] > 2 * np.median(widths[2:7]) or is_sentinel)


def _is_off_grid_mass(curve: ShapeFunction, index: int) -> bool:
    """Return whether the bin at `index` is narrower than nearby bins but has more samples.

    This pattern occurs when missing values of an integer feature were imputed with a non-integer mean.
    """
    if not 1 < index < len(curve) - 2 or curve.counts[index] < _MEDIUM_MASS_FRACTION * curve.counts.sum():
        return False
    widths, counts = (
        _compute_bin_widths(curve)[index - 2 : index + 3 : 2],
        curve.counts[index - 2 : index + 3 : 2],
    )
    return bool(
        widths[1] < _NARROW_BIN_RATIO * widths[::2].min()
        and counts[1] > counts[::2].max() + np.sqrt(counts[1])
    )


def _compute_mode_mask(curve: ShapeFunction) -> BoolArray:
    """Return a mask that selects the dominant mode of `curve`, excluding the first and last bins.

    A bin is the dominant mode if its count exceeds `_MODE_RATIO` times that of every other inner bin. The mask is
    all false if there is no such bin.
    """
    is_mode = curve.counts > _MODE_RATIO * np.partition(curve.counts[1:-1], -2)[-2]
    is_mode[[0, -1]] = False
    return is_mode


def _find_point_masses(curve: ShapeFunction) -> BoolArray:
    """Return a mask of the bins that have far more samples than any nearby bin."""

    counts, footprint = curve.counts, np.arange(-_NEIGHBOUR_RADIUS, _NEIGHBOUR_RADIUS + 1) != 0
    max_neighbour_count = maximum_filter(counts, footprint=footprint, mode="constant")
    density = counts / _compute_bin_widths(curve)
    ratio = np.where(_compute_mode_mask(curve), _MODE_RATIO, _POINT_MASS_RATIO)
    is_dense = density > ratio * np.minimum(np.roll(density, 1), np.roll(density, -1))
    for end_index in (0, len(curve) - 1):
        is_dense[end_index] = counts[end_index] > _END_POINT_MASS_RATIO * max_neighbour_count[end_index]
        if _is_isolated_end_bin(curve, end_index):
            # The bins next to a sentinel value are the sparse tail of the real values.
            max_neighbour_count[end_index], is_dense[end_index] = (
                (counts[1:5] if end_index == 0 else counts[-5:-1]).max(),
                True,
            )
    is_prominent = (counts > ratio * max_neighbour_count) & (
        counts - max_neighbour_count > _POINT_MASS_Z * np.sqrt(max_neighbour_count)
    )
    for index in np.flatnonzero(counts > max_neighbour_count).tolist():
        is_prominent[index] |= _is_off_grid_mass(curve, index)
    return is_prominent & is_dense & (counts > _MIN_MASS_FRACTION * counts.sum())


def _format_point_mass_value(curve: ShapeFunction, index: int) -> str:
    dataset, axis = curve.effect_scale.dataset, curve.term.axes[0]
    if dataset is not None and isinstance(column := dataset.rows.columns[curve.feature], NumberColumn):
        bin_values = column.values[dataset.rows.get_bins(axis) == curve.bins[index]]
        values, counts = np.unique(bin_values, return_counts=True)
        if len(values) and counts.max() > max(len(bin_values) / 2, 2):
            return f"exactly {curve.format_value(float(values[counts.argmax()]))}"
    bounds = curve.model.get_feature(curve.feature).bounds
    if bounds and index in (0, len(curve) - 1):
        return curve.format_value(bounds[index > 0])
    return f"about {curve.format_value(curve.get_bin_value(index))}"


def _compute_baseline_score(curve: ShapeFunction, index: int) -> float:
    """Estimate the score that the bin at `index` would have without a spike, from the bins on both sides.

    The nearest `_MARGIN_FRACTION` of the samples on each side is skipped, because boosting distorts the scores next
    to a spike.
    """
    remainder = curve.drop_bins(np.arange(len(curve)) == index)
    left = min(int(remainder.find_window_start(index, _MARGIN_FRACTION)) + 1, index)
    right = max(int(remainder.find_window_stop(index, _MARGIN_FRACTION)) - 1, index)
    windows = [
        (int(remainder.find_window_start(left, _BASELINE_FRACTION)), left),
        (right, int(remainder.find_window_stop(right, _BASELINE_FRACTION))),
    ]
    return float(
        np.mean(
            [
                remainder.compute_means(remainder.scores, first, last)
                for first, last in windows
                if first < last
            ]
        )
    )


def _build_interpolation_edit(curve: ShapeFunction, start: int, stop: int) -> Edit:
    first, last = (
        int(curve.find_window_start(start, _MARGIN_FRACTION)),
        int(curve.find_window_stop(stop, _MARGIN_FRACTION)),
    )
    return Interpolate(term=curve.term.features, where=(curve.select_region(first, last),))


def _is_point_mass_resolved(curve: ShapeFunction, index: int) -> bool:
    """Return whether the point mass at `index` no longer needs a finding.

    It is resolved if its score is zero or consistent with the adjacent bins. Only scores are tested, because no edit
    can remove the point mass from the training data.
    """
    score, nearby_scores = curve.scores[index], curve.scores[max(index - 1, 0) : index + 2]
    is_interpolated = (
        nearby_scores.min() < score < nearby_scores.max() or np.count_nonzero(nearby_scores == score) > 1
    )
    is_edited = curve.edited[max(index - 1, 0) : index + 2].any()
    is_flat = len(nearby_scores) == 3 and not np.ptp(nearby_scores)
    # Setting the score to zero resolves a point mass only if it has under half of the samples. A larger one already
    # scores near 0, so zeroing does not remove its difference from the other bins.
    is_neutral = (
        not curve.term.scores[curve.bins[index]].any()
        and curve.compute_sample_fraction(index, index + 1) < 0.5
    )
    return bool(is_edited and is_interpolated) or is_flat or is_neutral


def _iterate_point_mass_findings(
    curve: ShapeFunction, index: int, inner_mass_count: int
) -> Iterator[Finding]:
    """Yield a finding for the point mass at `index`, unless it is harmless or resolved."""
    height, min_effect = (
        curve.scores[index] - _compute_baseline_score(curve, index),
        _POINT_MASS_MIN_EFFECT * curve.effect_scale.unit,
    )
    fraction, is_end = curve.compute_sample_fraction(index, index + 1), index in (0, len(curve) - 1)
    if is_end:
        # Clipped values also form a point mass, but score like the adjacent values.
        bounds = curve.model.get_feature(curve.feature).bounds
        is_suspect = fraction > (
            _MEDIUM_MASS_FRACTION
            if bounds and bounds[index > 0] in _SENTINEL_VALUES
            else _LARGE_MASS_FRACTION
        )
        is_reportable = _is_isolated_end_bin(curve, index) or abs(height) > min_effect * (
            1.5 if is_suspect else 3
        )
    else:
        # Several point masses indicate that values were rounded. An inner point mass is therefore reported only if it
        # is the dominant mode, has an unusual score, or is the only one and looks like an imputed mean.
        is_dominant = fraction > _MEDIUM_MASS_FRACTION / 2 and _compute_mode_mask(curve)[index]
        is_reportable = (
            is_dominant
            or abs(height) > min_effect
            or (inner_mass_count == 1 and _is_off_grid_mass(curve, index))
        )
    if not is_reportable or _is_point_mass_resolved(curve, index):
        return
    region = curve.select_region(index, index + 1)
    cause, suggested_edit = (
        "it may be a default, or stand in for missing values",
        _build_interpolation_edit(curve, index, index + 1),
    )
    if is_end:
        meaning = (
            "“none”, “normal” or “not measured”" if fraction > 0.3 else "“unknown” or the end of a scale"
        )
        cause, suggested_edit = (
            f"it may stand for {meaning}",
            Flatten(term=curve.term.features, where=(region,), to="zero"),
        )
    effect_description = (
        f"with {curve.describe_difference(height)} against"
        if abs(height) > min_effect
        else "scored much like"
    )
    message = (
        f"{curve.title} is {_format_point_mass_value(curve, index)} for {curve.describe_support(index, index + 1)}, "
        f"{effect_description} the nearest values; {cause}."
    )
    # The priority depends on the smaller group: the samples in the point mass, or all others.
    priority = 1.5 * curve.effect_scale.compute_priority(
        max(abs(height), min_effect), min(fraction, max(1 - fraction, 0.01))
    )
    yield curve.build_finding("spike", curve.get_bin_value(index), region, message, priority, suggested_edit)


def _find_narrow_spike(curve: ShapeFunction) -> tuple[int, int, float] | None:
    """Find the short run of bins in `curve` whose score differs most significantly from the bins on both sides.

    Return `(start, stop, height)`, where `height` is the signed score difference from the side with the closer score.
    Return None if no run is significant.
    """
    starts, best = np.arange(1, len(curve) - 1), (0.0, 0, 0, 0.0)
    left_means = curve.compute_means(curve.scores, curve.find_window_start(starts, _MARGIN_FRACTION), starts)
    for width in (1e-12, 0.005, 0.015, 0.03):
        stops = curve.find_window_stop(starts, width).clip(starts + 1, len(curve) - 1)
        run_means, fraction = (
            curve.compute_means(curve.scores, starts, stops),
            curve.cumulative_fractions[stops] - curve.cumulative_fractions[starts],
        )
        left_heights, right_heights = (
            run_means - left_means,
            run_means
            - curve.compute_means(curve.scores, stops, curve.find_window_stop(stops, _MARGIN_FRACTION)),
        )
        heights = np.where(
            left_heights * right_heights > 0,
            np.sign(left_heights) * np.minimum(abs(left_heights), abs(right_heights)),
            0,
        )
        is_large = (abs(heights) > _SPIKE_MIN_EFFECT * curve.effect_scale.unit) & (
            fraction < _LARGE_MASS_FRACTION
        )
        is_large &= curve.is_narrow(starts, stops)
        side_fractions = np.minimum(
            curve.cumulative_fractions[starts], 1 - curve.cumulative_fractions[stops]
        ).clip(1e-12)
        z = np.where(is_large, abs(heights) / curve.compute_standard_error(fraction, side_fractions), 0)
        index = int(z.argmax())
        best = max(best, (z[index], int(starts[index]), int(stops[index]), heights[index]))
    return best[1:] if best[0] > _SPIKE_Z else None


def _build_spike_finding(curve: ShapeFunction, start: int, stop: int, height: float) -> Finding:
    value = curve.get_bin_value(start + int((np.sign(height) * curve.scores[start:stop]).argmax()))
    message = (
        f"{curve.response} has a narrow {'spike' if curve.is_shown_as_increase(height) else 'dip'} at {curve.title} "
        f"{curve.format_value(value)} ({curve.describe_difference(height)} against either side), for "
        f"{curve.describe_support(start, stop)}."
    )
    priority = 1.5 * curve.effect_scale.compute_priority(height, curve.compute_sample_fraction(start, stop))
    return curve.build_finding(
        "spike",
        value,
        curve.select_region(start, stop),
        message,
        priority,
        _build_interpolation_edit(curve, start, stop),
    )


def _compute_margin_mask(curve: ShapeFunction, start: int, stop: int) -> BoolArray:
    """Return a mask of the bins `start:stop` and of those within `_MARGIN_FRACTION` of the samples on each side."""
    cumulative = curve.cumulative_fractions
    return (cumulative[:-1] >= cumulative[start] - _MARGIN_FRACTION) & (
        cumulative[1:] <= cumulative[stop] + _MARGIN_FRACTION
    )


def find_spikes(curve: ShapeFunction) -> tuple[list[Finding], ShapeFunction]:
    """Find the point masses and narrow spikes in `curve`.

    Return the findings, and a copy of `curve` without the affected bins, which is the input of the other detectors.
    """
    if len(curve) < MIN_BINS or not isinstance(curve.term.axes[0], ContinuousAxis):
        return [], curve
    findings, is_dropped = [], np.zeros(len(curve), dtype=bool)
    is_point_mass = _find_point_masses(curve)
    for index in np.flatnonzero(is_point_mass).tolist():
        mass_findings = list(_iterate_point_mass_findings(curve, index, int(is_point_mass[1:-1].sum())))
        findings += mass_findings
        if index in (0, len(curve) - 1):
            is_dropped[index] = True
        elif mass_findings:
            is_dropped |= _compute_margin_mask(curve, index, index + 1)
    remainder = curve.drop_bins(is_dropped)
    if len(remainder) >= MIN_BINS and (spike := _find_narrow_spike(remainder)):
        return [*findings, _build_spike_finding(remainder, *spike)], remainder.drop_bins(
            _compute_margin_mask(remainder, *spike[:2])
        )
    return findings, remainder

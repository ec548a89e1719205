"""Detection of reversals in an otherwise monotone trend."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import isotonic_regression

from ebm_engine.editing import Edit, Flatten, Monotonize, MonotonizeFeature
from ebm_engine.editing.monotone import Direction
from ebm_engine.evaluation.findings.detectors.jumps import Jump
from ebm_engine.evaluation.findings.finding import Finding, FindingKind
from ebm_engine.evaluation.findings.shape_function import ShapeFunction

_MIN_EFFECT, _MIN_Z, _MIN_TREND_FRACTION, _MIN_LOW_SUPPORT_TREND_FRACTION = 0.25, 2.7, 0.15, 0.45
_MAX_REVERSED_FRACTION, _STEP_MIN_FRACTION, _KINK_CHI_SQUARE_RATIO = 0.3, 0.6, 0.8
_STEP_MIN_Z, _STEP_MIN_EFFECT = 4.0, 0.5
_PLATEAU_MIN_FRACTION, _PLATEAU_MAX_EFFECT = 0.05, 0.02


class _Reversal(NamedTuple):
    #: 1 for an increasing trend, -1 for a decreasing one.
    sign: int
    #: Both are (start, stop) bin ranges. `isotonic_block` holds the bins that isotonic regression pools into one value.
    #: `reversed_range` is the part of that block that opposes the trend.
    isotonic_block: tuple[int, int]
    reversed_range: tuple[int, int]
    depth: float
    #: The samples are too few to establish a reversal, so the model has probably fitted noise.
    has_low_support: bool


def _is_smooth_turn(curve: ShapeFunction, turning_index: int) -> bool:
    """Return whether `curve` changes direction smoothly at `turning_index`, as a U shape does.

    The turn is smooth if a cubic polynomial fits the scores about as well as a trend with a kink near that bin.
    """
    low, high = curve.compute_quantiles(0.005, 0.995)
    x = (curve.positions.clip(low, high) - low) / (high - low or 1)

    def compute_kink_chi_square(kink_position: float) -> float:
        offsets = x - (kink_position - low) / (high - low or 1)
        trend = offsets.clip(max=0) if curve.cumulative_fractions[turning_index] > 0.5 else offsets.clip(0)
        return curve.compute_chi_square(np.column_stack([np.ones(len(x)), x, trend, trend**2]))

    kinks = curve.compute_quantiles(
        *(curve.cumulative_fractions[turning_index] + np.linspace(-0.06, 0.06, 7)).clip(0.005, 0.995)
    )
    return min(map(compute_kink_chi_square, kinks)) > _KINK_CHI_SQUARE_RATIO * curve.compute_chi_square(
        np.vander(x, 4)
    )


def _find_block_reversal(
    curve: ShapeFunction, sign: int, trend_range: float, start: int, stop: int
) -> _Reversal | None:
    """Find a reversal of the trend in the bins `start:stop`, which isotonic regression pooled into one block.

    `sign` is 1 for an increasing trend and -1 for a decreasing one, and `trend_range` is the trend's score range.
    Return None if the reversal is small, covers too many samples, is insignificant or is a smooth turn. The last two
    conditions do not apply to a reversal with low support.
    """
    scores, splits = sign * curve.scores, np.arange(start + 1, stop)
    depths = curve.compute_means(scores, start, splits) - curve.compute_means(scores, splits, stop)
    noise = curve.compute_standard_error(
        curve.cumulative_fractions[splits] - curve.cumulative_fractions[start],
        curve.cumulative_fractions[stop] - curve.cumulative_fractions[splits],
    )
    best_index = int((depths / noise).argmax())
    split, depth = int(splits[best_index]), float(depths[best_index])
    is_low_end = start == 0 and bool(curve.cumulative_fractions[split] < 0.5)
    reversed_range = (start, split) if is_low_end else (split, stop)
    has_low_support = (is_low_end or stop == len(curve)) and curve.has_low_support(slice(*reversed_range))
    # The reversal is abrupt if a single `step` undoes most of the trend, or accounts for most of a large, significant
    # `depth`.
    step = scores[split - 1] - scores[split]
    is_significant = depth > max(_STEP_MIN_Z * noise[best_index], _STEP_MIN_EFFECT * curve.effect_scale.unit)
    is_abrupt = step > _STEP_MIN_FRACTION * (min(trend_range, depth) if is_significant else trend_range)
    if not (is_abrupt or has_low_support):
        trough = split + int(scores[split:stop].argmin())
        peak = split - int(scores[start:split][::-1].argmax())
        reversed_range = (start, trough) if is_low_end else (peak, stop)
    if depth < max(
        _MIN_EFFECT * curve.effect_scale.unit,
        (_MIN_LOW_SUPPORT_TREND_FRACTION if has_low_support else _MIN_TREND_FRACTION) * trend_range,
    ):
        return None
    if np.ptp(curve.cumulative_fractions[list(reversed_range)]) > _MAX_REVERSED_FRACTION:
        return None
    if has_low_support or (
        depth > _MIN_Z * noise[best_index]
        and (is_abrupt or not _is_smooth_turn(curve, reversed_range[is_low_end]))
    ):
        return _Reversal(sign, (start, stop), reversed_range, depth, has_low_support)
    return None


def _is_plateau(curve: ShapeFunction, reversal: _Reversal) -> bool:
    """Return whether the trend is flat over many samples before `reversal`."""
    start, (turning_index, stop) = reversal.isotonic_block[0], reversal.reversed_range
    if (
        curve.compute_sample_fraction(start, turning_index)
        < max(_PLATEAU_MIN_FRACTION, 3 * curve.compute_sample_fraction(turning_index, stop))
        or turning_index - start < 2
    ):
        return False
    middle = min(
        int(curve.find_window_stop(start, curve.compute_sample_fraction(start, turning_index) / 2)),
        turning_index - 1,
    )
    gain = curve.compute_means(curve.scores, middle, turning_index) - curve.compute_means(
        curve.scores, start, middle
    )
    return bool(reversal.sign * gain < _PLATEAU_MAX_EFFECT * curve.effect_scale.unit)


def _build_reversal_finding(curve: ShapeFunction, reversal: _Reversal) -> Finding:
    sign, isotonic_block, (first, last), depth, has_low_support = reversal
    start, end = (curve.format_value(curve.find_round_boundary(location)) for location in (first, last))
    location, location_text = start, f"between {start} and {end}"
    if first == 0 or last == len(curve):
        location, location_text = ("low end", f"below {end}") if first == 0 else ("high end", f"past {start}")
    support_text = f"for {curve.describe_support(first, last)}"
    if has_low_support:
        support_text = (
            f"which rests on only "
            f"{curve.effect_scale.describe_training_support(curve.term, curve.build_cell_mask(slice(first, last)))}"
        )
    verb = "turns back"
    if first > 0 and _is_plateau(curve, reversal):
        verb = f"levels off near {curve.format_value(curve.find_round_boundary(isotonic_block[0]))} and turns back"
    message = (
        f"{curve.response} {'rises' if curve.is_shown_as_increase(sign) else 'falls'} with {curve.title} "
        f"but {verb} {location_text} "
        f"({curve.describe_difference(sign * depth * (1 if first == 0 else -1))}), {support_text}."
    )
    direction: Direction = "up" if sign > 0 else "down"
    region = curve.select_region(*isotonic_block)
    suggested_edit: Edit = Monotonize(term=curve.term.features, where=(region,), direction=direction)
    if len(curve.model.get_feature_terms(curve.feature)) > 1:
        # With a monotone main effect alone, the interactions could still reverse the trend.
        suggested_edit = MonotonizeFeature(feature=curve.feature, direction=direction, where=region)
    if curve.class_label is not None:
        # The reversal appears in every class, so flatten all of them to the adjacent score.
        flattened_region = curve.select_region(max(first - 1, 0), last + (first == 0))
        suggested_edit = Flatten(
            term=curve.term.features, where=(flattened_region,), to="right" if first == 0 else "left"
        )
    priority = 1.5 * curve.effect_scale.compute_priority(
        depth,
        min(curve.compute_sample_fraction(*isotonic_block), 3 * curve.compute_sample_fraction(first, last)),
    )
    kind: FindingKind = "thin_evidence" if has_low_support else "reversal"
    return curve.build_finding(
        kind, location, curve.select_region(first, last), message, priority, suggested_edit
    )


def iterate_reversal_findings(curve: ShapeFunction, jumps: Sequence[Jump]) -> Iterator[Finding]:
    """Yield a finding for each reversal of the trend of `curve`, except those caused by one of `jumps`."""

    if len(curve) < 4:
        return
    fits = {sign: isotonic_regression(sign * curve.scores, weights=curve.counts) for sign in (1, -1)}
    sign = min(fits, key=lambda sign: curve.counts @ (fits[sign].x - sign * curve.scores) ** 2)
    trend_range = float(np.ptp(fits[sign].x[np.searchsorted(curve.cumulative_fractions[1:], [0.02, 0.98])]))
    min_effect, edges = _MIN_EFFECT * curve.effect_scale.unit, fits[sign].blocks
    if trend_range < max(2 * min_effect, 4 * float(curve.compute_standard_error(0.25, 0.25))):
        return
    depths = np.maximum.reduceat(curve.scores, edges[:-1]) - np.minimum.reduceat(curve.scores, edges[:-1])
    for depth, (start, stop) in zip(depths, pairwise(edges.tolist()), strict=True):
        if depth < min_effect or any(
            start < jump.stop and jump.start < stop and sign * jump.height < 0 for jump in jumps
        ):
            continue
        if reversal := _find_block_reversal(curve, sign, trend_range, start, stop):
            yield _build_reversal_finding(curve, reversal)

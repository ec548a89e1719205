"""The `Draw` edit's arithmetic: the cuts that a drawn curve needs, and its value in each bin."""

import math
from itertools import pairwise

import numpy as np
lazy from scipy.interpolate import PchipInterpolator

from ebm_engine.editing.bounds import compute_cut, compute_representations
from ebm_engine.editing.edits import Draw
from ebm_engine.editing.selection import Region, insert_region_cuts
from ebm_engine.editing.units import UnitRangeError
from ebm_engine.errors import InputError
from ebm_engine.formatting import format_exact_number
from ebm_engine.model import Axis, ContinuousAxis, FloatArray
from ebm_engine.model.rebinning import merge_axes

#: The minimum number of grid intervals between two consecutive points.
_MIN_GRID_INTERVAL_COUNT = 12


def validate_points(edit: Draw) -> None:
    """Raise InputError unless `edit.points` has at least two finite points with distinct feature values."""
    if len(edit.points) < 2:
        raise InputError(f"A curve needs at least 2 points, got {len(edit.points)}.")
    if not np.isfinite(edit.points).all():
        raise InputError(f"points must be finite numbers, got {edit.points}.")
    for (left, _), (right, _) in pairwise(sorted(edit.points)):
        if left == right:
            raise InputError(f"Two points are at {format_exact_number(left)}; move or remove one of them.")


def build_drawn_region(edit: Draw, feature: str) -> Region:
    """Build the region of `feature` from the first point of `edit` to its last point, both inclusive."""
    high = math.nextafter(compute_representations(max(edit.points)[0])[1], math.inf)
    return Region(feature, min(edit.points)[0], high, exact_bounds=(high,))


def has_integer_values(axis: Axis) -> bool:
    """Return whether most cuts of `axis` are half-integers, which indicates a feature with integer values."""
    return isinstance(axis, ContinuousAxis) and 2 * int((axis.cuts % 1 == 0.5).sum()) > len(axis.cuts)


def _compute_grid_cuts(axis: ContinuousAxis, low: float, high: float) -> list[float]:
    """Compute round cuts between `low` and `high`, in those bins of `axis` that are too wide to follow a curve."""
    max_step = high / _MIN_GRID_INTERVAL_COUNT - low / _MIN_GRID_INTERVAL_COUNT
    exponent = math.floor(math.log10(max(max_step, 1e-300)))
    step = max(
        size * 10.0**exponent for size in (0.5, 1, 2, 5) if size < 1 or size * 10.0**exponent <= max_step
    )
    # An integer feature needs no bin narrower than 1.
    is_integer = has_integer_values(axis) and low % 1 == high % 1 == 0
    step, offset = (max(step, 1), 0.5) if is_integer else (step, 0.0)
    grid = np.array(
        [
            float(f"{index * step + offset:.15g}")
            for index in range(math.floor(low / step) - 1, math.ceil(high / step) + 1)
        ]
    )
    bin_widths = np.diff(axis.cuts, prepend=-np.inf, append=np.inf)[np.searchsorted(axis.cuts, grid, "right")]
    is_needed = (grid > low) & (grid < high) & (bin_widths > 1.5 * step)
    return [compute_cut(value) for value in grid[is_needed].tolist()]


def insert_drawing_cuts(axis: Axis, edit: Draw) -> Axis:
    """Return `axis` with cuts at both ends of the curve, and in the wide bins where the curve has a slope."""
    validate_points(edit)
    if not isinstance(axis, ContinuousAxis):
        raise InputError(f"'{axis.feature}' has categories, so no curve can be drawn along it.")
    cuts = [
        cut
        for (low, low_value), (high, high_value) in pairwise(sorted(edit.points))
        if low_value != high_value
        for cut in _compute_grid_cuts(axis, low, high)
    ]
    refined = merge_axes([axis, ContinuousAxis(axis.feature, np.unique(np.array(cuts, dtype=np.float64)))])
    return insert_region_cuts(refined, build_drawn_region(edit, axis.feature))


def evaluate_curve(edit: Draw, positions: FloatArray) -> FloatArray:
    """Evaluate the monotone cubic interpolant of `edit.points` at `positions`, in the unit of `edit`.

    Ratios are interpolated on the log scale, on which graphs display them.
    """
    x, y = np.array(sorted(edit.points)).T
    positions, is_ratio = positions.clip(x[0], x[-1]), edit.unit == "ratio"
    if is_ratio and y.min() <= 0:
        raise UnitRangeError(f"A ratio must be above 0, but a point has {y.min():g}.")
    curve = PchipInterpolator(x, np.log(y) if is_ratio else y)(positions)
    # Remove rounding errors: the curve is exact at each point, and stays between the two adjacent points.
    left, right = y[np.searchsorted(x, positions, "right") - 1], y[np.searchsorted(x, positions)]
    return np.clip(np.exp(curve) if is_ratio else curve, np.minimum(left, right), np.maximum(left, right))

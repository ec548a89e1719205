"""Handling of anchors, which are the unselected bins adjacent to a selected range.

A monotone fit of the range does not change the anchors' scores, and uses them as its lower and upper bounds.
"""

import numpy as np

from ebm_engine.editing.selection import Region, build_bin_mask
from ebm_engine.errors import InputError
from ebm_engine.model import Axis, BoolArray, FloatArray, IndexArray


def find_anchors(axis: Axis, region: Region, ordered_bins: IndexArray) -> BoolArray:
    """Return a mask over `ordered_bins` of the unselected bins that are adjacent to `region`.

    There can be several anchors above `region`, if its upper cut and `region.high` are in different bins. `axis` must
    come from `insert_region_cuts`.
    """
    is_selected = build_bin_mask(axis, region)[ordered_bins]
    padded = np.pad(is_selected, 1)
    is_adjacent = padded[:-2] | padded[2:]
    if region.values and region.high is not None:
        # The float32 and float64 representations of `high` can be in different bins.
        first_bin, last_bin = axis.find_bin(region.compute_cuts()[1]), axis.find_bin(region.high)
        is_adjacent |= (ordered_bins >= first_bin) & (ordered_bins <= last_bin)
    return is_adjacent & ~is_selected


def clip_to_anchors(fitted: FloatArray, lines: FloatArray, is_anchor: BoolArray) -> FloatArray:
    """Clip each value of the increasing fit `fitted` to the range between the anchors before and after its bin.

    `lines` holds the scores before the fit, and the bins marked in `is_anchor` keep those scores. Bins are the last
    axis.
    """
    lower = np.maximum.accumulate(np.where(is_anchor, lines, -np.inf), axis=-1)
    upper = np.minimum.accumulate(np.where(is_anchor, lines, np.inf)[..., ::-1], axis=-1)[..., ::-1]
    return np.where(is_anchor, lines, np.maximum(np.minimum(fitted, upper), lower))


def build_anchor_error(is_increasing: bool) -> InputError:
    """Build the error for a range whose anchor scores already violate the direction `is_increasing`."""
    verb, comparison = ("rise", "lower") if is_increasing else ("fall", "higher")
    return InputError(
        f"No change inside the selection makes it only {verb} across both edges: a case can score {comparison} "
        "just after it than just before it. Widen the selection (one open end always works), or leave out "
        "its edges."
    )

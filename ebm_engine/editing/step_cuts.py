"""The cut points of a `Simplify` edit."""

import numpy as np

from ebm_engine.editing.bounds import compute_cut
from ebm_engine.editing.edits import Simplify
from ebm_engine.editing.selection import Region, format_bound
from ebm_engine.errors import InputError
from ebm_engine.model import Axis, ContinuousAxis, FloatArray
from ebm_engine.model.rebinning import merge_axes


def compute_step_cuts(edit: Simplify) -> FloatArray:
    """Compute the increasing bin cuts that correspond to `edit.cuts`."""
    return np.unique([compute_cut(value) for value in edit.cuts])


def insert_step_cuts(axis: Axis, edit: Simplify) -> Axis:
    """Return `axis` with a cut at each of `edit.cuts`; raise InputError if one is outside the selection."""
    if not isinstance(axis, ContinuousAxis):
        raise InputError(f"'{axis.feature}' has categories, so it takes a number of steps, not cut points.")
    if not np.isfinite(edit.cuts).all():
        raise InputError(f"cuts must be finite numbers, got {edit.cuts}.")
    region = next((item for item in edit.where if item.feature == axis.feature), Region(axis.feature))
    (low, high), cuts = region.compute_cuts(), compute_step_cuts(edit)
    if outside_cuts := cuts[(cuts < low) | (cuts > high)].tolist():
        raise InputError(
            f"The cut point {format_bound(outside_cuts[0])} is outside the selection; remove it or select more."
        )
    return merge_axes([axis, ContinuousAxis(axis.feature, cuts)])

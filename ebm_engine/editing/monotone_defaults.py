"""Defaults of a monotone edit that depend on the review: its direction, and the lower edge of its range."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing.bounds import recover_bound
from ebm_engine.editing.directions import iterate_directed_edits
from ebm_engine.editing.edits import Edit, Monotonize, MonotonizeFeature
from ebm_engine.editing.expectations import Expectation, resolve_expected_direction
from ebm_engine.editing.monotone import build_bin_path, check_monotone
from ebm_engine.editing.resolution import apply, normalize_edit
from ebm_engine.editing.selection import Region
from ebm_engine.model import ContinuousAxis, Model

type EditDirection = Literal["up", "down", "auto"]

_OPPOSITES: dict[EditDirection, EditDirection] = {"up": "down", "down": "up", "auto": "auto"}
#: The spacings between a feature's possible values that `_find_preceding_cut` can detect.
_RESOLUTIONS = (1.0, 0.1, 0.01)


def convert_direction(direction: EditDirection, is_complement: bool) -> EditDirection:
    """Return the opposite of `direction` if `is_complement`, and otherwise `direction`.

    This converts between the direction of the stored scores and the direction for the displayed class.
    """
    return _OPPOSITES[direction] if is_complement else direction


def _get_feature(edit: Monotonize | MonotonizeFeature) -> str:
    return edit.feature if isinstance(edit, MonotonizeFeature) else edit.along or edit.term[0]


def find_expected_direction(
    edit: Monotonize | MonotonizeFeature, model: Model, expectations: Sequence[Expectation]
) -> EditDirection:
    """Return the direction that `expectations` require for the feature and class of `edit`.

    The direction refers to the first class if `edit.is_complement`. Return "auto" if no expectation applies.
    """
    for expectation in expectations:
        if expectation.feature == _get_feature(edit) and model.get_feature_terms(expectation.feature):
            direction, class_label = resolve_expected_direction(model, expectation)
            if str(class_label) == str(edit.class_label):
                return convert_direction(direction, edit.is_complement)
    return "auto"


def _find_preceding_cut(axis: ContinuousAxis, low: float) -> float | None:
    """Find the cut of `axis` halfway between `low` and the preceding possible value, or return None.

    The spacing of possible values is inferred from the cuts. For ages in whole years, `low=101` gives the cut 100.5.
    """
    bounds = np.array([recover_bound(cut) for cut in axis.cuts.tolist()])
    for resolution in _RESOLUTIONS:
        is_midpoint = np.isclose(bounds / resolution % 1, 0.5, atol=1e-3)
        matches = axis.cuts[is_midpoint & (abs((low - bounds) / resolution - 0.5) < 1e-3)]
        if len(matches) and is_midpoint.mean() > 0.5:
            return float(matches[0])
    return None


def _extend_region(edit: Monotonize | MonotonizeFeature, model: Model, region: Region) -> Region:
    """Return `region` with `low` moved down to the preceding cut, where `edit` requires it.

    `low` moves only if the score step at the cut from `_find_preceding_cut` violates the direction of `edit`. No data
    value lies between that cut and `low`, so the step separates the rows below the range from the rows inside it.
    """
    if region.feature != _get_feature(edit) or region.low is None or not region.values:
        return region
    path = build_bin_path(model, region.feature)
    cut = _find_preceding_cut(path.axis, region.low) if isinstance(path.axis, ContinuousAxis) else None
    if cut is None:
        return region
    step = Region(region.feature, cut, region.low, exact_bounds=(cut,))
    direction = convert_direction(edit.direction, edit.is_complement)
    if check_monotone(model, region.feature, direction, step, edit.class_label).holds:
        return region
    return replace(region, low=cut, exact_bounds=(*region.exact_bounds, cut))


def resolve_monotone_defaults(edit: Edit, model: Model, expectations: Sequence[Expectation]) -> Edit:
    """Return the monotone `edit` with its direction and the lower bound of its range resolved for `model`.

    The direction "auto" is taken from `expectations` if one applies, and otherwise from the scores. If the edit
    includes its edges, `_extend_region` adjusts the lower bound. Any other type of edit is returned unchanged.
    """
    if not isinstance(edit, Monotonize | MonotonizeFeature) or (
        model.n_outputs > 1 and edit.class_label is None
    ):
        return edit
    if edit.direction == "auto":
        edit = replace(edit, direction=find_expected_direction(edit, model, expectations))
    (edit,) = iterate_directed_edits(edit, model)
    if isinstance(edit, Monotonize) and edit.include_edges:
        return replace(edit, where=tuple(_extend_region(edit, model, region) for region in edit.where))
    if isinstance(edit, MonotonizeFeature) and edit.include_edges and edit.where:
        return replace(edit, where=_extend_region(edit, model, edit.where))
    return edit


def prepare_edits(
    edits: Sequence[Edit], model: Model, original: Model, expectations: Sequence[Expectation]
) -> list[Edit]:
    """Normalize `edits`, and resolve the defaults of the monotone ones with `resolve_monotone_defaults`.

    Each edit is resolved against `model` with the preceding edits applied.
    """
    prepared: list[Edit] = []
    applied_count = 0
    for edit in map(normalize_edit, edits):
        if isinstance(edit, Monotonize | MonotonizeFeature):
            for preceding in prepared[applied_count:]:
                model = apply(model, preceding, original)
            applied_count = len(prepared)
        prepared.append(resolve_monotone_defaults(edit, model, expectations))
    return prepared

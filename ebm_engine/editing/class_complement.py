"""Converting an edit between a binary model's two classes."""

from msgspec.structs import replace

from ebm_engine.editing.edits import (
    Cap,
    Draw,
    Edit,
    Monotonize,
    MonotonizeFeature,
    Recalibrate,
    SetValue,
    Shift,
    TermEdit,
)
from ebm_engine.editing.monotone_defaults import convert_direction


def mirror_edit(edit: Edit) -> Edit:
    """Convert `edit` for a model that lists its two classes in the opposite order."""
    if isinstance(edit, TermEdit | MonotonizeFeature):
        return replace(edit, is_complement=not edit.is_complement)
    return edit


def restate_edit(edit: Edit, is_complement: bool) -> Edit:
    """Restate `edit` in terms of a binary model's first class if `is_complement`, without changing its effect.

    This is for the edits that findings and recalibration propose, which refer to the second class and have
    unit="score". An edit that already refers to the first class, or that has another unit, is returned unchanged. If
    `is_complement` is False, every edit is returned unchanged.
    """
    if (
        not is_complement
        or getattr(edit, "is_complement", False)
        or getattr(edit, "unit", "") in ("ratio", "outcome")
    ):
        return edit
    match edit:
        case Recalibrate():
            return replace(edit, is_complement=True)
        case Shift():
            edit = replace(edit, amount=0.0 - edit.amount)
        case SetValue():
            edit = replace(edit, value=0.0 - edit.value)
        case Draw():
            edit = replace(edit, points=tuple((x, 0.0 - value) for x, value in edit.points))
        case Cap():
            floor, ceiling = (None if limit is None else 0.0 - limit for limit in (edit.ceiling, edit.floor))
            edit = replace(edit, floor=floor, ceiling=ceiling)
        case Monotonize() | MonotonizeFeature():
            edit = replace(edit, direction=convert_direction(edit.direction, is_complement))
    return mirror_edit(edit)

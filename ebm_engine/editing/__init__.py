"""Edits as typed values, and the pure functions that apply them to a model."""

from ebm_engine.editing import monotone_repair  # noqa: F401 (registers its edit)
from ebm_engine.editing.changes import Change, apply_change
from ebm_engine.editing.edits import (
    Cap,
    Centre,
    DeclareOffset,
    Describe,
    Edit,
    Flatten,
    Interpolate,
    Monotonize,
    MonotonizeFeature,
    Purify,
    Recalibrate,
    Refit,
    RemoveFeature,
    RemoveTerm,
    Rescale,
    Restore,
    SetValue,
    Shift,
    Simplify,
    Smooth,
    TreatMissingAs,
)
from ebm_engine.editing.resolution import apply, resolve_edit
from ebm_engine.editing.selection import Region

__all__ = [
    "Cap",
    "Centre",
    "Change",
    "DeclareOffset",
    "Describe",
    "Edit",
    "Flatten",
    "Interpolate",
    "Monotonize",
    "MonotonizeFeature",
    "Purify",
    "Recalibrate",
    "Refit",
    "Region",
    "RemoveFeature",
    "RemoveTerm",
    "Rescale",
    "Restore",
    "SetValue",
    "Shift",
    "Simplify",
    "Smooth",
    "TreatMissingAs",
    "apply",
    "apply_change",
    "resolve_edit",
]

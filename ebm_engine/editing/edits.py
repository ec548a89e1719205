"""The edit types: immutable values that can be stored, and replayed on another model."""

from ebm_engine.editing.feature_descriptions import DescribeFeatures, FeatureDescription
from ebm_engine.editing.model_edits import (
    AddSpellings,
    Centre,
    DeclareOffset,
    Describe,
    MonotonizeFeature,
    NameOutcome,
    Purify,
    Recalibrate,
    Refit,
    RemoveFeature,
    RemoveTerm,
    Revert,
    TreatMissingAs,
)
from ebm_engine.editing.term_edits import (
    Cap,
    Draw,
    Flatten,
    Interpolate,
    Monotonize,
    Rescale,
    Restore,
    SetValue,
    Shift,
    Simplify,
    Smooth,
    TermEdit,
)

__all__ = [
    "AddSpellings",
    "Cap",
    "Centre",
    "DeclareOffset",
    "Describe",
    "DescribeFeatures",
    "Draw",
    "Edit",
    "FeatureDescription",
    "Flatten",
    "Interpolate",
    "Monotonize",
    "MonotonizeFeature",
    "NameOutcome",
    "Purify",
    "Recalibrate",
    "Refit",
    "RemoveFeature",
    "RemoveTerm",
    "Rescale",
    "Restore",
    "Revert",
    "SetValue",
    "Shift",
    "Simplify",
    "Smooth",
    "TermEdit",
    "TreatMissingAs",
]

type Edit = (
    Flatten
    | Monotonize
    | MonotonizeFeature
    | Rescale
    | Shift
    | SetValue
    | Cap
    | Interpolate
    | Smooth
    | Simplify
    | Draw
    | Restore
    | Purify
    | Centre
    | RemoveTerm
    | RemoveFeature
    | TreatMissingAs
    | Recalibrate
    | Refit
    | DeclareOffset
    | Describe
    | NameOutcome
    | DescribeFeatures
    | AddSpellings
    | Revert
)

"""The EBM data model: features and their bins, terms, links and scoring."""

from ebm_engine.model.axes import MISSING, REAL, UNSEEN, Axis, CategoricalAxis, ContinuousAxis
from ebm_engine.model.columns import Column, LabelColumn, NumberColumn
from ebm_engine.model.model import Feature, Model, Term, format_term_name
from ebm_engine.model.scoring import Rows
from ebm_engine.model.types import BoolArray, ClassLabel, FloatArray, IndexArray, TermKey

__all__ = [
    "MISSING",
    "REAL",
    "UNSEEN",
    "Axis",
    "BoolArray",
    "CategoricalAxis",
    "ClassLabel",
    "Column",
    "ContinuousAxis",
    "Feature",
    "FloatArray",
    "IndexArray",
    "LabelColumn",
    "Model",
    "NumberColumn",
    "Rows",
    "Term",
    "TermKey",
    "format_term_name",
]

"""The mapping from a table's columns to a model's features and classes."""

from typing import Literal

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.model import CategoricalAxis, Column, Feature, Model
from ebm_engine.model.text_values.number_formats import NumberFormat, TrainingRange, get_training_range
from ebm_engine.parsing.column_mapping import (
    ColumnMapping,
    read_mapped_categories,
    read_mapped_numbers,
    validate_mapping,
)
from ebm_engine.parsing.notation import Notation

#: The key in a frame's `attrs` for the outcome column, where the file's format defines one.
TARGET_ATTRIBUTE = "target"
DEFAULT_THRESHOLD = 0.5


class Binding(Struct, frozen=True, kw_only=True):
    """The mapping from a table to a model, and the evaluation settings. Classes are named by `str` of their label.

    Attributes
    ----------
    columns : dict of str to str or None
        The column of each of the model's features; None where the table has none.
    target : str or None
        The outcome column.
    target_candidates : tuple of str
        The columns that may hold the outcome, best fit first. Empty once `target` is chosen or declined.
    """

    table_hash: str = ""
    table_name: str = ""
    #: Each of the model's features to its column, or to None where the table has none.
    columns: dict[str, str | None]
    target: str | None = None
    #: The class of each target value, such as {"yes": "1", "no": "0"}. An omitted value is matched to these keys by
    #: normalized text; if it matches none, its rows have no outcome.
    outcome_classes: dict[str, str] = {}
    #: The class whose probability is displayed, thresholded and counted as positive. It does not affect which
    #: predictions are correct. None for regression.
    positive_class: str | None = None
    #: A prediction at or above this value is positive. For regression it is optional, in the outcome's units.
    threshold: float | None = None
    #: If False, an unparsable number gets the score for unseen values, as in InterpretML.
    unreadable_as_missing: bool = False
    #: Whether the model was trained or refitted on these rows, which makes its metrics optimistic; None if unknown.
    used_for_fitting: bool | None = None
    #: Columns that may hold the outcome, the best fit first. Empty once `target` is chosen or declined.
    target_candidates: tuple[str, ...] = ()
    #: The harmful one of two classes, if the user has chosen it. Otherwise it is inferred from the names.
    adverse_class: str | None = None
    #: By column: the decimal separator that the user chose for ambiguous values such as 2.174 or 1,234.
    decimal_separators: dict[str, Literal[".", ","]] = {}
    #: By feature: the conversion of the values in its column.
    mappings: dict[str, ColumnMapping] = {}
    #: The column of sample weights.
    weight: str | None = None
    #: For a log link, the column by which each predicted rate is multiplied, such as years at risk.
    exposure: str | None = None
    #: The column that is added to each score on the link scale, for a model that was fitted on an `init_score`.
    offset: str | None = None
    #: The column that identifies rows that are not independent, such as a patient or a site.
    group: str | None = None
    #: The column of dates, for trends.
    date: str | None = None
    #: The column that identifies a case.
    identifier: str | None = None
    #: By outcome column: the conversion of its values. For a classifier, a replacement is a class name.
    outcome_mappings: dict[str, ColumnMapping] = {}
    #: The sampling questions that the user answered with "none"; "offset" also covers the exposure.
    declined_questions: tuple[Literal["weight", "offset"], ...] = ()
    #: The hashes of the files from which this table was split, so that an edit fitted to them counts as fitted to it.
    source_hashes: tuple[str, ...] = ()
    #: The `MatchProblem.key` of each problem that the user has accepted as a true property of the table.
    accepted_problems: tuple[str, ...] = ()
    #: The hashes of the tables that were split from this one, so that an edit fitted to them counts as fitted to it.
    part_hashes: tuple[str, ...] = ()
    #: The exposure name of a `DeclareOffset` edit that requires a column, "" for an offset, or None without one.
    declared_offset: str | None = None
    #: Whether outcomes may still be unknown, as in a monitoring dataset. Their absence is then no serious problem.
    has_optional_outcomes: bool = False
    #: Whether `threshold` was proposed from the prevalence, and no user has set or confirmed it.
    is_threshold_proposed: bool = False

    def get_mapping(self, feature: str) -> ColumnMapping:
        """Return the mapping of `feature`, or of the outcome column if `feature` is "". The default is the identity."""
        mapping = self.mappings.get(feature) if feature else self.outcome_mappings.get(self.target or "")
        return mapping or ColumnMapping()

    def replace_mapping(self, feature: str, mapping: ColumnMapping) -> Binding:
        """Return a copy with `mapping` for `feature`, or for the outcome column if `feature` is ""."""
        key, mappings = (feature, self.mappings) if feature else (self.target or "", self.outcome_mappings)
        mappings = {name: item for name, item in (mappings | {key: mapping}).items() if not item.is_identity}
        return replace(self, mappings=mappings) if feature else replace(self, outcome_mappings=mappings)

    @property
    def bound_columns(self) -> list[str]:
        """The names of all columns that this binding refers to."""
        role_columns = (
            self.target,
            self.weight,
            self.exposure,
            self.offset,
            self.group,
            self.date,
            self.identifier,
        )
        return [name for name in (*self.columns.values(), *role_columns) if name is not None]

    @property
    def needs_outcome_classes(self) -> bool:
        """Whether a classifier's `target` is chosen but its values are not yet mapped to classes."""
        return self.target is not None and self.positive_class is not None and not self.outcome_classes

    @property
    def has_outcomes(self) -> bool:
        return self.target is not None and not self.needs_outcome_classes


def list_known_labels(model: Model, feature: str) -> list[str]:
    """List the category labels of `feature` in all terms of `model`, without duplicates."""
    axes = (term.get_axis(feature) for term in model.get_feature_terms(feature))
    unique_axes = dict.fromkeys(axis for axis in axes if isinstance(axis, CategoricalAxis))
    return list(dict.fromkeys(label for axis in unique_axes for label in axis.bin_by_label))


def validate_mappings(model: Model, binding: Binding) -> None:
    """Raise InputError if a mapping of `binding` does not fit its feature or the outcome of `model`."""
    for name, mapping in binding.mappings.items():
        is_continuous = model.get_feature(name).kind == "continuous"
        validate_mapping(mapping, name, None if is_continuous else list_known_labels(model, name))
    for name, mapping in binding.outcome_mappings.items():
        validate_mapping(mapping, name, model.class_names or None)


def read_feature(
    model: Model,
    feature: Feature,
    frame: pd.DataFrame,
    column: str | None,
    notation: Notation,
    mapping: ColumnMapping | None = None,
) -> Column:
    """Parse the values of `feature` from `frame[column]` under `mapping`; if `column` is None, all are missing."""
    if mapping is None or column is None:
        mapping = ColumnMapping()
    values = pd.Series(np.full(len(frame), np.nan)) if column is None else frame[column]
    if feature.kind == "continuous":
        return read_mapped_numbers(
            values, mapping, resolve_feature_format(model, feature, column, notation, mapping)
        )
    return read_mapped_categories(
        values, mapping, list_known_labels(model, feature.name), notation.decimal_separator
    )


def resolve_feature_format(
    model: Model, feature: Feature, column: str | None, notation: Notation, mapping: ColumnMapping
) -> NumberFormat:
    """Resolve the number format of the `column` of `feature` against its training range, in the column's unit."""
    training_range = get_training_range(model, feature)
    if training_range and mapping.converts_unit:
        bounds = feature.bounds or (training_range.minimum, training_range.maximum)
        source_bounds = [(bound - mapping.addend) / mapping.factor for bound in bounds]
        if mapping.converts_above is not None or mapping.converts_below is not None:
            source_bounds += bounds
        training_range = TrainingRange.from_bounds(min(source_bounds), max(source_bounds))
    return notation.resolve_format(column, training_range)


def resolve_target_format(model: Model, column: str, notation: Notation) -> NumberFormat:
    """Resolve the number format of a regressor's outcome `column` against the range of the training targets."""
    return notation.resolve_format(
        column, model.target_bounds and TrainingRange.from_bounds(*model.target_bounds)
    )

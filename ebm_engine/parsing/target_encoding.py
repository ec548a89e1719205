"""The encoder for the target column of a table file, for a fitted model or for a new fit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ebm_engine.model import BoolArray, FloatArray, LabelColumn, NumberColumn
from ebm_engine.model.target import map_class_codes
from ebm_engine.model.text_values.normalization import (
    DecimalSeparator,
    build_category_matcher,
    casefold_text,
    is_missing_token,
    rename_labels,
)
from ebm_engine.model.text_values.number_formats import NumberFormat
from ebm_engine.parsing.column_mapping import ColumnMapping, read_mapped_numbers
from ebm_engine.parsing.columns import infer_categories, read_categories, read_column, read_numbers
from ebm_engine.parsing.mismatches import Mismatch, iterate_value_mismatches
from ebm_engine.parsing.notation import infer_decimal_separator

_MAX_INTEGER_CLASS_COUNT = 10


class TrainingTarget(NamedTuple):
    #: The target values of the rows where `is_labelled` is true.
    values: np.ndarray
    are_classes: bool
    is_labelled: BoolArray
    #: The mismatch that describes the unlabelled rows, if there are any.
    unlabelled: Mismatch | None


def read_class_indices(
    class_names: Sequence[str],
    values: pd.Series,
    mapping: Mapping[str, str],
    decimal_separator: DecimalSeparator,
) -> FloatArray:
    """Convert `values` to indices into `class_names`.

    `mapping` maps the column's labels to class names. A value that is missing or not in `mapping` gives NaN.
    """
    column = read_categories(values, mapping, decimal_separator)
    indices = [class_names.index(mapping[label]) if label in mapping else np.nan for label in column.labels]
    return map_class_codes(column.codes, indices)


def replace_class_indices(
    class_names: Sequence[str], indices: FloatArray, replacements: LabelColumn
) -> FloatArray:
    """Return a copy of `indices` with the class that `replacements` names in each row that has a replacement."""
    names = map(build_category_matcher(class_names, "."), replacements.labels)
    replaced_indices = [np.nan if name is None else class_names.index(name) for name in names]
    return np.where(replacements.codes < 0, indices, map_class_codes(replacements.codes, replaced_indices))


def read_numeric_outcomes(
    values: pd.Series, mapping: ColumnMapping, number_format: NumberFormat
) -> FloatArray:
    """Parse `values` as numbers under `mapping`, with NaN for a missing, unreadable or infinite one."""
    numbers = read_mapped_numbers(values, mapping, number_format).values
    return np.where(np.isfinite(numbers), numbers, np.nan)


def parse_training_target(frame: pd.DataFrame, name: str, are_classes: bool | None = None) -> TrainingTarget:
    """Parse the column `name` of `frame` as the training target.

    `are_classes` selects classification or regression. If it is None, classification is selected for a column with
    text, with at most two distinct values, or with at most ten distinct integers.
    """
    values, decimal_separator = frame[name], infer_decimal_separator(frame)
    column = (
        read_numbers(values, decimal_separator)
        if are_classes is False
        else read_column(values, decimal_separator, keep_tokens=True)
    )
    if are_classes and isinstance(column, NumberColumn) and column.unreadable is not None:
        column = infer_categories(values, keep_tokens=True)
    if isinstance(column, LabelColumn):
        # "None" can be a severity grade, whereas "NA" is a missing outcome.
        column = rename_labels(
            column, lambda text: None if is_missing_token(text) and casefold_text(text) != "none" else text
        )
        is_labelled, are_classes = column.codes >= 0, True
        y = np.array(column.labels, dtype=object)[column.codes[is_labelled]]
    else:
        is_labelled = np.isfinite(column.values)
        y = column.values[is_labelled]
        unique_values = np.unique(y)
        are_integers = bool(((unique_values % 1 == 0) & (np.abs(unique_values) < 2**53)).all())
        if are_classes is None:
            are_classes = len(unique_values) <= (_MAX_INTEGER_CLASS_COUNT if are_integers else 2)
        if are_classes:
            y = y.astype(np.int64 if are_integers else str)
    description = "is missing" if isinstance(column, LabelColumn) else "is missing or not a number"
    unlabelled = next(iterate_value_mismatches("no_outcome", "", values, ~is_labelled, description), None)
    return TrainingTarget(y, are_classes, is_labelled, unlabelled)

"""Conversion of raw values to columns: numbers for continuous features, labels for categorical ones."""

from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.model import factorization
from ebm_engine.model.types import BoolArray, FloatArray, IndexArray


class NumberColumn(Struct, frozen=True, eq=False):
    """Parsed numbers. `values` is NaN in missing rows, and in the rows that `unreadable` marks as non-numeric."""

    values: FloatArray
    unreadable: BoolArray | None = None
    unreadable_texts: tuple[str, ...] = ()
    #: Whether the values were percentages, and 5% was parsed as 0.05.
    is_fraction: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def take_rows(self, row_indices: IndexArray | slice) -> NumberColumn:
        unreadable = None if self.unreadable is None else self.unreadable[row_indices]
        return replace(self, values=np.ascontiguousarray(self.values[row_indices]), unreadable=unreadable)


class LabelColumn(Struct, frozen=True, eq=False):
    """A categorical column. Each of `codes` is an index into the distinct `labels`, or -1 for a missing value."""

    codes: IndexArray
    labels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def take_rows(self, row_indices: IndexArray | slice) -> LabelColumn:
        return LabelColumn(self.codes[row_indices], self.labels)


type Column = NumberColumn | LabelColumn


def format_label(value: object) -> str:
    """Format a raw `value` as a category label: 1, 1.0 and True all give "1", and text is unchanged."""
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return repr(float(value) + 0.0).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode()
    return str(value)


def convert_legacy_label(label: str) -> str:
    """Convert a `label` written by InterpretML up to 0.7.6 to the form that `format_label` gives."""
    if label in ("True", "False"):
        return format_label(label == "True")
    if label.endswith(".0") and label[:-2].removeprefix("-").isdecimal():
        return format_label(float(label))
    return label


def convert_to_labels(values: Any) -> LabelColumn:
    """Convert the 1-D array or Series `values` to a LabelColumn.

    A pandas categorical keeps its category order and its unused categories.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        categorical = getattr(values, "array", values)
        codes, unique_values = categorical.codes, categorical.categories
    elif len(values) == 1 and isinstance(label := np.asarray(values)[0], str):
        return LabelColumn(np.zeros(1, dtype=np.intp), (str(label),))
    else:
        array = getattr(values, "array", values)
        is_arrow = isinstance(array, pd.arrays.ArrowStringArray)
        codes, unique_values = factorization.factorize_strings(array) if is_arrow else pd.factorize(array)
    code_by_label: dict[str, int] = {}
    merged_codes = [
        code_by_label.setdefault(format_label(value), len(code_by_label)) for value in unique_values.tolist()
    ]
    if len(code_by_label) < len(merged_codes):
        codes = np.array([*merged_codes, -1])[codes]
    return LabelColumn(codes, tuple(code_by_label))


def convert_to_numbers(values: Any) -> NumberColumn:
    """Convert the 1-D array or Series `values` to a NumberColumn.

    Text is parsed with Python's `float`, and is marked as unreadable if that fails.
    """
    kind = values.dtype.kind
    if kind in "mM":
        raise TypeError(
            f"Dates and durations (dtype {values.dtype}) must be converted to numbers, such as days."
        )
    if kind == "c":
        raise ValueError("Complex data not supported.")
    if kind in "biuf":
        if not isinstance(values.dtype, np.dtype):
            values = values.to_numpy(dtype=np.float64, na_value=np.nan)
        elif isinstance(values, pd.Series):
            values = values.to_numpy()
        return NumberColumn(np.ascontiguousarray(values, dtype=np.float64))
    if values.dtype == object:
        try:
            return NumberColumn(np.asarray(values).astype(np.float64))
        except TypeError, ValueError, OverflowError:
            pass
    return parse_labels(convert_to_labels(values))


def parse_labels(column: LabelColumn) -> NumberColumn:
    """Parse each label of `column` with `float`, and mark the rows where that fails as unreadable."""
    numbers = np.full(len(column.labels) + 1, np.nan)
    unreadable = np.zeros(len(numbers), dtype=bool)
    for index, label in enumerate(column.labels):
        try:
            numbers[index] = float(label)
        except ValueError:
            unreadable[index] = True
    if not unreadable.any():
        return NumberColumn(numbers[column.codes])
    unreadable_texts = tuple(column.labels[index] for index in np.flatnonzero(unreadable))
    return NumberColumn(numbers[column.codes], unreadable[column.codes], unreadable_texts)

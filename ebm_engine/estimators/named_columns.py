"""The weight, exposure, offset and group columns of the estimators' argument `X`."""

from typing import Any

import numpy as np
import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.estimators.argument_types import TableLike
from ebm_engine.model import Feature, FloatArray, NumberColumn
from ebm_engine.model.inputs import RawTable, is_flat_sequence, parse_column


def find_column(X: TableLike, name: str) -> Any | None:
    """Return the values of the column `name` of `X`, or None if `name` is empty or `X` has no such column."""
    # A named tuple is a flat sequence too, but it has column names.
    if not name or (is_flat_sequence(X) and not hasattr(X, "_fields")):
        return None
    table = RawTable(X.to_frame().T if isinstance(X, pd.Series) else X)
    if table.names is None or name not in table.names:
        return None
    if table.names.count(name) > 1:
        raise InputError(f"X has more than one column named '{name}'.")
    return table.get_column(table.names.index(name))


def _parse_numbers(values: Any, name: str) -> FloatArray:
    column = parse_column(Feature(name, "continuous"), values)
    assert isinstance(column, NumberColumn)
    return column.values


def read_number_column(X: TableLike, name: str, role: str) -> FloatArray:
    """Parse the column `name` of `X` as finite numbers. `role` is the column's purpose, for error messages."""
    values = find_column(X, name)
    if values is None:
        raise InputError(
            f"X has no column '{name}', which is the {role}. Pass a DataFrame that has this column."
        )
    numbers = _parse_numbers(values, name)
    if invalid_count := np.count_nonzero(~np.isfinite(numbers)):
        raise InputError(
            f"The {role} '{name}' is missing or not a finite number in {invalid_count:,} of its rows."
        )
    return numbers


def compute_log_exposures(X: TableLike, name: str) -> FloatArray:
    """Return the logarithm of the exposure column `name` of `X`."""
    exposures = read_number_column(X, name, "exposure")
    if (exposures <= 0).any():
        raise InputError(f"The exposure '{name}' must be above 0, but holds {exposures.min():g}.")
    return np.log(exposures)


def drop_column(X: TableLike, name: str) -> pd.DataFrame:
    """Return the named columns of `X`, except `name`."""
    table = RawTable(X)
    names = table.names or []
    indices = [index for index, column_name in enumerate(names) if column_name != name]
    frame = pd.DataFrame({index: table.get_column(index) for index in indices}, copy=False)
    return frame.set_axis([names[index] for index in indices], axis=1)


def _get_series_name(values: object) -> str:
    return values.name if isinstance(values, pd.Series) and isinstance(values.name, str) else ""


def infer_column_name(values: Any, X: TableLike, y: object) -> str:
    """Return the name of the Series `values`, or "" if it has none or inherited it from another column.

    A Series that is computed from a column, such as `y.map(class_weights)`, keeps that column's name.
    """
    name = _get_series_name(values)
    if name == _get_series_name(y):
        return ""
    column = find_column(X, name)
    return name if column is None or values.array.equals(pd.Series(column).array) else ""


def find_offset_column(init_score: Any, X: TableLike, *, is_logarithm: bool) -> str:
    """Return the name of the Series `init_score` if it equals that column of `X`, and otherwise "".

    If `is_logarithm` is true, `init_score` must equal the logarithm of the column instead.
    """
    name = _get_series_name(init_score)
    column = find_column(X, name)
    if column is None or len(column) != len(init_score):
        return ""
    with np.errstate(divide="ignore", invalid="ignore"):
        numbers = _parse_numbers(column, name)
        expected = np.log(numbers) if is_logarithm else numbers
    return name if np.array_equal(expected, init_score) else ""

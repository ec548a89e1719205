"""Assignment of column types to a table from a file, for training."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model import LabelColumn, NumberColumn
from ebm_engine.model.text_values.normalization import normalize_number
from ebm_engine.parsing.columns import infer_categories, read_column, read_numbers
from ebm_engine.parsing.mismatches import Mismatch, iterate_value_mismatches
from ebm_engine.parsing.notation import infer_decimal_separator


class TrainingTable(NamedTuple):
    #: Every row and column: float64 for numbers, and pandas categoricals for the rest.
    frame: pd.DataFrame
    #: Non-numeric values in numeric columns, such as "<0.1". They are NaN in `frame`, so report them to the user.
    unreadable: tuple[Mismatch, ...]


def parse_training_table(
    frame: pd.DataFrame,
    nominal: Collection[str] = (),
    continuous: Collection[str] = (),
    only_named: bool = False,
) -> TrainingTable:
    """Convert each column of `frame`, a result of `read_table`, to numbers or categories.

    `nominal` and `continuous` name the columns with a declared type. Any other column is numeric if at least 80% of
    its non-missing values are numbers. Missing-value tokens such as "NA" and "?" are missing in every column. If
    `only_named` is true, columns without a declared type are omitted from the result, but still provide evidence of
    the decimal separator.
    """
    if missing_names := [name for name in (*nominal, *continuous) if name not in frame.columns]:
        raise InputError(f"The table has no column {format_list(missing_names)}.")
    decimal_separator = infer_decimal_separator(frame)
    typed_columns: dict[str, object] = {}
    unreadable: list[Mismatch] = []
    for name, values in frame.items():
        if only_named and name not in nominal and name not in continuous:
            continue
        if name in nominal:
            typed_columns[name] = _convert_to_categorical(infer_categories(values), values)
            continue
        column = (read_numbers if name in continuous else read_column)(values, decimal_separator)
        typed_columns[name] = (
            column.values if isinstance(column, NumberColumn) else _convert_to_categorical(column, values)
        )
        if isinstance(column, NumberColumn) and column.unreadable is not None:
            unreadable += iterate_value_mismatches(
                "unreadable", name, values, column.unreadable, "is not a clear number"
            )
    return TrainingTable(pd.DataFrame(typed_columns, copy=False), tuple(unreadable))


def _convert_to_categorical(column: LabelColumn, source: pd.Series) -> pd.Categorical:
    """Convert `column` to a pandas Categorical.

    If `source` is categorical, keep its category order. Otherwise sort the categories, numerically if all are
    numbers.
    """
    categorical = pd.Categorical.from_codes(column.codes, column.labels)
    if isinstance(source.dtype, pd.CategoricalDtype):
        return categorical.as_ordered() if source.dtype.ordered else categorical
    numbers = [normalize_number(label, ".") for label in column.labels]
    keys = np.array(numbers, dtype=float) if all(numbers) else np.array(column.labels, dtype=object)
    return categorical.reorder_categories([column.labels[code] for code in keys.argsort(kind="stable")])

"""Detection of units that prevent parsing a column as numbers, such as "18 mg", or a mix of "12" and "29%"."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.model import LabelColumn
from ebm_engine.model.columns import convert_to_labels
from ebm_engine.model.text_values.normalization import is_missing_token, normalize_text
from ebm_engine.model.text_values.number_evidence import UNIT_SYMBOLS, has_numeric_dtype
from ebm_engine.model.text_values.value_codes import restore_value_codes
from ebm_engine.parsing.columns import is_numeric_column
from ebm_engine.parsing.notation import infer_decimal_separator

# Without a space, only a known unit distinguishes "18mg" from a code such as "18B".
_QUANTITY = re.compile(
    rf"(?P<prefix>[{UNIT_SYMBOLS}]?) ?[+-]?[0-9]+(?:[.,][0-9]+)*"
    rf"(?P<suffix>| ?[{UNIT_SYMBOLS}]| ?°[CF]?| [^\W\d][\w/.]*"
    r"|(?:[kmμu]?g|mcg|[kcm]m|m[lL]|mmHg|mmol|lbs?|bpm|min|yrs?|IU)(?:/\w+)?)"
)
_MIN_DISTINCT_QUANTITIES, _MAX_UNIT_COUNT = 10, 3
_MIN_QUANTITY_FRACTION = 0.8
_LABEL_SAMPLE_SIZE = 1000


def _find_unit(label: str) -> str | None:
    """Return the unit of `label`, "" for a number without one, and None for other text."""
    match = _QUANTITY.fullmatch(normalize_text(label))
    return match and match["prefix"] + match["suffix"].strip()


def has_quantities(column: LabelColumn) -> bool:
    """Return whether the labels of `column` are mostly numbers with a unit, such as "18 mg".

    This requires many distinct numbers and few distinct units, because a few distinct doses can be valid categories.
    """
    labels = [label for label in column.labels[:_LABEL_SAMPLE_SIZE] if not is_missing_token(label)]
    units = [unit for unit in map(_find_unit, labels) if unit is not None]
    return (
        len(units) >= max(_MIN_DISTINCT_QUANTITIES, _MIN_QUANTITY_FRACTION * len(labels))
        and any(units)
        and len(set(units)) <= _MAX_UNIT_COUNT
    )


def _describe_units(name: str, column: LabelColumn) -> str | None:
    """Return a message that names a value with the rarest unit, or None if no value has a unit."""
    units = [_find_unit(label) for label in column.labels]
    label_counts = np.bincount(column.codes + 1, minlength=len(units) + 1)[1:]
    row_counts = Counter[str]()
    for unit, row_count in zip(units, label_counts.tolist(), strict=True):
        if unit is not None and row_count:
            row_counts[unit] += row_count
    if not any(row_counts):
        return None

    def describe_first_value(unit: str) -> str:
        row_index = np.array([label_unit == unit for label_unit in (*units, None)])[column.codes].argmax()
        return f"'{column.labels[column.codes[row_index]]}' in row {row_index + 1:,}"

    ranked = [describe_first_value(unit) for unit, _ in row_counts.most_common()]
    if len(ranked) == 1:
        return f"'{name}' has a unit in its cells, such as {ranked[0]}. Remove the unit from the cells."
    return (
        f"'{name}' has inconsistent units: {ranked[-1]} differs from cells such as {ranked[0]}. "
        "Write every cell as a plain number on one scale."
    )


def validate_units(
    frame: pd.DataFrame, columns: Iterable[str], inferred_columns: Collection[str] = ()
) -> None:
    """Raise `InputError` if units prevent one of the `columns` of `frame` from being parsed as numbers.

    `inferred_columns` are those of `columns` whose type is not declared. They may be categorical, so they are checked
    only if `has_quantities` is true for them.
    """
    decimal_separator, problems = infer_decimal_separator(frame), []
    for name in columns:
        values = restore_value_codes(frame[name])
        if has_numeric_dtype(values) or is_numeric_column(values, decimal_separator):
            continue
        column = convert_to_labels(values)
        if name not in inferred_columns or has_quantities(column):
            problems.append(_describe_units(name, column))
    if any(problems):
        raise InputError(" ".join([*filter(None, problems), "Alternatively, read the column as categories."]))

"""Recognition of summary rows by their values, where no label names the statistic exactly."""

import re
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from ebm_engine.formats.tables.layout.column_profiles import ColumnProfile, Row, parse_number
from ebm_engine.model import FloatArray
from ebm_engine.model.text_values.normalization import casefold_text, is_missing_token, normalize_number
from ebm_engine.parsing.columns import read_numbers

_SUMMARY_WORD = re.compile(r"\b(?:all|overall|totals?|sums?|means?|averages?|avg|medians?|gesamt)\b")
_STATISTICS = ("sum", "mean", "median", "std", "count")
#: In a shorter column, a data row can equal a statistic by coincidence.
_MIN_UNLABELLED_ROWS = 10


def read_column_numbers(tables: Iterable[pa.Table], indices: Collection[int]) -> dict[int, pd.Series]:
    """Return the non-missing numbers in each of the columns at `indices`."""
    chunks: dict[int, list[FloatArray]] = {index: [] for index in indices}
    for table in tables:
        for index in indices:
            column = table.column(index).to_pandas(types_mapper=pd.ArrowDtype)
            chunks[index].append(read_numbers(column, None).values)
    return {index: pd.Series(np.concatenate(arrays)).dropna() for index, arrays in chunks.items()}


def matches_rounded_value(text: str, value: float) -> bool:
    """Return whether `text` is `value`, rounded to the digits that `text` has."""
    numbers = (
        Decimal(number)
        for decimal_separator in (".", ",")
        if (number := normalize_number(text, decimal_separator))
    )
    return any(
        abs(float(number) - value) <= max(0.5 * 10.0 ** int(number.as_tuple().exponent), 1e-9 * abs(value))
        for number in numbers
        if number.is_finite()
    )


def _split_fields(row: Row) -> tuple[dict[int, float], dict[int, str]]:
    """Split the non-missing fields of `row` into `(numbers, texts)`, two dicts keyed by column index."""
    numbers = {index: value for index, field in enumerate(row) if (value := parse_number(field)) is not None}
    return numbers, {
        index: field
        for index, field in enumerate(row)
        if index not in numbers and not is_missing_token(field)
    }


def _has_summary_word(texts: Iterable[str]) -> bool:
    return any(_SUMMARY_WORD.search(casefold_text(text)) for text in texts)


def _is_atypical_number(number: float, values: FloatArray) -> bool:
    """Return whether `number` is unlike the column's `values` in a way that suggests a statistic.

    That is the case if it has a fractional part while all `values` are integers, or if it exceeds their maximum and
    is at least their sum.
    """
    if np.count_nonzero(values) <= 2 or not np.isfinite(values).all():
        return False
    return bool((number % 1 and not (values % 1).any()) or (number > values.max() and number >= values.sum()))


def resembles_summary(row: Row, sample: Sequence[Row], follows_empty_row: bool) -> bool:
    """Return whether `row` may be a summary row, judging only by the data rows in `sample`.

    This is a cheap check before `has_column_statistics`, which reads the whole table again.
    """
    numbers, texts = _split_fields(row)
    if not numbers or any(ColumnProfile(sample, index).matches_value(text) for index, text in texts.items()):
        return False
    return (
        follows_empty_row
        or _has_summary_word(texts.values())
        or any(
            _is_atypical_number(value, np.array(ColumnProfile(sample, column_index).numbers))
            for column_index, value in numbers.items()
        )
    )


def has_column_statistics(row: Row, tables: Iterable[pa.Table], follows_empty_row: bool) -> bool:
    """Return whether every number in `row` equals a statistic of its column in `tables`, such as the sum or mean.

    To exclude a coincidence, the row also needs a word such as "total", or numbers that are atypical for their
    columns. Less evidence is required if `follows_empty_row` is true.
    """
    numbers, texts = _split_fields(row)
    columns = read_column_numbers(tables, numbers)
    if not all(
        len(values) > 2 and any(matches_rounded_value(row[index], values.agg(name)) for name in _STATISTICS)
        for index, values in columns.items()
    ):
        return False
    if _has_summary_word(texts.values()):
        return True
    if min(map(len, columns.values())) < _MIN_UNLABELLED_ROWS:
        return False
    # A data row can equal the rounded means or the medians, and a single mean can be an imputed value.
    has_atypical_number = any(
        _is_atypical_number(numbers[index], values.to_numpy())
        and matches_rounded_value(row[index], values.agg(name))
        for index, values in columns.items()
        for name in ("sum", "mean", "std")
    )
    fractional_mean_count = sum(
        bool(numbers[index] % 1) and matches_rounded_value(row[index], values.mean())
        for index, values in columns.items()
    )
    if follows_empty_row:
        return has_atypical_number or fractional_mean_count > 1
    return has_atypical_number and len(numbers) > 1

"""Parsing of a table's columns, of any dtype, into numbers, categories and missing values."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ebm_engine.formatting import format_list
from ebm_engine.model import Column, LabelColumn, Model, NumberColumn
from ebm_engine.model.columns import convert_to_labels
from ebm_engine.model.text_values.normalization import (
    DecimalSeparator,
    casefold_text,
    find_missing_labels,
    match_labels,
    normalize_text,
    rename_labels,
)
from ebm_engine.model.text_values.number_evidence import collect_evidence, has_numeric_dtype
from ebm_engine.model.text_values.number_formats import NumberFormat, resolve_format
from ebm_engine.model.text_values.number_parsing import parse_numbers
from ebm_engine.parsing.notation import (
    DECIMAL_SEPARATOR_KEY,
    FIELD_SEPARATOR_KEY,
    PERCENT_COLUMNS_KEY,
    infer_decimal_separator,
    iterate_percent_notices,
    iterate_separator_notices,
    resolve_training_formats,
)

_SAMPLE_SIZE = 1000
# A column is numeric if at least this fraction of its non-missing values are numbers.
_MIN_NUMERIC_FRACTION = 0.8


def _sample_values(values: pd.Series) -> pd.Series:
    return values.iloc[:: len(values) // _SAMPLE_SIZE + 1]


def _resolve_column_format(values: pd.Series, table_separator: DecimalSeparator) -> NumberFormat:
    return resolve_format(
        collect_evidence(values),
        table_separator=table_separator,
        field_separator=values.attrs.get(FIELD_SEPARATOR_KEY),
        user_separator=values.attrs.get(DECIMAL_SEPARATOR_KEY),
    )


def read_numbers(values: pd.Series, table_separator: DecimalSeparator) -> NumberColumn:
    """Parse `values` as numbers without a model. `table_separator` is the other columns' decimal separator."""
    return parse_numbers(values, _resolve_column_format(values, table_separator))


def read_categories(
    values: pd.Series, known_labels: Iterable[str], decimal_separator: DecimalSeparator
) -> LabelColumn:
    """Parse `values` as categories, and match them to a model's `known_labels`.

    A missing-value token such as "NA" becomes missing unless it matches one of `known_labels`.
    """
    return match_labels(convert_to_labels(values), known_labels, decimal_separator)


def _find_missing_tokens(values: pd.Series, column: LabelColumn) -> set[str]:
    """Return the labels of `column` that training treats as missing.

    The result is empty if `values` has a categorical dtype, because the file then declares every label as a
    category.
    """
    return set() if isinstance(values.dtype, pd.CategoricalDtype) else find_missing_labels(column.labels)


def infer_categories(values: pd.Series, keep_tokens: bool = False) -> LabelColumn:
    """Parse `values` as categories without a model.

    Labels that differ only in case, whitespace or Unicode form are merged under the most frequent spelling. Blank
    values become missing. Missing-value tokens also become missing unless `keep_tokens` is true.
    """
    column = convert_to_labels(values)
    tokens = set() if keep_tokens else _find_missing_tokens(values, column)
    counts = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)[1:]
    label_by_key = {
        casefold_text(column.labels[code]): column.labels[code].strip() for code in counts.argsort()
    }
    return rename_labels(
        column, lambda text: None if text in tokens else label_by_key[casefold_text(text)] or None
    )


def _is_mostly_numeric(column: NumberColumn) -> bool:
    unreadable_count = 0 if column.unreadable is None else np.count_nonzero(column.unreadable)
    readable_count = np.count_nonzero(~np.isnan(column.values))
    return bool(readable_count >= _MIN_NUMERIC_FRACTION * (readable_count + unreadable_count))


def _parse_numeric_column(values: pd.Series, decimal_separator: DecimalSeparator) -> NumberColumn | None:
    """Parse `values` as numbers, or return None if too few of them are numeric.

    An ambiguous value such as 1,234 counts as numeric for this test.
    """
    number_format = _resolve_column_format(values, decimal_separator)
    numbers = parse_numbers(values, number_format)
    if number_format.decimal_separator is None:
        is_numeric = _is_mostly_numeric(parse_numbers(values, number_format._replace(decimal_separator=".")))
    else:
        is_numeric = _is_mostly_numeric(numbers)
    return numbers if is_numeric else None


def is_numeric_column(values: pd.Series, decimal_separator: DecimalSeparator) -> bool:
    """Return whether most non-missing `values` are numbers."""
    return _parse_numeric_column(values, decimal_separator) is not None


def read_column(values: pd.Series, decimal_separator: DecimalSeparator, keep_tokens: bool = False) -> Column:
    """Parse `values` without a model: as numbers if most non-missing values are numeric, else as categories."""
    if (
        isinstance(values.dtype, pd.CategoricalDtype)
        or _parse_numeric_column(_sample_values(values), decimal_separator) is None
    ):
        return infer_categories(values, keep_tokens)
    numbers = _parse_numeric_column(values, decimal_separator)
    return infer_categories(values, keep_tokens) if numbers is None else numbers


def _has_percentages(values: pd.Series) -> bool:
    return values.name in values.attrs.get(PERCENT_COLUMNS_KEY, ()) or collect_evidence(values).units == {"%"}


def record_percent_features(model: Model, frame: pd.DataFrame) -> Model:
    """Return `model` with `is_fraction` set on the features that were trained from percentages in `frame`."""
    features = [
        replace(feature, is_fraction=True)
        if feature.kind == "continuous" and _has_percentages(frame[feature.name])
        else feature
        for feature in model.features
    ]
    return replace(model, features=tuple(features))


def _iterate_missing_token_notices(values: pd.Series) -> Iterator[str]:
    """Yield a notice if `values` contains missing-value tokens, such as "NA"."""
    column = convert_to_labels(values)
    if tokens := sorted(token for token in _find_missing_tokens(values, column) if normalize_text(token)):
        row_count = np.count_nonzero(np.isin(column.codes, [column.labels.index(token) for token in tokens]))
        yield (
            f"'{values.name}' has {format_list(tokens)} in {row_count:,} of its rows, which is trained as missing. "
            "Missing values get a score of their own; rename a real category to keep it separate."
        )


def describe_value_conversions(frame: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    """Return a notice for each of `columns` whose values training converts instead of using them literally."""
    formats, decimal_separator, notices = (
        resolve_training_formats(frame),
        infer_decimal_separator(frame),
        list[str](),
    )
    for name in columns:
        if has_numeric_dtype(frame[name]):
            continue
        if _parse_numeric_column(_sample_values(frame[name]), decimal_separator) is None:
            notices += _iterate_missing_token_notices(frame[name])
        else:
            notices += [
                *iterate_percent_notices(name, formats[name]),
                *iterate_separator_notices(name, formats[name]),
            ]
    return notices

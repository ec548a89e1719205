"""Conversion of text values to numbers under a resolved `NumberFormat`."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ebm_engine.model.columns import LabelColumn, NumberColumn, convert_to_labels, convert_to_numbers
from ebm_engine.model.text_values.normalization import (
    DecimalSeparator,
    is_missing_token,
    normalize_number,
    rename_labels,
)
from ebm_engine.model.text_values.number_evidence import (
    collect_evidence,
    convert_to_text,
    has_decimal_dtype,
    has_numeric_dtype,
    normalize_texts,
    strip_unit,
)
from ebm_engine.model.text_values.number_formats import NumberFormat, TrainingRange, resolve_format
from ebm_engine.model.text_values.value_codes import restore_value_codes

# The values that Arrow converts in bulk, by decimal separator. The others go through `normalize_number`.
_BULK_PATTERNS = {
    ".": r"^-?[0-9]+(?:\.[0-9]+)?$",
    ",": r"^-?[0-9]+(?:,[0-9]+)?$",
    None: r"^-?[0-9]+(?:[.,](?:[0-9]{1,2}|[0-9]{4,}))?$",
}


def _convert_to_float_literal(text: str, separator: DecimalSeparator, exponent: str) -> str | None:
    """Return `text` in Python's syntax with `exponent` appended, or None if it is unreadable."""
    if is_missing_token(text):
        return "nan"
    number = normalize_number(text, separator)
    if number is None or (separator is None and number != normalize_number(text, ",")):
        return None
    return number + exponent if re.fullmatch(r"[0-9.+-]+", number) else number


def parse_numbers(values: pd.Series, number_format: NumberFormat) -> NumberColumn:
    """Parse `values`. Missing-value tokens become NaN, and other non-numbers are marked as unreadable."""
    values = restore_value_codes(values)
    if number_format.has_ambiguous_percent:
        column = convert_to_labels(values)
        column = rename_labels(column, lambda text: None if is_missing_token(text) else text)
        return NumberColumn(np.full(len(column), np.nan), column.codes >= 0, column.labels)
    if has_decimal_dtype(values):
        # Arrow's direct cast from decimal does not round to the nearest float64.
        number_format = NumberFormat()
    elif has_numeric_dtype(values):
        return convert_to_numbers(values)
    texts, separator = convert_to_text(values), number_format.decimal_separator
    if separator == "." and not number_format.unit:
        with suppress(pa.ArrowInvalid):
            return NumberColumn(np.require(texts.cast(pa.float64()).to_numpy(), requirements="W"))
    texts = pc.utf8_trim_whitespace(texts)
    if number_format.unit:
        texts = strip_unit(normalize_texts(texts), number_format.unit)
    # Parsing "5.1e-2" gives exactly the same float64 as "0.051". Dividing by 100 can round differently.
    exponent = "e-2" if number_format.is_fraction else ""
    is_bulk = pc.match_substring_regex(texts, _BULK_PATTERNS[separator]).fill_null(False)
    bulk = pc.replace_substring(texts.filter(is_bulk), ",", ".")
    numbers = np.full(len(texts), np.nan)
    bulk = pc.binary_join_element_wise(bulk, exponent, "") if exponent else bulk
    numbers[is_bulk.to_numpy()] = bulk.cast(pa.float64()).to_numpy()

    is_other = pc.and_not(texts.is_valid(), is_bulk)
    encoded = texts.filter(is_other).combine_chunks().dictionary_encode()
    labels, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    normalized = [_convert_to_float_literal(label, separator, exponent) for label in labels]
    numbers[is_other.to_numpy()] = np.array([float(number or "nan") for number in normalized])[codes]
    unreadable_texts = tuple(
        label for label, number in zip(labels, normalized, strict=True) if number is None
    )
    if not unreadable_texts:
        return NumberColumn(numbers, is_fraction=number_format.is_fraction)
    unreadable = np.zeros(len(texts), dtype=bool)
    unreadable[is_other.to_numpy()] = np.array([number is None for number in normalized])[codes]
    return NumberColumn(numbers, unreadable, unreadable_texts, number_format.is_fraction)


def _convert_to_series(labels: Sequence[str]) -> pd.Series:
    return pd.Series([*labels, None], dtype=pd.ArrowDtype(pa.string()))


def find_unit(labels: Sequence[str]) -> str:
    """Return the symbol that every number among `labels` has, or ""."""
    return resolve_format(collect_evidence(_convert_to_series(labels))).unit


def parse_text_labels(column: LabelColumn, training_range: TrainingRange | None = None) -> NumberColumn:
    """Parse the labels of `column` as the fields of a comma-separated file."""
    texts = _convert_to_series(column.labels)
    number_format = resolve_format(
        collect_evidence(texts), field_separator=",", training_range=training_range
    )
    # The code -1 selects the null at the end of `texts`.
    return parse_numbers(texts, number_format).take_rows(column.codes)

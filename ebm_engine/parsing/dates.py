"""Parsing of a date column, in any common format, into numbers that order its rows."""

import warnings
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.model import FloatArray
from ebm_engine.model.columns import convert_to_labels
from ebm_engine.model.text_values.normalization import DecimalSeparator, casefold_text, is_missing_token
from ebm_engine.parsing.columns import read_numbers
from ebm_engine.parsing.identifiers.date_text import (
    MONTH_YEAR_PATTERN,
    YEAR_LAST_PATTERN,
    is_orderable_date,
    normalize_date,
)
from ebm_engine.parsing.mismatches import iterate_value_mismatches
from ebm_engine.parsing.two_digit_years import expand_two_digit_years

_SAMPLE_SIZE = 200


def _parse_epoch_seconds(texts: list[str], is_day_first: bool) -> FloatArray:
    normalized = pd.Series([normalize_date(text, is_day_first) for text in texts], dtype=object)
    with warnings.catch_warnings(action="ignore"):
        timestamps = pd.to_datetime(normalized, format="mixed", errors="coerce", utc=True)
    return (timestamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def is_date_column(values: pd.Series) -> bool:
    """Return whether the first non-missing `values` are mostly dates. A plain number is never a date."""
    texts = [casefold_text(label) for label in convert_to_labels(values.dropna().iloc[:_SAMPLE_SIZE]).labels]
    return sum(map(is_orderable_date, texts)) > len(texts) / 2


def parse_dates(
    values: pd.Series,
    decimal_separator: DecimalSeparator,
    day_first: bool | None = None,
    *,
    unreadable_as_missing: bool = False,
) -> FloatArray:
    """Convert the dates in `values` to numbers in chronological order, with NaN for missing values.

    A numeric column is returned as its numbers. Unless `day_first` is given, the field order of a date such as
    03/04/2021 is inferred from the other values. Raise InputError if the field order is ambiguous and affects the
    row order, or if a value is unreadable and `unreadable_as_missing` is false.
    """
    column = convert_to_labels(values)
    texts = [casefold_text(label) for label in column.labels]
    is_present = np.array([not is_missing_token(text) for text in texts], dtype=bool)
    are_months = all(
        MONTH_YEAR_PATTERN.fullmatch(text)
        for text, has_value in zip(texts, is_present, strict=True)
        if has_value
    )
    if not are_months and not is_date_column(values):
        numbers = read_numbers(values, decimal_separator)
        times, is_unreadable = numbers.values, numbers.unreadable
    else:
        texts = expand_two_digit_years(texts, datetime.now(UTC).year, str(values.name))
        separators = {match[2] for match in map(YEAR_LAST_PATTERN.fullmatch, texts) if match}
        # Dates with points as separators always have the day first.
        orders = [day_first] if day_first is not None else [True] if separators <= {"."} else [True, False]
        candidates = sorted(
            (_parse_epoch_seconds(texts, order) for order in orders),
            key=lambda candidate: np.isnan(candidate).sum(),
        )
        best, other = candidates[0], candidates[-1]
        if unreadable_as_missing:
            is_present &= ~np.isnan(best)
        if not np.isnan(other[is_present]).any() and not np.array_equal(best.argsort(), other.argsort()):
            raise InputError(
                f"The dates in '{values.name}' could have the day or the month first; specify the order."
            )
        times = np.append(best, np.nan)[column.codes]
        is_unreadable = np.append(is_present & np.isnan(best), False)[column.codes]
    if is_unreadable is not None and not unreadable_as_missing:
        for mismatch in iterate_value_mismatches(
            "unreadable", "", values, is_unreadable, "is not a clear date"
        ):
            raise InputError(mismatch.problem)
    return times

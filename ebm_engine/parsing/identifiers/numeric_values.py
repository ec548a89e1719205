"""Classification of an integer column as record numbers, encoded dates or a measurement."""

import re

import numpy as np

from ebm_engine.model import FloatArray
from ebm_engine.parsing.identifiers.headers import IdentifierKind, classify_header

#: The minimum number of distinct values for a statistical test, and for confirming the kind that a header suggests.
MIN_UNIQUE_VALUES, MIN_HEADER_VALUES = 20, 5
#: If independent draws are expected to have this many duplicates, the probability that they have none is under 0.001.
_MIN_EXPECTED_REPEATS = 7
_MIN_TAIL_TEST_VALUES = 100
#: The range of dates stored as days since the epoch of Excel, SAS or R. The minimum excludes year numbers, and the
#: maximum is about the year 2100 in Excel.
_MIN_DATE_SERIAL, _MAX_DATE_SERIAL = 3000, 73_000
_INDEX_HEADER = re.compile(r"column 1$|unnamed|index$|row$", re.IGNORECASE)


def _are_encoded_dates(values: FloatArray) -> bool:
    """Return whether most `values` have one of the forms YYYYMMDD, DDMMYYYY, MMDDYYYY, YYYYMM and a time stamp."""
    first_pair, second_pair = values // 1e6, values // 1e4 % 100
    fields = [
        (values // 1e4, values // 100 % 100, values % 100),
        (values % 1e4, second_pair, first_pair),
        (values % 1e4, first_pair, second_pair),
        (values // 100, values % 100, np.ones(len(values))),
        (values // 1e8, values // 1e6 % 100, values // 1e4 % 100),
        (values // 1e10, values // 1e8 % 100, values // 1e6 % 100),
    ]
    return any(
        np.mean((abs(year - 2000) <= 100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)) >= 0.7
        for year, month, day in fields
    )


def _are_unix_times(values: FloatArray) -> bool:
    """Return whether the sorted `values` resemble Unix timestamps.

    They do if all are multiples of 3,600 with a median magnitude of at least 1e8. They also do if all lie between 2001
    and 2039 when interpreted as seconds, milliseconds, microseconds or nanoseconds.
    """
    if np.median(abs(values)) >= 1e8 and not (values % 3600).any():
        return True
    return any(1e9 * unit <= values[0] and values[-1] < 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9))


def _lacks_expected_repeats(values: FloatArray, unique_count: int, row_count: float) -> bool:
    """Return whether a column has far fewer duplicates than a measurement would have.

    The expected number of duplicates is that of `row_count` independent draws at the density of the sorted `values`.
    `unique_count` is the observed number of distinct values.
    """
    gaps = np.diff(values)
    step = np.gcd.reduce(gaps.astype(np.int64))
    candidate_count = np.median(gaps) * len(values) / step
    expected_repeats = row_count + candidate_count * np.expm1(-row_count / candidate_count)
    return (
        expected_repeats >= _MIN_EXPECTED_REPEATS and abs(row_count - unique_count) <= expected_repeats / 10
    )


def _has_no_tails(values: FloatArray, upper_only: bool = False) -> bool:
    """Return whether the outer deciles of `values` are about as dense as the median decile.

    Identifiers have this property, whereas the density of a measurement decays in its tails. If `upper_only` is
    true, test only the top decile.
    """
    widths = np.diff(np.quantile(values, np.linspace(0, 1, 11)))
    tail_widths = widths[-1:] if upper_only else widths[[0, -1]]
    sampling_margin = 4 / np.sqrt(len(tail_widths) * len(values) / 10)
    return bool(tail_widths.mean() <= (1 + max(sampling_margin, 0.6)) * np.median(widths))


def _are_random_identifiers(values: FloatArray) -> bool:
    """Return whether the sorted `values` resemble randomly assigned identifiers.

    Such values have at least five digits, mostly have the same digit count, are not rounded, and lack the sparse
    tails of a measurement.
    """
    digit_counts = np.floor(np.log10(values)) + 1
    digit_count = np.median(digit_counts)
    if np.mean(values % 5 == 0) >= 0.8 or np.mean(digit_counts == digit_count) < 0.75:
        return False
    if digit_count == 5:
        return values[0] < 15_000 and 95_000 < values[-1] < 100_000 and _has_no_tails(values)
    has_fixed_width = digit_counts[0] == digit_counts[-1]
    # `_has_no_tails` is unreliable for a small sample. If the digit counts vary, the maximum must therefore also
    # reach 80% of 10**digit_count.
    if not has_fixed_width and len(values) < _MIN_TAIL_TEST_VALUES and values[-1] < 0.8 * 10**digit_count:
        return False
    return bool(
        (digit_count >= 8 and has_fixed_width)
        or (digit_count >= 6 and _has_no_tails(values, upper_only=digit_count >= 7))
    )


def _is_uniform(values: FloatArray) -> bool:
    """Return whether the sorted `values` have no tails and pass a Kolmogorov-Smirnov test of uniformity."""
    distance = abs((values - values[0]) / np.ptp(values) - np.linspace(0, 1, len(values))).max()
    return bool(distance <= max(1.8 / np.sqrt(len(values)), 0.1)) and _has_no_tails(values)


def _are_identifier_series(values: FloatArray) -> bool:
    """Return whether the sorted `values` consist of several uniformly distributed ranges of identifiers.

    A new range starts after a large gap or where the digit count increases. Only ranges of numbers with at least six
    digits count, and these must contain 90% of `values`.
    """
    if np.median(values) < 100_000 or np.mean(values % 5 == 0) >= 0.8:
        return False
    digit_counts = np.floor(np.log10(values)) + 1
    is_gap = np.diff(values) > np.ptp(values) / 5
    # Without a gap, the values could be one measurement that crosses a power of ten. To exclude that, the maximum
    # must reach 80% of the next power of ten.
    if not is_gap.any() and values[-1] < 0.8 * 10 ** digit_counts[-1]:
        return False
    parts = np.split(values, np.flatnonzero(is_gap | (np.diff(digit_counts) > 0)) + 1)
    series = [part for part in parts if len(part) >= MIN_UNIQUE_VALUES and part[0] >= 100_000]
    return len(series) > 1 and sum(map(len, series)) >= 0.9 * len(values) and all(map(_is_uniform, series))


def classify_numbers(
    name: str, values: FloatArray, unique_count: int, row_count: float | None, is_ascending: bool = False
) -> IdentifierKind | None:
    """Return the kind of identifier or date that the numeric column `name` holds, or None if it holds neither.

    `values` are the column's sorted distinct values, or quantiles of them. `unique_count` is the number of distinct
    values. `row_count` is the number of non-missing rows, or None if unknown. `is_ascending` states that each row's
    value exceeds the previous row's.
    """
    header = classify_header(name)
    min_values = MIN_HEADER_VALUES if unique_count == row_count else MIN_UNIQUE_VALUES
    if header.kind == "dates" and unique_count >= min_values and (values > _MIN_DATE_SERIAL).any():
        return "dates"
    if (
        header.is_event
        and unique_count >= min_values
        and _MIN_DATE_SERIAL < np.median(values) < _MAX_DATE_SERIAL
    ):
        return "dates"
    if not len(values) or not np.isfinite(values).all() or (values % 1).any():
        return None
    is_declared_by_header = header.kind == "record identifiers" or (
        header.kind and np.median(values) >= 100_000
    )
    if is_declared_by_header and unique_count >= min_values:
        return header.kind
    if not header.is_measurement and len(values) >= MIN_HEADER_VALUES and _are_unix_times(values):
        return "dates"
    # Zero and negative values among identifiers are missing-value codes.
    positive = values[values > 0]
    if header.is_measurement or len(positive) < max(len(values) - 2, MIN_HEADER_VALUES):
        return None
    if _are_encoded_dates(positive):
        return "dates"
    if len(positive) < MIN_UNIQUE_VALUES - 1:
        is_row_number = is_ascending and values[0] in (0, 1) and np.ptp(values) == unique_count - 1
        return "record identifiers" if is_row_number and _INDEX_HEADER.match(name) else None
    is_identifier = (
        _are_random_identifiers(positive)
        or _are_identifier_series(positive)
        or (is_ascending and _has_no_tails(positive))
        or (row_count and values[-1] < 2**53 and _lacks_expected_repeats(values, unique_count, row_count))
    )
    return "record identifiers" if is_identifier else None

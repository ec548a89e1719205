"""Classification of the first rows of a sheet or text file: column names, units or data."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ebm_engine.formats.tables.layout.column_profiles import (
    ColumnProfile,
    Row,
    pair_fields_with_profiles,
    parse_number,
)
from ebm_engine.model.text_values.normalization import casefold_text, is_missing_token

_UNIT_SYMBOL = (
    r"(?:[kdcmμunpf]?(?:g|l|m|mol|eq|iu|u|s|pa|hz|w|j|cal|v)|mmhg|cmh2o|bpm|°[cf]?|deg ?[cf]?|celsius|"
    r"%|‰|percent|[$€£]|usd|eur|gbp|chf|lbs?|oz|in|ft|h|hrs?|d|yrs?|y|mo|min|sec|(?:year|month|week|day|hour|"
    r"minute|second|point|count|beat|breath|cell|unit|score|dollar)s?|jahre|tage|ans|años|x? ?10[e^*]?[0-9]+)"
    r"(?:\^?-?[23])?"
)
_UNIT = re.compile(
    rf"(?:in |per |1?/)?{_UNIT_SYMBOL}(?:(?: ?/ ?| per |[ ·*])[0-9.]* ?{_UNIT_SYMBOL})*|0 ?/ ?1"
)
_BRACKETED = re.compile(r"\[.+\]|\(.+\)")
_NO_RESULT = re.compile(r"\b(?:unknown|missing|pending|refused|declined|not|no|none)\b")
_DASHES = re.compile("[-–—=_]+")
_MIN_INDEX_HEADER_WIDTH = 8
_MIN_DESCRIBED_COLUMNS = 3


def _is_numbered_header(numbers: list[tuple[float, ColumnProfile]], is_expected: bool) -> bool:
    """Return whether `numbers` are column names: consecutive years, or pandas' default names 0, 1, 2 and so on.

    `numbers` pairs each number in the row with the profile of its column. `is_expected` is true if the row contains
    an expected column name.
    """
    if len(numbers) < 2 or any(right - left != 1 for (left, _), (right, _) in pairwise(numbers)):
        return False
    if 1900 <= numbers[0][0] <= 2100:
        return not any(1900 <= value <= 2100 for _, column in numbers for value in column.numbers)
    has_fractions = all(any(value % 1 for value in column.numbers) for _, column in numbers[:2])
    return numbers[0][0] == 0 and (is_expected or has_fractions or len(numbers) >= _MIN_INDEX_HEADER_WIDTH)


def is_data_row(row: Row, following_rows: Sequence[Row], is_expected: bool = False) -> bool:
    """Return whether `row` is a data row like `following_rows`, rather than their header.

    `is_expected` is true if `row` contains an expected column name. In that case, the consecutive numbers 0, 1, 2 and
    so on are treated as column names.
    """
    # A copy of a complete row may be a repeated header, so it is no evidence.
    is_complete = not any(map(is_missing_token, row))
    fields = pair_fields_with_profiles(
        row, [other for other in following_rows if other != row or not is_complete]
    )
    fields = [(text, column) for text, column in fields if not is_missing_token(text)]
    if any(re.fullmatch("-?[0-9]+[.,][0-9]+", text) for text, _ in fields):
        return True
    numbers = [(number, column) for text, column in fields if (number := parse_number(text)) is not None]
    if not numbers:
        has_name = any(column.is_numeric for _, column in fields)
        return not has_name and 2 * sum(column.matches_value(text) for text, column in fields) > len(fields)
    if _is_numbered_header(numbers, is_expected):
        return False
    name_count = sum(column.is_numeric and not column.matches_value(text) for text, column in fields)
    if not name_count:
        return len(numbers) == len(fields) or any(column.is_numeric for _, column in numbers)
    if len(numbers) > 2 and all(right - left == 1 for (left, _), (right, _) in pairwise(numbers)):
        return False
    in_range = [
        column.is_numeric and min(column.numbers) <= value <= max(column.numbers) for value, column in numbers
    ]
    return sum(in_range) > name_count


def _is_unit(text: str) -> bool:
    text = casefold_text(text)
    return bool(_UNIT.fullmatch(text) or (_BRACKETED.fullmatch(text) and not _NO_RESULT.search(text)))


def is_units_row(row: Row, following_rows: Sequence[Row], allow_descriptions: bool = True) -> bool:
    """Return whether `row` holds units, column descriptions or a line of dashes, rather than data.

    No field may resemble the values of its column in `following_rows`. Descriptions count only if
    `allow_descriptions` is true.
    """
    fields = pair_fields_with_profiles(row, following_rows)
    if len(fields) > 1 and all(_DASHES.fullmatch(text) for text, _ in fields):
        return True
    texts = [(text, column) for text, column in fields if not _DASHES.fullmatch(text)]
    if any(parse_number(text) is not None or column.matches_value(text) for text, column in texts):
        return False
    numeric_column_texts = [
        text for text, column in texts if column.is_numeric and not is_missing_token(text)
    ]
    if not allow_descriptions:
        # Column names such as "year" and "count" are also units, so every numeric column must have a unit.
        return bool(numeric_column_texts) and all(map(_is_unit, numeric_column_texts))
    if any(map(_is_unit, numeric_column_texts)):
        return True
    descriptions = {
        casefold_text(text) for text in numeric_column_texts if not _NO_RESULT.search(casefold_text(text))
    }
    numeric_count = sum(ColumnProfile(following_rows, index).is_numeric for index in range(len(row)))
    return len(descriptions) == numeric_count >= _MIN_DESCRIBED_COLUMNS

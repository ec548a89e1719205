"""Summaries of sample rows, which distinguish a data row from a header, a units row or a footer."""

import re
from collections.abc import Sequence
from functools import cached_property

from ebm_engine.model.text_values.normalization import casefold_text, is_missing_token, normalize_number

type Row = Sequence[str]

_MIN_NUMERIC_FRACTION = 0.8


def parse_number(text: str) -> float | None:
    """Return the number in `text`, ignoring a comparison, currency or percent sign, or None."""
    number = normalize_number(text.strip(" <>≤≥$€£%"), ".")
    return None if number is None else float(number)


def _mask_digits(text: str) -> str:
    return re.sub("[0-9]+", "0", casefold_text(text))


def format_row(row: Row) -> str:
    """Format the non-empty fields of `row` as a quoted string for a notice, truncated to 60 characters."""
    text = ", ".join(" ".join(field.split()) for field in row if field.strip())
    return f"'{text[:60]}{'…' * (len(text) > 60)}'"


class ColumnProfile:
    """One column of the sample. Properties are lazy, because most checks stop at the first column."""

    def __init__(self, rows: Sequence[Row], index: int) -> None:
        self._rows, self._index = rows, index

    @cached_property
    def values(self) -> list[str]:
        """The non-missing values."""
        fields = (row[self._index] for row in self._rows if self._index < len(row))
        return [field for field in fields if not is_missing_token(field)]

    @cached_property
    def numbers(self) -> list[float]:
        return [number for number in map(parse_number, self.values) if number is not None]

    @cached_property
    def patterns(self) -> set[str]:
        """The case-folded values with digits masked, so that "P201" matches "P17"."""
        return set(map(_mask_digits, self.values))

    @property
    def is_numeric(self) -> bool:
        return bool(self.numbers) and len(self.numbers) >= _MIN_NUMERIC_FRACTION * len(self.values)

    @property
    def is_free_text(self) -> bool:
        """Whether most values are distinct texts, such as names, so that any text could be one of them."""
        return not self.is_numeric and len(self.patterns) > len(self.values) / 2

    def matches_value(self, text: str) -> bool:
        """Return whether `text` is a number in a numeric column, or has the pattern of a sampled value."""
        if is_missing_token(text):
            return False
        return (self.is_numeric and parse_number(text) is not None) or _mask_digits(text) in self.patterns


def pair_fields_with_profiles(row: Row, sample: Sequence[Row]) -> list[tuple[str, ColumnProfile]]:
    """Return each non-empty field of `row`, stripped, with the profile of its column in `sample`."""
    return [(field.strip(), ColumnProfile(sample, index)) for index, field in enumerate(row) if field.strip()]

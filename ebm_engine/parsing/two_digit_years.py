"""Inference of the century of two-digit years from all the dates of a column."""

import re
from collections.abc import Collection, Sequence

from ebm_engine.errors import InputError

# The text before the year is a day and a month, as in 31/12/65, 31-dec-65 or 31dec65.
_TWO_DIGIT_YEAR = re.compile(
    r"(\d\d?[./-] ?\d\d?[./-] ?|(?!.*(?<![\d.+-])\d{4})\D*\d\d?[ -]?[a-z]{3,}[ -]?)(\d\d)(?!\d)"
)
#: The largest difference between two successive years of one continuous period.
_MAX_YEAR_GAP = 5


def _infer_first_year(years: Collection[int], current_year: int, column: str) -> int:
    """Return the four-digit year in which the period covered by the two-digit `years` starts.

    Each year is normally interpreted as `current_year` or earlier. If `years` continue across `current_year` without a
    gap of over _MAX_YEAR_GAP, the period starts after their longest gap instead, and can end in the future. If there is
    no such gap anywhere, raise an InputError that names `column`.
    """
    past_years = sorted(current_year - (current_year - year) % 100 for year in years)
    gaps = [(year - past_years[index - 1]) % 100 or 100 for index, year in enumerate(past_years)]
    if gaps[0] > _MAX_YEAR_GAP:
        return past_years[0]
    if max(gaps) <= _MAX_YEAR_GAP:
        raise InputError(
            f"The two-digit years in '{column}' span a century, so their order is ambiguous; "
            "write the years with four digits."
        )
    return past_years[gaps.index(max(gaps))]


def expand_two_digit_years(texts: Sequence[str], current_year: int, column: str) -> list[str]:
    """Return the case-folded dates `texts` of `column` with four-digit years."""
    matches = list(map(_TWO_DIGIT_YEAR.match, texts))
    if not (years := {int(match[2]) for match in matches if match}):
        return list(texts)
    first_year = _infer_first_year(years, current_year, column)
    return [
        f"{match[1]}{first_year + (int(match[2]) - first_year) % 100}{text[match.end() :]}" if match else text
        for text, match in zip(texts, matches, strict=True)
    ]

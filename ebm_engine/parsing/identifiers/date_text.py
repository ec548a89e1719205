"""Recognition of dates in text."""

import re

from ebm_engine.model.text_values.normalization import normalize_number

_YEAR = r"(?:19|20)\d\d"
YEAR_LAST_PATTERN = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?:,? (.+))?")
MONTH_YEAR_PATTERN = re.compile(rf"(0?[1-9]|1[0-2])[./-]({_YEAR})")
_QUARTER = re.compile(rf"(?:({_YEAR})[ -]?)?q([1-4])(?:[ -]?({_YEAR}))?")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# A year is required, because the parser would otherwise assign a default year to a date, and today's date to a time.
_HAS_YEAR = re.compile(
    r"\d{4}[./-]\d\d?\b.*|\d{8}t.*|"
    rf"(?=.*(?:{_MONTHS})).*(?:(?<!\d)\d{{4}}|\d[ -]?[a-z]+[ -]?\d\d)(?!\d).*"
)
# Dates that `normalize_date` cannot order: month names in other languages, CJK markers, ISO weeks, and
# fields that spaces or underscores separate.
_OTHER_DATES = re.compile(
    rf"(?:[^\W\d_]+\.?,? )?\d\d?\.?[ /-](?:de )?[^\W\d_]{{3,}}\.?[ /-](?:de )?{_YEAR}\b.*"
    rf"|{_YEAR} ?[年년] ?\d\d? ?[月월].*|{_YEAR}-?w\d\d(?:-?\d)?"
    rf"|{_YEAR}[ _]\d\d?[ _]\d\d?|\d\d?[ _]\d\d?[ _]{_YEAR}|{_YEAR}\d{{4}} \d\d?:.*"
)


def normalize_date(text: str, is_day_first: bool) -> str | None:
    """Return the case-folded `text` in an unambiguous date format, or None if it is not a date.

    A two-digit year is unchanged; `expand_two_digit_years` infers its century from the whole column.
    """
    if match := YEAR_LAST_PATTERN.fullmatch(text):
        first, _, second, year, time = match.groups("")
        day, month = (first, second) if is_day_first else (second, first)
        return f"{year}-{month:0>2}-{day:0>2} {time}".strip().upper() if int(month) <= 12 else None
    if match := MONTH_YEAR_PATTERN.fullmatch(text):
        return f"{match[2]}-{match[1]:0>2}"
    if (match := _QUARTER.fullmatch(text)) and (year := match[1] or match[3]):
        return f"{year}-{3 * int(match[2]) - 2:02}"
    # SAS puts a colon between the date and the time.
    return re.sub(r"(?<=[a-z]\d{4}):", " ", text).upper() if _HAS_YEAR.fullmatch(text) else None


def is_orderable_date(text: str) -> bool:
    """Return whether `normalize_date` accepts the case-folded `text`. A plain number is never a date."""
    return bool(normalize_date(text, True) or normalize_date(text, False)) and not normalize_number(text)


def is_date(text: str) -> bool:
    """Return whether the case-folded `text` is a date in any recognized format."""
    return bool(_OTHER_DATES.fullmatch(text)) or is_orderable_date(text)

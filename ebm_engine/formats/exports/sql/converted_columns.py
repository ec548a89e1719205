"""SQL for text columns that a database converted to another type on import.

For example, DuckDB converts "yes" to a boolean, "08:00" to a time and "2.174" to a double. A converted value is
matched to its category if it corresponds to exactly one bin. Otherwise the query fails.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import pandas as pd
import pyarrow.compute as pc

from ebm_engine.formats.exports.sql import dialect as sql
from ebm_engine.model.text_values.normalization import casefold_text, normalize_number
from ebm_engine.model.text_values.number_evidence import convert_to_text

#: The condition and the result of a CASE branch.
type Branch = tuple[str, str]

_BOOLEAN_WORDS = dict.fromkeys(["true", "t", "yes"], "true") | dict.fromkeys(["false", "f", "no"], "false")
_TIME = r"(\d\d?):(\d\d?)(?::(\d\d?)(\.\d+)?)?"
_YEAR_FIRST_DATE = rf"(\d{{4}})[-/. ](\d\d?)[-/. ](\d\d?)(?:[ t]{_TIME})?"
_ANY_DATE = r"\d{1,4}([-/. ])\d\d?\1\d{1,4}(?:[ t]\d\d?:.*)?"
_POINT_GROUPED_NUMBER = r"^\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*$"


def _build_import_error(source: str, cause: str) -> str:
    prefix = sql.quote_text(f"The column {source} was not imported as text, and its value ")
    suffix = sql.quote_text(
        f" {cause}. Import it as text; in DuckDB, with read_csv(..., all_varchar = true)."
    )
    return sql.build_error(f"{prefix} || {sql.cast_to_text(source)} || {suffix}")


def _build_conversion_test(source: str, literal: str) -> str:
    """Build a SQL condition that is true if converting `literal` to the type of column `source` changes its text."""
    converted = sql.cast_to_text(f"COALESCE(NULLIF({source}, {source}), {sql.quote_text(literal)})")
    return f"{converted} <> {sql.quote_text(literal)}"


def _format_time(hour: str, minute: str, second: str, fraction: str) -> str:
    return f"{hour:0>2}:{minute:0>2}:{second:0>2}{fraction[:7].rstrip('0').rstrip('.')}"


def _iterate_temporal_texts(label: str) -> Iterator[str]:
    """Yield each text that `label` can become when it is imported as a time, date or timestamp and cast to text."""
    if match := re.fullmatch(_TIME, label):
        yield _format_time(*match.groups(""))
    elif match := re.fullmatch(_YEAR_FIRST_DATE, label):
        year, month, day, *time_fields = match.groups("")
        date, time = f"{year}-{month:0>2}-{day:0>2}", _format_time(*time_fields)
        yield f"{date} {time}"
        if time == "00:00:00":
            yield date


def build_converted_lookup(source: str, labels: Sequence[str], get_bin: Callable[[str], int]) -> str | None:
    """Build a SQL expression for the bin index of a boolean, time or date value in the column `source`.

    `get_bin` maps each of `labels` to its bin index. The expression is NULL for a value of any other type. Return
    None if an import cannot convert any of `labels` to these types.
    """
    text = sql.cast_to_text(source)
    bins_by_text: dict[str, set[int]] = defaultdict(set)
    # PostgreSQL converts each literal while parsing, so it must be valid for any plausible type of `source`.
    boolean_literal, has_ambiguous_date, has_date, has_time = "", False, False, False
    for label in labels:
        folded = casefold_text(label)
        converted_texts = list(_iterate_temporal_texts(folded))
        if re.fullmatch(_TIME, folded):
            has_time = True
        elif re.fullmatch(_ANY_DATE, folded):
            has_date = True
            has_ambiguous_date |= not converted_texts
        elif folded in _BOOLEAN_WORDS:
            converted_texts = [_BOOLEAN_WORDS[folded]]
            if folded not in converted_texts:
                boolean_literal = label
        for converted_text in converted_texts:
            bins_by_text[converted_text].add(get_bin(label))
    if boolean_literal and any(normalize_number(label, ".") for label in labels):
        boolean_literal = "1"

    collision_error = _build_import_error(source, "stands for several categories")
    results = [
        (sql.quote_text(converted_text), str(min(bins)) if len(bins) == 1 else collision_error)
        for converted_text, bins in bins_by_text.items()
    ]
    lookup = sql.build_case(results, "NULL", text)
    date_error = _build_import_error(source, "depends on the date order or time zone of the import")
    conversions = [
        (boolean_literal, f"{text} IN ('true', 'false')", lookup),
        ("0:00" if has_time else "", f"{text} LIKE '__:__:__%'", lookup),
        (
            "2000-1-1" if has_date else "",
            f"{text} LIKE '____-__-__%'",
            date_error if has_ambiguous_date else lookup,
        ),
    ]
    branches = [
        (shape_test, sql.build_case([(_build_conversion_test(source, literal), result)], "NULL"))
        for literal, shape_test, result in conversions
        if literal
    ]
    return sql.build_case(branches, "NULL") if branches else None


def build_label_collision_guard(
    source: str, labels: Sequence[str], get_bin: Callable[[str], int]
) -> list[Branch]:
    """Build CASE branches that fail the query if the number in `source` equals `labels` of different bins.

    For example, the labels "1.1" and "1.10" are indistinguishable after they are imported as numbers.
    """
    bins_by_value: dict[float, set[int]] = defaultdict(set)
    for label in labels:
        if label[-1:].isdecimal() and (number := normalize_number(label, ".")) is not None:
            bins_by_value[float(number)].add(get_bin(label))
    values = [
        sql.format_number(value)
        for value, bins in bins_by_value.items()
        if len(bins) > 1 and abs(value) < 1e15
    ]
    if not values:
        return []
    is_collision = f"{sql.cast_to_double(sql.cast_to_text(source))} IN ({', '.join(values)})"
    return [(is_collision, _build_import_error(source, "stands for several categories"))]


def build_thousands_guard(source: str, values: pd.Series) -> list[Branch]:
    """Build CASE branches that fail the query if an import may have read a thousands separator as a decimal point.

    `source` is the SQL expression of the imported column. `values` is the same column in the original file, which
    uses decimal commas. A column that contains a comma needs no guard,
    because an import that expects decimal points cannot convert it.
    """
    texts = pc.unique(convert_to_text(values))

    def has_match(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())

    if has_match(",") or not has_match(_POINT_GROUPED_NUMBER):
        return []
    text = sql.cast_to_text(source)
    magnitude = f"ABS({sql.cast_to_double(text)})"
    # 1.000 becomes 1.0, so even an integral value of a fractional type is ambiguous.
    has_fraction = f"{text} LIKE '%.%'"
    cause = "may have had its thousands separator read as a decimal point"
    return [
        (f"{has_fraction} AND {magnitude} >= 1 AND {magnitude} < 1000", _build_import_error(source, cause))
    ]

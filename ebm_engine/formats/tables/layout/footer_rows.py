"""Classification of the last rows of a sheet or text file: notes, summary statistics or data."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa

from ebm_engine.formats.tables.layout.column_profiles import (
    ColumnProfile,
    Row,
    format_row,
    pair_fields_with_profiles,
    parse_number,
)
from ebm_engine.formats.tables.layout.summary_rows import (
    has_column_statistics,
    matches_rounded_value,
    read_column_numbers,
    resembles_summary,
)
from ebm_engine.formats.tables.spreadsheets.formula_cells import UNCALCULATED_PREFIX
from ebm_engine.model.text_values.normalization import casefold_text

MAX_FOOTER_ROWS = 60
#: The maximum number of trailing rows that are checked for unlabelled statistics.
_MAX_SUMMARY_ROWS = 8

#: Reads the given number of rows from the start of the table again.
type PrefixReader = Callable[[int], Iterable[pa.Table]]

_STATISTIC_LABELS = {
    "sum": "total|totals|grand total|sum|summe|gesamt|totaal|totale",
    "mean": "mean|average|avg|mittelwert|moyenne",
    "median": "median",
    "std": "sd|std|stdev|std\\.? dev\\.?|standard deviation",
    "min": "min|minimum",
    "max": "max|maximum",
    "count": "n|count",
}
# These labels are also names or codes, and a data row can equal a column's minimum or maximum.
_AMBIGUOUS_STATISTICS = {"min", "max", "count"}
_NOTE_KEYWORD = re.compile(
    r"(?:data )?(?:sources?|notes?|quelle|stand|date|legend|abbreviations?|filters?|author|n|rows|records|"
    r"total \w+|number of \w+) ?[:=]|(?:\w+ )?(?:exported|generated|printed|extracted|downloaded|created|"
    r"prepared|updated)(?:$|:| (?:on|by|at|from|with|[0-9]))|page [0-9]|\(?[0-9][0-9,.]* (?:rows?|records?)\b|"
    r"end of (?:report|file|data|table|export)|©|copyright\b|(?:\w+ )?confidential\b"
)
_NOTE_SYMBOL = re.compile(r"(?:[*†‡#]+|//|--) ?[^\W\d]{2}.* |[*†‡#]+ |[-=_*]{3,}$|[^\W\d][\w ]*: \S")
# The minimum word count of a note that is the only text in its row. It is higher in a categorical column, because a
# category can have several words.
_MIN_NOTE_WORDS = 3
_MIN_NOTE_WORDS_AMONG_CATEGORIES = 6


def _get_first_field(row: Row) -> str:
    return next((casefold_text(field) for field in row if field.strip()), "")


def has_note_prefix(row: Row) -> bool:
    """Return whether the row starts like a note, for example with "Source:" or an asterisk."""
    text = _get_first_field(row)
    return bool(_NOTE_KEYWORD.match(text) or _NOTE_SYMBOL.match(text))


def _find_statistic(row: Row) -> tuple[int, str] | None:
    """Find a statistic label, such as "Total", in the first two fields of `row`.

    Return `(column_index, statistic)`, where `statistic` is a key of `_STATISTIC_LABELS`, or None if there is no such
    label.
    """
    for index, field in enumerate(row[:2]):
        for statistic, pattern in _STATISTIC_LABELS.items():
            if re.fullmatch(pattern, casefold_text(field).rstrip(":")):
                return index, statistic
    return None


def _is_note_row(row: Row, sample: Sequence[Row], follows_empty_row: bool, follows_footer: bool) -> bool:
    """Return whether `row` is a text note, such as "Source: ...", rather than data like the rows in `sample`.

    Fewer words are required if `follows_empty_row` is true, and there is no minimum if `follows_footer` is true.
    """
    (text, column), *other_fields = pair_fields_with_profiles(row, sample)
    if column.matches_value(text) or parse_number(text) is not None:
        return False
    match_count = sum(profile.matches_value(field) for field, profile in other_fields)
    if has_note_prefix(row) and not any(has_note_prefix([value]) for value in column.values):
        # A keyword may have its value in the next field, as in "Records:", 200.
        return match_count <= bool(
            _NOTE_KEYWORD.match(casefold_text(text)) and len(other_fields) < max(len(row) - 1, 2)
        )
    if match_count or len(row) == 1 or not row[0].strip() or column.is_free_text:
        return False
    has_categories = not column.is_numeric and not all("0" in pattern for pattern in column.patterns)
    min_words = _MIN_NOTE_WORDS_AMONG_CATEGORIES if has_categories else _MIN_NOTE_WORDS
    return follows_footer or len(text.split()) >= (min_words / 2 if follows_empty_row else min_words)


def _is_summary_row(row: Row, sample: Sequence[Row], tables: Iterable[pa.Table]) -> bool:
    """Return whether `row` is a labelled summary row, such as "Total" or "Mean".

    In general, its numbers must equal the labelled statistic of the columns in `tables`, the batches of preceding
    rows. The label suffices if it is unambiguous and in a numeric first column, or if all other fields are
    uncalculated formulas. `sample` holds data rows for comparison.
    """
    if (statistic_match := _find_statistic(row)) is None:
        return False
    label_index, statistic = statistic_match
    label, column = row[label_index], ColumnProfile(sample, label_index)
    other_fields = {index: field for index, field in enumerate(row) if field.strip() and index != label_index}
    numbers = {index: field for index, field in other_fields.items() if parse_number(field) is not None}
    if column.matches_value(label):
        # The label is also a category. Only a sum that exceeds the sampled values justifies a second pass.
        maxima = {index: max(ColumnProfile(sample, index).numbers, default=np.inf) for index in numbers}
        if statistic != "sum" or all(
            (parse_number(numbers[column_index]) or 0) <= maxima[column_index] for column_index in numbers
        ):
            return False
    if column.is_numeric and label_index == 0 and statistic not in _AMBIGUOUS_STATISTICS:
        return True
    if other_fields and all(field.startswith(UNCALCULATED_PREFIX) for field in other_fields.values()):
        return True
    if not numbers:
        return False
    columns = read_column_numbers(tables, numbers)
    is_equal = {
        column_index: matches_rounded_value(numbers[column_index], values.agg(statistic))
        for column_index, values in columns.items()
    }
    if statistic == "sum":
        # Other columns of a totals row may hold means or rates.
        return any(
            is_equal[column_index] and np.count_nonzero(values) > 2
            for column_index, values in columns.items()
        )
    return len(numbers) == len(other_fields) and all(is_equal.values())


def _is_footer_candidate(row: Row) -> bool:
    fields = [field for field in row if field.strip()]
    is_sparse_text = len(fields) <= (len(row) + 1) // 2 and parse_number(fields[0]) is None
    return is_sparse_text or has_note_prefix(row) or _find_statistic(row) is not None


def find_footer(
    rows: Sequence[Row], row_offset: int, indices_after_empty_row: Collection[int], read_prefix: PrefixReader
) -> tuple[int, list[str]]:
    """Detect the footer in `rows`, the last rows of a table, and return `(footer_row_count, notices)`.

    `row_offset` is the index of `rows[0]` in the table. `indices_after_empty_row` has the table indices of the rows
    that follow an empty row. `read_prefix(n)` reads the table's first `n` rows again, to verify statistics.
    """
    last_rows = range(row_offset + len(rows) - _MAX_SUMMARY_ROWS, row_offset + len(rows))
    last_block_start = max(
        (index for index in indices_after_empty_row if index in last_rows), default=last_rows.stop
    )
    start, summary_candidates = len(rows), set[int]()
    while start > max(1, len(rows) - MAX_FOOTER_ROWS):
        index, row = row_offset + start - 1, rows[start - 1]
        # Compare with the first half of the rows only, so that the sample has no other summary rows.
        if index in last_rows and resembles_summary(row, rows[: start // 2], index >= last_block_start):
            summary_candidates.add(index)
        elif not _is_footer_candidate(row):
            break
        start -= 1
    sample, footer = list(rows[:start]), list[Row]()
    for index, row in enumerate(rows[start:], row_offset + start):
        tables = read_prefix(index - len(footer))
        if (
            _is_summary_row(row, sample, tables)
            or _is_note_row(row, sample, index in indices_after_empty_row, bool(footer))
            or (
                index in summary_candidates
                and has_column_statistics(row, read_prefix(index - len(footer)), index >= last_block_start)
            )
        ):
            footer.append(row)
        else:
            # Only the rows after the last data row are a footer.
            sample.append(row)
            footer = []
    statistics = [statistic_match and statistic_match[1] for statistic_match in map(_find_statistic, footer)]
    if _AMBIGUOUS_STATISTICS.issuperset(filter(None, statistics)):
        while any(statistics):
            del footer[0], statistics[0]
    if statistics == ["sum"]:
        return 1, ["The last row holds totals, and is skipped."]
    if len(footer) == 1:
        return 1, [f"The last row is a footer, and is skipped: {format_row(footer[0])}."]
    if footer:
        return len(footer), [
            f"The last {len(footer)} rows are a footer, and are skipped; the first is {format_row(footer[0])}."
        ]
    return 0, _describe_ambiguous_row(rows[-1], rows[:-1]) if start < len(rows) else []


def _describe_ambiguous_row(row: Row, sample: Sequence[Row]) -> list[str]:
    """Return a list with one notice if `row`, the table's last row, resembles a footer, or else an empty list.

    The caller keeps `row` as data. `sample` holds the preceding rows for comparison.
    """
    (text, column), *other_fields = pair_fields_with_profiles(row, sample)
    statistic_match = _find_statistic([text])
    has_label = statistic_match is not None and statistic_match[1] not in _AMBIGUOUS_STATISTICS
    if column.matches_value(text) or not (has_label or (not other_fields and len(row) > 2)):
        return []
    return [f"The last row is read as a case; remove it if it is a footer: {format_row(row)}."]

"""Detection of the header in a sheet or text file, and assignment of unique column names."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ebm_engine.errors import InputError
from ebm_engine.formats.tables.layout.column_profiles import format_row
from ebm_engine.formats.tables.layout.footer_rows import has_note_prefix
from ebm_engine.formats.tables.layout.header_rows import is_data_row, is_units_row
from ebm_engine.formatting import format_list
from ebm_engine.model.text_values.normalization import normalize_number
from ebm_engine.parsing.headers import normalize_header

#: The number of leading rows that are searched for the header.
HEADER_SEARCH_ROWS = 60
_MAX_UNITS_ROWS = 2
NO_ROWS_MESSAGE = "This table has no rows; export it again."


class HeaderLocation(NamedTuple):
    header_index: int
    #: The index of the first row after the header and any units rows.
    data_index: int
    #: Notices about the skipped rows.
    notices: list[str]


def count_expected_names(rows: Sequence[Sequence[str]], expected_names: Sequence[str]) -> list[int]:
    """Return the number of `expected_names` in each of `rows`."""
    keys = set(map(normalize_header, expected_names))
    return [len(keys.intersection(normalize_header(field) for field in row if field.strip())) for row in rows]


def count_filled_fields(row: Sequence[str]) -> int:
    """Count the non-empty fields of `row`.

    An empty first field is counted too if any other field is non-empty, because pandas and R write the index column
    without a name.
    """
    filled_count = sum(bool(field.strip()) for field in row[1:])
    return filled_count + 1 if filled_count or (row and row[0].strip()) else 0


def find_header_index(rows: Sequence[Sequence[str]], expected_names: Sequence[str]) -> int:
    """Return the index of the header in `rows`, the first rows of a sheet or text file.

    The header is the row with the most `expected_names`. If the names give too little evidence, it is the first row
    with at least 80% as many filled fields as the widest row. If that row resembles data or units, a preceding row of
    names is preferred. If it holds repeated group titles, the next row is used. Raise `InputError` if there is no
    header.
    """
    widths = [count_filled_fields(row) for row in rows]
    if not any(widths):
        raise InputError(NO_ROWS_MESSAGE)
    # A note that contains separators can be wider than the table.
    max_width = max(
        (row_width for row_width, row in zip(widths, rows, strict=True) if not has_note_prefix(row)),
        default=0,
    )
    first_full_index = next(
        index for index, width in enumerate(widths) if width >= 0.8 * (max_width or max(widths))
    )
    # A numeric column name could also match a data value.
    match_counts = count_expected_names(rows, [name for name in expected_names if not normalize_number(name)])
    # A single match may be a word in a title, or a category in a data row.
    if max(match_counts) > 1 or match_counts[first_full_index] == max(match_counts) == 1:
        return match_counts.index(max(match_counts))
    header, next_row = (
        [field for field in row if field.strip()] for row in [*rows[first_full_index:], []][:2]
    )
    is_data = is_data_row(
        rows[first_full_index],
        rows[first_full_index + 1 :],
        is_expected=any(count_expected_names([header], expected_names)),
    )
    if (
        is_data
        or any(map(normalize_number, header))
        or is_units_row(rows[first_full_index], rows[first_full_index + 1 :], False)
    ):
        # The row looks like data, so the header is one above it that has gaps or is too short.
        for index in reversed(range(first_full_index)):
            row = rows[index]
            name_count = sum(bool(field.strip()) for field in row)
            is_wide = (
                name_count > 1 and widths[index] >= widths[first_full_index] / 2 and not has_note_prefix(row)
            )
            if (
                is_wide
                and not any(map(normalize_number, row))
                and not is_data_row(row, rows[first_full_index:])
            ):
                return index
    if is_data:
        while (
            first_full_index
            and count_filled_fields(rows[first_full_index - 1]) >= widths[first_full_index] / 2
            and is_data_row(rows[first_full_index - 1], rows[first_full_index:])
        ):
            first_full_index -= 1
        raise InputError(
            f"Row {first_full_index + 1} holds values where the column names should be "
            f"({format_row(rows[first_full_index])}); "
            "add a header row with a name, not a number, for each column."
        )
    has_names_below = len(set(next_row)) >= len(header) and not any(map(normalize_number, next_row))
    is_group_row = len(set(header)) <= len(header) / 2 and has_names_below
    return first_full_index + is_group_row


def locate_header(rows: Sequence[Sequence[str]], expected_names: Sequence[str]) -> HeaderLocation:
    """Find the header and the first data row among the first `rows` of a sheet or text file."""
    header_index, notices = find_header_index(rows, expected_names), []
    # Excel's "sep=;" line and a Markdown code fence are syntax, not content.
    titles = [row for row in rows[:header_index] if "".join(row).strip(" ,;|\t") not in ("", "sep=")]
    if titles := [row for row in titles if not row[0].startswith("```")]:
        notices.append(
            f"Rows above the header are skipped: {len(titles)}, starting with {format_row(titles[0])}."
        )
    data_index = header_index + 1
    filled_indices = [index for index in range(data_index, len(rows)) if count_filled_fields(rows[index])]
    for index in filled_indices[:-1][:_MAX_UNITS_ROWS]:
        # The next row may be a second units row, which would distort the profile of a short table.
        following_rows = [row for row in rows[index + 1 :] if any(map(normalize_number, row))] or rows[
            index + 1 :
        ]
        if not is_units_row(rows[index], following_rows):
            break
        notices.append(
            f"A row under the header holds units or labels, and is skipped: {format_row(rows[index])}."
        )
        data_index = index + 1
    return HeaderLocation(header_index, data_index, notices)


def deduplicate_column_names(
    header: Sequence[str], expected_names: Sequence[str], number_first: bool = False
) -> list[str]:
    """Return the names in `header`, stripped and made unique.

    A repeated name gets its column number as a suffix, as in "dose (column 4)". The first occurrence gets a suffix
    only if `number_first` is true or `expected_names` contains the suffixed name. Raise `InputError` if a repeated
    name is in `expected_names` and none of its suffixed forms is, because the expected column is then ambiguous.
    """
    names = [field.strip() or f"column {column_number}" for column_number, field in enumerate(header, 1)]
    expected_keys, counts = set(map(normalize_header, expected_names)), Counter(names)
    numbered_names = [f"{name} (column {column_number})" for column_number, name in enumerate(names, 1)]
    resolved_names = {
        name
        for name, candidate in zip(names, numbered_names, strict=True)
        if normalize_header(candidate) in expected_keys
    }
    if ambiguous_names := [
        name
        for name, count in counts.items()
        if count > 1 and normalize_header(name) in expected_keys and name not in resolved_names
    ]:
        raise InputError(
            f"More than one column is named {format_list(ambiguous_names)}; rename or remove the others."
        )
    unique_names: dict[str, None] = {}
    for column_number, (name, numbered_name) in enumerate(zip(names, numbered_names, strict=True), 1):
        if counts[name] > 1 and (number_first or normalize_header(numbered_name) in expected_keys):
            name = numbered_name
        while name in unique_names:
            name = f"{name} (column {column_number})"
        unique_names[name] = None
    return list(unique_names)

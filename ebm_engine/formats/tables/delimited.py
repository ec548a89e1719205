"""The reader of CSV and other delimited text. All fields stay strings until they are parsed for a model."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
from pyarrow import csv as arrow_csv

from ebm_engine.errors import InputError
from ebm_engine.formats.tables import r_tables
from ebm_engine.formats.tables.layout.footer_rows import MAX_FOOTER_ROWS
from ebm_engine.formats.tables.layout.header_detection import (
    HEADER_SEARCH_ROWS,
    NO_ROWS_MESSAGE,
    count_expected_names,
    locate_header,
)
from ebm_engine.formats.tables.layout.row_filters import FieldCountError
from ebm_engine.formats.tables.limits import check_table_size
from ebm_engine.formats.tables.source import TableSource
from ebm_engine.formats.tables.text_encoding import UNSUPPORTED_ENCODING_MESSAGE, TextFile
from ebm_engine.model.text_values.normalization import normalize_number

# The comma is last so that it loses ties, because it is also a decimal separator.
_SEPARATORS = "\t;|,"
_HEAD_CHARACTERS = 2**21
_BATCH_CHARACTERS = 2**24
_MAX_ROW_BYTES = 2**23
_MAX_FOOTER_CHARACTERS = 2**16
_NOT_A_TABLE_MESSAGE = "This file is not a table that can be read; save it as CSV, Excel or Parquet."


class DelimitedLayout(NamedTuple):
    """The properties that are detected from the start of a file and needed to read the rest in batches."""

    separator: str
    header: list[str]
    #: The numbers of characters and lines up to the end of the header and any units rows.
    data_offset: int
    header_line_count: int
    #: The number of fields in a data row, which may have a trailing separator that the header lacks.
    column_count: int
    notices: list[str]
    #: R writes a quote inside a field as a backslash and a quote.
    has_backslash_escapes: bool
    #: Whether a blank line is a row with a missing value, as in a file with one column.
    has_blank_rows: bool


def _parse_head_rows(head: str, separator: str) -> list[tuple[list[str], int, int]]:
    """Parse the first rows of the text `head`, and return `(fields, end_offset, last_line_number)` for each row.

    `end_offset` is the character offset in `head` after the row. A row with a quoted line break spans several lines.
    """
    stream = io.StringIO(head, newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for row in islice(reader, HEADER_SEARCH_ROWS):
            if separator == " " and row and head[: stream.tell()].rstrip("\r\n").endswith(" "):
                row.pop()
            rows.append((row, stream.tell(), reader.line_num))
    except csv.Error:
        pass  # A field over the `csv` module's size limit ends the sample; Arrow reads or rejects it later.
    return rows


def _find_most_common_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Return the most common field count among the non-empty `rows`, and its frequency."""
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _parse_non_empty_rows(head: str, separator: str) -> list[list[str]]:
    return [row for row, *_ in _parse_head_rows(head, separator) if "".join(row).strip()]


def _replace_backslash_escapes(text: str) -> str:
    return text.replace('\\"', '""')


def _detect_separator(head: str, expected_names: Sequence[str]) -> str:
    """Detect the field separator of `head`, the start of a text file.

    The preferred separator is the one that gives a row with the most `expected_names`. Ties are resolved by the
    number of rows with equal field counts. A space is chosen only if `r_tables.is_space_separated` accepts the text
    and no other separator matches more names.
    """
    rows_by_separator = {separator: _parse_head_rows(head, separator) for separator in _SEPARATORS}

    def score_separator(separator: str) -> tuple[int, int, int]:
        rows = [row for row, *_ in rows_by_separator[separator]]
        check_table_size(0, max(map(len, rows), default=0))
        # Decimal commas also give rows of equal width, but no header of that width.
        header_candidates = [
            row for row in rows if len(row) > 1 and not any(re.match(r"[0-9]", field) for field in row[1:])
        ]
        widths = Counter(
            len(row) for row in rows if len(row) > 1 and not normalize_number(separator.join(row), ",")
        )
        return (
            max(count_expected_names(rows, expected_names), default=0),
            max((widths[len(row)] for row in header_candidates), default=0),
            max(widths.values(), default=0),
        )

    separator = max(_SEPARATORS, key=score_separator)
    match_count, regular_row_count, _ = score_separator(separator)
    rows = _parse_non_empty_rows(_replace_backslash_escapes(head), " ")
    is_space_separated = r_tables.is_space_separated(head, rows, regular_row_count > len(rows) / 2)
    return (
        " "
        if is_space_separated and max(count_expected_names(rows, expected_names)) >= match_count
        else separator
    )


def detect_layout(head: str, expected_names: Sequence[str]) -> DelimitedLayout:
    """Detect the separator, header and start of the data from `head`, the start of a text file."""
    if re.search("[\1-\10\16-\31]", head[:1000]):
        raise InputError(_NOT_A_TABLE_MESSAGE)
    if re.match("\0?(?:[^\0]\0){3}", head):
        raise InputError(UNSUPPORTED_ENCODING_MESSAGE)
    separator = _detect_separator(head, expected_names)
    unescaped = _replace_backslash_escapes(head)
    has_row_names = r_tables.has_row_names(head, _parse_non_empty_rows(unescaped, separator), separator)
    is_quoted = r_tables.has_quoted_header(head, separator)
    has_escapes = is_quoted and (has_row_names or separator == " ")
    head_rows = _parse_head_rows(unescaped if has_escapes else head, separator)
    rows = [row for row, *_ in head_rows]
    if has_row_names:
        next(row for row in rows if "".join(row).strip()).insert(0, "")
    header_index, data_index, notices = locate_header(rows, expected_names)
    if has_row_names and not is_quoted:
        notices.append(
            "The header has one field fewer than the rows, so their first field is read as a row name."
        )
    header, (_, data_offset, header_line_count) = rows[header_index], head_rows[data_index - 1]
    width = _find_most_common_width(rows[data_index:])[0]
    if not width:
        raise InputError(NO_ROWS_MESSAGE)
    named_column_count = max(column_number for column_number, name in enumerate(header, 1) if name.strip())
    if width < named_column_count or any(
        "".join(row[len(header) :]).strip() for row in rows[data_index:] if len(row) == width
    ):
        width = len(header)
    return DelimitedLayout(
        separator,
        [*header, *[""] * width][:width],
        data_offset,
        header_line_count,
        width,
        notices,
        has_escapes,
        # Python's csv module ends lines with CR CR LF on Windows, unless the file was opened with newline="".
        has_blank_rows=width == 1 and "\r\r\n" not in head,
    )


def _strip_spaces_before_quotes(body: bytes, separator: str) -> bytes:
    """Remove the spaces before each opening quote, which Arrow recognizes only as a field's first character."""
    if b' "' not in body:
        return body
    separator_pattern = re.escape(separator).encode()
    return re.sub(rb'(?:^|(?<=[\r\n%b])) *("[^"]*+(?:""[^"]*+)*+"?)' % separator_pattern, rb"\1", body)


def _find_last_row_end(body: bytes, separator: str) -> int:
    """Return the offset after the last line terminator in `body` that is outside quotes."""
    end = body.rfind(b"\n") + 1
    end = max(end, body.rfind(b"\r", end) + 1)
    if b'"' not in body:
        return end
    # A multi-line quote must close at the end of a field, or an unmatched quote would merge several rows.
    quoted_pattern = rb'"(?:[^"\r\n]++|"")*+"|"(?:[^"]++|"")*+"(?= *[%(end)b])'
    field_ends = {b"end": re.escape(separator).encode() + rb"\r\n"}
    quote_pattern = (rb'(?<=[^%(end)b])"|' + quoted_pattern) % field_ends
    # Usually every quote before the last terminator is closed, and checking that is faster than matching each row.
    if re.compile(rb'(?:[^"]*+(?:%b))*+[^"]*+' % quote_pattern).fullmatch(body, 0, end):
        return end
    match = re.match(rb'(?:(?:[^"\r\n]++|%b)*+[\r\n])*+' % quote_pattern, body)
    assert match is not None
    return match.end()


def _count_lines(body: bytes) -> int:
    return body.count(b"\n") or body.count(b"\r")


def _parse_rows(body: bytes, layout: DelimitedLayout) -> pa.Table | arrow_csv.InvalidRow:
    """Return the rows of `body`, or the first row that has the wrong number of fields."""
    names, invalid_rows = [str(index) for index in range(layout.column_count)], list[arrow_csv.InvalidRow]()

    def handle_invalid_row(row: arrow_csv.InvalidRow) -> str:
        if not row.text.replace(layout.separator, "").strip(' \t"`\x1a'):
            return "skip"
        invalid_rows.append(row)
        return "error"

    try:
        return arrow_csv.read_csv(
            pa.BufferReader(body or b"\n"),
            arrow_csv.ReadOptions(column_names=names, block_size=_MAX_ROW_BYTES),
            arrow_csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=b'"' in body,
                ignore_empty_lines=not layout.has_blank_rows,
                invalid_row_handler=handle_invalid_row,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=layout.column_count > 1,
            ),
        )
    except pa.ArrowInvalid as error:
        if not invalid_rows:
            raise InputError("This table has a row of over 8 MB; leave out its longest texts.") from error
        return invalid_rows[0]


def _parse_valid_prefix(body: bytes, layout: DelimitedLayout) -> tuple[pa.Table, int, int | None]:
    """Parse the rows of `body` that precede the first row with a wrong field count.

    Return `(table, parsed_byte_count, invalid_field_count)`. `invalid_field_count` is the field count of the first
    invalid row, or None if all rows are valid.
    """
    field_count = None
    # Arrow parses blocks in parallel, so the invalid row that it reports may not be the first.
    while isinstance(result := _parse_rows(body, layout), arrow_csv.InvalidRow):
        match = re.search(rb"(?:^|(?<=[\r\n]))%b(?:[\r\n]|$)" % re.escape(result.text.encode()), body)
        body, field_count = body[: match.start() if match else 0], result.actual_columns
    return result, len(body), field_count


def _build_field_count_error(
    tail: str, line_number: int, field_count: int, layout: DelimitedLayout
) -> InputError:
    """Build the error for line `line_number`, whose `field_count` differs from `layout.column_count`.

    `tail` is the text from that line on. If it is short enough to be a footer, return a `FieldCountError` that holds
    its rows, so that the caller can check for a footer. Otherwise return a plain `InputError`.
    """
    message = f"Line {line_number:,} has {field_count} field(s) where the header has {layout.column_count}. "
    if line_number == layout.header_line_count + 1 and field_count == layout.column_count + 1:
        message += (
            "If each row has a row name or an unnamed column, add its name to the header (in R, write with "
            "row.names = FALSE). Otherwise look for a stray separator or a decimal comma."
        )
    else:
        message += (
            "Look for a stray separator or quote, a note below the table or a file cut short, and correct or "
            "remove the line."
        )
    if len(tail) > _MAX_FOOTER_CHARACTERS or len(tail.strip().splitlines()) > MAX_FOOTER_ROWS:
        return InputError(message)
    reader = csv.reader(io.StringIO(tail, newline=""), delimiter=layout.separator, skipinitialspace=True)
    last_index = layout.column_count - 1
    rows = [
        [*[*row, *[""] * last_index][:last_index], layout.separator.join(row[last_index:])] for row in reader
    ]
    columns = [
        pa.array([field or None for field in column], pa.string()) for column in zip(*rows, strict=True)
    ]
    return FieldCountError(message, pa.table(columns, names=list(map(str, range(layout.column_count)))))


def _iterate_batches(file: TextFile, layout: DelimitedLayout) -> Iterator[pa.Table]:
    """Yield the data rows of `file` as batches of string columns."""
    with file.open_text() as text:
        text.read(layout.data_offset)
        remainder, line_count, is_last = b"", layout.header_line_count, False
        while not is_last:
            chunk = text.read(_BATCH_CHARACTERS)
            is_last = len(chunk) < _BATCH_CHARACTERS
            if chunk.endswith("\r"):
                # A CR LF that is split between two batches would be read as a blank line.
                chunk += text.readline(_MAX_ROW_BYTES)
            if layout.has_backslash_escapes:
                chunk = _replace_backslash_escapes(chunk + text.readline(_MAX_ROW_BYTES))
            body = remainder + chunk.encode() + b"\n" * is_last
            if layout.separator == " ":
                body = r_tables.collapse_spaces(body)
            else:
                body = _strip_spaces_before_quotes(body, layout.separator)
            end = _find_last_row_end(body, layout.separator)
            if end:
                table, end, field_count = _parse_valid_prefix(body[:end], layout)
                line_count += _count_lines(body[:end])
                yield table
                if field_count is not None:
                    tail = body[end:].decode() + text.read(_MAX_FOOTER_CHARACTERS + 1)
                    raise _build_field_count_error(tail, line_count + 1, field_count, layout)
            remainder = body[end:]
            if len(remainder) > _MAX_ROW_BYTES or (remainder and is_last):
                cause = "opens a quote that is never closed" if b'"' in remainder else "is over 8 MB long"
                raise InputError(f"Line {line_count + 1:,} of this table {cause}; correct or remove it.")


def open_delimited_table(file: TextFile, expected_names: Sequence[str]) -> TableSource:
    """Open a delimited text file. Its columns are strings, with null for an empty field."""
    with file.open_text() as text:
        layout = detect_layout(text.read(_HEAD_CHARACTERS), expected_names)
    check_table_size(file.line_count - layout.header_line_count, layout.column_count)
    return TableSource(
        layout.header,
        [partial(_iterate_batches, file, layout)],
        has_free_layout=True,
        notices=layout.notices,
        separator=layout.separator if layout.column_count > 1 else "",
    )

"""The conventions of R's `write.table`: spaces as the separator, and row names without a header field."""

import re
from collections import Counter
from collections.abc import Sequence

from ebm_engine.formats.tables.layout.column_profiles import Row, parse_number
from ebm_engine.formats.tables.layout.header_rows import is_data_row

_QUOTED_FIELD = r'"(?:[^"\r\n]|"")*"'
_IDENTIFIER_NAME = re.compile(
    r"(?:^|[\W_])(?:id|no|nr|number|name|patient|case|subject|record)$", re.IGNORECASE
)
_MIN_ROW_FRACTION = 0.8
_MIN_UNQUOTED_ROWS = 3


def has_quoted_header(head: str, separator: str) -> bool:
    """Return whether every field of the first line of `head` is quoted."""
    return bool(re.match(rf"\s*{_QUOTED_FIELD}(?:{re.escape(separator)}{_QUOTED_FIELD})*[\r\n]", head))


def _select_data_rows(rows: Sequence[Row]) -> list[Row]:
    """Return the rows of `rows[1:]` that have the most common field count.

    Return an empty list if `rows[1]` has another field count, or if too few rows have the most common one.
    """
    if len(rows) < 2:
        return []
    ((width, count),) = Counter(map(len, rows[1:])).most_common(1)
    is_regular = len(rows[1]) == width and count >= _MIN_ROW_FRACTION * min(len(rows) - 1, 2 * count)
    return [row for row in rows[1:] if len(row) == width] if is_regular else []


def is_space_separated(head: str, rows: Sequence[Row], has_other_separator: bool) -> bool:
    """Return whether `head`, the start of a text file, is a space-separated table.

    `rows` are the non-empty lines of `head`, split at spaces. If `has_other_separator` is true, another separator
    also gives regular rows, and a quoted header is required.
    """
    data_rows = _select_data_rows(rows)
    if not data_rows or len(data_rows[0]) < 2 or len(data_rows[0]) - len(rows[0]) not in (0, 1):
        return False
    if has_quoted_header(head, " ") and (len(rows[0]) > 1 or re.match(r'[^\n]*\n"[^"]*" ', head)):
        return True
    if has_other_separator or len(rows[0]) < 2 or re.search("[\t;|,]", "".join(rows[0])):
        return False
    return len(rows[0]) > 2 or any(parse_number(field) is not None for field in data_rows[0])


def has_row_names(head: str, rows: Sequence[Row], separator: str) -> bool:
    """Return whether each data row starts with a row name for which the header has no field.

    `rows` are the non-empty lines of `head`, split at `separator`. The checks exclude other causes of an extra
    field: a title line, an unnamed last column, a trailing separator and a decimal comma.
    """
    data_rows = _select_data_rows(rows)
    if (
        not data_rows
        or len(data_rows[0]) != len(rows[0]) + 1
        or not any(row[-1].strip() for row in data_rows)
    ):
        return False
    names = [row[0] for row in data_rows]
    if len(set(names)) < len(names) or not all(names):
        return False
    are_integers = all(re.fullmatch("[0-9]{1,18}", name) for name in names)
    if not are_integers and not is_data_row(data_rows[0], data_rows[1:]):
        return False
    if has_quoted_header(head, separator) and re.match(r'\s*[^\r\n]*[\r\n]+"', head):
        return True
    if len(names) < _MIN_UNQUOTED_ROWS or len(rows[0]) < 2 or _IDENTIFIER_NAME.search(rows[0][0]):
        return False
    if not are_integers:
        return all(parse_number(name) is None for name in names)
    numbers = list(map(int, names))
    return numbers == (list(range(1, len(names) + 1)) if separator == "," else sorted(numbers))


def collapse_spaces(body: bytes) -> bytes:
    """Replace each run of unquoted spaces in `body` by one space, and strip the spaces at both ends of each line."""
    if not body.startswith(b" ") and not any(run in body for run in (b"  ", b"\n ", b"\r ", b" \n", b" \r")):
        return body
    return re.sub(rb'(?<![^ \r\n])("[^"]*+(?:""[^"]*+)*+"?)|(?<![^\r\n]) +| +(?=[ \r\n])', rb"\1", body)

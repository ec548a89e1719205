"""Weka's attribute-relation file format (ARFF), dense or sparse."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, islice
from typing import NamedTuple

import pyarrow as pa

from ebm_engine.errors import InputError
from ebm_engine.formats.tables.layout.header_detection import NO_ROWS_MESSAGE
from ebm_engine.formats.tables.limits import check_table_size
from ebm_engine.formats.tables.source import TableSource
from ebm_engine.formats.tables.text_encoding import TextFile

_VALUES_PER_BATCH = 1_000_000
_HEAD_CHARACTERS = 2**20
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_FIELD = re.compile(rf"(?:^|,)\s*+((?:{_QUOTED}|[^,])*+)")
_COMMENT = re.compile(rf"({_QUOTED})|(?<!\S)%.*")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class _Attribute(NamedTuple):
    name: str
    is_numeric: bool
    #: The declared values of a nominal attribute.
    categories: list[str]


def is_arff(file: TextFile) -> bool:
    with file.open_text() as text:
        return bool(re.match(r"(?:\s|%[^\r\n]*+)*+@relation\s", text.read(_HEAD_CHARACTERS), re.IGNORECASE))


def _iterate_content_lines(text: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield `(line_number, content)` for each line of `text` that is not empty after its comment is removed."""
    for line_number, line in enumerate(text, 1):
        if content := (_COMMENT.sub(r"\1", line) if "%" in line else line).strip():
            yield line_number, content


def _unquote_field(field: str) -> str:
    if len(field) < 2 or field[0] not in "'\"" or field[-1] != field[0]:
        return field
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), field[1:-1])


def _split_fields(line: str) -> list[str]:
    return [
        field.strip() for field in (_FIELD.findall(line) if "'" in line or '"' in line else line.split(","))
    ]


def _parse_attribute(line_number: int, line: str) -> _Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if match and match[2].startswith("{") and match[2].endswith("}"):
        return _Attribute(
            _unquote_field(match[1]), False, list(map(_unquote_field, _split_fields(match[2][1:-1])))
        )
    if match and (type_match := re.match("(numeric|real|integer)|string|date", match[2], re.IGNORECASE)):
        return _Attribute(_unquote_field(match[1]), bool(type_match[1]), [])
    raise InputError(
        f"Line {line_number:,} of this ARFF file does not declare a numeric, nominal, string or date attribute; "
        "correct it, or save the table as CSV."
    )


def _parse_row(line_number: int, line: str, attributes: Sequence[_Attribute]) -> list[str | None]:
    if re.search(r",\s*\{[0-9.]+\}$", line):
        raise InputError(
            f"Line {line_number:,} has an instance weight, which is not supported; remove the weights."
        )
    if line.startswith("{") and line.endswith("}"):
        # An omitted value is 0, which for a nominal attribute is the index of its first category.
        fields = [repr(attribute.categories[0]) if attribute.categories else "0" for attribute in attributes]
        for entry in filter(None, _split_fields(line[1:-1])):
            match = re.fullmatch(r"([0-9]{1,9})\s+(.+)", entry)
            if not match or int(match[1]) >= len(fields):
                raise InputError(f"Line {line_number:,} has a sparse entry without a valid attribute index.")
            fields[int(match[1])] = match[2]
    elif len(fields := _split_fields(line)) == 1:
        fields = re.findall(rf"{_QUOTED}|\S+", line)
    if len(fields) != len(attributes):
        raise InputError(
            f"Line {line_number:,} has {len(fields)} value(s) where this ARFF file declares {len(attributes)} "
            "attributes; correct or remove the line."
        )
    return [None if field in ("?", "") else _unquote_field(field) for field in fields]


def _build_column(attribute: _Attribute, values: Sequence[str | None]) -> pa.Array:
    column = pa.array(values, pa.string())
    if not attribute.is_numeric:
        return column.dictionary_encode() if attribute.categories else column
    try:
        return column.cast(pa.float64())
    except pa.ArrowInvalid as error:
        raise InputError(
            f"The numeric attribute '{attribute.name}' has a value that is not a number ({error}); write ? for "
            "a missing value."
        ) from error


def _iterate_batches(file: TextFile, attributes: Sequence[_Attribute]) -> Iterator[pa.Table]:
    with file.open_text() as text:
        # The header is @relation, one line per attribute, and @data.
        lines = islice(_iterate_content_lines(text), len(attributes) + 2, None)
        for batch in batched(lines, _VALUES_PER_BATCH // len(attributes), strict=False):
            columns = zip(*(_parse_row(*line, attributes) for line in batch), strict=True)
            arrays = [_build_column(*pair) for pair in zip(attributes, columns, strict=True)]
            yield pa.table(arrays, names=list(map(str, range(len(arrays)))))


def open_arff_table(file: TextFile) -> TableSource:
    """Open the ARFF `file` as a table, reading only its attribute declarations.

    Numeric attributes become float64 columns, and nominal attributes become categorical columns.
    """
    attributes = list[_Attribute]()
    with file.open_text() as text:
        for line_number, line in islice(_iterate_content_lines(text), 1, None):
            if line.lower() == "@data" and attributes:
                check_table_size(file.line_count - line_number, len(attributes))
                return TableSource(
                    [attribute.name for attribute in attributes],
                    [partial(_iterate_batches, file, attributes)],
                )
            attributes.append(_parse_attribute(line_number, line))
            check_table_size(0, len(attributes))
    raise InputError(NO_ROWS_MESSAGE)

"""Excel and OpenDocument workbooks."""

import fnmatch
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_cell_to_rowcol

from ebm_engine.errors import InputError
from ebm_engine.file_io import FILE_TOO_LARGE_MESSAGE, MAX_FILE_BYTES
from ebm_engine.formats.tables.layout.header_detection import (
    HEADER_SEARCH_ROWS,
    NO_ROWS_MESSAGE,
    count_expected_names,
    locate_header,
)
from ebm_engine.formats.tables.limits import check_table_size
from ebm_engine.formats.tables.source import TableSource
from ebm_engine.formats.tables.spreadsheets.formula_cells import find_uncalculated_cells, read_sheet_xml
from ebm_engine.formats.tables.spreadsheets.percent_cells import (
    find_ods_percent_columns,
    find_percent_columns,
    list_percent_styles,
)
from ebm_engine.model.columns import format_label

MAX_SHEET_CELLS = 30_000_000
ZIP_MAGIC_BYTES = b"PK\x03\x04"
WORKBOOK_MAGIC_BYTES = (ZIP_MAGIC_BYTES, b"\xd0\xcf\x11\xe0")


def _format_cell(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, bool):
        return str(cell).upper()
    text = format_label(cell)
    # The trailing zero keeps a float such as 2.174 from being parsed as an integer with a thousands separator.
    return text + "0" if isinstance(cell, float) and re.fullmatch(r"-?[0-9]+\.[0-9]{3}", text) else text


def _build_column(cells: Sequence[Any]) -> pa.ChunkedArray:
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.chunked_array([[None if cell == "" else float(cell) for cell in cells]], pa.float64())
    return pa.chunked_array([[_format_cell(cell) or None for cell in cells]], pa.string())


def _read_head_rows(sheet: Any) -> list[list[str]]:
    return [[_format_cell(cell) for cell in row] for row in sheet.to_python(nrows=HEADER_SEARCH_ROWS)]


def _check_sheet_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MAX_SHEET_CELLS:
        raise InputError(
            f"A sheet of this workbook is over the limit of {MAX_SHEET_CELLS:,} cells; "
            "remove any stray cell far outside the table, or save the table as CSV."
        )
    check_table_size(n_rows, n_columns)


def _check_sheet_extent(archive: zipfile.ZipFile, name: str) -> None:
    """Reject a sheet whose used range is too large, before Calamine allocates memory for all of that range."""
    with archive.open(name) as sheet:
        dimension_match = re.search(rb'<dimension ref="[^":]*:([A-Z]{1,3}[0-9]{1,7})"', sheet.read(4096))
    last_row, last_column = xl_cell_to_rowcol(dimension_match[1].decode()) if dimension_match else (0, 0)
    if (last_row + 1) * (last_column + 1) > MAX_SHEET_CELLS:
        # Formatting also enlarges the declared range, but needs no memory, so only non-empty cells count.
        last_row = last_column = 0
        for cell_match in re.finditer(rb'<c r="([A-Z]{1,3}[0-9]{1,7})"[^>]*(?<!/)>', archive.read(name)):
            row, column = xl_cell_to_rowcol(cell_match[1].decode())
            last_row, last_column = max(last_row, row), max(last_column, column)
            _check_sheet_size(last_row + 1, last_column + 1)


def _read_rows(data: bytes, sheet: Any) -> tuple[list[list[Any]], bool, list[int]]:
    """Read `sheet` of the workbook `data`, and return `(rows, has_uncalculated_cells, percent_column_indices)`.

    In `rows`, a formula without a saved result is replaced by text that starts with `UNCALCULATED_PREFIX`.
    """
    rows, cells, percent_indices = sheet.to_python(preserve_errors=True), {}, []
    if data.startswith(ZIP_MAGIC_BYTES):
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                cells = find_uncalculated_cells(archive, sheet.name)
                if styles := list_percent_styles(archive):
                    percent_indices = find_percent_columns(read_sheet_xml(archive, sheet.name), styles)
                percent_indices += find_ods_percent_columns(archive, sheet.name)
        except (zipfile.BadZipFile, ParseError, ExpatError, KeyError, StopIteration) as error:
            raise InputError("This workbook is damaged; save it again, or save the table as CSV.") from error
    first_row, first_column = sheet.start
    for (row, column), text in cells.items():
        if 0 <= row - first_row < sheet.height and 0 <= column - first_column < sheet.width:
            rows[row - first_row][column - first_column] = text
    return rows, bool(cells), [index - first_column for index in percent_indices]


def read_workbook(data: bytes, expected_names: Sequence[str]) -> TableSource:
    """Read the visible sheet with the most `expected_names`, or else the one with the most cells."""
    try:
        if data.startswith(ZIP_MAGIC_BYTES):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                    raise InputError(f"{FILE_TOO_LARGE_MESSAGE}; save the table as CSV or Parquet.")
                for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
                    _check_sheet_extent(archive, name)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [
            workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            for metadata in workbook.sheets_metadata
            if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible
        ]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            "This is not a workbook that can be read: it may be damaged, protected by a password or a zip "
            "archive of other files. Save the table as CSV."
        ) from error
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise InputError(NO_ROWS_MESSAGE)
    for sheet in sheets:
        _check_sheet_size(sheet.height, sheet.width)
    sheet = max(
        sheets,
        key=lambda candidate: (
            max(count_expected_names(_read_head_rows(candidate), expected_names)),
            candidate.height * candidate.width,
        ),
    )
    head_rows = _read_head_rows(sheet)
    header_index, data_index, notices = locate_header(head_rows, expected_names)
    rows, has_uncalculated_cells, percent_indices = _read_rows(data, sheet)
    columns = [_build_column(cells) for cells in zip(*rows[data_index:], strict=True)]
    if not columns:
        raise InputError(NO_ROWS_MESSAGE)
    header = head_rows[header_index]
    return TableSource(
        header,
        [partial(iter, [pa.table(columns, names=header)])],
        has_free_layout=True,
        notices=notices,
        separator="",
        has_uncalculated_cells=has_uncalculated_cells,
        percent_indices=percent_indices,
    )

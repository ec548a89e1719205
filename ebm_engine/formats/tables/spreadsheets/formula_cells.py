"""Workbook formulas that have no cached result, because a library wrote them and nothing calculated them."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Collection
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc
from xlsxwriter.utility import xl_cell_to_rowcol

from ebm_engine.errors import InputError

#: The prefix of the text that replaces an uncalculated formula cell until footers are removed. The cell reference
#: follows the prefix.
UNCALCULATED_PREFIX = "\0uncalculated formula in "
_RECALCULATION_HINT = "open the workbook in Excel or LibreOffice, recalculate it and save it"
_FORMULA_CELL = re.compile(
    rb'<c r="([A-Z]{1,3}[0-9]{1,7})"([^>]*)(?<!/)>\s*<f\b(?:[^>]*/>|[^>]*>[^<]*</f>)\s*(?:<v>([^<]*)</v>|(<v ?/>))?'
)
_ODS_FORMULA_WITHOUT_VALUE = re.compile(
    rb"<table:table-cell\b(?![^>]*value-type=)[^>]*\btable:formula=[^>]*/>"
)


def read_sheet_xml(archive: zipfile.ZipFile, sheet_name: str) -> bytes:
    """Return the XML of the worksheet `sheet_name` in an .xlsx archive."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == sheet_name)
    relationship_id = next(value for key, value in attributes.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(
        relationship.attrib["Target"]
        for relationship in relationships
        if relationship.get("Id") == relationship_id
    )
    return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def find_uncalculated_cells(archive: zipfile.ZipFile, sheet_name: str) -> dict[tuple[int, int], str]:
    """Find the formula cells without a cached result in the sheet `sheet_name` of `archive`.

    Return a dict that maps `(row_index, column_index)` to `UNCALCULATED_PREFIX` followed by the cell reference. Raise
    `InputError` if `archive` is an OpenDocument workbook with such a cell.
    """
    names = archive.namelist()
    if "content.xml" in names and _ODS_FORMULA_WITHOUT_VALUE.search(archive.read("content.xml")):
        raise InputError(f"This workbook has formulas without a saved result; {_RECALCULATION_HINT}.")
    if "xl/workbook.xml" not in names:
        return {}
    xml = read_sheet_xml(archive, sheet_name)
    if b"</f>" not in xml:
        return {}
    references, results_by_column = [], defaultdict[str, dict[str, bytes]](dict)
    for cell in _FORMULA_CELL.finditer(xml):
        reference = cell[1].decode()
        is_empty_text = b't="str"' in cell[2] and (cell[3] is not None or cell[4] is not None)
        if cell[3] or is_empty_text:
            results_by_column[reference.rstrip("0123456789")][reference] = cell[3]
        else:
            references.append(reference)
    # XlsxWriter stores 0 as every result and requests a calculation on load. Excel removes that request.
    if re.search(rb'fullCalcOnLoad="(?:1|true)"', archive.read("xl/workbook.xml")):
        for results in results_by_column.values():
            if set(results.values()) == {b"0"}:
                references += results
    return {xl_cell_to_rowcol(reference): UNCALCULATED_PREFIX + reference for reference in references}


def clear_uncalculated_cells(table: pa.Table, required_names: Collection[str]) -> tuple[pa.Table, list[str]]:
    """Replace the uncalculated formula cells in `table` by null, and return `(table, notices)`.

    There is one notice per affected column. Raise `InputError` if an affected column is in `required_names`.
    """
    notices = []
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if column.type != pa.string():
            continue
        is_uncalculated = pc.starts_with(column, UNCALCULATED_PREFIX).fill_null(False)
        if cells := column.filter(is_uncalculated):
            reference = cells[0].as_py().removeprefix(UNCALCULATED_PREFIX)
            problem = f"'{name}' has formulas without a saved result, first in cell {reference}"
            if name in required_names:
                raise InputError(f"{problem}; {_RECALCULATION_HINT}.")
            notices.append(f"{problem}. They are read as missing; to use the column, {_RECALCULATION_HINT}.")
            table = table.set_column(index, name, pc.if_else(is_uncalculated, None, column))
    return table, notices

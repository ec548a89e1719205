"""Spreadsheet cells that store 0.05 and display 5%. Calamine does not expose number formats."""

import re
import zipfile
from collections import Counter
from xml.etree import ElementTree
from xml.parsers import expat

from xlsxwriter.utility import xl_cell_to_rowcol

_BUILTIN_PERCENT_FORMAT_IDS = {"9", "10"}
# A percent sign in quotes or after a backslash is literal, and does not scale the value.
_LITERAL_PATTERN = re.compile(r'"[^"]*"|\\.')


def list_percent_styles(archive: zipfile.ZipFile) -> list[int]:
    """Return the indices of the cell styles in `archive` that have a percent format."""
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    format_ids = _BUILTIN_PERCENT_FORMAT_IDS | {
        number_format.get("numFmtId")
        for number_format in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in _LITERAL_PATTERN.sub("", number_format.get("formatCode", ""))
    }
    cell_styles = styles.iterfind("{*}cellXfs/{*}xf")
    return [index for index, style in enumerate(cell_styles) if style.get("numFmtId") in format_ids]


def find_percent_columns(sheet_xml: bytes, percent_styles: list[int]) -> list[int]:
    """Return the indices of the columns in which most numeric cells have one of `percent_styles`."""
    style_ids = {b"%d" % index for index in percent_styles}
    net_percent_counts = Counter[bytes]()
    for cell in re.finditer(rb'<c r="([A-Z]{1,3})[0-9]+"(?: s="([0-9]+)")?(?: t="n")?>', sheet_xml):
        net_percent_counts[cell[1]] += 1 if cell[2] in style_ids else -1
    return [
        xl_cell_to_rowcol(f"{letters.decode()}1")[1]
        for letters, count in net_percent_counts.items()
        if count > 0
    ]


def find_ods_percent_columns(archive: zipfile.ZipFile, sheet_name: str) -> list[int]:
    """Return the indices of the columns of an OpenDocument sheet in which most numeric cells are percentages."""
    if "content.xml" not in archive.namelist() or b"percentage" not in (xml := archive.read("content.xml")):
        return []
    net_percent_counts, is_selected_sheet, column_index = Counter[int](), False, 0

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal is_selected_sheet, column_index
        if tag == "table:table":
            is_selected_sheet = attributes.get("table:name") == sheet_name
        elif tag == "table:table-row":
            column_index = 0
        elif is_selected_sheet and tag in ("table:table-cell", "table:covered-table-cell"):
            end_index = column_index + int(attributes.get("table:number-columns-repeated", 1))
            if (value_type := attributes.get("office:value-type")) in ("percentage", "float"):
                for index in range(column_index, end_index):
                    net_percent_counts[index] += 1 if value_type == "percentage" else -1
            column_index = end_index

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    parser.Parse(xml, True)
    return [index for index, count in net_percent_counts.items() if count > 0]

"""The Excel export: the lookup tables and the history."""

from collections.abc import Iterable

from msgspec import Struct

from ebm_engine.evaluation.notes import get_left_out_notes
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.redaction.history import redact_document
from ebm_engine.formats.exports.csv_format import CSV_FORMAT
from ebm_engine.formats.exports.export_format import ExportFormat
lazy from ebm_engine.formats.exports.workbook_writer import encode_workbook


class XlsxOptions(Struct, frozen=True):
    history: bool


def write_xlsx(document: Document, options: XlsxOptions) -> Iterable[bytes]:
    document = redact_document(document)
    if not options.history:
        return [encode_workbook(document.model)]
    return [
        encode_workbook(
            document.model, document.entries, get_left_out_notes(document.notes, document.entries)
        )
    ]


XLSX_FORMAT = ExportFormat(
    "xlsx",
    ".xlsx",
    XlsxOptions,
    write_xlsx,
    title=CSV_FORMAT.title,
    description=CSV_FORMAT.description,
    button_label="Excel",
)

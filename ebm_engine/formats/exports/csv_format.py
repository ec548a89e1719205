"""The CSV export: the lookup tables of all terms in one table."""

from collections.abc import Iterable

from msgspec import Struct

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.exports.export_format import ExportFormat
from ebm_engine.formats.exports.lookup_tables import iterate_model_csv


class CsvOptions(Struct, frozen=True):
    """The CSV export has no options."""


def write_csv(document: Document, _options: CsvOptions) -> Iterable[bytes]:
    return iterate_model_csv(document.model)


CSV_FORMAT = ExportFormat(
    "csv",
    ".csv",
    CsvOptions,
    write_csv,
    title="Lookup tables",
    description="Each graph's scores, for a person to read.",
    button_label="CSV",
)

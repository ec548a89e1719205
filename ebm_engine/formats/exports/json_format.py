"""The JSON export: the model in InterpretML's format, with its history."""

from collections.abc import Iterable

from msgspec import Struct

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.interpretml.writer import Detail
from ebm_engine.formats.documents.writer import iterate_document_chunks
from ebm_engine.formats.exports.export_format import ExportFormat


class JsonOptions(Struct, frozen=True):
    detail: Detail
    history: bool


def write_json(document: Document, options: JsonOptions) -> Iterable[bytes]:
    return iterate_document_chunks(document, options.detail, options.history)


JSON_FORMAT = ExportFormat(
    "json",
    ".json",
    JsonOptions,
    write_json,
    title="The edited model (JSON)",
    description="Opens in InterpretML. With its history, uploading it here resumes the review.",
)

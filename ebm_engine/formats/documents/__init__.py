"""Model files: InterpretML's JSON with a review's history, and GAM Changer's files."""

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import load_document

__all__ = ["Document", "load_document"]

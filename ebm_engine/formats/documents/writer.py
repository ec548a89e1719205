"""Encoding of a `Document` as JSON."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec import Raw
from msgspec.structs import replace

from ebm_engine.file_io import open_compressed_writer
from ebm_engine.formats.documents import json_arrays, json_streaming
from ebm_engine.formats.documents.document import FORMAT_VERSION, Document, Envelope
from ebm_engine.formats.documents.interpretml.writer import Detail, serialize_model
from ebm_engine.formats.documents.redaction.history import redact_document
from ebm_engine.formats.documents.size_limits import enforce_size_limits
from ebm_engine.formats.documents.verification import find_coarse_terms


def _omit_shared_bags(initial: list[dict[str, Any]], current: list[dict[str, Any]]) -> None:
    """Set `bagged_scores` to None in each `initial` term whose scores and bags equal those of its `current` term.

    Both arguments are lists of serialized terms. This avoids writing the same large arrays twice; the reader
    restores them.
    """
    current_terms_by_key = {tuple(term["term_features"]): term for term in current}
    for term in initial:
        current_term = current_terms_by_key.get(tuple(term["term_features"]), {})
        if all(
            key in term and np.array_equal(term[key], current_term.get(key, ()))
            for key in ("scores", "bagged_scores")
        ):
            term["bagged_scores"] = None


def iterate_document_chunks(
    document: Document, detail: Detail = "all", history: bool = True, indent: int | str | None = None
) -> Iterator[bytes]:
    """Return the JSON of `document` in chunks, so that a large file need not be held in memory.

    Identifying features that the current model does not read are redacted.
    """
    document = redact_document(
        document if history else replace(document, entries=(), notes=(), unverified=(), undone_origins=())
    )
    top_level: dict[str, Any] = {"version": "1.0", "ebm": serialize_model(document.model, detail)}
    envelope = Envelope(FORMAT_VERSION, document.unverified, document.notices, document.notes)
    envelope.undone_origins = document.undone_origins
    if document.entries:
        initial = serialize_model(document.original, detail)
        _omit_shared_bags(initial["terms"], top_level["ebm"]["terms"])
        edits = [Raw(json_arrays.encode_json(entry)) for entry in reversed(document.entries)]
        top_level |= {"edits": edits, "initial_ebm": initial}
        if coarse_terms := find_coarse_terms(document.original):
            envelope.initial_terms = Raw(json_arrays.encode_json(coarse_terms))
    top_level |= {"workbench": envelope} | document.extras
    enforce_size_limits(top_level, indent)
    return json_streaming.iterate_json_chunks(top_level, indent)


def encode_document(document: Document, detail: Detail = "all", history: bool = True) -> bytes:
    return b"".join(iterate_document_chunks(document, detail, history))


def save_json(data: bytes | Iterable[bytes], path: str | os.PathLike[str]) -> None:
    """Write encoded JSON atomically, gzipped if `path` ends in .gz."""
    with open_compressed_writer(path) as file:
        file.writelines([data] if isinstance(data, bytes) else data)

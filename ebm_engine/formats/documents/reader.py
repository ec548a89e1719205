"""Parsing and verification of a model file."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct
from msgspec.structs import replace

from ebm_engine.editing.history import Entry
from ebm_engine.errors import InputError
from ebm_engine.file_io import read_decompressed_buffer
from ebm_engine.formats.documents import json_arrays, json_streaming
from ebm_engine.formats.documents.document import FORMAT_VERSION, Document, Envelope
from ebm_engine.formats.documents.gamchanger.reader import import_model, is_gamchanger_file
from ebm_engine.formats.documents.interpretml.reader import read_model
from ebm_engine.formats.documents.json_text import transcode_to_utf8
from ebm_engine.formats.documents.size_limits import MAX_JSON_LISTS, MAX_JSON_VALUES
from ebm_engine.formats.documents.verification import verify_history
from ebm_engine.model import Model, Term

MAX_JSON_DEPTH = 64
EXPORT_CALL_HINT = 'ebm.to_json("model.json")'
SMALLER_MODEL_HINT = 'write it without its bags, with ebm.to_json("model.json", detail="interpretable")'
_HISTORY_KEYS = ["edits", "initial_ebm"]
# The prefixes of pickles of protocol 2 and later, of most older pickles, and of compressed joblib files.
_PICKLE_MAGIC_BYTES = (b"\x80", b"ccopy_reg\n", b"x\x01", b"x^", b"x\x9c", b"x\xda")

# The first pass leaves each term as raw JSON. Decoding the terms one at a time limits peak memory.
type _ShallowValue = list[Raw] | str | int | float | bool | None
_TOP_LEVEL_DECODER = msgspec.json.Decoder(
    dict[str, dict[str, dict[str, Any] | _ShallowValue] | _ShallowValue]
)


class _VersionHeader(Struct):
    format_version: int


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Disable the garbage collector for the duration of the `with` block.

    Decoding a model allocates millions of lists. They would trigger repeated collections, although they form no
    reference cycles.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def load_document(path: str | os.PathLike[str]) -> Document:
    """Read a model file and verify its history.

    Parameters
    ----------
    path : str or path-like
        A JSON file of InterpretML, GAM Changer or EBM Workbench, optionally gzipped.

    Returns
    -------
    Document
        The current `model`, with the history in `entries` and the review notes in `notes`.

    Raises
    ------
    InputError
        If the file is not a valid model or exceeds the size limits.
    """
    # Unlike a call of parse_document, this releases the file buffer before the terms are decoded.
    with _disable_garbage_collection():
        return _build_document(_decode_top_level(read_decompressed_buffer(path, SMALLER_MODEL_HINT)))


def parse_document(data: bytes | memoryview) -> Document:
    """Parse the contents of a model file and verify its history, as `load_document` does."""
    with _disable_garbage_collection():
        return _build_document(_decode_top_level(data))


def _check_json_limits(text: bytes | memoryview) -> None:
    value_count, container_count, depth = json_streaming.measure_json(np.frombuffer(text, dtype=np.uint8))
    if depth > MAX_JSON_DEPTH:
        raise InputError(
            f"This file is nested over {MAX_JSON_DEPTH} levels deep, which no model is; "
            f"choose one written by {EXPORT_CALL_HINT}."
        )
    if value_count > MAX_JSON_VALUES or container_count > MAX_JSON_LISTS:
        limits = f"{MAX_JSON_VALUES:,} numbers or {MAX_JSON_LISTS:,} lists"
        raise InputError(f"This file is over the limit of {limits}; {SMALLER_MODEL_HINT}.")


def _decode_top_level(data: bytes | memoryview) -> dict[str, Any]:
    """Decode the top-level object, leaving list elements as raw JSON. Any other JSON value gives an empty dict."""
    head = bytes(data[:4096])
    if head.startswith(_PICKLE_MAGIC_BYTES):
        raise InputError(
            "This is a Python pickle, which is not opened because it could run any code; "
            f"ask whoever trained the model to export it with {EXPORT_CALL_HINT}."
        )
    try:
        text = transcode_to_utf8(data)
        if bytes(text[:4096]).lstrip()[:1] in b"{[":
            _check_json_limits(text)
        return _TOP_LEVEL_DECODER.decode(text)
    except msgspec.ValidationError:
        return {}
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if not head.strip():
            raise InputError(f"This file is empty; write the model again with {EXPORT_CALL_HINT}.") from error
        is_object = head.lstrip().startswith(b"{")
        if is_object and ("truncated" in str(error) or "end of data" in str(error)):
            raise InputError("This JSON file is cut short; copy or download it again.") from error
        cause = f" ({error})" if is_object else ""
        raise InputError(
            f"This file is not valid JSON{cause}; choose one written by {EXPORT_CALL_HINT}."
        ) from error


def _build_document(top_level: dict[str, Any]) -> Document:
    if is_gamchanger_file(top_level):
        return Document(**import_model(top_level)._asdict())
    if not isinstance(top_level.get("ebm"), dict):
        raise InputError(
            f"This JSON file holds no EBM (it has no 'ebm' key); choose one written by {EXPORT_CALL_HINT}."
        )
    try:
        envelope = _parse_envelope(top_level.pop("workbench", None), top_level.pop("version", "1.0"))
        model = _parse_model(top_level.pop("ebm"))
        history = {key: top_level.pop(key) for key in _HISTORY_KEYS if key in top_level}
        original, entries = _parse_verified_history(history, envelope, model) or (model, ())
        unverified = envelope.unverified
        if not entries and any(history.values()):
            unverified = (_convert_to_raw_json(history), *unverified)
        extras = _convert_to_raw_json(top_level)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"This model is damaged ({error}); write it again with {EXPORT_CALL_HINT}."
        ) from error
    return Document(
        model,
        original,
        entries,
        unverified,
        envelope.notices,
        envelope.notes,
        extras,
        envelope.undone_origins,
    )


def _encode_validated_json(value: Any) -> bytes:
    """Encode `value` as JSON, and decode the result once to validate it.

    `value` may contain `Raw` fragments, which are exported unchanged and whose text has not been validated yet.
    """
    text = msgspec.json.encode(value)
    msgspec.json.decode(text)
    return text


def _convert_to_raw_json(values: dict[str, Any]) -> dict[str, Raw]:
    return {key: Raw(_encode_validated_json(value)) for key, value in values.items()}


def _parse_envelope(source: Any, version: Any) -> Envelope:
    text = _encode_validated_json(source or Envelope(FORMAT_VERSION))
    format_version = msgspec.json.decode(text, type=_VersionHeader).format_version
    if str(version).partition(".")[0] != "1" or format_version > FORMAT_VERSION:
        raise InputError(
            "This file is in a newer format than this EBM Workbench reads; upgrade EBM Workbench."
        )
    return msgspec.json.decode(text, type=Envelope)


def _parse_model(source: dict[str, Any]) -> Model:
    terms = source.get("terms")
    other_fields = {key: value for key, value in source.items() if key != "terms"}
    try:
        if not isinstance(terms, list):
            raise InputError("it has no list of terms")
        return read_model(
            msgspec.json.decode(msgspec.json.encode(other_fields)), map(msgspec.json.decode, terms)
        )
    except InputError as error:
        raise InputError(
            f"This model is damaged: {error}; write it again with {EXPORT_CALL_HINT}."
        ) from error


def _restore_shared_bags(initial: Model, current: Model) -> Model:
    """Return the model `initial` with the bags of its unedited terms copied from the model `current`.

    The writer stores the bags of an unedited term only once, in `current`. A term is unedited if it has the same axes
    and scores in both models.
    """

    def restore_bags(term: Term) -> Term:
        current_term = current.find_term(term.features)
        is_unedited = (
            current_term is not None
            and current_term.axes == term.axes
            and np.array_equal(current_term.scores, term.scores)
        )
        return (
            replace(term, bags=current_term.bags)
            if current_term and is_unedited and term.bags is None
            else term
        )

    return replace(initial, terms=tuple(map(restore_bags, initial.terms)))


def _parse_verified_history(
    history: dict[str, Any], envelope: Envelope, model: Model
) -> tuple[Model, tuple[Entry, ...]] | None:
    """Parse and verify `history`, and return `(original_model, entries)`.

    Return None if the history is absent or malformed, or if its stored changes do not reproduce `model` exactly.
    """
    if not (isinstance(history.get("initial_ebm"), dict) and isinstance(history.get("edits"), list)):
        return None
    try:
        initial = _restore_shared_bags(_parse_model(history["initial_ebm"]), model)
        coarse_terms = json_arrays.decode_json(envelope.initial_terms or b"[]", tuple[Term, ...])
        entries = tuple(json_arrays.decode_json(entry, Entry) for entry in reversed(history["edits"]))
    except msgspec.DecodeError, ValueError:
        return None
    original = verify_history(initial, coarse_terms, entries, model)
    return None if original is None else (original, entries)

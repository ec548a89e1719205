"""The contents of a model file: the model, and the history that led to it."""

from msgspec import Raw, Struct
from msgspec.structs import replace

from ebm_engine.editing.history import Entry, Proposal, entry_for
from ebm_engine.evaluation.notes import Note
from ebm_engine.formats.documents import json_arrays
from ebm_engine.formats.documents.redaction.history import redact_document
from ebm_engine.model import Model

FORMAT_VERSION = 1


class Document(Struct, frozen=True, eq=False):
    """The contents of a model file.

    Attributes
    ----------
    model : Model
        The current model, whose predictions the file gives.
    original : Model
        The model before `entries`. It is `model` if there are none.
    entries : tuple of Entry
        The verified history, oldest first.
    unverified : tuple of dict
        History that does not reproduce `model`, as raw JSON. It is displayed as unverified, and included in exports.
    notices : tuple of str
        Messages for the reviewer about how the file was read.
    notes : tuple of Note
        The review notes, which are exported with the history.
    extras : dict
        Unknown top-level keys, as raw JSON.
    undone_origins : tuple of str
        The `Entry.origin` of each undone entry, by which a replay finds the copies that it made earlier.
    """

    #: The current model, which determines the file's predictions.
    model: Model
    #: The model before `entries` were applied. It is `model` if there are no entries.
    original: Model
    entries: tuple[Entry, ...] = ()
    #: History that does not reproduce `model`, as raw JSON. It is displayed as unverified, and exported.
    unverified: tuple[dict[str, Raw], ...] = ()
    #: Messages for the reviewer about how the file was read.
    notices: tuple[str, ...] = ()
    #: The review notes, which are exported with the history.
    notes: tuple[Note, ...] = ()
    extras: dict[str, Raw] = {}
    #: The `Entry.origin` of each undone entry. A replay uses these to find entries that an earlier replay copied.
    undone_origins: tuple[str, ...] = ()


class Envelope(Struct, omit_defaults=True):
    """The `workbench` object at the top level of a file."""

    format_version: int
    unverified: tuple[dict[str, Raw], ...] = ()
    notices: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    #: The terms of `initial_ebm` on their original, coarser bins, to which the history's cell indices refer.
    initial_terms: Raw = Raw()
    undone_origins: tuple[str, ...] = ()


def append_proposal(document: Document, proposal: Proposal, author: str, reason: str) -> Document:
    """Return `document` with `proposal` applied and recorded as the next entry of its history."""
    last_id = document.entries[-1].id if document.entries else 0
    entry = entry_for(proposal, last_id + 1, last_id, author, reason)
    return replace(document, model=proposal.result, entries=(*document.entries, entry))


def mark_history_unverified(document: Document) -> Document:
    """Move the entries of `document` to `unverified`, for a model that was modified outside its history."""
    document = redact_document(document)
    raw_history = {"edits": Raw(json_arrays.encode_json(document.entries[::-1]))}
    return replace(
        document, original=document.model, entries=(), unverified=(raw_history, *document.unverified)
    )

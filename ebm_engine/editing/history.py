"""The edit history of a review: each entry's author, reason, edits and numeric changes."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from ebm_engine.editing.changes import Change, apply_change
from ebm_engine.editing.edits import Edit, Revert
from ebm_engine.editing.resolution import normalize_edit, resolve_edit
from ebm_engine.formatting import shorten_text_numbers
from ebm_engine.model import Model, TermKey


class Proposal(Struct, frozen=True, eq=False):
    """Edits resolved against a model but not yet added to its history, as in a preview.

    Attributes
    ----------
    edits : tuple of Edit
        The edits, in order.
    changes : tuple of Change
        Their numeric results.
    summary : str
        The description for the history.
    result : Model
        The edited model.
    """

    edits: tuple[Edit, ...]
    changes: tuple[Change, ...]
    summary: str
    result: Model

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to log. A revert counts even if later edits have overwritten its cells."""
        is_revert = any(isinstance(edit, Revert) for edit in self.edits)
        return not is_revert and all(change.is_empty for change in self.changes)


class Entry(Struct, frozen=True, eq=False, omit_defaults=True):
    """One step of a history.

    Attributes
    ----------
    id : int
        The edit's number wherever it is shown or exported. The id of an undone entry is not reused.
    parent : int
        The id of the preceding entry, or 0 for the original model.
    summary, reason, author : str
        The description of the edits, their justification and their author.
    time : datetime
        The creation time, in UTC.
    edits : tuple of Edit
        The edits, in order.
    changes : tuple of Change
        Their numeric results.
    """

    id: int
    parent: int
    summary: str
    reason: str
    author: str
    time: datetime
    edits: tuple[Edit, ...]
    changes: tuple[Change, ...]
    #: A random identifier that replayed and redone copies share. Empty in imported and version 1 entries.
    origin: str = ""

    @property
    def displayed_summary(self) -> str:
        """The summary with long numbers rounded, which only imported, version 1 and revert entries can hold."""
        is_rounded = self.origin and not any(isinstance(edit, Revert) for edit in self.edits)
        return self.summary if is_rounded else shorten_text_numbers(self.summary)


def list_changed_terms(changes: Iterable[Change]) -> tuple[TermKey, ...]:
    return tuple(dict.fromkeys(key for change in changes for key in change.terms))


def propose(model: Model, edits: Sequence[Edit], original: Model | None = None) -> Proposal:
    """Compute the result of edits, without adding them to a history.

    Parameters
    ----------
    model : Model
        The model to edit. It is not modified.
    edits : sequence of Edit
        The edits, applied in order.
    original : Model, optional
        The unedited model, which only `Restore` requires.

    Returns
    -------
    Proposal
        The edits, their numeric changes, and the edited model as `result`.
    """
    edits, changes, descriptions = [normalize_edit(edit) for edit in edits], [], []
    for edit in edits:
        changes.append(resolve_edit(edit, model, original))
        descriptions.append(edit.format_description(model))
        model = apply_change(model, changes[-1])
    return Proposal(tuple(edits), tuple(changes), "; ".join(descriptions), model)


def get_current_time() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def entry_for(proposal: Proposal, entry_id: int, parent: int, author: str, reason: str) -> Entry:
    """Create the history entry of a proposal, with the current time.

    Parameters
    ----------
    proposal : Proposal
        The result of `propose`.
    entry_id : int
        The id of the new entry.
    parent : int
        The id of the preceding entry, or 0 if there is none.
    author : str
        The author of the edits.
    reason : str
        The justification of the edits.

    Returns
    -------
    Entry
        The new entry.
    """
    edits, changes, origin = proposal.edits, proposal.changes, secrets.token_hex(16)
    return Entry(
        entry_id, parent, proposal.summary, reason, author, get_current_time(), edits, changes, origin
    )


def apply_entries(model: Model, entries: Iterable[Entry]) -> Model:
    """Return `model` with the stored changes of `entries` applied."""
    for entry in entries:
        for change in entry.changes:
            model = apply_change(model, change)
    return model


def iterate_entry_models(model: Model, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Model, Model]]:
    """Yield each entry with the models before and after it."""
    for entry in entries:
        before, model = model, apply_entries(model, [entry])
        yield entry, before, model

"""Per-user undo and redo, which leave every other user's entries active."""

from typing import NamedTuple

from app.review.activity import EventData
from app.review.snapshot import Review
from app.storage.records import Actor
from ebm_engine.editing.dependencies import is_fit
from ebm_engine.editing.history import Entry, Proposal, list_changed_terms
from ebm_engine.editing.overlap import has_overlapping_changes
from ebm_engine.editing.provenance import compute_origin
from ebm_engine.editing.restore import propose_in_history
from ebm_engine.editing.revert import (
    get_model_edits,
    get_revert_targets,
    is_pure_revert,
    propose_revert,
    select_active_entries,
)
from ebm_engine.errors import InputError
from ebm_engine.model import Model


class DependentFitError(InputError):
    """Raised if an undo or redo would also revert a dependent fit (a refit or a recalibration).

    The user must then preview the revert of `entry_id` and enter a reason.
    """

    def __init__(self, entry_id: int, fit: Entry) -> None:
        super().__init__(
            f"Nothing has changed yet: edit {fit.id} by {fit.author} was fitted to the model as it is, "
            "and would be reverted too. Check the preview, then apply or cancel it."
        )
        self.entry_id = entry_id


class Transition(NamedTuple):
    #: The entry that is undone or redone.
    entry: Entry
    #: The id of the entry to move the head to, or a proposal to append with `reason`.
    target: int | Proposal
    reason: str = ""
    #: The `Entry.origin` to give the appended entry if it is a copy of `entry`; otherwise empty.
    origin: str = ""


def find_undo_entry(review: Review, actor: Actor) -> Entry | None:
    """Return the last active entry that `actor` made in this review."""
    activity = review.activity
    for entry in reversed(review.entries):
        is_candidate = entry.id not in review.reverters and entry.id not in activity.reversal_ids
        if is_candidate and activity.is_owner(actor, entry.id):
            return entry
    return None


def _find_last_undo(review: Review, actor: Actor) -> EventData | None:
    """Return the event data of the latest undo that `actor` can redo, or None if there is none."""
    for undo in review.activity.list_redoable_undos(actor):
        # Another user may have restored the entry by reverting the undo.
        if not undo.appended_id or (
            undo.entry_id in review.reverters and undo.appended_id not in review.reverters
        ):
            return undo
    # Store version 1 let any user undo any entry, so any user may redo an entry that was undone in that version.
    entry = review.redoable_entry
    undone_ids = {
        user_event.data.appended_id or user_event.data.entry_id
        for user_event in review.activity.user_events
        if user_event.event.kind == "undo"
    }
    return EventData(entry_id=entry.id) if entry and entry.id not in undone_ids else None


def find_redo_entry(review: Review, actor: Actor) -> Entry | None:
    """Return the entry that `actor` undid last, or None if there is none or `actor` has applied an edit since."""
    undo = _find_last_undo(review, actor)
    return None if undo is None else review.entries_by_id[undo.entry_id]


def plan_undo(review: Review, actor: Actor) -> Transition:
    """Return the `Transition` that undoes the last active entry of `actor`.

    If that entry is the head, the head moves to its parent. Otherwise later entries must stay active, so a revert is
    appended.
    """
    entry = find_undo_entry(review, actor)
    if entry is None:
        hint = " of your own. To take back another edit, choose Revert under History" * bool(review.entries)
        raise InputError(f"There is nothing to undo{hint}.")
    if entry.id == review.row.head:
        return Transition(entry, entry.parent)
    return Transition(entry, _propose_reversal(review, entry.id), "Undone by its author.")


def plan_redo(review: Review, actor: Actor) -> Transition:
    """Return the `Transition` that redoes the entry that `actor` undid last.

    The transition moves the head if possible. If other users have added entries since, it appends a new entry.
    """
    undo = _find_last_undo(review, actor)
    if undo is None:
        raise InputError("There is nothing to redo.")
    entry = review.entries_by_id[undo.entry_id]
    if undo.appended_id == review.row.head != 0:
        return Transition(entry, review.entries_by_id[undo.appended_id].parent)
    if undo.appended_id:
        return Transition(entry, _propose_reversal(review, undo.appended_id), "Redone by its author.")
    if entry.parent == review.row.head:
        return Transition(entry, entry.id)
    return Transition(entry, _propose_redo(review, entry, actor), entry.reason, compute_origin(entry))


def _propose_reversal(review: Review, entry_id: int, accepted_fit_ids: tuple[int, ...] = ()) -> Proposal:
    """Build the proposal that reverts the entry `entry_id`.

    Raise `DependentFitError` if it would also revert a fit (a refit or a recalibration) whose entry id is not in
    `accepted_fit_ids`.
    """
    proposal = propose_revert(review.original, review.entries, entry_id)
    for fit_id in get_revert_targets(proposal)[1:]:
        if fit_id not in accepted_fit_ids:
            raise DependentFitError(entry_id, review.entries_by_id[fit_id])
    return proposal


def _propose_redo(review: Review, entry: Entry, actor: Actor) -> Proposal:
    """Build a proposal that applies the undone `entry` to the current model again.

    Raise `InputError` if `entry` is an outdated fit, or if the redo would revert a later fit, could overwrite an
    entry by a user other than `actor`, or would change nothing.
    """
    target_ids = tuple(map(review.activity.get_current_id, get_revert_targets(entry)))
    if is_pure_revert(entry):
        return _propose_reversal(review, target_ids[0], target_ids[1:])
    if any(map(is_fit, entry.edits)):
        raise InputError(f"Edit {entry.id} was fitted to a model that has since changed; run the fit again.")
    prior_entries = set(select_active_entries(review.get_ancestor_entries(entry.parent)))
    proposal = propose_in_history(review.model, get_model_edits(entry), review.original, review.entries)
    if fit_ids := [fit_id for fit_id in get_revert_targets(proposal) if fit_id not in target_ids]:
        raise InputError(
            f"Redoing edit {entry.id} would also revert edit {fit_ids[0]}, which was fitted since; "
            "make your edit again, to preview it first."
        )
    redo_changes = [_get_model_change(review, entry), _ModelChange(proposal, review.model, proposal.result)]
    for other_entry in select_active_entries(review.entries):
        is_other_users_entry = other_entry not in prior_entries and not review.activity.is_owner(
            actor, other_entry.id
        )
        if is_other_users_entry and any(
            _has_conflict(change, _get_model_change(review, other_entry)) for change in redo_changes
        ):
            raise InputError(
                f"Redoing edit {entry.id} could overwrite edit {other_entry.id}, which {other_entry.author} "
                f"made since; "
                "make your edit again, to preview it first."
            )
    if proposal.is_empty:
        raise InputError(f"Redoing edit {entry.id} would change nothing.")
    return proposal


class _ModelChange(NamedTuple):
    entry: Entry | Proposal
    before: Model
    after: Model


def _get_model_change(review: Review, entry: Entry) -> _ModelChange:
    return _ModelChange(entry, review.reconstruct_model(entry.parent), review.reconstruct_model(entry.id))


def _has_conflict(first: _ModelChange, second: _ModelChange) -> bool:
    """Return whether `first` and `second` change the same feature's metadata, or the same cell of a term."""
    if _get_changed_features(first.entry) & _get_changed_features(second.entry):
        return True
    second_terms = set(map(frozenset, list_changed_terms(second.entry.changes)))
    models = (first.before, first.after, second.before, second.after)
    return any(
        has_overlapping_changes([model.find_term(key) for model in models])
        for key in list_changed_terms(first.entry.changes)
        if frozenset(key) in second_terms
    )


def _get_changed_features(entry: Entry | Proposal) -> set[str]:
    """Return the names of the features that `entry` removes or adds, or whose metadata it changes."""
    names: set[str] = set()
    for change in entry.changes:
        names.update(change.removed_features, (feature.name for _, feature in change.put_features))
    return names

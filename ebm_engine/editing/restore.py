"""Proposing edits on a model that has a history.

A `Restore` also reverts the fits (refits and recalibrations) that were computed from the scores that it replaces.
"""

from collections.abc import Sequence

from ebm_engine.editing.dependencies import is_fit
from ebm_engine.editing.edits import Edit, Restore
from ebm_engine.editing.history import Entry, Proposal, iterate_entry_models, propose
from ebm_engine.editing.resolution import normalize_edit, resolve_edit
from ebm_engine.editing.revert import propose_fit_reverts, select_active_entries
from ebm_engine.model import Model


def propose_in_history(
    model: Model, edits: Sequence[Edit], original: Model, entries: Sequence[Entry]
) -> Proposal:
    """Build the proposal for `edits` on `model`, including the reverts of any fits that they invalidate.

    `model` is the result of applying `entries` to `original`. A `Restore` invalidates a fit if the restored cells
    differed from `original` after that fit, because the rest of the model compensates for those scores. The reverts
    precede `edits` in the proposal.
    """
    restores = [edit for edit in map(normalize_edit, edits) if _is_effective_restore(edit, model, original)]
    fit = _find_first_dependent_fit(restores, original, entries) if restores else None
    if fit is None:
        return propose(model, edits, original)
    reverts = propose_fit_reverts(original, entries, fit)
    proposal = propose(reverts.result, edits, original)
    return Proposal(
        reverts.edits + proposal.edits,
        reverts.changes + proposal.changes,
        proposal.summary + reverts.summary,
        proposal.result,
    )


def _is_effective_restore(edit: Edit, model: Model, original: Model) -> bool:
    """Return whether `edit` is a `Restore` that changes `model`."""
    return (
        isinstance(edit, Restore)
        and model.find_term(edit.term) is not None
        and not resolve_edit(edit, model, original).is_empty
    )


def _find_first_dependent_fit(
    restores: Sequence[Edit], original: Model, entries: Sequence[Entry]
) -> Entry | None:
    """Return the earliest active fit in `entries` that one of `restores` invalidates, or None."""
    fits = [entry for entry in select_active_entries(entries) if any(map(is_fit, entry.edits))]
    if not fits:
        return None
    for entry, _, fitted_model in iterate_entry_models(original, entries):
        if entry in fits and any(_is_effective_restore(edit, fitted_model, original) for edit in restores):
            return entry
    return None

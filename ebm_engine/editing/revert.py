"""Reverting one earlier entry while keeping the later ones."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing.changes import Change, apply_change, get_offset_declaration
from ebm_engine.editing.dependencies import is_fit, reads_intercept, reads_terms, select_fit_inputs
from ebm_engine.editing.directions import iterate_directed_edits
from ebm_engine.editing.edits import Edit, Revert
from ebm_engine.editing.history import (
    Entry,
    Proposal,
    apply_entries,
    iterate_entry_models,
    list_changed_terms,
    propose,
)
from ebm_engine.editing.overlap import align_scores
from ebm_engine.errors import InputError
from ebm_engine.model import Model, Term
from ebm_engine.model.labels import validate_titles
from ebm_engine.model.rebinning import subtract_finite_scores


def get_revert_targets(entry: Entry | Proposal) -> list[int]:
    """Return the ids of the entries that `entry` reverts.

    The entry that the user chose to revert, if any, comes first. The fits that were reverted as dependents follow.
    """
    return [edit.entry for edit in entry.edits if isinstance(edit, Revert)]


def get_model_edits(entry: Entry) -> list[Edit]:
    """Return the edits of `entry` other than its reverts."""
    return [edit for edit in entry.edits if not isinstance(edit, Revert)]


def is_pure_revert(entry: Entry) -> bool:
    """Return whether `entry` has at least one edit and all of its edits are `Revert` edits.

    This is False for an entry that contains a `Restore` and the reverts of its dependent fits.
    """
    return bool(entry.edits) and not get_model_edits(entry)


def find_reverting_entries(entries: Sequence[Entry], also_reverted: Sequence[int] = ()) -> dict[int, Entry]:
    """Map the id of each reverted entry in `entries` to the active entry that reverts it.

    The entries whose ids are in `also_reverted` are treated as inactive, so their reverts have no effect.
    """
    reverting_entries: dict[int, Entry] = {}
    for entry in reversed(entries):
        if entry.id not in reverting_entries and entry.id not in also_reverted:
            reverting_entries |= dict.fromkeys(get_revert_targets(entry), entry)
    return reverting_entries


def find_reverted_ids(entries: Sequence[Entry]) -> set[int]:
    """Return the ids of the entries that a later active entry reverts."""
    return set(find_reverting_entries(entries))


def select_active_entries(entries: Sequence[Entry], also_reverted: Sequence[int] = ()) -> list[Entry]:
    """Return the `entries` that determine the current model.

    This excludes reverted entries, entries that contain only reverts, and entries whose id is in `also_reverted`.
    """
    inactive_ids = {*find_reverting_entries(entries, also_reverted), *also_reverted}
    return [entry for entry in entries if entry.id not in inactive_ids and not is_pure_revert(entry)]


def propose_revert(original: Model, entries: Sequence[Entry], entry_id: int) -> Proposal:
    """Build a proposal that reverts the entry `entry_id` and keeps the rest of `entries`.

    Later edits that depend on the entry's terms are recomputed. Later fits that depend on the entry are reverted
    too.
    """
    index = next((index for index, entry in enumerate(entries) if entry.id == entry_id), None)
    if index is None or entry_id in find_reverted_ids(entries):
        raise InputError(f"Edit {entry_id} is not active, so there is nothing to revert.")
    entry, fits = entries[index], _find_dependent_fits(entries, entry_id)
    if entry is entries[-1] and not fits:
        result, is_recomputed = apply_entries(original, entries[:-1]), False
        current = apply_entries(result, [entry])
    else:
        active_entries = select_active_entries(entries, [entry_id, *(fit.id for fit in fits)])
        current, result, is_recomputed = _rebuild_model(original, entries, active_entries)
    revert = Revert(entry=entry_id, summary=entry.summary, replayed=is_recomputed)
    summary = revert.format_description(current) + _describe_fit_reverts(fits)
    edits = (revert, *(Revert(entry=fit.id, summary=fit.summary) for fit in fits))
    change = compute_change(current, result)
    return Proposal(edits, (change,), summary, apply_change(current, change))


def propose_fit_reverts(original: Model, entries: Sequence[Entry], first_fit: Entry) -> Proposal:
    """Build a proposal that reverts `first_fit` and the later fits that depend on it.

    The proposal has one change per edit. Its summary starts with "; also revert", so that the caller can append it
    to the summary of the edit that invalidated the fits.
    """
    fits = [first_fit, *_find_dependent_fits(entries, first_fit.id)]
    try:
        proposal = propose_revert(original, entries, first_fit.id)
    except InputError as error:
        raise InputError(f"This must also revert the dependent fit, edit {first_fit.id}. {error}") from error
    changes = (*proposal.changes, *(Change() for _ in fits[1:]))
    return replace(proposal, changes=changes, summary=_describe_fit_reverts(fits))


def _describe_fit_reverts(fits: Iterable[Entry]) -> str:
    return "".join(f"; also revert the dependent fit, edit {fit.id} “{fit.summary}”" for fit in fits)


def _iterate_split_entries(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield `entries`, splitting each entry that contains both reverts and other edits in two.

    Both parts keep the entry's id, and the part with the reverts is yielded first.
    """
    for entry in entries:
        count = len(get_revert_targets(entry))
        if 0 < count < len(entry.edits):
            yield replace(entry, edits=entry.edits[:count], changes=entry.changes[:count])
            yield replace(entry, edits=entry.edits[count:], changes=entry.changes[count:])
        else:
            yield entry


def _find_dependent_fits(entries: Sequence[Entry], entry_id: int) -> list[Entry]:
    """Return the fits in `entries` that become invalid if the entry `entry_id` is reverted.

    A fit becomes invalid if the revert changes the set of active entries that it depends on, unless the new set is
    the one that it was originally computed from.
    """
    fits: list[Entry] = []
    current_entries = select_active_entries(entries)
    for index, entry in enumerate(entries):
        if not any(map(is_fit, entry.edits)):
            continue
        remaining_entries = select_active_entries(entries, [entry_id, *(fit.id for fit in fits)])
        if entry not in remaining_entries:
            continue
        input_ids = select_fit_inputs(entry, remaining_entries)
        is_unaffected = entry in current_entries and input_ids == select_fit_inputs(entry, current_entries)
        if not is_unaffected and input_ids != select_fit_inputs(
            entry, select_active_entries(entries[:index])
        ):
            fits.append(entry)
    return fits


def _rebuild_model(
    original: Model, entries: Sequence[Entry], active_entries: Sequence[Entry]
) -> tuple[Model, Model, bool]:
    """Rebuild the model from `original` with only `active_entries`, a subset of `entries`.

    An entry is recomputed only if its inputs differ from when it was created; otherwise its stored result is applied.

    Return `(current_model, rebuilt_model, is_recomputed)`. `current_model` is the result of all `entries`.
    `is_recomputed` is True if a recomputed entry has a different effect than before.
    """
    active_ids = {entry.id for entry in active_entries}
    model = after = original
    stale_terms, is_recomputed = set[frozenset[str]](), False
    for entry, before, after in iterate_entry_models(original, _iterate_split_entries(entries)):
        is_active, keys = (
            entry.id in active_ids and not is_pure_revert(entry),
            list_changed_terms(entry.changes),
        )
        if is_active and model is before:
            model = after
            continue
        is_intercept_stale = not np.array_equal(before.intercept, model.intercept)
        if is_active and _is_stored_result_valid(entry, stale_terms, is_intercept_stale):
            model = _apply_stored_result(entry, before, after, model)
            continue
        if is_active:
            previous, proposal = model, _recompute_entry(entry, before, model, original)
            model, keys = proposal.result, (*keys, *list_changed_terms(proposal.changes))
            is_recomputed = is_recomputed or not all(
                _has_same_effect([version.find_term(key) for version in (before, after, previous, model)])
                for key in keys
            )
        stale_terms.difference_update(map(frozenset, keys))
        stale_terms.update(
            frozenset(key) for key in keys if not is_same_term(model.find_term(key), after.find_term(key))
        )
    return after, model, is_recomputed


def _is_stored_result_valid(entry: Entry, stale_terms: set[frozenset[str]], is_intercept_stale: bool) -> bool:
    """Return whether the stored changes of `entry` can be applied without recomputing its edits.

    A term or the intercept is stale if it differs between the rebuilt model and the model on which `entry` was made.
    The result is False if `entry` adds or replaces a feature, reads or writes one of `stale_terms`, or reads a stale
    intercept.
    """
    return (
        not any(change.put_features for change in entry.changes)
        and stale_terms.isdisjoint(map(frozenset, list_changed_terms(entry.changes)))
        and not any(reads_terms(edit, stale_terms) for edit in entry.edits)
        and not (is_intercept_stale and any(map(reads_intercept, entry.edits)))
    )


def _apply_stored_result(entry: Entry, before: Model, after: Model, model: Model) -> Model:
    """Return `model` with the stored changes of `entry` applied.

    `before` and `after` are the models immediately before and after `entry` in the history. The intercepts of
    `model` are shifted by the change from `before` to `after`, instead of being overwritten.
    """
    result = apply_entries(model, [entry])
    if before.intercept is after.intercept or np.array_equal(before.intercept, model.intercept):
        return result
    bag_intercepts = model.bag_intercepts
    if bag_intercepts is not None and before.bag_intercepts is not None and after.bag_intercepts is not None:
        bag_intercepts = bag_intercepts + subtract_finite_scores(after.bag_intercepts, before.bag_intercepts)
    intercept = model.intercept + subtract_finite_scores(after.intercept, before.intercept)
    return replace(result, intercept=intercept, bag_intercepts=bag_intercepts)


def _recompute_entry(entry: Entry, before: Model, model: Model, original: Model) -> Proposal:
    """Recompute the edits of `entry` on `model`.

    The direction "auto" is resolved on `before`, the model on which `entry` was originally made.
    """
    try:
        edits = [
            directed_edit for edit in entry.edits for directed_edit in iterate_directed_edits(edit, before)
        ]
        return propose(model, edits, original)
    except InputError as error:
        raise InputError(f"Edit {entry.id} “{entry.summary}” depends on it; revert that first.") from error


def _has_same_effect(versions: Sequence[Term | None]) -> bool:
    """Return whether two runs of an edit set the same cells to the same scores.

    `versions` holds one term before and after the first run, then before and after the second.
    """
    terms = [term for term in versions if term is not None]
    if len(terms) < len(versions):
        return [term is None for term in versions[:2]] == [term is None for term in versions[2:]]
    old_before, old_after, new_before, new_after = align_scores(terms)
    changed_cells = (old_before != old_after) | (new_before != new_after)
    return np.array_equal(old_after[changed_cells], new_after[changed_cells])


def is_same_term(first: Term | None, second: Term | None) -> bool:
    """Return whether the terms have the same axes, scores and edited cells, or are both None."""
    if first is None or second is None:
        return first is second
    return (
        first.axes == second.axes
        and np.array_equal(first.scores, second.scores)
        and np.array_equal(np.asarray(first.edited), np.asarray(second.edited))
    )


def compute_change(model: Model, target: Model) -> Change:
    """Compute the change that converts `model` to `target`, which must not duplicate a display name."""
    validate_titles(model.features, target.features)
    names = {feature.name for feature in target.features}
    is_intercept_changed = not np.array_equal(model.intercept, target.intercept)
    declaration = get_offset_declaration(target)
    return Change(
        put_terms=tuple(
            (index, term)
            for index, term in enumerate(target.terms)
            if not is_same_term(term, model.find_term(term.features))
        ),
        put_features=tuple(
            (feature_index, feature)
            for feature_index, feature in enumerate(target.features)
            if feature not in model.features
        ),
        removed_terms=tuple(term.features for term in model.terms if target.find_term(term.features) is None),
        removed_features=tuple(feature.name for feature in model.features if feature.name not in names),
        intercept=target.intercept if is_intercept_changed else None,
        bag_intercepts=target.bag_intercepts if is_intercept_changed else None,
        offset_declaration=None if declaration == get_offset_declaration(model) else declaration,
        outcome_names=None if target.outcome_names == model.outcome_names else target.outcome_names,
    )

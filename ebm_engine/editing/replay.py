"""Replay of a review's edits, in the features' units, on a retrained model with different bins."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing import edits as kinds
from ebm_engine.editing.changes import Change, apply_change, build_patches
from ebm_engine.editing.class_complement import mirror_edit
from ebm_engine.editing.dependencies import reads_intercept, reads_terms
from ebm_engine.editing.directions import iterate_directed_edits
from ebm_engine.editing.edits import Edit, TermEdit
from ebm_engine.editing.feature_descriptions import translate_descriptions
from ebm_engine.editing.history import Entry, get_current_time, iterate_entry_models, list_changed_terms
from ebm_engine.editing.label_matching import has_opposite_class_order, match_labels
from ebm_engine.editing.provenance import REPLAY_MARKER, compute_origin, get_first_date, match_entries
from ebm_engine.editing.resolution import resolve_edit
from ebm_engine.editing.restore import propose_in_history
from ebm_engine.editing.revert import find_reverted_ids, get_revert_targets, is_pure_revert
from ebm_engine.editing.selection import Region
from ebm_engine.editing.spellings import translate_spellings
from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model import Axis, CategoricalAxis, ClassLabel, Model, Term
from ebm_engine.model.columns import format_label
from ebm_engine.model.rebinning import refine_term

type ReplayStatus = Literal[
    "applied",
    "applied in part",
    "already applied",
    "not needed",
    "reverted",
    "reverted since",
    "no longer applies",
]
#: The statuses of the edits that need another review.
UNRESOLVED_STATUSES: tuple[ReplayStatus, ...] = ("applied in part", "reverted since", "no longer applies")

# Any other kind of edit holds numbers that were fitted to the earlier model.
_REPLAYABLE_EDIT_TYPES = (
    TermEdit,
    kinds.MonotonizeFeature,
    kinds.Purify,
    kinds.Centre,
    kinds.RemoveTerm,
    kinds.RemoveFeature,
    kinds.TreatMissingAs,
    kinds.DeclareOffset,
    kinds.Describe,
    kinds.NameOutcome,
    kinds.DescribeFeatures,
    kinds.AddSpellings,
)
_UNLOGGED_EDITS_MESSAGE = (
    "The new model's term has edits that its history does not list, and may already contain this one; "
    "replay onto the unedited model, or onto an export with its history."
)
_EARLIER_RESULT_MESSAGE = "This is the result of an earlier replay; it was not tried again."


class EntryResult(NamedTuple):
    """The result of replaying one entry of the source review."""

    entry: Entry
    status: ReplayStatus
    #: Messages: why the entry, or a part of it, was skipped, and what to check if it was applied.
    remarks: tuple[str, ...] = ()


class Replay(NamedTuple):
    """The result of replaying a history on a retrained model."""

    model: Model
    #: The new entries, which lead from the retrained model to `model`. Authors and reasons are kept.
    entries: tuple[Entry, ...]
    #: One result per source entry, oldest first, except for entries that contain only reverts. These are followed by
    #: one result per active entry of the target whose source entry was undone.
    outcomes: tuple[EntryResult, ...]
    #: Whether the two models list their two classes in opposite orders, so that every sign was inverted.
    is_mirrored: bool

    @property
    def left_out(self) -> list[EntryResult]:
        """The results of the edits that need another review."""
        return [outcome for outcome in self.outcomes if outcome.status in UNRESOLVED_STATUSES]


class ReplayTarget(NamedTuple):
    """The retrained model, with the history that it already has."""

    model: Model
    original: Model
    entries: Sequence[Entry] = ()
    #: The status and remarks of each source entry that an earlier replay onto `model` skipped, by the entry's origin.
    left_out: Mapping[str, tuple[ReplayStatus, tuple[str, ...]]] = {}


def _find_edit_terms(edit: Edit, model: Model) -> tuple[Term, ...]:
    """Find the terms of `model` that a replayable `edit` applies to."""
    if (key := getattr(edit, "term", None)) is None:
        return model.get_feature_terms(getattr(edit, "feature", ""))
    term = model.find_term(key)
    return () if term is None else (term,)


def _find_edit_axis(edit: Edit, model: Model, feature: str) -> Axis:
    """Find the axis of `feature` in the lowest-order term that `edit` applies to."""
    # A file's edits are not validated against its changes, so `feature` may be invalid.
    terms = [term for term in _find_edit_terms(edit, model) if feature in term.features]
    if not terms:
        raise InputError(f"It selects by '{feature}', which its term does not read.")
    return min(terms, key=lambda term: len(term.axes)).get_axis(feature)


def _match_categories(labels: Sequence[str], old_axis: Axis, new_axis: Axis) -> tuple[list[str], list[str]]:
    """Translate the category `labels` of `old_axis` to `new_axis`, and return `(matched_labels, absent_labels)`.

    `labels` is first expanded to every label in the same bins of `old_axis`. `matched_labels` holds labels of
    `new_axis`, and `absent_labels` holds the labels of `old_axis` that have no match.
    """
    if not (isinstance(old_axis, CategoricalAxis) and isinstance(new_axis, CategoricalAxis)):
        raise InputError(f"'{old_axis.feature}' is a number, and has no categories.")
    selected_bins = {old_axis.find_bin(label) for label in labels}
    requested_labels = [
        label for label, bin_index in old_axis.bin_by_label.items() if bin_index in selected_bins
    ]
    matches = match_labels(old_axis.bin_by_label, new_axis.bin_by_label)
    return [matches[label] for label in requested_labels if label in matches], [
        label for label in requested_labels if label not in matches
    ]


def _validate_axis_types(feature: str, old_axis: Axis, new_axis: Axis) -> None:
    if type(old_axis) is not type(new_axis):
        old_kind, new_kind = (
            "a category" if isinstance(axis, CategoricalAxis) else "a number" for axis in (old_axis, new_axis)
        )
        raise InputError(f"'{feature}' was {old_kind}, and in the new model it is {new_kind}.")


def _translate_region(region: Region, old_axis: Axis, new_axis: Axis, omissions: list[str]) -> Region:
    """Return `region` with the labels of `new_axis`, and append a message to `omissions` for absent labels."""
    if region.bounds or (region.values and region.categories is not None):
        _validate_axis_types(region.feature, old_axis, new_axis)
    if not region.values or region.categories is None:
        return region
    matched_labels, absent_labels = _match_categories(region.categories, old_axis, new_axis)
    if absent_labels:
        message = f"In the new model, '{region.feature}' has no category {format_list(absent_labels)}."
        if not (matched_labels or region.missing or region.unseen):
            raise InputError(message)
        omissions.append(message)
    assert isinstance(new_axis, CategoricalAxis)
    if extra_labels := {
        other for label in matched_labels for other in new_axis.slots[new_axis.find_bin(label) - 1]
    } - set(matched_labels):
        raise InputError(f"In the new model, the edit would also change {format_list(sorted(extra_labels))}.")
    return replace(region, categories=tuple(matched_labels) or None, values=bool(matched_labels))


def _translate_edit(edit: Edit, old_model: Model, new_model: Model, omissions: list[str]) -> Edit:
    """Return `edit` with the labels of `new_model`, and append a message to `omissions` for each dropped part."""
    if isinstance(edit, kinds.NameOutcome):
        if old_model.class_names != new_model.class_names:
            raise InputError("The new model has other class labels; name them again.")
        return edit
    if isinstance(edit, kinds.DeclareOffset):
        if (edit.is_required, edit.exposure_name) != (new_model.needs_init_score, new_model.exposure_name):
            raise InputError("It states how the earlier model was trained; confirm it for the new one.")
        return edit
    if isinstance(edit, kinds.DescribeFeatures):
        return translate_descriptions(edit, new_model, omissions)
    if not _find_edit_terms(edit, new_model) and not isinstance(edit, kinds.Describe | kinds.RemoveFeature):
        key = getattr(edit, "term", None)
        subject = (
            f"the term '{old_model.format_term_title(key)}'" if key else f"'{getattr(edit, 'feature', '')}'"
        )
        raise InputError(f"The new model does not use {subject}.")

    def find_axes(feature: str) -> tuple[Axis, Axis]:
        return _find_edit_axis(edit, old_model, feature), _find_edit_axis(edit, new_model, feature)

    if isinstance(edit, TermEdit):
        edit = replace(
            edit,
            where=tuple(
                _translate_region(region, *find_axes(region.feature), omissions) for region in edit.where
            ),
        )
    elif isinstance(edit, kinds.MonotonizeFeature) and edit.where:
        edit = replace(edit, where=_translate_region(edit.where, *find_axes(edit.feature), omissions))
    elif isinstance(edit, kinds.TreatMissingAs):
        _validate_axis_types(edit.feature, *find_axes(edit.feature))
        if old_model.get_feature(edit.feature).kind != "continuous":
            matched_labels, _ = _match_categories([format_label(edit.value)], *find_axes(edit.feature))
            edit = replace(edit, value=matched_labels[0] if matched_labels else edit.value)
    elif isinstance(edit, kinds.AddSpellings):
        edit = replace(
            edit, spellings=translate_spellings(edit.feature, edit.spellings, old_model, new_model, omissions)
        )
    if isinstance(edit, TermEdit | kinds.MonotonizeFeature) and edit.class_label is not None:
        matches = match_labels(old_model.classes or (), new_model.classes or ())
        edit = replace(edit, class_label=matches.get(str(edit.class_label), edit.class_label))
    return edit


def _is_already_removed(edit: Edit, model: Model) -> bool:
    if isinstance(edit, kinds.RemoveFeature):
        return edit.feature not in {feature.name for feature in model.features}
    return isinstance(edit, kinds.RemoveTerm) and model.find_term(edit.term) is None


def _iterate_warnings(edits: Sequence[Edit], old_model: Model, new_model: Model) -> Iterator[str]:
    """Yield warnings about the replayed `edits`, which were made on `old_model` and applied to `new_model`.

    There is a warning if `new_model` has additional terms on the feature of an edited main effect, because those
    terms can counteract the edit. There is another if `edits` set a sequence of scores from `old_model`.
    """
    edited_terms = [edit.term for edit in edits if isinstance(edit, TermEdit | kinds.RemoveTerm)]
    for name in dict.fromkeys(key[0] for key in edited_terms if len(key) == 1):
        added_terms = [
            term.name
            for term in new_model.get_feature_terms(name)
            if old_model.find_term(term.features) is None
        ]
        if added_terms:
            yield f"The new model also reads '{name}' in {format_list(added_terms)}, which this edit leaves as it is."
    if _is_score_sequence(edits):
        yield "It sets the scores that the earlier model had; check how they join the rest of the new graph."


def _is_score_sequence(edits: Sequence[Edit]) -> bool:
    """Return whether `edits` are several `SetValue` edits of one term, as a step imported from GAM Changer is."""
    terms = {edit.term if isinstance(edit, kinds.SetValue) else None for edit in edits}
    return len(edits) > 1 and len(terms) == 1 and None not in terms


def _merge_changes(changes: Sequence[Change], before: Model, after: Model) -> list[Change]:
    """Merge `changes`, which all modify one term, into a single change from `before` to `after`.

    This saves space, because each separate change would store all the cuts inserted so far.
    """
    first, last = (model.get_term(changes[0].terms[0]) for model in (before, after))
    return [Change(build_patches(first, refine_term(before, first, last.axes), last.scores))]


class _ReplayStep(NamedTuple):
    outcome: EntryResult
    model: Model
    edits: tuple[Edit, ...] = ()
    changes: tuple[Change, ...] = ()
    summary: str = ""


def _replay_entry(
    entry: Entry, old_model: Model, start_model: Model, retrained: Model, is_mirrored: bool
) -> _ReplayStep:
    """Apply the edits of `entry`, which was made on `old_model`, to `start_model`."""
    model, edits, changes, descriptions, omissions = (
        start_model,
        list[Edit](),
        list[Change](),
        list[str](),
        list[str](),
    )
    initial_old_model = old_model
    for index, source_edit in enumerate(entry.edits):
        try:
            if not isinstance(source_edit, (*_REPLAYABLE_EDIT_TYPES, kinds.Revert)):
                raise InputError(
                    "Its numbers were worked out for the earlier model; do it again on the new one."
                )
            is_skipped = isinstance(source_edit, kinds.Revert) or _is_already_removed(source_edit, model)
            for directed_edit in () if is_skipped else iterate_directed_edits(source_edit, old_model):
                edit = _translate_edit(
                    mirror_edit(directed_edit) if is_mirrored else directed_edit, old_model, model, omissions
                )
                if not (change := resolve_edit(edit, model, retrained)).is_empty:
                    descriptions.append(edit.format_description(model))
                    model = apply_change(model, change)
                    edits.append(edit)
                    changes.append(change)
        except InputError as error:
            omissions.append(str(error))
        if len(entry.changes) == len(entry.edits):
            old_model = apply_change(old_model, entry.changes[index])
    messages = tuple(dict.fromkeys([*omissions, *_iterate_warnings(edits, initial_old_model, model)]))
    if not changes:
        return _ReplayStep(
            EntryResult(entry, "no longer applies" if omissions else "not needed", messages), model
        )
    source_summary = entry.summary.partition(REPLAY_MARKER)[0]
    summary = "; ".join(descriptions)
    if _is_score_sequence(edits):
        changes = _merge_changes(changes, start_model, model)
        summary = source_summary + " (with the signs turned)" * is_mirrored + " (in part)" * bool(omissions)
    summary += f"{REPLAY_MARKER}{get_first_date(entry)}]"
    outcome = EntryResult(entry, "applied in part" if omissions else "applied", messages)
    return _ReplayStep(outcome, model, tuple(edits), tuple(changes), summary)


def _revert_dependent_fits(
    step: _ReplayStep, model: Model, original: Model, entries: Sequence[Entry]
) -> _ReplayStep:
    """Return `step` extended to revert the fits in `entries` that depend on the cells that it restores.

    `model` is the model before `step`. A step without a `Restore` edit is returned unchanged.
    """
    if not any(isinstance(edit, kinds.Restore) for edit in step.edits):
        return step
    try:
        proposal = propose_in_history(model, step.edits, original, entries)
    except InputError as error:
        return _ReplayStep(EntryResult(step.outcome.entry, "no longer applies", (str(error),)), model)
    if not (fit_ids := get_revert_targets(proposal)):
        return step
    messages = (
        f"It also reverts the new model's dependent fit, edit {fit_id}; run it again." for fit_id in fit_ids
    )
    outcome = step.outcome._replace(remarks=(*step.outcome.remarks, *messages))
    summary = f"{proposal.summary}{REPLAY_MARKER}{get_first_date(outcome.entry)}]"
    return _ReplayStep(outcome, proposal.result, proposal.edits, proposal.changes, summary)


def _depends_on_entries(entry: Entry, other_entries: Sequence[Entry]) -> bool:
    """Return whether the result of `entry` can depend on a term or intercept that one of `other_entries` changes."""
    changes = [change for other in other_entries for change in other.changes]
    terms = set(map(frozenset, list_changed_terms(changes)))
    is_intercept_changed = any(change.intercept is not None for change in changes)
    return any(
        reads_terms(edit, terms) or (is_intercept_changed and reads_intercept(edit)) for edit in entry.edits
    )


def _should_retry_entry(
    entry: Entry, status: ReplayStatus, copies: Mapping[int, Entry], reverted_entries: Sequence[Entry]
) -> bool:
    """Return whether to retry `entry`, which an earlier replay skipped with `status`.

    An entry is retried if its status is "no longer applies", or if it is "not needed" and the entry depends on one of
    the target's `reverted_entries`. `copies` maps source entry ids to their active copies in the target. An entry is
    never retried if it depends on the copy of a later entry, because that would change the order of the edits.
    """
    is_outdated = status == "no longer applies" or (
        status == "not needed" and _depends_on_entries(entry, reverted_entries)
    )
    later_copies = [copy for entry_id, copy in copies.items() if entry_id > entry.id]
    return is_outdated and not _depends_on_entries(entry, later_copies)


def _describe_undone_copies(
    target_entries: Sequence[Entry], undone_origins: Collection[str]
) -> list[EntryResult]:
    """Return an outcome for each of the active `target_entries` whose source entry was undone."""
    inactive_ids = find_reverted_ids(target_entries)
    message = "It was undone, but the new model still has it as edit {}; revert it there too."
    return [
        EntryResult(copy, "reverted since", (message.format(copy.id),))
        for copy in target_entries
        if copy.id not in inactive_ids and compute_origin(copy) in undone_origins
    ]


def _describe_existing_copy(
    entry: Entry, is_reverted: bool, copy: Entry, is_copy_reverted: bool
) -> EntryResult:
    """Build the replay result for the source `entry`, which the target's history already contains as `copy`.

    `is_reverted` refers to `entry` in the source history, and `is_copy_reverted` to `copy` in the target history.
    """
    if is_copy_reverted:
        return EntryResult(
            entry, "reverted", (f"The new model had it as edit {copy.id}, which was reverted.",)
        )
    if is_reverted:
        message = f"The new model still has it as edit {copy.id}; revert it there too."
        return EntryResult(entry, "reverted since", (message,))
    return EntryResult(entry, "already applied", (f"The new model has it as edit {copy.id}.",))


def _find_unlogged_terms(source_original: Model, target_original: Model) -> set[frozenset[str]]:
    """Return the feature sets of the terms in `target_original` that were edited before its history begins.

    These terms may already contain the edits to replay. A term with the same scores as in `source_original` is
    excluded.
    """
    return {
        term.feature_set
        for term in target_original.terms
        if term.edited is not None and term.edited.any()
        if (source := source_original.find_term(term.features)) is None
        or not np.array_equal(source.scores, term.scores)
    }


def replay_entries(
    original: Model,
    entries: Sequence[Entry],
    retrained: Model | ReplayTarget,
    positive_class: ClassLabel | None = None,
    undone_origins: Collection[str] = (),
) -> Replay:
    """Replay `entries`, the history of `original`, on `retrained`.

    Each operation is recomputed on the new scores, over the same range or categories. A `Restore` restores the
    unedited scores of `retrained`.

    Reverted edits and edits that were already replayed on `retrained` are skipped. Recalibrations and refits are also
    skipped, because they were fitted to the source model.

    See `has_opposite_class_order` for `positive_class`. `undone_origins` holds the origins (see `compute_origin`) of
    the source entries that were undone, and so are missing from `entries`.
    """
    target = retrained if isinstance(retrained, ReplayTarget) else ReplayTarget(retrained, retrained)
    is_mirrored, source_reverted_ids = (
        has_opposite_class_order(original, target.model, positive_class),
        find_reverted_ids(entries),
    )
    target_reverted_ids = find_reverted_ids(target.entries)
    # Match active entries first, because a copy written by version 1 always comes from an entry that was active.
    copies = match_entries(sorted(entries, key=lambda entry: entry.id in source_reverted_ids), target.entries)
    unlogged_terms = _find_unlogged_terms(original, target.original)
    model, new_entries, outcomes = target.model, list[Entry](), list[EntryResult]()
    last_id = target.entries[-1].id if target.entries else 0
    reverted_entries = [entry for entry in target.entries if entry.id in target_reverted_ids]
    active_copies = {
        entry_id: copy for entry_id, copy in copies.items() if copy.id not in target_reverted_ids
    }
    for entry, old_model, _ in iterate_entry_models(original, entries):
        if is_pure_revert(entry):
            continue
        origin, copy = compute_origin(entry), copies.get(entry.id)
        is_active = entry.id not in source_reverted_ids and not (copy and copy.id in target_reverted_ids)
        status, messages = target.left_out.get(origin, (None, ()))
        if is_active and status and not _should_retry_entry(entry, status, active_copies, reverted_entries):
            outcomes.append(EntryResult(entry, status, (*messages, _EARLIER_RESULT_MESSAGE)))
        elif copy:
            outcomes.append(
                _describe_existing_copy(
                    entry, entry.id in source_reverted_ids, copy, copy.id in target_reverted_ids
                )
            )
        elif not is_active:
            outcomes.append(EntryResult(entry, "reverted"))
        elif unlogged_terms.intersection(map(frozenset, list_changed_terms(entry.changes))):
            outcomes.append(EntryResult(entry, "no longer applies", (_UNLOGGED_EDITS_MESSAGE,)))
        else:
            step = _replay_entry(entry, old_model, model, target.original, is_mirrored)
            step = _revert_dependent_fits(step, model, target.original, (*target.entries, *new_entries))
            outcome, model, edits, changes, summary = step
            outcomes.append(outcome)
            if changes:
                parent = last_id + len(new_entries)
                new_entries.append(
                    Entry(
                        parent + 1,
                        parent,
                        summary,
                        entry.reason,
                        entry.author,
                        get_current_time(),
                        edits,
                        changes,
                        origin,
                    )
                )
    outcomes += _describe_undone_copies(target.entries, undone_origins)
    return Replay(model, tuple(new_entries), tuple(outcomes), is_mirrored)

"""Replay of one document's edits and expectations on the document of a retrained model."""

from typing import NamedTuple

from msgspec.structs import replace

from ebm_engine.editing.history import list_changed_terms
from ebm_engine.editing.label_matching import match_labels
from ebm_engine.editing.provenance import compute_origin
from ebm_engine.editing.replay import EntryResult, Replay, ReplayTarget, replay_entries
from ebm_engine.errors import InputError
from ebm_engine.evaluation.comments import list_missing_comment_notes
from ebm_engine.evaluation.findings import Finding, find_contradiction
from ebm_engine.evaluation.notes import (
    Expected,
    LeftOut,
    get_left_out_notes,
    is_expectation_checkable,
    standing,
)
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.redaction.history import redact_replayed_history
from ebm_engine.model import ClassLabel, Model


class CarryOverResult(NamedTuple):
    """The result of `carry_over`.

    Attributes
    ----------
    document : Document
        The retrained model with the replayed edits as its history, ready to export or to open as a review.
    replay : Replay
        The status of each edit. `replay.left_out` lists the edits that were not applied and need review.
    contradictions : list of Finding
        The expectations of the earlier review that the resulting model violates.
    """

    #: The retrained model with the replayed edits as its history, ready to export or to open as a review.
    document: Document
    #: The status of each edit. `replay.left_out` lists the edits that need review.
    replay: Replay
    #: The expectations of the earlier review that the resulting model violates.
    contradictions: list[Finding]


def _remap_expectation_class(
    note: Expected, old_model: Model, new_model: Model, is_mirrored: bool
) -> Expected:
    """Return `note` with its class label from `old_model` replaced by the corresponding class of `new_model`.

    `is_mirrored` is true if two binary classifiers have their classes in opposite order. For a binary classifier, the
    label None denotes the second class.
    """
    label, classes = note.expectation.class_label, [str(name) for name in old_model.classes or ()]
    if len(classes) == 2 and new_model.classes:
        is_second = label is None or str(label) == classes[1]
        label = None if is_second != is_mirrored else new_model.classes[0]
    elif label is not None:
        label = match_labels(classes, new_model.classes or ()).get(str(label), label)
    return replace(note, expectation=replace(note.expectation, class_label=label))


def _build_left_out_note(entry_result: EntryResult) -> LeftOut:
    entry = entry_result.entry
    return LeftOut(
        author=entry.author,
        time=entry.time,
        origin=compute_origin(entry),
        summary=entry.summary,
        reason=entry.reason,
        status=entry_result.status,
        remarks=entry_result.remarks,
        features=tuple(dict.fromkeys(name for key in list_changed_terms(entry.changes) for name in key)),
    )


def _collect_left_out_notes(edited: Document, retrained: Document, result: Replay) -> list[LeftOut]:
    """Return the `LeftOut` notes to add to `retrained`, which record edits that were not applied.

    They cover the edits that the replay `result` skipped, those that an earlier replay onto `edited` skipped, and
    previously skipped edits that have since been undone in `edited`. Notes that `retrained` already has are omitted.
    """
    existing_notes = [note for note in retrained.notes if isinstance(note, LeftOut)]
    applied_origins = set(map(compute_origin, retrained.entries))
    known_origins = applied_origins | {note.origin for note in existing_notes}
    inherited_notes = [
        note
        if note.is_inherited
        else replace(note, is_inherited=True, remarks=("An earlier replay left it out.", *note.remarks))
        for note in get_left_out_notes(edited.notes, edited.entries)
        if note.origin not in known_origins
    ]
    known_statuses = {note.origin: note.status for note in existing_notes if not note.is_inherited}
    new_notes = (_build_left_out_note(outcome) for outcome in result.outcomes if outcome.status != "applied")
    undone_notes = [
        replace(note, status="reverted", remarks=("It was undone in the earlier review.",))
        for note in get_left_out_notes(existing_notes, retrained.entries)
        if note.origin in edited.undone_origins
        and note.origin not in applied_origins
        and note.status != "reverted"
    ]
    return (
        inherited_notes
        + undone_notes
        + [
            note
            for note in new_notes
            if note.origin not in applied_origins and known_statuses.get(note.origin) != note.status
        ]
    )


def carry_over(
    edited: Document, retrained: Document, positive_class: ClassLabel | None = None
) -> CarryOverResult:
    """Replay the edits of one document on a retrained model, and copy the expectations and comments.

    The operation is idempotent. Each edit that is not applied is recorded in a note. Review statuses,
    dismissals and sign-offs apply to the earlier model only, and are not copied.

    Parameters
    ----------
    edited : Document
        The earlier model with its verified history.
    retrained : Document
        The new model. The replayed edits follow any that it already has.
    positive_class : str, int, float or bool, optional
        Required only if an `InputError` asks for it, because the two models have different class labels.

    Returns
    -------
    CarryOverResult
        The new `document`, the status of each edit in `replay`, and the violated expectations in `contradictions`.

    Raises
    ------
    InputError
        If `edited` has no verified history.
    """
    if not (edited.entries or edited.undone_origins):
        cause = "a history that does not lead to its model" if edited.unverified else "no history of edits"
        raise InputError(f"The edited model's file has {cause}; export the review with its history.")
    unapplied_statuses = {
        note.origin: (note.status, note.remarks)
        for note in get_left_out_notes(retrained.notes, retrained.entries)
        if note.status != "reverted" and not note.is_inherited
    }
    target = ReplayTarget(retrained.model, retrained.original, retrained.entries, unapplied_statuses)
    result = replay_entries(edited.original, edited.entries, target, positive_class, edited.undone_origins)
    model = result.model
    expectation_notes = (
        _remap_expectation_class(note, edited.model, model, result.is_mirrored)
        for note in standing(edited.notes, edited.model).expectation_notes
    )
    notes = (
        *(
            note
            for note in expectation_notes
            if is_expectation_checkable(note.expectation, model) and note not in retrained.notes
        ),
        *retrained.notes,
        *list_missing_comment_notes(edited.notes, retrained.notes),
        *_collect_left_out_notes(edited, retrained, result),
    )
    findings = (find_contradiction(model, expectation) for expectation in standing(notes, model).expectations)
    document = replace(retrained, model=model, entries=retrained.entries + result.entries, notes=notes)
    return CarryOverResult(
        redact_replayed_history(document, edited.original),
        result,
        [finding for finding in findings if finding],
    )

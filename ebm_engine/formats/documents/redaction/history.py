"""Redaction of identifying features that a review removed, for every export and report.

The stored review is never redacted, so a removal can still be undone there.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing import edits as edit_types
from ebm_engine.editing.changes import Change, apply_change
from ebm_engine.editing.history import Entry, list_changed_terms
from ebm_engine.editing.provenance import compute_origin
from ebm_engine.editing.resolution import resolve_edit
from ebm_engine.evaluation import notes as note_types
from ebm_engine.evaluation.comments import erase_withdrawn_text
from ebm_engine.formats.documents.redaction import raw_json
from ebm_engine.formats.documents.redaction.free_text import REDACTED, ValueRedactor
from ebm_engine.formatting import format_list
from ebm_engine.model import Feature, Model, Term
from ebm_engine.parsing.identifiers import find_removed_identifiers
lazy from ebm_engine.formats.documents.document import Document

#: Edits whose fields name features but hold none of their values.
_VALUE_FREE_EDITS = (edit_types.RemoveFeature, edit_types.RemoveTerm, edit_types.Purify, edit_types.Describe)
_NOTE_TEXT_FIELDS = ("text", "message", "reason", "statement")


def _has_stored_values(model: Model, name: str) -> bool:
    feature = model.get_feature(name)
    return bool(model.get_feature_terms(name) or feature.bounds or feature.extras or feature.spellings)


class Redaction:
    """A redactor that removes from `document` the values of identifying features that a model no longer uses."""

    def __init__(self, document: Document, source: Model | None = None) -> None:
        """Find the identifying features to redact from `document`, and register their values.

        By default, these are the identifying features of `document.original` that `document.model` does not use. If
        `source` is given, they are instead those of `source` that `document.original` does not use. In both cases,
        unused identifying features in `document.unverified` are included.
        """
        self._document, self._redactor = document, ValueRedactor()
        earlier, later = (
            (document.original, document.model) if source is None else (source, document.original)
        )
        self._names: set[str] = set()
        for name, kind in find_removed_identifiers(earlier, later).items():
            if _has_stored_values(earlier, name):
                self._names.add(name)
                self._redactor.add_feature(earlier, name, kind)
        for history in document.unverified:
            self._names.update(
                raw_json.register_unverified_identifiers(history, document.model, self._redactor)
            )

    def is_redacted(self, features: Iterable[str]) -> bool:
        """Return whether any of `features` is redacted."""
        return not self._names.isdisjoint(features)

    def _filter_terms(self, terms: Iterable[Term]) -> tuple[Term, ...]:
        return tuple(term for term in terms if not self.is_redacted(term.features))

    def _redact_feature(self, feature: Feature) -> Feature:
        if feature.name not in self._names:
            return feature
        return Feature(feature.name, feature.kind, display_name=feature.display_name, unit=feature.unit)

    def _redact_params(self, params: dict[str, Any] | None) -> dict[str, Any] | None:
        """Return the training `params` with None for each `feature_types` item that lists redacted levels or cuts."""
        if params is None or not isinstance(types := params.get("feature_types"), list | dict):
            return params

        def redact_type(value: Any) -> Any:
            return (
                value
                if isinstance(value, str) or raw_json.redact_json(value, self._redactor) == value
                else None
            )

        if isinstance(types, list):
            return params | {"feature_types": list(map(redact_type, types))}
        return params | {"feature_types": {name: redact_type(value) for name, value in types.items()}}

    def _redact_model(self, model: Model) -> Model:
        """Return `model` without the terms and stored values of the redacted features.

        As in a `RemoveFeature` edit, the weighted mean of each removed term is added to the intercept.
        """
        for name in sorted(self._names):
            if model.get_feature_terms(name):
                removal = resolve_edit(edit_types.RemoveFeature(feature=name), model)
                model = apply_change(model, replace(removal, removed_features=()))
        return replace(model, features=tuple(map(self._redact_feature, model.features)))

    def _redact_metadata(self, model: Model) -> Model:
        extras = {part: raw_json.redact_json(keys, self._redactor) for part, keys in model.extras.items()}
        return replace(model, params=self._redact_params(model.params), extras=extras)

    def _redact_change(self, change: Change, before: Model, after: Model) -> Change:
        """Return `change` without the terms and values of the redacted features.

        `before` and `after` are the redacted models before and after `change`. The result transforms `before` into
        `after`.
        """
        put_terms = [
            (after.terms.index(after.get_term(term.features)), term)
            for term in self._filter_terms(term for _, term in change.put_terms)
        ]
        intercept_changed = not np.array_equal(before.intercept, after.intercept)
        return Change(
            patches=tuple(patch for patch in change.patches if not self.is_redacted(patch.term)),
            put_terms=tuple(sorted(put_terms, key=lambda item: item[0])),
            put_features=tuple(
                (index, self._redact_feature(feature)) for index, feature in change.put_features
            ),
            removed_terms=tuple(key for key in change.removed_terms if not self.is_redacted(key)),
            removed_features=change.removed_features,
            intercept=after.intercept if intercept_changed else None,
            bag_intercepts=after.bag_intercepts if intercept_changed else None,
            offset_declaration=change.offset_declaration,
            outcome_names=change.outcome_names,
        )

    def _iterate_entries_with_redacted_changes(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        model = self._document.original
        before = self._redact_model(model)
        for entry in entries:
            changes = []
            for change in entry.changes:
                model = apply_change(model, change)
                after = self._redact_model(model)
                changes.append(self._redact_change(change, before, after))
                before = after
            yield replace(entry, changes=tuple(changes))

    def _has_redacted_values(self, edit: edit_types.Edit) -> bool:
        features = [*(getattr(edit, "term", None) or ()), getattr(edit, "feature", "")]
        return self.is_redacted(features) and not isinstance(edit, _VALUE_FREE_EDITS)

    def _redact_entry(self, entry: Entry, summaries: dict[int, str]) -> Entry:
        """Return `entry` with its edits, summary and reason redacted.

        `summaries` maps the id of each earlier entry to its redacted summary, because a revert quotes that summary.
        """
        summary, edits = entry.summary, list[edit_types.Edit]()
        for edit in entry.edits:
            if isinstance(edit, edit_types.Revert):
                quoted_summary = summaries.get(edit.entry, edit.summary)
                summary = summary.replace(edit.summary, quoted_summary)
                edits.append(replace(edit, summary=quoted_summary))
            elif isinstance(edit, edit_types.Refit):
                refitted, added = self._filter_terms(edit.refitted), self._filter_terms(edit.added)
                edits.append(replace(edit, refitted=refitted, added=added))
            elif isinstance(edit, edit_types.DescribeFeatures):
                descriptions = tuple(
                    replace(item, labels=None, reference_range=None) if item.feature in self._names else item
                    for item in edit.descriptions
                )
                edits.append(replace(edit, descriptions=descriptions))
            elif not self._has_redacted_values(edit):
                edits.append(edit)
        keys = list_changed_terms(entry.changes)
        # An entry imported from GAM Changer may have results but no edits.
        if len(edits) < len(entry.edits) or (not edits and any(map(self.is_redacted, keys))):
            subjects = [*map(self._document.original.format_term_title, keys)] or sorted(self._names)
            summary = f"Edit {format_list(subjects)}: {REDACTED}"
        # `compute_origin` depends on the edits. Store the origin if any edit is dropped, so that a replay still
        # recognises the entry.
        origin = entry.origin if len(edits) == len(entry.edits) else compute_origin(entry)
        reason = self._redactor.redact_text(entry.reason)
        return replace(entry, summary=summary, reason=reason, edits=tuple(edits), origin=origin)

    def _redact_note(self, note: note_types.Note) -> note_types.Note:
        texts = {
            key: self._redactor.redact_text(getattr(note, key))
            for key in _NOTE_TEXT_FIELDS
            if hasattr(note, key)
        }
        note = replace(note, **texts)
        if isinstance(note, note_types.LeftOut) and self.is_redacted(note.features):
            return replace(note, summary=f"Edit {format_list(note.features)}: {REDACTED}", remarks=())
        if isinstance(note, note_types.Dismissed | note_types.Reopened):
            # A finding's id ends in its location, and its message quotes rounded or shortened values.
            prefix, _, location = note.finding.rpartition("|")
            names = [name for name in sorted(self._names) if f"|{name}|" in note.finding]
            if names and not note.finding.startswith("identifier|"):
                note = replace(
                    note, finding=f"{prefix.partition('|')[0]}|{'|'.join(names)}|{REDACTED * bool(location)}"
                )
                if isinstance(note, note_types.Dismissed):
                    return replace(note, message=f"A finding on {format_list(names)}: {REDACTED}")
        return note

    def redact_descriptions(self) -> Document:
        """Return the document with its edits, notes, notices, unverified history and unknown keys redacted.

        Its models and the stored changes of its entries are not modified.
        """
        document = self._document
        if not self._names:
            return document
        entries, summaries = [], dict[int, str]()
        for entry in document.entries:
            entries.append(self._redact_entry(entry, summaries))
            summaries[entry.id] = entries[-1].summary
        notices = [text for text in document.notices if not any(f"'{name}'" in text for name in self._names)]
        return replace(
            document,
            entries=tuple(entries),
            notes=tuple(map(self._redact_note, document.notes)),
            notices=tuple(map(self._redactor.redact_text, notices)),
            unverified=tuple(
                raw_json.redact_unverified_history(history, self._redactor) for history in document.unverified
            ),
            extras={
                key: raw_json.redact_raw_json(raw, self._redactor) for key, raw in document.extras.items()
            },
        )

    def redact_all(self) -> Document:
        """Return the document without any value of the redacted features."""
        document = self.redact_descriptions()
        if not self._names:
            return document
        notices = document.notices
        if document.entries and (names := sorted(filter(document.original.get_feature_terms, self._names))):
            notices += (
                f"The identifying values of {format_list(names, len(names))} were redacted on export: the original "
                "model in this history lacks their terms. The current model's predictions are unaffected.",
            )
        return replace(
            document,
            model=self._redact_metadata(self._redact_model(document.model)),
            original=self._redact_metadata(self._redact_model(document.original)),
            entries=tuple(self._iterate_entries_with_redacted_changes(document.entries)),
            notices=notices,
        )


def redact_document(document: Document) -> Document:
    """Return `document` without the values of identifying features that its current model does not read.

    The text of withdrawn comments is erased too. The history still leads to the same current model. `document` itself
    is returned if nothing is redacted.
    """
    if (notes := erase_withdrawn_text(document.notes)) is not document.notes:
        document = replace(document, notes=notes)
    return Redaction(document).redact_all()


def redact_replayed_history(document: Document, source: Model) -> Document:
    """Redact the descriptions in `document`, whose history was replayed from the model `source`.

    The redacted values are those of the identifying features of `source` that `document.original` does not use.
    """
    return Redaction(document, source).redact_descriptions()

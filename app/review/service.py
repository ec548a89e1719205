"""The service that creates, loads, edits and deletes reviews."""

import io
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from threading import Lock

import msgspec
import platformdirs
from cachetools import LRUCache
from msgspec.structs import replace

from app.jobs import JobManager
from app.review.activity import encode_event_data
from app.review.cache import FunctionCache
from app.review.dataset_files import DatasetFile
from app.review.dataset_records import ClassSettings, ReviewSettings, append_record, has_training_role
from app.review.datasets import DatasetCache
from app.review.downloads import PendingDownloads
from app.review.snapshot import Review
from app.review.undo import Transition, plan_redo, plan_undo
from app.review.uploads import Upload, read_upload
from app.storage.records import Actor, Draft, EventKind, ReviewRow, StoredDataset
from app.storage.store import Store
from ebm_engine.editing import Edit
from ebm_engine.editing.directions import iterate_directed_edits
from ebm_engine.editing.history import Entry, Proposal, entry_for
from ebm_engine.editing.restore import propose_in_history
from ebm_engine.editing.revert import propose_revert
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import DEFAULT_THRESHOLD, Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.outcome_choice import replace_positive_class
from ebm_engine.evaluation.notes import Note, encode_note, validate_note
from ebm_engine.formats.documents import json_arrays
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model import Model
from ebm_engine.model.descriptions import describe_prediction_target

_REVIEW_CACHE_SIZE = 6
_PREVIEW_CACHE_SIZE = 16


def _propose_resolved_edits(
    model: Model, edits: tuple[Edit, ...], original: Model, entries: tuple[Entry, ...]
) -> Proposal:
    """Build the proposal that applies `edits` to `model`.

    An edit whose direction is automatic is first replaced by edits with an explicit direction, so that the history
    records the direction that was used.
    """
    resolved_edits = [
        resolved_edit for edit in edits for resolved_edit in iterate_directed_edits(edit, model)
    ]
    return propose_in_history(model, resolved_edits, original, entries)


def strip_history(document: Document) -> Document:
    return replace(document, model=document.original, entries=(), notes=())


class ReviewService:
    """The use cases for the reviews in one store, with caches of their snapshots and datasets."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.datasets = DatasetCache(store)
        self.downloads = PendingDownloads()
        self.jobs = JobManager(store)
        self.draft_table_cache = FunctionCache()
        self._lock = Lock()
        self._snapshots: LRUCache[str, Review] = LRUCache(_REVIEW_CACHE_SIZE)

    @classmethod
    def open_directory(cls, data_directory: Path | None) -> ReviewService:
        """Return a service for `data_directory`, or for the user's default data directory if it is None."""
        return cls(Store(data_directory or platformdirs.user_data_path("ebm-workbench", appauthor=False)))

    @property
    def data_directory(self) -> Path:
        return self.store.data_directory

    @property
    def scratch_directory(self) -> Path:
        return self.store.files.scratch_directory

    def create_temporary_directory(self) -> AbstractContextManager[Path]:
        return self.store.create_temporary_directory()

    def get_access_token(self) -> str:
        return self.store.get_access_token()

    def list_reviews(self) -> list[ReviewRow]:
        return self.store.list_reviews()

    def list_drafts(self) -> list[Draft]:
        return self.store.list_drafts()

    def save_draft(self, draft_id: str, settings: bytes) -> None:
        self.store.save_draft(draft_id, settings)

    def list_unreferenced_files(self) -> list[Path]:
        files = self.store.files
        return [files.directory / digest for digest in sorted(files.list_unreferenced_digests())]

    def find_revision(self, review_id: str, request_id: str) -> int | None:
        """Return the revision that the request `request_id` created, or None if it was not recorded."""
        return self.store.find_revision(review_id, request_id)

    def create_review(self, files: Mapping[str, Path], actor: Actor, name: str = "") -> str:
        """Create a review from a model file and any number of tables, and return its id.

        Nothing is stored unless all files are readable.
        """
        upload = read_upload(files)
        return self.create_review_from_upload(upload._replace(name=name or upload.name), actor)

    def create_review_from_upload(self, upload: Upload, actor: Actor) -> str:
        document, records = upload.document, tuple[StoredDataset, ...]()
        dataset_files = [dataset_file.bind_exposure(document.model) for dataset_file in upload.datasets]
        for dataset_file in dataset_files:
            records = append_record(
                records, dataset_file.name, dataset_file.role, dataset_file.dataset.binding
            )
        binding = dataset_files[0].dataset.binding if dataset_files else None
        classes = upload.settings.classes
        if classes is None and binding:
            is_default = document.model.is_classifier and binding.threshold == DEFAULT_THRESHOLD
            classes = replace(ClassSettings.from_binding(binding), is_threshold_proposed=is_default)
        if classes and dataset_files:
            classes = classes.update_proposal(min(dataset_files, key=has_training_role).dataset)
        base_document = strip_history(document)
        review_id = self.store.create_review(
            upload.name,
            describe_prediction_target(document.model, binding.target if binding else None),
            io.BytesIO(encode_document(base_document)),
            {entry.id: json_arrays.encode_json(entry) for entry in document.entries},
            [encode_note(note) for note in document.notes],
            actor,
            [dataset_file.path for dataset_file in dataset_files],
            msgspec.json.encode(records),
            msgspec.json.encode(replace(upload.settings, classes=classes)),
        )
        review = self._load_new_events(Review(self.store.get_review_row(review_id), base_document, {}, ()))
        self.datasets.synchronize_review(
            review, {record.id: file.dataset for record, file in zip(records, dataset_files, strict=True)}
        )
        return review_id

    def load_review(self, review_id: str) -> Review:
        """Return a snapshot of the review at its latest revision."""
        row = self.store.get_review_row(review_id)
        with self._lock:
            cached = self._snapshots.get(review_id)
        if cached is None:
            return self._load_new_events(
                Review(row, load_document(self.store.get_verified_path(row.model_file)), {}, ())
            )
        if cached.revision >= row.revision:
            return cached
        return self._load_new_events(replace(cached, row=row, cached_models=cached.select_retained_models()))

    def _load_new_events(self, review: Review) -> Review:
        """Load the entries and events that `review` lacks up to `review.revision`, and cache the new snapshot."""
        encoded_entries = self.store.list_entries(review.id, after_id=max(review.entries_by_id, default=0))
        entries = {
            entry.id: entry for entry in (json_arrays.decode_json(data, Entry) for data in encoded_entries)
        }
        events = self.store.list_events(review.id, after_revision=len(review.events))[
            : review.revision - len(review.events)
        ]
        review = replace(
            review, entries_by_id=review.entries_by_id | entries, events=(*review.events, *events)
        )
        with self._lock:
            self._snapshots[review.id] = review
        return review

    def preview_edits(self, review: Review, edits: Sequence[Edit]) -> Proposal:
        return review.function_cache(
            _propose_resolved_edits,
            review.model,
            tuple(edits),
            review.original,
            review.entries,
            max_size=_PREVIEW_CACHE_SIZE,
        )

    def preview_revert(self, review: Review, entry_id: int) -> Proposal:
        return review.function_cache(propose_revert, review.original, review.entries, entry_id)

    def apply_proposal(self, review: Review, proposal: Proposal, reason: str, actor: Actor) -> None:
        """Append `proposal`, which was previewed against `review`, to the history."""
        if proposal.is_empty:
            raise InputError("This would change nothing, so there is nothing to apply.")
        entry = entry_for(proposal, review.next_entry_id, review.row.head, actor.author, reason.strip())
        self._append_entry(review, entry, proposal.result, "edit", entry.id, actor)

    def _append_entry(
        self, review: Review, entry: Entry, result: Model, kind: EventKind, affected_id: int, actor: Actor
    ) -> None:
        """Append `entry` to the history of `review`, and record an event of `kind`.

        `affected_id` is the id of the entry that the event applies, undoes or redoes. `result` is the model after
        `entry`.
        """
        self.store.record_event(
            review.row._replace(head=entry.id, tip=entry.id),
            kind,
            actor,
            data=encode_event_data(actor, affected_id, entry.id),
            entry=json_arrays.encode_json(entry),
        )
        # Cache the previewed model object: predictions are cached by model identity, so they are reused.
        review.cached_models[entry.id] = result

    def undo_last_edit(self, review: Review, actor: Actor) -> Entry:
        """Undo the last edit of `actor`, and return the entry that was undone."""
        return self._record_transition(review, plan_undo(review, actor), "undo", actor)

    def redo_last_edit(self, review: Review, actor: Actor) -> Entry:
        """Redo the edit that `actor` undid last, and return the entry that was redone."""
        return self._record_transition(review, plan_redo(review, actor), "redo", actor)

    def _record_transition(
        self, review: Review, transition: Transition, kind: EventKind, actor: Actor
    ) -> Entry:
        entry, target, reason, origin = transition
        if isinstance(target, Proposal):
            appended_entry = entry_for(target, review.next_entry_id, review.row.head, actor.author, reason)
            self._append_entry(
                review,
                replace(appended_entry, origin=origin or appended_entry.origin),
                target.result,
                kind,
                entry.id,
                actor,
            )
        else:
            self.store.record_event(
                review.row._replace(head=target), kind, actor, data=encode_event_data(actor, entry.id)
            )
        return entry

    def acknowledge_reverts(self, review: Review, actor: Actor) -> None:
        """Record that `actor` has read which of their edits were reverted."""
        self.store.record_event(review.row, "acknowledge", actor, data=encode_event_data(actor))

    def rename_review(self, review: Review, name: str, actor: Actor) -> None:
        if not name.strip():
            raise InputError("A review needs a name.")
        self.store.record_event(review.row._replace(name=name.strip()), "rename", actor)

    def write_datasets(
        self,
        review: Review,
        records: Sequence[StoredDataset],
        actor: Actor,
        new_files: Mapping[str, DatasetFile] = frozendict(),
    ) -> None:
        """Store `records` as the datasets of `review`. `new_files` holds the added tables, by dataset id."""
        parsed_datasets = {dataset_id: file.dataset for dataset_id, file in new_files.items()}
        classes = self._update_proposal(review, review.class_settings, records, parsed_datasets)
        settings = replace(review.settings, classes=classes)
        row = review.row._replace(
            datasets=msgspec.json.encode(records), settings=msgspec.json.encode(settings)
        )
        self.store.record_event(row, "bind", actor, tables=[file.path for file in new_files.values()])
        self._refresh_caches(review.id, parsed_datasets)

    def _update_proposal(
        self,
        review: Review,
        classes: ClassSettings,
        records: Sequence[StoredDataset],
        parsed_datasets: Mapping[str, Dataset],
    ) -> ClassSettings:
        """Propose the threshold of `classes` again if the default dataset of `records` is newly parsed or cached."""
        if (record := min(records, key=has_training_role, default=None)) is None:
            return classes
        cached = self.datasets.find_score_cache(review, record.id)
        return classes.update_proposal(parsed_datasets.get(record.id, cached.table if cached else None))

    def update_binding(
        self, review: Review, binding: Binding, actor: Actor, dataset_id: str | None = None
    ) -> None:
        """Store `binding` for the dataset `dataset_id`, or for the default dataset if `dataset_id` is None."""
        self.update_bindings(review, {review.get_dataset(dataset_id).id: binding}, actor)

    def update_bindings(self, review: Review, bindings: Mapping[str, Binding], actor: Actor) -> None:
        """Store `bindings`, which are keyed by dataset id.

        The threshold, positive class and adverse class of the last binding become those of the review. A changed
        threshold is no longer a proposal.
        """
        row, parsed_datasets = review.row, {}
        for dataset_id, binding in bindings.items():
            stored_binding = review.get_dataset(dataset_id).convert_to_stored_binding(binding)
            # Bind before writing, so that a `binding` that does not match the table is never stored.
            parsed_datasets[dataset_id] = self.datasets.bind_dataset(review, dataset_id, binding)
            records = row.replace_record(dataset_id, binding=msgspec.to_builtins(stored_binding))
            previous = review.get_dataset(dataset_id).binding
            if binding.positive_class is not None:
                previous = replace_positive_class(review.original, previous, binding.positive_class)
            is_proposed = previous.is_threshold_proposed and previous.threshold == binding.threshold
            classes = replace(ClassSettings.from_binding(binding), is_threshold_proposed=is_proposed)
            settings = replace(
                review.settings, classes=self._update_proposal(review, classes, records, parsed_datasets)
            )
            row = row._replace(datasets=msgspec.json.encode(records), settings=msgspec.json.encode(settings))
        self.store.record_event(row, "bind", actor)
        self._refresh_caches(review.id, parsed_datasets)

    def update_class_settings(self, review: Review, classes: ClassSettings, actor: Actor) -> None:
        self._write_settings(review, replace(review.settings, classes=classes), actor)
        self._refresh_caches(review.id, {})

    def save_subgroup(self, review: Review, name: str, text: str | None, actor: Actor) -> None:
        """Store the conditions `text` as the subgroup `name`, or delete that subgroup if `text` is None."""
        texts = review.saved_subgroups | {name: text}
        subgroups = {key: value for key, value in texts.items() if value is not None}
        self._write_settings(review, replace(review.settings, subgroups=subgroups), actor)

    def _write_settings(self, review: Review, settings: ReviewSettings, actor: Actor) -> None:
        self.store.record_event(review.row._replace(settings=msgspec.json.encode(settings)), "bind", actor)

    def _refresh_caches(self, review_id: str, parsed_datasets: dict[str, Dataset]) -> None:
        review = self.load_review(review_id)
        self.datasets.synchronize_review(review, parsed_datasets)
        review.function_cache.clear_results()

    def add_note(self, review: Review, note: Note, actor: Actor) -> None:
        validate_note(note, review.model)
        self.store.record_event(review.row, "note", actor, data=encode_note(note))

    def delete_review(self, review_id: str) -> None:
        """Delete the review or draft `review_id`, and the stored files that only it references."""
        self.draft_table_cache.clear_results()
        self.jobs.discard_jobs(review_id)
        self.store.delete_review(review_id)
        self.datasets.evict_review(review_id)
        with self._lock:
            self._snapshots.pop(review_id, None)

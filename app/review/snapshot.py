"""An immutable snapshot of a review at one revision."""

from functools import cached_property

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from app.review.activity import ActivityLog
from app.review.cache import FunctionCache
from app.review.dataset_records import ClassSettings, ReviewDataset, ReviewSettings, has_training_role
from app.storage.records import Event, ReviewRow
from ebm_engine.editing.history import Entry, apply_entries
from ebm_engine.editing.provenance import compute_origin
from ebm_engine.editing.revert import find_reverting_entries
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.threshold_proposal import propose_threshold
from ebm_engine.evaluation.notes import LeftOut, Note, ReviewState, decode_note, get_left_out_notes, standing
from ebm_engine.formats.documents.document import Document
from ebm_engine.model import Model

_RECENT_MODEL_CACHE_SIZE = 20
_CHECKPOINT_INTERVAL = 50


class Review(Struct, frozen=True, eq=False, dict=True):
    row: ReviewRow
    #: The uploaded document without its history.
    base_document: Document
    #: All entries, including undone ones.
    entries_by_id: dict[int, Entry]
    events: tuple[Event, ...]
    #: Models by the id of the entry that produced them, so that undo never replays a long history.
    cached_models: dict[int, Model] = {}
    #: Shared by all snapshots of a review, and freed with them.
    function_cache: FunctionCache = msgspec.field(default_factory=FunctionCache)

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def revision(self) -> int:
        return self.row.revision

    @property
    def original(self) -> Model:
        return self.base_document.original

    @property
    def next_entry_id(self) -> int:
        return max(self.entries_by_id, default=0) + 1

    @cached_property
    def settings(self) -> ReviewSettings:
        return msgspec.json.decode(self.row.settings, type=ReviewSettings)

    @property
    def saved_subgroups(self) -> dict[str, str]:
        return self.settings.subgroups

    @property
    def class_settings(self) -> ClassSettings:
        """The review's threshold, positive class and adverse class, or the model's defaults if they were never set."""
        classes = self.original.class_names
        if self.settings.classes or not classes:
            return self.settings.classes or ClassSettings()
        threshold = self.function_cache(propose_threshold, self.original)
        return ClassSettings(classes[-1], threshold, is_threshold_proposed=True)

    @cached_property
    def datasets(self) -> tuple[ReviewDataset, ...]:
        datasets = [
            ReviewDataset.from_record(record, self.class_settings) for record in self.row.dataset_records
        ]
        # Tables are bound to the original model, which lacks an offset that an edit declared.
        if datasets and self.model.needs_init_score and not self.original.needs_init_score:
            datasets = [dataset.require_offset(self.model.exposure_name) for dataset in datasets]
        return tuple(dataset.link_parts(datasets) for dataset in datasets)

    @property
    def default_dataset(self) -> ReviewDataset | None:
        """The dataset that is displayed first: the first one that is not for training, if there is one."""
        return min(self.datasets, key=has_training_role, default=None)

    @property
    def training_dataset(self) -> ReviewDataset | None:
        return next((dataset for dataset in self.datasets if dataset.role == "training"), None)

    def find_dataset(self, dataset_id: str | None) -> ReviewDataset | None:
        """Return the dataset `dataset_id`, or None if there is none. The id None selects `default_dataset`."""
        if dataset_id is None:
            return self.default_dataset
        return next((dataset for dataset in self.datasets if dataset.id == dataset_id), None)

    def get_dataset(self, dataset_id: str | None) -> ReviewDataset:
        """Return the result of `find_dataset`, and raise InputError instead of returning None."""
        if (dataset := self.find_dataset(dataset_id)) is None:
            raise InputError("This dataset has been removed." if dataset_id else "This review has no table.")
        return dataset

    @property
    def binding(self) -> Binding | None:
        """The binding of `default_dataset`."""
        return self.default_dataset.binding if self.default_dataset else None

    @property
    def training_binding(self) -> Binding | None:
        return self.training_dataset.binding if self.training_dataset else None

    @cached_property
    def class_binding(self) -> Binding | None:
        """A binding with the review's class settings; None if it has no dataset and they were never set."""
        if self.datasets or self.settings.classes is None:
            return self.binding
        return self.class_settings.apply_to_binding(Binding(columns={}))

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        return tuple(decode_note(event.data) for event in self.events if event.kind == "note" and event.data)

    @cached_property
    def state(self) -> ReviewState:
        """The state that the review's notes define for the current model, such as expectations and dismissals."""
        return standing(self.notes, self.model)

    @cached_property
    def left_out_edits(self) -> list[LeftOut]:
        """The edits that a replay onto this model did not apply in full."""
        return get_left_out_notes(self.notes, self.entries)

    @property
    def document(self) -> Document:
        """The document to export. It contains no dataset rows."""
        undone_origins = {
            *self.base_document.undone_origins,
            *map(compute_origin, self.entries_by_id.values()),
        }
        undone_origins.difference_update(map(compute_origin, self.entries))
        return replace(
            self.base_document,
            model=self.model,
            entries=self.entries,
            notes=self.notes,
            undone_origins=tuple(sorted(undone_origins)),
        )

    def get_ancestor_entries(self, entry_id: int) -> tuple[Entry, ...]:
        """Return the entry `entry_id` and its ancestors, oldest first."""
        ancestors = []
        while entry_id:
            ancestors.append(self.entries_by_id[entry_id])
            entry_id = ancestors[-1].parent
        return tuple(reversed(ancestors))

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        """The active entries: the head and its ancestors, oldest first."""
        return self.get_ancestor_entries(self.row.head)

    @cached_property
    def reverters(self) -> dict[int, Entry]:
        """A mapping from the id of each reverted entry to the entry that reverts it."""
        return find_reverting_entries(self.entries)

    @cached_property
    def activity(self) -> ActivityLog:
        return ActivityLog(self.events, self.entries_by_id)

    @cached_property
    def redoable_entry(self) -> Entry | None:
        """The undone entry whose parent is the head, regardless of its author."""
        return next(
            (entry for entry in self.get_ancestor_entries(self.row.tip) if entry.parent == self.row.head),
            None,
        )

    @cached_property
    def model(self) -> Model:
        return self.reconstruct_model(self.row.head)

    def reconstruct_model(self, entry_id: int) -> Model:
        """Return the model that results from the entry `entry_id`, or the original model if `entry_id` is 0.

        The stored changes of the entries are applied to the model of the nearest ancestor in `cached_models`.
        """
        uncached_entries = []
        while entry_id and entry_id not in self.cached_models:
            uncached_entries.append(self.entries_by_id[entry_id])
            entry_id = uncached_entries[-1].parent
        model = self.cached_models[entry_id] if entry_id else self.original
        for distance, entry in reversed(list(enumerate(uncached_entries))):
            model = apply_entries(model, [entry])
            if distance < _RECENT_MODEL_CACHE_SIZE or entry.id % _CHECKPOINT_INTERVAL == 0:
                self.cached_models[entry.id] = model
        return model

    def select_retained_models(self) -> dict[int, Model]:
        """Return the subset of `cached_models` that the next snapshot keeps.

        A model is kept if its entry id is a multiple of `_CHECKPOINT_INTERVAL`, or is near the head or
        `next_entry_id`. Both ids are checked because they can be far apart after an undo.
        """
        reference_ids = self.row.head, self.next_entry_id
        return {
            entry_id: model
            for entry_id, model in self.cached_models.copy().items()
            if min(abs(entry_id - reference_id) for reference_id in reference_ids) <= _RECENT_MODEL_CACHE_SIZE
            or entry_id % _CHECKPOINT_INTERVAL == 0
        }

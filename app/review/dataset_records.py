"""The datasets and settings of a review, and their conversion from and to the records of the store."""

import secrets
from collections.abc import Collection, Sequence
from itertools import count
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from app.review.dataset_files import DatasetFile
from app.storage.records import DatasetRole, StoredDataset
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.sampling_inference import is_question_open
from ebm_engine.evaluation.datasets.threshold_proposal import propose_threshold


class ClassSettings(Struct, frozen=True):
    """The fields of `Binding` that belong to a review, and are therefore the same for all its datasets."""

    positive_class: str | None = None
    threshold: float | None = None
    adverse_class: str | None = None
    is_threshold_proposed: bool = False

    @classmethod
    def from_binding(cls, binding: Binding) -> ClassSettings:
        return cls(
            binding.positive_class, binding.threshold, binding.adverse_class, binding.is_threshold_proposed
        )

    def update_proposal(self, dataset: Dataset | None) -> ClassSettings:
        """Return a copy with a threshold proposed from `dataset`, unless it is None or the threshold is decided."""
        if dataset is None or not self.is_threshold_proposed:
            return self
        return replace(self, threshold=propose_threshold(dataset.model, self.positive_class, dataset))

    def apply_to_binding(self, binding: Binding) -> Binding:
        fields: dict[str, Any] = asdict(self)
        return replace(binding, **fields)


class ReviewSettings(Struct, frozen=True, omit_defaults=True):
    """The settings of a review that are stored but never exported."""

    #: None until the review has had a dataset or the user has chosen a value.
    classes: ClassSettings | None = None
    #: The text of the conditions of each saved subgroup, by name.
    subgroups: dict[str, str] = {}


class ReviewDataset(Struct, frozen=True):
    """A named table of a review."""

    id: str
    name: str
    role: DatasetRole
    #: `stored_binding` with the review's class settings, the dataset's name as `table_name`, and the values that
    #: follow from its role, from its parts and from a declared offset.
    binding: Binding
    #: Its `table_name` is the name of the uploaded file.
    stored_binding: Binding

    @classmethod
    def from_record(cls, record: StoredDataset, classes: ClassSettings) -> ReviewDataset:
        stored_binding = msgspec.convert(record.binding, Binding)
        binding = replace(
            classes.apply_to_binding(stored_binding),
            table_name=record.name,
            used_for_fitting=record.role == "training" or stored_binding.used_for_fitting,
        )
        if record.role == "monitoring":
            binding = replace(binding, has_optional_outcomes=True, target_candidates=())
        return cls(record.id, record.name, record.role, binding, stored_binding)

    def link_parts(self, datasets: Sequence[ReviewDataset]) -> ReviewDataset:
        """Return a copy that counts as fitted wherever one of `datasets` that was split from its table does."""
        parts = [
            other.binding for other in datasets if self.binding.table_hash in other.binding.source_hashes
        ]
        binding = replace(
            self.binding,
            part_hashes=tuple(part.table_hash for part in parts),
            used_for_fitting=any(part.used_for_fitting for part in parts) or self.binding.used_for_fitting,
        )
        return replace(self, binding=binding)

    def require_offset(self, exposure_name: str) -> ReviewDataset:
        """Return a copy that has no outcomes until its exposure or offset column is chosen or declined."""
        if not is_question_open(self.binding, "offset"):
            return self
        return replace(self, binding=replace(self.binding, declared_offset=exposure_name))

    def convert_to_stored_binding(self, binding: Binding) -> Binding:
        """Return `binding`, a changed copy of `self.binding`, without the values that the review derives."""
        is_derived = self.role == "training" or binding.used_for_fitting == self.binding.used_for_fitting
        if self.role == "monitoring" and binding.target is None:
            binding = replace(binding, target_candidates=self.stored_binding.target_candidates)
        return replace(
            binding,
            table_name=self.stored_binding.table_name,
            used_for_fitting=(self.stored_binding if is_derived else binding).used_for_fitting,
            part_hashes=(),
            declared_offset=None,
            has_optional_outcomes=False,
        )


def has_training_role(dataset: ReviewDataset | StoredDataset | DatasetFile) -> bool:
    """Return the sort key by which the first dataset that is not for training is the default."""
    return dataset.role == "training"


def make_unique_name(name: str, used_names: Collection[str]) -> str:
    """Return `name`, with a number appended if it is in `used_names`."""
    candidates = (name if number == 1 else f"{name} ({number})" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in used_names)


def append_record(
    records: Sequence[StoredDataset], name: str, role: DatasetRole, binding: Binding
) -> tuple[StoredDataset, ...]:
    """Return `records` followed by a new record with a random id and a unique name."""
    name = make_unique_name(name or binding.table_name or "Table", [record.name for record in records])
    record = StoredDataset(secrets.token_hex(4), name, role, binding.table_hash, msgspec.to_builtins(binding))
    return assign_role((*records, record), record.id, role)


def assign_role(
    records: Sequence[StoredDataset], dataset_id: str, role: DatasetRole
) -> tuple[StoredDataset, ...]:
    """Return `records` with `role` given to `dataset_id`.

    A review has at most one training dataset, so the previous one becomes a validation dataset.
    """
    return tuple(
        replace(record, role=role)
        if record.id == dataset_id
        else replace(record, role="validation")
        if record.role == role == "training"
        else record
        for record in records
    )

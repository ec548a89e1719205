"""The record types that the store reads and writes."""

from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.errors import InputError

type EventKind = Literal["open", "edit", "undo", "redo", "bind", "note", "rename", "acknowledge"]
type DatasetRole = Literal["training", "validation", "monitoring"]


class StaleRevisionError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "This review was changed elsewhere a moment ago, so your step was not taken. "
            "The page now shows the latest version: check it, then try again."
        )


class StoredDataset(Struct, frozen=True):
    id: str
    name: str
    role: DatasetRole
    #: The digest of the table's file.
    table_file: str
    #: The fields of the table's `Binding`.
    binding: dict[str, Any]


def decode_datasets(data: bytes) -> tuple[StoredDataset, ...]:
    return msgspec.json.decode(data, type=tuple[StoredDataset, ...])


class ReviewRow(NamedTuple):
    id: str
    name: str
    description: str
    updated: str
    #: The number of events. A write succeeds only against the current revision.
    revision: int
    #: `head` is the id of the last active entry, and `tip` is the id of the last entry that Redo can reach. The id 0
    #: stands for the original model, before any entry.
    head: int
    tip: int
    model_file: str
    #: A JSON array of `StoredDataset`.
    datasets: bytes = b"[]"
    #: A JSON object with the review's threshold, classes and saved subgroups.
    settings: bytes = b"{}"

    @property
    def dataset_records(self) -> tuple[StoredDataset, ...]:
        return decode_datasets(self.datasets)

    @property
    def table_files(self) -> set[str]:
        """The digests of the files of the review's datasets."""
        return {record.table_file for record in self.dataset_records}

    def replace_record(self, dataset_id: str, **changes: Any) -> tuple[StoredDataset, ...]:
        """Return `dataset_records` with `changes` applied to the fields of the record `dataset_id`."""
        return tuple(
            replace(record, **changes) if record.id == dataset_id else record
            for record in self.dataset_records
        )


class Draft(NamedTuple):
    """An uploaded table on which no model has been trained yet."""

    id: str
    name: str
    table_file: str
    settings: bytes | None = None


class Actor(NamedTuple):
    author: str
    #: An idempotency key, so that a request that is retried after a lost response takes effect once.
    request: str | None = None
    #: Identifies the user across name changes; empty if the name alone identifies the user.
    browser_id: str = ""
    #: Whether `author` was entered by the user, and so identifies them in other browsers too.
    has_chosen_name: bool = False


class Event(NamedTuple):
    revision: int
    kind: EventKind
    author: str
    time: str
    data: bytes | None

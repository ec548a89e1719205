"""Use cases that add, replace, split, rename and remove the datasets of a review."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from app.review.dataset_files import DatasetFile, read_dataset_file, require_all_features, split_dataset
from app.review.dataset_records import append_record, assign_role, make_unique_name
from app.review.service import ReviewService
from app.review.snapshot import Review
from app.review.uploads import has_table_suffix
from app.storage.records import Actor, DatasetRole
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.inheritance import inherit_all_choices, list_lost_choices
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.datasets.usage import find_fitted_entries, is_fitted_to_table
from ebm_engine.file_io import compute_digest
from ebm_engine.formatting import format_count

_MAX_NAME_LENGTH = 80
_MAX_LISTED_CHOICES = 6


class UploadResult(NamedTuple):
    dataset_id: str
    #: A message for the user, or "".
    message: str = ""


def read_additional_file(review: Review, name: str, path: Path) -> DatasetFile:
    """Read the table at `path`, and bind it with the applicable choices of the datasets of `review`."""
    dataset_file = read_dataset_file(review.original, name, path)
    return dataset_file.inherit_choices([dataset.binding for dataset in review.datasets])


def add_datasets(
    service: ReviewService,
    review: Review,
    dataset_files: Sequence[DatasetFile],
    actor: Actor,
    removed_id: str | None = None,
) -> list[str]:
    """Add `dataset_files` to `review` and return their ids. The same event removes the dataset `removed_id`."""
    records = tuple(record for record in review.row.dataset_records if record.id != removed_id)
    new_files = {}
    for dataset_file in (file.bind_exposure(review.model) for file in dataset_files):
        records = append_record(records, dataset_file.name, dataset_file.role, dataset_file.dataset.binding)
        new_files[records[-1].id] = dataset_file
    service.write_datasets(review, records, actor, new_files)
    return list(new_files)


def _repair_stored_file(service: ReviewService, path: Path) -> None:
    with path.open("rb") as file:
        service.store.repair_file(file)


def add_uploaded_tables(
    service: ReviewService, review: Review, files: Mapping[str, Path], role: DatasetRole, actor: Actor
) -> UploadResult:
    """Add each of `files`, which maps file names to paths, to `review` as a dataset with `role`.

    A file that is already a dataset is not added again; its stored copy is repaired, and it gets the training role if
    `role` is "training". Nothing is added unless all files are readable.
    """
    datasets_by_hash = {dataset.binding.table_hash: dataset for dataset in review.datasets}
    dataset_files, duplicate = [], None
    for name, path in files.items():
        if existing := datasets_by_hash.get(compute_digest(path)):
            _repair_stored_file(service, path)
            duplicate = existing
            continue
        dataset_files.append(read_additional_file(review, name, path)._replace(role=role))
        if role == "training":
            dataset = dataset_files[-1].dataset
            if dataset.binding.target is None and not dataset.binding.target_candidates:
                raise InputError(f"{name} has no column that could hold the outcome.")
            require_all_features(dataset)
    # Reload the review: it may have been edited during the read, and a dataset does not depend on edits.
    review = service.load_review(review.id)
    message = f"The review already has this file, as '{duplicate.name}'." if duplicate else ""
    if dataset_files:
        return UploadResult(add_datasets(service, review, dataset_files, actor)[0], message)
    if duplicate is None:
        raise InputError("Choose a table of cases.")
    if role == "training":
        set_dataset_role(service, review, duplicate.id, role, actor)
    return UploadResult(duplicate.id, message)


def replace_table(
    service: ReviewService, review: Review, dataset_id: str, name: str, path: Path, actor: Actor
) -> UploadResult:
    """Replace the table of the dataset `dataset_id` with the file at `path`, keeping every choice that applies.

    The message lists the choices that were lost. If the file is the dataset's table, its stored copy is repaired.
    """
    if compute_digest(path) == review.get_dataset(dataset_id).binding.table_hash:
        _repair_stored_file(service, path)
        return UploadResult(dataset_id)
    dataset_file = read_dataset_file(review.original, name, path)
    review = service.load_review(review.id)
    previous, parsed = review.get_dataset(dataset_id), dataset_file.dataset
    binding = inherit_all_choices(parsed.model, parsed.frame, parsed.binding, previous.stored_binding)
    dataset_file = dataset_file.apply_binding(binding)
    other_names = [dataset.name for dataset in review.datasets if dataset is not previous]
    is_named_after_file = previous.name == previous.stored_binding.table_name and has_table_suffix(
        previous.name
    )
    records = review.row.replace_record(
        dataset_id,
        name=make_unique_name(name, other_names) if is_named_after_file else previous.name,
        table_file=binding.table_hash,
        binding=msgspec.to_builtins(binding),
    )
    service.write_datasets(review, records, actor, {dataset_id: dataset_file})
    if not (lost_choices := list_lost_choices(previous.binding, binding)):
        return UploadResult(dataset_id, "The table is replaced, and its settings are kept.")
    listed_choices = lost_choices[:_MAX_LISTED_CHOICES]
    if unlisted_count := len(lost_choices) - len(listed_choices):
        listed_choices.append(f"and {format_count(unlisted_count, 'other')}")
    return UploadResult(dataset_id, f"The table is replaced. Not kept: {'; '.join(listed_choices)}.")


def split_by_column(
    service: ReviewService, review: Review, dataset_id: str, column: str, actor: Actor
) -> list[str]:
    """Replace the dataset `dataset_id` with one dataset per value of `column`, and return their ids.

    A training dataset is kept beside its parts, so that a refit still learns from all its rows.
    """
    source = review.get_dataset(dataset_id)
    is_training = source.role == "training"
    with service.create_temporary_directory() as directory:
        dataset = service.datasets.load_dataset(review, dataset_id)
        fitted_entries = find_fitted_entries(review.entries, ScoreCache(dataset))
        if not all(is_fitted_to_table(entry.edits, dataset.binding) for entry in fitted_entries):
            # Only the mean of all rows identifies this recalibration, so the parts must record it.
            dataset = replace(dataset, binding=replace(dataset.binding, used_for_fitting=True))
        parts = split_dataset(dataset, column, "validation" if is_training else source.role, directory)
        return add_datasets(service, review, parts, actor, None if is_training else dataset_id)


def rename_dataset(service: ReviewService, review: Review, dataset_id: str, name: str, actor: Actor) -> None:
    name = " ".join(name.split())
    if not 0 < len(name) <= _MAX_NAME_LENGTH:
        raise InputError(f"A dataset needs a name of 1 to {_MAX_NAME_LENGTH} characters.")
    if any(dataset.name == name and dataset.id != dataset_id for dataset in review.datasets):
        raise InputError(f"Another dataset is already named '{name}'.")
    service.write_datasets(
        review, review.row.replace_record(review.get_dataset(dataset_id).id, name=name), actor
    )


def set_dataset_role(
    service: ReviewService, review: Review, dataset_id: str, role: DatasetRole, actor: Actor
) -> None:
    records = assign_role(review.row.dataset_records, review.get_dataset(dataset_id).id, role)
    service.write_datasets(review, records, actor)


def remove_dataset(service: ReviewService, review: Review, dataset_id: str, actor: Actor) -> None:
    """Remove the dataset `dataset_id`, and delete its file unless another dataset, review or draft references it."""
    add_datasets(service, review, [], actor, review.get_dataset(dataset_id).id)

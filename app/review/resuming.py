"""Idempotent opening of a model file: a repeated command resumes its review and never replaces a dataset."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from app.review.dataset_changes import add_datasets
from app.review.dataset_files import DatasetFile, read_dataset_files
from app.review.service import ReviewService, strip_history
from app.review.snapshot import Review
from app.review.uploads import read_upload
from app.storage.records import Actor
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.file_io import compute_digest
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.formatting import format_list
from ebm_engine.model import Model

type BindingSelector = Callable[[Dataset], Binding]


class OpenedReview(NamedTuple):
    id: str
    #: A message for the user if a dataset was added or another review than the last one was resumed; otherwise None.
    notice: str | None = None


class TableArgument(NamedTuple):
    path: Path
    #: If empty, the dataset is named after the file.
    name: str = ""


def resume_or_create_review(
    service: ReviewService,
    model_path: Path,
    tables: Sequence[TableArgument],
    actor: Actor,
    select_binding: BindingSelector | None = None,
) -> OpenedReview:
    """Resume the review of the model file `model_path`, or create one if the file has not been opened before.

    Without `tables`, the most recently opened review is resumed. Otherwise the review that has the most of `tables` is
    resumed, the most recently opened one on a tie, and the other tables are added to it. `select_binding` adjusts the
    binding of each table. All input is validated before a review is written.
    """
    model_digest = compute_digest(model_path)
    review_ids = service.store.list_reviews_opened_from(model_digest)
    if review_ids:
        if not service.store.files.is_intact(service.store.get_review_row(review_ids[0]).model_file):
            service.store.repair_file(io.BytesIO(encode_document(strip_history(load_document(model_path)))))
        opened_review = _resume_with_tables(service, review_ids, tables, actor, select_binding)
    else:
        upload = read_upload({model_path.name: model_path})
        dataset_files = _read_tables(upload.document.original, tables, [], select_binding)
        upload = upload._replace(datasets=dataset_files or upload.datasets)
        opened_review = OpenedReview(service.create_review_from_upload(upload, actor))
    if review_ids[:1] != [opened_review.id]:
        service.store.record_origin(model_digest, opened_review.id)
    return opened_review


def _read_tables(
    model: Model,
    tables: Sequence[TableArgument],
    others: list[Binding],
    select_binding: BindingSelector | None,
) -> list[DatasetFile]:
    """Read `tables`, and bind each with the applicable choices of `others` and then with `select_binding`."""
    dataset_files = read_dataset_files(model, [(table.path.name, table.path) for table in tables])
    dataset_files = [
        dataset_file.inherit_choices(others)._replace(name=table.name)
        for dataset_file, table in zip(dataset_files, tables, strict=True)
    ]
    if select_binding is None:
        return dataset_files
    return [
        dataset_file.apply_binding(select_binding(dataset_file.dataset)) for dataset_file in dataset_files
    ]


def _list_table_hashes(review: Review) -> set[str]:
    """Return the hashes of the tables of `review`, and of the files from which they were split."""
    bindings = (dataset.binding for dataset in review.datasets)
    return {digest for binding in bindings for digest in (binding.table_hash, *binding.source_hashes)}


def _resume_with_tables(
    service: ReviewService,
    review_ids: list[str],
    tables: Sequence[TableArgument],
    actor: Actor,
    select_binding: BindingSelector | None,
) -> OpenedReview:
    """Resume the first review in `review_ids` that has the most of `tables`, and add the other tables to it."""
    if not tables:
        return OpenedReview(review_ids[0])
    tables_by_hash = {compute_digest(table.path): table for table in tables}
    reviews = [service.load_review(review_id) for review_id in review_ids]
    review = max(reviews, key=lambda candidate: len(_list_table_hashes(candidate) & tables_by_hash.keys()))
    new_tables = [
        table for digest, table in tables_by_hash.items() if digest not in _list_table_hashes(review)
    ]
    others = [dataset.binding for dataset in review.datasets]
    new_files = _read_tables(review.original, new_tables, others, select_binding)
    for table in tables:
        with table.path.open("rb") as file:
            service.store.repair_file(file)
    changed_bindings = {
        dataset.id: binding
        for dataset in review.datasets
        if select_binding is not None
        and tables_by_hash.keys() & {dataset.binding.table_hash, *dataset.binding.source_hashes}
        and (binding := select_binding(service.datasets.load_dataset(review, dataset.id))) != dataset.binding
    }
    if changed_bindings:
        service.update_bindings(service.load_review(review.id), changed_bindings, actor)
    notices = []
    if review is not reviews[0]:
        notices.append(
            f"Resumed '{review.name}', which has this data. Edits made in '{reviews[0].name}' stay there."
        )
    if new_files:
        add_datasets(service, service.load_review(review.id), new_files, actor)
    if new_files and others:
        names = format_list(table.name or table.path.name for table in new_tables)
        notices.append(f"Added {names} to the review '{review.name}', which keeps its other datasets.")
    return OpenedReview(review.id, " ".join(notices) or None)

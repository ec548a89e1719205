"""The job that trains a model on an uploaded table and creates a review of it."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
from msgspec.structs import replace

from app.jobs import Job, create_progress_callback
from app.review.dataset_files import DatasetFile, write_dataset_file
from app.review.service import ReviewService
from app.review.uploads import Upload, strip_table_suffix
from app.storage.records import Actor, Draft
from app.storage.store import Store
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.splitting import split_rows
from ebm_engine.formats.column_types import ColumnProposal, propose_columns
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.tables.reader import read_table
from ebm_engine.model import IndexArray
from ebm_engine.parsing.notation import (
    apply_decimal_separator,
    find_ambiguous_columns,
    get_decimal_separators,
)
from ebm_engine.parsing.training_data import parse_training_table
lazy from ebm_engine.recipes.pipeline import TrainingResult, train_recipe
lazy from ebm_engine.recipes.row_selection import select_recipe_rows
lazy from ebm_engine.recipes.specification import Recipe


class DraftTable(NamedTuple):
    frame: pd.DataFrame
    columns: list[ColumnProposal]
    #: Whether the user must choose a decimal separator for some column.
    has_ambiguous_numbers: bool


def create_draft(service: ReviewService, name: str, path: Path) -> str:
    if read_table(path).shape[1] < 2:
        raise InputError("A table to train on needs a column to predict and at least one to learn from.")
    return service.store.create_draft(name, path)


def find_draft(service: ReviewService, draft_id: str) -> Draft:
    draft = next((candidate for candidate in service.store.list_drafts() if candidate.id == draft_id), None)
    if draft is None:
        raise InputError(
            "This table is no longer waiting. If its training finished, its review is listed here."
        )
    return draft


def _build_draft_table(frame: pd.DataFrame) -> DraftTable:
    return DraftTable(frame, propose_columns(frame), bool(find_ambiguous_columns(frame)))


def _read_draft_table(store: Store, digest: str) -> DraftTable:
    return _build_draft_table(read_table(store.get_verified_path(digest)))


def _select_draft_rows(service: ReviewService, draft: Draft, where: tuple[str, str]) -> DraftTable:
    return _build_draft_table(select_recipe_rows(load_draft_table(service, draft).frame, where)[0])


def load_draft_table(
    service: ReviewService, draft: Draft, where: tuple[str, str] | None = None
) -> DraftTable:
    """Return the table of `draft`, or only its rows whose column `where[0]` has the value `where[1]`."""
    if where is None:
        return service.draft_table_cache(_read_draft_table, service.store, draft.table_file, max_size=1)
    return service.draft_table_cache(_select_draft_rows, service, draft, where, max_size=1)


def _split_draft_rows(service: ReviewService, draft: Draft, column: str) -> dict[str, IndexArray]:
    return split_rows(load_draft_table(service, draft).frame, column)


def split_draft_table(service: ReviewService, draft: Draft, column: str) -> dict[str, IndexArray]:
    """Return the row indices of each value of `column` in the table of `draft`."""
    return service.draft_table_cache(_split_draft_rows, service, draft, column, max_size=1)


def _format_dataset_name(column: str, value: str) -> str:
    return value if any(map(str.isalpha, value)) else f"{column} {value}"


def _write_split_datasets(
    frame: pd.DataFrame, recipe: Recipe, result: TrainingResult, name: str, directory: Path
) -> list[DatasetFile]:
    """Write the held-out rows and the training rows of `frame` to `directory`, as datasets named after `name`."""
    model = result.model
    # Store the numbers as they were parsed for training, because the training rows or the held-out rows alone
    # may not determine the decimal separator.
    numeric_columns = [feature.name for feature in model.features if feature.kind == "continuous"]
    numeric_columns += filter(
        None, (None if model.is_classifier else recipe.target, recipe.weight, recipe.exposure)
    )
    frame = frame.assign(**parse_training_table(frame, continuous=numeric_columns, only_named=True).frame)
    splits = {"held-out rows": result.held_out_rows, "training rows": result.training_rows}
    return [
        write_dataset_file(
            model,
            frame.iloc[row_indices],
            directory / split_name,
            replace(
                result.binding,
                table_name=f"{name} ({split_name})",
                used_for_fitting=row_indices is result.training_rows,
            ),
        )
        for split_name, row_indices in splits.items()
        if len(row_indices)
    ]


def _write_other_datasets(
    frame: pd.DataFrame, where: tuple[str, str], result: TrainingResult, directory: Path
) -> list[DatasetFile]:
    """Write a validation dataset to `directory` for each value of the column `where[0]` other than `where[1]`.

    The rows of `frame` are not converted, so that the match report can show each dataset's own codes and units.
    """
    column, training_value = where
    binding = replace(
        result.binding,
        used_for_fitting=False,
        unreadable_as_missing=False,
        decimal_separators=get_decimal_separators(frame) | result.binding.decimal_separators,
    )
    return [
        write_dataset_file(
            result.model,
            frame.iloc[row_indices],
            directory / str(index),
            replace(binding, table_name=_format_dataset_name(column, value)),
        )
        for index, (value, row_indices) in enumerate(split_rows(frame, column).items())
        if value != training_value
    ]


def start_training_job(service: ReviewService, draft: Draft, recipe: Recipe, actor: Actor) -> None:
    """Start a job that trains `recipe` on `draft`. The job's result is the id of the new review."""

    def run_training(job: Job) -> str:
        frame, proposals, _ = load_draft_table(service, draft, recipe.where)
        frame = apply_decimal_separator(frame, recipe.decimal_separator)
        result = train_recipe(
            frame,
            recipe,
            progress=create_progress_callback(job),
            cancel=job.cancel_event,
            proposals=proposals,
        )
        result = result._replace(binding=replace(result.binding, source_hashes=(draft.table_file,)))
        stem = strip_table_suffix(draft.name)
        name = stem if recipe.where is None else _format_dataset_name(*recipe.where)
        with service.store.create_temporary_directory() as directory:
            dataset_files = _write_split_datasets(frame, recipe, result, name, directory)
            if recipe.where is not None:
                all_rows = apply_decimal_separator(
                    load_draft_table(service, draft).frame, recipe.decimal_separator
                )
                dataset_files += _write_other_datasets(all_rows, recipe.where, result, directory)
            document = Document(result.model, result.model, notices=result.sentences[1:])
            review_id = service.create_review_from_upload(Upload(stem, document, dataset_files), actor)
        service.store.delete_review(draft.id)
        service.draft_table_cache.clear_results()
        return review_id

    service.jobs.start_job(draft.id, "training", run_training)

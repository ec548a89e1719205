"""Validation of a model on named table files or data frames."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.binding_inference import propose_binding, with_target
from ebm_engine.evaluation.datasets.dataset import Dataset, bind
from ebm_engine.evaluation.datasets.dataset_options import (
    DatasetOptions,
    apply_dataset_options,
    describe_open_questions,
    drop_absent_columns,
    reject_ambiguous_numbers,
    reject_pending_question,
    require_option_columns,
)
from ebm_engine.evaluation.datasets.mapping_file import read_mapping_file
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.datasets.splitting import split_rows
from ebm_engine.evaluation.validation.dataset_validation import ValidationSettings
from ebm_engine.evaluation.validation.limits import Limit, validate_limits
from ebm_engine.evaluation.validation.result import ValidationResult
from ebm_engine.evaluation.validation.workflow import name_dataset_in_errors, validate_datasets
from ebm_engine.file_io import compute_digest
from ebm_engine.formats.dataset_loading import TableInput, read_frame
from ebm_engine.formats.documents.document import Document
from ebm_engine.formatting import format_list
from ebm_engine.model import Model
from ebm_engine.model.exposure import copy_offset_declaration
from ebm_engine.parsing.headers import build_header_matcher
from ebm_engine.parsing.notation import Notation

type MappingPaths = Mapping[str, str | os.PathLike[str]]


class _TablePart(NamedTuple):
    """The rows of one dataset, which may be one site of a table."""

    table_name: str
    frame: pd.DataFrame
    #: The whole table, from which the outcome classes and number formats are inferred.
    table_frame: pd.DataFrame


class BoundTable(NamedTuple):
    dataset: Dataset
    #: The options with which `dataset` was read.
    options: DatasetOptions


def _compute_table_hash(table: TableInput) -> str:
    """Return the SHA-256 of `table` if it is a regular file, otherwise an empty string."""
    if isinstance(table, pd.DataFrame) or not Path(table).is_file():
        return ""
    return compute_digest(Path(table))


def _split_tables(frames: Mapping[str, pd.DataFrame], split: str | None) -> dict[str, _TablePart]:
    """Split each of `frames` that has the column `split` by its values, and return the parts by dataset name."""
    parts, is_split = list[tuple[str, _TablePart]](), False
    for name, frame in frames.items():
        if split is None or (column := build_header_matcher(frame.columns)(split)) is None:
            parts.append((name, _TablePart(name, frame, frame)))
            continue
        is_split = True
        for label, indices in split_rows(frame, column).items():
            part = _TablePart(name, frame.iloc[indices].reset_index(drop=True), frame)
            parts.append((label if len(frames) == 1 else f"{name}/{label}", part))
    if split is not None and not is_split:
        raise InputError(f"No table has the column '{split}' to split by.")
    if len(dict(parts)) < len(parts):
        raise InputError(f"Splitting by '{split}' gives two datasets the same name; rename a table.")
    return dict(parts)


def _infer_binding(model: Model, frame: pd.DataFrame, options: DatasetOptions) -> Binding:
    present_options = drop_absent_columns(frame, options)
    binding = apply_dataset_options(model, frame, propose_binding(model, frame), present_options)
    if model.used_features and not any(binding.columns.values()):
        names = format_list(feature.name for feature in model.used_features)
        raise InputError(f"The table has no column for any of the model's features: {names}.")
    if options.target is not None and present_options.target is None:
        # Without the requested column, only a declared outcome column is used, and none that is inferred.
        match_column = build_header_matcher(frame.columns)
        declared_names = (model.target_name, options.mapping_file and options.mapping_file.target)
        if binding.target is None or binding.target not in [
            match_column(name) for name in declared_names if name
        ]:
            binding = with_target(model, frame, binding, None)
    return binding


def _bind_part(model: Model, part: _TablePart, binding: Binding, options: DatasetOptions) -> Dataset:
    notation = None if part.frame is part.table_frame else Notation.from_frame(part.table_frame)
    dataset = bind(model, part.frame, binding, notation=notation)
    reject_ambiguous_numbers(dataset.report, options)
    reject_pending_question(dataset, options)
    require_option_columns(binding, options)
    return dataset


def _validate_names(
    frames: Mapping[str, pd.DataFrame],
    options: DatasetOptions,
    names: Sequence[str],
    requested_names: Sequence[str],
) -> None:
    """Raise InputError for a column of `options` that no table has, or one of `requested_names` not in `names`."""
    if unknown_names := [name for name in requested_names if name not in names]:
        raise InputError(
            f"There is no dataset {format_list(unknown_names)}; there are {format_list(names, 30)}."
        )
    matchers = [build_header_matcher(frame.columns) for frame in frames.values()]
    if absent_columns := [
        name for name in options.role_columns if not any(match(name) for match in matchers)
    ]:
        columns = dict.fromkeys(column for frame in frames.values() for column in frame.columns)
        raise InputError(
            f"No table has the column {format_list(absent_columns)}; the columns are {format_list(columns, 30)}."
        )


def bind_tables(
    document: Document,
    tables: Mapping[str, TableInput],
    options: DatasetOptions,
    reference: str | None = None,
    split: str | None = None,
    mapping_paths: MappingPaths | None = None,
    *,
    computes_hashes: bool = True,
) -> dict[str, BoundTable]:
    """Read `tables`, which are keyed by name, and bind each dataset to the original model of `document`.

    `reference` names the training dataset. `split` names a site column that divides each table into datasets.
    `mapping_paths` has mapping files by table or dataset name, which replace that of `options`.
    """
    model = copy_offset_declaration(document.original, document.model)
    own_options = {
        name: replace(options, mapping_file=read_mapping_file(path))
        for name, path in (mapping_paths or {}).items()
    }
    frames = {}
    for name, table in tables.items():
        with name_dataset_in_errors(name):
            frames[name] = read_frame(model, table, own_options.get(name, options))
    parts = _split_tables(frames, split)
    requested_names = [name for name in own_options if name not in tables]
    _validate_names(frames, options, list(parts), [*filter(None, [reference]), *requested_names])
    hashes = {name: _compute_table_hash(table) if computes_hashes else "" for name, table in tables.items()}
    bindings, bound_tables = dict[str, Binding](), {}
    for name, part in parts.items():
        # The sites of one table share a binding, unless one has its own mapping file.
        key = name if name in own_options else part.table_name
        part_options, table = own_options.get(key, options), tables[part.table_name]
        with name_dataset_in_errors(name):
            if key not in bindings:
                bindings[key] = _infer_binding(model, part.table_frame, part_options)
            binding = replace(
                bindings[key],
                table_hash=hashes[part.table_name],
                table_name=name if isinstance(table, pd.DataFrame) else Path(table).name,
                used_for_fitting=True if name == reference else None,
            )
            bound_tables[name] = BoundTable(_bind_part(model, part, binding, part_options), part_options)
    return bound_tables


def validate_tables(
    document: Document,
    tables: Mapping[str, TableInput],
    options: DatasetOptions,
    settings: ValidationSettings,
    limits: Sequence[Limit] = (),
    split: str | None = None,
    mapping_paths: MappingPaths | None = None,
) -> ValidationResult:
    """Read `tables` as `bind_tables` does, and validate the model of `document` on each dataset."""
    if not tables:
        raise InputError("There is no table to validate on.")
    validate_limits(document.model, limits)
    # The hashes only identify the tables to which edits were fitted.
    bound_tables = bind_tables(
        document,
        tables,
        options,
        settings.reference,
        split,
        mapping_paths,
        computes_hashes=bool(document.entries),
    )
    score_caches = {name: ScoreCache(table.dataset) for name, table in bound_tables.items()}
    result = validate_datasets(document.model, document.entries, score_caches, settings, limits)
    for name, table in bound_tables.items():
        result.datasets[name].notices[:0] = describe_open_questions(*table)
    return result

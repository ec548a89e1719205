"""Parsed tables that are ready to be stored as datasets of a review."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from app.storage.records import DatasetRole
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.binding_inference import propose_binding
from ebm_engine.evaluation.datasets.dataset import Dataset, bind
from ebm_engine.evaluation.datasets.inheritance import inherit_outcome, inherit_shared_choices
from ebm_engine.evaluation.datasets.sampling_question import bind_declared_exposure
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.datasets.splitting import split_rows
from ebm_engine.file_io import compute_digest
from ebm_engine.formats.tables.reader import read_table_for
from ebm_engine.model import Model
from ebm_engine.parsing.notation import get_decimal_separators


class DatasetFile(NamedTuple):
    """A parsed dataset, the path of its file, and the role and name that it is to have in a review."""

    path: Path
    dataset: Dataset
    role: DatasetRole = "validation"
    #: If empty, the dataset is named after its table.
    name: str = ""

    def apply_binding(self, binding: Binding) -> DatasetFile:
        """Return a copy whose dataset is bound with `binding`."""
        return self._replace(
            dataset=bind(self.dataset.model, self.dataset.frame, binding, previous=self.dataset)
        )

    def bind_exposure(self, edited_model: Model) -> DatasetFile:
        """Return a copy with the exposure column that an edit declared on `edited_model`, if the table has it."""
        binding = bind_declared_exposure(edited_model, self.dataset.frame, self.dataset.binding)
        return self if binding is self.dataset.binding else self.apply_binding(binding)

    def inherit_choices(self, others: Sequence[Binding]) -> DatasetFile:
        """Return a copy with the applicable choices of `others`, the bindings of a review's other datasets."""
        dataset = self.dataset
        return self.apply_binding(
            inherit_shared_choices(dataset.model, dataset.frame, dataset.binding, others)
        )


def read_dataset_file(model: Model, name: str, path: Path) -> DatasetFile:
    """Read the table at `path` and bind it to `model` with an inferred binding."""
    frame = read_table_for(model, path)
    return DatasetFile(path, bind(model, frame, propose_binding(model, frame, compute_digest(path), name)))


def read_dataset_files(model: Model, tables: Sequence[tuple[str, Path]]) -> list[DatasetFile]:
    """Read `tables`, which holds `(file_name, path)` pairs. With several, an error message names the file.

    A table whose outcome cannot be inferred takes the outcome column of another, if it has that column.
    """
    dataset_files = []
    for name, path in tables:
        try:
            dataset_files.append(read_dataset_file(model, name, path))
        except InputError as error:
            if len(tables) == 1:
                raise
            raise InputError(f"{name}: {error}") from error
    bindings = [dataset_file.dataset.binding for dataset_file in dataset_files]
    return [
        dataset_file
        if (inherited := inherit_outcome(model, dataset_file.dataset.frame, binding, bindings)) is binding
        else dataset_file.apply_binding(inherited)
        for dataset_file, binding in zip(dataset_files, bindings, strict=True)
    ]


def write_dataset_file(model: Model, frame: pd.DataFrame, path: Path, binding: Binding) -> DatasetFile:
    """Write `frame` to `path` as Parquet, then read and bind it like an uploaded file.

    The role is "training" if `binding.used_for_fitting` is true, otherwise "validation".
    """
    frame.to_parquet(path, index=False)
    dataset = bind(model, read_table_for(model, path), replace(binding, table_hash=compute_digest(path)))
    return DatasetFile(path, dataset, "training" if binding.used_for_fitting else "validation")


def require_all_features(dataset: Dataset) -> None:
    """Raise InputError if `dataset` lacks the column of a feature, so that nothing can be trained on it."""
    for mismatch in dataset.report:
        if mismatch.kind == "missing_column":
            raise InputError(f"A training table needs every feature. {mismatch.sentence}")


def split_dataset(dataset: Dataset, column: str, role: DatasetRole, directory: Path) -> list[DatasetFile]:
    """Write the unconverted rows of each value of `column` to a file in `directory`, and bind it like `dataset`.

    Raise InputError if `column` has one value or too many, or if a part would be scored differently from `dataset`.
    """
    model, row_indices_by_label = dataset.model, split_rows(dataset.frame, column)
    if len(row_indices_by_label) < 2:
        raise InputError(f"'{column}' has the same value in every row, so there is nothing to split.")
    # One part alone may lack the values that determine a decimal separator.
    separators = get_decimal_separators(dataset.frame) | {
        column_name: number_format.decimal_separator
        for feature, number_format in dataset.number_formats.items()
        if number_format.decimal_separator and (column_name := dataset.binding.columns.get(feature))
    }
    binding = replace(
        dataset.binding,
        source_hashes=(*dataset.binding.source_hashes, dataset.binding.table_hash),
        part_hashes=(),
        declared_offset=None,
        has_optional_outcomes=False,
        decimal_separators=separators | dataset.binding.decimal_separators,
    )
    expected_scores, parts = ScoreCache(dataset).scored(model).scores, []
    for index, (label, row_indices) in enumerate(row_indices_by_label.items()):
        name = label if any(map(str.isalpha, label)) else f"{column} {label}"
        part = write_dataset_file(
            model, dataset.frame.iloc[row_indices], directory / str(index), replace(binding, table_name=name)
        )
        scores = ScoreCache(part.dataset).scored(model).scores
        if not np.array_equal(scores, expected_scores[row_indices], equal_nan=True):
            raise InputError(
                f"The rows of '{name}' would be read differently on their own, so the table was not split. "
                "Resolve the number formats in the match report first, or add one file per site."
            )
        parts.append(part._replace(role=role))
    return parts

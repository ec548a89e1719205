"""One sorted page of a dataset's rows with their predictions."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.edit_impact.affected_rows import find_smallest_indices
from ebm_engine.evaluation.explanations.case_search import build_search_index, rank_identifiers
from ebm_engine.model import FloatArray, IndexArray, NumberColumn
from ebm_engine.model.columns import format_label
from ebm_engine.parsing.columns import read_column
from ebm_engine.parsing.dates import is_date_column, parse_dates

#: The prefix of a `sort_by` key that names a column, since a column may itself be called "change".
COLUMN_PREFIX = "column:"


class PredictionRow(NamedTuple):
    #: The 0-based row index in the dataset. The mismatch report counts from 1.
    row: int
    #: The text of every column, as in the file; None for an empty field.
    values: dict[str, str | None]
    #: The observed outcome: a class name of the model, or a number for regression. It is None if unknown.
    outcome: str | float | None
    #: The predictions and their difference are NaN if the row's exposure or offset is invalid.
    original: float
    current: float
    change: float


def _compute_column_keys(dataset: Dataset, name: str, day_first: bool | None = None) -> FloatArray:
    """Return a number per row that orders the column `name` as dates, as numbers, or else alphabetically.

    A missing or unreadable value is NaN. Raise InputError if dates are ambiguous and `day_first` is None.
    """
    if name in dataset.frame.columns and is_date_column(dataset.frame[name]):
        return parse_dates(dataset.frame[name], dataset.decimal_mark, day_first, unreadable_as_missing=True)
    if name == dataset.binding.identifier:
        return rank_identifiers(build_search_index(dataset))
    column = dataset.parse_column(name)
    if isinstance(column, NumberColumn):
        return column.values
    labels = pd.Series(column.labels, dtype="string")
    # The labels of a categorical feature may be numbers.
    parsed_labels = read_column(labels, dataset.decimal_mark)
    if isinstance(parsed_labels, NumberColumn):
        label_keys = parsed_labels.values
    else:
        label_keys = labels.str.casefold().rank().to_numpy(dtype=float)
    return np.append(label_keys, np.nan)[column.codes]


def sort_by_column(
    dataset: Dataset, name: str, descending: bool, day_first: bool | None
) -> IndexArray | None:
    """Return all row indices sorted by the column `name`; None if it has ambiguous dates and `day_first` is None."""
    try:
        keys = _compute_column_keys(dataset, name, day_first)
    except InputError:
        return None
    return np.argsort(-keys if descending else keys, kind="stable")


def sort_rows(
    dataset: Dataset, original: Predictions, current: Predictions, sort_by: str, descending: bool
) -> IndexArray:
    """Return all indices into `current` in the order of `list_prediction_rows`."""
    keys = _compute_sort_keys(dataset, original, current, sort_by)
    return np.argsort(-keys if descending else keys, kind="stable")


def _compute_sort_keys(
    dataset: Dataset, original: Predictions, current: Predictions, sort_by: str
) -> FloatArray:
    rows = slice(None) if current.row_indices is None else current.row_indices
    if sort_by.startswith(COLUMN_PREFIX):
        return _compute_column_keys(dataset, sort_by.removeprefix(COLUMN_PREFIX))[rows]
    if sort_by in ("change", "size_of_change"):
        change = current.reported_prediction - original.reported_prediction
        return change if sort_by == "change" else np.abs(change)
    key_functions = {
        "row": lambda: current.get_dataset_indices(np.arange(len(current))).astype(float),
        "outcome": lambda: current.observed if current.outcomes is None else current.outcomes,
        "original": lambda: original.reported_prediction,
        "current": lambda: current.reported_prediction,
    }
    if sort_by not in key_functions:
        raise InputError(f"sort_by must be one of the table's sort keys, got {sort_by!r}.")
    return key_functions[sort_by]()


def list_prediction_rows(
    dataset: Dataset,
    original: Predictions,
    current: Predictions,
    start: int,
    stop: int,
    sort_by: str = "row",
    descending: bool = False,
) -> list[PredictionRow]:
    """Sort the rows that `current` covers by `sort_by`, and return the slice `start:stop` with its predictions.

    `original` and `current` must cover the same rows. `sort_by` is "row", "outcome", "original", "current", "change",
    "size_of_change" or `COLUMN_PREFIX` plus a column name. Missing values come last in both directions.
    """
    keys = _compute_sort_keys(dataset, original, current, sort_by)
    page_indices = find_smallest_indices(-keys if descending else keys, stop)[start:]
    return build_prediction_rows(dataset, original, current, page_indices)


def build_prediction_rows(
    dataset: Dataset, original: Predictions, current: Predictions, page_indices: IndexArray
) -> list[PredictionRow]:
    """Build the rows at `page_indices`, which index `original` and `current`."""
    row_indices, classes = current.get_dataset_indices(page_indices).tolist(), dataset.model.class_names
    # Index value by value, because Arrow's `take` first concatenates a column's chunks.
    values_by_column = {
        name: list(map(values.array.__getitem__, row_indices)) for name, values in dataset.frame.items()
    }
    prediction_rows = []
    for offset, (prediction_index, row_index) in enumerate(zip(page_indices, row_indices, strict=True)):
        values = {
            name: None if pd.isna(value := column_values[offset]) else format_label(value)
            for name, column_values in values_by_column.items()
        }
        encoded_outcome = np.nan if dataset.outcomes is None else float(dataset.outcomes[row_index])
        outcome = (
            None
            if np.isnan(encoded_outcome)
            else classes[int(encoded_outcome)]
            if classes
            else encoded_outcome
        )
        before, after = (
            float(original.reported_prediction[prediction_index]),
            float(current.reported_prediction[prediction_index]),
        )
        prediction_rows.append(PredictionRow(row_index, values, outcome, before, after, after - before))
    return prediction_rows

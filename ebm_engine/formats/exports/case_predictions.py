"""The rows of a dataset with their original and current predictions, as CSV for a spreadsheet."""

import codecs
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.formats.exports.predictions_csv import (
    encode_csv_lines,
    format_csv_line,
    format_output_column,
    format_table_column,
)

_VALUES_PER_CHUNK = 1_000_000


def _list_prediction_columns(version: str, predictions: Predictions) -> list[tuple[str, np.ndarray]]:
    """List `(name, values)` for the prediction and, if there is a threshold, the flag. Names start with `version`."""
    model = predictions.model
    if predictions.task == "scores":
        suffixes = [f"_{name}" for name in model.class_names] if model.n_outputs > 1 else [""]
        return list(
            zip([f"{version}_score{suffix}" for suffix in suffixes], predictions.scores.T, strict=True)
        )
    suffix = f"_{model.class_names[predictions.positive_index]}" if model.class_names else ""
    if predictions.task == "multiclass":
        names = [f"{version}_probability_{name}" for name in model.class_names]
        columns = list(zip(names, predictions.responses.T, strict=True))
    else:
        columns = [(f"{version}_{'probability' if suffix else 'prediction'}{suffix}", predictions.prediction)]
    if predictions.threshold is not None:
        is_flagged = predictions.prediction >= predictions.threshold
        columns.append((f"{version}_flag{suffix}", is_flagged.astype(np.int8)))
    return columns


def _make_name_unique(name: str, used_names: Iterable[str]) -> str:
    """Append underscores to `name` until it differs from all `used_names`, ignoring case."""
    casefolded_names = set(map(str.casefold, used_names))
    while name.casefold() in casefolded_names:
        name += "_"
    return name


def iterate_case_csv(dataset: Dataset, original: Predictions, current: Predictions) -> Iterator[bytes]:
    """Yield the rows of `dataset` that `current` covers, with their predictions, as chunks of UTF-8 CSV.

    The columns are the 1-based case number, the table's columns, and the predictions and flags of both versions.
    `original` and `current` must cover the same rows. The byte order mark is for Excel.
    """
    frame, row_indices = dataset.frame, current.get_dataset_indices(np.arange(len(current)))
    outputs = [*_list_prediction_columns("original", original), *_list_prediction_columns("current", current)]
    number_name, *output_names = (_make_name_unique(name, frame.columns) for name in ["case", *dict(outputs)])
    yield codecs.BOM_UTF8 + f"{format_csv_line([number_name, *frame.columns, *output_names])}\n".encode()
    output_columns = [format_output_column(values, current.target) for _, values in outputs]
    chunk_size = _VALUES_PER_CHUNK // (frame.shape[1] + len(outputs))
    for start in range(0, len(row_indices), chunk_size):
        chunk_indices = row_indices[start : start + chunk_size]
        yield encode_csv_lines(
            [
                pa.array(chunk_indices + 1).cast(pa.string()),
                *(format_table_column(values, True) for _, values in frame.iloc[chunk_indices].items()),
                *(column.slice(start, chunk_size) for column in output_columns),
            ]
        )

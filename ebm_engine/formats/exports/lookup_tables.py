"""A model's lookup tables as human-readable rows, and as CSV with spreadsheet formulas escaped."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ebm_engine.formats.exports.predictions_csv import escape_formula
from ebm_engine.model import Axis, ContinuousAxis, Model, Term, TermKey

_BIN_COLUMNS = ("bin", "from", "to under", "category")


def _build_bin_columns(axis: Axis) -> dict[str, np.ndarray]:
    if isinstance(axis, ContinuousAxis):
        cuts = axis.cuts.tolist()
        return {
            "bin": np.array(["missing", *["range"] * (len(cuts) + 1), "unseen"], dtype=object),
            "from": np.array([np.nan, np.nan, *cuts, np.nan]),
            "to under": np.array([np.nan, *cuts, np.nan, np.nan]),
        }
    return {
        "bin": np.array(["missing", *["category"] * len(axis.slots), "unseen"], dtype=object),
        "category": np.array(["", *axis.names, ""], dtype=object),
    }


def _iterate_axis_columns(axes: Sequence[Axis]) -> Iterator[dict[str, np.ndarray]]:
    """Yield one dict of columns per axis in `axes`, describing the bins of that axis.

    Each column has one value per cell of the flattened table that `axes` span.
    """
    for axis, bins in zip(axes, np.indices([axis.size for axis in axes]), strict=True):
        yield {name: values[bins.ravel()] for name, values in _build_bin_columns(axis).items()}


def build_cell_columns(axes: Sequence[Axis]) -> dict[str, np.ndarray]:
    """Build the columns that describe the bins of each cell in the table that `axes` span.

    Each column name starts with its feature name, as in "age: from". Each column has one value per cell.
    """
    return {
        f"{axis.feature}: {name}": values
        for axis, columns in zip(axes, _iterate_axis_columns(axes), strict=True)
        for name, values in columns.items()
    }


def list_score_columns(model: Model, name: str) -> Iterable[tuple[int, str]]:
    """Return `(output_index, column_name)` for each output of `model`.

    The column name is `name`, followed by the class label if the model has several outputs.
    """
    if model.n_outputs == 1:
        return [(0, name)]
    return enumerate(f"{name}, class {label}" for label in model.classes or ())


def _build_value_columns(model: Model, term: Term) -> dict[str, np.ndarray]:
    edited = np.zeros(term.scores.shape, dtype=bool) if term.edited is None else term.edited
    columns = {
        name: term.scores[..., output_index].ravel()
        for output_index, name in list_score_columns(model, "score")
    }
    if term.deviations is not None:
        for output_index, name in list_score_columns(model, "spread between bags"):
            columns[name] = np.where(
                edited[..., output_index], np.nan, term.deviations[..., output_index]
            ).ravel()
    if term.weights is not None:
        columns["training weight" + " (estimated)" * term.weights_estimated] = term.weights.ravel()
    return columns | {"edited": np.where(edited.any(axis=-1).ravel(), "yes", "").astype(object)}


def build_lookup_table(model: Model, term: Term) -> pd.DataFrame:
    """Build a data frame with one row per cell of `term`, in the order of its flattened scores.

    For a range bin, NaN in the "from" or "to under" column means that the range is unbounded on that side.
    """
    return pd.DataFrame(build_cell_columns(term.axes) | _build_value_columns(model, term))


def _describe_offset(model: Model) -> str:
    return (
        f"the logarithm of its exposure '{model.exposure_name}'" if model.exposure_name else "its init_score"
    )


def describe_scoring_rule(model: Model) -> str:
    start = f"{_describe_offset(model)}, the intercept" if model.needs_init_score else "the intercept"
    rate_rule = " Without the exposure, the prediction is the rate per unit." if model.exposure_name else ""
    return (
        f"A case's score is the sum of {start} and its score in each term. "
        f"The inverse of the {model.link} link turns it into a prediction.{rate_rule}"
    )


def _format_fields(values: np.ndarray) -> list[str]:
    """Format `values` as CSV fields. Most values repeat, so each unique value is formatted once."""
    codes, unique_values = pd.factorize(values)
    format_value = escape_formula if values.dtype == object else str
    return np.array([*map(format_value, unique_values.tolist()), ""], dtype=object)[codes].tolist()


def _encode_rows(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _encode_header(names: Iterable[str]) -> bytes:
    """Encode the header row with a byte order mark, which Excel needs to detect UTF-8."""
    return codecs.BOM_UTF8 + _encode_rows([list(map(escape_formula, names))])


def encode_term_csv(model: Model, features: TermKey) -> bytes:
    table = build_lookup_table(model, model.get_term(features))
    return _encode_header(table) + _encode_rows(
        zip(*(_format_fields(column.to_numpy()) for _, column in table.items()), strict=True)
    )


def iterate_model_csv(model: Model) -> Iterator[bytes]:
    """Yield the intercept and all terms as one CSV table, with one chunk per term."""
    max_order = max((len(term.axes) for term in model.terms), default=0)
    score_names = [name for _, name in list_score_columns(model, "score")]
    bin_names = [
        f"{name} {axis_number}"
        for axis_number in range(1, max_order + 1)
        for name in ("feature", *_BIN_COLUMNS)
    ]
    yield _encode_header(["term", *bin_names, *score_names, "edited"])
    offset_name = f"log({model.exposure_name})" if model.exposure_name else "an init_score"
    offset_suffix = f", on top of {offset_name}" if model.needs_init_score else ""
    intercept_label = f"intercept ({model.link} link{offset_suffix})"
    yield _encode_rows([[intercept_label, *[""] * len(bin_names), *model.intercept.tolist(), ""]])
    for term in model.terms:
        columns = _build_value_columns(model, term)
        cell_count = len(columns["edited"])
        columns["term"] = np.full(cell_count, term.name, dtype=object)
        for axis_number, (feature, axis_columns) in enumerate(
            zip(term.features, _iterate_axis_columns(term.axes), strict=True), 1
        ):
            columns[f"feature {axis_number}"] = np.full(cell_count, feature, dtype=object)
            columns |= {f"{name} {axis_number}": values for name, values in axis_columns.items()}
        names = ["term", *bin_names, *score_names, "edited"]
        yield _encode_rows(
            zip(
                *(_format_fields(columns[name]) if name in columns else [""] * cell_count for name in names),
                strict=True,
            )
        )

"""The encoder for targets passed from Python: `y`, `sample_weight`, `init_score` and `groups`."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy import sparse

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model import ClassLabel, FloatArray, IndexArray, Model, Rows, factorization
from ebm_engine.model.columns import convert_legacy_label, convert_to_labels, convert_to_numbers, format_label
from ebm_engine.model.target import Target, map_class_codes
from ebm_engine.objectives.base import Objective
from ebm_engine.objectives.parsing import parse_objective


class TrainingTarget(Struct, frozen=True):
    """A `Target` with the objective to fit to it. Rows of zero weight are excluded from `target`."""

    objective: Objective
    classes: tuple[ClassLabel, ...] | None
    target: Target
    #: The indices of the rows of `target` among the `n_input_rows` input rows.
    row_indices: IndexArray | slice
    n_input_rows: int

    @property
    def n_outputs(self) -> int:
        return len(self.classes) if self.classes and len(self.classes) > 2 else 1

    def validate_row_count(self, n_rows: int) -> None:
        if n_rows != self.n_input_rows:
            raise InputError(f"X has {n_rows:,} rows but y has {self.n_input_rows:,}.")

    def select_rows(self, rows: Rows) -> Rows:
        """Return the subset of the input `rows` that `target` covers."""
        self.validate_row_count(len(rows))
        return rows if isinstance(self.row_indices, slice) else rows.take_rows(self.row_indices)


def _convert_to_1d_array(values: Any, name: str) -> np.ndarray:
    """Convert `values` to a 1-D array, and raise InputError for missing, complex or date values.

    `name` is the parameter name for error messages.
    """
    if sparse.issparse(values):
        values = values.toarray()
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Leave those rows out.")
    # A list is converted with dtype object, or NumPy would turn a NaN among strings into the class "nan".
    array = np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(
            f"{name} should be a 1d array with one value per row, but its shape is {array.shape}."
        )
    if array.dtype.kind in "cmM":
        raise InputError(f"Complex data not supported, nor are dates; {name} is of type {array.dtype}.")
    if n_missing := np.count_nonzero(pd.isna(array)):
        raise InputError(f"{name} holds NaN or None in {n_missing:,} of its rows. Leave those rows out.")
    return array


def _get_arrow_strings(y: Any) -> pd.arrays.ArrowStringArray | None:
    """Return the Arrow string array that backs the Series `y`, or None if there is none or it contains nulls.

    Using that array directly avoids creating a Python string per row.
    """
    values = y.array if isinstance(y, pd.Series) else None
    return values if isinstance(values, pd.arrays.ArrowStringArray) and not values.isna().any() else None


def _convert_to_finite_floats(values: np.ndarray, name: str) -> FloatArray:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} holds NaN or infinity.")
    return numbers


def _infer_classes(labels: Any) -> tuple[tuple[ClassLabel, ...], FloatArray]:
    """Return the sorted distinct `labels`, and the class index of each row."""
    codes, unique_values = (
        pd.factorize(labels) if isinstance(labels, np.ndarray) else factorization.factorize_strings(labels)
    )
    unique_labels = [
        label.item() if isinstance(label, np.generic) else label for label in unique_values.tolist()
    ]
    unique_labels = [label.decode() if isinstance(label, bytes) else label for label in unique_labels]
    if any(isinstance(label, float) and not label.is_integer() for label in unique_labels):
        _convert_to_finite_floats(
            np.array([label for label in unique_labels if isinstance(label, float)]), "y"
        )
        raise InputError("Unknown label type: y is continuous, not classes. Use a regressor for it.")
    if not (
        all(isinstance(x, str) for x in unique_labels)
        or all(isinstance(x, int | float) for x in unique_labels)
    ):
        raise InputError(
            f"Unknown label type: y must be all text or all numbers, not {format_list(unique_labels)}."
        )
    classes = tuple(sorted(unique_labels))
    indices = {label: index for index, label in enumerate(classes)}
    return classes, map_class_codes(codes, [indices[label] for label in unique_labels])


def encode_target(model: Model, y: Any, row_count: int) -> Target:
    """Encode `y` for a fitted `model`. Labels match `model.classes` by normalized text, so "1" matches 1.0."""
    values = np.asarray(y).ravel()
    if len(values) != row_count:
        raise InputError(f"X has {row_count:,} rows and y has {len(values):,}.")
    if model.classes is None:
        outcomes = convert_to_numbers(values).values
    else:
        indices = {
            convert_legacy_label(format_label(label)): index for index, label in enumerate(model.classes)
        }
        column = convert_to_labels(values)
        outcomes = map_class_codes(
            column.codes, [indices.get(convert_legacy_label(label), np.nan) for label in column.labels]
        )
    if (is_invalid := ~np.isfinite(outcomes)).any():
        expected = "a finite number" if model.classes is None else "one of the model's classes"
        raise InputError(f"y holds {format_list(values[is_invalid][:1])}, which is not {expected}.")
    return Target.from_outcomes(outcomes)


def parse_sample_weight(sample_weight: Any, n_rows: int) -> FloatArray:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = _convert_to_finite_floats(_convert_to_1d_array(sample_weight, "sample_weight"), "sample_weight")
    if len(weights) != n_rows:
        raise InputError(f"sample_weight has {len(weights):,} rows but y has {n_rows:,}.")
    if weights.min() < 0:
        raise InputError(f"sample_weight cannot be negative, but holds {weights.min():g}.")
    _validate_nonzero_weight(weights)
    return weights


def parse_groups(groups: Any, n_rows: int) -> IndexArray | None:
    """Return a code for each label in `groups`, or None if `groups` is None. A missing label is its own group."""
    if groups is None:
        return None
    labels = np.array(groups, dtype=object) if isinstance(groups, list | tuple) else np.asarray(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"groups has shape {labels.shape}, but y needs one label for each of {n_rows:,} rows."
        )
    codes, unique_labels = pd.factorize(labels.ravel())
    return np.where(codes < 0, len(unique_labels) + np.arange(n_rows), codes)


def _validate_nonzero_weight(weights: FloatArray) -> None:
    if not weights.any():
        raise InputError("Every sample_weight is zero; at least one weight must be above zero.")


def build_training_target(
    target: Target, objective_name: object, classes: Sequence[ClassLabel] | None
) -> TrainingTarget:
    """Validate an encoded, fully labelled `target` for the objective, and exclude its rows of zero weight."""
    objective = parse_objective(objective_name)
    if classes is not None:
        classes = tuple(classes)
        objective = objective.select_link(len(classes))
    _convert_to_finite_floats(target.outcomes, "y")
    _validate_nonzero_weight(target.weights)
    row_indices = slice(None) if target.weights.all() else np.flatnonzero(target.weights)
    objective.validate_target(target.outcomes[row_indices])
    if target.offsets is not None:
        _convert_to_finite_floats(target.offsets, "init_score")
    return TrainingTarget(objective, classes, target.take_rows(row_indices), row_indices, len(target))


def parse_training_target(
    y: Any, objective_name: object, sample_weight: Any = None, init_score: Any = None, groups: Any = None
) -> TrainingTarget:
    """Validate and encode `y`, `sample_weight`, `init_score` and `groups` for a new fit.

    For a classification objective, the classes are the sorted distinct values of `y`.
    """
    objective = parse_objective(objective_name)
    if y is None:
        raise InputError("Training requires y to be passed, but the target y is None.")
    values: Any = _get_arrow_strings(y) if objective.is_classification else None
    values = _convert_to_1d_array(y, "y") if values is None else values
    if not len(values):
        raise InputError("y has 0 samples; training needs at least one row.")
    if objective.is_classification:
        classes, outcomes = _infer_classes(values)
        if len(classes) > max(20, len(outcomes) / 2):
            warnings.warn(
                f"y has {len(classes):,} classes in {len(outcomes):,} rows: is it a number to predict?",
                stacklevel=4,
            )
    else:
        classes, outcomes = None, _convert_to_finite_floats(values, "y")
    weights = parse_sample_weight(sample_weight, len(outcomes))
    offsets = None
    if init_score is not None:
        shape = len(outcomes), len(classes) if classes and len(classes) > 2 else 1
        offsets = _convert_to_finite_floats(init_score, "init_score")
        if offsets.shape != shape and (*offsets.shape, 1) != shape:
            raise InputError(f"init_score has shape {offsets.shape}, but y needs {shape}.")
        offsets = offsets.reshape(shape)
    target = Target(outcomes, weights, offsets, parse_groups(groups, len(outcomes)))
    return build_training_target(target, objective_name, classes)

"""Conversion of raw columns to features: names, types, bins and summary statistics."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model import (
    Axis,
    CategoricalAxis,
    Column,
    ContinuousAxis,
    Feature,
    FloatArray,
    IndexArray,
    LabelColumn,
    NumberColumn,
)
from ebm_engine.model.columns import format_label, parse_labels
from ebm_engine.model.inputs import RawTable, format_default_feature_name, parse_column
from ebm_engine.model.text_values.normalization import is_missing_token, rename_labels
from ebm_engine.model.text_values.number_parsing import find_unit, parse_text_labels
from ebm_engine.training.preprocessing import cuts
from ebm_engine.training.preprocessing.float32_cuts import align_cuts
from ebm_engine.training.preprocessing.targets import TrainingTarget
from ebm_engine.training.preprocessing.unique_values import count_unique_values
from ebm_engine.training.progress import ProgressMonitor
from ebm_engine.training.settings import Settings

_FEATURE_TYPES = ("auto", *cuts.METHODS, "nominal", "ordinal")
_NUMERIC_OBJECTS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
_ZERO_PADDED = re.compile(r"0\d+")
# A numeric column may hold this many distinct non-numeric labels, such as "high" or "<0.1", besides missing-value
# tokens.
_MAX_NON_NUMERIC_LABELS = 8


class _ParsedColumn(NamedTuple):
    name: str
    column: Column
    #: A type's name, an array of cuts or a list of levels.
    binning_spec: Any
    has_category_order: bool


class BinnedFeature(NamedTuple):
    feature: Feature
    column: Column
    main_axis: Axis
    interaction_axis: Axis


def _resolve_feature_columns(table: RawTable, feature_names: Any) -> list[tuple[str, int]]:
    """Return a `(name, column index)` tuple for each feature of `table`.

    If every entry of `feature_names` is a column name of `table`, those columns are selected. Otherwise,
    `feature_names` renames all columns in order.
    """
    column_names = table.names or [format_default_feature_name(index) for index in range(table.n_columns)]
    if feature_names is not None and (isinstance(feature_names, str) or not np.iterable(feature_names)):
        raise InputError(f"feature_names must be a list of names, not {feature_names!r}.")
    names = (
        column_names
        if feature_names is None
        else [None if name is None else str(name) for name in feature_names]
    )
    if feature_names is not None and table.names and set(names) <= set(column_names):
        selected_columns = [
            (name, index)
            for name in names
            for index in range(len(column_names))
            if column_names[index] == name
        ]
    elif len(names) == len(column_names):
        selected_columns = [
            (column_names[index] if name is None else name, index) for index, name in enumerate(names)
        ]
    else:
        raise InputError(f"feature_names has {len(names)} names, but X has {len(column_names)} columns.")
    if duplicates := [
        name for name, count in Counter(name for name, _ in selected_columns).items() if count > 1
    ]:
        raise InputError(f"Feature names must differ, but more than one is {format_list(duplicates)}.")
    return selected_columns


def expand_per_feature_parameter(value: Any, names: Sequence[str], parameter: str) -> list[Any]:
    """Convert `value`, a sequence or a mapping by feature name, to a list with one entry per name in `names`.

    The entry is None for a feature that `value` does not specify. `parameter` is the parameter name for error
    messages.
    """
    if isinstance(value, pd.Series) and set(value.index) == set(names):
        value = value.to_dict()
    if value is None or isinstance(value, Mapping):
        value = value or {}
        if unknown_names := [name for name in value if name not in names]:
            raise InputError(
                f"{parameter} names {format_list(unknown_names)}, but the features are {format_list(names)}."
            )
        return [value.get(name) for name in names]
    if isinstance(value, str) or not np.iterable(value) or len(list(value)) != len(names):
        raise InputError(f"{parameter} must have an entry for each of the {len(names)} features.")
    return list(value)


def _parse_numeric_labels(labels: Sequence[str]) -> NumberColumn:
    return parse_labels(LabelColumn(np.arange(len(labels)), tuple(labels)))


def _infer_type_from_dtype(values: Any) -> str:
    """Infer the feature type of the raw column `values` from its dtype.

    Return "auto" for a text column, whose type must be inferred from its labels.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "ordinal" if values.dtype.ordered else "nominal"
    if values.dtype == object:
        inferred_dtype = pd.api.types.infer_dtype(values)
        return "continuous" if inferred_dtype in _NUMERIC_OBJECTS else "auto"
    return "continuous" if values.dtype.kind in "biufcmM" else "auto"


def _infer_type_from_text(column: LabelColumn) -> str:
    """Infer whether the text `column` is "continuous" or "nominal".

    The column is continuous if all but a few of its labels are numbers. A zero-padded label such as "007" indicates
    a code, and makes the column nominal.
    """
    if any(_ZERO_PADDED.fullmatch(label) for label in column.labels):
        return "nominal"
    if _parse_numeric_labels(column.labels).unreadable is None:
        return "continuous"
    column = rename_labels(column, lambda text: None if is_missing_token(text) else text)
    if not column.labels:
        return "nominal"
    if find_unit(column.labels):
        is_non_numeric = parse_text_labels(
            LabelColumn(np.arange(len(column.labels)), column.labels)
        ).unreadable
    else:
        is_non_numeric = _parse_numeric_labels(column.labels).unreadable
    if is_non_numeric is None:
        return "continuous"
    n_non_numeric, n_numbers = np.count_nonzero(is_non_numeric), np.count_nonzero(~is_non_numeric)
    if n_non_numeric > _MAX_NON_NUMERIC_LABELS or n_non_numeric >= n_numbers:
        return "nominal"
    are_rare = is_non_numeric[column.codes[column.codes >= 0]].mean() <= 0.05
    return "continuous" if are_rare or n_numbers >= 10 * n_non_numeric else "nominal"


def _build_interaction_axis(
    name: str, binning_spec: Any, values: FloatArray, counts: IndexArray, settings: Settings
) -> Axis:
    max_cuts = settings.max_interaction_bins - 3
    return ContinuousAxis(
        name,
        align_cuts(cuts.compute_interaction_cuts(binning_spec, values, counts, max_cuts), values)
        if isinstance(binning_spec, str)
        else binning_spec,
    )


def _bin_continuous_feature(
    name: str, column: NumberColumn, binning_spec: Any, weights: FloatArray, settings: Settings
) -> BinnedFeature:
    values, counts = count_unique_values(column.values)
    main_axis = ContinuousAxis(
        name,
        align_cuts(cuts.METHODS[binning_spec](values, counts, settings.max_bins - 3), values)
        if isinstance(binning_spec, str)
        else binning_spec,
    )
    histogram_axis = ContinuousAxis(name, cuts.compute_histogram_cuts(values, counts))
    feature = Feature(
        name,
        "continuous",
        bounds=(float(values[0]), float(values[-1])) if len(values) else None,
        histogram=np.bincount(
            histogram_axis.bin_column(column), weights, minlength=histogram_axis.size
        ).astype(np.float64),
        n_unique=len(values) + int(np.inf in column.values) + int(-np.inf in column.values),
        is_fraction=column.is_fraction,
    )
    return BinnedFeature(
        feature, column, main_axis, _build_interaction_axis(name, binning_spec, values, counts, settings)
    )


def _bin_categorical_feature(
    name: str, column: LabelColumn, binning_spec: Any, has_category_order: bool
) -> BinnedFeature:
    observed_labels = column.labels
    if has_category_order:
        observed_labels = tuple(
            observed_labels[code] for code in np.flatnonzero(np.bincount(column.codes + 1)[1:])
        )
    numbers = _parse_numeric_labels(observed_labels)
    if not isinstance(binning_spec, str):
        levels = binning_spec
    elif has_category_order:
        levels = column.labels
    elif numbers.unreadable is None:
        levels = [observed_labels[index] for index in np.lexsort((np.array(observed_labels), numbers.values))]
    elif binning_spec == "nominal":
        levels = sorted(observed_labels)
    else:
        raise InputError(
            f"feature_types makes '{name}' ordinal, but nothing says how {format_list(observed_labels)} are ordered. "
            "Give the list of its levels, lowest first, in place of 'ordinal'."
        )
    axis = CategoricalAxis.from_labels(name, levels)
    if unknown_labels := [label for label in observed_labels if axis.find_bin(label) == axis.size - 1]:
        raise InputError(
            f"'{name}' holds {format_list(unknown_labels)}, which its levels in feature_types leave out."
        )
    kind = "nominal" if binning_spec == "nominal" else "ordinal"
    return BinnedFeature(Feature(name, kind, n_unique=len(observed_labels)), column, axis, axis)  # type: ignore[arg-type]


def _parse_feature_type(name: str, feature_type: Any, values: Any) -> tuple[bool, Any]:
    """Parse `feature_type` into a tuple `(is_continuous, binning_spec)` for the feature `name`.

    `binning_spec` is a type name, an array of cuts or a list of levels. If `feature_type` is None or "auto", the
    type is inferred from the dtype of `values`.
    """
    if feature_type is None or isinstance(feature_type, str):
        if feature_type is not None and feature_type not in _FEATURE_TYPES:
            raise InputError(
                f"feature_types has '{feature_type}' for '{name}'; use {format_list(_FEATURE_TYPES, 8)} or a list."
            )
        binning_spec = _infer_type_from_dtype(values) if feature_type in (None, "auto") else feature_type
        return binning_spec in cuts.METHODS, binning_spec
    if not np.iterable(feature_type):
        raise InputError(f"feature_types has {feature_type!r} for '{name}'; use a type's name or a list.")
    if all(isinstance(item, Real) for item in feature_type):
        explicit_cuts = np.array(feature_type, dtype=np.float64)
        if not np.isfinite(explicit_cuts).all() or (np.diff(explicit_cuts) <= 0).any():
            raise InputError(
                f"The cuts that feature_types gives '{name}' must be finite and increasing, not {feature_type!r}."
            )
        return True, explicit_cuts
    levels = [format_label(level) for level in feature_type]
    if len(set(levels)) < len(levels):
        raise InputError(f"The levels that feature_types gives '{name}' must be unique, not {levels!r}.")
    return False, levels


def _parse_feature_column(name: str, feature_type: Any, values: Any) -> _ParsedColumn:
    is_continuous, binning_spec = _parse_feature_type(name, feature_type, values)
    column = parse_column(Feature(name, "continuous" if is_continuous else "nominal"), values)
    if isinstance(column, LabelColumn) and binning_spec == "auto":
        binning_spec = _infer_type_from_text(column)
        column = parse_column(Feature(name, "continuous"), values) if binning_spec == "continuous" else column
    if isinstance(column, NumberColumn) and column.unreadable is not None and column.unreadable.any():
        warnings.warn(
            f"'{name}' is continuous, but {np.count_nonzero(column.unreadable):,} of its values are no numbers "
            f"({format_list(column.unreadable_texts)}). Together they get one score, that of unseen values. "
            "Correct them, or set the feature's type to 'nominal'.",
            stacklevel=2,
        )
    return _ParsedColumn(name, column, binning_spec, isinstance(values.dtype, pd.CategoricalDtype))


def _iterate_parsed_columns(
    X: Any, training_target: TrainingTarget, settings: Settings
) -> Iterator[_ParsedColumn]:
    """Yield each feature's parsed column, restricted to the rows of `training_target`."""
    table = RawTable(X)
    if not table.n_columns:
        raise InputError(f"X has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is required.")
    training_target.validate_row_count(table.n_rows)
    selected_columns = _resolve_feature_columns(table, settings.feature_names)
    types = expand_per_feature_parameter(
        settings.feature_types, [name for name, _ in selected_columns], "feature_types"
    )
    for (name, index), feature_type in zip(selected_columns, types, strict=True):
        values = table.get_column(index)
        yield _parse_feature_column(
            name,
            feature_type,
            values
            if isinstance(training_target.row_indices, slice)
            else values.take(training_target.row_indices),
        )


def bin_features(
    X: Any, training_target: TrainingTarget, settings: Settings, monitor: ProgressMonitor
) -> list[BinnedFeature]:
    binned = []
    for name, column, binning_spec, has_category_order in _iterate_parsed_columns(
        X, training_target, settings
    ):
        monitor.raise_if_cancelled()
        if isinstance(column, NumberColumn):
            binned.append(
                _bin_continuous_feature(name, column, binning_spec, training_target.target.weights, settings)
            )
        else:
            binned.append(_bin_categorical_feature(name, column, binning_spec, has_category_order))
    return binned


def compute_interaction_bins(
    X: Any, training_target: TrainingTarget, settings: Settings
) -> dict[Axis, IndexArray]:
    """Map the interaction axis of each feature of `X` to the rows' bin indices on that axis.

    This is the only part of `bin_features` that FAST interaction ranking needs.
    """
    bins = {}
    for name, column, binning_spec, has_category_order in _iterate_parsed_columns(
        X, training_target, settings
    ):
        if isinstance(column, NumberColumn):
            axis = _build_interaction_axis(name, binning_spec, *count_unique_values(column.values), settings)
        else:
            axis = _bin_categorical_feature(name, column, binning_spec, has_category_order).interaction_axis
        # Retaining only a compact array lets the next column reuse the freed memory.
        bins[axis] = axis.bin_column(column).astype(np.min_scalar_type(axis.size))
    return bins

"""Conversion of the `X` argument of the Python API to columns that match a model's features."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy import sparse

from ebm_engine.errors import InputError, UnseenValueWarning
from ebm_engine.formatting import format_list
from ebm_engine.model.axes import MISSING, Axis, CategoricalAxis
from ebm_engine.model.columns import Column, LabelColumn, NumberColumn, convert_to_labels, convert_to_numbers
from ebm_engine.model.model import Feature, Model, Term
from ebm_engine.model.scoring import Rows
from ebm_engine.model.text_values.normalization import PANDAS_MISSING_TOKENS, match_labels
from ebm_engine.model.text_values.number_formats import get_training_range
from ebm_engine.model.text_values.number_parsing import parse_text_labels

# The minimum row count at which an absent category suggests that pandas converted it to NaN. In fewer rows, a
# category is often absent by chance.
_MIN_ROW_COUNT = 100


def format_default_feature_name(index: int) -> str:
    return f"feature_{index:04}"


def _convert_named_input(X: Any) -> Any:
    """Convert `X` to a data frame if it has named fields, and otherwise return it unchanged.

    The conversion ensures that the fields are matched to features by name, not by column index.
    """
    if isinstance(X, Mapping) and not sparse.issparse(X):
        return pd.DataFrame(dict(X) if any(np.ndim(value) for value in X.values()) else [X])
    if isinstance(X, tuple) and hasattr(X, "_fields"):
        return pd.DataFrame([X])
    if (
        isinstance(X, list | tuple)
        and X
        and (isinstance(X[0], Mapping | pd.Series) or hasattr(X[0], "_fields"))
    ):
        return pd.DataFrame(list(X))
    if isinstance(X, np.ndarray) and X.dtype.names:
        return pd.DataFrame(X)
    # On a data frame, `hasattr` would search the columns, which is slow.
    return X.to_pandas() if not isinstance(X, pd.DataFrame) and hasattr(X, "to_pandas") else X


class RawTable:
    """Column access to a data frame, a dict of columns, an array, a list of rows or a sparse matrix."""

    def __init__(self, X: Any) -> None:
        X = _convert_named_input(X)
        #: None if the columns have no names.
        self.names: list[str] | None = None
        if isinstance(X, pd.DataFrame):
            self.names = [str(name) for name in X.columns.tolist()]
        elif sparse.issparse(X):
            X = sparse.csc_array(X)
        elif isinstance(X, np.ma.MaskedArray):
            X = np.where(np.ma.getmaskarray(X), np.array(None), X.data)
        else:
            # Lists keep the object dtype, or NumPy would convert numbers and NaN among strings to strings.
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
        if X.ndim != 2:
            raise InputError(
                f"X must have rows and columns, but its shape is {X.shape}. Reshape your data: "
                "X.reshape(1, -1) for a single row, X.reshape(-1, 1) for a single feature."
            )
        self._table = X
        self.n_rows, self.n_columns = X.shape

    def get_column(self, index: int) -> Any:
        """Return the column at `index` as a 1-D NumPy or pandas array, which must not be modified."""
        table = self._table
        if isinstance(table, pd.DataFrame):
            # The public accessors build a Series, which for a single row takes longer than scoring.
            return table._get_column_array(index)
        if sparse.issparse(table):
            return table[:, [index]].toarray().ravel()
        return table[:, index]


def _reparse_numbers(
    feature: Feature, values: Any, column: NumberColumn, model: Model | None
) -> NumberColumn:
    """Parse `values` again with the number formats of table files, such as thousands separators and units.

    `column` is the result of the first attempt, which used Python's `float` and left some values unreadable.
    """
    labels = convert_to_labels(values)
    parsed = parse_text_labels(labels, None if model is None else get_training_range(model, feature))
    if pd.api.types.infer_dtype(values) in ("string", "categorical") or column.unreadable is None:
        return parsed
    # In a column that mixes floats and text, keep the values that the first attempt parsed. Otherwise the float 1.234
    # could be parsed as an integer with a thousands separator.
    unreadable = None if parsed.unreadable is None else parsed.unreadable & column.unreadable
    return replace(
        parsed, values=np.where(column.unreadable, parsed.values, column.values), unreadable=unreadable
    )


def _match_model_labels(model: Model, feature: Feature, column: LabelColumn) -> LabelColumn:
    axes = [term.get_axis(feature.name) for term in model.get_feature_terms(feature.name)]
    label_maps = [axis.bin_by_label for axis in axes if isinstance(axis, CategoricalAxis)]
    if not label_maps or all(label in label_maps[0] for label in column.labels):
        return column
    return match_labels(column, chain.from_iterable(label_maps), None)


def parse_column(feature: Feature, values: Any, model: Model | None = None) -> Column:
    """Convert `values` to a column of numbers or labels, according to the kind of `feature`.

    Text is parsed by the same rules as in a table file. `model` is None during training.
    """
    try:
        column = convert_to_numbers(values) if feature.kind == "continuous" else convert_to_labels(values)
    except TypeError as error:
        raise TypeError(f"Column '{feature.name}': {error}") from error
    if isinstance(column, LabelColumn):
        return column if model is None else _match_model_labels(model, feature, column)
    return column if column.unreadable is None else _reparse_numbers(feature, values, column, model)


def is_flat_sequence(X: Any) -> bool:
    """Return whether `X` is a non-empty sequence of scalars, which is either one row or one column."""
    return isinstance(X, list | tuple | np.ndarray) and len(X) > 0 and (X[0] is None or np.isscalar(X[0]))


def parse_rows(
    model: Model,
    X: Any,
    extra_features: Sequence[str] = (),
    training_columns: Mapping[str, str] | None = None,
) -> Rows:
    """Parse the columns of `X` for the features that `model` uses and for `extra_features`.

    Columns are matched by name if they have names. `training_columns` maps each feature name to its column name in
    the training table. That mapping is applied only if `X` has the mapped column of every feature.
    """
    names, X = [feature.name for feature in model.features], _convert_named_input(X)
    if isinstance(X, pd.Series) and len(names) > 1:
        X = X.to_frame().T
    elif isinstance(X, pd.Series):
        X = X.to_frame().T if names[0] in X.index else X.to_frame()
    elif is_flat_sequence(X):
        X = [[value] for value in X] if len(names) == 1 else [X] if len(X) == len(names) else X
    table = RawTable(X)
    if (
        training_columns
        and table.names
        and {training_columns.get(name) for name in names} <= set(table.names)
    ):
        features = {column: name for name, column in training_columns.items()}
        table.names = [features.get(column, f"{column} (unused)") for column in table.names]
    required_features = [*model.used_features, *map(model.get_feature, extra_features)]
    column_indices = find_column_indices(table, names, [feature.name for feature in required_features])
    columns = {
        feature.name: parse_column(feature, table.get_column(column_indices[feature.name]), model)
        for feature in required_features
    }
    return Rows(columns, table.n_rows)


def find_column_indices(
    table: RawTable, features: Sequence[str], required_features: Sequence[str]
) -> dict[str, int]:
    """Map feature names to column indices of `table`.

    Columns are matched by name if `table` has a column for each of `required_features`. They are matched in the
    order of `features` if `table` is unnamed or `features` are default names. Otherwise raise InputError.
    """
    if table.names is not None:
        counts = Counter(table.names)
        if duplicates := [name for name in required_features if counts[name] > 1]:
            raise InputError(f"X has more than one column named {format_list(duplicates)}.")
        missing_names = [name for name in required_features if name not in counts]
        if not missing_names:
            return {name: index for index, name in enumerate(table.names)}
        if table.names != [str(index) for index in range(table.n_columns)]:
            if list(features) != [format_default_feature_name(index) for index in range(len(features))]:
                raise InputError(
                    f"X has no column {format_list(missing_names)}. Rename or add it, or pass an array "
                    "with the columns in the order of feature_names_in_."
                )
            warnings.warn(
                "X has feature names, but the model was fitted without; columns are matched by position.",
                stacklevel=5,
            )
    if table.n_columns != len(features):
        raise InputError(
            f"X has {table.n_columns} features, but EBM is expecting {len(features)} features as input."
        )
    return {name: index for index, name in enumerate(features)}


def find_primary_terms(model: Model) -> dict[str, tuple[Term, Axis]]:
    """Map each used feature to its lowest-order term, normally its main effect, and to its axis in that term."""
    primary_terms: dict[str, tuple[Term, Axis]] = {}
    for term in sorted(model.terms, key=lambda term: len(term.axes)):
        for axis in term.axes:
            primary_terms.setdefault(axis.feature, (term, axis))
        if len(primary_terms) == len(model.used_features):
            break
    return primary_terms


def has_missing_score(term: Term, feature: str) -> bool:
    """Return whether training or an edit gave `term` a score for a missing value of `feature`."""
    axis_index = term.features.index(feature)
    tables = (term.scores, term.weights, term.edited)
    return any(table is not None and table.take(MISSING, axis=axis_index).any() for table in tables)


def _warn_about_converted_labels(axis: CategoricalAxis, column: LabelColumn, expects_missing: bool) -> None:
    """Warn if the missing values of `column` may be categories of `axis` that pandas converted to NaN."""
    tokens = PANDAS_MISSING_TOKENS.intersection(axis.bin_by_label)
    if tokens and tokens.isdisjoint(column.labels) and (not expects_missing or len(column) >= _MIN_ROW_COUNT):
        warnings.warn(
            f"'{axis.feature}' has missing values and no {format_list(sorted(tokens))}, a category of the model that "
            "pandas.read_csv converts to NaN. Read the file with keep_default_na=False.",
            UnseenValueWarning,
            stacklevel=5,
        )


def warn_about_unseen_values(model: Model, rows: Rows) -> None:
    """Warn about the values in `rows` that have no learned score and are therefore scored as average."""
    problems = []
    for name, (term, axis) in find_primary_terms(model).items() if len(rows) else ():
        bins, column = rows.get_bins(axis), rows.columns[name]
        if isinstance(column, LabelColumn):
            if len(codes := column.codes[bins == axis.size - 1]):
                labels = (column.labels[code] for code in np.unique(codes))
                problems.append(f"'{name}' has {len(codes):,} in unknown categories ({format_list(labels)})")
        elif column.unreadable is not None and (count := np.count_nonzero(column.unreadable)):
            problems.append(
                f"'{name}' has {count:,} that are no numbers ({format_list(column.unreadable_texts)})"
            )
        if (count := np.count_nonzero(bins == MISSING)) and not has_missing_score(term, name):
            problems.append(f"'{name}' has {count:,} missing, and had none in training")
        if count and isinstance(axis, CategoricalAxis) and isinstance(column, LabelColumn):
            _warn_about_converted_labels(axis, column, has_missing_score(term, name))
    if problems:
        message = f"Some values have no learned score and count as average: {'; '.join(problems)}."
        warnings.warn(message, UnseenValueWarning, stacklevel=4)

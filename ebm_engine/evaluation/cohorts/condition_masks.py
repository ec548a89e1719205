"""Evaluation of subgroup conditions on a dataset, with the mapped values that the model reads."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ebm_engine.editing.bounds import compute_representations
from ebm_engine.errors import InputError
from ebm_engine.evaluation.cohorts.conditions import (
    ISO_DATE_PATTERN,
    SWAPPED_COMPARISONS,
    Condition,
    parse_bound,
    parse_conditions,
)
from ebm_engine.evaluation.datasets.binding import list_known_labels
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.formatting import format_list
from ebm_engine.model import BoolArray, Column, FloatArray, LabelColumn, NumberColumn, Rows
from ebm_engine.model.columns import parse_labels
from ebm_engine.model.text_values.normalization import build_category_matcher, build_matcher, casefold_text
from ebm_engine.parsing.dates import is_date_column, parse_dates

_SECONDS_PER_DAY = 86_400
# The parsed columns that are not features, by column name. An entry is released together with its dataset's rows.
_PARSED_COLUMNS: WeakKeyDictionary[Rows, dict[str, Column]] = WeakKeyDictionary()


class InapplicableConditionError(InputError):
    """Raised if a dataset lacks the column of a condition, or the column has an incompatible type."""


def list_condition_columns(dataset: Dataset) -> list[str]:
    """List the names of the features that have a column in `dataset`, followed by those of its other columns."""
    bound_columns = {feature: column for feature, column in dataset.binding.columns.items() if column}
    excluded = {*bound_columns, *bound_columns.values()}
    return [*bound_columns, *(name for name in dataset.frame.columns if name not in excluded)]


def resolve_column_name(dataset: Dataset, name: str) -> str:
    """Return the feature or column of `dataset` that `name` refers to, ignoring case if there is no exact match."""
    if dataset.binding.columns.get(name) or name in dataset.frame.columns:
        return name
    names = dict.fromkeys([*list_condition_columns(dataset), *dataset.frame.columns])
    if (match := build_matcher(names, casefold_text)(name)) is None:
        raise InapplicableConditionError(f"The table has no column '{name}'.")
    return match


def read_condition_column(dataset: Dataset, name: str) -> Column:
    """Return the parsed values of the feature `name`, or else those of the column `name`."""
    name = resolve_column_name(dataset, name)
    if dataset.binding.columns.get(name):
        return dataset.rows.columns[name]
    cached_columns = _PARSED_COLUMNS.setdefault(dataset.rows, {})
    if name not in cached_columns:
        cached_columns[name] = dataset.parse_column(name)
    return cached_columns[name]


def compute_missing_mask(column: Column) -> BoolArray:
    """Return a mask of the missing values of `column`. An unreadable number is not missing."""
    if isinstance(column, LabelColumn):
        return column.codes < 0
    is_missing = np.isnan(column.values)
    return is_missing if column.unreadable is None else is_missing & ~column.unreadable


def _read_days(dataset: Dataset, name: str) -> FloatArray:
    """Return the dates in the column `name` as whole days since 1970."""
    name = resolve_column_name(dataset, name)
    values = dataset.frame[dataset.binding.columns.get(name) or name]
    if not is_date_column(values):
        raise InapplicableConditionError(f"'{name}' does not hold dates, so it cannot be compared with one.")
    return np.floor(parse_dates(values, dataset.decimal_mark) / _SECONDS_PER_DAY)


def _compute_inequality_mask(dataset: Dataset, condition: Condition, column: Column) -> BoolArray:
    bound = parse_bound(condition.column, condition.values[0])
    if ISO_DATE_PATTERN.fullmatch(bound):
        if pd.isna(date := pd.to_datetime(bound, format="%Y-%m-%d", errors="coerce")):
            raise InputError(f"The bound '{bound}' for '{condition.column}' is not a valid date.")
        values = _read_days(dataset, condition.column)
        low = high = date.timestamp() // _SECONDS_PER_DAY
    else:
        numbers = parse_labels(column) if isinstance(column, LabelColumn) else column
        if numbers.unreadable is not None and np.isnan(numbers.values).all():
            raise InapplicableConditionError(
                f"'{condition.column}' does not hold numbers, so it cannot be compared with {bound}."
            )
        # The float32 and the float64 representation of the bound both count as equal to it.
        values, (low, high) = numbers.values, compute_representations(float(bound))
    match condition.operator:
        case "<":
            return values < low
        case "<=":
            return values <= high
        case ">":
            return values > high
        case _:
            return values >= low


def _compute_membership_mask(condition: Condition, column: Column) -> BoolArray:
    if isinstance(column, LabelColumn):
        labels = set(map(build_category_matcher(column.labels), condition.values))
        return np.array([*(label in labels for label in column.labels), False])[column.codes]
    is_member = np.zeros(len(column), dtype=bool)
    if np.isnan(column.values).all():
        return is_member
    for value in condition.values:
        try:
            low, high = compute_representations(float(parse_bound(condition.column, value)))
        except ValueError:
            raise InapplicableConditionError(
                f"'{condition.column}' holds numbers, so it cannot equal '{value}'."
            ) from None
        is_member |= (column.values >= low) & (column.values <= high)
    return is_member


def _compute_condition_mask(dataset: Dataset, condition: Condition) -> BoolArray:
    column = read_condition_column(dataset, condition.column)
    if condition.operator in SWAPPED_COMPARISONS:
        return _compute_inequality_mask(dataset, condition, column)
    match condition.operator:
        case "in":
            return _compute_membership_mask(condition, column)
        case "not in":
            return ~_compute_membership_mask(condition, column) & ~compute_missing_mask(column)
        case "is missing":
            return compute_missing_mask(column)
        case "is not missing":
            return ~compute_missing_mask(column)
    raise InputError(
        f"The operator '{condition.operator}' of the condition on '{condition.column}' is unknown."
    )


def compute_subgroup_mask(dataset: Dataset, conditions: str | Iterable[Condition]) -> BoolArray:
    """Find the rows of a dataset that satisfy all conditions.

    Parameters
    ----------
    dataset : Dataset
        The result of `bind`.
    conditions : str or iterable of Condition
        For example, "sex = female and age > 80". A feature's name refers to the column that is bound to it.

    Returns
    -------
    ndarray of bool
        One value per row.

    Raises
    ------
    InputError
        If the text is invalid, or a column is absent or has an incompatible type.
    """
    mask = np.ones(len(dataset), dtype=bool)
    for condition in parse_conditions(conditions) if isinstance(conditions, str) else conditions:
        mask &= _compute_condition_mask(dataset, condition)
    return mask


def list_categories(dataset: Dataset, name: str) -> list[str]:
    """List the categories of the column `name` that occur in `dataset` or that the model knows."""
    name = resolve_column_name(dataset, name)
    column = read_condition_column(dataset, name)
    if isinstance(column, NumberColumn):
        return []
    known_labels = list_known_labels(dataset.model, name) if name in dataset.binding.columns else []
    return list(dict.fromkeys([*column.labels, *known_labels]))


def validate_conditions(datasets: Sequence[Dataset], conditions: Iterable[Condition]) -> None:
    """Raise InputError if a condition applies to none of `datasets`, or names a category that none of them has."""
    for condition in conditions:
        errors, categories = [], dict[str, None]()
        for dataset in datasets:
            try:
                _compute_condition_mask(dataset, condition)
                categories |= dict.fromkeys(list_categories(dataset, condition.column))
            except InapplicableConditionError as error:
                errors.append(error)
        if errors and len(errors) == len(datasets):
            raise errors[0]
        if categories and condition.operator in ("in", "not in"):
            match_category = build_category_matcher(categories)
            if unknown_values := [value for value in condition.values if match_category(value) is None]:
                raise InputError(
                    f"'{condition.column}' has no value {format_list(unknown_values)}. "
                    f"Its values are {format_list(categories, 8)}."
                )

"""Subsets of a dataset: the rows that an edit selects, and the subgroups of a column."""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ebm_engine.editing.bounds import compute_cut
from ebm_engine.editing.selection import Region, select_bins
from ebm_engine.evaluation.cohorts.condition_masks import read_condition_column
from ebm_engine.evaluation.cohorts.conditions import Condition, Conditions
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.formatting import format_exact_number
from ebm_engine.model import (
    BoolArray,
    IndexArray,
    LabelColumn,
    Model,
    NumberColumn,
    TermKey,
)
from ebm_engine.model.labels import get_labels

_MAX_SUBGROUPS = 20
_MAX_DISCRETE_VALUES = 8


class Subgroup(NamedTuple):
    """Some rows of a dataset.

    Attributes
    ----------
    label : str
        The display name, which is unique within a partition.
    rows : ndarray of int
        The row indices.
    conditions : tuple of Condition or None
        The conditions that select `rows`; None for unreadable numbers, which no condition selects.
    """

    label: str
    rows: IndexArray
    conditions: Conditions | None = None


def compute_selection_mask(
    dataset: Dataset, model: Model, term: TermKey, where: tuple[Region, ...]
) -> BoolArray:
    """Return a mask of the rows of `dataset` that are in the regions `where` of `term`.

    The mask is all true if `where` is empty.
    """
    refined, masks = select_bins(model, model.get_term(term), where)
    is_selected = np.ones(len(dataset), dtype=bool)
    for axis, mask in zip(refined.axes, masks, strict=True):
        if not mask.all():
            is_selected &= mask.take(dataset.rows.get_bins(axis))
    return is_selected


def _discretize_column(name: str, column: NumberColumn) -> tuple[LabelColumn, list[Conditions | None]]:
    """Convert the numeric `column` to a column of subgroup labels, and list the conditions of each label.

    If there are at most `_MAX_DISCRETE_VALUES` distinct values, each value is a label. Otherwise the labels are
    quartile ranges.
    """
    is_present = ~np.isnan(column.values)
    sorted_values = np.sort(column.values[is_present])
    unique_values = np.unique(sorted_values)
    if len(unique_values) <= _MAX_DISCRETE_VALUES:
        labels, cuts = [format_exact_number(value) for value in unique_values], unique_values[1:]
        conditions: list[Conditions] = [(Condition(name, "in", (label,)),) for label in labels]
    else:
        quartiles = sorted_values[[len(sorted_values) * quarter // 4 for quarter in (1, 2, 3)]]
        rounded = np.unique([float(f"{value:.3g}") for value in quartiles])
        cuts = rounded if len(rounded) == len(np.unique(quartiles)) else np.unique(quartiles)
        cuts = cuts[cuts > sorted_values[0]] if cuts[-1] > sorted_values[0] else unique_values[1:2]
        inner_labels = [
            f"{format_exact_number(low)} to under {format_exact_number(high)}" for low, high in pairwise(cuts)
        ]
        labels = [
            f"under {format_exact_number(cuts[0])}",
            *inner_labels,
            f"{format_exact_number(cuts[-1])} and up",
        ]
        bounds = [(format_exact_number(cut),) for cut in cuts]
        lower_conditions: list[Conditions] = [(), *((Condition(name, ">=", bound),) for bound in bounds)]
        upper_conditions: list[Conditions] = [*((Condition(name, "<", bound),) for bound in bounds), ()]
        conditions = [lower + upper for lower, upper in zip(lower_conditions, upper_conditions, strict=True)]
        cuts = np.array([compute_cut(cut) for cut in cuts.tolist()])
    codes = np.where(is_present, np.searchsorted(cuts, column.values, side="right"), -1)
    if column.unreadable is not None:
        codes[column.unreadable] = len(labels)
    return LabelColumn(codes, (*labels, "(unreadable)")), [*conditions, None]


def partition_by_column(dataset: Dataset, column: str, model: Model | None = None) -> list[Subgroup]:
    """Partition the rows of `dataset` into subgroups by any of its columns.

    A categorical column gives its categories by decreasing frequency, with the rare ones pooled. A numeric column
    gives its distinct values if they are few, and otherwise its quartile ranges. `model` supplies display labels.
    """
    parsed = read_condition_column(dataset, column)
    if isinstance(parsed, NumberColumn):
        grouped, conditions = _discretize_column(column, parsed)
        codes = list(range(len(grouped.labels)))
    else:
        counts = np.bincount(parsed.codes + 1, minlength=len(parsed.labels) + 1)[1:]
        grouped, codes = parsed, np.argsort(-counts, kind="stable")[:_MAX_SUBGROUPS].tolist()
        conditions = [(Condition(column, "in", (parsed.labels[code],)),) for code in codes]
    labels = tuple(grouped.labels[code] for code in codes)
    display_labels = get_labels(model or dataset.model, column)
    subgroups = [
        Subgroup(display_labels.get(label, label), np.flatnonzero(grouped.codes == code), label_conditions)
        for label, code, label_conditions in zip(labels, codes, conditions, strict=True)
    ]
    if len(codes) < len(grouped.labels):
        other_rows = np.flatnonzero(~np.isin(grouped.codes, [*codes, -1]))
        subgroups.append(Subgroup("(all others)", other_rows, (Condition(column, "not in", labels),)))
    subgroups.append(
        Subgroup("(missing)", np.flatnonzero(grouped.codes < 0), (Condition(column, "is missing"),))
    )
    return [subgroup for subgroup in subgroups if len(subgroup.rows)]


def partition_by_columns(
    dataset: Dataset, columns: Sequence[str], model: Model | None = None
) -> list[Subgroup]:
    """Partition the rows of a dataset by one column, or by several crossed.

    Parameters
    ----------
    dataset : Dataset
        The result of `bind`.
    columns : sequence of str
        One or more names of features or columns. A numeric column with many values is divided at its quartiles.
    model : Model, optional
        The model whose display labels name the subgroups; by default that of `dataset`.

    Returns
    -------
    list of Subgroup
        The non-empty combinations, each with its `label`, `rows` and `conditions`.
    """
    first_column, *other_columns = dict.fromkeys(columns)
    subgroups = partition_by_column(dataset, first_column, model)
    for column in other_columns:
        crossed = []
        for outer, inner in product(subgroups, partition_by_column(dataset, column, model)):
            if len(rows := outer.rows[np.isin(outer.rows, inner.rows, kind="table")]):
                conditions = outer.conditions and inner.conditions and outer.conditions + inner.conditions
                crossed.append(Subgroup(f"{outer.label}, {inner.label}", rows, conditions))
        subgroups = crossed
    return subgroups

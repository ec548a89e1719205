"""The single conditions that the automatic searches consider, and the columns that are suitable for them."""

from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ebm_engine.editing.bounds import compute_cut
from ebm_engine.evaluation.cohorts.condition_masks import list_condition_columns, read_condition_column
from ebm_engine.evaluation.cohorts.conditions import Condition
from ebm_engine.evaluation.cohorts.histograms import (
    BIN_COUNT,
    MISSING_BIN,
    OTHER_BIN,
    BinCodes,
    bin_numbers,
    sum_by_bin,
)
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.formatting import find_roundest_number, format_exact_number
from ebm_engine.model import Column, FloatArray, IndexArray, LabelColumn, NumberColumn, Rows
from ebm_engine.model.text_values.normalization import narrow_float32_label
from ebm_engine.parsing.columns import read_column
from ebm_engine.parsing.identifiers import classify_labels, classify_numbers

#: A subgroup with fewer rows is not tested.
MIN_ROW_COUNT = 20
MAX_CONDITION_COUNT = 2 * BIN_COUNT
_SAMPLE_SIZE = 5000
# The limit on the columns that are not features, each of which has to be parsed.
_MAX_OTHER_COLUMNS = 50
# One cut is chosen between each two consecutive quantiles.
_QUANTILE_LEVELS = (0.01, 0.04, 0.09, 0.16, 0.26, 0.38, 0.5, 0.62, 0.74, 0.84, 0.91, 0.96, 0.99)
# A column that is not a feature is treated as a copy of the outcome if a condition on it has a higher correlation
# with the residuals.
_MAX_RESIDUAL_CORRELATION = 0.5


class BinnedColumn(NamedTuple):
    name: str
    codes: BinCodes
    conditions: list[Condition]
    #: (MAX_CONDITION_COUNT, BIN_COUNT): 1 where a bin satisfies a condition. Rows beyond `conditions` are 0.
    membership: FloatArray
    #: (MAX_CONDITION_COUNT,): the number of rows of the whole dataset that satisfy each condition.
    row_counts: FloatArray

    def take_rows(self, row_indices: IndexArray | None) -> BinnedColumn:
        return self if row_indices is None else self._replace(codes=self.codes[row_indices])

    def sum_by_condition(self, values: FloatArray) -> FloatArray:
        """Sum the per-row `values` for each condition. The result has shape (MAX_CONDITION_COUNT, VALUE_COUNT)."""
        return self.membership @ sum_by_bin(self.codes, values)


# Entries are released together with the dataset's rows.
_BINNED_COLUMNS: WeakKeyDictionary[Rows, dict[str, BinnedColumn | None]] = WeakKeyDictionary()


def _is_identifier(name: str, sample: Column) -> bool:
    """Return whether `sample`, from the column `name`, holds identifiers, dates or free text."""
    if isinstance(sample, NumberColumn):
        values = sample.values[np.isfinite(sample.values)]
        unique_values, is_ascending = np.unique(values), bool((np.diff(values) > 0).all())
        return len(values) > 1 and bool(
            classify_numbers(name, unique_values, len(unique_values), len(values), is_ascending)
        )
    codes, counts = np.unique(sample.codes[sample.codes >= 0], return_counts=True)
    return len(codes) > max(counts.sum() / 2, OTHER_BIN) or bool(
        classify_labels(name, [sample.labels[code] for code in codes], counts.astype(float))
    )


def _format_value(value: float) -> str:
    return narrow_float32_label(format_exact_number(value))


def _bin_numeric_column(
    name: str, column: NumberColumn, sample: FloatArray
) -> tuple[BinCodes, dict[Condition, range | list[int]]]:
    sample = np.sort(sample[np.isfinite(sample)])
    unique_values = np.unique(sample)
    if len(unique_values) <= len(_QUANTILE_LEVELS):
        bounds = [_format_value(value) for value in unique_values[1:]]
    else:
        quantiles = np.unique(sample[(np.array(_QUANTILE_LEVELS) * len(sample)).astype(np.intp)])
        # Adding a small fraction of each interval excludes its lower end, which may be a point mass.
        bounds = [
            _format_value(find_roundest_number(low + (high - low) * 1e-3, high + (high - low) * 1e-3))
            for low, high in pairwise(quantiles.tolist())
        ]
    codes = bin_numbers(column.values, np.array([compute_cut(float(bound)) for bound in bounds]))
    if column.unreadable is not None:
        codes[column.unreadable] = OTHER_BIN
    bins: dict[Condition, range | list[int]] = {}
    if len(unique_values) == 2 and np.isin(column.values[codes < OTHER_BIN], unique_values).all():
        for code, value in enumerate(unique_values):
            bins[Condition(name, "in", (_format_value(value),))] = [code]
        return codes, bins
    for code, bound in enumerate(bounds, start=1):
        bins[Condition(name, "<", (bound,))] = range(code)
        bins[Condition(name, ">=", (bound,))] = range(code, OTHER_BIN)
    return codes, bins


def _bin_label_column(name: str, column: LabelColumn) -> tuple[BinCodes, dict[Condition, range | list[int]]]:
    counts = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)[1:]
    category_count = np.count_nonzero(counts)
    frequent_codes = np.argsort(-counts, kind="stable")[: min(category_count, OTHER_BIN)]
    bin_by_code = np.full(len(counts) + 1, OTHER_BIN, dtype=np.uint8)
    bin_by_code[frequent_codes], bin_by_code[-1] = np.arange(len(frequent_codes)), MISSING_BIN
    bins: dict[Condition, range | list[int]] = {}
    for index, code in enumerate(frequent_codes):
        bins[Condition(name, "in", (column.labels[code],))] = [index]
        if category_count > 2:
            other_bins = [other for other in range(MISSING_BIN) if other != index]
            bins[Condition(name, "not in", (column.labels[code],))] = other_bins
    return bin_by_code[column.codes], bins


def _bin_column(dataset: Dataset, name: str) -> BinnedColumn | None:
    """Bin the column `name`; return None if it holds identifiers or has only one value."""
    row_count = len(dataset)
    sample_indices = np.sort(np.random.default_rng(0).choice(row_count, min(row_count, _SAMPLE_SIZE), False))
    if dataset.binding.columns.get(name):
        sample = dataset.rows.columns[name].take_rows(sample_indices)
    else:
        sample = read_column(dataset.frame[name].iloc[sample_indices], dataset.decimal_mark)
    if _is_identifier(name, sample):
        return None
    column = read_condition_column(dataset, name)
    if isinstance(column, NumberColumn):
        codes, bins = _bin_numeric_column(name, column, column.values[sample_indices])
    else:
        codes, bins = _bin_label_column(name, column)
    if not row_count or codes.min() == codes.max():
        return None
    if codes.max() == MISSING_BIN:
        bins[Condition(name, "is missing")] = [MISSING_BIN]
        bins[Condition(name, "is not missing")] = range(MISSING_BIN)
    membership = np.zeros((MAX_CONDITION_COUNT, BIN_COUNT))
    for index, bin_indices in enumerate(bins.values()):
        membership[index, list(bin_indices)] = 1
    return BinnedColumn(
        name, codes, list(bins), membership, membership @ np.bincount(codes, minlength=BIN_COUNT)
    )


def bin_candidate_columns(dataset: Dataset) -> list[BinnedColumn]:
    """Bin the features and other columns of `dataset`, except its outcome, weight, offset and identifiers."""
    binding, cached_columns = dataset.binding, _BINNED_COLUMNS.setdefault(dataset.rows, {})
    excluded = {binding.target, binding.weight, binding.offset, binding.identifier, binding.date}
    feature_count = sum(column is not None for column in binding.columns.values())
    names = [name for name in list_condition_columns(dataset) if name not in excluded]
    names = names[: feature_count + _MAX_OTHER_COLUMNS]
    for name in names:
        if name not in cached_columns:
            cached_columns[name] = _bin_column(dataset, name)
    return [column for name in names if (column := cached_columns[name]) is not None]


def find_outcome_proxies(dataset: Dataset, columns: list[BinnedColumn], residuals: FloatArray) -> list[str]:
    """Name the `columns` that are not features and that restate the outcome, such as a claim amount.

    A subgroup that is defined by its outcome is miscalibrated under any model. `residuals` has one value per row of
    `columns`.
    """
    other_columns = [column for column in columns if not dataset.binding.columns.get(column.name)]
    if not other_columns:
        return []
    centered, row_count = residuals - residuals.mean(), len(residuals)
    values = np.column_stack([centered, np.ones(row_count), np.zeros((row_count, 2))])
    limit = _MAX_RESIDUAL_CORRELATION**2 * (centered @ centered)
    proxies = []
    for column in other_columns:
        sums, counts = column.sum_by_condition(values).T[:2]
        if (sums**2 > limit * np.maximum(counts * (1 - counts / row_count), 1)).any():
            proxies.append(column.name)
    return proxies

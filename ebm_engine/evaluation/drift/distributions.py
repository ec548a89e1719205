"""The weighted distribution of a dataset, or of a model's training data, over the bins of a term."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.drift.merged_bins import merge_bins
from ebm_engine.model import Axis, CategoricalAxis, FloatArray, IndexArray, Model, NumberColumn, Rows, Term
from ebm_engine.model.target import Target, compute_effective_count

_NUMERIC_STEP_COUNT, _CATEGORY_STEP_COUNT = 10, 12
#: Bin weights that are not row counts do not give the size of the training sample. It is taken to be at least this.
_MIN_WEIGHTED_TRAINING_COUNT = 200
_SPARE_CACHE_ENTRIES = 32


class FeatureReference(NamedTuple):
    """The reference distribution of one feature."""

    #: The fraction of the weight in each bin.
    fractions: FloatArray
    #: The merged bin of each bin.
    bin_steps: IndexArray
    #: The number of independent, unweighted rows that would be as precise.
    effective_count: float

    @property
    def step_fractions(self) -> FloatArray:
        return np.bincount(self.bin_steps, self.fractions)


class ValueDistribution(Struct, frozen=True, eq=False):
    """The weighted distribution of the finite values of a numeric feature in a dataset."""

    #: In increasing order.
    values: FloatArray
    #: The fraction of the dataset's weight, missing values included, that precedes each of `values`; then the total.
    cumulative_fractions: FloatArray

    @classmethod
    def from_dataset(cls, dataset: Dataset, feature: str, row_indices: IndexArray | None = None) -> Self:
        """Build the distribution of `feature` over all rows of `dataset`, or over `row_indices`."""
        column, rows = dataset.rows.columns[feature], slice(None) if row_indices is None else row_indices
        assert isinstance(column, NumberColumn)
        values, weights = column.values[rows], dataset.target.weights[rows]
        total, is_finite = weights.sum() or 1.0, np.isfinite(values)
        if (weights == 1).all():
            values = np.sort(values[is_finite])
            return cls(values, np.arange(len(values) + 1) / total)
        order = np.flatnonzero(is_finite)[np.argsort(values[is_finite])]
        return cls(values[order], np.append(0, np.cumsum(weights[order])) / total)

    def compute_median(self) -> float:
        """Return the lower weighted median, or NaN if there are no values."""
        if not len(self.values):
            return math.nan
        cumulative = self.cumulative_fractions[1:]
        return float(self.values[np.searchsorted(cumulative, cumulative[-1] / 2)])

    def compute_fractions(self, edges: FloatArray) -> FloatArray:
        """Return the fraction of the weight between successive `edges`. Only the last interval includes its end."""
        indices = np.searchsorted(self.values, edges)
        indices[-1] = np.searchsorted(self.values, edges[-1], side="right")
        return np.diff(self.cumulative_fractions[indices])

    def compute_outside_fraction(self, low: float, high: float) -> float:
        """Return the fraction of the weight on values below `low` or above `high`."""
        return float(self.cumulative_fractions[-1] - self.compute_fractions(np.array([low, high]))[0])


class _FractionCache(NamedTuple):
    weights: FloatArray
    #: Returns a dict that holds the fractions for the given axes, once they are computed.
    get_entry: Callable[[tuple[Axis, ...]], dict[str, FloatArray]]


_FRACTION_CACHES: WeakKeyDictionary[Rows, _FractionCache] = WeakKeyDictionary()


def compute_cell_fractions(dataset: Dataset, axes: tuple[Axis, ...]) -> FloatArray:
    """Compute the fraction of the weight of `dataset` in each cell of a table with `axes`.

    The result is cached for the lifetime of the dataset's rows. Callers must not mutate it.
    """
    weights, cache = dataset.target.weights, _FRACTION_CACHES.get(dataset.rows)
    if cache is None or cache.weights is not weights:
        max_size = len(dataset.model.terms) + len(dataset.model.features) + _SPARE_CACHE_ENTRIES
        cache = _FRACTION_CACHES[dataset.rows] = _FractionCache(weights, lru_cache(max_size)(lambda _: {}))
    entry = cache.get_entry(axes)
    if not entry:
        shape = [axis.size for axis in axes]
        totals = np.bincount(dataset.rows.compute_cell_indices(axes), weights, math.prod(shape))
        entry["fractions"] = totals.reshape(shape) / (totals.sum() or 1.0)
    return entry["fractions"]


def estimate_effective_count(target: Target, bins: IndexArray, bin_steps: IndexArray) -> float:
    """Estimate the effective sample size of a histogram of the weighted, and possibly grouped, rows of `target`.

    `bins` holds each row's bin index in the model. `bin_steps` maps each such index to a bar of the histogram.

    This is Kish's effective sample size or, with groups, the first-order Rao-Scott correction if that is smaller.
    """
    count = compute_effective_count(target.weights)
    if target.groups is None:
        return count
    steps, step_count = bin_steps[bins], int(bin_steps[-1]) + 1
    total = target.weights.sum()
    group_totals = np.bincount(
        target.groups * step_count + steps, target.weights / total, (target.groups.max() + 1) * step_count
    ).reshape(-1, step_count)
    fractions = group_totals.sum(axis=0)
    variances = ((group_totals - np.outer(group_totals.sum(axis=1), fractions)) ** 2).sum(axis=0)
    is_occupied = fractions > 0
    inverse_count = (variances[is_occupied] / fractions[is_occupied]).sum() / max(
        int(is_occupied.sum()) - 1, 1
    )
    return 1 / max(float(inverse_count), 1 / count)


def _estimate_training_count(model: Model, bin_weights: FloatArray) -> float:
    """Estimate the effective size of the training sample, which is the sum of `bin_weights` if they count rows."""
    if not (model.weight_name or model.group_name or (bin_weights % 1).any()):
        return float(bin_weights.sum())
    distinct_count = 0 if model.group_name else max(feature.n_unique or 0 for feature in model.features)
    return max(distinct_count, _MIN_WEIGHTED_TRAINING_COUNT)


def compute_feature_reference(
    model: Model, term: Term, axis: Axis, reference: Dataset | None
) -> FeatureReference:
    """Compute the distribution over `axis` of the dataset `reference` or, if it is None, of the weights of `term`."""
    if reference is None:
        other_axes = tuple(index for index, name in enumerate(term.features) if name != axis.feature)
        weights = term.get_effective_weights().sum(axis=other_axes)
    else:
        weights = compute_cell_fractions(reference, (axis,))
    fractions = weights / weights.sum()
    max_count = _CATEGORY_STEP_COUNT if isinstance(axis, CategoricalAxis) else _NUMERIC_STEP_COUNT
    # Rounding makes the steps independent of the scale of the weights.
    bin_steps = merge_bins(axis, (fractions * 2**40).round(), max_count)
    if reference is None:
        return FeatureReference(fractions, bin_steps, _estimate_training_count(model, weights))
    return FeatureReference(
        fractions,
        bin_steps,
        estimate_effective_count(reference.target, reference.rows.get_bins(axis), bin_steps),
    )

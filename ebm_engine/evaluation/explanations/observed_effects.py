"""A term's scores as estimated from a dataset's outcomes, with the rest of the model fixed."""

from typing import NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.performance.intercept_solver import (
    compute_one_vs_rest_scores,
    compute_responses_and_slopes,
    solve_offsets,
)
from ebm_engine.evaluation.performance.metrics import convert_non_finite_to_none
from ebm_engine.evaluation.performance.variance import find_clusters
from ebm_engine.model import (
    REAL,
    Axis,
    ContinuousAxis,
    FloatArray,
    IndexArray,
    NumberColumn,
    TermKey,
    scoring,
)

_MAX_GROUPS_BY_ORDER = {1: 20, 2: 5}
_ROWS_PER_GROUP = 100
_MIN_GROUP_ROWS = 5


class BinRange(NamedTuple):
    """The inclusive range of bin indices `first` to `last` on one axis of a term. Index 0 is the missing bin."""

    first: int
    last: int
    #: The mean feature value of the rows, at which the point is plotted; None for categories, missing and unseen.
    centre: float | None


class ObservedEffect(NamedTuple):
    #: The bins of this group of cells, as one range per axis of the term.
    spans: tuple[BinRange, ...]
    n_rows: int
    #: `current` is the term's mean score over the group's rows. `suggested` is the score at which their mean prediction
    #: would equal their mean outcome.
    current: float
    suggested: float
    standard_error: float


def _find_group_starts(axis: Axis, bins: IndexArray, n_groups: int) -> IndexArray:
    """Partition the bins of `axis` into groups, and return the index of the first bin of each group.

    `bins` holds the bin of each row. Numeric bins are merged into about `n_groups` groups with similar row counts.
    Each category, the missing bin, the unseen bin and each point mass forms a separate group.
    """
    if not isinstance(axis, ContinuousAxis):
        return np.arange(axis.size)
    counts = np.bincount(bins, minlength=axis.size)[REAL]
    group_size = max(counts.sum() / n_groups, 1)
    is_point_mass = (counts >= group_size) | (np.count_nonzero(counts) <= n_groups)
    groups = (np.cumsum(counts) - counts / 2) // group_size
    is_start = (np.diff(groups) > 0) | is_point_mass[1:] | is_point_mass[:-1]
    return np.array([0, 1, *(np.flatnonzero(is_start) + 2), axis.size - 1])


def _estimate_residual_variances(
    labelled: Predictions, groups: IndexArray, residuals: FloatArray
) -> FloatArray:
    """Return the sandwich variance of the weighted sum of `residuals` in each of `groups`.

    The rows of one cluster of `labelled` are summed first. The variance is not finite for a group with one cluster.
    """
    totals, clusters = labelled.weights * residuals, find_clusters(labelled).codes
    if clusters is not None:
        stride = int(clusters.max()) + 1
        pairs, pair_indices = np.unique(groups * stride + clusters, return_inverse=True)
        groups, totals = pairs // stride, np.bincount(pair_indices, totals)
    cluster_counts = np.bincount(groups)
    return np.bincount(groups, totals**2) * cluster_counts / (cluster_counts - 1)


def estimate_observed_effects(
    dataset: Dataset, predictions: Predictions, term_key: TermKey, output_index: int = 0
) -> list[ObservedEffect]:
    """Estimate the scores of the term `term_key` from the outcomes in `dataset`, with the other terms fixed.

    Adjacent cells are merged into groups, and each group with at least `_MIN_GROUP_ROWS` labelled rows gives one
    estimate. Estimates are on the scale of the term's stored scores: they refer to the second class of a binary
    model, or to the class at `output_index` of a multiclass model. `predictions` must come from the plotted model
    version, and may cover all rows or a subset. Its weights, offsets and groups are used.
    """
    labelled, term = predictions.labelled, predictions.model.get_term(term_key)
    if labelled.outcomes is None or not len(labelled):
        return []
    rows = slice(None) if labelled.row_indices is None else labelled.row_indices
    supported_group_count = int((len(labelled) / _ROWS_PER_GROUP) ** (1 / len(term_key)))
    n_groups = int(np.clip(supported_group_count, 3, _MAX_GROUPS_BY_ORDER.get(len(term_key), 3)))
    bins = [dataset.rows.get_bins(axis)[rows] for axis in term.axes]
    starts = [
        _find_group_starts(axis, axis_bins, n_groups) for axis, axis_bins in zip(term.axes, bins, strict=True)
    ]
    axis_groups = [
        (np.searchsorted(axis_starts, np.arange(axis.size), side="right") - 1)[axis_bins]
        for axis, axis_starts, axis_bins in zip(term.axes, starts, bins, strict=True)
    ]
    sizes = [len(axis_starts) for axis_starts in starts]
    groups = np.ravel_multi_index(axis_groups, sizes)
    counts = np.bincount(groups)

    is_regression = predictions.task == "regression"
    observed = (
        labelled.outcomes
        if is_regression
        else labelled.outcomes == (output_index if predictions.task == "multiclass" else 1)
    )
    weights = labelled.weights
    weight_totals, totals = np.bincount(groups, weights), np.bincount(groups, weights * observed)
    scores, link = compute_one_vs_rest_scores(labelled, output_index)
    with np.errstate(all="ignore"):
        # If a group's outcomes are all equal, moving its class total by half a row keeps the estimate finite.
        half_row = 0.5 * weight_totals / counts
        is_constant = ~np.bincount(groups, observed).astype(bool) | (np.bincount(groups, observed) == counts)
        if not is_regression:
            totals = np.where(is_constant, totals.clip(half_row, weight_totals - half_row), totals)
        offsets = solve_offsets(scores, link, groups, totals, weights)
        responses, slopes = compute_responses_and_slopes(scores + offsets[groups], link)
        variances = _estimate_residual_variances(labelled, groups, observed - responses)
        if not is_regression:
            binomial_variances = np.bincount(groups, weights**2 * responses * (1 - responses))
            is_simple_sample = labelled.groups is None and np.ptp(weights) == 0
            variances = np.where(is_constant | is_simple_sample, binomial_variances, variances)
        standard_errors = np.sqrt(variances) / np.bincount(groups, weights * slopes)
        contributions = scoring.compute_term_contribution(term, dataset.rows)[rows, output_index]
        current = np.bincount(groups, weights * contributions) / weight_totals
        columns = [dataset.rows.columns[name] for name in term.features]
        centres = [
            np.bincount(groups, weights * column.values[rows]) / weight_totals
            if isinstance(column, NumberColumn)
            else None
            for column in columns
        ]

    def build_bin_range(axis_index: int, index: int, group: int) -> BinRange:
        edges, centre = [*starts[axis_index], term.axes[axis_index].size], centres[axis_index]
        return BinRange(
            int(edges[index]),
            int(edges[index + 1]) - 1,
            None if centre is None else convert_non_finite_to_none(centre[group]),
        )

    return [
        ObservedEffect(
            tuple(
                build_bin_range(axis_index, int(index), group)
                for axis_index, index in enumerate(np.unravel_index(group, sizes))
            ),
            int(counts[group]),
            float(current[group]),
            float(current[group] + offsets[group]),
            float(standard_errors[group]),
        )
        for group in np.flatnonzero((counts >= _MIN_GROUP_ROWS) & np.isfinite(standard_errors)).tolist()
    ]

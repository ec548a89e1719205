"""The columns whose distribution differs most between a subset of rows and the rest."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.formatting import format_statistic
from ebm_engine.model import (
    MISSING,
    REAL,
    Axis,
    BoolArray,
    CategoricalAxis,
    FloatArray,
    IndexArray,
    Model,
    NumberColumn,
)
from ebm_engine.model.inputs import find_primary_terms
from ebm_engine.model.labels import list_bin_names
from ebm_engine.model.target import compute_effective_count

_MIN_DISTANCE = 0.05


class DistributionShift(NamedTuple):
    """The difference in one feature's distribution between a subset of rows and the other rows."""

    feature: str
    #: The maximum difference between the groups in a category's frequency or in the cumulative distribution: 0 to 1.
    distance: float
    sentence: str


def _compute_distribution_distance(
    axis: Axis, inside: FloatArray, outside: FloatArray
) -> tuple[float, int | None]:
    """Compute the distance between the distributions `inside` and `outside` over the bins of `axis`.

    Return the distance and the index of the bin whose frequencies differ by that amount. The index is None if the
    distance comes from the cumulative distributions of a continuous feature.
    """
    differences = inside - outside
    if isinstance(axis, CategoricalAxis):
        # Break a tie in favour of the category that is more frequent in `inside`.
        bin_index = int(np.argmax(np.abs(differences) + 1e-9 * np.sign(differences)))
        return abs(differences[bin_index]), bin_index
    cumulative_distance = 0.0
    if inside[REAL].any() and outside[REAL].any():
        cumulative = [np.cumsum(fractions[REAL]) / fractions[REAL].sum() for fractions in (inside, outside)]
        cumulative_distance = np.abs(cumulative[0] - cumulative[1]).max() * min(
            inside[REAL].sum(), outside[REAL].sum()
        )
    return (
        (cumulative_distance, None)
        if cumulative_distance >= abs(differences[MISSING])
        else (abs(differences[MISSING]), MISSING)
    )


def _compute_median(values: FloatArray, weights: FloatArray) -> float:
    if not len(values) or np.ptp(weights) == 0:
        return float(np.median(values))
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _describe_location_shift(model: Model, dataset: Dataset, name: str, is_selected: BoolArray) -> str:
    """Describe how the median of the feature `name` differs between the selected rows and the other rows.

    The mean is used instead if the formatted medians are equal or all values are 0 or 1.
    """
    column, feature = dataset.rows.columns[name], model.get_feature(name)
    assert isinstance(column, NumberColumn)
    weights = dataset.target.weights
    is_known = np.isfinite(column.values) & (weights > 0)
    groups = [
        (column.values[mask], weights[mask]) for mask in (is_known & is_selected, is_known & ~is_selected)
    ]
    statistic = "median"
    selected_text, other_text = (format_statistic(_compute_median(*group)) for group in groups)
    if selected_text == other_text or np.isin(column.values[is_known], (0, 1)).all():
        statistic = "mean"
        selected_text, other_text = (
            format_statistic(np.average(values, weights=weights)) for values, weights in groups
        )
    unit = f" {feature.unit}" if feature.unit else ""
    return f"Their {statistic} {feature.title} is {selected_text}{unit}, against {other_text} in the rest."


def find_distribution_shifts(
    dataset: Dataset,
    model: Model,
    rows: BoolArray | IndexArray,
    excluded_features: Collection[str] = (),
    max_count: int = 5,
) -> list[DistributionShift]:
    """Find the features whose distribution differs significantly between `rows` and the other rows of `dataset`.

    Return at most `max_count` results, by decreasing distance. The features in `excluded_features` are skipped. Use
    that parameter for the features by which `rows` were selected. The distributions are weighted.
    """
    is_selected = np.zeros(len(dataset), dtype=bool)
    is_selected[rows] = True
    row_indices = np.flatnonzero(is_selected)
    inside_weights, outside_weights = (
        dataset.target.weights[row_indices],
        dataset.target.weights * ~is_selected,
    )
    n_inside, n_outside = compute_effective_count(inside_weights), compute_effective_count(outside_weights)
    if not n_inside or not n_outside:
        return []
    # The 5% critical value of the two-sample Kolmogorov-Smirnov test.
    min_distance = max(_MIN_DISTANCE, 1.36 * np.sqrt(1 / n_inside + 1 / n_outside))
    candidates = []
    for name, (_, axis) in find_primary_terms(model).items():
        bins = dataset.rows.get_bins(axis)
        totals = (
            np.bincount(bins[row_indices], inside_weights, axis.size),
            np.bincount(bins, outside_weights, axis.size),
        )
        inside, outside = (bin_totals / bin_totals.sum() for bin_totals in totals)
        distance, bin_index = _compute_distribution_distance(axis, inside, outside)
        if distance >= min_distance and name not in excluded_features:
            candidates.append((float(distance), axis, bin_index, inside, outside))
    shifts = []
    for distance, axis, bin_index, inside, outside in sorted(candidates, key=lambda candidate: -candidate[0])[
        :max_count
    ]:
        if bin_index is None:
            message = _describe_location_shift(model, dataset, axis.feature, is_selected)
        else:
            names = list_bin_names(model.get_feature(axis.feature), axis)
            labels = [f"'{name}'" for name in names] if isinstance(axis, CategoricalAxis) else []
            value = ["missing", *labels, "an unseen category"][bin_index]
            frequency_text = f"{inside[bin_index]:.0%} of them, against {outside[bin_index]:.0%} of the rest"
            message = f"{model.format_term_title([axis.feature])} is {value} in {frequency_text}."
        shifts.append(DistributionShift(axis.feature, distance, message))
    return shifts

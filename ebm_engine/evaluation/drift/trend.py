"""Predictions, outcomes and drift by calendar period."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.drift.distributions import compute_feature_reference, estimate_effective_count
from ebm_engine.evaluation.drift.feature_drift import (
    MODERATE_PSI,
    SIGNIFICANCE_LEVEL,
    describe_unavailable_drift,
    find_drift_axes,
)
from ebm_engine.evaluation.drift.periods import Periods, PeriodUnit
from ebm_engine.evaluation.drift.stability_index import compare_fractions
from ebm_engine.evaluation.performance.intervals import Estimate, estimate_metrics
from ebm_engine.model import IndexArray, Model


class LargestDrift(NamedTuple):
    """The feature with the largest population stability index in one period."""

    feature: str
    psi: float
    #: Whether the drift is at least moderate and exceeds sampling noise, allowing for all features and periods.
    is_drifted: bool


class TrendPeriod(Struct, frozen=True):
    #: Successive periods have successive indices.
    index: int
    label: str
    row_count: int
    #: Weighted means. `mean_observed` covers the rows with an outcome, if there are any.
    mean_prediction: float | None
    mean_observed: float | None
    #: Over the rows with an outcome; None if there are none.
    observed_expected_ratio: Estimate | None
    #: None without a reference, or if the predictions cover only a subset of the dataset.
    largest_drift: LargestDrift | None


class Trend(NamedTuple):
    unit: PeriodUnit
    #: In chronological order. Periods without rows are omitted.
    periods: list[TrendPeriod]
    undated_count: int


def _find_largest_drifts(
    model: Model, dataset: Dataset, reference: Dataset | None, period_rows: list[IndexArray]
) -> list[LargestDrift | None]:
    """Find the feature with the largest index among each element of `period_rows`, preferring drifted features."""
    candidates: list[list[LargestDrift]] = [[] for _ in period_rows]
    axes, targets = find_drift_axes(model, dataset), [dataset.target.take_rows(rows) for rows in period_rows]
    for name, (term, axis) in axes.items():
        expected = compute_feature_reference(dataset.model, term, axis, reference)
        expected_fractions, bins = expected.step_fractions, dataset.rows.get_bins(axis)
        for rows, target, period_candidates in zip(period_rows, targets, candidates, strict=True):
            totals = np.bincount(expected.bin_steps[bins[rows]], target.weights, len(expected_fractions))
            comparison = compare_fractions(
                totals / totals.sum(),
                estimate_effective_count(target, bins[rows], expected.bin_steps),
                expected_fractions,
                expected.effective_count,
            )
            is_significant = comparison.p_value * len(axes) * len(period_rows) < SIGNIFICANCE_LEVEL
            period_candidates.append(
                LargestDrift(name, comparison.psi, is_significant and comparison.excess_psi >= MODERATE_PSI)
            )
    return [
        max(drifts, key=lambda drift: (drift.is_drifted, drift.psi), default=None) for drifts in candidates
    ]


def compute_trend(
    dataset: Dataset, predictions: Predictions, periods: Periods, reference: Dataset | None = None
) -> Trend:
    """Summarize `predictions`, for all rows of `dataset` or a subset, in each of `periods`.

    `periods` is the result of `assign_periods`, and `reference` is as in `measure_drift`. Rows with the weight 0 are
    left out.
    """
    indices = np.flatnonzero(predictions.weights > 0)
    row_periods = periods.row_periods[predictions.get_dataset_indices(indices)]
    values = np.unique(row_periods[row_periods >= 0]).tolist()
    period_rows = [indices[row_periods == value] for value in values]
    drifts: list[LargestDrift | None] = [None] * len(values)
    if predictions.row_indices is None and not describe_unavailable_drift(
        predictions.model, dataset, reference
    ):
        drifts = _find_largest_drifts(predictions.model, dataset, reference, period_rows)
    summaries = []
    for value, rows, drift in zip(values, period_rows, drifts, strict=True):
        subset = predictions.take_rows(rows)
        estimates = estimate_metrics(subset, ["mean_predicted", "mean_observed", "observed_expected_ratio"])
        summaries.append(
            TrendPeriod(
                index=value,
                label=periods.format_period(value),
                row_count=len(rows),
                mean_prediction=estimates["mean_predicted"].value,
                mean_observed=estimates["mean_observed"].value,
                observed_expected_ratio=estimates["observed_expected_ratio"]
                if len(subset.labelled)
                else None,
                largest_drift=drift,
            )
        )
    return Trend(periods.unit, summaries, int(np.count_nonzero(row_periods < 0)))

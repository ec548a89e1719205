"""Paired confidence intervals for the change in each summary metric."""

from typing import NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.performance import metrics
from ebm_engine.evaluation.performance.metric_definitions import (
    MetricDefinition,
    list_summary_definitions,
)
from ebm_engine.evaluation.performance.variance import estimate_variance


class MetricChange(NamedTuple):
    """The change in one metric between two versions of a model. Undefined values are None.

    Attributes
    ----------
    metric : Metric
        The metric, with its display `label`.
    before, after : float or None
        The metric's value for each version.
    change : float or None
        `after` minus `before`.
    low, high : float or None
        The bounds of the paired 95% confidence interval of `change`.
    """

    metric: metrics.Metric
    before: float | None
    after: float | None
    change: float | None
    low: float | None
    high: float | None


def metric_changes(before: Predictions, after: Predictions, intervals: bool = True) -> list[MetricChange]:
    """Compare the summary metrics of two versions of a model.

    Parameters
    ----------
    before, after : Predictions
        The results of `ScoreCache.scored` for the same rows.
    intervals : bool, default=True
        Whether to compute paired 95% confidence intervals, which take several times as long as the metrics.

    Returns
    -------
    list of MetricChange
        One item per summary metric.
    """
    definitions = list_summary_definitions(after)
    metric_pairs = zip(
        metrics.compute_summary_metrics(before), metrics.compute_summary_metrics(after), strict=True
    )
    changes = [_subtract_metrics(old, new) for old, new in metric_pairs]
    if not intervals:
        return changes
    return [_add_interval(*pair, before, after) for pair in zip(changes, definitions, strict=True)]


def estimate_metric_change(
    definition: MetricDefinition, before: Predictions, after: Predictions
) -> MetricChange:
    """Compare one metric between `before` and `after`, which hold the same rows, with a paired 95% interval."""
    change = _subtract_metrics(
        metrics.compute_metric(definition, before), metrics.compute_metric(definition, after)
    )
    return _add_interval(change, definition, before, after)


def _subtract_metrics(old: metrics.Metric, new: metrics.Metric) -> MetricChange:
    change = None if old.value is None or new.value is None else new.value - old.value
    return MetricChange(new, old.value, new.value, change, None, None)


def _add_interval(
    change: MetricChange, definition: MetricDefinition, before: Predictions, after: Predictions
) -> MetricChange:
    if change.change is None or change.metric.has_too_few_events or not definition.has_paired_interval:
        return change
    before, after = (metrics.select_metric_rows(definition, version) for version in (before, after))
    with np.errstate(all="ignore"):
        margin = estimate_variance(after, definition.influences(after) - definition.influences(before)).margin
    return change._replace(
        low=metrics.convert_non_finite_to_none(change.change - margin),
        high=metrics.convert_non_finite_to_none(change.change + margin),
    )

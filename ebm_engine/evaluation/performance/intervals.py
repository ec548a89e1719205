"""Metrics with their analytic 95% confidence intervals."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.predictions import Predictions, memoize_on_instance
from ebm_engine.evaluation.performance.event_counts import has_enough_events
from ebm_engine.evaluation.performance.metric_definitions import (
    METRICS,
    MetricDefinition,
    list_metric_definitions,
)
from ebm_engine.evaluation.performance.metrics import convert_non_finite_to_none, select_metric_rows
from ebm_engine.evaluation.performance.variance import estimate_variance
from ebm_engine.formatting import format_list

__all__ = ["Estimate", "estimate_metrics", "has_enough_events"]


class Estimate(NamedTuple):
    """A metric with its 95% confidence interval.

    Attributes
    ----------
    value : float or None
        None if the metric is undefined, or the rows have too few events to judge it.
    low, high : float or None
        The bounds of the interval, which need not be symmetric. None if `value` or its variance is undefined.
    standard_error : float or None
        The standard error of `value`.
    """

    value: float | None = None
    low: float | None = None
    high: float | None = None
    standard_error: float | None = None


def _estimate_metric(definition: MetricDefinition, predictions: Predictions) -> Estimate:
    rows = select_metric_rows(definition, predictions)
    if predictions.task not in definition.tasks or not len(rows):
        return Estimate()
    if definition.is_withheld(rows):
        return Estimate()
    with np.errstate(all="ignore"):
        if not np.isfinite(value := definition.formula(rows)):
            return Estimate()
        variance = estimate_variance(rows, definition.influences(rows))
        if definition.bounds is None:
            low, high = definition.scale.compute_bounds(value, variance)
        else:
            low, high = definition.bounds(rows, value, variance)
    if not np.isfinite([low, high]).all():
        return Estimate(float(value))
    return Estimate(
        float(value), float(low), float(high), convert_non_finite_to_none(variance.standard_error)
    )


@memoize_on_instance
def _get_estimate_cache(_predictions: Predictions) -> dict[str, Estimate]:
    return {}


def estimate_metrics(predictions: Predictions, keys: Iterable[str] | None = None) -> dict[str, Estimate]:
    """Estimate metrics with their 95% confidence intervals, using the rows' weights, exposures and groups.

    Parameters
    ----------
    predictions : Predictions
        The result of `ScoreCache.scored`.
    keys : iterable of str, optional
        The metrics to estimate, such as "auc". By default, all that apply to the model's task.

    Returns
    -------
    dict of str to Estimate
        By key. All fields are None for a metric of another task.
    """
    if keys is None:
        keys = (definition.key for definition in list_metric_definitions(predictions.task))
    keys, cache = list(keys), _get_estimate_cache(predictions)
    if unknown_keys := [key for key in keys if key not in METRICS]:
        raise InputError(f"Unknown metric {format_list(unknown_keys)}. The keys are {', '.join(METRICS)}.")
    for key in keys:
        if key not in cache:
            cache[key] = _estimate_metric(METRICS[key], predictions)
    return {key: cache[key] for key in keys}

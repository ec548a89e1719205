"""Scalar performance metrics. An undefined metric has the value None."""

from typing import Literal, NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions, memoize_on_instance
from ebm_engine.evaluation.performance.confusion import compute_confusion, compute_confusion_matrix
from ebm_engine.evaluation.performance.metric_definitions import (
    MetricDefinition,
    Unit,
    list_metric_definitions,
    list_summary_definitions,
)

__all__ = [
    "Metric",
    "compute_all_metrics",
    "compute_confusion",
    "compute_confusion_matrix",
    "compute_metric",
    "compute_summary_metrics",
    "convert_non_finite_to_none",
    "select_metric_rows",
]


class Metric(NamedTuple):
    """The value of one metric.

    Attributes
    ----------
    key : str
        The metric's identifier.
    label : str
        The metric's display name.
    value : float or None
        None if there are no rows or the result is not finite.
    better : {"higher", "lower"} or None
        The direction of improvement; None if there is none.
    unit : {"number", "fraction", "prediction"}
        Selects the number format.
    has_too_few_events : bool
        Whether the rows have too few events or non-events to judge `value`, which is then not displayed.
    """

    key: str
    label: str
    value: float | None
    better: Literal["higher", "lower"] | None
    unit: Unit = "number"
    has_too_few_events: bool = False


def convert_non_finite_to_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def select_metric_rows(definition: MetricDefinition, predictions: Predictions) -> Predictions:
    """Return the labelled rows of `predictions`, or all rows if there are none and `definition` needs no outcomes."""
    return predictions.labelled if len(predictions.labelled) or definition.requires_outcomes else predictions


def compute_metric(definition: MetricDefinition, predictions: Predictions) -> Metric:
    rows = select_metric_rows(definition, predictions)
    with np.errstate(all="ignore"):
        value = convert_non_finite_to_none(definition.formula(rows)) if len(rows) else None
    has_too_few_events = len(rows) > 0 and definition.is_withheld(rows)
    key = definition.short_key or definition.key
    return Metric(key, definition.label, value, definition.better, definition.unit, has_too_few_events)


@memoize_on_instance
def compute_summary_metrics(predictions: Predictions) -> tuple[Metric, ...]:
    """Compute the metrics that accompany every preview: AUC, log loss and Brier score, or RMSE, MAE and R².

    For a log link, the mean deviance replaces the MAE. The last item is the mean prediction, over the labelled rows
    or, if there are none, over all rows.
    """
    return tuple(
        compute_metric(definition, predictions) for definition in list_summary_definitions(predictions)
    )


@memoize_on_instance
def compute_all_metrics(predictions: Predictions) -> tuple[Metric, ...]:
    """Compute every metric of the task over the labelled rows, in display order.

    For multiclass, AUC and average precision are means over the classes that occur, and accuracy is that of the most
    probable class. Means, calibration and threshold metrics are those of the positive class.
    """
    return tuple(
        compute_metric(definition, predictions) for definition in list_metric_definitions(predictions.task)
    )

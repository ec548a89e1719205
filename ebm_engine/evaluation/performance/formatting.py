"""Formatting of predictions and metrics for the dashboard and the report."""

from ebm_engine.evaluation.datasets.predictions import Predictions, infer_task
from ebm_engine.evaluation.performance.event_counts import count_events
from ebm_engine.evaluation.performance.intervals import Estimate
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.evaluation.performance.metrics import Metric
from ebm_engine.formatting import format_change, format_count, remove_noise
from ebm_engine.model import Model
from ebm_engine.model.descriptions import format_case_count

TOO_FEW_EVENTS_TEXT = "too few to judge"
_ROUNDING_TOLERANCE = 1e-6


def has_probabilities(model: Model) -> bool:
    return infer_task(model) in ("binary", "multiclass")


def format_prediction(model: Model, value: float | None) -> str:
    if value is None:
        return "–"
    return (
        f"{value:z.1%}"
        if has_probabilities(model)
        else f"{value:,.0f}"
        if abs(value) >= 1e4
        else f"{value:z.4g}"
    )


def format_prediction_change(model: Model, change: float) -> str:
    if has_probabilities(model):
        return f"{format_change(change * 100, 2)} pt" if remove_noise(change) else "0"
    if not remove_noise(change, model.intercept[0]):
        return "0"
    return f"{change:+,.0f}" if abs(change) >= 1e3 else f"{change:+.3g}"


def format_metric(model: Model, metric: Metric, value: float | None) -> str:
    if metric.has_too_few_events:
        return TOO_FEW_EVENTS_TEXT
    if value is None or metric.unit == "prediction":
        return format_prediction(model, value)
    if metric.unit == "fraction":
        return f"{value:z.1%}"
    return f"{value:z,.{4 if abs(value) < 10 else 2 if abs(value) < 100 else 1}f}"


def format_metric_change(model: Model, metric: Metric, change: float | None) -> str:
    if change is None or metric.has_too_few_events:
        return "–"
    if metric.unit == "prediction":
        return format_prediction_change(model, change)
    if metric.unit == "fraction":
        return f"{format_change(change * 100, 2)} pt"
    return format_change(change, 4 if abs(change) < 100 else 1)


def format_metric_value(model: Model, key: str, value: float | None) -> str:
    """Format an estimate or a bound of the metric `key`, with the digits that matter beside an interval."""
    definition = METRICS[key]
    if value is None:
        return "–"
    if definition.unit == "fraction" or (definition.unit == "prediction" and has_probabilities(model)):
        return f"{value:z.1%}"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    if definition.unit == "prediction":
        return f"{value:z#.3g}".removesuffix(".")
    return f"{value:z.{definition.decimals if abs(value) < 10 else 1}f}"


def format_interval(model: Model, key: str, estimate: Estimate) -> str:
    """Format the 95% interval of `estimate` as "0.812 to 0.851", or as an empty string if it has none."""
    if estimate.low is None or estimate.high is None:
        return ""
    return " to ".join(format_metric_value(model, key, bound) for bound in (estimate.low, estimate.high))


def format_estimate(model: Model, key: str, estimate: Estimate) -> str:
    """Format `estimate` of the metric `key` as "0.832 (0.812 to 0.851)"."""
    value, interval = format_metric_value(model, key, estimate.value), format_interval(model, key, estimate)
    return f"{value} ({interval})" if interval else value


def format_compact_estimate(model: Model, key: str, estimate: Estimate) -> str:
    """Format `estimate` as "83.2% (81.2–85.1)" for a narrow column. Negative bounds are separated by "to"."""
    text = format_estimate(model, key, estimate).replace("% to", " to").replace("%)", ")")
    return text if "-" in text else text.replace(" to ", "–")


def format_change_estimate(
    model: Model, key: str, metric: Metric, change: float | None, low: float | None, high: float | None
) -> tuple[str, str]:
    """Format a `change` in the metric `key`, with an asterisk if its interval excludes 0, and that interval."""
    if change is None or metric.has_too_few_events:
        return "–", ""
    if max(abs(change), abs(low or 0), abs(high or 0)) <= _ROUNDING_TOLERANCE * abs(metric.value or 0):
        return "0", ""

    def format_signed(value: float) -> str:
        text = format_metric_change(model, metric, value)
        return format_change(value, 3) if METRICS[key].decimals < 3 and abs(value) < 100 else text

    if low is None or high is None:
        return format_signed(change), ""
    interval = f"{format_signed(low)} to {format_signed(high)}".replace(" pt", "")
    return format_signed(change) + ("*" if low * high > 0 else ""), interval


def format_event_counts(predictions: Predictions) -> str:
    """Format the counts of labelled rows and of events as "123 cases, 8 events"."""
    row_count, event_count = count_events(predictions)
    rows = format_case_count(predictions.model, row_count)
    return rows if event_count is None else f"{rows}, {format_count(event_count, 'event')}"

"""Validation results as plain-text tables for a terminal."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ebm_engine.evaluation.cohorts.conditions import format_conditions
from ebm_engine.evaluation.cohorts.fairness import FairnessTable
from ebm_engine.evaluation.datasets.outcome_choice import describe_prediction
from ebm_engine.evaluation.drift.trend import Trend
from ebm_engine.evaluation.performance.formatting import (
    TOO_FEW_EVENTS_TEXT,
    format_estimate,
    format_metric_value,
    format_prediction,
)
from ebm_engine.evaluation.performance.intervals import Estimate
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.evaluation.performance.pooling import PooledEstimate
from ebm_engine.evaluation.validation.dataset_validation import (
    DatasetValidation,
    ValidationSettings,
    list_main_metric_keys,
)
from ebm_engine.evaluation.validation.limits import LimitCheck
from ebm_engine.formatting import format_count
from ebm_engine.model import Model

type _Row = Sequence[str]

_MAX_DRIFT_ROWS = 5
_THRESHOLD_KEYS = ("share_flagged", "sensitivity", "specificity", "ppv", "net_benefit")
_RATIO_KEY = "observed_expected_ratio"
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def _format_table(title: str, header: _Row, rows: Iterable[_Row]) -> list[str]:
    """Format left-aligned columns under `title`, or return no lines if there are no `rows`. A row may be short."""
    table = [[*row, *[""] * (len(header) - len(row))] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in table]
    return ["", title, *lines] if len(lines) > 1 else []


def _format_list(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"  {item}" for item in items]
    return ["", title, *lines] if lines else []


def _format_count(count: int | None) -> str:
    return "–" if count is None else f"{count:,}"


def _get_label(key: str) -> str:
    return "False-positive rate" if key == "false_positive_rate" else METRICS[key].label


def _format_estimates(model: Model, keys: Iterable[str], estimates: Mapping[str, Estimate]) -> list[str]:
    return [
        format_estimate(model, "specificity" if key == "false_positive_rate" else key, estimates[key])
        for key in keys
    ]


def _iterate_performance_rows(
    model: Model,
    keys: Sequence[str],
    datasets: Mapping[str, DatasetValidation],
    pooled: Mapping[str, PooledEstimate],
) -> Iterator[_Row]:
    for name, result in datasets.items():
        title = f"{name} (apparent)" if result.apparent_reason else name
        if not result.metrics:
            yield [title, _format_count(result.row_count), "–", "no outcomes"]
            continue
        counts = [title, _format_count(result.labelled_count), _format_count(result.event_count)]
        estimates = _format_estimates(model, keys, result.metrics)
        if not result.has_enough_events:
            yield [*counts, TOO_FEW_EVENTS_TEXT, *estimates[1:]]
            continue
        yield [*counts, *estimates]
        if result.original_metrics:
            yield ["  before the edits", "", "", *_format_estimates(model, keys, result.original_metrics)]
    if not pooled:
        return
    # With two sites, the interval has one degree of freedom and spans nearly all possible values.
    means = dict.fromkeys(keys, Estimate()) | {
        key: Estimate(item.value, item.low, item.high) if item.site_count > 2 else Estimate(item.value)
        for key, item in pooled.items()
    }
    yield ["Average site", "", "", *_format_estimates(model, keys, means)]
    ranges = {
        key: " to ".join(format_metric_value(model, key, bound) for bound in (low, item.prediction_high))
        for key, item in pooled.items()
        if (low := item.prediction_low) is not None
    }
    if ranges:
        yield ["Range at a new site", "", "", *(ranges.get(key, "–") for key in keys)]


def _format_threshold_table(model: Model, datasets: Mapping[str, DatasetValidation]) -> list[str]:
    threshold = next(iter(datasets.values())).binding.threshold
    results = {name: result for name, result in datasets.items() if result.has_enough_events}
    keys = [key for key in _THRESHOLD_KEYS if any(key in result.metrics for result in results.values())]
    if threshold is None or not keys:
        return []
    rows = ([name, *_format_estimates(model, keys, result.metrics)] for name, result in results.items())
    title = f"At the threshold {format_prediction(model, threshold)}"
    return _format_table(title, ["Dataset", *map(_get_label, keys)], rows)


def _format_drift(name: str, result: DatasetValidation) -> list[str]:
    """Format the features with the largest score shifts, and all others whose drift is serious."""
    rows = [
        [
            drift.feature,
            f"{drift.score_shift:+z.3f}",
            f"{drift.psi:.3f}",
            f"{drift.missing_fraction:.0%} (was {drift.reference_missing_fraction:.0%})",
            f"{drift.level}: {result.drift_descriptions[drift.feature]}" if drift.level != "none" else "",
        ]
        for index, drift in enumerate(result.drift.features)
        if index < _MAX_DRIFT_ROWS or drift.level == "serious"
    ]
    title = f"{name}: drift ({len(rows)} of {format_count(len(result.drift.features), 'feature')})"
    return _format_table(title, ["Feature", "Score shift", "PSI", "Missing", ""], rows)


def _format_fairness(model: Model, title: str, table: FairnessTable) -> list[str]:
    rows = (
        [
            group.label,
            _format_count(group.row_count),
            _format_count(group.event_count),
            *_format_estimates(model, table.keys, group.metrics),
            TOO_FEW_EVENTS_TEXT if group.event_count is not None and not group.has_enough_events else "",
        ]
        for group in table.groups
    )
    return _format_table(title, ["Group", "Cases", "Events", *map(_get_label, table.keys), ""], rows)


def _format_trend(model: Model, name: str, trend: Trend) -> list[str]:
    rows = (
        [
            period.label,
            _format_count(period.row_count),
            format_prediction(model, period.mean_prediction),
            format_prediction(model, period.mean_observed),
            format_estimate(model, _RATIO_KEY, period.observed_expected_ratio or Estimate()),
            f"{drift.feature} (PSI {drift.psi:.2f})"
            if (drift := period.largest_drift) and drift.is_drifted
            else "",
        ]
        for period in trend.periods
    )
    header = [trend.unit.capitalize(), "Cases", "Predicted", "Observed", _get_label(_RATIO_KEY), "Drift"]
    return _format_table(f"{name}: trend", header, rows)


def _format_dataset(
    model: Model, settings: ValidationSettings, name: str, result: DatasetValidation
) -> list[str]:
    notices = filter(None, [result.apparent_reason, result.drift.unavailable_reason, *result.notices])
    lines = [
        *_format_list(f"{name}: problems in the table", result.problems),
        *_format_list(f"{name}: notes", notices),
    ]
    if name != settings.reference or result.drift_descriptions:
        lines += _format_drift(name, result)
    if result.fairness is not None:
        lines += _format_fairness(model, f"{name}: by {' and '.join(settings.by_columns)}", result.fairness)
    subgroup_rows = (
        [
            item.label,
            _format_count(item.row_count),
            *(format_prediction(model, x) for x in (item.expected, item.observed)),
        ]
        for item in result.miscalibrated_subgroups
    )
    header = ["Subgroup", "Cases", "Predicted", "Observed"]
    lines += _format_table(f"{name}: worst-calibrated subgroups", header, subgroup_rows)
    term_titles = (model.format_term_title(effect.term) for effect in result.changed_effects)
    lines += _format_list(f"{name}: terms whose effect differs from the model's", term_titles)
    return lines if result.trend is None else lines + _format_trend(model, name, result.trend)


def _iterate_heading_lines(
    model: Model, settings: ValidationSettings, datasets: Mapping[str, DatasetValidation]
) -> Iterator[str]:
    bindings = [result.binding for result in datasets.values()]
    prediction_name = describe_prediction(model, bindings[0], bindings[0].positive_class)
    yield f"Predictions are {prediction_name}. Intervals are 95%."
    for role in ("target", "weight", "exposure", "offset", "group"):
        columns = dict.fromkeys(getattr(binding, role) for binding in bindings)
        if any(columns):
            yield f"{role.capitalize()}: {', '.join(column or '(none)' for column in columns)}"
    if settings.conditions:
        yield f"Subgroup: {format_conditions(settings.conditions)} (drift is for all cases)"
    yield f"Drift is against: {settings.reference or 'the training distribution in the model file'}"


def format_text_report(
    model: Model,
    settings: ValidationSettings,
    datasets: Mapping[str, DatasetValidation],
    pooled: Mapping[str, PooledEstimate],
    limit_checks: Sequence[LimitCheck],
) -> str:
    """Format the fields of a `ValidationResult` as text. Control characters in names and values become spaces."""
    keys = list_main_metric_keys(model)
    header = ["Dataset", "Cases", "Events", *(map(_get_label, keys) if keys else [""])]
    lines = [
        *_iterate_heading_lines(model, settings, datasets),
        *_format_table("Performance", header, _iterate_performance_rows(model, keys, datasets, pooled)),
        *_format_threshold_table(model, datasets),
    ]
    for name, result in datasets.items():
        lines += _format_dataset(model, settings, name, result)
    lines += _format_list(
        "Limits", (f"{'passed' if check.passed else 'FAILED'}  {check.message}" for check in limit_checks)
    )
    return "\n".join(_CONTROL_CHARACTERS.sub(" ", line) for line in lines)

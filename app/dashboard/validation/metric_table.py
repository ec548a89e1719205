"""The table of metrics, with one column per dataset or, for a single dataset, per model version.

Cells are plain text with line breaks, because a component per cell would slow every later click.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from dash import html

from app.dashboard.components.inputs import build_segmented_control, get_selected_option
from app.dashboard.components.widgets import build_card, build_note, build_row, build_table
from app.dashboard.framework.context import RequestContext
from app.dashboard.validation.versions import DatasetVersions, list_model_versions
from ebm_engine.evaluation.datasets.predictions import Predictions, infer_task
from ebm_engine.evaluation.edit_impact.metric_intervals import estimate_metric_change
from ebm_engine.evaluation.performance.confusion import Confusion, compute_confusion_fractions, get_threshold
from ebm_engine.evaluation.performance.formatting import (
    format_change_estimate,
    format_compact_estimate,
    format_event_counts,
    format_interval,
    format_metric_value,
    has_probabilities,
)
from ebm_engine.evaluation.performance.intervals import estimate_metrics
from ebm_engine.evaluation.performance.metric_definitions import MetricDefinition, list_metric_definitions
from ebm_engine.evaluation.validation.verdict import format_event_qualifier
from ebm_engine.formatting import format_count, format_percentage
from ebm_engine.model import Model

_COMMON_KEYS = {"observed_expected_ratio", "calibration_slope", "mean_predicted"}
_MAIN_CLASSIFIER_KEYS = _COMMON_KEYS | {
    "auc",
    "brier_score",
    "sensitivity",
    "specificity",
    "ppv",
    "net_benefit",
}
_MAIN_REGRESSOR_KEYS = _COMMON_KEYS | {"gini", "rmse", "r2", "mean_observed"}
_MAIN_LOG_LINK_KEYS = _COMMON_KEYS | {"gini", "deviance", "mean_observed"}
_SCOPES = {"main": "Main metrics", "all": "All"}
_VIEWS = {"values": "Values", "changes": "Changes"}
#: With more datasets, the explanations move to a list below the table, and each version has its own row.
_MAX_EXPLAINED_COLUMNS = 5
#: In the order of the fields of `Confusion`.
_CONFUSION_LABELS = ("Found", "False alarms", "Missed", "Rightly not flagged")


def _select_definitions(context: RequestContext) -> list[MetricDefinition]:
    model, definitions = context.model, list_metric_definitions(infer_task(context.model))
    if get_selected_option(context, "performance.scope", _SCOPES) == "all":
        return definitions
    keys = _MAIN_LOG_LINK_KEYS if model.link_function.is_log else _MAIN_REGRESSOR_KEYS
    keys = _MAIN_CLASSIFIER_KEYS if has_probabilities(model) else keys
    return [definition for definition in definitions if definition.key in keys]


def _format_counts(item: DatasetVersions) -> str:
    if not item.versions:
        return ""
    labelled_count = len(item.latest.labelled)
    return format_event_counts(item.latest) if labelled_count else format_count(len(item.latest), "case")


def _format_column_header(item: DatasetVersions) -> str:
    status = item.unavailable_reason or ("apparent" if item.usage else "")
    # A zero-width space lets a long file name wrap at its underscores.
    name = item.dataset.name.replace("_", "_\N{ZERO WIDTH SPACE}")
    return "\n".join(filter(None, [name, *_format_counts(item).split(", "), status]))


def _format_metric_cell(model: Model, key: str, versions: Sequence[Predictions]) -> str:
    """Format one version as its value above its interval, and several as one line each."""
    estimates = [estimate_metrics(predictions, [key])[key] for predictions in versions]
    if all(estimate.value is None for estimate in estimates):
        return "–"
    if len(estimates) > 1:
        return "\n".join(format_compact_estimate(model, key, estimate) for estimate in estimates)
    return (
        f"{format_metric_value(model, key, estimates[0].value)}\n{format_interval(model, key, estimates[0])}"
    )


def _format_change_cell(model: Model, definition: MetricDefinition, versions: Sequence[Predictions]) -> str:
    """Format the metric's change between the last two of `versions`, with its interval on a second line."""
    if not versions:
        return "–"
    change = estimate_metric_change(definition, *versions[-2:])
    return "\n".join(format_change_estimate(model, definition.key, change.metric, *change[3:]))


def _format_confusion_cell(field_index: int, versions: Sequence[Predictions]) -> str:
    fractions = [compute_confusion_fractions(predictions) for predictions in versions]
    return "\n".join("–" if item is None else f"{100 * item[field_index]:.1f}" for item in fractions) or "–"


def _describe_confusion(fractions: Confusion, predictions: Predictions) -> str:
    found, false_alarms, missed, _ = (f"{100 * fraction:.1f}".removesuffix(".0") for fraction in fractions)
    noun = predictions.model.outcome_names.case_noun
    return (
        f"Per 100 {noun}, the threshold of {format_percentage(get_threshold(predictions))} finds {found} "
        f"{format_event_qualifier(predictions)} and misses {missed}, with {false_alarms} false alarms."
    )


def _build_rows(
    context: RequestContext, columns: list[list[Predictions]], shows_explanations: bool, shows_changes: bool
) -> list[list[str]]:
    """Build one row per metric and, for a classifier, per confusion count. A column holds one or more versions."""
    model, rows = context.model, []

    def add_row(label: str, format_cell: Callable[[Sequence[Predictions]], str]) -> None:
        rows.append([label, *map(format_cell, columns)])

    for definition in _select_definitions(context):
        label = f"{definition.label}\n{definition.explanation}" if shows_explanations else definition.label
        if shows_changes:
            add_row(label, partial(_format_change_cell, model, definition))
        else:
            add_row(label, partial(_format_metric_cell, model, definition.key))
    if has_probabilities(model) and not shows_changes:
        for field_index, label in enumerate(_CONFUSION_LABELS):
            add_row(
                f"{label}\nper 100 {model.outcome_names.case_noun}",
                partial(_format_confusion_cell, field_index),
            )
    return rows


def _build_scope_control(context: RequestContext) -> Any:
    return build_segmented_control(context, "performance.scope", "Metrics", _SCOPES)


def _describe_change_column(context: RequestContext) -> str:
    *_, previous, latest = list_model_versions(context)
    return f"A change is {latest.lower()} minus {previous.lower()}; * marks one that is beyond chance."


def render_version_table(context: RequestContext, item: DatasetVersions, notes: list[Any]) -> Any:
    """Render the metrics of the review's only dataset, with a column per model version and one for the change."""
    versions, header = list(item.versions.values()), ["", *item.versions]
    rows = _build_rows(context, [[predictions] for predictions in versions], True, False)
    legend = "Each metric has its 95% interval below it."
    if len(versions) > 1:
        changes = [cell for _, cell in _build_rows(context, [versions], False, True)]
        header.append("Change")
        for index, row in enumerate(rows):
            row.append(changes[index] if index < len(changes) else "")
        legend += f" {_describe_change_column(context)}"
    fractions = compute_confusion_fractions(item.latest) if has_probabilities(context.model) else None
    return build_card(
        f"On {_format_counts(item)}" + (f": {item.unavailable_reason}" if item.unavailable_reason else ""),
        *notes,
        html.P(_describe_confusion(fractions, item.latest)) if fractions else None,
        build_table(header, rows, "figures metric-table"),
        build_note(legend),
        actions=[_build_scope_control(context)],
    )


def render_dataset_table(context: RequestContext, items: list[DatasetVersions], notes: list[Any]) -> Any:
    """Render the metrics of several datasets side by side, with a line per model version in each cell."""
    version_names, controls = list(list_model_versions(context)), [_build_scope_control(context)]
    is_edited, shows_explanations = len(version_names) > 1, len(items) <= _MAX_EXPLAINED_COLUMNS
    shows_changes = is_edited and get_selected_option(context, "performance.view", _VIEWS) == "changes"
    columns = [list(item.versions.values()) for item in items]
    rows = _build_rows(context, columns, shows_explanations, shows_changes)
    header, css_class = ["", *map(_format_column_header, items)], "figures metric-table"
    legend = "Each metric has its 95% interval."
    if is_edited:
        controls.insert(0, build_segmented_control(context, "performance.view", "Figures", _VIEWS))
    if shows_changes:
        legend += f" {_describe_change_column(context)}"
    elif is_edited and not shows_explanations:
        # A value and its interval do not fit on one line, so each version has its own row.
        tables = [
            _build_rows(context, [column[index : index + 1] for column in columns], False, False)
            for index in range(len(version_names))
        ]
        rows = [
            [f"{label}\n{name.lower()}", *cells]
            for version_rows in zip(*tables, strict=True)
            for name, (label, *cells) in zip(version_names, version_rows, strict=True)
        ]
    elif is_edited:
        header.insert(1, "")
        for row in rows:
            row.insert(1, "\n".join(version_names))
        css_class += " versions"
    glossary = None
    if not shows_explanations:
        css_class += " many-datasets"
        explanations = [(item.label, item.explanation) for item in _select_definitions(context)]
        glossary = html.Details(
            [html.Summary("What the metrics mean"), build_table(["Metric", "Meaning"], explanations, "small")]
        )
    return build_card(
        "Metrics by dataset",
        html.Div(build_table(header, rows, css_class), className="metric-table-frame", tabIndex=0),
        build_note(legend),
        *notes,
        glossary,
        actions=[build_row(*controls)],
    )

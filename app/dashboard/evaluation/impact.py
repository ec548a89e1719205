"""The panels that show how an edit affects the table's rows and metrics.

They describe the previewed change. If there is no preview, they describe all applied edits together.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import dash_mantine_components as dmc
import numpy as np
from dash import html

from app.dashboard.components.explanations import build_table_explanations
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_note,
    build_table,
    build_upload_button,
)
from app.dashboard.datasets.binding import render_column_warning
from app.dashboard.datasets.outcome_question import describe_outcome_source, render_outcome_reminder
from app.dashboard.evaluation.active_subgroup import (
    get_active_conditions,
    get_subgroup_predictions,
    get_subgroup_rows,
)
from app.dashboard.evaluation.dataset_impact import render_dataset_impacts
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.terms import selection
from ebm_engine.evaluation.cohorts.distribution_shift import find_distribution_shifts
from ebm_engine.evaluation.cohorts.subgroups import compute_selection_mask
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.edit_impact.affected_rows import find_largest_changes, impact
from ebm_engine.evaluation.edit_impact.bin_weight_estimate import estimate_training_impact
from ebm_engine.evaluation.edit_impact.metric_intervals import metric_changes
from ebm_engine.evaluation.explanations.case_search import format_case_identifier
from ebm_engine.evaluation.performance import metrics
from ebm_engine.evaluation.performance.event_counts import has_enough_events
from ebm_engine.evaluation.performance.formatting import (
    TOO_FEW_EVENTS_TEXT,
    format_event_counts,
    format_metric,
    format_metric_change,
    format_prediction,
    format_prediction_change,
)
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.formatting import format_percentage
from ebm_engine.model import Model
from ebm_engine.model.descriptions import format_case_count

registry = Registry()

_NO_DIFFERENCE_MESSAGE = "They do not clearly differ from the rest in other features."
_SHARED_FLAW_MESSAGE = "A sound correction can score worse on a table that has the same flaw as the model."


def build_layout() -> list[Any]:
    return [
        html.Div(
            [
                html.Div(id="affected-rows"),
                dmc.Table(
                    id="summary-metrics",
                    className="table figures",
                    **build_table_explanations(
                        metric.label for metric in METRICS.values() if metric.is_summary
                    ),
                ),
            ],
            id="impact",
        ),
        html.Div(id="impact-details", className="slow"),
    ]


def get_compared_models(context: RequestContext) -> tuple[Model, Model]:
    """Return the `(before, after)` models that the impact panels compare.

    With a preview, these are the current and the previewed model. Otherwise they are the original and the current
    model.
    """
    return (
        (context.model, context.preview.result)
        if context.preview
        else (context.review.original, context.model)
    )


def get_compared_predictions(
    context: RequestContext, score_cache: ScoreCache
) -> tuple[Predictions, Predictions]:
    before, after = get_compared_models(context)
    return context.lookups.get_predictions(score_cache, before), context.lookups.get_predictions(
        score_cache, after
    )


def _get_subgroup_comparison(
    context: RequestContext, score_cache: ScoreCache
) -> tuple[Predictions, Predictions]:
    """Return the result of `get_compared_predictions`, restricted to the active subgroup."""
    before, after = (
        get_subgroup_predictions(context, score_cache, model) for model in get_compared_models(context)
    )
    return before, after


def render_training_data_warning(context: RequestContext) -> Any:
    """Render a warning if the metrics are computed on rows that the model was fitted on."""
    score_cache = context.lookups.find_score_cache()
    usage = score_cache and context.describe_usage(score_cache)
    return html.P(usage, className="info-message") if usage else None


def _render_warnings(context: RequestContext) -> list[Any]:
    binding = context.lookups.binding
    messages = [f"Predictions are {context.lookups.prediction_name}."] * context.model.is_classifier
    messages += [describe_outcome_source(binding)] if binding and context.lookups.has_outcomes else []
    # The Overview and Validation tabs render the outcome question themselves.
    question = None if context.view.tab in ("overview", "validation") else render_outcome_reminder(context)
    return [
        question,
        render_column_warning(context),
        build_note(" ".join(messages)) if messages else None,
        render_training_data_warning(context),
    ]


def _is_side_panel_visible(context: RequestContext) -> bool:
    return context.view.tab == "graphs" or context.view.tool is not None


def _render_estimated_impact(context: RequestContext) -> list[Any]:
    """Render the impact as estimated from the training bin weights, for a review without a table."""
    before, after = get_compared_models(context)
    lines = []
    if before is not after:
        effect = estimate_training_impact(before, after, context.lookups.output_index)
        unit = context.lookups.unit._replace(kind="score").name.lower().replace("change", "outcome units")
        if effect.affected_fraction is not None:
            percentage, bound_suffix = (
                html.B(format_percentage(effect.affected_fraction).capitalize()),
                " or more" * (0 < effect.affected_fraction < 0.999),
            )
            lines.append(html.P([percentage, f"{bound_suffix} of the training cases are affected."]))
        lines.append(html.P(f"The mean score moves by {effect.mean_shift:+z.4f} ({unit})."))
    upload_button = build_upload_button("Attach a table of cases", f"reviews/{context.review.id}/table")
    return [
        *lines,
        build_note("With a table of cases you see here whom an edit affects, and what it does to accuracy."),
        upload_button,
    ]


def _render_row_count(count: int, label: str, row_filter_kind: str) -> Any:
    text = f"{count:,}\n{label}"
    if not count:
        return html.Div(text, className="count")
    return build_button(
        text, build_command_attributes("list_cases", rows=row_filter_kind), "count", title="List these cases"
    )


@registry.register_panel("affected-rows")
def render_affected_rows(context: RequestContext) -> list[Any] | None:
    if not _is_side_panel_visible(context):
        return None
    is_edited = context.preview or context.review.entries
    noun = context.model.outcome_names.case_noun
    heading = html.H2(
        "This change" if context.preview else "All edits so far" if is_edited else f"On your {noun}"
    )
    if context.lookups.binding is None:
        return [heading, *_render_estimated_impact(context)]
    score_cache = context.lookups.find_score_cache()
    if score_cache is None:
        return [heading, build_note("Reading the table…")]
    if not is_edited:
        return [heading, *_render_warnings(context)]
    before, after = _get_subgroup_comparison(context, score_cache)
    effect = impact(before, after)
    counts = [_render_row_count(len(effect.affected), f"of {effect.n_rows:,} affected", "affected")]
    if after.threshold is not None:
        threshold = format_prediction(context.model, after.threshold).replace(".0%", "%")
        counts.append(_render_row_count(len(effect.crossed_up), f"rise past {threshold}", "crossed_up"))
        counts.append(_render_row_count(len(effect.crossed_down), f"fall below {threshold}", "crossed_down"))
    if after.task == "multiclass":
        counts.append(_render_row_count(len(effect.changed_class), "change class", "changed_class"))
    scope_note = None
    if get_active_conditions(context):
        overall = impact(*get_compared_predictions(context, score_cache))
        scope_note = build_note(
            f"These figures are for the subgroup. Of all {overall.n_rows:,} {noun}, "
            f"{len(overall.affected):,} are affected."
        )
    return [heading, html.Div(counts, className="counts"), scope_note, *_render_warnings(context)]


@registry.register_panel("summary-metrics", prop="data")
def render_summary_metrics(context: RequestContext) -> dict[str, Any] | None:
    """Return the header and rows of the summary metrics table, or None if it is hidden or no dataset is loaded.

    Sending only the `data` prop instead of a component reduces server and browser work on each preview.
    """
    score_cache = context.lookups.find_score_cache() if _is_side_panel_visible(context) else None
    if score_cache is None:
        return None
    names = ["Current", "Preview"] if context.preview else ["Original", "Current"]
    versions = dict(zip(names, _get_subgroup_comparison(context, score_cache), strict=True))
    if not (context.preview or context.review.entries):
        versions = {format_case_count(context.model, len(versions["Current"])): versions["Current"]}
    summaries = [metrics.compute_summary_metrics(predictions) for predictions in versions.values()]
    body = format_metric_rows(
        context.model,
        ([metric for metric in summary if not metric.has_too_few_events] for summary in summaries),
    )
    if len(body) < len(summaries[0]):
        counts = format_event_counts(next(iter(versions.values())))
        body.insert(0, [f"{counts}: {TOO_FEW_EVENTS_TEXT}", *[""] * len(versions)])
    return {"head": ["", *versions], "body": body}


def format_metric_rows(model: Model, versions: Iterable[Sequence[metrics.Metric]]) -> list[list[str]]:
    """Format one table row per metric: its label, then its value for each model version in `versions`."""
    return [
        [
            metric_versions[0].label,
            *(format_metric(model, metric, metric.value) for metric in metric_versions),
        ]
        for metric_versions in zip(*versions, strict=True)
    ]


def render_metric_intervals(model: Model, before: Predictions, after: Predictions) -> Any:
    rows = []
    for change in metric_changes(before, after, has_enough_events(after)):
        change_text, low, high = (
            format_metric_change(model, change.metric, value)
            for value in (change.change, change.low, change.high)
        )
        rows.append(
            (
                change.metric.label,
                change_text,
                "–" if change.low is None else f"({low.removesuffix(' pt')}, {high.removesuffix(' pt')})",
            )
        )
    return build_table(["", "Change", "95% interval"], rows, "figures small")


@registry.register_panel("impact-details", slow=True)
def render_impact_details(context: RequestContext) -> list[Any] | None:
    score_cache = context.lookups.score_cache if _is_side_panel_visible(context) else None
    if score_cache is None:
        return None
    model, parts = context.model, render_dataset_impacts(context, *get_compared_models(context))
    if context.lookups.term and selection.parse_regions_or_empty(context):
        selection_mask = compute_selection_mask(
            score_cache.table, model, context.view.term, selection.get_edit_regions(context)
        )
        if (subgroup_rows := get_subgroup_rows(context, score_cache)) is not None:
            selection_mask &= np.isin(np.arange(len(selection_mask)), subgroup_rows, kind="table")
        difference_items = [
            html.Li(item.sentence)
            for item in find_distribution_shifts(
                score_cache.table, model, selection_mask, context.view.term, 4
            )
        ]
        parts += [
            html.H3(f"{format_case_count(model, int(selection_mask.sum()))} selected"),
            None if subgroup_rows is None else build_note("In the subgroup, compared with all other cases."),
            html.Ul(difference_items)
            if difference_items
            else build_note(_NO_DIFFERENCE_MESSAGE)
            if selection_mask.any()
            else None,
        ]
    before, after = _get_subgroup_comparison(context, score_cache)
    if top_changes := find_largest_changes(before, after, 5):
        change_rows = [
            (
                build_button(
                    f"Case {format_case_identifier(score_cache.table, item.row)}",
                    build_command_attributes("open_case", row=item.row),
                    "link",
                ),
                f"{format_prediction(model, item.before)} → {format_prediction(model, item.after)}",
                format_prediction_change(model, item.after - item.before),
            )
            for item in top_changes
        ]
        parts += [html.H3("Is the change beyond chance?"), render_metric_intervals(model, before, after)]
        parts += [build_note(_SHARED_FLAW_MESSAGE)] * context.lookups.has_outcomes
        parts += [
            html.H3("Largest changes"),
            build_table(["", "Prediction", "Change"], change_rows, "figures small"),
        ]
    return parts

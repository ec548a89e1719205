"""The Challengers card, which compares the model's metrics with those of other model families on the same rows."""

from typing import Any

from dash import html

from app.dashboard.components.job_progress import find_job, is_job_running, render_job_progress
from app.dashboard.components.widgets import (
    build_button,
    build_card,
    build_command_attributes,
    build_note,
    build_table,
)
from app.dashboard.datasets.outcome_question import render_outcome_source
from app.dashboard.evaluation.active_subgroup import get_active_conditions
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.review import challengers
from app.review.challengers import build_challenger_input_key
from app.review.usage import describe_dataset_usage
from ebm_engine.errors import InputError
from ebm_engine.evaluation.performance.formatting import format_metric

registry = Registry()

_DESCRIPTION = (
    "What does interpretability, or editing, cost? "
    "Fit five other kinds of model, and judge all on the same cases."
)


def render_challengers(context: RequestContext) -> Any:
    dataset = context.lookups.dataset
    if dataset is None or not context.lookups.has_outcomes:
        return build_card(
            "Challengers", build_note(_DESCRIPTION), build_note("A comparison needs a dataset with outcomes.")
        )
    job = find_job(context, "challengers", build_challenger_input_key(context.review, dataset))
    if job is None or job.state != "done":
        actions = (
            []
            if is_job_running(job)
            else [build_button("Compare", build_command_attributes(start_challengers))]
        )
        return build_card(
            "Challengers",
            build_note(_DESCRIPTION),
            render_job_progress(context, "challengers", job),
            actions=actions,
        )
    results, summary = job.result
    labels = [metric.label for metric in results[0].metrics]
    rows = [
        [
            [html.B(result.name), html.Span(f" {result.details}", className="note")],
            *(
                [format_metric(context.model, metric, metric.value) for metric in result.metrics]
                or ["–"] * len(labels)
            ),
        ]
        for result in results
    ]
    score_cache = context.lookups.score_cache
    usage = score_cache and describe_dataset_usage(context.review, score_cache)
    return build_card(
        "Challengers",
        build_note(summary + " The subgroup filter does not apply." * bool(get_active_conditions(context))),
        html.P(usage, className="summary") if usage else None,
        render_outcome_source(context),
        build_table(["Model", *labels], rows, "figures"),
    )


@registry.register_command("start_challengers")
def start_challengers(context: RequestContext) -> None:
    if (dataset := context.lookups.dataset) is None:
        raise InputError("Attach a table of cases first.")
    challengers.start_challenger_job(context.service, context.review, dataset)

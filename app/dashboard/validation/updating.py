"""The Update section of the Validation tab, and the tool that previews an update."""

from typing import Any

from app.dashboard.components.inputs import build_dropdown, get_selected_option
from app.dashboard.components.job_progress import find_job, is_job_running, render_job_progress
from app.dashboard.components.widgets import (
    build_button,
    build_card,
    build_command_attributes,
    build_note,
    build_row,
    build_table,
)
from app.dashboard.datasets.outcome_question import render_outcome_question
from app.dashboard.editing.tool_panel import open_tool
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import Tool
from app.dashboard.framework.registry import Registry
from app.jobs import Job
from app.review.updating import build_update_input_key, get_update_job_kind, start_update_job
from ebm_engine.editing.history import Proposal
from ebm_engine.errors import InputError
lazy from ebm_engine.updating.comparison import UpdateComparison
lazy from ebm_engine.updating.steps import STEP_LABELS
lazy from ebm_engine.updating.summary import describe_proposal, format_update_table

registry = Registry()

_DESCRIPTION = (
    "What is the least change that makes the model fit these cases? Ever larger updates are compared on cases that "
    "they were not fitted to. Your edits and expectations are kept, and nothing changes until you apply an update."
)


def _find_update_job(context: RequestContext) -> Job | None:
    if (dataset := context.lookups.dataset) is None:
        return None
    return find_job(
        context, get_update_job_kind(dataset.id), build_update_input_key(context.review, dataset.binding)
    )


def _find_comparison(context: RequestContext) -> UpdateComparison | None:
    job = _find_update_job(context)
    return job.result if job is not None and job.state == "done" else None


def _list_step_options(comparison: UpdateComparison) -> dict[str, str]:
    return {step: STEP_LABELS[step] for step, candidate in comparison.candidates.items() if candidate.edit}


def _render_tool_options(context: RequestContext) -> list[Any]:
    if (comparison := _find_comparison(context)) is None:
        return []
    return [build_dropdown(context, "tool.step", "Update", _list_step_options(comparison), "intercept")]


def _propose_update(context: RequestContext) -> Proposal:
    if (comparison := _find_comparison(context)) is None:
        raise InputError("The model or the dataset has changed. Compare the updates again, under Validation.")
    edit = comparison.candidates[
        get_selected_option(context, "tool.step", _list_step_options(comparison))
    ].edit
    assert edit is not None
    return context.service.preview_edits(context.review, [edit])


UPDATE_TOOL = registry.add_tool(
    Tool(
        "update",
        "Update for this dataset",
        "It changes the predictions for every dataset. Check the others below.",
        _propose_update,
        _render_tool_options,
        spans_terms=True,
    )
)


def _render_comparison(context: RequestContext, comparison: UpdateComparison) -> list[Any]:
    header, rows = format_update_table(context.model, comparison)
    preview_buttons = [
        candidate.edit
        and build_button(
            "Preview",
            build_command_attributes(open_tool, tool=UPDATE_TOOL.name, step=step),
            "small" + " primary" * (step == comparison.proposed),
            title=f"Preview the update: {STEP_LABELS[step]}",
        )
        for step, candidate in comparison.candidates.items()
    ]
    return [
        build_note(describe_proposal(context.model, comparison)),
        build_table(
            [*header, ""], [[*row, button] for row, button in zip(rows, preview_buttons, strict=True)]
        ),
    ]


def render_update_section(context: RequestContext) -> list[Any]:
    dataset, job = context.lookups.dataset, _find_update_job(context)
    assert dataset is not None
    parts: list[Any] = [build_note(_DESCRIPTION)]
    if (question := render_outcome_question(context)) is not None:
        parts.append(question)
    elif not context.lookups.has_outcomes:
        parts.append(build_note("An update needs outcomes. Choose a dataset that has them, in the header."))
    elif (comparison := _find_comparison(context)) is not None:
        parts = _render_comparison(context, comparison)
    else:
        parts.append(render_job_progress(context, get_update_job_kind(dataset.id), job))
        if not is_job_running(job):
            action = build_command_attributes(start_update)
            parts.append(build_row(build_button("Update for this dataset", action, "primary")))
    return [build_card(f"Update for {dataset.name}", *parts)]


@registry.register_command("start_update")
def start_update(context: RequestContext) -> None:
    dataset, score_cache = context.lookups.dataset, context.lookups.score_cache
    if dataset is None or score_cache is None:
        raise InputError("Attach a table of cases first.")
    start_update_job(context.service, context.review, dataset.id, score_cache.table)

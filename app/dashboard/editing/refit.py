"""The Refit tool."""

from typing import Any

from dash import html

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.inputs import build_checkbox, build_dropdown
from app.dashboard.components.job_progress import find_job, is_job_running, render_job_progress
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_note,
    build_row,
    build_upload_button,
)
from app.dashboard.datasets.outcome_question import render_training_outcome
from app.dashboard.datasets.removal import render_training_detach_confirmation
from app.dashboard.editing.tool_panel import open_tool
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import Tool
from app.dashboard.framework.registry import Registry
from app.jobs import Job
from app.review import refit
from app.review.datasets import get_refit_disabled_reason
from app.review.refit import build_refit_input_key, start_pair_suggestion_job
from ebm_engine.editing.history import Proposal
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.predictions import infer_task
from ebm_engine.model import TermKey

registry = Registry()

_MAX_LISTED_RELEARNED_EDITS = 6


def build_refit_button(context: RequestContext) -> html.Button:
    return build_button(
        "Refit…",
        build_command_attributes(open_tool, tool=REFIT_TOOL.name),
        title=REFIT_TOOL.hint,
        disabled_reason=REFIT_TOOL.get_disabled_reason(context),
    )


def _parse_refit_options(context: RequestContext) -> tuple[tuple[TermKey, ...], bool]:
    """Parse the Refit tool's inputs and return `(pairs, reboost)`.

    `pairs` holds the feature pair to add as an interaction, or is empty. `reboost` is whether to boost the unlocked
    terms again. Raise InputError if only one feature of the pair is chosen.
    """
    pair = (context.form.get_text("tool.first"), context.form.get_text("tool.second"))
    if any(pair) and not all(pair):
        raise InputError("Choose both features of the pair, or neither.")
    return (pair,) * all(pair), context.form.is_checked("tool.reboost", True)


def _find_refit_job(context: RequestContext) -> Job | None:
    return find_job(context, "refit", (build_refit_input_key(context.review), *_parse_refit_options(context)))


def _render_training_source(context: RequestContext) -> list[Any]:
    review, url = context.review, f"reviews/{context.review.id}/training-table"
    if review.training_binding is not None:
        detach_button = build_button(
            "Detach…",
            build_command_attributes(open_dialog, name=render_training_detach_confirmation.name),
            "link",
        )
        return [
            build_note([f"It learns from {review.training_binding.table_name}. ", detach_button]),
            render_training_outcome(context),
        ]
    reason = get_refit_disabled_reason(review)
    if review.binding is None or reason:
        return [reason and build_note(reason), build_upload_button("Attach a training table", url)]
    description = f"It learns from {review.binding.table_name}, whose metrics will then flatter the model. "
    return [
        build_note(
            [description, build_upload_button("Attach a separate training table", url, "button link")]
        ),
        render_training_outcome(context),
    ]


def _build_pair_inputs(context: RequestContext) -> list[Any]:
    model = context.model
    features = {"": "None"} | {feature.name: feature.title for feature in model.used_features}
    job = find_job(context, "pairs", build_refit_input_key(context.review))
    inputs = [
        build_row(
            build_dropdown(context, "tool.first", "Add a pair of", features, "", flex=1),
            build_dropdown(context, "tool.second", "and", features, "", flex=1),
        ),
        render_job_progress(context, "pairs", job),
    ]
    if job is None or job.state not in ("running", "done"):
        return [
            *inputs,
            build_row(build_button("Suggest pairs", build_command_attributes(suggest_pairs), "link")),
        ]
    if job.state == "running":
        return inputs
    suggestion_buttons = [
        build_button(model.format_term_title(pair), build_command_attributes(choose_pair, pair=pair), "small")
        for pair in job.result
    ]
    return [
        *inputs,
        build_row(*suggestion_buttons, css_class="wrap")
        if suggestion_buttons
        else build_note("No further pair stands out."),
    ]


def _render_refit_options(context: RequestContext) -> list[Any]:
    parts = [
        *_render_training_source(context),
        build_checkbox(context, "tool.reboost", "Refit the graphs that are not locked", True),
    ]
    parts += _build_pair_inputs(context)
    try:
        job = _find_refit_job(context)
    except InputError:
        return parts
    if job is not None and job.state == "done":
        lines = [
            html.Li(relearned_edit.sentence(context.model))
            for relearned_edit in job.result.relearned[:_MAX_LISTED_RELEARNED_EDITS]
        ]
        return [*parts, html.H3("Did the edits come back?"), html.Ul(lines)] if lines else parts
    start_button = (
        None
        if is_job_running(job)
        else build_button("Start", build_command_attributes(start_refit), "primary")
    )
    return [*parts, render_job_progress(context, "refit", job), start_button]


def _get_refit_proposal(context: RequestContext) -> Proposal:
    job = _find_refit_job(context)
    if job is None or job.state != "done":
        raise InputError("The result will show as a preview; nothing changes until you apply it.")
    return job.result.proposal


REFIT_TOOL = registry.add_tool(
    Tool(
        "refit",
        "Refit",
        "Lock the graphs that you edited, and let the others adjust to them.",
        _get_refit_proposal,
        _render_refit_options,
        lambda context: (
            "A model with its own link cannot be refitted." if infer_task(context.model) == "scores" else None
        ),
        spans_terms=True,
    )
)


@registry.register_command("start_refit")
def start_refit(context: RequestContext) -> None:
    refit.start_refit_job(context.service, context.review, *_parse_refit_options(context))


@registry.register_command("suggest_pairs")
def suggest_pairs(context: RequestContext) -> None:
    start_pair_suggestion_job(context.service, context.review)


@registry.register_command("choose_pair")
def choose_pair(context: RequestContext, pair: list[str]) -> None:
    context.form.set_value("tool.first", pair[0])
    context.form.set_value("tool.second", pair[1])


@registry.register_command("training_table_attached")
def handle_training_table_upload(context: RequestContext) -> None:
    context.session.adopt_upload_revision()
    context.show_notice("The training table is attached.")

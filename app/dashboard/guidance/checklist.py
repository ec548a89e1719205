"""The checklist of a review's steps on the Overview tab."""

from typing import Any, Literal

from dash import html

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.widgets import build_button, build_command_attributes, build_row
from app.dashboard.dialogs.dictionary import build_dictionary_button
from app.dashboard.framework.context import RequestContext
from app.dashboard.guidance.commands import start_guide
from app.dashboard.guidance.progress import describe_reviewed_fraction, list_open_findings, load_guide_state
from app.dashboard.guidance.verdict import list_verdict_samples
from app.dashboard.terms.navigation import open_tab
from ebm_engine.evaluation.performance.event_counts import has_enough_events
from ebm_engine.formatting import format_count
from ebm_engine.model.descriptions import has_unnamed_outcome

type StepStatus = Literal["done", "pending", "warning"]


def _render_item(label: str, status: StepStatus, detail: str, action: dict[str, Any]) -> html.Button:
    attributes: dict[str, Any] = action | {"aria-label": f"{label}{', done' * (status == 'done')}: {detail}"}
    return html.Button(
        [html.B(label), html.Span(detail)], className=f"checklist-step {status}", type="button", **attributes
    )


def _get_validation_status(context: RequestContext) -> tuple[StepStatus, str]:
    """Return the status and the detail text of the step "Validate". It is done once held-out results exist."""
    if not context.review.datasets:
        return "pending", "Attach a table with outcomes"
    samples = list_verdict_samples(context).values()
    if len(samples) < len(context.review.datasets) or any(sample.serious_problem_count for sample in samples):
        return "warning", "Check how the data are read"
    judged = [sample for sample in samples if has_enough_events(sample.predictions)]
    if not judged:
        has_outcomes = any(len(sample.predictions.labelled) for sample in samples)
        return "pending", "Too few outcomes to judge" if has_outcomes else "No outcomes to compare with"
    if held_out_count := sum(sample.apparent_reason is None for sample in judged):
        return "done", f"Measured on {format_count(held_out_count, 'dataset')}"
    return "warning", "Measured only on data it was fitted to"


def _get_approval_status(context: RequestContext) -> tuple[StepStatus, str]:
    state = context.review.state
    if state.is_signed:
        return "done", f"Signed off by {', '.join(state.signers)}"
    return ("warning", "Edited since the sign-off") if state.is_voided else ("pending", "Not signed off")


def render_checklist(context: RequestContext) -> list[Any]:
    review, finding_count = context.review, len(list_open_findings(context))
    unreviewed_count = len(review.model.terms) - review.state.n_reviewed
    has_started = review.entries or review.state.review_statuses or load_guide_state(context).is_active
    start_action, history_action = (
        build_command_attributes(start_guide),
        build_command_attributes(open_tab, tab="history"),
    )
    items = [
        _render_item(
            "Inspect",
            "pending" if unreviewed_count else "done",
            describe_reviewed_fraction(review),
            build_command_attributes(start_guide, graphs_only=True)
            if unreviewed_count
            else build_command_attributes(open_tab, tab="graphs"),
        ),
        _render_item(
            "Correct",
            "pending" if finding_count else "done",
            f"{format_count(finding_count, 'open finding')}, {format_count(len(review.entries), 'edit')}",
            start_action if finding_count else history_action,
        ),
        _render_item(
            "Validate", *_get_validation_status(context), build_command_attributes(open_tab, tab="validation")
        ),
        _render_item("Approve", *_get_approval_status(context), history_action),
        _render_item(
            "Export",
            "pending",
            "The signed-off model is ready" if review.state.is_signed else "The model and its report",
            build_command_attributes(open_dialog, name="export"),
        ),
    ]
    label = f"{'Continue' if has_started else 'Start'} the guided review"
    start_button = build_button(label, start_action, "primary", key="g", title="Key: G")
    naming_links = build_row(
        build_button(
            "Name the outcome…",
            build_command_attributes(open_dialog, name="outcome_names"),
            "link flagged" if has_unnamed_outcome(review.model) else "link",
        ),
        build_dictionary_button(),
        css_class="space-between",
    )
    has_pending_steps = finding_count or unreviewed_count
    return [html.H2("Next steps"), *items, start_button if has_pending_steps else None, naming_links]

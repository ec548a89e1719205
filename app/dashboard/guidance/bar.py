"""The bar of the guided review above the Graphs tab, and its closing summary."""

from typing import Any

from dash import html

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.widgets import build_button, build_command_attributes, build_note, build_row
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.guidance import commands
from app.dashboard.guidance.progress import (
    GuideStep,
    compute_reviewed_fraction,
    describe_reviewed_fraction,
    find_open_finding,
    iterate_pending_steps,
    list_edit_effects,
    list_open_findings,
    load_guide_state,
)
from ebm_engine.formatting import format_count

registry = Registry()


def _describe_step(context: RequestContext, step: GuideStep) -> tuple[str, str, bool]:
    """Return `(heading, instruction, is_pending)` for `step`."""
    title = context.model.format_term_title(step.term)
    if finding := find_open_finding(context, step):
        return finding.title, finding.message, True
    if step.finding:
        is_dismissed = step.finding in context.review.state.dismissals
        return (
            title,
            "This finding was dismissed." if is_dismissed else "This finding no longer stands.",
            False,
        )
    if context.model.find_term(step.term) is None:
        return title, "This graph has been removed.", False
    if context.review.state.get_term_status(step.term) == "reviewed":
        return title, "This graph is marked as reviewed.", False
    classes = " Check each class." * (context.model.n_outputs > 1)
    return title, f"Does this graph match what you know?{classes}", True


def _render_step(context: RequestContext, step: GuideStep) -> list[Any]:
    heading, instruction, is_pending = _describe_step(context, step)
    skip_action, buttons = build_command_attributes(commands.skip_step), []
    if is_pending and step.term != context.view.term:
        buttons = [build_button("Show it", build_command_attributes(commands.reopen_step), "primary")]
    elif is_pending and context.view.tool:
        instruction = (
            "Orange is the preview. Read its effect on the right, type a reason and press Apply."
            if context.preview
            else "Follow the steps on the right, or choose another tool above the graph."
        )
    elif is_pending:
        fix_action, accept_action = (
            build_command_attributes(command, step_id=step.id)
            for command in (commands.fix_step, commands.accept_step)
        )
        buttons = [
            build_button("Fix", fix_action, "primary" if step.finding else "", key="a", title="Key: A"),
            build_button(
                "Looks right", accept_action, "" if step.finding else "primary", key="y", title="Key: Y"
            ),
        ]
    label, css_class = ("Skip", "") if is_pending else ("Next", "primary")
    return [
        html.P([html.B(f"{heading}. "), instruction], title=instruction, className="instruction"),
        *buttons,
        build_button(label, skip_action, css_class, key="ArrowRight", title="Key: right arrow"),
    ]


def _describe_remaining_steps(steps: list[GuideStep]) -> str:
    finding_count = sum(step.finding is not None for step in steps)
    counts = ((finding_count, "finding"), (len(steps) - finding_count, "graph"))
    return " and ".join(format_count(count, noun) for count, noun in counts if count) or "Nothing"


@registry.register_panel("guide-bar", "graphs")
def render_guide_bar(context: RequestContext) -> list[Any] | None:
    state = load_guide_state(context)
    if not state.is_active:
        return None
    skipped = set(state.skipped)
    remaining = [step for step in iterate_pending_steps(context) if step not in skipped]
    progress = html.Div(
        [html.B(f"{_describe_remaining_steps(remaining)} left"), describe_reviewed_fraction(context.review)],
        className="guide-progress",
        style={"--fraction": f"{compute_reviewed_fraction(context.review):.1%}"},
    )
    summary_action = build_command_attributes(open_dialog, name=render_summary_dialog.name)
    step_items = (
        _render_step(context, state.step)
        if state.step
        else [
            html.P("You have reached the end of the guided review.", className="instruction"),
            build_button("Summary", summary_action, "primary"),
        ]
    )
    back_button = build_button(
        "Back",
        build_command_attributes(commands.open_previous_step),
        "borderless",
        key="ArrowLeft",
        title="Key: left arrow",
        disabled_reason=None if state.visited else "This is the first step.",
    )
    leave_action = build_command_attributes(commands.leave_guide)
    leave_button = build_button("Leave", leave_action, "borderless", key="q", title="Key: Q")
    effects = list_edit_effects(context, state) if state.shows_effect and not context.view.tool else []
    return [
        build_row(progress, *step_items, back_button, leave_button),
        html.P(effects[-1], className="guide-effect", title=effects[-1], role="status") if effects else None,
    ]


@registry.register_dialog("guide_summary", "Summary of the guided review", size=680)
def render_summary_dialog(context: RequestContext) -> list[Any]:
    review, pending_steps = context.review, list(iterate_pending_steps(context))
    effects = list_edit_effects(context, load_guide_state(context))
    status = (
        f"{review.state.n_reviewed:,} of {format_count(len(review.model.terms), 'graph')} marked as reviewed, "
        f"{format_count(len(list_open_findings(context)), 'finding')} still open."
    )
    restart_label = f"Go through the remaining {len(pending_steps):,}"
    return [
        html.H3(describe_reviewed_fraction(review)),
        html.P(status),
        html.Ol([html.Li(effect) for effect in effects])
        if effects
        else build_note("You made no edits during the guided review."),
        build_row(
            build_button(restart_label, build_command_attributes(commands.start_guide))
            if pending_steps
            else None,
            build_button(
                "Finish", build_command_attributes(commands.leave_guide, tab="overview"), "primary align-end"
            ),
        ),
    ]

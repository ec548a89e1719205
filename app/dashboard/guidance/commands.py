"""The commands of the guided review."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from app.dashboard.audit import findings
from app.dashboard.editing.tool_panel import open_tool
from app.dashboard.evaluation.active_subgroup import get_active_conditions, get_subgroup_predictions
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.guidance.progress import (
    GuideState,
    GuideStep,
    find_open_finding,
    iterate_pending_steps,
    load_guide_state,
    store_guide_state,
)
from app.dashboard.terms import selection
from app.dashboard.terms.navigation import close_tool, open_term
from ebm_engine.evaluation import notes
from ebm_engine.evaluation.edit_impact.description import describe_impact
from ebm_engine.model import Model

registry = Registry()

#: Dismissing a finding of these kinds requires a typed reason, since the graph alone cannot refute it.
_KINDS_REQUIRING_REASON = ("contradiction", "identifier", "leakage", "drift")
#: The commands of other modules that can complete a step.
_COMPLETING_COMMANDS = ("apply", "dismiss_finding", "toggle_reviewed")


def _open_step(
    context: RequestContext, state: GuideState, step: GuideStep | None, shows_effect: bool = False
) -> None:
    """Display `step`, or the summary if it is None, and store `state`."""
    state.step, state.shows_effect, context.view.tab = step, shows_effect, "graphs"
    if step is None:
        context.view.dialog = "guide_summary"
    elif context.model.find_term(step.term):
        open_term(context, list(step.term))
        close_tool(context)
        context.form.clear_fields("reason")
        context.form.clear_fields("select.")
        context.invalidate_cache()
        if finding := find_open_finding(context, step):
            findings.select_finding(context, finding, finding.where)
        state.selection = repr(selection.parse_regions_or_empty(context))
    store_guide_state(context, state)


def _open_next_step(context: RequestContext, state: GuideState, shows_effect: bool = False) -> None:
    if state.step:
        state.visited.append(state.step)
    skipped = set(state.skipped)
    _open_step(
        context,
        state,
        next((step for step in iterate_pending_steps(context) if step not in skipped), None),
        shows_effect,
    )


def _find_displayed_step(context: RequestContext, step_id: str) -> GuideStep | None:
    """Return the current step if it has `step_id` and its term is displayed, so a double click decides only once."""
    step = load_guide_state(context).step
    return step if step and step.id == step_id and step.term == context.view.term else None


@registry.register_command("start_guide")
def start_guide(context: RequestContext, graphs_only: bool = False) -> None:
    """Open the most important pending step, including those that were skipped. `graphs_only` skips the findings."""
    state = load_guide_state(context)
    state.is_active, state.step, context.view.dialog = True, None, None
    state.skipped = [step for step in iterate_pending_steps(context) if step.finding and graphs_only]
    _open_next_step(context, state)


@registry.register_command("guide_return")
def reopen_step(context: RequestContext) -> None:
    state = load_guide_state(context)
    _open_step(context, state, state.step)


@registry.register_command("guide_fix")
def fix_step(context: RequestContext, step_id: str) -> None:
    if (step := _find_displayed_step(context, step_id)) is None:
        return
    finding = find_open_finding(context, step)
    if finding and finding.kind == "drift":
        findings.open_finding_columns(context, finding.id)
    elif finding and finding.edits:
        findings.open_finding(context, finding.id)
    elif finding is None and not context.registry.tools["draw"].get_disabled_reason(context):
        open_tool(context, "draw")
    else:
        context.show_notice("Drag across the part that is wrong, then choose a tool above the graph.")


@registry.register_command("guide_accept")
def accept_step(context: RequestContext, step_id: str) -> None:
    """Dismiss the step's finding, or mark its term as reviewed, and continue."""
    if (step := _find_displayed_step(context, step_id)) is None:
        return
    finding = find_open_finding(context, step)
    if finding and finding.kind in _KINDS_REQUIRING_REASON:
        findings.open_dismissal_dialog(context, finding.id)
        return
    if finding:
        context.add_note(notes.create_dismissal_note(finding, "Looks right", context.actor.author))
    elif step.finding is None:
        context.add_note(notes.create_reviewed_note(context.model, step.term, context.actor.author))
    _open_next_step(context, load_guide_state(context))


@registry.register_command("guide_skip")
def skip_step(context: RequestContext) -> None:
    state = load_guide_state(context)
    if state.step:
        if state.step in iterate_pending_steps(context):
            state.skipped.append(state.step)
        _open_next_step(context, state)


@registry.register_command("guide_back")
def open_previous_step(context: RequestContext) -> None:
    state = load_guide_state(context)
    if state.visited:
        step = state.visited.pop()
        state.skipped = [skipped for skipped in state.skipped if skipped != step]
        _open_step(context, state, step)


@registry.register_command("leave_guide")
def leave_guide(context: RequestContext, tab: str = "graphs") -> None:
    store_guide_state(context, GuideState(effects=load_guide_state(context).effects))
    context.view.tab, context.view.dialog = tab, None


_NAVIGATION_COMMANDS = {command.name for command in (start_guide, accept_step, skip_step, open_previous_step)}


def _describe_last_entry(context: RequestContext, previous_model: Model) -> str:
    summary, score_cache = context.review.entries[-1].summary.rstrip("."), context.lookups.score_cache
    if score_cache is None or score_cache.table.sampling_question is not None:
        return f"{summary}."
    before, after = (
        get_subgroup_predictions(context, score_cache, model) for model in (previous_model, context.model)
    )
    subject = "In the subgroup, this" if get_active_conditions(context) else "This"
    return f"{summary}. {subject} {describe_impact(before, after) or 'changed no prediction in the table'}."


@registry.register_command_wrapper
@contextmanager
def continue_guide(context: RequestContext, command_name: str, arguments: dict[str, Any]) -> Iterator[None]:
    """Record the effect of an edit that the enclosed command applies, and continue if it completes the step.

    This wrapper must enclose that of the drafts, so that a selection made by the guide is not kept as a draft.
    """
    is_relevant = command_name in _NAVIGATION_COMMANDS or command_name in _COMPLETING_COMMANDS
    if not is_relevant or not (state := load_guide_state(context)).is_active:
        yield
        return
    if command_name in _NAVIGATION_COMMANDS:
        if context.view.tool is None and repr(selection.parse_regions_or_empty(context)) == state.selection:
            context.form.clear_fields("select.")
        yield
        return
    previous_review = context.review
    yield
    if context.review.revision == previous_review.revision:
        return
    if command_name == "apply":
        state.effects[context.review.entries[-1].id] = _describe_last_entry(context, previous_review.model)
        state.shows_effect = True
        store_guide_state(context, state)
    if context.view.tab == "graphs" and state.step and state.step not in iterate_pending_steps(context):
        _open_next_step(context, state, shows_effect=command_name == "apply")

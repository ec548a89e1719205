"""The side panel in which a change is set up, previewed, given a reason and applied."""

from typing import Any

from dash import html

from app.dashboard.components.inputs import build_text_input
from app.dashboard.components.widgets import (
    build_aria_label,
    build_button,
    build_command_attributes,
    build_data_attributes,
    build_note,
    build_row,
)
from app.dashboard.editing.range_widening import render_widen_button
from app.dashboard.evaluation import impact
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.terms.navigation import close_tool
from ebm_engine.errors import InputError

registry = Registry()


def build_layout() -> html.Aside:
    tool_panels = [
        html.Div(id="tool-options"),
        html.Div(id="tool-status", role="status"),
    ]
    term_panels = [
        html.Div(id="drafts"),
        html.Div(id="term-findings", className="slow"),
        html.Div(id="term-notes"),
    ]
    impact_summary, *impact_details = impact.build_layout()
    return html.Aside(
        [
            html.Div(tool_panels, className="tool-box"),
            impact_summary,
            html.Div(id="tool-actions", className="tool-box"),
            *term_panels,
            *impact_details,
        ],
        className="side",
        **build_aria_label("This change"),
    )


@registry.register_panel("tool-options")
def render_tool_options(context: RequestContext) -> list[Any]:
    if context.view.tool is None:
        instructions = (
            "Drag across the graph to select, then choose a tool. Otherwise a tool acts on the whole graph."
        )
        return [build_note(instructions)]
    tool = context.registry.tools[context.view.tool]
    return [
        html.H2(tool.label),
        build_note(tool.hint),
        *([] if tool.get_disabled_reason(context) else tool.render_options(context)),
    ]


@registry.register_panel("tool-status")
def render_tool_status(context: RequestContext) -> Any:
    pending = context.pending
    if pending is None:
        return None
    if isinstance(pending, InputError):
        return [html.P(str(pending), className="info-message"), *render_widen_button(context)]
    if pending.is_empty:
        return html.P("This would change nothing.", className="info-message")
    return html.P(pending.summary, className="summary")


@registry.register_panel("tool-actions")
def render_tool_actions(context: RequestContext) -> list[Any] | None:
    if context.view.tool is None:
        return None
    label = "Reason" if context.registry.tools[context.view.tool].needs_reason else "Reason (optional)"
    return [
        build_text_input(
            context,
            "reason",
            label,
            placeholder="Why is this right?",
            **build_data_attributes(enter=apply_preview.name, silent="true"),
        ),
        build_row(
            build_button("Apply", build_command_attributes(apply_preview), "primary", title="Enter"),
            build_button("Cancel", build_command_attributes(cancel_tool_or_selection), title="Esc"),
        ),
    ]


@registry.register_command("use_tool")
def open_tool(context: RequestContext, tool: str, **options: Any) -> None:
    """Activate `tool`, and prefill its fields from `options`."""
    if disabled_reason := context.registry.tools[tool].get_disabled_reason(context):
        raise InputError(disabled_reason)
    close_tool(context)
    context.view.tool = tool
    for name, value in options.items():
        context.form.set_value(f"tool.{name}", value)


@registry.register_command("apply")
def apply_preview(context: RequestContext) -> None:
    pending, tool = context.pending, context.view.tool
    if pending is None or tool is None:
        return
    if isinstance(pending, InputError):
        raise pending
    if (
        context.registry.tools[tool].needs_reason
        and not pending.is_empty
        and not context.form.get_text("reason").strip()
    ):
        context.effects["focus"] = "reason"
        context.show_notice("Type a reason for the record, then press Enter.")
        return
    context.write_review(context.service.apply_proposal, pending, context.form.get_text("reason"))
    close_tool(context)
    context.form.clear_fields("reason")
    context.show_notice(f"Applied: {pending.summary}")


@registry.register_command("cancel")
def cancel_tool_or_selection(context: RequestContext) -> None:
    """Close the active tool or, if there is none, clear the selection."""
    if context.view.tool is None:
        context.form.clear_fields("select.")
    close_tool(context)
    context.form.clear_fields("reason")


@registry.register_command("explain_blocked_undo")
def explain_blocked_undo(context: RequestContext) -> None:
    """Show a notice that Ctrl+Z is disabled while a preview is open.

    The user may intend to undo typing in an input, so the shortcut must not undo an applied edit.
    """
    context.show_notice("A preview is open. Cancel it with Esc, then Ctrl+Z undoes your last applied edit.")

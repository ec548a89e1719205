"""The review page's frame: the tab container, the header, undo and redo, and notices."""

from collections.abc import Callable
from typing import Any

from dash import html

from app.dashboard.audit import notifications
from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.widgets import build_button, build_command_attributes, build_icon_button
from app.dashboard.dialogs.names import render_names_dialog
from app.dashboard.dialogs.outcome_names import build_prediction_button
from app.dashboard.framework.commands import dismiss_notice
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import LazyContent
from app.dashboard.framework.registry import Registry
from app.dashboard.tabs import history
from app.dashboard.terms.navigation import open_changed_term
from app.review import Actor, Review
from app.review.undo import DependentFitError, find_redo_entry, find_undo_entry
from ebm_engine.editing.history import Entry

registry = Registry()


@registry.register_panel("tab")
def render_active_tab(context: RequestContext) -> LazyContent | None:
    tab = context.view.tab

    def build_tab_body() -> html.Div:
        context.view.tabs_opened += 1
        return html.Div(
            context.registry.tabs[tab].build_layout(), id=f"{tab}-tab", className=f"tab-body {tab}"
        )

    return None if tab == "graphs" else LazyContent(tab, build_tab_body)


@registry.register_panel("identity")
def render_review_title(context: RequestContext) -> list[Any]:
    name = context.review.name
    rename_button = build_button(
        name,
        build_command_attributes(open_dialog, name=render_names_dialog.name),
        "name",
        title=f"{name}. Click to rename the review, or to set your name.",
    )
    return [html.H1(rename_button), build_prediction_button(context)]


@registry.register_panel("undo-redo")
def render_undo_redo_buttons(context: RequestContext) -> list[Any]:
    viewer = notifications.get_viewer()
    undo_entry, redo_entry = find_undo_entry(context.review, viewer), find_redo_entry(context.review, viewer)
    buttons = [
        build_icon_button(
            command.name,
            command.name.capitalize(),
            build_command_attributes(command),
            key=key,
            title=entry and f"{command.name.capitalize()}: {entry.displayed_summary}",
            disabled_reason=None if entry else f"You have no edit of your own to {command.name}.",
        )
        for command, key, entry in (
            (undo_last_edit, "mod+z", undo_entry),
            (redo_last_edit, "mod+shift+z mod+y", redo_entry),
        )
    ]
    return [notifications.render_reverted_edits_badge(context), *buttons]


@registry.register_panel("notice", "*")
def render_notice(context: RequestContext) -> Any:
    active_notice = context.view.notice
    if active_notice is None:
        return None
    close_button = (
        build_icon_button("close", "Dismiss", build_command_attributes(dismiss_notice))
        if active_notice.kind == "error"
        else None
    )
    return html.Div(
        [html.Span(active_notice.text), close_button],
        className=f"notice {active_notice.kind}",
        key=str(context.view.revision),
    )


def _run_undo_or_redo(
    context: RequestContext, use_case: Callable[[Review, Actor], Entry], label: str
) -> None:
    try:
        entry = context.write_review(use_case)
    except DependentFitError as error:
        history.preview_revert(context, error.entry_id)
        raise
    open_changed_term(context, entry)
    context.show_notice(f"{label}: {entry.displayed_summary}")


@registry.register_command("undo")
def undo_last_edit(context: RequestContext) -> None:
    _run_undo_or_redo(context, context.service.undo_last_edit, "Undone")


@registry.register_command("redo")
def redo_last_edit(context: RequestContext) -> None:
    _run_undo_or_redo(context, context.service.redo_last_edit, "Redone")

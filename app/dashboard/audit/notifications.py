"""The badge and the dialog that tell a user which of their edits another user reverted."""

from typing import Any

from dash import html

from app.dashboard.components.dialog import close_dialog, open_dialog
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_note,
    build_row,
    format_timestamp,
)
from app.dashboard.framework.actor import get_actor
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.review import Actor
from app.review.notifications import RevertedEntry, describe_latest_change, find_unacknowledged_reverts
from ebm_engine.formatting import format_count

registry = Registry()


def get_viewer() -> Actor:
    """Return the user of this request. Unlike `RequestContext.actor`, it does not require a name."""
    return get_actor()


def get_reverted_entries(context: RequestContext) -> list[RevertedEntry]:
    return find_unacknowledged_reverts(context.review, get_viewer())


@registry.register_external_change_hook
def show_external_change_notice(context: RequestContext) -> None:
    """Show a notice that describes the latest change from another browser tab.

    If that change reverted an edit by the current user, the notice names the reverted edit.
    """
    for entry, reverter in get_reverted_entries(context):
        if reverter.id == context.review.row.head:
            context.show_notice(
                f"{reverter.author} reverted your edit {entry.id}, “{entry.displayed_summary}”."
            )
            return
    context.show_notice(describe_latest_change(context.review))


def render_reverted_edits_badge(context: RequestContext) -> html.Button | None:
    count = len(get_reverted_entries(context))
    if not count:
        return None
    title = f"Another reviewer reverted {count:,} of your edits"
    return build_button(
        f"{format_count(count, 'edit')} reverted",
        build_command_attributes(open_dialog, name=render_reverted_entries.name),
        "badge warning",
        title=title,
    )


@registry.register_dialog("reverted", "Your edits that were reverted", size=600)
def render_reverted_entries(context: RequestContext) -> list[Any]:
    items = [
        html.Div(
            [
                html.B(f"Edit {entry.id}: {entry.displayed_summary}"),
                build_note(
                    f"Reverted in edit {reverter.id} by {reverter.author}, {format_timestamp(reverter.time)}"
                ),
                html.P(reverter.reason, className="reason") if reverter.reason else None,
            ]
        )
        for entry, reverter in get_reverted_entries(context)
    ]
    hint = build_note("To restore an edit, revert under History the edit that reverted it.")
    return [
        *items,
        hint,
        build_row(
            build_button("Mark as read", build_command_attributes(acknowledge_reverts), "primary align-end")
        ),
    ]


@registry.register_command("acknowledge_reverts")
def acknowledge_reverts(context: RequestContext) -> None:
    context.write_review(context.service.acknowledge_reverts)
    close_dialog(context)

"""The shared modal dialog, and the commands that open and close it."""

from typing import Any

import dash_mantine_components as dmc
from dash import html

from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.deferral import pop_deferred_commands
from app.dashboard.framework.extensions import Dialog
from app.dashboard.framework.registry import Registry

registry = Registry()

_FREE_TEXT_FIELDS = ("dialog.reason", "dialog.statement")


def build_dialog_layout() -> dmc.Modal:
    close_button_props: Any = {"aria-label": "Close"}
    transition_props: Any = {"duration": 0}
    return dmc.Modal(
        html.Div(id="dialog-body", className="stack"),
        id="dialog",
        closeButtonProps=close_button_props,
        transitionProps=transition_props,
    )


def _find_open_dialog(context: RequestContext) -> Dialog | None:
    return context.registry.dialogs.get(context.view.dialog or "")


@registry.register_panel("dialog-body", "*")
def render_dialog_body(context: RequestContext) -> list[Any] | None:
    dialog = _find_open_dialog(context)
    return dialog.render_body(context) if dialog else None


@registry.register_panel("dialog", "*", prop="title")
def get_dialog_title(context: RequestContext) -> str | None:
    return dialog.title if (dialog := _find_open_dialog(context)) else None


@registry.register_panel("dialog", "*", prop="size")
def get_dialog_size(context: RequestContext) -> int | None:
    return dialog.size if (dialog := _find_open_dialog(context)) else None


@registry.register_panel("dialog", "*", prop="opened", empty_value=False)
def is_dialog_open(context: RequestContext) -> bool:
    return _find_open_dialog(context) is not None


def _get_unsent_field_name(context: RequestContext, name: str) -> str:
    """Return the name of the field that saves the text of input `name` when a dialog is closed without submitting.

    The result includes the open dialog's name and subject, so each dialog and subject has its own saved text.
    """
    return f"unsent.{context.view.dialog}.{context.form.get_text('dialog.subject')}.{name}"


@registry.register_command("open_dialog")
def open_dialog(context: RequestContext, name: str, subject: str | None = None) -> None:
    """Open the dialog `name`, and restore any text that `dismiss_dialog` saved for it.

    `subject` is the id of the item that the dialog acts on, such as a finding or a review. It is stored in the field
    "dialog.subject".
    """
    context.form.clear_fields("dialog.")
    context.form.set_value("dialog.subject", subject)
    context.view.dialog = name
    for field_name in _FREE_TEXT_FIELDS:
        if text := context.view.fields.pop(_get_unsent_field_name(context, field_name), None):
            context.form.set_value(field_name, text)


@registry.register_command("dismiss_dialog")
def dismiss_dialog(context: RequestContext) -> None:
    """Close the dialog without submitting it, and save its free-text fields so that reopening it restores them."""
    pop_deferred_commands(context.view)
    for field_name in _FREE_TEXT_FIELDS:
        if text := context.form.get_text(field_name):
            context.view.fields[_get_unsent_field_name(context, field_name)] = text
    close_dialog(context)


@registry.register_command("close_dialog")
def close_dialog(context: RequestContext) -> None:
    context.view.dialog = None

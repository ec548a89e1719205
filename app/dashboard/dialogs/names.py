"""The dialogs that set the user's name and rename the review."""

from typing import Any

from app.auth.authentication import get_author
from app.dashboard.components.author_input import build_author_input, save_author_name
from app.dashboard.components.dialog import close_dialog
from app.dashboard.components.inputs import build_text_input
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_data_attributes,
    build_note,
    build_row,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.deferral import AUTHOR_DIALOG
from app.dashboard.framework.registry import Registry
from ebm_engine.errors import InputError

registry = Registry()


@registry.register_dialog("names", "Names")
def render_names_dialog(context: RequestContext) -> list[Any]:
    submit_attributes = build_data_attributes(enter=save_names.name)
    author_input = build_author_input(
        context,
        "Your name, recorded with each edit from now on",
        **submit_attributes,
        **build_data_attributes(autofocus=""),
    )
    review_name = context.review.name if context.view.review else None
    return [
        author_input,
        None
        if review_name is None
        else build_text_input(
            context, "dialog.review", "Name of this review", review_name, **submit_attributes
        ),
        build_row(build_button("Save", build_command_attributes(save_names), "primary align-end")),
    ]


@registry.register_command("save_names")
def save_names(context: RequestContext) -> None:
    save_author_name(context)
    if (
        context.view.review
        and context.form.get_text("dialog.review", context.review.name) != context.review.name
    ):
        context.write_settings(context.service.rename_review, context.form.get_text("dialog.review"))
    close_dialog(context)


@registry.register_dialog(AUTHOR_DIALOG, "Who is reviewing?")
def render_author_dialog(context: RequestContext) -> list[Any]:
    return [
        build_note("Each edit and note is recorded with its author's name. You are asked only once."),
        build_author_input(
            context, "Your name", **build_data_attributes(enter=save_author.name, autofocus="")
        ),
        build_row(build_button("Continue", build_command_attributes(save_author), "primary align-end")),
    ]


@registry.register_command("save_author")
def save_author(context: RequestContext) -> None:
    """Store the name. The dispatcher then restores the interrupted dialog and runs the deferred commands."""
    save_author_name(context)
    if not get_author():
        raise InputError("Type your name.")

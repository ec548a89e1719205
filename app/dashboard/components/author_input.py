"""The input for the name under which a user's work is recorded."""

from typing import Any

from app.auth import authentication
from app.auth.authentication import can_choose_name, set_author
from app.dashboard.components.inputs import build_text_input
from app.dashboard.framework.context import RequestContext


def build_author_input(context: RequestContext, label: str, **props: Any) -> Any:
    is_read_only = not can_choose_name()
    return build_text_input(
        context, "dialog.author", label, authentication.get_author(), disabled=is_read_only, **props
    )


def save_author_name(context: RequestContext) -> None:
    if (author := context.form.get_text("dialog.author").strip()) and can_choose_name():
        set_author(author)

"""Protection of unapplied input against a change of the positive class.

For a binary model, "30%" or "Up" for one class is "70%" or "Down" for the other. The class is stored with the
review, so another user can change it while a tool is open.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.terms.drafts import add_draft, capture_draft, depends_on_class, get_positive_class_name
from app.dashboard.terms.navigation import close_tool
from ebm_engine.errors import InputError

registry = Registry()


def _check_positive_class(context: RequestContext) -> None:
    """Record the current positive class in the view, and reject tool input that was entered for the other class.

    Rejected input is saved as a draft, the tool is closed, and InputError is raised.
    """
    view, is_complement = context.view, context.lookups.unit.is_complement
    has_changed = is_complement != view.is_complement
    if has_changed:
        view.is_complement, view.class_change_revision = is_complement, view.revision
    # The user may have issued this command before the browser displayed a class change from another browser tab.
    is_outdated = context.session.seen_revision < min(view.class_change_revision, view.foreign_revision)
    if not (has_changed or is_outdated):
        return
    draft = capture_draft(view)
    draft.is_complement = not is_complement
    if depends_on_class(context, draft):
        add_draft(view, draft)
        close_tool(context)
        context.form.clear_fields("reason")
        raise InputError(
            f"The positive class is now '{get_positive_class_name(context, is_complement)}', which would reverse "
            f"what you entered for '{get_positive_class_name(context, draft.is_complement)}'. "
            "Your input is kept under 'Not applied'."
        )


@registry.register_command_wrapper
@contextmanager
def guard_class_dependent_input(
    context: RequestContext, _command_name: str, _arguments: dict[str, Any]
) -> Iterator[None]:
    """Check the positive class after every command, including one that raised an error."""
    try:
        yield
    finally:
        if context.view.review is not None:
            _check_positive_class(context)

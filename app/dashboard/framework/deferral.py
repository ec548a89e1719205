"""Deferral of commands while the user is asked for the name under which their work is recorded."""

from app.auth.authentication import get_author
from app.dashboard.framework.state import CommandCall, ViewState
from ebm_engine.errors import InputError

AUTHOR_DIALOG = "author"
RENDER_COMMANDS = ("poll", "refresh", "fill", "tick", "load_plot")


class AuthorRequiredError(InputError):
    """A command needs the user's name, and must run again once it is given."""


def defer_command(view: ViewState, call: CommandCall) -> None:
    """Store `call` in `view`, and replace the open dialog with the one that asks for the name."""
    if not view.deferred_commands:
        view.interrupted_dialog, view.dialog = view.dialog, AUTHOR_DIALOG
    view.deferred_commands.append(call)


def must_defer_command(view: ViewState, call: CommandCall) -> bool:
    """Return whether `call` must be queued until the user has given their name.

    While an earlier command waits for the name, running `call` could change that command's term or inputs.
    """
    is_answer = (
        call.type in ("save_author", "dismiss_dialog") or call.arguments.get("name") == "dialog.author"
    )
    return bool(view.deferred_commands) and not is_answer and call.type not in RENDER_COMMANDS


def pop_deferred_commands(view: ViewState) -> list[CommandCall]:
    """Restore the interrupted dialog, and remove and return the deferred commands."""
    calls, view.deferred_commands = view.deferred_commands, []
    if calls:
        view.dialog, view.interrupted_dialog = view.interrupted_dialog, None
    return calls


def pop_runnable_commands(view: ViewState) -> list[CommandCall]:
    """Return the result of `pop_deferred_commands` if the user has a name, and otherwise no commands."""
    return pop_deferred_commands(view) if view.deferred_commands and get_author() else []

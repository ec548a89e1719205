"""User-facing messages for exceptions."""

import logging
import sqlite3
import traceback

from ebm_engine.errors import InputError

#: Exceptions caused by the input or the environment, not by a bug.
EXPECTED_ERRORS = (InputError, OSError, sqlite3.OperationalError, MemoryError)


def format_error_message(error: Exception) -> str:
    """Return the user-facing message for `error`, and log it unless it is one of `EXPECTED_ERRORS`."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError | sqlite3.OperationalError):
        cause = getattr(error, "strerror", None) or str(error)
        return (
            f"That could not be saved or read ({cause}), and earlier work is unharmed. "
            "Check that the disk has free space and that the directory is writable, then try again."
        )
    if isinstance(error, MemoryError):
        return "There is not enough memory for that. Your work is saved; try a smaller file."
    # Log only the type and the traceback: the exception's message may contain dataset values.
    stack_trace = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("app").error("Unexpected %s\n%s", type(error).__name__, stack_trace)
    return "Something went wrong inside EBM Workbench. Your work is saved; the server's log says where it happened."

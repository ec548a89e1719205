"""The `ebm-workbench` command."""

import atexit
import functools
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any
lazy import tempfile
lazy from importlib import metadata

import typer

from app.cli.diff import diff_models
from app.cli.export import export_model
from app.cli.findings import list_findings
from app.cli.recover import recover_data_directory
from app.cli.replay import replay_history
from app.cli.report import write_report
from app.cli.score import score_file
from app.cli.serve import serve_dashboard
from app.cli.train import train_from_file
from app.cli.update import update_model
from app.cli.validate import validate_model
lazy from app.error_messages import EXPECTED_ERRORS, format_error_message
lazy from ebm_engine.file_io import DISK_FULL_ERRNOS

# ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION, with which Windows refuses to replace an open file.
_WINDOWS_SHARING_ERRORS = (5, 32)

cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _format_os_error(error: OSError) -> str | None:
    """Format a message for `error` that names the file that failed or, for a full disk, where to free space.

    Return None if `error` has no file name and is not a disk-full error.
    """

    if error.filename:
        is_possibly_open = getattr(error, "winerror", None) in _WINDOWS_SHARING_ERRORS
        hint = " If another program has the file open, close it there." if is_possibly_open else ""
        return f"{error.filename}: {error.strerror}.{hint}"
    if error.errno in DISK_FULL_ERRNOS:
        return (
            f"{error.strerror}. Free some space on the disk of the output, "
            f"or on that of the temporary directory {tempfile.tempdir or '(TMPDIR)'}."
        )
    return None


def _discard_unwritable_output() -> None:
    """Redirect standard output to the null device if it cannot be flushed.

    Otherwise the interpreter's final flush would fail again and set the exit status to 120.
    """
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def handle_expected_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that invalid input and I/O errors print one line to standard error instead of a traceback."""

    @functools.wraps(command)
    def run_command(*args: Any, **options: Any) -> None:

        try:
            command(*args, **options)
        except BrokenPipeError:
            raise
        except EXPECTED_ERRORS as error:
            message = _format_os_error(error) if isinstance(error, OSError) else None
            _discard_unwritable_output()
            typer.echo(f"Error: {message or format_error_message(error)}", err=True)
            raise typer.Exit(1) from error

    return run_command


@cli.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Review, correct and export Explainable Boosting Machines. Without a command, opens the dashboard."""
    if version:
        typer.echo(metadata.version("ebm-workbench"))
        raise typer.Exit
    # Skip the garbage collection at exit, which traverses every object of Numba and pandas.
    atexit.register(gc.freeze)
    if context.invoked_subcommand is None:
        handle_expected_errors(serve_dashboard)()


COMMANDS: dict[str, Callable[..., None]] = {
    "serve": serve_dashboard,
    "score": score_file,
    "validate": validate_model,
    "update": update_model,
    "train": train_from_file,
    "findings": list_findings,
    "export": export_model,
    "replay": replay_history,
    "diff": diff_models,
    "report": write_report,
    "recover": recover_data_directory,
}
for name, command in COMMANDS.items():
    cli.command(name)(handle_expected_errors(command))

"""The commands that belong to no feature: field changes, re-rendering and notices."""

import msgspec

from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.framework.state import FieldValue
from ebm_engine.errors import InputError
from ebm_engine.file_io import FILE_TOO_LARGE_MESSAGE
from ebm_engine.formats.documents.reader import SMALLER_MODEL_HINT

registry = Registry()


@registry.register_command("field")
def set_field(context: RequestContext, name: str, value: FieldValue) -> None:
    """Store `value` in the field `name` and run the hooks registered for its prefix."""
    context.view.fields[name] = msgspec.convert(value, FieldValue)
    for prefix, hook in context.registry.field_hooks:
        if name.startswith(prefix):
            hook(context, name.removeprefix(prefix))


@registry.register_command("refresh")
def refresh_panels(context: RequestContext) -> None:
    """Re-render the panels. The body is empty because every request renders the panels after its commands."""


@registry.register_command("fill")
def render_mounted_tab(context: RequestContext) -> None:
    """Render the panels of a newly mounted tab.

    Unlike "refresh", this command does not make the browser request the slow panels again, so it does not delay them.
    The body is empty because every request renders the panels after its commands.
    """


@registry.register_command("tick")
def refresh_job_progress(context: RequestContext) -> None:
    """Re-render the panels while a job runs. The browser does not enter its busy state for this command."""


@registry.register_command("poll")
def poll_revision(context: RequestContext) -> None:
    """Run the external change hooks if the stored review has a new revision."""
    previous_revision = context.view.revision
    if context.view.review and context.review.revision != previous_revision:
        for hook in context.registry.external_change_hooks:
            hook(context)


@registry.register_command("dismiss_notice")
def dismiss_notice(context: RequestContext) -> None:
    context.view.notice = None


@registry.register_command("report_failure")
def report_failure(context: RequestContext, message: str) -> None:
    """Show `message` as the error of a failed upload or download."""
    raise InputError(message)


@registry.register_command("report_too_large")
def report_file_too_large(context: RequestContext) -> None:
    raise InputError(f"{FILE_TOO_LARGE_MESSAGE}; if it is a model, {SMALLER_MODEL_HINT}.")

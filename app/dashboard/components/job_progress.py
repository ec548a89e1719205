"""Progress display and cancellation of background jobs."""

from typing import Any

from dash import html

from app.dashboard.components.widgets import (
    build_aria_label,
    build_button,
    build_command_attributes,
    build_note,
    build_row,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.jobs import Job

registry = Registry()


def _get_job_owner_id(context: RequestContext) -> str:
    return context.view.review or context.view.draft or ""


def find_job(context: RequestContext, kind: str, input_key: object = None) -> Job | None:
    """Return the job of type `kind` for the open review or training draft, or None if there is none.

    If `input_key` is given, also return None for a completed job that was started with a different input key.
    """
    job = context.service.jobs.find_job(_get_job_owner_id(context), kind)
    is_outdated = job is not None and job.state == "done" and input_key not in (None, job.input_key)
    return None if is_outdated else job


def is_job_running(job: Job | None) -> bool:
    return job is not None and job.state == "running"


def render_job_progress(context: RequestContext, kind: str, job: Job | None) -> Any:
    """Render a progress bar and a Stop button for a running job, or the message of a failed or cancelled one."""
    if job is None or job.state == "done":
        return None
    if job.state != "running":
        return html.P(job.message, className="error-message" if job.state == "failed" else "info-message")
    context.effects["tick"] = kind
    progress_bar = html.Progress(
        value=f"{job.progress_fraction:.3f}", max="1", **build_aria_label("Progress")
    )
    status_text = "Stopping…" if job.cancel_event.is_set() else f"{job.message}… {job.progress_fraction:.0%}"
    return html.Div(
        [
            build_note(status_text),
            build_row(
                progress_bar, build_button("Stop", build_command_attributes(cancel_job, kind=kind), "small")
            ),
        ]
    )


@registry.register_command("cancel_job")
def cancel_job(context: RequestContext, kind: str) -> None:
    if job := find_job(context, kind):
        job.cancel_event.set()

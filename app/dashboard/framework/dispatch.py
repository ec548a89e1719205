"""Handling of one browser request: run its commands in order, then render the panels that changed."""

from collections import deque
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from app.dashboard.framework import deferral
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.framework.rendering import Updates, render_changed_panels
from app.dashboard.framework.state import CommandCall, Notice, ViewState
from app.error_messages import EXPECTED_ERRORS, format_error_message
from app.review import ReviewService
from app.review.training import find_draft
from ebm_engine.errors import InputError


class Request(Struct):
    view: ViewState
    commands: list[CommandCall] = []
    #: The fingerprint of each panel's displayed content, by panel name.
    shown: dict[str, str] = {}
    is_repeat: bool = False


def _run_command(context: RequestContext, call: CommandCall) -> None:
    with ExitStack() as stack:
        for wrapper in context.registry.command_wrappers:
            stack.enter_context(wrapper(context, call.type, call.arguments))
        context.registry.commands[call.type](context, **call.arguments)


def run_commands(context: RequestContext, request: Request) -> None:
    """Run the commands of `request` in order, and show the last error as the notice."""
    if any(call.type not in deferral.RENDER_COMMANDS for call in request.commands):
        context.view.notice = None
    error, calls = None, deque(request.commands)
    while calls:
        call = calls.popleft()
        context.session.begin_command(call.number, call.seen)
        try:
            if request.is_repeat and context.session.recover_committed_command():
                context.view.tool = None
                context.form.clear_fields("reason")
            elif deferral.must_defer_command(context.view, call):
                deferral.defer_command(context.view, call)
            else:
                _run_command(context, call)
        except deferral.AuthorRequiredError:
            deferral.defer_command(context.view, call)
        except Exception as exception:
            error = Notice(format_error_message(exception), "error")
        context.invalidate_cache()
        calls.extendleft(reversed(deferral.pop_runnable_commands(context.view)))
    # A later command's success must not hide an earlier command's error.
    context.view.notice = error or context.view.notice


def _is_dataset_loading(context: RequestContext) -> bool:
    try:
        return context.lookups.binding is not None and not context.lookups.find_score_cache()
    except InputError:
        return False


def _find_error_url(context: RequestContext) -> str | None:
    """Return the page's URL if its review or training table can no longer be opened, otherwise None."""
    view = context.view
    try:
        if view.review:
            context.service.load_review(view.review)
        elif view.draft and context.service.jobs.find_job(view.draft, "training") is None:
            find_draft(context.service, view.draft)
    except InputError:
        return "?" + urlencode({"review": view.review} if view.review else {"train": view.draft})
    return None


def _build_reply(
    context: RequestContext, request: Request, effects: dict[str, str], is_quiet: bool
) -> dict[str, Any]:
    return {
        "view": msgspec.to_builtins(context.view),
        "shown": request.shown,
        "effects": effects,
        "quiet": is_quiet,
    }


def handle_request(
    registry: Registry, service: ReviewService, payload: Any, slow: bool = False
) -> tuple[dict[str, Any], Updates]:
    """Run the commands in `payload`, render the panels, and return `(reply, updates)`.

    `reply` holds the new view state, the panel fingerprints and the effects for the browser to perform. Its "quiet"
    entry is true if the slow panels need not be rendered again. `updates` maps each component id to its changed
    props. If `slow` is true, render the slow panels instead of the fast ones.
    """
    request = msgspec.convert(payload, Request)
    context, revision = RequestContext(registry, service, request.view), request.view.revision
    if error_url := _find_error_url(context):
        # Redirect to `error_url`, which shows the home page with the error once. Rendering here would repeat the
        # error in every panel.
        return _build_reply(context, request, {"go": error_url}, is_quiet=True), {}
    run_commands(context, request)
    is_quiet = all(call.type == "poll" for call in request.commands) and context.view.revision == revision
    if request.commands and is_quiet and not context.view.notice:
        return _build_reply(context, request, {}, is_quiet=True), {}
    was_loading = slow and _is_dataset_loading(context)
    if was_loading:
        # Each panel that needs the dataset reports the loading error itself.
        with suppress(*EXPECTED_ERRORS):
            _ = context.lookups.score_cache
    updates = render_changed_panels(context, request.shown, slow)
    if slow:
        for hook in context.registry.after_render_hooks:
            with suppress(*EXPECTED_ERRORS):
                hook(context)
    if was_loading and not _is_dataset_loading(context):
        context.effects["refresh"] = "the table has been read"
    # The slow panels stay valid after "fill" (a newly mounted tab) and after "tick" while the job is still running.
    render_only_commands = ("fill", "tick") if "tick" in context.effects else ("fill",)
    is_quiet = context.view.revision == revision and all(
        call.type in render_only_commands for call in request.commands
    )
    return _build_reply(context, request, context.effects, is_quiet), updates

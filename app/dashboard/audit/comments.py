"""Comment threads, as the editor and the History tab display them, and the commands that change them."""

from typing import Any

from dash import html

from app.auth.authentication import get_author
from app.dashboard.components.inputs import build_text_input
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_data_attributes,
    build_note,
    build_row,
    format_timestamp,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.terms.navigation import open_term
from ebm_engine.editing.history import get_current_time
from ebm_engine.evaluation.comments import (
    Comment,
    CommentReopened,
    CommentResolved,
    CommentThread,
    Replied,
    create_withdrawal_note,
    get_comment,
)

registry = Registry()

#: The field that holds the id of the thread whose reply input is open.
_REPLY_TARGET_FIELD = "comment.#"


def _get_reply_field_name(thread_id: str) -> str:
    return f"{_REPLY_TARGET_FIELD}{thread_id}"


def _render_comment(comment: Comment) -> html.Div:
    note = comment.note
    attribution: list[Any] = [f"{note.author} · {format_timestamp(note.time)}"]
    if comment.is_withdrawn:
        return html.Div(build_note([*attribution, " · withdrawn"]), className="reason")
    if note.author == get_author():
        action = build_command_attributes(withdraw_comment, comment_id=comment.id)
        attribution += [" · ", build_button("Withdraw", action, "link")]
    return html.Div([note.text, build_note(attribution)], className="reason")


def _render_thread_actions(context: RequestContext, thread: CommentThread) -> html.Div:
    resolve_action = build_command_attributes(
        set_comment_resolved, thread_id=thread.id, is_resolved=thread.is_open
    )
    if thread.resolution:
        return build_row(
            build_note(f"✓ Resolved by {thread.resolution.author}"),
            build_button("Reopen", resolve_action, "link"),
        )
    if context.form.get_text(_REPLY_TARGET_FIELD) != thread.id:
        return build_row(
            build_button("Reply", build_command_attributes(open_reply, thread_id=thread.id), "link"),
            build_button("Resolve", resolve_action, "link"),
        )
    reply_input = build_text_input(
        context,
        _get_reply_field_name(thread.id),
        "Reply",
        shows_label=False,
        placeholder="Your reply",
        flex=1,
        **build_data_attributes(enter=send_reply.name, silent="true"),
    )
    return build_row(
        reply_input,
        build_button("Send", build_command_attributes(send_reply)),
        build_button("Cancel", build_command_attributes(open_reply, thread_id=""), "link"),
    )


def render_thread(context: RequestContext, thread: CommentThread) -> html.Div:
    """Render the comments of `thread` and the controls that reply to it, resolve it or reopen it."""
    children = [_render_comment(comment) for comment in thread.comments]
    if not thread.is_withdrawn:
        children.append(_render_thread_actions(context, thread))
    return html.Div(children, className="thread" if thread.is_open else "thread closed")


def render_term_threads(context: RequestContext) -> list[html.Div]:
    """Render the threads on the displayed term, except those that are entirely withdrawn."""
    return [
        render_thread(context, thread)
        for thread in context.review.state.comment_threads
        if thread.term == context.view.term and not thread.is_withdrawn
    ]


def render_thread_card(context: RequestContext, thread: CommentThread) -> html.Article:
    """Render `thread` as an item of the History tab's timeline."""
    title: Any = context.model.format_term_title(thread.term)
    is_in_model = context.model.find_term(thread.term) is not None
    if is_in_model or context.review.original.find_term(thread.term) is not None:
        title = build_button(title, build_command_attributes(open_term, term=thread.term), "link")
    badge = None if is_in_model else html.Span("No longer in the model", className="badge")
    return html.Article(
        [build_row(html.H3(["Comment on ", title]), badge), render_thread(context, thread)],
        className="card thread-card",
    )


def _get_comment(context: RequestContext, comment_id: str) -> Comment:
    return get_comment(context.review.state.comment_threads, comment_id)


@registry.register_command("open_reply")
def open_reply(context: RequestContext, thread_id: str) -> None:
    """Display the reply input of the thread `thread_id`; an empty id closes it. Unsent text is retained."""
    context.form.set_value(_REPLY_TARGET_FIELD, thread_id)
    if thread_id:
        context.effects["focus"] = _get_reply_field_name(thread_id)


@registry.register_command("send_reply")
def send_reply(context: RequestContext) -> None:
    thread_id = _get_comment(context, context.form.get_text(_REPLY_TARGET_FIELD)).id
    text = context.form.get_text(_get_reply_field_name(thread_id)).strip()
    context.add_note(
        Replied(author=context.actor.author, time=get_current_time(), comment=thread_id, text=text)
    )
    context.form.set_value(_get_reply_field_name(thread_id), None)
    context.form.set_value(_REPLY_TARGET_FIELD, None)


@registry.register_command("set_comment_resolved")
def set_comment_resolved(context: RequestContext, thread_id: str, is_resolved: bool) -> None:
    note_type = CommentResolved if is_resolved else CommentReopened
    comment = _get_comment(context, thread_id)
    context.add_note(note_type(author=context.actor.author, time=get_current_time(), comment=comment.id))


@registry.register_command("withdraw_comment")
def withdraw_comment(context: RequestContext, comment_id: str) -> None:
    context.add_note(create_withdrawal_note(_get_comment(context, comment_id), context.actor.author))

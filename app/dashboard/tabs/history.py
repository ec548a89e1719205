"""The History tab: every edit with its author, its reason and thumbnails of its effect, and every comment."""

from datetime import datetime
from heapq import merge
from typing import Any

import msgspec
from dash import html

from app.dashboard.audit.comments import render_thread_card
from app.dashboard.audit.notifications import get_viewer
from app.dashboard.audit.sign_off import render_sign_off_card
from app.dashboard.components.widgets import (
    build_button,
    build_card,
    build_command_attributes,
    build_note,
    build_row,
    format_timestamp,
    paginate_items,
)
from app.dashboard.dialogs import compare
from app.dashboard.editing.tool_panel import open_tool
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import Tool
from app.dashboard.framework.registry import Registry
from app.dashboard.terms.navigation import open_changed_term, open_tab, open_term
from app.dashboard.terms.thumbnails import get_thumbnail_url
from app.review import Review
from ebm_engine.editing.history import Entry, Proposal, list_changed_terms
from ebm_engine.editing.replay import UNRESOLVED_STATUSES
from ebm_engine.editing.revert import get_revert_targets
from ebm_engine.evaluation.comments import CommentThread
from ebm_engine.evaluation.model_diff import diff
from ebm_engine.figures.plot_data import PlotData
from ebm_engine.figures.units import Unit
from ebm_engine.formatting import format_count, shorten_text_numbers
from ebm_engine.model import Model, TermKey

registry = Registry()

_PAGE_SIZE = 8
_LEFT_OUT_PAGE_SIZE = 3
_MAX_THUMBNAILS = 2
_MAX_UNVERIFIED_LINES = 50


@registry.register_tab("history", "History")
def build_layout() -> list[Any]:
    return [html.Div(id="entries", className="stack slow"), html.Div(id="history-aside", className="stack")]


def _rank_changed_terms(before: Model, after: Model) -> tuple[TermKey, ...]:
    return tuple(term.key for term in diff(before, after).differing)


def _render_entry_thumbnails(review: Review, entry: Entry, unit: Unit) -> list[Any]:
    before, after = review.reconstruct_model(entry.parent), review.reconstruct_model(entry.id)
    labels = [label for edit in entry.edits if (label := getattr(edit, "class_label", None)) is not None]
    output_index = after.get_output_index(labels[0]) if labels else 0
    keys = list_changed_terms(entry.changes)
    if len(keys) > _MAX_THUMBNAILS:
        keys = review.function_cache(_rank_changed_terms, before, after, max_size=_PAGE_SIZE) or keys
    thumbnails: list[Any] = []
    for key in keys[:_MAX_THUMBNAILS]:
        plot_data = PlotData(
            after,
            key,
            before,
            output=output_index,
            span="full",
            names=("Before", "After", ""),
            unit_kind=unit.kind,
            is_complement=unit.is_complement,
        )
        title = after.format_term_title(key)
        image = html.Img(src=get_thumbnail_url(review, plot_data, 290), alt=f"{title}, before and after")
        thumbnails.append(
            html.Button(
                [html.Span(title, className="name"), image],
                className="thumbnail",
                type="button",
                **build_command_attributes(open_term, term=key),
            )
        )
    if len(keys) > len(thumbnails):
        thumbnails.append(build_note(f"and {format_count(len(keys) - len(thumbnails), 'more graph')}"))
    return thumbnails


def _render_entry(review: Review, entry: Entry, unit: Unit) -> html.Article:
    status = None if entry in review.entries else "Undone"
    if reverter := review.reverters.get(entry.id):
        status = f"Reverted in edit {reverter.id}"
    revert_button = build_button(
        "Revert…",
        build_command_attributes(preview_revert, entry=entry.id),
        title="Take back this edit and keep the later ones",
    )
    text = [
        html.H3([html.Span(f"{entry.id}", className="number"), entry.displayed_summary]),
        html.P(entry.reason, className="reason") if entry.reason else None,
        build_note(f"{entry.author} · {format_timestamp(entry.time)}"),
        build_row(html.Span(status, className="badge") if status else revert_button),
    ]
    css_class = "card entry" + " inactive" * bool(status)
    return html.Article(
        [
            html.Div(text, className="entry-text"),
            build_row(*_render_entry_thumbnails(review, entry, unit)),
        ],
        className=css_class,
    )


def _list_timeline_items(review: Review) -> list[Entry | CommentThread]:
    """Return the edits and the comment threads, newest first. The edits stay in the order of their ids."""
    threads = sorted(review.state.comment_threads, key=_get_item_time)
    sequences: list[list[Entry | CommentThread]] = [[*review.entries_by_id.values()], [*threads]]
    return list(merge(*sequences, key=_get_item_time))[::-1]


def _get_item_time(item: Entry | CommentThread) -> datetime:
    return item.time if isinstance(item, Entry) else item.comments[0].note.time


@registry.register_panel("entries", "history", slow=True)
def render_entries(context: RequestContext) -> list[Any]:
    review = context.review
    newest_first = _list_timeline_items(review)
    if not newest_first:
        open_graphs_button = build_button(
            "Go to the graphs", build_command_attributes(open_tab, tab="graphs"), "primary"
        )
        description = build_note(
            "Each edit that you apply is listed here with its before and after, who made it and why."
        )
        return [html.Div([html.H2("No edits yet"), description, open_graphs_button], className="empty")]
    page_slice, pager_controls = paginate_items(context, "page.history", len(newest_first), _PAGE_SIZE)
    legend = build_note("Newest first. Grey is before the edit, and blue after it.")
    cards = (
        _render_entry(review, item, context.lookups.unit)
        if isinstance(item, Entry)
        else render_thread_card(context, item)
        for item in newest_first[page_slice]
    )
    return [build_row(legend, pager_controls, css_class="space-between"), *cards]


def _format_unverified_edits(review: Review) -> list[str]:
    lines = []
    for history in review.base_document.unverified:
        edits = msgspec.json.decode(history["edits"]) if "edits" in history else []
        for edit in edits if isinstance(edits, list) else [edits]:
            field_values = (
                [edit.get(key) for key in ("summary", "reason", "author", "time")]
                if isinstance(edit, dict)
                else []
            )
            lines.append(" · ".join(str(part) for part in field_values if part)[:300] or str(edit)[:300])
    return lines


@registry.register_panel("history-aside", "history")
def render_sidebar(context: RequestContext) -> list[Any]:
    return [
        *_render_skipped_edits(context),
        render_sign_off_card(context),
        compare.render_compare_card(),
        *_render_unverified_history(context),
    ]


def _render_skipped_edits(context: RequestContext) -> list[Any]:
    skipped_edits = sorted(
        context.review.left_out_edits, key=lambda skipped_edit: skipped_edit.status not in UNRESOLVED_STATUSES
    )
    if not skipped_edits:
        return []
    page_slice, pager_controls = paginate_items(
        context, "page.left_out", len(skipped_edits), _LEFT_OUT_PAGE_SIZE
    )
    items = [
        html.Div(
            [
                html.Span(
                    skipped_edit.status.capitalize(),
                    className="badge" + " warning" * (skipped_edit.status in UNRESOLVED_STATUSES),
                ),
                html.P(shorten_text_numbers(skipped_edit.summary)),
                html.P(skipped_edit.reason, className="reason") if skipped_edit.reason else None,
                build_note(
                    " ".join(
                        [
                            f"{skipped_edit.author} · {format_timestamp(skipped_edit.time)}.",
                            *skipped_edit.remarks,
                        ]
                    )
                ),
            ]
        )
        for skipped_edit in skipped_edits[page_slice]
    ]
    return [build_card("Left out of the replay", *items, pager_controls)]


def _render_unverified_history(context: RequestContext) -> list[Any]:
    if not context.review.base_document.unverified:
        return []
    lines = _format_unverified_edits(context.review)
    description = (
        "These edits came with the file but do not lead to its model, so they may be wrong. "
        "Exports keep them."
    )
    return [
        build_card(
            "Unverified history",
            build_note(description),
            html.Ul([html.Li(line) for line in lines[:_MAX_UNVERIFIED_LINES]]),
        )
    ]


@registry.register_command("revert")
def preview_revert(context: RequestContext, entry: int) -> None:
    reverted = context.review.entries_by_id[entry]
    open_changed_term(context, reverted)
    if list_changed_terms(reverted.changes):
        context.view.tab = "graphs"
    open_tool(context, REVERT_TOOL.name, entry=str(entry))


def _propose_revert(context: RequestContext) -> Proposal:
    return context.service.preview_revert(context.review, int(context.form.get_text("tool.entry", "0")))


def _render_revert_options(context: RequestContext) -> list[Any]:
    """Render a note for each edit by another user that the previewed revert removes."""
    review, viewer = context.review, get_viewer()
    return [
        build_note(
            f"Edit {entry_id} is by {review.entries_by_id[entry_id].author}, who will be told in this review."
        )
        for entry_id in (get_revert_targets(context.preview) if context.preview else ())
        if entry_id in review.activity.owners and not review.activity.is_owner(viewer, entry_id)
    ]


REVERT_TOOL = registry.add_tool(
    Tool(
        "revert",
        "Revert",
        "Take back one past edit, and any refit or recalibration that depends on it. "
        "Other later edits stay; any that built on it are worked out again.",
        _propose_revert,
        _render_revert_options,
        spans_terms=True,
    )
)

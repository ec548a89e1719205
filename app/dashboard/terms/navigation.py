"""Navigation between tabs and terms, and the order of the terms."""

from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
from cachetools import cached

from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.framework.state import ViewState
from app.dashboard.terms.drafts import add_draft, capture_draft, load_drafts, store_drafts
from app.review import Review
from ebm_engine.editing.history import Entry, list_changed_terms
from ebm_engine.model import Model, Term
from ebm_engine.model.importance import compute_term_importance

registry = Registry()


@cached(WeakKeyDictionary(), key=lambda term: term, lock=Lock())
def get_finite_importance(term: Term) -> float:
    """Return the cached importance of `term`, or 0 if it is not finite."""
    importance = compute_term_importance(term)
    return importance if importance < float("inf") else 0.0


def get_ranked_terms(review: Review) -> list[tuple[Term, bool]]:
    """Return `(term, is_removed)` pairs sorted by original importance, so that edits do not change the order."""
    return review.function_cache(_rank_terms, review.model, review.original, max_size=2)


def _rank_terms(model: Model, original: Model) -> list[tuple[Term, bool]]:
    baseline_terms = [
        *original.terms,
        *(term for term in model.terms if original.find_term(term.features) is None),
    ]
    term_pairs = (
        (model.find_term(baseline_term.features), baseline_term)
        for baseline_term in sorted(baseline_terms, key=get_finite_importance, reverse=True)
    )
    return [(term or baseline_term, term is None) for term, baseline_term in term_pairs]


def close_tool(context: RequestContext) -> None:
    context.view.tool = None
    context.form.clear_fields("tool.")


@registry.register_command("open_tab")
def open_tab(context: RequestContext, tab: str) -> None:
    context.view.tab = tab


@registry.register_command("open_term")
def open_term(context: RequestContext, term: list[str], tab: str = "graphs") -> None:
    context.view.tab = tab
    if tuple(term) != context.view.term:
        context.view.term = tuple(term)
        if not (context.view.tool and context.registry.tools[context.view.tool].spans_terms):
            close_tool(context)
            context.form.clear_fields("reason")
        for prefix in ("select.", "slice.", "page.graph", "page.terms"):
            context.form.clear_fields(prefix)
        if context.form.get_text("span") in (
            "selection",
            context.form.get_text("span.temporary", "selection"),
        ):
            context.form.clear_fields("span")


def show_full_range(context: RequestContext) -> None:
    """Replace the default span by the full range, until another term is opened."""
    if context.form.get_text("span") in ("", "bulk"):
        context.form.set_value("span", "full")
        context.form.set_value("span.temporary", "full")


def open_changed_term(context: RequestContext, entry: Entry) -> None:
    """Close the tool and display a term that `entry` changed."""
    close_tool(context)
    keys = list_changed_terms(entry.changes)
    if keys and context.view.term not in keys:
        open_term(context, list(keys[0]), context.view.tab)


@registry.register_command("resume")
def restore_session(context: RequestContext, view: dict[str, Any]) -> None:
    """Restore the selection, tool and inputs from `view`, the view state saved before a page reload.

    If the revision or the displayed term has changed since `view` was saved, store its selection, tool and inputs as
    a draft instead. Unsubmitted comments, dialog text, earlier drafts and the guided review are restored in both
    cases. Do nothing if `view` belongs to another review.
    """
    saved_view, current_view = msgspec.convert(view, ViewState), context.view
    if (saved_view.review, saved_view.revision, saved_view.term) == (
        current_view.review,
        current_view.revision,
        current_view.term,
    ):
        current_view.tool, current_view.fields = (
            saved_view.tool if saved_view.tool in context.registry.tools else None,
            saved_view.fields,
        )
        # If the page now displays another table, this makes the command wrapper clear the row-specific fields.
        current_view.table_hash = saved_view.table_hash
    elif saved_view.review == current_view.review:
        comments = {
            name: value
            for name, value in saved_view.fields.items()
            if name.startswith(("comment.", "unsent.", "guide"))
        }
        current_view.fields |= comments
        store_drafts(current_view, load_drafts(saved_view))
        add_draft(current_view, capture_draft(saved_view))

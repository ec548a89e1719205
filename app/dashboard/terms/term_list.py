"""The searchable list of terms beside the graph."""

from typing import Any

from dash import html

from app.dashboard.components.inputs import build_text_input
from app.dashboard.components.widgets import (
    build_aria_label,
    build_command_attributes,
    build_data_attributes,
    build_note,
    paginate_items,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import LazyContent
from app.dashboard.framework.registry import Registry
from app.dashboard.terms.navigation import get_finite_importance, get_ranked_terms, open_term
from app.review import Review
from app.review.findings import get_cached_findings
from ebm_engine.editing.history import list_changed_terms
from ebm_engine.figures.theme import truncate_middle
from ebm_engine.model import Term, TermKey

registry = Registry()

# Each element on the page slows every click a little.
_PAGE_SIZE, _MAX_UNPAGINATED_TERMS = 30, 60


def build_layout() -> html.Aside:
    return html.Aside(
        [html.Div(id="term-search"), html.Div(id="term-list"), html.Div(id="term-pager")],
        className="terms",
        **build_aria_label("Graphs"),
    )


def build_bar_button(
    title: str, action: dict[str, Any], bar_fraction: float, status_classes: str = "", value_text: str = ""
) -> html.Button:
    """Build a button that shows `title` over a horizontal bar whose relative length is `bar_fraction`.

    The button is a single HTML element for performance, since a model may have hundreds of terms.
    """
    attributes = action | (build_data_attributes(figure=value_text) if value_text else {})
    style = {"--fraction": f"{bar_fraction:.1%}"}
    hint = title + (f" ({', '.join(status_classes.split())})" if status_classes else "")
    # Truncate each feature name separately, so that all remain recognizable.
    names = title.split(" & ")
    label = " & ".join(truncate_middle(name, max(48 // len(names), 12)) for name in names)
    return html.Button(
        label, className=f"term {status_classes}", style=style, title=hint, type="button", **attributes
    )


def list_edited_terms(review: Review) -> list[TermKey]:
    active_entries = (entry for entry in review.entries if entry.id not in review.reverters)
    changed_keys = list_changed_terms(change for entry in active_entries for change in entry.changes)
    return [key for key in changed_keys if review.model.find_term(key) is not review.original.find_term(key)]


def compute_status_classes(context: RequestContext) -> dict[TermKey, str]:
    """Return the CSS classes of each term that has an open finding, is edited, is reviewed or has an open comment."""
    review, review_state = context.review, context.review.state
    groups = {
        "flagged": {
            finding.term for finding in review_state.filter_open_findings(get_cached_findings(review))
        },
        "edited": set(list_edited_terms(review)),
        "commented": {thread.term for thread in review_state.comment_threads if thread.is_open},
        "reviewed": {
            key for key in review_state.review_statuses if review_state.get_term_status(key) == "reviewed"
        },
    }
    return {
        key: " ".join(css_class for css_class in groups if key in groups[css_class])
        for key in set().union(*groups.values())
    }


def _mark_removed(status_classes: str) -> str:
    """Return the CSS classes of a removed term, which retains only "commented" of its `status_classes`."""
    return "removed commented" if "commented" in status_classes.split() else "removed"


def _search_terms(context: RequestContext) -> list[tuple[Term, bool]]:
    """Return the ranked `(term, is_removed)` pairs whose name or title contains every word of the search text."""
    query_tokens = context.form.get_text("search").casefold().split()
    if not query_tokens:
        return get_ranked_terms(context.review)
    return [
        (term, is_removed)
        for term, is_removed in get_ranked_terms(context.review)
        if all(
            token in f"{term.name} {context.model.format_term_title(term.features)}".casefold()
            for token in query_tokens
        )
    ]


def _paginate_terms(context: RequestContext) -> tuple[list[tuple[Term, bool]], Any]:
    """Return the `(term, is_removed)` pairs on the current page of the search results, and the paging controls."""
    terms = _search_terms(context)
    current_rank = next(
        (rank for rank, (term, _) in enumerate(terms) if term.features == context.view.term), 0
    )
    page_size = _PAGE_SIZE if len(terms) > _MAX_UNPAGINATED_TERMS else _MAX_UNPAGINATED_TERMS
    page_slice, pager_controls = paginate_items(context, "page.terms", len(terms), page_size, current_rank)
    return terms[page_slice], pager_controls


@registry.register_panel("term-search", "graphs")
def render_search_input(context: RequestContext) -> Any:
    return build_text_input(
        context,
        "search",
        "Search graphs",
        shows_label=False,
        placeholder="Search graphs",
        **build_data_attributes(key="/"),
    )


@registry.register_field_hook("search")
def reset_pagination(context: RequestContext, _field_suffix: str) -> None:
    context.form.set_value("page.terms", "0" if context.form.get_text("search") else None)


@registry.register_panel("term-list", "graphs")
def render_term_list(context: RequestContext) -> Any:
    status_classes = compute_status_classes(context)
    max_importance = (
        max((get_finite_importance(term) for term, _ in get_ranked_terms(context.review)), default=0) or 1.0
    )
    items = [
        (
            context.model.format_term_title(term.features),
            term.features,
            0 if is_removed else get_finite_importance(term) / max_importance,
            _mark_removed(status_classes.get(term.features, ""))
            if is_removed
            else status_classes.get(term.features, ""),
        )
        for term, is_removed in _paginate_terms(context)[0]
    ]
    if not items:
        return build_note(
            "No graph matches." if context.form.get_text("search") else "This model has no graphs."
        )
    return LazyContent(
        items,
        lambda: [
            build_bar_button(name, build_command_attributes(open_term, term=key), bar_fraction, css_class)
            for name, key, bar_fraction, css_class in items
        ],
    )


@registry.register_panel("term-pager", "graphs")
def render_term_pager(context: RequestContext) -> Any:
    return _paginate_terms(context)[1]


@registry.register_command("step_term")
def open_adjacent_term(context: RequestContext, by: int) -> None:
    """Open the term at offset `by` from the displayed term in the search results, wrapping around at either end."""
    if context.view.tool and not context.registry.tools[context.view.tool].spans_terms:
        context.show_notice("Apply the preview, or cancel it with Esc, before moving to another graph.")
        return
    keys = [term.features for term, _ in _search_terms(context)]
    if keys:
        term_index = (keys.index(context.view.term) + by) % len(keys) if context.view.term in keys else 0
        open_term(context, list(keys[term_index]))

"""The page and initial view state for a URL."""

import secrets
from typing import Any
from urllib.parse import parse_qs

import dash_mantine_components as dmc
import msgspec
from dash import html

from app.dashboard.audit import notifications
from app.dashboard.components.dialog import build_dialog_layout, open_dialog
from app.dashboard.components.widgets import (
    build_aria_label,
    build_button,
    build_command_attributes,
    build_icon_button,
)
from app.dashboard.datasets.dialog import render_table_dialog
from app.dashboard.datasets.selection import synchronize_displayed_dataset
from app.dashboard.dialogs import export
from app.dashboard.dialogs.help import render_help_dialog
from app.dashboard.editing import tool_panel
from app.dashboard.evaluation.subgroup_builder import render_subgroup_dialog
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry, check_unique_ids
from app.dashboard.framework.state import Notice, ViewState
from app.dashboard.pages import home, palette, training
from app.dashboard.tabs import graphs
from app.dashboard.terms.navigation import get_ranked_terms, open_tab
from app.dashboard.terms.unit_choice import restore_preferred_unit
from app.error_messages import format_error_message
from app.review import ReviewService


def open_page(registry: Registry, service: ReviewService, search: str) -> tuple[Any, dict[str, Any]]:
    """Return the page layout and the initial reply for the URL query string `search`.

    The layout's panels are empty; the browser requests their content afterwards.
    """
    query = parse_qs(search.removeprefix("?"))
    context = RequestContext(
        registry, service, ViewState(secrets.token_hex(8), review=query.get("review", [None])[0])
    )
    view = context.view
    try:
        if view.review:
            view.dataset = query.get("dataset", [None])[0]
            synchronize_displayed_dataset(context)
            restore_preferred_unit(context)
            keys = [term.features for term, _ in get_ranked_terms(context.review)]
            view.is_complement = context.lookups.unit.is_complement
            requested_term = tuple(query.get("feature", ()))
            view.term = requested_term if requested_term in keys else next(iter(keys), ())
            view.tab = next((tab for tab in query.get("tab", ()) if tab in registry.tabs), "overview")
            view.dialog = "reverted" if notifications.get_reverted_entries(context) else None
        elif "train" in query:
            view.tab, view.draft = "train", query["train"][0]
            training.restore_form(context)
    except Exception as error:
        view.tab, view.review, view.draft, view.notice = (
            "home",
            None,
            None,
            Notice(format_error_message(error), "error"),
        )
    if view.review and "match" in query:
        view.dialog = render_table_dialog.name
    screen = (
        _build_review_frame(registry)
        if view.review
        else [training.build_layout() if view.draft else home.build_layout()]
    )
    return [*screen, *_build_overlays()], {
        "view": msgspec.to_builtins(view),
        "shown": {},
        "effects": {},
        "is_first": True,
    }


def _build_overlays() -> list[Any]:
    return [html.Div(id="notice", role="status"), build_dialog_layout(), html.Div(id="transfer", hidden=True)]


def check_page_layouts(registry: Registry, root_layout: Any) -> None:
    """Raise ValueError if any page has a duplicate component id.

    Each page is checked together with `root_layout` and the overlays, and the review page with all of its tabs.
    """
    # The frame already contains the Graphs tab.
    tabs = [html.Div(tab.build_layout()) for tab in registry.tabs.values() if tab.name != "graphs"]
    for screen in ([*_build_review_frame(registry), *tabs], [training.build_layout()], [home.build_layout()]):
        check_unique_ids([root_layout, *screen, *_build_overlays()])


def _build_review_frame(registry: Registry) -> list[Any]:
    """Build the header and body of the review page.

    The component tree is kept shallow because Dash traverses the path to every component on each click.
    """
    tabs = [
        build_button(tab.label, build_command_attributes(open_tab, tab=tab.name), "tab", key=str(number))
        for number, tab in enumerate(registry.tabs.values(), 1)
    ]
    header = html.Header(
        [
            html.A(href="?home", className="logo", title="All reviews", **build_aria_label("All reviews")),
            html.Div(id="identity"),
            html.Nav(tabs, className="tabs"),
            html.Div(id="signed"),
            html.Span(id="saved"),
            html.Div(id="threshold"),
            html.Div(id="table-chip"),
            palette.build_palette_button(),
            build_icon_button(
                "filter",
                "Look at a subgroup",
                build_command_attributes(open_dialog, name=render_subgroup_dialog.name),
            ),
            html.Div(id="undo-redo", className="row"),
            dmc.ColorSchemeToggle(
                lightIcon=html.Span(className="icon icon-moon"),
                darkIcon=html.Span(className="icon icon-sun"),
                color="gray",
                **{"aria-label": "Switch between light and dark"},
            ),
            build_icon_button(
                "help",
                "Help and keyboard shortcuts",
                build_command_attributes(open_dialog, name=render_help_dialog.name),
                key="?",
            ),
            export.build_export_button(),
        ],
        className="header",
    )
    return [
        header,
        html.Div(id="guide-bar"),
        html.Div(id="subgroup-bar"),
        html.Main(
            [html.Div(id="tab"), *graphs.build_layout(), tool_panel.build_layout()], className="review"
        ),
    ]

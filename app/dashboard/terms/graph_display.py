"""The legend of the editor's graph, and the choice between a heatmap and curves for a pair."""

from itertools import groupby
from typing import Any

from dash import html

from app.dashboard.components.inputs import build_dropdown
from app.dashboard.components.widgets import build_aria_label
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import LazyContent
from ebm_engine.figures import theme
from ebm_engine.figures.legends import list_legend_entries

_PAIR_VIEW_FIELD = "pair_view"


def get_curve_axis(context: RequestContext) -> int | None:
    """Return the index of the feature over which the displayed pair is drawn as curves; None for a heatmap."""
    view = context.form.get_text(_PAIR_VIEW_FIELD)
    return int(view) if view in ("0", "1") and len(context.view.term) > 1 else None


def build_pair_view_dropdown(context: RequestContext) -> Any:
    """Build the dropdown that chooses how a pair is drawn; return None for a main effect."""
    if len(context.view.term) < 2:
        return None
    first, second = (
        theme.truncate_middle(context.model.format_term_title([name]), 14) for name in context.view.term[:2]
    )
    options = {"heatmap": "Colour map", "0": f"Curves by {second}", "1": f"Curves by {first}"}
    return build_dropdown(context, _PAIR_VIEW_FIELD, "Draw the pair as", options, "heatmap", False, w=210)


def render_legend(figure: theme.Figure) -> LazyContent:
    entries = list_legend_entries(figure)

    def build_items() -> list[Any]:
        items: list[Any] = []
        for heading, group in groupby(entries, lambda entry: entry.heading):
            spans = [
                html.Span(item.name, className=item.swatch, style={"--swatch": item.colour}) for item in group
            ]
            items += [html.Div(spans, role="group", **build_aria_label(heading))] if heading else spans
        return items

    return LazyContent(entries, build_items)

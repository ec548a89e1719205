"""The entries of a figure's legend, for a page that draws the legend itself."""

import html
from typing import Any, NamedTuple

from ebm_engine.figures.theme import Figure

_DEFAULT_RANK = 1000
_SWATCH_BY_DASH = {"dash": "dashed", "dot": "dotted"}


class LegendEntry(NamedTuple):
    #: Plain text, not escaped.
    name: str
    colour: str
    #: "line", "dashed", "dotted", "area" or "marker".
    swatch: str
    #: The heading that precedes the entry; "" for none.
    heading: str


def _build_entry(item: dict[str, Any]) -> LegendEntry:
    if "fillcolor" in item:
        colour, swatch = item["fillcolor"], "area"
    elif "line" in item:
        colour, swatch = item["line"]["color"], _SWATCH_BY_DASH.get(item["line"].get("dash"), "line")
    else:
        colour, swatch = item["marker"]["color"], "area" if item["type"] == "bar" else "marker"
    heading = item.get("legendgrouptitle", {}).get("text", "")
    return LegendEntry(html.unescape(item["name"]), colour, swatch, html.unescape(heading))


def list_legend_entries(figure: Figure) -> list[LegendEntry]:
    """List the entries that Plotly's legend would have for the traces and shapes of `figure`, in its order."""
    items = [
        *(trace for trace in figure["data"] if trace.get("showlegend", trace["type"] != "heatmap")),
        *(shape for shape in figure["layout"].get("shapes", ()) if shape.get("showlegend")),
    ]
    return [
        _build_entry(item) for item in sorted(items, key=lambda item: item.get("legendrank", _DEFAULT_RANK))
    ]

"""Colours, the base layout and text escaping for every figure.

Figures use the light theme. The stylesheet recolours their text and grid for the dark theme.
"""

import html
import math
import textwrap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

type Figure = dict[str, Any]

ORIGINAL = "#959ca6"
CURRENT = "#1f7ac4"
PREVIEW = "#f0750f"
OBSERVED = "#12a089"
TEXT = "#39424e"
GRID = "#e9ecf0"
ZERO_LINE = "#aab1bb"
#: From low to high; distinguishable under the common types of colour blindness.
DIVERGING = ("#1f5fa6", "#7fb2d8", "#f4f4f2", "#e8937a", "#ad1f30")
#: Okabe and Ito's palette, for classes and for several models at once.
SERIES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c7a00", "#7f7f7f")
#: For datasets on a term's graph, where blue, orange and green already have a meaning.
DATASETS = ("#c2519a", "#9a8700", "#7f62d6", "#35aebd", "#a5623f", "#5f9e3c", "#d6454f", "#5d7f96")
#: For the other classes on a term's graph.
CLASSES = (
    "#8c6bd8",
    "#3fa34d",
    "#d4559b",
    "#a8930f",
    "#2fb0b8",
    "#a5623f",
    "#d6454f",
    "#7d93a8",
    "#8fb52c",
    "#c78fe0",
)
#: For the ordered levels of a pair's feature, from low to high; readable on light and dark backgrounds.
LEVELS = ("#4f63d2", "#2b8fd0", "#1fa9a3", "#5aab4c", "#b5a41c", "#e08a1e", "#dc5a34", "#c42f62")
REFERENCE = "#3fa34d"
MARGIN = {"l": 56, "r": 12, "t": 28, "b": 42}
FONT = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"

#: Plotly's toolbar would otherwise offer to upload the figure to its cloud.
CONFIG = {"displayModeBar": False, "displaylogo": False, "showSendToCloud": False, "responsive": True}
# Screen coordinates are rounded to this many digits, because they make up most of a figure's serialized size.
# Scores are never rounded.
_COORDINATE_DIGITS = 6


def truncate_middle(text: str, max_length: int) -> str:
    """Shorten `text` to `max_length` characters by replacing its middle with an ellipsis.

    The end is preserved because long names with a common prefix usually differ there.
    """
    head_length = (max_length - 1) // 2
    return (
        text
        if len(text) <= max_length
        else f"{text[:head_length].rstrip()}…{text[head_length + 1 - max_length :].lstrip()}"
    )


def escape_text(text: object, max_length: int | None = None) -> str:
    """Truncate untrusted `text` to `max_length` characters, and escape it so that Plotly displays it literally."""
    return html.escape(
        str(text) if max_length is None else truncate_middle(str(text), max_length), quote=False
    )


def wrap_text(text: str, line_length: int, max_lines: int = 2) -> str:
    """Escape `text` and break it into at most `max_lines` lines of `line_length` characters, truncating if needed."""
    for max_length in range(min(len(text), line_length * max_lines), line_length, -1):
        lines = textwrap.wrap(truncate_middle(text, max_length), line_length)
        if len(lines) <= max_lines:
            return " <br>".join(map(escape_text, lines))
    return escape_text(text, line_length)


def format_rgba(colour: str, opacity: float) -> str:
    """Convert the hexadecimal `colour` to a CSS rgba() value with `opacity`."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def serialize_values(values: ArrayLike) -> list[Any]:
    """Convert `values` to a list for a trace, with None (a gap) for each non-finite value."""
    array = np.asarray(values, dtype=np.float64)
    finite = np.isfinite(array)
    return (array if finite.all() else np.where(finite, array, np.array(None))).tolist()


def round_coordinates(values: np.ndarray) -> list[Any]:
    """Round `values` to _COORDINATE_DIGITS digits relative to their range, as a list for a trace."""
    finite = values[np.isfinite(values)]
    value_range = finite.max() - finite.min() if len(finite) else 0.0
    return serialize_values(
        values.round(_COORDINATE_DIGITS - int(math.log10(value_range)))
        if 0 < value_range < math.inf
        else values
    )


def build_axis_layout(title: str = "", line_length: int = 32, /, **settings: Any) -> dict[str, Any]:
    """Build a Plotly axis layout in which `settings` override the defaults.

    `title` must not be escaped already. It is wrapped at `line_length` characters.
    """
    return {
        "title": {"text": wrap_text(title, line_length, 3), "standoff": 8, "font": {"size": 12}},
        "gridcolor": GRID,
        "zerolinecolor": ZERO_LINE,
        "zeroline": False,
        "automargin": True,
    } | settings


def build_figure(traces: list[dict[str, Any]], **layout: Any) -> Figure:
    """Build a figure dict from `traces`. The items of `layout` override those of the base layout."""
    base = {
        "font": {"family": FONT, "size": 12, "color": TEXT},
        "paper_bgcolor": "#ffffff",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "margin": dict(MARGIN),
        "legend": {
            "orientation": "h",
            "traceorder": "normal",
            "x": 0,
            "y": 1,
            "yanchor": "bottom",
            "bgcolor": "rgba(0,0,0,0)",
        },
        "hoverlabel": {"bgcolor": "#232a33", "bordercolor": "#232a33", "font": {"color": "#ffffff"}},
        "hovermode": "closest",
    }
    return {"data": traces, "layout": base | layout}

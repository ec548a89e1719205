"""The layout and colours that performance and contribution charts share."""

from collections.abc import Iterator, Mapping
from typing import Any

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.figures import theme
from ebm_engine.figures.theme import Figure, build_figure

type Versions = Mapping[str, Predictions]
type Trace = dict[str, Any]

_COLOURS = {
    "original": theme.ORIGINAL,
    "current": theme.CURRENT,
    "edited": theme.CURRENT,
    "preview": theme.PREVIEW,
}


def assign_colours(names: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Yield `(name, colour)` for each model version name that is a key of `names`."""
    for index, name in enumerate(names):
        yield name, _COLOURS.get(name.casefold(), theme.SERIES[(index + 1) % len(theme.SERIES)])


def build_message_figure(text: str) -> Figure:
    """Build an empty figure that displays `text`."""
    annotation = {"text": text, "showarrow": False, "xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5}
    return build_figure([], xaxis={"visible": False}, yaxis={"visible": False}, annotations=[annotation])


def build_chart(traces: list[Trace], legend_rows: int = 1, left_margin: int = 68, **layout: Any) -> Figure:
    """Build a figure from `traces`, with margins for `legend_rows` legend rows and `left_margin` pixels of labels.

    The margins are explicit because Plotly renders a figure twice if its labels exceed them.
    """
    if "xaxis" in layout:
        # The gap keeps the first label of each axis clear of the other's.
        layout["xaxis"] = {"ticklabelstandoff": 5} | layout["xaxis"]
    return build_figure(
        traces, margin={"l": left_margin, "r": 20, "t": 28 + 19 * legend_rows, "b": 50}, **layout
    )

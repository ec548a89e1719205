"""The plot of a term of any order, and the chart of term importances."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ebm_engine.editing.selection import Region, build_region
from ebm_engine.figures import theme
from ebm_engine.figures.axis_scales import compute_marginal_weights
from ebm_engine.figures.heatmaps import build_heatmap_figure
from ebm_engine.figures.main_effects import build_main_effect_figure
from ebm_engine.figures.pair_curves import build_pair_curve_figure
from ebm_engine.figures.plot_data import PlotData
from ebm_engine.figures.theme import Figure, escape_text
from ebm_engine.model import REAL, Term


def find_default_slices(term: Term) -> tuple[Region, ...]:
    """Choose the default slice at which to plot a `term` that has more than two features.

    Return one region for each feature after the first two. Each region selects the bin with the highest training
    weight.
    """
    return tuple(
        build_region(
            axis,
            [1 + int(compute_marginal_weights(term, axis.feature)[REAL].argmax())] if axis.size > 2 else [0],
        )
        for axis in term.axes[2:]
    )


def build_term_figure(plot_data: PlotData, call_cached: Callable[..., Any] = operator.call) -> Figure:
    """Build the figure for `plot_data`: steps or bars for a main effect, or a heatmap or curves for a pair.

    The parts that all previews share are built through `call_cached(function, *arguments)`, which may cache them.
    """
    if len(plot_data.key) > 2 and not plot_data.slices:
        plot_data = plot_data._replace(slices=find_default_slices(plot_data.term))
    if len(plot_data.key) > 1 and plot_data.curve_axis is not None:
        return build_pair_curve_figure(plot_data, plot_data.curve_axis)
    return (
        build_main_effect_figure(plot_data, call_cached)
        if len(plot_data.key) == 1
        else build_heatmap_figure(plot_data)
    )


def build_importance_figure(names: list[str], values: list[float], title: str) -> Figure:
    """Plot all `values` as horizontal bars, with the largest at the top."""
    order = np.argsort(values, kind="stable").tolist()
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [values[index] for index in order],
        "y": list(range(len(order))),
        "customdata": [escape_text(names[index]) for index in order],
        "hovertemplate": "%{customdata}: %{x:.3~r}<extra></extra>",
        "marker": {"color": theme.CURRENT},
    }
    ticks = {
        "tickvals": bars["y"],
        "ticktext": [escape_text(names[index], 40) for index in order],
        "showgrid": False,
    }
    return theme.build_figure(
        [bars],
        xaxis=theme.build_axis_layout(title, side="top"),
        yaxis=theme.build_axis_layout("", range=[-0.6, len(order) - 0.4], **ticks),
        height=110 + 20 * len(order),
    )

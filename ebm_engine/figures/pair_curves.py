"""A pair term as curves over one of its features, with one curve per level of the other feature."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing.selection import Region, build_bin_mask, insert_region_cuts
from ebm_engine.figures import theme
from ebm_engine.figures.axis_scales import AxisScale, compute_marginal_weights
from ebm_engine.figures.density import build_density_traces
from ebm_engine.figures.main_effects import assemble_curve_figure
from ebm_engine.figures.overlays import Trace, build_curve_trace
from ebm_engine.figures.plot_data import PlotData, find_first_bin, slice_term
from ebm_engine.formatting import find_roundest_number, format_axis_number
from ebm_engine.model import MISSING, REAL, CategoricalAxis, Term
from ebm_engine.model.labels import find_label, list_bin_names, list_codes

_MAX_LEVEL_COUNT = 8
#: The ranges of training quantiles in each of which a numeric feature gets one round level.
_QUANTILE_RANGES = ((0.03, 0.15), (0.22, 0.38), (0.42, 0.58), (0.62, 0.78), (0.85, 0.97))


class Level(NamedTuple):
    name: str
    #: Its first bin holds the level, in any version of the term.
    region: Region


def _build_number_level(scale: AxisScale, value: float) -> Level:
    name = (
        find_label(scale.feature, value) or f"{format_axis_number(value, 10)} {scale.feature.unit}".rstrip()
    )
    return Level(name, Region(scale.feature.name, low=value))


def _list_category_levels(term: Term, scale: AxisScale, selected: Region | None) -> list[Level]:
    """List the selected categories and then the most frequent ones, up to `_MAX_LEVEL_COUNT`, in axis order."""
    axis, name = scale.axis, scale.feature.name
    assert isinstance(axis, CategoricalAxis)
    is_selected = build_bin_mask(axis, selected)[REAL] if selected else np.zeros(len(axis.slots), dtype=bool)
    ranks = np.lexsort([-compute_marginal_weights(term, name)[REAL], ~is_selected])[:_MAX_LEVEL_COUNT]
    names = list_bin_names(scale.feature, axis)
    return [Level(names[rank], Region(name, categories=axis.slots[rank][:1])) for rank in sorted(ranks)]


def _list_number_levels(term: Term, scale: AxisScale, selected: Region | None) -> list[Level]:
    """List round values across the training distribution, in distinct bins, and one in `selected` if none is."""
    axis, feature = scale.axis, scale.feature
    assert not isinstance(axis, CategoricalAxis)
    edges, weights = axis.compute_edges(feature.bounds), compute_marginal_weights(term, feature.name)[REAL]
    if 0 < len(codes := list_codes(feature)) <= _MAX_LEVEL_COUNT:
        values = codes
    elif len(weights) <= len(_QUANTILE_RANGES):
        ends = np.append(edges[1:-1], np.nextafter(edges[-1], np.inf))
        values = list(map(find_roundest_number, edges[:-1], ends, strict=True))
    else:
        cumulative = np.append(0, np.cumsum(weights)) / (weights.sum() or 1.0)
        bin_ranges = np.searchsorted(cumulative, _QUANTILE_RANGES).clip(1, len(weights))
        candidates = (find_roundest_number(edges[first - 1], edges[last]) for first, last in bin_ranges)
        values = list({axis.find_bin(value): value for value in candidates}.values())
    if selected and selected.bounds:
        low, high = selected.compute_cuts()
        if low < high and not any(low <= value < high for value in values):
            margin = (edges[-1] - edges[0]) / 10
            start = low if np.isfinite(low) else min(edges[0], high - margin)
            values = [
                *values,
                find_roundest_number(start, high if np.isfinite(high) else max(edges[-1], low + margin)),
            ]
    return [_build_number_level(scale, float(value)) for value in sorted(values)]


def list_levels(term: Term, scale: AxisScale, selected: Region | None) -> list[Level]:
    """List the levels of the feature of `scale` at which to draw `term`. `selected` is that feature's selection."""
    is_categorical, name = isinstance(scale.axis, CategoricalAxis), scale.feature.name
    levels = (_list_category_levels if is_categorical else _list_number_levels)(term, scale, selected)
    special = Region(name, values=False)
    if compute_marginal_weights(term, name)[MISSING] > 0 or (selected and selected.missing):
        levels.append(Level("missing", replace(special, missing=True)))
    if selected and selected.unseen:
        levels.append(Level("unseen", replace(special, unseen=True)))
    return levels


def _is_level_selected(level: Level, scale: AxisScale, selected: Region | None) -> bool:
    if selected is None:
        return True
    axis = insert_region_cuts(scale.axis, selected)
    return bool(build_bin_mask(axis, selected)[find_first_bin(axis, level.region)])


def _build_style_key(name: str, dash: str) -> Trace:
    """Build an empty trace whose legend entry explains the line style `dash`."""
    line = {"color": theme.ORIGINAL, "dash": dash}
    return {
        "type": "scatter",
        "mode": "lines",
        "x": [None],
        "y": [None],
        "line": line,
        "name": name,
        "legendrank": 2000,
    }


def build_pair_curve_figure(plot_data: PlotData, x_index: int) -> theme.Figure:
    """Build the curves over the feature at `x_index`, which is 0 or 1. Levels outside the selection are faded."""
    scale, level_scale = plot_data.build_scale(x_index), plot_data.build_scale(1 - x_index)
    selected = plot_data.find_region(level_scale.feature.name)
    levels, layers = list_levels(plot_data.term, level_scale, selected), plot_data.build_layers()[-2:]
    heading = {"legendgrouptitle": {"text": theme.escape_text(level_scale.feature.title, 30)}}
    palette = theme.LEVELS if level_scale.feature.is_ordered else theme.SERIES
    value_count = sum(level.region.values for level in levels)
    stride = (len(palette) - 1) / max(value_count - 1, 1) if level_scale.feature.is_ordered else 1
    traces = []
    for layer in layers:
        dash = {theme.ORIGINAL: "dot", theme.PREVIEW: "dash"}.get(layer.colour, "solid")
        for index, level in enumerate(levels):
            colour = palette[round(index * stride)] if level.region.values else theme.ORIGINAL
            name = level.name if dash == "solid" else f"{level.name}, {layer.name}"
            level_layer = layer._replace(
                name=name, colour=colour, term=slice_term(layer.term, (level.region,))
            )
            is_selected = _is_level_selected(level, level_scale, selected)
            trace = build_curve_trace(level_layer, scale, width=1.4 if dash == "dot" else 2.2, dash=dash)
            trace |= {"opacity": 1 if is_selected else 0.3, "showlegend": dash == "solid"} | heading
            traces.append(trace | {"meta": "front" if is_selected and layer is layers[-1] else "curve"})
        traces += [_build_style_key(layer.name, dash)] * (dash != "solid")
    density = build_density_traces(plot_data.term, scale)
    return assemble_curve_figure(plot_data, scale, scale.build_layout(anchor="y2"), traces, density)

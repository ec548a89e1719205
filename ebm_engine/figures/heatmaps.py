"""Heatmaps of a pair term, or of a two-dimensional slice of a higher-order term.

Two versions of the term are drawn side by side, with a shared colour scale.
"""

from itertools import product
from typing import Any

import numpy as np

from ebm_engine.figures import theme
from ebm_engine.figures.axis_scales import (
    AxisScale,
    compute_linear_ticks,
    compute_log_ticks,
    format_hover_labels,
)
from ebm_engine.figures.overlays import build_reference_shapes
from ebm_engine.figures.plot_data import Layer, PlotData
from ebm_engine.figures.theme import Figure, escape_text, serialize_values
from ebm_engine.model import Axis, FloatArray, IndexArray, Term
from ebm_engine.model.labels import list_bin_names

#: A cell whose estimated number of training rows is below this value is greyed out.
MIN_CELL_ROW_COUNT = 1.0
_GAP_BIN = -1


def _compute_grid(scale: AxisScale, axis: Axis) -> tuple[list[float], IndexArray]:
    """Compute the heatmap cells along `axis`, and return `(edge_positions, bin_indices)`.

    `bin_indices` has the bin of each cell. It is `_GAP_BIN` for the two empty cells that separate the missing and the
    unseen bin from the other bins.
    """
    starts, ends = scale.compute_bin_extents(axis)
    real_bins = np.flatnonzero(ends[1:-1] > starts[1:-1]) + 1
    edges = [starts[0], ends[0], *starts[real_bins], scale.positions[-1], starts[-1], ends[-1]]
    return serialize_values(edges), np.array([0, _GAP_BIN, *real_bins, _GAP_BIN, axis.size - 1])


def _select_grid_cells(table: FloatArray, x_bins: IndexArray, y_bins: IndexArray) -> FloatArray:
    """Return the values of `table` at the bins `x_bins` and `y_bins`, as an array with one row per y bin.

    Cells whose bin is `_GAP_BIN` are NaN.
    """
    cells = table[np.ix_(x_bins, y_bins)].T.astype(np.float64)
    cells[:, x_bins == _GAP_BIN] = cells[y_bins == _GAP_BIN] = np.nan
    return cells


def _estimate_row_counts(term: Term) -> FloatArray:
    """Estimate the number of training rows in each cell of `term` from its weights.

    If the smallest positive weight is below 1, all weights are rescaled so that it equals 1. Estimated weights are
    returned unchanged.
    """
    weights = term.get_effective_weights()
    return weights if term.weights_estimated else weights / min(weights[weights > 0].min(), 1.0)


def _build_heatmap_traces(
    layer: Layer, scales: list[AxisScale], panel: dict[str, str], limit: float
) -> list[dict[str, Any]]:
    term, unit = layer.term, layer.unit
    (x, x_bins), (y, y_bins) = (
        _compute_grid(scale, axis) for scale, axis in zip(scales, term.axes, strict=True)
    )
    common = {"type": "heatmap", "x": x, "y": y, "hoverongaps": False} | panel
    x_labels, y_labels = map(format_hover_labels, term.axes, (scale.feature for scale in scales), strict=True)
    value_template = unit.build_hover_template("z" if unit.kind == "score" else "text")
    text_fields = (
        {}
        if unit.kind == "score"
        else {"text": serialize_values(_select_grid_cells(layer.values, x_bins, y_bins))}
    )
    signed_scores = unit.sign * unit.compute_effects(term.scores) + 0.0
    scores = (
        common
        | text_fields
        | {"z": serialize_values(_select_grid_cells(signed_scores, x_bins, y_bins)), "name": layer.name}
    )
    scores["customdata"] = [[f"{x_labels[i]} | {y_labels[j]}" for i in x_bins] for j in y_bins]
    scores["hovertemplate"] = f"%{{customdata}}<br>{layer.name}: <b>{value_template}</b><extra></extra>"
    scores |= {"coloraxis": "coloraxis", "zmin": -limit, "zmax": limit}
    if term.weights is None:
        return [scores]
    has_low_support = _select_grid_cells(_estimate_row_counts(term), x_bins, y_bins) < MIN_CELL_ROW_COUNT
    overlay_colours = [[0, "rgba(150,154,161,0.5)"], [1, "rgba(150,154,161,0.5)"]]
    overlay = {
        "z": np.where(has_low_support, 1, np.array(None)).tolist(),
        "colorscale": overlay_colours,
        "zmin": 0,
        "zmax": 1,
    }
    return [scores, common | overlay | {"showscale": False, "hoverinfo": "skip", "name": "No cases"}]


def _build_colour_axis(plot_data: PlotData, limit: float) -> dict[str, Any]:
    ticks = compute_linear_ticks(-limit, limit, 6)
    if plot_data.unit_kind == "ratio":
        ticks = np.log(compute_log_ticks(*np.exp(np.clip([-limit, limit], -600, 600))))
    displayed = plot_data.unit.convert_scores(plot_data.add_class_axis(plot_data.unit.sign * ticks))
    bar = {
        "tickvals": ticks.tolist(),
        "ticktext": [plot_data.unit.format_value(value) for value in displayed],
        "thickness": 10,
    }
    return {
        "cmin": -limit,
        "cmax": limit,
        "colorscale": list(
            zip(np.linspace(0, 1, len(theme.DIVERGING)).tolist(), theme.DIVERGING, strict=True)
        ),
        "colorbar": bar
        | {
            "outlinewidth": 0,
            "xpad": 6,
            "title": {
                "text": theme.wrap_text(plot_data.unit.title, 32),
                "side": "right",
                "font": {"size": 12},
            },
        },
    }


def _build_suggested_term(plot_data: PlotData) -> Term:
    """Build a term whose scores are those estimated from the dataset's outcomes (`plot_data.observed`).

    A cell for which the dataset has too few rows is NaN.
    """
    axes = plot_data.term.axes
    scores = np.full([axis.size for axis in axes], np.nan)
    for suggestion in plot_data.list_suggestions():
        scores[tuple(slice(span.first, span.last + 1) for span in suggestion.spans[:2])] = (
            plot_data.compute_suggested_effect(suggestion)
        )
    return Term(axes, plot_data.add_class_axis(scores))


def _build_reference_bars(scales: list[AxisScale], suffix: str) -> list[dict[str, Any]]:
    """Mark each reference range in the gap beside the other feature's missing bin, where it tints no cell."""
    shapes = []
    for scale, other, name, other_name in zip(scales, scales[::-1], "xy", "yx", strict=True):
        gap = {
            f"{other_name}0": float(other.missing_interval[1]),
            f"{other_name}1": float(other.positions[0]),
        }
        style = {
            "xref": f"x{suffix}",
            "fillcolor": theme.format_rgba(theme.REFERENCE, 0.7),
            "showlegend": not suffix,
        }
        for shape in build_reference_shapes(scale, name, **gap, **style):
            shapes.append(shape | {"name": f"{escape_text(scale.feature.title, 20)}. {shape['name']}"})
    return shapes


def build_heatmap_figure(plot_data: PlotData) -> Figure:
    scales = [plot_data.build_scale(0), plot_data.build_scale(1)]
    layers = plot_data.build_layers()[-2:]
    if plot_data.observed is not None:
        layers = [
            layers[-1],
            Layer("Outcomes suggest", theme.OBSERVED, _build_suggested_term(plot_data), plot_data.unit),
        ]
    magnitudes = [np.abs(layer.unit.compute_effects(layer.term.scores)).ravel() for layer in layers]
    all_magnitudes = np.concatenate([*magnitudes, np.abs(plot_data.score_range or [0.0])])
    limit = float(all_magnitudes[np.isfinite(all_magnitudes)].max()) or 1.0
    traces, shapes, annotations = [], [], []
    layout: dict[str, Any] = {"yaxis": scales[1].build_layout(4, True, is_vertical=True)}
    width = 1 / len(layers)
    has_names = bool(list_bin_names(scales[0].feature, scales[0].axis))
    tick_count = (5 if len(layers) == 1 else 2) if has_names else (8 if len(layers) == 1 else 5)
    for layer_index, layer in enumerate(layers):
        suffix = str(layer_index + 1) if layer_index else ""
        domain = [
            layer_index * width + 0.04 * layer_index,
            (layer_index + 1) * width - 0.04 * (len(layers) - 1 - layer_index),
        ]
        layout[f"xaxis{suffix}"] = scales[0].build_layout(tick_count, True, domain=domain, anchor="y")
        traces += _build_heatmap_traces(layer, scales, {"xaxis": f"x{suffix}", "yaxis": "y"}, limit)
        x_intervals, y_intervals = (
            scale.compute_region_intervals(plot_data.find_region(scale.feature.name)) for scale in scales
        )
        boxes = [
            {"xref": f"x{suffix}", "x0": float(x[0]), "x1": float(x[1]), "y0": float(y[0]), "y1": float(y[1])}
            for x, y in product(x_intervals, y_intervals)
        ]
        shapes += plot_data.build_selection_shapes(boxes, 0) + _build_reference_bars(scales, suffix)
        if len(layers) > 1:
            placement = {
                "xref": "paper",
                "yref": "paper",
                "x": sum(domain) / 2,
                "y": 1,
                "xanchor": "center",
                "yanchor": "bottom",
            }
            text = f'<span style="color:{layer.colour}">■</span> {escape_text(layer.name, 30)}'
            annotations.append(placement | {"text": text, "showarrow": False})
    return theme.build_figure(
        traces,
        coloraxis=_build_colour_axis(plot_data, limit),
        shapes=shapes,
        annotations=annotations,
        showlegend=False,
        **layout,
    )

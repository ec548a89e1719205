"""The plot of a main effect: steps for numbers or bars for categories, above the training density."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ebm_engine.evaluation.performance.curves import Z_95
from ebm_engine.figures import theme
from ebm_engine.figures.axis_scales import (
    BAR_WIDTH,
    AxisScale,
    compute_log_ticks,
    format_hover_labels,
)
from ebm_engine.figures.density import build_density_traces
from ebm_engine.figures.overlays import build_other_class_traces, build_reference_shapes
from ebm_engine.figures.plot_data import Layer, PlotData
from ebm_engine.figures.theme import Figure, round_coordinates, serialize_values
from ebm_engine.figures.units import Unit
from ebm_engine.model import MISSING, REAL, UNSEEN, ContinuousAxis, FloatArray, IndexArray, Term

Trace = dict[str, Any]
# More bars would be too thin and take seconds to render, so a step line replaces them.
_MAX_BAR_COUNT = 150
_SPECIAL_BINS = [MISSING, UNSEEN]


def _compute_interval(
    unit: Unit, scores: FloatArray, deviations: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return `scores` minus and plus `deviations`, converted to `unit`."""
    output_deviations = unit.sign * deviations * (np.arange(scores.shape[-1]) == unit.output_index)
    return unit.convert_scores(scores - output_deviations), unit.convert_scores(scores + output_deviations)


def _compute_deviation_interval(layer: Layer) -> tuple[FloatArray, FloatArray]:
    """Return `(low, high)`: each bin's score in `layer` minus and plus one standard deviation between bags.

    Both arrays are in the display unit. The interval has zero width for a bin that was edited or has no deviation.
    """
    term = layer.term
    deviations = np.zeros_like(term.scores) if term.deviations is None else term.deviations
    has_interval = np.isfinite(deviations) if term.edited is None else np.isfinite(deviations) & ~term.edited
    return _compute_interval(layer.unit, term.scores, np.where(has_interval, deviations, 0.0))


def _build_hover_fields(layer: Layer, scale: AxisScale, bins: Any) -> Trace:
    labels = format_hover_labels(layer.term.axes[0], scale.feature)[bins]
    value_template = layer.unit.build_hover_template("y")
    template = f"%{{customdata}}<br>{layer.name}: <b>{value_template}</b><extra></extra>"
    return {"customdata": labels.tolist(), "hovertemplate": template}


def _build_error_bars(values: FloatArray, low: FloatArray, high: FloatArray, colour: str) -> dict[str, Any]:
    with np.errstate(invalid="ignore"):
        above, below = serialize_values(high - values), serialize_values(values - low)
    return {"array": above, "arrayminus": below, "color": colour, "thickness": 1.2, "width": 0}


def _build_step_template(layer: Layer, scale: AxisScale) -> tuple[Trace, IndexArray]:
    """Build the part of the step-line trace of `layer` that does not depend on its scores.

    Return `(trace, bins)`. `trace` has x values but no y values, and `bins` has the bin index of each of its points.
    """
    edges = scale.compute_edge_positions(layer.term.axes[0])
    visible_bins = np.flatnonzero(np.diff(edges) > 0) + 1
    x, bins = (
        round_coordinates(np.append(edges[visible_bins - 1], edges[-1])),
        np.append(visible_bins, visible_bins[-1]),
    )
    return {"type": "scatter", "mode": "lines", "x": x, "hoverinfo": "skip", "showlegend": False}, bins


def _build_interval_traces(layer: Layer, line: Trace, bins: IndexArray) -> list[Trace]:
    if layer.term.deviations is None:
        return []
    edge, (low, high) = line | {"line": {"shape": "hv", "width": 0}}, _compute_deviation_interval(layer)
    fill = {"fill": "tonexty", "fillcolor": theme.format_rgba(layer.colour, 0.16), "showlegend": True}
    return [
        edge | {"y": round_coordinates(low[bins]), "meta": "band"},
        edge | fill | {"y": round_coordinates(high[bins]), "name": "Spread between fits", "legendrank": 5000},
    ]


def _build_step_trace(layer: Layer, scale: AxisScale, line: Trace, bins: IndexArray, is_front: bool) -> Trace:
    style = {
        "shape": "hv",
        "color": layer.colour,
        "width": 1.6 if layer.colour == theme.ORIGINAL else 2.2,
        "simplify": False,
    }
    curve = line | {
        "y": serialize_values(layer.values[bins]),
        "line": style,
        "name": layer.name,
        "showlegend": True,
    }
    hover_fields = _build_hover_fields(layer, scale, bins) | {"hoverinfo": "all"} if is_front else {}
    return curve | hover_fields | {"meta": "front" if is_front else "curve"}


def _build_bar_traces(
    layer: Layer, scale: AxisScale, layer_index: int, layer_count: int, is_current: bool, neutral: float
) -> list[Trace]:
    bins = np.arange(len(layer.values))[REAL][scale.visible_ranks]
    values, width = layer.values[bins], BAR_WIDTH / layer_count
    x = (bins - 1 + (layer_index - (layer_count - 1) / 2) * width).tolist()
    bars = {
        "type": "bar",
        "x": x,
        "y": serialize_values(values - neutral),
        "base": neutral,
        "width": width * 0.94,
    }
    bars |= {
        "marker": {"color": theme.format_rgba(layer.colour, 0.8)},
        "name": layer.name,
        "hoverinfo": "skip",
    }
    # Markers at the bar ends hold the exact values, and keep a score of zero visible.
    marker = {
        "symbol": "line-ew",
        "size": min(22, max(3, 300 / len(x) / layer_count)),
        "line": {"width": 2.5},
    }
    marker_trace = {
        "type": "scatter",
        "mode": "markers",
        "x": x,
        "y": serialize_values(values),
        "showlegend": False,
    }
    marker_trace |= {"marker": marker | {"line": {"width": 2.5, "color": layer.colour}}, "name": layer.name}
    if is_current:
        low, high = _compute_deviation_interval(layer)
        marker_trace["error_y"] = _build_error_bars(values, low[bins], high[bins], theme.ORIGINAL)
    return [
        bars,
        marker_trace
        | _build_hover_fields(layer, scale, bins)
        | {"meta": "front" if layer_index == layer_count - 1 else "curve"},
    ]


def _build_special_bin_trace(layer: Layer, scale: AxisScale, is_current: bool, is_front: bool) -> Trace:
    """Build the marker trace for the missing and unseen bins of `layer`.

    A marker is filled if training or an edit set the bin's score, and hollow otherwise.
    """
    term, values = layer.term, layer.values[_SPECIAL_BINS]
    has_scores = (
        (term.scores[_SPECIAL_BINS] != 0).any(axis=-1)
        if term.weights is None
        else term.weights[_SPECIAL_BINS] > 0
    )
    if term.edited is not None:
        has_scores = has_scores | term.edited[_SPECIAL_BINS, layer.unit.output_index]
    marker = {
        "color": layer.colour,
        "size": 9 if is_front else 12,
        "line": {"width": 1.5, "color": layer.colour},
    }
    trace: Trace = {
        "type": "scatter",
        "mode": "markers",
        "x": [float(np.mean(scale.missing_interval)), float(np.mean(scale.unseen_interval))],
        "y": serialize_values(values),
        "marker": marker | {"symbol": ["circle" if has_score else "circle-open" for has_score in has_scores]},
        "name": f"{layer.name}, missing and unseen",
        "meta": "front" if is_front else "special",
        "showlegend": False,
    }
    if is_current:
        low, high = _compute_deviation_interval(layer)
        trace["error_y"] = _build_error_bars(values, low[_SPECIAL_BINS], high[_SPECIAL_BINS], layer.colour)
    return trace | _build_hover_fields(layer, scale, _SPECIAL_BINS)


def _build_edited_bin_traces(term: Term, scale: AxisScale, output_index: int) -> list[dict[str, Any]]:
    if term.edited is None:
        return []
    starts, ends = scale.compute_bin_extents(term.axes[0])
    changes = np.flatnonzero(np.diff(term.edited[REAL, output_index], prepend=False, append=False))
    runs = [(starts[first + 1], ends[stop]) for first, stop in zip(changes[::2], changes[1::2], strict=True)]
    runs += [(starts[index], ends[index]) for index in _SPECIAL_BINS if term.edited[index, output_index]]
    if not runs:
        return []
    x = [value for start, end in runs for value in (float(start), float(end), None)]
    line = {"color": theme.CURRENT, "width": 4}
    trace = {"type": "scatter", "mode": "lines", "x": x, "y": [1.12] * len(x), "yaxis": "y2", "line": line}
    return [trace | {"name": "Edited", "hoverinfo": "skip", "opacity": 0.55, "legendrank": 6000}]


def _build_observed_trace(plot_data: PlotData, scale: AxisScale) -> Trace:
    starts, ends = scale.compute_bin_extents(scale.axis)
    x_positions, scores, errors = [], [], []
    for suggestion in plot_data.list_suggestions():
        first, last, centre = suggestion.spans[0]
        if centre is None or scale.values[0] <= centre <= scale.values[-1]:
            x_positions.append(
                starts[first] / 2 + ends[last] / 2 if centre is None else scale.map_values(centre)
            )
            scores.append(plot_data.compute_suggested_effect(suggestion))
            errors.append(Z_95 * suggestion.standard_error)
    suggested = plot_data.add_class_axis(scores)
    values = plot_data.unit.convert_scores(suggested)
    return {
        "type": "scatter",
        "mode": "markers",
        "x": serialize_values(x_positions),
        "y": serialize_values(values),
        "marker": {"color": theme.OBSERVED, "symbol": "diamond", "size": 7},
        "error_y": _build_error_bars(
            values,
            *_compute_interval(plot_data.unit, suggested, plot_data.add_class_axis(errors)),
            theme.OBSERVED,
        ),
        "name": "Outcomes suggest (95%)",
        "hovertemplate": f"The table's outcomes suggest {plot_data.unit.build_hover_template('y')}<extra></extra>",
        "meta": "observed",
    }


def _build_value_axis(plot_data: PlotData, traces: list[Trace], title_line_length: int) -> dict[str, Any]:
    unit = plot_data.unit
    values = [unit.neutral]
    if plot_data.score_range is not None:
        values += unit.convert_scores(plot_data.add_class_axis(plot_data.score_range)).tolist()
    for trace in traces:
        if trace["type"] == "scatter" and "yaxis" not in trace:
            values += trace["y"]
    displayed = np.array(values, dtype=np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        displayed = np.log10(displayed) if unit.kind == "ratio" else displayed
    displayed = displayed[np.isfinite(displayed)]
    low, high = (displayed.min(), displayed.max()) if len(displayed) else (0.0, 0.0)
    margin = (high - low) * 0.1 or 0.5
    settings: dict[str, Any] = {"range": [float(low - margin), float(high + margin)], "domain": [0.17, 1]}
    if unit.kind == "ratio":
        settings |= {
            "type": "log",
            "tickvals": compute_log_ticks(*10 ** np.clip(settings["range"], -300, 300)),
            "tickprefix": "× ",
            "tickformat": "~g",
        }
    return theme.build_axis_layout(
        unit.axis_title, title_line_length, ticksuffix="%" * unit.is_percent, **settings
    )


class _BaseLayers(NamedTuple):
    """The parts of a plot that all previews of a term share."""

    scale: AxisScale
    x_axis: dict[str, Any]
    density: list[Trace]
    #: The result of `_build_step_template` for the current version; None if the term is drawn as bars.
    step_template: tuple[Trace, IndexArray] | None
    interval_traces: list[Trace]


def _build_base_layers(plot_data: PlotData) -> _BaseLayers:
    scale, current = plot_data.build_scale(0), Layer("", theme.CURRENT, plot_data.term, plot_data.unit)
    has_steps = isinstance(scale.axis, ContinuousAxis) or np.ptp(scale.positions) > _MAX_BAR_COUNT
    step_template = _build_step_template(current, scale) if has_steps else None
    interval_traces = _build_interval_traces(current, *step_template) if step_template else []
    return _BaseLayers(
        scale,
        scale.build_layout(anchor="y2"),
        build_density_traces(current.term, scale, plot_data.distributions),
        step_template,
        interval_traces,
    )


def build_main_effect_figure(plot_data: PlotData, call_cached: Callable[..., Any]) -> Figure:
    layers, term, neutral = plot_data.build_layers(), plot_data.term, plot_data.unit.neutral
    # The axis comes from the preview if only that has the term, or if it changes a feature's description.
    preview, model = plot_data.preview, plot_data.model
    has_same_axis = preview and preview.features == model.features and model.find_term(plot_data.key)
    base_data = plot_data._replace(preview=None) if has_same_axis else plot_data
    scale, x_axis, density, step_template, interval_traces = call_cached(_build_base_layers, base_data)
    traces: list[Trace] = []
    for layer_index, layer in enumerate(layers):
        is_current, is_front = layer.colour == theme.CURRENT, layer is layers[-1]
        if step_template:
            line, bins = step_template if layer.term.axes == term.axes else _build_step_template(layer, scale)
            traces += [*interval_traces * is_current, _build_step_trace(layer, scale, line, bins, is_front)]
        else:
            traces += _build_bar_traces(layer, scale, layer_index, len(layers), is_current, neutral)
        traces.append(_build_special_bin_trace(layer, scale, is_current, is_front))
    # The current line lies on top, so that a preview shows only where it differs.
    traces.sort(key=lambda trace: trace.get("line", {}).get("color") == theme.CURRENT)
    if plot_data.shows_all_classes and model.n_outputs > 1:
        heading = {
            "legendgrouptitle": {
                "text": theme.escape_text(model.get_class_title(model.class_names[plot_data.output]), 30)
            }
        }
        traces = build_other_class_traces(layers[-1], scale) + [trace | heading for trace in traces]
    if plot_data.observed is not None:
        traces.append(_build_observed_trace(plot_data, scale))
    strip_traces = density + _build_edited_bin_traces(term, scale, plot_data.output)
    return assemble_curve_figure(plot_data, scale, x_axis, traces, strip_traces)


def assemble_curve_figure(
    plot_data: PlotData,
    scale: AxisScale,
    x_axis: dict[str, Any],
    traces: list[Trace],
    strip_traces: list[Trace],
) -> Figure:
    """Build the figure of `traces` above `strip_traces`, with the selection and the reference range of `scale`."""
    # Rotated category names leave less height for the title.
    title_line_length = 19 if x_axis["tickangle"] else 28
    value_axis, neutral = _build_value_axis(plot_data, traces, title_line_length), plot_data.unit.neutral
    intervals = scale.compute_region_intervals(plot_data.find_region(scale.feature.name))
    shapes = plot_data.build_selection_shapes(
        [
            {"x0": float(start), "x1": float(end), "yref": "paper", "y0": 0, "y1": 1}
            for start, end in intervals
        ],
        0.09,
    )
    shapes += build_reference_shapes(scale, yref="paper", y0=0, y1=1)
    if np.isfinite(neutral):
        neutral_line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": neutral, "y1": neutral}
        shapes.append(neutral_line | {"line": {"color": theme.ZERO_LINE, "width": 1}, "layer": "below"})
    has_density = any(trace.get("name") != "Edited" for trace in strip_traces)
    density_title = theme.truncate_middle(plot_data.model.outcome_names.case_noun.capitalize(), 10)
    density_axis = {"domain": [0, 0.15], "range": [0, 1.2], "showticklabels": False, "showgrid": False}
    return theme.build_figure(
        traces + strip_traces,
        xaxis=x_axis,
        yaxis=value_axis,
        yaxis2=theme.build_axis_layout(density_title if has_density else "", **density_axis),
        shapes=shapes,
        barmode="overlay",
        showlegend=True,
        hovermode="closest",
        hoverdistance=60,
    )

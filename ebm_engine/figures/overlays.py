"""Marks that several kinds of term figure share: curves, the reference range and the other classes."""

from typing import Any

import numpy as np

from ebm_engine.figures import theme
from ebm_engine.figures.axis_scales import AxisScale, format_hover_labels
from ebm_engine.figures.plot_data import Layer
from ebm_engine.model import MISSING, REAL, ContinuousAxis
from ebm_engine.model.labels import format_reference_range

type Trace = dict[str, Any]

MAX_LEGEND_NAME_LENGTH = 24


def build_curve_trace(layer: Layer, scale: AxisScale, **line: Any) -> Trace:
    """Build one trace for all bins of the one-dimensional `layer`, with a short dash for missing and for unseen.

    `line` holds further settings of the line.
    """
    axis = layer.term.axes[0]
    starts, ends = scale.compute_bin_extents(axis)
    bins = np.flatnonzero(ends[REAL] > starts[REAL]) + 1
    is_numeric = isinstance(axis, ContinuousAxis)
    x = np.append(starts[bins], ends[bins[-1]]) if is_numeric else (starts[bins] + ends[bins]) / 2
    bins = np.append(bins, bins[-1]) if is_numeric else bins
    inset = np.array([1, -1]) * (ends[MISSING] - starts[MISSING]) / 4
    x = np.concatenate([scale.missing_interval + inset, [np.nan], x, [np.nan], scale.unseen_interval + inset])
    bins = np.concatenate([[MISSING] * 3, bins, [axis.size - 1] * 3])
    name, labels = theme.escape_text(layer.name, 60), format_hover_labels(axis, scale.feature)
    return {
        "type": "scatter",
        "mode": "lines" if is_numeric else "lines+markers",
        "x": theme.round_coordinates(x),
        "y": theme.serialize_values(np.where(np.isnan(x), np.nan, layer.values[bins])),
        "line": {"color": layer.colour, "shape": "hv" if is_numeric else "linear", "simplify": False} | line,
        "marker": {
            "size": np.where((bins > MISSING) & (bins < axis.size - 1), 5, 0).tolist(),
            "opacity": 1,
            "line": {"width": 0},
        }
        if not is_numeric
        else {},
        "name": theme.escape_text(layer.name, MAX_LEGEND_NAME_LENGTH),
        "customdata": labels[bins].tolist(),
        # A "%" in the name could start one of Plotly's placeholders.
        "hovertemplate": f"%{{customdata}}<br>{name.replace('%', '&#37;')}: "
        f"<b>{layer.unit.build_hover_template('y')}</b><extra></extra>",
    }


def build_other_class_traces(layer: Layer, scale: AxisScale) -> list[Trace]:
    """Build a thin curve for each class of the multiclass `layer` except the one that its unit displays."""
    traces = []
    for index, name in enumerate(layer.unit.model.class_names):
        if index != layer.unit.output_index:
            colour = theme.CLASSES[index % len(theme.CLASSES)]
            class_layer = Layer(
                layer.unit.model.get_class_title(name),
                colour,
                layer.term,
                layer.unit._replace(output_index=index),
            )
            trace = build_curve_trace(class_layer, scale, width=1.2) | {"opacity": 0.7, "legendrank": 6500}
            traces.append(trace | {"meta": "class", "legendgrouptitle": {"text": "Other classes"}})
    return traces


def build_reference_shapes(scale: AxisScale, axis_name: str = "x", **extent: Any) -> list[dict[str, Any]]:
    """Build the rectangle of the feature's reference range along `axis_name`, if any of the range is visible.

    `extent` positions the rectangle along the other axis.
    """
    feature = scale.feature
    if feature.reference_range is None or not isinstance(scale.axis, ContinuousAxis):
        return []
    low, high = feature.reference_range
    start, end = scale.map_values(
        [-np.inf if low is None else low, np.inf if high is None else high]
    ).tolist()
    name = f"Reference range: {format_reference_range(feature.reference_range)} {feature.unit}".rstrip()
    shape = {
        "type": "rect",
        f"{axis_name}0": start,
        f"{axis_name}1": end,
        "fillcolor": theme.format_rgba(theme.REFERENCE, 0.13),
        "line": {"width": 0, "color": "rgba(0,0,0,0)"},
        "layer": "below",
        "name": theme.escape_text(name, 50),
        "showlegend": True,
        "legendrank": 5500,
    }
    return [shape | extent] if start < end else []

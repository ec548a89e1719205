"""The Draw tool: control points that are placed on the graph or typed, and the curve through them."""

from itertools import pairwise
from typing import Any

import numpy as np
from dash import html

from app.dashboard.components.inputs import build_text_input
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_icon_button,
    build_note,
)
from app.dashboard.editing import control_points
from app.dashboard.editing.edit_tool import register_edit_tool
from app.dashboard.editing.tool_inputs import (
    build_edit_arguments,
    find_selected_region,
    format_value_label,
    get_term,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine import editing
from ebm_engine.editing import Edit
from ebm_engine.editing.drawing import has_integer_values
from ebm_engine.errors import InputError
from ebm_engine.figures import theme
from ebm_engine.figures.axis_scales import AxisScale, build_axis_scale
from ebm_engine.formatting import find_roundest_number
from ebm_engine.model import Axis, ContinuousAxis

registry = Registry()

#: The y axis range at the start of the current drag. It is not an input, so drafts do not store it.
_DRAG_RANGE_FIELD = "draw.range"
#: The limits of a risk that is set with the pointer, in percent. 0 and 100 have no finite score.
_POINTER_RISK_LIMITS = (0.01, 99.99)


def _get_disabled_reason(context: RequestContext) -> str | None:
    if len(context.view.term) > 1:
        return "A curve can be drawn only on the graph of a single feature."
    is_continuous = isinstance(get_term(context).axes[0], ContinuousAxis)
    return None if is_continuous else "Categories have no curve to draw; use Set."


def _render_options(context: RequestContext) -> list[Any]:
    cells: list[Any] = []
    for number, point_id in enumerate(control_points.get_point_ids(context), 1):
        cells += [
            build_text_input(context, name, label, shows_label=False)
            for name, label in control_points.get_point_labels(context, point_id).items()
        ]
        action = build_command_attributes(remove_point, point_id=point_id)
        cells.append(build_icon_button("close", f"Remove point {number}", action))
    titles = (context.model.format_term_title(context.view.term), format_value_label(context, "Value"), "")
    has_selection = find_selected_region(context, context.view.term[0]) is not None
    return [
        html.Div([*map(build_note, titles), *cells], className="control-points") if cells else None,
        build_button(
            "Add a point" if cells else "Start with two points", build_command_attributes(add_point), "link"
        ),
        build_note("Only the selected range changes.") if has_selection else None,
    ]


@register_edit_tool(
    registry,
    "draw",
    "Draw",
    "w",
    "Click the graph to place points, and drag them. The curve follows.",
    _render_options,
    _get_disabled_reason,
    class_dependent_fields=("tool.value",),
)
def build_draw_edit(context: RequestContext) -> Edit:
    points = [control_points.parse_point(context, key) for key in control_points.get_point_ids(context)]
    if len(points) < 2:
        raise InputError(f"Click the graph where the curve should {'end' if points else 'start'}.")
    return editing.Draw(points=tuple(sorted(points)), **build_edit_arguments(context, has_typed_values=True))


def is_drawing(context: RequestContext) -> bool:
    return context.view.tool == build_draw_edit.name and not build_draw_edit.get_disabled_reason(context)


@registry.register_field_hook("class")
def clear_points_on_class_change(context: RequestContext, field_suffix: str) -> None:
    """Clear the points, which describe the previous class's curve. The command wrapper stores them as a draft."""
    if not field_suffix and is_drawing(context):
        context.form.clear_fields("tool.value")


def _round_feature_value(axis: Axis, low: float, high: float) -> float:
    """Return the roundest value from `low` to `high`, or the nearest integer if `axis` has half-integer cuts."""
    value = find_roundest_number(low, high)
    return float(round(value)) if has_integer_values(axis) else value


def place_pointer_point(
    context: RequestContext,
    scale: AxisScale,
    point_id: str | None,
    x: list[float] | None,
    y: list[float] | None,
    y_range: list[float] | None,
) -> None:
    """Add a control point, or move the point `point_id`, to the roundest values under the pointer.

    `x` and `y` are intervals in plot coordinates; None keeps that coordinate of the point. `y_range` is the y axis
    range to keep while the drag continues, and None after the release.
    """
    context.form.set_value(_DRAG_RANGE_FIELD, [repr(limit) for limit in y_range or ()])
    if not is_drawing(context):
        return
    points = control_points.parse_valid_points(context)
    if point_id is not None and point_id not in points:
        return
    feature_value, value = (0.0, 0.0) if point_id is None else points[point_id]
    if x is not None:
        low, high = np.interp(sorted(x), scale.positions, scale.values).tolist()
        feature_value = _round_feature_value(scale.axis, low, high)
    if y is not None:
        value = find_roundest_number(min(y), max(y))
        value = float(np.clip(value, *_POINTER_RISK_LIMITS)) if context.lookups.unit.is_percent else value
    other_id = next((key for key, point in points.items() if point[0] == feature_value), None)
    if point_id is not None and other_id not in (None, point_id):
        feature_value = points[point_id][0]
    control_points.store_point(context, point_id or other_id, feature_value, value)


@registry.register_command("add_point")
def add_point(context: RequestContext) -> None:
    """Add a point on the displayed curve: in the widest gap, or at the ends of the range if there is no gap."""
    if not is_drawing(context):
        return
    name, model = context.view.term[0], context.preview.result if context.preview else context.model
    region = find_selected_region(context, name)
    scale = build_axis_scale(context.model, get_term(context), name, "bulk", region)
    low, high = scale.values[[0, -1]].tolist()
    if region and region.bounds:
        low, high = np.clip(region.compute_cuts(), low, high).tolist()
    used_values = sorted(x for x, _ in control_points.parse_valid_points(context).values())
    if len(used_values) > 1:
        low, high = max(pairwise(used_values), key=lambda gap: gap[1] - gap[0])
    term, width = model.get_term(context.view.term), high - low
    for start in (0.4,) if len(used_values) > 1 else (0.0, 0.8):
        x = _round_feature_value(scale.axis, low + start * width, low + (start + 0.2) * width)
        y = context.lookups.unit.convert_scores(term.scores[term.axes[0].find_bin(x)])
        if x not in used_values:
            control_points.store_point(context, None, x, float(f"{y:.3g}"))


@registry.register_command("remove_point")
def remove_point(context: RequestContext, point_id: str) -> None:
    control_points.delete_point(context, point_id)


def add_control_points(context: RequestContext, figure: theme.Figure, scale: AxisScale) -> theme.Figure:
    """Return a copy of `figure` with a marker for each control point in the visible range of `scale`."""
    points = {
        key: (x, y)
        for key, (x, y) in control_points.parse_valid_points(context).items()
        if scale.values[0] <= x <= scale.values[-1]
    }
    trace = {
        "type": "scatter",
        "mode": "markers",
        "x": [float(scale.map_values(x)) for x, _ in points.values()],
        "y": [y for _, y in points.values()],
        "customdata": list(points),
        "marker": {"size": 13, "color": "#fff", "line": {"width": 3, "color": theme.PREVIEW}},
        "meta": "control-points",
        "hoverinfo": "skip",
        "showlegend": False,
        "cliponaxis": False,
    }
    layout = figure["layout"] | {"hovermode": False}
    if drag_range := context.form.get_items(_DRAG_RANGE_FIELD):
        layout["yaxis"] = layout["yaxis"] | {"range": list(map(float, drag_range))}
    return figure | {"data": [*figure["data"], trace], "layout": layout}

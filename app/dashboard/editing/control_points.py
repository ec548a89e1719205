"""The form fields that store the Draw tool's control points.

Each point has an id that does not change when points are reordered, so a queued pointer command cannot move another
point.
"""

from app.dashboard.editing.tool_inputs import format_value_label, get_value_range
from app.dashboard.framework.context import RequestContext
from ebm_engine.errors import InputError
from ebm_engine.formatting import format_exact_number

MAX_POINT_COUNT = 12
# The prefix "tool.value" makes a change of the unit or the positive class move the points to a draft.
_IDS_FIELD = "tool.value.points"


def get_point_ids(context: RequestContext) -> list[str]:
    return context.form.get_items(_IDS_FIELD)


def get_point_labels(context: RequestContext, point_id: str) -> dict[str, str]:
    """Return the labels of a point's feature value and displayed value, keyed by field name."""
    prefix = f"Point {get_point_ids(context).index(point_id) + 1}"
    return {
        f"tool.value.x.{point_id}": f"{prefix}, {context.model.format_term_title(context.view.term)}",
        f"tool.value.y.{point_id}": format_value_label(context, f"{prefix}, value"),
    }


def parse_point(context: RequestContext, point_id: str) -> tuple[float, float]:
    """Parse the fields of the point `point_id`; raise InputError if one is empty or invalid."""
    x_field, y_field = get_point_labels(context, point_id).items()
    x = context.form.require_number(*x_field)
    return x, context.form.require_number(*y_field, allowed=get_value_range(context))


def parse_valid_points(context: RequestContext) -> dict[str, tuple[float, float]]:
    """Return the points by id, without those that have an empty or invalid field."""
    points = {}
    for point_id in get_point_ids(context):
        try:
            points[point_id] = parse_point(context, point_id)
        except InputError:
            continue
    return points


def store_point(context: RequestContext, point_id: str | None, x: float, y: float) -> None:
    """Move the point `point_id` to (`x`, `y`), or add a point if it is None, and sort the points by `x`."""
    point_ids = get_point_ids(context)
    if point_id is None:
        if len(point_ids) >= MAX_POINT_COUNT:
            raise InputError(f"A curve has at most {MAX_POINT_COUNT} points. Move or remove one instead.")
        point_id = str(max(map(int, point_ids), default=0) + 1)
        point_ids = [*point_ids, point_id]
        context.form.set_value(_IDS_FIELD, point_ids)
    for name, value in zip(get_point_labels(context, point_id), (x, y), strict=True):
        context.form.set_value(name, format_exact_number(value))
    points = parse_valid_points(context)
    context.form.set_value(_IDS_FIELD, sorted(point_ids, key=lambda key: points.get(key, (float("inf"),))))


def delete_point(context: RequestContext, point_id: str) -> None:
    if point_id in get_point_ids(context):
        for name in get_point_labels(context, point_id):
            context.form.set_value(name, None)
        context.form.set_value(_IDS_FIELD, [key for key in get_point_ids(context) if key != point_id])

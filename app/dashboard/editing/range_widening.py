"""The button that widens the selection when Monotonize fails because of the bins next to the selection."""

from typing import Any

from msgspec.structs import replace

from app.dashboard.components.widgets import build_button, build_command_attributes
from app.dashboard.editing.shape_tools import build_monotone_edit
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.terms.selection import load_bound_rounder, set_region_fields
from ebm_engine.editing.monotone_defaults import find_expected_direction
from ebm_engine.editing.range_widening import WidenedRange, find_widened_range
from ebm_engine.editing.selection import describe_region
from ebm_engine.errors import InputError

registry = Registry()


def _find_wider_range(context: RequestContext) -> WidenedRange | None:
    if context.view.tool != "monotonize" or not isinstance(context.pending, InputError):
        return None
    try:
        edit = build_monotone_edit(context)
        if edit.direction == "auto":
            expectations = context.review.state.expectations
            edit = replace(edit, direction=find_expected_direction(edit, context.model, expectations))
        widened = context.review.function_cache(find_widened_range, edit, context.model, max_size=1)
    except InputError:
        # The tool failed for another reason, which its status already shows.
        return None
    return widened and widened._replace(region=load_bound_rounder(context).round_region(widened.region))


def render_widen_button(context: RequestContext) -> list[Any]:
    """Render the "Widen the selection" button if a wider selection resolves the Monotonize error, else return []."""
    if (widened := _find_wider_range(context)) is None:
        return []
    title = f"Select {describe_region(context.model, widened.region)}"
    return [build_button("Widen the selection", build_command_attributes(widen_selection), title=title)]


@registry.register_command("widen_selection")
def widen_selection(context: RequestContext) -> None:
    """Widen the selection to the narrowest range that Monotonize accepts, and set the tool's direction.

    The direction is the one in which Monotonize failed on the previous selection. The new range can be made monotone
    in that direction, including the steps between the range and its adjacent bins. Do nothing if there is no such
    range.
    """
    if (widened := _find_wider_range(context)) is not None:
        axis_index = context.model.get_term(context.view.term).features.index(widened.region.feature)
        set_region_fields(context, axis_index, widened.region)
        context.form.set_value("tool.direction", widened.direction)

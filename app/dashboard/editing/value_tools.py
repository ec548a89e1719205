"""The tools that take typed values in the unit of the graph."""

from typing import Any

from app.dashboard.components.inputs import build_text_input
from app.dashboard.components.widgets import build_row
from app.dashboard.editing.edit_tool import register_edit_tool
from app.dashboard.editing.tool_inputs import (
    build_class_input,
    build_edit_arguments,
    format_value_label,
    get_value_range,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine import editing
from ebm_engine.editing import Edit
from ebm_engine.errors import InputError

registry = Registry()


@registry.register_field_hook("unit")
def clear_values_on_unit_change(context: RequestContext, _field_suffix: str) -> None:
    context.form.clear_fields("tool.value")


def _get_shift_label(context: RequestContext) -> str:
    unit = context.lookups.unit
    unit_label = "percentage points" if unit.is_percent else unit.name.lower()
    return "Multiply by" if unit.kind == "ratio" else f"Add ({unit_label})"


def _render_shift_options(context: RequestContext) -> list[Any]:
    return [
        build_text_input(context, "tool.value", _get_shift_label(context)),
        *build_class_input(context, has_typed_values=True),
    ]


@register_edit_tool(
    registry,
    "shift",
    "Shift",
    "h",
    "Move the selection up or down. You can also drag it on the graph.",
    _render_shift_options,
    get_value_labels=lambda context: {"tool.value": _get_shift_label(context)},
    class_dependent_fields=("tool.value",),
)
def build_shift_edit(context: RequestContext) -> Edit:
    amount = context.form.require_number(
        "tool.value", _get_shift_label(context), allowed=get_value_range(context)
    )
    return editing.Shift(amount=amount, **build_edit_arguments(context, has_typed_values=True))


@register_edit_tool(
    registry,
    "set_value",
    "Set",
    "v",
    "Give the selection a value of your own.",
    lambda context: [build_text_input(context, "tool.value", format_value_label(context, "Value"))],
    get_value_labels=lambda context: {"tool.value": format_value_label(context, "Value")},
    class_dependent_fields=("tool.value",),
)
def build_set_value_edit(context: RequestContext) -> Edit:
    value = context.form.require_number(
        "tool.value", format_value_label(context, "Value"), allowed=get_value_range(context)
    )
    return editing.SetValue(value=value, **build_edit_arguments(context, has_typed_values=True))


def _get_cap_labels(context: RequestContext) -> dict[str, str]:
    return {
        "tool.value.floor": format_value_label(context, "Lowest"),
        "tool.value.ceiling": format_value_label(context, "Highest"),
    }


@register_edit_tool(
    registry,
    "cap",
    "Cap",
    "c",
    "Keep the selection between a lowest and a highest value. Either may stay empty.",
    lambda context: [
        build_row(
            *(build_text_input(context, name, label) for name, label in _get_cap_labels(context).items())
        ),
        *build_class_input(context, has_typed_values=True),
    ],
    get_value_labels=_get_cap_labels,
    class_dependent_fields=("tool.value",),
)
def build_cap_edit(context: RequestContext) -> Edit:
    labels = _get_cap_labels(context)
    floor, ceiling = (
        context.form.parse_number(name, label, allowed=get_value_range(context))
        for name, label in labels.items()
    )
    if floor is not None and ceiling is not None and floor > ceiling:
        floor_input, ceiling_input = (
            f"{label}: '{context.form.get_text(name).strip()}'" for name, label in labels.items()
        )
        raise InputError(f"{floor_input} must not be above {ceiling_input}.")
    return editing.Cap(floor=floor, ceiling=ceiling, **build_edit_arguments(context, has_typed_values=True))

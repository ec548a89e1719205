"""Input components that are bound to a field of the view state."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import dash_mantine_components as dmc

from app.dashboard.components.widgets import build_data_attributes
from app.dashboard.framework.context import RequestContext


def _build_field_props(
    context: RequestContext, name: str, label: str, shows_label: bool, default: object = None
) -> dict[str, Any]:
    """Build the props that bind an input to the field `name`."""
    # The id changes whenever the server overwrites the field, so the browser remounts the input with the new value.
    component_id = f"field-{zlib.crc32(repr((name, default)).encode())}-{context.view.written.get(name, 0)}"
    return {
        "id": component_id,
        "data-field": name,
        "size": "xs",
        "label" if shows_label else "aria-label": label,
    }


def build_text_input(
    context: RequestContext, name: str, label: str, default: str = "", shows_label: bool = True, **props: Any
) -> dmc.TextInput:
    field_props = _build_field_props(context, name, label, shows_label, default)
    return dmc.TextInput(
        value=context.form.get_text(name, default), debounce=True, autoComplete="off", **field_props, **props
    )


def build_setting_input(
    context: RequestContext, name: str, label: str, stored_value: str, **props: Any
) -> dmc.TextInput:
    """Build a text input for a stored setting. The browser sends its value on Enter or blur, not during typing."""
    return build_text_input(
        context, name, label, stored_value, **build_data_attributes(when_done="true") | props
    )


def build_checkbox(
    context: RequestContext, name: str, label: str, default: bool = False, **props: Any
) -> dmc.Checkbox:
    return dmc.Checkbox(
        **props,
        checked=context.form.is_checked(name, default),
        **_build_field_props(context, name, label, True, default),
    )


def build_segmented_control(
    context: RequestContext,
    name: str,
    label: str,
    options: Mapping[Any, str],
    default: str | None = None,
    **props: Any,
) -> dmc.SegmentedControl:
    """Build a control for choosing one of a few `options`. Without `default`, the first option is the default."""
    items = [{"value": value, "label": text} for value, text in options.items()]
    field_props = _build_field_props(context, name, label, False)
    return dmc.SegmentedControl(
        data=items,
        value=get_selected_option(context, name, [default, *options] if default else options),
        transitionDuration=0,
        **field_props,
        **props,
    )


def get_selected_option(context: RequestContext, name: str, options: Iterable[Any]) -> Any:
    """Return the value of field `name` if it is in `options`, otherwise the first option."""
    values = list(options)
    return context.form.get_text(name) if context.form.get_text(name) in values else values[0]


def _build_dropdown_props(
    context: RequestContext,
    name: str,
    label: str,
    options: Mapping[str, str],
    shows_label: bool,
    default: str | None = None,
) -> dict[str, Any]:
    field_props = _build_field_props(context, name, label, shows_label, default)
    items = [{"value": value, "label": text} for value, text in options.items()]
    component_id = {"picker": name, "instance": field_props["id"]}
    combobox_props = {"keepMounted": False}
    return field_props | {
        "id": component_id,
        "data": items,
        "searchable": len(items) > 8,
        "limit": 200,
        "comboboxProps": combobox_props,
    }


def build_dropdown(
    context: RequestContext,
    name: str,
    label: str,
    options: Mapping[str, str],
    default: str | None = None,
    shows_label: bool = True,
    **props: Any,
) -> dmc.Select:
    field_value = context.form.find_text(name)
    value = field_value if field_value in options else default
    return dmc.Select(
        value=value,
        allowDeselect=False,
        **_build_dropdown_props(context, name, label, options, shows_label, default),
        **props,
    )


def build_class_dropdown(context: RequestContext) -> dmc.Select | None:
    """Build the dropdown for the displayed class of a multiclass model; return None for other models."""
    if context.model.n_outputs == 1:
        return None
    classes = {
        str(label): context.model.outcome_names.find_class_name(label) or f"Class {label}"
        for label in context.model.classes or ()
    }
    width = 100 if max(map(len, classes.values())) < 8 else 140
    return build_dropdown(context, "class", "Class", classes, next(iter(classes)), False, w=width)


def build_multi_select(
    context: RequestContext,
    name: str,
    label: str,
    options: Mapping[str, str],
    shows_label: bool = False,
    **props: Any,
) -> dmc.MultiSelect:
    dropdown_props = _build_dropdown_props(context, name, label, options, shows_label) | {"searchable": True}
    return dmc.MultiSelect(value=context.form.get_items(name), **dropdown_props, **props)

"""The dialog that defines and saves subgroups, and the bar that displays the active one on every tab."""

from typing import Any, cast

from dash import html

from app.dashboard.components.dialog import close_dialog, open_dialog
from app.dashboard.components.inputs import (
    build_dropdown,
    build_multi_select,
    build_text_input,
    get_selected_option,
)
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_data_attributes,
    build_icon_button,
    build_note,
    build_row,
)
from app.dashboard.evaluation.active_subgroup import (
    find_subgroup_rows,
    get_active_conditions,
    set_active_conditions,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.errors import InputError
from ebm_engine.evaluation.cohorts.condition_labels import describe_conditions
from ebm_engine.evaluation.cohorts.condition_masks import (
    list_categories,
    list_condition_columns,
    validate_conditions,
)
from ebm_engine.evaluation.cohorts.conditions import (
    Condition,
    Conditions,
    Operator,
    format_conditions,
    parse_bound,
    parse_conditions,
)
from ebm_engine.evaluation.cohorts.fairness import list_grouping_columns
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.formatting import format_count, format_list
from ebm_engine.model.labels import get_labels
from ebm_engine.parsing.dates import is_date_column

registry = Registry()

_MISSING_OPERATORS = {"is missing": "is missing", "is not missing": "is not missing"}
_CATEGORY_OPERATORS = {"in": "is", "not in": "is not"} | _MISSING_OPERATORS
_RANGE_OPERATORS = {
    ">": "is over",
    ">=": "is at least",
    "<": "is under",
    "<=": "is at most",
    "between": "is from",
}
_DATE_OPERATORS = {">=": "is on or after", "<": "is before", "between": "is from"} | _MISSING_OPERATORS
# A column with more categories gets a text input instead of a list.
_MAX_LISTED_CATEGORIES = 1000


def _describe_row_count(context: RequestContext) -> str:
    """Describe how many rows of the displayed dataset are in the active subgroup, or why none is."""
    if (score_cache := context.lookups.find_score_cache()) is None:
        return "No table has been read."
    rows, error_message = find_subgroup_rows(context, score_cache, get_active_conditions(context))
    return error_message or f"{len(rows):,} of {format_count(len(score_cache.table), 'case')}."


def _list_inapplicable_datasets(context: RequestContext) -> list[str]:
    """Name the other parsed datasets on which the active subgroup cannot be evaluated."""
    return [
        dataset.name
        for dataset in context.review.datasets
        if dataset != context.lookups.dataset
        and (score_cache := context.service.datasets.find_score_cache(context.review, dataset.id))
        and find_subgroup_rows(context, score_cache, get_active_conditions(context))[1]
    ]


@registry.register_panel("subgroup-bar")
def render_subgroup_bar(context: RequestContext) -> list[Any] | None:
    if not (text := format_conditions(get_active_conditions(context))):
        return None
    name = next((name for name, saved in context.review.saved_subgroups.items() if saved == text), None)
    details = _describe_row_count(context)
    if inapplicable_names := _list_inapplicable_datasets(context):
        details += f" No matching column in {format_list(inapplicable_names, 3)}."
    description = describe_conditions(context.model, get_active_conditions(context))
    return [
        html.B(f"Subgroup: {f'{name} ({description})' if name else description}", title=text),
        html.Span(
            f"{details} Edits, fits and findings still use all cases.", className="grow", title=details
        ),
        build_button(
            "Change…", build_command_attributes(open_dialog, name=render_subgroup_dialog.name), "small"
        ),
        build_button("Show all cases", build_command_attributes(activate_subgroup, text=""), "small"),
    ]


def build_subgroup_link(label: str, conditions: Conditions) -> html.Button:
    """Build a link that makes `conditions` the active subgroup."""
    action = build_command_attributes(activate_subgroup, text=format_conditions(conditions))
    return build_button(label, action, "link wrapping", title="Show only these cases, on every tab")


@registry.register_command("activate_subgroup")
def activate_subgroup(context: RequestContext, text: str) -> None:
    """Make the conditions in `text` the active subgroup; an empty `text` clears it."""
    set_active_conditions(context, parse_conditions(text))


def _list_columns(dataset: Dataset) -> list[str]:
    return list(dict.fromkeys([*list_grouping_columns(dataset), *list_condition_columns(dataset)]))


def _list_operators(dataset: Dataset, column: str) -> dict[str, str]:
    if is_date_column(dataset.frame[dataset.binding.columns.get(column) or column]):
        return _DATE_OPERATORS
    return _CATEGORY_OPERATORS if list_categories(dataset, column) else _RANGE_OPERATORS | _CATEGORY_OPERATORS


def _render_condition_inputs(context: RequestContext, dataset: Dataset) -> html.Div:
    columns = _list_columns(dataset)
    column = get_selected_option(context, "dialog.condition.column", columns)
    operators, categories = _list_operators(dataset, column), list_categories(dataset, column)
    operator = get_selected_option(context, "dialog.condition.operator", operators)
    text_props = build_data_attributes(enter=add_conditions.name) | {
        "className": "grow",
        "placeholder": "2024-01-31" if operators is _DATE_OPERATORS else "Value",
    }
    value_inputs: list[Any] = []
    if operator in _MISSING_OPERATORS:
        value_inputs.append(html.Span(className="grow"))
    elif operators is _CATEGORY_OPERATORS and len(categories) <= _MAX_LISTED_CATEGORIES:
        labels = get_labels(context.model, column)
        options = {category: labels.get(category, category) for category in sorted(categories)}
        value_inputs.append(
            build_multi_select(context, "dialog.value.labels", "Values", options, className="grow")
        )
    else:
        value_inputs.append(build_text_input(context, "dialog.value.first", "Value", "", False, **text_props))
    if operator == "between":
        last_input = build_text_input(context, "dialog.value.last", "Last value", "", False, **text_props)
        value_inputs += ["to", last_input]
    column_options = {name: context.model.format_term_title([name]) for name in columns}
    return build_row(
        build_dropdown(
            context, "dialog.condition.column", "Column", column_options, columns[0], False, w=170
        ),
        build_dropdown(
            context, "dialog.condition.operator", "Comparison", operators, next(iter(operators)), False, w=130
        ),
        *value_inputs,
        build_button("Add", build_command_attributes(add_conditions)),
    )


def _render_saved_subgroups(context: RequestContext) -> list[Any]:
    rows = [
        build_row(
            build_subgroup_link(name, parse_conditions(text)),
            html.Span(text, className="note grow"),
            build_icon_button(
                "trash", f"Delete {name}", build_command_attributes(delete_subgroup, name=name)
            ),
        )
        for name, text in context.review.saved_subgroups.items()
    ]
    return [html.H3("Saved subgroups"), html.Div(rows)] if rows else []


@registry.register_dialog("subgroup", "Subgroup", 620)
def render_subgroup_dialog(context: RequestContext) -> list[Any]:
    if context.lookups.score_cache is None:
        return [build_note("Attach a table of cases to look at a subgroup of them.")]
    conditions = get_active_conditions(context)
    condition_buttons = [
        build_button(
            f"{describe_conditions(context.model, [condition])}  ✕",
            build_command_attributes(activate_subgroup, text=format_conditions(others)),
            "badge wrapping",
            title="Remove this condition",
        )
        for condition in conditions
        for others in [[other for other in conditions if other != condition]]
    ]
    text_props = build_data_attributes(enter=add_conditions.name) | {
        "placeholder": "sex = female and age > 80"
    }
    name_props = build_data_attributes(enter=save_subgroup.name) | {"placeholder": "Name", "w": 170}
    return [
        build_row(*condition_buttons, html.Span(_describe_row_count(context)), css_class="wrap")
        if conditions
        else build_note("Add conditions. Every tab then shows only the cases that meet all of them."),
        _render_condition_inputs(context, context.lookups.score_cache.table),
        build_text_input(context, "dialog.value.text", "Or type conditions", "", True, **text_props),
        *_render_saved_subgroups(context),
        build_row(
            build_text_input(context, "dialog.name", "Name of the subgroup", "", False, **name_props),
            build_button("Save with the review", build_command_attributes(save_subgroup)),
            build_button("Done", build_command_attributes(finish_subgroup), "primary align-end"),
        ),
    ]


@registry.register_field_hook("dialog.condition.")
def reset_dependent_inputs(context: RequestContext, name: str) -> None:
    if name == "column":
        for prefix in ("condition.operator", "value.labels", "value.first", "value.last"):
            context.form.clear_fields(f"dialog.{prefix}")


def _read_condition_inputs(context: RequestContext, dataset: Dataset) -> list[Condition]:
    """Return the conditions that the column, comparison and value inputs define; none if no value is entered."""
    column = get_selected_option(context, "dialog.condition.column", _list_columns(dataset))
    operator = get_selected_option(context, "dialog.condition.operator", _list_operators(dataset, column))
    first, last = (context.form.get_text(f"dialog.value.{name}").strip() for name in ("first", "last"))
    if operator in _MISSING_OPERATORS:
        return [Condition(column, operator)]
    if operator in _CATEGORY_OPERATORS:
        values = (first,) if first else tuple(context.form.get_items("dialog.value.labels"))
        return [Condition(column, operator, values)] if values else []
    bounds = {">=": first, "<=": last} if operator == "between" else {operator: first}
    return [
        Condition(column, cast("Operator", comparison), (parse_bound(column, bound),))
        for comparison, bound in bounds.items()
        if bound
    ]


def _add_entered_conditions(context: RequestContext) -> bool:
    """Add the conditions in the dialog's inputs to the active subgroup, and return whether there were any."""
    if context.lookups.score_cache is None:
        return False
    conditions = _read_condition_inputs(context, context.lookups.score_cache.table)
    conditions += parse_conditions(context.form.get_text("dialog.value.text"))
    if not conditions:
        return False
    validate_conditions([cache.table for cache in context.lookups.load_score_caches().values()], conditions)
    set_active_conditions(context, tuple(dict.fromkeys([*get_active_conditions(context), *conditions])))
    context.form.clear_fields("dialog.value.")
    context.form.clear_fields("dialog.condition.operator")
    return True


@registry.register_command("add_conditions")
def add_conditions(context: RequestContext) -> None:
    if not _add_entered_conditions(context):
        raise InputError("Choose or type a value first.")


@registry.register_command("finish_subgroup")
def finish_subgroup(context: RequestContext) -> None:
    """Add any entered conditions, save the subgroup if a name is entered, and close the dialog."""
    _add_entered_conditions(context)
    if context.form.get_text("dialog.name").strip():
        save_subgroup(context)
    close_dialog(context)


@registry.register_command("save_subgroup")
def save_subgroup(context: RequestContext) -> None:
    _add_entered_conditions(context)
    name, text = (
        context.form.get_text("dialog.name").strip(),
        format_conditions(get_active_conditions(context)),
    )
    if not text:
        raise InputError("Add a condition first.")
    if not name:
        raise InputError("Type a name for the subgroup.")
    if context.review.saved_subgroups.get(name, text) != text:
        raise InputError(
            f"Another subgroup is saved as '{name}'. Choose another name, or delete that one first."
        )
    context.write_settings(context.service.save_subgroup, name, text)
    context.form.clear_fields("dialog.name")
    context.show_notice(f"Saved the subgroup '{name}'.")


@registry.register_command("delete_subgroup")
def delete_subgroup(context: RequestContext, name: str) -> None:
    context.write_settings(context.service.save_subgroup, name, None)
    context.show_notice(f"Deleted the subgroup '{name}'.")

"""The dialog in which a user writes or adjusts the mapping of one feature, or of the outcome column."""

from typing import Any, NamedTuple

from dash import html
from msgspec.structs import replace

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.inputs import build_checkbox, build_dropdown, build_text_input
from app.dashboard.components.widgets import build_button, build_command_attributes, build_note, build_row
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import list_known_labels, validate_mappings
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.problems.detection import list_problems
from ebm_engine.evaluation.datasets.problems.value_maps import count_unknown_values
from ebm_engine.formatting import format_exact_number, format_number
from ebm_engine.model.text_values.normalization import normalize_number
from ebm_engine.parsing.column_mapping import ColumnMapping, find_limit

registry = Registry()

#: The dropdown value that selects no column, or leaves a value unchanged.
NONE_OPTION = "\0"
#: The dropdown values that select the outcome column, and a missing value.
OUTCOME_OPTION, _MISSING_OPTION = "\0outcome", "\0missing"
_PREFIX = "dialog.mapping."
_MAX_UNKNOWN_VALUES = 23
_CONVERSION_LABELS = {
    "factor": "Multiply by",
    "addend": "Then add",
    "converts_above": "Only values above",
    "converts_below": "Only values below",
}


class _EditorState(NamedTuple):
    dataset: Dataset
    #: The feature's name, or "" for the outcome column.
    feature: str
    column: str | None
    #: The values with which the inputs start: the stored mapping, or a problem's proposal.
    mapping: ColumnMapping
    #: The categories or classes to which a value can be mapped; None for numbers.
    labels: list[str] | None
    #: The table values that have an input of their own.
    keys: list[str]


def load_displayed_dataset(context: RequestContext) -> Dataset:
    if context.lookups.score_cache is None:
        raise InputError("This review has no table.")
    return context.lookups.score_cache.table


def _load_state(context: RequestContext) -> _EditorState:
    dataset, feature = load_displayed_dataset(context), context.form.get_text("dialog.subject")
    model, binding, problem_key = dataset.model, dataset.binding, context.form.get_text(f"{_PREFIX}problem")
    proposals = (
        remedy.mapping
        for problem in list_problems(dataset)
        for remedy in problem.remedies
        if problem.key == problem_key and remedy.feature == feature
    )
    mapping = next(proposals, binding.get_mapping(feature))
    if feature:
        column = binding.columns.get(feature)
        labels = (
            None if model.get_feature(feature).kind == "continuous" else list_known_labels(model, feature)
        )
        unknown_values = [
            text
            for text in count_unknown_values(dataset, feature)
            if text.strip() not in mapping.missing_codes and not (labels is None and find_limit(text))
        ]
    else:
        column, labels, unknown_values = binding.target, model.class_names or None, []
    keys = list(dict.fromkeys([*filter(None, mapping.values), *unknown_values[:_MAX_UNKNOWN_VALUES], ""]))
    return _EditorState(dataset, feature, column, mapping, labels, keys)


def _format_conversion_fields(mapping: ColumnMapping) -> dict[str, str]:
    """Format the numbers of the unit conversion of `mapping` by field name; "" for a default."""
    identity = ColumnMapping()
    return {
        field: "" if getattr(mapping, field) == getattr(identity, field) else f"{getattr(mapping, field):.8g}"
        for field in _CONVERSION_LABELS
    }


def _get_initial_choice(state: _EditorState, key: str | None) -> str:
    """Return the initial value of the input for the replacement of `key`; None is the key that the user types."""
    text = None if key is None else state.mapping.values.get(key)
    if state.labels is None:
        return "missing" if text == "" else text or ""
    return NONE_OPTION if text is None else text or _MISSING_OPTION


def _get_replacement_field(key: str | None) -> str:
    return f"{_PREFIX}new_replacement" if key is None else f"{_PREFIX}value.{key}"


def _build_replacement_input(context: RequestContext, state: _EditorState, key: str | None) -> Any:
    label = "means" if key is None else f"'{key}' means" if key else "Blank means"
    field, initial = _get_replacement_field(key), _get_initial_choice(state, key)
    if state.labels is None:
        return build_text_input(context, field, label, initial, placeholder="A number")
    options = {NONE_OPTION: "(unchanged)" if key != "" else "(missing)"} | {
        name: name for name in state.labels
    }
    if key != "":
        options[_MISSING_OPTION] = "(missing)"
    return build_dropdown(context, field, label, options | {initial: options.get(initial, initial)}, initial)


def _describe_model_values(state: _EditorState) -> str:
    feature = state.dataset.model.get_feature(state.feature) if state.feature else None
    if feature is None or feature.bounds is None:
        return ""
    low, high = (format_number(bound, 4) for bound in feature.bounds)
    return f"In training it ran from {low} to {f'{high} {feature.unit}'.strip()}. "


@registry.register_dialog("mapping", "How to read a column", size=620)
def render_mapping_editor(context: RequestContext) -> list[Any]:
    state = _load_state(context)
    columns = {NONE_OPTION: "No column"} | {name: name for name in state.dataset.frame.columns}
    source_input = (
        build_dropdown(context, f"{_PREFIX}column", "Column", columns, state.column or NONE_OPTION)
        if state.feature
        else None
    )
    codes_input = build_text_input(
        context,
        f"{_PREFIX}codes",
        "Codes for missing",
        "; ".join(state.mapping.missing_codes),
        placeholder="Such as -9; 999",
    )
    conversion = []
    if state.labels is None:
        inputs = [
            build_text_input(context, f"{_PREFIX}{field}", _CONVERSION_LABELS[field], text)
            for field, text in _format_conversion_fields(state.mapping).items()
        ]
        conversion = [
            html.H3("Unit"),
            html.Div(inputs, className="form"),
            build_checkbox(
                context, f"{_PREFIX}limits", "Read <0.1 as 0.1, and >100 as 100", state.mapping.reads_limits
            ),
        ]
    title = (
        state.dataset.model.format_term_title([state.feature])
        if state.feature
        else f"The outcome, {state.column}"
    )
    return [
        html.P([html.B(f"{title}. "), f"{_describe_model_values(state)}The table's file is not changed."]),
        html.Div([source_input, codes_input], className="form wide"),
        html.H3("Values"),
        html.Div(
            [_build_replacement_input(context, state, key) for key in state.keys], className="form wide"
        ),
        html.Div(
            [
                build_text_input(context, f"{_PREFIX}new_key", "Another value"),
                _build_replacement_input(context, state, None),
            ],
            className="form wide",
        ),
        *conversion,
        build_note("Codes and values are as the table has them. What they mean is in the model's unit.")
        if conversion
        else None,
        build_row(
            build_button("Cancel", build_command_attributes(open_dialog, name="table"), "align-end"),
            build_button("Save", build_command_attributes(save_mapping), "primary"),
        ),
    ]


def _normalize_code(text: str) -> str:
    """Return the typed `text` with a decimal point if it is a number with a decimal comma."""
    text = text.strip()
    if "," not in text:
        return text
    if (number := normalize_number(text)) is None and not any(map(str.isalpha, text)):
        raise InputError(
            f"'{text}' is not clear. Separate codes with a semicolon, and write a number like 1234.5."
        )
    return number or text


def _read_replacement(context: RequestContext, state: _EditorState, key: str | None) -> str | None:
    """Return the entered replacement of `key`: "" for missing, and None to leave the value unchanged."""
    field, initial = _get_replacement_field(key), _get_initial_choice(state, key)
    text = context.form.get_text(field, initial)
    if state.labels is not None:
        return {NONE_OPTION: None, _MISSING_OPTION: ""}.get(text, text)
    if text.strip().casefold() == "missing":
        return ""
    number = context.form.parse_number(field, f"'{key}' means" if key else "The value", initial)
    return None if number is None else format_exact_number(number)


def _read_mapping(context: RequestContext, state: _EditorState) -> ColumnMapping:
    """Build the mapping that the dialog's inputs describe."""
    values = {key: text for key in state.keys if (text := _read_replacement(context, state, key)) is not None}
    new_key, new_text = (
        context.form.get_text(f"{_PREFIX}new_key").strip(),
        _read_replacement(context, state, None),
    )
    if bool(new_key) != (new_text is not None):
        raise InputError("Fill in both “Another value” and what it means, or neither.")
    if new_text is not None:
        values[_normalize_code(new_key)] = new_text
    initial_codes = "; ".join(state.mapping.missing_codes)
    codes_text = context.form.get_text(f"{_PREFIX}codes", initial_codes)
    mapping = replace(state.mapping, values=values)
    if codes_text != initial_codes:
        codes = dict.fromkeys(filter(None, map(_normalize_code, codes_text.split(";"))))
        mapping = replace(mapping, missing_codes=tuple(codes))
    if state.labels is not None:
        return mapping
    for field, initial in _format_conversion_fields(state.mapping).items():
        # An unchanged input keeps the stored number, which can have more digits.
        if context.form.get_text(f"{_PREFIX}{field}", initial) != initial:
            number = context.form.parse_number(f"{_PREFIX}{field}", _CONVERSION_LABELS[field])
            mapping = replace(
                mapping, **{field: getattr(ColumnMapping(), field) if number is None else number}
            )
    return replace(
        mapping, reads_limits=context.form.is_checked(f"{_PREFIX}limits", state.mapping.reads_limits)
    )


@registry.register_command("edit_mapping")
def edit_mapping(context: RequestContext, feature: str, key: str | None = None) -> None:
    """Open the editor for `feature`, or for the outcome if it is "", starting from the remedy of the problem `key`."""
    open_dialog(context, render_mapping_editor.name, feature)
    context.form.set_value(f"{_PREFIX}problem", key)


@registry.register_command("save_mapping")
def save_mapping(context: RequestContext) -> None:
    state = _load_state(context)
    binding = state.dataset.binding.replace_mapping(state.feature, _read_mapping(context, state))
    if state.feature:
        column = context.form.get_text(f"{_PREFIX}column", state.column or NONE_OPTION)
        binding = replace(
            binding, columns=binding.columns | {state.feature: None if column == NONE_OPTION else column}
        )
    validate_mappings(state.dataset.model, binding)
    if binding != state.dataset.binding:
        context.write_binding(binding)
    open_dialog(context, "table")

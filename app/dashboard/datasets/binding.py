"""The inputs for the binding of the displayed dataset, and for the review's threshold and classes."""

from typing import Any

from dash import html
from msgspec.structs import replace

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.inputs import (
    build_checkbox,
    build_class_dropdown,
    build_dropdown,
    build_setting_input,
)
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_row,
)
from app.dashboard.datasets.mapping_editor import NONE_OPTION
from app.dashboard.datasets.number_formats import render_ambiguity_warning
from app.dashboard.datasets.sampling_question import render_sampling_inputs
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.number_range import OPEN_PERCENTAGE
from app.dashboard.framework.registry import Registry
from app.review.dataset_records import ClassSettings
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.binding_inference import list_target_values, with_target
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.outcome_choice import (
    find_adverse_class,
    replace_adverse_class,
    replace_positive_class,
)
from ebm_engine.evaluation.performance.formatting import has_probabilities
from ebm_engine.formatting import format_count, format_exact_number
from ebm_engine.parsing.column_mapping import ColumnMapping
from ebm_engine.parsing.dates import is_date_column

registry = Registry()

_MAX_OUTCOME_DROPDOWNS = 12


def render_column_warning(context: RequestContext) -> Any:
    """Render a warning if the table lacks a feature's column or has ambiguous numbers, else return None.

    The warning is displayed beside predictions.
    """
    score_cache = context.lookups.find_score_cache()
    absent_features = score_cache.table.absent_features if score_cache else []
    if not absent_features:
        return render_ambiguity_warning(score_cache.table) if score_cache else None
    feature_count = format_count(len(absent_features), "feature")
    message = f"The table has no column for {feature_count}, scored as missing in every case. "
    return html.P(
        [
            message,
            build_button("Match columns", build_command_attributes(open_dialog, name="table"), "link"),
        ],
        className="error-message",
    )


def _get_class_binding(context: RequestContext) -> Binding:
    """Return a binding with the review's class settings, which are the model's defaults if they were never set."""
    review = context.review
    return review.class_binding or review.class_settings.apply_to_binding(Binding(columns={}))


def _get_threshold_label(context: RequestContext) -> str:
    return "Threshold (%)" if has_probabilities(context.model) else "Threshold"


def build_threshold_input(context: RequestContext, field_name: str, **props: Any) -> Any:
    """Build an input for the review's threshold, which is a percentage for a classifier."""
    threshold, scale = context.review.class_settings.threshold, 100 if has_probabilities(context.model) else 1
    stored_text = "" if threshold is None else format_exact_number(float(f"{threshold * scale:.12g}"))
    return build_setting_input(context, field_name, _get_threshold_label(context), stored_text, **props)


def build_class_and_threshold_inputs(context: RequestContext, inline: bool = False) -> list[Any]:
    """Build the inputs for the positive class and the threshold. `inline` puts each label beside its input."""
    binding, model = _get_class_binding(context), context.model
    field_prefix = "inline." if inline else ""
    inputs: dict[str, Any] = {}
    if inline and model.n_outputs > 1:
        inputs["Positive class"] = build_class_dropdown(context)
    elif has_probabilities(model) and model.n_outputs == 1:
        classes = {name: model.get_class_title(name) for name in model.class_names}
        input_label = "Positive class"
        inputs[input_label] = build_dropdown(
            context,
            f"binding.{field_prefix}positive",
            input_label,
            classes,
            binding.positive_class,
            not inline,
            w=120,
        )
    inputs[_get_threshold_label(context)] = build_threshold_input(
        context, f"binding.{field_prefix}threshold", shows_label=not inline, w=100
    )
    if not inline:
        return list(inputs.values())
    return [
        part
        for input_label, component in inputs.items()
        for part in (html.Span(input_label, className="note"), component)
    ]


def render_class_settings(context: RequestContext) -> list[Any]:
    """Render the inputs for the threshold, the positive class and the adverse class, which all datasets share."""
    inputs, model = build_class_and_threshold_inputs(context), context.model
    if (adverse_class := find_adverse_class(model, context.review.class_binding)) is not None:
        classes = {name: model.get_class_title(name) for name in model.class_names}
        inputs.append(
            build_dropdown(
                context, "binding.adverse", "Harmful class, for findings", classes, adverse_class, w=170
            )
        )
    return [html.H3("For all datasets"), build_row(*inputs)]


def _render_outcome_mapping(context: RequestContext, dataset: Dataset) -> Any:
    binding = dataset.binding
    if binding.target is None or not dataset.model.is_classifier:
        return None
    classes = {name: context.model.format_class(name) for name in dataset.model.class_names} | {
        NONE_OPTION: "no outcome"
    }
    values = list_target_values(dataset.frame, binding.target)[: max(_MAX_OUTCOME_DROPDOWNS, len(classes))]
    dropdowns = [
        build_dropdown(
            context,
            f"binding.outcome.{value}",
            f"'{value}' means",
            classes,
            binding.outcome_classes.get(value, NONE_OPTION),
        )
        for value in values
    ]
    return html.Div(dropdowns, className="form wide")


def render_binding_inputs(context: RequestContext, dataset: Dataset) -> list[Any]:
    """Render the inputs that select the outcome, date, identifier, weight and similar columns of `dataset`."""
    binding, columns = dataset.binding, {NONE_OPTION: "None"} | {name: name for name in dataset.frame.columns}
    target, date, identifier = (
        build_dropdown(
            context, f"binding.{field}", label, columns, getattr(binding, field) or NONE_OPTION, flex=1
        )
        for field, label in (("target", "Outcome column"), ("date", "Date"), ("identifier", "Identifier"))
    )
    is_training = context.review.get_dataset(context.view.dataset).role == "training"
    label = "The model was trained on these cases"
    return [
        build_row(target, date, identifier),
        _render_outcome_mapping(context, dataset),
        *render_sampling_inputs(context, dataset),
        None
        if is_training
        else build_checkbox(context, "binding.fitted", label, bool(binding.used_for_fitting)),
    ]


def _build_updated_binding(context: RequestContext, dataset: Dataset, name: str, field_name: str) -> Binding:
    """Return a copy of `dataset.binding` in which the setting `name` has the value of the form field `field_name`.

    `name` is either a setting, such as "target", or a setting and a key, such as "column.age".
    """
    binding, text = dataset.binding, context.form.get_text(field_name)
    value = None if text == NONE_OPTION else text
    kind, _, setting_key = name.partition(".")
    if kind == "target":
        return with_target(dataset.model, dataset.frame, binding, value)
    if kind == "column":
        # A mapping describes the values of the previous column.
        binding = binding.replace_mapping(setting_key, ColumnMapping())
        return replace(binding, columns=binding.columns | {setting_key: value})
    if kind == "outcome" and value is not None and binding.needs_outcome_classes:
        return with_target(dataset.model, dataset.frame, binding, binding.target, {setting_key: value})
    if kind == "outcome":
        other_classes = {key: label for key, label in binding.outcome_classes.items() if key != setting_key}
        return replace(
            binding, outcome_classes=other_classes if value is None else other_classes | {setting_key: value}
        )
    if kind == "date":
        if value is not None and not is_date_column(dataset.frame[value]):
            raise InputError(f"'{value}' does not hold dates. Write them like 2024-03-31.")
        return replace(binding, date=value)
    if kind == "identifier":
        return replace(binding, identifier=value)
    if kind == "decimal":
        return replace(binding, decimal_separators=binding.decimal_separators | {setting_key: text})
    if kind == "fitted":
        return replace(binding, used_for_fitting=context.form.is_checked(field_name) or None)
    return replace(binding, unreadable_as_missing=context.form.is_checked(field_name))


def _build_class_settings(context: RequestContext, kind: str, field_name: str) -> ClassSettings:
    """Return the review's class settings, with the setting `kind` read from the form field `field_name`."""
    binding, model, form = _get_class_binding(context), context.model, context.form
    if kind == "positive":
        binding = replace_positive_class(model, binding, form.get_text(field_name))
    elif kind == "adverse":
        binding = replace_adverse_class(model, binding, form.get_text(field_name))
    elif has_probabilities(model):
        percent = form.require_number(field_name, "Threshold (%)", allowed=OPEN_PERCENTAGE)
        binding = replace(binding, threshold=percent / 100, is_threshold_proposed=False)
    else:
        binding = replace(
            binding, threshold=form.parse_number(field_name, "Threshold"), is_threshold_proposed=False
        )
    if model.is_classifier and not 0 < (binding.threshold or 0) < 1:
        raise InputError("The threshold must be a probability above 0 and below 1.")
    return ClassSettings.from_binding(binding)


@registry.register_field_hook("binding.")
def update_binding(context: RequestContext, name: str) -> None:
    field_name, kind = f"binding.{name}", name.removeprefix("inline.").removeprefix("header.")
    try:
        if kind in ("positive", "adverse", "threshold"):
            settings = _build_class_settings(context, kind, field_name)
            if settings != context.review.settings.classes:
                context.write_settings(context.service.update_class_settings, settings)
            return
        dataset = context.service.datasets.load_dataset(context.review, context.view.dataset)
        if (binding := _build_updated_binding(context, dataset, name, field_name)) != dataset.binding:
            context.write_binding(binding)
    finally:
        context.form.set_value(field_name, None)

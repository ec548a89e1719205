"""Prompts for a table's outcome column and the classes of its values, when they cannot be inferred."""

from typing import Any

from dash import html
from msgspec.structs import replace

from app.dashboard.components.dialog import close_dialog, open_dialog
from app.dashboard.components.inputs import build_dropdown
from app.dashboard.components.widgets import build_button, build_command_attributes, build_note, build_row
from app.dashboard.datasets.sampling_question import describe_sampling_columns, render_sampling_question
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.binding_inference import (
    list_binary_mappings,
    list_target_values,
    with_target,
)
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.inheritance import inherit_outcome
from ebm_engine.evaluation.datasets.outcome_choice import describe_outcome_question

registry = Registry()

_MAX_VALUE_DROPDOWNS = 12


def _load_dataset(context: RequestContext, dataset_id: str | None) -> Dataset:
    return context.service.datasets.load_dataset(context.review, dataset_id)


def _get_training_id(context: RequestContext) -> str:
    """Return the id of the dataset that a refit learns from."""
    return (context.review.training_dataset or context.review.get_dataset(None)).id


def describe_outcome_source(binding: Binding) -> str:
    return f"Outcomes are from the column '{binding.target}'. {describe_sampling_columns(binding)}".strip()


def render_outcome_source(context: RequestContext) -> Any:
    """Render the name of the outcome column, for display beside metrics."""
    binding = context.lookups.binding
    return build_note(describe_outcome_source(binding)) if binding and context.lookups.has_outcomes else None


def _render_question(title: str, *children: Any) -> html.Div:
    return html.Div([html.B(title), *children], className="summary stack", role="alert")


def render_outcome_question(context: RequestContext, dataset_id: str | None = None) -> html.Div | None:
    """Render a prompt for the outcome column of the dataset `dataset_id`, or for the class of each outcome value.

    The default is the displayed dataset. The prompt has a button for each likely answer. Return None if there is no
    such dataset or nothing to ask.
    """
    dataset = context.review.find_dataset(dataset_id) if dataset_id else context.lookups.dataset
    if dataset is None:
        return None
    binding = dataset.binding
    if not (question := describe_outcome_question(context.review.original, binding)):
        return render_sampling_question(context, dataset.id)
    open_dialog_action = build_command_attributes(
        open_dialog, name="training_outcome" if dataset_id else "table"
    )
    is_in_dialog = context.view.dialog in ("table", "training_outcome")
    answers: list[html.Button | None]
    if binding.target is None:
        answers = [
            build_button(name, build_command_attributes(choose_outcome, dataset_id=dataset.id, target=name))
            for name in binding.target_candidates
        ]
        answers.append(
            build_button("Another column…", open_dialog_action, "borderless") if not is_in_dialog else None
        )
        if dataset.role != "training":
            answers.append(
                build_button(
                    "It has no outcome",
                    build_command_attributes(choose_outcome, dataset_id=dataset.id, target=None),
                    "borderless",
                )
            )
        return _render_question(
            f"Which column of {binding.table_name or 'the table'} holds the outcome?",
            html.P("The model names none of them, and its predictions do not single one out."),
            build_row(*answers, css_class="wrap"),
        )
    # Loading a stored table is slow, so its values are listed only once it is loaded.
    is_loaded = (
        is_in_dialog or context.service.datasets.find_score_cache(context.review, dataset.id) is not None
    )
    values = list_target_values(_load_dataset(context, dataset.id).frame, binding.target) if is_loaded else []
    answers = [
        build_button(
            ", ".join(
                f"'{value}' is {context.model.format_class(label)}" for value, label in mapping.items()
            ),
            build_command_attributes(
                choose_outcome, dataset_id=dataset.id, target=binding.target, mapping=mapping
            ),
        )
        for mapping in list_binary_mappings(values, context.model.class_names)
    ]
    answers.append(
        None
        if is_in_dialog
        else build_button("Set them…", open_dialog_action, "borderless" if answers else "primary")
    )
    return _render_question(
        f"What do the values of '{binding.target}' mean?",
        html.P(question),
        build_row(*answers, css_class="wrap"),
    )


def render_outcome_reminder(context: RequestContext) -> Any:
    """Render the unresolved outcome question in a compact form for the side panel."""
    binding = context.lookups.binding
    question = describe_outcome_question(context.model, binding) if binding else None
    score_cache = context.lookups.find_score_cache()
    if not question and score_cache and score_cache.table.sampling_question:
        question = score_cache.table.sampling_question.message
    choose_button = build_button("Choose…", build_command_attributes(open_dialog, name="table"), "link")
    return html.P([f"{question} ", choose_button], className="summary") if question else None


@registry.register_command("choose_outcome")
def choose_outcome(
    context: RequestContext, dataset_id: str, target: str | None, mapping: dict[str, str] | None = None
) -> None:
    dataset = _load_dataset(context, dataset_id)
    binding = with_target(dataset.model, dataset.frame, dataset.binding, target, mapping)
    # The answer also settles the same question for the other datasets that have this column.
    other_bindings = {
        other.id: inherit_outcome(dataset.model, score_cache.table.frame, other.binding, [binding])
        for other in context.review.datasets
        if (score_cache := context.service.datasets.find_score_cache(context.review, other.id))
    }
    context.write_bindings(other_bindings | {dataset_id: binding})
    is_for_training = (
        context.review.get_dataset(dataset_id).role == "training" and context.view.dialog is None
    )
    if is_for_training or context.view.dialog == "training_outcome":
        context.view.dialog = None if binding.has_outcomes else "training_outcome"


def render_training_outcome(context: RequestContext) -> Any:
    """Render the name of the outcome column that a refit uses, or a prompt if the outcomes are unresolved."""
    if not context.review.datasets:
        return None
    dataset_id = _get_training_id(context)
    if (question := render_outcome_question(context, dataset_id)) is not None:
        return question
    binding = context.review.get_dataset(dataset_id).binding
    open_dialog_action = build_command_attributes(open_dialog, name="training_outcome")
    text = f"{describe_outcome_source(binding)} " if binding.target else "It has no outcome column. "
    return build_note([text, build_button("Change", open_dialog_action, "link")])


@registry.register_dialog("training_outcome", "The outcome in the training table", size=560)
def render_training_outcome_dialog(context: RequestContext) -> list[Any]:
    dataset = _load_dataset(context, _get_training_id(context))
    binding, columns = dataset.binding, {name: name for name in dataset.frame.columns}
    classes = {name: context.model.format_class(name) for name in dataset.model.class_names}
    values = list_target_values(dataset.frame, binding.target) if binding.target and classes else []
    value_dropdowns = [
        build_dropdown(
            context,
            f"dialog.class.{value}",
            f"'{value}' means",
            classes | {"": "no outcome"},
            binding.outcome_classes.get(value, ""),
        )
        for value in values[: max(_MAX_VALUE_DROPDOWNS, len(classes))]
    ]
    return [
        render_outcome_question(context, _get_training_id(context)),
        build_dropdown(context, "training_target", "Outcome column", columns, binding.target),
        html.Div(value_dropdowns, className="form wide") if values else None,
        build_row(build_button("Done", build_command_attributes(save_training_outcome), "primary align-end")),
    ]


@registry.register_field_hook("training_target")
def choose_training_target(context: RequestContext, _field_suffix: str) -> None:
    target = context.form.get_text("training_target")
    context.form.set_value("training_target", None)
    context.form.clear_fields("dialog.class.")
    choose_outcome(context, _get_training_id(context), target)
    context.view.dialog = render_training_outcome_dialog.name


@registry.register_command("save_training_outcome")
def save_training_outcome(context: RequestContext) -> None:
    dataset_id, selected_classes = _get_training_id(context), context.form.get_texts("dialog.class.")
    if selected_classes:
        binding = context.review.get_dataset(dataset_id).binding
        mapping = {
            value: label for value, label in (binding.outcome_classes | selected_classes).items() if label
        }
        context.write_binding(replace(binding, outcome_classes=mapping), dataset_id)
    close_dialog(context)

"""The dialog that names the outcome, its classes and the cases."""

from typing import Any

from dash import html
from msgspec.structs import replace

from app.dashboard.components.dialog import close_dialog, open_dialog
from app.dashboard.components.inputs import build_dropdown, build_text_input, get_selected_option
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_data_attributes,
    build_note,
    build_row,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.editing import NameOutcome
from ebm_engine.evaluation.datasets.outcome_choice import find_adverse_class
from ebm_engine.model.descriptions import get_event_class, has_unnamed_outcome, infer_model_adverse_index

registry = Registry()


def build_prediction_button(context: RequestContext) -> html.Button:
    """Build the header button that states what is predicted and opens the dialog for naming the outcome."""
    label = f"Predicts {context.lookups.prediction_name}"
    return build_button(
        # The header is too narrow for the full description of a multiclass prediction.
        html.Span(label.replace("the probability of ", "", 1) if context.model.n_outputs > 1 else label),
        build_command_attributes(open_dialog, name=render_outcome_names_dialog.name),
        "link prediction" + " unnamed" * has_unnamed_outcome(context.model),
        title=f"{label}. Click to name the outcome and the cases.",
    )


def _describe_class(context: RequestContext, label: str) -> str:
    """Describe the class `label` with the value that stands for it in the displayed dataset."""
    binding = context.lookups.binding
    values = [value for value, name in binding.outcome_classes.items() if name == label] if binding else []
    if not (binding and values):
        return f"Class {label}"
    return f"{binding.target} = {values[0]}" + f" (class {label})" * (values[0] != label)


@registry.register_dialog("outcome_names", "What does the model predict?", size=520)
def render_outcome_names_dialog(context: RequestContext) -> list[Any]:
    model, names = context.model, context.model.outcome_names
    submit_attributes = build_data_attributes(enter=save_outcome_names.name)
    is_binary = len(model.class_names) == 2
    example = "death" if is_binary else "diagnosis" if model.is_classifier else "length of stay"
    outcome_input = build_text_input(
        context,
        "dialog.outcome",
        "The outcome",
        names.outcome,
        placeholder=f"such as {example}",
        flex=1,
        **submit_attributes,
        **build_data_attributes(autofocus=""),
    )
    classes = {label: _describe_class(context, label) for label in model.class_names}
    class_inputs = [
        build_text_input(
            context,
            f"dialog.class.{label}",
            f"Name for {description}",
            names.find_class_name(label) or "",
            **submit_attributes,
        )
        for label, description in classes.items()
    ]
    return [
        build_note("These words are used on every screen and in the report. No prediction changes."),
        build_row(
            outcome_input,
            build_dropdown(
                context, "dialog.event", "It happens when", classes, get_event_class(model), flex=1
            )
            if is_binary
            else None,
        ),
        html.Div(class_inputs, className="form halves"),
        build_text_input(
            context,
            "dialog.cases",
            "The cases are called",
            names.cases,
            placeholder="such as patients, applicants or policies",
            **submit_attributes,
        ),
        build_row(build_button("Save", build_command_attributes(save_outcome_names), "primary align-end")),
    ]


def _build_edit(context: RequestContext) -> NameOutcome:
    model, names = context.model, context.model.outcome_names

    def read_name(field: str, default: str | None) -> str:
        return " ".join(context.form.get_text(f"dialog.{field}", default or "").split())

    outcome, event_class = read_name("outcome", names.outcome), ""
    if outcome and len(model.class_names) == 2:
        event_class = get_selected_option(
            context, "dialog.event", [get_event_class(model), *model.class_names]
        )
    classes = tuple(
        (label, name)
        for label in model.class_names
        if (name := read_name(f"class.{label}", names.find_class_name(label)))
    )
    return NameOutcome(
        outcome=outcome, event_class=event_class, classes=classes, cases=read_name("cases", names.cases)
    )


def _update_adverse_class(context: RequestContext) -> None:
    """Store the harmful class that the names imply, unless one is chosen. The scanner reads the unnamed original."""
    model, settings = context.model, context.review.class_settings
    if len(model.class_names) != 2 or (index := infer_model_adverse_index(model)) is None:
        return
    adverse_class = model.class_names[index]
    current_class = find_adverse_class(context.review.original, context.review.class_binding)
    if settings.adverse_class is None and adverse_class != current_class:
        settings = replace(settings, adverse_class=adverse_class)
        # A request id can be recorded only once, and the edit has it.
        actor = context.actor._replace(request=None)
        context.write_review(lambda review, _: context.service.update_class_settings(review, settings, actor))


@registry.register_command("save_outcome_names")
def save_outcome_names(context: RequestContext) -> None:
    proposal = context.service.preview_edits(context.review, [_build_edit(context)])
    if not proposal.is_empty:
        context.write_review(context.service.apply_proposal, proposal, "")
        _update_adverse_class(context)
    close_dialog(context)

"""Prompts and inputs for a table's weight, exposure, offset and group columns."""

from typing import Any

from dash import html
from msgspec.structs import replace

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.inputs import build_dropdown
from app.dashboard.components.widgets import build_button, build_command_attributes, build_note, build_row
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.editing import DeclareOffset
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.sampling_inference import is_offset_bound, is_question_open
from ebm_engine.evaluation.datasets.sampling_question import (
    SamplingRole,
    answer_sampling_question,
)
from ebm_engine.parsing.headers import build_header_matcher

registry = Registry()

# A column option is its name after this prefix, so that no column can be mistaken for `_NONE_OPTION`.
_COLUMN_PREFIX, _NONE_OPTION = "column:", "none"
_ROLE_EXPLANATIONS = {
    "weight": "A weight says how many cases a row stands for.",
    "exposure": "An exposure is the time or amount at risk, such as years insured.",
    "offset": "An offset is added to each row's score.",
    "group": "Rows of one group, such as one patient's visits, widen the intervals.",
}
_DECLINE_LABELS = {
    "weight": "Every row counts once",
    "exposure": "It has no exposure",
    "offset": "It has no offset",
}


def _load_dataset(context: RequestContext, dataset_id: str) -> Dataset:
    if (score_cache := context.service.datasets.load_score_cache(context.review, dataset_id)) is None:
        raise InputError("This review has no such table.")
    return score_cache.table


def _render_prompt(title: str, text: str, buttons: list[Any]) -> html.Div:
    children = [html.B(title), html.P(text), build_row(*buttons, css_class="wrap")]
    return html.Div(children, className="summary stack", role="alert")


def _build_answer_button(
    label: str, dataset_id: str, role: SamplingRole, column: str | None, style: str = ""
) -> html.Button:
    attributes = build_command_attributes(
        choose_sampling_column, dataset_id=dataset_id, role=role, column=column
    )
    return build_button(label, attributes, style)


def _render_undeclared_offset(context: RequestContext, dataset_id: str, binding: Binding) -> html.Div | None:
    """Render a prompt if `binding` has an exposure or offset that the model's exports would not require."""
    if context.model.needs_init_score or not is_offset_bound(binding):
        return None
    role: SamplingRole = "offset" if binding.exposure is None else "exposure"
    column = getattr(binding, role)
    return _render_prompt(
        f"Does the model need the {role} in '{column}'?",
        f"The predictions here use it, but the model does not record an {role}, so its exports would leave it out.",
        [
            _build_answer_button("Yes, record it", dataset_id, role, column, "primary"),
            _build_answer_button("No, stop using it", dataset_id, role, None),
        ],
    )


def render_sampling_question(context: RequestContext, dataset_id: str | None = None) -> html.Div | None:
    """Render a prompt for the weight, exposure or offset column of a dataset, by default the displayed one.

    The prompt has a button for each likely answer. Return None if there is nothing to ask, or if the table is not
    parsed yet.
    """
    displayed_id = context.lookups.dataset.id if context.lookups.dataset else None
    dataset_id = dataset_id or displayed_id
    if dataset_id is None or not (
        cache := context.service.datasets.find_score_cache(context.review, dataset_id)
    ):
        return None
    binding = cache.table.binding
    if (question := cache.table.sampling_question) is None:
        return _render_undeclared_offset(context, dataset_id, binding)
    buttons = [
        _build_answer_button(column + f" (as an {role})" * (role != question.role), dataset_id, role, column)
        for role, column in question.candidates
    ]
    if dataset_id == displayed_id and context.view.dialog != "table":
        buttons.append(
            build_button("Another column…", build_command_attributes(open_dialog, name="table"), "borderless")
        )
    buttons.append(
        _build_answer_button(_DECLINE_LABELS[question.role], dataset_id, question.role, None, "borderless")
    )
    return _render_prompt(
        f"Which column of {binding.table_name or 'the table'} holds the {question.role}?",
        f"{question.reason} {_ROLE_EXPLANATIONS[question.role]} Nothing is measured or fitted until you choose.",
        buttons,
    )


def describe_sampling_columns(binding: Binding) -> str:
    """Describe the weight, exposure and offset columns of `binding`, or return "" if it has none."""
    sentences = [
        (binding.weight, f"Rows are weighted by '{binding.weight}'."),
        (binding.exposure, f"The exposure is '{binding.exposure}'."),
        (binding.offset, f"The offset is '{binding.offset}'."),
    ]
    return " ".join(sentence for column, sentence in sentences if column is not None)


def render_sampling_inputs(context: RequestContext, dataset: Dataset) -> list[Any]:
    """Render a dropdown for each of the weight, exposure, offset and group columns that the model can use."""
    model, binding = dataset.model, dataset.binding
    roles = [
        "weight",
        *["exposure"] * model.link_function.is_log,
        *["offset"] * (model.n_outputs == 1),
        "group",
    ]
    options = {_NONE_OPTION: "None"} | {
        _COLUMN_PREFIX + name: name for name in dataset.frame.columns if name != binding.target
    }
    pending_role = dataset.sampling_question.role if dataset.sampling_question else None
    dropdowns = []
    for role in roles:
        column = getattr(binding, role)
        value = None if role == pending_role else _NONE_OPTION if column is None else _COLUMN_PREFIX + column
        dropdowns.append(
            build_dropdown(
                context, f"sampling.{role}", role.capitalize(), options, value, placeholder="Choose…", flex=1
            )
        )
    return [build_row(*dropdowns), build_note(" ".join(_ROLE_EXPLANATIONS[role] for role in roles))]


@registry.register_field_hook("sampling.")
def update_sampling_column(context: RequestContext, role: str) -> None:
    option = context.form.get_text(f"sampling.{role}")
    context.form.set_value(f"sampling.{role}", None)
    column = option.removeprefix(_COLUMN_PREFIX) if option.startswith(_COLUMN_PREFIX) else None
    if (displayed := context.lookups.dataset) is None:
        raise InputError("This review has no such table.")
    if role == "group":
        context.write_binding(replace(displayed.binding, group=column))
    # "None" in the unused one of the exposure and offset dropdowns must not clear the other.
    elif (
        column is not None
        or getattr(displayed.binding, role, None)
        or is_question_open(displayed.binding, role)
    ):
        choose_sampling_column(context, displayed.id, role, column)


def _answer_other_datasets(
    context: RequestContext, dataset_id: str, role: SamplingRole, column: str | None
) -> dict[str, Binding]:
    """Return the new binding, by dataset id, of each other dataset to which an answer for `dataset_id` applies.

    A column applies to a dataset that has it and has not answered. "None" applies to a dataset with the same columns
    and the same pending question, such as another site of the same file.
    """
    answered, bindings = _load_dataset(context, dataset_id), {}
    for other in context.review.datasets:
        if other.id == dataset_id or not is_question_open(other.binding, role):
            continue
        try:
            dataset = _load_dataset(context, other.id)
            if column is None:
                is_applicable = (
                    dataset.sampling_question is not None
                    and dataset.sampling_question.role == role
                    and dataset.frame.columns.equals(answered.frame.columns)
                )
            else:
                is_applicable = build_header_matcher(dataset.frame.columns)(column) is not None
            if is_applicable:
                bindings[other.id] = answer_sampling_question(
                    dataset.model, dataset.frame, other.binding, role, column
                )
        except InputError:
            # An unreadable dataset, or one whose column is unusable, keeps its own question.
            continue
    return bindings


def _build_declaration(context: RequestContext, bindings: dict[str, Binding]) -> DeclareOffset | None:
    """Build the edit that makes the model record the offset that its datasets use once `bindings` are stored.

    Return None if the model already agrees with them, or if its own file records an offset that no exposure refines.
    """
    model, original = context.model, context.review.original
    others = [dataset.binding for dataset in context.review.datasets if dataset.id not in bindings]
    with_offset = [binding for binding in (*bindings.values(), *others) if is_offset_bound(binding)]
    exposure_names = [binding.exposure or "" for binding in with_offset]
    if original.exposure_name or (model.needs_init_score and model.exposure_name in exposure_names):
        return None
    edit = DeclareOffset(
        exposure_name=next(iter(exposure_names), ""),
        is_required=bool(with_offset) or original.needs_init_score,
    )
    return (
        None
        if (edit.is_required, edit.exposure_name) == (model.needs_init_score, model.exposure_name)
        else edit
    )


@registry.register_command("choose_sampling_column")
def choose_sampling_column(context: RequestContext, dataset_id: str, role: Any, column: str | None) -> None:
    """Store `column` as the `role` of the dataset `dataset_id`, and record a new exposure or offset in the model."""
    if role not in _DECLINE_LABELS:
        raise InputError(f"A column cannot have the role {role!r}.")
    dataset = _load_dataset(context, dataset_id)
    binding = answer_sampling_question(dataset.model, dataset.frame, dataset.binding, role, column)
    bindings = {dataset_id: binding} | _answer_other_datasets(context, dataset_id, role, column)
    # Only the last write has the command's request id, so a repeated command completes an interrupted one.
    if role != "weight" and (edit := _build_declaration(context, bindings)):
        actor = context.actor._replace(request=None)
        proposal = context.service.preview_edits(context.review, [edit])
        context.write_review(lambda review, _: context.service.apply_proposal(review, proposal, "", actor))
        context.show_notice(
            "Your answer is recorded in the model's history, so that every export follows it."
        )
    context.write_bindings(bindings)

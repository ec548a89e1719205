"""Confirmations for the actions that delete the stored copy of a table."""

from typing import Any

from dash import html

from app.dashboard.components.dialog import close_dialog, open_dialog
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_data_attributes,
    build_row,
    build_upload_button,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.review import ReviewDataset, dataset_changes
from ebm_engine.errors import InputError

registry = Registry()


def _get_subject_dataset(context: RequestContext) -> ReviewDataset:
    return context.review.get_dataset(context.form.get_text("dialog.subject") or context.view.dataset)


def _render_deletion_warning(dataset: ReviewDataset, consequence: str) -> list[Any]:
    return [
        html.P(["This deletes the review's copy of ", html.B(dataset.name), f". {consequence}"]),
        html.P("To get it back you need its file. Rows that were split off here have no file of their own."),
    ]


def _build_keep_button(action: dict[str, Any]) -> html.Button:
    return build_button("Keep it", action | build_data_attributes(autofocus=""), "align-end")


def _render_detach_prompt(dataset: ReviewDataset, consequence: str, keep_action: dict[str, Any]) -> list[Any]:
    detach_action = build_command_attributes(detach_table, dataset_id=dataset.id)
    return [
        *_render_deletion_warning(dataset, consequence),
        build_row(_build_keep_button(keep_action), build_button("Detach", detach_action, "danger")),
    ]


@registry.register_dialog("detach_table", "Detach the dataset?")
def render_detach_confirmation(context: RequestContext) -> list[Any]:
    consequence = "Its column settings and mappings go with it. Edits, notes and the threshold stay."
    keep_action = build_command_attributes(open_dialog, name="table")
    return _render_detach_prompt(_get_subject_dataset(context), consequence, keep_action)


@registry.register_dialog("detach_training_table", "Detach the training table?")
def render_training_detach_confirmation(context: RequestContext) -> list[Any]:
    if (dataset := context.review.training_dataset) is None:
        raise InputError("This table has already been detached.")
    consequence = "Refit and the challengers will no longer learn from it. Edits stay."
    return _render_detach_prompt(dataset, consequence, build_command_attributes(close_dialog))


@registry.register_command("detach_table")
def detach_table(context: RequestContext, dataset_id: str) -> None:
    name = context.review.get_dataset(dataset_id).name
    context.write_datasets(dataset_changes.remove_dataset, dataset_id)
    returns_to_list = context.view.dialog == render_detach_confirmation.name and context.review.datasets
    context.view.dialog = "table" if returns_to_list else None
    context.show_notice(f"{name} is detached.")


@registry.register_dialog("replace_table", "Replace the table?")
def render_replace_confirmation(context: RequestContext) -> list[Any]:
    dataset = _get_subject_dataset(context)
    consequence = (
        "Its settings, unit conversions and missing codes carry over wherever the new table has the column."
    )
    url = f"reviews/{context.review.id}/datasets/{dataset.id}"
    actions = build_row(
        _build_keep_button(build_command_attributes(open_dialog, name="table")),
        build_upload_button("Choose the new table", url, "button danger"),
    )
    return [
        *_render_deletion_warning(dataset, consequence),
        html.Div(actions, **build_data_attributes(drop=url)),
    ]

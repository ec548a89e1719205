"""The Datasets dialog: the list of a review's datasets, and the settings and match report of the displayed one."""

from typing import Any

import msgspec
from dash import html

from app.dashboard.components.dialog import close_dialog, open_dialog
from app.dashboard.components.inputs import build_dropdown, build_setting_input, get_selected_option
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_note,
    build_row,
    build_table,
    build_upload_button,
)
from app.dashboard.datasets.binding import render_binding_inputs, render_class_settings
from app.dashboard.datasets.match_report import list_serious_problems, render_match_report
from app.dashboard.datasets.outcome_question import render_outcome_question
from app.dashboard.datasets.selection import get_upload_url, select_dataset
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.review import DatasetRole, ReviewDataset, dataset_changes
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.outcome_choice import describe_outcome_question
from ebm_engine.evaluation.datasets.splitting import find_site_columns, split_rows
from ebm_engine.formatting import format_count, format_list

registry = Registry()

_ROLE_LABELS = {"training": "Training", "validation": "Validation", "monitoring": "Monitoring"}


def _render_dataset_row(context: RequestContext, dataset: ReviewDataset) -> list[Any]:
    name_button = build_button(
        dataset.name,
        build_command_attributes(select_dataset, dataset_id=dataset.id),
        "link",
        pressed=dataset.id == context.view.dataset,
    )
    try:
        table = context.service.datasets.load_dataset(context.review, dataset.id)
    except InputError:
        return [name_button, _ROLE_LABELS[dataset.role], "", "Cannot be read"]
    has_question = bool(table.sampling_question or describe_outcome_question(table.model, table.binding))
    problem_count = len(list_serious_problems(table, context.model)) + has_question
    problems = html.Span(f"{problem_count} to check", className="badge warning") if problem_count else "None"
    return [name_button, _ROLE_LABELS[dataset.role], f"{len(table):,}", problems]


def _render_dataset_list(context: RequestContext) -> Any:
    if len(context.review.datasets) < 2:
        return None
    rows = [_render_dataset_row(context, dataset) for dataset in context.review.datasets]
    return build_table(["Dataset", "Role", "Cases", "Problems"], rows, "dataset-list")


def _render_dataset_header(context: RequestContext, dataset: ReviewDataset) -> html.Div:
    return build_row(
        build_setting_input(context, "dataset.name", "Name", dataset.name, flex=1),
        build_dropdown(context, "dataset.role", "Role", _ROLE_LABELS, dataset.role, w=130),
        *(
            build_button(label, build_command_attributes(open_dialog, name=name, subject=dataset.id))
            for label, name in (
                ("Split…", "split_table"),
                ("Replace…", "replace_table"),
                ("Detach…", "detach_table"),
            )
        ),
        css_class="bottom",
    )


def _list_site_columns(dataset: Dataset) -> list[str]:
    return find_site_columns(dataset.frame, dataset.binding.bound_columns)


def _render_split_offer(context: RequestContext, dataset: Dataset) -> Any:
    """Render the offer to split `dataset` if it has a site column and is not the result or the source of a split."""
    is_split = any(
        dataset.binding.table_hash in other.binding.source_hashes for other in context.review.datasets
    )
    columns = context.review.function_cache(_list_site_columns, dataset)
    if not columns or is_split or dataset.binding.source_hashes:
        return None
    action = build_command_attributes(split_table, column=columns[0])
    return build_row(
        html.Span(
            f"The column '{columns[0]}' seems to name several sites. Split the table to compare them.",
            className="grow",
        ),
        build_button(f"Split by {columns[0]}", action, "primary"),
        css_class="summary",
    )


def _render_displayed_dataset(context: RequestContext, displayed: ReviewDataset) -> list[Any]:
    try:
        dataset = context.service.datasets.load_dataset(context.review, displayed.id)
    except InputError as error:
        return [_render_dataset_header(context, displayed), html.P(str(error), className="error-message")]
    size = f"{format_count(len(dataset), 'row')}, {format_count(dataset.frame.shape[1], 'column')}"
    file_name = displayed.stored_binding.table_name
    return [
        _render_dataset_header(context, displayed),
        build_note(size if file_name == displayed.name else f"{size}, from {file_name}"),
        _render_split_offer(context, dataset),
        render_outcome_question(context),
        *render_match_report(context, dataset),
        html.H3("Columns"),
        *render_binding_inputs(context, dataset),
    ]


@registry.register_dialog("table", "Datasets", size=860)
def render_table_dialog(context: RequestContext) -> list[Any]:
    displayed = context.lookups.dataset
    return [
        _render_dataset_list(context),
        *(
            _render_displayed_dataset(context, displayed)
            if displayed
            else [build_note("This review has no dataset yet. Add one to see whom each edit affects.")]
        ),
        *render_class_settings(context),
        build_row(
            build_upload_button("Add datasets…", get_upload_url(context)),
            build_button("Done", build_command_attributes(close_dialog), "primary align-end"),
            css_class="dialog-footer",
        ),
    ]


@registry.register_field_hook("dataset.")
def update_dataset(context: RequestContext, name: str) -> None:
    """Store the field "dataset.name" or "dataset.role" for the displayed dataset."""
    text = context.form.get_text(f"dataset.{name}")
    context.form.set_value(f"dataset.{name}", None)
    dataset, previous_training = (
        context.review.get_dataset(context.view.dataset),
        context.review.training_dataset,
    )
    if name == "name" and text != dataset.name:
        context.write_datasets(dataset_changes.rename_dataset, dataset.id, text)
    elif name == "role" and text != dataset.role:
        context.write_datasets(
            dataset_changes.set_dataset_role, dataset.id, msgspec.convert(text, DatasetRole)
        )
        if text == "training" and previous_training:
            context.show_notice(
                f"A review has one training dataset, so '{previous_training.name}' is now for validation."
            )


@registry.register_dialog("split_table", "Split into several datasets", size=520)
def render_split_dialog(context: RequestContext) -> list[Any]:
    dataset = context.service.datasets.load_dataset(context.review, context.view.dataset)
    columns = {name: name for name in (*_list_site_columns(dataset), *dataset.frame.columns)}
    column = get_selected_option(context, "dialog.split", columns)
    try:
        labels, reason = split_rows(dataset.frame, column), None
        preview = build_note(f"This gives {format_count(len(labels), 'dataset')}: {format_list(labels)}.")
    except InputError as error:
        preview, reason = build_note(str(error)), str(error)
    return [
        html.P("Each value of the column becomes a dataset, with this table's settings. No row is lost."),
        build_dropdown(context, "dialog.split", "Column", columns, next(iter(columns))),
        preview,
        build_row(
            build_button(
                "Cancel", build_command_attributes(open_dialog, name=render_table_dialog.name), "align-end"
            ),
            build_button(
                "Split",
                build_command_attributes(split_table, column=column),
                "primary",
                disabled_reason=reason,
            ),
        ),
    ]


@registry.register_command("split_table")
def split_table(context: RequestContext, column: str) -> None:
    source = context.review.get_dataset(context.view.dataset)
    dataset_ids = context.write_datasets(dataset_changes.split_by_column, source.id, column)
    context.view.dataset, context.view.dialog = dataset_ids[0], render_table_dialog.name
    context.show_notice(f"{source.name} is split into {len(dataset_ids)} datasets.")


@registry.register_command("attached")
def handle_table_upload(context: RequestContext, dataset_id: str | None = None, message: str = "") -> None:
    """Display the dataset `dataset_id` in the Datasets dialog, after an upload route has stored or changed it."""
    context.session.adopt_upload_revision()
    context.view.dataset, context.view.dialog = dataset_id or context.view.dataset, render_table_dialog.name
    if message:
        context.show_notice(message)

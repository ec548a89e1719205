"""The choice of the dataset that a browser tab displays, and its controls in the header."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dash import html

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.inputs import build_dropdown
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_data_attributes,
    build_upload_button,
)
from app.dashboard.datasets.match_report import list_serious_problems
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.evaluation.datasets.outcome_choice import describe_outcome_question
from ebm_engine.formatting import format_count
from ebm_engine.model.descriptions import format_case_count

registry = Registry()

#: The prefixes of the fields that refer to the rows or values of one table.
_ROW_FIELD_PREFIXES = ("case", "rows.", "page.cases", "dialog.split")


def get_upload_url(context: RequestContext) -> str:
    """Return the URL that adds the uploaded files to the review as datasets."""
    return f"reviews/{context.review.id}/table"


def synchronize_displayed_dataset(context: RequestContext) -> None:
    """Record the displayed dataset in the view, and clear the row-specific fields if its table has changed."""
    view = context.view
    dataset = context.review.find_dataset(view.dataset) or context.review.default_dataset
    table_hash = dataset.binding.table_hash if dataset else ""
    if view.table_hash and view.table_hash != table_hash:
        for prefix in _ROW_FIELD_PREFIXES:
            context.form.clear_fields(prefix)
    view.dataset, view.table_hash = dataset.id if dataset else None, table_hash


@registry.register_command_wrapper
@contextmanager
def track_displayed_dataset(
    context: RequestContext, _command_name: str, _arguments: dict[str, Any]
) -> Iterator[None]:
    """Synchronize the view after every command, since another user may have replaced or removed its dataset."""
    try:
        yield
    finally:
        if context.view.review is not None:
            synchronize_displayed_dataset(context)


@registry.register_command("select_dataset")
def select_dataset(context: RequestContext, dataset_id: str) -> None:
    context.view.dataset = context.review.get_dataset(dataset_id).id
    context.invalidate_cache()


@registry.register_field_hook("displayed_dataset")
def select_dataset_from_header(context: RequestContext, _field_suffix: str) -> None:
    dataset_id = context.form.get_text("displayed_dataset")
    context.form.set_value("displayed_dataset", None)
    select_dataset(context, dataset_id)


def _build_dialog_button(context: RequestContext) -> html.Button:
    """Build the button that opens the Datasets dialog, flagged if the displayed dataset has a problem."""
    action, binding = build_command_attributes(open_dialog, name="table"), context.lookups.binding
    if binding is None:
        return build_button(
            "Settings", action, "borderless", key="t", title="The threshold and the positive class"
        )
    if question := describe_outcome_question(context.model, binding):
        return build_button("Outcome?", action, "flagged", key="t", title=question)
    score_cache = context.lookups.find_score_cache()
    problem_count = len(list_serious_problems(score_cache.table, context.model)) if score_cache else 0
    label = format_case_count(context.model, len(score_cache.table)) if score_cache else "Table"
    hint = (
        f"{format_count(problem_count, 'thing')} to check in how the table matches the model"
        if problem_count
        else "The datasets and how they are read"
    )
    return build_button(label, action, "borderless" + " flagged" * bool(problem_count), key="t", title=hint)


@registry.register_panel("table-chip")
def render_dataset_controls(context: RequestContext) -> html.Div:
    """Render the header's controls that add a table, select a dataset and open the Datasets dialog."""
    url, displayed = get_upload_url(context), context.lookups.dataset
    names = {dataset.id: dataset.name for dataset in context.review.datasets}
    controls: list[Any] = [_build_dialog_button(context)]
    if displayed is None:
        controls.insert(0, build_upload_button("Attach table", url, "button borderless"))
    elif len(names) > 1:
        dropdown = build_dropdown(context, "displayed_dataset", "Dataset", names, displayed.id, False, w=170)
        dropdown.comboboxProps |= {"width": 260, "position": "bottom-start"}
        controls.insert(0, dropdown)
    # The confirmation of a replacement has its own drop target.
    drop_target = {} if context.view.dialog == "replace_table" else build_data_attributes(drop=url)
    return html.Div(controls, className="row dataset-controls", **drop_target)

"""The Cases tab: the searchable list of a dataset's rows, beside the card of the selected row."""

from math import isnan
from typing import Any

import numpy as np
from dash import html

from app.dashboard.cases import listing
from app.dashboard.components.inputs import (
    build_checkbox,
    build_class_dropdown,
    build_dropdown,
    build_text_input,
)
from app.dashboard.components.widgets import build_data_attributes, build_data_grid, build_note, build_row
from app.dashboard.datasets.binding import render_column_warning
from app.dashboard.datasets.sampling_question import render_sampling_question
from app.dashboard.evaluation import case_download, row_filter, row_search
from app.dashboard.evaluation.active_subgroup import get_subgroup_rows, set_active_conditions
from app.dashboard.evaluation.impact import get_compared_predictions
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.converted_values import annotate_converted_values
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.explanations.case_search import format_case_identifier
from ebm_engine.evaluation.explanations.case_table import COLUMN_PREFIX, PredictionRow, build_prediction_rows
from ebm_engine.evaluation.performance.formatting import format_prediction, format_prediction_change
from ebm_engine.formatting import format_count, shorten_cell_text
from ebm_engine.model import Model
from ebm_engine.model.exposure import predicts_rate

registry = Registry()


@registry.register_tab("cases", "Cases")
def build_layout() -> list[Any]:
    table_panels = [
        html.Div(id="cases-controls", className="row"),
        html.Div(id="cases-table", className="slow"),
    ]
    what_if_panels = [html.Div(id="what-if"), html.Div(id="what-if-result", role="status")]
    detail_panels = [
        html.Div(id="case-detail", className="slow"),
        html.Section(what_if_panels, className="card what-if slow"),
    ]
    return [html.Div(table_panels, className="cases-list"), html.Div(detail_panels, className="case")]


@registry.register_panel("cases-controls", "cases")
def render_controls(context: RequestContext) -> list[Any] | None:
    if (score_cache := context.lookups.score_cache) is None:
        return [build_class_dropdown(context)]
    search_label = f"Search by {score_cache.table.binding.identifier or 'case number'}"
    sort_options = listing.list_sort_options(context, score_cache.table)
    return [
        build_text_input(
            context,
            row_search.SEARCH_FIELD,
            search_label,
            shows_label=False,
            placeholder=search_label,
            flex="1 1 180px",
            **build_data_attributes(key="/"),
        ),
        *row_filter.build_filter_inputs(context, score_cache),
        html.Span("Sort by", className="note"),
        build_dropdown(context, "sort", "Sort by", sort_options, "row", False, w=170),
        build_checkbox(context, "descending", "descending"),
        build_class_dropdown(context),
    ]


def _format_cells(model: Model, dataset: Dataset, page_row: PredictionRow) -> dict[str, str]:
    """Format the cells of `page_row` by their column's sort key."""
    binding, texts = dataset.binding, annotate_converted_values(dataset, page_row.row, page_row.values)
    cells = {COLUMN_PREFIX + name: shorten_cell_text(text or "") for name, text in texts.items()}
    for feature in model.features:
        key = COLUMN_PREFIX + (binding.columns.get(feature.name) or "")
        if label := feature.labels.get(cells.get(key, "")):
            cells[key] = f"{label} ({cells[key]})"
        elif feature.kind == "continuous" and key in cells:
            cells[key] = cells[key].removesuffix(".0")
    identifier_key = COLUMN_PREFIX + binding.identifier if binding.identifier else "row"
    cells[identifier_key] = format_case_identifier(dataset, page_row.row)
    if isinstance(page_row.outcome, float):
        cells["outcome"] = format_prediction(model, page_row.outcome)
    else:
        # A class is displayed as written in the outcome column, since the header names that column.
        cells["outcome"] = "" if page_row.outcome is None else texts.get(binding.target or "") or ""
    if isnan(page_row.current):
        return cells | dict.fromkeys(("original", "current", "change"), "–")
    return cells | {
        "original": format_prediction(model, page_row.original),
        "current": format_prediction(model, page_row.current),
        "change": format_prediction_change(model, page_row.change),
    }


def _describe_empty_list(context: RequestContext, dataset: Dataset) -> str:
    if not (query := row_search.get_search_text(context)):
        return "No case is in this group."
    if match_count := len(row_search.apply_search(context, dataset, np.arange(len(dataset)))):
        return f"“{query}” matches {format_count(match_count, 'case')}, but none in this group."
    return f"No {dataset.binding.identifier or 'case number'} matches “{query}”."


@registry.register_panel("cases-table", "cases", slow=True)
def render_cases_table(context: RequestContext) -> Any:
    if (score_cache := context.lookups.score_cache) is None:
        return row_filter.render_attach_table_prompt(
            context, "See what the model predicts for each of your cases"
        )
    dataset, page = score_cache.table, listing.get_case_page(context, score_cache)
    if page.selected_row is None:
        return build_note(_describe_empty_list(context, dataset))
    columns, sort_key = listing.list_column_titles(context, dataset), listing.get_sort_key(context, dataset)
    if sort_key in columns:
        columns[sort_key] += " ▼" if context.form.is_checked("descending") else " ▲"
    rows, predictions = {}, get_compared_predictions(context, score_cache)
    for page_row in build_prediction_rows(dataset, *predictions, page.row_indices):
        cells = _format_cells(context.model, dataset, page_row)
        rows[page_row.row] = [cells[key] for key in columns]
    return [
        render_sampling_question(context),
        render_column_warning(context),
        listing.build_date_order_input(context, dataset),
        build_data_grid(columns, rows, open_case.name, sort_cases.name, page.selected_row),
        build_row(
            build_note(_describe_predictions(context, dataset.binding)),
            build_row(
                page.pager_controls, case_download.build_download_button(is_filtered=True), css_class="fixed"
            ),
            css_class="space-between",
        ),
    ]


def _describe_predictions(context: RequestContext, binding: Binding) -> str:
    model = context.model
    if model.is_classifier:
        return f"Predictions are {context.lookups.prediction_name}."
    if binding.exposure is not None:
        return f"Each prediction is the case's rate times its '{binding.exposure}'."
    return (
        "Predictions are rates per unit of exposure."
        if predicts_rate(model) and binding.offset is None
        else ""
    )


@registry.register_command("sort_cases")
def sort_cases(context: RequestContext, column: str) -> None:
    context.form.set_value(
        "descending",
        context.form.get_text("sort", "row") == column and not context.form.is_checked("descending"),
    )
    context.form.set_value("sort", column)
    reset_pagination(context, "")


@registry.register_field_hook("sort")
@registry.register_field_hook("descending")
def reset_pagination(context: RequestContext, _field_suffix: str) -> None:
    context.form.set_value("page.cases", "0")


@registry.register_field_hook(row_search.SEARCH_FIELD)
def select_best_match(context: RequestContext, _field_suffix: str) -> None:
    context.form.clear_fields("page.cases")
    if row_search.get_search_text(context):
        context.form.set_value("case", None)


@registry.register_command("open_case")
def open_case(context: RequestContext, row: int | str) -> None:
    """Select the row with index `row` and turn to its page. Clear the search, filter or subgroup that hides it."""
    score_cache, row_index = context.lookups.score_cache, int(row)
    if score_cache is None or not 0 <= row_index < len(score_cache.table):
        raise InputError(f"The displayed dataset has no case {row_index + 1:,}.")
    context.view.tab = "cases"
    subgroup_rows = get_subgroup_rows(context, score_cache)
    if subgroup_rows is not None and row_index not in subgroup_rows:
        set_active_conditions(context, ())
    filtered_rows = row_filter.select_rows(context, score_cache)
    if filtered_rows is not None and row_index not in filtered_rows:
        context.form.clear_fields("rows.")
    if not len(row_search.apply_search(context, score_cache.table, np.array([row_index]))):
        context.form.clear_fields(row_search.SEARCH_FIELD)
    context.form.set_value("case", str(row_index))
    context.form.clear_fields("page.cases")

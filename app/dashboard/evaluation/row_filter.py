"""The filter that selects the rows for the Cases and Validation tabs."""

from typing import Any

import numpy as np
from dash import html

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.inputs import build_dropdown, get_selected_option
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_note,
    build_upload_button,
)
from app.dashboard.evaluation.active_subgroup import get_subgroup_rows
from app.dashboard.evaluation.impact import get_compared_predictions
from app.dashboard.evaluation.subgroup_builder import render_subgroup_dialog
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.terms import selection
from ebm_engine.evaluation.cohorts.subgroups import compute_selection_mask
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.edit_impact.affected_rows import impact
from ebm_engine.model import IndexArray

registry = Registry()

_IMPACT_FILTER_LABELS = {
    "affected": "Affected by {}",
    "crossed_up": "Raised past the threshold by {}",
    "crossed_down": "Lowered below the threshold by {}",
    "changed_class": "Given another class by {}",
}


def render_attach_table_prompt(context: RequestContext, heading: str) -> html.Div:
    formats = "CSV, Excel, Parquet, SPSS, Stata or SAS, with a column for each feature. It is never exported."
    upload_button = build_upload_button(
        "Attach a table of cases", f"reviews/{context.review.id}/table", "button primary"
    )
    return html.Div([html.H2(heading), build_note(formats), upload_button], className="empty")


def _list_filter_options(context: RequestContext) -> dict[str, str]:
    options = {"all": "All cases"}
    if context.lookups.term and selection.parse_regions_or_empty(context):
        options["selection"] = f"The selection on {context.model.format_term_title(context.view.term)}"
    if context.preview or context.review.entries:
        cause = "this change" if context.preview else "the edits"
        options |= {kind: template.format(cause) for kind, template in _IMPACT_FILTER_LABELS.items()}
        if context.model.n_outputs == 1:
            del options["changed_class"]
        if context.lookups.binding is None or context.lookups.binding.threshold is None:
            del options["crossed_up"], options["crossed_down"]
    return options


def _get_field_name(context: RequestContext) -> str:
    """Return the filter's field. Validation has its own, so that listing some cases does not restrict the metrics."""
    return "rows.validation_kind" if context.view.tab == "validation" else "rows.kind"


def build_filter_inputs(context: RequestContext, score_cache: ScoreCache) -> list[Any]:
    options = _list_filter_options(context)
    if (subgroup_rows := get_subgroup_rows(context, score_cache)) is not None:
        options["all"] = f"The whole subgroup ({len(subgroup_rows):,})"
    return [
        build_dropdown(context, _get_field_name(context), "Which cases", options, "all", False, w=250),
        build_button("Subgroup…", build_command_attributes(open_dialog, name=render_subgroup_dialog.name)),
    ]


def get_filter_kind(context: RequestContext) -> str:
    """Return "all", "selection", or the name of an attribute of `Impact`."""
    return get_selected_option(context, _get_field_name(context), _list_filter_options(context))


def select_rows(context: RequestContext, score_cache: ScoreCache) -> IndexArray | None:
    """Return the indices of the rows that are in the active subgroup and pass the filter; None means all rows.

    `score_cache` may be that of any dataset of the review.
    """
    kind, subgroup_rows = get_filter_kind(context), get_subgroup_rows(context, score_cache)
    if kind == "all":
        return subgroup_rows
    if kind == "selection":
        regions = selection.get_edit_regions(context)
        rows = np.flatnonzero(
            compute_selection_mask(score_cache.table, context.model, context.view.term, regions)
        )
    else:
        rows = getattr(impact(*get_compared_predictions(context, score_cache)), kind)
    return rows if subgroup_rows is None else rows[np.isin(rows, subgroup_rows, kind="table")]


@registry.register_field_hook("rows.")
def reset_case_page(context: RequestContext, _name: str) -> None:
    context.form.clear_fields("page.cases")


@registry.register_command("list_cases")
def open_filtered_cases(context: RequestContext, rows: str) -> None:
    context.view.tab = "cases"
    context.form.set_value("rows.kind", rows)
    context.form.set_value("sort", "size_of_change")
    context.form.set_value("descending", True)
    context.form.clear_fields("page.cases")
    context.form.clear_fields("case")

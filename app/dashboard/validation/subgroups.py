"""The Subgroups section of the Validation tab: the fairness table and the search for miscalibrated subgroups."""

from typing import Any

from dash import html

from app.dashboard.components.inputs import build_dropdown, build_segmented_control, get_selected_option
from app.dashboard.components.widgets import build_card, build_note, build_row, build_table, paginate_items
from app.dashboard.datasets.outcome_question import render_outcome_source
from app.dashboard.evaluation import row_filter
from app.dashboard.evaluation.active_subgroup import (
    find_subgroup_rows,
    get_active_conditions,
    get_subgroup_predictions,
)
from app.dashboard.evaluation.impact import render_training_data_warning
from app.dashboard.evaluation.subgroup_builder import build_subgroup_link
from app.dashboard.framework.context import RequestContext
from ebm_engine.evaluation.cohorts.condition_labels import describe_conditions
from ebm_engine.evaluation.cohorts.conditions import parse_conditions
from ebm_engine.evaluation.cohorts.fairness import (
    FairnessTable,
    GroupMetrics,
    compare_with_complements,
    compute_fairness_table,
    list_grouping_columns,
    select_reference,
)
from ebm_engine.evaluation.cohorts.subgroup_search import SubgroupSearch, find_miscalibrated_subgroups
from ebm_engine.evaluation.cohorts.subgroups import Subgroup, partition_by_columns
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.performance.formatting import (
    TOO_FEW_EVENTS_TEXT,
    format_interval,
    format_metric_value,
    format_prediction,
)
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.evaluation.performance.variance import find_clusters
from ebm_engine.formatting import format_list
from ebm_engine.model import Model

_PAGE_SIZE = 12
# With fewer clusters, the search has almost no power.
_MIN_CLUSTER_COUNT = 20
_NO_COLUMN = "(no second column)"
_COLUMN_LABELS = {
    "observed_expected_ratio": "Observed/expected",
    "false_positive_rate": "False-positive rate",
}


def _format_cell(model: Model, group: GroupMetrics, key: str, shows_gaps: bool) -> str:
    """Format a metric or its gap, with its interval on a second line. An asterisk marks a gap that excludes 0."""
    format_key = "specificity" if key == "false_positive_rate" else key
    estimate, gap = group.metrics[key], group.gaps.get(key)
    if estimate.value is None:
        return "–" if group.has_enough_events else TOO_FEW_EVENTS_TEXT
    if shows_gaps:
        if gap is None:
            return "reference"
        estimate = gap
    sign = "+" if shows_gaps and (estimate.value or 0) > 0 else ""
    is_significant = (
        gap is not None and gap.low is not None and gap.high is not None and gap.low * gap.high > 0
    )
    value = sign + format_metric_value(model, format_key, estimate.value) + ("*" if is_significant else "")
    text = f"{value}\n{format_interval(model, format_key, estimate)}"
    return text.replace("% to", " to").replace("%", " pt") if shows_gaps else text


def _render_fairness_table(
    context: RequestContext, table: FairnessTable, title: str, page_field: str
) -> list[Any]:
    shows_gaps = context.form.get_text("fairness.view") == "gaps"
    has_events = any(group.event_count is not None for group in table.groups)
    page_slice, pager = paginate_items(context, page_field, len(table.groups), _PAGE_SIZE)
    rows = [
        [
            group.label,
            f"{group.row_count:,}",
            *([f"{group.event_count:,}"] if has_events else []),
            *(_format_cell(context.model, group, key, shows_gaps) for key in table.keys),
        ]
        for group in table.groups[page_slice]
    ]
    labels = [_COLUMN_LABELS.get(key) or METRICS[key].label for key in table.keys]
    header = [title, "Cases", *(["Events"] if has_events else []), *labels]
    return [build_table(header, rows, "figures fairness"), pager]


def _compute_column_table(
    dataset: Dataset, predictions: Predictions, columns: tuple[str, ...], model: Model
) -> FairnessTable:
    return compute_fairness_table(predictions, partition_by_columns(dataset, columns, model))


def _render_column_card(
    context: RequestContext, dataset: Dataset, predictions: Predictions, scope: str
) -> Any:
    columns = {name: context.model.format_term_title([name]) for name in list_grouping_columns(dataset)}
    if not columns:
        return build_card("By group", build_note("The table has no column by which cases can be grouped."))
    column = get_selected_option(context, "fairness.column", columns)
    other_columns = {_NO_COLUMN: _NO_COLUMN} | {
        name: f"and {title}" for name, title in columns.items() if name != column
    }
    second_column = get_selected_option(context, "fairness.second_column", other_columns)
    names = (column,) if second_column == _NO_COLUMN else (column, second_column)
    table = context.review.function_cache(_compute_column_table, dataset, predictions, names, context.model)
    controls = [
        build_dropdown(context, "fairness.column", "Column", columns, column, False, w=160),
        build_dropdown(
            context, "fairness.second_column", "Second column", other_columns, second_column, False, w=170
        ),
    ]
    if table.reference is None:
        return build_card(
            "By group", build_note("No cases match the filter."), actions=[build_row(*controls)]
        )
    references = {group.label: f"Compare with {group.label}" for group in table.groups}
    reference = get_selected_option(context, "fairness.reference", [table.reference, *references])
    controls += [
        build_dropdown(context, "fairness.reference", "Reference group", references, reference, False, w=230),
        build_segmented_control(context, "fairness.view", "Figures", {"values": "Values", "gaps": "Gaps"}),
    ]
    return build_card(
        "By group",
        *_render_fairness_table(
            context, select_reference(table, reference), ", ".join(names), "page.fairness"
        ),
        build_note(
            f"{scope} Each figure has its 95% interval below it. "
            f"* The gap to “{reference}” has an interval that excludes 0; 1 in 20 does so by chance."
        ),
        actions=[build_row(*controls)],
    )


def _render_saved_card(context: RequestContext, score_cache: ScoreCache, predictions: Predictions) -> Any:
    subgroups, notes = [], []
    for name, text in context.review.saved_subgroups.items():
        rows, error_message = find_subgroup_rows(context, score_cache, parse_conditions(text))
        if error_message:
            notes.append(build_note(f"{name}: {error_message}"))
        else:
            subgroups.append(Subgroup(name, rows))
    if not subgroups:
        return build_card("Saved subgroups", *notes) if notes else None
    return build_card(
        "Saved subgroups",
        *_render_fairness_table(context, compare_with_complements(predictions, subgroups), "", "page.saved"),
        build_note("Each subgroup is compared with the other cases that pass the filter."),
        *notes,
    )


def _describe_search(search: SubgroupSearch, row_count: int) -> str:
    if not search.tested_count:
        return "There are too few cases with different outcomes to search."
    text = f"{search.tested_count:,} subgroups of these {row_count:,} cases"
    if search.subgroups:
        text = (
            f"Of {text}, these are off by more than the overall miscalibration explains. "
            "Chance alone gives a result in at most 1 of 20 searches. Click one to see it on every tab."
        )
    else:
        text = (
            f"None of {text} is off by more than chance and their overall miscalibration explain. "
            "In a small table, only a large error can be found."
        )
    if search.outcome_proxies:
        text += f" Left out because they restate the outcome: {format_list(search.outcome_proxies)}."
    return text


def _render_search_card(context: RequestContext, dataset: Dataset, predictions: Predictions) -> Any:
    search = context.review.function_cache(find_miscalibrated_subgroups, dataset, predictions)
    active_conditions, clusters = get_active_conditions(context), find_clusters(predictions.labelled)
    rows = [
        [
            build_subgroup_link(
                describe_conditions(context.model, subgroup.conditions),
                tuple(dict.fromkeys(active_conditions + subgroup.conditions)),
            ),
            f"{subgroup.row_count:,}",
            format_prediction(context.model, subgroup.observed),
            format_prediction(context.model, subgroup.expected),
            format_metric_value(context.model, "observed_expected_ratio", subgroup.observed_expected_ratio),
            "too low" if subgroup.observed > subgroup.expected else "too high",
        ]
        for subgroup in search.subgroups
    ]
    header = ["Subgroup", "Cases", "Observed", "Predicted", "Observed/expected", "Predictions are"]
    return build_card(
        "Where the model is worst calibrated",
        build_table(header, rows, "figures") if rows else None,
        build_note(_describe_search(search, len(predictions.labelled))),
        build_note(
            f"The cases form only {clusters.cluster_count} independent groups by '{dataset.binding.group}', "
            "which hides most errors from this search. Pick one of them as the subgroup to search within it."
        )
        if clusters.codes is not None and clusters.cluster_count < _MIN_CLUSTER_COUNT
        else None,
    )


def render_subgroups_section(context: RequestContext) -> list[Any]:
    score_cache = context.lookups.score_cache
    assert score_cache is not None
    dataset, model = score_cache.table, context.preview.result if context.preview else context.model
    if row_filter.get_filter_kind(context) == "all":
        predictions = get_subgroup_predictions(context, score_cache, model)
    else:
        rows = row_filter.select_rows(context, score_cache)
        predictions = context.lookups.get_predictions(score_cache, model).take_rows(rows)
    has_outcomes = len(predictions.labelled) > 0
    scope = (
        f"The {'previewed' if context.preview else 'current'} model on {dataset.binding.table_name}"
        f"{', for cases with an outcome' if has_outcomes else ', without outcomes'}."
    )
    return [
        render_training_data_warning(context),
        _render_column_card(context, dataset, predictions, scope),
        _render_search_card(context, dataset, predictions) if has_outcomes else None,
        _render_saved_card(context, score_cache, predictions),
        html.Div(render_outcome_source(context)),
    ]

"""The effect of an edit on each dataset of the review, and the subgroups that it harms."""

from typing import Any

from dash import html

from app.dashboard.components.widgets import build_table
from app.dashboard.evaluation.active_subgroup import get_active_conditions, get_subgroup_predictions
from app.dashboard.evaluation.subgroup_builder import build_subgroup_link
from app.dashboard.framework.context import RequestContext
from ebm_engine.evaluation.cohorts.condition_labels import describe_conditions
from ebm_engine.evaluation.cohorts.conditions import format_conditions, parse_conditions
from ebm_engine.evaluation.cohorts.harm import HarmedSubgroup, find_harmed_subgroups
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.edit_impact.affected_rows import impact
from ebm_engine.evaluation.edit_impact.metric_intervals import metric_changes
from ebm_engine.evaluation.performance.formatting import format_metric_change, format_prediction
from ebm_engine.model import Model
from ebm_engine.model.descriptions import format_case_count

_MAX_LISTED_SUBGROUPS = 4
# The side panel has space for this many metric columns.
_METRIC_COLUMN_COUNT = 3


def _find_harm(
    dataset: Dataset,
    before: Predictions,
    after: Predictions,
    saved_subgroups: tuple[tuple[str, str], ...],
    dataset_count: int,
) -> list[HarmedSubgroup]:
    conditions_by_name = {name: parse_conditions(text) for name, text in saved_subgroups}
    return find_harmed_subgroups(dataset, before, after, conditions_by_name, dataset_count)


def _render_harm(
    context: RequestContext, score_caches: dict[str, ScoreCache], models: list[Model]
) -> list[Any]:
    """Render the harmed subgroups of all datasets, whichever subgroup is active; nothing if there are none."""
    labelled_caches = {
        name: cache for name, cache in score_caches.items() if cache.table.outcomes is not None
    }
    results = [
        (name, subgroup)
        for name, cache in labelled_caches.items()
        for subgroup in context.review.function_cache(
            _find_harm,
            cache.table,
            *(context.lookups.get_predictions(cache, model) for model in models),
            tuple(context.review.saved_subgroups.items()),
            len(labelled_caches),
        )
    ]
    results.sort(key=lambda result: result[1].adjusted_p_value)
    items = []
    for name, subgroup in results[:_MAX_LISTED_SUBGROUPS]:
        observed, before, after = (
            format_prediction(context.model, value)
            for value in (subgroup.observed, subgroup.expected_before, subgroup.expected_after)
        )
        location = f" in {name}" if len(score_caches) > 1 else ""
        counts = format_case_count(context.model, subgroup.row_count)
        details = f" ({counts}{location}): predicted {before} → {after}, observed {observed}."
        is_named = subgroup.label != format_conditions(subgroup.conditions)
        label = subgroup.label if is_named else describe_conditions(context.model, subgroup.conditions)
        items.append(html.Li([build_subgroup_link(label, subgroup.conditions), details]))
    if len(results) > len(items):
        items.append(html.Li(f"And {len(results) - len(items):,} more."))
    return (
        [html.Div([html.H3("Predictions get worse for"), html.Ul(items)], className="harm")] if items else []
    )


def _render_dataset_tables(
    context: RequestContext, score_caches: dict[str, ScoreCache], models: list[Model]
) -> list[Any]:
    count_rows, metric_rows = [], []
    for name, score_cache in score_caches.items():
        before, after = (get_subgroup_predictions(context, score_cache, model) for model in models)
        effect = impact(before, after)
        counts = {"Affected": f"{len(effect.affected):,}" if len(after) else "no cases"}
        if after.threshold is not None:
            crossings = f"{len(effect.crossed_up):,} up, {len(effect.crossed_down):,} down"
            counts["Cross threshold"] = crossings if len(after) else "–"
        count_rows.append([name, *counts.values()])
        changes = metric_changes(before, after, intervals=False)[:_METRIC_COLUMN_COUNT]
        if len(after.labelled):
            texts = [format_metric_change(context.model, change.metric, change.change) for change in changes]
            metric_rows.append([name, *texts])
    metric_header = ["Change in", *(change.metric.label for change in changes)]
    return [
        html.H3("The subgroup in each dataset" if get_active_conditions(context) else "On each dataset"),
        build_table(["", *counts], count_rows, "figures small"),
        build_table(metric_header, metric_rows, "figures small") if metric_rows else None,
    ]


def render_dataset_impacts(context: RequestContext, before: Model, after: Model) -> list[Any]:
    """Render the effect of replacing `before` with `after`. It scores every dataset, so call it from a slow panel."""
    if before is after:
        return []
    score_caches = context.lookups.load_score_caches()
    parts = _render_harm(context, score_caches, [before, after])
    if len(score_caches) > 1:
        parts += _render_dataset_tables(context, score_caches, [before, after])
    return parts

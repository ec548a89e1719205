"""The Performance section: metrics and curves of every model version on every dataset."""

from collections import defaultdict
from typing import Any

from dash import html

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.widgets import build_button, build_command_attributes, build_note, build_row
from app.dashboard.datasets.binding import render_column_warning
from app.dashboard.datasets.dialog import render_table_dialog
from app.dashboard.datasets.outcome_question import describe_outcome_source, render_outcome_question
from app.dashboard.datasets.sampling_question import render_sampling_question
from app.dashboard.framework.context import RequestContext
from app.dashboard.validation.charts import render_curve_cards, render_forest_card, select_chart_series
from app.dashboard.validation.metric_table import render_dataset_table, render_version_table
from app.dashboard.validation.versions import DatasetVersions, predict_datasets
from ebm_engine.formatting import format_count


def _describe_columns(item: DatasetVersions) -> str:
    """Describe the outcome, weight, exposure and group columns on which the metrics of `item` depend."""
    binding = item.dataset.binding
    group_sentence = binding.group and f"Intervals allow for rows that share a '{binding.group}'."
    sentences = [describe_outcome_source(binding), group_sentence]
    return " ".join(filter(None, sentences))


def _describe_absent_features(item: DatasetVersions) -> str:
    if item.table is None or not item.table.absent_features:
        return ""
    return f"No column for {format_count(len(item.table.absent_features), 'feature')}, scored as missing."


def _merge_sentences(items: list[DatasetVersions], sentences: list[str | None]) -> list[str]:
    """List each distinct one of `sentences`, preceded by the names of its datasets unless it applies to all."""
    names_by_sentence = defaultdict(list)
    for item, sentence in zip(items, sentences, strict=True):
        if sentence:
            names_by_sentence[sentence].append(item.dataset.name)
    return [
        sentence if len(names) == len(items) else f"{', '.join(names)}: {sentence}"
        for sentence, names in names_by_sentence.items()
    ]


def _render_notes(items: list[DatasetVersions]) -> list[Any]:
    labelled = [item for item in items if item.table is not None and item.table.outcomes is not None]
    column_texts = _merge_sentences(labelled, [_describe_columns(item) for item in labelled])
    usage_texts = _merge_sentences(items, [item.usage for item in items])
    return [
        build_note(" ".join(column_texts)) if column_texts else None,
        html.P(" ".join(usage_texts), className="info-message") if usage_texts else None,
    ]


def _render_first_question(context: RequestContext, items: list[DatasetVersions]) -> Any:
    """Render the first pending question about any of `items`. Its answer often applies to the others."""
    questions = (
        render_question(context, item.dataset.id)
        for item in items
        if item.table is not None
        for render_question in (render_outcome_question, render_sampling_question)
    )
    return next((question for question in questions if question is not None), None)


def _render_single_dataset(context: RequestContext, item: DatasetVersions, question: Any) -> list[Any]:
    if not item.versions or not context.lookups.has_outcomes:
        choose_button = build_button(
            "Choose the outcome column",
            build_command_attributes(open_dialog, name=render_table_dialog.name),
            "primary",
        )
        prompt = choose_button if question is None else question
        return [html.Div([html.H2("Accuracy needs the cases' outcomes"), prompt], className="empty")]
    table = render_version_table(
        context, item, [question, render_column_warning(context), *_render_notes([item])]
    )
    cards = (
        []
        if item.unavailable_reason
        else render_curve_cards(context, select_chart_series(context, [item])[0])
    )
    # The first two charts fill the height of the table, and the others continue below both.
    return [
        html.Div([html.Div(table, id="metrics"), html.Div(cards, id="curves")], className="single-dataset")
    ]


def render_comparison_section(context: RequestContext) -> list[Any]:
    items = predict_datasets(context)
    question = _render_first_question(context, items)
    if len(items) == 1:
        return _render_single_dataset(context, items[0], question)
    warnings = _merge_sentences(items, [_describe_absent_features(item) for item in items])
    notes = [*(html.P(text, className="error-message") for text in warnings), *_render_notes(items)]
    children = [question, html.Div(render_dataset_table(context, items, notes), id="metrics")]
    if any(item.unavailable_reason is None for item in items):
        series, dropdown = select_chart_series(context, items)
        cards = render_curve_cards(context, series)
        cards.insert(2, render_forest_card(context, items))
        children += [
            build_row(html.H2("Curves"), dropdown),
            html.Div(cards, id="curves", className="chart-grid"),
        ]
    return children

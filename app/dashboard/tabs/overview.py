"""The Overview tab: the verdict, the next steps, findings, importances and a thumbnail of every graph."""

from typing import Any

from dash import html

from app.dashboard.components.explanations import build_explained_label
from app.dashboard.components.inputs import (
    build_checkbox,
    build_class_dropdown,
    build_segmented_control,
    get_selected_option,
)
from app.dashboard.components.widgets import (
    build_card,
    build_command_attributes,
    build_note,
    build_row,
    paginate_items,
)
from app.dashboard.datasets.outcome_question import render_outcome_question
from app.dashboard.datasets.problem_summary import render_problem_summary
from app.dashboard.evaluation.active_subgroup import get_active_conditions, get_subgroup_predictions
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.guidance.checklist import render_checklist
from app.dashboard.guidance.verdict import render_verdict
from app.dashboard.terms.navigation import get_ranked_terms, open_term
from app.dashboard.terms.term_list import build_bar_button, compute_status_classes
from app.dashboard.terms.thumbnails import get_thumbnail_url
from ebm_engine.editing.units import get_unit_names
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.outcome_choice import find_adverse_class
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.datasets.sampling_inference import is_offset_bound
from ebm_engine.evaluation.explanations.importances import (
    Importance,
    compute_feature_importances,
    compute_term_importances,
)
from ebm_engine.evaluation.performance.formatting import has_probabilities
from ebm_engine.figures.plot_data import PlotData, compute_shared_score_range
from ebm_engine.formatting import format_count
from ebm_engine.model.descriptions import get_probability_noun
from ebm_engine.model.exposure import describe_rate_unit, predicts_rate

registry = Registry()
registry.register_panel("overview-problems", "overview", slow=True)(render_problem_summary)
registry.register_panel("verdict", "overview", slow=True)(render_verdict)
registry.register_panel("checklist", "overview", slow=True)(render_checklist)

_GROUPINGS = {"term": "By graph", "feature": "By feature"}
_MEASURES = {"mean_absolute": "Mean size", "range": "Range", "variance_fraction": "Variance"}
_MEASURE_DESCRIPTIONS = {
    "mean_absolute": "How far each graph moves a prediction on average",
    "range": "Each graph's highest score less its lowest",
    "variance_fraction": "Each one's share of the scores' variance",
}
_IMPORTANCES_PAGE_SIZE = 120
_GALLERY_PAGE_SIZE = 12
# With fewer rows, the training bin weights estimate importance better than the table does.
_MIN_ROWS_FOR_IMPORTANCE = 100


@registry.register_tab("overview", "Overview")
def build_layout() -> list[Any]:
    left = [
        html.Div(id="overview-problems", className="match-problems"),
        html.Div(id="model-facts"),
        html.Section(id="verdict", className="card slow"),
        html.Div(id="findings", className="slow"),
        html.Div(id="gallery"),
    ]
    right = [
        html.Section(id="checklist", className="card slow"),
        html.Div(id="model-tiles", className="row tiles"),
        html.Div(id="importances", className="slow"),
    ]
    return [html.Div(left, className="stack"), html.Div(right, className="stack")]


def _render_tile(label: Any, value_text: str, detail: str = "") -> html.Div:
    return html.Div([label, html.B(value_text), html.Span(detail, className="note")], className="tile")


@registry.register_panel("model-tiles", "overview")
def render_model_tiles(context: RequestContext) -> list[Any]:
    model, review = context.model, context.review
    main_effect_count = sum(len(term.axes) == 1 for term in model.terms)
    interaction_count = len(model.terms) - main_effect_count
    tiles = [
        _render_tile(
            build_explained_label("Graphs", "Term"),
            f"{len(model.terms):,}",
            f"{format_count(main_effect_count, 'single feature')}, {format_count(interaction_count, 'pair')}",
        ),
    ]
    if "outcome" in get_unit_names(model):
        unit = context.lookups.unit._replace(kind="outcome")
        adverse_class = find_adverse_class(model, review.class_binding)
        label = (
            f"Baseline {get_probability_noun(model, unit.displayed_class, adverse_class)}"
            if has_probabilities(model)
            else "Baseline"
        )
        prediction_label = f"{context.lookups.prediction_name}, " if has_probabilities(model) else ""
        if predicts_rate(model):
            prediction_label = f"{describe_rate_unit(model).strip()}, "
        tiles.insert(
            0,
            _render_tile(
                build_explained_label(label, "Baseline"),
                unit.format_value(unit.neutral),
                f"{prediction_label}with every graph at its average",
            ),
        )
    return tiles


@registry.register_panel("model-facts", "overview")
def render_model_notices(context: RequestContext) -> list[Any] | None:
    model, review = context.model, context.review
    notices, file_notices = [], review.base_document.notices
    if not model.link_function.is_invertible:
        notices.append(
            f"The link '{model.link}' is the trainer's own, so only scores can be shown, not predictions."
        )
    binding = context.lookups.binding
    if model.needs_init_score and not model.exposure_name and not (binding and is_offset_bound(binding)):
        notices.append(
            "This model was fitted on top of another score (init_score), which is not included here."
        )
    if review.base_document.unverified:
        notices.append(
            "The file came with a history that does not lead to its model. History shows it as unverified."
        )
    lines: list[Any] = [html.P(text, className="info-message") for text in notices]
    if file_notices:
        first_notice, *other_notices = file_notices
        notice_list = html.Ul([html.Li(text) for text in other_notices])
        summary = html.Summary(f"{first_notice} ({format_count(len(other_notices), 'more note')})")
        lines.append(
            html.Details([summary, notice_list], className="info-message")
            if other_notices
            else html.P(first_notice, className="info-message")
        )
    question = render_outcome_question(context)
    return (lines if question is None else [question, *lines]) or None


def _compute_table_importances(
    dataset: Dataset, predictions: Predictions, by_feature: bool
) -> list[Importance]:
    """Compute the importances of `predictions.model` on the rows of `dataset` that `predictions` covers."""
    indices = predictions.row_indices
    rows = dataset.rows if indices is None else dataset.rows.take_rows(indices)
    compute_importances = compute_feature_importances if by_feature else compute_term_importances
    return compute_importances(
        predictions.model, rows, predictions.weights if predictions.is_weighted else None
    )


@registry.register_panel("importances", "overview", slow=True)
def render_importances(context: RequestContext) -> Any:
    model, status_classes = context.model, compute_status_classes(context)
    by_feature, measure = (
        get_selected_option(context, "importance.by", _GROUPINGS) == "feature",
        get_selected_option(context, "importance.measure", _MEASURES),
    )
    score_cache, importances = context.lookups.score_cache, None
    if score_cache and not score_cache.table.absent_features:
        predictions = get_subgroup_predictions(context, score_cache, model)
        if len(predictions) >= _MIN_ROWS_FOR_IMPORTANCE:
            importances = context.review.function_cache(
                _compute_table_importances, score_cache.table, predictions, by_feature, max_size=2
            )
    is_from_table = importances is not None
    if importances is None:
        importances = context.review.function_cache(
            compute_feature_importances if by_feature else compute_term_importances, model, max_size=1
        )
    importance_values = {
        importance: value if (value := getattr(importance, measure)) < float("inf") else 0.0
        for importance in importances
    }
    ranked, max_importance = (
        sorted(importance_values, key=lambda importance: -importance_values[importance]),
        max(importance_values.values(), default=0) or 1.0,
    )
    page_slice, pager_controls = paginate_items(
        context, "page.importances", len(ranked), _IMPORTANCES_PAGE_SIZE
    )
    bars = []
    for importance in ranked[page_slice]:
        key = (
            importance.key
            if model.find_term(importance.key)
            else model.get_feature_terms(importance.key[0])[0].features
        )
        text = (
            f"{importance_values[importance]:.1%}"
            if measure == "variance_fraction"
            else f"{importance_values[importance]:.3g}"
        )
        bars.append(
            build_bar_button(
                importance.title,
                build_command_attributes(open_term, term=key),
                importance_values[importance] / max_importance,
                status_classes.get(importance.key, ""),
                text,
            )
        )
    has_weights = all(term.weights is not None for term in model.terms)
    source = (
        ("the subgroup" if get_active_conditions(context) else "your table")
        if is_from_table
        else "the training cases"
        if has_weights
        else "the bins, as the file has no weights"
    )
    return build_card(
        "Importance",
        build_segmented_control(context, "importance.measure", "Measure", _MEASURES, fullWidth=True),
        build_note(
            f"{_MEASURE_DESCRIPTIONS[measure]}, over {source}."
            + " A feature gets an equal share of each of its pairs." * by_feature
            + " Without a table, its graphs are summed, so the value is approximate."
            * (by_feature and not is_from_table)
        ),
        html.Div(bars, className="bars"),
        pager_controls,
        actions=[build_segmented_control(context, "importance.by", "Group", _GROUPINGS)],
    )


@registry.register_panel("gallery", "overview", slow=True)
def render_gallery(context: RequestContext) -> Any:
    model, status_classes = context.model, compute_status_classes(context)
    terms = [term for term, is_removed in get_ranked_terms(context.review) if not is_removed]
    page_slice, pager_controls = paginate_items(context, "page.gallery", len(terms), _GALLERY_PAGE_SIZE)
    score_range = (
        compute_shared_score_range(model, context.lookups.output_index)
        if context.form.is_checked("shared_range")
        else None
    )
    tiles = []
    for term in terms[page_slice]:
        original, title = (
            context.review.original if len(term.axes) == 1 else None,
            model.format_term_title(term.features),
        )
        plot_data = PlotData(
            model,
            term.features,
            original,
            output=context.lookups.output_index,
            score_range=score_range,
            unit_kind=context.lookups.unit.kind,
            is_complement=context.lookups.unit.is_complement,
        )
        image = html.Img(src=get_thumbnail_url(context.review, plot_data), alt="")
        name = html.Span(title, className=f"name {status_classes.get(term.features, '')}", title=title)
        tiles.append(
            html.Button(
                [name, image],
                className="thumbnail",
                type="button",
                **build_command_attributes(open_term, term=term.features),
            )
        )
    return build_card(
        "Graphs",
        build_note(context.lookups.unit.explanation + " Click a graph to look closer or to correct it."),
        html.Div(tiles, className="gallery"),
        actions=[
            build_row(
                build_class_dropdown(context),
                build_checkbox(context, "shared_range", "Same scale for all"),
                pager_controls,
            )
        ],
    )

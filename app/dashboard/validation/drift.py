"""The Drift section of the Validation tab: whether the cases differ from training, or the relationship does."""

from typing import Any, NamedTuple

from dash import html

from app.dashboard.audit.findings import open_changed_effect, open_drift
from app.dashboard.components.widgets import (
    build_button,
    build_card,
    build_command_attributes,
    build_note,
    build_table,
    paginate_items,
)
from app.dashboard.datasets.problem_summary import open_match_report
from app.dashboard.evaluation.active_subgroup import get_active_conditions, get_subgroup_predictions
from app.dashboard.evaluation.distributions import load_drift_sources
from app.dashboard.evaluation.row_filter import get_filter_kind
from app.dashboard.framework.context import RequestContext
from app.dashboard.terms.navigation import open_term
from app.dashboard.validation.trend import render_trend_card
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.drift.changed_effects import TermEffect, can_test_effects, find_changed_effects
from ebm_engine.evaluation.drift.descriptions import (
    describe_effect_size,
    describe_feature_drift,
    format_fraction,
    format_score_shift,
)
from ebm_engine.evaluation.drift.feature_drift import Drift, FeatureDrift, measure_drift
from ebm_engine.evaluation.findings.detectors.drift import DriftSources
from ebm_engine.formatting import format_count
from ebm_engine.model import Model, TermKey
from ebm_engine.model.descriptions import format_effect
from ebm_engine.model.inputs import find_primary_terms

_PAGE_SIZE, _MAX_NAME_COUNT, _CACHE_SIZE = 8, 3, 24
#: The relative shift that fills half of a bar's track, unless a feature has a larger one.
_MIN_BAR_SCALE = 0.25


class _DatasetDrift(NamedTuple):
    dataset_id: str
    dataset: Dataset
    reference: Dataset | None
    #: For the active subgroup.
    predictions: Predictions
    drift: Drift
    #: By decreasing effect size; None if the outcomes do not allow a test.
    changed_effects: list[TermEffect] | None

    @property
    def drifted_features(self) -> list[FeatureDrift]:
        return [feature for feature in self.drift.features if feature.level != "none"]


def _list_changed_effects(predictions: Predictions, dataset: Dataset) -> list[TermEffect] | None:
    if not can_test_effects(predictions):
        return None
    effects = [effect for effect in find_changed_effects(predictions, dataset.rows) if effect.is_changed]
    return sorted(effects, key=lambda effect: -effect.effect_size)


def _analyse_dataset(
    context: RequestContext, dataset_id: str, score_cache: ScoreCache, sources: DriftSources
) -> _DatasetDrift:
    cache, dataset = context.review.function_cache, score_cache.table
    reference = sources.get_reference(dataset)
    predictions = get_subgroup_predictions(context, score_cache, context.model)
    # For a multiclass model, the score shifts refer to the displayed class.
    class_name = context.lookups.positive_class
    return _DatasetDrift(
        dataset_id,
        dataset,
        reference,
        predictions,
        cache(measure_drift, context.model, dataset, reference, class_name, max_size=_CACHE_SIZE),
        cache(_list_changed_effects, predictions, dataset, max_size=_CACHE_SIZE),
    )


def _format_names(model: Model, terms: list[TermKey]) -> str:
    """Format the titles of the first few `terms`, followed by the number of the others."""
    titles = [model.format_term_title(term) for term in terms[:_MAX_NAME_COUNT]]
    if len(terms) > len(titles):
        titles.append(f"{len(terms) - len(titles):,} more")
    return " and ".join(filter(None, [", ".join(titles[:-1]), *titles[-1:]]))


def _render_overview(context: RequestContext, results: dict[str, _DatasetDrift], displayed_name: str) -> Any:
    model, rows = context.model, []
    for name, result in results.items():
        drift, effects = result.drift, result.changed_effects
        drifted_names = _format_names(model, [(feature.feature,) for feature in result.drifted_features])
        action = build_command_attributes(open_drift, dataset_id=result.dataset_id)
        rows.append(
            [
                html.B(name) if name == displayed_name else build_button(name, action, "link"),
                f"{len(result.dataset):,}",
                format_score_shift(model, drift.score_shift) if drift.features else "–",
                "–" if drift.max_psi is None else f"{drift.max_psi:.2f}",
                drifted_names or ("none" if drift.features else "not measured"),
                "not tested"
                if effects is None
                else _format_names(model, [effect.term for effect in effects]) or "none",
            ]
        )
    header = [
        "Dataset",
        "Cases",
        _format_shift_header(model),
        "Largest PSI",
        "Cases differ in",
        "Effect differs for",
    ]
    return build_card("All datasets", build_table(header, rows, "drift-overview"))


def _format_shift_header(model: Model) -> str:
    link = model.link_function
    return f"Shift in {'odds' if link.is_log_odds else 'prediction' if link.is_regression else 'score'}"


def _describe_case_drift(context: RequestContext, result: _DatasetDrift) -> list[Any]:
    if result.drift.unavailable_reason:
        return [result.drift.unavailable_reason]
    if not (features := result.drifted_features):
        return [
            html.B("The cases resemble the training cases. "),
            "No feature differs markedly and beyond chance.",
        ]
    names = _format_names(context.model, [(feature.feature,) for feature in features])
    effect = format_effect(context.model, result.drift.score_shift, result.drift.class_name)
    return [
        html.B("The cases differ from the training cases"),
        f" in {names}. On average, all features together give {effect}. Either the population is different, "
        "or a column is recorded differently. ",
        build_button(
            "Check the columns…",
            build_command_attributes(open_match_report, dataset_id=result.dataset_id),
            "link",
        ),
    ]


def _describe_relationship(model: Model, result: _DatasetDrift) -> list[Any]:
    if result.changed_effects is None:
        reason = "there are too few cases, events or independent groups"
        if result.dataset.outcomes is None:
            reason = "that needs the outcomes"
        return [f"Whether the relationship with the outcome differs cannot be tested: {reason}."]
    if not result.changed_effects:
        return [
            html.B("No change in the relationship with the outcome was found"),
            f" in {format_count(len(result.predictions.labelled), 'case')}, apart from the overall calibration. "
            "A small change may go unnoticed.",
        ]
    has_serious_drift = any(feature.level == "serious" for feature in result.drift.features)
    return [
        html.B("The relationship with the outcome differs"),
        f" for {_format_names(model, [effect.term for effect in result.changed_effects])}. "
        "Recalibration alone will not correct that.",
        " A misread column can also cause it, so check the columns first." if has_serious_drift else None,
    ]


def _render_shift_bar(model: Model, shift: float, max_shift: float) -> html.Div:
    style: Any = {"--shift": round(shift / max_shift, 3)}
    return html.Div(format_score_shift(model, shift), className="shift-bar", style=style)


def _render_feature_table(context: RequestContext, result: _DatasetDrift) -> Any:
    model, features = context.model, result.drift.features
    if not features:
        return None
    page_slice, pager_controls = paginate_items(context, "page.drift", len(features), _PAGE_SIZE)
    max_shift = max(abs(features[0].score_shift), _MIN_BAR_SCALE * result.drift.score_unit)
    primary_terms, rows = find_primary_terms(model), []
    # An empty or misread feature can shift the mean score little, and must not end up on a later page.
    for feature in sorted(features, key=lambda feature: feature.level == "none")[page_slice]:
        description: Any = html.Span(
            "little" if feature.is_significant else "within chance", className="note"
        )
        if feature.level != "none":
            text = context.review.function_cache(
                describe_feature_drift,
                result.dataset,
                result.reference,
                feature,
                context.model,
                max_size=_CACHE_SIZE,
            )
            badge = html.Span(
                feature.level, className="badge warning" if feature.level == "serious" else "badge"
            )
            description = [badge, f" {text}"]
        missing_fractions = feature.reference_missing_fraction, feature.missing_fraction
        action = build_command_attributes(open_term, term=primary_terms[feature.feature][0].features)
        rows.append(
            [
                build_button(model.format_term_title([feature.feature]), action, "link"),
                _render_shift_bar(model, feature.score_shift, max_shift),
                f"{feature.psi:.2f}",
                " → ".join(dict.fromkeys(map(format_fraction, missing_fractions)))
                if any(missing_fractions)
                else "none",
                description,
            ]
        )
    source = (
        f"'{result.reference.binding.table_name}'"
        if result.reference
        else "the distribution stored in the model"
    )
    return build_card(
        "Features that differ, then the others, by their effect on predictions"
        if result.drifted_features
        else "Features, by their effect on predictions",
        build_table(
            ["Feature", _format_shift_header(model), "PSI", "Missing", "Difference"], rows, "drift-features"
        ),
        build_note(
            f"{'All cases, not only the subgroup, are compared' if get_active_conditions(context) else 'Compared'} "
            f"with {source}. PSI is the population stability index: from 0.1 is moderate, and from 0.25 serious."
        ),
        actions=[pager_controls],
    )


def _render_changed_terms(context: RequestContext, effects: list[TermEffect] | None) -> Any:
    if not effects:
        return None
    page_slice, pager_controls = paginate_items(context, "page.effects", len(effects), _PAGE_SIZE)
    rows = [
        [
            context.model.format_term_title(effect.term),
            describe_effect_size(context.model, effect.effect_size),
            "under 0.001" if effect.p_value < 0.001 else f"{effect.p_value:.3f}",
            build_button(
                "Show with the outcomes",
                build_command_attributes(open_changed_effect, term=effect.term),
                "link",
            ),
        ]
        for effect in effects[page_slice]
    ]
    return build_card(
        "Graphs whose effect differs",
        build_table(["Graph", "Typical error", "Adjusted p-value", ""], rows, "figures"),
        actions=[pager_controls],
    )


def render_drift_section(context: RequestContext) -> list[Any]:
    sources, displayed = load_drift_sources(context), context.lookups.dataset
    dataset_ids = {dataset.name: dataset.id for dataset in context.review.datasets}
    results = {
        name: _analyse_dataset(context, dataset_ids[name], score_cache, sources)
        for name, score_cache in context.lookups.load_score_caches().items()
    }
    assert displayed is not None
    result = results[displayed.name]
    return [
        None if get_filter_kind(context) == "all" else build_note("Drift ignores the case filter above."),
        _render_overview(context, results, displayed.name) if len(results) > 1 else None,
        build_card(
            f"How {displayed.name} differs",
            html.P(_describe_case_drift(context, result)),
            html.P(_describe_relationship(context.model, result)),
        ),
        _render_feature_table(context, result),
        _render_changed_terms(context, result.changed_effects),
        render_trend_card(context, result.dataset, result.predictions, result.reference),
    ]

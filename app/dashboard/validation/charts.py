"""The charts of the Performance section. They overlay the datasets, or the model versions of one dataset."""

from collections.abc import Callable
from typing import Any, NamedTuple

from app.dashboard.components.inputs import build_dropdown, build_segmented_control, get_selected_option
from app.dashboard.components.widgets import build_card, build_chart, build_note, build_table
from app.dashboard.framework.context import RequestContext
from app.dashboard.validation.versions import DatasetVersions, list_model_versions
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions, infer_task
from ebm_engine.evaluation.explanations.actual_expected import compute_actual_expected
from ebm_engine.evaluation.performance.confusion import compute_confusion_matrix
from ebm_engine.evaluation.performance.curves import has_positive_total
from ebm_engine.evaluation.performance.formatting import format_metric_value, has_probabilities
from ebm_engine.evaluation.performance.intervals import estimate_metrics
from ebm_engine.evaluation.performance.metric_definitions import list_metric_definitions
from ebm_engine.evaluation.performance.pooling import pool_estimates
from ebm_engine.figures import performance, theme, validation

#: In pixels, without the legend.
_CHART_HEIGHT = 320
_FOREST_ROW_HEIGHT = 42
_ALL_DATASETS = "all"
#: With more datasets, the original model's dotted calibration curves are omitted.
_MAX_DOTTED_CURVES = 4


class ChartSeries(NamedTuple):
    """The lines of a chart, by legend name."""

    predictions: dict[str, Predictions]
    tables: dict[str, Dataset | None]
    #: None if the lines are the model versions of one dataset.
    colours: dict[str, str] | None = None
    originals: dict[str, Predictions] | None = None


def _list_version_series(item: DatasetVersions) -> ChartSeries:
    return ChartSeries(item.versions, dict.fromkeys(item.versions, item.table))


def _list_dataset_series(items: list[DatasetVersions]) -> ChartSeries:
    """List the latest version on each of `items` that can be judged. A colour follows from the index in `items`."""
    colours = {item.dataset.name: theme.SERIES[index % len(theme.SERIES)] for index, item in enumerate(items)}
    judged = {item.dataset.name: item for item in items if item.unavailable_reason is None}
    originals = {
        name: next(iter(item.versions.values())) for name, item in judged.items() if len(item.versions) > 1
    }
    return ChartSeries(
        {name: item.latest for name, item in judged.items()},
        {name: item.table for name, item in judged.items()},
        colours,
        originals if len(originals) <= _MAX_DOTTED_CURVES else None,
    )


def select_chart_series(context: RequestContext, items: list[DatasetVersions]) -> tuple[ChartSeries, Any]:
    """Return the series to plot, and the dropdown that selects them. One of `items` must have enough events."""
    judged = {item.dataset.id: item for item in items if item.unavailable_reason is None}
    if len(items) == 1:
        return _list_version_series(items[0]), None
    *_, latest_name = list_model_versions(context)
    options = {_ALL_DATASETS: f"All datasets, {latest_name.lower()} model"} if len(judged) > 1 else {}
    options |= {dataset_id: item.dataset.name for dataset_id, item in judged.items()}
    choice = get_selected_option(context, "performance.curves", options)
    dropdown = build_dropdown(context, "performance.curves", "Curves of", options, choice, False, w=250)
    return _list_dataset_series(items) if choice == _ALL_DATASETS else _list_version_series(
        judged[choice]
    ), dropdown


def _build_chart_card(title: str, figure: theme.Figure, note: str, control: Any = None) -> Any:
    chart = build_chart(figure, _CHART_HEIGHT + figure["layout"]["margin"]["t"])
    return build_card(title, chart, build_note(note), actions=[control])


def _render_calibration_card(series: ChartSeries) -> Any:
    note = (
        "A calibrated model follows the diagonal; above it, predictions are too low. Shading is the 95% band."
    )
    note += " Points are tenths of the cases." if series.colours is None else ""
    note += " Dotted curves are the original model." if series.originals else ""
    figure = validation.build_smooth_calibration_figure(series.predictions, series.colours, series.originals)
    return _build_chart_card("Calibration", figure, note)


def _render_selectable_card(
    context: RequestContext, charts: dict[str, Callable[[], tuple[theme.Figure, str]]]
) -> Any:
    """Render the selected one of `charts`, which maps a title to a function that builds the figure and its note."""
    title = get_selected_option(context, "performance.chart", charts)
    control = build_segmented_control(
        context, "performance.chart", "Chart", {name: name.split()[0] for name in charts}
    )
    return _build_chart_card(title, *charts[title](), control if len(charts) > 1 else None)


def _render_confusion_matrix(name: str, predictions: Predictions) -> Any:
    classes = [predictions.model.get_class_title(label) for label in predictions.model.class_names]
    counts = compute_confusion_matrix(predictions)
    total = counts.sum()
    rows = [
        [
            f"Is {label}",
            *(f"{count / total:.1%}" if predictions.is_weighted else f"{count:,}" for count in row),
        ]
        for label, row in zip(classes, counts, strict=True)
    ]
    return build_table([name, *(f"→ {label}" for label in classes)], rows, "figures")


def _render_classifier_cards(context: RequestContext, series: ChartSeries) -> list[Any]:
    arguments = series.predictions, series.colours
    decision_note = (
        "The model helps at thresholds where its curve is above both treating all and treating none."
    )
    decision_note += "" if series.colours is None else " Dashed lines treat all."
    ranking_note = "A dot marks the threshold."
    charts = {
        "ROC curve": lambda: (performance.build_roc_figure(*arguments), ranking_note),
        "Precision and recall": lambda: (performance.build_precision_recall_figure(*arguments), ranking_note),
    }
    cards = [
        _render_calibration_card(series),
        _build_chart_card("Decision curve", performance.build_net_benefit_figure(*arguments), decision_note),
    ]
    # With several datasets, the forest plot takes the fourth cell of the grid.
    if len(context.review.datasets) > 1:
        cards.append(_render_selectable_card(context, charts))
    else:
        cards += [_build_chart_card(title, *build_figure()) for title, build_figure in charts.items()]
    if context.model.n_outputs > 1:
        matrices = (_render_confusion_matrix(*pair) for pair in series.predictions.items())
        cards.append(build_card("Confusion matrix", *matrices))
    return cards


def _render_actual_expected_card(context: RequestContext, series: ChartSeries) -> Any:
    model = context.review.original
    features = {
        feature.name: context.model.format_term_title([feature.name]) for feature in model.used_features
    }
    feature = get_selected_option(context, "performance.feature", features)
    samples = tuple(zip(series.tables.values(), series.predictions.values(), strict=True))
    steps = context.review.function_cache(compute_actual_expected, feature, samples)
    return _build_chart_card(
        "Actual/expected by feature",
        validation.build_actual_expected_figure(
            model, feature, dict(zip(series.predictions, steps, strict=True)), series.colours
        ),
        "Above 1, predictions are too low. Bars are 95% intervals. A range with too few events has no point.",
        build_dropdown(context, "performance.feature", "Feature", features, feature, False, w=200),
    )


def _describe_gini(context: RequestContext, series: ChartSeries) -> str:
    values = (
        f"{name} {format_metric_value(context.model, 'gini', estimate_metrics(predictions, ['gini'])['gini'].value)}"
        for name, predictions in series.predictions.items()
    )
    return f"The further below the diagonal, the better cases are ranked. Gini: {', '.join(values)}."


def _render_regressor_cards(context: RequestContext, series: ChartSeries) -> list[Any]:
    arguments, cards = (series.predictions, series.colours), [_render_calibration_card(series)]
    charts: dict[str, Callable[[], tuple[theme.Figure, str]]] = {}
    if all(map(has_positive_total, series.predictions.values())):
        if context.review.original.used_features:
            cards.append(_render_actual_expected_card(context, series))
        lift_note = "Points are observed, with 95% intervals, and lines are predicted. Steeper is better."
        cards.append(_build_chart_card("Lift", validation.build_lift_figure(*arguments), lift_note))
        charts["Lorenz curve"] = lambda: (
            validation.build_lorenz_figure(*arguments),
            _describe_gini(context, series),
        )
    if series.colours is None:
        note = "The shading shows every case under the newest version."
        charts["Residuals"] = lambda: (performance.build_residuals_figure(series.predictions), note)
        charts["Predicted against observed"] = lambda: (
            performance.build_predicted_observed_figure(series.predictions),
            note,
        )
    return [*cards, _render_selectable_card(context, charts)] if charts else cards


def render_curve_cards(context: RequestContext, series: ChartSeries) -> list[Any]:
    render_cards = _render_classifier_cards if has_probabilities(context.model) else _render_regressor_cards
    return render_cards(context, series)


def render_forest_card(context: RequestContext, items: list[DatasetVersions]) -> Any:
    """Render one metric on each of `items`, pooled over those whose metrics are not apparent."""
    model = context.model
    options = {item.key: item.label for item in list_metric_definitions(infer_task(model))}
    default = "auc" if has_probabilities(model) else "calibration_slope"
    default = "observed_expected_ratio" if model.link_function.is_log else default
    key = get_selected_option(context, "performance.metric", [default, *options])
    sites = [
        validation.ForestRow(
            theme.truncate_middle(item.dataset.name, 40) + (" (apparent)" if item.usage else ""),
            {name: estimate_metrics(predictions, [key])[key] for name, predictions in item.versions.items()},
            item.unavailable_reason or "undefined",
        )
        for item in items
    ]
    held_out = [
        site.estimates for site, item in zip(sites, items, strict=True) if site.estimates and not item.usage
    ]
    pooled = {
        name: estimate
        for name in list_model_versions(context)
        if (estimate := pool_estimates(key, (estimates[name] for estimates in held_out)))
    }
    if pooled:
        note = (
            f"“Pooled” is the random-effects mean of {next(reversed(pooled.values())).site_count} datasets, leaving "
            "out apparent ones. “At a new site” is the 95% prediction interval for another like them."
        )
    else:
        note = "Bars are 95% intervals. A pooled estimate needs two datasets whose metrics are not apparent."
    figure = validation.build_forest_figure(model, key, sites, pooled)
    return build_card(
        "Across datasets",
        build_chart(figure, max(_CHART_HEIGHT, 80 + _FOREST_ROW_HEIGHT * (len(sites) + 2))),
        build_note(note),
        actions=[build_dropdown(context, "performance.metric", "Metric", options, key, False, w=200)],
    )

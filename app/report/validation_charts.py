"""The charts of a report's Performance section."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from app.report.datasets import ReportDataset, ReportValidation
from app.report.figures import render_svg_markup
from ebm_engine.evaluation import compute_term_importances
from ebm_engine.evaluation.explanations.actual_expected import compute_actual_expected
from ebm_engine.evaluation.performance.curves import has_positive_total
from ebm_engine.evaluation.performance.formatting import has_probabilities
from ebm_engine.evaluation.performance.intervals import Estimate
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.figures import theme
from ebm_engine.figures import validation as figures
from ebm_engine.figures.performance import list_colours
from ebm_engine.model import Model

#: With fewer rows, a point of a curve could disclose an individual row.
MIN_CURVE_ROWS = 100
_ACTUAL_EXPECTED_CHART_COUNT = 2
_CHART_HEIGHT = 250


class Chart(NamedTuple):
    title: str
    svg: Markup
    caption: str
    #: `(name, colour)` for each series.
    legend: list[tuple[str, str]]


class ForestPlot(NamedTuple):
    """One metric of the final model on each dataset. `low` and `high` are the limits of the axis."""

    key: str
    rows: list[tuple[str, Estimate]]
    low: float
    high: float

    def compute_position(self, value: float) -> float:
        """Return the position of `value` on the axis in percent, clipped to the axis."""
        return round(float(np.clip(100 * (value - self.low) / (self.high - self.low), 0, 100)), 1)


def build_forest_plot(validation: ReportValidation, key: str) -> ForestPlot | None:
    """Build the forest plot of the metric `key`; None unless two datasets have different estimates or bounds."""
    rows = [
        (dataset.label, estimate)
        for dataset in validation.judged
        if (estimate := dataset.result.metrics[key]).value is not None
    ]
    bounds = {bound for _, estimate in rows for bound in estimate[:3] if bound is not None}
    if len(rows) < 2 or len(bounds) < 2:
        return None
    if (ideal := METRICS[key].ideal) is not None:
        bounds.add(ideal)
    if (pooled := validation.pooled.get(key)) is not None:
        rows.append(("Pooled", Estimate(pooled.value, pooled.low, pooled.high)))
        if pooled.prediction_low is not None:
            rows.append(
                ("At a new site", Estimate(pooled.value, pooled.prediction_low, pooled.prediction_high))
            )
    padding = 0.15 * (max(bounds) - min(bounds))
    return ForestPlot(key, rows, min(bounds) - padding, max(bounds) + padding)


def _can_plot(dataset: ReportDataset) -> bool:
    return dataset.result.labelled_count >= MIN_CURVE_ROWS and all(
        np.isfinite(predictions.labelled.prediction).all()
        for predictions in (dataset.original, dataset.edited)
    )


def _list_important_features(original: Model, identifiers: set[str]) -> list[str]:
    names = dict.fromkeys(
        name for importance in compute_term_importances(original) for name in importance.key
    )
    return [name for name in names if name not in identifiers][:_ACTUAL_EXPECTED_CHART_COUNT]


def iterate_charts(validation: ReportValidation, is_edited: bool) -> Iterator[Chart]:
    """Yield the calibration chart and, for counts and amounts, the lift and actual/expected charts.

    They overlay the datasets or, if only one can be plotted, the original and the edited model.
    """
    if not (datasets := list(filter(_can_plot, validation.judged))):
        return
    colours = originals = None
    if len(datasets) == 1:
        [dataset] = datasets
        series = {"Original": dataset.original} | ({"Edited": dataset.edited} if is_edited else {})
        tables, suffix = [dataset.table] * len(series), f": {dataset.label}"
    else:
        series, tables = {item.label: item.edited for item in datasets}, [item.table for item in datasets]
        colours = {
            item.label: theme.SERIES[index % len(theme.SERIES)]
            for index, item in enumerate(validation.datasets)
        }
        originals = {item.label: item.original for item in datasets} if is_edited else None
        suffix = ", edited model" * is_edited
    legend = list(list_colours(series, colours))

    def build_chart(title: str, figure: theme.Figure, caption: str) -> Chart:
        return Chart(title + suffix, render_svg_markup(figure, _CHART_HEIGHT), caption, legend)

    caption = "Above the diagonal, predictions are too low. Shading is the 95% band."
    if originals:
        figure = figures.build_smooth_calibration_figure(originals, colours)
        yield Chart("Calibration, original model", render_svg_markup(figure, _CHART_HEIGHT), caption, legend)
    yield build_chart("Calibration", figures.build_smooth_calibration_figure(series, colours), caption)
    original = tables[0].model
    if has_probabilities(original) or not all(map(has_positive_total, series.values())):
        return
    caption = "Points are observed, with 95% intervals, and lines are predicted. Steeper is better."
    yield build_chart("Lift", figures.build_lift_figure(series, colours), caption)
    for feature in _list_important_features(original, validation.identifiers):
        steps = compute_actual_expected(feature, list(zip(tables, series.values(), strict=True)))
        figure = figures.build_actual_expected_figure(
            original, feature, dict(zip(series, steps, strict=True)), colours
        )
        if figure["data"]:
            caption = "Above 1, predictions are too low. A range with too few events has no point."
            yield build_chart("Actual/expected", figure, caption)

"""The card of the Drift section that follows the displayed dataset over time."""

from typing import Any

from dash import html

from app.dashboard.components.inputs import build_dropdown
from app.dashboard.components.widgets import (
    build_card,
    build_chart,
    build_note,
    build_row,
    build_table,
    paginate_items,
)
from app.dashboard.framework.context import RequestContext
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.drift.periods import (
    AmbiguousDateOrderError,
    Periods,
    assign_periods,
    has_ambiguous_order,
    list_date_columns,
)
from ebm_engine.evaluation.drift.trend import Trend, TrendPeriod, compute_trend
from ebm_engine.evaluation.performance.formatting import (
    TOO_FEW_EVENTS_TEXT,
    format_estimate,
    format_metric_value,
    has_probabilities,
)
from ebm_engine.figures.trend import build_mean_trend_figure, build_ratio_trend_figure
from ebm_engine.formatting import format_count
from ebm_engine.model import Model

_DATE_ORDERS = {"day": "Day first: 03/04 is 3 April", "month": "Month first: 03/04 is 4 March"}
_PAGE_SIZE, _CHART_HEIGHT = 12, 230


def _has_ambiguous_dates(dataset: Dataset, column: str) -> bool:
    return has_ambiguous_order(dataset.frame[column])


def _parse_periods(dataset: Dataset, column: str, day_first: bool | None) -> Periods | str:
    """Return the periods of `column`, or the message that says why there are none, so that it is cached too."""
    try:
        return assign_periods(dataset, column, day_first)
    except AmbiguousDateOrderError:
        return f"The dates in '{column}' could have the day or the month first. Choose their order to see the trend."
    except InputError as error:
        return str(error)


def _format_period_row(model: Model, period: TrendPeriod, has_outcomes: bool, has_drift: bool) -> list[str]:
    texts = [
        period.label,
        f"{period.row_count:,}",
        format_metric_value(model, "mean_predicted", period.mean_prediction),
    ]
    if has_outcomes:
        ratio = period.observed_expected_ratio
        ratio_text = "–" if ratio is None else TOO_FEW_EVENTS_TEXT
        if ratio is not None and ratio.value is not None:
            ratio_text = format_estimate(model, "observed_expected_ratio", ratio)
        texts += [format_metric_value(model, "mean_observed", period.mean_observed), ratio_text]
    if has_drift and (drift := period.largest_drift):
        texts += [f"{drift.psi:.2f}", model.format_term_title([drift.feature]) if drift.is_drifted else "no"]
    return texts


def _render_trend(context: RequestContext, trend: Trend) -> list[Any]:
    model, periods = context.model, trend.periods
    if not periods:
        return [build_note("None of these cases has a date.")]
    has_outcomes = any(period.mean_observed is not None for period in periods)
    has_drift = all(period.largest_drift for period in periods)
    figures = [build_mean_trend_figure(trend, has_probabilities(model))]
    if any(period.observed_expected_ratio and period.observed_expected_ratio.value for period in periods):
        figures.append(build_ratio_trend_figure(trend))
    header = [trend.unit.capitalize(), "Cases", "Mean predicted"]
    header += ["Mean observed", "Observed/expected (95% interval)"] if has_outcomes else []
    header += ["Largest PSI", "Drift beyond chance"] if has_drift else []
    page_slice, pager_controls = paginate_items(context, "page.trend", len(periods), _PAGE_SIZE)
    rows = [
        _format_period_row(model, period, has_outcomes, has_drift) for period in periods[::-1][page_slice]
    ]
    undated_note = f"Left out: {format_count(trend.undated_count, 'case')} without a date."
    return [
        html.Div([build_chart(figure, _CHART_HEIGHT) for figure in figures], className="trend-charts"),
        build_table(header, rows, "figures"),
        pager_controls,
        build_note(undated_note) if trend.undated_count else None,
    ]


def render_trend_card(
    context: RequestContext, dataset: Dataset, predictions: Predictions, reference: Dataset | None
) -> html.Section:
    """Render `predictions`, for the rows of `dataset` or a subgroup, by the periods of a date column."""
    cache = context.review.function_cache
    columns = cache(list_date_columns, dataset)
    if not columns:
        return build_card(
            "Over time", build_note("A dataset with a date column also shows its trend by month.")
        )
    column = context.form.get_text("trend.date")
    column = column if column in columns else columns[0]
    controls = []
    if len(columns) > 1:
        options = {name: name for name in columns}
        controls.append(build_dropdown(context, "trend.date", "Date column", options, column, False))
    day_first = None
    if cache(_has_ambiguous_dates, dataset, column):
        # The answer holds for one column of one file only.
        field = f"trend.order.{dataset.binding.table_hash}.{column}"
        day_first = {"day": True, "month": False}.get(context.form.get_text(field))
        controls.append(
            build_dropdown(
                context,
                field,
                "Date order",
                _DATE_ORDERS,
                None,
                False,
                placeholder="Choose the date order",
                w=240,
            )
        )
    periods = cache(_parse_periods, dataset, column, day_first)
    if isinstance(periods, str):
        return build_card("Over time", html.P(periods), actions=[build_row(*controls)])
    trend = cache(compute_trend, dataset, predictions, periods, reference)
    return build_card(
        f"By {trend.unit} of {column}", *_render_trend(context, trend), actions=[build_row(*controls)]
    )

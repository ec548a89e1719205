"""Charts of a dataset's predictions and outcomes by calendar period."""

from typing import Any

import numpy as np

from ebm_engine.evaluation.drift.trend import Trend
from ebm_engine.evaluation.performance.intervals import Estimate
from ebm_engine.figures import theme
from ebm_engine.figures.charts import Trace, build_chart
from ebm_engine.figures.theme import Figure, serialize_values

_MAX_TICK_COUNT = 6


def _build_period_axis(trend: Trend) -> dict[str, Any]:
    ticks = trend.periods[:: -(-len(trend.periods) // _MAX_TICK_COUNT) or 1]
    return theme.build_axis_layout(
        tickvals=[period.index for period in ticks],
        ticktext=[period.label for period in ticks],
        range=[trend.periods[0].index - 0.7, trend.periods[-1].index + 0.7],
        tickangle=0,
        showgrid=False,
    )


def _build_period_trace(trend: Trend, name: str, values: Any, colour: str, number_format: str) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": name,
        "x": [period.index for period in trend.periods],
        "y": serialize_values(values),
        "customdata": [period.label for period in trend.periods],
        "line": {"color": colour, "width": 1.6},
        "marker": {"color": colour, "size": 6},
        "hovertemplate": f"%{{customdata}}<br>{name}: %{{y:{number_format}}}<extra></extra>",
    }


def build_mean_trend_figure(trend: Trend, is_probability: bool) -> Figure:
    """Plot the mean prediction and, where there are outcomes, the mean outcome of each period."""
    number_format = ".1~%" if is_probability else ".4~r"
    series = [("Predicted", [period.mean_prediction for period in trend.periods], theme.CURRENT)]
    if any(period.mean_observed is not None for period in trend.periods):
        series.append(("Observed", [period.mean_observed for period in trend.periods], theme.OBSERVED))
    return build_chart(
        [_build_period_trace(trend, *arguments, number_format) for arguments in series],
        legend_rows=0,
        xaxis=_build_period_axis(trend),
        yaxis=theme.build_axis_layout("Mean", tickformat=number_format, rangemode="tozero"),
        showlegend=True,
    )


def build_ratio_trend_figure(trend: Trend) -> Figure:
    """Plot the observed/expected ratio of each period, with its 95% interval."""
    estimates = [period.observed_expected_ratio or Estimate() for period in trend.periods]
    values, lows, highs = np.array([(item.value, item.low, item.high) for item in estimates], dtype=float).T
    trace = _build_period_trace(trend, "Observed/expected", values, theme.CURRENT, ".2f")
    errors = {"array": serialize_values(highs - values), "arrayminus": serialize_values(values - lows)}
    low, high = np.nanmin([1, *lows, *values]), np.nanmax([1, *highs, *values])
    margin = 0.1 * (high - low) or 0.1
    ideal_line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "layer": "below"}
    return build_chart(
        [
            trace
            | {"mode": "markers", "error_y": errors | {"color": theme.CURRENT, "thickness": 1.2, "width": 0}}
        ],
        legend_rows=0,
        xaxis=_build_period_axis(trend),
        yaxis=theme.build_axis_layout("Observed/expected", range=[float(low - margin), float(high + margin)]),
        shapes=[ideal_line | {"line": {"color": theme.ZERO_LINE, "width": 1}}],
        showlegend=False,
    )

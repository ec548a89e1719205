"""Figures that compare model versions or datasets: calibration bands, lift, actual/expected and the forest plot.

`series` maps a legend name to predictions, and `colours` maps it to a colour (see `figures.performance`).
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ebm_engine.evaluation.explanations.actual_expected import ActualExpected
from ebm_engine.evaluation.performance import curves
from ebm_engine.evaluation.performance.formatting import format_estimate, has_probabilities
from ebm_engine.evaluation.performance.intervals import Estimate
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.evaluation.performance.pooling import PooledEstimate
from ebm_engine.figures import theme
from ebm_engine.figures.charts import Trace, Versions, assign_colours, build_message_figure
from ebm_engine.figures.performance import (
    Colours,
    build_calibration_axes,
    build_diagonal_line,
    build_line_trace,
    build_reference_line,
    build_series_chart,
    list_colours,
)
from ebm_engine.figures.theme import Figure, build_axis_layout, escape_text, serialize_values
from ebm_engine.model import Model

_NOT_AMOUNTS_MESSAGE = "This chart needs outcomes that are counts or amounts."
_MAX_TICK_LENGTH = 24
#: The distance between the first and the last series at one position, in positions.
_MAX_DODGE_WIDTH = 0.5


class ForestRow(NamedTuple):
    label: str
    #: By model version; empty if the dataset has no metrics.
    estimates: Mapping[str, Estimate]
    #: Displayed if there is no estimate.
    placeholder: str = ""


def _compute_dodge_offsets(series_count: int) -> np.ndarray:
    """Compute the offsets that keep the markers of several series at one position apart."""
    step = min(0.22, _MAX_DODGE_WIDTH / max(series_count - 1, 1))
    return (np.arange(series_count) - (series_count - 1) / 2) * step


def _build_error_bars(values: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str) -> dict[str, Any]:
    centres, lows, highs = (np.array(numbers, dtype=float) for numbers in (values, low, high))
    lengths = {"array": serialize_values(highs - centres), "arrayminus": serialize_values(centres - lows)}
    return lengths | {"color": colour, "thickness": 1.4, "width": 0}


def _build_marker_trace(name: str, colour: str, x: ArrayLike, y: ArrayLike, **overrides: Any) -> Trace:
    fields = {"mode": "markers", "marker": {"color": colour, "size": 7}, "legendgroup": name} | overrides
    return build_line_trace(name, colour, x, y, "%{customdata}", **fields)


def build_smooth_calibration_figure(
    series: Versions, colours: Colours = None, originals: Versions | None = None
) -> Figure:
    """Plot the smooth calibration curve of each of `series` with its 95% band.

    The curve of the item of `originals` with the same name is dotted. Without `colours`, the last version also has a
    point per decile, as has any series whose curve cannot be fitted.
    """
    *_, last_name = series
    first = next(iter(series.values()))
    number_format = ".1%" if has_probabilities(first.model) else ".4g"
    hover_template = f"predicted %{{x:{number_format}}}<br>observed %{{y:{number_format}}}"
    bands, lines, extents = [], [], []
    for name, colour in list_colours(series, colours):
        curve = curves.compute_smooth_calibration(series[name])
        if curve is not None:
            x, y = np.r_[curve.predicted, curve.predicted[::-1]], np.r_[curve.low, curve.high[::-1]]
            band_style = {
                "fill": "toself",
                "fillcolor": theme.format_rgba(colour, 0.16 if len(series) < 5 else 0.08),
                "mode": "none",
                "hoverinfo": "skip",
                "showlegend": False,
            }
            bands.append(build_line_trace(name, colour, x, y, "", legendgroup=name, **band_style))
            lines.append(
                build_line_trace(
                    name, colour, curve.predicted, curve.observed, hover_template, legendgroup=name
                )
            )
            extents.append(curve.predicted)
        if curve is None or (colours is None and name == last_name):
            deciles = curves.compute_calibration_curve(series[name])
            points = deciles.predicted, deciles.observed
            lines.append(
                _build_marker_trace(
                    name, colour, *points, hovertemplate=hover_template, showlegend=curve is None
                )
            )
            extents.append(deciles.predicted)
        if originals and (original := curves.compute_smooth_calibration(originals[name])) is not None:
            dotted = {"line": {"color": colour, "width": 1.4, "dash": "dot"}, "showlegend": False}
            lines.append(
                build_line_trace(
                    f"{name}, original",
                    colour,
                    original.predicted,
                    original.observed,
                    hover_template,
                    legendgroup=name,
                    **dotted,
                )
            )
            extents.append(original.predicted)
    diagonal = build_diagonal_line(*extents) | {"line": {"color": theme.ZERO_LINE, "width": 1}}
    return build_series_chart([*bands, diagonal, *lines], **build_calibration_axes(first))


def build_lorenz_figure(series: Versions, colours: Colours = None) -> Figure:
    """Plot the cumulative share of the outcome against that of the exposure, by increasing predicted rate."""
    if not all(map(curves.has_positive_total, series.values())):
        return build_message_figure(_NOT_AMOUNTS_MESSAGE)
    unit = "cases" if next(iter(series.values())).exposures is None else "exposure"
    hover_template = f"the lowest %{{x:.0%}} of {unit}<br>have %{{y:.1%}} of the outcome"
    traces = [
        build_line_trace(name, colour, *curves.compute_lorenz_curve(series[name]), hover_template)
        for name, colour in list_colours(series, colours)
    ]
    return build_series_chart(
        [build_reference_line("Chance", [0, 1], [0, 1]), *traces],
        xaxis=build_axis_layout(f"Share of {unit}, lowest predictions first", tickformat=".0%"),
        yaxis=build_axis_layout("Share of the outcome", tickformat=".0%"),
    )


def build_lift_figure(series: Versions, colours: Colours = None) -> Figure:
    """Plot each decile's observed (points) and predicted (line) rate, relative to the overall observed rate."""
    if not all(map(curves.has_positive_total, series.values())):
        return build_message_figure(_NOT_AMOUNTS_MESSAGE)
    traces = [build_reference_line("Average", [0.5, 10.5], [1, 1])]
    offsets = _compute_dodge_offsets(len(series))
    for offset, (name, colour) in zip(offsets, list_colours(series, colours), strict=True):
        lift = curves.compute_lift(series[name])
        deciles = np.arange(1, len(lift.counts) + 1) + offset
        texts = [f"observed × {value:.2f}" for value in lift.observed]
        bars = _build_error_bars(lift.observed, lift.low, lift.high, colour)
        line_fields = {"legendgroup": name, "showlegend": False}
        traces += [
            build_line_trace(name, colour, deciles, lift.predicted, "predicted × %{y:.2f}", **line_fields),
            _build_marker_trace(name, colour, deciles, lift.observed, error_y=bars, customdata=texts),
        ]
    return build_series_chart(
        traces,
        xaxis=build_axis_layout("Decile of the predicted rate", dtick=1, showgrid=False),
        yaxis=build_axis_layout("Times the overall rate"),
    )


def build_actual_expected_figure(
    model: Model, feature: str, series: Mapping[str, Sequence[ActualExpected]], colours: Colours = None
) -> Figure:
    """Plot actual over expected with its 95% interval, for each range or category of `feature`."""
    if all(step.ratio.value is None for steps in series.values() for step in steps):
        return build_message_figure("No range of this feature has enough events, or an outcome is negative.")
    labels = [step.label for step in next(iter(series.values()))]
    positions, offsets = np.arange(len(labels)), _compute_dodge_offsets(len(series))
    traces = [build_reference_line("Ideal", [-0.5, len(labels) - 0.5], [1, 1])]
    for offset, (name, colour) in zip(offsets, list_colours(series, colours), strict=True):
        values, low, high, _ = np.array([step.ratio for step in series[name]], dtype=float).T
        texts = [
            f"{escape_text(step.label)}: {format_estimate(model, 'observed_expected_ratio', step.ratio)}"
            f"<br>{step.counts.row_count:,} cases"
            for step in series[name]
        ]
        bars = _build_error_bars(values, low, high, colour)
        traces.append(
            _build_marker_trace(name, colour, positions + offset, values, error_y=bars, customdata=texts)
        )
    ticks = {
        "tickvals": positions.tolist(),
        "ticktext": [escape_text(label, _MAX_TICK_LENGTH) for label in labels],
    }
    return build_series_chart(
        traces,
        xaxis=build_axis_layout(
            model.format_term_title([feature]),
            showgrid=False,
            tickangle=-35,
            ticklabeloverflow="allow",
            **ticks,
        ),
        yaxis=build_axis_layout("Actual / expected"),
    )


def _list_pooled_rows(pooled: Mapping[str, PooledEstimate]) -> list[ForestRow]:
    means = {name: Estimate(item.value, item.low, item.high) for name, item in pooled.items()}
    predictions = {
        name: Estimate(item.value, item.prediction_low, item.prediction_high)
        for name, item in pooled.items()
        if item.prediction_low is not None
    }
    return [ForestRow("Pooled", means), ForestRow("At a new site", predictions, "needs three sites")]


def build_forest_figure(
    model: Model, key: str, sites: Sequence[ForestRow], pooled: Mapping[str, PooledEstimate]
) -> Figure:
    """Plot the metric `key` with its 95% interval for each of `sites`, then the `pooled` estimate of each version.

    The text beside each row is that of the last version.
    """
    definition, rows = METRICS[key], [*sites, *(_list_pooled_rows(pooled) if pooled else [])]
    versions = dict.fromkeys(name for row in rows for name in row.estimates)
    symbols = ["square"] * len(sites) + ["diamond", "diamond-open"]
    traces, texts = [], [row.placeholder for row in rows]
    for offset, (name, colour) in zip(
        _compute_dodge_offsets(len(versions)), assign_colours(versions), strict=True
    ):
        estimates = [row.estimates.get(name, Estimate()) for row in rows]
        values, low, high, _ = np.array(estimates, dtype=float).T
        texts = [
            row.placeholder if estimate.value is None else format_estimate(model, key, estimate)
            for row, estimate in zip(rows, estimates, strict=True)
        ]
        fields = {
            "marker": {"color": colour, "size": 8, "symbol": symbols[: len(rows)]},
            "error_x": _build_error_bars(values, low, high, colour),
            "customdata": texts,
        }
        traces.append(_build_marker_trace(name, colour, values, np.arange(len(rows)) + offset, **fields))
    style = {"type": "line", "line": {"color": theme.ZERO_LINE, "width": 1}}
    shapes = []
    if definition.ideal is not None:
        shapes.append(
            style | {"yref": "paper", "y0": 0, "y1": 1, "x0": definition.ideal, "x1": definition.ideal}
        )
    if pooled:
        shapes.append(
            style | {"xref": "paper", "x0": 0, "x1": 1, "y0": len(sites) - 0.65, "y1": len(sites) - 0.65}
        )
    text_style = {"xref": "paper", "x": 1, "xanchor": "left", "xshift": 8, "showarrow": False}
    # A label is above its row, so that a long name does not narrow the plot.
    label_style = text_style | {"x": 0, "xshift": 0, "yanchor": "bottom", "yshift": 2 + 3 * len(versions)}
    annotations = [
        label_style | {"y": index, "text": escape_text(row.label)} for index, row in enumerate(rows)
    ]
    annotations += [text_style | {"y": index, "text": text} for index, text in enumerate(texts) if text]
    is_percentage = definition.unit == "fraction" or (
        definition.unit == "prediction" and has_probabilities(model)
    )
    figure = build_series_chart(
        traces,
        xaxis=build_axis_layout(definition.label, tickformat=".3~%" if is_percentage else ""),
        yaxis=build_axis_layout(visible=False, range=[len(rows) - 0.6, -0.7]),
        shapes=shapes,
        annotations=annotations,
    )
    figure["layout"]["margin"] |= {"l": 12, "r": 16 + 6.5 * max(map(len, texts))}
    _limit_axis_to_sites(figure, sites, definition.ideal)
    return figure


def _limit_axis_to_sites(figure: Figure, sites: Sequence[ForestRow], ideal: float | None) -> None:
    """Limit the x range of `figure`, so that the wide pooled interval of a few sites does not squash the others."""
    bounds = [
        bound for row in sites for item in row.estimates.values() for bound in item[:3] if bound is not None
    ]
    if len(set(bounds)) > 1:
        bounds += [] if ideal is None else [ideal]
        padding = 0.25 * (max(bounds) - min(bounds))
        limits = {"clipmin": min(bounds) - padding, "clipmax": max(bounds) + padding, "include": ideal}
        figure["layout"]["xaxis"]["autorangeoptions"] = limits

"""Performance curves of several versions of a model in one figure.

`versions` maps a legend name to that version's predictions for the same rows. "Original", "Current" (or
"Edited") and "Preview" have their standard colours. To overlay datasets instead, pass one item per dataset, and
their `colours` by name. A figure without data displays the reason.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.performance import curves
from ebm_engine.evaluation.performance.metric_formulas import PREVALENCE
from ebm_engine.figures import theme
from ebm_engine.figures.charts import Trace, Versions, assign_colours, build_chart, build_message_figure
from ebm_engine.figures.theme import Figure, build_axis_layout, escape_text, serialize_values
from ebm_engine.model.descriptions import format_outcome_name

type Colours = Mapping[str, str] | None

_MAX_LEGEND_NAME_LENGTH = 30
#: The characters that fit in one legend row, and those that an entry's symbol and spacing occupy.
_LEGEND_ROW_LENGTH, _LEGEND_SYMBOL_LENGTH = 78, 8
_NO_OUTCOMES_MESSAGE = "None of these rows has an outcome."
_ONE_CLASS_MESSAGE = "This curve needs rows of the positive class and of another."
_HISTOGRAM_SHAPE = np.array([64, 28])
_FRACTION_AXIS = {"tickformat": ".0%", "range": [-0.02, 1.02]}


def list_colours(series: Mapping[str, object], colours: Colours) -> Iterable[tuple[str, str]]:
    """List `(name, colour)` for each key of `series`, from `colours` or else as model versions."""
    return assign_colours(series) if colours is None else [(name, colours[name]) for name in series]


def build_series_chart(traces: list[Trace], **layout: Any) -> Figure:
    """Build a figure whose top margin fits the legend of `traces`."""
    lengths = [
        len(trace["name"]) + _LEGEND_SYMBOL_LENGTH for trace in traces if trace.get("showlegend", True)
    ]
    # A legend that wraps gives every entry the width of the widest.
    entries_per_row = _LEGEND_ROW_LENGTH // max(lengths, default=1) or 1
    legend_rows = 1 if sum(lengths) <= _LEGEND_ROW_LENGTH else -(-len(lengths) // entries_per_row)
    figure = build_chart(traces, legend_rows, showlegend=len(lengths) > 1, **layout)
    figure["layout"]["legend"] |= {"tracegroupgap": 0, "traceorder": "normal"}
    figure["layout"]["margin"]["t"] -= 16
    return figure


def build_line_trace(
    name: str, colour: str, x: ArrayLike, y: ArrayLike, hover_template: str, **overrides: Any
) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines",
        "name": escape_text(name, _MAX_LEGEND_NAME_LENGTH),
        "x": serialize_values(x),
        "y": serialize_values(y),
        # The original's line is wider, so that it remains visible under a nearly identical version.
        "line": {"color": colour, "width": 3.5 if colour == theme.ORIGINAL else 1.8},
        "hovertemplate": hover_template,
    } | overrides


def build_reference_line(
    name: str, x: ArrayLike, y: ArrayLike, dash: str = "dot", show_legend: bool = False
) -> Trace:
    style = {"color": theme.ZERO_LINE, "width": 1.2, "dash": dash}
    return build_line_trace(
        name, "", x, y, "", line=style, hoverinfo="skip", showlegend=show_legend, legendrank=2000
    )


def _get_first_version(versions: Versions) -> Predictions:
    return next(iter(versions.values()))


def build_diagonal_line(*values: np.ndarray) -> Trace:
    all_values = np.concatenate(values)
    finite = all_values[np.isfinite(all_values)]
    ends = [finite.min(), finite.max()] if len(finite) else []
    return build_reference_line("Ideal", ends, ends)


def build_calibration_figure(versions: Versions) -> Figure:
    """Plot mean observed against mean predicted values by decile, with 95% intervals of the observed mean."""
    first = _get_first_version(versions)
    if not len(first.labelled):
        return build_message_figure(_NO_OUTCOMES_MESSAGE)
    is_regression = first.task == "regression"
    number_format = ".4g" if is_regression else ".1%"
    hover_template = (
        f"predicted %{{x:{number_format}}}<br>observed %{{y:{number_format}}}<br>%{{customdata:,}} cases"
    )
    curve_by_version = {
        name: curves.compute_calibration_curve(predictions) for name, predictions in versions.items()
    }
    traces = [build_diagonal_line(*(values for curve in curve_by_version.values() for values in curve[:2]))]
    for name, colour in assign_colours(versions):
        curve = curve_by_version[name]
        bars = {
            "array": serialize_values(curve.high - curve.observed),
            "arrayminus": serialize_values(curve.observed - curve.low),
        }
        style = {"color": theme.format_rgba(colour, 0.6), "thickness": 1, "width": 0}
        overrides = {"mode": "lines+markers", "error_y": bars | style, "customdata": curve.counts.tolist()}
        traces.append(
            build_line_trace(name, colour, curve.predicted, curve.observed, hover_template, **overrides)
        )
    return build_chart(traces, **build_calibration_axes(first))


def build_calibration_axes(predictions: Predictions) -> dict[str, Any]:
    """Build the `xaxis` and `yaxis` layouts of a calibration plot of `predictions`."""
    if predictions.task == "regression":
        titles = (
            ("Mean predicted", "Mean observed")
            if predictions.exposures is None
            else ("Predicted rate", "Observed rate")
        )
        return {"xaxis": build_axis_layout(titles[0]), "yaxis": build_axis_layout(titles[1])}
    fraction_axis = {"tickformat": ".3~%", "rangemode": "tozero"}
    label = predictions.model.class_names[predictions.positive_index]
    return {
        "xaxis": build_axis_layout(
            f"Predicted probability of {format_outcome_name(predictions.model, label)}",
            **fraction_axis,
        ),
        "yaxis": build_axis_layout("Observed share", **fraction_axis),
    }


def _build_threshold_traces(
    versions: Versions, colours: Colours, x_field: str, y_field: str, hover_template: str
) -> list[Trace]:
    """Plot `y_field` against `x_field` of each version's `ThresholdCurve`, and mark the selected threshold."""
    traces = []
    hover_template = "threshold %{customdata:.1%}<br>" + hover_template
    for name, colour in list_colours(versions, colours):
        predictions = versions[name]
        curve = curves.compute_threshold_curve(predictions)
        xs, ys, thresholds = getattr(curve, x_field), getattr(curve, y_field), curve.thresholds
        if not len(xs):
            return []
        traces.append(
            build_line_trace(
                name,
                colour,
                xs,
                ys,
                hover_template,
                customdata=serialize_values(thresholds),
                legendgroup=name,
            )
        )
        if (is_at_threshold := thresholds == predictions.threshold).any():
            marker_fields = {"mode": "markers", "marker": {"color": colour, "size": 9}, "showlegend": False}
            traces.append(
                build_line_trace(
                    name,
                    colour,
                    xs[is_at_threshold],
                    ys[is_at_threshold],
                    hover_template,
                    customdata=[predictions.threshold],
                    legendgroup=name,
                    **marker_fields,
                )
            )
    return traces


def build_roc_figure(versions: Versions, colours: Colours = None) -> Figure:
    hover_template = "sensitivity %{y:.1%}<br>false positive rate %{x:.1%}"
    traces = _build_threshold_traces(versions, colours, "false_positive_rate", "sensitivity", hover_template)
    if not traces:
        return build_message_figure(_ONE_CLASS_MESSAGE)
    return build_series_chart(
        [build_reference_line("Chance", [0, 1], [0, 1]), *traces],
        xaxis=build_axis_layout("False positive rate (1 − specificity)", **_FRACTION_AXIS),
        yaxis=build_axis_layout("Sensitivity", **_FRACTION_AXIS),
    )


def build_precision_recall_figure(versions: Versions, colours: Colours = None) -> Figure:
    hover_template = "sensitivity %{x:.1%}<br>PPV %{y:.1%}"
    if not (traces := _build_threshold_traces(versions, colours, "sensitivity", "precision", hover_template)):
        return build_message_figure(_ONE_CLASS_MESSAGE)
    if colours is None:
        prevalence = PREVALENCE.compute_value(_get_first_version(versions).labelled)
        traces.insert(0, build_reference_line("Prevalence", [0, 1], [prevalence] * 2, show_legend=True))
    return build_series_chart(
        traces,
        xaxis=build_axis_layout("Sensitivity (recall)", **_FRACTION_AXIS),
        yaxis=build_axis_layout("PPV (precision)", **_FRACTION_AXIS),
    )


def build_net_benefit_figure(versions: Versions, colours: Colours = None) -> Figure:
    """Plot net benefit against threshold (the decision curve), with treat-all and treat-none reference lines.

    With `colours`, each dataset has a treat-all line in its colour.
    """
    first = _get_first_version(versions)
    if not len(first.labelled):
        return build_message_figure(_NO_OUTCOMES_MESSAGE)
    hover_template = "threshold %{x:.1%}<br>net benefit %{y:.4f}"
    traces = [build_reference_line("Treat none", [0, 1], [0, 0], show_legend=True)]
    max_threshold = first.threshold or 0.0
    for name, colour in list_colours(versions, colours):
        thresholds, benefits, treat_all = curves.compute_net_benefit_curve(versions[name])
        treat_all_line = build_reference_line("Treat all", thresholds, treat_all, "dash", colours is None)
        if colours is not None:
            treat_all_line["line"]["color"] = theme.format_rgba(colour, 0.55)
            traces.append(treat_all_line | {"legendgroup": name})
        elif len(traces) == 1:
            traces.append(treat_all_line)
        traces.append(build_line_trace(name, colour, thresholds, benefits, hover_template, legendgroup=name))
        max_threshold = thresholds[benefits > 0.02 * treat_all[0]].max(initial=max_threshold)
    # Net benefit is at most the prevalence, but has no lower bound.
    max_benefit = max(PREVALENCE.compute_value(item.labelled) for item in versions.values()) or 0.01
    threshold_line = {
        "type": "line",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": theme.ZERO_LINE, "width": 1},
    }
    return build_series_chart(
        traces,
        xaxis=build_axis_layout(
            "Threshold", tickformat=".0%", range=[0, min(1.0, 1.1 * float(max_threshold) or 1.0)]
        ),
        yaxis=build_axis_layout(
            "Net benefit per case", range=[-0.2 * float(max_benefit), 1.08 * float(max_benefit)]
        ),
        shapes=[]
        if first.threshold is None
        else [threshold_line | {"x0": first.threshold, "x1": first.threshold}],
    )


def _build_residual_interval_trace(
    name: str, colour: str, predictions: Predictions, as_residuals: bool
) -> Trace:
    predicted, low, high = curves.compute_residual_quantiles(predictions)
    x = np.r_[predicted, np.nan, predicted]
    y = np.r_[low, np.nan, high] + x * (not as_residuals)
    hover_template = "eight in ten cases lie between the lines<br>predicted %{x:.4g}: %{y:.4g}"
    return build_line_trace(name, colour, x, y, hover_template, mode="lines+markers", marker={"size": 4})


def _build_histogram_traces(x: np.ndarray, y: np.ndarray, colour: str) -> list[Trace]:
    """Build a 2-D histogram of `x` and `y` that resembles a scatter plot, with bins the size of a marker.

    A real scatter plot would be too slow, because the browser takes 0.1 ms to draw each marker.
    """
    coordinates = np.array([x, y]).compress(np.isfinite(x + y), axis=1)
    if not coordinates.size:
        return []
    minima = coordinates.min(axis=1)
    spans = coordinates.max(axis=1) - minima
    steps = np.where(spans > 0, spans, 1.0) / (_HISTOGRAM_SHAPE - 1)
    x_bins, y_bins = ((coordinates - minima[:, None]) / steps[:, None] + 0.5).astype(np.intp)
    counts = np.bincount(y_bins * _HISTOGRAM_SHAPE[0] + x_bins, minlength=_HISTOGRAM_SHAPE.prod())
    # A bin with a single row stays visible regardless of the maximum count.
    colour_scale = [
        [fraction, theme.format_rgba(colour, opacity)]
        for fraction, opacity in ((0, 0.22), (0.1, 0.4), (1, 0.7))
    ]
    histogram = {
        "type": "heatmap",
        "z": serialize_values(np.where(counts, counts, np.nan).reshape(_HISTOGRAM_SHAPE[::-1])),
    }
    histogram |= dict(zip(("x0", "y0", "dx", "dy"), [*minima.tolist(), *steps.tolist()], strict=True))
    hover_fields = {"hovertemplate": "%{z:,} near %{x:.3g}, %{y:.3g}<extra></extra>", "hoverongaps": False}
    return [
        histogram
        | hover_fields
        | {"colorscale": colour_scale, "zmin": 0, "zmax": int(counts.max()), "showscale": False}
    ]


def _build_scatter_figure(versions: Versions, as_residuals: bool) -> Figure:
    """Plot the outcomes, or with `as_residuals` the residuals, against the predictions of the last of `versions`.

    Every version also gets lines at the 10% and 90% quantiles of its residuals.
    """
    *_, (name, colour) = assign_colours(versions)
    last = versions[name].labelled
    if not len(last):
        return build_message_figure(_NO_OUTCOMES_MESSAGE)
    reference_line = build_diagonal_line(last.prediction)
    traces = [
        *_build_histogram_traces(
            last.prediction, last.observed - last.prediction if as_residuals else last.observed, colour
        ),
        reference_line | {"y": [0] * len(reference_line["x"])} if as_residuals else reference_line,
        *(
            _build_residual_interval_trace(name, colour, versions[name], as_residuals)
            for name, colour in assign_colours(versions)
        ),
    ]
    return build_chart(
        traces,
        xaxis=build_axis_layout("Predicted (8 in 10 lie between the lines)"),
        yaxis=build_axis_layout("Observed − predicted" if as_residuals else "Observed"),
    )


def build_residuals_figure(versions: Versions) -> Figure:
    return _build_scatter_figure(versions, as_residuals=True)


def build_predicted_observed_figure(versions: Versions) -> Figure:
    return _build_scatter_figure(versions, as_residuals=False)

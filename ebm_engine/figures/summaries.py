"""Small figures for `render_svg`: calibration by decile, and a drifted feature's two distributions."""

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.drift.feature_drift import FeatureDrift
from ebm_engine.figures import theme
from ebm_engine.figures.performance import build_calibration_figure
from ebm_engine.figures.theme import Figure, escape_text
from ebm_engine.formatting import format_number
from ebm_engine.model import CategoricalAxis

_BAR_WIDTH = 0.36


def build_small_calibration_figure(predictions: Predictions) -> Figure:
    """Plot the observed against the predicted mean of each decile of `predictions`, with one-word axis titles."""
    figure = build_calibration_figure({"Current": predictions})
    for name, title in (("xaxis", "Predicted"), ("yaxis", "Observed")):
        figure["layout"][name]["title"]["text"] = title
    return figure


def _format_step_label(drift: FeatureDrift, step: int) -> str:
    """Return the category of the merged bin `step`, or its lower bound."""
    bins = np.flatnonzero(drift.bin_steps == step)
    if isinstance(drift.axis, CategoricalAxis):
        return escape_text(drift.axis.names[bins[0] - 1]) if len(bins) == 1 else "other"
    cuts = drift.axis.cuts
    if bins[0] > 1:
        return f"{format_number(cuts[bins[0] - 2], 4)}+"
    return escape_text(f"<{format_number(cuts[bins[-1] - 1], 4)}") if bins[-1] <= len(cuts) else "any"


def build_drift_figure(drift: FeatureDrift) -> Figure:
    """Plot the fraction of the reference (grey) and of the dataset in each merged bin of `drift`."""
    series = (
        (theme.ORIGINAL, -_BAR_WIDTH / 2, np.bincount(drift.bin_steps, drift.reference_fractions)),
        (theme.CURRENT, _BAR_WIDTH / 2, np.bincount(drift.bin_steps, drift.fractions)),
    )
    steps = np.arange(drift.bin_steps[-1] + 1)
    traces = [
        {
            "type": "bar",
            "x": (steps + offset).tolist(),
            "y": fractions.tolist(),
            "base": 0,
            "width": 0.8 * _BAR_WIDTH,
            "marker": {"color": colour},
        }
        for colour, offset, fractions in series
    ]
    # Numeric labels are thinned from the last one, which is where values beyond the training range fall.
    labelled_steps = steps[1:-1] if isinstance(drift.axis, CategoricalAxis) else steps[-2:0:-3][::-1]
    labels = ["missing", *(_format_step_label(drift, step) for step in labelled_steps), "unseen"]
    tick_values = [0, *labelled_steps.tolist(), int(steps[-1])]
    max_fraction = max(float(fractions.max()) for *_, fractions in series)
    return theme.build_figure(
        traces,
        xaxis={"range": [-0.6, len(steps) - 0.4], "tickvals": tick_values, "ticktext": labels},
        yaxis={"range": [0, 1.05 * max_fraction], "tickformat": ".0%"},
    )

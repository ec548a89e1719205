"""The strip below a main effect: the distribution of the training data, and that of each dataset."""

import math
from statistics import median
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.drift.distributions import ValueDistribution
from ebm_engine.figures import theme
from ebm_engine.figures.axis_scales import BAR_WIDTH, AxisScale, add_special_bins, compute_marginal_weights
from ebm_engine.model import MISSING, REAL, UNSEEN, Axis, ContinuousAxis, FloatArray, IndexArray, Term

type Trace = dict[str, Any]

_MAX_STEP_COUNT, _MIN_DATASET_STEP_COUNT = 70, 10
#: A dataset's peak is clipped at this multiple of the training peak, so that it does not flatten the other curves.
_MAX_PEAK_RATIO = 2.5
_MAX_LEGEND_LENGTH = 18


class DatasetDistribution(Struct, frozen=True, eq=False):
    """The weighted distribution of one feature in a dataset."""

    name: str
    row_count: int
    #: The fraction of the weight in each bin of the feature's axis.
    bin_fractions: FloatArray
    #: None for a categorical feature.
    values: ValueDistribution | None

    @classmethod
    def from_dataset(
        cls, name: str, dataset: Dataset, axis: Axis, row_indices: IndexArray | None = None
    ) -> Self:
        """Build the distribution on `axis` of all rows of `dataset`, or of `row_indices`."""
        rows = slice(None) if row_indices is None else row_indices
        weights = dataset.target.weights[rows]
        totals = np.bincount(dataset.rows.get_bins(axis)[rows], weights, axis.size)
        is_numeric = isinstance(axis, ContinuousAxis)
        values = ValueDistribution.from_dataset(dataset, axis.feature, row_indices) if is_numeric else None
        return cls(name, len(weights), totals / (totals.sum() or 1.0), values)

    def compute_hidden_fraction(self, scale: AxisScale) -> float:
        """Return the fraction of the weight on numbers outside the visible range of `scale`."""
        return self.values.compute_outside_fraction(*scale.values[[0, -1]]) if self.values else 0.0


class _Histogram(NamedTuple):
    #: The axis positions that bound the steps.
    edges: FloatArray
    #: The fraction of the weight that is missing, in each step, and unseen.
    fractions: FloatArray

    @property
    def median_width(self) -> float:
        return median(np.diff(self.edges).tolist() or [0]) or 1.0

    @property
    def densities(self) -> FloatArray:
        """The fraction per unit of position in each step. A narrow step counts as one of the median width."""
        return self.fractions[REAL] / np.maximum(np.diff(self.edges), self.median_width)


def _compute_step_edges(scale: AxisScale, step_count: int) -> FloatArray:
    """Return the positions that bound the steps: the bin edges if there are few, else `step_count` equal steps."""
    axis = scale.axis
    edges = scale.compute_edge_positions(axis)
    if not isinstance(axis, ContinuousAxis) or axis.size - 2 <= min(step_count, _MAX_STEP_COUNT / 2):
        return np.unique(edges)
    # For an integer feature, each step must span equally many integers to avoid aliasing.
    step = (edges[-1] - edges[0]) / step_count
    is_integer = not scale.is_quantile and (axis.cuts % 0.5 == 0).mean() > 0.9
    inner_edges = (
        np.arange(edges[0] // 1 + 0.5, edges[-1], np.ceil(step))
        if is_integer
        else np.arange(edges[0], edges[-1], step)
    )
    return np.unique(np.append(inner_edges[inner_edges > edges[0]], edges[[0, -1]]))


def _build_histogram(
    scale: AxisScale, bin_fractions: FloatArray, step_count: int, values: ValueDistribution | None = None
) -> _Histogram:
    """Divide a distribution into steps. Without `values`, each of `bin_fractions` is spread evenly over its bin."""
    edges = _compute_step_edges(scale, step_count)
    value_edges = np.interp(edges, scale.positions, scale.values)
    if values is not None:
        fractions = values.compute_fractions(value_edges)
    elif isinstance(scale.axis, ContinuousAxis):
        cumulative = np.append(0, np.cumsum(bin_fractions[REAL]))
        fractions = np.diff(
            np.interp(value_edges, scale.axis.compute_edges(scale.feature.bounds), cumulative)
        )
    else:
        fractions = np.resize(bin_fractions[REAL][scale.visible_ranks], len(edges) - 1)
    return _Histogram(edges, add_special_bins(bin_fractions[MISSING], fractions, bin_fractions[UNSEEN]))


def _compute_heights(histograms: list[_Histogram], is_numeric: bool) -> list[FloatArray]:
    """Scale `histograms` to heights from 0 to 1 that are comparable between them. The first is the reference."""
    if not is_numeric:
        max_fraction = max(histogram.fractions.max() for histogram in histograms) or 1.0
        return [histogram.fractions / max_fraction for histogram in histograms]
    peaks = [histogram.densities.max(initial=0.0) for histogram in histograms]
    peak = min(max(peaks), _MAX_PEAK_RATIO * peaks[0] or math.inf)
    # The missing and unseen bins have no width, so they share the steps' scale only as long as they fit on it.
    special_peak = max(
        peak * histograms[0].median_width,
        *(histogram.fractions[[MISSING, UNSEEN]].max() for histogram in histograms),
    )
    return [
        add_special_bins(
            histogram.fractions[MISSING] / (special_peak or 1.0),
            np.minimum(histogram.densities / (peak or 1.0), 1.0),
            histogram.fractions[UNSEEN] / (special_peak or 1.0),
        )
        for histogram in histograms
    ]


def _compute_step_extents(scale: AxisScale, edges: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the start and end x coordinates of the histogram bars between `edges`, and of missing and unseen."""
    gap = 0.0 if isinstance(scale.axis, ContinuousAxis) else (1 - BAR_WIDTH) / 2
    missing, unseen = scale.missing_interval, scale.unseen_interval
    inset = (missing[1] - missing[0]) / 4
    return (
        add_special_bins(missing[0] + inset, edges[:-1] + gap, unseen[0] + inset),
        add_special_bins(missing[1] - inset, edges[1:] - gap, unseen[1] - inset),
    )


def _build_trace(x: FloatArray, y: FloatArray, **settings: Any) -> Trace:
    coordinates = {"x": theme.round_coordinates(x), "y": theme.round_coordinates(y)}
    return (
        {"type": "scatter", "yaxis": "y2", "showlegend": False, "hoverinfo": "skip"} | coordinates | settings
    )


def _build_hover_fields(fractions: FloatArray, subject: str) -> Trace:
    """Build the trace fields that report `fractions` of `subject`, which must be escaped."""
    # The subject is passed as `meta`, because Plotly would expand placeholders in the template itself.
    return {
        "hoverinfo": "all",
        "customdata": fractions.round(5).tolist(),
        "meta": [subject],
        "hovertemplate": "%{customdata:.2~%} of %{meta[0]}<extra></extra>",
    }


def _build_training_traces(scale: AxisScale, histogram: _Histogram, heights: FloatArray) -> list[Trace]:
    starts, ends = _compute_step_extents(scale, histogram.edges)
    return [
        _build_trace(
            np.ravel([starts, ends], "F"),
            np.ravel([heights, np.zeros(len(heights))], "F"),
            mode="lines",
            line={"shape": "hv", "width": 0},
            fill="tozeroy",
            fillcolor=theme.format_rgba(theme.ORIGINAL, 0.55),
            name="Training cases",
        ),
        _build_trace(starts / 2 + ends / 2, heights, mode="none")
        | _build_hover_fields(histogram.fractions, "the training data"),
    ]


def _build_dataset_trace(
    scale: AxisScale, histogram: _Histogram, heights: FloatArray, name: str, index: int, count: int
) -> Trace:
    """Draw dataset `index` of `count`: a step line over numbers, and a stem on each category, missing and unseen.

    They form one trace, because Plotly's rendering time grows with the number of traces.
    """
    starts, ends = _compute_step_extents(scale, histogram.edges)
    is_numeric, has_stem = isinstance(scale.axis, ContinuousAxis), histogram.fractions > 0
    has_stem[REAL] &= not is_numeric
    stem_x, stem_steps = (
        (starts + (ends - starts) * (index + 1) / (count + 1))[has_stem],
        np.flatnonzero(has_stem),
    )
    gaps = np.full(len(stem_x), np.nan)
    x = np.ravel([stem_x, stem_x, gaps], "F")
    y = np.ravel([np.zeros(len(gaps)), heights[has_stem], gaps], "F")
    steps = np.repeat(stem_steps, 3)
    if is_numeric:
        line_steps = np.minimum(np.arange(1, len(heights)), len(heights) - 2)
        x, y, steps = (
            np.append(x, histogram.edges),
            np.append(y, heights[line_steps]),
            np.append(steps, line_steps),
        )
    return _build_trace(
        x,
        y,
        mode="lines",
        line={
            "shape": "hv",
            "color": theme.DATASETS[index % len(theme.DATASETS)],
            "width": 1.6 if is_numeric else 3.5,
        },
        name=theme.escape_text(name, _MAX_LEGEND_LENGTH),
        showlegend=True,
        legendrank=7000 + index,
        legendgrouptitle={"text": "Datasets"},
    ) | _build_hover_fields(histogram.fractions[steps], f"the cases in {theme.escape_text(name, 60)}")


def build_density_traces(
    term: Term, scale: AxisScale, distributions: tuple[DatasetDistribution, ...] = ()
) -> list[Trace]:
    """Build the strip's traces from the training weights of `term`, if it has any, and from `distributions`."""
    histograms = []
    has_weights = term.weights is not None and bool(term.weights.any())
    if has_weights:
        weights = compute_marginal_weights(term, scale.axis.feature)
        histograms.append(_build_histogram(scale, weights / weights.sum(), _MAX_STEP_COUNT))
    for distribution in distributions:
        # Fewer rows get wider steps, which smooths their sampling noise.
        step_count = min(
            max(round(3 * distribution.row_count ** (1 / 3)), _MIN_DATASET_STEP_COUNT), _MAX_STEP_COUNT
        )
        histograms.append(
            _build_histogram(scale, distribution.bin_fractions, step_count, distribution.values)
        )
    if not histograms:
        return []
    curves = list(
        zip(histograms, _compute_heights(histograms, isinstance(scale.axis, ContinuousAxis)), strict=True)
    )
    traces = _build_training_traces(scale, *curves.pop(0)) if has_weights else []
    for index, (distribution, curve) in enumerate(zip(distributions, curves, strict=True)):
        traces.append(_build_dataset_trace(scale, *curve, distribution.name, index, len(distributions)))
    return traces

"""The mapping between a feature's bins and the coordinates of a plot axis."""

from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from ebm_engine.editing.selection import Region
from ebm_engine.figures.theme import build_axis_layout, escape_text, wrap_text
from ebm_engine.formatting import format_axis_number
from ebm_engine.model import (
    REAL,
    Axis,
    CategoricalAxis,
    ContinuousAxis,
    Feature,
    FloatArray,
    Model,
    Term,
)
from ebm_engine.model.labels import find_label, list_bin_names

type Span = Literal["bulk", "full", "quantile", "selection"]

#: The fraction of a category's width that its bars occupy.
BAR_WIDTH = 0.72
_TAIL_FRACTION = 0.01
#: The characters of a label, and the lines of text, that fit along an axis in the space of one numeric tick.
_CHARACTERS_PER_TICK, _LINES_PER_TICK = 11, 3.5
_MIN_WRAPPED_LENGTH, _MAX_LABEL_LENGTH, _MAX_ROTATED_LENGTH = 9, 22, 14


def compute_marginal_weights(term: Term, feature: str) -> FloatArray:
    """Return the weights of `term` summed over all axes except that of `feature`."""
    axis_index = term.features.index(feature)
    return term.get_effective_weights().sum(axis=tuple(set(range(len(term.axes))) - {axis_index}))


def add_special_bins(missing: float, real: FloatArray, unseen: float) -> FloatArray:
    """Concatenate the values for the missing bin, the real bins and the unseen bin."""
    return np.concatenate([[missing], real, [unseen]])


def compute_linear_ticks(low: float, high: float, count: int = 8) -> FloatArray:
    """Return about `count` ticks from `low` to `high`, at a step of 1, 2 or 5 times a power of ten."""
    raw_step = (high - low) / count
    magnitude = 10 ** np.floor(np.log10(raw_step))
    step = magnitude * min(size for size in (1, 2, 5, 10) if size * magnitude >= raw_step)
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0


def compute_log_ticks(low: float, high: float) -> list[float]:
    """Return the ticks of a logarithmic axis from `low` to `high`."""
    low, high = max(low, 1e-300), min(high, 1e300)
    if high < 3 * low:
        return [float(f"{tick:.12g}") for tick in compute_linear_ticks(low, high, 7)]
    decades = range(int(np.log10(low)) - 1, int(np.log10(high)) + 1)
    for digits in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,)):
        ticks = [
            tick
            for power in decades
            for digit in digits
            if low <= (tick := float(f"{digit}e{power}")) <= high
        ]
        if len(ticks) <= 8:
            break
    return ticks[:: len(ticks) // 9 + 1]


def format_bin_labels(axis: Axis, feature: Feature | None = None) -> list[str]:
    """Return a label for each bin of `axis`, including missing and unseen, with the display labels of `feature`."""
    names = list_bin_names(feature, axis) if feature else []
    if isinstance(axis, CategoricalAxis):
        return ["missing", *(names or axis.names), "unseen"]
    if names and all(names):
        return ["missing", *names, "unseen"]
    cuts = [format_axis_number(cut) for cut in axis.cuts.tolist()]
    if not cuts:
        return ["missing", "any value", "unseen"]
    inner = [f"{low} to {high}" for low, high in pairwise(cuts)]
    return ["missing", f"under {cuts[0]}", *inner, f"{cuts[-1]} and up", "unseen"]


@lru_cache(maxsize=16)
def format_hover_labels(axis: Axis, feature: Feature) -> np.ndarray:
    """Return the label of each bin of `axis`, escaped for Plotly.

    The result is cached, because every click in the dashboard redraws the same axis.
    """
    labels, has_text = format_bin_labels(axis, feature), isinstance(axis, CategoricalAxis) or feature.labels
    return np.array([escape_text(label, 70) for label in labels] if has_text else labels, dtype=object)


class AxisScale(NamedTuple):
    """An increasing, piecewise linear map from a feature's `values` to `positions` on a plot axis.

    For a categorical feature, `values` are category ranks. The missing bin is drawn before the first position, and
    the unseen bin after the last.
    """

    feature: Feature
    axis: Axis
    values: FloatArray
    positions: FloatArray
    is_quantile: bool = False
    #: The fraction of the training weight outside the visible range.
    hidden_fraction: float = 0.0

    @property
    def _special_bin_width(self) -> float:
        """The width of the missing bin, and of the unseen bin."""
        length = float(self.positions[-1] - self.positions[0])
        return length * (0.07 if isinstance(self.axis, ContinuousAxis) else max(0.07, 0.6 / length))

    @property
    def missing_interval(self) -> tuple[float, float]:
        return self.positions[0] - 1.3 * self._special_bin_width, self.positions[
            0
        ] - 0.3 * self._special_bin_width

    @property
    def unseen_interval(self) -> tuple[float, float]:
        return self.positions[-1] + 0.3 * self._special_bin_width, self.positions[
            -1
        ] + 1.3 * self._special_bin_width

    @property
    def visible_ranks(self) -> slice:
        """The slice of category ranks that are visible. A rank is a category's index in `axis.names`."""
        return slice(int(self.values[0] + 0.5), int(self.values[-1] + 0.5))

    def map_values(self, values: Any) -> FloatArray:
        """Map `values` to axis positions, clipped to the visible range."""
        return np.interp(values, self.values, self.positions)

    def compute_edge_positions(self, axis: Axis) -> FloatArray:
        """Return the plot positions of the bin edges of `axis`, excluding the missing and unseen bins.

        `axis` may be any axis of this scale's feature, not only `self.axis`.
        """
        inner_edges = axis.cuts if isinstance(axis, ContinuousAxis) else np.arange(axis.size - 3) + 0.5
        return self.map_values(np.concatenate([[-np.inf], inner_edges, [np.inf]]))

    def compute_bin_extents(self, axis: Axis) -> tuple[FloatArray, FloatArray]:
        """Return the start and end position of each bin of `axis`, including missing and unseen."""
        edges = self.compute_edge_positions(axis)
        missing, unseen = self.missing_interval, self.unseen_interval
        return add_special_bins(missing[0], edges[:-1], unseen[0]), add_special_bins(
            missing[1], edges[1:], unseen[1]
        )

    def find_selected_bins(self, start: float, end: float) -> list[int]:
        """Return the indices of the bins that a mouse drag from position `start` to position `end` selects.

        A bin of a continuous axis is selected if the drag covers its midpoint, and a bin of a categorical axis if the
        drag overlaps its bar. If no bin qualifies, the bin nearest the drag's midpoint is selected. On a continuous
        axis, a drag that reaches an end of the visible range also selects all bins beyond that end.
        """
        low, high = sorted([start, end])
        starts, ends = self.compute_bin_extents(self.axis)
        midpoints = starts / 2 + ends / 2
        covered = (midpoints >= low) & (midpoints <= high)
        if isinstance(self.axis, CategoricalAxis):
            bar_half_widths = (ends - starts) * BAR_WIDTH / 2
            covered = (
                (midpoints + bar_half_widths >= low)
                & (midpoints - bar_half_widths <= high)
                & (bar_half_widths > 0)
            )
        if covered.any():
            return np.flatnonzero(covered).tolist()
        midpoint = low / 2 + high / 2
        distances = np.where(ends > starts, np.maximum(starts - midpoint, midpoint - ends), np.inf)
        return [int(distances.argmin())]

    def compute_region_intervals(self, region: Region | None) -> list[tuple[float, float]]:
        """Return the `(start, end)` position intervals that `region` covers, or the entire axis if `region` is None."""
        if region is None:
            return [(self.missing_interval[0], self.unseen_interval[1])]
        intervals = [self.missing_interval] * region.missing + [self.unseen_interval] * region.unseen
        if region.values and region.categories is not None:
            is_selected = np.isin(
                range(self.axis.size), [self.axis.find_bin(label) for label in region.categories]
            )
            changes = np.flatnonzero(np.diff(is_selected[REAL], prepend=False, append=False)) - 0.5
            intervals += list(zip(changes[::2], changes[1::2], strict=True))
        elif region.values:
            low, high = (
                -np.inf if region.low is None else region.low,
                np.inf if region.high is None else region.high,
            )
            intervals.append((float(self.map_values(low)), float(self.map_values(high))))
        return intervals

    def _list_named_positions(self) -> dict[float, str]:
        """Return the name at the centre of each visible category or coded bin; empty for other numbers."""
        names, edges = list_bin_names(self.feature, self.axis), self.compute_edge_positions(self.axis)
        return {
            float(start + end) / 2: name
            for name, (start, end) in zip(names, pairwise(edges), strict=False)
            if end > start and (name or isinstance(self.axis, CategoricalAxis))
        }

    def _fit_names(
        self, names: dict[float, str], tick_count: int, is_vertical: bool
    ) -> tuple[dict[float, str], int]:
        """Wrap, rotate or thin out `names` so that none overlaps another, and return `(ticks, angle)`."""
        centres = np.array([np.mean(self.missing_interval), *names, np.mean(self.unseen_interval)])
        gaps = np.diff(centres) / (self.unseen_interval[1] - self.missing_interval[0])
        width = tick_count * _CHARACTERS_PER_TICK
        line_length = int(min(width * gaps[1:-1].min(initial=1.0), 2 * width * gaps[[0, -1]].min() - 7))
        max_length = max(map(len, names.values()))
        if not is_vertical and line_length >= min(max_length, _MIN_WRAPPED_LENGTH):
            return {position: wrap_text(name, line_length, 3) for position, name in names.items()}, 0
        line_count = tick_count * _LINES_PER_TICK * np.median(gaps[1:-1] if len(names) > 1 else gaps)
        line_length = _MAX_LABEL_LENGTH if is_vertical else _MAX_ROTATED_LENGTH
        max_lines, stride = (2, 1) if line_count >= 2 else (1, int(np.ceil(1 / line_count)))
        ticks = {position: wrap_text(name, line_length, max_lines) for position, name in names.items()}
        # A name within a line of "missing" or "unseen" is omitted.
        margin = 0.75 * (self.unseen_interval[1] - self.missing_interval[0]) / (tick_count * _LINES_PER_TICK)
        inner_ticks = [
            tick for tick in ticks.items() if centres[0] + margin <= tick[0] <= centres[-1] - margin
        ]
        return dict(inner_ticks[::stride]), 0 if is_vertical else -90

    def build_layout(
        self, tick_count: int = 8, is_narrow: bool = False, is_vertical: bool = False, **settings: Any
    ) -> dict[str, Any]:
        """Build the Plotly axis layout for an axis with space for `tick_count` numbers, with `settings` added."""
        angle = 0
        if names := self._list_named_positions():
            ticks, angle = self._fit_names(names, tick_count, is_vertical)
        else:
            ticks = {
                float(self.map_values(value)): escape_text(
                    find_label(self.feature, value) or format_axis_number(value), _CHARACTERS_PER_TICK
                )
                if self.feature.labels
                else format_axis_number(value)
                for value in (
                    self._compute_tick_values(tick_count) if isinstance(self.axis, ContinuousAxis) else ()
                )
            }
        if ticks and not names and (is_narrow or not is_vertical):
            # A tick label at either end would overlap the "missing" or "unseen" label. On a wide axis, a label of up
            # to two characters fits.
            low, high = self.positions[0], self.positions[-1]
            ticks = {
                position: text
                for position, text in ticks.items()
                if min(position - low, high - position)
                >= (0.3 if is_narrow else 0.05 * (len(text) - 2.1)) / tick_count * (high - low)
            }
        ticks = {
            sum(self.missing_interval) / 2: "<i>missing</i>",
            **ticks,
            sum(self.unseen_interval) / 2: "<i>unseen</i>",
        }
        unit = f" ({self.feature.unit})" if self.feature.unit else ""
        return build_axis_layout(
            self.feature.title + unit,
            30 if is_vertical else tick_count * _CHARACTERS_PER_TICK,
            type="linear",
            range=[float(self.missing_interval[0]), float(self.unseen_interval[1])],
            tickvals=[float(position) for position in ticks],
            ticktext=list(ticks.values()),
            showgrid=False,
            ticks="outside",
            ticklen=3,
            tickangle=angle,
            tickcolor="rgba(128,128,128,0.5)",
            **settings,
        )

    def _compute_tick_values(self, count: int) -> list[float]:
        low, high = self.values[[0, -1]]
        if not self.is_quantile:
            ticks = compute_linear_ticks(low, high, count)
            assert isinstance(self.axis, ContinuousAxis)
            # Cuts at half-integers indicate an integer feature, which needs no fractional ticks.
            is_integer = len(self.axis.cuts) and (self.axis.cuts % 1 == 0.5).all()
            return [tick for tick in ticks.tolist() if not is_integer or tick % 1 == 0]
        values = np.interp(np.linspace(0, 1, count + 1), self.positions, self.values)
        rounded = {float(f"{value:.3g}") for value in values}
        return sorted(value for value in rounded if low <= value <= high)


def build_axis_scale(
    model: Model, term: Term, name: str, span: Span = "bulk", region: Region | None = None
) -> AxisScale:
    """Build the scale for the feature `name` of `term`.

    `span` selects the visible range of a continuous feature. "full" shows all bins, "bulk" omits long tails with
    little training weight, and "selection" zooms in on `region`. "quantile" shows all bins, with widths that follow
    their training weight. Except with "quantile", the range is extended to include the bounds of `region`. A
    categorical feature shows all categories unless `span` is "selection".
    """
    feature, axis = model.get_feature(name), term.get_axis(name)
    if isinstance(axis, CategoricalAxis):
        ends = np.array([-0.5, max(len(axis.slots), 1) - 0.5])
        if span == "selection" and region and region.categories:
            bins = [axis.find_bin(label) for label in region.categories]
            ends = np.clip([min(bins) - 3.5, max(bins) + 1.5], *ends)
        return AxisScale(feature, axis, ends, ends)
    bounds = region.bounds if region else []
    edges = axis.compute_edges(feature.bounds)
    weights = compute_marginal_weights(term, name)[REAL]
    fractions = weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))
    cumulative_weights = np.append(0, np.cumsum(fractions))
    if span == "quantile":
        # An empty bin keeps a minimum width, so that it remains visible and selectable.
        return AxisScale(
            feature,
            axis,
            edges,
            0.9 * cumulative_weights + 0.1 * np.linspace(0, 1, len(edges)),
            is_quantile=True,
        )
    low, high = edges[0], edges[-1]
    if span == "bulk":
        low, high = _find_central_range(edges, cumulative_weights)
    elif span == "selection" and region and bounds:
        low = min(low, *bounds) if region.low is None else region.low
        high = max(high, *bounds) if region.high is None else region.high
    margin = ((high - low) or 1.0) * (0.15 if span == "selection" else 0.04)
    low = min([low, *(bound - margin for bound in bounds if bound <= low)])
    high = max([high, *(bound + margin for bound in bounds if bound >= high)])
    visible_fraction = float(
        np.interp(high, edges, cumulative_weights) - np.interp(low, edges, cumulative_weights)
    )
    is_cropped = low > edges[0] or high < edges[-1]
    ends = np.array([low, high])
    return AxisScale(
        feature, axis, ends, ends, hidden_fraction=max(1 - visible_fraction, 1e-9) if is_cropped else 0.0
    )


def _find_central_range(edges: FloatArray, cumulative_weights: FloatArray) -> tuple[float, float]:
    """Return the `(low, high)` range of the bin `edges` to display, omitting long tails with little training weight.

    `cumulative_weights` is the fraction of the training weight below each edge. A tail that is short relative to the
    central range is kept.
    """
    if len(edges) < 4:
        return edges[0], edges[-1]
    first = max(int(np.searchsorted(cumulative_weights, _TAIL_FRACTION, side="right")) - 1, 0)
    last = min(int(np.searchsorted(cumulative_weights, 1 - _TAIL_FRACTION)), len(edges) - 1)
    # The outermost bins are unbounded, so their width does not indicate where their rows lie.
    low, high = edges[min(max(first, 1), len(edges) - 3)], edges[max(min(last, len(edges) - 2), 2)]
    width = high - low
    if width <= 0:
        return edges[0], edges[-1]
    return (
        edges[0] if low - edges[0] < 0.6 * width else low - 0.15 * width,
        edges[-1] if edges[-1] - high < 0.6 * width else high + 0.15 * width,
    )

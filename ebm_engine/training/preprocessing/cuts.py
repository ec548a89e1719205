"""Cut points for a continuous feature, computed from its unique finite values and their counts."""

import math
from collections.abc import Callable, Iterator
from decimal import Context, Decimal

import numpy as np

from ebm_engine.editing.bounds import compute_cut
from ebm_engine.jit import compile_cached
from ebm_engine.model import BoolArray, FloatArray, IndexArray

# A low-count bin has less than this fraction of the mean bin size, and fewer than this many rows.
_LOW_COUNT_FRACTION, _LOW_COUNT_ROWS = 0.4, 200


@compile_cached()
def _compute_target_bin_size(counts: IndexArray, n_bins: int) -> float:
    """Compute the target number of rows per bin for `n_bins` equal-frequency bins.

    `counts` holds the row count of each unique value. A value with more rows than the target gets a separate bin,
    and the remaining rows are divided evenly among the remaining bins.
    """
    size = math.inf
    while True:
        n_frequent = remaining_rows = 0
        for count in counts:
            n_frequent += count > size
            remaining_rows += count * (count <= size)
        if remaining_rows / (n_bins - n_frequent) >= size:
            return size
        size = remaining_rows / (n_bins - n_frequent)


@compile_cached()
def _select_quantile_gaps(counts: IndexArray, max_cuts: int) -> IndexArray:
    """Select up to `max_cuts` gaps between unique values at which to cut for equal-frequency bins.

    `counts` holds the row count of each unique value. Return the gap indices, where gap `i` lies between values `i`
    and `i + 1`.
    """
    n_gaps = max(len(counts) - 1, 0)
    gaps = np.empty(min(n_gaps, max_cuts), np.intp)
    if n_gaps <= max_cuts:
        for gap in range(n_gaps):
            gaps[gap] = gap
        return gaps
    size, n_placed, filled_bins = _compute_target_bin_size(counts, max_cuts + 1), 0, 0.0
    borders_frequent_value = np.zeros(max_cuts, np.bool_)
    for gap in range(n_gaps):
        filled_bins += min(counts[gap] / size, 1.0)
        midpoint = (filled_bins + (filled_bins + min(counts[gap + 1] / size, 1.0))) / 2
        while n_placed < max_cuts and (n_placed + 1 <= midpoint or gap == n_gaps - 1):
            if not borders_frequent_value[n_placed]:
                gaps[n_placed] = gap
            n_placed += 1
        nearest = math.floor(filled_bins - 0.5)
        if (counts[gap] >= size or counts[gap + 1] >= size) and 0 <= nearest < max_cuts:
            gaps[nearest], borders_frequent_value[nearest] = gap, True
    n_distinct = 0
    for cut in range(max_cuts):
        if not n_distinct or gaps[cut] > gaps[n_distinct - 1]:
            gaps[n_distinct] = gaps[cut]
            n_distinct += 1
    return gaps[:n_distinct]


def _compute_midpoints(low: FloatArray, high: FloatArray) -> FloatArray:
    """Compute the midpoints of `low` and `high` without overflow.

    Where a midpoint would round to `low`, return `high` instead.
    """
    middle = low / 2 + high / 2
    return np.where(middle > low, middle, high)


def compute_quantile_cuts(values: FloatArray, counts: IndexArray, max_cuts: int) -> FloatArray:
    gaps = _select_quantile_gaps(counts, max_cuts)
    return _compute_midpoints(values[gaps], values[gaps + 1])


def _iterate_rounded_values(value: float) -> Iterator[float]:
    """Yield rounded approximations of `value`, from the fewest significant digits to the most.

    The first is 0. Then, for each precision from 1 to 16 digits, yield the rounded `value` and the adjacent decimals
    below and above it.
    """
    yield 0.0
    for digit_count in range(1, 17):
        context = Context(prec=digit_count)
        rounded = context.plus(Decimal(value))
        yield from map(float, (rounded, context.next_minus(rounded), context.next_plus(rounded)))


def compute_rounded_quantile_cuts(values: FloatArray, counts: IndexArray, max_cuts: int) -> FloatArray:
    """Compute up to `max_cuts` quantile cuts, rounded to short decimals.

    Each cut is the shortest decimal that lies between the two adjacent `values` and that float32 does not round
    down. If there is no such decimal, the cut is the midpoint.
    """
    gaps = _select_quantile_gaps(counts, max_cuts)
    low, high = values[gaps], values[gaps + 1]
    cuts = []
    for below, middle, above in zip(low, _compute_midpoints(low, high), high, strict=True):
        candidates = (cut for cut in _iterate_rounded_values(middle) if below < cut < above)
        cuts.append(next((cut for cut in candidates if compute_cut(cut) == cut), middle))
    return np.array(cuts, dtype=np.float64)


def _compute_linspace(low: float, high: float, count: int) -> FloatArray:
    # The bounds are halved first, because `high - low` can overflow.
    return np.linspace(low / 2, high / 2, count) * 2


def compute_uniform_cuts(values: FloatArray, counts: IndexArray, max_cuts: int) -> FloatArray:
    if len(values) < 2:
        return np.empty(0)
    return np.unique(_compute_linspace(values[0], values[-1], max_cuts + 2)[1:-1])


def compute_winsorized_cuts(values: FloatArray, counts: IndexArray, max_cuts: int) -> FloatArray:
    """Compute equally spaced cuts between the outermost quantile cuts."""
    cuts = compute_quantile_cuts(values, counts, max_cuts)
    return np.unique(_compute_linspace(cuts[0], cuts[-1], max_cuts)) if len(cuts) > 1 else cuts


METHODS: dict[str, Callable[[FloatArray, IndexArray, int], FloatArray]] = {
    "continuous": compute_quantile_cuts,
    "quantile": compute_quantile_cuts,
    "rounded_quantile": compute_rounded_quantile_cuts,
    "uniform": compute_uniform_cuts,
    "winsorized": compute_winsorized_cuts,
}


@compile_cached()
def _merge_low_count_bins(counts: IndexArray, starts: IndexArray, max_cuts: int) -> BoolArray:
    """Merge low-count bins with their neighbours, and return a mask of the cuts that remain.

    `counts` holds the row count of each unique value, and `starts[i]` is the index of the first value after cut `i`.
    """
    sizes, bin_index = np.zeros(len(starts) + 3), 1
    for value_index, count in enumerate(counts):
        bin_index += bin_index <= len(starts) and value_index == starts[bin_index - 1]
        sizes[bin_index] += count
    mean_size = sizes.sum() / (max_cuts + 1)
    for bin_index in range(len(sizes)):
        sizes[bin_index] = sizes[bin_index] if 0 < sizes[bin_index] < mean_size else math.inf
    # `sizes[i + 2]` is the size of the bin after cut i, and becomes 0 when that cut is removed.
    is_retained = np.ones(len(starts), np.bool_)
    while True:
        smallest_bin = 0
        for bin_index in range(len(sizes)):
            smallest_bin = bin_index if 0 < sizes[bin_index] < sizes[smallest_bin] else smallest_bin
        if sizes[smallest_bin] >= min(_LOW_COUNT_FRACTION * mean_size, _LOW_COUNT_ROWS):
            return is_retained
        left, right = smallest_bin - 1, smallest_bin + 1
        while not sizes[left]:
            left -= 1
        while not sizes[right]:
            right += 1
        left, right = (left, smallest_bin) if sizes[left] <= sizes[right] else (smallest_bin, right)
        if sizes[left] + sizes[right] == math.inf:
            sizes[smallest_bin] = math.inf
        else:
            sizes[left], sizes[right], is_retained[right - 2] = sizes[left] + sizes[right], 0.0, False


def compute_interaction_cuts(
    method: str, values: FloatArray, counts: IndexArray, max_cuts: int
) -> FloatArray:
    """Compute a feature's cuts for interaction terms with the binning `method`.

    The quantile methods also merge low-count bins, because in a pair such a bin produces cells of one or two rows,
    whose scores are noise. A low-count bin is merged with its smaller neighbour, unless that neighbour has already
    reached the mean bin size. This exception lets the rare value of a binary feature keep a separate bin.
    """
    cuts = METHODS[method](values, counts, max_cuts)
    if METHODS[method] not in (compute_quantile_cuts, compute_rounded_quantile_cuts):
        return cuts
    return cuts[_merge_low_count_bins(counts, values.searchsorted(cuts), max_cuts)]


def compute_histogram_cuts(values: FloatArray, counts: IndexArray) -> FloatArray:
    """Compute equally spaced cuts for a density plot, with the bin count from Doane's rule."""
    n_rows = int(counts.sum())
    if n_rows < 3 or len(values) < 2:
        return np.empty(0)
    magnitude = np.abs(values[[0, -1]]).max()
    # InterpretML's loader requires equal spacing, which is impossible if the values differ only by rounding error.
    if values[-1] / 2 - values[0] / 2 < max(1e-13 * magnitude, 1e-300):
        return np.empty(0)
    deviations = values / magnitude
    deviations -= counts @ deviations / n_rows
    squares = deviations * deviations
    skew = counts @ (squares * deviations) / n_rows / (counts @ squares / n_rows) ** 1.5
    skew_error = math.sqrt(6 * (n_rows - 2) / ((n_rows + 1) * (n_rows + 3)))
    return compute_uniform_cuts(
        values, counts, math.ceil(math.log2(n_rows) + math.log2(1 + abs(skew) / skew_error))
    )

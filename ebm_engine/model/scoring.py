"""Model scoring, shared by the dashboard, the metrics, the command line and the estimators."""

import math
from collections.abc import Iterable, Mapping
from itertools import repeat

import numpy as np

from ebm_engine.jit import compile_cached
from ebm_engine.model import links
from ebm_engine.model.axes import Axis
from ebm_engine.model.columns import Column
from ebm_engine.model.model import Model, Term
from ebm_engine.model.types import FloatArray, IndexArray

_HUGE_PAGE_BYTES = 2**21


class Rows:
    """Parsed columns by feature name, with bin indices cached per axis."""

    # The maximum number of cached axes per feature. Each range boundary that a user enters for an edit creates a
    # new axis, so old axes must be evicted.
    AXIS_CACHE_SIZE = 6

    def __init__(self, columns: Mapping[str, Column], n_rows: int) -> None:
        self.columns = columns
        self.n_rows = n_rows
        self._bins: dict[str, dict[Axis, IndexArray]] = {}

    def __len__(self) -> int:
        return self.n_rows

    def get_bins(self, axis: Axis, out: IndexArray | None = None) -> IndexArray:
        """Return each row's bin index on `axis`. On a cache miss, compute them, into `out` if given."""
        cached_bins = self._bins.get(axis.feature, {})
        bins = cached_bins.get(axis)
        if bins is None:
            bins = axis.bin_column(self.columns[axis.feature], out)
            if len(bins) != self.n_rows:
                raise ValueError(f"Column '{axis.feature}' has {len(bins)} rows, not {self.n_rows}.")
            # The dict is replaced, not mutated, because other threads may be reading it.
            self._bins[axis.feature] = dict([*cached_bins.items(), (axis, bins)][-self.AXIS_CACHE_SIZE :])
        return bins

    def compute_cell_indices(self, axes: tuple[Axis, ...]) -> IndexArray:
        """Return each row's flat index into a table with `axes`."""
        cells = self.get_bins(axes[0])
        for axis in axes[1:]:
            cells = cells * np.int32(axis.size) + self.get_bins(axis)
        return cells

    def take_rows(self, row_indices: IndexArray) -> Rows:
        return Rows(
            {name: column.take_rows(row_indices) for name, column in self.columns.items()}, len(row_indices)
        )


@compile_cached()
def _gather_scores(
    outer: IndexArray, stride: int, inner: IndexArray, table: FloatArray, scores: FloatArray, accumulate: bool
) -> None:
    """Write `table[outer * stride + inner]` to each row's score, or add it if `accumulate`.

    outer, inner : int32 (n_rows,); not bounds-checked
    table : float64 (n_cells, n_outputs)
    scores : float64 (n_rows, n_outputs), updated in place
    """
    if table.shape[1] > 1:
        for row in range(len(inner)):
            cell = np.uint32(outer[row] * stride + inner[row])
            for output in range(table.shape[1]):
                scores[row, output] = table[cell, output] + (scores[row, output] if accumulate else 0.0)
        return
    flat_table, flat_scores = table.ravel(), scores.reshape(-1)
    if accumulate:
        for row in range(len(inner)):
            flat_scores[row] += flat_table[np.uint32(outer[row] * stride + inner[row])]
    else:
        for row in range(len(inner)):
            flat_scores[row] = flat_table[np.uint32(outer[row] * stride + inner[row])]


def _allocate_aligned_array(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Allocate an uninitialized array of `shape` and `dtype`.

    A large array is aligned to a huge-page boundary, so that its first and last elements are also stored in huge
    pages.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < 4 * _HUGE_PAGE_BYTES:
        return np.empty(shape, dtype)
    memory = np.empty(size + 2 * _HUGE_PAGE_BYTES, dtype=np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % _HUGE_PAGE_BYTES)


def _flatten_table(table: FloatArray) -> FloatArray:
    return np.ascontiguousarray(table).reshape(-1, table.shape[-1])


def _compute_lookup_indices(axes: tuple[Axis, ...], rows: Rows) -> tuple[IndexArray, int, IndexArray]:
    """Return the indices that locate each of `rows` in a flattened table with `axes`.

    The result is `(outer, stride, inner)`, and a row's flat index is `outer * stride + inner`.
    """
    inner = rows.get_bins(axes[-1])
    return (
        (rows.compute_cell_indices(axes[:-1]), axes[-1].size, inner) if len(axes) > 1 else (inner, 0, inner)
    )


def add_table(axes: tuple[Axis, ...], table: FloatArray, rows: Rows, scores: FloatArray) -> None:
    """Look up each of `rows` in `table`, and add the result to `scores` in place.

    `table` has shape (*sizes of `axes`, n_outputs), and `scores` has shape (n_rows, n_outputs).
    """
    if table.shape != (*[axis.size for axis in axes], scores.shape[1]) or len(scores) != len(rows):
        raise ValueError(
            f"table of shape {table.shape} and scores of shape {scores.shape} do not match "
            f"axes of sizes {[axis.size for axis in axes]} and {len(rows)} rows."
        )
    _gather_scores(*_compute_lookup_indices(axes, rows), _flatten_table(table), scores, True)


def compute_term_contribution(term: Term, rows: Rows) -> FloatArray:
    """Return the score of `term` for each of `rows`, (n_rows, n_outputs)."""
    scores = np.empty((len(rows), term.scores.shape[-1]))
    _gather_scores(*_compute_lookup_indices(term.axes, rows), _flatten_table(term.scores), scores, False)
    return scores


class Scorer:
    """A model prepared for scoring. Reuse it, because the preparation dominates the time for a few rows."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._axes = list(dict.fromkeys(axis for term in model.terms for axis in term.axes))
        axis_indices = {axis: index for index, axis in enumerate(self._axes)}
        self._terms = [
            (
                term.axes,
                axis_indices[term.axes[0]],
                term.axes[-1].size * (len(term.axes) > 1),
                axis_indices[term.axes[-1]],
                _flatten_table(term.scores),
            )
            for term in model.terms
        ]

    def precompute_bins(self, rows: Rows) -> None:
        """Compute and cache the bin indices of `rows` on all axes, in a single allocation.

        Use this for rows that are scored only once. With one array per axis, page faults would take as long as the
        binning.
        """
        for axis, buffer in zip(
            self._axes, _allocate_aligned_array((len(self._axes), len(rows)), np.int32), strict=True
        ):
            rows.get_bins(axis, buffer)

    def _write_term_scores(self, rows: Rows, output_arrays: Iterable[FloatArray], accumulate: bool) -> None:
        bins = [rows.get_bins(axis) for axis in self._axes]
        for (axes, first, stride, last, table), scores in zip(self._terms, output_arrays, strict=False):
            outer = bins[first] if len(axes) < 3 else rows.compute_cell_indices(axes[:-1])
            _gather_scores(outer, stride, bins[last], table, scores, accumulate)

    def compute_contributions(self, rows: Rows) -> FloatArray:
        """Return every term's score for each of `rows`, (n_rows, n_terms, n_outputs)."""
        by_term = _allocate_aligned_array((len(self._terms), len(rows), self.model.n_outputs), np.float64)
        self._write_term_scores(rows, by_term, accumulate=False)
        return by_term.transpose(1, 0, 2)

    def compute_scores(self, rows: Rows, offset: FloatArray | None = None) -> FloatArray:
        """Return the scores of `rows` on the link scale, with shape (n_rows, n_outputs).

        The intercept, `offset` and the terms are summed in that order.
        """
        scores = np.full((len(rows), self.model.n_outputs), self.model.intercept)
        if offset is not None:
            scores += offset
        self._write_term_scores(rows, repeat(scores), accumulate=True)
        return scores


def compute_contributions(model: Model, rows: Rows) -> FloatArray:
    """Return every term's score for each of `rows`, (n_rows, n_terms, n_outputs)."""
    return Scorer(model).compute_contributions(rows)


def compute_scores(model: Model, rows: Rows, offset: FloatArray | None = None) -> FloatArray:
    """Return the scores of `rows` plus `offset` on the link scale, (n_rows, n_outputs)."""
    return Scorer(model).compute_scores(rows, offset)


def compute_bag_scores(model: Model, rows: Rows) -> FloatArray:
    """Return the scores of `rows` under each bag of `model`, with shape (n_bags, n_rows, n_outputs).

    A term without bags contributes the same score to every bag.
    """
    intercepts = model.intercept[np.newaxis] if model.bag_intercepts is None else model.bag_intercepts
    scores = np.empty((model.n_bags or 1, len(rows), model.n_outputs))
    scores[:] = intercepts[:, np.newaxis]
    for term in model.terms:
        lookup_indices = _compute_lookup_indices(term.axes, rows)
        for table, totals in zip(
            repeat(term.scores) if term.bags is None else term.bags, scores, strict=False
        ):
            _gather_scores(*lookup_indices, _flatten_table(table), totals, True)
    return scores


def convert_to_predictions(model: Model, scores: FloatArray) -> FloatArray:
    """Convert `scores` to class probabilities, (n_rows, n_classes), or to a regressor's predictions, (n_rows,)."""
    return links.inv_link(scores[:, 0] if model.n_outputs == 1 else scores, model.link)


def predict_class_indices(model: Model, scores: FloatArray) -> IndexArray:
    """Return the index in `model.classes` of each row's most probable class; the lowest index in a tie."""
    if model.n_outputs > 1:
        return scores.argmax(axis=1)
    score_threshold = (
        model.link_function.compute_scores(np.array(0.5)) if len(model.classes or ()) == 2 else np.inf
    )
    return (scores[:, 0] > score_threshold).astype(np.intp)

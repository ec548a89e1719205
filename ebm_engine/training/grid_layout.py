"""The kernels' memory layout: term grids, each row's position on each axis, and workspace buffers."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ebm_engine.errors import InputError
from ebm_engine.model import MISSING, Axis, FloatArray, IndexArray, Rows, format_term_name
from ebm_engine.training.kernel_inputs import allocate_vectors, round_up_to_even
from ebm_engine.training.kernels import state
from ebm_engine.training.kernels.boosting_loop import Workspace
from ebm_engine.training.kernels.histograms import ROWS_PER_FLUSH
from ebm_engine.training.kernels.simd import LANES
from ebm_engine.training.kernels.state import Array, Record

MAX_CELLS = 2**22
#: The maximum total count of a model's scores, standard deviations and bin weights; this many always fit in a model
#: file.
MAX_STORED_NUMBERS = 36_000_000
# Four partial histograms are used if more than this fraction of rows fall in the same cell as the previous row.
_MAX_REPEAT_FRACTION = 0.1


class AxisOrder(NamedTuple):
    """The order of an axis's bins in the kernels' grid.

    The order is the unseen bin, the missing bin, then the regular bins. For a main term with `missing="high"`, the
    missing bin is last instead. The unseen and missing bins are omitted if they contain no rows, so `n_unseen` and
    `n_missing` are 0 or 1.
    """

    #: The index of this axis in `GridLayout.positions`.
    column: int
    #: `bins[i]` is the index of the bin at grid position `i + 1`.
    bins: IndexArray
    n_unseen: int
    n_missing: int
    #: The fraction of rows that fall in the same bin as the previous row.
    repeat_fraction: float


class GridLayout(Struct, frozen=True):
    """The kernels' description of the terms of one boosting stage.

    `terms` and `axes` are record arrays of `state.TERM_DTYPE` and `state.AXIS_DTYPE`. `positions` holds each row's
    grid position on each distinct axis.
    """

    terms: Array
    axes: Array
    positions: Array
    #: For each term, the bin order of each of its axes.
    axis_orders: list[list[AxisOrder]]

    @property
    def n_cells(self) -> int:
        return int(self.terms["n_cells"].sum())

    def get_term_axes(self, index: int) -> Array:
        term = self.terms[index]
        return self.axes[term["first_axis"] :][: term["order"]]

    def get_term_cells(self, index: int, table: Array, n_outputs: int = 1) -> Array:
        """Return a flat view of the cells of term `index` in `table`, which concatenates the grids of all terms."""
        term = self.terms[index]
        return table[term["cell_offset"] * n_outputs :][: term["n_cells"] * n_outputs]

    def get_term_grid(self, index: int, table: Array, n_outputs: int) -> FloatArray:
        """Return a multidimensional view of the cells of term `index` in `table`.

        The shape is (LANES, *bin counts, n_outputs), with one bin count per axis of the term. The view excludes the
        empty position 0 and the padding.
        """
        grid = self.get_term_cells(index, table, n_outputs).reshape(
            n_outputs, *self.get_term_axes(index)["length"], LANES
        )
        return grid.swapaxes(0, -1)[
            :, *(slice(1, 1 + len(axis_order.bins)) for axis_order in self.axis_orders[index])
        ]


def count_cells(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def compute_cell_limit(output_count: int) -> int:
    """Return the maximum total cell count of a model with `output_count` scores per cell."""
    return MAX_STORED_NUMBERS // (2 * output_count + 1)


def validate_term_sizes(terms: Sequence[tuple[Axis, ...]], output_count: int) -> None:
    """Raise InputError if one term is too large to train, or all terms together are too large to save."""
    for term in terms:
        if count_cells(term) > MAX_CELLS:
            raise InputError(
                f"The term '{format_term_name(axis.feature for axis in term)}' would have {count_cells(term):,} cells; "
                f"the limit is {MAX_CELLS:,}. Lower max_interaction_bins, or group its categories."
            )
    cell_count, cell_limit = sum(map(count_cells, terms)), compute_cell_limit(output_count)
    if cell_count > cell_limit:
        largest = max(terms, key=count_cells)
        raise InputError(
            f"The terms would have {cell_count:,} cells, and a model file holds at most {cell_limit:,} for this "
            f"target. The largest is '{format_term_name(axis.feature for axis in largest)}', with "
            f"{count_cells(largest):,}. "
            "Lower max_bins or max_interaction_bins, group categories, or use fewer terms."
        )


def create_uncached_binner(rows: Rows) -> Callable[[Axis], IndexArray]:
    """Return a function that bins `rows` on an axis, without filling the cache of `rows`."""
    return lambda axis: axis.bin_column(rows.columns[axis.feature])


def compute_grid_positions(
    axes: Sequence[tuple[Axis, bool]], get_bins: Callable[[Axis], IndexArray], n_rows: int
) -> tuple[Array, list[AxisOrder]]:
    """Compute each row's grid position on each of `axes`, and the bin order of each axis.

    `axes` holds (axis, is_missing_last) pairs, where `is_missing_last` puts the missing bin after the regular bins.
    `get_bins` returns the rows' bin indices on an axis.
    """
    fits_uint16 = all(axis.size < 2**16 for axis, _ in axes)
    positions, axis_orders = (
        np.zeros((len(axes), round_up_to_even(n_rows)), dtype=np.uint16 if fits_uint16 else np.uint32),
        [],
    )
    for column, (axis, is_missing_last) in enumerate(axes):
        bins = get_bins(axis)
        unseen = [axis.size - 1] if bins.max() == axis.size - 1 else []
        missing = [MISSING] if bins.min() == MISSING else []
        leading_bins, trailing_bins = (unseen, missing) if is_missing_last else (unseen + missing, [])
        order = np.concatenate(
            [leading_bins, np.arange(1, axis.size - 1), trailing_bins], dtype=np.intp, casting="unsafe"
        )
        if unseen or (missing and is_missing_last):
            position_by_bin = np.zeros(axis.size, dtype=positions.dtype)
            position_by_bin[order] = np.arange(1, len(order) + 1)
            positions[column, : len(bins)] = position_by_bin.take(bins)
        else:
            np.add(bins, len(missing), out=positions[column, : len(bins)], casting="unsafe")
        repeat_fraction = np.count_nonzero(bins[1:] == bins[:-1]) / len(bins)
        axis_orders.append(AxisOrder(column, order, len(unseen), len(missing), repeat_fraction))
    return positions, axis_orders


def build_unconstrained_layout(term_axis_orders: list[list[AxisOrder]], positions: Array) -> GridLayout:
    """Build the layout of terms with the given bin orders, treating every axis as ordered and unconstrained."""
    n_rows, start = positions.shape[1], 0
    term_records, axis_records = list[tuple](), list[tuple]()
    for axis_orders in term_axis_orders:
        lengths = [len(axis_order.bins) + 1 for axis_order in axis_orders]
        lengths[-1] = round_up_to_even(lengths[-1])
        size = stride = math.prod(lengths)
        has_frequent_repeats = (
            math.prod(axis_order.repeat_fraction for axis_order in axis_orders) > _MAX_REPEAT_FRACTION
            and n_rows > 16 * size
        )
        n_copies = 4 if has_frequent_repeats else int(n_rows > max(ROWS_PER_FLUSH, 16 * size))
        term_records.append(
            (len(axis_records), len(axis_orders), start, size, n_copies, 0, False, False, False, 0)
        )
        for axis_order, length in zip(axis_orders, lengths, strict=True):
            stride //= length
            axis_records.append((axis_order.column, length, len(axis_order.bins), stride, 0))
        start += size
    return GridLayout(
        np.array(term_records, state.TERM_DTYPE),
        np.array(axis_records, state.AXIS_DTYPE),
        positions,
        term_axis_orders,
    )


def build_layout(
    terms: Sequence[tuple[Axis, ...]],
    rows: Rows,
    missing: str = "low",
    nominal: frozenset[str] = frozenset(),
    directions: Mapping[str, int] | None = None,
) -> GridLayout:
    """Build the kernels' memory layout for training `terms` on `rows`.

    `missing` is the strategy for missing values, and `nominal` holds the names of the nominal features. `directions`
    maps the name of each monotone feature to +1 (increasing) or -1 (decreasing).
    """
    keys = [[(axis, len(term) == 1 and missing == "high") for axis in term] for term in terms]
    unique_keys = list(dict.fromkeys(key for term in keys for key in term))
    positions, axis_orders = compute_grid_positions(unique_keys, create_uncached_binner(rows), len(rows))
    axis_order_by_key = dict(zip(unique_keys, axis_orders, strict=True))
    layout = build_unconstrained_layout(
        [[axis_order_by_key[key] for key in term] for term in keys], positions
    )
    if directions:
        layout.axes["direction"] = [directions.get(axis.feature, 0) for term in terms for axis in term]
        layout.terms["is_monotone"] = [any(axis.feature in directions for axis in term) for term in terms]
    for index, term in enumerate(terms):
        if len(term) == 1 and term[0].feature in nominal:
            layout.terms["is_nominal"][index] = True
        elif len(term) == 1:
            (axis_order,) = layout.axis_orders[index]
            layout.terms["n_isolated_bins"][index] = axis_order.n_unseen + axis_order.n_missing * (
                missing in ("separate", "gain")
            )
            layout.terms["merges_missing"][index] = axis_order.n_missing and missing == "gain"
    return layout


def allocate_workspace(layout: GridLayout, parameters: Record) -> Workspace:
    """Allocate buffers that are large enough for every term of `layout`."""
    terms, axes, n_outputs = layout.terms, layout.axes, int(parameters["n_outputs"])
    max_cells, max_length, order = terms["n_cells"].max(), axes["length"].max(), terms["order"].max()
    # A tree has up to `max_leaves` leaves along each axis. A main term's tree has two more leaves, for missing and
    # unseen values.
    leaves_per_axis = np.clip(axes["n_positions"], 2, max(2, parameters["max_leaves"]))
    max_leaves = np.multiply.reduceat(leaves_per_axis, terms["first_axis"]).max() + 2
    identity_ranks = allocate_vectors(max_length)
    identity_ranks[:] = np.arange(max_length)[:, np.newaxis]

    def compute_sum_sizes(size: int) -> list[int]:
        return [size * n_outputs, size * n_outputs, size]

    # The large buffers share one allocation, because the allocator reuses one large block for the next workspace. It
    # would return several smaller blocks to the operating system.
    max_histogram_cells = (terms["n_cells"] * (1 + terms["n_copies"])).max()
    sizes = [2 * (n_outputs + 1) * max_histogram_cells, n_outputs * max_cells, *compute_sum_sizes(max_cells)]
    histogram, update, *cell_sums = np.split(allocate_vectors(sum(sizes)), np.cumsum(sizes[:-1]))
    scratch = state.ScratchBuffers(
        cells=np.zeros((2, state.ROWS_PER_BLOCK), dtype=np.uint32),
        histogram=histogram,
        update=update,
        buffer=allocate_vectors((4 + n_outputs) * (max_length + 4) + order),
    )
    edges = allocate_vectors(order * (leaves_per_axis.max() + 2)).reshape(order, -1, LANES)
    tree = state.Tree(np.zeros(order, dtype=np.int64), edges, allocate_vectors(n_outputs * max_leaves))
    leaf_sums = state.Sums(*map(allocate_vectors, compute_sum_sizes(max_leaves)))
    return Workspace(
        scratch, state.Sums(*cell_sums), leaf_sums, tree, identity_ranks, allocate_vectors(max_length)
    )

"""Growth of one tree per lane from a term's prefix sums: selection of cuts, and merging of leaves."""

import numpy as np

from ebm_engine.training.kernels.compilation import compile_inline
from ebm_engine.training.kernels.leaves import (
    LeafLimits,
    compute_merged_gain,
    compute_tree_gain,
    count_leaves,
    enforce_monotonicity,
    fit_leaves,
    merge_leaves,
)
from ebm_engine.training.kernels.rng import draw_integer_vector
from ebm_engine.training.kernels.simd import (
    Vector,
    fill_vector,
    load_vector,
    select_lanes,
    select_maximum,
    select_minimum,
    store_vector,
)
from ebm_engine.training.kernels.splits import find_best_cut_1d, find_best_cuts_2d
from ebm_engine.training.kernels.state import Array, Record, Sums, Tree

_RANDOM_STARTS = 16
_COORDINATE_ASCENT_PASSES = 2


@compile_inline
def _insert_edge(edges: Array, n_edges: int, cut: Vector) -> None:
    """Insert `cut` into the first `n_edges` sorted `edges`, in each lane."""
    for edge in range(n_edges):
        existing_edge = load_vector(edges, edge)
        store_vector(edges, edge, select_minimum(existing_edge, cut))
        cut = select_maximum(existing_edge, cut)
    store_vector(edges, n_edges, cut)


@compile_inline
def draw_random_cuts(tree: Tree, axes: Array, max_leaves: int, loop_state: Record) -> None:
    """Draw distinct, uniformly distributed cuts for each axis."""
    for axis in range(len(axes)):
        edges, n_positions = tree.edges[axis], axes[axis].n_positions
        tree.shape[axis] = min(max_leaves, n_positions)
        store_vector(edges, 0, fill_vector(axes[axis].length - 1))
        for n_edges in range(1, tree.shape[axis]):
            cut = draw_integer_vector(loop_state, n_positions - n_edges) + 1.0
            for edge_index in range(n_edges - 1):
                cut += select_lanes(cut >= load_vector(edges, edge_index), 1.0, 0.0)
            _insert_edge(edges, n_edges, cut)


@compile_inline
def select_cuts_1d(
    tree: Tree, term: Record, axis: Record, sums: Sums, limits: LeafLimits, parameters: Record, buffer: Array
) -> None:
    """Select the cuts of `tree` for a main effect.

    Each of the first `term.n_isolated_bins` bins (unseen and missing values) gets a separate leaf. The remaining
    bins are divided into up to `max_leaves` leaves, by repeatedly applying the cut with the highest gain.
    """
    edges, end = tree.edges[0], fill_vector(axis.length - 1)
    for leaf in range(term.n_isolated_bins):
        store_vector(edges, leaf, fill_vector(leaf + 1))
    store_vector(edges, term.n_isolated_bins, end)
    tree.shape[0] = term.n_isolated_bins + max(
        1, min(parameters.max_leaves, axis.n_positions - term.n_isolated_bins)
    )
    for n_edges in range(term.n_isolated_bins + 1, tree.shape[0]):
        best_gain, best_cut, low = fill_vector(0.0), end, fill_vector(term.n_isolated_bins)
        for leaf in range(term.n_isolated_bins, n_edges):
            gain, cut = find_best_cut_1d(
                sums, axis, low, load_vector(edges, leaf), limits, parameters, buffer
            )
            best_gain, best_cut = (
                select_maximum(gain, best_gain),
                select_lanes(gain > best_gain, cut, best_cut),
            )
            low = load_vector(edges, leaf)
        _insert_edge(edges, n_edges, best_cut)


@compile_inline
def select_cuts_2d(
    tree: Tree, axes: Array, sums: Sums, limits: LeafLimits, parameters: Record, buffer: Array
) -> None:
    """Select one cut of `tree` on each of the two `axes` of a pair.

    The cuts are those of the best tree with three leaves, but are stored as a 2 x 2 grid. `merge_two_quadrants` later
    reduces that grid to three leaves.
    """
    _, row_cut, column_cut = find_best_cuts_2d(sums, axes, limits, np.int64(3), parameters, buffer)
    for axis in range(2):
        tree.shape[axis] = 2
        store_vector(tree.edges[axis], 0, column_cut if axis else row_cut)
        store_vector(tree.edges[axis], 1, fill_vector(axes[axis].length - 1))


@compile_inline
def select_cuts_by_coordinate_ascent(
    tree: Tree,
    axes: Array,
    sums: Sums,
    leaves: Sums,
    limits: LeafLimits,
    parameters: Record,
    loop_state: Record,
    buffer: Array,
) -> None:
    """Select one cut of `tree` on each of `axes` by coordinate ascent.

    The search starts from the best of `_RANDOM_STARTS` random sets of cuts, and then optimizes one cut at a time. It
    is used for monotone pairs, and for terms with more than two axes, where an exhaustive search is too slow.
    """
    order = len(axes)
    best_gain, best_cuts, remaining_buffer = fill_vector(-np.inf), buffer, buffer[order:]
    for axis in range(order):
        tree.shape[axis] = 2
        store_vector(tree.edges[axis], 1, fill_vector(axes[axis].length - 1))
        store_vector(best_cuts, axis, fill_vector(axes[axis].length - 1))
    for iteration in range(-1, _COORDINATE_ASCENT_PASSES * order):
        for attempt in range(_RANDOM_STARTS if iteration < 0 else axes[iteration % order].n_positions - 1):
            for axis in range(order):
                cut = fill_vector(attempt + 1) if axis == iteration % order else load_vector(best_cuts, axis)
                if iteration < 0:
                    cut = draw_integer_vector(loop_state, axes[axis].n_positions - 1) + 1.0
                store_vector(tree.edges[axis], 0, cut)
            fit_leaves(tree, axes, sums, limits, parameters.n_outputs, leaves)
            enforce_monotonicity(tree, axes, leaves, limits.ridge, np.int64(0), remaining_buffer)
            gain = compute_tree_gain(tree, leaves, count_leaves(tree, order) * parameters.n_outputs)
            for axis in range(order):
                store_vector(
                    best_cuts,
                    axis,
                    select_lanes(
                        gain > best_gain, load_vector(tree.edges[axis], 0), load_vector(best_cuts, axis)
                    ),
                )
            best_gain = select_maximum(gain, best_gain)
    for axis in range(order):
        store_vector(tree.edges[axis], 0, load_vector(best_cuts, axis))


@compile_inline
def merge_two_quadrants(tree: Tree, leaves: Sums, limits: LeafLimits, n_outputs: int) -> None:
    """Reduce the 2 x 2 `leaves` of `tree` to three, by merging the two adjacent leaves that lose the least gain."""
    n_leaves = np.int64(4)
    best_gain, best_first_leaf, best_second_leaf = fill_vector(-np.inf), fill_vector(0.0), fill_vector(0.0)
    for first_leaf, second_leaf in (0, 1), (2, 3), (0, 2), (1, 3):
        gain = compute_merged_gain(leaves, n_leaves, n_outputs, limits, first_leaf, second_leaf)
        gain += compute_merged_gain(leaves, n_leaves, n_outputs, limits, 3 - first_leaf, 3 - first_leaf)
        gain += compute_merged_gain(leaves, n_leaves, n_outputs, limits, 3 - second_leaf, 3 - second_leaf)
        best_first_leaf, best_second_leaf = (
            select_lanes(gain > best_gain, first_leaf, best_first_leaf),
            select_lanes(gain > best_gain, second_leaf, best_second_leaf),
        )
        best_gain = select_maximum(gain, best_gain)
    merge_leaves(tree, leaves, n_leaves, n_outputs, limits, best_first_leaf, best_second_leaf)


@compile_inline
def merge_missing_leaf(
    tree: Tree, missing_leaf: int, leaves: Sums, limits: LeafLimits, n_outputs: int
) -> None:
    """Merge `missing_leaf` with the leaf of `tree` for which merging loses the least gain.

    A lane is unchanged if fewer than two of the leaves after `missing_leaf` satisfy `limits`.
    """
    n_leaves = tree.shape[0]
    best_gain, best_leaf, n_valid_leaves = fill_vector(-np.inf), fill_vector(missing_leaf), fill_vector(0.0)
    for leaf in range(missing_leaf + 1, n_leaves):
        separate_gain = compute_merged_gain(leaves, n_leaves, n_outputs, limits, leaf, leaf)
        merged_gain = compute_merged_gain(leaves, n_leaves, n_outputs, limits, missing_leaf, leaf)
        gain = select_lanes(separate_gain > -np.inf, merged_gain - separate_gain, -np.inf)
        best_gain, best_leaf = (
            select_maximum(gain, best_gain),
            select_lanes(gain > best_gain, leaf, best_leaf),
        )
        n_valid_leaves += select_lanes(separate_gain > -np.inf, 1.0, 0.0)
    merge_leaves(
        tree,
        leaves,
        n_leaves,
        n_outputs,
        limits,
        fill_vector(missing_leaf),
        select_lanes(n_valid_leaves > 1.0, best_leaf, missing_leaf),
    )

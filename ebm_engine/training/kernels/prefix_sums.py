"""Passes over a term's cells: prefix sums, category ranking, and adding a tree to the update."""

import numpy as np

from ebm_engine.training.kernels.compilation import compile_kernel
from ebm_engine.training.kernels.rng import draw_integer_vector
from ebm_engine.training.kernels.simd import (
    LANES,
    fill_vector,
    fill_wide_vector,
    gather_lanes,
    get_high_half,
    get_lane,
    get_low_half,
    join_halves,
    load_vector,
    load_wide_vector,
    select_lanes,
    select_maximum,
    select_minimum,
    store_vector,
)
from ebm_engine.training.kernels.state import Array, Record, ScratchBuffers, Sums, Tree

_SHUFFLE_KEY_LIMIT = 2**24


@compile_kernel
def _accumulate_outer_axes(axes: Array, n_outputs: int, sums: Array) -> None:
    """Complete the prefix `sums` in place by accumulating along all but the last two `axes`.

    `sums` must already be accumulated along the last two axes.
    """
    size = axes[0].length * axes[0].stride * n_outputs // 2
    for axis in range(len(axes) - 2):
        stride = axes[axis].stride // 2
        for offset in range(0, size, axes[axis].length * stride):
            for index in range(offset + stride, offset + axes[axis].length * stride):
                store_vector(
                    sums, index, load_wide_vector(sums, index) + load_wide_vector(sums, index - stride)
                )


@compile_kernel
def _accumulate_inner_axes(
    histogram: Array, axes: Array, n_outputs: int, gradients: Array, hessians: Array
) -> None:
    """Write the prefix sums of `histogram` along the last two `axes` to `gradients` and `hessians`."""
    width, height = axes[-1].length, axes[-2].length if len(axes) > 1 else 1
    for plane in range(0, axes[0].length * axes[0].stride * n_outputs, width * height):
        for line in range(plane, plane + width * height, width):
            running_sum = fill_wide_vector(0.0)
            for cell in range(line, line + width):
                running_sum += load_wide_vector(histogram, cell)
                gradient, hessian = get_low_half(running_sum), get_high_half(running_sum)
                if line > plane:
                    gradient += load_vector(gradients, cell - width)
                    hessian += load_vector(hessians, cell - width)
                store_vector(gradients, cell, gradient)
                store_vector(hessians, cell, hessian)


@compile_kernel
def compute_prefix_sums(
    histogram: Array, axes: Array, n_outputs: int, gradients: Array, hessians: Array
) -> None:
    """Write the prefix sums of `histogram` to `gradients` and `hessians`, which must be different arrays."""
    _accumulate_inner_axes(histogram, axes, n_outputs, gradients, hessians)
    _accumulate_outer_axes(axes, n_outputs, gradients)
    _accumulate_outer_axes(axes, n_outputs, hessians)


@compile_kernel
def accumulate_row_counts(histogram: Array, axes: Array, counts: Array) -> None:
    """Write the prefix sums of the row counts in the hessian slots of `histogram` to `counts`."""
    _accumulate_inner_axes(histogram, axes, np.int64(1), counts, counts)
    _accumulate_outer_axes(axes, np.int64(1), counts)


@compile_kernel
def recompute_gradient_prefix_sums(
    scratch: ScratchBuffers, axes: Array, n_outputs: int, gradients: Array
) -> None:
    """Recompute the prefix sums in `gradients` as if `scratch.update` had been applied to the rows.

    Each cell's gradient is approximated from the existing histogram as `gradient - hessian * update`, which needs no
    pass over the rows.
    """
    histogram, update = scratch.histogram, scratch.update
    width, height = axes[-1].length // 2, axes[-2].length if len(axes) > 1 else 1
    for plane in range(0, axes[0].length * axes[0].stride * n_outputs // 2, width * height):
        for line in range(plane, plane + width * height, width):
            running_sum = fill_wide_vector(0.0)
            for index in range(line, line + width):
                first_cell, second_cell = (
                    load_wide_vector(histogram, 2 * index),
                    load_wide_vector(histogram, 2 * index + 1),
                )
                hessian = join_halves(get_high_half(first_cell), get_high_half(second_cell))
                residual_gradient = join_halves(
                    get_low_half(first_cell), get_low_half(second_cell)
                ) - hessian * load_wide_vector(update, index)
                running_sum += residual_gradient + join_halves(
                    get_high_half(residual_gradient), get_low_half(residual_gradient)
                )
                total = running_sum - join_halves(get_high_half(residual_gradient), 0.0)
                if line > plane:
                    total += load_wide_vector(gradients, index - width)
                store_vector(gradients, index, total)
    _accumulate_outer_axes(axes, n_outputs, gradients)


@compile_kernel
def _sort_by_key(keys: Array, items: Array, length: int) -> None:
    """Sort each lane's `items` by `keys` in place, with Batcher's branch-free sorting network."""
    run_length = 1
    while run_length < length:
        gap = run_length
        while gap:
            for start in range(gap % run_length, length - gap, 2 * gap):
                for low in range(start, min(start + gap, length - gap)):
                    high = low + gap
                    if (low ^ high) < 2 * run_length:
                        low_key, high_key = load_vector(keys, low), load_vector(keys, high)
                        low_item, high_item = load_vector(items, low), load_vector(items, high)
                        store_vector(keys, low, select_minimum(low_key, high_key))
                        store_vector(keys, high, select_maximum(high_key, low_key))
                        store_vector(items, low, select_lanes(low_key > high_key, high_item, low_item))
                        store_vector(items, high, select_lanes(low_key > high_key, low_item, high_item))
            gap //= 2
        run_length *= 2


@compile_kernel
def rank_categories(
    scratch: ScratchBuffers,
    counts: Array,
    n_cells: int,
    is_histogram_current: bool,
    parameters: Record,
    loop_state: Record,
    sums: Sums,
    ranks: Array,
) -> None:
    """Sort the categories of a nominal term, and write their `ranks` and the prefix `sums` in sorted order.

    With one output, the sort key is the category's smoothed Newton step. With several outputs, the steps define no
    single order, so the key is random. All rare categories share one key. Where two adjacent keys are equal,
    `sums.counts` is set to NaN, which prevents a cut between them.

    If `is_histogram_current` is false, the effect of `scratch.update` is first subtracted from the gradients.
    """
    histogram, buffer = scratch.histogram, scratch.buffer
    keys, items, residual_gradients = buffer, buffer[n_cells:], buffer[2 * n_cells :]
    for cell in range(n_cells * parameters.n_outputs):
        gradient_change = (
            fill_vector(0.0)
            if is_histogram_current
            else load_vector(histogram, 2 * cell + 1) * load_vector(scratch.update, cell)
        )
        store_vector(residual_gradients, cell, load_vector(histogram, 2 * cell) - gradient_change)
    rare_gradient, rare_hessian = fill_vector(0.0), fill_vector(0.0)
    for cell in range(1, n_cells):
        is_rare = load_vector(counts, cell) - load_vector(counts, cell - 1) < parameters.min_category_rows
        rare_gradient += select_lanes(is_rare, load_vector(residual_gradients, cell), 0.0)
        rare_hessian += select_lanes(is_rare, load_vector(histogram, 2 * cell + 1), 0.0)
    rare_key = rare_gradient / (rare_hessian + parameters.category_smoothing)
    if parameters.n_outputs > 1:
        rare_key = draw_integer_vector(loop_state, _SHUFFLE_KEY_LIMIT)
    for cell in range(1, n_cells):
        key = load_vector(residual_gradients, cell) / (
            load_vector(histogram, 2 * cell + 1) + parameters.category_smoothing
        )
        if parameters.n_outputs > 1:
            key = draw_integer_vector(loop_state, _SHUFFLE_KEY_LIMIT)
        is_rare = load_vector(counts, cell) - load_vector(counts, cell - 1) < parameters.min_category_rows
        store_vector(keys, cell, select_lanes(is_rare, rare_key, key))
        store_vector(items, cell, fill_vector(cell))
    _sort_by_key(keys[1:], items[1:], n_cells - 1)

    store_vector(items, 0, fill_vector(0.0))
    for output in range(parameters.n_outputs):
        offset, gradient, hessian = output * n_cells, fill_vector(0.0), fill_vector(0.0)
        for rank in range(n_cells):
            gradient += gather_lanes(residual_gradients, offset, load_vector(items, rank))
            hessian += gather_lanes(histogram, 2 * offset + 1, 2.0 * load_vector(items, rank))
            store_vector(sums.gradients, offset + rank, gradient)
            store_vector(sums.hessians, offset + rank, hessian)
    count = fill_vector(0.0)
    store_vector(sums.counts, 0, count)
    store_vector(ranks, 0, count)
    for rank in range(1, n_cells):
        item = load_vector(items, rank)
        count += gather_lanes(counts, 0, item) - gather_lanes(counts, 0, item - 1.0)
        next_key = load_vector(keys, rank + 1) if rank + 1 < n_cells else fill_vector(np.inf)
        store_vector(sums.counts, rank, select_lanes(load_vector(keys, rank) == next_key, np.nan, count))
        for lane in range(LANES):
            ranks[np.uint32(get_lane(item, lane)), lane] = rank


@compile_kernel
def add_tree_to_update(tree: Tree, axes: Array, n_outputs: int, ranks: Array, update: Array) -> None:
    """Add the tree's steps to `update`. `ranks` holds the rank of each position along the last axis."""
    last_axis = len(axes) - 1
    width, n_lines = axes[last_axis].length // 2, axes[0].length * axes[0].stride // axes[last_axis].length
    n_leaves_per_line, edges = tree.shape[last_axis], tree.edges[last_axis]
    n_leaves = 1
    for axis in range(len(axes)):
        n_leaves *= tree.shape[axis]
    for line in range(n_lines):
        leaf, remainder, stride = fill_vector(0.0), line, n_leaves_per_line
        for axis in range(last_axis - 1, -1, -1):
            remainder, position = divmod(remainder, axes[axis].length) if axis else (0, remainder)
            for edge in range(tree.shape[axis] - 1):
                leaf += select_lanes(load_vector(tree.edges[axis], edge) < position, stride, 0.0)
            stride *= tree.shape[axis]
        for output in range(n_outputs):
            offset = (output * n_lines + line) * width
            # Each iteration handles two adjacent leaves of the grid row, so the loop over cells needs no nested loop.
            for leaf_index in range(0, n_leaves_per_line, 2):
                next_leaf_index = min(leaf_index + 1, n_leaves_per_line - 1)
                low_step, high_step = fill_vector(0.0), fill_vector(0.0)
                for candidate in range(0, n_leaves, n_leaves_per_line):
                    leaf_offset = output * n_leaves + candidate
                    low_step = select_lanes(
                        leaf == candidate, load_vector(tree.steps, leaf_offset + leaf_index), low_step
                    )
                    high_step = select_lanes(
                        leaf == candidate, load_vector(tree.steps, leaf_offset + next_leaf_index), high_step
                    )
                low = load_vector(edges, leaf_index - 1) if leaf_index else fill_vector(-1.0)
                middle, high = load_vector(edges, leaf_index), load_vector(edges, next_leaf_index)
                for index in range(width):
                    rank = load_wide_vector(ranks, index)
                    step = select_lanes(rank > middle, high_step, low_step)
                    if n_leaves_per_line > 2:
                        step = select_lanes((rank > low) & (high >= rank), step, 0.0)
                    store_vector(update, offset + index, load_wide_vector(update, offset + index) + step)

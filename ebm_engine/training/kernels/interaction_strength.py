"""FAST: the gain of the best grid with one cut per axis, as the strength of a candidate term."""

import numpy as np

from ebm_engine.training.kernels.boosting_loop import Workspace, get_term_axes
from ebm_engine.training.kernels.compilation import compile_entry_point, compile_inline, compile_kernel
from ebm_engine.training.kernels.histograms import (
    ROWS_PER_FLUSH,
    build_histogram,
    clear_vectors,
    compute_cell_indices,
    count_rows,
)
from ebm_engine.training.kernels.leaves import (
    LeafLimits,
    build_leaf_limits,
    compute_newton_step,
    compute_tree_gain,
    fit_leaves,
)
from ebm_engine.training.kernels.prefix_sums import accumulate_row_counts, compute_prefix_sums
from ebm_engine.training.kernels.simd import (
    LANES,
    Vector,
    fill_vector,
    load_vector,
    select_maximum,
    store_vector,
)
from ebm_engine.training.kernels.splits import find_best_cuts_2d
from ebm_engine.training.kernels.state import ROWS_PER_BLOCK, Array, BagData, Record, ScratchBuffers


@compile_inline
def _find_best_grid_gain(axes: Array, workspace: Workspace, limits: LeafLimits, n_outputs: int) -> Vector:
    """Return the highest gain over all partitions with one cut on each of `axes`.

    A leaf whose row count or hessian is below the minimum in `limits` contributes no gain.
    """
    tree, best_gain = workspace.tree, fill_vector(0.0)
    for axis in range(len(axes)):
        tree.shape[axis] = 2
        store_vector(tree.edges[axis], 1, fill_vector(axes[axis].length - 1))
    for cell in range(axes[0].length * axes[0].stride):
        for axis in range(len(axes)):
            store_vector(tree.edges[axis], 0, fill_vector(cell // axes[axis].stride % axes[axis].length))
        fit_leaves(tree, axes, workspace.sums, limits, n_outputs, workspace.leaves)
        best_gain = select_maximum(
            compute_tree_gain(tree, workspace.leaves, n_outputs << len(axes)), best_gain
        )
    return best_gain


@compile_kernel
def _compute_interaction_strength(axes: Array, workspace: Workspace, parameters: Record) -> Vector:
    """Compute the gain of the best grid with one cut per axis, minus the gain of a single leaf.

    `workspace` must already hold the term's histogram and the prefix sums of its row counts.
    """
    sums, n_cells = workspace.sums, axes[0].length * axes[0].stride
    compute_prefix_sums(
        workspace.scratch.histogram, axes, parameters.n_outputs, sums.gradients, sums.hessians
    )
    limits = build_leaf_limits(sums, n_cells, parameters)
    if len(axes) == 2:
        gain, _, _ = find_best_cuts_2d(sums, axes, limits, np.int64(4), parameters, workspace.scratch.buffer)
    else:
        gain = _find_best_grid_gain(axes, workspace, limits, parameters.n_outputs)
    for last_cell in range(n_cells - 1, n_cells * parameters.n_outputs, n_cells):
        gain -= compute_newton_step(
            load_vector(sums.gradients, last_cell),
            load_vector(sums.hessians, last_cell),
            limits,
            parameters.is_unconstrained,
        )[1]
    return select_maximum(gain, 0.0)


@compile_entry_point
def compute_gains_per_bag(
    bags: BagData, terms: Array, all_axes: Array, workspace: Workspace, parameters: Record, gains: Array
) -> None:
    """Write each term's gain in each bag to `gains`, (n_terms, LANES)."""
    scratch, counts = workspace.scratch, workspace.sums.counts
    for index in range(len(terms)):
        axes = get_term_axes(terms[index], all_axes)
        count_rows(bags, axes, scratch.cells[0], scratch.histogram)
        accumulate_row_counts(scratch.histogram, axes, counts)
        build_histogram(bags, bags.sample_counts[0], terms[index], axes, all_axes[:0], scratch, parameters)
        store_vector(gains, index, _compute_interaction_strength(axes, workspace, parameters))


@compile_entry_point
def write_derivative_records(
    gradients: Array,
    hessians: Array,
    weights: Array,
    gradient_unit: float,
    hessian_unit: float,
    records: Array,
) -> None:
    """Pack each row's weighted `gradients` and `hessians` into `records`, for `compute_gains_per_lane`.

    `records` must be initialized to zero. If `hessians` has one row, it is broadcast to all rows.
    """
    n_rows, n_outputs = gradients.shape
    for row in range(n_rows):
        gradient_weight, hessian_weight = weights[row] / gradient_unit, weights[row] / hessian_unit
        for output in range(n_outputs):
            part, field = 2 * output // LANES, 2 * output % LANES
            records[part, row, field] = gradients[row, output] * gradient_weight
            records[part, row, field + 1] = hessians[min(row, len(hessians) - 1), output] * hessian_weight
        records[-1, row, 2 * n_outputs % LANES + 1] = 1


@compile_inline
def _build_lane_histogram(
    positions: Array, records: Array, n_fields: int, axes: Array, scratch: ScratchBuffers, lane: int
) -> None:
    """Build the histogram of the term defined by `axes` in one `lane` of `scratch.histogram`.

    The rows' `records` are summed by cell, one vector at a time, and the sums are then scattered into `lane`.
    """
    n_rows, n_cells = records.shape[1], axes[0].length * axes[0].stride
    cells, totals = scratch.cells[0], scratch.update
    # In a small grid, consecutive rows often share a cell; partial histograms avoid that store-to-load dependency.
    n_copies = 4 if 4 * n_cells <= min(len(totals), n_rows // 8) else 1
    for part in range(len(records)):
        for flush_start in range(0, n_rows, ROWS_PER_FLUSH):
            clear_vectors(totals, 0, n_copies * n_cells // 2)
            for start in range(flush_start, min(flush_start + ROWS_PER_FLUSH, n_rows), ROWS_PER_BLOCK):
                block = records[part, start : start + ROWS_PER_BLOCK]
                compute_cell_indices(positions, axes, start, start + len(block), cells)
                for row in range(len(block) if n_copies > 1 else 0):
                    cells[row] += np.uint32(row & 3) * np.uint32(n_cells)
                for row in range(len(block)):
                    store_vector(
                        totals, cells[row], load_vector(totals, cells[row]) + load_vector(block, row)
                    )
            for cell in range((n_copies - 1) * n_cells - 1, -1, -1):
                store_vector(totals, cell, load_vector(totals, cell) + load_vector(totals, cell + n_cells))
            for field in range(0, min(LANES, n_fields - part * LANES), 2):
                grid = scratch.histogram[(part * LANES + field) * n_cells :]
                for cell in range(np.uint32(n_cells)):
                    grid[2 * cell, np.uint32(lane)] += totals[cell, np.uint32(field)]
                    grid[2 * cell + 1, np.uint32(lane)] += totals[cell, np.uint32(field + 1)]


@compile_entry_point
def compute_gains_per_lane(
    positions: Array,
    records: Array,
    columns: Array,
    lengths: Array,
    axes: Array,
    workspace: Workspace,
    parameters: Record,
    gains: Array,
) -> None:
    """Compute the gain of each term in `columns` on all rows, and write it to `gains`.

    This kernel uses no bags, so each SIMD lane holds a different term.

    records : (n_parts, n_rows, LANES); per row, each output's gradient and hessian, then 0 and 1 for the row count
    columns : (n_terms, order), indices into `positions`
    lengths : for each column of `positions`, its maximum plus one
    axes : (order,), overwritten with a grid that is large enough for every term of a batch
    gains : (n_batches, LANES), the output
    """
    histogram, n_grids = workspace.scratch.histogram, parameters.n_outputs + 1
    for batch in range(len(gains)):
        batch_columns, n_cells = columns[batch * LANES : (batch + 1) * LANES], 1
        for axis in range(len(axes) - 1, -1, -1):
            length = 0
            for lane in range(len(batch_columns)):
                length = max(length, lengths[batch_columns[lane, axis]])
            axes[axis].length = length + (length % 2 if axis == len(axes) - 1 else 0)
            axes[axis].stride = n_cells
            n_cells *= axes[axis].length
        clear_vectors(histogram, 0, n_grids * n_cells)
        for lane in range(len(batch_columns)):
            for axis in range(len(axes)):
                axes[axis].column = batch_columns[lane, axis]
            _build_lane_histogram(positions, records, 2 * n_grids, axes, workspace.scratch, lane)
        counts = workspace.sums.counts
        accumulate_row_counts(histogram[2 * parameters.n_outputs * n_cells :], axes, counts)
        store_vector(gains, batch, _compute_interaction_strength(axes, workspace, parameters))

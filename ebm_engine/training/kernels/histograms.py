"""Kernels that iterate over the rows: state updates, histograms and losses.

They process two rows at a time, one in each half of a wide vector.
"""

import numpy as np

from ebm_engine.training.kernels.compilation import compile_inline, compile_kernel
from ebm_engine.training.kernels.losses import (
    apply_state_change,
    compute_derivatives,
    compute_deviance,
    compute_log,
)
from ebm_engine.training.kernels.simd import (
    Vector,
    fill_vector,
    fill_wide_vector,
    get_high_half,
    get_lane,
    get_low_half,
    join_halves,
    load_scalar_pair,
    load_vector,
    load_wide_vector,
    select_lanes,
    select_maximum,
    store_vector,
)
from ebm_engine.training.kernels.state import (
    HUBER,
    LOGISTIC,
    ROWS_PER_BLOCK,
    SOFTMAX,
    SQUARED,
    Array,
    BagData,
    Record,
    ScratchBuffers,
)

#: A float32 sum loses precision as it grows, so the partial histograms are added to the main histogram
#: and reset after this many rows.
ROWS_PER_FLUSH = 32 * ROWS_PER_BLOCK


@compile_kernel
def clear_vectors(array: Array, start: int, stop: int) -> None:
    """Set the wide vectors `start` to `stop` of `array` to zero."""
    for index in range(start, stop):
        store_vector(array, index, fill_wide_vector(0.0))


@compile_kernel
def compute_cell_indices(positions: Array, axes: Array, start: int, stop: int, cells: Array) -> None:
    """Write the flat cell indices of rows `start` to `stop`, in the grid defined by `axes`, to `cells`."""
    last_column = positions[axes[-1].column, start:stop]
    for row in range(len(last_column)):
        cells[row] = last_column[row]
    for axis in range(len(axes) - 1):
        column, stride = positions[axes[axis].column, start:stop], np.uint32(axes[axis].stride)
        for row in range(len(column)):
            cells[row] += column[row] * stride


@compile_inline
def _update_state_pair(
    states: Array, index: int, changes: Array, first_cell: int, second_cell: int, is_multiplicative: bool
) -> Vector:
    """Update the `states` of two adjacent rows in place, and return their new states as a wide vector.

    The rows are `2 * index` and `2 * index + 1`. Their changes are `changes[first_cell]` and `changes[second_cell]`.
    """
    state = apply_state_change(
        load_wide_vector(states, index),
        join_halves(load_vector(changes, first_cell), load_vector(changes, second_cell)),
        is_multiplicative,
    )
    store_vector(states, index, state)
    return state


@compile_inline
def _add_to_histogram(
    histogram: Array, first_cell: int, second_cell: int, gradient: Vector, hessian: Vector
) -> None:
    """Add two rows' gradients and hessians to their cells of `histogram`."""
    store_vector(
        histogram,
        first_cell,
        load_wide_vector(histogram, first_cell) + join_halves(get_low_half(gradient), get_low_half(hessian)),
    )
    store_vector(
        histogram,
        second_cell,
        load_wide_vector(histogram, second_cell)
        + join_halves(get_high_half(gradient), get_high_half(hessian)),
    )


@compile_kernel
def update_states(bags: BagData, axes: Array, changes: Array, parameters: Record, cells: Array) -> None:
    """Update each row's states in `bags` with the value of `changes` in the row's cell.

    `changes` is a table over the grid that `axes` defines. `cells` is a scratch buffer for cell indices.
    """
    n_rows, n_cells = len(bags.target), axes[0].length * axes[0].stride
    for start in range(0, n_rows, ROWS_PER_BLOCK):
        stop = min(start + ROWS_PER_BLOCK, n_rows)
        compute_cell_indices(bags.positions, axes, start, stop, cells)
        for output in range(parameters.n_outputs):
            offset, base_offset = (output * n_rows + start) // 2, output * n_cells
            for pair_index in range((stop - start) // 2):
                first_cell, second_cell = (
                    base_offset + cells[2 * pair_index],
                    base_offset + cells[2 * pair_index + 1],
                )
                _update_state_pair(
                    bags.states,
                    offset + pair_index,
                    changes,
                    first_cell,
                    second_cell,
                    parameters.is_multiplicative,
                )


@compile_kernel
def count_rows(bags: BagData, axes: Array, cells: Array, histogram: Array) -> None:
    """Fill `histogram` with each cell's training row count, in both the gradient and the hessian slot."""
    n_rows = len(bags.target)
    clear_vectors(histogram, 0, axes[0].length * axes[0].stride)
    for start in range(0, n_rows, ROWS_PER_BLOCK):
        stop = min(start + ROWS_PER_BLOCK, n_rows)
        compute_cell_indices(bags.positions, axes, start, stop, cells)
        for row in range(stop - start):
            count = select_maximum(load_vector(bags.counts, start + row), 0.0)
            store_vector(histogram, cells[row], load_wide_vector(histogram, cells[row]) + count)


@compile_inline
def _add_block_to_histogram(
    bags: BagData,
    sample_counts: Array,
    scratch: ScratchBuffers,
    rows: range,
    base_offset: int,
    copy_stride: int,
    loss: int,
    param: float,
) -> None:
    """Add the derivatives of a single-output `loss` for `rows` to `scratch.histogram`.

    The pending update in `scratch.update` is applied to the states of `rows` first. `base_offset` is the index of the
    first cell to accumulate into. `copy_stride` is the distance between partial histograms, or 0 if there is only one.
    """
    pending_cells, cells = scratch.cells[0], scratch.cells[1]
    offset, is_multiplicative = rows.start // 2, loss != SQUARED and loss != HUBER
    for pair_index in range(len(rows) // 2):
        index = offset + pair_index
        state = _update_state_pair(
            bags.states,
            index,
            scratch.update,
            pending_cells[2 * pair_index],
            pending_cells[2 * pair_index + 1],
            is_multiplicative,
        )
        gradient, hessian = compute_derivatives(loss, param, state, load_scalar_pair(bags.target, index))
        weight = load_wide_vector(sample_counts, index) * load_scalar_pair(bags.weights, index)
        copy_offset = base_offset + (pair_index & 1) * 2 * copy_stride
        first_cell, second_cell = (
            copy_offset + cells[2 * pair_index],
            copy_offset + copy_stride + cells[2 * pair_index + 1],
        )
        _add_to_histogram(scratch.histogram, first_cell, second_cell, gradient * weight, hessian * weight)


@compile_inline
def _add_softmax_block_to_histogram(
    bags: BagData,
    sample_counts: Array,
    scratch: ScratchBuffers,
    rows: range,
    base_offset: int,
    copy_stride: int,
    sizes: tuple[int, int, int],
) -> None:
    """Add the softmax derivatives for `rows` to `scratch.histogram`.

    This is the multiclass version of `_add_block_to_histogram`, and it also applies the pending update first. `sizes`
    holds the output count, the cell count of the current term, and the cell count of the pending update.
    """
    n_outputs, n_cells, n_pending_cells = sizes
    pending_cells, cells = scratch.cells[0], scratch.cells[1]
    offset, n_pairs = rows.start // 2, len(bags.target) // 2
    for pair_index in range(len(rows) // 2):
        index = offset + pair_index
        total = fill_wide_vector(0.0)
        for output in range(n_outputs):
            first_cell, second_cell = (
                output * n_pending_cells + pending_cells[2 * pair_index],
                output * n_pending_cells + pending_cells[2 * pair_index + 1],
            )
            total += _update_state_pair(
                bags.states, output * n_pairs + index, scratch.update, first_cell, second_cell, np.bool_(True)
            )
        inverse_total = 1.0 / total
        weight = load_wide_vector(sample_counts, index) * load_scalar_pair(bags.weights, index)
        label = load_scalar_pair(bags.target, index)
        copy_offset = base_offset + (pair_index & 1) * 2 * copy_stride
        first_cell, second_cell = (
            copy_offset + cells[2 * pair_index],
            copy_offset + copy_stride + cells[2 * pair_index + 1],
        )
        for output in range(n_outputs):
            probability = load_wide_vector(bags.states, output * n_pairs + index) * inverse_total
            expected = probability * weight
            gradient = select_lanes(label == 0.0, weight, 0.0) - expected
            _add_to_histogram(
                scratch.histogram, first_cell, second_cell, gradient, expected - expected * probability
            )
            label, first_cell, second_cell = label - 1.0, first_cell + n_cells, second_cell + n_cells


@compile_kernel
def build_histogram(
    bags: BagData,
    sample_counts: Array,
    term: Record,
    axes: Array,
    pending_axes: Array,
    scratch: ScratchBuffers,
    parameters: Record,
) -> None:
    """Build the gradient and hessian histogram of `term` in `scratch.histogram`.

    The same pass over the rows first applies the pending update in `scratch.update` to each row's states. That
    update is a table over `pending_axes`. If `pending_axes` is empty, no update is applied.

    If consecutive rows often fall in the same cell, the rows alternate among four partial histograms to avoid
    store-to-load dependencies.
    """
    n_rows, size, histogram = len(bags.target), term.n_cells * parameters.n_outputs, scratch.histogram
    base_offset, copy_stride = (size if term.n_copies else 0), (size if term.n_copies > 1 else 0)
    clear_vectors(histogram, 0, size * (1 + term.n_copies))
    n_pending_cells = pending_axes[0].length * pending_axes[0].stride if len(pending_axes) else 0
    if not n_pending_cells:
        store_vector(scratch.update, 0, fill_vector(1.0 if parameters.is_multiplicative else 0.0))
        for row in range(min(ROWS_PER_BLOCK, n_rows)):
            scratch.cells[0, row] = 0
    for start in range(0, n_rows, ROWS_PER_BLOCK):
        stop = min(start + ROWS_PER_BLOCK, n_rows)
        if n_pending_cells:
            compute_cell_indices(bags.positions, pending_axes, start, stop, scratch.cells[0])
        compute_cell_indices(bags.positions, axes, start, stop, scratch.cells[1])
        rows = range(start, stop)
        if parameters.loss == SOFTMAX:
            sizes = parameters.n_outputs, term.n_cells, n_pending_cells
            _add_softmax_block_to_histogram(
                bags, sample_counts, scratch, rows, base_offset, copy_stride, sizes
            )
        elif parameters.loss == SQUARED:
            _add_block_to_histogram(
                bags,
                sample_counts,
                scratch,
                rows,
                base_offset,
                copy_stride,
                np.int64(SQUARED),
                parameters.loss_param,
            )
        elif parameters.loss == LOGISTIC:
            _add_block_to_histogram(
                bags,
                sample_counts,
                scratch,
                rows,
                base_offset,
                copy_stride,
                np.int64(LOGISTIC),
                parameters.loss_param,
            )
        else:
            _add_block_to_histogram(
                bags,
                sample_counts,
                scratch,
                rows,
                base_offset,
                copy_stride,
                parameters.loss,
                parameters.loss_param,
            )
        if stop == n_rows or stop % ROWS_PER_FLUSH == 0:
            for copy in range(1, 1 + term.n_copies):
                for cell in range(size):
                    partial_sum = load_wide_vector(histogram, copy * size + cell)
                    store_vector(histogram, cell, load_wide_vector(histogram, cell) + partial_sum)
                    store_vector(histogram, copy * size + cell, fill_wide_vector(0.0))


@compile_kernel
def compute_bag_losses(bags: BagData, parameters: Record, bag_losses: Array) -> None:
    """Write each bag's weighted loss, summed over its validation rows and over its training rows, to `bag_losses`."""
    n_pairs = len(bags.target) // 2
    for lane in range(len(bag_losses)):
        bag_losses[lane].validation_loss = bag_losses[lane].training_loss = 0.0
    for start in range(0, n_pairs, ROWS_PER_BLOCK // 4):
        validation_loss, training_loss = fill_wide_vector(0.0), fill_wide_vector(0.0)
        for index in range(start, min(start + ROWS_PER_BLOCK // 4, n_pairs)):
            target = load_scalar_pair(bags.target, index)
            if parameters.loss == SOFTMAX:
                total, target_state = fill_wide_vector(0.0), fill_wide_vector(0.0)
                for output in range(parameters.n_outputs):
                    class_state = load_wide_vector(bags.states, output * n_pairs + index)
                    total, target_state = (
                        total + class_state,
                        select_lanes(target == output, class_state, target_state),
                    )
                loss = compute_log(total / target_state)
            else:
                loss = compute_deviance(
                    parameters.loss, parameters.loss_param, load_wide_vector(bags.states, index), target
                )
            counts, loss = load_wide_vector(bags.counts, index), loss * load_scalar_pair(bags.weights, index)
            validation_loss += loss * select_maximum(0.0 - counts, 0.0)
            training_loss += loss * select_maximum(counts, 0.0)
        for lane in range(len(bag_losses)):
            bag_losses[lane].validation_loss += get_lane(
                get_low_half(validation_loss) + get_high_half(validation_loss), lane
            )
            bag_losses[lane].training_loss += get_lane(
                get_low_half(training_loss) + get_high_half(training_loss), lane
            )

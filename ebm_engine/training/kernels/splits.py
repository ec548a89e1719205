"""Exhaustive searches for the best cut in one dimension and the best two cuts in two dimensions.

Both evaluate two adjacent cuts at a time in every lane, using selects instead of branches. Each is compiled
twice: for one output without L1 penalty or step limit, and for the general case.
"""

import numpy as np

from ebm_engine.training.kernels.compilation import compile_inline, compile_kernel
from ebm_engine.training.kernels.leaves import LeafLimits, compute_newton_step
from ebm_engine.training.kernels.simd import (
    LANES,
    Vector,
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
    store_vector,
)
from ebm_engine.training.kernels.state import Array, Record, Sums


@compile_inline
def _compute_leaf_gain(
    gradient: Vector, hessian: Vector, count: Vector, limits: LeafLimits, is_unconstrained: bool
) -> Vector:
    """Compute a leaf's gain for one output, or -inf if its `count` or `hessian` is below the minimum in `limits`."""
    _, gain = compute_newton_step(gradient, hessian, limits, is_unconstrained)
    return select_lanes((count >= limits.min_rows) & (hessian >= limits.min_hessian), gain, -np.inf)


@compile_inline
def _select_best_half(gain: Vector, cut: Vector) -> tuple[Vector, Vector]:
    """Return, per lane, the higher gain of the two halves of the wide vector `gain`, and the matching `cut`."""
    return select_maximum(get_low_half(gain), get_high_half(gain)), select_lanes(
        get_high_half(gain) > get_low_half(gain), get_high_half(cut), get_low_half(cut)
    )


@compile_inline
def _scan_cuts_1d(
    sums: Sums,
    n_cells: int,
    low: Vector,
    high: Vector,
    limits: LeafLimits,
    boundary_sums: Array,
    n_outputs: int,
    is_unconstrained: bool,
    direction: int,
) -> tuple[Vector, Vector]:
    """Evaluate every cut between `low` and `high`, and return the best gain and cut in each lane.

    This function is inlined into `find_best_cut_1d`. Passing constants for `n_outputs`, `is_unconstrained` and
    `direction` lets the compiler specialize it.
    """
    parent_gain = fill_vector(0.0)
    for output in range(n_outputs):
        offset = output * n_cells
        low_gradient, high_gradient = (
            gather_lanes(sums.gradients, offset, low),
            gather_lanes(sums.gradients, offset, high),
        )
        low_hessian, high_hessian = (
            gather_lanes(sums.hessians, offset, low),
            gather_lanes(sums.hessians, offset, high),
        )
        parent_gain += compute_newton_step(
            high_gradient - low_gradient, high_hessian - low_hessian, limits, is_unconstrained
        )[1]
        store_vector(boundary_sums, 4 * output, low_gradient)
        store_vector(boundary_sums, 4 * output + 1, low_hessian)
        store_vector(boundary_sums, 4 * output + 2, high_gradient)
        store_vector(boundary_sums, 4 * output + 3, high_hessian)
    low_count, high_count = gather_lanes(sums.counts, 0, low), gather_lanes(sums.counts, 0, high)
    start, stop = n_cells, 0
    for lane in range(LANES):
        start, stop = min(start, int(get_lane(low, lane))), max(stop, int(get_lane(high, lane)))

    best_gain, best_cut = fill_wide_vector(-np.inf), fill_wide_vector(high)
    cut = join_halves(0.0, 1.0) + start // 2 * 2
    # A cut outside a lane's range leaves one side empty, so the `min_rows` test already rejects it.
    for index in range(start // 2, (stop + 1) // 2):
        count = load_wide_vector(sums.counts, index)
        is_valid = (count - low_count >= limits.min_rows) & (high_count - count >= limits.min_rows)
        gain = fill_wide_vector(-0.0)
        for output in range(n_outputs):
            flat_index = output * (n_cells // 2) + index
            gradient, hessian = (
                load_wide_vector(sums.gradients, flat_index),
                load_wide_vector(sums.hessians, flat_index),
            )
            left_hessian, right_hessian = (
                hessian - load_vector(boundary_sums, 4 * output + 1),
                load_vector(boundary_sums, 4 * output + 3) - hessian,
            )
            low_step, low_gain = compute_newton_step(
                gradient - load_vector(boundary_sums, 4 * output), left_hessian, limits, is_unconstrained
            )
            high_step, high_gain = compute_newton_step(
                load_vector(boundary_sums, 4 * output + 2) - gradient, right_hessian, limits, is_unconstrained
            )
            gain += low_gain + high_gain
            is_valid &= (left_hessian >= limits.min_hessian) & (right_hessian >= limits.min_hessian)
            if direction:
                is_valid &= (high_step - low_step) * direction >= 0.0
        gain = select_lanes(is_valid, gain, -np.inf)
        best_gain, best_cut = select_maximum(gain, best_gain), select_lanes(gain > best_gain, cut, best_cut)
        cut += 2.0
    narrow_gain, narrow_cut = _select_best_half(best_gain, best_cut)
    return narrow_gain - parent_gain, narrow_cut


@compile_kernel
def find_best_cut_1d(
    sums: Sums, axis: Record, low: Vector, high: Vector, limits: LeafLimits, parameters: Record, buffer: Array
) -> tuple[Vector, Vector]:
    """Return the gain and the position of the best cut of `axis` between `low` and `high`.

    In a lane without a valid cut, the gain is -inf and the position is `high`.
    """
    if parameters.n_outputs == 1 and parameters.is_unconstrained and not axis.direction:
        single_output, no_direction = np.int64(1), np.int64(0)
        return _scan_cuts_1d(
            sums, axis.length, low, high, limits, buffer, single_output, np.bool_(True), no_direction
        )
    return _scan_cuts_1d(
        sums,
        axis.length,
        low,
        high,
        limits,
        buffer,
        parameters.n_outputs,
        parameters.is_unconstrained,
        axis.direction,
    )


@compile_inline
def _compute_half_gains(
    sums: Sums, n_cells: int, cell: int, limits: LeafLimits, n_outputs: int, is_unconstrained: bool
) -> tuple[Vector, Vector]:
    """Compute the gains of the two leaves that a single cut of the grid produces.

    The first leaf extends from the origin of the grid to `cell`, and the second leaf is the rest of the grid.
    """
    count, last_cell = load_vector(sums.counts, cell), n_cells - 1
    inside, outside = fill_vector(-0.0), fill_vector(-0.0)
    for output in range(n_outputs):
        offset = output * n_cells
        gradient, hessian = (
            load_vector(sums.gradients, offset + cell),
            load_vector(sums.hessians, offset + cell),
        )
        inside += _compute_leaf_gain(gradient, hessian, count, limits, is_unconstrained)
        gradient = load_vector(sums.gradients, offset + last_cell) - gradient
        hessian = load_vector(sums.hessians, offset + last_cell) - hessian
        outside += _compute_leaf_gain(
            gradient, hessian, load_vector(sums.counts, last_cell) - count, limits, is_unconstrained
        )
    return inside, outside


@compile_inline
def _compute_quadrant_sums(
    sums: Array, offset: int, n_cells: int, width: int, line: int, index: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Compute the sums of the four quadrants that one cut per axis produces, from the prefix `sums`.

    The first axis is cut at grid row `line`. The second axis is cut at each of the two adjacent cells of the wide
    vector `index`. `width` is the length of a grid row in wide vectors, and `offset` is the index of the grid's first
    cell. Return the quadrants in the order (low, low), (low, high), (high, low), (high, high), first axis first.
    """
    corner = load_wide_vector(sums, (offset >> 1) + line * width + index)
    below = load_vector(sums, offset + 2 * (line + 1) * width - 1)
    beside = load_wide_vector(sums, (offset >> 1) + (n_cells >> 1) - width + index) - corner
    return corner, below - corner, beside, (load_vector(sums, offset + n_cells - 1) - below) - beside


@compile_inline
def _scan_cuts_2d(
    sums: Sums,
    axes: Array,
    limits: LeafLimits,
    n_leaves: int,
    half_gains: Array,
    n_outputs: int,
    is_unconstrained: bool,
) -> tuple[Vector, Vector, Vector]:
    """Evaluate every combination of one cut per axis, and return the best gain and both cuts in each lane.

    This function is inlined into `find_best_cuts_2d`. Passing constants for `n_outputs` and `is_unconstrained` lets
    the compiler specialize it.
    """
    height, width = axes[0].length, axes[1].length // 2
    n_cells = 2 * height * width
    for column in range(2 * width):
        left, right = _compute_half_gains(
            sums, n_cells, n_cells - 2 * width + column, limits, n_outputs, is_unconstrained
        )
        store_vector(half_gains, column, left)
        store_vector(half_gains, 2 * width + column, right)
    best_gain, best_line, best_column = (
        fill_vector(-np.inf),
        fill_vector(height - 1),
        fill_vector(2 * width - 1),
    )
    for line in range(1, height - 1):
        low, high = _compute_half_gains(
            sums, n_cells, 2 * (line + 1) * width - 1, limits, n_outputs, is_unconstrained
        )
        line_gain, line_cut, cut = fill_wide_vector(-np.inf), fill_wide_vector(0.0), join_halves(0.0, 1.0)
        for index in range(width):
            counts = _compute_quadrant_sums(sums.counts, np.int64(0), n_cells, width, line, index)
            low_left = low_right = high_left = high_right = fill_wide_vector(-0.0)
            for output in range(n_outputs):
                gradients = _compute_quadrant_sums(
                    sums.gradients, output * n_cells, n_cells, width, line, index
                )
                hessians = _compute_quadrant_sums(
                    sums.hessians, output * n_cells, n_cells, width, line, index
                )
                low_left += _compute_leaf_gain(gradients[0], hessians[0], counts[0], limits, is_unconstrained)
                low_right += _compute_leaf_gain(
                    gradients[1], hessians[1], counts[1], limits, is_unconstrained
                )
                high_left += _compute_leaf_gain(
                    gradients[2], hessians[2], counts[2], limits, is_unconstrained
                )
                high_right += _compute_leaf_gain(
                    gradients[3], hessians[3], counts[3], limits, is_unconstrained
                )
            if n_leaves == 4:
                gain = low_left + low_right + high_left + high_right
            else:
                left, right = load_wide_vector(half_gains, index), load_wide_vector(half_gains, width + index)
                gain = select_maximum(
                    select_maximum(low_left + low_right + high, high_left + high_right + low),
                    select_maximum(low_left + high_left + right, low_right + high_right + left),
                )
            line_gain, line_cut = (
                select_maximum(gain, line_gain),
                select_lanes(gain > line_gain, cut, line_cut),
            )
            cut += 2.0
        candidate_gain, column_cut = _select_best_half(line_gain, line_cut)
        best_line = select_lanes(candidate_gain > best_gain, line, best_line)
        best_column = select_lanes(candidate_gain > best_gain, column_cut, best_column)
        best_gain = select_maximum(candidate_gain, best_gain)
    return best_gain, best_line, best_column


@compile_kernel
def find_best_cuts_2d(
    sums: Sums, axes: Array, limits: LeafLimits, n_leaves: int, parameters: Record, buffer: Array
) -> tuple[Vector, Vector, Vector]:
    """Find the best tree with `n_leaves` (3 or 4) leaves, and return its summed leaf gain and its cut on each axis.

    With three leaves, the second cut divides only one side of the first cut. If no tree is valid, return -inf and
    the last position of each axis.
    """
    if parameters.n_outputs == 1 and parameters.is_unconstrained:
        return _scan_cuts_2d(sums, axes, limits, n_leaves, buffer, np.int64(1), np.bool_(True))
    return _scan_cuts_2d(
        sums, axes, limits, n_leaves, buffer, parameters.n_outputs, parameters.is_unconstrained
    )

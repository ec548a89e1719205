"""Computation of a tree's leaf sums, steps and gains from its cuts."""

from typing import NamedTuple

import numpy as np

from ebm_engine.training.kernels.compilation import compile_inline, compile_kernel
from ebm_engine.training.kernels.simd import (
    Vector,
    fill_vector,
    gather_lanes,
    load_vector,
    select_lanes,
    select_maximum,
    select_minimum,
    store_vector,
)
from ebm_engine.training.kernels.state import Array, Record, Sums, Tree

# A leaf's hessian is a difference of float32 prefix sums, so this fraction of their total is rounding error.
_RELATIVE_ROUNDING_ERROR = 1e-6


class LeafLimits(NamedTuple):
    """The regularization of a leaf's step, and the minimum size of a leaf."""

    ridge: Vector
    alpha: np.float32
    max_step: np.float32
    min_rows: np.float32
    min_hessian: np.float32


@compile_inline
def build_leaf_limits(sums: Sums, n_cells: int, parameters: Record) -> LeafLimits:
    """Build the limits from `parameters`, adding the rounding error of the hessian sums to the ridge penalty."""
    total = fill_vector(0.0)
    for output in range(parameters.n_outputs):
        total = select_maximum(total, load_vector(sums.hessians, (output + 1) * n_cells - 1))
    ridge = total * _RELATIVE_ROUNDING_ERROR + parameters.ridge
    return LeafLimits(
        ridge, parameters.alpha, parameters.max_step, parameters.min_rows, parameters.min_hessian
    )


@compile_inline
def compute_newton_step(
    gradient: Vector, hessian: Vector, limits: LeafLimits, is_unconstrained: bool
) -> tuple[Vector, Vector]:
    """Return a leaf's optimal step and its gain, which is twice the reduction in loss."""
    regularized_hessian = hessian + limits.ridge
    if is_unconstrained:
        step = gradient / regularized_hessian
        return step, step * gradient
    thresholded_gradient = gradient - select_minimum(select_maximum(gradient, -limits.alpha), limits.alpha)
    step = select_minimum(
        select_maximum(thresholded_gradient / regularized_hessian, -limits.max_step), limits.max_step
    )
    return step, step * (2.0 * thresholded_gradient - regularized_hessian * step)


@compile_inline
def count_leaves(tree: Tree, order: int) -> int:
    n_leaves = 1
    for axis in range(order):
        n_leaves *= tree.shape[axis]
    return n_leaves


@compile_kernel
def _invert_prefix_sum(values: Array, size: int, length: int, stride: int) -> None:
    """Convert the first `size` prefix sums in `values` to per-leaf sums along one axis, in place.

    The axis has `length` leaves, which are `stride` vectors apart.
    """
    for offset in range(0, size, length * stride):
        for leaf in range(offset + length * stride - 1, offset + stride - 1, -1):
            store_vector(values, leaf, load_vector(values, leaf) - load_vector(values, leaf - stride))


@compile_kernel
def fit_leaves(tree: Tree, axes: Array, sums: Sums, limits: LeafLimits, n_outputs: int, leaves: Sums) -> None:
    """Compute the sums and the Newton step of each leaf of `tree` from the prefix `sums`.

    The leaf sums are written to `leaves`, and the steps to `tree.steps`. The step is zero for a leaf whose row count
    or hessian is below the minimum in `limits`.
    """
    n_leaves, n_cells = count_leaves(tree, len(axes)), axes[0].length * axes[0].stride
    for leaf in range(n_leaves):
        corner, remainder = fill_vector(0.0), leaf
        for axis in range(len(axes) - 1, -1, -1):
            remainder, leaf_index = divmod(remainder, tree.shape[axis]) if axis else (0, remainder)
            corner += load_vector(tree.edges[axis], leaf_index) * axes[axis].stride
        store_vector(leaves.counts, leaf, gather_lanes(sums.counts, 0, corner))
        for output in range(n_outputs):
            store_vector(
                leaves.gradients,
                output * n_leaves + leaf,
                gather_lanes(sums.gradients, output * n_cells, corner),
            )
            store_vector(
                leaves.hessians,
                output * n_leaves + leaf,
                gather_lanes(sums.hessians, output * n_cells, corner),
            )
    stride = 1
    for axis in range(len(axes) - 1, -1, -1):
        _invert_prefix_sum(leaves.counts, n_leaves, tree.shape[axis], stride)
        _invert_prefix_sum(leaves.gradients, n_outputs * n_leaves, tree.shape[axis], stride)
        _invert_prefix_sum(leaves.hessians, n_outputs * n_leaves, tree.shape[axis], stride)
        stride *= tree.shape[axis]
    for output in range(n_outputs):
        for leaf in range(n_leaves):
            flat_index = output * n_leaves + leaf
            hessian = select_maximum(load_vector(leaves.hessians, flat_index), 0.0)
            step, _ = compute_newton_step(
                load_vector(leaves.gradients, flat_index), hessian, limits, np.bool_(False)
            )
            is_large_enough = (load_vector(leaves.counts, leaf) >= limits.min_rows) & (
                hessian >= limits.min_hessian
            )
            store_vector(leaves.hessians, flat_index, hessian)
            store_vector(tree.steps, flat_index, select_lanes(is_large_enough, step, 0.0))


@compile_kernel
def compute_merged_gain(
    leaves: Sums, n_leaves: int, n_outputs: int, limits: LeafLimits, first_leaf: int, second_leaf: int
) -> Vector:
    """Compute the gain of the leaf that results from merging `first_leaf` and `second_leaf`.

    If the two indices are equal, compute the gain of that single leaf. Return -inf in lanes where the row count or
    hessian is below the minimum in `limits`.
    """
    second_weight = 1.0 if first_leaf != second_leaf else 0.0
    count = load_vector(leaves.counts, first_leaf) + second_weight * load_vector(leaves.counts, second_leaf)
    total = select_lanes(count >= limits.min_rows, fill_vector(0.0), -np.inf)
    for offset in range(0, n_outputs * n_leaves, n_leaves):
        gradient = load_vector(leaves.gradients, offset + first_leaf) + second_weight * load_vector(
            leaves.gradients, offset + second_leaf
        )
        hessian = load_vector(leaves.hessians, offset + first_leaf) + second_weight * load_vector(
            leaves.hessians, offset + second_leaf
        )
        _, gain = compute_newton_step(gradient, hessian, limits, np.bool_(False))
        total += select_lanes(hessian >= limits.min_hessian, gain, -np.inf)
    return total


@compile_kernel
def merge_leaves(
    tree: Tree,
    leaves: Sums,
    n_leaves: int,
    n_outputs: int,
    limits: LeafLimits,
    first_leaf: Vector,
    second_leaf: Vector,
) -> None:
    """Set the steps of `first_leaf` and `second_leaf` in `tree` to the Newton step of their combined sums.

    Both arguments hold one leaf index per lane. Lanes in which the two indices are equal are unchanged.
    """
    for offset in range(0, n_outputs * n_leaves, n_leaves):
        gradient = gather_lanes(leaves.gradients, offset, first_leaf) + gather_lanes(
            leaves.gradients, offset, second_leaf
        )
        hessian = gather_lanes(leaves.hessians, offset, first_leaf) + gather_lanes(
            leaves.hessians, offset, second_leaf
        )
        step, _ = compute_newton_step(gradient, hessian, limits, np.bool_(False))
        for leaf in range(n_leaves):
            current_step = load_vector(tree.steps, offset + leaf)
            merged_step = select_lanes((first_leaf == leaf) | (second_leaf == leaf), step, current_step)
            store_vector(
                tree.steps, offset + leaf, select_lanes(first_leaf == second_leaf, current_step, merged_step)
            )


@compile_kernel
def _fit_isotonic_steps(steps: Array, weights: Array, leaves: range, ridge: Vector, buffer: Array) -> None:
    """Replace the steps of `leaves` by their increasing isotonic regression, using the max-min formula."""
    length = len(leaves)
    fitted, means = buffer, buffer[length:]
    for start in range(length):
        weighted_sum, weight = fill_vector(0.0), fill_vector(0.0)
        for end in range(start, length):
            leaf = leaves.start + end * leaves.step
            weighted_sum += load_vector(steps, leaf) * (load_vector(weights, leaf) + ridge)
            weight += load_vector(weights, leaf) + ridge
            store_vector(means, end, weighted_sum / weight)
        min_mean = fill_vector(np.inf)
        for end in range(length - 1, start - 1, -1):
            min_mean = select_minimum(min_mean, load_vector(means, end))
            store_vector(
                fitted, end, select_maximum(min_mean, load_vector(fitted, end)) if start else min_mean
            )
    for leaf_index in range(length):
        store_vector(steps, leaves.start + leaf_index * leaves.step, load_vector(fitted, leaf_index))


@compile_kernel
def enforce_monotonicity(
    tree: Tree, axes: Array, leaves: Sums, ridge: Vector, n_unconstrained: int, buffer: Array
) -> None:
    """Make `tree.steps` monotone along each of `axes` that has a direction.

    The first `n_unconstrained` leaves along an axis are exempt. The first pass applies isotonic regression along
    each axis, which can break monotonicity along another axis. The second pass therefore takes running maxima, which
    preserve monotonicity along the other axes.
    """
    n_leaves = count_leaves(tree, len(axes))
    for is_second_pass in range(2):
        stride = n_leaves
        for axis in range(len(axes)):
            length, direction = tree.shape[axis], axes[axis].direction
            stride //= length
            for line in range(n_leaves // length if direction else 0):
                offset = line // stride * stride * length + line % stride
                start = offset + (n_unconstrained if direction > 0 else length - 1) * stride
                ordered_leaves = range(
                    start, start + direction * stride * (length - n_unconstrained), direction * stride
                )
                if is_second_pass:
                    running_max = fill_vector(-np.inf)
                    for leaf in ordered_leaves:
                        running_max = select_maximum(running_max, load_vector(tree.steps, leaf))
                        store_vector(tree.steps, leaf, running_max)
                else:
                    _fit_isotonic_steps(tree.steps, leaves.hessians, ordered_leaves, ridge, buffer)


@compile_kernel
def compute_tree_gain(tree: Tree, leaves: Sums, size: int) -> Vector:
    """Compute the gain of `tree`, which is twice the second-order estimate of its loss reduction.

    `leaves` holds the sums of each leaf. `size` is the leaf count times the output count.
    """
    gain = fill_vector(0.0)
    for leaf in range(size):
        step = load_vector(tree.steps, leaf)
        gain += step * (2.0 * load_vector(leaves.gradients, leaf) - load_vector(leaves.hessians, leaf) * step)
    return gain

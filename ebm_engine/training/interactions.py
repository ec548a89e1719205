"""Ranking of candidate interaction terms with the FAST algorithm.

FAST scores a term by the gain, or loss reduction, of the best partition of its cells with one cut per axis.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ebm_engine.model import Axis, FloatArray, IndexArray, Rows
from ebm_engine.training.bagging import draw_inner_bags
from ebm_engine.training.boosting import WORK_PER_CALL, build_bag_data
from ebm_engine.training.grid_layout import (
    GridLayout,
    allocate_workspace,
    build_layout,
    build_unconstrained_layout,
    compute_grid_positions,
    count_cells,
)
from ebm_engine.training.kernel_inputs import (
    BagGroup,
    KernelInputs,
    KernelUnits,
    allocate_vectors,
    build_tree_parameters,
    compute_multiclass_damping,
    rescale_target,
)
from ebm_engine.training.kernels import interaction_strength, state
from ebm_engine.training.kernels.simd import LANES
from ebm_engine.training.kernels.state import Array
from ebm_engine.training.preprocessing.targets import TrainingTarget
from ebm_engine.training.progress import ProgressMonitor
from ebm_engine.training.settings import Settings

#: A pair with more cells than this is never selected automatically.
_MAX_CANDIDATE_CELLS = 2**20
# Pairs share a workspace if their axes have at most this length. Other terms share a workspace if their axis lengths
# are within a factor of two.
_SHARED_AXIS_LENGTH = 128


def _compute_group_gains(
    kernel_inputs: KernelInputs, layout: GridLayout, group: BagGroup, job_index: int, monitor: ProgressMonitor
) -> FloatArray:
    """Compute each term's gain in each bag of `group`, shape (n_terms, n_bags), in kernel units."""
    bags = build_bag_data(
        kernel_inputs, layout, group, draw_inner_bags(group.counts, 0, np.random.default_rng(0))
    )
    terms, axes, parameters = (
        np.array(layout.terms),
        np.array(layout.axes),
        np.array(kernel_inputs.parameters, state.PARAMETERS_DTYPE)[()],
    )
    workspace, gains = allocate_workspace(layout, parameters), allocate_vectors(len(terms))
    call_indices = (
        (len(kernel_inputs.target) + 8 * terms["n_cells"]) * parameters["n_outputs"]
    ).cumsum() // WORK_PER_CALL
    starts = np.flatnonzero(np.diff(call_indices, prepend=-1))
    for start, stop in zip(starts, [*starts[1:], len(terms)], strict=True):
        monitor.call_kernel(
            interaction_strength.compute_gains_per_bag,
            bags,
            terms[start:stop],
            axes,
            workspace,
            parameters,
            gains[start:stop],
        )
        monitor.report_progress(job_index, stop / len(terms))
    return gains[:, : group.n_bags]


def select_pairs(
    pairs: Sequence[tuple[Axis, ...]],
    count: int,
    cell_limit: int,
    rows: Rows,
    kernel_inputs: KernelInputs,
    groups: Sequence[BagGroup],
    n_jobs: int | None,
    monitor: ProgressMonitor,
) -> list[tuple[Axis, ...]]:
    """Select up to `count` of the candidate `pairs`, by their FAST gain.

    Each bag ranks the pairs by their gain on its residuals, and the pairs with the best mean rank are selected. A
    pair is skipped if adding it would raise the total cell count of the selection above `cell_limit`.
    """
    pairs = [pair for pair in pairs if count_cells(pair) <= _MAX_CANDIDATE_CELLS]
    if len(pairs) <= count and sum(map(count_cells, pairs)) <= cell_limit:
        return pairs
    layout = build_layout(pairs, rows)
    jobs = (
        partial(_compute_group_gains, kernel_inputs, layout, group, job_index, monitor)
        for job_index, group in enumerate(groups)
    )
    gains = np.hstack(monitor.run_jobs(jobs, n_jobs))
    ranks = np.argsort(-gains, axis=0, kind="stable").argsort(axis=0).sum(axis=1)
    ranked_pairs = [pairs[index] for index in np.argsort(ranks, kind="stable")]
    selected: list[tuple[Axis, ...]] = []
    for pair in ranked_pairs:
        if len(selected) < count and count_cells(pair) <= cell_limit:
            selected.append(pair)
            cell_limit -= count_cells(pair)
    if skipped_count := len(set(ranked_pairs[:count]) - set(selected)):
        warnings.warn(
            f"{skipped_count} of the {count} requested interactions would make the model too large to save, and "
            "were skipped. Lower max_interaction_bins, or group the categories of the largest features.",
            stacklevel=2,
        )
    return selected


def _build_derivative_records(
    training_target: TrainingTarget, initial_scores: FloatArray, units: KernelUnits
) -> Array:
    """Pack each row's weighted derivatives for `interaction_strength.compute_gains_per_lane`."""
    gradients, hessians = training_target.objective.compute_derivatives(
        initial_scores, training_target.target.outcomes[:, np.newaxis]
    )
    n_rows, n_parts = len(gradients), math.ceil(2 * (training_target.n_outputs + 1) / LANES)
    records = allocate_vectors(n_parts * n_rows).reshape(n_parts, n_rows, LANES)
    interaction_strength.write_derivative_records(
        gradients,
        hessians,
        training_target.target.weights,
        units.hessian * units.score,
        units.hessian,
        records,
    )
    return records


def _iterate_term_groups_by_shape(
    columns: Sequence[Sequence[int]], lengths: IndexArray
) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield groups of terms whose shapes are similar enough to share one grid.

    `columns` holds the position column indices of each term, and `lengths` holds the axis length of each column. A
    group is a tuple of the term indices and a matrix with each term's columns, longest axis first. Terms with more
    than `_MAX_CANDIDATE_CELLS` cells are omitted.
    """
    orders = np.array([len(term_columns) for term_columns in columns])
    for order in set(orders.tolist()):
        indices = np.flatnonzero(orders == order)
        column_matrix = np.array([columns[index] for index in indices.tolist()])
        column_matrix = np.take_along_axis(column_matrix, np.argsort(-lengths[column_matrix], axis=1), axis=1)
        is_small = (lengths[column_matrix] - 1.0).prod(axis=1) <= _MAX_CANDIDATE_CELLS
        size_classes = np.ceil(
            np.log2(np.maximum(lengths[column_matrix], _SHARED_AXIS_LENGTH if order <= 2 else 4))
        )
        sorted_indices = np.lexsort([*lengths[column_matrix].T, *size_classes.T])
        sorted_indices = sorted_indices[is_small[sorted_indices]]
        for group in np.split(
            sorted_indices, np.flatnonzero(np.diff(size_classes[sorted_indices], axis=0).any(axis=1)) + 1
        ):
            if len(group):
                yield indices[group], column_matrix[group]


def compute_interaction_strengths(
    terms: Sequence[tuple[Axis, ...]],
    get_bins: Callable[[Axis], IndexArray],
    training_target: TrainingTarget,
    settings: Settings,
    monitor: ProgressMonitor | None = None,
) -> FloatArray:
    """Compute the FAST strength of each of `terms`, which is its gain per unit of row weight.

    The gain is measured on all rows of `training_target`, starting from its offsets. `get_bins` returns the rows' bin
    indices on an axis. A term with more than `_MAX_CANDIDATE_CELLS` cells has strength 0.

    Two conventions make the strengths match those of InterpretML. First, all classes start equally likely if there
    are no offsets. Second, the gain is the full decrease of a squared error, but half the decrease of any other
    deviance.
    """
    monitor, strengths, n_rows = (
        monitor or ProgressMonitor(),
        np.zeros(len(terms)),
        len(training_target.target),
    )
    if not terms or training_target.objective.link_function.is_single_class:
        return strengths
    # Without offsets, one row of scores is broadcast to all rows.
    initial_scores = (
        np.zeros((1, training_target.n_outputs))
        if training_target.target.offsets is None
        else training_target.target.offsets
    )
    if training_target.target.offsets is None and not training_target.objective.is_classification:
        initial_scores += training_target.objective.fit_constant(
            np.zeros((n_rows, 1)), training_target.target.outcomes, training_target.target.weights
        )
    units = rescale_target(training_target, initial_scores)[0]
    records, parameters = (
        _build_derivative_records(training_target, initial_scores, units),
        build_tree_parameters(training_target, settings, units),
    )
    column_by_axis: dict[Axis, int] = {}
    columns = [[column_by_axis.setdefault(axis, len(column_by_axis)) for axis in term] for term in terms]
    positions, axis_orders = compute_grid_positions(
        [(axis, False) for axis in column_by_axis], get_bins, n_rows
    )
    lengths, n_done = np.array([len(axis_order.bins) + 1 for axis_order in axis_orders]), 0
    for indices, column_matrix in _iterate_term_groups_by_shape(columns, lengths):
        largest_layout = build_unconstrained_layout(
            [
                [
                    axis_orders[selected_columns[lengths[selected_columns].argmax()]]
                    for selected_columns in column_matrix.T
                ]
            ],
            positions,
        )
        workspace, gains = (
            allocate_workspace(largest_layout, parameters),
            allocate_vectors(math.ceil(len(column_matrix) / LANES)),
        )
        n_batches = 1 + WORK_PER_CALL // (
            LANES * (n_rows + largest_layout.n_cells) * training_target.n_outputs
        )
        for batch in range(0, len(gains), n_batches):
            selected_columns, batch_gains = (
                column_matrix[batch * LANES :][: n_batches * LANES],
                gains[batch : batch + n_batches],
            )
            kernel = interaction_strength.compute_gains_per_lane
            monitor.call_kernel(
                kernel,
                positions,
                records,
                selected_columns,
                lengths,
                largest_layout.axes,
                workspace,
                parameters,
                batch_gains,
            )
            n_done += len(selected_columns)
            monitor.report_progress(0, n_done / len(terms))
        strengths[indices] = gains.ravel()[: len(column_matrix)]
    unit = units.loss / n_rows * (2 if training_target.objective.has_squared_loss else 1)
    return strengths * unit * compute_multiclass_damping(training_target.n_outputs)

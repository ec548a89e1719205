"""The boosting loop of one group of bags. All bags of the group boost the same term in the same step.

A *visit* to a term is one pass over the rows to build its histogram, followed by one or more trees that are
grown from that histogram alone.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from ebm_engine.training.kernels.compilation import compile_entry_point, compile_inline
from ebm_engine.training.kernels.histograms import (
    build_histogram,
    clear_vectors,
    compute_bag_losses,
    count_rows,
    update_states,
)
from ebm_engine.training.kernels.leaves import (
    LeafLimits,
    build_leaf_limits,
    compute_tree_gain,
    count_leaves,
    enforce_monotonicity,
    fit_leaves,
)
from ebm_engine.training.kernels.losses import compute_exp
from ebm_engine.training.kernels.prefix_sums import (
    accumulate_row_counts,
    add_tree_to_update,
    compute_prefix_sums,
    rank_categories,
    recompute_gradient_prefix_sums,
)
from ebm_engine.training.kernels.rng import draw_integer
from ebm_engine.training.kernels.simd import (
    Vector,
    fill_vector,
    get_lane,
    load_vector,
    load_wide_vector,
    replace_lane,
    select_lanes,
    select_maximum,
    select_minimum,
    store_vector,
)
from ebm_engine.training.kernels.state import Array, BagData, Record, ScratchBuffers, Sums, TermTables, Tree
from ebm_engine.training.kernels.trees import (
    draw_random_cuts,
    merge_missing_leaf,
    merge_two_quadrants,
    select_cuts_1d,
    select_cuts_2d,
    select_cuts_by_coordinate_ascent,
)

# A greedy visit ends once its term's gain is below this fraction of the second-best term's gain.
_MIN_GAIN_RATIO = 0.8
# The number of trees per histogram increases by one after this many rounds. The ramp keeps one term from absorbing
# signal that it shares with a term visited later.
_ROUNDS_PER_EXTRA_TREE = 4
# The weight of the group's loss in the loss by which a bag selects its best step. One bag's validation loss is noisy,
# but bags that stop at different steps average better than bags that stop at the same step.
_GROUP_LOSS_WEIGHT = 0.6


class Workspace(NamedTuple):
    """The preallocated buffers of one group of bags."""

    scratch: ScratchBuffers
    sums: Sums  # `counts` is for nominal terms; other terms use `TermTables.counts`
    leaves: Sums
    tree: Tree
    identity_ranks: Array  # the identity ranking, in every lane
    ranks: Array  # each category's rank in each lane


@njit(inline="always")  # A compiled kernel cannot return an array.
def get_term_axes(term: Record, axes: Array) -> Array:
    return axes[term.first_axis : term.first_axis + term.order]


@compile_inline
def _grow_tree(
    term: Record,
    axes: Array,
    sums: Sums,
    workspace: Workspace,
    is_random: bool,
    parameters: Record,
    loop_state: Record,
) -> Vector:
    """Grow one tree per lane into `workspace.tree`, and return the gains."""
    tree, leaves, buffer = workspace.tree, workspace.leaves, workspace.scratch.buffer
    limits = build_leaf_limits(sums, term.n_cells, parameters)
    uses_coordinate_ascent = term.order > 2 or (term.order == 2 and term.is_monotone)
    if is_random:
        draw_random_cuts(tree, axes, parameters.max_leaves, loop_state)
    elif uses_coordinate_ascent:
        select_cuts_by_coordinate_ascent(tree, axes, sums, leaves, limits, parameters, loop_state, buffer)
    elif term.order == 2:
        select_cuts_2d(tree, axes, sums, limits, parameters, buffer)
    else:
        select_cuts_1d(tree, term, axes[0], sums, limits, parameters, buffer)
    # The exhaustive cut searches already enforce `limits`. Leaves from random cuts and leaves of missing values can be
    # smaller, but must still be fitted, so the limits are relaxed here.
    min_rows = limits.min_rows if uses_coordinate_ascent and not is_random else np.float32(1)
    min_hessian = np.float32(0) if is_random else limits.min_hessian
    relaxed_limits = LeafLimits(limits.ridge, limits.alpha, limits.max_step, min_rows, min_hessian)
    fit_leaves(tree, axes, sums, relaxed_limits, parameters.n_outputs, leaves)
    if term.order == 2 and not is_random and not uses_coordinate_ascent:
        merge_two_quadrants(tree, leaves, limits, parameters.n_outputs)
    if term.merges_missing and not is_random:
        merge_missing_leaf(tree, term.n_isolated_bins - 1, leaves, limits, parameters.n_outputs)
    if term.is_monotone:
        enforce_monotonicity(
            tree, axes, leaves, limits.ridge, 0 if is_random else term.n_isolated_bins, buffer
        )
    return compute_tree_gain(tree, leaves, count_leaves(tree, term.order) * parameters.n_outputs)


@compile_inline
def _apply_shrinkage(steps: Array, size: int, lane_weights: Vector, parameters: Record) -> None:
    """Convert the first `size` Newton `steps` to score updates, in place.

    A step whose magnitude is below `parameters.min_step` becomes zero. Other steps are multiplied by the learning
    rate, clipped to a magnitude of `parameters.max_update`, and multiplied by `lane_weights`.
    """
    for leaf in range(size):
        step = load_vector(steps, leaf)
        step = select_lanes(
            select_maximum(step, 0.0 - step) < parameters.min_step, 0.0, step * parameters.learning_rate
        )
        store_vector(
            steps,
            leaf,
            select_minimum(select_maximum(step, -parameters.max_update), parameters.max_update)
            * lane_weights,
        )


@compile_inline
def _select_active_lanes(
    gain: Vector, gain_threshold: Vector, step_counts: Array, max_steps: int
) -> tuple[Vector, int]:
    """Select the lanes that apply the next tree, and increment their `step_counts` in place.

    A lane is selected if `gain >= gain_threshold` and its step count is below `max_steps`. Return a 0/1 mask of the
    selected lanes, and their count.
    """
    active_mask, n_active_lanes = fill_vector(0.0), 0
    for lane in range(len(step_counts)):
        if step_counts[lane] < max_steps and get_lane(gain, lane) >= get_lane(gain_threshold, lane):
            active_mask, n_active_lanes = replace_lane(active_mask, lane, 1.0), n_active_lanes + 1
            step_counts[lane] += 1
    return active_mask, n_active_lanes


@compile_inline
def _boost_term(
    bags: BagData,
    term_index: int,
    trees_per_histogram: int,
    gain_threshold: Vector,
    terms: Array,
    all_axes: Array,
    tables: TermTables,
    workspace: Workspace,
    step_counts: Array,
    parameters: Record,
    loop_state: Record,
) -> int:
    """Grow up to `trees_per_histogram` trees on the term at `term_index`, and return the number grown.

    A lane applies trees while its gain is at least `gain_threshold`. If `trees_per_histogram` is 0, one tree is
    grown only to measure the gain, and is not applied. With inner bags, one tree is grown per inner bag and the
    trees are averaged.
    """
    term, scratch, tree, n_outputs = (
        terms[term_index],
        workspace.scratch,
        workspace.tree,
        parameters.n_outputs,
    )
    axes, counts = get_term_axes(term, all_axes), tables.counts[term.cell_offset :]
    is_random = loop_state.step < parameters.smoothing_rounds * len(terms)
    is_ranked = term.is_nominal and not is_random
    sums = Sums(
        workspace.sums.gradients, workspace.sums.hessians, workspace.sums.counts if is_ranked else counts
    )
    ranks = workspace.ranks if is_ranked else workspace.identity_ranks
    n_trees, size, gain = 0, term.n_cells * n_outputs // 2, load_vector(tables.gains, term_index)
    while n_trees < max(trees_per_histogram, 1):
        active_mask, n_active_lanes = _select_active_lanes(
            gain, gain_threshold, step_counts, parameters.max_steps if trees_per_histogram else 0
        )
        if n_trees and not n_active_lanes:
            break
        gain = fill_vector(0.0)
        for inner_bag in range(len(bags.sample_counts)):
            if not n_trees:
                pending_axes = (
                    get_term_axes(terms[loop_state.pending_term], all_axes)
                    if loop_state.pending_term >= 0
                    else all_axes[:0]
                )
                build_histogram(
                    bags, bags.sample_counts[inner_bag], term, axes, pending_axes, scratch, parameters
                )
                loop_state.pending_term = -1
                clear_vectors(scratch.update, 0, size if trees_per_histogram and not inner_bag else 0)
            if is_ranked:
                rank_categories(
                    scratch, counts, term.n_cells, not n_trees, parameters, loop_state, sums, ranks
                )
            elif n_trees:
                recompute_gradient_prefix_sums(scratch, axes, n_outputs, sums.gradients)
            else:
                compute_prefix_sums(scratch.histogram, axes, n_outputs, sums.gradients, sums.hessians)
            gain += _grow_tree(term, axes, sums, workspace, is_random, parameters, loop_state)
            if n_active_lanes:
                _apply_shrinkage(
                    tree.steps,
                    count_leaves(tree, term.order) * n_outputs,
                    active_mask / len(bags.sample_counts),
                    parameters,
                )
                add_tree_to_update(tree, axes, n_outputs, ranks, scratch.update)
        gain = select_maximum(gain * (parameters.gain_scale if term.is_nominal else 1.0), 0.0)
        n_trees += 1
    store_vector(tables.gains, term_index, gain)
    loop_state.n_visits += 1
    if trees_per_histogram:
        table = tables.current[term.cell_offset * n_outputs :]
        for vector_index in range(size):
            update = load_wide_vector(scratch.update, vector_index)
            store_vector(table, vector_index, load_wide_vector(table, vector_index) + update)
            if parameters.is_multiplicative:
                store_vector(scratch.update, vector_index, compute_exp(update))
        loop_state.pending_term, term.last_update_visit = term_index, loop_state.n_visits
    return n_trees


@compile_inline
def _compute_trees_per_histogram(n_terms: int, parameters: Record, loop_state: Record) -> int:
    return min(parameters.max_trees_per_histogram, 1 + loop_state.step // (n_terms * _ROUNDS_PER_EXTRA_TREE))


@compile_inline
def _begin_cycle(order: Array, parameters: Record, loop_state: Record) -> None:
    """Start a new cyclic pass over the terms.

    Shuffle the term `order` in place. Store in `loop_state` the number of trees per term in this pass, and the step
    at which the subsequent greedy steps end.
    """
    n_terms = len(order)
    for index in range(1, n_terms):
        swap_index = draw_integer(loop_state, index + 1)
        order[index], order[swap_index] = order[swap_index], order[index]
    loop_state.remaining_cycle_terms = n_terms
    loop_state.gain_cutoff_visit, loop_state.cycle_start_visit = (
        loop_state.cycle_start_visit,
        loop_state.n_visits,
    )
    remaining_smoothing_rounds = parameters.smoothing_rounds - loop_state.step // n_terms
    if remaining_smoothing_rounds > 0 or not parameters.greedy_steps:
        remaining_rounds = (
            remaining_smoothing_rounds if remaining_smoothing_rounds > 0 else parameters.max_steps
        )
        # After a callback stops the fit, `max_steps` allows less than one round, and 0 trees per term would never
        # reach it.
        remaining_rounds = min(remaining_rounds, max((parameters.max_steps - loop_state.step) // n_terms, 1))
        loop_state.cycle_trees_per_term = min(
            _compute_trees_per_histogram(n_terms, parameters, loop_state), remaining_rounds
        )
        loop_state.cycle_start_visit += n_terms  # Random trees give no usable gains.
        return
    loop_state.cyclic_progress_sum += parameters.cyclic_progress
    loop_state.cycle_trees_per_term = int(loop_state.cyclic_progress_sum)
    loop_state.cyclic_progress_sum -= loop_state.cycle_trees_per_term
    loop_state.greedy_end_step = (
        loop_state.step + loop_state.cycle_trees_per_term * n_terms + parameters.greedy_steps
    )


@compile_inline
def _find_slowest_lane(step_counts: Array) -> int:
    """Return the first lane with the lowest step count."""
    slowest_lane = 0
    for lane in range(1, len(step_counts)):
        if step_counts[lane] < step_counts[slowest_lane]:
            slowest_lane = lane
    return slowest_lane


@compile_inline
def _select_greedy_term(gains: Array, lane: int) -> tuple[int, Vector]:
    """Return the term with the highest gain in `lane`, and each lane's highest gain among the other terms."""
    best_index, second_best_gain = 0, fill_vector(0.0)
    for index in range(1, len(gains)):
        if gains[index, lane] > gains[best_index, lane]:
            best_index, index = index, best_index
        second_best_gain = select_maximum(second_best_gain, load_vector(gains, index))
    return best_index, second_best_gain


@compile_inline
def _is_validation_due(n_terms: int, parameters: Record, loop_state: Record) -> bool:
    """Return whether to compute the validation loss now.

    Validation costs about as much as two term visits, so it normally runs only after both `n_terms` steps and
    `visits_per_check` visits. It always runs after the first step, at `max_steps`, and after `max_check_interval`
    steps without validation.
    """
    steps_since_check = loop_state.step - loop_state.last_check_step
    if (
        loop_state.step >= parameters.max_steps
        or not loop_state.last_check_step
        or steps_since_check >= parameters.max_check_interval
    ):
        return True
    return (
        steps_since_check >= n_terms
        and loop_state.n_visits - loop_state.last_check_visit >= parameters.visits_per_check
    )


@compile_inline
def _compute_corrected_loss(bag_loss: Record, parameters: Record) -> float:
    """Return the summed validation loss in `bag_loss`, corrected for selection bias.

    The loss is biased low if the validation rows were also used to select the terms. The correction adds a fraction
    of the difference between the validation loss and the training loss.
    """
    generalization_gap = bag_loss.validation_loss - bag_loss.training_loss * bag_loss.training_scale
    return (
        max(bag_loss.validation_loss + parameters.optimism_correction * generalization_gap, 0.0)
        if parameters.optimism_correction
        else bag_loss.validation_loss
    )


@compile_inline
def _save_best_tables(
    group_loss: float,
    bag_losses: Array,
    terms: Array,
    tables: TermTables,
    parameters: Record,
    loop_state: Record,
) -> None:
    """Copy `tables.current` to `tables.best` for each bag whose loss has reached a new minimum.

    The compared loss is a weighted mean of the bag's validation loss and `group_loss`. Without early stopping, the
    tables are copied only at `max_steps`.
    """
    improved_mask, oldest_best_visit = fill_vector(0.0), loop_state.n_visits
    for lane in range(len(bag_losses)):
        bag_loss = bag_losses[lane]
        individual_loss = (
            _compute_corrected_loss(bag_loss, parameters) / bag_loss.weight_fraction
            if bag_loss.weight_fraction
            else group_loss
        )
        loss = individual_loss + _GROUP_LOSS_WEIGHT * (group_loss - individual_loss)
        if (
            loss < bag_loss.best_loss
            if parameters.early_stopping_steps
            else loop_state.step >= parameters.max_steps
        ):
            improved_mask, oldest_best_visit = (
                replace_lane(improved_mask, lane, 1.0),
                min(oldest_best_visit, bag_loss.best_visit),
            )
            bag_loss.best_loss, bag_loss.best_visit = loss, loop_state.n_visits
    for index in range(len(terms)):
        if terms[index].last_update_visit > oldest_best_visit:
            start = terms[index].cell_offset * parameters.n_outputs // 2
            for vector_index in range(start, start + terms[index].n_cells * parameters.n_outputs // 2):
                best_scores = select_lanes(
                    improved_mask > 0.0,
                    load_wide_vector(tables.current, vector_index),
                    load_wide_vector(tables.best, vector_index),
                )
                store_vector(tables.best, vector_index, best_scores)


@compile_inline
def _update_early_stopping(loss: float, terms: Array, parameters: Record, loop_state: Record) -> None:
    """Update the early-stopping fields of `loop_state` with the validation `loss`.

    Set `loop_state.is_done` at `max_steps`, or after `early_stopping_steps` steps without improvement.
    """
    is_last = loop_state.step >= parameters.max_steps
    if loop_state.step <= parameters.smoothing_rounds * len(terms):
        loop_state.last_improvement_step = loop_state.step
    elif loss < loop_state.best_loss * (1 - parameters.tolerance):
        loop_state.best_loss, loop_state.last_improvement_step = (
            min(loss, loop_state.best_loss),
            loop_state.step,
        )
    loop_state.is_done = (
        is_last or 0 < parameters.early_stopping_steps <= loop_state.step - loop_state.last_improvement_step
    )
    loop_state.last_check_step, loop_state.last_check_visit = loop_state.step, loop_state.n_visits


@compile_entry_point
def run_boosting_steps(
    bags: BagData,
    terms: Array,
    axes: Array,
    tables: TermTables,
    workspace: Workspace,
    order: Array,
    step_counts: Array,
    bag_losses: Array,
    parameters: Record,
    loop_state: Record,
    work_budget: int,
) -> None:
    """Boost until the group is done or about `work_budget` rows and cells have been processed.

    step_counts : (n_bags,), the number of trees that each bag has applied
    bag_losses : (n_bags,) of BAG_LOSS_DTYPE

    The result does not depend on how the work is divided among calls.
    """
    n_terms = len(terms)
    while work_budget > 0 and not loop_state.is_done:
        if not loop_state.remaining_cycle_terms and loop_state.step >= loop_state.greedy_end_step:
            _begin_cycle(order, parameters, loop_state)
        if loop_state.remaining_cycle_terms:
            loop_state.remaining_cycle_terms -= 1
            term_index, trees_per_histogram, gain_threshold = (
                order[loop_state.remaining_cycle_terms],
                loop_state.cycle_trees_per_term,
                fill_vector(0.0),
            )
            if not trees_per_histogram and terms[term_index].last_update_visit > loop_state.gain_cutoff_visit:
                continue
        else:
            term_index, second_best_gain = _select_greedy_term(tables.gains, _find_slowest_lane(step_counts))
            trees_per_histogram, gain_threshold = (
                _compute_trees_per_histogram(n_terms, parameters, loop_state),
                second_best_gain * _MIN_GAIN_RATIO,
            )
        n_trees = _boost_term(
            bags,
            term_index,
            trees_per_histogram,
            gain_threshold,
            terms,
            axes,
            tables,
            workspace,
            step_counts,
            parameters,
            loop_state,
        )
        work_budget -= (
            (len(bags.target) + terms[term_index].n_cells * (1 + n_trees))
            * len(bags.sample_counts)
            * parameters.n_outputs
        )
        loop_state.step = step_counts[_find_slowest_lane(step_counts)]

        if trees_per_histogram and _is_validation_due(n_terms, parameters, loop_state):
            update_states(
                bags,
                get_term_axes(terms[term_index], axes),
                workspace.scratch.update,
                parameters,
                workspace.scratch.cells[0],
            )
            loop_state.pending_term = -1
            compute_bag_losses(bags, parameters, bag_losses)
            group_loss = 0.0
            for lane in range(len(bag_losses)):
                group_loss += _compute_corrected_loss(bag_losses[lane], parameters)
            _save_best_tables(group_loss, bag_losses, terms, tables, parameters, loop_state)
            _update_early_stopping(group_loss, terms, parameters, loop_state)


@compile_entry_point
def compute_count_prefix_sums(bags: BagData, axes: Array, scratch: ScratchBuffers, counts: Array) -> None:
    """Write the prefix sums of the training row counts over one term's grid to `counts`."""
    count_rows(bags, axes, scratch.cells[0], scratch.histogram)
    accumulate_row_counts(scratch.histogram, axes, counts)


@compile_entry_point
def apply_term_update(bags: BagData, axes: Array, changes: Array, parameters: Record, cells: Array) -> None:
    """Apply the per-cell `changes` of one term to the row states of `bags`.

    This is the Python entry point of `update_states`.
    """
    update_states(bags, axes, changes, parameters, cells)

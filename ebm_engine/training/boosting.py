"""Boosting of one stage's terms. Each group of bags is an independent job."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ebm_engine.model import IndexArray
from ebm_engine.training.bagging import draw_inner_bags
from ebm_engine.training.grid_layout import GridLayout, allocate_workspace
from ebm_engine.training.kernel_inputs import (
    BagGroup,
    KernelInputs,
    allocate_vectors,
    convert_scores_to_states,
)
from ebm_engine.training.kernels import boosting_loop, state
from ebm_engine.training.kernels.state import Array, Record
from ebm_engine.training.progress import ProgressMonitor
from ebm_engine.training.settings import Settings

#: The number of rows and cells that a kernel processes before it returns to Python. This takes tens of milliseconds.
WORK_PER_CALL = 2**24
# Limits on the trees grown from one histogram: their summed learning rate, and their number.
_MAX_NEWTON_FRACTION_PER_HISTOGRAM, _MAX_TREES_PER_HISTOGRAM = 0.25, 16
# All bags rank the pairs together, so every validation row influences the selection, and the validation loss of noise
# pairs is biased low. The smaller the selected fraction of the candidates, the more of the difference between
# validation and training loss is added as a correction.
_OPTIMISM_COEFFICIENT = 0.12
_CHECKS_PER_STOPPING_WINDOW, _VISITS_PER_CHECK = 4, 32


class BoostingResult(NamedTuple):
    #: The group with updated states.
    group: BagGroup
    #: The terms' grids at each bag's best step, in kernel units.
    table: Array
    n_steps: IndexArray


def build_stage_parameters(
    parameters: Record, n_terms: int, smoothing_rounds: int, settings: Settings
) -> Record:
    """Return a copy of `parameters` with the step schedule and early-stopping limits for `n_terms` terms."""
    parameters = parameters.copy()
    parameters["max_steps"] = settings.max_rounds * n_terms
    parameters["smoothing_rounds"] = smoothing_rounds
    parameters["greedy_steps"] = math.ceil(min(settings.greedy_ratio, settings.max_rounds) * n_terms)
    parameters["cyclic_progress"] = settings.cyclic_progress
    parameters["early_stopping_steps"] = settings.early_stopping_rounds * n_terms
    parameters["tolerance"] = settings.early_stopping_tolerance
    parameters["max_check_interval"] = max(
        1, (parameters["early_stopping_steps"] or parameters["max_steps"]) // _CHECKS_PER_STOPPING_WINDOW
    )
    parameters["visits_per_check"] = _VISITS_PER_CHECK
    parameters["max_trees_per_histogram"] = (
        1
        if settings.inner_bags
        else min(
            max(_MAX_NEWTON_FRACTION_PER_HISTOGRAM // parameters["learning_rate"], 1),
            _MAX_TREES_PER_HISTOGRAM,
        )
    )
    return parameters


def build_bag_data(
    kernel_inputs: KernelInputs, layout: GridLayout, group: BagGroup, sample_counts: Array
) -> state.BagData:
    # Arrays from another process may be read-only, which would make Numba compile everything again.
    arrays = (
        layout.positions,
        kernel_inputs.target,
        kernel_inputs.weights,
        group.counts,
        sample_counts,
        group.states,
    )
    return state.BagData(*(np.require(array, requirements=["C", "W", "E"]) for array in arrays))


class Booster:
    """Resumable boosting of one group of bags. It modifies `group.states` in place."""

    def __init__(
        self,
        kernel_inputs: KernelInputs,
        layout: GridLayout,
        parameters: Record,
        inner_bags: int,
        group: BagGroup,
        monitor: ProgressMonitor,
    ) -> None:
        self.kernel_inputs, self.layout, self.group, self.monitor = kernel_inputs, layout, group, monitor
        self.parameters = np.array(parameters, dtype=state.PARAMETERS_DTYPE)[()]
        self.terms, self.axes = np.array(layout.terms), np.array(layout.axes)
        self.order = np.arange(len(self.terms))
        self.rng = np.random.default_rng(group.seed)
        self.bags = build_bag_data(
            kernel_inputs, layout, group, draw_inner_bags(group.counts, inner_bags, self.rng)
        )
        self.workspace = allocate_workspace(layout, parameters)
        size = layout.n_cells * int(parameters["n_outputs"])
        self.tables = state.TermTables(
            allocate_vectors(layout.n_cells),
            allocate_vectors(size),
            allocate_vectors(size),
            allocate_vectors(len(self.terms)),
        )
        self.loop_state = np.zeros((), state.LOOP_STATE_DTYPE)[()]
        self.loop_state["pending_term"], self.loop_state["seed"] = -1, self.rng.integers(2**63)
        self.loop_state["best_loss"] = np.inf
        self.loop_state["is_done"] = not parameters["max_steps"]
        self.n_steps = np.zeros(group.n_bags, dtype=np.int64)
        self.bag_losses = np.zeros(group.n_bags, state.BAG_LOSS_DTYPE)
        self.bag_losses["weight_fraction"] = group.validation_weights / (group.validation_weights.sum() or 1)
        self.bag_losses["training_scale"] = group.validation_weights / group.training_weights
        self.bag_losses["best_loss"] = np.inf
        if not group.validation_weights.any():
            self.parameters["early_stopping_steps"] = 0
        for index in range(len(self.terms)):
            counts = layout.get_term_cells(index, self.tables.counts)
            self.monitor.call_kernel(
                boosting_loop.compute_count_prefix_sums,
                self.bags,
                np.array(layout.get_term_axes(index)),
                self.workspace.scratch,
                counts,
            )

    @property
    def is_active(self) -> bool:
        return not self.loop_state["is_done"]

    def run_steps(self, work_budget: int) -> None:
        """Boost until done, or until about `work_budget` rows and cells have been processed."""
        array_arguments = self.bags, self.terms, self.axes, self.tables, self.workspace, self.order
        self.monitor.call_kernel(
            boosting_loop.run_boosting_steps,
            *array_arguments,
            self.n_steps,
            self.bag_losses,
            self.parameters,
            self.loop_state,
            work_budget,
            announces_compilation=True,
        )

    def compute_validation_losses(self) -> Array:
        """Return each bag's mean validation loss at the last check; NaN for a bag without validation rows."""
        weights = self.group.validation_weights
        return (
            self.bag_losses["validation_loss"]
            / np.where(weights > 0, weights, np.nan)
            * self.kernel_inputs.units.loss
        )

    def report_progress(self, job_index: int) -> None:
        """Report the estimated completed fraction, the round count and the validation loss for job `job_index`."""
        parameters, step, end_step = (
            self.parameters,
            int(self.loop_state["step"]),
            int(self.parameters["max_steps"]),
        )
        if parameters["early_stopping_steps"]:
            # While the loss is still decreasing, the stage is assumed to be half complete.
            estimated_best_step = max(
                2 * int(self.loop_state["last_improvement_step"]),
                int(parameters["smoothing_rounds"]) * len(self.terms),
            )
            end_step = min(end_step, estimated_best_step + int(parameters["early_stopping_steps"]))
        weight = self.group.validation_weights.sum()
        loss = (
            float(self.bag_losses["validation_loss"].sum() / weight * self.kernel_inputs.units.loss)
            if weight
            else None
        )
        self.monitor.report_progress(
            job_index,
            step / max(end_step, step + 1) if self.is_active else 1.0,
            step // len(self.terms),
            loss,
        )

    def stop_boosting(self) -> None:
        """Run one final step, so that the current tables are validated and saved."""
        self.parameters["max_steps"] = self.loop_state["step"] + 1
        while self.is_active:
            self.run_steps(WORK_PER_CALL)

    def build_result(self, is_last_stage: bool) -> BoostingResult:
        """Build the result, with each bag's score tables at its best step.

        Unless `is_last_stage` is true, also roll the row states back to that step, so that the next stage starts
        from there.
        """
        n_outputs, rollback_update = int(self.parameters["n_outputs"]), self.tables.current
        if not is_last_stage:
            np.subtract(self.tables.best, rollback_update, out=rollback_update)
            convert_scores_to_states(rollback_update, self.parameters)
            for index in range(len(self.terms)):
                axes, table = (
                    np.array(self.layout.get_term_axes(index)),
                    self.layout.get_term_cells(index, rollback_update, n_outputs),
                )
                self.monitor.call_kernel(
                    boosting_loop.apply_term_update,
                    self.bags,
                    axes,
                    table,
                    self.parameters,
                    self.workspace.scratch.cells[0],
                )
        states = allocate_vectors(0) if is_last_stage else self.bags.states
        group = replace(self.group, states=states, seed=int(self.rng.integers(2**63)))
        return BoostingResult(group, self.tables.best, self.n_steps)


def _boost_group(
    create_booster: Callable[[], Booster], job_index: int, is_last_stage: bool
) -> BoostingResult:
    booster = create_booster()
    while booster.is_active:
        booster.run_steps(WORK_PER_CALL)
        booster.report_progress(job_index)
    return booster.build_result(is_last_stage)


def _run_boosters_interleaved(
    boosters: Sequence[Booster], callback: Callable[[int, int, bool, float], bool]
) -> bool:
    """Run `boosters` in turn, one term at a time, and call `callback` for each bag that was boosted.

    Return whether `callback` requested a stop. The booster with the fewest steps always runs next, so all bags have
    a similar step count at a stop.
    """
    while active_jobs := [
        (int(candidate.loop_state["step"]), job_index)
        for job_index, candidate in enumerate(boosters)
        if candidate.is_active
    ]:
        _, job_index = min(active_jobs)
        booster = boosters[job_index]
        previous_steps = booster.n_steps.tolist()
        booster.run_steps(1)
        if booster.loop_state["n_visits"] == booster.loop_state["last_check_visit"]:
            booster.report_progress(job_index)
        bags = enumerate(
            zip(
                booster.n_steps.tolist(),
                previous_steps,
                booster.compute_validation_losses().tolist(),
                strict=True,
            ),
            booster.group.first_bag,
        )
        if any(callback(bag, step, step > previous_step, loss) for bag, (step, previous_step, loss) in bags):
            for booster in boosters:
                booster.stop_boosting()
            return True
    return False


def boost_stage(
    kernel_inputs: KernelInputs,
    layout: GridLayout,
    groups: Sequence[BagGroup],
    smoothing_rounds: int,
    settings: Settings,
    monitor: ProgressMonitor,
    is_last_stage: bool,
    selected_fraction: float = 1.0,
) -> tuple[list[BoostingResult], bool]:
    """Boost the terms of `layout` in each of the bag `groups`.

    Return each group's result, and whether `settings.callback` requested a stop.

    If the training rows were also used to select the terms, `selected_fraction` is the fraction of the candidate
    terms that was selected. It determines how much the validation loss is corrected for selection bias.
    """
    parameters = build_stage_parameters(
        kernel_inputs.parameters, len(layout.terms), smoothing_rounds, settings
    )
    parameters["optimism_correction"] = _OPTIMISM_COEFFICIENT * -math.log(selected_fraction)
    booster_factories = [
        partial(Booster, kernel_inputs, layout, parameters, settings.inner_bags, group, monitor)
        for group in groups
    ]
    if settings.callback is None:
        jobs = (
            partial(_boost_group, create_booster, job_index, is_last_stage)
            for job_index, create_booster in enumerate(booster_factories)
        )
        return monitor.run_jobs(jobs, settings.n_jobs), False
    boosters = [create_booster() for create_booster in booster_factories]
    is_stopped = _run_boosters_interleaved(boosters, settings.callback)
    return [booster.build_result(is_last_stage) for booster in boosters], is_stopped

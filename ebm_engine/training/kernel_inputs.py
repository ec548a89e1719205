"""Conversion of a target and its bags to kernel inputs: float32, near unit scale, and grouped into SIMD lanes."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ebm_engine.model import FloatArray
from ebm_engine.training.bagging import BagCounts
from ebm_engine.training.kernels import state
from ebm_engine.training.kernels.losses import MIN_STATE
from ebm_engine.training.kernels.simd import LANES
from ebm_engine.training.kernels.state import Array, Record
from ebm_engine.training.preprocessing.targets import TrainingTarget
from ebm_engine.training.settings import Settings

# On a log or logit scale, a leaf with a hessian near zero could otherwise overflow the state in one step.
_MAX_LOG_UPDATE = 4.0
# A smaller step would be lost to rounding in a float32 state, and so be repeated indefinitely.
_MIN_LOG_STEP = 1e-4
_MIN_REGULARIZATION, _MAX_PARAMETER_VALUE = 1e-20, 1e30
_CACHE_LINE_BYTES = 64


def allocate_vectors(length: int) -> Array:
    """Allocate float32 zeros of shape (length, LANES), aligned so that no wide vector spans two cache lines."""
    n_bytes = length * LANES * 4
    buffer = np.zeros(n_bytes + _CACHE_LINE_BYTES, dtype=np.uint8)
    byte_offset = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[byte_offset : byte_offset + n_bytes].view(np.float32).reshape(length, LANES)


def round_up_to_even(count: int) -> int:
    return count + count % 2


def _pad_to_even_length(values: FloatArray) -> Array:
    """Convert `values` to float32, appending a zero if the length is odd. The padding row thus has zero weight."""
    padded = np.zeros(round_up_to_even(len(values)), dtype=np.float32)
    padded[: len(values)] = values
    return padded


class KernelUnits(NamedTuple):
    """The factors that convert a score, a hessian and a mean loss from kernel units to the target's units.

    *Kernel units* are the units of the rescaled target and weights, whose magnitude is about 1.
    """

    score: float
    hessian: float
    loss: float


class KernelInputs(Struct, frozen=True):
    """The rescaled target and weights, and the kernel parameters, that all bags share."""

    target: Array
    weights: Array
    units: KernelUnits
    #: The parameters of single trees. `build_stage_parameters` adds the step counts and early-stopping limits.
    parameters: Record


class BagGroup(Struct, frozen=True):
    """Up to LANES bags that are boosted together. Groups share no mutable state."""

    first_bag: int
    n_bags: int
    #: Each row's count in each bag, shape (n_rows, LANES). The `bagging` module defines the sign convention.
    counts: BagCounts
    #: The total weight of each bag's validation rows and of its training rows, shape (n_bags,), in kernel units.
    validation_weights: FloatArray
    training_weights: FloatArray
    states: Array
    seed: int


def compute_multiclass_damping(n_outputs: int) -> float:
    """Return the learning-rate multiplier for a model with `n_outputs` outputs.

    Each class's Newton step is computed independently, so the combined step overshoots. The multiplier compensates
    for that, and is 1 for a single output.
    """
    return 1 - 1 / n_outputs if n_outputs > 1 else 1.0


def build_tree_parameters(training_target: TrainingTarget, settings: Settings, units: KernelUnits) -> Record:
    """Build the kernel parameters that control single trees, converted to `units`."""
    objective, n_outputs = training_target.objective, training_target.n_outputs
    is_identity = objective.link_function.is_identity
    parameters = np.zeros((), state.PARAMETERS_DTYPE)[()]
    parameters["loss"] = state.SOFTMAX if n_outputs > 1 else getattr(state, objective.kernel_loss)
    parameters["n_outputs"] = n_outputs
    parameters["max_leaves"] = settings.max_leaves
    parameters["gain_scale"] = settings.gain_scale
    parameters["min_rows"] = max(1, settings.min_samples_leaf)
    parameters["min_category_rows"] = max(1, settings.min_cat_samples)
    parameters["is_multiplicative"] = not is_identity
    parameters["is_unconstrained"] = not settings.reg_alpha and settings.max_delta_step <= 0
    scaled = {
        "loss_param": objective.param / units.score,
        "learning_rate": settings.learning_rate * compute_multiclass_damping(n_outputs),
        "min_step": 0 if is_identity else _MIN_LOG_STEP,
        "max_update": math.inf if is_identity else _MAX_LOG_UPDATE,
        "max_step": settings.max_delta_step / units.score if settings.max_delta_step > 0 else math.inf,
        "alpha": settings.reg_alpha / units.hessian / units.score,
        "ridge": settings.reg_lambda / units.hessian + _MIN_REGULARIZATION,
        "min_hessian": settings.min_hessian / units.hessian,
        "category_smoothing": settings.cat_smooth / units.hessian + _MIN_REGULARIZATION,
    }
    for name, value in scaled.items():
        parameters[name] = min(value, _MAX_PARAMETER_VALUE)
    return parameters


def rescale_target(
    training_target: TrainingTarget, initial_scores: FloatArray
) -> tuple[KernelUnits, FloatArray, FloatArray]:
    """Rescale the outcomes of `training_target` to a magnitude of about 1 for the float32 kernels.

    Return the unit conversion factors, the rescaled outcomes and the rescaled `initial_scores`.
    """
    objective, target = training_target.objective, training_target.target.outcomes
    score_unit = hessian_unit = loss_unit = 1.0
    if objective.link_function.is_identity:
        target, initial_scores = target - initial_scores[:, 0], np.zeros_like(initial_scores)
        score_unit = float(np.abs(target).max()) or 1.0
        target, loss_unit = target / score_unit, score_unit * score_unit
    elif objective.link_function.is_log:
        mean = float(np.average(target, weights=training_target.target.weights))
        target, initial_scores = target / mean, initial_scores - math.log(mean)
        hessian_unit = mean ** (2 - objective.param)
        loss_unit = mean * mean if objective.has_squared_loss else hessian_unit
    elif objective.link_function.is_softmax:
        initial_scores = initial_scores - initial_scores.max(axis=1, keepdims=True)
    return (
        KernelUnits(score_unit, hessian_unit * float(training_target.target.weights.mean()), loss_unit),
        target,
        initial_scores,
    )


def build_kernel_inputs(
    training_target: TrainingTarget, initial_scores: FloatArray, settings: Settings
) -> tuple[KernelInputs, FloatArray]:
    """Rescale and pad `training_target` for the kernels.

    Returns the kernel inputs and `initial_scores`, shape (n_rows, n_outputs), in the same rescaled units.
    """
    units, target, initial_scores = rescale_target(training_target, initial_scores)
    weights = _pad_to_even_length(training_target.target.weights / training_target.target.weights.mean())
    return KernelInputs(
        _pad_to_even_length(target), weights, units, build_tree_parameters(training_target, settings, units)
    ), initial_scores


def convert_scores_to_states(scores: Array, parameters: Record) -> None:
    """Convert `scores` in place to the kernels' row states, or score updates to state changes.

    Under a log or logit link, the values are clipped and exponentiated. Under the identity link, they are unchanged.
    """
    if parameters["is_multiplicative"]:
        bound = -math.log(MIN_STATE)
        np.exp(scores.clip(-bound, bound, out=scores), out=scores)


def group_bags(
    kernel_inputs: KernelInputs,
    counts: BagCounts,
    initial_scores: FloatArray,
    shifts: FloatArray,
    rng: np.random.Generator,
) -> list[BagGroup]:
    """Divide the bags in `counts` evenly among the minimum number of groups of up to LANES bags.

    The bag at index `b` starts from the scores `initial_scores + shifts[b]`.
    """
    (n_rows, n_outputs), groups = initial_scores.shape, []
    weights = kernel_inputs.weights[:n_rows].astype(float)
    for bags in np.array_split(np.arange(len(counts)), math.ceil(len(counts) / LANES)):
        group_counts = np.zeros((round_up_to_even(n_rows), LANES), dtype=np.int8)
        group_counts[:n_rows, : len(bags)] = counts[bags].T
        states = allocate_vectors(n_outputs * round_up_to_even(n_rows))
        by_output = states.reshape(n_outputs, -1, LANES)[:, :n_rows]
        lane_shifts = np.zeros((n_outputs, 1, LANES), dtype=np.float32)
        lane_shifts[:, 0, : len(bags)] = shifts[bags].T
        np.add(initial_scores.T[:, :, np.newaxis].astype(np.float32), lane_shifts, out=by_output)
        convert_scores_to_states(states, kernel_inputs.parameters)
        validation_weights, training_weights = (
            np.array([np.maximum(sign * counts[bag].astype(float), 0) @ weights for bag in bags])
            for sign in (-1, 1)
        )
        seed = int(rng.integers(2**63))
        groups.append(
            BagGroup(
                int(bags[0]), len(bags), group_counts, validation_weights, training_weights, states, seed
            )
        )
    return groups

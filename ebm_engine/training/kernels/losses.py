"""Each objective's loss and derivatives, on vectors of states."""

import math

from ebm_engine.training.kernels.compilation import compile_inline
from ebm_engine.training.kernels.simd import (
    Vector,
    compute_sqrt,
    extract_exponent,
    fill_wide_vector,
    scale_by_power_of_two,
    select_lanes,
    select_maximum,
    select_minimum,
)
from ebm_engine.training.kernels.state import GAMMA, HUBER, LOGISTIC, POISSON, SQUARED, TWEEDIE

#: A multiplicative state is clipped to [MIN_STATE, 1 / MIN_STATE], where even its square is a normal float32.
MIN_STATE = math.exp(-40)

_LN2 = math.log(2)
# Adding and then subtracting this constant rounds a float32 to an integer, because the sum has no fractional bits.
_ROUNDING_CONSTANT = 1.5 * 2**23


@compile_inline
def compute_exp(x: Vector) -> Vector:
    """Compute exp(`x`) with a relative error of 4e-6; `x` is clipped to [-40, 40]."""
    power = select_minimum(select_maximum(x, -40.0), 40.0) * (1 / _LN2)
    exponent = (power + _ROUNDING_CONSTANT) - _ROUNDING_CONSTANT
    fraction = power - exponent
    return scale_by_power_of_two(
        1.0
        + fraction * (0.69312419 + fraction * (0.24022099 + fraction * (0.05590643 + fraction * 0.00958285))),
        exponent,
    )


@compile_inline
def compute_log(x: Vector) -> Vector:
    """Compute log(`x`) to float32 precision; `x` is clipped to at least 1e-30."""
    x = select_maximum(x, 1e-30)
    exponent = extract_exponent(x * math.sqrt(2))
    mantissa = scale_by_power_of_two(x, 0.0 - exponent)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    z_squared = z * z
    return exponent * _LN2 + z * (2.0 + z_squared * (2 / 3 + z_squared * (2 / 5 + z_squared * (2 / 7))))


@compile_inline
def apply_state_change(state: Vector, change: Vector, is_multiplicative: bool) -> Vector:
    """Return `state * change`, clipped to the valid range, if `is_multiplicative`; otherwise `state + change`."""
    return (
        select_minimum(select_maximum(state * change, MIN_STATE), 1 / MIN_STATE)
        if is_multiplicative
        else state + change
    )


@compile_inline
def compute_derivatives(loss: int, param: float, state: Vector, target: Vector) -> tuple[Vector, Vector]:
    """Compute the negative gradient and the hessian, with respect to the score, of a loss with one output."""
    if loss == SQUARED:
        return target - state, fill_wide_vector(1.0)
    if loss == LOGISTIC:
        complement = 1.0 / (1.0 + state)
        probability = state * complement
        return target * complement + (target - 1.0) * probability, probability * complement
    if loss == HUBER:
        # The hessian of the quadratic upper bound on the loss. The true hessian vanishes far from the target.
        ratio = (target - state) / param
        hessian = 1.0 / compute_sqrt(1.0 + ratio * ratio)
        return (target - state) * hessian, hessian
    if loss == TWEEDIE:
        scale = compute_exp((1.0 - param) * compute_log(state))
        return (target - state) * scale, ((param - 1.0) * target + (2.0 - param) * state) * scale
    if loss == GAMMA:
        return target / state - 1.0, target / state
    return target - state, state


@compile_inline
def compute_deviance(loss: int, param: float, state: Vector, target: Vector) -> Vector:
    """Compute the deviance of the predictions in `state` from `target`, for a single-output `loss`.

    The deviance is zero for a perfect prediction, which the relative early-stopping tolerance requires.
    """
    if loss == LOGISTIC:
        return compute_log(1.0 + select_lanes(target > 0.0, 1.0 / state, state))
    if loss == HUBER:
        ratio = (target - state) / param
        return (target - state) * (target - state) / (1.0 + compute_sqrt(1.0 + ratio * ratio))
    if loss == POISSON:
        return 2.0 * (target * compute_log(target / state) - target + state)
    if loss == GAMMA:
        return 2.0 * (target / state - compute_log(target / state) - 1.0)
    if loss == TWEEDIE:
        low, high = 1.0 - param, 2.0 - param
        target_term = select_lanes(target > 0.0, compute_exp(high * compute_log(target)), 0.0) / (low * high)
        return 2.0 * (target_term + compute_exp(low * compute_log(state)) * (state / high - target / low))
    return (target - state) * (target - state)

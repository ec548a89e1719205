"""A fast logistic function. Previewing an edit of a classifier applies it to every row.

SciPy's version calls the C library for each number. This one compiles to SIMD instructions, and is twice as fast.
"""

import math

import numpy as np

from ebm_engine.jit import compile_cached
from ebm_engine.model.types import FloatArray

# _LOG_2_HIGH has few significant bits, so that its integer multiples are exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds a number to an integer, which is left in the lowest mantissa bits.
_ROUNDING_OFFSET = 1.5 * 2**52
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(13, -1, -1))


@compile_cached(error_model="numpy")
def _apply_logistic_in_place(scores: FloatArray) -> None:
    for row in range(len(scores)):
        # Past these bounds the result is 0 or 1. NaN passes through.
        exponent = 710.0 if scores[row] < -710 else -50.0 if scores[row] > 50 else -scores[row]
        rounded = np.float64(exponent * (1 / math.log(2)) + _ROUNDING_OFFSET)
        binary_exponent = rounded - _ROUNDING_OFFSET
        remainder = exponent - binary_exponent * _LOG_2_HIGH - binary_exponent * _LOG_2_LOW
        square, odd, even = remainder * remainder, 0.0, 0.0
        for power in range(0, len(_TAYLOR_COEFFICIENTS), 2):
            odd, even = (
                odd * square + _TAYLOR_COEFFICIENTS[power],
                even * square + _TAYLOR_COEFFICIENTS[power + 1],
            )
        half_scale = np.int64((rounded.view(np.int64) + 1022) << 52).view(np.float64)
        scores[row] = 1 / (1 + 2 * (even + odd * remainder) * half_scale)


def compute_logistic(scores: FloatArray) -> FloatArray:
    """Return 1 / (1 + exp(-scores)), accurate to a few units in the last place."""
    probabilities = np.array(scores, dtype=np.float64)
    _apply_logistic_in_place(probabilities.ravel("K"))
    # A 0-d input gives a scalar, as with the other links.
    return probabilities[()]

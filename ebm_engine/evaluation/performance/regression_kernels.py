"""Kernels for regressions with a few coefficients and many rows. A design has shape (n_coefficients, n_rows).

At this shape, NumPy spends most of its time on temporary arrays, and BLAS on starting threads.
"""

import numpy as np

from ebm_engine.jit import compile_cached
from ebm_engine.model import FloatArray

# Reassociation lets the sums compile to SIMD instructions. NaN and infinity still propagate.
_FAST_MATH_FLAGS = {"reassoc", "contract"}


@compile_cached(fastmath=_FAST_MATH_FLAGS)
def combine_rows(coefficients: FloatArray, design: FloatArray, offsets: FloatArray) -> FloatArray:
    """Return `offsets + coefficients @ design`."""
    scores = offsets.copy()
    for index in range(len(design)):
        coefficient, values = coefficients[index], design[index]
        for row_index in range(len(scores)):
            scores[row_index] += coefficient * values[row_index]
    return scores


@compile_cached(fastmath=_FAST_MATH_FLAGS)
def sum_newton_terms(
    design: FloatArray, weights: FloatArray, residuals: FloatArray, derivatives: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the gradient `design @ (weights * residuals)` and the hessian of a generalized linear model."""
    gradient, hessian = np.empty(len(design)), np.empty((len(design), len(design)))
    for index in range(len(design)):
        values, total = design[index], 0.0
        for row_index in range(len(weights)):
            total += values[row_index] * weights[row_index] * residuals[row_index]
        gradient[index] = total
        for other_index in range(index + 1):
            others, total = design[other_index], 0.0
            for row_index in range(len(weights)):
                total += values[row_index] * others[row_index] * weights[row_index] * derivatives[row_index]
            hessian[index, other_index] = hessian[other_index, index] = total
    return gradient, hessian


@compile_cached(error_model="numpy")
def build_spline_basis(values: FloatArray, knots: FloatArray) -> FloatArray:
    """Build the design of a natural cubic spline of `values`, with a coefficient for each of the ascending `knots`."""
    scale = 1 / (knots[-1] - knots[0])
    design = np.empty((len(knots), len(values)))
    for row_index in range(len(values)):
        design[0, row_index], design[1, row_index] = 1.0, (values[row_index] - knots[0]) * scale - 0.5
    last, penultimate = knots[-1], knots[-2]
    for index in range(len(knots) - 2):
        knot, basis = knots[index], design[index + 2]
        knot_factor, penultimate_factor = scale**2 / (last - knot), scale**2 / (last - penultimate)
        for row_index in range(len(values)):
            value = values[row_index]
            tail = max(value - last, 0.0) ** 3
            basis[row_index] = knot_factor * (max(value - knot, 0.0) ** 3 - tail) - penultimate_factor * (
                max(value - penultimate, 0.0) ** 3 - tail
            )
    return design

"""Weighted least-squares curve fits to a sequence of scores. `x` is increasing and weights are positive."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
lazy from scipy.interpolate import CubicSpline
lazy from scipy.linalg import lstsq

from ebm_engine.model import FloatArray

MAX_DEGREES = 30
_SPLINE_KNOT_COUNT = 40
_FOLD_COUNT = 10
_CANDIDATE_STRENGTHS = np.linspace(0.1, 0.9, 9)


def discard_rounding_changes(before: FloatArray, after: FloatArray) -> FloatArray:
    """Return `after`, with the values of `before` restored where the two differ only by rounding error.

    This keeps those bins from being flagged as edited. A run of equal values in `after` is restored only as a whole,
    and only if it was also constant in `before`.
    """
    run_ids = np.cumsum(np.diff(after, prepend=after[0]) != 0)
    is_run_changed = np.bincount(run_ids, ~np.isclose(before, after, rtol=1e-14, atol=0)) > 0
    is_run_merged = (
        np.bincount(
            run_ids[1:], (np.diff(before) != 0) & (np.diff(run_ids) == 0), minlength=len(is_run_changed)
        )
        > 0
    )
    return np.where((is_run_changed | is_run_merged)[run_ids], after, before)


def _scale_to_unit_interval(x: FloatArray) -> FloatArray:
    return (x - x[0]) / (x[-1] - x[0])


def _select_knots(x: FloatArray, count: int) -> FloatArray:
    """Select at most `count` spline knots from `x`, at evenly spaced indices.

    Bins have similar weights, so the knots approximate quantiles of the feature.
    """
    return np.unique(x[np.linspace(0, len(x) - 1, count).round().astype(int)])


def _fit_least_squares(basis: FloatArray, y: FloatArray, weights: FloatArray) -> FloatArray:
    sqrt_weights = np.sqrt(weights)
    return basis @ np.linalg.lstsq(basis * sqrt_weights[:, np.newaxis], y * sqrt_weights)[0]


def fit_polynomial(x: FloatArray, y: FloatArray, weights: FloatArray, degree: int) -> FloatArray:
    basis = np.polynomial.legendre.legvander(2 * _scale_to_unit_interval(x) - 1, min(degree, len(x) - 1))
    return _fit_least_squares(basis.astype(np.float64), y, weights)


def fit_natural_spline(x: FloatArray, y: FloatArray, weights: FloatArray, degrees: int) -> FloatArray:

    x = _scale_to_unit_interval(x)
    knots = _select_knots(x, degrees + 1)
    return _fit_least_squares(CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(x), y, weights)


def fit_smoothing_spline(
    x: FloatArray, y: FloatArray, weights: FloatArray, strength: float | None
) -> FloatArray:
    """Fit a natural cubic spline with a roughness penalty, and return its values at `x`.

    If `strength` is None, it is cross-validated on blocks of adjacent bins. Leave-one-out would select no
    smoothing, because the noise of adjacent bins is correlated.
    """

    if len(x) < 3:
        return y
    x, weights = _scale_to_unit_interval(x), weights / weights.sum()
    knots = _select_knots(x, _SPLINE_KNOT_COUNT)
    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    basis, second_derivatives, knot_spacings = spline(x), spline(knots, 2), np.diff(knots)[:, np.newaxis]
    # The second derivative is linear between knots, so the integral of its square equals the sum of the squares of
    # `roughness @ coefficients`.
    left, right = second_derivatives[:-1], second_derivatives[1:]
    roughness = np.vstack(
        [np.sqrt(knot_spacings) * (left + right) / 2, np.sqrt(knot_spacings / 12) * (left - right)]
    )
    x_deviation = np.sqrt(np.cov(x, aweights=weights, ddof=0))

    def build_solver(fit_weights: FloatArray) -> Callable[[float], FloatArray]:
        # One QR factorization serves every candidate strength.
        weighted = np.column_stack([basis, y]) * np.sqrt(fit_weights)[:, np.newaxis]
        triangular_factor = np.asarray(np.linalg.qr(weighted, mode="r"))
        targets = np.concatenate([triangular_factor[:, -1], np.zeros(len(roughness))])

        def solve_coefficients(candidate_strength: float) -> FloatArray:
            penalty = x_deviation**3 * 10 ** (9 * candidate_strength - 7)
            design = np.vstack([triangular_factor[:, :-1], np.sqrt(penalty) * roughness])
            return lstsq(design, targets, check_finite=False, lapack_driver="gelsy")[0]

        return solve_coefficients

    if strength is None:
        folds = np.arange(len(x)) * min(len(x), 2 * _FOLD_COUNT) // len(x) % _FOLD_COUNT
        errors = np.zeros(len(_CANDIDATE_STRENGTHS))
        for is_held_out in folds == np.unique(folds)[:, np.newaxis]:
            fits = (
                np.array(list(map(build_solver(weights * ~is_held_out), _CANDIDATE_STRENGTHS)))
                @ basis[is_held_out].T
            )
            errors += (fits - y[is_held_out]) ** 2 @ weights[is_held_out]
        # Among errors that differ only by rounding, as with three bins, select the lowest strength.
        strength = _CANDIDATE_STRENGTHS[np.argmax(errors <= errors.min() * (1 + 1e-6))]
    return basis @ build_solver(weights)(strength)


def fit_step_function(y: FloatArray, weights: FloatArray, max_steps: int) -> FloatArray:
    """Fit a step function with at most `max_steps` constant intervals to `y`, and return the fitted values.

    The fit minimizes the weighted squared error exactly, by dynamic programming over the runs of equal values in `y`.
    """
    starts = np.flatnonzero(np.diff(y, prepend=np.inf))
    if len(starts) <= max_steps:
        return y
    edges = np.append(starts, len(y))
    centered = y - np.average(y, weights=weights)
    cumulative_weights, cumulative_sums = (
        np.append(0.0, np.cumsum(values))[edges] for values in (weights, weights * centered)
    )
    # gain[k, end] is the reduction in squared error from k + 1 intervals over the runs before `end`.
    gain = np.full((max_steps, len(edges)), -np.inf)
    last_start = np.zeros(gain.shape, dtype=int)
    for end in range(1, len(edges)):
        interval_weights = np.maximum(cumulative_weights[end] - cumulative_weights[:end], weights.min())
        interval_gains = (cumulative_sums[end] - cumulative_sums[:end]) ** 2 / interval_weights
        candidate_gains = gain[:-1, :end] + interval_gains
        last_start[1:, end] = candidate_gains.argmax(axis=1)
        gain[0, end], gain[1:, end] = interval_gains[0], candidate_gains.max(axis=1)
    breaks = [len(edges) - 1]
    for interval_index in reversed(range(max_steps)):
        breaks.append(last_start[interval_index, breaks[-1]])
    result = y.copy()
    for start, stop in pairwise(edges[breaks[::-1]]):
        result[start:stop] = np.average(y[start:stop], weights=weights[start:stop])
    return discard_rounding_changes(y, result)

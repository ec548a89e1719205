"""Purification: removing from a tensor the components that lower-order tensors can represent."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import lsqr

from ebm_engine.errors import InputError
from ebm_engine.model.types import FloatArray


def _fit_marginals(table: FloatArray, weights: FloatArray, tolerance: float) -> list[FloatArray]:
    """Approximate `table` by a sum of lower-order tensors, using least squares weighted by `weights`.

    Return one tensor per axis of `weights`. Each tensor is constant along that axis, which has length 1. The last
    axis of `table` and of each tensor is the class axis.
    """
    shapes = [(*weights.shape[:axis], 1, *weights.shape[axis + 1 :]) for axis in range(weights.ndim)]
    starts = np.cumsum([0, *(np.prod(shape) for shape in shapes)])
    columns = [
        np.broadcast_to(np.arange(start, stop).reshape(shape), weights.shape).ravel()
        for shape, start, stop in zip(shapes, starts, starts[1:], strict=False)
    ]
    sqrt_weights = np.sqrt(weights.ravel())
    cells = np.tile(np.arange(weights.size), weights.ndim)
    design = sparse.csr_array(
        (sqrt_weights[cells], (cells, np.concatenate(columns))), (weights.size, starts[-1])
    )
    # Unit-norm columns make the solver converge even for very uneven weights.
    norms = np.sqrt((design**2).sum(axis=0))
    scales = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    design = design @ sparse.diags_array(scales)
    targets = (
        np.where(sqrt_weights[:, np.newaxis] > 0, table.reshape(weights.size, -1), 0)
        * sqrt_weights[:, np.newaxis]
    )
    fitted = np.stack(
        [
            scales * lsqr(design, target, atol=tolerance, btol=tolerance, iter_lim=20 * starts[-1])[0]
            for target in targets.T
        ],
        axis=-1,
    )
    return [
        part.reshape(*shape, -1) for part, shape in zip(np.split(fitted, starts[1:-1]), shapes, strict=True)
    ]


def decompose_tensor(
    table: FloatArray, weights: FloatArray, tolerance: float = 0.0, rng: np.random.Generator | None = None
) -> dict[tuple[int, ...], FloatArray]:
    """Decompose `table` into additive components, one for each subset of the axes of `weights`.

    The result is keyed by tuples of axis indices, and the empty tuple holds the intercept. Each component has a
    weighted mean of zero along each of its axes, and has the class axis last. `rng` shuffles the order in which
    components are processed.
    """
    all_axes = tuple(range(weights.ndim))
    parts = {all_axes: table}
    for size in range(weights.ndim, 0, -1):
        subsets = list(combinations(all_axes, size))
        if rng is not None:
            rng.shuffle(subsets)
        for axis_subset in subsets:
            subset_weights = weights.sum(axis=tuple(set(all_axes) - set(axis_subset)))
            for index, marginal in enumerate(_fit_marginals(parts[axis_subset], subset_weights, tolerance)):
                parts[axis_subset] = parts[axis_subset] - marginal
                lower_subset = axis_subset[:index] + axis_subset[index + 1 :]
                parts[lower_subset] = parts.get(lower_subset, 0.0) + marginal.squeeze(index)
    return parts


def purify(
    scores: ArrayLike, weights: ArrayLike, tolerance: float = 0.0, is_randomized: bool = True
) -> tuple[FloatArray, list[tuple[tuple[int, ...], FloatArray]], FloatArray]:
    """Decompose a score tensor into a pure interaction, lower-order tensors and an intercept.

    Parameters
    ----------
    scores : array-like
        The tensor, in the shape of `weights`, optionally with a last axis of classes.
    weights : array-like
        The finite, non-negative weight of each cell.
    tolerance : float, default=0.0
        The relative error at which the least-squares solver stops.
    is_randomized : bool, default=True
        Whether to purify the lower-order tensors in shuffled order, which affects only rounding.

    Returns
    -------
    pure : ndarray
        The tensor whose weighted mean along every axis is zero.
    impurities : list of (tuple of int, ndarray)
        Each lower-order tensor with the axes that it keeps, highest order first.
    intercept : ndarray
        The remaining constant, one value per output.
    """
    table, weight_array = np.asarray(scores, dtype=np.float64), np.asarray(weights, dtype=np.float64)
    has_classes = table.ndim == weight_array.ndim + 1
    if not weight_array.ndim or (table.shape[:-1] if has_classes else table.shape) != weight_array.shape:
        raise InputError(f"scores of shape {table.shape} do not match weights of shape {weight_array.shape}.")
    if not (np.isfinite(weight_array).all() and (weight_array >= 0).all()):
        invalid_weights = weight_array[~np.isfinite(weight_array) | (weight_array < 0)]
        raise InputError(f"weights must be finite and non-negative, got {invalid_weights[0]}.")
    if not np.isfinite(table[weight_array > 0]).all():
        invalid_scores = table[weight_array > 0][~np.isfinite(table[weight_array > 0])]
        raise InputError(f"scores must be finite where weights are positive, got {invalid_scores[0]}.")
    rng = np.random.default_rng(0) if is_randomized else None
    parts = decompose_tensor(table if has_classes else table[..., np.newaxis], weight_array, tolerance, rng)
    intercept = parts.pop(())
    if not has_classes:
        parts = {axes: part[..., 0] for axes, part in parts.items()}
    pure = parts.pop(tuple(range(weight_array.ndim)))
    return pure, sorted(parts.items(), key=lambda item: (-len(item[0]), item[0])), intercept

"""Conversion of the bags' tables to a Model: centering, averaging, and the final fit of the intercept."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ebm_engine.model import Axis, FloatArray, IndexArray, Model, Rows, Term, scoring
from ebm_engine.training.preprocessing.targets import TrainingTarget


class BaggedTerm(NamedTuple):
    axes: tuple[Axis, ...]
    #: For each axis, the trained bins. The missing and unseen bins are included only if they contain rows.
    bins: Sequence[IndexArray]
    #: The scores of each group of bags, with shape (n_bags, *trained bin counts, n_outputs).
    grids: Sequence[FloatArray]


def compute_bin_weights(axes: tuple[Axis, ...], rows: Rows, weights: FloatArray) -> FloatArray:
    shape = [axis.size for axis in axes]
    return (
        np.bincount(rows.compute_cell_indices(axes), weights, minlength=np.prod(shape))
        .astype(float)
        .reshape(shape)
    )


def _build_grid_index(bins: Sequence[IndexArray]) -> tuple[slice | IndexArray, ...]:
    """Build a NumPy index that selects the given `bins` on each axis.

    The index consists of slices if the bins of every axis are contiguous, because slices copy faster than index
    arrays.
    """
    if all((np.diff(axis_bins) == 1).all() for axis_bins in bins):
        return tuple(slice(axis_bins[0], axis_bins[-1] + 1) for axis_bins in bins)
    return np.ix_(*bins)


def build_centered_term(
    stage_terms: Sequence[BaggedTerm], score_unit: float, weights: FloatArray, bag_fractions: FloatArray
) -> tuple[Term, FloatArray]:
    """Build one Term by summing its scores from the boosting stages in `stage_terms`.

    The scores are multiplied by `score_unit` to convert them from kernel units. Each bag is centered to a mean of
    zero under the bin `weights`, and the bags are averaged with the weights `bag_fractions`. Return the term and the
    subtracted means, shape (n_bags, n_outputs).
    """
    n_bags, n_outputs = len(bag_fractions), stage_terms[0].grids[0].shape[-1]
    bags, means = np.zeros((n_bags, *weights.shape, n_outputs)), np.zeros((n_bags, n_outputs))
    for stage_term in stage_terms:
        trained_index = _build_grid_index(stage_term.bins)
        grid = np.empty((n_bags, *stage_term.grids[0].shape[1:]))
        np.concatenate(stage_term.grids, out=grid)
        cells = grid.reshape(n_bags, -1, n_outputs)
        cells *= score_unit
        mean = weights[trained_index].ravel() / weights.sum() @ cells
        cells -= mean[:, np.newaxis]
        bags[:, *trained_index] += grid
        means += mean
    # This loop sums the bags in the same order for every cell, so the mean of monotone bags is exactly monotone.
    # A matrix product could round each cell differently.
    scores = np.zeros(bags.shape[1:])
    for fraction, bag in zip(bag_fractions, bags, strict=True):
        scores += fraction * bag
    residuals = (bags - scores).reshape(n_bags, -1)
    deviations = np.sqrt(bag_fractions @ np.square(residuals, out=residuals)).reshape(scores.shape)
    return Term(stage_terms[0].axes, scores, weights, deviations, bags), means


def fit_intercept(model: Model, rows: Rows, training_target: TrainingTarget) -> Model:
    """Return `model` with its intercept shifted to minimize the loss on `rows`.

    The bag intercepts get the same shift. With several outputs, the intercepts are then normalized so that the
    largest is 0.
    """
    assert model.bag_intercepts is not None
    scores = scoring.compute_scores(model, rows, training_target.target.offsets)
    shift = training_target.objective.fit_constant(
        scores, training_target.target.outcomes, training_target.target.weights
    )
    intercept, bag_intercepts = model.intercept + shift, model.bag_intercepts + shift
    if model.n_outputs > 1:
        reference_class = [intercept.argmax()]
        intercept, bag_intercepts = (
            intercept - intercept[reference_class],
            bag_intercepts - bag_intercepts[:, reference_class],
        )
    return replace(model, intercept=intercept, bag_intercepts=bag_intercepts)


def build_single_class_term(axes: tuple[Axis, ...], weights: FloatArray, n_bags: int) -> Term:
    """Build a term for a target with one class, which InterpretML's format represents by infinite scores."""
    scores = np.full((*weights.shape, 1), -np.inf)
    return Term(axes, scores, weights, -scores, np.full((n_bags, *scores.shape), -np.inf))

"""Weighted means, and their sandwich variances with clustering by group.

The *influence values* of an estimate are one number per row, such that the estimate's sampling error is approximately
that of their weighted mean. For a weighted mean they are the averaged values themselves. They exclude the weights.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ebm_engine.evaluation.datasets.predictions import Predictions, memoize_on_instance
from ebm_engine.model import FloatArray, IndexArray
from ebm_engine.model.target import compute_effective_count

Z_95 = 1.959963984540054


class Variance(NamedTuple):
    """The sampling variance of an estimate. `degrees_of_freedom` is infinite for independent rows."""

    value: float
    degrees_of_freedom: float

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.value))

    @property
    def critical_value(self) -> float:
        """The number of standard errors on each side of a 95% interval."""
        return compute_critical_value(self.degrees_of_freedom)

    @property
    def margin(self) -> float:
        """Half the width of the symmetric 95% interval."""
        return self.critical_value * self.standard_error


class Clusters(NamedTuple):
    """The independent sampling units of some rows."""

    #: The cluster code of each row; None if each row is a cluster.
    codes: IndexArray | None
    cluster_count: int
    degrees_of_freedom: float


def compute_critical_value(degrees_of_freedom: float) -> float:
    """Return the 97.5% quantile of Student's t distribution."""
    return Z_95 if np.isinf(degrees_of_freedom) else float(special.stdtrit(degrees_of_freedom, 0.975))


def compute_weighted_mean(predictions: Predictions, values: np.ndarray) -> float:
    """Average the per-row `values` with the weights of `predictions`."""
    if not predictions.is_weighted:
        return values.mean()
    return np.einsum("i,i", values, predictions.weights) / predictions.weights.sum()


@memoize_on_instance
def find_clusters(predictions: Predictions) -> Clusters:
    """Find the sampling units of `predictions`, and the degrees of freedom of a variance estimated from them.

    The degrees of freedom are the effective number of groups minus 1, which is lower if a few groups hold most of the
    weight. If all rows are in one group, they are treated as independent, and a variance describes that group only.
    """
    if predictions.groups is not None:
        group_weights = np.bincount(predictions.groups, predictions.weights)
        if (group_count := int(np.count_nonzero(group_weights))) > 1:
            degrees_of_freedom = max(compute_effective_count(group_weights) - 1, 1.0)
            return Clusters(predictions.groups, group_count, degrees_of_freedom)
    return Clusters(None, len(predictions), np.inf)


def estimate_covariance(predictions: Predictions, influences: FloatArray) -> FloatArray:
    """Estimate the covariance matrix of several estimates from `influences`, of shape (n_estimates, n_rows).

    This is the sandwich estimate, multiplied by `G / (G - 1)` for `G` clusters. It is NaN for fewer than two rows.
    """
    clusters = find_clusters(predictions)
    if clusters.cluster_count < 2:
        return np.full((len(influences), len(influences)), np.nan)
    totals = influences - np.array([[compute_weighted_mean(predictions, values)] for values in influences])
    if predictions.is_weighted:
        totals *= predictions.weights
    if clusters.codes is not None:
        totals = np.array([np.bincount(clusters.codes, values) for values in totals])
    correction = clusters.cluster_count / (clusters.cluster_count - 1)
    return np.einsum("in,jn->ij", totals, totals) * correction / predictions.weights.sum() ** 2


def estimate_variance(predictions: Predictions, influences: FloatArray) -> Variance:
    """Estimate the variance of the weighted mean of `influences`, which has one value per row of `predictions`."""
    covariance = estimate_covariance(predictions, influences[np.newaxis])
    return Variance(covariance[0, 0], find_clusters(predictions).degrees_of_freedom)

"""Constructions of a 95% confidence interval from an estimate and its variance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.performance.variance import Variance, find_clusters
from ebm_engine.model import FloatArray
from ebm_engine.model.target import compute_effective_count

type Bounds = tuple[float, float]


class Scale(NamedTuple):
    """An increasing transformation under which an estimate is approximately normal."""

    forward: Callable[[float], float]
    inverse: Callable[[float], float]
    derivative: Callable[[float], float]

    def compute_bounds(self, value: float, variance: Variance) -> Bounds:
        """Compute the interval around `value` that is symmetric on this scale; NaN at the end of its domain."""
        centre, margin = self.forward(value), variance.margin * self.derivative(np.float64(value))
        return self.inverse(centre - margin), self.inverse(centre + margin)


IDENTITY = Scale(float, float, lambda value: 1.0)
LOG = Scale(np.log, np.exp, lambda value: 1 / value)
LOGIT = Scale(special.logit, special.expit, lambda value: 1 / (value * (1 - value)))
#: For a value from -1 to 1. Applied to `2 * auc - 1`, it gives the same interval as `LOGIT` applied to `auc`.
FISHER = Scale(np.arctanh, np.tanh, lambda value: 1 / (1 - value**2))
#: For 1 minus a ratio of losses.
LOG_COMPLEMENT = Scale(
    lambda value: -np.log1p(-value), lambda x: -np.expm1(-x), lambda value: 1 / (1 - value)
)


def compute_wilson_bounds(
    predictions: Predictions, in_denominator: FloatArray, proportion: float, variance: Variance
) -> Bounds:
    """Compute Wilson's interval of a `proportion` of the rows at which `in_denominator` is 1.

    With weights or groups, the sample size is that of a simple random sample with the same `variance`. A proportion
    of 0 or 1 has no variance, and uses the effective number of rows or groups.
    """
    codes = find_clusters(predictions).codes
    if (
        (predictions.is_weighted or codes is not None)
        and 1e-12 < proportion < 1 - 1e-12
        and variance.value > 0
    ):
        sample_size = proportion * (1 - proportion) / variance.value
    else:
        weights = predictions.weights * in_denominator
        sample_size = compute_effective_count(weights if codes is None else np.bincount(codes, weights))
    correction = variance.critical_value**2 / sample_size
    centre = proportion + correction / 2
    margin = np.sqrt(correction * proportion * (1 - proportion) + correction**2 / 4)
    low, high = (centre - margin) / (1 + correction), (centre + margin) / (1 + correction)
    return np.clip(low, 0, proportion), np.clip(high, proportion, 1)

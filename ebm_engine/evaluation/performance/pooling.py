"""A random-effects summary of one metric across sites."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
lazy from scipy import optimize

from ebm_engine.evaluation.performance.intervals import Estimate
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.evaluation.performance.variance import compute_critical_value
from ebm_engine.model import FloatArray


class PooledEstimate(NamedTuple):
    #: The metric at the average site, with its 95% confidence interval.
    value: float
    low: float
    high: float
    #: The 95% prediction interval of the metric at a new site; None for fewer than three sites.
    prediction_low: float | None
    prediction_high: float | None
    site_count: int
    #: The variance of the true values between sites (tau squared), on the metric's `scale`.
    between_site_variance: float


def _estimate_between_site_variance(values: FloatArray, variances: FloatArray) -> float:
    """Solve Paule and Mandel's equation, which equates the weighted sum of squares with its degrees of freedom."""

    def compute_excess(between_variance: float) -> float:
        weights = 1 / (variances + between_variance)
        return float(weights @ (values - np.average(values, weights=weights)) ** 2) - (len(values) - 1)

    upper_bound = 2 * values.var(ddof=1)
    if compute_excess(0) <= 0:
        return 0.0
    return optimize.brentq(compute_excess, 0, upper_bound, xtol=1e-12 * upper_bound)


def pool_estimates(key: str, estimates: Iterable[Estimate]) -> PooledEstimate | None:
    """Pool the `estimates` of the metric `key`, one per site, on its scale: logit for AUC, log for observed/expected.

    The intervals use Student's t distribution, with one degree of freedom less than the number of sites for the mean
    and two less for a new site. Estimates without a standard error are skipped. Return None if fewer than two remain.
    """
    scale = METRICS[key].scale
    with np.errstate(all="ignore"):
        pairs = [
            (scale.forward(value), (error * scale.derivative(np.float64(value))) ** 2)
            for value, _, _, error in estimates
            if value is not None and error
        ]
    pairs = [pair for pair in pairs if np.isfinite(pair).all()]
    if len(pairs) < 2:
        return None
    values, variances = np.transpose(pairs)
    between_variance = _estimate_between_site_variance(values, variances)
    weights = 1 / (variances + between_variance)
    mean, mean_variance = float(np.average(values, weights=weights)), 1 / weights.sum()

    def compute_bounds(variance: float, degrees_of_freedom: int) -> tuple[float, float]:
        margin = compute_critical_value(degrees_of_freedom) * np.sqrt(variance)
        return float(scale.inverse(mean - margin)), float(scale.inverse(mean + margin))

    site_count = len(values)
    with np.errstate(over="ignore"):
        low, high = compute_bounds(mean_variance, site_count - 1)
        prediction_low, prediction_high = (
            compute_bounds(mean_variance + between_variance, site_count - 2)
            if site_count > 2
            else (None, None)
        )
    return PooledEstimate(
        float(scale.inverse(mean)), low, high, prediction_low, prediction_high, site_count, between_variance
    )

"""Quasi-likelihood tests of whether the residuals of a subgroup sum to zero."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
lazy from scipy.special import expit, logit, ndtr, stdtr, xlogy

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.performance.variance import find_clusters
from ebm_engine.model import FloatArray, IndexArray
from ebm_engine.objectives.parsing import get_regression_objective

_MIN_MEAN = 1e-9
_MAX_NEWTON_STEPS = 25
_MAX_LOG_MEAN = 200


class OutcomeFamily(NamedTuple):
    """The link and the variance function with which `Predictions.observed` is modelled."""

    is_binary: bool
    is_log: bool
    #: The Tweedie power of a numeric outcome.
    variance_power: float

    @classmethod
    def from_predictions(cls, predictions: Predictions) -> OutcomeFamily:
        if predictions.task != "regression":
            return cls(True, False, 0.0)
        model = predictions.model
        return cls(False, model.link_function.is_log, get_regression_objective(model).variance_power)

    @property
    def is_discrete(self) -> bool:
        return self.is_binary or self.variance_power == 1

    def clip_means(self, means: FloatArray) -> FloatArray:
        if self.is_binary:
            return np.clip(means, _MIN_MEAN, 1 - _MIN_MEAN)
        return np.maximum(means, _MIN_MEAN) if self.is_log else means

    def compute_scores(self, means: FloatArray) -> FloatArray:
        return logit(means) if self.is_binary else np.log(means) if self.is_log else means

    def compute_means(self, scores: FloatArray) -> FloatArray:
        if self.is_log:
            return self.clip_means(np.exp(np.minimum(scores, _MAX_LOG_MEAN)))
        return self.clip_means(expit(scores)) if self.is_binary else scores

    def compute_slopes(self, means: FloatArray) -> FloatArray:
        """Compute the derivative of each mean with respect to its score."""
        return means * (1 - means) if self.is_binary else means if self.is_log else np.ones_like(means)

    def compute_variances(self, means: FloatArray) -> FloatArray:
        return means * (1 - means) if self.is_binary else means**self.variance_power

    def compute_skew_factor(self, observed_mean: float, expected_mean: float) -> float:
        """Compute the ratio of the deviance residual to the Pearson residual of a mean.

        Multiplying a z-score by it corrects the tail probability for the skewness of small expected counts.
        """
        difference = observed_mean - expected_mean
        if not (self.is_binary or self.variance_power) or abs(difference) < 1e-4 * expected_mean:
            return 1.0
        observed_mean = max(observed_mean, 0)
        deviance = xlogy(observed_mean, observed_mean / expected_mean)
        if self.is_binary:
            complement = max(1 - observed_mean, 0)
            deviance += xlogy(complement, complement / (1 - expected_mean))
            variance = expected_mean * (1 - expected_mean)
        else:
            # The Poisson deviance serves all Tweedie powers, since the factor depends only on the ratio of the means.
            deviance, variance = deviance - difference, expected_mean
        return float(np.sqrt(max(2 * deviance, 0) * variance) / abs(difference))


def select_testable_rows(predictions: Predictions) -> Predictions:
    """Return the labelled rows of `predictions`. If all are in one group, they are treated as independent."""
    rows = predictions.labelled
    if rows.target is None or rows.groups is None or find_clusters(rows).codes is not None:
        return rows
    return replace(rows, target=replace(rows.target, groups=None))


def sum_by_cluster(values: FloatArray, groups: IndexArray | None) -> FloatArray:
    """Sum `values` by `groups`. If `groups` is None, each row is a cluster."""
    return values if groups is None else np.bincount(groups, values)


def compute_tail_probability(z_score: float, cluster_variances: FloatArray) -> float:
    """Compute the upper tail of Student's t, with the effective number of clusters less 1 as degrees of freedom."""
    degrees_of_freedom = cluster_variances.sum() ** 2 / (cluster_variances @ cluster_variances) - 1
    return float(stdtr(degrees_of_freedom, -z_score)) if degrees_of_freedom >= 1 else 1.0


def estimate_dispersion(predictions: Predictions, means: FloatArray) -> float:
    """Estimate the ratio of the sandwich variance of the residual sum to the variance that `means` imply."""
    weights, family = predictions.weights, OutcomeFamily.from_predictions(predictions)
    residuals = weights * (predictions.observed - means)
    cluster_sums = sum_by_cluster(residuals, predictions.groups)
    variance = max(cluster_sums @ cluster_sums, residuals @ residuals)
    return float(variance / (weights**2 @ family.compute_variances(means)))


class CalibrationBaseline:
    """A recalibration of labelled predictions by an intercept, a slope and one offset per added subgroup."""

    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions
        self.family = OutcomeFamily.from_predictions(predictions)
        self.original_means = self.family.clip_means(predictions.prediction)
        self.means = self.original_means
        self._scores = self.family.compute_scores(self.means)
        rate_scores = (
            self._scores if predictions.exposures is None else self._scores - np.log(predictions.exposures)
        )
        standardized = (rate_scores - rate_scores.mean()) / max(rate_scores.std(), 1e-6)
        #: (n_parameters, n_rows)
        self._design = np.stack([np.ones(len(predictions)), standardized])
        self._has_known_dispersion = (
            self.family.is_binary and predictions.groups is None and not np.ptp(predictions.weights)
        )
        self._fit_parameters()

    def add_subgroups(self, subgroup_indices: list[IndexArray]) -> None:
        """Refit with an offset for each array of `subgroup_indices`, which removes its residual from other tests."""
        indicators = np.zeros((len(subgroup_indices), len(self.means)))
        for indicator, indices in zip(indicators, subgroup_indices, strict=True):
            indicator[indices] = 1
        self._design = np.vstack([self._design, indicators])
        self._fit_parameters()

    def _fit_parameters(self) -> None:
        weights, family, design = self.predictions.weights, self.family, self._design
        for _ in range(_MAX_NEWTON_STEPS):
            self._slopes = weights * family.compute_slopes(self.means)
            self._inverse_hessian = np.linalg.pinv((design * self._slopes) @ design.T, hermitian=True)
            step = self._inverse_hessian @ (design @ (weights * (self.predictions.observed - self.means)))
            step_size = np.abs(step).max()
            is_linear = not (family.is_binary or family.is_log)
            self._scores = self._scores + (step if is_linear else step / max(step_size, 1)) @ design
            self.means = family.compute_means(self._scores)
            # Convergence is quadratic, so the error after this step is about the square of its size.
            if is_linear or step_size < 0.01:
                break
        #: The variance of each weighted residual, before multiplication by `dispersion`.
        self.variances = weights**2 * family.compute_variances(self.means)
        self._score_covariance = (design * self.variances) @ design.T
        self.dispersion = (
            1.0 if self._has_known_dispersion else estimate_dispersion(self.predictions, self.means)
        )

    def _estimate_subgroup_dispersion(self, rows: Predictions, means: FloatArray) -> float:
        """Return the larger of the overall dispersion and that of `rows` around their own recalibrated mean."""
        if self._has_known_dispersion:
            return 1.0
        slopes = self.family.compute_slopes(means)
        shift = rows.weights @ (rows.observed - means) / (rows.weights @ slopes)
        return max(self.dispersion, estimate_dispersion(rows, self.family.clip_means(means + shift * slopes)))

    def _compute_z_score(
        self, rows: Predictions, means: FloatArray, variance: float, dispersion: float
    ) -> float:
        total_weight = float(rows.weights.sum())
        expected = float(rows.weights @ means)
        residual = float(rows.weights @ rows.observed) - expected
        if self.family.is_discrete:
            # The continuity correction is half of the weight of one effective event.
            variances = rows.weights * self.family.compute_variances(means)
            correction = dispersion * (rows.weights @ variances) / variances.sum() / 2
            residual = np.sign(residual) * max(abs(residual) - correction, 0)
        factor = self.family.compute_skew_factor(
            (expected + residual) / total_weight, expected / total_weight
        )
        return float(factor * residual / np.sqrt(variance * dispersion))

    def compute_contrast(self, indices: IndexArray, other_indices: IndexArray) -> float:
        """Compute the absolute z-score of the difference between the score errors of two disjoint sets of rows."""
        errors, variance = [], 0.0
        for rows in (indices, other_indices):
            residual = self.predictions.weights[rows] @ (self.predictions.observed[rows] - self.means[rows])
            information = self._slopes[rows].sum()
            errors.append(residual / information)
            variance += self.dispersion * self.variances[rows].sum() / information**2
        return float(abs(errors[0] - errors[1]) / np.sqrt(variance))

    def compute_p_value(self, indices: IndexArray) -> float:
        """Test whether the rows at `indices` deviate in one direction from both the predictions and this baseline.

        The result is the larger of the two two-sided p-values.
        """
        rows, design = self.predictions.take_rows(indices), self._design[:, indices]
        means, original_means, variances = (
            self.means[indices],
            self.original_means[indices],
            self.variances[indices],
        )
        # The fit absorbs the projection of the subgroup's indicator onto the design.
        projection = self._inverse_hessian @ (design @ self._slopes[indices])
        variance = (
            variances.sum()
            - 2 * projection @ (design @ variances)
            + projection @ self._score_covariance @ projection
        )
        dispersion = self._estimate_subgroup_dispersion(rows, means)
        if variance <= 1e-6 * variances.sum() or not dispersion:
            return 1.0
        original_variance = float(rows.weights**2 @ self.family.compute_variances(original_means))
        z_score = self._compute_z_score(rows, means, variance, dispersion)
        original_z_score = self._compute_z_score(rows, original_means, original_variance, dispersion)
        z_score = min(abs(z_score), abs(original_z_score)) if z_score * original_z_score > 0 else 0.0
        if self._has_known_dispersion:
            return float(2 * ndtr(-z_score))
        return min(2 * compute_tail_probability(z_score, sum_by_cluster(variances, rows.groups)), 1.0)

"""Ridge-penalized maximum likelihood for a correction that is linear in its coefficients.

A *design* has shape (n_coefficients, n_rows, n_outputs). Each slice is the change in the rows' scores per unit of
one coefficient.
"""

import numpy as np
from msgspec.structs import replace
lazy from scipy.optimize import lsq_linear

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.performance.metric_formulas import compute_row_losses
from ebm_engine.model import FloatArray
from ebm_engine.objectives.parsing import get_regression_objective

_MAX_NEWTON_STEPS = 25
_MAX_STEP_HALVINGS = 20
# Iteration stops when a step improves the penalized log-likelihood by less than this.
_LOG_LIKELIHOOD_TOLERANCE = 1e-4
_MIN_VARIANCE = 1e-12
# Added to the information matrix, relative to its diagonal, because softmax intercepts are collinear.
_RELATIVE_JITTER = 1e-9
# The candidate standard deviations of the prior, as fractions of the largest one.
_PRIOR_FRACTIONS = np.geomspace(1 / 64, 1, 13)


def _compute_variances(predictions: Predictions) -> FloatArray:
    """Return the variance function of the model's distribution at each response, with the shape of the scores."""
    responses = predictions.responses
    if predictions.model.is_classifier:
        return np.maximum(responses * (1 - responses), _MIN_VARIANCE)
    return np.maximum(np.abs(responses) ** get_regression_objective(predictions.model).variance_power, 1e-300)


def _compute_residuals(predictions: Predictions) -> FloatArray:
    """Return each outcome minus its response; for a multiclass model, one indicator residual per class."""
    assert predictions.outcomes is not None
    outcomes, output_count = predictions.outcomes[:, np.newaxis], predictions.model.n_outputs
    return (outcomes == np.arange(output_count) if output_count > 1 else outcomes) - predictions.responses


class PenalizedFit:
    """The fit of `design`, and of a free intercept per output, on top of `predictions`, whose rows are all labelled."""

    def __init__(self, predictions: Predictions, design: FloatArray) -> None:
        row_count, output_count = predictions.scores.shape
        intercepts = np.broadcast_to(
            np.eye(output_count)[:, np.newaxis], (output_count, row_count, output_count)
        )
        self._predictions, self._design = predictions, np.concatenate([intercepts, design])
        self._intercept_count = output_count
        # The weights sum to the effective sample size, so the strength of the prior is independent of their scale.
        weights = predictions.weights
        self._weights = weights * weights.sum() / (weights @ weights)
        self._dispersion = 1.0
        if not predictions.model.is_classifier:
            pearson_terms = _compute_residuals(predictions) ** 2 / _compute_variances(predictions)
            self._dispersion = float(np.average(pearson_terms[:, 0], weights=weights)) or 1.0

    def _compute_derivatives(self, predictions: Predictions) -> tuple[FloatArray, FloatArray]:
        """Return the gradient of the log-likelihood and the Fisher information matrix at `predictions`."""
        link, design = predictions.model.link_function, self._design
        weights = self._weights[:, np.newaxis] / self._dispersion
        residuals, flat_design = _compute_residuals(predictions), design.reshape(len(design), -1)
        if link.is_softmax:
            curvatures = weights * predictions.responses
            class_means = np.einsum("pnk,nk->pn", design, predictions.responses) * np.sqrt(weights[:, 0])
            correction = class_means @ class_means.T
        else:
            slopes = link.compute_derivatives(predictions.scores, predictions.responses)
            slope_ratios = slopes / _compute_variances(predictions)
            residuals, curvatures, correction = residuals * slope_ratios, weights * slopes * slope_ratios, 0.0
        scaled_design = flat_design * np.sqrt(curvatures).ravel()
        information = scaled_design @ scaled_design.T - correction
        information += np.diag(
            _RELATIVE_JITTER * np.einsum("pn,pn->p", scaled_design, scaled_design) + 1e-300
        )
        return flat_design @ (weights * residuals).ravel(), information

    def estimate_prior_deviation(self, max_deviation: float) -> float:
        """Return the standard deviation of a shared normal prior that maximizes the marginal likelihood.

        The likelihood is approximated as quadratic. The result is at most `max_deviation`, and is small, which
        shrinks the coefficients strongly, if the rows show little evidence of a change.
        """
        gradient, information = self._compute_derivatives(self._predictions)
        free, penalized = slice(self._intercept_count), slice(self._intercept_count, None)
        projection = np.linalg.solve(information[free, free], information[free, penalized]).T
        eigenvalues, eigenvectors = np.linalg.eigh(
            information[penalized, penalized] - projection @ information[free, penalized]
        )
        squared_gradient = (eigenvectors.T @ (gradient[penalized] - projection @ gradient[free])) ** 2
        deviations = max_deviation * _PRIOR_FRACTIONS
        variances = deviations[:, np.newaxis] ** 2
        factors = 1 + variances * np.maximum(eigenvalues, 0)
        return float(
            deviations[(variances * squared_gradient / factors - np.log(factors)).sum(axis=1).argmax()]
        )

    def fit_coefficients(self, prior_deviation: float, minimum: float = -np.inf) -> FloatArray:
        """Return the coefficients of `design`, each at least `minimum`, under a normal prior around 0."""
        is_penalized = np.arange(len(self._design)) >= self._intercept_count
        precisions, minima = is_penalized / prior_deviation**2, np.where(is_penalized, minimum, -np.inf)
        # A deviance is twice the negative log-likelihood.
        loss_weights = self._weights / self._dispersion / (1 if self._predictions.model.is_classifier else 2)

        def evaluate_coefficients(coefficients: FloatArray) -> tuple[Predictions, float]:
            scores = self._predictions.scores + np.tensordot(coefficients, self._design, 1)
            predictions = replace(self._predictions, scores=scores)
            with np.errstate(all="ignore"):
                return predictions, loss_weights @ compute_row_losses(
                    predictions
                ) + precisions @ coefficients**2 / 2

        coefficients = np.zeros(len(self._design))
        predictions, loss = evaluate_coefficients(coefficients)
        for _ in range(_MAX_NEWTON_STEPS):
            gradient, information = self._compute_derivatives(predictions)
            factor = np.linalg.cholesky(information + np.diag(precisions))
            step = lsq_linear(
                factor.T,
                np.linalg.solve(factor, gradient - precisions * coefficients),
                (minima - coefficients, np.inf),
                method="bvls",
            ).x
            for _ in range(_MAX_STEP_HALVINGS):
                next_predictions, next_loss = evaluate_coefficients(coefficients + step)
                if next_loss <= loss:
                    break
                step /= 2
            else:
                break
            improvement = loss - next_loss
            coefficients, predictions, loss = coefficients + step, next_predictions, next_loss
            if improvement < _LOG_LIKELIHOOD_TOLERANCE:
                break
        return np.maximum(coefficients, minima)[is_penalized]

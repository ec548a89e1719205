"""Regressions of the outcome on the prediction: the calibration line and the smooth calibration curve.

They are logistic on the log-odds for a classifier, Poisson on the logarithm of the rate for a log link, and linear
otherwise. Variances are sandwich estimates, so the outcome need not follow that distribution.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ebm_engine.evaluation.datasets.predictions import Predictions, memoize_on_instance
from ebm_engine.evaluation.performance.confidence_bounds import Bounds
from ebm_engine.evaluation.performance.ranking import get_exposures, rank_predictions
from ebm_engine.evaluation.performance.regression_kernels import (
    build_spline_basis,
    combine_rows,
    sum_newton_terms,
)
from ebm_engine.evaluation.performance.variance import (
    Variance,
    compute_critical_value,
    compute_weighted_mean,
    estimate_covariance,
    find_clusters,
)
from ebm_engine.model import FloatArray, links

_MAX_NEWTON_STEPS = 50
_MAX_STEP_HALVINGS = 60
_STEP_TOLERANCE = 1e-5
_MAX_STEP_SIZE = 8
_MAX_CONDITION_NUMBER = 1e13
_PROBABILITY_BOUNDS = (1e-15, 1 - 1e-15)
#: The quantiles of the predictions at which the spline has knots, in the order in which they are tried. Two knots give
#: a straight line.
_KNOT_QUANTILES = ((0.05, 0.35, 0.65, 0.95), (0.1, 0.5, 0.9), (0.0, 1.0))
_CURVE_QUANTILES = np.linspace(0.01, 0.99, 50)


class RegressionFit(NamedTuple):
    coefficients: FloatArray
    #: The fitted mean of each row, and its derivative with respect to the linear predictor.
    means: FloatArray
    derivatives: FloatArray
    inverse_hessian: FloatArray


class Coefficient(NamedTuple):
    value: float
    influences: FloatArray


class SmoothCalibration(NamedTuple):
    """The smooth calibration curve at the 1st to 99th percentile of the predictions, with a pointwise 95% band.

    With exposures, the values are rates.
    """

    predicted: FloatArray
    observed: FloatArray
    low: FloatArray
    high: FloatArray


class SplineFit(NamedTuple):
    curve: SmoothCalibration
    #: The curve's value at each row, multiplied by the row's exposure.
    means: FloatArray
    #: The integrated calibration index; per unit of exposure if the rows have exposures.
    ici: Coefficient
    #: The expected index of a calibrated model, which is above 0 because the curve has sampling error.
    null_index: float


def _get_link(predictions: Predictions) -> links.Link:
    if predictions.task != "regression":
        return links.LOGIT
    return links.LOG if predictions.model.link_function.is_log else links.IDENTITY


def _convert_to_scores(link: links.Link, rates: FloatArray) -> FloatArray:
    return link.compute_scores(rates.clip(*_PROBABILITY_BOUNDS) if link.is_binary else rates)


@memoize_on_instance
def _compute_rate_scores(predictions: Predictions) -> FloatArray:
    """Compute the regressor of each row: its predicted rate on the scale of the regression's link."""
    ranking = rank_predictions(predictions)
    return _convert_to_scores(_get_link(predictions), ranking.levels).take(ranking.level_indices)


def _fit_regression(predictions: Predictions, design: FloatArray) -> RegressionFit | None:
    """Fit a generalized linear model whose offset is the score of `predictions`, by Newton's method.

    `design` has shape (n_coefficients, n_rows). All coefficients are 0 for a calibrated model. Return None if there
    is no finite solution. Importing scikit-learn for this would take one second.
    """
    link, observed = _get_link(predictions), predictions.observed
    offsets = predictions.scores[:, 0] if link.is_log else _compute_rate_scores(predictions)
    weights = predictions.weights / predictions.weights.sum()

    def evaluate_coefficients(
        coefficients: FloatArray,
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        scores = combine_rows(coefficients, design, offsets)
        means = link.compute_responses(scores)
        derivatives = link.compute_derivatives(scores, means)
        gradient, hessian = sum_newton_terms(design, weights, observed - means, derivatives)
        return means, derivatives, gradient, hessian

    coefficients = np.zeros(len(design))
    means, derivatives, gradient, hessian = evaluate_coefficients(coefficients)
    for _ in range(_MAX_NEWTON_STEPS):
        if not np.isfinite(hessian + gradient).all() or np.linalg.cond(hessian) > _MAX_CONDITION_NUMBER:
            return None
        inverse = np.linalg.inv(hessian)
        step = inverse @ gradient
        step_size = np.abs(step).max()
        if link.is_identity or step_size < _STEP_TOLERANCE:
            # The error that remains after this last step is of the order of its square.
            means = means + derivatives * combine_rows(step, design, np.zeros(len(means)))
            return RegressionFit(coefficients + step, means, derivatives, inverse)
        # Where the means are saturated the hessian is tiny, and a full step overshoots the maximum.
        step *= min(1, _MAX_STEP_SIZE / step_size)
        initial_gradient = gradient
        for _ in range(_MAX_STEP_HALVINGS):
            means, derivatives, gradient, hessian = evaluate_coefficients(coefficients + step)
            if gradient @ step > -0.9 * initial_gradient @ step:
                break
            step /= 2
        coefficients = coefficients + step
    return None


def _compute_fit_influences(
    predictions: Predictions, design: FloatArray, fit: RegressionFit, contrast: FloatArray
) -> FloatArray:
    """Compute the influence values of `contrast @ fit.coefficients`."""
    leverages = combine_rows(fit.inverse_hessian @ contrast, design, np.zeros(len(predictions)))
    return leverages * (predictions.observed - fit.means)


def _build_undefined_coefficient(predictions: Predictions) -> Coefficient:
    return Coefficient(np.nan, np.full(len(predictions), np.nan))


@memoize_on_instance
def fit_calibration_intercept(predictions: Predictions) -> Coefficient:
    """Fit the constant that, added to the scores of the labelled `predictions`, makes their mean the observed one."""
    design = np.ones((1, len(predictions)))
    fit = _fit_regression(predictions, design)
    if fit is None:
        return _build_undefined_coefficient(predictions)
    return Coefficient(fit.coefficients[0], _compute_fit_influences(predictions, design, fit, np.ones(1)))


@memoize_on_instance
def fit_calibration_slope(predictions: Predictions) -> Coefficient:
    """Fit the slope of the outcome on the scores of the labelled `predictions`; NaN if the classes do not overlap."""
    scores = _compute_rate_scores(predictions)
    spread = scores.std() if np.ptp(scores) else np.nan
    design = np.array([np.ones(len(scores)), (scores - scores.mean()) / spread])
    fit = _fit_regression(predictions, design)
    if fit is None:
        return _build_undefined_coefficient(predictions)
    contrast = np.array([0, 1 / spread])
    influences = _compute_fit_influences(predictions, design, fit, contrast)
    return Coefficient(1 + contrast @ fit.coefficients, influences)


@memoize_on_instance
def fit_calibration_spline(predictions: Predictions) -> SplineFit | None:
    """Regress the outcomes of the labelled `predictions` on a natural cubic spline of their scores.

    Fewer knots are used if the predictions have too few distinct values, or the fit has no finite solution. Return
    None if even a straight line has none.
    """
    link, ranking, exposures = (
        _get_link(predictions),
        rank_predictions(predictions),
        get_exposures(predictions),
    )
    masses = predictions.weights * exposures
    for quantiles in _KNOT_QUANTILES:
        knots = _convert_to_scores(link, ranking.levels[ranking.find_quantiles(masses, np.array(quantiles))])
        if not (np.diff(knots) > 0).all():
            continue
        design = build_spline_basis(_compute_rate_scores(predictions), knots)
        if (fit := _fit_regression(predictions, design)) is not None:
            break
    else:
        return None
    score_covariance = estimate_covariance(predictions, design * (predictions.observed - fit.means))
    covariance = fit.inverse_hessian @ score_covariance @ fit.inverse_hessian
    predicted = ranking.levels[ranking.find_quantiles(masses, _CURVE_QUANTILES)]
    scores = _convert_to_scores(link, predicted)
    basis = build_spline_basis(scores, knots)
    fitted_scores = scores + fit.coefficients @ basis
    errors = np.sqrt(np.einsum("in,ij,jn->n", basis, covariance, basis).clip(0))
    margins = compute_critical_value(find_clusters(predictions).degrees_of_freedom) * errors
    observed, low, high = (link.compute_responses(fitted_scores + shift) for shift in (0, -margins, margins))
    null_index = np.sqrt(2 / np.pi) * np.mean(errors * link.compute_derivatives(fitted_scores, observed))
    index = _compute_calibration_index(predictions, design, fit)
    return SplineFit(SmoothCalibration(predicted, observed, low, high), fit.means, index, null_index)


def _compute_calibration_index(
    predictions: Predictions, design: FloatArray, fit: RegressionFit
) -> Coefficient:
    """Compute the mean absolute distance between the means of `fit` and `predictions`, per unit of exposure."""
    differences, exposures = fit.means - predictions.prediction, get_exposures(predictions)
    distances, mean_exposure = np.abs(differences), compute_weighted_mean(predictions, exposures)
    index = compute_weighted_mean(predictions, distances) / mean_exposure
    row_gradients = np.sign(differences) * fit.derivatives * predictions.weights / predictions.weights.sum()
    fit_influences = _compute_fit_influences(
        predictions, design, fit, np.einsum("in,n->i", design, row_gradients)
    )
    return Coefficient(index, (distances - index * exposures + fit_influences) / mean_exposure)


def fit_calibration_index(predictions: Predictions) -> Coefficient:
    """Compute the integrated calibration index (ICI) of the labelled `predictions`."""
    fit = fit_calibration_spline(predictions)
    return _build_undefined_coefficient(predictions) if fit is None else fit.ici


def compute_calibration_index_bounds(predictions: Predictions, index: float, variance: Variance) -> Bounds:
    """Compute the 95% interval of the ICI `index`.

    The ICI is a norm of estimated coefficients, so sampling error inflates it, most of all near 0. Its square divided
    by `variance` is treated as noncentral chi-squared, with the degrees of freedom that give a calibrated model its
    expected ICI. The bounds are the true values for which `index` is the 97.5% and the 2.5% quantile.
    """
    fit = fit_calibration_spline(predictions)
    assert fit is not None
    statistic = index**2 / variance.value
    if not statistic < 1e4:
        return index - variance.margin, index + variance.margin
    degrees_of_freedom = max(1.0, fit.null_index**2 / variance.value + 0.5)
    low, high = (
        variance.standard_error * np.sqrt(special.chndtrinc(statistic, degrees_of_freedom, probability))
        if special.chdtr(degrees_of_freedom, statistic) > probability
        else 0.0
        for probability in special.ndtr([variance.critical_value, -variance.critical_value])
    )
    return low, max(high, index, variance.margin)

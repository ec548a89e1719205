"""The arithmetic of the metrics that are means or ratios of per-row values.

Formulas take labelled rows, and return NaN where undefined.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.performance.confidence_bounds import Bounds, compute_wilson_bounds
from ebm_engine.evaluation.performance.confusion import (
    flag_rows,
    get_class_indices,
    get_threshold,
    predict_class_indices,
)
from ebm_engine.evaluation.performance.variance import Variance, compute_weighted_mean
from ebm_engine.model import FloatArray
from ebm_engine.objectives.parsing import get_regression_objective

type RowFunction = Callable[[Predictions], np.ndarray]

_EPSILON = np.finfo(np.float64).eps
_ROWS_PER_LOG = 16


class Ratio(NamedTuple):
    """A ratio of the weighted means of two per-row values."""

    numerator: RowFunction
    denominator: RowFunction

    def compute_value(self, predictions: Predictions) -> float:
        denominator = compute_weighted_mean(predictions, self.denominator(predictions))
        if not denominator > 0:
            return np.nan
        return compute_weighted_mean(predictions, self.numerator(predictions)) / denominator

    def compute_influences(self, predictions: Predictions) -> FloatArray:
        numerators, denominators = self.numerator(predictions), self.denominator(predictions)
        denominator = compute_weighted_mean(predictions, denominators)
        ratio = compute_weighted_mean(predictions, numerators) / denominator
        return (numerators - ratio * denominators) / denominator

    def compute_wilson_bounds(self, predictions: Predictions, value: float, variance: Variance) -> Bounds:
        """Compute the 95% interval of a ratio that is a proportion of rows."""
        return compute_wilson_bounds(predictions, self.denominator(predictions), value, variance)


def _get_true_class_probabilities(predictions: Predictions) -> FloatArray:
    return predictions.responses[np.arange(len(predictions)), get_class_indices(predictions)]


def _compute_likelihoods(predictions: Predictions) -> FloatArray:
    if predictions.task != "binary":
        return _get_true_class_probabilities(predictions).clip(_EPSILON, 1 - _EPSILON)
    likelihoods = 1 - predictions.observed
    likelihoods -= predictions.prediction
    return np.abs(likelihoods, out=likelihoods).clip(_EPSILON, 1 - _EPSILON, out=likelihoods)


def compute_log_losses(predictions: Predictions) -> FloatArray:
    return -np.log(_compute_likelihoods(predictions))


def compute_log_loss(predictions: Predictions) -> float:
    """Compute the mean log loss of `predictions`, which equals the mean of `compute_log_losses`.

    To compute fewer logarithms, the likelihoods are first multiplied in groups of `_ROWS_PER_LOG`. A product of that
    many clipped likelihoods cannot underflow.
    """
    if predictions.is_weighted:
        return compute_weighted_mean(predictions, compute_log_losses(predictions))
    likelihoods = _compute_likelihoods(predictions)
    remainder = len(likelihoods) % _ROWS_PER_LOG
    products = likelihoods[remainder:].reshape(_ROWS_PER_LOG, -1).prod(axis=0)
    return -(np.log(products).sum() + np.log(likelihoods[:remainder].prod())) / len(likelihoods)


def compute_squared_errors(predictions: Predictions) -> FloatArray:
    """Return each row's squared error. For multiclass it is summed over the classes, and ranges from 0 to 2."""
    if predictions.task == "multiclass":
        return (
            np.einsum("ij,ij->i", predictions.responses, predictions.responses)
            - 2 * _get_true_class_probabilities(predictions)
            + 1
        )
    errors = predictions.observed - predictions.prediction
    return np.square(errors, out=errors)


def compute_absolute_errors(predictions: Predictions) -> FloatArray:
    return np.abs(predictions.observed - predictions.prediction)


def compute_deviances(predictions: Predictions) -> FloatArray:
    objective = get_regression_objective(predictions.model)
    return objective.compute_unit_deviances(predictions.observed, predictions.prediction)


def compute_row_losses(predictions: Predictions) -> FloatArray:
    """Return the unweighted log loss or, for a regressor, the unit deviance of each of the labelled rows."""
    return (
        compute_deviances(predictions)
        if predictions.task == "regression"
        else compute_log_losses(predictions)
    )


def compute_rmse(predictions: Predictions) -> float:
    return np.sqrt(compute_weighted_mean(predictions, compute_squared_errors(predictions)))


def compute_rmse_influences(predictions: Predictions) -> FloatArray:
    return compute_squared_errors(predictions) / (2 * compute_rmse(predictions) or 1.0)


def _compute_baseline_squared_errors(predictions: Predictions) -> FloatArray:
    """Return each row's squared error under a model that predicts the mean outcome for all rows."""
    if predictions.task == "multiclass":
        class_indices = get_class_indices(predictions)
        totals = np.bincount(class_indices, predictions.weights)
        fractions = totals / totals.sum()
        return fractions @ fractions - 2 * fractions.take(class_indices) + 1
    observed = predictions.observed
    if not np.ptp(observed):
        return np.zeros(len(observed))
    deviations = observed - compute_weighted_mean(predictions, observed)
    return np.square(deviations, out=deviations)


def compute_net_benefits(predictions: Predictions) -> FloatArray:
    """Return 1 for a true positive, minus the threshold's odds for a false positive, and 0 for other rows."""
    threshold = get_threshold(predictions)
    return flag_rows(predictions) * (predictions.observed - threshold) / (1 - threshold)


def compute_observed_expected_ratio(predictions: Predictions) -> float:
    """Divide the mean outcome by the mean prediction. Return NaN if an outcome is negative."""
    return np.nan if predictions.observed.min() < 0 else OBSERVED_OVER_EXPECTED.compute_value(predictions)


def _build_proportion(in_numerator: RowFunction, in_denominator: RowFunction | None = None) -> Ratio:
    """Build the proportion of rows that meet `in_numerator` among those that meet `in_denominator`, or among all."""
    if in_denominator is None:
        return Ratio(in_numerator, lambda rows: np.ones(len(rows)))
    return Ratio(lambda rows: in_numerator(rows) & in_denominator(rows), in_denominator)


OBSERVED_OVER_EXPECTED = Ratio(lambda rows: rows.observed, lambda rows: rows.prediction)
UNEXPLAINED_VARIANCE = Ratio(compute_squared_errors, _compute_baseline_squared_errors)
PREVALENCE = _build_proportion(lambda rows: rows.observed)
ACCURACY = _build_proportion(lambda rows: predict_class_indices(rows) == get_class_indices(rows))
SHARE_FLAGGED = _build_proportion(flag_rows)
SENSITIVITY = _build_proportion(flag_rows, lambda rows: rows.observed == 1)
SPECIFICITY = _build_proportion(lambda rows: ~flag_rows(rows), lambda rows: rows.observed == 0)
PPV = _build_proportion(lambda rows: rows.observed == 1, flag_rows)
NPV = _build_proportion(lambda rows: rows.observed == 0, lambda rows: ~flag_rows(rows))


def compute_mean_observed_bounds(predictions: Predictions, mean: float, variance: Variance) -> Bounds:
    """Compute the 95% interval of the mean outcome, which is Wilson's for a classifier."""
    if predictions.task == "regression":
        return mean - variance.margin, mean + variance.margin
    return PREVALENCE.compute_wilson_bounds(predictions, mean, variance)

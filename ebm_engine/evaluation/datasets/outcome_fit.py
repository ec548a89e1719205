"""Tests of whether a column is a model's outcome: the predictions must match its mean and correlate with it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebm_engine.model import BoolArray, FloatArray, Model, Rows, scoring
from ebm_engine.model.target import Target, compute_effective_count

# The minimum z-score of the correlation between a column and the predictions, and the bounds on the regression slope of
# the column on the predictions. The ideal slope is 1.
_MIN_CORRELATION_Z, _MIN_SLOPE, _MAX_SLOPE = 4.0, 0.5, 1.6
# The means of a column and of the predictions may differ by `_LEVEL_TOLERANCE` times a scale, plus `_LEVEL_Z` standard
# errors. The scale is min(p, 1 - p) for a mean probability p, or the standard deviation of the predictions for
# regression.
_LEVEL_TOLERANCE, _LEVEL_Z = 0.25, 2.5
# One main effect may explain residual variance up to `_MAX_TERM_FRACTION` of the column's variance, plus an allowance
# for noise of `_TERM_Z` standard errors.
_MAX_TERM_FRACTION, _TERM_Z = 0.03, 4.0
# A column that always equals the predicted class counts as a copy of the predictions if the model expects at least
# this many misclassified rows.
_MIN_EXPECTED_ERRORS = 7
_COPY_TOLERANCE = 1e-3


class OutcomeFit(NamedTuple):
    #: The correlation between the column and the predictions; 0 where undefined.
    correlation: float = 0.0
    #: Whether the evidence suffices to use the column as the outcome without asking the user.
    is_conclusive: bool = False


class _WeightedMoments:
    """Weighted moments of the columns of arrays with shape (n_rows, n_columns)."""

    def __init__(self, weights: FloatArray) -> None:
        self._fractions = weights / weights.sum()
        self.effective_count = compute_effective_count(weights)

    def compute_mean(self, values: FloatArray) -> FloatArray:
        return self._fractions @ values

    def compute_covariance(self, first: FloatArray, second: FloatArray) -> FloatArray:
        return self.compute_mean((first - self.compute_mean(first)) * (second - self.compute_mean(second)))

    def compute_variance(self, values: FloatArray) -> FloatArray:
        return self.compute_covariance(values, values)


class OutcomeTester:
    """Compare candidate outcome columns with the predictions of `model` for `rows`.

    `sampling` holds the weights and offsets of `rows`; its outcomes are not used.
    """

    def __init__(self, model: Model, rows: Rows, sampling: Target) -> None:
        self._model, self._rows, self._sampling = model, rows, sampling

    @cached_property
    def _predictions(self) -> FloatArray:
        """The model's predictions, with shape (n_rows, n_classes), or (n_rows, 1) for regression."""
        scores = scoring.compute_scores(self._model, self._rows)
        if self._sampling.offsets is not None:
            scores = scores + self._sampling.offsets
        return scoring.convert_to_predictions(self._model, scores).reshape(len(self._rows), -1)

    def measure_fit(self, outcomes: FloatArray) -> OutcomeFit:
        """Measure how well the predictions fit `outcomes`, which are numbers or class indices, with NaN if unknown."""
        is_known = np.isfinite(outcomes) & (self._sampling.weights > 0)
        if np.count_nonzero(is_known) < 2:
            return OutcomeFit()
        predicted, observed = self._predictions[is_known], outcomes[is_known, np.newaxis]
        if self._model.is_classifier:
            observed = (observed == np.arange(predicted.shape[1])).astype(np.float64)
        moments = _WeightedMoments(self._sampling.weights[is_known])
        with np.errstate(all="ignore"):
            covariance = moments.compute_covariance(observed, predicted).sum()
            predicted_variance = moments.compute_variance(predicted).sum()
            correlation = covariance / np.sqrt(predicted_variance * moments.compute_variance(observed).sum())
            if not np.isfinite(correlation):
                return OutcomeFit()
            is_conclusive = (
                correlation * np.sqrt(moments.effective_count) >= _MIN_CORRELATION_Z
                and _MIN_SLOPE <= covariance / predicted_variance <= _MAX_SLOPE
                and self._has_same_mean(observed, predicted, moments)
                and not self._is_prediction_copy(observed, predicted)
                and not self._is_feature_proxy(observed, predicted, is_known, moments)
            )
        return OutcomeFit(float(correlation), bool(is_conclusive))

    def _has_same_mean(self, observed: FloatArray, predicted: FloatArray, moments: _WeightedMoments) -> bool:
        residuals, mean = observed - predicted, moments.compute_mean(predicted)
        scale = (
            np.minimum(mean, 1 - mean)
            if self._model.is_classifier
            else np.sqrt(moments.compute_variance(predicted))
        )
        standard_error = np.sqrt(moments.compute_variance(residuals) / moments.effective_count)
        tolerance = _LEVEL_TOLERANCE * scale + _LEVEL_Z * standard_error
        return bool((abs(moments.compute_mean(residuals)) <= tolerance).all())

    def _is_prediction_copy(self, observed: FloatArray, predicted: FloatArray) -> bool:
        """Return whether `observed` is a copy of the model's predictions, as in a file from the `score` command."""
        if not self._model.is_classifier:
            return bool((observed - predicted).std() <= _COPY_TOLERANCE * predicted.std())
        has_errors = (observed.argmax(axis=1) != predicted.argmax(axis=1)).any()
        return bool(not has_errors and (1 - predicted.max(axis=1)).sum() >= _MIN_EXPECTED_ERRORS)

    def _is_feature_proxy(
        self, observed: FloatArray, predicted: FloatArray, is_known: BoolArray, moments: _WeightedMoments
    ) -> bool:
        """Return whether `observed` depends on a single feature rather than on the whole model.

        An age-group column is an example. The test is whether one main effect explains too much of the residuals.
        """
        residuals = observed - predicted
        noise_allowance = _TERM_Z**2 * moments.compute_variance(residuals) / moments.effective_count
        limit = _MAX_TERM_FRACTION * moments.compute_variance(observed) + noise_allowance
        for term in (term for term in self._model.terms if len(term.axes) == 1):
            scores = scoring.compute_term_contribution(term, self._rows)[is_known]
            covariance = moments.compute_covariance(scores, residuals)
            if (covariance**2 > limit * moments.compute_variance(scores) + 1e-24).any():
                return True
        return False

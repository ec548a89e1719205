"""Tests of whether weights or an offset explain the difference between a model's predictions and the outcomes."""

from typing import NamedTuple

import numpy as np

from ebm_engine.model import FloatArray, Model

# A mean residual is significant from `_GAP_Z` standard errors, if it is also at least `_MIN_GAP` on the link scale or,
# for the identity link, in standard deviations of the outcome.
_GAP_Z, _MIN_GAP = 3.5, 0.1
# A gap of this size is attributed to an offset even if no column explains it. For the log link it is a factor of 2.
_LARGE_GAP = float(np.log(2))
# A column closes a gap if it leaves at most `_MAX_REMAINING_FRACTION` of it, and the remainder is below `_CLOSED_Z`
# standard errors or below `_MIN_GAP`.
_CLOSED_Z, _MAX_REMAINING_FRACTION = 2.5, 0.4
# The z-score from which an offset column changes the loss significantly.
_LOSS_Z = 3.0


class MeanGap(NamedTuple):
    """The weighted mean outcome and mean prediction of a set of rows."""

    observed: float
    predicted: float
    #: The absolute difference of the means, on the link scale or in standard deviations of the outcome.
    size: float
    #: The absolute mean residual in standard errors.
    z_score: float

    @property
    def is_significant(self) -> bool:
        return self.z_score >= _GAP_Z and self.size >= _MIN_GAP

    @property
    def is_large(self) -> bool:
        return self.is_significant and self.size >= _LARGE_GAP


class GapTester:
    """Compare `outcomes` with the `scores` of a single-output `model`. Both arrays have shape (n_rows,)."""

    def __init__(self, model: Model, scores: FloatArray, outcomes: FloatArray, weights: FloatArray) -> None:
        self._link, self._scores, self._outcomes = model.link_function, scores, outcomes
        self._weights = weights
        self.gap = self.measure_gap()

    def measure_gap(self, offsets: FloatArray | float = 0.0, weights: FloatArray | None = None) -> MeanGap:
        """Measure the gap with `offsets` added to the scores and with `weights`, on the valid rows."""
        weights = self._weights if weights is None else weights
        with np.errstate(all="ignore"):
            is_valid = np.isfinite(self._scores + offsets) & (weights > 0) & np.isfinite(weights)
            predictions = self._link.compute_responses(self._scores + offsets)[is_valid]
            outcomes, fractions = self._outcomes[is_valid], weights[is_valid] / weights[is_valid].sum()
            means = np.array([fractions @ outcomes, fractions @ predictions])
            difference = means[0] - means[1]
            variance = np.sum((fractions * (outcomes - predictions - difference)) ** 2)
            if self._link.is_identity:
                size = abs(difference) / np.sqrt(fractions @ (outcomes - means[0]) ** 2)
            else:
                size = abs(np.diff(self._link.compute_scores(means))[0])
            z_score = abs(difference) / np.sqrt(variance)
        # If all outcomes are equal, the size is undefined and there is no evidence.
        size, z_score = (size, z_score) if np.isfinite(size) else (np.inf, np.nan)
        return MeanGap(float(means[0]), float(means[1]), float(size), float(z_score))

    def is_closed(self, remainder: MeanGap) -> bool:
        """Return whether `gap` is significant, and `remainder`, the gap after a correction, is negligible."""
        return (
            self.gap.is_significant
            and remainder.size <= _MAX_REMAINING_FRACTION * self.gap.size
            and (remainder.z_score <= _CLOSED_Z or remainder.size < _MIN_GAP)
        )

    def is_explained_by(self, offsets: FloatArray, is_exposure: bool) -> bool:
        """Return whether adding `offsets` to the scores explains the outcomes better than a change of level does.

        A column that matches the mean by chance adds noise to each row, and so increases the loss. An exposure can
        have a mean near 1, so it also counts if it lowers the loss without a gap to close.
        """
        remainder = self.measure_gap(offsets)
        if self.is_closed(remainder):
            return self._compare_losses(offsets) > -1
        return is_exposure and remainder.size < _MIN_GAP and self._compare_losses(offsets) >= _LOSS_Z

    def _compare_losses(self, offsets: FloatArray) -> float:
        """Return the z-score of the decrease in loss from replacing a constant shift of the scores by `offsets`."""
        means = np.array([self.gap.predicted, self.gap.observed])
        with np.errstate(all="ignore"):
            shift = np.diff(self._link.compute_scores(means))[0]
            decreases = self._weights * (self._compute_losses(shift) - self._compute_losses(offsets))
            decreases = decreases[np.isfinite(offsets)]
            if np.nanstd(offsets) < 1e-12:
                return 0.0
            return float(decreases.mean() / decreases.std() * np.sqrt(len(decreases)))

    def _compute_losses(self, offsets: FloatArray | float) -> FloatArray:
        """Return each row's Poisson loss for the log link, and otherwise its squared error."""
        scores = self._scores + offsets
        predictions = self._link.compute_responses(scores)
        if self._link.is_log:
            return predictions - self._outcomes * scores
        return (self._outcomes - predictions) ** 2

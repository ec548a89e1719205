"""The order of rows by prediction, and weighted totals along that order."""

from typing import NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions, memoize_on_instance
from ebm_engine.model import FloatArray, IndexArray

_RATE_SCORE_DECIMALS = 10


class Ranking(NamedTuple):
    #: The distinct values, ascending.
    levels: FloatArray
    #: The index in `levels` of each row's value.
    level_indices: IndexArray

    def sum_by_level(self, masses: FloatArray) -> FloatArray:
        """Sum the per-row `masses` at each level."""
        return np.bincount(self.level_indices, masses, len(self.levels))

    def sum_at_or_above(self, masses: FloatArray) -> FloatArray:
        """Sum, for each level, the per-row `masses` at that level and all higher levels."""
        return self.sum_by_level(masses)[::-1].cumsum()[::-1]

    def compute_lower_fractions(self, masses: FloatArray) -> FloatArray:
        """Compute, for each row, the fraction of `masses` at lower levels. Mass at the same level counts half."""
        totals = self.sum_by_level(masses)
        cumulative = totals.cumsum()
        return ((cumulative - totals / 2) / cumulative[-1]).take(self.level_indices)

    def find_quantiles(self, masses: FloatArray, fractions: FloatArray) -> IndexArray:
        """Find the index of the lowest level at which the cumulative `masses` reach each of `fractions`."""
        cumulative = self.sum_by_level(masses).cumsum()
        # The tolerance keeps the result independent of the scale of `masses`.
        return np.searchsorted(cumulative, fractions * cumulative[-1] * (1 - 1e-12))


def rank_values(values: FloatArray) -> Ranking:
    return Ranking(*np.unique(values, return_inverse=True))


def get_exposures(predictions: Predictions) -> FloatArray:
    """Return the exposure of each row, which is 1 if the rows have none."""
    return np.ones(len(predictions)) if predictions.exposures is None else predictions.exposures


@memoize_on_instance
def rank_predictions(predictions: Predictions) -> Ranking:
    """Rank the rows by prediction or, if they have exposures, by predicted rate per unit of exposure."""
    if predictions.exposures is None or predictions.offsets is None:
        return rank_values(predictions.prediction)
    # Subtracting the offsets leaves rounding errors, which would break the ties between equal rates.
    log_rates = (predictions.scores[:, 0] - predictions.offsets[:, 0]).round(_RATE_SCORE_DECIMALS)
    return rank_values(np.exp(log_rates))

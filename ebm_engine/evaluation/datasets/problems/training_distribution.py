"""The training distribution of one feature, as far as a model's bin weights record it."""

from typing import NamedTuple

import numpy as np

from ebm_engine.model import MISSING, Axis, ContinuousAxis, Feature, FloatArray, Term
from ebm_engine.model.axes import REAL

# A numeric feature with at most this many distinct training values is treated as a set of codes.
_MAX_DISCRETE_VALUE_COUNT = 10
# Above this fraction, the bin of 0 is left out of comparisons, because 0 is the same in every unit.
_MAX_ZERO_FRACTION = 0.1


def compute_bin_weights(term: Term, axis: Axis) -> FloatArray | None:
    """Return the training weight of each bin of `axis` in `term`, or None if the model has no weights for values."""
    if term.weights is None:
        return None
    index = term.axes.index(axis)
    weights = np.moveaxis(term.weights, index, 0).reshape(axis.size, -1).sum(axis=1)
    return weights if weights[REAL].any() else None


def compute_missing_fraction(bin_weights: FloatArray | None) -> float:
    """Return the fraction of training rows that were missing; 0 if `bin_weights` is None."""
    return 0.0 if bin_weights is None else float(bin_weights[MISSING] / bin_weights.sum())


class NumberDistribution(NamedTuple):
    """A piecewise uniform distribution of the non-missing values of a continuous feature."""

    #: The bin edges, shape (n_bins + 1,), and the fraction of values below each.
    edges: FloatArray
    cumulative_fractions: FloatArray
    total_weight: float
    is_discrete: bool
    omits_zero: bool = False

    @classmethod
    def from_weights(
        cls, feature: Feature, axis: ContinuousAxis, bin_weights: FloatArray
    ) -> NumberDistribution:
        weights = bin_weights[REAL]
        value_count = feature.n_unique or np.count_nonzero(weights)
        return cls(
            axis.compute_edges(feature.bounds),
            np.append(0, weights.cumsum() / weights.sum()),
            float(weights.sum()),
            bool(value_count <= _MAX_DISCRETE_VALUE_COUNT or len(weights) < 4),
        )

    @property
    def spread(self) -> float:
        """The distance from the 10th to the 90th percentile."""
        return self.compute_quantile(0.9) - self.compute_quantile(0.1)

    def compute_quantile(self, fraction: float) -> float:
        return float(np.interp(fraction, self.cumulative_fractions, self.edges))

    def compute_fraction_below(self, value: float) -> float:
        return float(np.interp(value, self.edges, self.cumulative_fractions))

    def compute_bin_fraction(self, value: float) -> float:
        """Return the fraction of values in the bin that contains `value`; 0 outside the edges."""
        if not self.edges[0] <= value <= self.edges[-1]:
            return 0.0
        index = np.searchsorted(self.edges[1:-1], value, side="right")
        return float(self.cumulative_fractions[index + 1] - self.cumulative_fractions[index])

    def omit_frequent_zero(self) -> NumberDistribution:
        """Return this distribution without the bin of 0 if that bin holds a large fraction, and else unchanged."""
        zero_fraction = self.compute_bin_fraction(0.0)
        if not _MAX_ZERO_FRACTION < zero_fraction < 0.999:
            return self
        fractions = np.diff(self.cumulative_fractions)
        fractions[np.searchsorted(self.edges[1:-1], 0.0, side="right")] = 0
        return self._replace(
            cumulative_fractions=np.append(0, fractions.cumsum() / fractions.sum()),
            total_weight=self.total_weight * (1 - zero_fraction),
            omits_zero=True,
        )

    def select_comparable_values(self, values: FloatArray) -> FloatArray:
        """Return the finite `values` in ascending order, without zeros if this distribution omits them."""
        return np.sort(values[np.isfinite(values) & ~((values == 0) & self.omits_zero)])

    def compute_distance(self, sorted_values: FloatArray, factor: float = 1.0, addend: float = 0.0) -> float:
        """Return the Kolmogorov-Smirnov distance, at the cuts, to `sorted_values * factor + addend`.

        `factor` must be positive, and `sorted_values` must not be empty.
        """
        fractions = np.searchsorted(sorted_values, (self.edges[1:-1] - addend) / factor) / len(sorted_values)
        return float(np.abs(fractions - self.cumulative_fractions[1:-1]).max(initial=0))

    def compute_sampling_distance(self, value_count: int) -> float:
        """Return the distance that a sample of `value_count` values exceeds by chance about once in 100,000."""
        return 2.5 * float(np.sqrt(1 / value_count + 1 / max(self.total_weight, 50)))

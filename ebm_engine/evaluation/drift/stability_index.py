"""The population stability index (PSI) of two binned distributions, and its sampling noise."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ebm_engine.model import FloatArray


class StabilityIndex(NamedTuple):
    psi: float
    #: `psi` less its expected value for two samples of one distribution.
    excess_psi: float
    #: From the likelihood-ratio test of homogeneity, which unlike Pearson's test tolerates nearly empty bins.
    p_value: float


def compare_fractions(
    fractions: FloatArray, count: float, reference_fractions: FloatArray, reference_count: float
) -> StabilityIndex:
    """Compare the bin `fractions` of a sample of `count` independent rows with those of a reference sample.

    A bin that is empty in one sample counts as half a row there, but as no more than its fraction in the other.
    """
    is_occupied = (fractions > 0) | (reference_fractions > 0)
    actual, expected = fractions[is_occupied], reference_fractions[is_occupied]
    degrees_of_freedom = len(actual) - 1
    if degrees_of_freedom < 1:
        return StabilityIndex(0.0, 0.0, 1.0)
    pooled = (count * actual + reference_count * expected) / (count + reference_count)
    statistic = 2 * (
        count * special.rel_entr(actual, pooled).sum()
        + reference_count * special.rel_entr(expected, pooled).sum()
    )
    ratios = np.where(actual > 0, actual, np.minimum(0.5 / count, expected)) / np.where(
        expected > 0, expected, np.minimum(0.5 / reference_count, actual)
    )
    psi = float((actual - expected) @ np.log(ratios))
    noise = degrees_of_freedom * (1 / count + 1 / reference_count)
    return StabilityIndex(
        psi, max(psi - noise, 0.0), float(special.chdtrc(degrees_of_freedom, max(statistic, 0.0)))
    )

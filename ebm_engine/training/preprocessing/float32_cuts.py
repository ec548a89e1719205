"""Adjustment of trained cuts, so that a decimal gets the same bin as float32 and as float64."""

import math

import numpy as np

from ebm_engine.editing.bounds import compute_representations
from ebm_engine.model import FloatArray

#: The decimal precision of float32.
_SIGNIFICANT_DIGITS = 7


def align_cuts(cuts: FloatArray, values: FloatArray) -> FloatArray:
    """Adjust `cuts` so that the float32 and float64 representations of a decimal fall in the same bin.

    A cut is adjusted if it separates the two representations, such as 38.3 and 38.29999924. It moves to the lower
    representation, which is also where a user-entered bound is cut. If that would change the bin of one of the
    sorted training `values`, it moves just above the higher representation. If both moves would change a bin, the
    cut is unchanged.
    """
    decimals = np.array([float(f"{cut:.{_SIGNIFICANT_DIGITS}g}") for cut in cuts.tolist()])
    with np.errstate(over="ignore"):
        separates = (decimals < cuts) != (decimals.astype(np.float32) < cuts)
    aligned = cuts.copy()
    for index in np.flatnonzero(separates):
        lower, higher = compute_representations(float(decimals[index]))
        if not lower < cuts[index] <= higher:
            continue
        for candidate in (lower, math.nextafter(higher, math.inf)):
            if values.searchsorted(candidate) == values.searchsorted(cuts[index]):
                aligned[index] = candidate
                break
    return np.unique(aligned)

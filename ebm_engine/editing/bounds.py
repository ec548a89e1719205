"""Conversion of user-entered bounds to cuts that put the float32 and float64 forms of a value in the same bin."""

import math

import numpy as np

#: The limit on the distance between a bound and its cut. It keeps the cut from crossing another multiple of 0.01.
_MAX_CUT_SHIFT = 0.005


def _round_to_float32(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def _shorten_float32(value: float) -> float:
    """Return the shortest decimal that has the same float32 representation as `value`."""
    return float(str(np.float32(_round_to_float32(value))))


def compute_representations(value: float) -> tuple[float, float]:
    """Return the float32 and float64 representations of `value`, in ascending order.

    Return `(value, value)` if `value` has more digits than float32 can hold, or if the two representations differ by
    `_MAX_CUT_SHIFT` or more.
    """
    rounded = _round_to_float32(value)
    if _shorten_float32(value) != value or not abs(rounded - value) < _MAX_CUT_SHIFT:
        return value, value
    return min(rounded, value), max(rounded, value)


def compute_cut(bound: float) -> float:
    """Convert `bound` to a cut: the lower of its values as a float32 and as a float64.

    This is the highest cut for which `bound` is in the bin above the cut at both precisions.
    """
    return compute_representations(bound)[0] + 0.0


def compute_upper_cut(low: float, high: float) -> float:
    """Compute the upper cut of the range `[low, high)`.

    The cut is raised if necessary, so that the range contains `low` as both float32 and float64.
    """
    lowest, highest = compute_representations(low)
    cut = compute_cut(high)
    return max(cut if cut > lowest else high, math.nextafter(highest, math.inf))


def recover_bound(cut: float) -> float:
    """Return the bound from which `compute_cut` produces `cut`, or `cut` itself if there is none.

    For example, the cut 38.29999923706055 gives the bound 38.3.
    """
    bound = _shorten_float32(cut)
    return bound if compute_cut(bound) == cut else cut

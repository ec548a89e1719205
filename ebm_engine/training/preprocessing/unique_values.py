"""Counting of a column's unique values, from which its cuts are computed."""

import numpy as np

from ebm_engine.jit import compile_cached
from ebm_engine.model import FloatArray, IndexArray

_MAX_COUNTING_DISTANCE = 4096


@compile_cached()
def _count_integers_in_narrow_range(numbers: FloatArray, values: FloatArray, counts: IndexArray) -> int:
    """Count the unique values of `numbers` without sorting, if all are integers in a narrow range.

    This is a fast path for columns such as ages or codes, and it ignores NaN. Write the sorted unique values to
    `values` and their counts to `counts`, and return the number of unique values. Return -1 for any other data.
    """
    lower_bound, n_distinct = np.nan, 0
    for number in numbers:
        if not np.isnan(number):
            lower_bound = number - _MAX_COUNTING_DISTANCE
            break
    if not (abs(lower_bound) < 2**40 and lower_bound == np.floor(lower_bound)):
        return -1
    histogram = np.zeros(2 * _MAX_COUNTING_DISTANCE, np.intp)
    for number in numbers:
        if lower_bound <= number < lower_bound + len(histogram) and number == np.floor(number):
            histogram[np.uint32(number - lower_bound)] += 1
        elif not np.isnan(number):
            return -1
    for index, count in enumerate(histogram):
        if count:
            values[n_distinct], counts[n_distinct] = lower_bound + index, count
            n_distinct += 1
    return n_distinct


@compile_cached()
def _count_sorted_values(sorted_numbers: FloatArray, values: FloatArray, counts: IndexArray) -> int:
    """Count the unique finite values of `sorted_numbers`.

    Write the values to `values` and their counts to `counts`, and return the number of unique values.
    """
    n_distinct, run_length, previous = 0, 0, np.nan
    for number in sorted_numbers:
        if np.isfinite(number):
            is_new = number != previous
            n_distinct, run_length, previous = n_distinct + is_new, run_length * (not is_new) + 1, number
            values[np.uint64(n_distinct - 1)], counts[np.uint64(n_distinct - 1)] = number, run_length
    return n_distinct


def count_unique_values(numbers: FloatArray) -> tuple[FloatArray, IndexArray]:
    """Return the sorted unique finite values of `numbers`, and their counts."""
    values, counts = np.empty(len(numbers)), np.empty(len(numbers), dtype=np.intp)
    n_distinct = _count_integers_in_narrow_range(numbers, values, counts)
    if n_distinct < 0:
        n_distinct = _count_sorted_values(np.sort(numbers), values, counts)
    return values[:n_distinct], counts[:n_distinct]

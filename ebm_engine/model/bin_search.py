"""Kernels that map numbers to bins. The results are valid bin indices even if the cuts are not sorted."""

import numpy as np

from ebm_engine.jit import compile_cached
from ebm_engine.model.types import FloatArray, IndexArray

_BLOCK_SIZE = 1024
_BUCKETS_PER_CUT = 32
# For fewer rows, the bucket kernel does not recover the 1-2 s that it takes to compile on first use.
_MIN_ROWS_FOR_BUCKETS = 20_000


@compile_cached()
def _bisect_cuts(values: FloatArray, cuts: FloatArray, bins: IndexArray) -> None:
    """Write the bin index of each of `values` to `bins`, using a binary search of `cuts`.

    The searches of one block advance in lockstep without branches, so that their memory loads overlap.
    """
    for start in range(0, len(values), _BLOCK_SIZE):
        block, block_bins = values[start : start + _BLOCK_SIZE], bins[start : start + _BLOCK_SIZE]
        block_bins[:] = 0
        remaining = len(cuts) + 1
        while remaining > 1:
            half = remaining // 2
            for row in range(len(block)):
                block_bins[row] += half * (cuts[np.uint32(block_bins[row] + half - 1)] <= block[row])
            remaining -= half
        for row in range(len(block)):
            block_bins[row] = 0 if np.isnan(block[row]) else block_bins[row] + 1


@compile_cached()
def _compute_bucket_indices(
    values: FloatArray, low: float, scale: float, last_bucket: int, buckets: IndexArray
) -> None:
    """Write the index of the equal-width bucket of each of `values` to `buckets`.

    The index is `(value - low) * scale`, clipped to the range from 1 to `last_bucket`. NaN has index 0.
    """
    for row in range(len(values)):
        bucket = (values[row] - low) * scale
        bucket = bucket if bucket > 1.0 else 1.0
        bucket = bucket if bucket < last_bucket else np.float64(last_bucket)
        buckets[row] = np.int32(0.0 if np.isnan(values[row]) else bucket)


@compile_cached()
def _compute_first_bins(cut_buckets: IndexArray, last_bucket: int, multiple_cuts_marker: int) -> IndexArray:
    """Return each bucket's lowest bin, or `multiple_cuts_marker` for a bucket with several cuts."""
    first_bins = np.zeros(last_bucket + 1, dtype=np.uint32)
    for bucket in cut_buckets:
        first_bins[bucket] += 1
    first_bins[0], lowest_bin = 0, 1
    for bucket in range(1, last_bucket + 1):
        n_cuts = first_bins[bucket]
        first_bins[bucket] = multiple_cuts_marker if n_cuts > 1 else lowest_bin
        lowest_bin += n_cuts
    return first_bins


@compile_cached()
def _resolve_bins(
    values: FloatArray, buckets: IndexArray, first_bins: IndexArray, upper_edges: FloatArray, bins: IndexArray
) -> None:
    """Write the bin index of each of `values` to `bins`, given the value's index in `buckets`.

    The result is the bucket's entry in `first_bins`, plus 1 if the value is at or above that bin's upper edge.
    """
    for row in range(len(values)):
        first_bin = np.uint64(first_bins[np.uint32(buckets[row])])
        bins[row] = first_bin + np.uint64(upper_edges[first_bin] <= values[row])


@compile_cached()
def _search_buckets(values: FloatArray, cuts: FloatArray, last_bucket: int, bins: IndexArray) -> None:
    """Write the bin index of each of `values` to `bins`, using a lookup table of equal-width buckets.

    One comparison determines the bin in a bucket with at most one cut. Only values in buckets with several cuts need
    a binary search.
    """
    multiple_cuts_marker = len(cuts) + 2
    # A few outlying cuts must not widen all the buckets.
    low, high = cuts[len(cuts) // 100], cuts[-1 - len(cuts) // 100]
    scale = last_bucket / (high - low) if high > low else 1.0
    buckets = np.empty(max(len(cuts), _BLOCK_SIZE), dtype=np.int32)
    _compute_bucket_indices(cuts, low, scale, last_bucket, buckets)
    first_bins, upper_edges = (
        _compute_first_bins(buckets[: len(cuts)], last_bucket, multiple_cuts_marker),
        np.full(multiple_cuts_marker + 1, np.nan),
    )
    for index in range(len(cuts)):
        upper_edges[index + 1] = cuts[index]
    unresolved_rows, unresolved_values = np.empty(_BLOCK_SIZE, dtype=np.uint32), np.empty(_BLOCK_SIZE)
    for start in range(0, len(values), _BLOCK_SIZE):
        block, block_bins = values[start : start + _BLOCK_SIZE], bins[start : start + _BLOCK_SIZE]
        _compute_bucket_indices(block, low, scale, last_bucket, buckets)
        _resolve_bins(block, buckets, first_bins, upper_edges, block_bins)
        max_bin, n_unresolved = np.int32(0), np.uint64(0)
        for row in range(len(block)):
            max_bin = max(max_bin, block_bins[row])
        for row in range(len(block) if max_bin == multiple_cuts_marker else 0):
            unresolved_rows[n_unresolved] = row
            n_unresolved += np.uint64(block_bins[row] == multiple_cuts_marker)
        for index in range(n_unresolved):
            unresolved_values[index] = block[unresolved_rows[index]]
        _bisect_cuts(unresolved_values[:n_unresolved], cuts, buckets[:n_unresolved])
        for index in range(n_unresolved):
            block_bins[unresolved_rows[index]] = buckets[index]


def bin_numbers(values: FloatArray, cuts: FloatArray, bins: IndexArray) -> None:
    """Write the bin index of each of `values` to `bins`.

    The index is 0 for NaN, and otherwise 1 plus the number of `cuts` that are less than or equal to the value.
    """
    if len(cuts) < 2 or len(values) < max(8 * len(cuts), _MIN_ROWS_FOR_BUCKETS):
        _bisect_cuts(values, cuts, bins)
    else:
        _search_buckets(values, cuts, min(_BUCKETS_PER_CUT * len(cuts), len(values) // 2), bins)

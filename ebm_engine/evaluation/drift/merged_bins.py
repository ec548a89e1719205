"""Merging of the bins of an axis into a few steps of similar weight."""

import numpy as np

from ebm_engine.model import REAL, Axis, CategoricalAxis, FloatArray, IndexArray


def merge_bins(axis: Axis, bin_weights: FloatArray, max_count: int) -> IndexArray:
    """Return the step index of each bin of `axis`, with at most `max_count` steps for the real bins.

    The missing bin is step 0 and the unseen bin is the last step. Adjacent numeric bins are merged into steps of
    similar `bin_weights`. Of too many categories, the heaviest are separate steps and the others share one.
    """
    weights = bin_weights[REAL]
    if isinstance(axis, CategoricalAxis):
        ranks = np.argsort(np.argsort(-weights, kind="stable"))
        steps = np.arange(len(weights)) if len(weights) <= max_count else np.minimum(ranks, max_count - 1)
    else:
        steps = _merge_adjacent_bins(weights, max_count)
    return np.concatenate([[0], steps + 1, [steps.max(initial=-1) + 2]]).astype(np.intp)


def _merge_adjacent_bins(weights: FloatArray, max_count: int) -> IndexArray:
    """Return a non-decreasing step index for each of `weights`. An empty bin joins the step before it."""
    occupied = np.flatnonzero(weights)
    if len(occupied) <= max_count:
        starts = occupied[1:]
    else:
        cumulative, start_list, start = np.cumsum(weights[occupied]), [], 0
        # Dividing the remaining weight anew for each step keeps a point mass from using up several steps.
        for remaining_count in range(max_count, 1, -1):
            used_weight = cumulative[start - 1] if start else 0.0
            step_end = used_weight + (cumulative[-1] - used_weight) / remaining_count
            start += int(np.abs(cumulative[start:] - step_end).argmin()) + 1
            if start == len(occupied):
                break
            start_list.append(start)
        starts = occupied[start_list]
    return np.searchsorted(starts, np.arange(len(weights)), side="right")

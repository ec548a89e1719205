"""Sorting and counting kernels for the unweighted AUC, which every preview recomputes."""

import numpy as np
from numpy.typing import NDArray

from ebm_engine.jit import compile_cached
from ebm_engine.model import BoolArray, FloatArray

_LOW_BITS_MASK = 2**16 - 1


@compile_cached()
def _partition_by_outcome(probabilities: FloatArray, is_positive: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return the probabilities of the positive rows and those of the negative rows, unsorted."""
    partitioned, positive_count = np.empty(len(probabilities)), 0
    for row_index in range(len(probabilities)):
        # Write the value to the next free index of both partitions, because a branch on the outcome would be
        # mispredicted. The copy in the wrong partition is overwritten later.
        partitioned[positive_count] = partitioned[len(probabilities) - 1 - row_index + positive_count] = (
            probabilities[row_index]
        )
        positive_count += is_positive[row_index]
    return partitioned[:positive_count], partitioned[positive_count:]


def _sort_probabilities_by_outcome(
    probabilities: FloatArray, is_positive: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return the probabilities of the positive rows and those of the negative rows, each in ascending order."""
    positives, negatives = _partition_by_outcome(probabilities, is_positive)
    positives.sort()
    negatives.sort()
    return positives, negatives


@compile_cached()
def _count_lower_values(values: FloatArray, others: FloatArray) -> FloatArray:
    """Count, for each element of `values`, the elements of `others` that are lower.

    An equal element counts as 0.5. Both arrays must be in ascending order.
    """
    counts = np.empty(len(values))
    lower_count = lower_or_equal_count = 0
    for index, value in enumerate(values):
        while lower_count < len(others) and others[lower_count] < value:
            lower_count += 1
        lower_or_equal_count = max(lower_or_equal_count, lower_count)
        while lower_or_equal_count < len(others) and others[lower_or_equal_count] <= value:
            lower_or_equal_count += 1
        counts[index] = (lower_count + lower_or_equal_count) / 2
    return counts


@compile_cached()
def _quantize_probability(probability: float) -> np.uint32:
    """Map `probability` monotonically to a 31-bit level, which leaves one bit for the outcome."""
    return np.uint32(np.int32((probability if probability < 1 else 1.0) * (2**31 - 1)))


@compile_cached()
def _build_sort_keys(probabilities: FloatArray, is_positive: BoolArray) -> NDArray[np.uint32]:
    """Build one key per row: the quantized probability in the high 31 bits, and a low bit of 1 for a negative row."""
    keys = np.empty(len(probabilities), np.uint32)
    for row_index in range(len(probabilities)):
        keys[row_index] = _quantize_probability(probabilities[row_index]) * 2 + (not is_positive[row_index])
    return keys


@compile_cached()
def _count_concordant_across_levels(
    keys: NDArray[np.uint32], probabilities: FloatArray
) -> tuple[int, BoolArray]:
    """Count the (positive, negative) row pairs in which the positive row has the higher quantized probability.

    `keys` must be the sorted result of `_build_sort_keys`, so that the positive rows come first within each
    quantization level. Return the count, and a mask over `probabilities` that includes every row whose level
    contains both outcomes.
    """
    concordant_count = negative_count = 0
    # Levels are hashed by their low bits. A collision only adds rows to `mask`, which does not change the result.
    is_mixed_level = np.zeros(_LOW_BITS_MASK + 1, np.bool_)
    for index, key in enumerate(keys):
        negative_count += key & 1
        concordant_count += negative_count * (1 - (key & 1))
        if index and key ^ keys[index - 1] == 1:
            is_mixed_level[key >> 1 & _LOW_BITS_MASK] = True
    mask = np.empty(len(probabilities), np.bool_)
    for row_index in range(len(probabilities)):
        mask[row_index] = is_mixed_level[_quantize_probability(probabilities[row_index]) & _LOW_BITS_MASK]
    return concordant_count, mask


@compile_cached()
def _count_concordant_within_levels(positives: FloatArray, negatives: FloatArray) -> float:
    """Count the (positive, negative) pairs with equal quantized probability in which the positive is higher.

    An exact tie counts as 0.5. `positives` and `negatives` must be in ascending order.
    """
    concordant_count, lower_level_count = _count_lower_values(positives, negatives).sum(), 0
    for probability in positives:
        while lower_level_count < len(negatives) and _quantize_probability(
            negatives[lower_level_count]
        ) < _quantize_probability(probability):
            lower_level_count += 1
        concordant_count -= lower_level_count
    return concordant_count


def compute_roc_auc(probabilities: FloatArray, is_positive: BoolArray) -> float:
    """Compute the exact area under the ROC curve of `probabilities` for the outcomes `is_positive`.

    The probabilities are quantized to 32-bit keys, which sort twice as fast as floats. Pairs of rows with the same
    quantized probability are then compared in full precision.
    """
    keys = _build_sort_keys(probabilities, is_positive)
    keys.sort()
    concordant_count, needs_full_precision = _count_concordant_across_levels(keys, probabilities)
    within_level_count = _count_concordant_within_levels(
        *_sort_probabilities_by_outcome(
            probabilities[needs_full_precision], is_positive[needs_full_precision]
        )
    )
    positive_count = np.count_nonzero(is_positive)
    return (concordant_count + within_level_count) / (positive_count * (len(probabilities) - positive_count))

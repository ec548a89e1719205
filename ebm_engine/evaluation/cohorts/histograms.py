"""Kernels that bin a column, and that sum per-row values by the bins of one or two columns."""

import numpy as np
from numpy.typing import NDArray

from ebm_engine.jit import compile_cached
from ebm_engine.model import FloatArray, IndexArray

type BinCodes = NDArray[np.uint8]

BIN_COUNT = 16
MISSING_BIN = BIN_COUNT - 1
#: The bin of rare categories and of unreadable numbers.
OTHER_BIN = BIN_COUNT - 2
#: The number of values per row. It is a constant so that the compiler vectorizes the inner loop.
VALUE_COUNT = 4
# A block of this many rows stays in the processor's cache while all column pairs read it.
_BLOCK_ROW_COUNT = 4096


@compile_cached()
def bin_numbers(values: FloatArray, cuts: FloatArray) -> BinCodes:
    """Return the number of `cuts` at or below each of `values`, or `MISSING_BIN` for NaN."""
    codes = np.empty(len(values), np.uint8)
    for start in range(0, len(values), _BLOCK_ROW_COUNT):
        block, block_codes = values[start : start + _BLOCK_ROW_COUNT], codes[start : start + _BLOCK_ROW_COUNT]
        for index in range(len(block)):
            block_codes[index] = MISSING_BIN * np.isnan(block[index])
        for cut in cuts:
            for index in range(len(block)):
                block_codes[index] += block[index] >= cut
    return codes


@compile_cached()
def sum_by_bin(codes: BinCodes, values: FloatArray) -> FloatArray:
    """Sum `values`, shape (n_rows, VALUE_COUNT), by `codes`. The result has shape (BIN_COUNT, VALUE_COUNT)."""
    sums = np.zeros((BIN_COUNT, VALUE_COUNT))
    for row_index in range(len(codes)):
        code = codes[row_index]
        for value_index in range(VALUE_COUNT):
            sums[code, value_index] += values[row_index, value_index]
    return sums


@compile_cached()
def sum_by_bin_pair(codes: BinCodes, column_pairs: IndexArray, values: FloatArray) -> FloatArray:
    """Sum `values` by the bins of each pair of columns.

    codes : uint8 (n_columns, n_rows), each below `BIN_COUNT`; not bounds-checked
    column_pairs : int (n_pairs, 2), indices into `codes`
    values : float64 (n_rows, VALUE_COUNT), C-contiguous

    The result has shape (n_pairs, BIN_COUNT, BIN_COUNT, VALUE_COUNT).
    """
    sums = np.zeros((len(column_pairs), BIN_COUNT * BIN_COUNT * VALUE_COUNT))
    for start in range(0, len(values), _BLOCK_ROW_COUNT):
        stop = start + _BLOCK_ROW_COUNT
        block = values[start:stop].ravel()
        for pair_index in range(len(column_pairs)):
            first_codes = codes[column_pairs[pair_index, 0]][start:stop]
            second_codes = codes[column_pairs[pair_index, 1]][start:stop]
            pair_sums = sums[pair_index]
            for index in range(len(first_codes)):
                cell = (np.intp(first_codes[index]) * BIN_COUNT + np.intp(second_codes[index])) * VALUE_COUNT
                source = index * VALUE_COUNT
                # Load all values before the first store, so that possible aliasing does not prevent vectorization.
                totals = (
                    pair_sums[cell] + block[source],
                    pair_sums[cell + 1] + block[source + 1],
                    pair_sums[cell + 2] + block[source + 2],
                    pair_sums[cell + 3] + block[source + 3],
                )
                pair_sums[cell], pair_sums[cell + 1], pair_sums[cell + 2], pair_sums[cell + 3] = totals
    return sums.reshape(len(column_pairs), BIN_COUNT, BIN_COUNT, VALUE_COUNT)

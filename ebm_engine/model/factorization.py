"""Fast factorization of Arrow strings with a few short labels, as in most categorical features.

Arrow's hashing would take a quarter of the scoring time. Here a label is compared as three 64-bit words.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ebm_engine.jit import compile_cached
from ebm_engine.model.types import BoolArray, IndexArray

_MIN_ROW_COUNT = 20_000
_MAX_LABEL_BYTES = 24
_MAX_LABEL_COUNT = 256
_SLOT_BITS = 12
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([2 ** (8 * length) - 1 for length in range(9)], dtype=np.uint64)


@compile_cached()
def _load_word(words: NDArray[np.uint64], offset: np.uint64) -> np.uint64:
    """Return the eight bytes at byte `offset` of the text buffer as a little-endian integer.

    If fewer than eight bytes remain, the high bytes of the result are zero.
    """
    clamped_offset = min(offset, np.uint64(len(words) - 1))
    return words[clamped_offset] >> (np.uint64(8) * (offset - clamped_offset) & np.uint64(63))


@compile_cached()
def _encode_rows(
    offsets: IndexArray,
    words: NDArray[np.uint64],
    is_valid: BoolArray,
    codes: IndexArray,
    first_rows: IndexArray,
) -> int:
    """Dictionary-encode an Arrow string array, and return the number of distinct labels.

    Write each row's label code to `codes`, and the index of each label's first row to `first_rows`. Return -1 if
    there are more than _MAX_LABEL_COUNT labels or a label exceeds _MAX_LABEL_BYTES.

    `words[i]` holds the eight bytes at offset `i` of the text buffer, as a little-endian integer.
    """
    slots = np.full(2**_SLOT_BITS, -1, dtype=np.int16)
    keys, n_labels = np.empty((_MAX_LABEL_COUNT, 4), dtype=np.uint64), 0
    for row in range(len(codes)):
        if not is_valid[row]:
            codes[row] = -1
            continue
        start, length = np.uint64(offsets[row]), np.uint64(offsets[row + 1] - offsets[row])
        if length > _MAX_LABEL_BYTES:
            return -1
        head_length = min(length, np.uint64(8))
        tail_offset, mask = length - head_length, _MASKS[head_length]
        head, tail = _load_word(words, start) & mask, _load_word(words, start + tail_offset) & mask
        middle = _load_word(words, start + (tail_offset >> np.uint64(1))) & mask
        hash_value = (head + middle * np.uint64(3) + tail * np.uint64(9) + length) * _HASH_MULTIPLIER
        slot = hash_value >> np.uint64(64 - _SLOT_BITS)
        while True:
            if slots[slot] < 0:
                if n_labels == _MAX_LABEL_COUNT:
                    return -1
                keys[n_labels, 0], keys[n_labels, 1] = head, middle
                keys[n_labels, 2], keys[n_labels, 3] = tail, length
                slots[slot], first_rows[n_labels] = n_labels, row
                n_labels += 1
            code = np.uint64(slots[slot])
            ends_differ = (keys[code, 0] ^ head) | (keys[code, 2] ^ tail)
            if not ends_differ | (keys[code, 1] ^ middle) | (keys[code, 3] ^ length):
                break
            slot = (slot + np.uint64(1)) % np.uint64(2**_SLOT_BITS)
        codes[row] = code
    return n_labels


def _factorize_with_arrow(texts: pa.LargeStringArray) -> tuple[IndexArray, np.ndarray]:
    encoded = texts.dictionary_encode()
    codes = encoded.indices.fill_null(-1) if texts.null_count else encoded.indices
    return codes.to_numpy().copy(), encoded.dictionary.to_numpy(zero_copy_only=False)


def factorize_strings(values: pd.arrays.ArrowStringArray) -> tuple[IndexArray, np.ndarray]:
    """Return the integer codes and the distinct labels of `values`, as `pandas.factorize` does."""
    texts = pa.chunked_array(pa.array(values)).cast(pa.large_string())
    texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    _, offset_buffer, text_buffer = texts.buffers()
    if len(texts) < _MIN_ROW_COUNT or text_buffer.size < 8:
        return _factorize_with_arrow(texts)
    offsets = np.frombuffer(offset_buffer, dtype=np.int64, count=len(texts) + 1, offset=8 * texts.offset)
    words = np.ndarray(
        text_buffer.size - 7, dtype="<u8", buffer=memoryview(text_buffer).toreadonly(), strides=(1,)
    )
    codes, first_rows = np.empty(len(texts), dtype=np.int32), np.empty(_MAX_LABEL_COUNT, dtype=np.intp)
    is_valid = ~values.isna() if texts.null_count else np.ones(len(texts), dtype=bool)
    n_labels = _encode_rows(offsets, words, is_valid, codes, first_rows)
    if n_labels < 0:
        return _factorize_with_arrow(texts)
    return codes, np.array([texts[row].as_py() for row in first_rows[:n_labels].tolist()], dtype=object)

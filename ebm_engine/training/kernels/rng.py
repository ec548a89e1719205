"""SplitMix64 random numbers. The state is each group's `loop_state.seed`, so threads share no generator."""

import numpy as np

from ebm_engine.training.kernels.compilation import compile_kernel
from ebm_engine.training.kernels.simd import LANES, Vector, fill_vector, replace_lane
from ebm_engine.training.kernels.state import Record


@compile_kernel
def draw_integer(loop_state: Record, limit: int) -> int:
    """Draw an integer in [0, `limit`), and advance `loop_state.seed`."""
    loop_state.seed += np.uint64(0x9E3779B97F4A7C15)
    bits = loop_state.seed
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits >> np.uint64(33)) * limit >> 31)


@compile_kernel
def draw_integer_vector(loop_state: Record, limit: int) -> Vector:
    """Draw an independent integer in [0, `limit`) for each lane; `limit` is at most 2**24."""
    numbers = fill_vector(0.0)
    for lane in range(LANES):
        numbers = replace_lane(numbers, lane, draw_integer(loop_state, limit))
    return numbers

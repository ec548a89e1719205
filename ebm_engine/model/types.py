"""Type aliases that every layer shares."""

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool_]

type ClassLabel = str | int | float | bool
type TermKey = tuple[str, ...]

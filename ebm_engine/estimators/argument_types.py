"""Type aliases for the arguments of the estimators."""

from collections.abc import Iterable, Mapping

import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix
from sklearn.base import BaseEstimator

#: A table of feature values: named columns, rows, or a matrix.
type TableLike = pd.DataFrame | Mapping[str, ArrayLike] | Iterable[object] | ArrayLike | sparray | spmatrix
#: Initial scores on the link scale, the name of their column in `X`, or a fitted model that computes them.
type InitScore = ArrayLike | str | BaseEstimator
#: One term or feature by name or index, several of them, or a boolean mask.
type Selector = int | str | Iterable[int | str | bool]

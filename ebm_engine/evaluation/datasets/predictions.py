"""A model's predictions for a dataset, with memoized derived values."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.model import BoolArray, FloatArray, IndexArray, Model
from ebm_engine.model.target import Target

#: A subset of a dataset's rows, as a mask or as indices. None selects all rows.
type RowSubset = BoolArray | IndexArray | None
type Task = Literal["binary", "multiclass", "regression", "scores"]


def infer_task(model: Model) -> Task:
    """Return the task of `model`. It is "scores" for a single class or a custom link, which have no metrics."""
    if not model.link_function.is_invertible or len(model.classes or ()) == 1:
        return "scores"
    return "regression" if model.classes is None else "binary" if model.n_outputs == 1 else "multiclass"


def get_class_index(model: Model, name: str | None) -> int:
    """Return the index of the class `name` in the classes of `model`.

    If `name` is None, return the index of the last class, or 0 for a regressor.
    """
    classes = model.class_names
    return classes.index(name) if name is not None else max(len(classes) - 1, 0)


class Predictions(Struct, frozen=True, eq=False, dict=True):
    """The scores of one model version for some rows; the input of metrics, impact and figures."""

    model: Model
    #: (n_rows, n_outputs) on the link scale, including the offsets of `target`.
    scores: FloatArray
    target: Target | None = None
    #: The index of the positive class.
    positive_index: int = 0
    threshold: float | None = None
    #: The indices of these rows in the dataset; None if they are all of its rows.
    row_indices: IndexArray | None = None

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def outcomes(self) -> FloatArray | None:
        return self.target.outcomes if self.target is not None and self.target.has_outcomes else None

    @cached_property
    def weights(self) -> FloatArray:
        """The sample weight of each row; 1 if the rows have none."""
        return np.ones(len(self)) if self.target is None else self.target.weights

    @cached_property
    def is_weighted(self) -> bool:
        """Whether any weight differs from 1."""
        return bool((self.weights != 1).any())

    @property
    def offsets(self) -> FloatArray | None:
        return None if self.target is None else self.target.offsets

    @cached_property
    def exposures(self) -> FloatArray | None:
        """The exposure of each row; None unless the link is the logarithm and the rows have offsets."""
        if self.offsets is None or not self.model.link_function.is_log:
            return None
        return np.exp(self.offsets[:, 0])

    @property
    def has_invalid_offset(self) -> BoolArray | None:
        """A mask of the rows that have no prediction because their exposure or offset is invalid, or None."""
        return None if self.target is None else self.target.has_invalid_offset

    @cached_property
    def reported_prediction(self) -> FloatArray:
        """`prediction`, with NaN in the rows of `has_invalid_offset`."""
        is_invalid = self.has_invalid_offset
        return self.prediction if is_invalid is None else np.where(is_invalid, np.nan, self.prediction)

    @property
    def groups(self) -> IndexArray | None:
        return None if self.target is None else self.target.groups

    @property
    def task(self) -> Task:
        return infer_task(self.model)

    @cached_property
    def responses(self) -> FloatArray:
        """`scores` on the outcome's scale, with the same shape. A custom link leaves them as they are."""
        link = self.model.link_function
        # Use Fortran order, because NumPy sums slowly along a short last axis.
        return link.compute_responses(np.asfortranarray(self.scores)) if link.is_invertible else self.scores

    @cached_property
    def prediction(self) -> FloatArray:
        """One number per row: the positive class's probability, or the predicted outcome."""
        if self.task == "multiclass":
            return np.ascontiguousarray(self.responses[:, self.positive_index])
        return (
            1 - self.responses[:, 0]
            if self.task == "binary" and not self.positive_index
            else self.responses[:, 0]
        )

    @cached_property
    def observed(self) -> FloatArray:
        """The target of `prediction`: the outcome, or 1 for the positive class and 0 for others; NaN if unknown."""
        if self.outcomes is None or self.task == "scores":
            return np.full(len(self), np.nan)
        if self.task == "regression" or (self.task == "binary" and self.positive_index):
            return self.outcomes
        return np.where(np.isnan(self.outcomes), np.nan, self.outcomes == self.positive_index)

    @cached_property
    def _rows_with_outcome(self) -> Predictions | None:
        if self.target is None or self.task == "scores":
            indices: IndexArray = np.empty(0, dtype=np.intp)
        else:
            indices = self.target.find_labelled_indices()
        return self.take_rows(indices) if len(indices) < len(self) else None

    @property
    def labelled(self) -> Predictions:
        """The rows that have an outcome, which may be none."""
        return self if self._rows_with_outcome is None else self._rows_with_outcome

    def take_rows(self, rows: RowSubset) -> Predictions:
        """Return the predictions for the subset `rows`."""
        if rows is None:
            return self
        indices = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
        target = None if self.target is None else self.target.take_rows(indices)
        scores = self.scores.take(indices, axis=0)
        return replace(self, scores=scores, target=target, row_indices=self.get_dataset_indices(indices))

    def get_dataset_indices(self, indices: IndexArray) -> IndexArray:
        """Convert `indices`, which refer to the rows of this object, to row indices of the full dataset."""
        return indices if self.row_indices is None else self.row_indices[indices]

    def select_positive_class(self, name: str) -> Predictions:
        """Return the same predictions with `name` as the positive class."""
        positive_index, cache = get_class_index(self.model, name), vars(self)
        if positive_index == self.positive_index:
            return self
        # Cache the latest result, and with it its memoized metrics.
        other = cache.get("other_class")
        if other is None or other.positive_index != positive_index:
            other = cache["other_class"] = replace(self, positive_index=positive_index)
        return other


def memoize_on_instance[Result](function: Callable[[Predictions], Result]) -> Callable[[Predictions], Result]:
    """Cache the result of `function` on its `Predictions` argument. Callers must not mutate the result."""

    @wraps(function)
    def get_or_compute(predictions: Predictions) -> Result:
        cache, key = vars(predictions), f"{function.__module__}.{function.__name__}"
        if key not in cache:
            cache[key] = function(predictions)
        return cache[key]

    return get_or_compute

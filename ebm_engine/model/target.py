"""The encoded target of a set of rows, shared by training and evaluation."""

from typing import Self

import numpy as np
from msgspec import Struct

from ebm_engine.model.types import BoolArray, FloatArray, IndexArray


class Target(Struct, frozen=True, eq=False):
    """Outcomes, sample weights, offsets and groups, with one entry per row."""

    #: Numbers or, for a classifier, class indices; NaN in an unlabelled row.
    outcomes: FloatArray
    weights: FloatArray
    #: (n_rows, n_outputs), added to the model's scores on the link scale.
    offsets: FloatArray | None = None
    #: A non-negative code per row. Rows with the same code, such as those of one patient, are not independent.
    groups: IndexArray | None = None
    #: False if the table has no outcome column, in which case `outcomes` is all NaN.
    has_outcomes: bool = True
    #: True for a row whose exposure or offset is invalid; None if there is no such row. The row has the offset 0 and
    #: the weight 0, and its prediction must not be displayed or written.
    has_invalid_offset: BoolArray | None = None

    @classmethod
    def from_outcomes(cls, outcomes: FloatArray) -> Self:
        """Build a target with unit weights and no offsets."""
        return cls(outcomes, np.ones(len(outcomes)))

    @classmethod
    def from_row_count(cls, row_count: int) -> Self:
        """Build the target of a table without an outcome column, with unit weights."""
        return cls(np.full(row_count, np.nan), np.ones(row_count), has_outcomes=False)

    def __len__(self) -> int:
        return len(self.outcomes)

    def take_rows(self, indices: IndexArray | slice) -> Target:
        """Return the target of the rows at `indices`."""
        offsets = None if self.offsets is None else self.offsets[indices]
        groups = None if self.groups is None else self.groups[indices]
        is_invalid = None if self.has_invalid_offset is None else self.has_invalid_offset[indices]
        return Target(
            self.outcomes[indices], self.weights[indices], offsets, groups, self.has_outcomes, is_invalid
        )

    def find_labelled_indices(self) -> IndexArray:
        """Return the indices of the rows that have an outcome."""
        return np.flatnonzero(~np.isnan(self.outcomes))


def compute_effective_count(weights: FloatArray) -> float:
    """Return Kish's effective sample size: the number of unweighted rows whose mean has the same variance."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def map_class_codes(codes: IndexArray, class_indices: list[float]) -> FloatArray:
    """Return `class_indices[code]` for each of `codes`, and NaN for the missing-value code -1."""
    return np.array([*class_indices, np.nan])[codes]

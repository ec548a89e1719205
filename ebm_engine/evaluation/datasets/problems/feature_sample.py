"""The inputs of the detectors: one feature's values in a sample of a dataset's rows, and its training distribution."""

from functools import cached_property

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.problems.problem import Remedy
from ebm_engine.evaluation.datasets.problems.training_distribution import (
    NumberDistribution,
    compute_bin_weights,
)
from ebm_engine.model import Axis, ContinuousAxis, FloatArray, IndexArray, NumberColumn, Term
from ebm_engine.parsing.column_mapping import ColumnMapping, read_mapped_numbers
from ebm_engine.parsing.mismatches import Mismatch

_SAMPLE_SIZE = 10_000


class DatasetSample:
    """A seeded random sample of the rows of `dataset`, in their order; all rows of a small one."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        size = min(len(dataset), _SAMPLE_SIZE)
        self.row_indices: IndexArray = np.sort(
            np.random.default_rng(0).choice(len(dataset), size, replace=False)
        )
        self.rows = dataset.rows.take_rows(self.row_indices)
        self._values_by_column: dict[str, pd.Series] = {}

    def get_values(self, column: str) -> pd.Series:
        """Return the sampled values of the table's `column`, unparsed."""
        if column not in self._values_by_column:
            self._values_by_column[column] = self.dataset.frame[column].iloc[self.row_indices]
        return self._values_by_column[column]

    def extrapolate_count(self, count: int) -> int:
        """Convert a `count` of sampled rows to the expected count in the whole table."""
        return round(count * len(self.dataset) / len(self.rows))


class FeatureSample:
    """One feature of a `DatasetSample`. `term` is its lowest-order term, and `axis` its axis in that term."""

    def __init__(self, sample: DatasetSample, term: Term, axis: Axis) -> None:
        self.sample, self.dataset, self.axis, self.name = sample, sample.dataset, axis, axis.feature
        self.feature = self.dataset.model.get_feature(self.name)
        #: The name of the table's column; "" if it has none.
        self.column = self.dataset.binding.columns.get(self.name) or ""
        self.mapping = self.dataset.binding.get_mapping(self.name)
        self.bin_weights = compute_bin_weights(term, axis)

    @cached_property
    def distribution(self) -> NumberDistribution | None:
        """The training distribution; None for a categorical feature, or a model without weights."""
        if self.bin_weights is None or not isinstance(self.axis, ContinuousAxis):
            return None
        return NumberDistribution.from_weights(self.feature, self.axis, self.bin_weights)

    @cached_property
    def source_numbers(self) -> FloatArray:
        """The numbers of a continuous feature in all rows, in the table's unit. NaN where the mapping replaces one."""
        column = self.dataset.rows.columns[self.name]
        if self.mapping.converts_unit or self.mapping.values:
            mapping = ColumnMapping(
                missing_codes=tuple(self.mapping.replacements), reads_limits=self.mapping.reads_limits
            )
            column = read_mapped_numbers(
                self.dataset.frame[self.column], mapping, self.dataset.number_formats[self.name]
            )
        assert isinstance(column, NumberColumn)
        return column.values

    def find_mismatch(self, kind: str) -> Mismatch | None:
        return next(
            (item for item in self.dataset.report if (item.feature, item.kind) == (self.name, kind)), None
        )

    def build_remedies(self, **changes: object) -> tuple[Remedy]:
        """Build the remedy that sets the fields `changes` in the feature's current mapping."""
        return (Remedy(self.name, self.column, replace(self.mapping, **changes)),)

"""A term's axes, and the mapping from values to bins.

Every axis has the missing bin first, then the real bins, then the bin for unseen values.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from ebm_engine.model.bin_search import bin_numbers
from ebm_engine.model.columns import Column, LabelColumn, NumberColumn, convert_legacy_label
from ebm_engine.model.types import FloatArray, IndexArray

MISSING = 0
REAL = slice(1, -1)
UNSEEN = -1


class ContinuousAxis(Struct, frozen=True, dict=True, tag="continuous"):
    """The axis of a continuous feature, defined by increasing float64 `cuts`.

    Each real bin is the interval `[cut, next cut)`. The first and last real bins are unbounded.
    """

    feature: str
    cuts: FloatArray

    @property
    def size(self) -> int:
        return len(self.cuts) + 3

    def bin_column(self, column: Column, out: IndexArray | None = None) -> IndexArray:
        """Return the bin index of each row of `column`, written to `out` if given."""
        assert isinstance(column, NumberColumn)
        bins = np.empty(len(column), dtype=np.int32) if out is None else out
        assert len(bins) == len(column)
        bin_numbers(column.values, self.cuts, bins)
        if column.unreadable is not None:
            bins[column.unreadable] = self.size - 1
        return bins

    def find_bin(self, value: float | str) -> int:
        """Return the index of the bin that contains `value`."""
        return int(self.bin_column(NumberColumn(np.array([float(value)])))[0])

    def compute_edges(self, bounds: tuple[float, float] | None) -> FloatArray:
        """Return finite edges for the real bins: a lower edge, the cuts and an upper edge.

        Each outer edge is taken from `bounds` if that bound is finite and outside the cuts. Otherwise it is a small
        margin beyond the outermost cut.
        """
        low, high = bounds or (np.nan, np.nan)
        if not len(self.cuts):
            centre = low if np.isfinite(low) else 0.0
            half_width = max(0.5, 4 * np.spacing(abs(centre)))
            return np.array(
                [low, high] if -np.inf < low < high < np.inf else [centre - half_width, centre + half_width]
            )
        first, last = self.cuts[0], self.cuts[-1]
        margin = (last - first) / 20 or abs(first) / 20 or 0.5
        low = low if -np.inf < low < first else first - margin
        high = high if last < high < np.inf else last + margin
        return np.concatenate([[low], self.cuts, [high]])

    @cached_property
    def _identity(self) -> tuple[str, bytes]:
        return self.feature, self.cuts.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ContinuousAxis) and self._identity == other._identity

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._identity)


class CategoricalAxis(Struct, frozen=True, dict=True, cache_hash=True, tag="categorical"):
    """The axis of a categorical feature.

    Each element of `slots` is one real bin, given as a tuple of the labels that share the bin's score.
    """

    feature: str
    slots: tuple[tuple[str, ...], ...]

    @classmethod
    def from_labels(cls, feature: str, labels: Sequence[str]) -> CategoricalAxis:
        """Build an axis with one slot for each of `labels`."""
        return cls(feature, tuple((label,) for label in labels))

    @property
    def size(self) -> int:
        return len(self.slots) + 2

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The display name of each real bin."""
        return tuple(", ".join(slot) for slot in self.slots)

    @cached_property
    def bin_by_label(self) -> dict[str, int]:
        return {label: index for index, slot in enumerate(self.slots, 1) for label in slot}

    @cached_property
    def aliases(self) -> dict[str, str]:
        """A map from canonical labels ("1") to the legacy labels ("True", "1.0") that this axis stores.

        A canonical label that is itself on the axis is omitted.
        """
        spellings = {convert_legacy_label(label): label for label in reversed(self.bin_by_label)}
        return {new: old for new, old in spellings.items() if new not in self.bin_by_label}

    def bin_column(self, column: Column, out: IndexArray | None = None) -> IndexArray:
        """Return the bin index of each row of `column`, written to `out` if given."""
        assert isinstance(column, LabelColumn)
        bins = [self.find_bin(label) for label in column.labels]
        return np.array([*bins, MISSING], dtype=np.int32).take(column.codes, out=out, mode="wrap")

    def find_bin(self, value: float | str) -> int:
        """Return the index of the bin for the label `value`, which is the unseen bin for an unknown label."""
        label = str(value)
        return self.bin_by_label.get(label) or self.bin_by_label.get(
            self.aliases.get(label, label), self.size - 1
        )


type Axis = ContinuousAxis | CategoricalAxis

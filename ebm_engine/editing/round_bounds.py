"""Round numbers that stand for the cuts in dragged and suggested selections.

A cut lies between two training values, such as 66.5 for ages in years. Moving a bound from there to 67 would split a
bin and leave a narrow step with the old score. A region therefore keeps its cuts, and records the round numbers as
`Region.rounded_bounds`.
"""

from collections.abc import Iterator
from itertools import count, pairwise

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing.bounds import compute_cut, recover_bound
from ebm_engine.editing.edits import Edit
from ebm_engine.editing.selection import Region
from ebm_engine.formatting import round_up, shorten_numbers
from ebm_engine.model import ContinuousAxis, Feature, FloatArray, Model, NumberColumn, Rows

_MAX_RECORDED_DECIMALS = 4
# For a feature without a fixed number of decimals, the limit on the distance from a cut to its round number, as a
# fraction of the width of the bin above the cut. Without a dataset, nothing confirms that the interval holds no case.
_MAX_SHIFT_WITH_DATA, _MAX_SHIFT_WITHOUT_DATA = 0.1, 0.01


def _are_integers(values: FloatArray) -> bool:
    """Return whether all `values` are integers, up to float32 rounding."""
    return bool((abs(values - values.round()) <= np.minimum(2e-7 * abs(values), 1e-3)).all())


def _infer_decimals(feature: Feature, cuts: FloatArray, values: FloatArray) -> int | None:
    """Infer the number of decimals with which `feature` is recorded, or return None if it has no fixed number.

    The evidence is the datasets' `values`, the training bounds, and `cuts`, which are midpoints of training values.
    """
    known_values = np.append(values, feature.bounds or ())
    for decimals in range(_MAX_RECORDED_DECIMALS + 1 if len(known_values) else 0):
        scale = 10.0**decimals
        if (
            _are_integers(2 * scale * cuts)
            and _are_integers(scale * known_values)
            and (feature.n_unique or 0) <= round(np.ptp(known_values) * scale) + 1
        ):
            return decimals
    return None


class _FeatureRounder:
    def __init__(self, feature: Feature, cuts: FloatArray, values: FloatArray) -> None:
        self._values = np.unique(values[np.isfinite(values)])
        self._edges = ContinuousAxis(feature.name, cuts).compute_edges(feature.bounds)
        self._decimals = _infer_decimals(feature, cuts, self._values)

    def _iterate_candidates(self, bound: float) -> Iterator[float]:
        """Yield numbers that are at least `bound`, with increasingly many digits. The last one is `bound`."""
        if self._decimals is not None:
            yield round_up(bound, self._decimals)
        index = int(self._edges.searchsorted(bound, side="right").clip(1, len(self._edges) - 1))
        shift_fraction = _MAX_SHIFT_WITH_DATA if len(self._values) else _MAX_SHIFT_WITHOUT_DATA
        max_shift = shift_fraction * (self._edges[index] - self._edges[index - 1])
        for decimals in count(-len(f"{abs(bound):.0f}")):
            candidate = round_up(bound, decimals)
            if candidate - bound <= max_shift:
                yield candidate
            if candidate == bound:
                return

    def round_cut(self, cut: float) -> float:
        """Return the first candidate that, as a typed bound, has as many values below it as `cut`."""
        index = self._values.searchsorted(cut)
        candidates = self._iterate_candidates(recover_bound(cut))
        return next(
            (item for item in candidates if self._values.searchsorted(compute_cut(item)) == index), cut
        )


class BoundRounder:
    """Finds round numbers that select the same rows as the cuts of the unedited `model` in all `row_sets`.

    If a feature is recorded with a fixed number of decimals, the round number is the first recordable value in the
    bin above the cut, so it is equivalent for every recordable value. Otherwise it is slightly above the cut.
    """

    def __init__(self, model: Model, *row_sets: Rows) -> None:
        self._model, self._row_sets = model, row_sets
        self._rounders: dict[str, _FeatureRounder] = {}

    def _get_rounder(self, name: str) -> _FeatureRounder:
        if name not in self._rounders:
            axes = [term.get_axis(name) for term in self._model.get_feature_terms(name)]
            cuts = [axis.cuts for axis in axes if isinstance(axis, ContinuousAxis)]
            columns = [rows.columns.get(name) for rows in self._row_sets]
            values = [column.values for column in columns if isinstance(column, NumberColumn)]
            self._rounders[name] = _FeatureRounder(
                self._model.get_feature(name),
                np.unique(np.concatenate([[], *cuts])),
                np.concatenate([[], *values]),
            )
        return self._rounders[name]

    def round_axis_cuts(self, axis: ContinuousAxis) -> dict[float, float]:
        """Return a distinct round number for each cut of `axis`, keyed by the cut."""
        cuts, rounder = axis.cuts.tolist(), self._get_rounder(axis.feature)
        # A round number that reaches the next cut would describe an empty or reversed bin.
        values = [
            rounded if (rounded := rounder.round_cut(cut)) < next_cut else recover_bound(cut)
            for cut, next_cut in pairwise([*cuts, np.inf])
        ]
        return dict(zip(cuts, shorten_numbers(values), strict=True))

    def round_region(self, region: Region) -> Region:
        """Return `region`, whose bounds must be cuts, with `rounded_bounds` set.

        A region whose two bounds would get the same round number is returned unchanged.
        """
        pairs = [(bound, self._get_rounder(region.feature).round_cut(bound)) for bound in region.bounds]
        if len({rounded for _, rounded in pairs}) < len(pairs):
            return region
        return replace(region, rounded_bounds=tuple(pair for pair in pairs if pair[0] != pair[1]))

    def round_edit(self, edit: Edit) -> Edit:
        """Return `edit` with `round_region` applied to each of its regions."""
        match getattr(edit, "where", None):
            case Region() as region:
                return replace(edit, where=self.round_region(region))
            case tuple() as regions:
                return replace(edit, where=tuple(map(self.round_region, regions)))
        return edit

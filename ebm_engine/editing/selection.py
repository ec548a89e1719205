"""Selections in the features' units, and their conversion to bin masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import force_setattr, replace

from ebm_engine.editing.bounds import compute_cut, compute_upper_cut, recover_bound
from ebm_engine.errors import InputError
from ebm_engine.formatting import format_exact_number, format_list, shorten_numbers
from ebm_engine.model import (
    MISSING,
    REAL,
    UNSEEN,
    Axis,
    BoolArray,
    CategoricalAxis,
    ContinuousAxis,
    IndexArray,
    Model,
    Term,
)
from ebm_engine.model.columns import format_label
from ebm_engine.model.labels import get_labels, list_codes
from ebm_engine.model.rebinning import merge_axes, refine_term


class Region(Struct, frozen=True, omit_defaults=True):
    """A selection of one feature's values: a range or categories, and optionally missing and unseen values.

    Without bounds or categories it selects every known value, unless `values` is False.

    Parameters
    ----------
    feature : str
        The name of the feature.
    low, high : float, optional
        The range ``[low, high)`` of a continuous feature; None is an open end. A bound applies equally to the
        float32 and the float64 representation of its value.
    categories : tuple of str, optional
        The labels of a categorical feature.
    values : bool, default=True
        Whether to select known values. If False, only `missing` and `unseen` apply.
    missing, unseen : bool, default=False
        Whether to select the missing bin and the unseen bin.
    exact_bounds : tuple of float, default=()
        The bounds that are existing cuts of a model, and are therefore not adjusted for float32.
    rounded_bounds : tuple of (float, float), default=()
        Pairs of a bound and the round number that is displayed for it, because it selects the same cases.
    """

    feature: str
    low: float | None = None
    high: float | None = None
    categories: tuple[str, ...] | None = None
    values: bool = True
    missing: bool = False
    unseen: bool = False
    exact_bounds: tuple[float, ...] = ()
    rounded_bounds: tuple[tuple[float, float], ...] = ()

    def __post_init__(self) -> None:
        # Normalize labels as the values of X are: 1, 1.0 and True all become "1".
        if np.iterable(self.categories) and not isinstance(self.categories, str):
            force_setattr(self, "categories", tuple(map(format_label, self.categories)))

    @property
    def bounds(self) -> list[float]:
        return [bound for bound in (self.low, self.high) if bound is not None] if self.values else []

    def compute_cuts(self) -> tuple[float, float]:
        """Compute the cuts at `low` and `high`; an open end is infinite."""
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        return (
            low if low in self.exact_bounds else compute_cut(low),
            high if high in self.exact_bounds else compute_upper_cut(low, high),
        )


def build_bin_range(axis: ContinuousAxis, first_bin: int, last_bin: int) -> Region:
    """Build the region that selects the bins of `axis` from `first_bin` to `last_bin` inclusive.

    Neither index may be the missing or the unseen bin. The region's bounds are existing cuts of `axis`, so selecting
    it inserts no cut.
    """
    edges = [None, *axis.cuts.tolist(), None]
    region = Region(axis.feature, edges[first_bin - 1], edges[last_bin])
    return replace(
        region, exact_bounds=tuple(bound for bound in region.bounds if compute_cut(bound) not in edges)
    )


def format_bound(bound: float) -> str:
    """Format `bound` as the user entered it. A cut from `compute_cut` is first converted back to its bound."""
    return format_exact_number(recover_bound(bound))


def _format_region_bounds(region: Region) -> list[str]:
    """Format `region.bounds`, using `region.rounded_bounds` where given and shortening any other long number."""
    rounded_bounds = dict(region.rounded_bounds)
    values = shorten_numbers([recover_bound(bound) for bound in region.bounds])
    return [
        format_exact_number(rounded_bounds.get(bound, value))
        for bound, value in zip(region.bounds, values, strict=True)
    ]


def _list_selected_names(model: Model, region: Region) -> list[str]:
    """List the display names of the categories or coded numbers that `region` selects."""
    labels = get_labels(model, region.feature)
    if region.values and region.categories is not None:
        return [labels.get(category, category) for category in region.categories]
    if not (labels and region.bounds):
        return []
    low, high = region.compute_cuts()
    codes = list_codes(model.get_feature(region.feature))
    return [labels[format_label(code)] for code in codes if low <= code < high]


def describe_region(model: Model, region: Region) -> str:
    parts, bound_texts = [], _format_region_bounds(region)
    if names := _list_selected_names(model, region):
        parts.append(f"is {format_list(names)}")
    elif region.values and region.low is not None:
        upper = "up" if region.high is None else f"to under {bound_texts[-1]}"
        parts.append(f"from {bound_texts[0]} {upper}")
    elif region.values:
        parts.append("known" if region.high is None else f"under {bound_texts[-1]}")
    parts += ["missing"] * region.missing + ["unseen"] * region.unseen
    return f"{model.format_term_title([region.feature])} {' or '.join(parts)}"


def insert_region_cuts(axis: Axis, region: Region) -> Axis:
    """Return `axis` with a cut at each bound of `region`."""
    if not region.bounds:
        return axis
    if not isinstance(axis, ContinuousAxis):
        raise InputError(f"'{axis.feature}' has categories, so it cannot be selected by a range.")
    if not np.isfinite(region.bounds).all():
        raise InputError(
            f"Each bound must be a finite number, or empty for an open end; got {region.bounds}."
        )
    if len(region.bounds) == 2 and region.bounds[0] >= region.bounds[1]:
        raise InputError(
            f"The lower bound must be below the upper bound, got {region.low} and {region.high}."
        )
    cuts = np.array(region.compute_cuts(), dtype=np.float64) + 0.0
    return merge_axes([axis, ContinuousAxis(axis.feature, cuts[np.isfinite(cuts)])])


def build_bin_mask(axis: Axis, region: Region) -> BoolArray:
    """Build the mask of the bins in `region`. `axis` must come from `insert_region_cuts`."""
    mask = np.zeros(axis.size, dtype=bool)
    mask[MISSING], mask[UNSEEN] = region.missing, region.unseen
    if region.values and region.categories is not None:
        if not isinstance(axis, CategoricalAxis):
            raise InputError(f"'{axis.feature}' is a number, so it is selected by a range.")
        if unknown_labels := [label for label in region.categories if axis.find_bin(label) == axis.size - 1]:
            raise InputError(f"'{axis.feature}' has no category {format_list(unknown_labels)}.")
        mask[[axis.find_bin(label) for label in region.categories]] = True
    elif region.values and isinstance(axis, ContinuousAxis):
        low, high = region.compute_cuts()
        starts = np.concatenate([[-np.inf], axis.cuts])
        mask[REAL] = (starts >= low) & (starts < high)
    else:
        mask[REAL] = region.values
    return mask


def select_bins(model: Model, term: Term, where: tuple[Region, ...]) -> tuple[Term, list[BoolArray]]:
    """Convert the regions in `where` to bin masks for `term`, and return `(refined_term, masks)`.

    `refined_term` is `term` with cuts inserted at the bounds of the regions. `masks` has one mask per axis of
    `refined_term`. The mask of an axis without a region is all True.
    """
    regions = {region.feature: region for region in where}
    if unknown_features := [name for name in regions if name not in term.features]:
        raise InputError(f"The term '{term.name}' does not read {format_list(unknown_features)}.")
    if len(regions) < len(where):
        raise InputError(
            f"where must have at most one Region per feature, got {[region.feature for region in where]}."
        )
    axes = tuple(
        insert_region_cuts(axis, regions.get(axis.feature, Region(axis.feature))) for axis in term.axes
    )
    masks = [
        build_bin_mask(axis, regions[axis.feature])
        if axis.feature in regions
        else np.ones(axis.size, dtype=bool)
        for axis in axes
    ]
    return refine_term(model, term, axes), masks


def align_representations(model: Model, term: Term, where: tuple[Region, ...]) -> Term:
    """Return `term` with equal scores for the float32 and float64 representations of each bound in `where`.

    The scores of the float64 representation are used. `term` changes only if one of its cuts separates the two
    representations, where an edit would otherwise leave a narrow spike.
    """
    for region in where:
        axis = term.get_axis(region.feature)
        for bound in region.bounds:
            cut = bound if bound in region.exact_bounds else compute_cut(bound)
            if cut in region.compute_cuts() and axis.find_bin(cut) != axis.find_bin(bound):
                axis = insert_region_cuts(axis, region)
                term = refine_term(
                    model,
                    term,
                    tuple(
                        axis if term_axis.feature == axis.feature else term_axis for term_axis in term.axes
                    ),
                )
                scores = term.scores.copy()
                by_bin = np.moveaxis(scores, term.features.index(axis.feature), 0)
                by_bin[axis.find_bin(cut) : axis.find_bin(bound)] = by_bin[axis.find_bin(bound)]
                term = replace(term, scores=scores)
    return term


def build_cell_mask(masks: list[BoolArray]) -> BoolArray:
    """Build the mask of the cells whose bin is selected on every axis."""
    cells = np.zeros([len(mask) for mask in masks], dtype=bool)
    cells[np.ix_(*masks)] = True
    return cells


def build_region(axis: Axis, bins: Sequence[int] | IndexArray) -> Region:
    """Build the region that selects `bins` of `axis`.

    On a continuous axis, the region is one range, so it also selects the bins between the lowest and highest of
    `bins`. For a bin with several category labels, the region lists them all, so that it selects the same rows in a
    model that has a separate bin for each label.
    """
    real_bins = [index for index in bins if MISSING < index < axis.size - 1]
    flags: dict[str, Any] = {
        "values": bool(real_bins),
        "missing": MISSING in bins,
        "unseen": axis.size - 1 in bins,
    }
    if not real_bins:
        return Region(axis.feature, **flags)
    if isinstance(axis, CategoricalAxis):
        labels = tuple(label for index in real_bins for label in axis.slots[index - 1])
        return Region(axis.feature, categories=labels, **flags)
    return replace(build_bin_range(axis, min(real_bins), max(real_bins)), **flags)


def expand_labels(axis: CategoricalAxis, labels: Sequence[str]) -> tuple[str, ...]:
    """Return `labels` together with every label that shares a bin of `axis` with one of them.

    A label that is not in `axis` is kept.
    """
    return tuple(dict.fromkeys(member for label in labels for member in _get_bin_labels(axis, label)))


def get_first_labels(axis: Axis, labels: Sequence[str]) -> list[str]:
    """Return the first label of each bin of `axis` that contains one of `labels`.

    A category selector in the dashboard identifies each bin by its first label. A label that is not in `axis` is
    kept.
    """
    return list(dict.fromkeys(_get_bin_labels(axis, label)[0] for label in labels))


def _get_bin_labels(axis: Axis, label: str) -> tuple[str, ...]:
    if isinstance(axis, CategoricalAxis) and label in axis.bin_by_label:
        return axis.slots[axis.bin_by_label[label] - 1]
    return (label,)

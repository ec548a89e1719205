"""Rebinning of terms onto finer axes, which changes no prediction."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.model.axes import MISSING, Axis, CategoricalAxis, ContinuousAxis
from ebm_engine.model.model import Model, Term, format_term_name
from ebm_engine.model.types import FloatArray, IndexArray, TermKey

#: The maximum size of a term's array, including all bags and classes. Cell indices therefore fit in an int32.
MAX_TABLE_SIZE = 80_000_000


def merge_axes(axes: Sequence[Axis]) -> Axis:
    """Return the coarsest axis that refines all `axes`. Categories keep their order."""
    first = axes[0]
    if all(axis == first for axis in axes):
        return first
    if isinstance(first, ContinuousAxis):
        cuts = [axis.cuts for axis in axes if isinstance(axis, ContinuousAxis)]
        return ContinuousAxis(first.feature, np.unique(np.concatenate(cuts)))
    labels = [label for axis in axes if isinstance(axis, CategoricalAxis) for label in axis.bin_by_label]
    slots = defaultdict(list)
    for label in dict.fromkeys(labels):
        slots[tuple(axis.find_bin(label) for axis in axes)].append(label)
    return CategoricalAxis(first.feature, tuple(tuple(slot) for slot in slots.values()))


def find_source_bins(old_axis: Axis, new_axis: Axis) -> IndexArray:
    """Return, for each bin of `new_axis`, the bin of `old_axis` that contains its lowest value."""
    if isinstance(old_axis, ContinuousAxis):
        assert isinstance(new_axis, ContinuousAxis)
        real = np.append(0, np.searchsorted(old_axis.cuts, new_axis.cuts, side="right")) + 1
    else:
        assert isinstance(new_axis, CategoricalAxis)
        real = np.array([old_axis.find_bin(slot[0]) for slot in new_axis.slots], dtype=np.intp)
    return np.concatenate([[MISSING], real, [old_axis.size - 1]])


def _count_cells(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def rebin_table(
    table: np.ndarray, old_axes: Sequence[Axis], new_axes: Sequence[Axis], leading_axis_count: int = 0
) -> np.ndarray:
    """Return `table` rebinned from `old_axes` to the finer `new_axes`.

    Each new bin copies the value of its source bin. The first `leading_axis_count` axes of `table`, such as the bag
    axis, are unchanged. Raise InputError if the result would exceed MAX_TABLE_SIZE.
    """
    if table.size * _count_cells(new_axes) > MAX_TABLE_SIZE * _count_cells(old_axes):
        raise InputError(
            f"The term '{format_term_name(axis.feature for axis in new_axes)}' would need a table of over "
            f"{MAX_TABLE_SIZE:,} numbers; use fewer bins or bags for it."
        )
    for axis_index, (old_axis, new_axis) in enumerate(
        zip(old_axes, new_axes, strict=True), leading_axis_count
    ):
        if old_axis != new_axis:
            table = table.take(find_source_bins(old_axis, new_axis), axis=axis_index)
    return table


def _compute_weight_fractions(
    old_axis: Axis, new_axis: Axis, bounds: tuple[float, float] | None
) -> FloatArray:
    """Return, for each bin of `new_axis`, the fraction that it receives of its source bin's weight.

    The weight of a continuous bin of `old_axis` is divided in proportion to the new bins' widths, clipped to
    `bounds`.
    """
    sources = find_source_bins(old_axis, new_axis)
    sizes = np.ones(new_axis.size)
    if isinstance(new_axis, ContinuousAxis):
        assert isinstance(old_axis, ContinuousAxis)
        low, high = bounds if bounds and np.isfinite(bounds).all() else old_axis.compute_edges(None)[[0, -1]]
        edges = np.concatenate([[-np.inf], new_axis.cuts, [np.inf]])
        widths = np.diff(edges.clip(low, high))
        # Rows that all lie on a bound have zero width, but belong to the bin that contains it.
        holds_data = (edges[:-1] <= high) & (edges[1:] > low)
        sizes[1:-1] = np.where(widths > 0, widths, holds_data * np.finfo(float).tiny)
    else:
        sizes[1:-1] = sources[1:-1] != old_axis.size - 1
    sizes[np.bincount(sources, sizes)[sources] == 0] = 1.0
    return sizes / np.bincount(sources, sizes)[sources]


def refine_term(model: Model, term: Term, axes: tuple[Axis, ...]) -> Term:
    """Return `term` on the finer `axes`, with the same score for every row."""
    if axes == term.axes:
        return term
    weights = term.weights
    if weights is not None:
        weights = rebin_table(weights, term.axes, axes)
        for axis_index, (old_axis, new_axis) in enumerate(zip(term.axes, axes, strict=True)):
            if old_axis != new_axis:
                fractions = _compute_weight_fractions(
                    old_axis, new_axis, model.get_feature(old_axis.feature).bounds
                )
                weights = weights * fractions.reshape(-1, *[1] * (len(axes) - axis_index - 1))
    return replace(
        term,
        axes=axes,
        scores=rebin_table(term.scores, term.axes, axes),
        weights=weights,
        deviations=None if term.deviations is None else rebin_table(term.deviations, term.axes, axes),
        bags=None if term.bags is None else rebin_table(term.bags, term.axes, axes, leading_axis_count=1),
        edited=None if term.edited is None else rebin_table(term.edited, term.axes, axes),
        weights_estimated=weights is not None,
    )


def transpose_term(term: Term, features: TermKey) -> Term:
    """Return `term` with its axes in the order of `features`."""
    if features == term.features:
        return term
    order = [term.features.index(name) for name in features]

    def transpose_table(table: np.ndarray, leading_axis_count: int = 0) -> np.ndarray:
        sources = [axis_index + leading_axis_count for axis_index in order]
        return np.ascontiguousarray(np.moveaxis(table, sources, sorted(sources)))

    return replace(
        term,
        axes=tuple(term.axes[axis_index] for axis_index in order),
        scores=transpose_table(term.scores),
        weights=None if term.weights is None else transpose_table(term.weights),
        deviations=None if term.deviations is None else transpose_table(term.deviations),
        bags=None if term.bags is None else transpose_table(term.bags, leading_axis_count=1),
        edited=None if term.edited is None else transpose_table(term.edited),
    )


def compute_shared_levels(model: Model) -> dict[str, list[Axis]]:
    """Return the bin levels of each feature of `model`, as InterpretML stores them.

    A feature's levels are a list of axes: the first is shared by its main effect, the second by all its pairs, and
    so on. Trailing duplicates are removed, so the last axis also applies to all higher orders.
    """
    by_order: dict[str, dict[int, list[Axis]]] = {feature.name: {} for feature in model.features}
    for term in model.terms:
        for axis in term.axes:
            by_order[axis.feature].setdefault(len(term.axes), []).append(axis)
    levels = {}
    for name, orders in by_order.items():
        # An order without terms uses the axis of the next higher order.
        axes = [
            merge_axes(orders[min(order for order in orders if order > level)])
            for level in range(max(orders, default=0))
        ]
        while len(axes) > 1 and axes[-1] == axes[-2]:
            axes.pop()
        levels[name] = axes
    return levels


def get_level_axis(levels: Sequence[Axis], order: int) -> Axis:
    """Return the axis in `levels` that applies to a term with `order` features."""
    return levels[min(order, len(levels)) - 1]


def refine_to_shared_levels(model: Model) -> Model:
    """Return `model` with every term on the axes from `compute_shared_levels`."""
    levels = compute_shared_levels(model)
    terms = tuple(
        refine_term(
            model, term, tuple(get_level_axis(levels[name], len(term.axes)) for name in term.features)
        )
        for term in model.terms
    )
    return replace(model, terms=terms)


def subtract_finite_scores(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return `first - second`, with zero wherever the difference is not finite.

    This occurs for a single-class model, whose scores are all infinite.
    """
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(first - second, nan=0.0, posinf=0.0, neginf=0.0)

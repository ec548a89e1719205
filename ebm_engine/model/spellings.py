"""Alternative spellings of categories, for consumers that match labels exactly.

`Feature.spellings` holds them apart from the axes, so that every edit of a category also applies to its
spellings. InterpretML's format has no aliases: there each spelling is a category with zero weight.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ebm_engine.model.axes import MISSING, Axis, CategoricalAxis
from ebm_engine.model.model import Model, Term
from ebm_engine.model.types import IndexArray

#: A map from each alternative spelling to its category label, or to None if the spelling denotes a missing value.
type Spellings = dict[str, str | None]


def has_category(model: Model, feature: str, label: str) -> bool:
    """Return whether any term has a bin for `label` on its axis for `feature`."""
    axes = (term.get_axis(feature) for term in model.get_feature_terms(feature))
    return any(isinstance(axis, CategoricalAxis) and axis.find_bin(label) != axis.size - 1 for axis in axes)


def get_active_spellings(model: Model, feature: str) -> Spellings:
    """Return the alternative spellings of `feature` that are not also category labels of `model`.

    A spelling can become a category label when models are merged.
    """
    spellings = model.get_feature(feature).spellings
    return {text: label for text, label in spellings.items() if not has_category(model, feature, text)}


def _take_bins(term: Term, axes: Sequence[Axis], source_bins: Sequence[IndexArray]) -> Term:
    """Return a copy of `term` on `axes`, with its arrays indexed by `source_bins`.

    `source_bins` has one array per axis, which gives the old bin index of each new bin.
    """
    cells = np.ix_(*source_bins)
    return replace(
        term,
        axes=tuple(axes),
        scores=term.scores[cells],
        weights=None if term.weights is None else term.weights[cells],
        deviations=None if term.deviations is None else term.deviations[cells],
        bags=None if term.bags is None else term.bags[np.ix_(np.arange(len(term.bags)), *source_bins)],
        edited=None if term.edited is None else term.edited[cells],
    )


def _expand_axis(axis: Axis, spellings: Spellings) -> tuple[Axis, IndexArray]:
    """Add a bin to `axis` for each of `spellings`, directly after the bin of the spelling's category.

    Return the expanded axis and, for each of its bins, the index of the source bin on `axis`.
    """
    if not isinstance(axis, CategoricalAxis):
        return axis, np.arange(axis.size)
    added_slots = defaultdict[int, list[tuple[str, ...]]](list)
    for text, label in spellings.items():
        added_slots[MISSING if label is None else axis.find_bin(label)].append((text,))
    slots = [
        (slot, index)
        for index, original_slot in enumerate(axis.slots, 1)
        for slot in (original_slot, *added_slots[index])
    ]
    slots += [(slot, index) for index in (MISSING, axis.size - 1) for slot in added_slots[index]]
    source_bins = np.array([MISSING, *(index for _, index in slots), axis.size - 1])
    return CategoricalAxis(axis.feature, tuple(slot for slot, _ in slots)), source_bins


def _list_original_bins(axis: Axis, spellings: Spellings) -> IndexArray:
    """Return the bins of an expanded `axis` that do not belong to `spellings`."""
    if not isinstance(axis, CategoricalAxis):
        return np.arange(axis.size)
    real_bins = [index for index, slot in enumerate(axis.slots, 1) if slot[0] not in spellings]
    return np.array([MISSING, *real_bins, axis.size - 1])


def _expand_term(term: Term, spellings: dict[str, Spellings]) -> Term:
    if not any(spellings[name] for name in term.features):
        return term
    axes, source_bins = zip(*(_expand_axis(axis, spellings[axis.feature]) for axis in term.axes), strict=True)
    expanded = _take_bins(term, axes, source_bins)
    if term.weights is None:
        return expanded
    weights = np.zeros(expanded.shape)
    weights[np.ix_(*(_list_original_bins(axis, spellings[axis.feature]) for axis in axes))] = term.weights
    return replace(expanded, weights=weights)


def _collapse_term(term: Term, spellings: dict[str, Spellings]) -> Term:
    if not any(spellings[name] for name in term.features):
        return term
    source_bins = [_list_original_bins(axis, spellings[axis.feature]) for axis in term.axes]
    axes = [
        replace(axis, slots=tuple(axis.slots[index - 1] for index in bins[1:-1]))
        if isinstance(axis, CategoricalAxis)
        else axis
        for axis, bins in zip(term.axes, source_bins, strict=True)
    ]
    return _take_bins(term, axes, source_bins)


def expand_spellings(model: Model) -> Model:
    """Return `model` with a separate category for each active spelling.

    Each new category has zero weight and the scores of the label that the spelling maps to.
    """
    spellings = {feature.name: get_active_spellings(model, feature.name) for feature in model.features}
    return replace(
        model,
        features=tuple(replace(feature, spellings=spellings[feature.name]) for feature in model.features),
        terms=tuple(_expand_term(term, spellings) for term in model.terms),
    )


def collapse_spellings(model: Model) -> Model:
    """Remove from `model` the categories that `expand_spellings` added.

    If another program has changed the scores of any spelling, keep all spellings as separate categories and clear
    `Feature.spellings` instead.
    """
    spellings = {feature.name: feature.spellings for feature in model.features}
    if not any(spellings.values()):
        return model
    collapsed = replace(model, terms=tuple(_collapse_term(term, spellings) for term in model.terms))
    pairs = zip(model.terms, expand_spellings(collapsed).terms, strict=True)
    if all(term.axes == other.axes and np.array_equal(term.scores, other.scores) for term, other in pairs):
        return collapsed
    return replace(model, features=tuple(replace(feature, spellings={}) for feature in model.features))

"""Merging of several models into one that predicts the weighted mean of their scores."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model.axes import MISSING, UNSEEN, Axis, CategoricalAxis
from ebm_engine.model.model import Feature, Model, Term
from ebm_engine.model.rebinning import merge_axes, refine_term, subtract_finite_scores, transpose_term
from ebm_engine.model.types import BoolArray, FloatArray, TermKey


def _validate_mergeable(models: Sequence[Model]) -> None:
    """Raise InputError unless `models` is non-empty and all have the same link, classes and features."""
    if not models:
        raise InputError("models is empty; at least one model is required for a merge.")
    first = models[0]
    names = {feature.name for feature in first.features}
    for other in models[1:]:
        if other.link != first.link:
            raise InputError(f"Models with the links '{first.link}' and '{other.link}' cannot be merged.")
        if other.classes != first.classes:
            raise InputError(f"Models with the classes {first.classes} and {other.classes} cannot be merged.")
        if (first.exposure_name or other.exposure_name) and first.needs_init_score != other.needs_init_score:
            raise InputError(
                f"A model with the exposure '{first.exposure_name or other.exposure_name}' cannot be merged with a "
                "model without an exposure."
            )
        if unshared_names := names ^ {feature.name for feature in other.features}:
            raise InputError(
                f"Models to merge need the same features, but only some have {format_list(sorted(unshared_names))}."
            )


def _find_shared_name(names: Iterable[str]) -> str:
    """Return the column name that all `names` equal, or "" if they differ."""
    first, *others = set(names)
    return "" if others else first


def _merge_ranges(ranges: Sequence[tuple[float, float] | None]) -> tuple[float, float] | None:
    """Return the smallest range that contains all `ranges`, or None if all are None."""
    known_ranges = [pair for pair in ranges if pair is not None]
    return (
        (min(low for low, _ in known_ranges), max(high for _, high in known_ranges)) if known_ranges else None
    )


def _merge_features(source_features: Sequence[Feature]) -> Feature:
    first, kinds = source_features[0], {feature.kind for feature in source_features}
    if len(kinds) > 1 and "continuous" in kinds:
        raise InputError(f"'{first.name}' is continuous in one model and categorical in another.")
    histograms = [feature.histogram for feature in source_features if feature.histogram is not None]
    grids = {(feature.bounds, np.shape(feature.histogram)) for feature in source_features}  # type: ignore[arg-type]
    return replace(
        first,
        kind=first.kind if len(kinds) == 1 else "nominal",
        bounds=_merge_ranges([feature.bounds for feature in source_features]),
        histogram=np.sum(histograms, axis=0) if histograms and len(grids) == 1 else None,
        n_unique=None,
    )


def _merge_feature_axes(feature: Feature, axes: Sequence[Axis]) -> Axis:
    """Return the union of the `axes` of `feature`.

    For an ordinal feature, order the levels consistently with every axis, or raise InputError if the axes conflict.
    """
    merged = merge_axes(axes)
    if feature.kind != "ordinal":
        return merged
    assert isinstance(merged, CategoricalAxis)
    order = TopologicalSorter[int](dict.fromkeys(range(1, merged.size - 1), ()))
    for axis in axes:
        assert isinstance(axis, CategoricalAxis)
        for lower, higher in pairwise(merged.find_bin(slot[0]) for slot in axis.slots):
            order.add(higher, lower)
    try:
        return replace(merged, slots=tuple(merged.slots[index - 1] for index in order.static_order()))
    except CycleError as error:
        raise InputError(f"The models put the levels of '{feature.name}' in different orders.") from error


def _resolve_bag_weights(models: Sequence[Model]) -> list[FloatArray]:
    """Return the bag weights of each of `models`.

    If any model has no stored bag weights, every model gets uniform bag weights that sum to 1.
    """
    stored_weights = [m.bag_weights for m in models if m.bag_weights is not None and m.bag_weights.any()]
    if len(stored_weights) == len(models):
        return stored_weights
    return [np.full(model.n_bags or 1, 1 / (model.n_bags or 1)) for model in models]


def _compute_training_weight(model: Model) -> float:
    return next((term.weights.sum() for term in model.terms if term.weights is not None), 0.0)


def _merge_bin_weights(models: Sequence[Model], model_terms: Sequence[Term | None]) -> FloatArray | None:
    """Sum the bin weights of `model_terms`, or return None if no term has weights.

    `model_terms` has one entry for each of `models`, which is None if that model lacks the term. The total training
    weight of such a model is added too, distributed over the bins in proportion to the summed bin weights.
    """
    stored_weights = [term.weights for term in model_terms if term is not None and term.weights is not None]
    if not stored_weights:
        return None
    weights = np.sum(stored_weights, axis=0)
    absent_weight = sum(
        _compute_training_weight(model)
        for model, term in zip(models, model_terms, strict=True)
        if term is None
    )
    return weights * (1 + absent_weight / weights.sum()) if weights.any() else weights


def _merge_terms(
    models: Sequence[Model], features: dict[str, Feature], key: TermKey, bag_weights: list[FloatArray]
) -> Term:
    """Return the weighted mean of the term `key` over `models`. A model without the term contributes zero scores."""
    source_terms = [model.find_term(key) for model in models]
    axes = tuple(
        _merge_feature_axes(features[name], [t.get_axis(name) for t in source_terms if t]) for name in key
    )
    model_terms = [
        t and refine_term(model, transpose_term(t, key), axes)
        for model, t in zip(models, source_terms, strict=True)
    ]
    present_terms = [term for term in model_terms if term]
    zero = np.zeros_like(present_terms[0].scores)
    terms = [term or Term(axes, zero, deviations=zero) for term in model_terms]
    model_weights = [weights.sum() for weights in bag_weights]
    scores = np.average([term.scores for term in terms], axis=0, weights=model_weights)
    bags = deviations = None
    if any(term.bags is not None for term in present_terms):
        bags = np.concatenate(
            [
                np.broadcast_to(term.scores if term.bags is None else term.bags, (len(weights), *zero.shape))
                for term, weights in zip(terms, bag_weights, strict=True)
            ]
        )
    if any(term.deviations is not None for term in present_terms):
        # The variance within and between the models, which equals that of their pooled bags.
        variances = [
            (zero if term.deviations is None else term.deviations) ** 2
            + subtract_finite_scores(term.scores, scores) ** 2
            for term in terms
        ]
        deviations = np.sqrt(np.average(variances, axis=0, weights=model_weights))
    edited_masks = [term.edited for term in present_terms if term.edited is not None]
    return Term(
        axes,
        scores,
        _merge_bin_weights(models, model_terms),
        deviations,
        bags,
        edited=np.logical_or.reduce(edited_masks) if edited_masks else None,
        weights_estimated=len(present_terms) < len(models)
        or any(term.weights_estimated for term in present_terms),
    )


def _mask_unused_cells(term: Term) -> BoolArray:
    """Return a mask of the cells of `term` that lie in an unused missing or unseen bin.

    A bin of an axis is unused if all its cells have zero weight and zero scores.
    """
    is_used = term.scores.any(axis=-1) | (term.get_effective_weights() > 0)
    is_unused = np.zeros(term.shape, dtype=bool)
    for axis_index in range(is_used.ndim):
        for special_bin in (MISSING, UNSEEN):
            np.moveaxis(is_unused, axis_index, 0)[special_bin] |= not is_used.take(
                special_bin, axis=axis_index
            ).any()
    return is_unused


def _centre_terms(model: Model) -> Model:
    """Subtract each term's weighted mean from its scores, and add that mean to the intercept.

    Unused missing and unseen bins keep a score of zero. Terms with edits, without weights or with non-finite scores
    are unchanged.
    """
    assert model.bag_intercepts is not None
    terms, intercept, bag_intercepts = [], model.intercept, model.bag_intercepts
    for term in model.terms:
        # An edited term may be intentionally uncentred.
        if term.weights is not None and term.edited is None and np.isfinite(term.scores).all():
            is_shifted = ~_mask_unused_cells(term)[..., np.newaxis]
            mean = term.compute_mean(term.scores)
            intercept, bag_intercepts = intercept + mean, bag_intercepts + mean
            bags = None if term.bags is None else term.bags - is_shifted * mean
            term = replace(term, scores=term.scores - is_shifted * mean, bags=bags)
        terms.append(term)
    return replace(model, terms=tuple(terms), intercept=intercept, bag_intercepts=bag_intercepts)


def merge_models(models: Sequence[Model]) -> Model:
    """Merge `models` into one model whose score is the weighted mean of their scores.

    The result has the bags of all models and the union of their bins. Each model is weighted by its total bag
    weight.
    """
    _validate_mergeable(models)
    first, bag_weights = models[0], _resolve_bag_weights(models)
    features = {
        f.name: _merge_features([model.get_feature(f.name) for model in models]) for f in first.features
    }
    feature_indices = {name: index for index, name in enumerate(features)}
    keys = {
        tuple(sorted(term.features, key=feature_indices.__getitem__))
        for model in models
        for term in model.terms
    }
    sorted_keys = sorted(keys, key=lambda key: (len(key), [feature_indices[name] for name in key]))
    bag_intercepts = [
        np.tile(model.intercept, (len(weights), 1)) if model.bag_intercepts is None else model.bag_intercepts
        for model, weights in zip(models, bag_weights, strict=True)
    ]
    model_weights = [weights.sum() for weights in bag_weights]
    merged = replace(
        first,
        features=tuple(features.values()),
        terms=tuple(_merge_terms(models, features, key, bag_weights) for key in sorted_keys),
        intercept=np.average([model.intercept for model in models], axis=0, weights=model_weights),
        bag_intercepts=np.concatenate(bag_intercepts),
        bag_weights=np.concatenate(bag_weights),
        best_iteration=None,
        target_bounds=_merge_ranges([model.target_bounds for model in models]),
        params=first.params if all(model.params == first.params for model in models) else None,
        # A model merged with the source of its init_score already includes that offset.
        needs_init_score=all(model.needs_init_score for model in models),
        weight_name=_find_shared_name(model.weight_name for model in models),
        exposure_name=_find_shared_name(model.exposure_name for model in models),
        group_name=_find_shared_name(model.group_name for model in models),
    )
    return _centre_terms(merged)

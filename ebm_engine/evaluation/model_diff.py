"""Term-by-term comparison of two models, which may have different bins."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing.label_matching import has_opposite_class_order, match_labels
from ebm_engine.editing.selection import Region, build_region, describe_region
from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model import (
    Axis,
    CategoricalAxis,
    ClassLabel,
    Feature,
    FloatArray,
    Model,
    Term,
    TermKey,
)
from ebm_engine.model.rebinning import merge_axes, refine_term, transpose_term
from ebm_engine.parsing.identifiers import classify_features

Presence = Literal["both", "first only", "second only"]


class TermDiff(NamedTuple):
    """The difference between two models in one term, on the link scale. An absent term scores zero.

    Attributes
    ----------
    title : str
        The term's display name.
    """

    key: TermKey
    title: str
    #: Which models have the term. If a feature is continuous in one model and categorical in the other, its terms are
    #: not paired, and are reported as "first only" and "second only".
    presence: Presence
    #: The mean absolute difference over the training samples of both models, and over the classes.
    mean_difference: float
    #: The second model's score minus the first's in the cell where they differ most, and a description of that cell.
    largest_difference: float
    location: str
    where: tuple[Region, ...]
    #: The output index of `largest_difference`, which is the class to display first.
    output_index: int
    #: Copies of the two models that contain only this term, on common bins and with the first model's classes. They are
    #: the input of `figures.model_diff`.
    first: Model
    second: Model
    #: The term has an identifying feature that only one model uses. `location` then quotes none of its values.
    is_redacted: bool = False


class ModelDiff(NamedTuple):
    """The differences between two models.

    Attributes
    ----------
    differing : list of TermDiff
        The terms that differ or that only one model has, by decreasing mean difference. Each has a `title`.
    """

    #: By decreasing mean difference. Equal terms come last, with a `largest_difference` of 0.
    terms: list[TermDiff]
    #: The second model's intercept minus the first's, per output.
    intercept: FloatArray

    @property
    def differing(self) -> list[TermDiff]:
        return [term for term in self.terms if term.largest_difference or term.presence != "both"]

    @property
    def intercept_sentence(self) -> str:
        amounts = ", ".join(f"{amount:+.4g}" for amount in self.intercept)
        return (
            f"The intercept differs by {amounts}." if self.intercept.any() else "The intercept is the same."
        )


def _align_classes(first: Model, second: Model, positive_class: ClassLabel | None) -> Model:
    """Return `second` without bags and deviations, and with its scores in the class order of `first`."""
    sign, order = -1 if has_opposite_class_order(first, second, positive_class) else 1, [0]
    if first.n_outputs > 1:
        first_classes, second_classes = first.class_names, second.class_names
        label_mapping = match_labels(first_classes, second_classes)
        if not len(label_mapping) == len(first_classes) == len(second_classes):
            raise InputError(
                f"One model has the classes {format_list(first_classes)} and the other {format_list(second_classes)}."
            )
        order = [second_classes.index(label_mapping[name]) for name in first_classes]
    terms = tuple(Term(term.axes, sign * term.scores[..., order], term.weights) for term in second.terms)
    intercept = sign * second.intercept[order]
    return Model(
        second.features,
        terms,
        intercept,
        first.link,
        first.classes,
        target_name=first.target_name,
        outcome_names=first.outcome_names,
    )


def _align_category_labels(axis: Axis, other: Axis) -> Axis:
    """Return `axis` with each category label replaced by the matching label of `other`."""
    if not (isinstance(axis, CategoricalAxis) and isinstance(other, CategoricalAxis)):
        return axis
    label_mapping = match_labels(axis.bin_by_label, other.bin_by_label)
    return CategoricalAxis(
        axis.feature, tuple(tuple(label_mapping.get(label, label) for label in slot) for slot in axis.slots)
    )


def _merge_feature_bounds(feature: Feature, other: Feature) -> Feature:
    bounds = [*(feature.bounds or ()), *(other.bounds or ())]
    return replace(feature, bounds=(min(bounds), max(bounds)) if bounds else None)


def _compare_terms(first: Model, second: Model, old: Term | None, new: Term | None) -> TermDiff:
    """Compare the term `old` of model `first` with the term `new` of model `second`.

    One of the two terms may be None, and is then treated as having zero scores.
    """
    presence: Presence = "both" if old and new else "first only" if old else "second only"
    if old and new:
        new = transpose_term(new, old.features)
        new = replace(new, axes=tuple(map(_align_category_labels, new.axes, old.axes, strict=True)))
        axes = tuple(merge_axes(axis_pair) for axis_pair in zip(old.axes, new.axes, strict=True))
        old, new = refine_term(first, old, axes), refine_term(second, new, axes)
        features = tuple(
            _merge_feature_bounds(second.get_feature(name), first.get_feature(name)) for name in old.features
        )
    else:
        only_term = old or new
        assert only_term is not None
        features = tuple(map((first if old else second).get_feature, only_term.features))
        zero_term = replace(only_term, scores=np.zeros_like(only_term.scores))
        old, new = old or zero_term, new or zero_term
    with np.errstate(invalid="ignore"):
        differences = np.where(new.scores == old.scores, 0.0, new.scores - old.scores)
    absolute_differences = np.abs(differences)
    mean_difference = float(
        (old.compute_mean(absolute_differences) + new.compute_mean(absolute_differences)).mean() / 2
    )
    *cell, output_index = (
        int(index) for index in np.unravel_index(absolute_differences.argmax(), absolute_differences.shape)
    )
    models = [
        replace(model, features=features, terms=(term,)) for model, term in ((first, old), (second, new))
    ]
    largest_difference = float(differences[(*cell, output_index)])
    where = tuple(build_region(axis, [int(index)]) for axis, index in zip(old.axes, cell, strict=True))
    descriptions = [describe_region(models[0], region) for region in where]
    descriptions += [f"class {first.class_names[output_index]}"] if first.n_outputs > 1 else []
    title, location = (
        models[0].format_term_title(old.features),
        "; ".join(descriptions) if largest_difference else "",
    )
    return TermDiff(
        old.features,
        title,
        presence,
        mean_difference,
        largest_difference,
        location,
        where,
        output_index,
        models[0],
        models[1],
    )


def diff(first: Model, second: Model, positive_class: ClassLabel | None = None) -> ModelDiff:
    """Compare two models term by term.

    Parameters
    ----------
    first, second : Model
        The models. They may have different terms and bins.
    positive_class : class label, optional
        Needed only if the classes of two binary models cannot be matched by name; the error then asks for it.

    Returns
    -------
    ModelDiff
        Every term of either model, by decreasing mean absolute difference.

    Raises
    ------
    InputError
        If the links or the classes of the models differ.
    """
    identifiers = {
        name
        for model, other in ((first, second), (second, first))
        for name in classify_features(
            model, [feature for feature in model.used_features if not other.get_feature_terms(feature.name)]
        )
    }
    first, second = _align_classes(first, first, None), _align_classes(first, second, positive_class)
    pairs: dict[frozenset[tuple[str, type]], list[Term | None]] = {}
    for model_index, model in enumerate((first, second)):
        for term in model.terms:
            pairs.setdefault(frozenset((axis.feature, type(axis)) for axis in term.axes), [None, None])[
                model_index
            ] = term
    terms = [_compare_terms(first, second, old, new) for old, new in pairs.values()]
    terms = [
        term if identifiers.isdisjoint(term.key) else term._replace(location="redacted", is_redacted=True)
        for term in terms
    ]
    with np.errstate(invalid="ignore"):
        intercept = np.where(second.intercept == first.intercept, 0.0, second.intercept - first.intercept)
    return ModelDiff(
        sorted(terms, key=lambda term_diff: (-term_diff.mean_difference, -abs(term_diff.largest_difference))),
        intercept,
    )

"""Validation of a model from a file, before it is plotted or scored."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model.axes import Axis, ContinuousAxis
from ebm_engine.model.links import is_valid_link
from ebm_engine.model.model import Model, Term, format_term_name

MAX_TERM_ORDER = 16
MAX_BAGS = 10_000


def _reject_duplicates(names: Iterable[str], subject: str) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{subject} {format_list(duplicates)} appears more than once")


def _validate_array(values: np.ndarray | None, shape: tuple[int, ...], subject: str, kind: str = "f") -> None:
    if values is None:
        return
    if values.shape != shape:
        raise InputError(f"{subject} have shape {values.shape}, expected {shape}")
    if values.dtype.kind != kind or np.isnan(values).any():
        raise InputError(f"{subject} contain a value that is not a number (NaN)")


def _validate_weights(weights: np.ndarray | None, shape: tuple[int, ...], subject: str) -> None:
    _validate_array(weights, shape, subject)
    if weights is not None and not (np.isfinite(weights.sum()) and (weights >= 0).all()):
        raise InputError(f"{subject} are negative or infinite")


def validate_axis(axis: Axis) -> None:
    """Raise InputError if `axis` is invalid.

    The cuts of a continuous axis must be finite and strictly increasing. The slots of a categorical axis must be
    non-empty, and no label may occur twice.
    """
    if isinstance(axis, ContinuousAxis):
        _validate_array(axis.cuts, (axis.cuts.size,), f"the cuts of '{axis.feature}'")
        if not (np.isfinite(axis.cuts).all() and (axis.cuts[1:] > axis.cuts[:-1]).all()):
            raise InputError(f"the cuts of '{axis.feature}' are not finite numbers in rising order")
    elif not all(axis.slots):
        raise InputError(f"'{axis.feature}' has an empty group of categories")
    else:
        _reject_duplicates(
            (label for slot in axis.slots for label in slot), f"in '{axis.feature}' the category"
        )


def validate_model(model: Model, terms: Iterable[Term] | None = None) -> None:
    """Raise InputError for the first defect of `model`.

    The error message is a lowercase clause for the caller to embed in a sentence. If `terms` is given, only the
    arrays of those terms are validated.
    """
    _reject_duplicates((feature.name for feature in model.features), "the feature")
    if len({frozenset(term.features) for term in model.terms}) < len(model.terms):
        _reject_duplicates((format_term_name(sorted(term.features)) for term in model.terms), "the term")
    _reject_duplicates(model.class_names, "the class")
    n_classes = None if model.classes is None else len(model.classes)
    if n_classes == 0:
        raise InputError("it is a classifier without classes")
    if not is_valid_link(model.link, n_classes):
        task = "regression" if n_classes is None else f"{n_classes} classes"
        raise InputError(f"the link '{model.link}' does not suit {task}")
    n_outputs, n_bags = n_classes if n_classes and n_classes > 2 else 1, model.n_bags
    if n_bags > MAX_BAGS:
        raise InputError(f"it has {n_bags:,} bags, over the limit of {MAX_BAGS:,}")
    if model.bag_intercepts is not None and not len(model.bag_intercepts):
        raise InputError("its list of bags is empty")
    _validate_array(model.intercept, (n_outputs,), "the intercepts")
    _validate_array(model.bag_intercepts, (n_bags, n_outputs), "the bags' intercepts")
    _validate_weights(model.bag_weights, (n_bags,), "the bag weights")
    for feature in model.features:
        if feature.histogram is not None:
            length = max(feature.histogram.size, 2)
            _validate_weights(feature.histogram, (length,), f"the histogram weights of '{feature.name}'")
        if feature.bounds is not None and feature.bounds[0] > feature.bounds[1]:
            raise InputError(f"the minimum of '{feature.name}' is above its maximum")
    kinds = {feature.name: feature.kind for feature in model.features}
    if unknown_features := {name for term in model.terms for name in term.features} - set(kinds):
        raise InputError(
            f"a term reads {format_list(sorted(unknown_features))}, which is not among the features"
        )
    for axis in (axis for term in model.terms for axis in term.axes):
        if isinstance(axis, ContinuousAxis) != (kinds[axis.feature] == "continuous"):
            raise InputError(f"the bins of '{axis.feature}' do not suit its type")
    for term in model.terms if terms is None else terms:
        if len(term.axes) > MAX_TERM_ORDER:
            raise InputError(f"a term has more than {MAX_TERM_ORDER} features")
        _reject_duplicates(term.features, f"in the term '{term.name}' the feature")
        for axis in term.axes:
            validate_axis(axis)
        shape = (*term.shape, n_outputs)
        _validate_array(term.scores, shape, f"the scores of '{term.name}'")
        _validate_array(term.deviations, shape, f"the deviations of '{term.name}'")
        _validate_array(term.bags, (max(n_bags, 1), *shape), f"the bagged scores of '{term.name}'")
        _validate_array(term.edited, shape, f"the edit marks of '{term.name}'", kind="b")
        _validate_weights(term.weights, term.shape, f"the bin weights of '{term.name}'")

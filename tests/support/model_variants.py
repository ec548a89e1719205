"""Variants of a model, for the replay and diff tests."""

from msgspec.structs import replace

from ebm_engine.model import Term


def replace_term(model, term):
    """Return `model` with `term` first, in place of any existing term on the same features."""
    other_terms = tuple(other for other in model.terms if other.features != term.features)
    return replace(model, terms=(term, *other_terms))


def reorder_classes(model, order, sign=1):
    """Return `model` with its classes permuted by `order` and its scores multiplied by `sign`.

    The predictions are unchanged, provided that `sign` is -1 when the classes of a binary model are swapped.
    """
    output_indices = order if len(order) > 2 else [0]
    terms = tuple(Term(t.axes, sign * t.scores[..., output_indices], t.weights) for t in model.terms)
    classes = tuple(model.classes[index] for index in order)
    intercept = sign * model.intercept[output_indices]
    return replace(model, terms=terms, intercept=intercept, classes=classes, bag_intercepts=None)

"""Classification of a model's features from their bins, bounds and weights, without a table."""

from collections.abc import Iterable

import numpy as np

from ebm_engine.model import REAL, ContinuousAxis, Feature, FloatArray, Model, Term
from ebm_engine.parsing.identifiers.headers import IdentifierKind, classify_header
from ebm_engine.parsing.identifiers.numeric_values import classify_numbers
from ebm_engine.parsing.identifiers.text_values import classify_labels

_MIN_IDENTIFYING_BOUND = 100_000


def _compute_row_counts(term: Term, name: str) -> FloatArray | None:
    """Return the training row count of each real bin of the feature `name`, or None if `term` has no weights."""
    if term.weights is None:
        return None
    weights = np.moveaxis(term.weights, term.features.index(name), 0)
    counts = weights.reshape(len(weights), -1).sum(axis=1)[REAL]
    if not counts.any():
        return None
    # Fractional sample weights have an arbitrary scale, so rescale them to make the smallest positive count 1.
    is_weighted = (counts % 1).any() and not term.weights_estimated
    return counts / counts[counts > 0].min() if is_weighted else counts


def _classify_unused_feature(feature: Feature) -> IdentifierKind | None:
    """Return the identifier kind of a `feature` that is in no term, or None.

    Such a feature has no bins, so only its name and bounds are examined.
    """
    header = classify_header(feature.name)
    if header.kind or header.is_measurement or feature.bounds is None:
        return header.kind
    is_long_integer = all(bound % 1 == 0 and bound >= _MIN_IDENTIFYING_BOUND for bound in feature.bounds)
    return "record identifiers" if is_long_integer else None


def _classify_feature(model: Model, feature: Feature) -> IdentifierKind | None:
    terms = model.get_feature_terms(feature.name)
    if not terms:
        return _classify_unused_feature(feature)
    term = max(terms, key=lambda term: (term.get_axis(feature.name).size, -len(term.axes)))
    axis, counts = term.get_axis(feature.name), _compute_row_counts(term, feature.name)
    if not isinstance(axis, ContinuousAxis):
        if counts is not None and len(axis.bin_by_label) > len(axis.slots):
            slot_sizes = [len(slot) for slot in axis.slots]
            counts = np.repeat(counts / slot_sizes, slot_sizes)
        return classify_labels(feature.name, list(axis.bin_by_label), counts)
    # A cut between two integers is a multiple of 0.5, unless an edit inserted it.
    has_integer_values = len(axis.cuts) and np.mean(axis.cuts % 0.5 == 0) >= 0.9
    values = np.union1d(np.floor(axis.cuts) if has_integer_values else axis.cuts, feature.bounds or ())
    row_count = float(counts.sum()) if counts is not None and feature.n_unique else None
    return classify_numbers(feature.name, values, feature.n_unique or len(axis.cuts) + 1, row_count)


def classify_features(model: Model, features: Iterable[Feature]) -> dict[str, IdentifierKind]:
    """Map the name of each of `features` that holds identifiers, dates or free text to its kind."""
    return {feature.name: kind for feature in features if (kind := _classify_feature(model, feature))}


def find_removed_identifiers(original: Model, current: Model) -> dict[str, IdentifierKind]:
    """Return the identifying features of `original` that no term of `current` reads."""
    return classify_features(
        original, [feature for feature in original.features if not current.get_feature_terms(feature.name)]
    )

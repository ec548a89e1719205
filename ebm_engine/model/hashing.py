"""SHA-256 hashes of a model's prediction function, independent of the layout of its file."""

import hashlib

import msgspec
import numpy as np

from ebm_engine.model import MISSING, REAL, UNSEEN, Axis, ContinuousAxis, FloatArray, Model, Term
from ebm_engine.model.outcome_names import OutcomeNames
from ebm_engine.model.spellings import get_active_spellings


def _serialize_floats(values: FloatArray) -> bytes:
    # Adding zero turns -0.0 into 0.0.
    return (values + 0.0).astype("<f8").tobytes()


def _find_effective_bins(axis: Axis, bin_scores: FloatArray) -> tuple[list[int], list[str] | str]:
    """Find the real bins of `axis` that affect the score. `bin_scores` has one row per bin.

    Return a tuple of the bin indices and a description of the bins. The description is the cuts as a hexadecimal string
    for a continuous axis, and the sorted labels for a categorical axis.

    Cuts at which no score changes and categories with the scores of the unseen bin are omitted, because an export adds
    these when it shares bins between terms.
    """
    if isinstance(axis, ContinuousAxis):
        steps = np.flatnonzero((bin_scores[REAL][1:] != bin_scores[REAL][:-1]).any(axis=1))
        return [1, *(steps + 2).tolist()], _serialize_floats(axis.cuts[steps]).hex()
    differs_from_unseen = (bin_scores != bin_scores[UNSEEN]).any(axis=1)
    labels = sorted(
        label for label in (*axis.bin_by_label, *axis.aliases) if differs_from_unseen[axis.find_bin(label)]
    )
    return [axis.find_bin(label) for label in labels], labels


def hash_term(term: Term) -> str:
    """Return a hash that is equal for two terms if and only if they give every row the same score."""
    order = sorted(range(len(term.axes)), key=term.features.__getitem__)
    scores, structure = term.scores.transpose(*order, -1), []
    for index, axis in enumerate(term.axes[index] for index in order):
        bins, cuts_or_labels = _find_effective_bins(
            axis, np.moveaxis(scores, index, 0).reshape(axis.size, -1)
        )
        scores = scores.take([MISSING, *bins, UNSEEN], axis=index)
        structure.append((axis.feature, cuts_or_labels))
    return hashlib.sha256(msgspec.json.encode(structure) + _serialize_floats(scores)).hexdigest()


def hash_model(model: Model) -> str:
    """Hash the link, classes, intercept, scores and cuts, and the features' descriptions and spellings.

    Bags, weights and history are excluded, so exports at every level of detail have the same hash.
    """
    structure = (
        model.link,
        _serialize_floats(
            np.append(model.intercept, [] if np.isnan(model.link_param) else model.link_param)
        ).hex(),
        model.classes and model.class_names,
        model.exposure_name or model.needs_init_score,
        [(feature.name, feature.kind, feature.display_name, feature.unit) for feature in model.features],
        sorted(map(hash_term, model.terms)),
        *(
            (feature.name, sorted(spellings.items()))
            for feature in model.features
            if (spellings := get_active_spellings(model, feature.name))
        ),
        *(
            (feature.name, sorted(feature.labels.items()), feature.reference_range)
            for feature in model.features
            if feature.labels or feature.reference_range
        ),
        *([] if model.outcome_names == OutcomeNames() else [model.outcome_names]),
    )
    return hashlib.sha256(msgspec.json.encode(structure)).hexdigest()

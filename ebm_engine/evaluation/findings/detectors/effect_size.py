"""Detection of dominant terms, which suggest leakage, and of negligible terms."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ebm_engine.editing import RemoveFeature, RemoveTerm
from ebm_engine.evaluation.findings.effect_scale import EffectScale
from ebm_engine.evaluation.findings.finding import Finding, build_finding_id
from ebm_engine.evaluation.findings.shape_function import compute_centred_scores
from ebm_engine.formatting import format_list
from ebm_engine.model import Model, Term
from ebm_engine.model.descriptions import format_effect, get_complement_class

_LEAK_MIN_VARIANCE_FRACTION, _LEAK_MIN_DEVIATION, _LEAK_SIGNAL_TO_NOISE = 0.6, 1.2, 2.0
_NEGLIGIBLE_DEVIATION, _NEGLIGIBLE_MAX_SCORE = 0.02, 0.1


class EffectSize(NamedTuple):
    #: The weighted variance of the scores, for the class where it is largest.
    variance: float
    #: The largest absolute difference between a cell's score and the term's mean score.
    max_absolute_score: float


def compute_effect_size(model: Model, term: Term, effect_scale: EffectScale) -> EffectSize:
    scores, counts = (
        compute_centred_scores(model, term, effect_scale),
        effect_scale.estimate_cell_counts(term),
    )
    variances = np.tensordot(counts, scores**2, counts.ndim) / counts.sum()
    return EffectSize(float(variances.max()), float(abs(scores).max()))


def iterate_leakage_findings(
    model: Model, effect_sizes: Mapping[Term, EffectSize], effect_scale: EffectScale
) -> Iterator[Finding]:
    """Yield a finding if one term has a large effect and most of the total variance of the terms."""
    if len(model.used_features) < 3:
        return
    term, second_term, *_ = [*sorted(effect_sizes, key=lambda term: -effect_sizes[term].variance), None]
    assert term is not None
    deviation = np.sqrt(effect_sizes[term].variance)
    variance_fraction = deviation**2 / (
        sum(effect_size.variance for effect_size in effect_sizes.values()) or 1
    )
    noise = effect_scale.information[0] ** -0.5
    min_deviation = (
        _LEAK_MIN_DEVIATION * effect_scale.unit if model.is_classifier else _LEAK_SIGNAL_TO_NOISE * noise
    )
    if second_term is None or variance_fraction < _LEAK_MIN_VARIANCE_FRACTION or deviation < min_deviation:
        return
    yield Finding(
        id=build_finding_id("leakage", term.features),
        kind="leakage",
        features=term.features,
        message=f"{model.format_term_title(term.features)} alone makes up {variance_fraction:.0%} of the "
        f"variation in the model's graphs; "
        "check that it is known before the outcome and is not a result of it.",
        score=effect_scale.compute_priority(deviation, 1.0),
        term=term.features,
        edits=(
            RemoveFeature(feature=term.features[0])
            if len(term.axes) == 1
            else RemoveTerm(term=term.features),
        ),
    )


def iterate_negligible_findings(
    model: Model, effect_sizes: Mapping[Term, EffectSize], effect_scale: EffectScale
) -> Iterator[Finding]:
    """Yield at most one finding, which lists all terms of `model` that have a negligible effect.

    Edited terms are not listed. Neither is the main effect of a feature that occurs in a non-negligible interaction.
    """
    negligible_terms = [
        term
        for term, effect_size in effect_sizes.items()
        if effect_size.variance < (_NEGLIGIBLE_DEVIATION * effect_scale.unit) ** 2
        and effect_size.max_absolute_score < _NEGLIGIBLE_MAX_SCORE * effect_scale.unit
        and term.edited is None
    ]
    important_features = {name for term in effect_sizes.keys() - negligible_terms for name in term.features}
    negligible_terms = [
        term for term in negligible_terms if len(term.axes) > 1 or term.features[0] not in important_features
    ]
    if not negligible_terms:
        return
    names = format_list([model.format_term_title(term.features) for term in negligible_terms], max_count=3)
    subject = (
        f"The graph {names} is"
        if len(negligible_terms) == 1
        else f"{len(negligible_terms)} graphs ({names}) are"
    )
    shown_class = get_complement_class(model, effect_scale.is_complement)
    max_effect_text = format_effect(
        model, max(effect_sizes[term].max_absolute_score for term in negligible_terms), shown_class
    )
    yield Finding(
        id=build_finding_id("negligible", ()),
        kind="negligible",
        features=tuple(dict.fromkeys(name for term in negligible_terms for name in term.features)),
        message=f"{subject} too small to matter (at most {max_effect_text} for any case), and could be removed.",
        score=0.0,
        term=negligible_terms[0].features,
        edits=tuple(RemoveTerm(term=term.features) for term in negligible_terms),
    )

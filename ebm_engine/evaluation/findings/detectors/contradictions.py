"""Detection of violations of a reviewer's expectations."""

import numpy as np

from ebm_engine.editing import Cap, Edit, MonotonizeFeature, Region, Shift
from ebm_engine.editing.expectations import (
    BaselineDeficits,
    Expectation,
    compute_baseline_deficits,
    is_monotone_rule,
    resolve_expected_direction,
)
from ebm_engine.editing.monotone import check_monotone
from ebm_engine.editing.selection import build_region
from ebm_engine.evaluation.findings.finding import Finding, build_finding_id
from ebm_engine.model import Model
from ebm_engine.model.descriptions import (
    describe_effect,
    find_representative_value,
    format_feature_value,
    format_response_name,
    get_complement_class,
)

# A violated expectation ranks above every other finding.
_PRIORITY = 10.0
_MAX_SHIFT_EDITS = 12


def _build_baseline_edits(
    model: Model, expectation: Expectation, violations: BaselineDeficits
) -> tuple[Edit, ...]:
    """Build edits that move the scores in `violations` to the side of the baseline that `expectation` requires.

    The baseline is the score of the bin that denotes the feature's absence, such as "no".
    """
    (direction, label), feature = resolve_expected_direction(model, expectation), expectation.feature
    terms, (axis, baseline_bin, amounts) = model.get_feature_terms(feature), violations
    term, bins = min(terms, key=lambda term: len(term.axes)), np.flatnonzero(amounts) + 1
    if len(terms) == len(term.axes) == model.n_outputs == 1:
        level = float(term.scores[baseline_bin, 0])
        floor, ceiling = (level, None) if direction == "up" else (None, level)
        return (Cap(term=term.features, where=(build_region(axis, bins),), floor=floor, ceiling=ceiling),)
    if model.get_feature(feature).is_ordered:
        return (MonotonizeFeature(feature=feature, direction=direction, class_label=label),)
    groups = np.array_split(bins[amounts[bins - 1].argsort()], min(len(bins), _MAX_SHIFT_EDITS))
    sign = 1 if direction == "up" else -1
    return tuple(
        Shift(
            term=term.features,
            where=(build_region(axis, group),),
            amount=sign * float(amounts[group - 1].max()),
            class_label=label,
        )
        for group in groups
    )


def _find_baseline_violation(
    model: Model, expectation: Expectation, is_complement: bool
) -> tuple[str, Region, tuple[Edit, ...]] | None:
    """Find the feature values whose score, relative to the baseline bin, contradicts `expectation`.

    The baseline bin denotes the feature's absence. Return a message, the region of those values and the edits that
    correct them, or None if there are no such values.
    """
    feature, terms = expectation.feature, model.get_feature_terms(expectation.feature)
    axis, baseline_bin, amounts = violations = compute_baseline_deficits(model, expectation)
    if not amounts.any():
        return None
    bins = np.flatnonzero(amounts) + 1
    worst_text, baseline_text = (
        format_feature_value(model, feature, find_representative_value(model, axis, bin_index))
        for bin_index in (int(amounts.argmax()) + 1, baseline_bin)
    )
    is_exact = model.n_outputs == 1 and all(len(term.axes) < 3 for term in terms)
    direction, label = resolve_expected_direction(model, expectation)
    difference = -amounts.max() if direction == "up" else amounts.max()
    response = format_response_name(model, get_complement_class(model, True) if is_complement else label)
    comparison = "lower" if (direction == "up") != is_complement else "higher"
    message = (
        f"With {model.format_term_title([feature])} {worst_text}, {response} "
        f"{'is' if is_exact else 'may be'} {comparison} "
        f"than with {baseline_text}{' for some cases' * (len(terms) > 1)} "
        f"({describe_effect(model, difference, label, is_complement)})."
    )
    return message, build_region(axis, bins), _build_baseline_edits(model, expectation, violations)


def find_contradiction(model: Model, expectation: Expectation, is_complement: bool = False) -> Finding | None:
    """Check `expectation` on `model` for all possible inputs, and return a finding if it is or may be violated.

    Return None if the expectation holds, or if no term uses its feature. Applying the finding's `edits` makes the model
    satisfy the expectation. If `is_complement` is true, the message describes the first class of a binary model.
    """
    feature, terms = expectation.feature, model.get_feature_terms(expectation.feature)
    if not terms:
        return None
    direction, label = resolve_expected_direction(model, expectation)
    region: Region | None
    if not is_monotone_rule(model, expectation):
        if (violation := _find_baseline_violation(model, expectation, is_complement)) is None:
            return None
        message, region, edits = violation
    else:
        result = check_monotone(model, feature, direction, class_label=label, is_complement=is_complement)
        if result.holds:
            return None
        example = result.counter_example
        message, region = result.sentence, example.region if example else None
        edits = (MonotonizeFeature(feature=feature, direction=direction, class_label=label),)
    description = expectation.format_description(model, is_complement)
    low = high = None
    if region is not None and region.categories is None:
        bounds = model.get_feature(feature).bounds or (None, None)
        low, high = (
            feature_bound if region_bound is None else region_bound
            for region_bound, feature_bound in zip((region.low, region.high), bounds, strict=True)
        )
    return Finding(
        id=build_finding_id("contradiction", (feature,), f"{expectation.rule}|{expectation.class_label}"),
        kind="contradiction",
        features=(feature,),
        low=low,
        high=high,
        message=f"You expect that {description}, but {message[0].lower()}{message[1:]}",
        score=_PRIORITY,
        term=min(terms, key=lambda term: len(term.axes)).features,
        where=() if region is None else (region,),
        class_label=label,
        edits=edits,
    )

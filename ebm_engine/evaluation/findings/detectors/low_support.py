"""Detection of large effects that few training samples support."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing import Cap, Edit, Flatten, Region
from ebm_engine.editing.selection import build_region
from ebm_engine.evaluation.findings.effect_scale import EffectScale
from ebm_engine.evaluation.findings.finding import Finding, build_finding_id
from ebm_engine.evaluation.findings.shape_function import ShapeFunction
from ebm_engine.model import REAL, BoolArray, ContinuousAxis, Model, Term
from ebm_engine.model.descriptions import describe_effect

_MIN_EFFECT, _MIN_INTERACTION_EFFECT, _MAX_RELATIVE_DEVIATION = 0.4, 0.7, 0.7
# Scales down the priority of low-support findings, which are common and seldom a model's most serious defect.
LOW_SUPPORT_PRIORITY_FACTOR = 0.7


def _build_low_support_finding(
    curve: ShapeFunction,
    location: str,
    mask: BoolArray,
    subject: str,
    effect: float,
    baseline_text: str,
    suggested_edit: Edit,
) -> Finding:
    region = build_region(curve.term.axes[0], curve.bins[mask])
    mean_deviation = np.average(curve.deviations[mask], weights=curve.counts[mask])
    disagreement_text = (
        ", on which repeated fits disagree" if mean_deviation > _MAX_RELATIVE_DEVIATION * abs(effect) else ""
    )
    has_low_support = curve.counts[mask].min() <= curve.effect_scale.low_support_count
    message = (
        f"{subject} has a large effect ({curve.describe_difference(effect)} against {baseline_text}) that rests on "
        f"{'only ' * bool(has_low_support)}"
        f"{curve.effect_scale.describe_training_support(curve.term, curve.build_cell_mask(mask))}{disagreement_text}."
    )
    priority = LOW_SUPPORT_PRIORITY_FACTOR * curve.effect_scale.compute_priority(
        effect, curve.counts[mask].sum() / curve.effect_scale.sample_count
    )
    return curve.build_finding("thin_evidence", location, region, message, priority, suggested_edit)


def iterate_low_support_effect_findings(curve: ShapeFunction) -> Iterator[Finding]:
    """Yield findings for large scores of a main effect that have few samples or a high deviation between bags."""
    axis, key, min_effect = curve.term.axes[0], curve.term.features, _MIN_EFFECT * curve.effect_scale.unit
    low_support_count = (
        curve.effect_scale.low_support_count if curve.effect_scale.has_cell_counts(curve.term) else 0
    )
    is_uncertain = (abs(curve.scores) > min_effect) & (
        curve.deviations > _MAX_RELATIVE_DEVIATION * abs(curve.scores)
    )
    if not isinstance(axis, ContinuousAxis):
        mask = (
            is_uncertain | ((abs(curve.scores) > min_effect) & (curve.counts <= low_support_count))
        ) & ~curve.edited
        if mask.any():
            is_largest = np.arange(len(curve)) == (abs(curve.scores) * mask).argmax()
            subject = f"{curve.title} {curve.format_value(curve.get_bin_value(int(is_largest.argmax())))}"
            region = build_region(axis, curve.bins[mask])
            suggested_edit = Flatten(term=key, where=(region,), to="zero")
            finding = _build_low_support_finding(
                curve,
                "",
                is_largest,
                subject,
                curve.scores[is_largest][0],
                "the average case",
                suggested_edit,
            )
            other_count = int(mask.sum()) - 1
            suffix = (
                f"; {other_count} other categor{'y is' if other_count == 1 else 'ies are'} as doubtful."
                if other_count
                else "."
            )
            yield replace(finding, where=(region,), message=finding.message.removesuffix(".") + suffix)
        return
    for location, step in (("low end", 1), ("high end", -1)):
        indices_from_end = np.arange(len(curve))[::step]
        count = int(
            np.searchsorted(np.cumsum(curve.counts[indices_from_end]), low_support_count, side="right")
        )
        if not 0 < count < len(curve):
            continue
        differences = curve.scores[indices_from_end[:count]] - curve.scores[indices_from_end[count]]
        is_large = (abs(differences) > min_effect) & ~curve.edited[indices_from_end[:count]]
        if is_large.any():
            mask = np.isin(np.arange(len(curve)), indices_from_end[: np.flatnonzero(is_large)[-1] + 1])
            flattened_region = build_region(axis, np.sort(curve.bins[indices_from_end[: count + 1]]))
            suggested_edit = Flatten(term=key, where=(flattened_region,), to="right" if step > 0 else "left")
            subject = curve.describe_range(mask)
            is_uncertain[indices_from_end[:count]] = False
            yield _build_low_support_finding(
                curve,
                location,
                mask,
                subject,
                differences[abs(differences).argmax()],
                "nearby values",
                suggested_edit,
            )
    if is_uncertain.any():
        run_ids = np.cumsum(~is_uncertain)
        peak_index = int((abs(curve.scores) * is_uncertain).argmax())
        mask = is_uncertain & (run_ids == run_ids[peak_index])
        region = build_region(axis, curve.bins[mask])
        suggested_edit = Flatten(term=key, where=(region,), to="zero")
        subject = curve.describe_range(mask)
        yield _build_low_support_finding(
            curve,
            str(curve.get_bin_value(peak_index)),
            mask,
            subject,
            curve.scores[peak_index],
            "the average case",
            suggested_edit,
        )


def iterate_low_support_cell_findings(
    model: Model, term: Term, effect_scale: EffectScale
) -> Iterator[Finding]:
    """Yield a finding if the largest scores of the interaction `term` are in cells with few training samples."""
    limit = _MIN_INTERACTION_EFFECT * effect_scale.unit
    absolute_scores = abs(term.scores if term.edited is None else term.scores * ~term.edited)
    is_large = absolute_scores.max(axis=-1) > limit
    if not is_large.any() or term.weights is None or term.weights_estimated or not term.weights.any():
        return
    sample_count = effect_scale.estimate_cell_counts(term)[is_large].sum()
    if sample_count > effect_scale.low_support_count:
        return
    peak_cell = np.unravel_index(absolute_scores.argmax(), absolute_scores.shape)
    label = model.classes[peak_cell[-1]] if model.classes and model.n_outputs > 1 else None
    where = []
    for axis, bins in zip(term.axes, np.nonzero(is_large), strict=True):
        value_bins = np.intersect1d(bins, np.arange(axis.size)[REAL])
        where.append(
            build_region(axis, value_bins)
            if len(value_bins)
            else Region(axis.feature, values=False, missing=True)
        )
    yield Finding(
        id=build_finding_id("thin_evidence", term.features),
        kind="thin_evidence",
        features=term.features,
        message=f"The largest effects of {model.format_term_title(term.features)} (up to "
        f"{describe_effect(model, term.scores[peak_cell], label, effect_scale.is_complement)}) "
        f"rest on {effect_scale.describe_training_support(term, is_large)}.",
        score=LOW_SUPPORT_PRIORITY_FACTOR
        * effect_scale.compute_priority(
            term.scores[peak_cell], max(sample_count, 1) / effect_scale.sample_count
        ),
        term=term.features,
        where=tuple(where),
        class_label=label,
        edits=(Cap(term=term.features, floor=-limit, ceiling=limit),),
    )

"""Detection of a large score for missing values."""

from collections.abc import Iterator

import numpy as np

from ebm_engine.editing import Region, TreatMissingAs
from ebm_engine.evaluation.findings.detectors.low_support import LOW_SUPPORT_PRIORITY_FACTOR
from ebm_engine.evaluation.findings.finding import Finding
from ebm_engine.evaluation.findings.shape_function import ShapeFunction

_MIN_EFFECT = 0.25


def iterate_missing_value_findings(curve: ShapeFunction) -> Iterator[Finding]:
    """Yield a finding if the score of missing values differs substantially from the mean score of `curve`."""
    score, missing_count, is_edited = curve.missing
    effect = score - np.average(curve.scores, weights=curve.counts)
    if not missing_count or (is_edited and np.isclose(curve.scores, score).any()):
        return
    if abs(effect) < _MIN_EFFECT * curve.effect_scale.unit:
        return
    is_ordered = curve.model.get_feature(curve.feature).is_ordered
    typical_index = int(
        np.searchsorted(curve.cumulative_fractions[1:], 0.5) if is_ordered else curve.counts.argmax()
    )
    cells = np.arange(curve.term.shape[0]) == 0
    evidence = (
        f"for {curve.effect_scale.describe_support(curve.term, cells)}; the model may have learned "
        f"who gets measured"
    )
    if missing_count <= curve.effect_scale.low_support_count:
        evidence = f"which rests on only {curve.effect_scale.describe_training_support(curve.term, cells)}"
    message = f"A missing {curve.title} means {curve.describe_difference(effect)} against a recorded one, {evidence}."
    fraction = missing_count / curve.effect_scale.sample_count
    priority = curve.effect_scale.compute_priority(effect, min(fraction, max(1 - fraction, 0.01)))
    priority *= LOW_SUPPORT_PRIORITY_FACTOR**2 if missing_count <= curve.effect_scale.low_support_count else 1
    suggested_edit = TreatMissingAs(feature=curve.feature, value=curve.get_bin_value(typical_index))
    yield curve.build_finding(
        "missing", "", Region(curve.feature, values=False, missing=True), message, priority, suggested_edit
    )

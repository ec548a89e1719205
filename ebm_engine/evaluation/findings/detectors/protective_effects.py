"""Detection of a yes/no feature whose "yes" lowers the risk."""

from collections.abc import Iterator

import numpy as np

from ebm_engine.editing import MonotonizeFeature
from ebm_engine.evaluation.findings.finding import Finding
from ebm_engine.evaluation.findings.shape_function import ShapeFunction
from ebm_engine.model.descriptions import find_no_yes_bins, format_response_name

_MIN_EFFECT = 0.1


def iterate_protective_findings(curve: ShapeFunction) -> Iterator[Finding]:
    """Yield a finding if `curve` belongs to a yes/no feature whose "yes" lowers the adverse class's probability.

    The test does not depend on which class is displayed.
    """
    adverse_class = curve.effect_scale.adverse_class
    model, no_yes_bins = curve.model, find_no_yes_bins(curve.model, curve.term.axes[0])
    if len(model.classes or ()) != 2 or no_yes_bins is None or not np.isin(no_yes_bins, curve.bins).all():
        return
    no_index, yes_index = np.searchsorted(curve.bins, no_yes_bins).tolist()
    is_second_adverse = adverse_class == model.class_names[1]
    difference = curve.scores[yes_index] - curve.scores[no_index]
    effect = difference if is_second_adverse else -difference
    if -effect < max(_MIN_EFFECT * curve.effect_scale.unit, curve.deviations[[no_index, yes_index]].sum()):
        return
    if curve.has_low_support(slice(yes_index, yes_index + 1)):
        return
    message = (
        f"Should {curve.title} lower {format_response_name(model, adverse_class, adverse_class)}? “Yes” means "
        f"{curve.describe_difference(difference)} against “no”, for {curve.describe_support(yes_index, yes_index + 1)}."
    )
    priority = curve.effect_scale.compute_priority(
        effect,
        min(
            curve.compute_sample_fraction(yes_index, yes_index + 1),
            curve.compute_sample_fraction(no_index, no_index + 1),
        ),
    )
    suggested_edit = MonotonizeFeature(feature=curve.feature, direction="up" if is_second_adverse else "down")
    yield curve.build_finding(
        "protective",
        "",
        curve.select_region(yes_index, yes_index + 1),
        message,
        1.5 * priority,
        suggested_edit,
    )

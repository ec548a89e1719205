"""Rules that a reviewer expects a feature to satisfy, and their verification."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from ebm_engine.editing.monotone import (
    ROUNDING_TOLERANCE,
    Direction,
    build_bin_path,
    build_contrasts,
    compute_max_absolute_score,
    has_ordered_bins,
    resolve_direction,
)
from ebm_engine.errors import InputError
from ebm_engine.model import REAL, Axis, CategoricalAxis, ClassLabel, FloatArray, Model
from ebm_engine.model.descriptions import find_no_yes_bins, format_response_name, get_complement_class
from ebm_engine.model.rebinning import find_source_bins, merge_axes
from ebm_engine.model.yes_no import is_no_label

type Rule = Literal["should rise", "should fall", "should not lower risk"]
RULES: tuple[Rule, ...] = ("should rise", "should fall", "should not lower risk")


class Expectation(Struct, frozen=True, omit_defaults=True):
    """A rule that a feature's effect should satisfy for every row.

    Parameters
    ----------
    feature : str
        The name of the feature.
    rule : {'should rise', 'should fall', 'should not lower risk'}
        'should not lower risk' compares every value with a baseline: "no", the lowest value of an ordered feature,
        or else the most frequent category. For a yes/no feature it equals 'should rise'.
    class_label : str, int, float or bool, optional
        The class that the rule refers to. Required for a multiclass model; a binary model's default is its second.
    """

    feature: str
    rule: Rule
    class_label: ClassLabel | None = None

    def restate_for_class(self, model: Model, is_complement: bool = False) -> Expectation:
        """Return an equivalent expectation that refers to the second class of a binary `model`.

        If `is_complement`, the result refers to the first class instead. The expectation is returned unchanged if
        `model` is not binary, if its class is not in `model`, or if its rule is "should not lower risk", which has no
        equivalent for the other class.
        """
        classes = model.class_names
        label = None if self.class_label is None else str(self.class_label)
        if len(classes) != 2 or self.rule == "should not lower risk" or label not in (None, *classes):
            return self
        opposite: Rule = "should fall" if self.rule == "should rise" else "should rise"
        rule = self.rule if (label == classes[0]) == is_complement else opposite
        return Expectation(self.feature, rule, get_complement_class(model, is_complement))

    def format_description(self, model: Model, is_complement: bool = False) -> str:
        restated = self.restate_for_class(model, is_complement)
        title, response = (
            model.format_term_title([self.feature]),
            format_response_name(model, restated.class_label),
        )
        if self.rule == "should not lower risk":
            return f"{title} should not lower {response}"
        return f"{response} {restated.rule} with {title}"


def list_applicable_rules(model: Model, feature: str) -> tuple[Rule, ...]:
    """List the rules that can be checked for `feature`."""
    return (
        RULES if has_ordered_bins(model, feature) else RULES[2:] if model.get_feature_terms(feature) else ()
    )


def resolve_expected_direction(model: Model, expectation: Expectation) -> tuple[Direction, ClassLabel | None]:
    """Convert `expectation` to the `(direction, class_label)` that the stored scores of `model` must satisfy.

    For a binary model, `class_label` is None and `direction` refers to the second class. Raise InputError if the rule
    cannot be checked for the feature.
    """
    if expectation.rule not in list_applicable_rules(model, expectation.feature):
        raise InputError(
            f"“{expectation.format_description(model)}” cannot be checked: its categories have no order."
        )
    label, is_increasing = expectation.class_label, expectation.rule != "should fall"
    if label is not None and len(model.classes or ()) == 2:
        classes = [str(class_label) for class_label in model.classes or ()]
        if str(label) not in classes:
            raise InputError(f"The model has no class '{label}'.")
        label, is_increasing = None, is_increasing == (str(label) == classes[1])
    return ("up" if is_increasing else "down"), label


def _find_baseline_bin(model: Model, axis: Axis) -> int:
    """Find the bin of `axis` with which "should not lower risk" compares the other bins."""
    if model.get_feature(axis.feature).is_ordered or not isinstance(axis, CategoricalAxis):
        return 1
    term = min(model.get_feature_terms(axis.feature), key=lambda term: len(term.axes))
    weights = np.moveaxis(term.get_effective_weights(), term.features.index(axis.feature), 0)
    weights = weights.reshape(len(weights), -1).sum(axis=1)[
        find_source_bins(term.get_axis(axis.feature), axis)
    ]
    return max(
        range(1, axis.size - 1),
        key=lambda bin_index: (is_no_label(axis.names[bin_index - 1]), weights[bin_index]),
    )


def is_monotone_rule(model: Model, expectation: Expectation) -> bool:
    """Return whether `expectation` requires monotonicity, and not only a comparison with the baseline bin."""
    axis = model.get_feature_terms(expectation.feature)[0].get_axis(expectation.feature)
    return expectation.rule != "should not lower risk" or find_no_yes_bins(model, axis) is not None


class BaselineDeficits(NamedTuple):
    axis: Axis
    #: The bin that represents the absence of the feature.
    baseline_bin: int
    #: For each real bin, an upper bound on how far any row scores below the same row in `baseline_bin`.
    amounts: FloatArray


def compute_baseline_deficits(model: Model, expectation: Expectation) -> BaselineDeficits:
    """Compute how far each bin of the expectation's feature can score below the baseline bin."""
    (direction, label), feature = resolve_expected_direction(model, expectation), expectation.feature
    signed_contrasts = build_contrasts(model, label) * (1 if direction == "up" else -1)
    terms = model.get_feature_terms(feature)
    axis = merge_axes([term.get_axis(feature) for term in terms])
    baseline_bin, min_differences = (
        _find_baseline_bin(model, axis),
        np.zeros((axis.size, signed_contrasts.shape[1])),
    )
    for term in terms:
        table = np.moveaxis(term.scores, term.features.index(feature), 0) @ signed_contrasts
        source_indices = find_source_bins(term.get_axis(feature), axis)
        min_differences += (table - table[source_indices[baseline_bin]]).min(
            axis=tuple(range(1, table.ndim - 1))
        )[source_indices]
    amounts = -min_differences.min(axis=1)[REAL]
    return BaselineDeficits(
        axis,
        baseline_bin,
        np.where(amounts > ROUNDING_TOLERANCE * compute_max_absolute_score(terms), amounts, 0),
    )


def is_expectation_met(model: Model, expectation: Expectation) -> bool:
    """Return whether `model` is guaranteed to satisfy `expectation` for every row.

    The result is True if no term uses the expectation's feature.
    """
    if not model.get_feature_terms(expectation.feature):
        return True
    if not is_monotone_rule(model, expectation):
        return not compute_baseline_deficits(model, expectation).amounts.any()
    direction, label = resolve_expected_direction(model, expectation)
    return resolve_direction(
        build_bin_path(model, expectation.feature), build_contrasts(model, label), direction
    )[1]

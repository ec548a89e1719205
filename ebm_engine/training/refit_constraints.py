"""Constraints on a refit: the terms that it must not change and the expectations that it must preserve."""

from collections.abc import Sequence

from ebm_engine.editing import MonotonizeFeature, apply_change
from ebm_engine.editing.expectations import (
    Expectation,
    Rule,
    is_expectation_met,
    is_monotone_rule,
    resolve_expected_direction,
)
from ebm_engine.editing.history import Entry
from ebm_engine.editing.monotone_constraints import collect_monotone_constraints
from ebm_engine.editing.monotone_repair import compute_minimal_repair
from ebm_engine.errors import InputError
from ebm_engine.model import Model, TermKey

_MAX_REPAIR_PASSES = 20


def find_edited_feature_sets(original: Model, model: Model) -> list[set[str]]:
    """Return the feature set of each term that the reviewer edited or removed."""
    keys = [term.features for term in model.terms if term.edited is not None and term.edited.any()]
    keys += [term.features for term in original.terms if model.find_term(term.features) is None]
    return [set(key) for key in keys]


def find_locked_terms(
    original: Model, model: Model, expectations: Sequence[Expectation] = ()
) -> list[TermKey]:
    """Return the keys of the terms of `model` that a refit must not change.

    These are the edited terms, and the interactions that could undo an edit or a removal because they contain all
    features of the edited or removed term. All terms of a feature are also locked if the feature has more than two
    values and `expectations` gives it the rule "should not lower risk".
    """
    edited_feature_sets = find_edited_feature_sets(original, model) + [
        {expectation.feature}
        for expectation in expectations
        if model.get_feature_terms(expectation.feature) and not is_monotone_rule(model, expectation)
    ]
    return [
        term.features
        for term in model.terms
        if any(key.issubset(term.features) for key in edited_feature_sets)
    ]


def _list_training_constraints(original: Model) -> list[Expectation]:
    """Return the `monotone_constraints` that `original` was trained with, as expectations."""
    constraints = (original.params or {}).get("monotone_constraints")
    # A list is matched to features by index, which is invalid once a feature has been removed from the model.
    if isinstance(constraints, list) and len(constraints) == len(original.features):
        constraints = dict(zip((feature.name for feature in original.features), constraints, strict=True))
    signs = constraints if isinstance(constraints, dict) else {}
    return [
        Expectation(name, "should rise" if sign == 1 else "should fall")
        for name, sign in signs.items()
        if sign
    ]


def _list_edit_constraints(original: Model, model: Model, entries: Sequence[Entry]) -> list[Expectation]:
    """Return the monotone constraints that edits imposed on entire features and that `model` still satisfies."""
    direction_by_rule: dict[Rule, str] = {"should rise": "up", "should fall": "down"}
    imposed = (
        Expectation(constraint.feature, rule, constraint.class_label)
        for constraint in collect_monotone_constraints(original, entries)
        if constraint.where is None and (model.n_outputs == 1 or constraint.class_label is not None)
        for rule, direction in direction_by_rule.items()
        if constraint.direction in (direction, "auto")
    )
    return [expectation for expectation in imposed if is_expectation_met(model, expectation)]


def collect_expectations(
    original: Model, model: Model, entries: Sequence[Entry] = (), expectations: Sequence[Expectation] = ()
) -> list[Expectation]:
    """Return the distinct expectations that a refit of `model` must preserve.

    These are the `monotone_constraints` of `original`, the monotone constraints that the edits in `entries` imposed,
    and the reviewer's `expectations`. Features that no term of `model` reads are omitted.
    """
    all_expectations = (
        *_list_training_constraints(original),
        *_list_edit_constraints(original, model, entries),
        *expectations,
    )
    return [item for item in dict.fromkeys(all_expectations) if model.get_feature_terms(item.feature)]


def restore_expectations(
    model: Model, previous_model: Model, expectations: Sequence[Expectation], locked: Sequence[TermKey]
) -> Model:
    """Repair the refitted `model` so that it satisfies the monotone `expectations`.

    Each repair is the smallest change to the terms that are not in `locked`. An expectation is enforced if
    `previous_model` satisfied it, or if its feature has an unlocked main term. Raise InputError if the result
    violates an expectation that `previous_model` satisfied.
    """
    satisfied = [
        expectation for expectation in expectations if is_expectation_met(previous_model, expectation)
    ]
    # Only an unlocked main term can compensate for a locked term that violates the constraint.
    unlocked_features = {
        term.features[0] for term in model.terms if len(term.axes) == 1 and term.features not in locked
    }
    required = [
        expectation
        for expectation in expectations
        if expectation in satisfied or expectation.feature in unlocked_features
    ]
    required = sorted(
        (expectation for expectation in required if is_monotone_rule(model, expectation)),
        key=lambda expectation: expectation.feature in unlocked_features,
    )
    for pass_index in range(_MAX_REPAIR_PASSES):
        if all(is_expectation_met(model, expectation) for expectation in required):
            break
        fixed_terms = list(locked)
        for expectation in required:
            direction, label = resolve_expected_direction(model, expectation)
            edit = MonotonizeFeature(feature=expectation.feature, direction=direction, class_label=label)
            model = apply_change(model, compute_minimal_repair(model, edit, fixed_terms))
            # One repair may undo another through a shared pair, so later passes keep those pairs fixed.
            if pass_index:
                fixed_terms += [
                    term.features
                    for term in model.get_feature_terms(expectation.feature)
                    if len(term.axes) > 1
                ]
    if violations := [
        expectation.format_description(model)
        for expectation in satisfied
        if not is_expectation_met(model, expectation)
    ]:
        raise InputError(f"This refit would break the expectation that {violations[0]}; try another pair.")
    return model

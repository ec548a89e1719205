"""Verification of a review's expectations and monotone constraints on the current model, for all inputs."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from ebm_engine.editing import MonotonizeFeature
from ebm_engine.editing.expectations import is_monotone_rule, resolve_expected_direction
from ebm_engine.editing.history import Entry
from ebm_engine.editing.monotone import check_monotone
from ebm_engine.editing.monotone_constraints import collect_monotone_constraints
from ebm_engine.errors import InputError
from ebm_engine.evaluation.findings import Expectation, find_contradiction
from ebm_engine.model import Model


class Guarantee(NamedTuple):
    holds: bool
    sentence: str
    #: An expectation, or the id of the last entry that imposed the constraint.
    source: Expectation | int


def check_guarantees(
    original: Model,
    entries: Sequence[Entry],
    model: Model,
    expectations: Sequence[Expectation] = (),
    features: Collection[str] | None = None,
    is_complement: bool = False,
) -> list[Guarantee]:
    """Check whether `model` satisfies `expectations` and the monotone constraints of the active edits in `entries`.

    Return one result per check, with the violations first. If `features` is given, only those features are checked. If
    `is_complement` is true, the messages describe the first class of a binary model.
    """
    results = []
    for expectation in (item for item in expectations if features is None or item.feature in features):
        violation, description = (
            find_contradiction(model, expectation, is_complement),
            expectation.format_description(model, is_complement),
        )
        message = f"It was expected that {description}, and that is so for every case."
        if violation:
            message = violation.message.replace("You expect that", "It was expected that", 1)
        results.append(Guarantee(violation is None, message, expectation))
    expected_constraints = {
        MonotonizeFeature(feature=item.feature, direction=direction, class_label=label)
        for item in expectations
        if model.get_feature_terms(item.feature) and is_monotone_rule(model, item)
        for direction, label in [resolve_expected_direction(model, item)]
    }
    for edit, entry_id in collect_monotone_constraints(original, entries).items():
        if edit in expected_constraints or (features is not None and edit.feature not in features):
            continue
        # A feature that has since been removed has no direction.
        with suppress(InputError):
            result = check_monotone(
                model,
                edit.feature,
                edit.direction,
                edit.where,
                edit.class_label,
                edit.include_edges,
                is_complement,
            )
            results.append(Guarantee(result.holds, result.sentence, entry_id))
    return sorted(results, key=lambda item: item.holds)

"""Subgroup conditions with the display names and labels of a model."""

from collections.abc import Iterable

from ebm_engine.evaluation.cohorts.conditions import Condition, format_conditions
from ebm_engine.model import Model
from ebm_engine.model.labels import get_labels


def _label_condition(model: Model, condition: Condition) -> Condition:
    labels = get_labels(model, condition.column) if condition.operator in ("in", "not in") else {}
    values = tuple(labels.get(value, value) for value in condition.values)
    return Condition(model.format_term_title([condition.column]), condition.operator, values)


def describe_conditions(model: Model, conditions: Iterable[Condition]) -> str:
    """Format `conditions` for display. Unlike that of `format_conditions`, the result is not meant to be parsed."""
    return format_conditions(_label_condition(model, condition) for condition in conditions)

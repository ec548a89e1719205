"""Functions that describe, validate and copy the outcome column and class settings of a `Binding`."""

import pandas as pd
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.binding_inference import list_target_values, with_target
from ebm_engine.formatting import format_list
from ebm_engine.model import Model
from ebm_engine.model.adverse_class import classify_outcome_polarity
from ebm_engine.model.descriptions import (
    describe_prediction_target,
    find_outcome_display_name,
    format_response_name,
    get_probability_noun,
    infer_adverse_index,
    infer_model_adverse_index,
)


def describe_outcome_question(model: Model, binding: Binding) -> str | None:
    """Describe the choice of outcome column or class mapping that `binding` still requires from the user.

    Metrics cannot be computed until that choice is made. Return None if no choice is pending.
    """
    if binding.needs_outcome_classes:
        return (
            f"It is not clear which value of '{binding.target}' stands for which of the model's classes "
            f"({format_list(model.class_names)})."
        )
    if binding.target is None and binding.target_candidates:
        return (
            "It is not clear which column, if any, holds the outcome. "
            f"Candidates: {format_list(binding.target_candidates, len(binding.target_candidates))}."
        )
    return None


def require_outcomes(model: Model, binding: Binding) -> None:
    """Raise InputError unless `binding` has outcomes. The message states the choice that the user must make."""
    if not binding.has_outcomes:
        question = describe_outcome_question(model, binding) or "Choose its outcome column first."
        raise InputError(f"The outcomes of {binding.table_name or 'the table'} are not known. {question}")


def is_complement_shown(model: Model, binding: Binding | None) -> bool:
    """Return whether `binding` selects the first class of a binary `model` as the positive class.

    The model stores the score of its second class, so the displayed scores are then negated.
    """
    classes = model.class_names
    return len(classes) == 2 and binding is not None and binding.positive_class == classes[0]


def _find_outcome_value(binding: Binding, label: str) -> str | None:
    return next((value for value, name in binding.outcome_classes.items() if name == label), None)


def _is_identity_mapping(binding: Binding) -> bool:
    return all(value == label for value, label in binding.outcome_classes.items())


def find_adverse_class(model: Model, binding: Binding | None = None) -> str | None:
    """Return the name of the class that represents the harmful outcome, or None if `model` is not binary.

    The first of these sources that identifies a class is used: `binding.adverse_class`, the class names and target
    name of `model`, and the values and name of the outcome column. The default is the second class, which by
    convention is the event. `binding.positive_class` does not affect the result.
    """
    classes = model.class_names
    if len(classes) != 2:
        return None
    if binding is not None and binding.adverse_class in classes:
        return binding.adverse_class
    index = infer_model_adverse_index(model)
    if index is None and binding is not None and binding.target is not None:
        values = [_find_outcome_value(binding, label) or "" for label in classes]
        index = infer_adverse_index(values, binding.target)
    return classes[1 if index is None else index]


def describe_prediction(model: Model, binding: Binding | None, positive_class: str | None = None) -> str:
    """Describe the displayed prediction of `model`, such as "the chance of death = 'no'".

    The described class is `positive_class`, or else the positive class of `binding`, or else the last class. If `model`
    has no `target_name`, the description uses the name and the values of the outcome column of `binding`.
    """
    classes, column = model.class_names, binding.target if binding and binding.has_outcomes else None
    label = positive_class or (binding.positive_class if binding else None) or next(reversed(classes), None)
    display_name = find_outcome_display_name(model, label)
    if len(classes) > 2 and display_name:
        return f"the probability of {display_name} ({len(classes)} classes)"
    if len(classes) > 2:
        target = model.target_name or (column if binding and _is_identity_mapping(binding) else None)
        return f"the probability of {f'{target} =' if target else 'class'} '{label}' ({len(classes)} classes)"
    if label is None or len(classes) != 2:
        return describe_prediction_target(model, column)
    adverse_class = find_adverse_class(model, binding)
    if model.target_name or display_name:
        return format_response_name(model, label, adverse_class)
    noun = get_probability_noun(model, label, adverse_class)
    value = _find_outcome_value(binding, label) if binding and column else None
    if value is None:
        return f"the {noun} of class '{label}'"
    # A value such as "died" needs no column name to be understood.
    subject = f"'{value}'" if classify_outcome_polarity(value) else f"{column} = '{value}'"
    return f"the {noun} of {subject}" + (f" (class '{label}')" if value != label else "")


def validate_class_name(model: Model, label: str) -> str:
    """Return `label` after checking that it is one of the model's classes."""
    if label not in (classes := model.class_names):
        raise InputError(f"The model has no class '{label}'; it has {format_list(classes) or 'none'}.")
    return label


def replace_adverse_class(model: Model, binding: Binding, label: str) -> Binding:
    if len(model.class_names) != 2:
        raise InputError(
            f"The adverse class '{label}' requires a model with two classes, not {len(model.class_names)}."
        )
    return replace(binding, adverse_class=validate_class_name(model, label))


def replace_positive_class(model: Model, binding: Binding, label: str) -> Binding:
    """Return a copy of `binding` whose positive class is `label`.

    If this changes the positive class of a binary model, the threshold becomes `1 - threshold`, so that it still
    separates the same rows.
    """
    classes, threshold = model.class_names, binding.threshold
    if len(classes) == 2 and label != binding.positive_class and threshold is not None:
        threshold = round(1 - threshold, 15)
    return replace(binding, positive_class=validate_class_name(model, label), threshold=threshold)


def inherit_binding_settings(
    model: Model, frame: pd.DataFrame, proposed: Binding, previous: Binding | None
) -> Binding:
    """Copy the user's settings from the `previous` binding to `proposed`, the inferred binding of `frame`.

    The positive class, threshold and adverse class are always copied. Feature columns and the outcome column are
    copied only if `frame` has them, and the class mapping only if `frame` does not contradict it.
    """
    if previous is None:
        return proposed
    columns = {feature: name for feature, name in previous.columns.items() if name in frame.columns}
    binding = replace(
        proposed,
        columns=proposed.columns | columns,
        positive_class=previous.positive_class,
        threshold=previous.threshold,
        adverse_class=previous.adverse_class,
    )
    if previous.target is None or previous.target not in frame.columns:
        return binding
    binding = with_target(model, frame, binding, previous.target)
    values = set(list_target_values(frame, previous.target))
    has_same_coding = previous.outcome_classes and previous.outcome_classes.keys() <= values
    if has_same_coding and not binding.outcome_classes:
        return replace(binding, outcome_classes=previous.outcome_classes)
    # If the mapping inferred from `frame` contradicts the previous mapping, clear it so that the user is asked again.
    if has_same_coding and not previous.outcome_classes.items() <= binding.outcome_classes.items():
        return replace(binding, outcome_classes={})
    return binding

"""Descriptions of scores and bins for reviewers: odds instead of log-odds, round values instead of cuts."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ebm_engine.formatting import find_roundest_number, format_number
from ebm_engine.model import Axis, CategoricalAxis, ClassLabel, Model
from ebm_engine.model.adverse_class import find_adverse_label_index
from ebm_engine.model.columns import format_label
from ebm_engine.model.labels import get_labels
from ebm_engine.model.yes_no import is_no_label, is_yes_label


def find_representative_value(model: Model, axis: Axis, bin_index: int) -> float | str:
    """Return a value that represents the real bin `bin_index` of `axis`.

    The value is the first label of a categorical bin, or the number with the fewest digits in a continuous bin.
    """
    if isinstance(axis, CategoricalAxis):
        return axis.slots[bin_index - 1][0]
    edges = axis.compute_edges(model.get_feature(axis.feature).bounds)
    return find_roundest_number(edges[bin_index - 1], edges[bin_index])


def format_feature_value(model: Model, feature: str, value: float | str) -> str:
    """Format a `value` of `feature`: a label in quotes, or a number with its unit."""
    if label := get_labels(model, feature).get(format_label(value)):
        return f"'{label}'"
    if isinstance(value, str):
        return f"'{value.strip()}'"
    return f"{format_number(value, 10)} {model.get_feature(feature).unit}".rstrip()


def find_no_yes_bins(model: Model, axis: Axis) -> tuple[int, int] | None:
    """Return the bins of "no" and "yes" on `axis`, or None unless the feature has exactly these two values."""
    if isinstance(axis, CategoricalAxis):
        is_no = [is_no_label(name) for name in axis.names]
        if sorted(is_no) != [False, True] or not is_yes_label(axis.names[is_no.index(False)]):
            return None
        return is_no.index(True) + 1, is_no.index(False) + 1
    feature = model.get_feature(axis.feature)
    is_flag = feature.bounds == (0, 1) and (feature.n_unique or axis.size - 2) == 2
    return (axis.find_bin(0), axis.find_bin(1)) if is_flag and axis.find_bin(0) != axis.find_bin(1) else None


def infer_adverse_index(labels: Sequence[str], target_name: str) -> int | None:
    """Return the index of the harmful one of two `labels` of `target_name`, or None if it cannot be inferred."""
    is_yes = [is_yes_label(label) for label in labels]
    has_yes_and_no = sum(is_yes) == 1 and any(map(is_no_label, labels))
    return find_adverse_label_index(labels, target_name, is_yes.index(True) if has_yes_and_no else None)


def get_event_class(model: Model) -> str:
    """Return the label of the class of a binary `model` that the outcome's display name refers to."""
    return model.outcome_names.event_class or model.class_names[-1]


def infer_model_adverse_index(model: Model) -> int | None:
    """Infer the index of the harmful class of a binary `model` from its display names, or else its labels."""
    titles = [model.get_class_title(label) for label in model.class_names]
    event_index = model.class_names.index(get_event_class(model))
    index = find_adverse_label_index(titles, model.outcome_names.outcome, event_index)
    return infer_adverse_index(model.class_names, model.target_name) if index is None else index


def get_probability_noun(
    model: Model, class_label: ClassLabel | None = None, adverse_class: str | None = None
) -> str:
    """Return the noun for the probability of `class_label`: "risk" or "chance".

    The noun is "chance" only for the non-adverse class of a binary model. `class_label` defaults to the second
    class. `adverse_class` defaults to the class inferred from the class and target names, or else to the second
    class.
    """
    labels = model.class_names
    if len(labels) != 2:
        return "risk"
    adverse_class = adverse_class or labels[0 if infer_model_adverse_index(model) == 0 else 1]
    return "risk" if (labels[1] if class_label is None else str(class_label)) == adverse_class else "chance"


def get_complement_class(model: Model, is_complement: bool) -> ClassLabel | None:
    """Return the first class of `model` if `is_complement` is true, and otherwise None.

    Callers interpret None as the default class, which is the second class of a binary model.
    """
    return model.classes[0] if is_complement and model.classes else None


def find_outcome_display_name(model: Model, class_label: ClassLabel | None = None) -> str | None:
    """Return the user's name for the outcome of `class_label`, such as "death" or "'survived'"; None if unnamed."""
    names = model.outcome_names
    if not model.classes:
        return names.outcome or None
    label = str(model.classes[-1] if class_label is None else class_label)
    class_name = names.find_class_name(label)
    if not names.outcome:
        return f"'{class_name}'" if class_name else None
    if len(model.classes) != 2:
        return f"{names.outcome} '{class_name or label}'"
    if label == get_event_class(model):
        return names.outcome
    return f"'{class_name}'" if class_name else f"no {names.outcome}"


def format_case_count(model: Model, count: int) -> str:
    """Format `count` with the model's noun for rows. Only its plural is known, so one row is "1 case"."""
    return "1 case" if count == 1 else f"{count:,} {model.outcome_names.case_noun}"


def has_unnamed_outcome(model: Model) -> bool:
    """Return whether `model` describes its outcome only by numeric codes, by yes and no, or not at all."""
    if model.outcome_names.outcome or model.outcome_names.classes:
        return False
    codes = [label for label in model.class_names if not any(map(str.isalpha, label))]
    if len(model.class_names) > 2:
        return bool(codes)
    has_words = model.is_classifier and not codes and not any(map(is_yes_label, model.class_names))
    return not (has_words or len(model.target_name) > 1)


def format_outcome_name(model: Model, class_label: ClassLabel | None = None) -> str:
    """Return the name of the outcome that increases with the score of `class_label`."""
    if display_name := find_outcome_display_name(model, class_label):
        return display_name
    if not model.classes:
        return model.target_name or "the outcome"
    label = str(model.classes[-1] if class_label is None else class_label).strip()
    is_second_of_two = len(model.classes) == 2 and label == str(model.classes[1]).strip()
    if (class_label is None or is_second_of_two) and is_yes_label(label):
        return model.target_name or "the outcome"
    return f"{model.target_name} = '{label}'" if model.target_name else f"'{label}'"


def format_response_name(
    model: Model, class_label: ClassLabel | None = None, adverse_class: str | None = None
) -> str:
    """Return the name of the prediction, such as "the risk of death" or "the predicted cost"."""
    name = format_outcome_name(model, class_label)
    if model.is_classifier:
        noun = get_probability_noun(model, class_label, adverse_class)
        return "the risk" if (noun, name) == ("risk", "the outcome") else f"the {noun} of {name}"
    return "the prediction" if name == "the outcome" else f"the predicted {name}"


def describe_prediction_target(model: Model, column: str | None = None) -> str:
    """Describe what `model` predicts, such as "the risk of death".

    `column` is used as the target name if `model` has none.
    """
    target = model.outcome_names.outcome or model.target_name or column or ""
    if model.n_outputs > 1:
        return f"{target or 'the outcome'} ({model.n_outputs} classes)"
    return (
        format_response_name(replace(model, target_name=target))
        if model.is_classifier
        else target or "a number"
    )


def describe_effect(
    model: Model, difference: float, class_label: ClassLabel | None = None, is_complement: bool = False
) -> str:
    """Format a `difference` in the stored score as an effect on `class_label`.

    If `is_complement` is true, negate `difference` and format it as an effect on the first class instead.
    """
    if is_complement:
        return format_effect(model, -difference, get_complement_class(model, True))
    return format_effect(model, difference, class_label)


def format_effect(model: Model, difference: float, class_label: ClassLabel | None = None) -> str:
    """Format a score `difference`, such as "odds of death × 1.6" or "predicted cost +120"."""
    name = format_outcome_name(model, class_label)
    predicted = "prediction" if name == "the outcome" else f"predicted {name}"
    if model.link_function.is_ratio_scale:
        # Use enough digits to distinguish a small effect from zero.
        digits = 2 + max(0, -math.floor(math.log10(max(abs(difference), 1e-9) / 0.02 + 1e-9)))
        digits += 0 < difference < 0.4
        ratio = format_number(math.exp(min(difference, 700)), digits)
        odds = "odds" if name == "the outcome" else f"odds of {name}"
        return f"{predicted if model.link_function.is_log else odds} × {ratio}"
    change = ("+" if difference > 0 else "−") + format_number(abs(difference), 2)
    return f"{predicted if model.link_function.is_identity else 'score'} {change}"

"""Matching of classes and categories between separately trained models."""

from collections.abc import Iterable

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model import ClassLabel, Model
from ebm_engine.model.text_values.normalization import casefold_label
from ebm_engine.model.yes_no import is_no_label


def match_labels(labels: Iterable[ClassLabel], other_labels: Iterable[ClassLabel]) -> dict[str, str]:
    """Map each of `labels` to its equivalent in `other_labels`, such as "1.0" to "1" or " Male" to "male".

    Labels without a unique match are omitted.
    """
    source_texts, target_texts = ([str(label) for label in group] for group in (labels, other_labels))
    exact_matches = {label: label for label in set(source_texts) & set(target_texts)}
    unmatched_by_key: dict[str, tuple[list[str], list[str]]] = {}
    for group_index, texts in enumerate((source_texts, target_texts)):
        for text in texts:
            if text not in exact_matches:
                unmatched_by_key.setdefault(casefold_label(text), ([], []))[group_index].append(text)
    return exact_matches | {
        sources[0]: targets[0]
        for sources, targets in unmatched_by_key.values()
        if len(sources) == len(targets) == 1
    }


def has_opposite_class_order(first: Model, second: Model, positive_class: ClassLabel | None = None) -> bool:
    """Return whether the binary models `first` and `second` list their classes in opposite orders.

    If they do, their scores have opposite signs. `positive_class` is the class of `second` that corresponds to the
    last class of `first`. It is required only if the classes cannot be matched by name. Raise InputError if the
    scores of the two models are not comparable.
    """
    if first.link != second.link:
        raise InputError(
            f"These models' scores are on different scales (the links '{first.link}' and '{second.link}')."
        )
    first_classes, second_classes = (model.class_names for model in (first, second))
    if positive_class is not None and (len(second_classes) != 2 or str(positive_class) not in second_classes):
        raise InputError(
            f"The positive class must be a class of the second model, which must be binary; got '{positive_class}'."
        )
    if len(first_classes) != 2:
        return False
    matches = match_labels(first_classes, second_classes)
    negative_flags = [[is_no_label(label) for label in labels] for labels in (first_classes, second_classes)]
    if positive_class is not None:
        is_opposite = str(positive_class) == second_classes[0]
    elif len(matches) == 2:
        is_opposite = matches[first_classes[1]] == second_classes[0]
    elif not matches and sum(negative_flags[0]) == sum(negative_flags[1]) == 1:
        is_opposite = negative_flags[0] != negative_flags[1]
    else:
        raise InputError(
            f"One model has the classes {format_list(first_classes)} and the other {format_list(second_classes)}; "
            f"name the positive class, the one of the latter that stands for '{first_classes[1]}'."
        )
    if is_opposite and not first.link_function.is_symmetric:
        raise InputError(
            f"These models list their classes in opposite orders, "
            f"which the asymmetric link '{first.link}' does not support."
        )
    return is_opposite

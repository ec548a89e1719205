"""The edit that sets display names, units, labels and reference ranges. It changes no prediction."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from ebm_engine.editing.base_edit import BaseEdit
from ebm_engine.errors import InputError
from ebm_engine.formatting import format_count
from ebm_engine.model import CategoricalAxis, Feature, Model
from ebm_engine.model.columns import format_label
from ebm_engine.model.labels import format_reference_range, normalize_title, validate_titles
lazy from ebm_engine.model.text_values.normalization import build_category_matcher, normalize_number


class FeatureDescription(Struct, frozen=True, omit_defaults=True):
    """How one feature is displayed. A field that is None keeps the feature's current value.

    Parameters
    ----------
    feature : str
        The name of the feature.
    display_name, unit : str, optional
        The name and the unit of measurement to display; "" removes it.
    labels : mapping or sequence of (code, label), optional
        The text to display for each category or coded number. It replaces all labels of the feature.
    reference_range : (low, high), optional
        The normal values of a continuous feature. None is an open end, and ``(None, None)`` removes the range.
    """

    feature: str
    display_name: str | None = None
    unit: str | None = None
    labels: tuple[tuple[str, str], ...] | None = None
    reference_range: tuple[float | None, float | None] | None = None

    def __post_init__(self) -> None:
        if self.labels is not None:
            pairs = self.labels.items() if isinstance(self.labels, Mapping) else self.labels
            force_setattr(self, "labels", tuple((format_label(code), str(label)) for code, label in pairs))
        if self.reference_range is not None:
            bounds = tuple(None if bound is None else float(bound) for bound in self.reference_range)
            force_setattr(self, "reference_range", bounds)


class DescribeFeatures(BaseEdit, frozen=True, kw_only=True, tag="describefeatures"):
    """Set the display names, units, labels and reference ranges of any number of features.

    Parameters
    ----------
    descriptions : sequence of FeatureDescription
        One description for each feature to change.
    source : str, default=''
        The name of the data dictionary, for the history.
    """

    descriptions: tuple[FeatureDescription, ...]
    source: str = ""

    def __post_init__(self) -> None:
        force_setattr(self, "descriptions", tuple(self.descriptions))

    def format_description(self, model: Model) -> str:
        if self.source or len(self.descriptions) != 1:
            source = f" from the dictionary {self.source}" if self.source else ""
            return f"Describe {format_count(len(self.descriptions), 'feature')}{source}"
        feature = describe_feature(model, self.descriptions[0])
        parts = [f"Show {feature.name} as '{feature.title}'" + f" in {feature.unit}" * bool(feature.unit)]
        if self.descriptions[0].labels is not None:
            parts.append(format_count(len(feature.labels), "label"))
        if self.descriptions[0].reference_range is not None:
            parts.append(f"reference range {format_reference_range(feature.reference_range) or 'removed'}")
        return ", ".join(parts)


def list_categories(model: Model, name: str) -> list[str]:
    """List the categories of the feature `name` over all terms of `model`."""
    axes = (term.get_axis(name) for term in model.get_feature_terms(name))
    return list(
        dict.fromkeys(
            label for axis in axes if isinstance(axis, CategoricalAxis) for label in axis.bin_by_label
        )
    )


def _resolve_labels(model: Model, feature: Feature, pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Return the labels in `pairs`, keyed by the model's own representation of each code."""
    categories = list_categories(model, feature.name)
    match_category = build_category_matcher(categories)
    labels: dict[str, str] = {}
    for code, label in ((code, label.strip()) for code, label in pairs if label.strip()):
        if feature.kind != "continuous":
            key = match_category(code) or code
        elif (number := normalize_number(code)) is not None:
            key = format_label(float(number))
        else:
            raise InputError(f"'{feature.name}' is a number, so the code '{code}' cannot have a label.")
        if labels.setdefault(key, label) != label:
            raise InputError(f"The code '{code}' of '{feature.name}' has two labels.")
    codes_by_text: dict[str, str] = {}
    for code in categories or labels:
        other = codes_by_text.setdefault(normalize_title(labels.get(code, code)), code)
        if other != code and (label := labels.get(code) or labels.get(other, "")):
            raise InputError(f"'{other}' and '{code}' of '{feature.name}' would both be shown as '{label}'.")
    return labels


def _validate_reference_range(feature: Feature, bounds: tuple[float | None, float | None]) -> None:
    if feature.kind != "continuous":
        raise InputError(f"'{feature.name}' has categories, so it cannot have a reference range.")
    numbers = [bound for bound in bounds if bound is not None]
    if len(bounds) != 2 or not all(map(math.isfinite, numbers)) or numbers != sorted(set(numbers)):
        raise InputError(
            f"The reference range of '{feature.name}' must be a finite lower bound below an upper bound, got {bounds}."
        )


def describe_feature(model: Model, description: FeatureDescription) -> Feature:
    """Return the feature of `model` with `description` applied; the same object if nothing changes."""
    feature = model.get_feature(description.feature)
    fields: dict[str, object] = {
        name: text.strip()
        for name in ("display_name", "unit")
        if (text := getattr(description, name)) is not None
    }
    if description.labels is not None:
        fields["labels"] = _resolve_labels(model, feature, description.labels)
    if description.reference_range == (None, None):
        fields["reference_range"] = None
    elif description.reference_range is not None:
        _validate_reference_range(feature, description.reference_range)
        fields["reference_range"] = description.reference_range
    is_unchanged = all(getattr(feature, name) == value for name, value in fields.items())
    return feature if is_unchanged else replace(feature, **fields)


def resolve_descriptions(
    model: Model, descriptions: Sequence[FeatureDescription]
) -> tuple[tuple[int, Feature], ...]:
    """Return `(index, feature)` for each feature that `descriptions` change; see `Change.put_features`."""
    described: dict[str, Feature] = {}
    for description in descriptions:
        if description.feature in described:
            raise InputError(f"'{description.feature}' has more than one description.")
        described[description.feature] = describe_feature(model, description)
    features = [described.get(feature.name, feature) for feature in model.features]
    validate_titles(model.features, features)
    return tuple(
        (index, feature) for index, feature in enumerate(features) if feature is not model.features[index]
    )


def translate_descriptions(
    edit: DescribeFeatures, new_model: Model, omissions: list[str]
) -> DescribeFeatures:
    """Return `edit` without the descriptions that are invalid for `new_model`, and append why to `omissions`."""
    descriptions = []
    for description in edit.descriptions:
        try:
            describe_feature(new_model, description)
            descriptions.append(description)
        except InputError as error:
            omissions.append(str(error))
    return replace(edit, descriptions=tuple(descriptions))

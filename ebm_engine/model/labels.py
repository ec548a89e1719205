"""The display labels of categories and coded numbers. They affect no prediction and no matching."""

from collections.abc import Iterable

import numpy as np

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_exact_number
from ebm_engine.model.axes import Axis, CategoricalAxis
from ebm_engine.model.columns import format_label
from ebm_engine.model.model import Feature, Model
lazy from ebm_engine.model.text_values.normalization import casefold_text


def find_label(feature: Feature, value: float | str) -> str | None:
    """Return the display label of the category or coded number `value`, or None if it has none."""
    return feature.labels.get(format_label(value)) if feature.labels else None


def format_category(feature: Feature, category: str) -> str:
    """Return the display label of `category`, or `category` itself if it has none."""
    return feature.labels.get(category, category)


def get_labels(model: Model, name: str) -> dict[str, str]:
    """Return the labels of the feature `name`; empty if `model` has no such feature."""
    return next((feature.labels for feature in model.features if feature.name == name), {})


def is_number_code(code: str) -> bool:
    """Return whether `code` is a number as `format_label` writes it."""
    try:
        return format_label(float(code)) == code
    except ValueError:
        return False


def list_codes(feature: Feature) -> list[float]:
    """List the labelled training values of a continuous `feature`, in order; empty unless all values have a label."""
    if feature.kind != "continuous" or not feature.labels or feature.bounds is None:
        return []
    low, high = feature.bounds
    codes = sorted(code for code in map(float, feature.labels) if low <= code <= high)
    return (
        codes if low in codes and high in codes and len(codes) >= (feature.n_unique or high - low + 1) else []
    )


def list_bin_names(feature: Feature, axis: Axis) -> list[str]:
    """List the display name of each real bin of `axis`; empty for a continuous `feature` that is not coded.

    The name of a continuous bin that contains no code is "".
    """
    if isinstance(axis, CategoricalAxis):
        if not feature.labels:
            return list(axis.names)
        return [", ".join(format_category(feature, category) for category in slot) for slot in axis.slots]
    if not (codes := list_codes(feature)):
        return []
    bin_indices = np.searchsorted(axis.cuts, codes, side="right")
    return [
        ", ".join(feature.labels[format_label(code)] for code in np.compress(bin_indices == index, codes))
        for index in range(axis.size - 2)
    ]


def format_reference_range(reference_range: tuple[float | None, float | None] | None) -> str:
    """Format `reference_range` as "0.6 to 1.2", "up to 5" or "60 or more"; "" for None."""
    if reference_range is None:
        return ""
    low, high = (None if bound is None else format_exact_number(bound) for bound in reference_range)
    return f"up to {high}" if low is None else f"{low} or more" if high is None else f"{low} to {high}"


def normalize_title(title: str) -> str:
    """Return a comparison key for `title` that ignores case and whitespace."""
    return casefold_text(title).replace(" ", "")


def find_title_conflicts(
    before: Iterable[Feature], after: Iterable[Feature]
) -> list[tuple[Feature, Feature]]:
    """List `(feature, other)` for each feature of `after` whose title is new and equals the title of `other`.

    Two features that already have equal titles in `before`, or that have no display names, are not a conflict.
    """
    previous_keys = {feature.name: normalize_title(feature.title) for feature in before}
    features_by_key: dict[str, list[Feature]] = {}
    for feature in after:
        features_by_key.setdefault(normalize_title(feature.title), []).append(feature)
    return [
        (feature, other)
        for key, features in features_by_key.items()
        for feature in features
        for other in features
        if other is not feature
        and previous_keys.get(feature.name) != key
        and (feature.display_name or other.display_name)
    ]


def validate_titles(before: Iterable[Feature], after: Iterable[Feature]) -> None:
    """Raise InputError if the change from `before` to `after` gives two features the same title."""
    for feature, other in find_title_conflicts(before, after):
        raise InputError(
            f"'{feature.name}' and '{other.name}' would both be shown as '{other.title}'; "
            "give one of them another display name."
        )

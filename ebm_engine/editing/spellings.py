"""Adding alternative spellings to a feature, and translating them for a retrained model."""

from collections.abc import Iterable

from msgspec.structs import replace

from ebm_engine.editing.changes import Change
from ebm_engine.editing.label_matching import match_labels
from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model import CategoricalAxis, Model
from ebm_engine.model.spellings import has_category

#: Pairs of a spelling and its category label, or None for a missing-value token.
type SpellingPairs = tuple[tuple[str, str | None], ...]

_MAX_DESCRIBED_SPELLINGS = 5


def _list_labels(model: Model, feature: str) -> Iterable[str]:
    axes = (term.get_axis(feature) for term in model.get_feature_terms(feature))
    return {label: None for axis in axes if isinstance(axis, CategoricalAxis) for label in axis.bin_by_label}


def format_spellings(spellings: SpellingPairs) -> str:
    """Format at most `_MAX_DESCRIBED_SPELLINGS` pairs of `spellings`, with escapes for invisible characters."""
    parts = [
        f"{text!r} for {'missing' if label is None else repr(label)}"
        for text, label in spellings[:_MAX_DESCRIBED_SPELLINGS]
    ]
    omitted_count = len(spellings) - len(parts)
    return ", ".join(parts) + (f" and {omitted_count:,} more" if omitted_count else "")


def resolve_spellings(model: Model, name: str, spellings: SpellingPairs) -> Change:
    """Return the change that adds `spellings` to the feature `name`.

    Spellings that are already category labels are skipped.
    """
    feature = model.get_feature(name)
    if feature.kind == "continuous":
        raise InputError(f"'{feature.title}' is continuous, so it has no categories to add spellings to.")
    labels = {label for _, label in spellings if label is not None}
    if unknown_labels := sorted(label for label in labels if not has_category(model, name, label)):
        raise InputError(f"'{feature.title}' has no category {format_list(unknown_labels)}.")
    merged = feature.spellings | {
        text: label for text, label in spellings if not has_category(model, name, text)
    }
    if merged == feature.spellings:
        return Change()
    return Change(put_features=((model.features.index(feature), replace(feature, spellings=merged)),))


def translate_spellings(
    name: str, spellings: SpellingPairs, old_model: Model, new_model: Model, omissions: list[str]
) -> SpellingPairs:
    """Convert the category labels in `spellings` of the feature `name` from `old_model` to `new_model`.

    Pairs whose label has no match in `new_model` are dropped, and a message that lists those labels is appended to
    `omissions`.
    """
    new_labels = match_labels(_list_labels(old_model, name), _list_labels(new_model, name))
    if absent_labels := sorted({label for _, label in spellings if label is not None} - set(new_labels)):
        omissions.append(f"In the new model, '{name}' has no category {format_list(absent_labels)}.")
    return tuple(
        (text, None if label is None else new_labels[label])
        for text, label in spellings
        if label not in absent_labels
    )

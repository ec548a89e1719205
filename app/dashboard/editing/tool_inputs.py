"""Inputs and edit arguments that the editing tools share: unit, class, feature and selection."""

from typing import Any

from app.dashboard.components.inputs import (
    build_checkbox,
    build_dropdown,
    get_selected_option,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.number_range import PERCENTAGE, UNBOUNDED, NumberRange
from app.dashboard.terms import selection
from ebm_engine.editing import Region
from ebm_engine.editing.selection import describe_region
from ebm_engine.errors import InputError
from ebm_engine.model import Feature, Term


def _allows_all_classes(context: RequestContext, has_typed_values: bool) -> bool:
    """Return whether the tool can apply its edit to every class of a multiclass model.

    It cannot if `has_typed_values` is true and the displayed unit is a softmax probability, because the
    probabilities of all classes must sum to 100%.
    """
    return context.model.n_outputs > 1 and not (
        has_typed_values and context.lookups.unit.depends_on_other_classes
    )


def build_class_input(context: RequestContext, has_typed_values: bool = False) -> list[Any]:
    if not _allows_all_classes(context, has_typed_values):
        return []
    return [build_checkbox(context, "tool.all_classes", "Do the same for every class")]


def format_value_label(context: RequestContext, label: str) -> str:
    """Append the graph's unit to `label`."""
    unit = context.lookups.unit
    return f"{label} ({unit.name.lower()}{', %' * unit.is_percent})"


def get_value_range(context: RequestContext) -> NumberRange:
    """Return the range of an input in the graph's unit, which accepts a percent sign if the unit is a risk."""
    return PERCENTAGE if context.lookups.unit.is_percent else UNBOUNDED


def build_edit_arguments(
    context: RequestContext, along: Feature | None = None, has_typed_values: bool = False
) -> dict[str, Any]:
    """Build the keyword arguments that every `TermEdit` takes, from the selection and the graph's unit and class.

    `along` is the feature along whose axis the edit runs, and is ignored for a main effect. `has_typed_values` is
    true if the tool takes numbers in the graph's unit, which can prevent applying the edit to every class.
    """
    unit = context.lookups.unit
    is_for_all = context.form.is_checked("tool.all_classes") and _allows_all_classes(
        context, has_typed_values
    )
    return {
        "term": context.model.get_term(context.view.term).features,
        "where": selection.get_edit_regions(context),
        "class_label": None if is_for_all else unit.class_label,
        "along": along.name if along and len(context.view.term) > 1 else None,
        "unit": "score" if is_for_all and unit.depends_on_other_classes else unit.kind,
        "is_complement": unit.is_complement,
    }


def find_selected_region(context: RequestContext, feature: str) -> Region | None:
    return next(
        (region for region in selection.parse_regions_or_empty(context) if region.feature == feature), None
    )


def reject_unsupported_selection(
    context: RequestContext, cause: str, remedy: str = "", allowed: Region | None = None
) -> None:
    """Raise InputError if any region other than `allowed` is selected, since the tool would ignore that region.

    The error message starts with `cause` and suggests `remedy` as an alternative to clearing the selection.
    """
    if ignored := [region for region in selection.parse_selected_regions(context) if region != allowed]:
        regions = "; ".join(describe_region(context.model, region) for region in ignored)
        alternative = f", or {remedy}" if remedy else ""
        raise InputError(f"{cause}, so it cannot be limited to {regions}. Clear that selection{alternative}.")


def get_term(context: RequestContext) -> Term:
    return context.model.get_term(context.view.term)


def list_features(context: RequestContext, ordered: bool = False) -> dict[str, str]:
    """Return a mapping from name to title for the features of the displayed term, in axis order.

    If `ordered` is true, include only ordered features.
    """
    features = [context.model.get_feature(name) for name in get_term(context).features]
    return {feature.name: feature.title for feature in features if feature.is_ordered or not ordered}


def get_chosen_feature(context: RequestContext, ordered: bool = False) -> Feature:
    return context.model.get_feature(
        get_selected_option(context, "tool.feature", list_features(context, ordered))
    )


def build_feature_input(context: RequestContext, label: str = "Along", ordered: bool = False) -> list[Any]:
    options = list_features(context, ordered)
    is_needed = len(get_term(context).axes) > 1
    return [build_dropdown(context, "tool.feature", label, options, next(iter(options)))] if is_needed else []

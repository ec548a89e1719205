"""The tools for missing values, and for purifying, restoring, removing and naming terms."""

from typing import Any

from msgspec.structs import replace

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.inputs import (
    build_checkbox,
    build_dropdown,
    build_segmented_control,
    build_text_input,
    get_selected_option,
)
from app.dashboard.components.widgets import build_button, build_command_attributes, build_note
from app.dashboard.editing.edit_tool import register_edit_tool
from app.dashboard.editing.tool_inputs import (
    build_class_input,
    build_edit_arguments,
    build_feature_input,
    get_chosen_feature,
    get_term,
    list_features,
    reject_unsupported_selection,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.number_range import get_feature_range
from app.dashboard.framework.registry import Registry
from ebm_engine import editing
from ebm_engine.editing import Edit
from ebm_engine.errors import InputError
from ebm_engine.formatting import format_count
from ebm_engine.model import CategoricalAxis, Feature
from ebm_engine.model.labels import format_reference_range, list_bin_names, normalize_title
from ebm_engine.parsing.descriptions import format_labels, parse_labels, parse_reference_range

registry = Registry()


def _format_missing_value_label(feature: Feature) -> str:
    return f"Score a missing {feature.title} like"


def _render_missing_value_options(context: RequestContext) -> list[Any]:
    feature = get_chosen_feature(context)
    axis, name = get_term(context).get_axis(feature.name), f"tool.like.{feature.name}"
    label = _format_missing_value_label(feature)
    if isinstance(axis, CategoricalAxis):
        value_input = build_dropdown(
            context,
            name,
            label,
            {slot[0]: text for slot, text in zip(axis.slots, list_bin_names(feature, axis), strict=True)},
        )
    else:
        value_input = build_text_input(context, name, label)
    has_other_terms = len(context.model.get_feature_terms(feature.name)) > 1
    all_terms_inputs = [
        build_checkbox(context, "tool.everywhere", "In every graph that uses this feature", True)
    ] * has_other_terms
    return [*build_feature_input(context, "Feature"), value_input, *all_terms_inputs]


@register_edit_tool(
    registry,
    "treat_missing",
    "Missing",
    "u",
    "Treat a missing value like a value that you choose.",
    _render_missing_value_options,
)
def build_missing_value_edit(context: RequestContext) -> Edit:
    feature = get_chosen_feature(context)
    missing_bin = editing.Region(feature.name, values=False, missing=True)
    cause = f"This tool scores every missing {feature.title}"
    reject_unsupported_selection(context, cause, "use Set", allowed=missing_bin)
    name, label = f"tool.like.{feature.name}", _format_missing_value_label(feature)
    value = (
        context.form.parse_number(name, label, allowed=get_feature_range(feature))
        if feature.kind == "continuous"
        else context.form.find_text(name)
    )
    if not isinstance(value, float | str):
        raise InputError(f"Choose a value for “{label}”.")
    term_key = None if context.form.is_checked("tool.everywhere", True) else get_term(context).features
    return editing.TreatMissingAs(feature=feature.name, value=value, term=term_key)


@register_edit_tool(
    registry,
    "purify",
    "Purify",
    "p",
    "Move what each feature explains alone into its own graph. No prediction changes.",
    get_disabled_reason=lambda context: (
        None if len(context.view.term) > 1 else "Only a pair can be purified."
    ),
)
def build_purify_edit(context: RequestContext) -> Edit:
    reject_unsupported_selection(context, "Purify works on the whole pair")
    return editing.Purify(term=get_term(context).features)


def _get_restore_disabled_reason(context: RequestContext) -> str | None:
    original_term = context.review.original.find_term(context.view.term)
    if original_term is None:
        return "The uploaded model did not have this graph."
    return "This graph has not been edited." if original_term is context.lookups.term else None


@register_edit_tool(
    registry,
    "restore",
    "Restore",
    "o",
    "Put back the uploaded model's scores in the selection, and revert any fit that depends on them.",
    build_class_input,
    _get_restore_disabled_reason,
)
def build_restore_edit(context: RequestContext) -> Edit:
    return editing.Restore(**build_edit_arguments(context))


def _list_removal_options(context: RequestContext) -> dict[str, str]:
    options = {"term": "This graph only"}
    for name, title in list_features(context).items():
        interaction_count = sum(len(term.axes) > 1 for term in context.model.get_feature_terms(name))
        options[f"feature {name}"] = (
            f"The feature {title}"
            + f", with its {format_count(interaction_count, 'pair')}" * bool(interaction_count)
        )
    return options


@register_edit_tool(
    registry,
    "remove",
    "Remove",
    "x",
    "Take it out of the model. Its average effect moves to the baseline.",
    lambda context: [
        build_segmented_control(
            context,
            "tool.what",
            "What to remove",
            _list_removal_options(context),
            orientation="vertical",
            fullWidth=True,
        )
    ],
)
def build_removal_edit(context: RequestContext) -> Edit:
    reject_unsupported_selection(context, "Remove takes out whole graphs", "use Flatten to give it no effect")
    removal_target = get_selected_option(context, "tool.what", _list_removal_options(context))
    if removal_target == "term":
        return editing.RemoveTerm(term=get_term(context).features)
    return editing.RemoveFeature(feature=removal_target.removeprefix("feature "))


def _render_label_options(context: RequestContext) -> list[Any]:
    feature = get_chosen_feature(context)
    return [
        *build_feature_input(context, "Feature"),
        build_text_input(
            context,
            f"tool.name.{feature.name}",
            "Display name",
            feature.display_name,
            placeholder=feature.name,
        ),
        build_text_input(
            context, f"tool.unit.{feature.name}", "Unit", feature.unit, placeholder="such as mg/dL"
        ),
        build_text_input(
            context,
            f"tool.labels.{feature.name}",
            "Labels of categories or codes",
            format_labels(feature.labels),
            placeholder="such as 0 = No | 1 = Yes",
        ),
        *[
            build_text_input(
                context,
                f"tool.range.{feature.name}",
                "Reference range",
                format_reference_range(feature.reference_range),
                placeholder="such as 0.6 to 1.2",
            )
        ]
        * (feature.kind == "continuous"),
        build_note(f"Tables are still matched by the name '{feature.name}'."),
        build_button(
            "Set all features from a data dictionary…",
            build_command_attributes(open_dialog, name="dictionary"),
            "link",
        ),
    ]


@register_edit_tool(
    registry,
    "label",
    "Name and unit",
    "l",
    "How this feature is shown. No prediction changes.",
    _render_label_options,
    in_toolbar=False,
)
def build_label_edit(context: RequestContext) -> Edit:
    feature = get_chosen_feature(context)
    display_name = context.form.get_text(f"tool.name.{feature.name}", feature.display_name).strip()
    unit = context.form.get_text(f"tool.unit.{feature.name}", feature.unit).strip()
    description = editing.FeatureDescription(feature.name, display_name, unit)
    labels_text, range_text = format_labels(feature.labels), format_reference_range(feature.reference_range)
    if (text := context.form.get_text(f"tool.labels.{feature.name}", labels_text)) != labels_text:
        description = replace(description, labels=tuple(parse_labels(text)))
    if (text := context.form.get_text(f"tool.range.{feature.name}", range_text)) != range_text:
        bounds, range_unit = parse_reference_range(text)
        if range_unit and normalize_title(range_unit) != normalize_title(unit):
            raise InputError(f"The reference range is in {range_unit}; enter that as the unit, or omit it.")
        description = replace(description, reference_range=bounds)
    return editing.DescribeFeatures(descriptions=(description,))

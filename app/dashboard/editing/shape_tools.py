"""The tools that compute a new shape from the selected scores."""

from typing import Any

from app.dashboard.components.inputs import (
    build_checkbox,
    build_segmented_control,
    build_text_input,
    get_selected_option,
)
from app.dashboard.editing.cut_points import parse_cut_points
from app.dashboard.editing.edit_tool import register_edit_tool
from app.dashboard.editing.tool_inputs import (
    build_class_input,
    build_edit_arguments,
    build_feature_input,
    find_selected_region,
    get_chosen_feature,
    list_features,
    reject_unsupported_selection,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.number_range import NumberRange
from app.dashboard.framework.registry import Registry
from ebm_engine import editing
from ebm_engine.editing import Edit
from ebm_engine.editing.curve_fitting import MAX_DEGREES
from ebm_engine.editing.monotone import has_ordered_bins
from ebm_engine.editing.monotone_defaults import resolve_monotone_defaults

registry = Registry()

_FLATTEN_LEVELS = {"mean": "Mean", "left": "Left edge", "right": "Right edge", "zero": "Zero"}
_DIRECTIONS = {"auto": "Auto", "up": "Up", "down": "Down"}
_INTERPOLATION_METHODS = {"ends": "Between the ends", "line": "Weighted line"}
_DEGREE_LABELS = {"polynomial": "Degree", "natural": "Degrees of freedom"}
_STEP_SOURCES = {"count": "Best cut points", "cuts": "My cut points"}
_CUTS_LABEL = "A new step starts at"
_SMOOTHING_METHODS = {"spline": "Smoothing", "natural": "Natural", "polynomial": "Polynomial"}


def _get_ordered_tool_disabled_reason(context: RequestContext) -> str | None:
    """Return the reason for disabling the tools that need an ordered feature.

    Return None if the displayed term has an ordered feature.
    """
    return None if list_features(context, ordered=True) else "These categories have no order to follow."


def _render_flatten_options(context: RequestContext) -> list[Any]:
    levels = (
        _FLATTEN_LEVELS
        if not _get_ordered_tool_disabled_reason(context)
        else {"mean": "One shared score", "zero": "Zero"}
    )
    levels = levels if context.lookups.unit.kind == "score" else levels | {"zero": "No effect"}
    feature_inputs = (
        build_feature_input(context, ordered=True)
        if context.form.get_text("tool.to") in ("left", "right")
        else []
    )
    return [
        build_segmented_control(context, "tool.to", "Flatten to", levels, fullWidth=True),
        *feature_inputs,
        *build_class_input(context),
    ]


@register_edit_tool(
    registry, "flatten", "Flatten", "f", "Give everything selected one shared score.", _render_flatten_options
)
def build_flatten_edit(context: RequestContext) -> Edit:
    level = get_selected_option(context, "tool.to", _FLATTEN_LEVELS)
    along = get_chosen_feature(context, ordered=True) if level in ("left", "right") else None
    return editing.Flatten(to=level, **build_edit_arguments(context, along))


def _get_monotonize_disabled_reason(context: RequestContext) -> str | None:
    is_ordered_main_effect = len(context.view.term) == 1 and has_ordered_bins(
        context.model, context.view.term[0]
    )
    return None if is_ordered_main_effect else _get_ordered_tool_disabled_reason(context)


def _applies_to_whole_feature(context: RequestContext) -> bool:
    """Return whether Monotonize corrects the sum of all the feature's terms, instead of only the displayed term."""
    return bool(_get_ordered_tool_disabled_reason(context)) or context.form.is_checked(
        "tool.every_case", len(context.view.term) == 1
    )


def _render_monotonize_options(context: RequestContext) -> list[Any]:
    inputs = [build_segmented_control(context, "tool.direction", "Direction", _DIRECTIONS, fullWidth=True)]
    region = find_selected_region(
        context, get_chosen_feature(context, ordered=not _get_ordered_tool_disabled_reason(context)).name
    )
    edge_inputs = (
        [build_checkbox(context, "tool.edges", "Include the steps at the selection's edges", True)]
        if region
        else []
    )
    if _get_ordered_tool_disabled_reason(context):
        return [*inputs, *edge_inputs]
    label = "For every case: correct all of this feature's graphs together"
    whole_feature_checkbox = build_checkbox(context, "tool.every_case", label, len(context.view.term) == 1)
    return [*inputs, *build_feature_input(context, ordered=True), whole_feature_checkbox, *edge_inputs]


def build_monotone_edit(context: RequestContext) -> editing.Monotonize | editing.MonotonizeFeature:
    """Build the Monotonize tool's edit from the form fields.

    The defaults for an "auto" direction and for the lower edge of the selection are left unresolved.
    `build_resolved_monotone_edit` resolves them.
    """
    direction, feature = (
        get_selected_option(context, "tool.direction", _DIRECTIONS),
        get_chosen_feature(context, ordered=not _get_ordered_tool_disabled_reason(context)),
    )
    include_edges, unit = context.form.is_checked("tool.edges", True), context.lookups.unit
    if _applies_to_whole_feature(context):
        region = find_selected_region(context, feature.name)
        cause = f"“For every case” covers all values of the features other than {feature.title}"
        reject_unsupported_selection(context, cause, "untick it", allowed=region)
        return editing.MonotonizeFeature(
            feature=feature.name,
            direction=direction,
            where=region,
            class_label=unit.class_label,
            include_edges=include_edges,
            is_complement=unit.is_complement,
        )
    return editing.Monotonize(
        direction=direction, include_edges=include_edges, **build_edit_arguments(context, feature)
    )


@register_edit_tool(
    registry,
    "monotonize",
    "Monotonize",
    "m",
    "Make it only rise or only fall, changing as little as possible.",
    _render_monotonize_options,
    _get_monotonize_disabled_reason,
    class_dependent_fields=("tool.direction",),
)
def build_resolved_monotone_edit(context: RequestContext) -> Edit:
    edit = build_monotone_edit(context)
    return context.review.function_cache(
        resolve_monotone_defaults, edit, context.model, context.review.state.expectations, max_size=1
    )


@register_edit_tool(
    registry,
    "rescale",
    "Rescale",
    "r",
    "Multiply the distance from the neutral line: 0.5 halves the effect, 0 takes it away.",
    lambda context: [build_text_input(context, "tool.factor", "Factor", "0.5"), *build_class_input(context)],
    get_value_labels=lambda context: {"tool.factor": "Factor"},
)
def build_rescale_edit(context: RequestContext) -> Edit:
    return editing.Rescale(
        factor=context.form.require_number("tool.factor", "Factor", "0.5"), **build_edit_arguments(context)
    )


@register_edit_tool(
    registry,
    "interpolate",
    "Interpolate",
    "i",
    "Replace the selection with a straight line.",
    lambda context: [
        build_segmented_control(context, "tool.line", "Line", _INTERPOLATION_METHODS, fullWidth=True),
        *build_feature_input(context, ordered=True),
        *build_class_input(context),
    ],
    _get_ordered_tool_disabled_reason,
)
def build_interpolate_edit(context: RequestContext) -> Edit:
    return editing.Interpolate(
        method=get_selected_option(context, "tool.line", _INTERPOLATION_METHODS),
        **build_edit_arguments(context, get_chosen_feature(context, True)),
    )


def _render_smooth_options(context: RequestContext) -> list[Any]:
    method = get_selected_option(context, "tool.curve", _SMOOTHING_METHODS)
    inputs: list[Any] = [
        build_segmented_control(context, "tool.curve", "Kind of curve", _SMOOTHING_METHODS, fullWidth=True)
    ]
    if method != "spline":
        inputs.append(build_text_input(context, "tool.degrees", _DEGREE_LABELS[method], "3"))
    else:
        inputs.append(
            build_checkbox(
                context, "tool.by_hand", "Set the spline's strength myself, not by cross-validation"
            )
        )
        if context.form.is_checked("tool.by_hand"):
            slider_props = {"type": "range", "min": 0, "max": 1, "step": 0.02}
            inputs.append(
                build_text_input(
                    context, "tool.strength", "Strength", "0.5", inputProps=slider_props, variant="unstyled"
                )
            )
    return [*inputs, *build_feature_input(context, ordered=True), *build_class_input(context)]


@register_edit_tool(
    registry,
    "smooth",
    "Smooth",
    "s",
    "Even out the noise with a smooth curve fitted to the selection.",
    _render_smooth_options,
    _get_ordered_tool_disabled_reason,
)
def build_smooth_edit(context: RequestContext) -> Edit:
    method, edit_arguments = (
        get_selected_option(context, "tool.curve", _SMOOTHING_METHODS),
        build_edit_arguments(context, get_chosen_feature(context, ordered=True)),
    )
    if method != "spline":
        return editing.Smooth(
            method=method,
            degrees=context.form.require_integer(
                "tool.degrees", _DEGREE_LABELS[method], "3", NumberRange(1, MAX_DEGREES)
            ),
            **edit_arguments,
        )
    return editing.Smooth(
        strength=context.form.parse_number("tool.strength", "Strength", "0.5", NumberRange(0, 1))
        if context.form.is_checked("tool.by_hand")
        else None,
        **edit_arguments,
    )


def _has_typed_cuts(context: RequestContext) -> bool:
    return get_chosen_feature(context).kind == "continuous" and context.form.get_text("tool.by") == "cuts"


def _render_simplify_options(context: RequestContext) -> list[Any]:
    inputs: list[Any] = []
    if get_chosen_feature(context).kind == "continuous":
        inputs.append(build_segmented_control(context, "tool.by", "Steps", _STEP_SOURCES, fullWidth=True))
    if _has_typed_cuts(context):
        inputs.append(build_text_input(context, "tool.cuts", _CUTS_LABEL, placeholder="such as 65; 80"))
    else:
        inputs.append(build_text_input(context, "tool.steps", "Number of steps", "3"))
    return [*inputs, *build_feature_input(context), *build_class_input(context)]


@register_edit_tool(
    registry,
    "simplify",
    "Simplify",
    "n",
    "Reduce it to a few steps, at the best cut points or at your own. Categories form groups.",
    _render_simplify_options,
)
def build_simplify_edit(context: RequestContext) -> Edit:
    edit_arguments = build_edit_arguments(context, get_chosen_feature(context))
    if _has_typed_cuts(context):
        cuts = parse_cut_points(context.form.get_text("tool.cuts"), _CUTS_LABEL)
        return editing.Simplify(cuts=cuts, **edit_arguments)
    step_count = context.form.require_integer("tool.steps", "Number of steps", "3", NumberRange(1))
    return editing.Simplify(steps=step_count, **edit_arguments)

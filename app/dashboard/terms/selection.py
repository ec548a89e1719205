"""The selection on a term. Its form fields are the only state; dragging on the graph writes to them."""

from typing import Any

from dash import html

from app.dashboard.components.inputs import (
    build_checkbox,
    build_dropdown,
    build_multi_select,
    build_text_input,
)
from app.dashboard.components.widgets import build_button, build_command_attributes, build_row
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.number_range import get_feature_range
from app.dashboard.framework.registry import Registry
from ebm_engine.editing import Region
from ebm_engine.editing.round_bounds import BoundRounder
from ebm_engine.editing.selection import (
    build_region,
    expand_labels,
    format_bound,
    get_first_labels,
    insert_region_cuts,
)
from ebm_engine.errors import InputError
from ebm_engine.evaluation.glossary import GLOSSARY
from ebm_engine.figures.axis_scales import AxisScale, format_bin_labels
from ebm_engine.figures.plot_data import find_first_bin
from ebm_engine.figures.terms import find_default_slices
from ebm_engine.formatting import format_exact_number
from ebm_engine.model import Axis, CategoricalAxis, Term
from ebm_engine.model.labels import list_bin_names

registry = Registry()

_UNBOUNDED_TOKENS = {"low": "min", "high": "max"}
_BOUND_LABELS = {"low": "from", "high": "to under"}


def _format_bound_label(context: RequestContext, axis: Axis, end: str) -> str:
    return f"{context.model.format_term_title([axis.feature])} {_BOUND_LABELS[end]}"


def _parse_bound(context: RequestContext, axis: Axis, axis_index: int, end: str) -> float | None:
    name = f"select.{end}.{axis_index}"
    return (
        None
        if context.form.get_text(name).strip().lower() == _UNBOUNDED_TOKENS[end]
        else context.form.parse_number(
            name,
            _format_bound_label(context, axis, end),
            allowed=get_feature_range(context.model.get_feature(axis.feature)),
        )
    )


def _parse_region(context: RequestContext, axis: Axis, axis_index: int) -> Region | None:
    missing, unseen = (
        context.form.is_checked(f"select.{name}.{axis_index}") for name in ("missing", "unseen")
    )
    if isinstance(axis, CategoricalAxis):
        labels = tuple(context.form.get_items(f"select.categories.{axis_index}"))
        region = Region(
            axis.feature, None, None, expand_labels(axis, labels) or None, bool(labels), missing, unseen
        )
    else:
        has_bounds = any(
            context.form.get_text(f"select.{end}.{axis_index}").strip() for end in _UNBOUNDED_TOKENS
        )
        low, high = (_parse_bound(context, axis, axis_index, end) for end in _UNBOUNDED_TOKENS)
        if low is not None and high is not None and low >= high:
            raise InputError(
                f"{_format_bound_label(context, axis, 'low')}: '{format_bound(low)}' must be below "
                f"{_format_bound_label(context, axis, 'high')}: '{format_bound(high)}'."
            )
        rounded_bounds = tuple(
            (float(cut_text), bound)
            for end, bound in zip(_UNBOUNDED_TOKENS, (low, high), strict=True)
            if bound is not None and (cut_text := context.form.get_text(f"select.cut.{end}.{axis_index}"))
        )
        cuts = {bound: cut for cut, bound in rounded_bounds}
        low, high = (None if bound is None else cuts.get(bound, bound) for bound in (low, high))
        exact_bounds = tuple(
            bound
            for end, bound in zip(_UNBOUNDED_TOKENS, (low, high), strict=True)
            if bound is not None and context.form.is_checked(f"select.is_cut.{end}.{axis_index}")
        )
        region = Region(
            axis.feature, low, high, None, has_bounds, missing, unseen, exact_bounds, rounded_bounds
        )
        insert_region_cuts(axis, region)
    return region if region.values or missing or unseen else None


def parse_selected_regions(context: RequestContext) -> tuple[Region, ...]:
    """Parse the selection on the graph's two axes; raise InputError for an invalid bound."""
    axes = context.lookups.term.axes[:2] if context.lookups.term else ()
    return tuple(
        filter(None, (_parse_region(context, axis, axis_index) for axis_index, axis in enumerate(axes)))
    )


def parse_regions_or_empty(context: RequestContext) -> tuple[Region, ...]:
    """Parse the selection on the graph's two axes; return no regions if a bound is invalid."""
    try:
        return parse_selected_regions(context)
    except InputError:
        return ()


def get_slice_regions(context: RequestContext, term: Term) -> tuple[Region, ...]:
    """Return the regions that define the displayed two-dimensional slice of `term`.

    A graph shows only the first two features. Each further feature is fixed at one bin, and the result has one region
    for each such bin. The result is empty if `term` has at most two features.
    """
    regions = []
    for axis, default in zip(term.axes[2:], find_default_slices(term), strict=True):
        bin_index = int(context.form.get_text(f"slice.{axis.feature}", "-1"))
        regions.append(build_region(axis, [bin_index]) if 0 <= bin_index < axis.size else default)
    return tuple(regions)


def get_edit_regions(context: RequestContext) -> tuple[Region, ...]:
    """Return the regions that a tool edits.

    These are the selected regions, plus the regions of the displayed slice unless "edit all slices" is checked.
    """
    is_sliced = context.lookups.term is not None and not context.form.is_checked("select.all_slices")
    return parse_selected_regions(context) + (
        get_slice_regions(context, context.lookups.term) if context.lookups.term and is_sliced else ()
    )


def set_region_fields(context: RequestContext, axis_index: int, region: Region) -> None:
    """Write `region` to the selection fields of the axis at `axis_index`."""
    axis = context.model.get_term(context.view.term).axes[axis_index]
    for end, bound in (("low", region.low), ("high", region.high)):
        text, cut_text = _UNBOUNDED_TOKENS[end] if bound is None else format_bound(bound), None
        if bound is not None and (rounded_bound := dict(region.rounded_bounds).get(bound)) is not None:
            text, cut_text = format_exact_number(rounded_bound), format_exact_number(bound)
        context.form.set_value(f"select.cut.{end}.{axis_index}", cut_text)
        context.form.set_value(
            f"select.{end}.{axis_index}", text if region.values and region.categories is None else None
        )
        context.form.set_value(f"select.is_cut.{end}.{axis_index}", bound in region.exact_bounds or None)
    context.form.set_value(f"select.categories.{axis_index}", get_first_labels(axis, region.categories or ()))
    context.form.set_value(f"select.missing.{axis_index}", region.missing)
    context.form.set_value(f"select.unseen.{axis_index}", region.unseen)


@registry.register_field_hook("select.")
def mark_bound_as_typed(context: RequestContext, name: str) -> None:
    """Stop treating a selection bound as an exact bin edge after the user has edited it.

    `name` is the bound's field name without the "select." prefix, such as "low.0".
    """
    context.form.clear_fields(f"select.is_cut.{name}")
    context.form.clear_fields(f"select.cut.{name}")


def load_bound_rounder(context: RequestContext) -> BoundRounder:
    """Return the cached `BoundRounder` for all datasets of the review."""
    row_sets = [score_cache.table.rows for score_cache in context.lookups.load_score_caches().values()]
    return context.review.function_cache(BoundRounder, context.review.original, *row_sets, max_size=1)


def set_selection(context: RequestContext, regions: tuple[Region, ...]) -> None:
    """Replace the selection and the visible slice with `regions`."""
    context.form.clear_fields("select.")
    term = context.model.get_term(context.view.term)
    for region in regions:
        axis_index = term.features.index(region.feature)
        if axis_index < 2:
            set_region_fields(context, axis_index, region)
        else:
            context.form.set_value(
                f"slice.{region.feature}", str(find_first_bin(term.axes[axis_index], region))
            )


def select_bins_between(
    context: RequestContext, axis_index: int, scale: AxisScale, endpoints: list[float], add: bool
) -> None:
    """Select the bins between the two coordinates in `endpoints` on the axis at `axis_index`.

    If `add` is true, add the bins to the current selection; on a categorical axis, deselect them instead if all of
    them are already selected.
    """
    axis, bins = scale.axis, set(scale.find_selected_bins(*endpoints))
    if add and (previous_region := _parse_region(context, axis, axis_index)):
        previous_bins = {
            index
            for start, end in scale.compute_region_intervals(previous_region)
            for index in scale.find_selected_bins(start, end)
        }
        bins = (
            previous_bins - bins
            if bins <= previous_bins and isinstance(axis, CategoricalAxis)
            else previous_bins | bins
        )
    region = load_bound_rounder(context).round_region(build_region(axis, sorted(bins)))
    set_region_fields(context, axis_index, region)


@registry.register_command("clear_selection")
def clear_selection(context: RequestContext) -> None:
    context.form.clear_fields("select.")


def _render_axis_inputs(context: RequestContext, term: Term, axis_index: int) -> html.Div:
    axis = term.axes[axis_index]
    title = context.model.format_term_title([axis.feature])
    if isinstance(axis, CategoricalAxis):
        names = list_bin_names(context.model.get_feature(axis.feature), axis)
        options = {slot[0]: name or "(empty)" for slot, name in zip(axis.slots, names, strict=True)}
        name = f"select.categories.{axis_index}"
        inputs: list[Any] = [
            build_multi_select(
                context, name, f"Categories of {title}", options, placeholder="categories…", flex=1
            )
        ]
    else:
        low, high = (
            build_text_input(
                context,
                f"select.{end}.{axis_index}",
                _format_bound_label(context, axis, end),
                shows_label=False,
                w=104,
            )
            for end in _BOUND_LABELS
        )
        inputs = [_BOUND_LABELS["low"], low, _BOUND_LABELS["high"], high]
    return build_row(
        html.Span(title if len(term.axes) > 1 else "Select", className="selection-name", title=title),
        *inputs,
        build_checkbox(context, f"select.missing.{axis_index}", "missing"),
        build_checkbox(
            context,
            f"select.unseen.{axis_index}",
            "unseen",
            wrapperProps={"data-explanation": GLOSSARY["Unseen"]},
        ),
        build_button(
            "Clear", build_command_attributes(clear_selection), "borderless", title="Select nothing (Esc)"
        )
        if not axis_index
        else None,
    )


@registry.register_panel("selection", "graphs")
def render_selection_inputs(context: RequestContext) -> list[Any]:
    term = context.lookups.term
    if term is None:
        return []
    rows = [_render_axis_inputs(context, term, axis_index) for axis_index in range(min(len(term.axes), 2))]
    for axis, slice_region in zip(term.axes[2:], get_slice_regions(context, term), strict=True):
        title = context.model.format_term_title([axis.feature])
        options = {
            str(index): label
            for index, label in enumerate(format_bin_labels(axis, context.model.get_feature(axis.feature)))
        }
        slice_dropdown = build_dropdown(
            context,
            f"slice.{axis.feature}",
            f"Slice of {title}",
            options,
            str(find_first_bin(axis, slice_region)),
            False,
        )
        all_slices_checkbox = (
            build_checkbox(context, "select.all_slices", "edit all slices") if axis is term.axes[2] else None
        )
        rows.append(
            build_row(
                html.Span(title, className="selection-name"),
                html.Span("shown at"),
                slice_dropdown,
                all_slices_checkbox,
            )
        )
    return rows

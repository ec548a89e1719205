"""The Graphs tab: one term's graph, its toolbar, and the pointer commands on it."""

from typing import Any
from urllib.parse import urlencode

from dash import dcc, html

from app.dashboard.audit.term_notes import toggle_review_status
from app.dashboard.components.explanations import build_option_explanations
from app.dashboard.components.inputs import (
    build_checkbox,
    build_class_dropdown,
    build_segmented_control,
    get_selected_option,
)
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_data_attributes,
    build_data_grid,
    build_note,
    paginate_items,
)
from app.dashboard.editing import draw_tool
from app.dashboard.editing.term_tools import build_label_edit as label_tool
from app.dashboard.editing.tool_inputs import get_value_range
from app.dashboard.editing.tool_panel import open_tool
from app.dashboard.editing.value_tools import build_shift_edit
from app.dashboard.evaluation.active_subgroup import get_active_conditions, get_subgroup_predictions
from app.dashboard.evaluation.distributions import list_distributions
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import LazyContent
from app.dashboard.framework.registry import Registry
from app.dashboard.terms import selection, term_list
from app.dashboard.terms.graph_display import build_pair_view_dropdown, get_curve_axis, render_legend
from app.dashboard.terms.lookup_table import format_lookup_rows
from app.dashboard.terms.navigation import close_tool, get_ranked_terms
from app.dashboard.terms.term_list import open_adjacent_term
from app.review.cache import FunctionCache
from ebm_engine.editing.units import get_unit_names
from ebm_engine.errors import InputError
from ebm_engine.evaluation.explanations.observed_effects import estimate_observed_effects
from ebm_engine.figures import theme
from ebm_engine.figures.axis_scales import AxisScale
from ebm_engine.figures.plot_data import PlotData, compute_shared_score_range
from ebm_engine.figures.terms import build_term_figure
from ebm_engine.figures.units import Unit
from ebm_engine.formats.exports.lookup_tables import build_lookup_table
from ebm_engine.formatting import format_exact_number, format_percentage

registry = Registry()

_SPANS = {"bulk": "Most cases", "full": "Full range", "quantile": "Even spread", "selection": "Selection"}
_CATEGORY_SPANS, _MAX_CATEGORIES_WITHOUT_ZOOM = {"bulk": "All", "selection": "Zoom to the selection"}, 30
_EMPTY_FIGURE = theme.build_figure([], xaxis={"visible": False}, yaxis={"visible": False})
_TABLE_PAGE_SIZE = 200
_MAX_HIDDEN_VALUE_DATASETS, _MIN_HIDDEN_FRACTION = 3, 0.001


@registry.register_tab("graphs", "Graphs")
def build_layout() -> list[Any]:
    navigation_shortcuts = [("ArrowDown j", 1), ("ArrowUp k", -1)]
    editor = [
        html.Div(
            [html.Div(id="term-title"), html.Div(id="term-display", className="row")], className="term-head"
        ),
        html.Div(id="toolbar", role="toolbar"),
        html.Div(id="term-guarantee", className="slow"),
        html.Div(id="graph-legend"),
        html.Div([html.Div(id="plot"), html.Div(id="term-table")], className="plot"),
        html.Div(id="graph-notes", className="note"),
        html.Div(id="graph-options", className="row"),
        html.Div(id="selection"),
        html.Span(
            hidden=True, **build_command_attributes(toggle_review_status) | build_data_attributes(key="d")
        ),
        *(
            html.Span(
                hidden=True,
                **build_command_attributes(open_adjacent_term, by=offset) | build_data_attributes(key=keys),
            )
            for keys, offset in navigation_shortcuts
        ),
    ]
    return [term_list.build_layout(), html.Section(editor, className="editor")]


def build_plot_data(context: RequestContext) -> PlotData | None:
    """Build the plot data of the displayed term; return None if the model has no graphs.

    If `view.term` is in no version of the model, replace it with the top-ranked term.
    """
    review, preview = context.review, context.preview
    existing_term = context.lookups.term or review.original.find_term(context.view.term)
    is_previewed = preview and preview.result.find_term(context.view.term)
    if not (existing_term and existing_term.features == context.view.term) and not is_previewed:
        context.view.term = next((term.features for term, _ in get_ranked_terms(review)), ())
    if not context.view.term:
        return None
    plot_data = PlotData(
        context.model,
        context.view.term,
        original=review.original
        if len(context.view.term) == 1 or context.form.is_checked("compare", True)
        else None,
        preview=preview.result if preview else None,
        output=context.lookups.output_index,
        unit_kind=context.lookups.unit.kind,
        is_complement=context.lookups.unit.is_complement,
        span=get_selected_option(context, "span", _SPANS),
        selection=selection.parse_regions_or_empty(context),
        score_range=compute_shared_score_range(context.model, context.lookups.output_index)
        if context.form.is_checked("shared_range")
        else None,
        shows_all_classes=context.form.is_checked("all_classes", True),
        curve_axis=get_curve_axis(context),
    )
    if context.lookups.term is None:
        plot_data = plot_data._replace(original=review.original)
    return plot_data._replace(slices=selection.get_slice_regions(context, plot_data.term))


@registry.register_command("load_plot")
def load_plot(context: RequestContext) -> None:
    context.view.has_plot = True


@registry.register_panel("plot")
def render_plot_container(context: RequestContext) -> LazyContent | None:
    """Render the Plotly component, or return None until `view.has_plot` is set or the Graphs tab is opened.

    Plotly takes about a second to load, so deferring it keeps the other tabs from waiting for it.
    """
    context.view.has_plot |= context.view.tab == "graphs"
    if not context.view.has_plot:
        return None
    config: Any = theme.CONFIG
    return LazyContent(
        "loaded", lambda: dcc.Graph(id="graph", figure=_EMPTY_FIGURE, config=config, responsive=True)
    )


@registry.register_panel("graph", "graphs", prop="figure", empty_value=_EMPTY_FIGURE)
def render_term_figure(context: RequestContext) -> theme.Figure:
    plot_data = build_plot_data(context)
    if plot_data is None:
        return _EMPTY_FIGURE
    figure = _get_cached_figure(context, _add_observed_effects(context, plot_data))
    if draw_tool.is_drawing(context):
        return draw_tool.add_control_points(context, figure, plot_data.build_scale(0))
    return figure


@registry.register_panel("graph-legend", "graphs")
def render_graph_legend(context: RequestContext) -> LazyContent | None:
    plot_data = build_plot_data(context)
    if plot_data is None or context.form.get_text("form") == "table":
        return None
    return render_legend(_get_cached_figure(context, _add_observed_effects(context, plot_data)))


def _add_observed_effects(context: RequestContext, plot_data: PlotData) -> PlotData:
    has_overlay = context.form.is_checked("overlay") and plot_data.curve_axis is None
    if has_overlay and context.lookups.score_cache and context.lookups.term:
        observed_effects = estimate_observed_effects(
            context.lookups.score_cache.table,
            get_subgroup_predictions(context, context.lookups.score_cache, context.model),
            context.view.term,
            context.lookups.output_index,
        )
        plot_data = plot_data._replace(observed=tuple(observed_effects))
    return plot_data


def _get_cached_figure(context: RequestContext, plot_data: PlotData) -> theme.Figure:
    if len(plot_data.key) == 1 and context.form.is_checked("distributions", True):
        plot_data = plot_data._replace(distributions=list_distributions(context, plot_data.term.axes[0]))
    # The figure's parts use a separate cache, since a cache that referenced itself would outlive its review.
    return context.review.function_cache(
        _build_editable_figure, plot_data, context.review.function_cache(FunctionCache)
    )


def _build_editable_figure(plot_data: PlotData, cache: FunctionCache) -> theme.Figure:
    figure = build_term_figure(plot_data, cache)
    figure["layout"] |= {"dragmode": False, "showlegend": False}
    figure["layout"]["margin"]["t"] = 24 if figure["layout"].get("annotations") else 8
    return figure


@registry.register_post_render_hook
def precompute_applied_figure(context: RequestContext) -> None:
    """Cache the figure that will be displayed once the preview is applied.

    This runs while the user types a reason, so that applying the preview need not build the figure.
    """
    plot_data = build_plot_data(context) if context.view.tab == "graphs" else None
    if plot_data and plot_data.preview and plot_data.preview.find_term(plot_data.key):
        _get_cached_figure(context, plot_data._replace(model=plot_data.preview, preview=None))


@registry.register_panel("term-title", "graphs")
def render_term_title(context: RequestContext) -> Any:
    name = context.model.format_term_title(context.view.term)
    rename_action = build_command_attributes(open_tool, tool=label_tool.name) | {
        "aria-label": "Display name and unit"
    }

    def build_heading() -> list[Any]:
        rename_button = build_button(
            "",
            rename_action,
            "borderless icon icon-pencil",
            key="l",
            title="Name, unit, labels and data dictionary (L)",
        )
        return [html.H2(name, title=name), rename_button]

    return LazyContent(name, build_heading) if name else None


@registry.register_panel("term-display", "graphs")
def render_display_controls(context: RequestContext) -> list[Any]:
    units = {kind: context.lookups.unit._replace(kind=kind).name for kind in get_unit_names(context.model)}
    downloads = [
        build_button(label, action, "small borderless", title=f"Download this graph as {label}")
        for label, action in (
            ("CSV", build_command_attributes(download_term)),
            ("SVG", build_data_attributes(image="svg")),
            ("PNG", build_data_attributes(image="png")),
        )
    ]
    return [
        build_class_dropdown(context),
        build_segmented_control(
            context,
            "unit",
            "Read the scores as",
            units,
            context.lookups.unit.kind,
            **build_option_explanations(units.values()),
        )
        if len(units) > 1
        else None,
        build_segmented_control(context, "form", "Show as", {"graph": "Graph", "table": "Table"}),
        html.Div(downloads, className="downloads icon icon-download"),
    ]


@registry.register_panel("graph-options", "graphs")
def render_graph_options(context: RequestContext) -> list[Any]:
    kinds = {
        feature.kind for feature in context.review.original.features if feature.name in context.view.term[:2]
    }
    is_edited = context.lookups.term is not context.review.original.find_term(context.view.term)
    spans = _SPANS if "continuous" in kinds else _CATEGORY_SPANS
    binding = context.lookups.binding
    has_many_categories = (
        context.lookups.term is not None
        and max(context.lookups.term.shape[:2]) > _MAX_CATEGORIES_WITHOUT_ZOOM
    )
    return [
        build_pair_view_dropdown(context),
        build_segmented_control(
            context, "span", "Horizontal range", spans, **build_option_explanations(spans.values())
        )
        if "continuous" in kinds or has_many_categories
        else None,
        build_checkbox(context, "shared_range", "Same scale for all"),
        build_checkbox(
            context, "compare", "Original beside it" if get_curve_axis(context) is None else "Original", True
        )
        if len(context.view.term) > 1 and is_edited
        else None,
        build_checkbox(context, "overlay", f"Outcomes ({binding.target})")
        if binding and context.lookups.has_outcomes and get_curve_axis(context) is None
        else None,
        build_checkbox(context, "distributions", "Datasets", True)
        if binding and len(context.view.term) == 1
        else None,
        build_checkbox(context, "all_classes", "All classes", True)
        if context.model.n_outputs > 1 and len(context.view.term) == 1
        else None,
    ]


def _describe_hidden_values(context: RequestContext, scale: AxisScale) -> str:
    """Describe how much of the training data and of each dataset is outside the visible range of `scale`."""
    subject = "of the subgroup" if get_active_conditions(context) else "of the cases"
    fractions = {
        f"{subject} in {theme.truncate_middle(distribution.name, 30)}": fraction
        for distribution in list_distributions(context, scale.axis)
        if (fraction := distribution.compute_hidden_fraction(scale)) >= _MIN_HIDDEN_FRACTION
    }
    largest = sorted(fractions.items(), key=lambda item: -item[1])[:_MAX_HIDDEN_VALUE_DATASETS]
    if scale.hidden_fraction:
        largest.append(("of the training data", scale.hidden_fraction))
    if not largest:
        return ""
    parts = [f"{format_percentage(fraction)} {source}" for source, fraction in largest]
    name = theme.truncate_middle(scale.feature.title, 30)
    return f"Outer values of {name} ({', '.join(parts)}) are out of view."


@registry.register_panel("graph-notes", "graphs")
def render_graph_notes(context: RequestContext) -> Any:
    plot_data = build_plot_data(context)
    if plot_data is None:
        return "This model has no graphs: it predicts the same for every case."
    if context.lookups.term is None and not context.preview:
        return "This graph has been removed. Revert that under History to bring it back."
    messages = [context.lookups.unit.explanation]
    for axis_index in plot_data.list_plotted_axes():
        messages.append(_describe_hidden_values(context, plot_data.build_scale(axis_index)))
    if len(plot_data.key) > 1 and plot_data.curve_axis is None and plot_data.term.weights is not None:
        messages.append("Greyed cells had no training cases.")
    return " ".join(filter(None, messages))


@registry.register_panel("term-table", "graphs")
def render_term_table(context: RequestContext) -> Any:
    if context.form.get_text("form") != "table" or context.lookups.term is None:
        return None
    previewed_term = context.preview and context.preview.result.find_term(context.view.term)
    model, term = (
        (context.preview.result, previewed_term)
        if context.preview and previewed_term
        else (context.model, context.lookups.term)
    )
    frame = build_lookup_table(model, term)
    if context.lookups.unit.is_complement:
        frame = frame.rename(columns={"score": f"stored score: {Unit(model).title}"})
    if context.lookups.unit.kind != "score" or context.lookups.unit.is_complement:
        unit = context.lookups.unit._replace(model=model)
        frame.insert(
            frame.columns.get_loc("edited"),
            unit.title + " (%)" * unit.is_percent,
            unit.convert_scores(term.scores).ravel(),
        )
    page_slice, pager_controls = paginate_items(context, "page.graph", len(frame), _TABLE_PAGE_SIZE)
    rows = format_lookup_rows(context, term, frame, page_slice)
    caption = build_note("These are the previewed scores.") if previewed_term else None
    return [
        build_data_grid({name: name for name in frame.columns}, rows),
        html.Div([caption, pager_controls], className="row"),
    ]


@registry.register_command("download_term")
def download_term(context: RequestContext) -> None:
    query = urlencode({"feature": context.view.term, "revision": context.review.revision}, doseq=True)
    context.effects["download"] = f"reviews/{context.review.id}/term?{query}"


@registry.register_command("drag_select")
def select_dragged_range(context: RequestContext, x: list[float], y: list[float], add: bool = False) -> None:
    """Select the bins under a drag or click. `x` and `y` hold its endpoints in data coordinates."""
    plot_data = build_plot_data(context)
    if plot_data is None or context.lookups.term is None:
        return
    for axis_index, endpoints in zip(plot_data.list_plotted_axes(), (x, y), strict=False):
        selection.select_bins_between(context, axis_index, plot_data.build_scale(axis_index), endpoints, add)


@registry.register_command("place_point")
def place_control_point(
    context: RequestContext,
    point_id: str | None,
    x: list[float] | None,
    y: list[float] | None,
    y_range: list[float] | None = None,
) -> None:
    """Add or move a control point of the Draw tool; see `draw_tool.place_pointer_point`."""
    if plot_data := build_plot_data(context):
        draw_tool.place_pointer_point(context, plot_data.build_scale(0), point_id, x, y, y_range)


@registry.register_command("drag_shift")
def shift_dragged_selection(context: RequestContext, start: float, end: float) -> None:
    """Preview a shift of the selection from `start` to `end`, which are y values in the displayed unit."""
    if context.lookups.term is None:
        raise InputError("This graph has been removed.")
    is_ratio = context.lookups.unit.kind == "ratio"
    amount = end / start if is_ratio else end - start
    if context.view.tool != build_shift_edit.name:
        close_tool(context)
        context.view.tool = build_shift_edit.name
    elif (
        previous_amount := context.form.parse_number(
            "tool.value", "Multiply by" if is_ratio else "Add", allowed=get_value_range(context)
        )
    ) is not None:
        amount = amount * previous_amount if is_ratio else amount + previous_amount
    # Keep three significant digits of the change; a ratio near 1 needs more digits in total.
    is_near_one = is_ratio and abs(amount - 1) < 0.1
    rounded = round(1 + float(f"{amount - 1:.3g}"), 12) if is_near_one else float(f"{amount:.3g}")
    context.form.set_value("tool.value", format_exact_number(rounded))

"""The Validation tab: its controls, and the section that is selected."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dash import html

from app.dashboard.components.inputs import build_segmented_control, get_selected_option
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
)
from app.dashboard.datasets import binding
from app.dashboard.datasets.problem_summary import render_problem_summary
from app.dashboard.editing import refit
from app.dashboard.editing.recalibration import RECALIBRATE_TOOL, get_recalibration_disabled_reason
from app.dashboard.editing.tool_panel import open_tool
from app.dashboard.evaluation import row_filter
from app.dashboard.evaluation.challengers import render_challengers
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.validation.comparison import render_comparison_section
from app.dashboard.validation.drift import render_drift_section
from app.dashboard.validation.subgroups import render_subgroups_section
from app.dashboard.validation.updating import render_update_section

registry = Registry()
registry.register_panel("validation-problems", "validation", slow=True)(render_problem_summary)


class Section(NamedTuple):
    label: str
    #: Called only if the review has a dataset.
    render: Callable[[RequestContext], list[Any]]
    #: False for a section that displays the progress of a job, which a slow panel cannot poll.
    is_slow: bool = True


#: By the value of the field `section`, in display order.
SECTIONS = {
    "performance": Section("Performance", render_comparison_section),
    "subgroups": Section("Subgroups", render_subgroups_section),
    "drift": Section("Drift", render_drift_section),
    "update": Section("Update", render_update_section, is_slow=False),
    "challengers": Section("Challengers", lambda context: [render_challengers(context)], is_slow=False),
}


@registry.register_tab("validation", "Validation")
def build_layout() -> list[Any]:
    return [
        html.Div(id="validation-problems", className="match-problems"),
        html.Div(id="validation-sections", className="row"),
        html.Div(id="validation-controls", className="row"),
        html.Div(id="validation-section", className="stack slow"),
        html.Div(id="validation-job-section", className="stack"),
    ]


def _get_selected_section(context: RequestContext) -> Section:
    return SECTIONS[get_selected_option(context, "section", SECTIONS)]


@registry.register_panel("validation-sections", "validation")
def render_section_selector(context: RequestContext) -> Any:
    if context.lookups.score_cache is None:
        return None
    labels = {name: section.label for name, section in SECTIONS.items()}
    return build_segmented_control(context, "section", "Section", labels)


@registry.register_panel("validation-controls", "validation")
def render_controls(context: RequestContext) -> list[Any]:
    recalibrate_button = build_button(
        "Recalibrate…",
        build_command_attributes(open_tool, tool=RECALIBRATE_TOOL.name),
        "align-end",
        disabled_reason=get_recalibration_disabled_reason(context),
    )
    if context.lookups.score_cache is None:
        return [recalibrate_button, refit.build_refit_button(context)]
    return [
        *row_filter.build_filter_inputs(context, context.lookups.score_cache),
        *binding.build_class_and_threshold_inputs(context, inline=True),
        recalibrate_button,
        refit.build_refit_button(context),
    ]


@registry.register_panel("validation-section", "validation", slow=True)
def render_selected_section(context: RequestContext) -> Any:
    if context.lookups.score_cache is None:
        return row_filter.render_attach_table_prompt(
            context, "Compare the original and the edited model on your own cases"
        )
    section = _get_selected_section(context)
    return section.render(context) if section.is_slow else None


@registry.register_panel("validation-job-section", "validation")
def render_selected_job_section(context: RequestContext) -> Any:
    section = _get_selected_section(context)
    return None if section.is_slow or context.lookups.dataset is None else section.render(context)

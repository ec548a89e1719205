"""The list of feature modules, and the Dash callbacks that serve them."""

from typing import Any

import dash_mantine_components as dmc
from dash import MATCH, ClientsideFunction, Dash, Input, Output, State, dcc, html, set_props

from app.dashboard.audit import comments, findings, notifications, sign_off, term_notes
from app.dashboard.cases import card, what_if
from app.dashboard.components import dialog, job_progress
from app.dashboard.datasets import (
    active_mappings,
    binding,
    mapping_editor,
    match_report,
    outcome_question,
    problem_summary,
    removal,
    sampling_question,
    spellings,
    threshold,
)
from app.dashboard.datasets import dialog as dataset_dialog
from app.dashboard.datasets import selection as dataset_selection
from app.dashboard.dialogs import compare, dictionary, export, help, names, outcome_names
from app.dashboard.editing import (
    draw_tool,
    range_widening,
    recalibration,
    refit,
    shape_tools,
    term_tools,
    tool_panel,
    toolbar,
    value_tools,
)
from app.dashboard.evaluation import case_download, challengers, impact, row_filter, subgroup_builder
from app.dashboard.framework import commands, dispatch
from app.dashboard.framework.registry import Registry
from app.dashboard.guidance import bar as guide_bar
from app.dashboard.guidance import commands as guide_commands
from app.dashboard.pages import home, palette, review, router, training
from app.dashboard.tabs import cases, graphs, history, overview, validation
from app.dashboard.terms import class_change, drafts, navigation, selection, term_list, unit_choice
from app.dashboard.validation import updating
from app.review import ReviewService
from ebm_engine.figures import theme

#: Tabs appear, and panels are rendered, in this order.
FEATURE_REGISTRIES = (
    commands.registry,
    dialog.registry,
    job_progress.registry,
    binding.registry,
    dataset_dialog.registry,
    dataset_selection.registry,
    match_report.registry,
    active_mappings.registry,
    mapping_editor.registry,
    problem_summary.registry,
    outcome_question.registry,
    sampling_question.registry,
    removal.registry,
    spellings.registry,
    threshold.registry,
    class_change.registry,
    guide_commands.registry,
    guide_bar.registry,
    drafts.registry,
    navigation.registry,
    selection.registry,
    term_list.registry,
    challengers.registry,
    impact.registry,
    row_filter.registry,
    subgroup_builder.registry,
    findings.registry,
    notifications.registry,
    sign_off.registry,
    term_notes.registry,
    comments.registry,
    compare.registry,
    dictionary.registry,
    export.registry,
    case_download.registry,
    help.registry,
    names.registry,
    outcome_names.registry,
    unit_choice.registry,
    recalibration.registry,
    refit.registry,
    updating.registry,
    tool_panel.registry,
    range_widening.registry,
    shape_tools.registry,
    draw_tool.registry,
    value_tools.registry,
    term_tools.registry,
    toolbar.registry,
    overview.registry,
    graphs.registry,
    cases.registry,
    card.registry,
    what_if.registry,
    validation.registry,
    history.registry,
    home.registry,
    palette.registry,
    review.registry,
    training.registry,
)
_THEME: Any = {
    "fontFamily": theme.FONT,
    "primaryColor": "blue",
    "primaryShade": {"light": 8, "dark": 8},
    "defaultRadius": 6,
    "fontSizes": {"xs": "13px", "sm": "13px", "md": "14px"},
}
_STORE_IDS = ("commands", "reply", "slow-request", "slow-reply")


def install_dashboard(app: Dash, service: ReviewService, boot_id: str) -> None:
    """Set the root layout of `app` and register its callbacks.

    `boot_id` identifies this server process, so that the browser can detect a restart.
    """
    registry = Registry(FEATURE_REGISTRIES)
    app.layout = dmc.MantineProvider(
        [
            dcc.Location(id="address"),
            html.Div(id="screen"),
            *(html.Data(id=name, hidden=True) for name in _STORE_IDS),
        ],
        theme=_THEME,
        defaultColorScheme="auto",
    )
    router.check_page_layouts(registry, app.layout)

    @app.callback(Output("screen", "children"), Output("reply", "value"), Input("address", "search"))
    def open_page(search: str | None) -> tuple[Any, Any]:
        layout, reply = router.open_page(registry, service, search or "")
        return layout, reply | {"boot": boot_id}

    def process_request(payload: Any, slow: bool) -> dict[str, Any]:
        reply, updates = dispatch.handle_request(registry, service, payload, slow)
        for element, props in updates.items():
            set_props(element, props)
        return reply | {"boot": boot_id, "serial": payload["serial"]}

    @app.callback(
        Output("reply", "value", allow_duplicate=True), Input("commands", "value"), prevent_initial_call=True
    )
    def run_commands(payload: Any) -> dict[str, Any]:
        return process_request(payload, slow=False)

    @app.callback(Output("slow-reply", "value"), Input("slow-request", "value"), prevent_initial_call=True)
    def render_slow_panels(payload: Any) -> dict[str, Any]:
        return process_request(payload, slow=True)

    # A renderer hook, since each clientside callback makes the browser traverse every component.
    app.renderer = "var renderer = new DashRenderer({request_post: window.workbench.handleCallbackOutputs});"
    app.clientside_callback(
        ClientsideFunction("workbench", "handleDialogToggle"),
        Input("dialog", "opened"),
        prevent_initial_call=True,
    )
    picker_id_pattern = {"picker": MATCH, "instance": MATCH}
    app.clientside_callback(
        ClientsideFunction("workbench", "handleDropdownChange"),
        Output(picker_id_pattern, "className"),
        Input(picker_id_pattern, "value"),
        State(picker_id_pattern, "id"),
        prevent_initial_call=True,
    )

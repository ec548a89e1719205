"""The toolbar above the graph: the editing tools, grouped by intent."""

from typing import Any

from dash import html

from app.dashboard.components.widgets import (
    build_aria_label,
    build_button,
    build_command_attributes,
    build_data_attributes,
)
from app.dashboard.editing.tool_panel import open_tool
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import LazyContent, Tool
from app.dashboard.framework.registry import Registry

registry = Registry()

#: The tool names under each caption. assets/editor.css has an icon for each name.
TOOL_GROUPS = {
    "Change the shape": ("flatten", "monotonize", "draw", "smooth", "interpolate", "simplify"),
    "Change the level": ("rescale", "shift", "set_value", "cap"),
    "Reassign": ("treat_missing", "purify"),
    "Take back": ("restore", "remove"),
}


def _build_tool_button(tool: Tool, disabled_reason: str | None) -> html.Button:
    """Build the button of `tool`. The stylesheet displays `data-hint` on hover and on keyboard focus."""
    hint = (
        f"Not available: {disabled_reason}"
        if disabled_reason
        else f"{tool.hint} Key: {(tool.key or '').upper()}"
    )
    attributes = build_command_attributes(open_tool, tool=tool.name) | build_data_attributes(hint=hint)
    attributes["aria-description"] = hint
    if disabled_reason:
        attributes["aria-disabled"] = "true"
    return build_button(tool.label, attributes, f"tool icon-{tool.name}", key=tool.key)


@registry.register_panel("toolbar", "graphs")
def render_toolbar(context: RequestContext) -> LazyContent | None:
    if not context.view.term:
        return None
    tools = context.registry.tools
    disabled_reasons = {
        name: tool.get_disabled_reason(context) for name, tool in tools.items() if tool.in_toolbar
    }

    def build_groups() -> list[Any]:
        return [
            html.Div(
                [_build_tool_button(tools[name], disabled_reasons[name]) for name in names],
                role="group",
                **build_aria_label(caption),
            )
            for caption, names in TOOL_GROUPS.items()
        ]

    return LazyContent(disabled_reasons, build_groups)

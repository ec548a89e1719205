"""Rendering of the panels whose content differs from what the browser shows."""

import hashlib
from typing import Any

import msgspec
from dash import html
from dash.development.base_component import Component

from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import LazyContent, Panel
from app.dashboard.framework.state import Notice
from app.error_messages import format_error_message
from ebm_engine.errors import InputError

Updates = dict[str, dict[str, Any]]
# A reply that contains a new graph contains only these panels. The browser requests the rest after painting the graph.
_GRAPH_PANELS = ("plot", "graph", "term-title", "summary-metrics")
# The tab container must be rendered before the panels in it.
_PRIORITY_PANELS = (*_GRAPH_PANELS, "tab")


def _serialize_component(value: Any) -> Any:
    """Convert `value`, a Dash component or a NumPy scalar, to built-in types.

    This replaces Dash's `to_plotly_json`, which checks every prop that a component could have and took half of the
    time needed to handle a click.
    """
    if not isinstance(value, Component):
        return value.item()
    props = {name: prop for name, prop in vars(value).items() if not name.startswith(("_", "available_"))}
    return {"props": props, "type": value._type, "namespace": value._namespace}


def _serialize_without_input_value(value: Any) -> Any:
    """Serialize the component `value` for fingerprinting, omitting the `value` and `checked` props of an input.

    The browser retains the content of an input, so a change to that content must not cause a re-render.
    """
    serialized = _serialize_component(value)
    if isinstance(value, Component) and "data-field" in serialized["props"]:
        serialized["props"] = {
            key: prop for key, prop in serialized["props"].items() if key not in ("value", "checked")
        }
    return serialized


def _render_panel(context: RequestContext, panel: Panel) -> Any:
    """Return the content of `panel`, or its empty value if the panel is hidden.

    If rendering raises an exception, a "children" panel returns the error message as its content. Any other panel
    returns its empty value, and the message becomes the notice unless the exception is an InputError.
    """
    if not panel.is_visible(context.view):
        return panel.empty_value
    try:
        return panel.render(context)
    except Exception as exception:
        message = format_error_message(exception)
        if panel.prop == "children":
            return html.P(message, className="error-message")
        if not isinstance(exception, InputError):
            context.view.notice = Notice(message, "error")
        return panel.empty_value


def _find_follow_up_command(context: RequestContext, panel: Panel, updates: Updates) -> str | None:
    """Return the name of the command with which the browser should request `panel` later, or None to render it now.

    If `updates` contains a new graph or a new tab, `panel` and all later panels are deferred, so that the browser
    paints the graph or tab first. Nothing is deferred if the request already has effects.
    """
    if context.effects or panel.element in _GRAPH_PANELS:
        return None
    if context.view.tab == "graphs":
        return "refresh" if "graph" in updates else None
    return "fill" if "tab" in updates else None


def _compute_fingerprint(context: RequestContext, panel: Panel, content: Any) -> str:
    """Return a hash of the rendered `content` of `panel`, or "" if `content` is the panel's empty value."""
    if content is panel.empty_value:
        return ""
    hashed_content = content.data if isinstance(content, LazyContent) else content
    mount_count = context.view.tabs_opened * panel.unmounts_with_tab
    return hashlib.sha1(
        msgspec.msgpack.encode([mount_count, hashed_content], enc_hook=_serialize_without_input_value)
    ).hexdigest()[:16]


def render_changed_panels(context: RequestContext, fingerprints: dict[str, str], slow: bool) -> Updates:
    """Render the mounted panels and return the props that differ from those that the browser displays.

    `slow` selects the slow panels instead of the fast ones. `fingerprints` maps each panel name to the hash of its
    displayed content, and is updated in place.
    """
    updates: Updates = {}
    mounted_panels = [
        panel
        for panel in context.registry.panels.values()
        if panel.is_slow == slow and panel.is_mounted(context.view)
    ]
    mounted_panels.sort(
        key=lambda panel: (
            _PRIORITY_PANELS.index(panel.element)
            if panel.element in _PRIORITY_PANELS
            else len(_PRIORITY_PANELS)
        )
    )
    for panel in mounted_panels:
        if follow_up_command := _find_follow_up_command(context, panel, updates):
            context.effects[follow_up_command] = "the other panels are still to come"
            break
        content = _render_panel(context, panel)
        fingerprint = _compute_fingerprint(context, panel, content)
        if fingerprints.get(panel.name, "") != fingerprint:
            fingerprints[panel.name] = fingerprint
            content = content.build() if isinstance(content, LazyContent) else content
            if panel.prop == "children":
                content = msgspec.to_builtins(content, enc_hook=_serialize_component)
            updates.setdefault(panel.element, {})[panel.prop] = content
    return updates

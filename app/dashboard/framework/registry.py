"""Registration of commands, panels, tools, dialogs, tabs and hooks."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Concatenate

from dash import html

from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import (
    Command,
    CommandWrapper,
    ContextHook,
    Dialog,
    FieldHook,
    Panel,
    Tab,
    Tool,
)


def _add_unique_entry[T](entries: dict[str, T], kind: str, name: str, entry: T) -> T:
    if name in entries:
        raise ValueError(f"Duplicate {kind} {name!r}.")
    entries[name] = entry
    return entry


def check_unique_ids(layout: list[Any]) -> None:
    """Raise ValueError if two components in `layout` have the same id."""
    for component_id, count in Counter(iter(html.Div(layout))).items():
        if count > 1:
            raise ValueError(f"Duplicate component id {component_id!r}.")


class Registry:
    """The commands, panels, tools, dialogs, tabs and hooks of one feature module, or of several merged registries.

    Entries keep their registration order. A duplicate name raises ValueError.
    """

    def __init__(self, children: Iterable[Registry] = ()) -> None:
        self.commands: dict[str, Command[...]] = {}
        self.panels: dict[str, Panel] = {}
        self.tools: dict[str, Tool] = {}
        self.dialogs: dict[str, Dialog] = {}
        self.tabs: dict[str, Tab] = {}
        self.field_hooks: list[tuple[str, FieldHook]] = []
        self.command_wrappers: list[CommandWrapper] = []
        self.external_change_hooks: list[ContextHook] = []
        self.after_render_hooks: list[ContextHook] = []
        for child in children:
            self._include_registry(child)

    def _include_registry(self, child: Registry) -> None:
        for kind in ("command", "panel", "tool", "dialog", "tab"):
            for name, entry in getattr(child, f"{kind}s").items():
                _add_unique_entry(getattr(self, f"{kind}s"), kind, name, entry)
        self.field_hooks += child.field_hooks
        self.command_wrappers += child.command_wrappers
        self.external_change_hooks += child.external_change_hooks
        self.after_render_hooks += child.after_render_hooks

    def register_command[**P](
        self, name: str
    ) -> Callable[[Callable[Concatenate[RequestContext, P], None]], Command[P]]:
        """Return a decorator that registers a handler for the browser command `name`.

        The browser sends arguments by name, so the handler's parameter names after `context` are part of the
        protocol.
        """

        def register_handler(handler: Callable[Concatenate[RequestContext, P], None]) -> Command[P]:
            command = Command(name, handler)
            wire_command: Command[...] = command
            _add_unique_entry(self.commands, "command", name, wire_command)
            return command

        return register_handler

    def register_panel[F: Callable[[RequestContext], Any]](
        self, element: str, *tabs: str, slow: bool = False, prop: str = "children", empty_value: Any = None
    ) -> Callable[[F], F]:
        """Return a decorator that registers the renderer of property `prop` of the component with id `element`.

        The panel is visible on `tabs`, or on every tab of a review if none is given. While it is hidden, `prop` is
        set to `empty_value`. A `slow` panel is rendered by a separate request.
        """

        def register_renderer(render: F) -> F:
            panel = Panel(element, render, tabs, slow, prop, empty_value)
            _add_unique_entry(self.panels, "panel", panel.name, panel)
            return render

        return register_renderer

    def register_dialog(
        self, name: str, title: str, size: int = 480
    ) -> Callable[[Callable[[RequestContext], list[Any]]], Dialog]:
        """Return a decorator that registers the renderer of the body of dialog `name`, which is `size` pixels wide."""
        return lambda render_body: _add_unique_entry(
            self.dialogs, "dialog", name, Dialog(name, title, size, render_body)
        )

    def register_tab[F: Callable[[], list[Any]]](self, name: str, label: str) -> Callable[[F], F]:
        """Return a decorator that registers the function that builds the empty panels of tab `name`."""

        def register_layout(build_layout: F) -> F:
            _add_unique_entry(self.tabs, "tab", name, Tab(name, label, build_layout))
            return build_layout

        return register_layout

    def add_tool(self, tool: Tool) -> Tool:
        return _add_unique_entry(self.tools, "tool", tool.name, tool)

    def register_field_hook(self, prefix: str) -> Callable[[FieldHook], FieldHook]:
        """Return a decorator that registers a hook for user changes to any field whose name starts with `prefix`."""

        def register_hook(hook: FieldHook) -> FieldHook:
            self.field_hooks.append((prefix, hook))
            return hook

        return register_hook

    def register_command_wrapper(self, wrapper: CommandWrapper) -> CommandWrapper:
        """Register `wrapper`, which returns a context manager that encloses each command.

        The first registered wrapper is the outermost.
        """
        self.command_wrappers.append(wrapper)
        return wrapper

    def register_external_change_hook(self, hook: ContextHook) -> ContextHook:
        """Register a hook that runs when a poll finds a revision from another browser tab."""
        self.external_change_hooks.append(hook)
        return hook

    def register_post_render_hook(self, hook: ContextHook) -> ContextHook:
        """Register a hook that runs after the slow panels are rendered."""
        self.after_render_hooks.append(hook)
        return hook

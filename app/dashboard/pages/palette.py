"""The entries of the command palette. assets/palette.js adds the visible controls and filters on each key press."""

from collections.abc import Iterator
from typing import Any

import msgspec
from dash import html
from msgspec import Struct

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.widgets import build_data_attributes, build_icon_button
from app.dashboard.datasets.selection import select_dataset
from app.dashboard.editing.tool_panel import open_tool
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.deferral import AUTHOR_DIALOG
from app.dashboard.framework.registry import Registry
from app.dashboard.tabs.validation import SECTIONS
from app.dashboard.terms.navigation import get_ranked_terms, open_tab, open_term

registry = Registry()

#: These act on an item, such as a finding. The palette lists the item's button instead, while it is visible.
CONTEXTUAL_TOOLS = frozenset({"finding", "revert", "update"})
CONTEXTUAL_DIALOGS = frozenset(
    {
        AUTHOR_DIALOG,
        "delete",
        "detach_table",
        "detach_training_table",
        "dismiss",
        "mapping",
        "replace_table",
        "reverted",
        "split_table",
        "training_outcome",
    }
)


class PaletteEntry(Struct):
    """One search result. The attribute names are the JSON keys that assets/palette.js reads."""

    kind: str
    label: str
    #: The `(name, arguments)` of each command to send, in order.
    commands: list[tuple[str, dict[str, Any]]]
    detail: str = ""
    #: A second name that the search matches like `label`.
    alias: str = ""
    key: str | None = None
    is_disabled: bool = False


def build_palette_button() -> html.Button:
    return build_icon_button(
        "search",
        "Search everything",
        build_data_attributes(palette="true"),
        title="Search tools, graphs and fields (Ctrl+K)",
    )


def _iterate_tab_entries(context: RequestContext) -> Iterator[PaletteEntry]:
    for number, tab in enumerate(context.registry.tabs.values(), 1):
        yield PaletteEntry("Tab", tab.label, [(open_tab.name, {"tab": tab.name})], key=str(number))
    if context.review.datasets:
        for name, section in SECTIONS.items():
            yield PaletteEntry("Validation", section.label, [(open_section.name, {"section": name})])


def _iterate_tool_entries(context: RequestContext) -> Iterator[PaletteEntry]:
    for tool in context.registry.tools.values():
        if tool.name in CONTEXTUAL_TOOLS:
            continue
        commands: list[tuple[str, dict[str, Any]]] = [(open_tool.name, {"tool": tool.name})]
        disabled_reason = tool.get_disabled_reason(context)
        if not tool.spans_terms and not disabled_reason:
            commands.insert(0, (open_tab.name, {"tab": "graphs"}))
        detail = disabled_reason or tool.hint
        yield PaletteEntry(
            "Tool", tool.label, commands, detail, key=tool.key, is_disabled=bool(disabled_reason)
        )


def _iterate_term_entries(context: RequestContext) -> Iterator[PaletteEntry]:
    for term, is_removed in get_ranked_terms(context.review):
        title = context.model.format_term_title(term.features)
        detail = "Removed" if is_removed else "" if title == term.name else term.name
        yield PaletteEntry("Graph", title, [(open_term.name, {"term": term.features})], detail, term.name)


def list_palette_entries(context: RequestContext) -> list[PaletteEntry]:
    """List the tabs, Validation sections, tools, terms, datasets and dialogs; none outside a review."""
    if context.view.review is None:
        return []
    return [
        *_iterate_tab_entries(context),
        *_iterate_tool_entries(context),
        *_iterate_term_entries(context),
        *(
            PaletteEntry("Dataset", dataset.name, [(select_dataset.name, {"dataset_id": dataset.id})])
            for dataset in context.review.datasets
        ),
        *(
            PaletteEntry("Open", dialog.title, [(open_dialog.name, {"name": dialog.name})])
            for dialog in context.registry.dialogs.values()
            if dialog.name not in CONTEXTUAL_DIALOGS
        ),
    ]


@registry.register_command("list_palette")
def send_palette_entries(context: RequestContext) -> None:
    context.effects["palette"] = msgspec.json.encode(list_palette_entries(context)).decode()


@registry.register_command("open_palette_section")
def open_section(context: RequestContext, section: str) -> None:
    """Open the Validation tab at `section`, a key of `SECTIONS`."""
    open_tab(context, "validation")
    context.form.set_value("section", section)

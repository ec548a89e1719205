"""The dialog that lists the editing steps, the glossary and the keyboard shortcuts."""

from typing import Any

from dash import html

from app.dashboard.components.inputs import build_text_input
from app.dashboard.components.widgets import build_data_attributes, build_note, build_row, build_table
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.evaluation.glossary import search_glossary

registry = Registry()

_SHORTCUTS = {
    "Ctrl K or .": "Search tools, graphs and fields",
    "Ctrl B or B": "Go to the selection box",
    "Ctrl E": "Go to the reason",
    "← →": "Move along the tabs or tools",
    "↓ ↑ or J K": "Next or previous graph",
    "/": "Search graphs",
    "D": "Mark the graph as reviewed",
    "Enter": "Apply the preview",
    "Esc": "Cancel, then clear the selection",
    "Ctrl Z": "Undo your last edit",
    "Ctrl Shift Z": "Redo",
    "T": "Datasets",
    "E": "Export",
    "?": "This sheet",
}


def _render_glossary(context: RequestContext) -> Any:
    entries = search_glossary(context.form.get_text("dialog.word"))
    return (
        build_table(["Word", "Meaning"], entries.items(), "glossary")
        if entries
        else build_note("No word matches.")
    )


@registry.register_dialog("help", "Help and keyboard shortcuts", size=720)
def render_help_dialog(context: RequestContext) -> list[Any]:
    tab_shortcuts = {f"1 to {len(context.registry.tabs)}": "Switch tab"}
    tool_shortcuts = {tool.key.upper(): tool.label for tool in context.registry.tools.values() if tool.key}
    steps = [
        "Drag across a graph to select a range, or click a bar or the missing marker; Shift adds to the selection.",
        "Choose a tool. Its result shows in orange, with whom it would affect. Or drag the selection up or down.",
        "Type a reason and apply. Every edit is saved at once, and can be undone or reverted under History.",
    ]
    columns = [
        build_table(
            [title, ""], [(html.Kbd(key), description) for key, description in shortcuts.items()], "keys"
        )
        for title, shortcuts in (("Anywhere", tab_shortcuts | _SHORTCUTS), ("Tools", tool_shortcuts))
    ]
    return [
        html.Ol([html.Li(step) for step in steps]),
        build_text_input(
            context,
            "dialog.word",
            "Look up a word",
            placeholder="such as AUC, pair or unseen",
            **build_data_attributes(autofocus=""),
        ),
        html.Div(_render_glossary(context), className="glossary-frame", tabIndex=0),
        build_row(*columns, css_class="top"),
        build_note(
            "While a tool is open, typing goes into it until you press Esc. On a Mac, ⌘ stands for Ctrl."
        ),
    ]

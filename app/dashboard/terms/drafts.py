"""Unapplied input that a command discarded, kept so that the reviewer can restore it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from dash import html
from msgspec import Struct

from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_icon_button,
    build_note,
    build_row,
)
from app.dashboard.framework.commands import set_field
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.framework.state import FieldValue, ViewState
from ebm_engine.errors import InputError
from ebm_engine.figures.theme import truncate_middle
from ebm_engine.model import TermKey

registry = Registry()

_DRAFTS_FIELD = "drafts"
INPUT_PREFIXES = ("tool.", "select.", "reason")
#: The fields that determine how the inputs are interpreted: the displayed slice, unit and class.
_CONTEXT_PREFIXES = ("slice.", "unit", "class")
_MAX_DRAFTS = 30
_MAX_VISIBLE_DRAFTS = 6
_MAX_REASON_LENGTH = 60


class EditorDraft(Struct):
    """A snapshot of the editor's inputs."""

    term: TermKey
    tool: str | None
    inputs: dict[str, FieldValue]
    context: dict[str, FieldValue]
    #: Whether the inputs refer to the first class of a binary model.
    is_complement: bool = False

    def is_contained_in(self, other: EditorDraft) -> bool:
        """Return whether restoring `other` would also restore every input of this draft."""
        has_same_target = self.term == other.term and self.tool in (None, other.tool)
        has_same_class = self.is_complement == other.is_complement
        # The same tool input is a different edit in another unit, class or slice.
        has_same_context = self.tool is None or self.context == other.context
        return (
            has_same_target
            and has_same_class
            and has_same_context
            and all(other.inputs.get(name) == value for name, value in self.inputs.items())
        )


def _select_fields(view: ViewState, prefixes: tuple[str, ...]) -> dict[str, FieldValue]:
    return {name: value for name, value in view.fields.items() if name.startswith(prefixes) and value}


def capture_draft(view: ViewState) -> EditorDraft:
    # An unchecked checkbox is an input too, since its default may be checked.
    unchecked_fields = {
        name: False for name, value in view.fields.items() if name.startswith("tool.") and value is False
    }
    inputs = _select_fields(view, INPUT_PREFIXES) | unchecked_fields
    return EditorDraft(
        view.term, view.tool, inputs, _select_fields(view, _CONTEXT_PREFIXES), view.is_complement
    )


def depends_on_class(context: RequestContext, draft: EditorDraft) -> bool:
    """Return whether an input of `draft` would have the opposite meaning for the other positive class."""
    prefixes = context.registry.tools[draft.tool].class_dependent_fields if draft.tool else ()
    return any(name.startswith(prefixes) for name in draft.inputs)


def get_positive_class_name(context: RequestContext, is_complement: bool) -> str:
    return context.model.get_class_title(context.model.class_names[0 if is_complement else 1])


def _is_for_other_class(context: RequestContext, draft: EditorDraft) -> bool:
    return draft.is_complement != context.view.is_complement and depends_on_class(context, draft)


def load_drafts(view: ViewState) -> list[EditorDraft]:
    """Return the stored drafts, newest first."""
    encoded = view.fields.get(_DRAFTS_FIELD)
    return msgspec.json.decode(encoded, type=list[EditorDraft]) if isinstance(encoded, str) else []


def store_drafts(view: ViewState, drafts: list[EditorDraft]) -> None:
    view.fields[_DRAFTS_FIELD] = msgspec.json.encode(drafts[:_MAX_DRAFTS]).decode()


def add_draft(view: ViewState, draft: EditorDraft) -> None:
    """Insert `draft` at the front of the drafts stored in `view`.

    Remove each stored draft whose inputs are all contained in `draft`. Do nothing if `draft` has no inputs, or if a
    stored draft already contains all of them.
    """
    drafts = load_drafts(view)
    if draft.inputs and not any(draft.is_contained_in(other) for other in drafts):
        store_drafts(view, [draft, *(other for other in drafts if not other.is_contained_in(draft))])


def _has_discarded_input(before: EditorDraft, after: EditorDraft) -> bool:
    if after.term != before.term:
        return True
    # Replacing the selection or a value by dragging does not count as discarding input.
    cleared = [name for name in before.inputs if name not in after.inputs]
    if any(not name.startswith("select.") for name in cleared):
        return True
    return bool(cleared) and not any(name.startswith("select.") for name in after.inputs)


@registry.register_command_wrapper
@contextmanager
def preserve_discarded_input(
    context: RequestContext, command_name: str, arguments: dict[str, Any]
) -> Iterator[None]:
    """Store the editor's inputs as a draft if the enclosed command clears them."""
    # Editing a field replaces its value on purpose, and an applied edit has no input left to restore.
    is_input_edited = command_name == set_field.name and arguments["name"].startswith(INPUT_PREFIXES)
    is_exempt = is_input_edited or command_name in ("apply", "remove_point", restore_draft.name)
    before = capture_draft(context.view)
    try:
        yield
    finally:
        if not is_exempt and _has_discarded_input(before, capture_draft(context.view)):
            add_draft(context.view, before)


def _describe_draft(context: RequestContext, draft: EditorDraft) -> str:
    subject = context.registry.tools[draft.tool].label if draft.tool else "Selection"
    if not (draft.tool and context.registry.tools[draft.tool].spans_terms):
        subject += f" on {context.model.format_term_title(draft.term)}"
    if draft.tool and context.model.n_outputs > 1:
        subject += f", for class '{draft.context.get('class', context.model.class_names[0])}'"
    if _is_for_other_class(context, draft):
        subject += f", for class '{get_positive_class_name(context, draft.is_complement)}'"
    reason = draft.inputs.get("reason")
    return (
        f"{subject}: “{truncate_middle(reason, _MAX_REASON_LENGTH)}”" if isinstance(reason, str) else subject
    )


@registry.register_panel("drafts")
def render_drafts(context: RequestContext) -> list[Any] | None:
    """Render the drafts of the displayed term, and those of other terms that have a tool."""
    drafts = load_drafts(context.view)
    rows = [
        build_row(
            build_note(_describe_draft(context, draft)),
            build_button(
                "Resume",
                build_command_attributes(restore_draft, index=index),
                title="Bring back what was typed",
            ),
            build_icon_button("close", "Discard", build_command_attributes(discard_draft, index=index)),
            css_class="space-between",
        )
        for index, draft in enumerate(drafts)
        if draft.tool or draft.term == context.view.term
    ]
    return [html.H2("Not applied"), *rows[:_MAX_VISIBLE_DRAFTS]] if rows else None


def _pop_draft(view: ViewState, index: int) -> EditorDraft:
    drafts = load_drafts(view)
    if index >= len(drafts):
        raise InputError("That input is no longer listed under 'Not applied'.")
    draft = drafts.pop(index)
    store_drafts(view, drafts)
    return draft


@registry.register_command("discard_draft")
def discard_draft(context: RequestContext, index: int) -> None:
    _pop_draft(context.view, index)


def _restore_inputs(context: RequestContext, draft: EditorDraft) -> None:
    replaced = capture_draft(context.view)
    if not replaced.is_contained_in(draft):
        add_draft(context.view, replaced)
    for prefix in (*INPUT_PREFIXES, *_CONTEXT_PREFIXES):
        context.form.clear_fields(prefix)
    context.view.term, context.view.tool = draft.term, draft.tool
    if not (draft.tool and context.registry.tools[draft.tool].spans_terms):
        context.view.tab = "graphs"
    for name, value in (draft.inputs | draft.context).items():
        context.form.set_value(name, value)


@registry.register_command("restore_draft")
def restore_draft(context: RequestContext, index: int) -> None:
    """Restore the inputs of the draft at `index`, and remove the draft from the list.

    If the draft was entered for the other positive class, restore only its selection and reason, keep it in the
    list, and raise InputError.
    """
    draft = _pop_draft(context.view, index)
    if not _is_for_other_class(context, draft):
        _restore_inputs(context, draft)
        return
    inputs = {name: value for name, value in draft.inputs.items() if not name.startswith("tool.")}
    _restore_inputs(context, msgspec.structs.replace(draft, tool=None, inputs=inputs))
    add_draft(context.view, draft)
    class_name = get_positive_class_name(context, draft.is_complement)
    raise InputError(
        f"This was entered for class '{class_name}', so only its selection and reason are restored. "
        f"Choose the tool and enter it again, or make '{class_name}' the positive class and resume."
    )

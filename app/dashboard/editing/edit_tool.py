"""Registration of the tools that make one edit to the displayed term."""

from collections.abc import Callable
from typing import Any

from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import Tool
from app.dashboard.framework.registry import Registry
from ebm_engine.editing import Edit
from ebm_engine.editing.history import Proposal
from ebm_engine.editing.units import UnitRangeError
from ebm_engine.errors import InputError


def register_edit_tool(
    registry: Registry,
    name: str,
    label: str,
    key: str | None,
    hint: str,
    render_options: Callable[[RequestContext], list[Any]] = lambda context: [],
    get_disabled_reason: Callable[[RequestContext], str | None] = lambda context: None,
    in_toolbar: bool = True,
    class_dependent_fields: tuple[str, ...] = (),
    get_value_labels: Callable[[RequestContext], dict[str, str]] = lambda context: {},
) -> Callable[[Callable[[RequestContext], Edit]], Tool]:
    """Return a decorator that registers an edit-building function in `registry` as the tool `name`.

    `key` is the tool's keyboard shortcut. A tool requires a reason only if `in_toolbar` is true.

    `get_value_labels` returns a mapping from field name to visible label. If the edit moves a value outside the range
    of the graph's unit, such as a probability above 100%, the error message quotes those inputs.
    """

    def find_disabled_reason(context: RequestContext) -> str | None:
        return (
            get_disabled_reason(context)
            if context.lookups.term
            else "This graph has been removed; revert that under History."
        )

    def register_tool(build_edit: Callable[[RequestContext], Edit]) -> Tool:
        def propose_edit(context: RequestContext) -> Proposal:
            try:
                return context.service.preview_edits(context.review, [build_edit(context)])
            except UnitRangeError as error:
                causes = [
                    f"{input_label}: '{text}' cannot be applied."
                    for field_name, input_label in get_value_labels(context).items()
                    if (text := context.form.get_text(field_name).strip())
                ]
                raise InputError(" ".join([*causes, str(error)])) from error

        tool = Tool(
            name,
            label,
            hint,
            propose_edit,
            render_options,
            find_disabled_reason,
            key,
            needs_reason=in_toolbar,
            in_toolbar=in_toolbar,
            class_dependent_fields=class_dependent_fields,
        )
        return registry.add_tool(tool)

    return register_tool

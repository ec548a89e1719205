"""The list of table values that InterpretML would parse differently, and the button that corrects the model.

The button adds each value's spelling, which is its exact text in the table, to the model.
"""

from dash import html

from app.dashboard.components.widgets import build_button, build_command_attributes, build_note, build_row
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.spellings import REASON, Difference, find_differences, propose_spellings
from ebm_engine.formatting import format_count

registry = Registry()

_MAX_LISTED_DIFFERENCES = 30


def _get_parsing_differences(context: RequestContext) -> list[Difference]:
    try:
        score_cache = context.lookups.score_cache
    except InputError:
        # The table's dialog reports a damaged or unreadable file, which must not prevent an export of the model.
        return []
    return (
        []
        if score_cache is None
        else context.review.function_cache(find_differences, context.model, score_cache.table)
    )


def render_parsing_differences(context: RequestContext) -> html.Div | None:
    """Render the table values that InterpretML would parse differently, or return None if there are none.

    The list appears in the table dialog and the Export dialog.
    """
    differences = _get_parsing_differences(context)
    if not differences:
        return None
    items = [
        html.Li(difference.message, className="severe")
        for difference in differences[:_MAX_LISTED_DIFFERENCES]
    ]
    if len(differences) > len(items):
        items.append(html.Li(f"And {len(differences) - len(items):,} more."))
    action = build_row(
        build_button("Add the spellings to the model", build_command_attributes(add_spellings)),
        build_note("An edit that changes no score here."),
    )
    return html.Div(
        [
            html.B("InterpretML would score this table differently"),
            action if differences[0].spellings else None,
            html.Ul(items, className="report", style={"maxHeight": 130, "overflowY": "auto"}, tabIndex=0),
        ],
        className="stack",
    )


@registry.register_command("add_spellings")
def add_spellings(context: RequestContext) -> None:
    edits = propose_spellings(_get_parsing_differences(context))
    context.write_review(
        context.service.apply_proposal, context.service.preview_edits(context.review, edits), REASON
    )
    context.show_notice(
        f"Added {format_count(sum(len(edit.spellings) for edit in edits), 'spelling')} to the model."
    )

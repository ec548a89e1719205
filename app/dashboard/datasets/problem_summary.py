"""The warning, above a tab's results, that datasets have serious match problems."""

from dash import html

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.widgets import build_button, build_command_attributes, build_row
from app.dashboard.datasets.match_report import list_serious_problems
from app.dashboard.datasets.selection import select_dataset
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry

registry = Registry()

_MAX_LISTED_DATASETS = 5


def render_problem_summary(context: RequestContext) -> html.Div | None:
    """Render the first serious problem of each dataset that has one, or return None. This may parse tables."""
    score_caches, lines = context.lookups.load_score_caches(), []
    for dataset in context.review.datasets:
        problems = (
            list_serious_problems(score_caches[dataset.name].table, context.model)
            if dataset.name in score_caches
            else []
        )
        if not problems:
            continue
        remainder = f" And {len(problems) - 1:,} more." if len(problems) > 1 else ""
        action = build_command_attributes(open_match_report, dataset_id=dataset.id)
        text = html.Span([html.B(f"{dataset.name}: "), problems[0].message + remainder], className="grow")
        lines.append(build_row(text, build_button("Resolve…", action)))
    if not lines:
        return None
    if len(lines) > _MAX_LISTED_DATASETS:
        lines[_MAX_LISTED_DATASETS:] = [
            build_row(f"And {len(lines) - _MAX_LISTED_DATASETS:,} more datasets.")
        ]
    return html.Div(
        [html.B("Check how the data are read before you trust the results"), *lines],
        className="problem-summary",
    )


@registry.register_command("open_match_report")
def open_match_report(context: RequestContext, dataset_id: str) -> None:
    select_dataset(context, dataset_id)
    open_dialog(context, "table")

"""Findings: the lists on the Overview and Graphs tabs, previews of suggested fixes, and dismissal."""

from typing import Any

from dash import html
from msgspec.structs import replace

from app.dashboard.audit.finding_pictures import render_finding_pictures
from app.dashboard.components.dialog import close_dialog, dismiss_dialog, open_dialog
from app.dashboard.components.inputs import build_segmented_control, build_text_input, get_selected_option
from app.dashboard.components.widgets import (
    build_button,
    build_card,
    build_command_attributes,
    build_data_attributes,
    build_note,
    build_row,
    format_timestamp,
    paginate_items,
)
from app.dashboard.datasets.problem_summary import open_match_report
from app.dashboard.datasets.selection import select_dataset
from app.dashboard.evaluation.distributions import find_parsed_datasets, load_drift_sources
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import Tool
from app.dashboard.framework.registry import Registry
from app.dashboard.terms import selection
from app.dashboard.terms.navigation import close_tool, open_term, show_full_range
from app.review.findings import get_cached_findings, scan_findings
from ebm_engine.editing.class_complement import restate_edit
from ebm_engine.editing.edits import MonotonizeFeature, TermEdit
from ebm_engine.editing.history import Proposal, get_current_time
from ebm_engine.editing.selection import Region
from ebm_engine.errors import InputError
from ebm_engine.evaluation import notes
from ebm_engine.evaluation.findings import Finding

registry = Registry()

_PAGE_SIZE = 6


def compute_findings(context: RequestContext) -> list[Finding]:
    """Return the review's findings, with the drift of every dataset.

    Request a refresh if the set of flagged terms has changed, or if a dataset was parsed that the graph can now draw.
    """
    previous_findings, parsed_count = get_cached_findings(context.review), len(find_parsed_datasets(context))
    sources = load_drift_sources(context)
    findings = scan_findings(
        context.review, context.lookups.score_cache.table if context.lookups.score_cache else None, sources
    )
    if {finding.term for finding in findings} != {finding.term for finding in previous_findings}:
        context.effects["refresh"] = "other terms are flagged"
    elif len(find_parsed_datasets(context)) > parsed_count:
        context.effects["refresh"] = "more datasets are parsed"
    return findings


def _get_finding(context: RequestContext, finding_id: str) -> Finding:
    finding = next((candidate for candidate in compute_findings(context) if candidate.id == finding_id), None)
    if finding is None:
        raise InputError("This finding no longer stands.")
    return finding


def _build_dismiss_button(finding: Finding, css_class: str) -> html.Button:
    return build_button(
        "Dismiss…", build_command_attributes(open_dismissal_dialog, finding=finding.id), css_class
    )


def _get_dataset_id(context: RequestContext, finding: Finding) -> str:
    return next(item.id for item in context.review.datasets if item.name == finding.dataset_name)


def _render_actions(context: RequestContext, finding: Finding) -> html.Div:
    if finding.id in context.review.state.dismissals:
        commands = {"Reopen": build_command_attributes(reopen_finding, finding=finding.id)}
    elif finding.kind == "drift":
        commands = {
            "Show": build_command_attributes(open_drift, dataset_id=_get_dataset_id(context, finding)),
            "Columns…": build_command_attributes(open_finding_columns, finding=finding.id),
        }
    else:
        label = "Show the fix" if finding.edits else "Show"
        commands = {label: build_command_attributes(open_finding, finding=finding.id)}
    return build_row(
        *(build_button(label, action, "small") for label, action in commands.items()),
        None if "Reopen" in commands else _build_dismiss_button(finding, "small borderless"),
    )


def _render_finding(context: RequestContext, finding: Finding, *content: Any) -> html.Li:
    return html.Li(
        [*content, _render_actions(context, finding)],
        **build_data_attributes(kind=finding.kind, term=" & ".join(finding.term)),
    )


def _render_finding_card(context: RequestContext, finding: Finding) -> html.Li:
    title = context.model.format_term_title(finding.features if finding.kind == "drift" else finding.term)
    content = [
        html.H3([finding.title, html.Span(f" · {title}", className="note")]),
        build_row(*render_finding_pictures(context, finding)),
        html.P(finding.message),
    ]
    if dismissal := context.review.state.dismissals.get(finding.id):
        content.append(
            build_note(f"“{dismissal.reason}” {dismissal.author}, {format_timestamp(dismissal.time)}")
        )
    return _render_finding(context, finding, *content)


@registry.register_panel("findings", "overview", slow=True)
def render_findings_card(context: RequestContext) -> Any:
    findings = compute_findings(context)
    open_findings = context.review.state.filter_open_findings(findings)
    groups = {
        "open": open_findings,
        "dismissed": [finding for finding in findings if finding not in open_findings],
    }
    labels = {name: f"{name.capitalize()} ({len(group)})" for name, group in groups.items()}
    group_findings = groups[get_selected_option(context, "findings", labels)]
    page_slice, pager_controls = paginate_items(context, "page.findings", len(group_findings), _PAGE_SIZE)
    empty_message = (
        "Nothing is listed here. Findings are prompts, and no substitute for looking at each graph."
    )
    return build_card(
        "Findings",
        html.Ul(
            [_render_finding_card(context, finding) for finding in group_findings[page_slice]],
            className="finding-cards",
        )
        if group_findings
        else build_note(empty_message),
        actions=[
            build_row(pager_controls, build_segmented_control(context, "findings", "Which findings", labels))
        ],
    )


@registry.register_panel("term-findings", "graphs", slow=True)
def render_term_findings(context: RequestContext) -> list[Any] | None:
    if context.view.tool is not None:
        return None
    items = [
        _render_finding(context, finding, html.Div([html.B(f"{finding.title}. "), finding.message]))
        for finding in context.review.state.filter_open_findings(compute_findings(context))
        if finding.term == context.view.term
    ]
    return [html.H2("Findings"), html.Ul(items, className="findings")] if items else None


@registry.register_command("open_drift")
def open_drift(context: RequestContext, dataset_id: str) -> None:
    """Open the Drift section of the Validation tab on the dataset `dataset_id`."""
    select_dataset(context, dataset_id)
    context.view.tab = "validation"
    context.form.set_value("section", "drift")
    for prefix in ("page.drift", "page.effects", "page.trend"):
        context.form.clear_fields(prefix)


@registry.register_command("open_finding_columns")
def open_finding_columns(context: RequestContext, finding: str) -> None:
    """Open the match report of the dataset of the drift finding `finding`."""
    open_match_report(context, _get_dataset_id(context, _get_finding(context, finding)))


@registry.register_command("open_changed_effect")
def open_changed_effect(context: RequestContext, term: list[str]) -> None:
    """Open the graph of `term` with the observed outcomes overlaid."""
    open_term(context, term)
    context.form.set_value("overlay", True)
    context.form.set_value("form", None)


def select_finding(context: RequestContext, finding: Finding, regions: tuple[Region, ...]) -> None:
    """Display the term and the class of `finding`, with `regions` selected and no tool."""
    open_term(context, list(finding.term))
    close_tool(context)
    selection.set_selection(context, regions)
    if context.model.n_outputs > 1 and finding.class_label is not None:
        context.form.set_value("class", str(finding.class_label))
    if finding.kind == "thin_evidence":
        # The default span hides the sparse tails, where most of these findings are.
        show_full_range(context)


@registry.register_command("open_finding")
def open_finding(context: RequestContext, finding: str) -> None:
    selected_finding = _get_finding(context, finding)
    fix = selected_finding.edits[0] if len(selected_finding.edits) == 1 else None
    regions = selected_finding.where
    if isinstance(fix, TermEdit) and fix.term == selected_finding.term:
        regions = fix.where
    elif isinstance(fix, MonotonizeFeature) and fix.where:
        regions = (fix.where,)
    select_finding(context, selected_finding, regions)
    context.view.tool = FINDING_TOOL.name
    context.form.set_value("tool.finding", finding)
    context.form.set_value("tool.selected", repr(selection.get_edit_regions(context)))


def _propose_fix(context: RequestContext) -> Proposal:
    """Return a proposal that applies the suggested edits of the open finding.

    If the user has changed the selection since opening the finding, apply the edit to the new selection. That is
    possible only for a fix that consists of one edit to the displayed term. Raise InputError for any other fix in
    that case, or if the finding suggests no edits.
    """
    edits = _get_finding(context, context.form.get_text("tool.finding")).edits
    if not edits:
        raise InputError("No fix is suggested: this one is for your judgement.")
    where = selection.get_edit_regions(context)
    if repr(where) != context.form.get_text("tool.selected"):
        match edits:
            case [TermEdit() as edit] if edit.term == context.view.term:
                edits = (replace(edit, where=where),)
            case [MonotonizeFeature(where=Region()) as edit] if (edit.feature,) == context.view.term and len(
                where
            ) < 2:
                edits = (replace(edit, where=next(iter(where), None)),)
            case _:
                raise InputError(
                    "This fix cannot follow another selection. Show the finding again, or choose a tool."
                )
    return context.service.preview_edits(
        context.review, [restate_edit(edit, context.lookups.unit.is_complement) for edit in edits]
    )


def _render_fix_description(context: RequestContext) -> list[Any]:
    finding = _get_finding(context, context.form.get_text("tool.finding"))
    return [
        html.P([html.B(f"{finding.title}. "), finding.message, " ", _build_dismiss_button(finding, "link")])
    ]


FINDING_TOOL = registry.add_tool(
    Tool(
        "finding", "Suggested fix", "Apply it, or choose another tool.", _propose_fix, _render_fix_description
    )
)


@registry.register_command("ask_to_dismiss")
def open_dismissal_dialog(context: RequestContext, finding: str) -> None:
    open_dialog(context, render_dismissal_dialog.name, finding)


@registry.register_dialog("dismiss", "Dismiss this finding")
def render_dismissal_dialog(context: RequestContext) -> list[Any]:
    return [
        html.P(_get_finding(context, context.form.get_text("dialog.subject")).message),
        build_text_input(
            context,
            "dialog.reason",
            "Why it needs no action",
            **build_data_attributes(enter=dismiss_finding.name, autofocus=""),
        ),
        build_row(
            build_button("Cancel", build_command_attributes(dismiss_dialog), "align-end"),
            build_button("Dismiss", build_command_attributes(dismiss_finding), "primary"),
        ),
    ]


@registry.register_command("dismiss_finding")
def dismiss_finding(context: RequestContext) -> None:
    finding = _get_finding(context, context.form.get_text("dialog.subject"))
    context.add_note(
        notes.create_dismissal_note(
            finding, context.form.get_text("dialog.reason").strip(), context.actor.author
        )
    )
    close_dialog(context)
    if context.view.tool == FINDING_TOOL.name:
        close_tool(context)


@registry.register_command("reopen_finding")
def reopen_finding(context: RequestContext, finding: str) -> None:
    context.add_note(notes.Reopened(author=context.actor.author, time=get_current_time(), finding=finding))

"""The match report: the problems in how a dataset matches the model, each with its remedy."""

from typing import Any

from dash import html
from msgspec.structs import replace

from app.dashboard.components.inputs import build_checkbox, build_dropdown
from app.dashboard.components.widgets import build_button, build_command_attributes, build_note, build_row
from app.dashboard.datasets.active_mappings import load_other_datasets, render_active_mappings
from app.dashboard.datasets.mapping_editor import NONE_OPTION, edit_mapping, load_displayed_dataset
from app.dashboard.datasets.number_formats import render_separator_dropdown
from app.dashboard.datasets.spellings import render_parsing_differences
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.problems.detection import (
    find_equivalent_problem,
    list_current_problems,
    list_problems,
)
from ebm_engine.evaluation.datasets.problems.effects import describe_effect
from ebm_engine.evaluation.datasets.problems.problem import MatchProblem, apply_remedies
from ebm_engine.formatting import format_list
from ebm_engine.model import Model
from ebm_engine.parsing.mismatches import AMBIGUOUS_KINDS

registry = Registry()

_MAX_LISTED_PROBLEMS = 30
_MAX_BUTTON_LABEL_LENGTH = 44
_UNKNOWN_VALUE_KINDS = ("unseen_category", "unreadable")


def list_serious_problems(dataset: Dataset, model: Model) -> list[MatchProblem]:
    """List the serious problems of `dataset` for the edited `model` that the user has not accepted, in ranked order."""
    return [problem for problem in list_current_problems(dataset, model) if problem.is_serious]


def _list_acceptable_problems(dataset: Dataset, model: Model) -> list[MatchProblem]:
    """List the serious problems of `dataset` that consist of missing values, which no mapping can supply."""
    return [
        problem
        for problem in list_serious_problems(dataset, model)
        if problem.kind in ("empty_feature", "unseen_missing")
    ]


def _find_equivalent_problems(context: RequestContext, problem: MatchProblem) -> dict[str, MatchProblem]:
    """Return the equivalent of `problem` in each other dataset that has one, by dataset id."""
    return {
        dataset_id: equivalent
        for dataset_id, dataset in load_other_datasets(context).items()
        if (equivalent := find_equivalent_problem(dataset, problem))
    }


def _build_remedy_buttons(context: RequestContext, problem: MatchProblem) -> list[Any]:
    is_short = len(problem.remedy_label) <= _MAX_BUTTON_LABEL_LENGTH
    action = build_command_attributes(resolve_problem, key=problem.key)
    buttons = [build_button(problem.remedy_label if is_short else "Map as proposed", action, "primary")]
    if others := _find_equivalent_problems(context, problem):
        names = format_list(context.review.get_dataset(dataset_id).name for dataset_id in others)
        buttons.append(
            build_button(
                f"Here and in {names}"
                if len(others) == 1
                else f"In all {len(others) + 1} datasets that have it",
                build_command_attributes(resolve_problem, key=problem.key, in_all_datasets=True),
                title=f"The same problem is in {names}.",
            )
        )
    return buttons


def _build_column_dropdown(context: RequestContext, dataset: Dataset, feature: str) -> Any:
    options = {NONE_OPTION: "No column"} | {name: name for name in dataset.frame.columns}
    return build_dropdown(
        context, f"binding.column.{feature}", f"Column for {feature}", options, NONE_OPTION, False, w=180
    )


def _build_actions(context: RequestContext, dataset: Dataset, problem: MatchProblem) -> list[Any]:
    """Build the buttons and inputs that resolve `problem`."""
    actions = _build_remedy_buttons(context, problem) if problem.remedies else []
    if problem.kind == "missing_column":
        actions.append(_build_column_dropdown(context, dataset, problem.features[0]))
    elif problem.mismatch and (dropdown := render_separator_dropdown(context, dataset, problem.mismatch)):
        actions.append(dropdown)
    elif len(problem.remedies) == 1:
        action = build_command_attributes(edit_mapping, feature=problem.remedies[0].feature, key=problem.key)
        actions.append(build_button("Adjust…", action, "link"))
    elif problem.kind in _UNKNOWN_VALUE_KINDS:
        action = build_command_attributes(edit_mapping, feature=problem.features[0])
        actions.append(
            build_button("Say what they mean…", action, "primary" if problem.is_serious else "link")
        )
    elif (
        problem.kind == "no_outcome"
        and problem.mismatch
        and problem.mismatch.column == dataset.binding.target
    ):
        actions.append(
            build_button("Map values…", build_command_attributes(edit_mapping, feature=""), "link")
        )
    elif problem.kind in ("out_of_range", "empty_feature") and problem.is_serious:
        action = build_command_attributes(edit_mapping, feature=problem.features[0])
        actions.append(build_button("Map values…", action, "link"))
    if problem.is_serious and problem.kind not in AMBIGUOUS_KINDS:
        action = build_command_attributes(accept_problems, keys=[problem.key])
        actions.append(
            build_button(
                "Leave as is", action, "link", title="The table is right as it is. Stop warning about this."
            )
        )
    elif problem.key in dataset.binding.accepted_problems:
        actions.append(
            build_button("Warn again", build_command_attributes(reopen_problem, key=problem.key), "link")
        )
    return actions


def _render_problem(context: RequestContext, dataset: Dataset, problem: MatchProblem) -> html.Li:
    message, effect = problem.message, describe_effect(dataset.model, problem)
    if len(problem.remedy_label) > _MAX_BUTTON_LABEL_LENGTH:
        message += f" Proposed: r{problem.remedy_label[1:]}."
    actions = _build_actions(context, dataset, problem)
    text = f"{message} {effect}".strip()
    css_class = "severe" * problem.is_serious + " has-remedy" * bool(problem.remedies)
    return html.Li([html.Span(text), build_row(*actions) if actions else None], className=css_class)


def _render_problems(context: RequestContext, dataset: Dataset, problems: list[MatchProblem]) -> html.Ul:
    items = [_render_problem(context, dataset, problem) for problem in problems[:_MAX_LISTED_PROBLEMS]]
    if len(problems) > len(items):
        items.append(html.Li(f"And {len(problems) - len(items):,} more, of less effect."))
    return html.Ul(items, className="report problems")


def render_match_report(context: RequestContext, dataset: Dataset) -> list[Any]:
    """Render the problems of `dataset`, which is the displayed dataset, their remedies and the active mappings."""
    serious_problems, acceptable_problems = (
        list_serious_problems(dataset, context.model),
        _list_acceptable_problems(dataset, context.model),
    )
    minor_problems = [
        problem for problem in list_current_problems(dataset, context.model) if not problem.is_serious
    ]
    heading: list[Any] = [html.H3("Match report")]
    if len(acceptable_problems) > 1:
        action = build_command_attributes(
            accept_problems, keys=[problem.key for problem in acceptable_problems]
        )
        heading.append(
            build_button(
                f"Leave the {len(acceptable_problems)} columns with missing values as they are",
                action,
                "link",
            )
        )
    summary = (
        "No problem is open, but see the notes below."
        if minor_problems
        else "Every feature has a column, and every value is one that the model knows."
    )
    has_unreadable = any(mismatch.kind == "unreadable" for mismatch in dataset.report)
    return [
        build_row(*heading, css_class="space-between"),
        _render_problems(context, dataset, serious_problems) if serious_problems else build_note(summary),
        build_checkbox(
            context,
            "binding.unreadable",
            "Count unreadable numbers as missing",
            dataset.binding.unreadable_as_missing,
        )
        if has_unreadable
        else None,
        *render_active_mappings(context, dataset),
        *(
            [html.H3("Also worth knowing"), _render_problems(context, dataset, minor_problems)]
            if minor_problems
            else []
        ),
        render_parsing_differences(context),
    ]


@registry.register_command("resolve_problem")
def resolve_problem(context: RequestContext, key: str, in_all_datasets: bool = False) -> None:
    """Apply the remedies of the displayed dataset's problem `key`, and optionally of its equivalent in the others."""
    dataset = load_displayed_dataset(context)
    problem = next(
        (problem for problem in list_problems(dataset) if problem.key == key and problem.remedies), None
    )
    if problem is None:
        raise InputError("That problem is already resolved.")
    problems = {context.review.get_dataset(context.view.dataset).id: problem}
    if in_all_datasets:
        problems |= _find_equivalent_problems(context, problem)
    context.write_bindings(
        {
            dataset_id: apply_remedies(context.review.get_dataset(dataset_id).binding, item)
            for dataset_id, item in problems.items()
        }
    )
    context.show_notice(
        f"The mapping is saved for {len(problems)} datasets."
        if len(problems) > 1
        else "The mapping is saved."
    )


@registry.register_command("accept_problems")
def accept_problems(context: RequestContext, keys: list[str]) -> None:
    binding = load_displayed_dataset(context).binding
    accepted_keys = dict.fromkeys([*binding.accepted_problems, *map(str, keys)])
    context.write_binding(replace(binding, accepted_problems=tuple(accepted_keys)))


@registry.register_command("reopen_problem")
def reopen_problem(context: RequestContext, key: str) -> None:
    binding = load_displayed_dataset(context).binding
    accepted_keys = tuple(item for item in binding.accepted_problems if item != key)
    context.write_binding(replace(binding, accepted_problems=accepted_keys))

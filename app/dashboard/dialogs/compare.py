"""The Compare dialog: the differences from a retrained model, and the replay of this review's edits on it."""

from typing import Any

from dash import html

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.inputs import build_dropdown, build_segmented_control, get_selected_option
from app.dashboard.components.widgets import (
    build_button,
    build_card,
    build_chart,
    build_command_attributes,
    build_note,
    build_row,
    build_table,
    build_upload_button,
    format_timestamp,
    paginate_items,
)
from app.dashboard.framework.commands import set_field
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.terms.term_list import build_bar_button
from app.review import Review
from app.review.replaying import create_replayed_review
from ebm_engine.errors import InputError
from ebm_engine.evaluation.model_diff import diff
from ebm_engine.figures.model_diff import build_diff_plot_data
from ebm_engine.figures.terms import build_term_figure
from ebm_engine.formats.replaying import CarryOverResult, carry_over
from ebm_engine.formatting import format_count

registry = Registry()

_TERMS_PAGE_SIZE = 12
_REPLAY_PAGE_SIZE = 10
_MODES = {"diff": "Differences", "replay": "Replay my edits"}


def render_compare_card() -> Any:
    description = "See how a retrained model differs from this one, and make this review's edits again on it."
    return build_card(
        "Next year's model",
        build_note(description),
        build_row(
            build_button("Compare…", build_command_attributes(open_dialog, name=render_compare_dialog.name))
        ),
    )


def _load_other_review(context: RequestContext) -> Review:
    return context.service.load_review(context.form.get_text("dialog.other"))


def _get_other_positive_class(context: RequestContext) -> str | None:
    return context.form.get_text("dialog.positive") or None


def _replay_onto_review(review: Review, other_review: Review, positive_class: str | None) -> CarryOverResult:
    return carry_over(review.document, other_review.document, positive_class)


def _render_model_diff(context: RequestContext, other_review: Review) -> list[Any]:
    model_diff = context.review.function_cache(
        diff, context.model, other_review.model, _get_other_positive_class(context), max_size=1
    )
    terms, is_complement = model_diff.differing, context.lookups.unit.is_complement
    if is_complement:
        model_diff = model_diff._replace(intercept=-model_diff.intercept)
    if not terms:
        return [
            html.P(
                f"Every graph is the same in both. {model_diff.intercept_sentence}",
                className="success-message",
            )
        ]
    selected_rank = min(int(context.form.get_text("dialog.term", "0")), len(terms) - 1)
    page_slice, pager_controls = paginate_items(context, "dialog.page", len(terms), _TERMS_PAGE_SIZE)
    bars = [
        build_bar_button(
            term.title,
            build_command_attributes(set_field, name="dialog.term", value=str(rank))
            | {"aria-current": str(rank == selected_rank).lower()},
            term.mean_difference / (terms[0].mean_difference or 1),
            value_text=f"{term.mean_difference:.3g}",
        )
        for rank, term in list(enumerate(terms))[page_slice]
    ]
    term = terms[selected_rank]
    description = {
        "both": (
            f"They differ most, by "
            f"{-term.largest_difference if is_complement else term.largest_difference:+.3g}, at {term.location}."
        ),
        "first only": "Only this review's model has this graph.",
        "second only": "Only the other model has this graph.",
    }[term.presence]
    plot_data = build_diff_plot_data(term, ("This review", other_review.name), is_complement=is_complement)
    overlay = build_chart(build_term_figure(plot_data), 380)
    ranking = [build_note("Mean absolute difference"), html.Div(bars, className="bars"), pager_controls]
    detail = [html.H3(term.title), overlay, build_note(f"{description} {model_diff.intercept_sentence}")]
    return [html.Div([html.Div(ranking), html.Div(detail)], className="comparison")]


def _render_replay_preview(context: RequestContext, other_review: Review) -> list[Any]:
    if not context.review.entries_by_id:
        return [build_note("This review has no edits to replay yet.")]
    _, result, contradictions = context.review.function_cache(
        _replay_onto_review, context.review, other_review, _get_other_positive_class(context), max_size=1
    )
    outcomes = sorted(result.outcomes, key=lambda outcome: outcome not in result.left_out)
    page_slice, pager_controls = paginate_items(context, "dialog.page", len(outcomes), _REPLAY_PAGE_SIZE)
    rows = [
        [
            [outcome.entry.displayed_summary, *map(build_note, outcome.remarks)],
            html.Span(
                outcome.status.capitalize(),
                className=f"badge {'warning' if outcome in result.left_out else 'success'}",
            ),
        ]
        for outcome in outcomes[page_slice]
    ]
    summary = f"{format_count(len(result.entries), 'edit')} made again, {len(result.left_out):,} to look at."
    return [
        build_table(["Edit", "On the other model"], rows, "figures"),
        pager_controls,
        *(html.P(finding.message, className="error-message") for finding in contradictions),
        build_row(
            build_note(summary),
            build_button(
                "Open the result as a new review",
                build_command_attributes(open_replayed_review),
                "primary align-end",
            ),
        ),
    ]


@registry.register_dialog("compare", "Compare with another model", size=1060)
def render_compare_dialog(context: RequestContext) -> list[Any]:
    review_labels = {
        review_row.id: f"{review_row.name} ({format_timestamp(review_row.updated)})"
        for review_row in context.service.list_reviews()
        if review_row.id != context.review.id
    }
    source_inputs = [
        build_upload_button("Upload a model", "reviews?for=comparison"),
        build_dropdown(
            context,
            "dialog.other",
            "Another review",
            review_labels,
            None,
            False,
            placeholder="or choose a review",
            w=320,
        )
        if review_labels
        else None,
    ]
    if context.form.get_text("dialog.other") not in review_labels:
        return [
            build_row(*source_inputs),
            build_note("Choose the retrained model. It is kept as a review of its own."),
        ]
    other_review = _load_other_review(context)
    classes = [model.class_names for model in (context.model, other_review.model)]
    if len(classes[0]) == len(classes[1]) == 2 and set(classes[0]) != set(classes[1]):
        options = {label: f"Its '{label}' is our '{classes[0][1]}'" for label in classes[1]}
        source_inputs.append(
            build_dropdown(
                context,
                "dialog.positive",
                "Positive class",
                options,
                None,
                False,
                placeholder="Match classes",
            )
        )
    controls = build_row(
        *source_inputs, build_segmented_control(context, "dialog.mode", "Show", _MODES, ml="auto")
    )
    try:
        return [
            controls,
            *(
                _render_model_diff
                if get_selected_option(context, "dialog.mode", _MODES) == "diff"
                else _render_replay_preview
            )(context, other_review),
        ]
    except InputError as error:
        return [controls, html.P(str(error), className="error-message")]


@registry.register_field_hook("dialog.other")
@registry.register_field_hook("dialog.mode")
def reset_pagination(context: RequestContext, _field_suffix: str) -> None:
    context.form.clear_fields("dialog.page")
    context.form.clear_fields("dialog.term")


@registry.register_command("compare_with")
def open_comparison(context: RequestContext, review: str) -> None:
    """Open the Compare dialog on `review`, which the upload route has just created."""
    context.view.dialog = render_compare_dialog.name
    context.form.set_value("dialog.other", review)
    reset_pagination(context, "")


@registry.register_command("open_replayed")
def open_replayed_review(context: RequestContext) -> None:
    other_review = _load_other_review(context)
    result = context.review.function_cache(
        _replay_onto_review, context.review, other_review, _get_other_positive_class(context), max_size=1
    )
    review_id = create_replayed_review(context.service, context.review, other_review, result, context.actor)
    context.effects["go"] = f"?review={review_id}&tab=history"

"""The reviewer's notes on a term: expectations, comments and review status."""

from typing import Any

from dash import html

from app.dashboard.audit.comments import render_term_threads
from app.dashboard.components.inputs import build_checkbox, build_dropdown, build_text_input
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_data_attributes,
    build_note,
    build_row,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.review.findings import compute_review_guarantees
from ebm_engine.editing.expectations import Rule
from ebm_engine.editing.history import get_current_time
from ebm_engine.evaluation import notes
from ebm_engine.evaluation.comments import Commented
from ebm_engine.evaluation.datasets.outcome_choice import find_adverse_class
from ebm_engine.evaluation.findings import Expectation, list_applicable_rules
from ebm_engine.evaluation.findings.guarantees import Guarantee
from ebm_engine.model.descriptions import format_response_name, get_complement_class

registry = Registry()


def _find_expectation(context: RequestContext, feature: str) -> Expectation | None:
    """Return the stored expectation for `feature` and the displayed class, or None."""
    label = context.lookups.unit.class_label
    feature_expectations = (
        expectation for expectation in context.review.state.expectations if expectation.feature == feature
    )
    return next(
        (
            expectation
            for expectation in feature_expectations
            if label is None or str(expectation.class_label) == str(label)
        ),
        None,
    )


def _build_expectation(context: RequestContext, feature: str, rule: Rule) -> Expectation:
    """Build the `Expectation` to store when the user chooses `rule` for `feature`.

    The user chooses "should rise" or "should fall" for the displayed class, so the rule is converted to the class
    that the model scores. The rule "should not lower risk" is not converted; for a binary model, it refers to the
    adverse class.
    """
    model = context.model
    if rule != "should not lower risk":
        return Expectation(feature, rule, context.lookups.unit.displayed_class).restate_for_class(model)
    is_first_adverse = model.classes and find_adverse_class(model, context.review.class_binding) == str(
        model.classes[0]
    )
    return Expectation(
        feature,
        rule,
        get_complement_class(model, True) if is_first_adverse else context.lookups.unit.class_label,
    )


def _build_expectation_input(context: RequestContext) -> Any:
    feature = context.view.term[0]
    rules = list_applicable_rules(context.model, feature) if len(context.view.term) == 1 else ()
    if not rules:
        return None
    stored_expectation, title = (
        _find_expectation(context, feature),
        context.model.format_term_title([feature]),
    )
    stored_expectation = stored_expectation and stored_expectation.restate_for_class(
        context.model, context.lookups.unit.is_complement
    )
    adverse_class = find_adverse_class(context.model, context.review.class_binding)
    response = format_response_name(context.model, context.lookups.unit.displayed_class, adverse_class)
    # A stored rule keeps the class for which it was created.
    risk_expectation = (
        stored_expectation
        if stored_expectation and stored_expectation.rule == "should not lower risk"
        else _build_expectation(context, feature, "should not lower risk")
    )
    risk_name = format_response_name(context.model, risk_expectation.class_label, adverse_class)
    rule_labels = {
        "should rise": f"T{response[1:]} should rise with it",
        "should fall": f"T{response[1:]} should fall with it",
        "should not lower risk": f"It should not lower {risk_name}",
    }
    options = {"": "Nothing in particular"} | {rule: rule_labels[rule] for rule in rules}
    return build_dropdown(
        context,
        f"expect.{feature}",
        f"What you expect of {title}",
        options,
        stored_expectation.rule if stored_expectation else "",
    )


@registry.register_panel("term-notes", "graphs")
def render_term_notes(context: RequestContext) -> list[Any] | None:
    if context.view.tool is not None:
        return None
    threads = render_term_threads(context)
    if context.lookups.term is None:
        return [html.H2("Comments"), *threads] if threads else None
    review_state, key = context.review.state, context.view.term
    review_status = review_state.review_statuses.get(key)
    return [
        build_row(
            html.H2("Your review"),
            build_checkbox(
                context,
                f"reviewed.{context.lookups.term.name}",
                "Reviewed",
                review_state.get_term_status(key) == "reviewed",
            ),
            css_class="space-between",
        ),
        build_note(f"{review_status.note.author} reviewed it, and it was edited since.")
        if review_status and review_status.is_stale
        else None,
        _build_expectation_input(context),
        *threads,
        build_row(
            build_text_input(
                context,
                f"comment.{context.lookups.term.name}",
                "Comment",
                shows_label=False,
                placeholder="Add a comment",
                flex=1,
                **build_data_attributes(enter=add_comment.name, silent="true"),
            ),
            build_button("Add", build_command_attributes(add_comment)),
        ),
    ]


@registry.register_field_hook("reviewed.")
def handle_reviewed_checkbox(context: RequestContext, name: str) -> None:
    is_checked = context.form.is_checked(f"reviewed.{name}")
    context.form.set_value(f"reviewed.{name}", None)
    _set_review_status(context, is_checked)


@registry.register_command("toggle_reviewed")
def toggle_review_status(context: RequestContext) -> None:
    _set_review_status(context, context.review.state.get_term_status(context.view.term) != "reviewed")


def _set_review_status(context: RequestContext, is_reviewed: bool) -> None:
    key, author = context.view.term, context.actor.author
    unreviewed_note = notes.Unreviewed(author=author, time=get_current_time(), term=key)
    context.add_note(
        notes.create_reviewed_note(context.model, key, author) if is_reviewed else unreviewed_note
    )


@registry.register_field_hook("expect.")
def update_expectation(context: RequestContext, feature: str) -> None:
    rule: Any = context.form.get_text(f"expect.{feature}")
    context.form.set_value(f"expect.{feature}", None)
    author, stored_expectation = context.actor.author, _find_expectation(context, feature)
    if rule:
        expectation = _build_expectation(context, feature, rule)
        context.add_note(notes.Expected(author=author, time=get_current_time(), expectation=expectation))
    elif stored_expectation:
        context.add_note(
            notes.Withdrawn(author=author, time=get_current_time(), expectation=stored_expectation)
        )


@registry.register_command("comment")
def add_comment(context: RequestContext) -> None:
    field_name = f"comment.{context.model.get_term(context.view.term).name}"
    text = context.form.get_text(field_name).strip()
    context.add_note(
        Commented(author=context.actor.author, time=get_current_time(), term=context.view.term, text=text)
    )
    context.form.set_value(field_name, None)


def render_guarantee(guarantee: Guarantee, is_preview: bool = False) -> html.P:
    css_class = "error-message" if not guarantee.holds else "summary" if is_preview else "success-message"
    prefix = ("✓ " if guarantee.holds else "✗ ") + "Once applied – " * is_preview
    return html.P(prefix + guarantee.sentence, className=css_class, title=guarantee.sentence)


@registry.register_panel("term-guarantee", "graphs", slow=True)
def render_term_guarantee(context: RequestContext) -> list[Any] | None:
    """Render one guarantee of the displayed term above the graph, choosing a failed guarantee if there is one."""
    guarantees = compute_review_guarantees(context.review, context.preview, context.view.term)
    return [render_guarantee(guarantees[0], context.preview is not None)] if guarantees else None

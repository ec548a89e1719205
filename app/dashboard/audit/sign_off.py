"""Sign-off of a revision, and the display of each signature's validity."""

from typing import Any

from dash import html

from app.dashboard.audit.findings import compute_findings
from app.dashboard.audit.term_notes import render_guarantee
from app.dashboard.components.author_input import build_author_input, save_author_name
from app.dashboard.components.dialog import close_dialog, dismiss_dialog, open_dialog
from app.dashboard.components.inputs import build_text_input
from app.dashboard.components.widgets import (
    build_button,
    build_card,
    build_command_attributes,
    build_data_attributes,
    build_note,
    build_row,
    format_timestamp,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.terms.navigation import open_tab
from app.review.findings import compute_review_guarantees
from ebm_engine.evaluation import notes
from ebm_engine.formatting import format_count
from ebm_engine.model.hashing import hash_model

registry = Registry()


@registry.register_panel("signed")
def render_sign_off_badge(context: RequestContext) -> Any:
    review_state = context.review.state
    if not review_state.signatures:
        return None
    label, css_class = ("Signed off", "success") if review_state.is_signed else ("Sign-off void", "warning")
    return build_button(label, build_command_attributes(open_tab, tab="history"), f"badge {css_class}")


def _render_model_hash(context: RequestContext) -> html.P:
    return build_note(
        ["Model hash ", html.Code(context.review.function_cache(hash_model, context.model), className="hash")]
    )


def render_sign_off_card(context: RequestContext) -> Any:
    review_state = context.review.state
    lines: list[Any] = [
        html.Div(
            [
                html.B("Signed off" if is_valid else "Void: the model was edited since"),
                html.P(
                    f"{signature.author}, {format_timestamp(signature.time)}, on {signature.model_hash[:12]}"
                ),
                html.P(f"“{signature.statement}”") if signature.statement else None,
                html.P(f"{format_count(later_note_count, 'note')} added since.")
                if is_valid and later_note_count
                else None,
            ],
            className="success-message" if is_valid else "error-message",
        )
        for signature, is_valid, later_note_count in reversed(review_state.signatures)
    ]
    return build_card(
        "Sign-off",
        *(
            lines
            or [
                build_note("A sign-off holds for exactly this version of the model. Any later edit voids it.")
            ]
        ),
        _render_model_hash(context),
        build_row(
            build_button(
                "Sign off…",
                build_command_attributes(open_dialog, name=render_sign_off_dialog.name),
                "" if review_state.is_signed else "primary",
            ),
            build_button("Download the report", build_command_attributes("export", to="report")),
        ),
    )


@registry.register_dialog("sign", "Sign off this version", size=540)
def render_sign_off_dialog(context: RequestContext) -> list[Any]:
    review = context.review
    # Contradictions are excluded here because they are listed as failed guarantees.
    open_findings = [
        item
        for item in review.state.filter_open_findings(compute_findings(context))
        if item.kind != "contradiction"
    ]
    summary_lines = [
        f"{format_count(len(review.entries), 'edit')} made",
        f"{review.state.n_reviewed:,} of {format_count(len(context.model.terms), 'graph')} marked as reviewed",
        f"{format_count(len(open_findings), 'finding')} still open",
    ]
    preview_warning = "The preview has not been applied, and is no part of what you sign."
    return [
        html.Ul([html.Li(line) for line in summary_lines]),
        *(render_guarantee(item) for item in compute_review_guarantees(review) if not item.holds),
        html.P(preview_warning, className="info-message") if context.preview else None,
        _render_model_hash(context),
        build_author_input(context, "Your name"),
        build_text_input(
            context,
            "dialog.statement",
            "Statement (optional)",
            **build_data_attributes(enter=sign_off_model.name, autofocus=""),
        ),
        build_row(
            build_button("Cancel", build_command_attributes(dismiss_dialog), "align-end"),
            build_button("Sign", build_command_attributes(sign_off_model), "primary"),
        ),
    ]


@registry.register_command("sign")
def sign_off_model(context: RequestContext) -> None:
    save_author_name(context)
    context.add_note(
        notes.signed_off(
            context.model, context.actor.author, context.form.get_text("dialog.statement").strip()
        )
    )
    close_dialog(context)
    context.show_notice("Signed off.")

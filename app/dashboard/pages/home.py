"""The home page, which opens a model, an example or an existing review."""

from typing import Any

from dash import html
from msgspec.structs import replace

from app.dashboard.components.dialog import close_dialog, open_dialog
from app.dashboard.components.job_progress import is_job_running
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_data_attributes,
    build_icon_button,
    build_note,
    build_row,
    build_upload_button,
    format_timestamp,
    paginate_items,
)
from app.dashboard.framework.actor import get_actor
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.resources import EXAMPLES
from app.review import Draft
from app.review.uploads import read_upload
from ebm_engine.formats.documents.reader import EXPORT_CALL_HINT
from ebm_engine.model.outcome_names import OutcomeNames

registry = Registry()

_PAGE_SIZE = 8


def build_layout() -> html.Main:
    drop_zone = build_upload_button(
        [
            html.Span(className="icon icon-upload"),
            html.B("Drop a model here, or click to choose one"),
            html.Span(
                [
                    "The JSON file that ",
                    html.Code(EXPORT_CALL_HINT),
                    " writes, or a GAM Changer file; up to 1 GB.",
                ],
                className="note",
            ),
            html.Span(
                "Add tables of cases (CSV, Excel, Parquet, SPSS, Stata, SAS) to see whom each edit affects.",
                className="note",
            ),
        ],
        "reviews",
        "drop-zone",
    )
    train_button = build_upload_button(
        [
            html.B("Train a model from a table"),
            html.Span(
                "No model yet? Choose a table with one row per case and a column to predict.",
                className="note",
            ),
        ],
        "drafts",
        "card train",
    )
    examples = [
        html.Button(
            [
                html.B(example.title),
                html.Span(example.task, className="badge"),
                html.Span(example.description, className="note"),
            ],
            className="card example",
            type="button",
            **build_command_attributes(open_example, name=name),
        )
        for name, example in EXAMPLES.items()
    ]
    tagline = (
        "See what an Explainable Boosting Machine has learned, correct it, and hand it back with a record."
    )
    return html.Main(
        [
            html.Header(
                [html.Span(className="logo"), html.Div([html.H1("EBM Workbench"), build_note(tagline)])],
                className="row",
            ),
            html.Div([drop_zone, train_button], className="upload-actions"),
            html.Section([html.H2("Or try an example"), html.Div(examples, className="examples")]),
            html.Section(id="recent"),
        ],
        className="home",
        **build_data_attributes(drop="reviews"),
    )


@registry.register_panel("recent", "home")
def render_recent_reviews(context: RequestContext) -> list[Any]:
    reviews = context.service.list_reviews()
    page_slice, pager_controls = paginate_items(context, "page.reviews", len(reviews), _PAGE_SIZE)
    lines = [
        build_row(
            html.A(review.name, href=f"?review={review.id}"),
            html.Span(f"Predicts {review.description}", className="note grow"),
            html.Span("Edited" if review.head else "No edits", className="badge"),
            html.Span(format_timestamp(review.updated), className="note"),
            build_icon_button(
                "trash",
                f"Delete {review.name}",
                build_command_attributes(
                    open_dialog, name=render_delete_confirmation.name, subject=review.id
                ),
            ),
        )
        for review in reviews[page_slice]
    ]
    lines[:0] = [_render_draft_row(context, draft) for draft in context.service.list_drafts()]
    empty_message = build_note("Each review is saved as you work, and will be listed here.")
    listing = html.Div(lines, className="card recent") if lines else empty_message
    return [build_row(html.H2("Recent reviews"), pager_controls, css_class="space-between"), listing]


def _render_draft_row(context: RequestContext, draft: Draft) -> html.Div:
    job = context.service.jobs.find_job(draft.id, "training")
    if is_job_running(job):
        context.effects["tick"] = "training"
    return build_row(
        html.A(draft.name, href=f"?train={draft.id}"),
        html.Span(job.message if job else "A table, waiting to be trained on", className="note grow"),
        html.Span("Training" if is_job_running(job) else "No model yet", className="badge"),
        build_icon_button(
            "trash",
            f"Delete {draft.name}",
            build_command_attributes(open_dialog, name=render_delete_confirmation.name, subject=draft.id),
        ),
    )


@registry.register_command("open_example")
def open_example(context: RequestContext, name: str) -> None:
    example = EXAMPLES[name]
    upload = read_upload(example.files)._replace(name=example.title)
    if example.case_noun:
        model = replace(upload.document.model, outcome_names=OutcomeNames(cases=example.case_noun))
        upload = upload._replace(document=replace(upload.document, model=model, original=model))
        upload = upload._replace(
            datasets=[file._replace(dataset=replace(file.dataset, model=model)) for file in upload.datasets]
        )
    if example.sites:
        dataset_files = [
            dataset_file._replace(name=site, role="training" if site == example.sites[0] else "validation")
            for site, dataset_file in zip(example.sites, upload.datasets, strict=True)
        ]
        upload = upload._replace(datasets=dataset_files)
    context.effects["go"] = (
        f"?review={context.service.create_review_from_upload(upload, get_actor(context.session.request_id))}"
    )


@registry.register_dialog("delete", "Delete this review?")
def render_delete_confirmation(context: RequestContext) -> list[Any]:
    names = {item.id: item.name for item in context.service.list_reviews()} | {
        item.id: item.name for item in context.service.list_drafts()
    }
    item_id = context.form.get_text("dialog.subject")
    return [
        html.P(
            [
                html.B(names.get(item_id)),
                " will be deleted permanently, with its edits and its copies of the tables.",
            ]
        ),
        build_row(
            build_button("Keep it", build_command_attributes(close_dialog), "align-end"),
            build_button("Delete", build_command_attributes(delete_review, review=item_id), "danger"),
        ),
    ]


@registry.register_command("delete_review")
def delete_review(context: RequestContext, review: str) -> None:
    context.service.delete_review(review)
    close_dialog(context)
    context.show_notice("The review is deleted.")

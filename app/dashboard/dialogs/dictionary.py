"""The dialog that previews a data dictionary and applies it as one edit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from dash import html

from app.dashboard.components.dialog import close_dialog, open_dialog
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_note,
    build_row,
    build_table,
    build_upload_button,
)
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.terms.navigation import close_tool
from app.review.downloads import Download
from ebm_engine.editing.feature_descriptions import describe_feature
from ebm_engine.errors import InputError
from ebm_engine.formats.data_dictionary import DataDictionary, encode_dictionary_template
from ebm_engine.formatting import format_count, format_list
from ebm_engine.model.labels import format_reference_range
from ebm_engine.parsing.descriptions import format_labels

registry = Registry()

_FIELD_NAME = "dialog.dictionary"
_MAX_LISTED_NAMES = 2000


def build_dictionary_button() -> html.Button:
    return build_button(
        "Data dictionary…", build_command_attributes(open_dialog, name=render_dictionary_dialog.name), "link"
    )


def _decode_dictionary(context: RequestContext) -> DataDictionary:
    return msgspec.json.decode(context.form.get_text(_FIELD_NAME), type=DataDictionary)


def _render_name_list(names: tuple[str, ...], noun: str, predicate: str) -> Any:
    if not names:
        return None
    summary = html.Summary(f"{format_count(len(names), noun)} {predicate}: {format_list(names, 4)}")
    return html.Details([summary, build_note(format_list(names, _MAX_LISTED_NAMES))])


def _render_preview(context: RequestContext, dictionary: DataDictionary) -> list[Any]:
    features = [describe_feature(context.model, item) for item in dictionary.edit.descriptions]
    rows = [
        [
            item.name,
            item.title,
            item.unit,
            format_labels(item.labels),
            format_reference_range(item.reference_range),
        ]
        for item in features
    ]
    table = build_table(["Feature", "Shown as", "Unit", "Labels", "Reference range"], rows)
    summary = (
        f"describes {format_count(len(rows), 'feature')}. No prediction changes."
        if rows
        else "changes nothing."
    )
    return [
        html.P(f"{dictionary.edit.source} {summary}"),
        html.Div(table, className="dictionary-table", tabIndex=0) if rows else None,
        html.P("\n".join(dictionary.warnings), className="info-message dictionary-warnings", tabIndex=0)
        if dictionary.warnings
        else None,
        _render_name_list(dictionary.unmatched_rows, "row", "matched no feature"),
        _render_name_list(dictionary.unlisted_features, "feature", "had no row"),
        _render_name_list(dictionary.unused_columns, "column", "not read"),
    ]


@registry.register_dialog("dictionary", "Data dictionary", 820)
def render_dictionary_dialog(context: RequestContext) -> list[Any]:
    url = f"reviews/{context.review.id}/dictionary"
    template_button = build_button("Download a template", build_command_attributes(download_template))
    if not context.form.get_text(_FIELD_NAME):
        return [
            html.P(
                "Give every feature a readable name, a unit, category labels and a reference range at once."
            ),
            build_note("Choose a CSV or Excel file. REDCap's works as it is. You see the result first."),
            build_row(build_upload_button("Choose a file…", url, "button primary"), template_button),
        ]
    buttons = [build_upload_button("Choose another file…", url), template_button]
    try:
        dictionary = _decode_dictionary(context)
        preview = _render_preview(context, dictionary)
    except InputError as error:
        return [html.P(str(error), className="info-message"), build_row(*buttons)]
    if dictionary.edit.descriptions:
        buttons.append(build_button("Apply", build_command_attributes(apply_dictionary), "primary align-end"))
    return [*preview, build_row(*buttons)]


@registry.register_command("preview_dictionary")
def preview_dictionary(context: RequestContext, dictionary: str) -> None:
    """Display `dictionary`, the JSON of a `DataDictionary` that the upload route returned."""
    open_dialog(context, render_dictionary_dialog.name)
    context.form.set_value(_FIELD_NAME, dictionary)


@registry.register_command("apply_dictionary")
def apply_dictionary(context: RequestContext) -> None:
    if not context.form.get_text(_FIELD_NAME):
        return
    proposal = context.service.preview_edits(context.review, [_decode_dictionary(context).edit])
    context.write_review(context.service.apply_proposal, proposal, "")
    if context.view.tool == "label":
        close_tool(context)
    close_dialog(context)
    context.show_notice(f"Applied: {proposal.summary}")


@registry.register_command("download_dictionary_template")
def download_template(context: RequestContext) -> None:
    download = Download(context.review.name, ".dictionary.csv", [encode_dictionary_template(context.model)])
    context.effects["download"] = f"downloads/{context.service.downloads.add_download(download)}"


@registry.register_command_wrapper
@contextmanager
def discard_closed_dictionary(
    context: RequestContext, name: str, arguments: dict[str, Any]
) -> Iterator[None]:
    """Remove the dictionary from the view state once no dialog is open, because every request carries that state."""
    yield
    if context.view.dialog is None:
        context.view.fields.pop(_FIELD_NAME, None)

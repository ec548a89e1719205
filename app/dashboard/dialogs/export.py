"""The Export dialog."""

from itertools import groupby
from typing import Any
from urllib.parse import urlencode

from dash import html

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.inputs import (
    build_checkbox,
    build_dropdown,
    build_text_input,
    get_selected_option,
)
from app.dashboard.components.widgets import build_button, build_command_attributes, build_note, build_row
from app.dashboard.datasets import spellings
from app.dashboard.datasets.sampling_question import render_sampling_question
from app.dashboard.datasets.threshold import build_confirmation_button
from app.dashboard.evaluation import case_download
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.errors import InputError
from ebm_engine.evaluation.performance.formatting import has_probabilities
from ebm_engine.formats.exports.export_format import ExportFormat
from ebm_engine.formats.exports.offset_source import OffsetSource, get_default_offset_source
from ebm_engine.formats.exports.registry import EXPORT_FORMATS
from ebm_engine.formats.exports.sql.query import list_output_columns
from ebm_engine.formats.exports.threshold_flag import build_review_flag
from ebm_engine.formatting import format_list

registry = Registry()

_DETAIL_LEVELS = {
    "all": "Everything",
    "mergeable": "Enough to merge",
    "interpretable": "Enough to explain",
    "minimal": "Enough to predict",
}


def build_export_button() -> html.Button:
    return build_button(
        "Export", build_command_attributes(open_dialog, name=render_export_dialog.name), "primary", key="e"
    )


def _render_section(title: str, description: str, actions: list[html.Button], *option_rows: Any) -> html.Div:
    details = [html.B(title), build_note(description), *option_rows]
    return html.Div([html.Div(details), build_row(*actions)], className="download-section")


def _render_download_section(
    title: str, description: str, downloads: dict[str, str], *option_rows: Any
) -> html.Div:
    actions = [
        build_button(
            label,
            build_command_attributes(download_export, to=format_name),
            "primary" * (format_name == "json"),
        )
        for format_name, label in downloads.items()
    ]
    return _render_section(title, description, actions, *option_rows)


def _render_cases_section(context: RequestContext) -> list[Any]:
    """Render the download of the displayed dataset, and the note on which files hold its rows."""
    if (dataset := context.lookups.dataset) is None:
        return [build_note("No export holds any row of your table.")]
    section = _render_section(
        "Cases with their predictions (CSV)",
        f"Every row of {dataset.name}, with its original and current prediction.",
        [case_download.build_download_button(is_filtered=False)],
    )
    return [section, build_note("Only the file of cases holds rows of your table.")]


def _render_json_options(context: RequestContext) -> list[Any]:
    return [
        build_row(
            build_dropdown(context, "dialog.detail", "Level of detail", _DETAIL_LEVELS, "all", False, w=160),
            build_checkbox(context, "dialog.history", "With the history and the original model", True),
        )
    ]


def _get_offset_source(context: RequestContext) -> OffsetSource | None:
    """Return the default exposure or offset of the query, whose column is "" if unknown; None if it needs none."""
    model = context.model
    source = get_default_offset_source(model, context.lookups.binding)
    return (
        OffsetSource("", model.link_function.is_log) if source is None and model.needs_init_score else source
    )


def _is_offset_declined(context: RequestContext) -> bool:
    """Return whether the page predicts without the model's offset, because the user stated that there is none."""
    return context.lookups.binding is not None and "offset" in context.lookups.binding.declined_questions


def _render_offset_options(context: RequestContext, source: OffsetSource) -> html.Div:
    label = f"{source.role.capitalize()} column"
    omission_label = "None: give the rate per unit" if source.is_exposure else "None: leave it out"
    return build_row(
        html.Span(label, className="note"),
        build_text_input(context, "dialog.offset", label, source.column, False, w=130),
        build_checkbox(context, "dialog.per_unit", omission_label, _is_offset_declined(context)),
    )


def _parse_offset_options(context: RequestContext) -> dict[str, str]:
    """Return the query parameters of the SQL export's exposure or offset."""
    if (source := _get_offset_source(context)) is None:
        return {}
    if context.form.is_checked("dialog.per_unit", _is_offset_declined(context)):
        return {"per_unit": "yes"}
    if not (column := context.form.get_text("dialog.offset", source.column).strip()):
        raise InputError(f"{source.role.capitalize()} column: this model needs one. Name it, or tick None.")
    return {source.role: column}


def _render_sql_options(context: RequestContext) -> list[Any]:
    rows: list[Any] = [
        build_row(
            html.Span("Table", className="note"),
            build_text_input(context, "dialog.table", "Name of the table", "cases", False, w=130),
            html.Span("Id column", className="note"),
            build_text_input(
                context, "dialog.keep", "Id column to pass through", "", False, w=130, placeholder="optional"
            ),
        )
    ]
    if source := _get_offset_source(context):
        rows.append(_render_offset_options(context, source))
    if dataset := context.lookups.dataset:
        label = f"Use the column names, mappings and number formats of {dataset.name}"
        rows.append(build_row(build_checkbox(context, "dialog.follow_table", label, True)))
        if mapped_features := dataset.binding.mappings:
            rows.append(build_note(f"Its mappings convert {format_list(mapped_features)}."))
    if context.review.class_settings.is_threshold_proposed and has_probabilities(context.model):
        note = build_note("No flag column: the threshold is only a proposal.")
        rows.append(build_row(note, build_confirmation_button("Confirm it", "link")))
    flag = build_review_flag(context.model, context.review.class_binding, context.lookups.positive_class)
    return rows if flag is None else [*rows, build_note(flag.describe_columns())]


#: By format name. A format without an entry has only its download button.
_OPTION_RENDERERS = {"json": _render_json_options, "sql": _render_sql_options}


def _render_format_group(context: RequestContext, formats: list[ExportFormat[Any]]) -> html.Div:
    """Render one section for `formats`, which have the same title."""
    downloads = {export_format.name: export_format.button_label for export_format in formats}
    renderers = [_OPTION_RENDERERS[name] for name in downloads if name in _OPTION_RENDERERS]
    option_rows = [option_row for render in renderers for option_row in render(context)]
    return _render_download_section(formats[0].title, formats[0].description, downloads, *option_rows)


@registry.register_dialog("export", "Export", size=640)
def render_export_dialog(context: RequestContext) -> list[Any]:
    preview_warning = "The preview in orange has not been applied, and is in none of these files."
    groups = groupby(EXPORT_FORMATS.values(), lambda export_format: export_format.title)
    model_section, *other_sections = (_render_format_group(context, list(formats)) for _, formats in groups)
    return [
        html.P(preview_warning, className="info-message")
        if context.preview and not context.preview.is_empty
        else None,
        render_sampling_question(context),
        model_section,
        spellings.render_parsing_differences(context),
        _render_download_section(
            "The report (HTML)",
            "Every edit with its reason and effect, findings, guarantees and sign-off. It prints to PDF.",
            {"report": "Download"},
        ),
        *other_sections,
        *_render_cases_section(context),
    ]


def _validate_sql_options(context: RequestContext) -> None:
    """Raise an InputError that names the input whose value the query cannot use."""
    table = context.form.get_text("dialog.table", "cases")
    if not all(part.strip() for part in table.split(".")):
        raise InputError(f"Table: '{table}' is not a table name. Write it like cases or schema.cases.")
    id_column = context.form.get_text("dialog.keep").strip()
    flag = build_review_flag(context.model, context.review.class_binding, context.lookups.positive_class)
    if id_column.lower() in map(str.lower, list_output_columns(context.model, flag)):
        raise InputError(
            f"Id column: '{id_column}' is the name of a prediction column. Choose another column."
        )


@registry.register_command("export")
def download_export(context: RequestContext, to: str) -> None:
    if to == "sql":
        _validate_sql_options(context)
    query = {
        "to": to,
        "detail": get_selected_option(context, "dialog.detail", _DETAIL_LEVELS),
        "history": "yes" if context.form.is_checked("dialog.history", True) else "no",
        "table": context.form.get_text("dialog.table", "cases"),
        "keep": context.form.get_text("dialog.keep").strip(),
        "follow_table": "yes" if context.form.is_checked("dialog.follow_table", True) else "no",
        "class": context.lookups.positive_class or "",
        "revision": context.view.revision,
        "dataset": context.lookups.dataset.id if context.lookups.dataset else "",
        **(_parse_offset_options(context) if to == "sql" else {}),
    }
    context.effects["download"] = f"reviews/{context.view.review}/export?{urlencode(query)}"
    context.view.dialog = None

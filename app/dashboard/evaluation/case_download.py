"""The download of the displayed dataset's cases with their predictions."""

import numpy as np
from dash import html

from app.dashboard.components.widgets import build_button, build_command_attributes
from app.dashboard.evaluation import row_filter
from app.dashboard.evaluation.row_search import apply_search, get_search_text
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.review.downloads import Download
from app.review.uploads import strip_table_suffix
from ebm_engine.errors import InputError
from ebm_engine.formats.exports.case_predictions import iterate_case_csv

registry = Registry()


def build_download_button(is_filtered: bool) -> html.Button:
    """Build the button that downloads all cases or, if `is_filtered`, those that the Cases tab lists."""
    return build_button(
        "Download",
        build_command_attributes(download_cases, is_filtered=is_filtered),
        title="Download these cases with their predictions (CSV)",
    )


@registry.register_command("download_cases")
def download_cases(context: RequestContext, is_filtered: bool) -> None:
    score_cache, review_dataset = context.lookups.score_cache, context.lookups.dataset
    if score_cache is None or review_dataset is None:
        raise InputError("Attach a table of cases first.")
    if (question := score_cache.table.sampling_question) is not None and question.role != "weight":
        raise InputError(f"{question.reason} Choose the {question.role} column first, on the Overview tab.")
    rows = row_filter.select_rows(context, score_cache) if is_filtered else None
    if is_filtered and get_search_text(context):
        candidates = np.arange(len(score_cache.table)) if rows is None else rows
        rows = np.sort(apply_search(context, score_cache.table, candidates))
    original, current = (
        context.lookups.get_predictions(score_cache, model).take_rows(rows)
        for model in (context.review.original, context.model)
    )
    download = Download(
        strip_table_suffix(review_dataset.name),
        ".predictions.csv" if rows is None else ".filtered.predictions.csv",
        iterate_case_csv(score_cache.table, original, current),
    )
    context.effects["download"] = f"downloads/{context.service.downloads.add_download(download)}"
    context.view.dialog = None
    if context.preview and not context.preview.is_empty:
        context.show_notice("The preview has not been applied, so it is not in the file.")

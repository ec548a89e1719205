"""The rows that the Cases tab lists, and the selected row. The list and the card both read `get_case_page`."""

from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import cached

from app.dashboard.components.inputs import build_dropdown, get_selected_option
from app.dashboard.components.widgets import paginate_items
from app.dashboard.evaluation import row_filter
from app.dashboard.evaluation.impact import get_compared_models, get_compared_predictions
from app.dashboard.evaluation.row_search import apply_search
from app.dashboard.framework.context import RequestContext
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.explanations.case_table import COLUMN_PREFIX, sort_by_column, sort_rows
from ebm_engine.model import IndexArray

_PAGE_SIZE, _WIDE_TABLE_PAGE_SIZE, _MIN_WIDE_TABLE_COLUMNS = 100, 20, 100
_DATE_ORDERS = {"day": "Day first (31/12)", "month": "Month first (12/31)"}


class CasePage(NamedTuple):
    row_indices: IndexArray
    pager_controls: Any
    #: The row that the user chose if it is on this page, otherwise the first. None if the page is empty.
    selected_row: int | None


def get_version_names(context: RequestContext) -> tuple[str, str]:
    return ("Current", "Preview") if context.preview else ("Original", "Current")


def has_two_versions(context: RequestContext) -> bool:
    before, after = get_compared_models(context)
    return before is not after


def list_column_titles(context: RequestContext, dataset: Dataset) -> dict[str, str]:
    """Return the title of each column of the list by its sort key, in display order."""
    binding, (before, after) = dataset.binding, get_version_names(context)
    columns = (
        {COLUMN_PREFIX + binding.identifier: binding.identifier} if binding.identifier else {"row": "Case"}
    )
    if dataset.outcomes is not None:
        columns["outcome"] = f"Outcome ({binding.target})"
    if has_two_versions(context):
        columns |= {"original": before, "current": after, "change": "Change"}
    else:
        columns["current"] = "Prediction"
    converted = {binding.columns.get(feature) for feature in binding.mappings}
    return columns | {
        COLUMN_PREFIX + name: f"{name} (converted)" if name in converted else name
        for name in dataset.frame.columns
    }


def list_sort_options(context: RequestContext, dataset: Dataset) -> dict[str, str]:
    options = {"row": ""} | list_column_titles(context, dataset) | {"row": "Order in the file"}
    return options | ({"size_of_change": "Size of change"} if has_two_versions(context) else {})


def get_sort_key(context: RequestContext, dataset: Dataset) -> str:
    return get_selected_option(context, "sort", list_sort_options(context, dataset))


def _get_date_order_field(dataset: Dataset, sort_key: str) -> str:
    return f"sort_date_order.{dataset.binding.table_hash}.{sort_key}"


def _get_column_order(
    context: RequestContext, dataset: Dataset, sort_key: str, day_first: bool | None
) -> IndexArray | None:
    arguments = sort_key.removeprefix(COLUMN_PREFIX), context.form.is_checked("descending"), day_first
    return context.review.function_cache(sort_by_column, dataset, *arguments)


def build_date_order_input(context: RequestContext, dataset: Dataset) -> Any:
    """Build the dropdown that asks for the field order of the sorted dates; None unless that order is ambiguous."""
    sort_key = get_sort_key(context, dataset)
    if (
        not sort_key.startswith(COLUMN_PREFIX)
        or _get_column_order(context, dataset, sort_key, None) is not None
    ):
        return None
    label = "To sort these dates, say whether the day or the month comes first"
    return build_dropdown(context, _get_date_order_field(dataset, sort_key), label, _DATE_ORDERS)


def _get_row_order(context: RequestContext, score_cache: ScoreCache) -> IndexArray:
    dataset = score_cache.table
    sort_key = get_sort_key(context, dataset)
    if sort_key.startswith(COLUMN_PREFIX):
        date_order = context.form.get_text(_get_date_order_field(dataset, sort_key))
        order = _get_column_order(context, dataset, sort_key, date_order == "day" if date_order else None)
        return np.arange(len(dataset)) if order is None else order
    arguments = (
        *get_compared_predictions(context, score_cache),
        sort_key,
        context.form.is_checked("descending"),
    )
    return context.review.function_cache(sort_rows, dataset, *arguments, max_size=2)


def select_listed_rows(context: RequestContext, score_cache: ScoreCache) -> IndexArray:
    """Return the rows that pass the subgroup, the filter and the search, in display order."""
    order = _get_row_order(context, score_cache)
    if (filtered_rows := row_filter.select_rows(context, score_cache)) is not None:
        order = order[np.isin(order, filtered_rows, kind="table")]
    return apply_search(context, score_cache.table, order)


# `context.lookups` is replaced after every command, so the panels of one request share one result.
@cached(WeakKeyDictionary(), key=lambda context, _score_cache: context.lookups, lock=Lock())
def get_case_page(context: RequestContext, score_cache: ScoreCache) -> CasePage:
    """Return the displayed page. Unless the user has turned to another page, it is that of the chosen row."""
    listed_rows = select_listed_rows(context, score_cache)
    chosen_row = int(context.form.get_text("case") or -1)
    chosen_rank = int(next(iter(np.flatnonzero(listed_rows == chosen_row)), 0))
    is_wide = score_cache.table.frame.shape[1] >= _MIN_WIDE_TABLE_COLUMNS
    page_slice, pager_controls = paginate_items(
        context, "page.cases", len(listed_rows), _WIDE_TABLE_PAGE_SIZE if is_wide else _PAGE_SIZE, chosen_rank
    )
    page_rows = listed_rows[page_slice]
    selected_row = chosen_row if chosen_row in page_rows else next(iter(page_rows.tolist()), None)
    return CasePage(page_rows, pager_controls, selected_row)

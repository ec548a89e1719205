"""The search by identifier, which restricts the Cases tab's list and its download."""

from app.dashboard.framework.context import RequestContext
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.explanations.case_search import build_search_index, search_rows
from ebm_engine.model import IndexArray

SEARCH_FIELD = "case_search"


def get_search_text(context: RequestContext) -> str:
    return context.form.get_text(SEARCH_FIELD).strip()


def apply_search(context: RequestContext, dataset: Dataset, row_indices: IndexArray) -> IndexArray:
    """Return those of `row_indices` that match the search text, best match first; all of them if it is empty."""
    if not (query := get_search_text(context)):
        return row_indices
    index = context.review.function_cache(build_search_index, dataset, max_size=2)
    return search_rows(index, query, row_indices)

"""Use cases for the outcome column and the positive class of a review's datasets."""

from msgspec.structs import replace

from app.review.service import ReviewService
from app.review.snapshot import Review
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.outcome_choice import replace_positive_class


def load_report_datasets(
    service: ReviewService, review: Review, positive_class: str | None
) -> dict[str, Dataset | None]:
    """Load every dataset of `review` by name for a report, with None for one that cannot be read.

    If `positive_class` is given, it replaces the positive class in the bindings.
    """
    datasets = {name: cache.table for name, cache in service.datasets.load_score_caches(review).items()}
    if positive_class:
        datasets = {
            name: replace(table, binding=replace_positive_class(table.model, table.binding, positive_class))
            for name, table in datasets.items()
        }
    return {dataset.name: datasets.get(dataset.name) for dataset in review.datasets}

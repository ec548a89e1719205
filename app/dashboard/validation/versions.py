"""The predictions of the original, the current and the previewed model on each dataset."""

from typing import NamedTuple

from app.dashboard.evaluation import row_filter
from app.dashboard.evaluation.active_subgroup import get_subgroup_predictions
from app.dashboard.framework.context import RequestContext
from app.review import ReviewDataset
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.outcome_choice import describe_outcome_question
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.performance.formatting import TOO_FEW_EVENTS_TEXT
from ebm_engine.evaluation.performance.intervals import has_enough_events
from ebm_engine.model import Model


class DatasetVersions(NamedTuple):
    """The filtered predictions of every model version on one dataset."""

    dataset: ReviewDataset
    #: None if the table cannot be read.
    table: Dataset | None
    #: By version name, oldest first; empty if no prediction can be displayed.
    versions: dict[str, Predictions]
    #: The reason why performance cannot be judged on these rows; None if it can.
    unavailable_reason: str | None
    #: The reason why the metrics are apparent; None if they are not.
    usage: str | None = None

    @property
    def latest(self) -> Predictions:
        return next(reversed(self.versions.values()))


def list_model_versions(context: RequestContext) -> dict[str, Model]:
    models = {"Original": context.review.original} if context.review.entries else {}
    return (
        models | {"Current": context.model} | ({"Preview": context.preview.result} if context.preview else {})
    )


def predict_filtered_rows(context: RequestContext, score_cache: ScoreCache) -> dict[str, Predictions]:
    """Return the predictions of each model version for the rows of `score_cache` that pass the row filter."""
    models = list_model_versions(context)
    if row_filter.get_filter_kind(context) == "all":
        # These objects are cached, and with them their metrics.
        return {name: get_subgroup_predictions(context, score_cache, model) for name, model in models.items()}
    rows = row_filter.select_rows(context, score_cache)
    return {
        name: context.lookups.get_predictions(score_cache, model).take_rows(rows)
        for name, model in models.items()
    }


def _predict_dataset(
    context: RequestContext, dataset: ReviewDataset, score_cache: ScoreCache | None
) -> DatasetVersions:
    if score_cache is None:
        return DatasetVersions(dataset, None, {}, "cannot be read")
    table = score_cache.table
    if table.sampling_question is not None:
        return DatasetVersions(dataset, table, {}, f"choose its {table.sampling_question.role}")
    versions = predict_filtered_rows(context, score_cache)
    current, reason = versions["Current"], None
    if describe_outcome_question(context.review.original, dataset.binding):
        reason = "choose its outcome"
    elif not len(current):
        reason = "none pass the filter"
    elif not len(current.labelled):
        reason = "no outcomes"
    elif not has_enough_events(current):
        reason = TOO_FEW_EVENTS_TEXT
    return DatasetVersions(dataset, table, versions, reason, context.describe_usage(score_cache))


def predict_datasets(context: RequestContext) -> list[DatasetVersions]:
    """Predict the filtered rows of every dataset of the review, in order."""
    score_caches = context.lookups.load_score_caches()
    return [
        _predict_dataset(context, dataset, score_caches.get(dataset.name))
        for dataset in context.review.datasets
    ]

"""The usage of a review's datasets for fitting, cached per review."""

from collections.abc import Sequence

from app.review.snapshot import Review
from ebm_engine.editing import Edit, Recalibrate, Refit
from ebm_engine.editing.edits import Revert
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.datasets.usage import describe_usage, find_fitted_entries, is_training_table

_USAGE_CACHE_SIZE = 64


def describe_dataset_usage(
    review: Review, score_cache: ScoreCache, preview: Sequence[Edit] = ()
) -> str | None:
    """Explain why the metrics of `review` on `score_cache` are apparent, or return None if they are not.

    `preview` holds edits that are not yet applied.
    """
    # Later edits of other types cannot change the result, so they are left out of the cache key.
    entry_count = max(
        (
            count
            for count, entry in enumerate(review.entries, 1)
            if any(isinstance(edit, Refit | Recalibrate | Revert) for edit in entry.edits)
        ),
        default=0,
    )
    fitted_entries = review.function_cache(
        find_fitted_entries, review.entries[:entry_count], score_cache, max_size=_USAGE_CACHE_SIZE
    )
    is_training = review.function_cache(is_training_table, score_cache.table, max_size=_USAGE_CACHE_SIZE)
    return describe_usage(score_cache.table.binding, is_training, fitted_entries, preview)

"""The background job that compares a review's model with challengers."""

from app.jobs import Job, create_progress_callback
from app.review.service import ReviewService
from app.review.snapshot import Review, ReviewDataset
from ebm_engine.errors import InputError
lazy from ebm_engine.challengers.comparison import Comparison, compare


def build_challenger_input_key(review: Review, dataset: ReviewDataset) -> tuple:
    """Build a key from the challenger job's inputs in `review`. A job with a different key has a stale result."""
    return review.row.head, dataset.binding, review.training_binding


def start_challenger_job(service: ReviewService, review: Review, dataset: ReviewDataset) -> None:
    """Start a job that fits the challengers on the training dataset and evaluates every model on `dataset`."""

    def run_comparison(job: Job) -> Comparison:

        score_cache = service.datasets.load_score_cache(review, dataset.id)
        if score_cache is None:
            raise InputError("Attach a table of cases first.")
        models = {"Original EBM": review.original} | ({"Edited EBM": review.model} if review.entries else {})
        training_dataset = service.datasets.load_training_dataset(review)
        return compare(
            models,
            score_cache.table,
            training_dataset,
            progress=create_progress_callback(job),
            cancel=job.cancel_event,
        )

    service.jobs.start_job(
        review.id, "challengers", run_comparison, build_challenger_input_key(review, dataset)
    )

"""The background job that compares the updates of a review's model for one dataset."""

from app.jobs import Job, create_progress_callback
from app.review.service import ReviewService
from app.review.snapshot import Review
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.outcome_choice import require_outcomes
from ebm_engine.evaluation.datasets.sampling_question import require_answer
lazy from ebm_engine.updating.comparison import UpdateComparison, compare_updates


def get_update_job_kind(dataset_id: str) -> str:
    """Return the job kind for a dataset. Each has its own, so that two users can update for different datasets."""
    return f"update:{dataset_id}"


def build_update_input_key(review: Review, binding: Binding) -> tuple:
    """Build a key from the job's inputs. A job with a different key has a stale result."""
    return review.row.head, review.state.expectations, binding


def start_update_job(service: ReviewService, review: Review, dataset_id: str, dataset: Dataset) -> None:
    require_answer(dataset.sampling_question)
    require_outcomes(review.original, dataset.binding)

    def run_comparison(job: Job) -> UpdateComparison:
        return compare_updates(
            review.original,
            review.model,
            dataset.rows,
            dataset.target,
            entries=review.entries,
            expectations=review.state.expectations,
            table_name=dataset.binding.table_name,
            table_hash=dataset.binding.table_hash,
            progress=create_progress_callback(job),
            cancel=job.cancel_event,
        )

    service.jobs.start_job(
        review.id,
        get_update_job_kind(dataset_id),
        run_comparison,
        build_update_input_key(review, dataset.binding),
    )

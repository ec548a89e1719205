"""Background jobs that refit a review's model or suggest pairs for it."""

from typing import NamedTuple

from app.jobs import Job, create_progress_callback
from app.review.datasets import get_refit_disabled_reason
from app.review.service import ReviewService
from app.review.snapshot import Review
from ebm_engine.editing.history import Proposal, propose
from ebm_engine.errors import InputError
from ebm_engine.evaluation.relearning import RelearnedEdit, relearning
from ebm_engine.model import TermKey
lazy from ebm_engine.training.refit import refit, suggest_pairs


class RefitResult(NamedTuple):
    proposal: Proposal
    relearned: list[RelearnedEdit]


def build_refit_input_key(review: Review) -> tuple:
    """Build a key from the refit job's inputs in `review`. A job with a different key has a stale result."""
    return review.row.head, review.state.expectations, review.training_binding or review.binding


def start_refit_job(
    service: ReviewService, review: Review, pairs: tuple[TermKey, ...], reboost: bool
) -> None:
    if reason := get_refit_disabled_reason(review):
        raise InputError(reason)

    def run_refit(job: Job) -> RefitResult:

        dataset = service.datasets.load_training_dataset(review)
        edit = refit(
            review.original,
            review.model,
            dataset.rows,
            dataset.target,
            entries=review.entries,
            expectations=review.state.expectations,
            add_pairs=pairs,
            reboost=reboost,
            table_name=dataset.binding.table_name,
            table_hash=dataset.binding.table_hash,
            progress=create_progress_callback(job),
            cancel=job.cancel_event,
        )
        proposal = propose(review.model, [edit], review.original)
        return RefitResult(
            proposal,
            relearning(
                review.original, review.entries, proposal.result, dataset.rows, dataset.target.weights
            ),
        )

    service.jobs.start_job(review.id, "refit", run_refit, (build_refit_input_key(review), pairs, reboost))


def start_pair_suggestion_job(service: ReviewService, review: Review) -> None:
    if reason := get_refit_disabled_reason(review):
        raise InputError(reason)

    def run_pair_search(job: Job) -> list[TermKey]:

        dataset = service.datasets.load_training_dataset(review)
        suggestions = suggest_pairs(
            review.original,
            review.model,
            dataset.rows,
            dataset.target,
            5,
            progress=create_progress_callback(job),
            cancel=job.cancel_event,
        )
        return [suggestion.features for suggestion in suggestions]

    service.jobs.start_job(review.id, "pairs", run_pair_search, build_refit_input_key(review))

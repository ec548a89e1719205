"""Findings and guarantees for the current model of a review."""

from app.review.snapshot import Review
from ebm_engine.editing.history import Proposal, entry_for
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.outcome_choice import is_complement_shown
from ebm_engine.evaluation.findings import Finding, Scanner
from ebm_engine.evaluation.findings.detectors.drift import DriftSources
from ebm_engine.evaluation.findings.guarantees import Guarantee, check_guarantees
from ebm_engine.model import TermKey


def scan_findings(
    review: Review, dataset: Dataset | None, drift_sources: DriftSources | None = None
) -> list[Finding]:
    """Return the findings for the current model, including dismissed ones."""
    scanner = review.function_cache(Scanner, review.original, dataset, drift_sources)
    return review.function_cache(Scanner.scan, scanner, review.model, review.state.expectations, max_size=1)


def get_cached_findings(review: Review) -> list[Finding]:
    """Return the findings of the last scan, which may predate the last edit, or an empty list before the first scan."""
    return review.function_cache.get_cached_result(Scanner.scan) or []


def compute_review_guarantees(
    review: Review, preview: Proposal | None = None, features: TermKey | None = None
) -> list[Guarantee]:
    """Compute the guarantees of the current model of `review`.

    If `preview` is given, compute them for the model that applying `preview` would produce.
    """
    entries, model = review.entries, review.model
    if preview is not None:
        entries, model = (
            (*entries, entry_for(preview, review.next_entry_id, review.row.head, "", "")),
            preview.result,
        )
    is_complement = is_complement_shown(model, review.class_binding)
    return check_guarantees(
        review.original, entries, model, review.state.expectations, features, is_complement=is_complement
    )

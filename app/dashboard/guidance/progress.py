"""The steps of the guided review, and its state in one browser tab."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from app.dashboard.audit.findings import compute_findings
from app.dashboard.framework.context import RequestContext
from app.dashboard.terms.navigation import get_finite_importance, get_ranked_terms
from app.review import Review
from ebm_engine.evaluation.findings import Finding
from ebm_engine.model import TermKey

_FIELD_NAME = "guide"


class GuideStep(Struct, frozen=True):
    term: TermKey
    #: The id of the finding; None if the step is the graph of `term`.
    finding: str | None = None

    @property
    def id(self) -> str:
        return self.finding or repr(self.term)


class GuideState(Struct):
    """The position in the guided review. Decisions are stored in the review itself, as edits and notes."""

    is_active: bool = False
    #: None while the summary is displayed.
    step: GuideStep | None = None
    #: The earlier steps, oldest first.
    visited: list[GuideStep] = []
    skipped: list[GuideStep] = []
    #: The `repr` of the regions that opening `step` selected.
    selection: str = ""
    #: By the id of each entry that was applied during the guided review: a sentence on its effect.
    effects: dict[int, str] = {}
    #: Whether the bar displays the last of `effects`.
    shows_effect: bool = False


def load_guide_state(context: RequestContext) -> GuideState:
    return msgspec.json.decode(context.form.get_text(_FIELD_NAME, "{}"), type=GuideState)


def store_guide_state(context: RequestContext, state: GuideState) -> None:
    context.view.fields[_FIELD_NAME] = msgspec.json.encode(state).decode()


def list_open_findings(context: RequestContext) -> list[Finding]:
    return context.review.state.filter_open_findings(compute_findings(context))


def find_open_finding(context: RequestContext, step: GuideStep) -> Finding | None:
    return next((finding for finding in list_open_findings(context) if finding.id == step.finding), None)


def iterate_pending_steps(context: RequestContext) -> Iterator[GuideStep]:
    """Yield the open findings by priority, and then the unreviewed terms by importance."""
    review = context.review
    yield from (GuideStep(finding.term, finding.id) for finding in list_open_findings(context))
    for term, is_removed in get_ranked_terms(review):
        if not is_removed and review.state.get_term_status(term.features) != "reviewed":
            yield GuideStep(term.features)


def compute_reviewed_fraction(review: Review) -> float:
    """Return the fraction of the current terms' total importance that is reviewed.

    If that total is 0, return the fraction of the terms that are reviewed, or 1 if there are none.
    """
    importances = {term.features: get_finite_importance(term) for term in review.model.terms}
    if not any(importances.values()):
        return review.state.n_reviewed / len(importances) if importances else 1.0
    reviewed = (
        value for key, value in importances.items() if review.state.get_term_status(key) == "reviewed"
    )
    return sum(reviewed) / sum(importances.values())


def describe_reviewed_fraction(review: Review) -> str:
    """Format `compute_reviewed_fraction` in whole percent, which is 100 only if nothing is left."""
    fraction = compute_reviewed_fraction(review)
    return f"{fraction if fraction == 1 else min(fraction, 0.99):.0%} of the model's importance reviewed"


def list_edit_effects(context: RequestContext, state: GuideState) -> list[str]:
    """List the sentences in `state.effects` whose entries have been neither undone nor reverted."""
    review = context.review
    return [
        state.effects[entry.id]
        for entry in review.entries
        if entry.id in state.effects and entry.id not in review.reverters
    ]

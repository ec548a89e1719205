"""Optimistic concurrency control between one browser tab and the stored review."""

from collections.abc import Callable
from functools import cached_property

from app.dashboard.framework.state import ViewState
from app.review import Review, ReviewService, StaleRevisionError
from ebm_engine.errors import InputError


class ReviewSession:
    """The review loaded for one request, with a check that rejects writes based on an outdated revision."""

    def __init__(self, service: ReviewService, view: ViewState) -> None:
        self._service = service
        self._view = view
        #: The idempotency key of the running command.
        self.request_id: str | None = None
        #: The revision that was on screen when the running command was sent.
        self.seen_revision = view.revision

    def begin_command(self, number: int, seen_revision: int) -> None:
        self.request_id, self.seen_revision = f"{self._view.tab_id}:{number}", seen_revision

    @cached_property
    def review(self) -> Review:
        """The open review, loaded on first access. Raises InputError if no review is open.

        If the stored revision differs from the view's, the view adopts it and records it as an external change.
        """
        view = self._view
        if view.review is None:
            raise InputError("No review is open.")
        review = self._service.load_review(view.review)
        if review.revision != view.revision:
            view.revision = view.foreign_revision = review.revision
        return review

    def run_write[T](self, write: Callable[[Review], T]) -> T:
        """Call `write` with the review and return its result.

        Raise StaleRevisionError if another browser tab changed the review after the revision that the user saw.
        """
        review = self.review
        if self.seen_revision < self._view.foreign_revision:
            raise StaleRevisionError
        try:
            result = write(review)
            self._view.revision += 1
        finally:
            del self.review
        return result

    def adopt_upload_revision(self) -> None:
        """Treat the revision that an upload just created as a change made by this browser tab.

        Uploads use a separate route, so their revision would otherwise count as an external change. This applies
        only if the review is exactly one revision ahead of `seen_revision`.
        """
        previous_foreign_revision = self._view.foreign_revision
        if self.review.revision == self.seen_revision + 1:
            self._view.foreign_revision = previous_foreign_revision

    def recover_committed_command(self) -> bool:
        """Return whether an earlier attempt already committed the running command.

        The browser repeats a command whose reply was lost. If the command was committed, set the view's revision to
        the revision that it created.
        """
        view = self._view
        if view.review is None or self.request_id is None:
            return False
        revision = self._service.find_revision(view.review, self.request_id)
        if not revision:
            return False
        view.revision = revision
        self.__dict__.pop("review", None)
        return True

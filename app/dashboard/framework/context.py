"""The request context that every command and panel receives.

The browser sends numbered commands. Each command changes the `ViewState` and may change the review. The server then
renders every visible panel, and sends back the panels whose content differs from what the browser displays.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from app.auth.authentication import get_author
from app.dashboard.framework.actor import get_actor
from app.dashboard.framework.concurrency import ReviewSession
from app.dashboard.framework.deferral import AuthorRequiredError
from app.dashboard.framework.form import Form
from app.dashboard.framework.lookups import Lookups
from app.dashboard.framework.state import Notice, ViewState
from app.review import Actor, Review, ReviewService
from app.review.usage import describe_dataset_usage
from ebm_engine.editing.history import Proposal
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.notes import Note
from ebm_engine.model import Model

if TYPE_CHECKING:
    from app.dashboard.framework.registry import Registry


class RequestContext:
    """The view state, the review and the services of one request."""

    def __init__(self, registry: Registry, service: ReviewService, view: ViewState) -> None:
        self.registry = registry
        self.service = service
        self.view = view
        self.form = Form(view)
        self.session = ReviewSession(service, view)
        #: Actions for the browser to perform: "go", "download", "focus", "refresh", "fill", "tick".
        self.effects: dict[str, str] = {}

    def invalidate_cache(self) -> None:
        """Clear the cached `lookups` and `pending` after the view or the review has changed."""
        for name in ("lookups", "pending"):
            self.__dict__.pop(name, None)

    @cached_property
    def lookups(self) -> Lookups:
        return Lookups(self.service, self.session, self.view)

    @property
    def review(self) -> Review:
        return self.session.review

    @property
    def model(self) -> Model:
        return self.session.review.model

    @property
    def actor(self) -> Actor:
        """The user to whom a write is attributed.

        If the user has not entered a name, reading this property raises AuthorRequiredError. The running command
        is then repeated once the name is given, so it must read this property before it discards any input.
        """
        if not get_author():
            raise AuthorRequiredError("Give your name first, so that the record can say whose work this is.")
        return get_actor(self.session.request_id)

    def write_review[T](self, use_case: Callable[..., T], *arguments: Any) -> T:
        """Call `use_case(review, *arguments, actor)` under the concurrency check, once the user has a name."""
        _ = self.actor
        return self.write_settings(use_case, *arguments)

    def write_settings[T](self, use_case: Callable[..., T], *arguments: Any) -> T:
        """Call `use_case` like `write_review`, for a change that is no edit or note and so needs no user name."""
        actor = get_actor(self.session.request_id)
        try:
            return self.session.run_write(lambda review: use_case(review, *arguments, actor))
        finally:
            self.invalidate_cache()

    def write_datasets[T](self, use_case: Callable[..., T], *arguments: Any) -> T:
        """Call `use_case(service, review, *arguments, actor)` like `write_settings`."""
        return self.write_settings(partial(use_case, self.service), *arguments)

    def write_bindings(self, bindings: Mapping[str, Binding]) -> None:
        """Store `bindings`, which are keyed by dataset id, as one revision."""
        self.write_settings(self.service.update_bindings, bindings)

    def write_binding(self, binding: Binding, dataset_id: str | None = None) -> None:
        """Store `binding` for the dataset `dataset_id`, which defaults to the displayed dataset."""
        self.write_bindings({self.review.get_dataset(dataset_id or self.view.dataset).id: binding})

    def add_note(self, note: Note) -> None:
        self.write_review(self.service.add_note, note)

    @cached_property
    def pending(self) -> Proposal | InputError | None:
        """The active tool's proposal, or the error that prevents it; None if no tool is active."""
        if self.view.tool is None:
            return None
        tool = self.registry.tools[self.view.tool]
        try:
            if disabled_reason := tool.get_disabled_reason(self):
                raise InputError(disabled_reason)
            return tool.build_proposal(self)
        except InputError as error:
            return error

    @property
    def preview(self) -> Proposal | None:
        return self.pending if isinstance(self.pending, Proposal) else None

    def describe_usage(self, score_cache: ScoreCache) -> str | None:
        """Explain why the metrics on `score_cache` are apparent, counting the preview; None if they are not."""
        return describe_dataset_usage(self.review, score_cache, self.preview.edits if self.preview else ())

    def show_notice(self, text: str) -> None:
        self.view.notice = Notice(text)

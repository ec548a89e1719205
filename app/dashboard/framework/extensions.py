"""The extension types that a feature module can register."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Concatenate, NamedTuple

from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.state import ViewState
from ebm_engine.editing.history import Proposal

type ContextHook = Callable[[RequestContext], None]
#: Receives the part of the field's name that follows the registered prefix.
type FieldHook = Callable[[RequestContext, str], None]
#: Receives the command's name and arguments, and returns the context manager in which the command runs.
type CommandWrapper = Callable[[RequestContext, str, dict[str, Any]], AbstractContextManager[None]]


@dataclass(frozen=True)
class Command[**P]:
    """A command handler with the `name` by which the browser invokes it. Calling the instance calls `handler`."""

    name: str
    handler: Callable[Concatenate[RequestContext, P], None]

    def __call__(self, context: RequestContext, /, *args: P.args, **kwargs: P.kwargs) -> None:
        self.handler(context, *args, **kwargs)


class LazyContent(NamedTuple):
    """Panel content that is expensive to build.

    `data` is a cheap value that determines the content. `build` is called only if `data` has changed since the panel
    was last sent to the browser.
    """

    data: Any
    build: Callable[[], Any]


class Panel(NamedTuple):
    """A component property and the function that renders it."""

    element: str
    render: Callable[[RequestContext], Any]
    #: The tabs on which the panel is visible. An empty tuple means every tab of a review.
    tabs: tuple[str, ...]
    #: A slow panel is rendered by a separate request, after the commands have finished.
    is_slow: bool
    prop: str
    #: The value of `prop` while the panel is hidden.
    empty_value: Any

    @property
    def name(self) -> str:
        return f"{self.element}.{self.prop}"

    @property
    def unmounts_with_tab(self) -> bool:
        """Whether the element is removed while another tab is visible.

        Each mounted element slows every click, so only the Graphs tab stays mounted.
        """
        return bool(self.tabs) and not {"*", "graphs"} & set(self.tabs)

    def is_mounted(self, view: ViewState) -> bool:
        """Return whether the panel's element is in the DOM of the page that `view` describes.

        In `tabs`, "*" matches every page. "home" and "train" name the home and training pages, which have no review.
        """
        if view.review is None or self.unmounts_with_tab:
            return "*" in self.tabs or view.tab in self.tabs
        return True

    def is_visible(self, view: ViewState) -> bool:
        return not self.tabs or "*" in self.tabs or view.tab in self.tabs


class Tool(NamedTuple):
    """An action that previews a change to the model and then applies it."""

    name: str
    label: str
    hint: str
    build_proposal: Callable[[RequestContext], Proposal]
    #: Renders the tool's inputs, whose field names start with "tool.".
    render_options: Callable[[RequestContext], list[Any]] = lambda context: []
    #: Returns the reason why the tool is unavailable, or None.
    get_disabled_reason: Callable[[RequestContext], str | None] = lambda context: None
    key: str | None = None
    needs_reason: bool = True
    #: The preview does not depend on the displayed term, so the tool stays open when the term changes.
    spans_terms: bool = False
    in_toolbar: bool = False
    #: The field name prefixes of the inputs whose meaning is reversed when the positive class changes.
    class_dependent_fields: tuple[str, ...] = ()


class Dialog(NamedTuple):
    name: str
    title: str
    size: int
    render_body: Callable[[RequestContext], list[Any]]


class Tab(NamedTuple):
    name: str
    label: str
    build_layout: Callable[[], list[Any]]

"""The state of one browser tab, which the browser sends with every request."""

from typing import Any, Literal

from msgspec import Struct

from ebm_engine.model import TermKey

type FieldValue = str | bool | list[str] | None


class Notice(Struct):
    text: str
    kind: Literal["done", "error"] = "done"


class CommandCall(Struct):
    number: int
    #: The revision that was displayed when the command was issued.
    seen: int
    type: str
    arguments: dict[str, Any] = {}


class ViewState(Struct):
    """The transient UI state of one browser tab, which the browser holds and sends with every request.

    The attribute names are also the JSON keys that the browser's scripts use.
    """

    #: Identifies this page load.
    tab_id: str
    review: str | None = None
    #: The id of the training draft, if `tab` is "train".
    draft: str | None = None
    #: The id of the displayed dataset. If no dataset has this id, the review's default dataset is displayed.
    dataset: str | None = None
    #: The hash of the displayed dataset's table, to which the row-specific fields refer.
    table_hash: str = ""
    revision: int = 0
    #: The latest revision that another browser tab or process created.
    foreign_revision: int = 0
    #: Whether the inputs refer to the first class of a binary model instead of the second.
    is_complement: bool = False
    #: The revision at which `is_complement` last changed.
    class_change_revision: int = 0
    tab: str = "home"
    term: TermKey = ()
    tool: str | None = None
    dialog: str | None = None
    #: The commands that run once the user has given a name, and the dialog that was open before the question.
    deferred_commands: list[CommandCall] = []
    interrupted_dialog: str | None = None
    has_plot: bool = False
    #: The number of tab mounts so far. Panel fingerprints include it, so a remounted tab's empty panels are resent.
    tabs_opened: int = 0
    #: The unparsed value of each input.
    fields: dict[str, FieldValue] = {}
    #: The number of times that the server has overwritten each input. An input is re-rendered only when this changes.
    written: dict[str, int] = {}
    notice: Notice | None = None

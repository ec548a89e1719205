"""The per-user activity in a review, derived from its events. Undo, redo and notifications use it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from app.storage.records import Actor, Event
from ebm_engine.editing.history import Entry


class User(NamedTuple):
    author: str
    #: Empty if `author` alone identifies the user.
    browser_id: str = ""
    has_chosen_name: bool = False

    def matches_actor(self, actor: Actor) -> bool:
        """Return whether `actor` is this user.

        A user without a `browser_id` matches by name. Any other user matches by `browser_id`, and also by name if
        `has_chosen_name` is True.
        """
        if not self.browser_id:
            return self.author == actor.author
        return self.browser_id == actor.browser_id or (self.has_chosen_name and self.author == actor.author)


class EventData(Struct, frozen=True, omit_defaults=True):
    """The stored data of an edit, undo, redo or acknowledge event."""

    browser_id: str = ""
    #: The entry that was applied, undone or redone.
    entry_id: int = 0
    #: The entry that the event appended to the log; 0 if it only moved the head.
    appended_id: int = 0
    has_chosen_name: bool = False


class UserEvent(NamedTuple):
    """An event with its user and decoded data."""

    event: Event
    user: User
    data: EventData


def encode_event_data(actor: Actor, entry_id: int = 0, appended_id: int = 0) -> bytes:
    return msgspec.json.encode(EventData(actor.browser_id, entry_id, appended_id, actor.has_chosen_name))


def decode_user_event(event: Event) -> UserEvent | None:
    """Decode `event` into a `UserEvent`, or return None if its data is not an `EventData`.

    The data of a note event is the encoded note. An event written by store version 1 has only an entry id or no data.
    """
    if event.kind == "note" or not (event.data or b"").startswith(b"{"):
        return None
    data = msgspec.json.decode(event.data or b"", type=EventData)
    return UserEvent(event, User(event.author, data.browser_id, data.has_chosen_name), data)


class ActivityLog:
    """The owner of each entry and the undo state of each user, computed from a review's events."""

    def __init__(self, events: Sequence[Event], entries_by_id: Mapping[int, Entry]) -> None:
        self.user_events = [user_event for event in events if (user_event := decode_user_event(event))]
        #: The user who made each entry. Entries from the uploaded file or from a replay have no owner.
        self.owners = {
            user_event.data.appended_id: user_event.user
            for user_event in self.user_events
            if user_event.data.appended_id
        }
        version_1_count = sum(event.kind == "edit" and event.data is None for event in events)
        end_id = min(self.owners, default=max(entries_by_id, default=0) + 1)
        earlier_ids = [entry_id for entry_id in entries_by_id if entry_id < end_id]
        for entry_id in earlier_ids[len(earlier_ids) - version_1_count :]:
            self.owners[entry_id] = User(entries_by_id[entry_id].author)
        #: The ids of the revert entries that implement an undo or its redo. Undo skips them.
        self.reversal_ids: set[int] = set()
        #: Maps the id of an undone entry to the id of the copy that a redo appended.
        self.copy_ids: dict[int, int] = {}
        #: Maps the id of each entry that is undone and not yet redone to the data of its last undo event.
        self._pending_undos: dict[int, EventData] = {}
        for user_event in self.user_events:
            self._update_undo_state(user_event)

    def _update_undo_state(self, user_event: UserEvent) -> None:
        data = user_event.data
        if user_event.event.kind == "undo":
            self._pending_undos[data.entry_id] = data
            self.reversal_ids.add(data.appended_id)
        elif user_event.event.kind == "redo":
            undo = self._pending_undos.pop(data.entry_id, EventData())
            if data.appended_id and undo.appended_id:
                self.reversal_ids.add(data.appended_id)
            elif data.appended_id:
                self.copy_ids[data.entry_id] = data.appended_id

    def list_redoable_undos(self, actor: Actor) -> list[EventData]:
        """Return the undos of `actor` since their last edit that have not been redone, latest first."""
        undos = []
        for user_event in reversed(self.user_events):
            if user_event.user.matches_actor(actor):
                if user_event.event.kind == "edit":
                    break
                if self._pending_undos.get(user_event.data.entry_id) is user_event.data:
                    undos.append(user_event.data)
        return undos

    def is_owner(self, actor: Actor, entry_id: int) -> bool:
        return entry_id in self.owners and self.owners[entry_id].matches_actor(actor)

    def get_current_id(self, entry_id: int) -> int:
        """Return the id under which a redo last reapplied the entry `entry_id`, or `entry_id` if none did."""
        while entry_id in self.copy_ids:
            entry_id = self.copy_ids[entry_id]
        return entry_id

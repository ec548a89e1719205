"""Notifications about other users' changes."""

from typing import NamedTuple

from app.review.activity import User
from app.review.snapshot import Review
from app.storage.records import Actor
from ebm_engine.editing.history import Entry


class RevertedEntry(NamedTuple):
    entry: Entry
    reverter: Entry


def find_unacknowledged_reverts(review: Review, actor: Actor) -> list[RevertedEntry]:
    """Return the entries of `actor` that another user has reverted since the last "acknowledge" event of `actor`."""
    activity, recent_ids = review.activity, set[int]()
    for user_event in reversed(activity.user_events if review.reverters else ()):
        if not user_event.user.matches_actor(actor):
            recent_ids.add(user_event.data.appended_id or user_event.data.entry_id)
        elif user_event.event.kind == "acknowledge":
            break
    return [
        RevertedEntry(review.entries_by_id[entry_id], reverter)
        for entry_id, reverter in sorted(review.reverters.items())
        if reverter.id in recent_ids
        and not activity.is_owner(actor, reverter.id)
        # An entry from the uploaded file has no owner, so its author's name identifies the user.
        and activity.owners.get(entry_id, User(review.entries_by_id[entry_id].author)).matches_actor(actor)
    ]


def describe_latest_change(review: Review) -> str:
    """Describe the last event of `review`, for display in browser windows other than the one that caused it."""
    event, user_events = review.events[-1], review.activity.user_events
    message = f"Updated with a change that {event.author} made in another window"
    if not user_events or user_events[-1].event is not event or not user_events[-1].data.entry_id:
        return f"{message}."
    entry = review.entries_by_id[user_events[-1].data.entry_id]
    action = {"undo": "undid", "redo": "redid"}.get(event.kind, "applied")
    return f"{message}: they {action} edit {entry.id}, “{entry.displayed_summary}”."

"""Recognising one edit in the histories of different models, so that no replay applies it twice."""

import hashlib
from collections.abc import Sequence

import msgspec

from ebm_engine.editing.history import Entry

#: Separates a replayed entry's summary from the date on which its edit was first made.
REPLAY_MARKER = " [replayed; first made "


def compute_origin(entry: Entry) -> str:
    """Return the identifier that `entry` shares with its replayed and redone copies.

    If `entry.origin` is empty, the identifier is a hash of the entry's metadata, which includes no feature values.
    """
    if entry.origin:
        return entry.origin
    identity = (entry.id, entry.time.timestamp(), entry.author, sorted(_collect_operations(entry)))
    return hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:32]


def get_first_date(entry: Entry) -> str:
    """Return the ISO date on which the edit was first made, before any replay."""
    return entry.summary.partition(REPLAY_MARKER)[2].removesuffix("]") or f"{entry.time:%Y-%m-%d}"


def _is_version_1_copy(entry: Entry) -> bool:
    """Return whether `entry` was created by a replay in version 1, which did not record an origin."""
    return REPLAY_MARKER in entry.summary and not entry.origin


def _collect_operations(entry: Entry) -> set[tuple[str, ...]]:
    """Return a set with one tuple per edit of `entry`, holding the edit's type name and its feature names."""
    return {
        (type(edit).__name__, *sorted(getattr(edit, "term", None) or ()), getattr(edit, "feature", ""))
        for edit in entry.edits
    }


def match_entries(entries: Sequence[Entry], target_entries: Sequence[Entry]) -> dict[int, Entry]:
    """Map the id of each of `entries` to its copy in `target_entries`. Entries without a copy are omitted.

    Copies are matched by origin. A copy written by version 1 has no origin, so it is matched to at most one entry by
    author, reason, date and operations.
    """
    targets_by_origin = {compute_origin(target): target for target in target_entries}
    matches = {
        entry.id: target for entry in entries if (target := targets_by_origin.get(compute_origin(entry)))
    }
    candidates: dict[tuple[str, str, str], list[Entry]] = {}
    for target in target_entries:
        if _is_version_1_copy(target) and target not in matches.values():
            candidates.setdefault((target.author, target.reason, get_first_date(target)), []).append(target)
    for entry in (entry for entry in entries if entry.id not in matches):
        copies = candidates.get((entry.author, entry.reason, get_first_date(entry)), [])
        if copy := next(
            (
                candidate
                for candidate in copies
                if _collect_operations(candidate) <= _collect_operations(entry)
            ),
            None,
        ):
            copies.remove(copy)
            matches[entry.id] = copy
    return matches

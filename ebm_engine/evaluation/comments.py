"""The notes that comment on a term, reply, resolve and withdraw, and the threads that they form."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC

from msgspec.structs import replace

from ebm_engine.editing.history import get_current_time
from ebm_engine.errors import InputError
from ebm_engine.evaluation.base_note import BaseNote
from ebm_engine.model import TermKey


class Commented(BaseNote, frozen=True, kw_only=True, tag="commented"):
    term: TermKey
    text: str


class Replied(BaseNote, frozen=True, kw_only=True, tag="replied"):
    #: The id of the thread's first comment.
    comment: str
    text: str


class CommentResolved(BaseNote, frozen=True, kw_only=True, tag="commentresolved"):
    comment: str


class CommentReopened(BaseNote, frozen=True, kw_only=True, tag="commentreopened"):
    comment: str


class CommentWithdrawn(BaseNote, frozen=True, kw_only=True, tag="commentwithdrawn"):
    #: The id of a comment or reply. The note has no effect unless both have the same author.
    comment: str


type CommentNote = Commented | Replied | CommentResolved | CommentReopened | CommentWithdrawn


@dataclass(eq=False)
class Comment:
    """The current state of a comment or reply."""

    id: str
    note: Commented | Replied
    is_withdrawn: bool = False


@dataclass(eq=False)
class CommentThread:
    """A comment on `term`, followed by its replies."""

    term: TermKey
    comments: list[Comment] = field(default_factory=list)
    resolution: CommentResolved | None = None

    @property
    def id(self) -> str:
        return self.comments[0].id

    @property
    def is_withdrawn(self) -> bool:
        """Whether the first comment and every reply are withdrawn."""
        return all(comment.is_withdrawn for comment in self.comments)

    @property
    def is_open(self) -> bool:
        return self.resolution is None and not self.is_withdrawn


def _iterate_identified_notes(notes: Iterable[BaseNote]) -> Iterator[tuple[str, CommentNote]]:
    """Yield `(id, note)` for each `CommentNote` in `notes`.

    The id is derived from the note, so comments of format version 1 have one too. It omits the text, which redaction
    changes. Notes that agree in everything else are distinguished by their order.
    """
    occurrence_counts = Counter[str]()
    for note in notes:
        if isinstance(note, Commented | Replied | CommentResolved | CommentReopened | CommentWithdrawn):
            subject = note.term if isinstance(note, Commented) else (note.comment,)
            time = note.time.astimezone(UTC).isoformat()
            key = "\0".join([str(note.__struct_config__.tag), note.author, time, *subject])
            occurrence_counts[key] += 1
            yield hashlib.sha256(f"{key}\0{occurrence_counts[key]}".encode()).hexdigest()[:16], note


def build_comment_threads(notes: Iterable[BaseNote]) -> list[CommentThread]:
    """Build the threads that `notes` define, oldest first. A reply reopens a resolved thread.

    A note that refers to an unknown comment is ignored.
    """
    threads: dict[str, CommentThread] = {}
    comments: dict[str, Comment] = {}
    for note_id, note in _iterate_identified_notes(notes):
        match note:
            case Commented():
                comments[note_id] = Comment(note_id, note)
                threads[note_id] = CommentThread(note.term, [comments[note_id]])
            case Replied() if thread := threads.get(note.comment):
                comments[note_id] = Comment(note_id, note)
                thread.comments.append(comments[note_id])
                thread.resolution = None
            case CommentResolved() if thread := threads.get(note.comment):
                thread.resolution = note
            case CommentReopened() if thread := threads.get(note.comment):
                thread.resolution = None
            case CommentWithdrawn() if comment := comments.get(note.comment):
                comment.is_withdrawn |= comment.note.author == note.author
    return list(threads.values())


def erase_withdrawn_text[N: BaseNote](notes: tuple[N, ...]) -> tuple[N, ...]:
    """Return `notes` without the text of withdrawn comments and replies; `notes` itself if there is no such text."""
    comments = (comment for thread in build_comment_threads(notes) for comment in thread.comments)
    withdrawn_ids = {id(comment.note) for comment in comments if comment.is_withdrawn and comment.note.text}
    if not withdrawn_ids:
        return notes
    return tuple(replace(note, text="") if id(note) in withdrawn_ids else note for note in notes)


def get_comment(threads: Iterable[CommentThread], comment_id: str) -> Comment:
    """Return the comment or reply `comment_id`. Raise InputError if `threads` lack it."""
    for thread in threads:
        for comment in thread.comments:
            if comment.id == comment_id:
                return comment
    raise InputError("This review has no such comment. Reload the page.")


def create_withdrawal_note(comment: Comment, author: str) -> CommentWithdrawn:
    """Create the note that withdraws `comment`. Raise InputError unless `author` wrote it."""
    if author != comment.note.author:
        raise InputError(f"Only {comment.note.author}, who wrote this comment, can withdraw it.")
    return CommentWithdrawn(author=author, time=get_current_time(), comment=comment.id)


def list_missing_comment_notes(
    source_notes: Iterable[BaseNote], target_notes: Iterable[BaseNote]
) -> list[CommentNote]:
    """Return each `CommentNote` in `source_notes` that `target_notes` lack."""
    target_ids = {note_id for note_id, _ in _iterate_identified_notes(target_notes)}
    return [note for note_id, note in _iterate_identified_notes(source_notes) if note_id not in target_ids]

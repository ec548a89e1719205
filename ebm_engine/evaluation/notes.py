"""The append-only notes of a review: everything that it records besides edits. `standing` computes their state.

    note = Commented(author="A. Reviewer", time=timestamp, term=("age",), text="Check with geriatrics.")
    validate_note(note, model)                   # raises InputError if the note cannot be recorded
    stored = encode_note(note)                   # decode_note is the inverse
    state = standing([*earlier, note], model)
    scanner.scan(model, state.expectations), state.filter_open_findings(findings), state.is_signed

`create_reviewed_note`, `create_dismissal_note` and `signed_off` create the notes that cite a hash or a finding.
"""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from ebm_engine.editing.history import Entry, get_current_time
from ebm_engine.editing.replay import ReplayStatus
from ebm_engine.errors import InputError
from ebm_engine.evaluation.base_note import BaseNote
from ebm_engine.evaluation.comments import (
    Commented,
    CommentReopened,
    CommentResolved,
    CommentThread,
    CommentWithdrawn,
    Replied,
    build_comment_threads,
)
from ebm_engine.evaluation.findings import Expectation, Finding, list_applicable_rules
from ebm_engine.model import Model, TermKey
from ebm_engine.model.hashing import hash_model, hash_term

MAX_NOTE_CHARACTERS = 20_000
type Hash = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]


class Reviewed(BaseNote, frozen=True, kw_only=True, tag="reviewed"):
    """The author reviewed the version of `term` that has `term_hash`."""

    term: TermKey
    term_hash: Hash


class Unreviewed(BaseNote, frozen=True, kw_only=True, tag="unreviewed"):
    term: TermKey


class Expected(BaseNote, frozen=True, kw_only=True, tag="expected"):
    """An expectation, which replaces any earlier one for the same feature and class."""

    expectation: Expectation


class Withdrawn(BaseNote, frozen=True, kw_only=True, tag="withdrawn"):
    expectation: Expectation


class Dismissed(BaseNote, frozen=True, kw_only=True, tag="dismissed"):
    #: The finding's `id`, and its message at the time of the dismissal.
    finding: str
    message: str
    reason: str


class Reopened(BaseNote, frozen=True, kw_only=True, tag="reopened"):
    finding: str


class SignedOff(BaseNote, frozen=True, kw_only=True, tag="signedoff"):
    model_hash: Hash
    statement: str = ""


class LeftOut(BaseNote, frozen=True, kw_only=True, tag="leftout"):
    """An edit of an earlier review that a replay did not apply in full. Author and time are the edit's."""

    #: See `Entry.origin`.
    origin: str
    summary: str
    reason: str = ""
    status: ReplayStatus
    remarks: tuple[str, ...] = ()
    #: The features whose terms the edit changed.
    features: tuple[str, ...] = ()
    #: True if the edit was already omitted by a replay onto an earlier model, and so was never tried on this model.
    is_inherited: bool = False


type Note = (
    Reviewed
    | Unreviewed
    | Commented
    | Replied
    | CommentResolved
    | CommentReopened
    | CommentWithdrawn
    | Expected
    | Withdrawn
    | Dismissed
    | Reopened
    | SignedOff
    | LeftOut
)
_DECODER = msgspec.json.Decoder(Note)


def encode_note(note: Note) -> bytes:
    return msgspec.json.encode(note)


def decode_note(data: bytes) -> Note:
    return _DECODER.decode(data)


def create_reviewed_note(model: Model, term: TermKey, author: str) -> Reviewed:
    return Reviewed(
        author=author, time=get_current_time(), term=term, term_hash=hash_term(model.get_term(term))
    )


def create_dismissal_note(finding: Finding, reason: str, author: str) -> Dismissed:
    return Dismissed(
        author=author, time=get_current_time(), finding=finding.id, message=finding.message, reason=reason
    )


def signed_off(model: Model, author: str, statement: str = "") -> SignedOff:
    """Create a note that signs off one version of a model.

    Parameters
    ----------
    model : Model
        The approved model. The note stores its hash, so any later edit invalidates the sign-off.
    author : str
        The name of the signer.
    statement : str, default=""
        A statement that the report quotes.

    Returns
    -------
    SignedOff
        The note, with the current time.
    """
    return SignedOff(
        author=author, time=get_current_time(), model_hash=hash_model(model), statement=statement
    )


def get_left_out_notes(notes: Iterable[Note], entries: Iterable[Entry]) -> list[LeftOut]:
    """Return the latest `LeftOut` note in `notes` for each edit that a replay did not apply in full.

    An edit that a later replay added to `entries` is omitted, unless its status is "applied in part".
    """
    applied_origins = {entry.origin for entry in entries}
    latest = {note.origin: note for note in notes if isinstance(note, LeftOut)}
    return [
        note
        for note in latest.values()
        if note.origin not in applied_origins or note.status == "applied in part"
    ]


def is_expectation_checkable(expectation: Expectation, model: Model) -> bool:
    """Return whether the class and the rule of `expectation` are applicable to `model`."""
    label = expectation.class_label
    has_class = model.n_outputs == 1 if label is None else str(label) in model.class_names
    return has_class and expectation.rule in list_applicable_rules(model, expectation.feature)


def validate_note(note: Note, model: Model) -> None:
    """Raise InputError if a new `note` is empty, too long, or refers to something that `model` lacks."""
    if not note.author.strip():
        raise InputError("Give your name first, so that the record can say whose this is.")
    if any(
        isinstance(text, str) and len(text) > MAX_NOTE_CHARACTERS for text in msgspec.structs.astuple(note)
    ):
        raise InputError(f"This is over the limit of {MAX_NOTE_CHARACTERS:,} characters; shorten it.")
    if isinstance(note, Reviewed | Unreviewed | Commented):
        model.get_term(note.term)
    if isinstance(note, Commented | Replied) and not note.text.strip():
        raise InputError("Type a comment first.")
    if isinstance(note, Dismissed) and not note.reason.strip():
        raise InputError("Say why this finding needs no action; the report will quote you.")
    if isinstance(note, Expected) and not is_expectation_checkable(note.expectation, model):
        raise InputError(
            f"“{note.expectation.format_description(model)}” cannot be checked in this model. Only a feature with an "
            "order can rise or fall, and with three classes or more you must choose one."
        )


class ReviewStatus(NamedTuple):
    note: Reviewed
    #: The term's scores are no longer those that were reviewed.
    is_stale: bool


class Signature(NamedTuple):
    """A sign-off and its validity for one version of the model."""

    note: SignedOff
    #: Whether the model has the signed hash. Undoing an edit restores the hash, and so the sign-off.
    is_valid: bool
    #: The number of review marks, comments, expectations and dismissals added after the sign-off.
    n_later_notes: int


class ReviewState(Struct, frozen=True, eq=False):
    """The state of a review's notes for one model version. A term's key is its `features` in that version.

    Attributes
    ----------
    is_signed : bool
        Whether this version has a valid sign-off.
    """

    #: The status of each reviewed term. Terms that the model no longer has are omitted.
    review_statuses: dict[TermKey, ReviewStatus]
    #: Oldest first. Threads on a removed term are retained.
    comment_threads: list[CommentThread]
    #: The active expectations. One on a removed feature is inactive until the feature is restored.
    expectation_notes: tuple[Expected, ...]
    #: By the finding's `id`.
    dismissals: dict[str, Dismissed]
    #: Oldest first.
    signatures: tuple[Signature, ...]

    def get_term_status(self, term: TermKey) -> Literal["unreviewed", "reviewed", "edited since"]:
        status = self.review_statuses.get(term)
        return "unreviewed" if status is None else "edited since" if status.is_stale else "reviewed"

    @property
    def n_reviewed(self) -> int:
        return sum(not status.is_stale for status in self.review_statuses.values())

    @property
    def expectations(self) -> tuple[Expectation, ...]:
        return tuple(note.expectation for note in self.expectation_notes)

    def filter_open_findings(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return the `findings` that have not been dismissed."""
        return [finding for finding in findings if finding.id not in self.dismissals]

    @property
    def signers(self) -> list[str]:
        """The authors of the valid sign-offs."""
        return list(
            dict.fromkeys(signature.note.author for signature in self.signatures if signature.is_valid)
        )

    @property
    def is_signed(self) -> bool:
        return bool(self.signers)

    @property
    def is_voided(self) -> bool:
        """Whether there are sign-offs, but none for this version."""
        return bool(self.signatures) and not self.signers


def standing(notes: Iterable[Note], model: Model) -> ReviewState:
    """Compute the review state of one version of a model from its notes.

    Only the terms and the model that the notes cite are hashed.

    Parameters
    ----------
    notes : iterable of Note
        The notes, oldest first.
    model : Model
        The version to check the notes against.

    Returns
    -------
    ReviewState
        Its `is_signed` tells whether this version has a valid sign-off.
    """
    reviewed_notes: dict[TermKey, Reviewed] = {}
    expectation_notes: dict[tuple[str, str], Expected] = {}
    dismissals: dict[str, Dismissed] = {}
    sign_offs: list[tuple[SignedOff, int]] = []
    other_note_count = 0

    def resolve_term_key(key: TermKey) -> TermKey:
        term = model.find_term(key)
        return key if term is None else term.features

    def build_expectation_key(expectation: Expectation) -> tuple[str, str]:
        # A binary model's key omits the class, because an expectation for one class implies the opposite for the other.
        return expectation.feature, str(expectation.class_label) if model.n_outputs > 1 else ""

    notes = tuple(notes)
    comment_threads = build_comment_threads(notes)
    for thread in comment_threads:
        thread.term = resolve_term_key(thread.term)
    for note in notes:
        other_note_count += not isinstance(note, SignedOff | LeftOut)
        match note:
            case Reviewed():
                reviewed_notes[resolve_term_key(note.term)] = note
            case Unreviewed():
                reviewed_notes.pop(resolve_term_key(note.term), None)
            case Expected():
                expectation_notes[build_expectation_key(note.expectation)] = note
            case Withdrawn():
                expectation_notes.pop(build_expectation_key(note.expectation), None)
            case Dismissed():
                dismissals[note.finding] = note
            case Reopened():
                dismissals.pop(note.finding, None)
            case SignedOff():
                sign_offs.append((note, other_note_count))
    review_statuses = {
        key: ReviewStatus(note, note.term_hash != hash_term(term))
        for key, note in reviewed_notes.items()
        if (term := model.find_term(key)) is not None
    }
    current_hash = hash_model(model) if sign_offs else None
    return ReviewState(
        review_statuses,
        comment_threads,
        tuple(
            note for note in expectation_notes.values() if is_expectation_checkable(note.expectation, model)
        ),
        dismissals,
        tuple(
            Signature(note, note.model_hash == current_hash, other_note_count - earlier_note_count)
            for note, earlier_note_count in sign_offs
        ),
    )

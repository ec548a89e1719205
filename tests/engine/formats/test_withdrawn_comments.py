"""Withdrawn comments in exported files."""

from ebm_engine.editing.history import get_current_time
from ebm_engine.evaluation.comments import Commented, Replied, build_comment_threads, create_withdrawal_note
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from tests.support.factories import generate_model


def test_export_omits_withdrawn_text_and_keeps_replies():
    model, time = generate_model(0), get_current_time()
    note = Commented(author="first", time=time, term=model.terms[0].features, text="Seen in bed 12")
    (thread,) = build_comment_threads([note])
    reply = Replied(author="second", time=time, comment=thread.id, text="Agreed")
    notes = (note, reply, create_withdrawal_note(thread.comments[0], "first"))
    exported = encode_document(Document(model, model, notes=notes))
    assert b"bed 12" not in exported
    (thread,) = build_comment_threads(parse_document(exported).notes)
    assert [(item.is_withdrawn, item.note.text) for item in thread.comments] == [
        (True, ""),
        (False, "Agreed"),
    ]

"""Comment threads on the page, in exports, in the report, and through replay and redaction."""

import json
from functools import partial

import pytest
from msgspec.structs import replace

from app.report import report_page
from ebm_engine import editing, training
from ebm_engine.editing.history import get_current_time
from ebm_engine.evaluation.comments import Commented, CommentWithdrawn, Replied, build_comment_threads
from ebm_engine.evaluation.notes import decode_note
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.formats.replaying import carry_over
from tests.support.dashboard_client import PNEUMONIA_MODEL_PATH, DashboardClient, iterate_elements
from tests.support.documents import build_edited_document
from tests.support.identifying_tables import generate_patients

VERSION_1_COMMENT = (
    b'{"note":"commented","author":"a","time":"2026-01-05T10:00:00Z","term":["age"],"text":"Why?"}'
)


def list_button_arguments(page, label):
    elements = iterate_elements(page.send_command("poll").panels["term-notes"]["children"])
    return [json.loads(element["data-arguments"]) for element in elements if element.get("children") == label]


def is_term_marked(page):
    elements = iterate_elements(page.send_command("poll").panels["term-list"]["children"])
    return any("commented" in element["className"] for element in elements)


def test_two_users_reply_resolve_and_withdraw(serve):
    url = serve().url
    author = DashboardClient(url, author="Author").open_files(PNEUMONIA_MODEL_PATH)
    author.send_command("open_term", term=["age"]).set_field("comment.age", "Too steep").send_command(
        "comment"
    )
    reader = DashboardClient(url, author="Reader").open_page(f"?review={author.view['review']}")
    reader.send_command("open_term", term=["age"])
    assert is_term_marked(reader)
    assert not list_button_arguments(reader, "Withdraw")
    thread_id = list_button_arguments(reader, "Reply")[0]["thread_id"]
    assert "Only Author" in reader.send_command("withdraw_comment", comment_id=thread_id).notice
    assert (
        "Type a comment"
        in reader.send_command("open_reply", thread_id=thread_id).send_command("send_reply").notice
    )
    reader.set_field(f"comment.#{thread_id}", "It matches the registry").send_command("send_reply")
    reader.send_command("set_comment_resolved", **list_button_arguments(reader, "Resolve")[0])
    assert not is_term_marked(author)
    author.send_command("set_comment_resolved", **list_button_arguments(author, "Reopen")[0])

    author.send_command("use_tool", tool="remove").set_field("reason", "Unused").send_command("apply")
    assert author.fetch_reasons() == ["Unused"]
    assert is_term_marked(author.send_command("open_term", term=["age"]))
    assert "Too steep" in author.read_text("term-notes")
    author.send_command("withdraw_comment", **list_button_arguments(author, "Withdraw")[0])
    timeline = author.send_command("open_tab", tab="history").render_slow_panels().read_text("entries")
    for text in (timeline, report_page(parse_document(author.download_export().content))):
        assert "It matches the registry" in text
        assert "no longer in the model" in text.lower()
        assert "Too steep" not in text


def test_identical_version_1_comments_are_separate_threads():
    notes = [decode_note(VERSION_1_COMMENT)] * 2
    second_id, time = build_comment_threads(notes)[1].id, get_current_time()
    notes += [
        Replied(author="b", time=time, comment=second_id, text="Because"),
        CommentWithdrawn(author="b", time=time, comment=second_id),
    ]
    first, second = build_comment_threads(notes)
    assert (len(first.comments), len(second.comments)) == (1, 2)
    assert not second.comments[0].is_withdrawn


@pytest.mark.parametrize("is_replayed", [False, True])
def test_thread_survives_redaction_and_replay(is_replayed):
    patients = generate_patients(60, 4)
    name = patients.c1[0]
    build_settings = partial(training.Settings, outer_bags=1, max_rounds=3, interactions=0)
    model = training.train_model(
        patients[["c1", "age"]],
        patients.died,
        build_settings(feature_types={"c1": sorted(set(patients.c1))}),
    )
    comment = Commented(author="a", time=get_current_time(), term=("c1",), text=f"Is {name} here?")
    reply = Replied(
        author="b", time=comment.time, comment=build_comment_threads([comment])[0].id, text=f"{name} is"
    )
    document = replace(
        build_edited_document(model, editing.RemoveFeature(feature="c1")), notes=(comment, reply)
    )
    if is_replayed:
        retrained = training.train_model(patients[["age"]], patients.died, build_settings())
        replayed = carry_over(document, Document(retrained, retrained)).document
        document = carry_over(document, replayed).document
    (thread,) = build_comment_threads(parse_document(encode_document(document)).notes)
    assert [item.note.text for item in thread.comments] == ["Is [redacted] here?", "[redacted] is"]

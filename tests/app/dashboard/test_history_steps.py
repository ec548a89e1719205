"""Undo across name changes, redo beside another user's edit, Restore after a fit, and repeated replays."""

import numpy as np
import pytest
from msgspec.structs import replace

from app.review import Actor, ReviewService
from app.review.uploads import Upload
from ebm_engine import InputError
from ebm_engine import editing as e
from ebm_engine.editing.revert import find_reverted_ids
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.formats.replaying import carry_over
from ebm_engine.model import ContinuousAxis, Term
from ebm_engine.model.hashing import hash_model
from tests.support.dashboard_client import DashboardClient
from tests.support.documents import BINARY, build_edited_document
from tests.support.factories import generate_model

MODEL = generate_model(BINARY)
FIRST, SECOND = Actor("first"), Actor("second")
SHIFT, RESTORE, FIT = e.Shift(term=("x",), amount=1), e.Restore(term=("x",)), e.Recalibrate(shift=(0.5,))


@pytest.fixture
def open_document(serve, tmp_path):
    url = serve().url

    def upload_document(document):
        (tmp_path / "model.json").write_bytes(encode_document(document))
        return DashboardClient(url).open_files(tmp_path / "model.json")

    return upload_document


def run_steps(directory, *steps):
    """Return the review after `steps`, each an actor with an edit, "undo" or "redo"."""
    service = ReviewService.open_directory(directory)
    review_id = service.create_review_from_upload(Upload("Model", build_edited_document(MODEL)), FIRST)
    for actor, action in steps:
        review = service.load_review(review_id)
        if isinstance(action, str):
            {"undo": service.undo_last_edit, "redo": service.redo_last_edit}[action](review, actor)
        else:
            service.apply_proposal(review, service.preview_edits(review, [action]), "", actor)
    return service.load_review(review_id)


def set_author(client, name):
    return client.set_field("dialog.author", name).send_command("save_names")


def test_undo_stack_survives_name_changes(open_document):
    client = open_document(build_edited_document(MODEL))
    assert client.apply_shift("Default name", term="x")
    assert set_author(client, "Reviewer").apply_shift("Short name", term="y")
    assert set_author(client, "Reviewer 1").send_command("undo").send_command("undo").fetch_reasons() == []
    assert set_author(client, "Reviewer 2").send_command("redo").send_command("redo").fetch_reasons() == [
        "Default name",
        "Short name",
    ]
    other_browser = DashboardClient(client.url).open_page(f"?review={client.view['review']}")
    assert "of your own" in other_browser.send_command("undo").notice


@pytest.mark.parametrize(("high", "is_disjoint"), [(3, True), (7, True), (7.5, False)])
def test_redo_conflicts_only_on_common_cells(tmp_path, high, is_disjoint):
    first_edit = replace(SHIFT, where=(e.Region("x", low=7),))
    second_edit = replace(SHIFT, where=(e.Region("x", high=high),))
    steps = [(FIRST, first_edit), (FIRST, "undo"), (SECOND, second_edit), (FIRST, "redo")]
    if is_disjoint:
        expected = build_edited_document(MODEL, second_edit, first_edit).model
        assert hash_model(run_steps(tmp_path, *steps).model) == hash_model(expected)
    else:
        with pytest.raises(InputError, match="could overwrite edit 2"):
            run_steps(tmp_path, *steps)


def test_restore_tool_reverts_dependent_fit(open_document):
    client = open_document(build_edited_document(MODEL, SHIFT, FIT)).send_command("open_term", term=["x"])
    assert "dependent fit, edit 2" in client.send_command("use_tool", tool="restore").read_text("tool-status")
    client.set_field("reason", "Restored").send_command("apply")
    assert hash_model(parse_document(client.download_export().content).model) == hash_model(MODEL)
    assert "dependent fit, edit 2" in client.download_export(to="report").text
    assert not find_reverted_ids(
        parse_document(client.send_command("undo").download_export().content).entries
    )


def test_redo_of_restore_reverts_same_fit(tmp_path):
    second_edit = e.Shift(term=("y",), amount=2)
    steps = [(FIRST, action) for action in (SHIFT, FIT, RESTORE, "undo")]
    review = run_steps(tmp_path, *steps, (SECOND, second_edit), (FIRST, "redo"))
    assert hash_model(review.model) == hash_model(e.apply(MODEL, second_edit))


def test_redo_of_restore_rejects_new_dependent_fit(tmp_path):
    steps = [(FIRST, action) for action in (SHIFT, RESTORE, "undo")]
    with pytest.raises(InputError, match="would also revert edit 3"):
        run_steps(tmp_path, *steps, (SECOND, FIT), (FIRST, "redo"))


@pytest.mark.parametrize("has_later_edit", [False, True])
def test_replay_reports_undone_edit(open_document, has_later_edit):
    source = open_document(build_edited_document(MODEL))
    assert source.apply_shift(term="x")
    replayed = carry_over(
        parse_document(source.download_export().content), build_edited_document(MODEL)
    ).document
    target = open_document(replayed)
    source.send_command("undo")
    if has_later_edit:
        assert source.apply_shift(term="x")
    source.send_command("compare_with", review=target.view["review"]).set_field("dialog.mode", "replay")
    assert "still has it as edit 1" in source.read_text("dialog-body")
    assert "1 to look at" in source.read_text("dialog-body")
    reopened = open_document(parse_document(source.download_export().content))
    (outcome,) = carry_over(parse_document(reopened.download_export().content), replayed).replay.left_out
    assert outcome.status == "reverted since"


def test_redone_edit_is_not_listed_as_undone(tmp_path):
    second_edit = e.Shift(term=("y",), amount=2)
    review = run_steps(tmp_path, (FIRST, SHIFT), (FIRST, "undo"), (SECOND, second_edit), (FIRST, "redo"))
    assert review.document.undone_origins == ()


@pytest.mark.parametrize("is_for_every_case", [True, False])
@pytest.mark.parametrize("direction", ["up", "auto"])
def test_widen_button_resolves_rejected_monotonize(open_document, direction, is_for_every_case):
    scores = np.array([0, -9, -8, 1, -3, 0, 3, 0.5, 8, 9, 0], dtype=float)[:, np.newaxis]
    term = Term((ContinuousAxis("x", np.arange(1.0, 9)),), scores, np.ones(len(scores)))
    client = open_document(build_edited_document(replace(MODEL, terms=(term,), bag_intercepts=None)))
    client.send_command("open_term", term=["x"]).set_field("select.low.0", "3").set_field(
        "select.high.0", "6"
    )
    client.send_command("use_tool", tool="monotonize", direction=direction, every_case=is_for_every_case)
    assert "No change inside the selection" in client.read_text("tool-status")
    assert client.read_text("tool-status").endswith("Widen the selection")
    assert "from 3 to under 7" in client.send_command("widen_selection").read_text("tool-status")
    client.set_field("reason", "Monotone").send_command("apply")
    edited_scores = parse_document(client.download_export().content).model.get_term(("x",)).scores[1:-1, 0]
    assert (np.diff(edited_scores) >= 0).all()

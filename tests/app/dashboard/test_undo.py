"""Undo, redo and revert with several users. Each client is a browser with the same default name."""

import io
import random
import re
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from app.review import Actor, ReviewService
from app.review.uploads import Upload
from ebm_engine import InputError
from ebm_engine.editing import Monotonize, Recalibrate, RemoveTerm, SetValue, Shift
from ebm_engine.editing.revert import select_active_entries
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from tests.support.dashboard_client import DashboardClient
from tests.support.documents import BINARY, build_edited_document
from tests.support.factories import generate_model, generate_rows, score_frame
from tests.support.paths import STORE_VERSION_1

MODEL, ROWS = generate_model(BINARY), generate_rows(0)
FIRST, SECOND = Actor("first"), Actor("second")


def get_active_reasons(document):
    return [entry.reason for entry in select_active_entries(document.entries)]


def export_document(client):
    return parse_document(client.download_export().content)


def open_second_client(client):
    return DashboardClient(client.url).open_page(f"?review={client.view['review']}")


@pytest.fixture
def open_client(serve, tmp_path):
    def upload_document(document):
        (tmp_path / "model.json").write_bytes(encode_document(document))
        return DashboardClient(serve().url).open_files(tmp_path / "model.json")

    return upload_document


@pytest.fixture
def clients(open_client):
    first = open_client(build_edited_document(MODEL))
    second = open_second_client(first)
    assert first.apply_shift("First", term="x")
    assert second.send_command("poll").apply_shift("Second", term="y")
    return first.send_command("poll"), second


class SharedReview:
    def __init__(self, directory):
        self.service = ReviewService.open_directory(directory)
        self.review_id = self.service.create_review_from_upload(
            Upload("Model", build_edited_document(MODEL)), FIRST
        )

    @property
    def review(self):
        return self.service.load_review(self.review_id)

    def apply_edit(self, actor, edit, reason=""):
        self.service.apply_proposal(
            self.review, self.service.preview_edits(self.review, [edit]), reason, actor
        )

    def revert_entry(self, actor, entry_id):
        self.service.apply_proposal(
            self.review, self.service.preview_revert(self.review, entry_id), "", actor
        )

    def undo(self, actor):
        return self.service.undo_last_edit(self.review, actor)

    def redo(self, actor):
        return self.service.redo_last_edit(self.review, actor)

    def assert_edits(self, *edits):
        actual = parse_document(encode_document(self.review.document)).model
        expected = build_edited_document(MODEL, *edits).model
        np.testing.assert_allclose(score_frame(actual, ROWS), score_frame(expected, ROWS), atol=1e-12)


@pytest.fixture
def shared_review(tmp_path):
    return SharedReview(tmp_path)


def test_undo_keeps_later_edit_of_other_user(clients):
    first, second = clients
    assert first.send_command("undo").notice.startswith("Undone: Shift")
    assert "they undid edit 1" in second.send_command("poll").notice
    assert "of your own" in first.send_command("undo").notice
    assert first.apply_shift("Third", term="grade")
    document = export_document(first)
    assert get_active_reasons(document) == ["Second", "Third"]
    np.testing.assert_array_equal(document.model.get_term(("x",)).scores, MODEL.get_term(("x",)).scores)
    assert (document.model.get_term(("y",)).scores != MODEL.get_term(("y",)).scores).any()


def test_redo_does_not_restore_edit_that_other_user_undid(clients):
    first, second = clients
    second.send_command("undo")
    assert first.send_command("poll").send_command("redo").notice == "There is nothing to redo."
    assert first.apply_shift("Third", term="grade")
    second.send_command("poll").send_command("redo")
    assert get_active_reasons(export_document(second)) == ["First", "Third", "Second"]


def test_undo_skips_entries_from_uploaded_file(open_client):
    client = open_client(build_edited_document(MODEL, Shift(term=("x",), amount=1)))
    client.set_field("dialog.author", "author 1").send_command("save_names")
    assert "choose Revert under History" in client.send_command("undo").notice
    assert client.fetch_reasons() == ["reason 1"]


def test_chosen_name_identifies_user_across_browsers(open_client):
    first = open_client(build_edited_document(MODEL))
    second = open_second_client(first)
    for client in (first, second):
        client.set_field("dialog.author", "Reviewer").send_command("save_names")
    assert first.apply_shift(term="x")
    assert second.send_command("poll").send_command("undo").fetch_reasons() == []


def test_user_is_notified_of_revert_until_acknowledged(clients):
    first, second = clients
    first.send_command("revert", entry=2)
    assert "will be told" in first.read_text("tool-options")
    first.set_field("reason", "Not plausible").send_command("apply")
    assert "reverted your edit 2" in second.send_command("poll").notice
    assert "1 edit reverted" in second.read_text("undo-redo")
    assert "reverted" not in first.read_text("undo-redo")
    search = f"?review={first.view['review']}"
    assert "Not plausible" in second.open_page(search).read_text("dialog-body")
    assert second.send_command("acknowledge_reverts").open_page(search).view["dialog"] is None
    first.send_command("poll").send_command("undo").send_command("redo")
    assert second.open_page(search).view["dialog"] == "reverted"


def test_undo_previews_revert_of_dependent_fit(clients, tmp_path):
    first, service = clients[0], ReviewService.open_directory(tmp_path / "home")
    review = service.load_review(first.view["review"])
    service.apply_proposal(review, service.preview_edits(review, [Recalibrate(shift=(0.5,))]), "Fit", SECOND)
    assert (
        "Nothing has changed yet: edit 3 by second" in first.send_command("poll").send_command("undo").notice
    )
    assert first.fetch_reasons() == ["First", "Second", "Fit"]
    assert "dependent fit, edit 3" in first.read_text("tool-status")
    first.set_field("reason", "Both").send_command("apply")
    assert get_active_reasons(export_document(first)) == ["Second"]


def test_edit_numbers_agree_after_undo(open_client):
    client = open_client(build_edited_document(MODEL))
    client.apply_shift("Undone", term="x")
    client.send_command("undo").apply_shift("Reverted", term="y")
    client.apply_shift("Kept", term="grade")
    client.send_command("revert", entry=2).set_field("reason", "Revert").send_command("apply")
    assert client.notice.startswith("Applied: Revert edit 2 ")
    for page in (client, open_client(export_document(client))):
        history = page.send_command("open_tab", tab="history").render_slow_panels().read_text("entries")
        assert re.findall(r"(\d) (?:Revert edit|Shift)", history)[:3] == ["4", "3", "2"]
        report = page.download_export(to="report").text
        assert (
            re.findall(r"<h3>(\d)\. ", report) == re.findall(r'<li value="(\d)"', report) == ["2", "3", "4"]
        )


def test_undo_redo_cycle_recomputes_overlapping_edit(shared_review):
    first_edit, second_edit = SetValue(term=("x",), value=3), Shift(term=("x",), amount=1)
    shared_review.apply_edit(FIRST, first_edit)
    shared_review.apply_edit(SECOND, second_edit)
    for _ in range(2):
        shared_review.undo(FIRST)
        shared_review.assert_edits(second_edit)
        shared_review.redo(FIRST)
        shared_review.assert_edits(first_edit, second_edit)
    assert len(shared_review.review.entries) == 2


@pytest.mark.parametrize(
    ("edit", "message"),
    [(RemoveTerm(term=("x",)), "could overwrite edit 2"), (Recalibrate(shift=(1,)), "run the fit again")],
)
def test_redo_rejects_conflict_with_other_user(shared_review, edit, message):
    second_edit = Monotonize(term=("x",), direction="up")
    shared_review.apply_edit(FIRST, edit)
    shared_review.undo(FIRST)
    shared_review.apply_edit(SECOND, second_edit)
    with pytest.raises(InputError, match=message):
        shared_review.redo(FIRST)
    shared_review.assert_edits(second_edit)


def test_undo_redo_cycle_of_revert_keeps_edit_of_other_user(shared_review):
    first_edit, second_edit = Shift(term=("x",), amount=1), Shift(term=("y",), amount=2)
    shared_review.apply_edit(FIRST, first_edit)
    shared_review.revert_entry(FIRST, 1)
    shared_review.undo(FIRST)
    shared_review.undo(FIRST)
    shared_review.apply_edit(SECOND, second_edit)
    shared_review.redo(FIRST)
    shared_review.assert_edits(first_edit, second_edit)
    shared_review.redo(FIRST)
    shared_review.assert_edits(second_edit)
    shared_review.apply_edit(SECOND, second_edit)
    shared_review.undo(FIRST)
    shared_review.assert_edits(first_edit, second_edit, second_edit)


@pytest.mark.parametrize("seed", range(4))
def test_interleaved_users_behave_like_independent_stacks(shared_review, seed):
    rng = random.Random(seed)
    terms = {FIRST: ("x",), SECOND: ("y",)}
    applied, undone = {actor: [] for actor in terms}, {actor: [] for actor in terms}
    for amount in range(1, 60):
        actor, action = rng.choice(list(terms)), rng.choice(["apply", "undo", "undo", "redo", "redo"])
        if action == "apply":
            applied[actor].append(Shift(term=terms[actor], amount=amount))
            undone[actor].clear()
            shared_review.apply_edit(actor, applied[actor][-1])
        else:
            source, target = (applied, undone) if action == "undo" else (undone, applied)
            target[actor] += [source[actor].pop()] if source[actor] else []
            with suppress(InputError):
                getattr(shared_review, action)(actor)
        shared_review.assert_edits(*applied[FIRST], *applied[SECOND])


def test_undo_in_version_1_store_matches_author(tmp_path):
    with zipfile.ZipFile(STORE_VERSION_1) as archive:
        archive.extractall(tmp_path)
    service, author = ReviewService.open_directory(tmp_path), Actor("tester", browser_id="any")
    review_id = service.store.list_reviews()[0].id
    redone = service.redo_last_edit(service.load_review(review_id), author)
    with pytest.raises(InputError, match="nothing to undo"):
        service.undo_last_edit(service.load_review(review_id), SECOND)
    assert service.undo_last_edit(service.load_review(review_id), author) is redone
    with pytest.raises(InputError, match="nothing to undo"):
        service.undo_last_edit(service.load_review(review_id), author)


def test_workbook_uses_entry_numbers(open_client):
    client = open_client(build_edited_document(MODEL))
    client.apply_shift("Undone", term="x")
    client.send_command("undo").apply_shift("Kept", term="y")
    sheet = pd.read_excel(io.BytesIO(client.download_export(to="xlsx").content), "Edits", engine="calamine")
    assert sheet[["number", "reason"]].to_numpy().tolist() == [[2, "Kept"]]

"""Persistence, file permissions and deletion of stored data."""

import gc
import pickle
import sqlite3
import weakref
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from app.review import Actor, ReviewService
from app.review.resuming import TableArgument, resume_or_create_review
from ebm_engine import InputError
from ebm_engine.editing import Shift
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH, DashboardClient
from tests.support.factories import score_frame
from tests.support.paths import FORMAT_FIXTURES, STORE_VERSION_1

SECRET = "Zyxwv-0042"


def read_stored_bytes(data_directory):
    return b"".join(path.read_bytes() for path in data_directory.rglob("*") if path.is_file())


@pytest.fixture
def secret_table(tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text(f"patient,age,death\n{SECRET},70,yes\n{SECRET}b,<{SECRET},no\n")
    return path


def test_stored_files_are_private(serve, tmp_path, secret_table):
    data_directory = tmp_path / "home"
    assert DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH, secret_table).apply_shift()
    assert not [path for path in [data_directory, *data_directory.rglob("*")] if path.stat().st_mode & 0o077]


def test_delete_review_erases_data(serve, tmp_path, secret_table):
    data_directory, client = tmp_path / "home", DashboardClient(serve().url)
    other_client = DashboardClient(client.url).open_files(PNEUMONIA_MODEL_PATH)
    client.open_files(PNEUMONIA_MODEL_PATH, secret_table).apply_shift(f"About {SECRET}")
    assert SECRET.encode() in read_stored_bytes(data_directory)
    DashboardClient(client.url).open_page("?home").send_command("delete_review", review=client.view["review"])
    assert SECRET.encode() not in read_stored_bytes(data_directory)
    assert "no such review" in client.open_page(client.send_command("poll").effects["go"]).notice
    assert other_client.apply_shift()


def test_exports_contain_no_dataset_values(serve, secret_table):
    client = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH, secret_table)
    client.apply_shift()
    for format_name in ("json", "report", "sql", "csv"):
        assert SECRET not in client.download_export(to=format_name).text


def test_log_contains_no_dataset_values(serve, secret_table, monkeypatch, caplog):
    def raise_key_error(*_, **__):
        raise KeyError(SECRET)

    client = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH, secret_table)
    monkeypatch.setattr(ReviewService, "undo_last_edit", raise_key_error)
    monkeypatch.setattr("app.review.service.read_upload", raise_key_error)
    assert "went wrong" in client.send_command("undo").notice
    assert "went wrong" in client.upload_files(PNEUMONIA_MODEL_PATH).json()["error"]
    assert caplog.text.count("Unexpected KeyError") == 2
    assert SECRET not in caplog.text
    caplog.clear()


def test_review_cache_frees_evicted_models(serve):
    server, term_references = serve(), []
    service = server.app.server.extensions["reviews"]
    for _ in range(14):
        client = (
            DashboardClient(server.url)
            .open_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH)
            .render_slow_panels()
        )
        client.apply_shift()
        client.render_slow_panels().send_command("open_tab", tab="history").render_slow_panels()
        term_references.append(weakref.ref(service.load_review(client.view["review"]).original.terms[0]))
    gc.collect()
    assert [reference() for reference in term_references[:7]] == [None] * 7


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"version": "1.0", "ebm": {"outputs": [', "cut short"),
        (b'{"type": "FeatureCollection"}', "to_json"),
        (pickle.dumps({"a": 1}), 'ebm.to_json("model.json")'),
        (b"", "empty"),
    ],
)
def test_invalid_upload_fails_without_storing_files(serve, tmp_path, content, cause):
    (tmp_path / "model.json").write_bytes(content)
    response = DashboardClient(serve().url).upload_files(tmp_path / "model.json", PNEUMONIA_DATA_PATH)
    assert response.status_code == 400
    assert cause in response.json()["error"]
    assert not ReviewService.open_directory(tmp_path / "home").store.list_reviews()
    assert not [*(tmp_path / "home/files").iterdir(), *(tmp_path / "home/scratch").iterdir()]


def test_invalid_table_preserves_attached_dataset(serve, tmp_path):
    client = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH)
    (tmp_path / "empty.csv").write_text("age,death\n")
    assert (
        client.upload_files(tmp_path / "empty.csv", to=f"reviews/{client.view['review']}/table").status_code
        == 400
    )
    assert client.send_command("refresh").read_text("table-chip") == "6,000 cases"


def test_newer_store_is_rejected_unmodified(tmp_path):
    with closing(sqlite3.connect(tmp_path / "reviews.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    expected = read_stored_bytes(tmp_path)
    with pytest.raises(InputError, match="newer"):
        ReviewService.open_directory(tmp_path)
    assert read_stored_bytes(tmp_path) == expected
    assert len(list(tmp_path.iterdir())) == 1


def test_version_1_store_opens(serve, tmp_path):
    """Open the synthetic version 1 fixture. Never regenerate it: every later version must read it unchanged."""
    with zipfile.ZipFile(STORE_VERSION_1) as archive:
        archive.extractall(tmp_path / "home")
    model_file, rows = (FORMAT_FIXTURES / f"version_1.{suffix}" for suffix in ("json.gz", "csv"))
    service, rows = ReviewService.open_directory(tmp_path / "home"), pd.read_csv(rows)
    review = service.load_review(resume_or_create_review(service, model_file, [], Actor("me")).id)
    assert (review.name, review.revision) == ("Version 1 (synthetic)", 18)
    assert (len(review.entries), len(review.entries_by_id), review.state.signers) == (21, 23, ["tester"])
    assert (
        len(service.datasets.load_score_cache(review).table)
        == len(service.datasets.load_dataset(review, review.training_dataset.id))
        == 40
    )
    np.testing.assert_allclose(score_frame(review.original, rows)[:, 0], rows["original"], atol=1e-12)

    client = DashboardClient(serve().url).open_page("?home")
    assert "waiting.csv" in client.read_text("recent")
    assert "interrupted" in client.read_text("recent")
    client.open_page(f"?review={review.id}").send_command("redo")
    assert client.fetch_reasons()[-1] == "Undone, and can be redone"
    redone = service.load_review(review.id).model
    np.testing.assert_allclose(score_frame(redone, rows)[:, 0], rows["current"] + 0.25, atol=1e-12)


def test_apply_reuses_previewed_model_after_many_undos(tmp_path):
    service, actor = ReviewService.open_directory(tmp_path), Actor("Reviewer")
    review_id = service.create_review({PNEUMONIA_MODEL_PATH.name: PNEUMONIA_MODEL_PATH}, actor)
    for amount in range(1, 26):
        preview = service.preview_edits(service.load_review(review_id), [Shift(term=("age",), amount=amount)])
        service.apply_proposal(service.load_review(review_id), preview, "Tried", actor)
        assert service.load_review(review_id).model is preview.result
        service.undo_last_edit(service.load_review(review_id), actor)


def test_same_model_file_resumes_review(tmp_path):
    first_id = resume_or_create_review(
        ReviewService.open_directory(tmp_path), PNEUMONIA_MODEL_PATH, [], Actor("me")
    ).id
    service = ReviewService.open_directory(tmp_path)
    assert (
        resume_or_create_review(
            service, PNEUMONIA_MODEL_PATH, [TableArgument(PNEUMONIA_DATA_PATH)], Actor("me")
        ).id
        == first_id
    )
    assert service.load_review(first_id).binding.target == "death"
    service.delete_review(first_id)
    assert resume_or_create_review(service, PNEUMONIA_MODEL_PATH, [], Actor("me")).id != first_id


def test_download_rejects_stale_revision(serve):
    client = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH)
    url = client.url + client.send_command("export", to="json").effects["download"]
    assert DashboardClient(client.url).open_page(f"?review={client.view['review']}").apply_shift()
    assert "changed elsewhere" in client.http.get(url).json()["error"]


def test_download_header_escapes_review_name(serve):
    client = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH)
    client.set_field("dialog.review", 'a"\r\nSet-Cookie: x=../é').send_command("save_names")
    headers = client.download_export().headers
    assert "Set-Cookie" not in headers
    assert (
        headers["Content-Disposition"]
        == "attachment; filename*=UTF-8''a_Set-Cookie_%20x%3D.._%C3%A9.edited.json"
    )

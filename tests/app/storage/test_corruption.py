"""The store deletes only what a user deleted, and never reads damaged data as if it were intact."""

import os
import shutil
import sqlite3
import stat
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.review import Actor, ReviewService
from app.review.resuming import resume_or_create_review
from app.storage.database import CorruptDatabaseError
from app.storage.files import FileStore
from app.storage.store import Store
from ebm_engine import InputError
from ebm_engine.editing import Shift
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH, DashboardClient
from tests.support.paths import FORMAT_FIXTURES, STORE_VERSION_1

ACTOR = Actor("Reviewer")
FILES = {path.name: path for path in (PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH)}
FRAME_SIZE = 24 + 4096


def read_directory_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def flip_bit(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def create_edited_review(data_directory, reason="Edited for a reason"):
    service = ReviewService.open_directory(data_directory)
    review = service.load_review(service.create_review(FILES, ACTOR, name=f"Review: {reason}"))
    service.apply_proposal(
        review, service.preview_edits(review, [Shift(term=("age",), amount=1)]), reason, ACTOR
    )
    return service, review.row


def assert_start_is_rejected(data_directory):
    expected = read_directory_tree(data_directory)
    with pytest.raises(CorruptDatabaseError, match="ebm-workbench recover"):
        Store(data_directory)
    assert read_directory_tree(data_directory) == expected


def run_recover(data_directory, target):
    expected = read_directory_tree(data_directory)
    result = CliRunner().invoke(cli, ["recover", str(data_directory), str(target)], catch_exceptions=False)
    assert result.exit_code == 0
    assert read_directory_tree(data_directory) == expected
    return result.output


@pytest.fixture
def data_directory(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def version_1_connection(tmp_path):
    """Connect to a version 1 store in `tmp_path / "live"` whose log holds three renames."""
    with zipfile.ZipFile(STORE_VERSION_1) as archive:
        archive.extractall(tmp_path / "live")
    with closing(sqlite3.connect(tmp_path / "live/reviews.sqlite", isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        for name in ("First", "Second", "Third"):
            connection.execute("UPDATE reviews SET name = ?", (name,))
        yield connection


@pytest.fixture
def crashed_data_directory(version_1_connection, tmp_path, data_directory):
    """Return the data directory of a version 1 server that was killed."""
    return shutil.copytree(tmp_path / "live", data_directory)


def test_foreign_files_survive_start_and_deletion(data_directory):
    names = ["files/thesis.docx", "files/notes/a.txt", "scratch/analysis/a.R", "scratch/.DS_Store"]
    names += [f"scratch/{'0' * 32}/a.R", "scratch/tmpab12cd34/0"]
    for path in (data_directory / name for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("user data")
        os.utime(path.parent, (0, 0))
    service, row = create_edited_review(data_directory)
    service.delete_review(row.id)
    Store(data_directory)
    remaining = [path for path in data_directory.glob("*/**/*") if path.is_file()]
    assert sorted(remaining) == sorted(data_directory / name for name in names)


def test_outdated_database_keeps_newer_files(data_directory):
    Store(data_directory)
    backup = (data_directory / "reviews.sqlite").read_bytes()
    _, row = create_edited_review(data_directory)
    (data_directory / "reviews.sqlite").write_bytes(backup)
    store = Store(data_directory)
    store.delete_review(store.create_draft("other.json", PNEUMONIA_MODEL_PATH))
    assert store.files.list_digests() == {row.model_file, *row.table_files}
    assert store.files.list_unreferenced_digests() == {row.model_file, *row.table_files}


@pytest.mark.parametrize(
    "corrupt_file",
    [
        Path.unlink,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"not a database" * 100),
        lambda path: path.write_bytes(path.read_bytes()[:-4096]),
        lambda path: flip_bit(path, path.read_bytes().index(b"model_file TEXT")),
        lambda path: flip_bit(path, path.read_bytes().index(b'"death"') + 1),
        lambda path: flip_bit(path, path.read_bytes().rindex(b"Edited for a reason")),
    ],
    ids=["missing", "empty", "overwritten", "truncated", "schema", "binding", "entry"],
)
def test_startup_rejects_corrupt_database(data_directory, corrupt_file):
    create_edited_review(data_directory)
    corrupt_file(data_directory / "reviews.sqlite")
    assert_start_is_rejected(data_directory)


def test_startup_rejects_foreign_database(data_directory):
    data_directory.mkdir()
    with closing(sqlite3.connect(data_directory / "reviews.sqlite")) as connection:
        connection.execute("CREATE TABLE books (title TEXT)")
    assert_start_is_rejected(data_directory)


@pytest.mark.parametrize("change", ["entries SET data = data || ' '", "reviews SET head = 0"])
def test_row_damaged_after_start_is_not_read(data_directory, change):
    _, row = create_edited_review(data_directory)
    service = ReviewService.open_directory(data_directory)
    service.store.database.execute_statement(f"UPDATE {change}")
    with pytest.raises(CorruptDatabaseError):
        service.load_review(row.id)


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("uncommitted_tail", [b"", b"\0" * 5000], ids=["complete", "torn"])
def test_upgrade_applies_version_1_write_ahead_log(crashed_data_directory, has_index, uncommitted_tail):
    if not has_index:
        (crashed_data_directory / "reviews.sqlite-shm").unlink()
    with (crashed_data_directory / "reviews.sqlite-wal").open("ab") as log:
        log.write(uncommitted_tail)
    service = ReviewService.open_directory(crashed_data_directory)
    (row,) = service.store.list_reviews()
    assert (row.name, len(service.load_review(row.id).entries_by_id)) == ("Third", 23)
    assert not list(crashed_data_directory.glob("*-[ws][ah][lm]"))
    with closing(sqlite3.connect(crashed_data_directory / "reviews.sqlite")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_running_version_1_server_blocks_upgrade(version_1_connection, tmp_path, monkeypatch):
    monkeypatch.setattr("app.storage.database._LOCK_TIMEOUT_SECONDS", 0.1)
    with pytest.raises(InputError, match="Stop any older EBM Workbench"):
        Store(tmp_path / "live")
    assert version_1_connection.execute("PRAGMA user_version").fetchone() == (1,)


def test_upgrade_applies_version_1_write_ahead_log_with_obsolete_frames(
    version_1_connection, tmp_path, data_directory
):
    version_1_connection.executescript(
        """
        PRAGMA wal_checkpoint(RESTART); UPDATE reviews SET name = 'Fourth';
        PRAGMA cache_size = 1; BEGIN; UPDATE entries SET data = zeroblob(9000); ROLLBACK;
        UPDATE reviews SET name = 'Fifth';
        """
    )
    shutil.copytree(tmp_path / "live", data_directory)
    assert Store(data_directory).list_reviews()[0].name == "Fifth"


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("offset", [0, 17, 32, 500, -FRAME_SIZE + 9, -FRAME_SIZE + 17, -1])
def test_startup_rejects_version_1_log_with_flipped_bit(crashed_data_directory, offset, has_index):
    if not has_index:
        (crashed_data_directory / "reviews.sqlite-shm").unlink()
    flip_bit(crashed_data_directory / "reviews.sqlite-wal", offset)
    assert_start_is_rejected(crashed_data_directory)


@pytest.mark.parametrize("size", [None, 0, 32 + FRAME_SIZE])
def test_startup_rejects_missing_or_truncated_version_1_log(crashed_data_directory, size):
    if size is None:
        (crashed_data_directory / "reviews.sqlite-wal").unlink()
    else:
        os.truncate(crashed_data_directory / "reviews.sqlite-wal", size)
    assert_start_is_rejected(crashed_data_directory)


def test_recover_keeps_commits_before_log_damage(crashed_data_directory, tmp_path):
    flip_bit(crashed_data_directory / "reviews.sqlite-wal", -1)
    assert "Recovered the review 'Second'" in run_recover(crashed_data_directory, tmp_path / "new")
    service = ReviewService.open_directory(tmp_path / "new")
    review = service.load_review(service.store.list_reviews()[0].id)
    assert (len(review.entries_by_id), len(service.datasets.load_score_cache(review).table)) == (23, 40)
    assert [draft.name for draft in service.store.list_drafts()] == ["waiting.csv"]


def test_recover_reports_damaged_review(data_directory, tmp_path):
    _, intact = create_edited_review(data_directory, "Intact")
    _, damaged = create_edited_review(data_directory, "Damaged")
    Store(data_directory).database.execute_statement(
        "UPDATE entries SET data = x'00' WHERE review = ?", damaged.id
    )
    assert "Not recovered: the review 'Review: Damaged'" in run_recover(data_directory, tmp_path / "new")
    service = ReviewService.open_directory(tmp_path / "new")
    assert [row.id for row in service.store.list_reviews()] == [intact.id]
    assert service.load_review(intact.id).entries[0].reason == "Intact"


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
def test_recover_without_database_saves_uploadable_files(data_directory, tmp_path, content):
    create_edited_review(data_directory)
    (data_directory / "reviews.sqlite").write_bytes(content)
    run_recover(data_directory, tmp_path / "new")
    service = ReviewService.open_directory(tmp_path / "new")
    files = {path.name: path for path in sorted((tmp_path / "new/unreferenced").iterdir())}
    assert (
        len(service.datasets.load_score_cache(service.load_review(service.create_review(files, ACTOR))).table)
        == 6000
    )


@pytest.mark.parametrize(
    "corrupt_file", [Path.unlink, lambda path: flip_bit(path, 5000)], ids=["missing", "flipped"]
)
def test_upload_repairs_damaged_model(serve, data_directory, corrupt_file):
    _, row = create_edited_review(data_directory)
    corrupt_file(data_directory / "files" / row.model_file)
    client = DashboardClient(serve().url)
    response = client.http.get(f"{client.url}reviews/{row.id}/export")
    assert "Upload the original file again" in response.json()["error"]
    assert client.upload_files(PNEUMONIA_MODEL_PATH).ok
    assert client.open_page(f"?review={row.id}").fetch_reasons() == ["Edited for a reason"]


def test_upload_repairs_model_stored_by_version_1(crashed_data_directory):
    service, model = (
        ReviewService.open_directory(crashed_data_directory),
        FORMAT_FIXTURES / "version_1.json.gz",
    )
    (row,) = service.store.list_reviews()
    flip_bit(crashed_data_directory / "files" / row.model_file, 5000)
    service.create_review({model.name: model}, ACTOR)
    assert len(service.load_review(row.id).entries_by_id) == 23


def test_resume_repairs_stored_model(data_directory):
    review_id = resume_or_create_review(
        ReviewService.open_directory(data_directory), PNEUMONIA_MODEL_PATH, [], ACTOR
    ).id
    service = ReviewService.open_directory(data_directory)
    flip_bit(data_directory / "files" / service.store.get_review_row(review_id).model_file, 5000)
    assert (
        service.load_review(resume_or_create_review(service, PNEUMONIA_MODEL_PATH, [], ACTOR).id).id
        == review_id
    )


def test_upload_repairs_truncated_table(serve, data_directory):
    _, row = create_edited_review(data_directory)
    os.truncate(data_directory / "files" / min(row.table_files), 20_000)
    client = (
        DashboardClient(serve().url)
        .open_page(f"?review={row.id}")
        .send_command("open_tab", tab="validation")
        .render_slow_panels()
    )
    assert "Upload the original file again" in client.read_text("validation-section")
    assert PNEUMONIA_DATA_PATH.name in client.read_text("validation-section")
    assert client.fetch_reasons() == ["Edited for a reason"]
    assert client.upload_files(PNEUMONIA_DATA_PATH, to=f"reviews/{row.id}/table").ok
    assert "6,000 cases" in client.send_command("attached").render_slow_panels().read_text(
        "validation-section"
    )


def test_deletion_completes_after_kill_before_unlink(data_directory, monkeypatch):
    service, row = create_edited_review(data_directory)
    with monkeypatch.context() as patch:
        patch.setattr(FileStore, "complete_deletions", lambda self: None)
        service.delete_review(row.id)
    assert len(service.store.files.list_digests()) == 2
    assert Store(data_directory).files.list_digests() == set()


def test_pending_deletion_skips_reuploaded_file(data_directory, monkeypatch):
    service, row = create_edited_review(data_directory)
    with monkeypatch.context() as patch:
        patch.setattr(FileStore, "complete_deletions", lambda self: None)
        service.delete_review(row.id)
        service.create_review(FILES, ACTOR)
    assert Store(data_directory).files.list_digests() == {row.model_file, *row.table_files}


def test_open_file_is_deleted_once_closed(data_directory, monkeypatch):
    def raise_sharing_violation(path, missing_ok=False):
        raise PermissionError(13, "The file is being used by another process")

    service, row = create_edited_review(data_directory)
    monkeypatch.setattr("app.storage.files._RETRY_INTERVAL_SECONDS", 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", raise_sharing_violation)
        service.delete_review(row.id)
        assert service.store.list_reviews() == []
    deadline = time.monotonic() + 60
    while service.store.files.list_digests() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert service.store.files.list_digests() == set()


def test_rejected_attach_leaves_no_file(data_directory, tmp_path):
    service, stale_row = create_edited_review(data_directory)
    (tmp_path / "other.csv").write_text("age,death\n70,yes\n")
    with pytest.raises(InputError, match="changed elsewhere"):
        service.store.record_event(stale_row, "bind", ACTOR, tables=[tmp_path / "other.csv"])
    assert service.store.files.list_digests() == {stale_row.model_file, *stale_row.table_files}


def test_temporary_directory_of_killed_server_expires(data_directory, monkeypatch):
    abandoned_context = Store(data_directory).create_temporary_directory()
    directory = abandoned_context.__enter__()
    Store(data_directory)
    assert directory.exists()
    future_time = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: future_time)
    Store(data_directory)
    assert not directory.exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot sync a directory")
def test_directory_is_synced_after_rename(data_directory, monkeypatch):
    store, listings = Store(data_directory), []

    def record_sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode) and not store.list_drafts():
            listings.append(os.listdir(descriptor))  # noqa: PTH208

    monkeypatch.setattr(os, "fsync", record_sync)
    store.create_draft("cases.csv", PNEUMONIA_DATA_PATH)
    assert listings == [[store.list_drafts()[0].table_file]]

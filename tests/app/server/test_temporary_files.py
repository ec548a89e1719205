"""The server writes nothing to the system's temporary directory."""

import errno
import tempfile

import pytest

from tests.support.dashboard_client import PNEUMONIA_MODEL_PATH, DashboardClient

ROW_COUNT = 100_000


@pytest.fixture
def large_table(tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("age,death\n" + "70.125,yes\n41.375,no\n" * (ROW_COUNT // 2))
    return path


@pytest.fixture(autouse=True)
def _remove_temporary_directory(tmp_path, monkeypatch):
    """Make every use of the system's temporary directory fail."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))


def test_large_upload_stays_in_data_directory(serve, large_table, tmp_path):
    client = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH, large_table)
    assert client.read_text("table-chip").startswith(f"{ROW_COUNT:,} cases")
    assert list((tmp_path / "home/scratch").iterdir()) == []


def test_chunked_upload_stays_in_data_directory(serve, large_table):
    client = DashboardClient(serve().url)
    header = b'--x\r\nContent-Disposition: form-data; name="file"; filename="cases.csv"\r\n\r\n'
    response = client.http.post(
        f"{client.url}drafts",
        data=iter([header, large_table.read_bytes(), b"\r\n--x--\r\n"]),
        headers={"Content-Type": "multipart/form-data; boundary=x"},
    )
    assert response.json()["location"].startswith("?train=")


def test_large_response_stays_in_memory(serve, monkeypatch):
    expected = b"x" * 20_000_000
    monkeypatch.setattr("ebm_engine.formats.exports.registry.export", lambda *_, **__: [expected])
    assert DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH).download_export().content == expected


@pytest.mark.parametrize("export_format", ["json", "sql", "csv", "xlsx", "report"])
def test_export_needs_no_temporary_directory(serve, export_format):
    assert (
        len(
            DashboardClient(serve().url)
            .open_files(PNEUMONIA_MODEL_PATH)
            .download_export(to=export_format)
            .content
        )
        > 1000
    )


def test_full_disk_during_spooling_is_reported(serve, large_table, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    client = DashboardClient(serve().url)
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "TemporaryFile", raise_disk_full)
        assert (
            "No space left on device"
            in client.upload_files(PNEUMONIA_MODEL_PATH, large_table).json()["error"]
        )
    assert client.upload_files(PNEUMONIA_MODEL_PATH, large_table).ok

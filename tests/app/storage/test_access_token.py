"""The access token comes only from a file that a server wrote."""

import os

import pytest

from app.storage.store import Store

VALID_TOKEN = "a-_1" * 10 + "xyz"
pytestmark = pytest.mark.skipif(os.name == "nt", reason="File modes are POSIX only")


@pytest.mark.parametrize(
    ("content", "mode", "has_database"),
    [
        ("my own secret\n", 0o644, False),
        ("my own secret\n", 0o600, True),
        ("", 0o600, True),
        (VALID_TOKEN, 0o644, True),
        (VALID_TOKEN, 0o600, False),
    ],
)
def test_foreign_token_file_is_ignored(tmp_path, content, mode, has_database):
    if has_database:
        Store(tmp_path)
    path = tmp_path / "token"
    path.write_text(content)
    path.chmod(mode)
    token = Store(tmp_path).get_access_token()
    assert token != content.strip()
    assert Store(tmp_path).get_access_token() == token
    assert (path.read_text(), path.stat().st_mode & 0o777) == (content, mode)
    assert (tmp_path / "ebm-workbench.token").stat().st_mode & 0o777 == 0o600


def test_token_file_symbolic_link_is_not_followed(tmp_path):
    (tmp_path / "token").symlink_to(tmp_path / "absent")
    assert Store(tmp_path).get_access_token() == Store(tmp_path).get_access_token()
    assert not (tmp_path / "absent").exists()


def test_version_1_token_stays_valid(tmp_path):
    Store(tmp_path)
    (tmp_path / "token").touch(mode=0o600)
    (tmp_path / "token").write_text(VALID_TOKEN)
    assert Store(tmp_path).get_access_token() == VALID_TOKEN

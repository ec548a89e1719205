"""The file in a data directory that holds the server's access token."""

import os
import re
import secrets
import stat
from contextlib import suppress
from pathlib import Path

from ebm_engine.file_io import open_atomic_writer

TOKEN_NAME = "token"
#: The name of the token file if a file that the server did not write already has the name `TOKEN_NAME`.
ALTERNATE_TOKEN_NAME = "ebm-workbench.token"
_TOKEN_LENGTH = 43
_TOKEN_PATTERN = re.compile(rb"[\w-]{%d}" % _TOKEN_LENGTH)


def generate_token() -> str:
    return secrets.token_urlsafe(32)


def _read_token_file(path: Path) -> str | None:
    """Return the token in the file at `path`.

    Return None unless `path` is a readable regular file whose content has the format that `generate_token` produces.
    """
    with suppress(OSError):
        status = path.lstat()
        is_candidate = stat.S_ISREG(status.st_mode) and status.st_size == _TOKEN_LENGTH
        if is_candidate and _TOKEN_PATTERN.fullmatch(content := path.read_bytes()):
            return content.decode()
    return None


def _has_private_mode(path: Path) -> bool:
    # Windows has access control lists, which the mode does not reflect.
    return os.name == "nt" or not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def read_token(directory: Path) -> str | None:
    """Return the token that a server wrote to `directory`, or None if there is none."""
    if token := _read_token_file(directory / ALTERNATE_TOKEN_NAME):
        return token
    token = _read_token_file(directory / TOKEN_NAME)
    return token if token and _has_private_mode(directory / TOKEN_NAME) else None


def write_token(directory: Path) -> None:
    """Write a new token to `directory` as `TOKEN_NAME` or, if that file exists, as `ALTERNATE_TOKEN_NAME`.

    An existing file is never overwritten.
    """
    for path in (directory / TOKEN_NAME, directory / ALTERNATE_TOKEN_NAME):
        if not path.exists(follow_symlinks=False):
            with open_atomic_writer(path, mode=0o600) as file:
                file.write(generate_token().encode())
            # A file system without modes reports every file as public, so `read_token` rejects the first name.
            if read_token(directory):
                return

"""Files that a dashboard command has prepared, and that the browser fetches in a separate request."""

import secrets
from collections.abc import Iterable
from threading import Lock
from typing import NamedTuple

from ebm_engine.errors import InputError

_MAX_PENDING_DOWNLOADS = 16


class Download(NamedTuple):
    #: The file name without `suffix`.
    name: str
    suffix: str
    #: May be a generator, so that the file is encoded while it is sent.
    chunks: Iterable[bytes]


class PendingDownloads:
    """A thread-safe, bounded map from single-use tokens to downloads.

    A token keeps the row filter, which may contain a table's values, out of URLs and proxy logs.
    """

    def __init__(self) -> None:
        self._downloads: dict[str, Download] = {}
        self._lock = Lock()

    def add_download(self, download: Download) -> str:
        """Store `download`, evict the oldest one if there are too many, and return the token."""
        token = secrets.token_urlsafe()
        with self._lock:
            self._downloads[token] = download
            if len(self._downloads) > _MAX_PENDING_DOWNLOADS:
                del self._downloads[next(iter(self._downloads))]
        return token

    def pop_download(self, token: str) -> Download:
        with self._lock:
            if token not in self._downloads:
                raise InputError("This download has expired. Click its button again.")
            return self._downloads.pop(token)

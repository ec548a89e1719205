"""Spooling of request bodies to the data directory; waitress would use the system's temporary directory."""

import io
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser


class _FailedBody(io.RawIOBase):
    """A placeholder for a request body that could not be spooled to disk.

    Reading it raises the `OSError` that spooling raised, so that the route reports that error to the client.
    """

    def __init__(self, error: OSError) -> None:
        self._error = error

    def readinto(self, buffer: Any) -> int:
        raise self._error


class _BodyBuffer:
    """A buffer for a request body that is spooled to a file in `directory` once it exceeds `max_memory_bytes`.

    It implements the part of waitress's buffer interface that waitress's body receivers use.
    """

    def __init__(self, directory: Path, max_memory_bytes: int) -> None:
        # The operating system deletes the file when it is closed or the process is killed.
        self._file = SpooledTemporaryFile(max_memory_bytes, dir=str(directory))  # noqa: SIM115
        self._size = 0
        self._error: OSError | None = None

    def __len__(self) -> int:
        return self._size

    def append(self, data: bytes) -> None:
        self._size += len(data)
        if self._error is None:
            try:
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                # The rest of the body is discarded: a browser reads no response until it has sent all of it.
                self._error = error
                self.close()

    def getfile(self) -> io.IOBase:
        if self._error is not None:
            return _FailedBody(self._error)
        self._file.seek(0)
        return self._file

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


def create_channel_class(directory: Path) -> type[HTTPChannel]:
    """Return a waitress channel class that spools large request bodies to `directory`."""

    class SpoolingParser(HTTPRequestParser):
        def parse_header(self, header_plus: bytes) -> None:
            super().parse_header(header_plus)
            if self.body_rcv is not None:
                self.body_rcv.buf = _BodyBuffer(directory, self.adj.inbuf_overflow)

    class SpoolingChannel(HTTPChannel):
        parser_class = SpoolingParser

    return SpoolingChannel

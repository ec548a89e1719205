"""Size-limited reads of optionally gzipped files, file hashes, and atomic writes."""

import errno
import gzip
import hashlib
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from ebm_engine.errors import InputError

MAX_FILE_BYTES = 1_000_000_000
FILE_TOO_LARGE_MESSAGE = "This file is over the limit of 1 GB unpacked"
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_GZIP_MAGIC_BYTES = b"\x1f\x8b"
_MAX_SINGLE_PASS_BYTES = 150_000_000


def read_decompressed(path: str | os.PathLike[str], remedy_hint: str) -> bytes:
    """Read the file at `path`, and decompress it if it is gzipped.

    Raise InputError if the contents exceed MAX_FILE_BYTES. `remedy_hint` is appended to that error's message.
    """
    return bytes(read_decompressed_buffer(path, remedy_hint))


def read_decompressed_buffer(path: str | os.PathLike[str], remedy_hint: str) -> bytes | memoryview:
    """Read the file at `path` into a buffer, and decompress it if it is gzipped.

    Unlike `read_decompressed`, this may return a memoryview, which is faster to fill than a large `bytes` object.
    """
    with Path(path).open("rb") as file:
        size, data = os.fstat(file.fileno()).st_size, None
        if size <= MAX_FILE_BYTES and file.peek(2).startswith(_GZIP_MAGIC_BYTES):
            data = _decompress_gzip(file)
        elif not file.seekable():
            data = file.read(MAX_FILE_BYTES + 1)
        elif size <= MAX_FILE_BYTES:
            # NumPy requests huge pages, which avoids most page faults.
            buffer = np.empty(size, dtype=np.uint8).data
            return buffer[: file.readinto(buffer)]
    if data is None or len(data) > MAX_FILE_BYTES:
        raise InputError(f"{FILE_TOO_LARGE_MESSAGE}; {remedy_hint}.")
    return data


def _decompress_gzip(file: BinaryIO) -> bytes | None:
    """Decompress `file`, or return None if the result exceeds MAX_FILE_BYTES.

    A large file is measured in a first pass, so that rejecting it needs no further memory.
    """
    with _open_gzip_reader(file) as decompressed:
        data = decompressed.read(_MAX_SINGLE_PASS_BYTES)
        size = len(data)
        while size <= MAX_FILE_BYTES and (chunk := decompressed.read1(2**20)):
            size += len(chunk)
        if size > MAX_FILE_BYTES:
            return None
        if size > len(data):
            decompressed.rewind()
            return decompressed.read(size)
        return data


@contextmanager
def open_decompressed(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open `path` as a binary stream without a size limit, and decompress it if it is gzipped."""
    with Path(path).open("rb") as file:
        if file.peek(2).startswith(_GZIP_MAGIC_BYTES):
            with _open_gzip_reader(file) as decompressed:
                yield cast(BinaryIO, decompressed)
        else:
            yield file


@contextmanager
def _open_gzip_reader(file: BinaryIO) -> Iterator[gzip.GzipFile]:
    """Open `file` as a gzip stream, and convert decompression errors to InputError."""
    try:
        with gzip.open(file) as decompressed:
            yield decompressed
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError("This gzip file is damaged or cut short; copy or download it again.") from error


@contextmanager
def open_compressed_writer(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open `path` for an atomic write, with gzip compression if its name ends in .gz."""
    with open_atomic_writer(path) as file:
        if os.fspath(path).lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as compressed:
                yield cast(BinaryIO, compressed)
        else:
            yield file


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to the disk, so that a new or renamed file survives a power failure."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows cannot open a directory, and some network and read-only file systems cannot sync one.
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EINVAL, errno.ENOTSUP, errno.EROFS):
            raise


@contextmanager
def open_atomic_writer(
    path: str | os.PathLike[str], mode: int | None = None, temporary_name: str | None = None
) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once it is complete and flushed to the disk.

    `mode` sets the file's permissions, and defaults to the permissions of the replaced file. `temporary_name` is the
    name of the temporary file, and defaults to a random name.
    """
    target = Path(path)
    if target.exists() and not target.is_file():
        # A pipe or a device, such as /dev/stdout, must be written to and not replaced.
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()
    if mode is None and target.exists():
        mode = target.stat().st_mode
    temporary_path = target.with_name(temporary_name or f".{secrets.token_hex(8)}.partial")
    initial_mode = 0o666 if mode is None else 0o600
    try:
        with open(
            temporary_path, "wb", opener=lambda name, flags: os.open(name, flags, initial_mode)
        ) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            temporary_path.chmod(mode)
        temporary_path.replace(target)
        sync_directory(target.parent)
    except OSError as error:
        # The error of a failed write, as on a full disk, has no filename.
        if error.filename == str(temporary_path) or (
            error.filename is None and error.errno in DISK_FULL_ERRNOS
        ):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def compute_digest(content: BinaryIO | Path) -> str:
    """Return the SHA-256 hash of a whole file. It names the file in the store, and identifies a table in edits."""
    if isinstance(content, Path):
        with content.open("rb") as file:
            return compute_digest(file)
    content.seek(0)
    return hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]

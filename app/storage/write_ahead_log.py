"""Verification of the write-ahead log (WAL) of a version 1 database.

SQLite treats an invalid frame as the end of the log, and silently discards every commit after it.
The formats are specified at https://sqlite.org/fileformat2.html and https://sqlite.org/walformat.html.
"""

import sqlite3
import struct
from pathlib import Path

_HEADER = struct.Struct(">4I8s2I")
_FRAME_HEADER = struct.Struct(">2I8s2I")
_BYTE_ORDER_BY_MAGIC = {0x377F0682: "<", 0x377F0683: ">"}
_INDEX_HEADER_SIZE = 48


def _read_sidecar_file(database_path: Path, suffix: str) -> bytes:
    path = Path(f"{database_path}{suffix}")
    return path.read_bytes() if path.exists() else b""


def _compute_checksum(data: bytes, byte_order: str, seed: tuple[int, int]) -> tuple[int, int]:
    first, second = seed
    for even_word, odd_word in struct.iter_unpack(f"{byte_order}2I", data):
        first = (first + even_word + second) & 0xFFFFFFFF
        second = (second + odd_word + first) & 0xFFFFFFFF
    return first, second


def _parse_wal_index(index: bytes) -> tuple[int, int, bytes]:
    """Parse `index`, the content of a `-shm` file, into `(committed_frame_count, checkpointed_frame_count, salt)`.

    Return `(0, 0, b"")` if `index` is truncated or the two copies of its header differ.
    """
    size = _INDEX_HEADER_SIZE
    if len(index) < 2 * size + 4 or index[:size] != index[size : 2 * size]:
        return 0, 0, b""
    return struct.unpack_from("=I", index, 16)[0], struct.unpack_from("=I", index, 2 * size)[0], index[32:40]


def _apply_frames(image: bytearray, log: bytes) -> tuple[int, bytes]:
    """Write the committed frames of the write-ahead `log` into `image`, the content of the database file.

    Return `(committed_frame_count, salt)`, where `salt` is from the header of `log`. Raise `sqlite3.DatabaseError` if
    the header or a committed frame is corrupt.
    """
    magic, _, page_size, _, salt, *expected_checksum = _HEADER.unpack_from(log)
    byte_order = _BYTE_ORDER_BY_MAGIC.get(magic, "<")
    checksum = _compute_checksum(log[:24], byte_order, (0, 0))
    if checksum != tuple(expected_checksum):
        raise sqlite3.DatabaseError("the header of its -wal file has a wrong checksum")
    frame_size = _FRAME_HEADER.size + page_size
    uncommitted_pages: dict[int, bytes] = {}
    committed_count, has_ended = 0, False
    for frame_number, offset in enumerate(range(_HEADER.size, len(log) - frame_size + 1, frame_size), 1):
        page_number, page_count, frame_salt, *expected_checksum = _FRAME_HEADER.unpack_from(log, offset)
        page = log[offset + _FRAME_HEADER.size : offset + frame_size]
        if not has_ended:
            checksum = _compute_checksum(log[offset : offset + 8] + page, byte_order, checksum)
            has_ended = checksum != tuple(expected_checksum)
        # Frames of an earlier log (another salt) and of an uncommitted transaction may follow the end.
        is_lost_commit = has_ended and frame_salt == salt and page_count > 0
        if is_lost_commit or (not has_ended and frame_salt != salt):
            raise sqlite3.DatabaseError("a committed frame of its -wal file has a wrong checksum")
        if has_ended:
            continue
        uncommitted_pages[page_number] = page
        if page_count:
            image.resize(page_count * page_size)
            for page_number, page in uncommitted_pages.items():
                if page_number <= page_count:
                    image[(page_number - 1) * page_size : page_number * page_size] = page
            committed_count, uncommitted_pages = frame_number, {}
    return committed_count, salt


def has_log(database_path: Path) -> bool:
    return any(Path(f"{database_path}{suffix}").exists() for suffix in ("-wal", "-shm"))


def load_database_with_log(database_path: Path) -> sqlite3.Connection:
    """Return an in-memory copy of the database with its log applied, without writing to any file.

    Raises `sqlite3.DatabaseError` if the log has lost a commit.
    """
    expected_count, checkpointed_count, expected_salt = _parse_wal_index(
        _read_sidecar_file(database_path, "-shm")
    )
    log, image = _read_sidecar_file(database_path, "-wal"), bytearray(database_path.read_bytes())
    if len(log) >= _HEADER.size:
        actual_count, salt = _apply_frames(image, log)
        is_truncated = salt == expected_salt and actual_count < expected_count
    else:
        is_truncated = checkpointed_count < expected_count
    if is_truncated:
        raise sqlite3.DatabaseError("its -wal file is missing or has lost committed frames")
    # These two bytes select WAL mode, which an in-memory database does not support.
    image[18:20] = b"\x01\x01"
    connection = sqlite3.connect(":memory:")
    connection.deserialize(image)
    return connection

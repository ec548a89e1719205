"""Decoding of text tables of any size."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from charset_normalizer import from_bytes

from ebm_engine.errors import InputError
from ebm_engine.file_io import FILE_TOO_LARGE_MESSAGE, MAX_FILE_BYTES, open_decompressed
from ebm_engine.formats.tables.limits import SIZE_LIMIT_HINT

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK_BYTES = 2**16
_MAX_SAMPLE_BLOCKS = 16
UNSUPPORTED_ENCODING_MESSAGE = (
    "This file is not a table in UTF-8, Windows-1252 or UTF-16 with a byte order mark, or it mixes "
    "encodings; save it as CSV in UTF-8."
)


class TextFile(NamedTuple):
    path: Path
    encoding: str
    #: Counted only if the size limits apply, otherwise 0.
    line_count: int

    @contextmanager
    def open_text(self) -> Iterator[io.TextIOWrapper]:
        """Yield the text after any byte order mark, with line terminators untranslated."""
        try:
            with open_decompressed(self.path) as file:
                yield io.TextIOWrapper(file, self.encoding, newline="")
        except UnicodeError as error:
            raise InputError(UNSUPPORTED_ENCODING_MESSAGE) from error


def _iterate_blocks(file: BinaryIO) -> Iterator[bytes]:
    """Yield the contents of `file` in blocks that do not split a character.

    Each block is extended until it ends with two ASCII bytes, which is a character boundary in every supported
    encoding.
    """
    while block := file.read(_BLOCK_BYTES):
        suffix = bytearray(block[-2:])
        while not suffix[-2:].isascii() and len(suffix) < 16 * _BLOCK_BYTES and (pair := file.read(2)):
            suffix += pair
        yield block + suffix[2:]


def scan_text_file(path: Path, enforce_limits: bool) -> TextFile:
    """Scan the text file at `path`, and return a `TextFile` with its detected encoding.

    The encoding is detected from the first block and the first non-ASCII blocks anywhere in the file. If
    `enforce_limits` is true, the lines are also counted, and a file over `MAX_FILE_BYTES` raises `InputError`.
    """
    sample: list[bytes] = []
    line_count = byte_count = 0
    with open_decompressed(path) as file:
        for block in _iterate_blocks(file):
            if not sample or (len(sample) < _MAX_SAMPLE_BLOCKS and not block.isascii()):
                sample.append(block)
            if enforce_limits:
                line_count += block.count(b"\n") or block.count(b"\r")
                byte_count += len(block)
                if byte_count > MAX_FILE_BYTES:
                    raise InputError(f"{FILE_TOO_LARGE_MESSAGE}; {SIZE_LIMIT_HINT}.")
    # A table is not prose. With chunk_size=1 the language heuristics, which misjudge units and symbols, have
    # no effect, and the byte order mark and the validity of the whole sample decide.
    match = from_bytes(
        b"".join(sample),
        steps=1,
        chunk_size=1,
        threshold=100,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(UNSUPPORTED_ENCODING_MESSAGE)
    return TextFile(path, "utf_8_sig" if match.encoding == "utf_8" else match.encoding, line_count)

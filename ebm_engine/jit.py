"""Numba compilation with a checksummed disk cache. A missing or corrupt cache causes a recompilation, not an error."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile

_DIGEST_SIZE = hashlib.sha256().digest_size


def _has_valid_digest(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-_DIGEST_SIZE]).digest() == content[-_DIGEST_SIZE:]


class _VerifiedCacheFile(IndexDataCacheFile):
    """Numba cache files with an appended SHA-256 digest.

    A file whose digest does not match is treated as a cache miss. Otherwise Numba would execute corrupt machine code.
    """

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[BinaryIO]:
        with super()._open_for_write(filepath) as file:
            yield file
            file.flush()
            # Unpickling stops at the end of the pickle, and so ignores the digest.
            file.write(hashlib.sha256(Path(file.name).read_bytes()).digest())

    def _load_index(self) -> dict[Any, str]:
        return super()._load_index() if _has_valid_digest(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _has_valid_digest(self._data_path(name)) else None


class _VerifiedCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _VerifiedCacheFile(self._cache_path, self._impl.filename_base, source_stamp)

    def save_overload(self, signature: Any, result: Any) -> None:
        # On a full or read-only disk the compiled function is still usable in this process.
        with suppress(OSError):
            super().save_overload(signature, result)


def compile_cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like `numba.njit(cache=True, nogil=True, **options)`."""

    def compile_function(function: Callable[..., Any]) -> Any:
        dispatcher: Any = njit(nogil=True, **options)(function)
        # Numba raises a RuntimeError if it finds no writable cache directory.
        with suppress(RuntimeError):
            dispatcher._cache = _VerifiedCache(function)
        return dispatcher

    return compile_function


def has_disk_cache(dispatcher: Any) -> bool:
    return isinstance(dispatcher._cache, _VerifiedCache)

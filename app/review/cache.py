"""A per-instance cache of function results."""

from collections.abc import Callable
from threading import Lock
from typing import Any

from cachetools import LRUCache


class FunctionCache:
    """An LRU cache per function, keyed by arguments. Models and datasets are compared by identity."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._caches: dict[Callable[..., Any], LRUCache[tuple, Any]] = {}

    def __call__[Result](self, function: Callable[..., Result], *arguments: Any, max_size: int = 4) -> Result:
        """Return `function(*arguments)`, computing it only on a cache miss.

        `max_size` is the number of results that are cached for `function`. Only its value in the first call for
        `function` has an effect.
        """
        with self._lock:
            cache = self._caches.setdefault(function, LRUCache(max_size))
            if arguments in cache:
                return cache[arguments]
        result = function(*arguments)
        with self._lock:
            return cache.setdefault(arguments, result)

    def get_cached_result[Result](self, function: Callable[..., Result]) -> Result | None:
        """Return the cached result of `function` without calling it, or None if there is none.

        `function` must be cached with `max_size=1`, so that there is at most one result.
        """
        with self._lock:
            return next(iter(self._caches.get(function, {}).values()), None)

    def clear_results(self) -> None:
        with self._lock:
            self._caches.clear()

"""Decorators that compile and cache the kernels."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

from ebm_engine.jit import compile_cached

# Without Numba's runtime (_nrt) a kernel cannot allocate, and does not count references to its arrays.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER_OPTIONS = {**_OPTIONS, "nogil": True, "no_cpython_wrapper": True}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only other kernels call.

    `forceinline` is explicit because Numba would otherwise inherit it from the caller.
    """
    return njit(forceinline=False, **_INNER_OPTIONS)(function)


def compile_inline(function: Callable[..., Any]) -> Any:
    """Compile a kernel that is inlined into each caller, where constant arguments simplify it."""
    return njit(forceinline=True, **_INNER_OPTIONS)(function)


def compile_entry_point(function: Callable[..., Any]) -> Any:
    """Compile a kernel that Python calls, and cache it on disk together with its callees.

    Numba checks only the function's source file for changes, so the cache name includes a digest of this package.
    """
    function.__qualname__ += f"_{_DIGEST}"
    return compile_cached(**_OPTIONS)(function)

"""A corrupt or unwritable Numba cache only costs a recompilation."""

import errno
import importlib.util

import pytest
from numba.core import caching

from tests.support.paths import ROOT

SOURCE = """
from ebm_engine.jit import compile_cached

@compile_cached()
def add_one(value):
    return value + 1
"""


@pytest.fixture
def import_kernel(tmp_path, monkeypatch):
    """Return a function that imports a cached kernel afresh, as a new process would."""
    path = tmp_path / "sample_kernels.py"
    path.write_text(SOURCE)
    monkeypatch.setattr(caching.config, "CACHE_DIR", "")
    monkeypatch.syspath_prepend(tmp_path)

    def import_module():
        specification = importlib.util.spec_from_file_location("sample_kernels", path)
        module = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(module)
        return module.add_one

    return import_module


def flip_middle_bit(content):
    index = len(content) // 2
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("corrupt", [lambda _: b"", lambda content: content[:50], flip_middle_bit])
def test_corrupt_cache_is_rebuilt(import_kernel, tmp_path, suffix, corrupt):
    assert import_kernel()(1) == 2
    [path] = tmp_path.glob(f"__pycache__/*.{suffix}")
    path.write_bytes(corrupt(path.read_bytes()))
    recompiled = import_kernel()
    assert recompiled(1) == 2
    assert not recompiled.stats.cache_hits
    cached = import_kernel()
    assert cached(1) == 2
    assert cached.stats.cache_hits


def raise_os_error(*_arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_kernel_runs_without_writable_cache_directory(import_kernel, monkeypatch):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", raise_os_error)
    assert import_kernel()(1) == 2


def test_kernel_runs_when_cache_write_fails(import_kernel, monkeypatch):
    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", raise_os_error)
    assert import_kernel()(1) == 2


def test_no_module_uses_numba_cache_directly():
    paths = [path for package in ("app", "ebm_engine") for path in (ROOT / package).rglob("*.py")]
    assert [path.name for path in paths if "(cache=True" in path.read_text("utf-8")] == ["jit.py"]

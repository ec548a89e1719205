"""Progress, cancellation, and running independent jobs on several threads."""

import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import cache
from typing import Any, Literal, NamedTuple

from numba.core import event
lazy from joblib import Parallel, delayed, effective_n_jobs

from ebm_engine.jit import has_disk_cache

type Stage = Literal["compiling", "binning", "main effects", "ranking pairs", "interactions", "done"]

_log = logging.getLogger("ebm_engine.training")
_POLL_SECONDS = 0.1


class Cancelled(Exception):
    """Raised by a fit, a refit or a comparison whose `cancel` event was set. The operation has no result."""


class Progress(NamedTuple):
    """The state of a fit, a refit or a comparison with baseline models."""

    #: A `Stage` or, in a comparison, the name of the model being fitted.
    stage: str
    #: The completed fraction of the fit. It never decreases, but is an estimate because of early stopping.
    fraction: float
    #: The number of boosting rounds that the most recently reporting group of bags has completed in this stage.
    rounds: int = 0
    #: The mean validation loss of that group, or None if it is unavailable.
    loss: float | None = None


class _CompilationListener(event.Listener):
    """Detects that `kernel` is being compiled instead of loaded from Numba's cache."""

    def __init__(self, kernel: Any) -> None:
        self.kernel, self.is_compiling = kernel, False

    def on_start(self, started: Any) -> None:
        self.is_compiling |= started.data["dispatcher"] is self.kernel

    def on_end(self, ended: Any) -> None:
        pass


@cache
def _log_compilation_once(is_cached: bool) -> None:
    frequency = (
        "and only once" if is_cached else "in each run, until NUMBA_CACHE_DIR names a writable directory"
    )
    _log.warning("Compiling the trainer for this machine: about half a minute, %s.", frequency)


class ProgressMonitor:
    """Progress reporting and cancellation for one fit. Calls to `progress` come from any thread, but are serialized."""

    def __init__(
        self, progress: Callable[[Progress], object] | None = None, cancel: threading.Event | None = None
    ) -> None:
        self._progress, self._cancel = progress, cancel
        self._lock = threading.Lock()
        self._is_aborted = False
        self._stage: Stage = "binning"
        self._fraction, self._stage_range = 0.0, (0.0, 0.0)
        self._job_fractions = [0.0]

    def __reduce__(self) -> tuple[type[ProgressMonitor], tuple[()]]:
        # A copy that is sent to another process has no callback and cannot be cancelled.
        return ProgressMonitor, ()

    def begin_stage(self, stage: Stage, end_fraction: float, n_jobs: int = 1) -> None:
        """Start reporting progress for `stage`, which consists of `n_jobs` jobs.

        `end_fraction` is the fraction of the whole fit that is complete when the stage ends.
        """
        self._stage, self._stage_range, self._job_fractions = (
            stage,
            (self._stage_range[1], end_fraction),
            [0.0] * n_jobs,
        )
        self.report_progress(0, 0.0)

    def report_progress(
        self, job_index: int, job_fraction: float, rounds: int = 0, loss: float | None = None
    ) -> None:
        """Record that `job_fraction` of a job is complete, and raise `Cancelled` if the fit was cancelled."""
        with self._lock:
            self._job_fractions[job_index % len(self._job_fractions)] = job_fraction
            start, end = self._stage_range
            self._fraction = max(
                self._fraction, start + (end - start) * sum(self._job_fractions) / len(self._job_fractions)
            )
            self._emit_progress(Progress(self._stage, self._fraction, rounds, loss))

    def report_completion(self) -> None:
        self._emit_progress(Progress("done", 1.0))

    def raise_if_cancelled(self) -> None:
        if self._is_aborted or (self._cancel is not None and self._cancel.is_set()):
            raise Cancelled("Training was cancelled.")

    def _emit_progress(self, progress: Progress) -> None:
        self.raise_if_cancelled()
        if self._progress is not None:
            self._progress(progress)

    def call_kernel(self, kernel: Any, *arguments: Any, announces_compilation: bool = False) -> None:
        """Call the Numba `kernel` with `arguments`, and remain cancellable while it compiles.

        The first call may compile the kernel, so it runs on a daemon thread that cancellation does not wait for.
        During compilation, progress reports have the stage "compiling".

        If `announces_compilation` is true, compilation also logs a warning. Set it only for the kernel that takes
        most of the compile time, because the other kernels compile when first needed, possibly in a later process.
        """
        self.raise_if_cancelled()
        if kernel.signatures:
            kernel(*arguments)
            return
        future: Future[None] = Future()
        listener = _CompilationListener(kernel)

        def run_kernel() -> None:
            try:
                with event.install_listener("numba:compile", listener):
                    kernel(*arguments)
                future.set_result(None)
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run_kernel, daemon=True).start()
        while not wait([future], _POLL_SECONDS).done:
            with self._lock:
                if listener.is_compiling and announces_compilation:
                    _log_compilation_once(has_disk_cache(kernel))
                self._emit_progress(
                    Progress("compiling" if listener.is_compiling else self._stage, self._fraction)
                )
        future.result()

    def run_jobs[Result](self, jobs: Iterable[Callable[[], Result]], n_jobs: int | None) -> list[Result]:
        """Run picklable jobs on threads, or on the backend that `joblib.parallel_config` has chosen."""

        jobs = list(jobs)
        try:
            n_threads = min(len(jobs), effective_n_jobs(n_jobs))
            return Parallel(n_threads, prefer="threads")(delayed(job)() for job in jobs)
        except BaseException:
            # Ctrl-C reaches only this thread; the worker threads stop at their next progress report.
            self._is_aborted = True
            raise

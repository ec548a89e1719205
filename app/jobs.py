"""Background jobs with progress reporting and cancellation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event, Lock, Semaphore, Thread
from typing import Any, Literal

from cachetools import LRUCache

from app.error_messages import format_error_message
from app.storage.store import Store
lazy from ebm_engine.training import Progress

_MAX_CONCURRENT_JOBS = 2
_FINISHED_JOB_CACHE_SIZE = 8
_INTERRUPTED_MESSAGE = "This was interrupted when the server stopped, and changed nothing. Start it again."


@dataclass(eq=False)
class Job:
    #: Identifies the job's inputs, so that a stale result can be detected.
    input_key: object = None
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    progress_fraction: float = 0.0
    #: The current stage while the job runs, or the error message if it failed.
    message: str = "Waiting for other work to finish"
    result: Any = None
    cancel_event: Event = field(default_factory=Event)

    def update_progress(self, fraction: float, message: str) -> None:
        self.progress_fraction, self.message = fraction, message


class JobManager:
    """Runs jobs in threads. Each review or draft has at most one job of each kind."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = Lock()
        self._semaphore = Semaphore(_MAX_CONCURRENT_JOBS)
        self._running_jobs: dict[tuple[str, str], Job] = {}
        self._finished_jobs: LRUCache[tuple[str, str], Job] = LRUCache(_FINISHED_JOB_CACHE_SIZE)

    def start_job(
        self, owner_id: str, kind: str, task: Callable[[Job], Any], input_key: object = None
    ) -> None:
        """Run `task` in a thread, and cancel any running job with the same `owner_id` and `kind`.

        `task` receives the `Job`, updates its progress, and must raise once `Job.cancel_event` is set.
        """
        job = Job(input_key)
        with self._lock:
            self._store.set_job_running(owner_id, kind, is_running=True)
            if previous_job := self._running_jobs.get((owner_id, kind)):
                previous_job.cancel_event.set()
            self._running_jobs[owner_id, kind] = job
        Thread(target=self._run_job, args=[(owner_id, kind), job, task], daemon=True, name=kind).start()

    def _run_job(self, key: tuple[str, str], job: Job, task: Callable[[Job], Any]) -> None:
        try:
            with self._semaphore:
                job.update_progress(0.0, "Starting")
                job.result = task(job)
            job.state = "done"
        except Exception as error:
            is_cancelled = job.cancel_event.is_set()
            job.message = "Cancelled; nothing was changed." if is_cancelled else format_error_message(error)
            job.state = "cancelled" if is_cancelled else "failed"
        with self._lock:
            if self._running_jobs.get(key) is job:
                self._finished_jobs[key] = self._running_jobs.pop(key)
                self._store.set_job_running(*key, is_running=False)

    def find_job(self, owner_id: str, kind: str) -> Job | None:
        """Return the running or finished job for `owner_id` and `kind`, or None if there is none.

        If a server shutdown interrupted the job, the result is a new `Job` in the state "failed".
        """
        with self._lock:
            job = self._running_jobs.get((owner_id, kind)) or self._finished_jobs.get((owner_id, kind))
            was_interrupted = job is None and self._store.has_job(owner_id, kind)
        return Job(state="failed", message=_INTERRUPTED_MESSAGE) if was_interrupted else job

    def discard_jobs(self, owner_id: str, kind: str | None = None) -> None:
        """Cancel the jobs of `owner_id` and discard their results. If `kind` is given, only that job is affected."""
        with self._lock:
            for jobs in (self._running_jobs, self._finished_jobs):
                for key in [key for key in jobs if key[0] == owner_id and kind in (None, key[1])]:
                    jobs.pop(key).cancel_event.set()
                    self._store.set_job_running(*key, is_running=False)


def create_progress_callback(job: Job) -> Callable[[Progress], None]:
    """Return a callback that forwards training progress to `job`."""

    def report_progress(progress: Progress) -> None:
        stage = progress.stage[:1].upper() + progress.stage[1:]
        job.update_progress(
            progress.fraction, "Preparing the trainer, this once" if stage == "Compiling" else stage
        )

    return report_progress

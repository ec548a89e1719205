"""The content-addressed files and the temporary directories of a data directory.

A path is deleted only if the table `pending_deletions` lists it. The transaction that removes a file's last
reference adds that row, so the deletion completes even if the process is killed right after the commit.
"""

import re
import secrets
import shutil
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock, Timer
from typing import BinaryIO

from app.storage.database import CorruptDatabaseError, Database
from ebm_engine.errors import InputError
from ebm_engine.file_io import compute_digest, open_atomic_writer, sync_directory

_DIGEST_PATTERN = re.compile("[0-9a-f]{64}")
_DELETABLE_PATH_PATTERN = re.compile("files/[0-9a-f]{64}|scratch/[0-9a-f]{32}")
# Another server on the same data directory may use a temporary directory for this long.
_TEMPORARY_DIRECTORY_TTL_SECONDS = 3600
_RETRY_INTERVAL_SECONDS = 5
_SCHEDULE_SQL = "INSERT OR REPLACE INTO pending_deletions VALUES (?, ?)"
_REFERENCES_SQL = """
    SELECT model_file FROM reviews
    UNION SELECT json_extract(value, '$.table_file') FROM reviews, json_each(CAST(datasets AS TEXT))
    UNION SELECT table_file FROM drafts
"""


class CorruptFileError(InputError):
    def __init__(self, description: str, digest: str) -> None:
        super().__init__(
            f"The stored copy of {description} is damaged or missing. Upload the original file again to repair "
            f"it, or restore files/{digest[:8]}… from a backup. No edit is lost."
        )


class FileStore:
    def __init__(self, data_directory: Path, database: Database) -> None:
        self._data_directory, self._database = data_directory, database
        self.directory = data_directory / "files"
        self.scratch_directory = data_directory / "scratch"
        self._timer: Timer | None = None
        self._timer_lock = Lock()

    def create_directories(self) -> None:
        for directory in (self.directory, self.scratch_directory):
            directory.mkdir(mode=0o700, exist_ok=True)

    def list_digests(self) -> set[str]:
        return {path.name for path in self.directory.glob("*") if _DIGEST_PATTERN.fullmatch(path.name)}

    def list_referenced_digests(self) -> set[str]:
        return {digest for row in self._database.fetch_rows(_REFERENCES_SQL) for digest in row if digest}

    def list_unreferenced_digests(self) -> set[str]:
        """Return the digests of the stored files that are neither referenced nor scheduled for deletion.

        Such files indicate that the database is older than the file directory.
        """
        digests = self.list_digests()
        pending_digests = {
            Path(path).name for (path,) in self._database.fetch_rows("SELECT path FROM pending_deletions")
        }
        return digests - pending_digests - self.list_referenced_digests()

    def is_intact(self, digest: str) -> bool:
        try:
            return compute_digest(self.directory / digest) == digest
        except FileNotFoundError:
            return False

    def get_verified_path(self, digest: str, table_name: str = "") -> Path:
        if not self.is_intact(digest):
            is_model = self._database.fetch_rows("SELECT 1 FROM reviews WHERE model_file = ?", digest)
            raise CorruptFileError("the model" if is_model else table_name or "the table", digest)
        return self.directory / digest

    def repair_file(self, content: BinaryIO) -> None:
        """Overwrite the stored copy of `content` if it is referenced, and is corrupt or missing."""
        digest = compute_digest(content)
        if digest in self.list_referenced_digests() and not self.is_intact(digest):
            with self.begin_transaction({digest: content}):
                pass

    @contextmanager
    def begin_transaction(
        self, contents: Mapping[str, BinaryIO]
    ) -> Iterator[tuple[sqlite3.Connection, dict[str, str]]]:
        """Store the files in `contents`, and yield `(connection, digests)` inside a write transaction.

        `digests` maps each key of `contents` to the digest of its file. A corrupt stored copy is overwritten. A new
        file is deleted on exit unless the transaction commits a reference to it.
        """
        digests = {key: compute_digest(content) for key, content in contents.items()}
        absent_digests = {digest for digest in digests.values() if not self.is_intact(digest)}
        try:
            if absent_digests:
                with self._database.begin_transaction() as connection:
                    self.schedule_deletion(connection, absent_digests)
            # The write lock keeps a concurrent deletion from removing a file before it is referenced.
            with self._database.begin_transaction() as connection:
                for digest, key in {digest: key for key, digest in digests.items()}.items():
                    if digest in absent_digests or not (self.directory / digest).exists():
                        contents[key].seek(0)
                        with open_atomic_writer(self.directory / digest, 0o600, f"{digest}.partial") as file:
                            shutil.copyfileobj(contents[key], file)
                yield connection, digests
        finally:
            self.complete_deletions()

    def schedule_deletion(self, connection: sqlite3.Connection, digests: Iterable[str | None]) -> None:
        """Add the files with `digests` to the table `pending_deletions`.

        `complete_deletions` deletes each file later, unless a review or draft references it at that time.
        """
        connection.executemany(_SCHEDULE_SQL, [(f"files/{digest}", 0) for digest in digests if digest])

    @contextmanager
    def create_temporary_directory(self) -> Iterator[Path]:
        path = f"scratch/{secrets.token_hex(16)}"
        self._database.execute_statement(_SCHEDULE_SQL, path, time.time() + _TEMPORARY_DIRECTORY_TTL_SECONDS)
        try:
            (self._data_directory / path).mkdir(mode=0o700)
            yield self._data_directory / path
        finally:
            # Delete before updating the database: on a full disk, the update succeeds only after space is freed.
            is_deleted = self._delete_path(path)
            with suppress(sqlite3.OperationalError):
                if is_deleted:
                    self._database.execute_statement("DELETE FROM pending_deletions WHERE path = ?", path)
                else:
                    self._database.execute_statement(_SCHEDULE_SQL, path, 0)
            self.complete_deletions()

    def complete_deletions(self) -> None:
        """Delete the paths in `pending_deletions` whose due time has passed.

        If any paths remain, because they are not due yet or could not be deleted, a timer calls this method again.
        """
        earliest_sql = "SELECT due_time FROM pending_deletions ORDER BY due_time LIMIT 1"
        # The caller's transaction is committed, so a failure here must not report it as failed.
        with suppress(sqlite3.OperationalError, CorruptDatabaseError):
            if any(due_time <= time.time() for (due_time,) in self._database.fetch_rows(earliest_sql)):
                with suppress(OSError, sqlite3.OperationalError):
                    self._delete_due_paths()
            for (due_time,) in self._database.fetch_rows(earliest_sql):
                self._restart_timer(max(due_time - time.time(), _RETRY_INTERVAL_SECONDS))

    def _delete_due_paths(self) -> None:
        with self._database.begin_transaction() as connection:
            referenced_paths = {
                f"files/{digest}" for row in connection.execute(_REFERENCES_SQL) for digest in row
            }
            due_rows = connection.execute(
                "SELECT path FROM pending_deletions WHERE due_time <= ?", (time.time(),)
            )
            for (path,) in due_rows.fetchall():
                is_valid = _DELETABLE_PATH_PATTERN.fullmatch(path)
                paths = [f"{path}.partial"] if path in referenced_paths else [f"{path}.partial", path]
                if not is_valid or all(map(self._delete_path, paths)):
                    connection.execute("DELETE FROM pending_deletions WHERE path = ?", (path,))
            sync_directory(self.directory)

    def _delete_path(self, relative_path: str) -> bool:
        """Delete the file or directory at `relative_path`, and return whether the deletion succeeded.

        On Windows, it fails while a process has the file open.
        """
        path = self._data_directory / relative_path
        try:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        except OSError:
            return False
        return True

    def _restart_timer(self, delay_seconds: float) -> None:
        with self._timer_lock:
            if self._timer is not None:
                self._timer.cancel()
            self._timer = Timer(min(delay_seconds, _TEMPORARY_DIRECTORY_TTL_SECONDS), self.complete_deletions)
            self._timer.daemon = True
            self._timer.start()

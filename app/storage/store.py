"""Review persistence in SQLite and content-addressed files. It stores bytes and imports no model code."""

import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from app.storage.access_token import TOKEN_NAME, generate_token, read_token, write_token
from app.storage.database import DATABASE_NAME, Database, append_checksum, insert_rows
from app.storage.files import FileStore
from app.storage.records import (
    Actor,
    Draft,
    Event,
    EventKind,
    ReviewRow,
    StaleRevisionError,
    decode_datasets,
)
from ebm_engine.errors import InputError
from ebm_engine.file_io import sync_directory


def _get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Store:
    def __init__(self, data_directory: Path) -> None:
        self.data_directory = data_directory
        self.database = Database(data_directory / DATABASE_NAME)
        self.files = FileStore(data_directory, self.database)
        self.database.validate_file(has_stored_files=bool(self.files.list_digests()))
        data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (data_directory / TOKEN_NAME).exists() and not self.database.path.exists():
            # A server creates the database before its token, so the existing file belongs to the user, even if it
            # has the format of a token. Write the server's token under the alternate name.
            write_token(data_directory)
        self.database.open_connection()
        self.files.create_directories()
        sync_directory(data_directory)
        sync_directory(data_directory.absolute().parent)
        self.files.complete_deletions()

    def get_verified_path(self, digest: str, table_name: str = "") -> Path:
        """Return the path of a stored file after verifying its hash, which reads the whole file."""
        return self.files.get_verified_path(digest, table_name)

    def repair_file(self, content: BinaryIO) -> None:
        """Overwrite the stored copy of `content` if it is corrupt or missing and a review or draft references it."""
        self.files.repair_file(content)

    def create_temporary_directory(self) -> AbstractContextManager[Path]:
        """Return a context manager that creates a temporary directory inside the data directory.

        The system's temporary directory is not used, because dataset rows must stay in the data directory.
        """
        return self.files.create_temporary_directory()

    @contextmanager
    def _begin_review_transaction(
        self, row: ReviewRow, tables: Sequence[Path] | None, model: BinaryIO | None = None
    ) -> Iterator[tuple[sqlite3.Connection, ReviewRow]]:
        """Store the files `tables` and `model`, and yield `(connection, updated_row)` inside a write transaction.

        `updated_row` is `row` with the model's digest and a new timestamp. The caller writes it to the database. If
        `tables` is None, the transaction must not delete data.
        """
        with ExitStack() as stack:
            digests: dict[str, str] = {}
            if tables is None:
                connection = stack.enter_context(self.database.begin_append_transaction())
            else:
                contents: dict[str, BinaryIO] = {} if model is None else {"model": model}
                contents |= {
                    str(index): stack.enter_context(path.open("rb")) for index, path in enumerate(tables)
                }
                connection, digests = stack.enter_context(self.files.begin_transaction(contents))
            yield (
                connection,
                row._replace(model_file=digests.get("model", row.model_file), updated=_get_timestamp()),
            )

    def create_review(
        self,
        name: str,
        description: str,
        model: BinaryIO,
        entries: dict[int, bytes],
        notes: list[bytes],
        actor: Actor,
        tables: Sequence[Path],
        datasets: bytes,
        settings: bytes,
    ) -> str:
        """Insert a review with its encoded model, entries, notes, datasets and settings, and return its id.

        `tables` holds the files that `datasets` references.
        """
        review_id, head = secrets.token_hex(8), max(entries, default=0)
        events = [("open", None), *(("note", note) for note in notes)]
        row = ReviewRow(
            review_id, name, description, _get_timestamp(), len(events), head, head, "", datasets, settings
        )
        with self._begin_review_transaction(row, tables, model) as (connection, row):
            insert_rows(connection, "reviews", [row])
            insert_rows(connection, "entries", [(review_id, *entry) for entry in entries.items()])
            insert_rows(
                connection,
                "events",
                [
                    (review_id, revision, kind, actor.author, _get_timestamp(), None, data)
                    for revision, (kind, data) in enumerate(events, 1)
                ],
            )
        return review_id

    def record_event(
        self,
        row: ReviewRow,
        kind: EventKind,
        actor: Actor,
        data: bytes | None = None,
        entry: bytes | None = None,
        tables: Sequence[Path] | None = None,
    ) -> None:
        """Append an event of `kind` to a review, and store `row` as the review's new state.

        `entry` is stored under the id `row.head`, and `tables` holds the files that `row.datasets` newly references.
        Unless `tables` is None, the files that are no longer referenced are deleted. Raise
        `StaleRevisionError` if the stored revision is not `row.revision`.
        """
        with self._begin_review_transaction(row._replace(revision=row.revision + 1), tables) as (
            connection,
            updated_row,
        ):
            if tables is not None:
                self._schedule_table_deletion(connection, row.id)
            assignments = ", ".join(f"{column} = ?" for column in (*ReviewRow._fields, "checksum"))
            cursor = connection.execute(
                f"UPDATE reviews SET {assignments} WHERE id = ? AND revision = ?",
                (*append_checksum(updated_row), row.id, row.revision),
            )
            if not cursor.rowcount:
                raise StaleRevisionError
            event = (row.id, updated_row.revision, kind, actor.author, _get_timestamp(), actor.request, data)
            insert_rows(connection, "events", [event])
            if entry is not None:
                insert_rows(connection, "entries", [(row.id, row.head, entry)])

    def delete_review(self, review_or_draft_id: str) -> None:
        """Delete a review or a draft, its jobs, and the files that only it references."""
        with self.files.begin_transaction({}) as (connection, _):
            self._schedule_table_deletion(connection, review_or_draft_id)
            for digests in connection.execute(
                "SELECT model_file FROM reviews WHERE id = :id UNION SELECT table_file FROM drafts WHERE id = :id",
                {"id": review_or_draft_id},
            ).fetchall():
                self.files.schedule_deletion(connection, digests)
            for clause in ("reviews WHERE id", "drafts WHERE id", "jobs WHERE owner"):
                connection.execute(f"DELETE FROM {clause} = ?", (review_or_draft_id,))

    def _schedule_table_deletion(self, connection: sqlite3.Connection, review_id: str) -> None:
        """Schedule the deletion of the review's current tables. Those still referenced after the commit are kept."""
        for (datasets,) in connection.execute(
            "SELECT datasets FROM reviews WHERE id = ?", (review_id,)
        ).fetchall():
            self.files.schedule_deletion(
                connection, (record.table_file for record in decode_datasets(datasets))
            )

    def get_review_row(self, review_id: str) -> ReviewRow:
        rows = self.database.select_rows("reviews", "WHERE id = ?", review_id)
        if not rows:
            raise InputError("There is no such review here; it may have been deleted.")
        return ReviewRow(*rows[0])

    def list_reviews(self) -> list[ReviewRow]:
        return [ReviewRow(*row) for row in self.database.select_rows("reviews", "ORDER BY updated DESC")]

    def list_entries(self, review_id: str, after_id: int = 0) -> list[bytes]:
        rows = self.database.select_rows(
            "entries", "WHERE review = ? AND id > ? ORDER BY id", review_id, after_id
        )
        return [data for _, _, data in rows]

    def list_events(self, review_id: str, after_revision: int = 0) -> list[Event]:
        clause = "WHERE review = ? AND revision > ? ORDER BY revision"
        rows = self.database.select_rows("events", clause, review_id, after_revision)
        return [
            Event(revision, kind, author, time, data) for _, revision, kind, author, time, _, data in rows
        ]

    def find_revision(self, review_id: str, request_id: str) -> int | None:
        """Return the revision that the request `request_id` created, or None if it was not recorded."""
        rows = self.database.select_rows("events", "WHERE review = ? AND request = ?", review_id, request_id)
        return rows[0][1] if rows else None

    def list_reviews_opened_from(self, digest: str) -> list[str]:
        """Return the ids of the reviews opened from the model file with `digest`, most recently opened first."""
        # The column `digest` holds "<digest>/<review id>". Store version 1 wrote only the digest.
        rows = self.database.select_rows("origins", "WHERE digest GLOB ? ORDER BY rowid DESC", f"{digest}*")
        return list(dict.fromkeys(review_id for _, review_id in rows))

    def record_origin(self, digest: str, review_id: str) -> None:
        """Record that the model file with `digest` was last opened as the review `review_id`."""
        self.database.execute_statement(
            "INSERT OR REPLACE INTO origins VALUES (?, ?, ?)",
            *append_checksum((f"{digest}/{review_id}", review_id)),
        )

    def create_draft(self, name: str, table_path: Path) -> str:
        draft_id = secrets.token_hex(8)
        with (
            table_path.open("rb") as file,
            self.files.begin_transaction({"table": file}) as (connection, digests),
        ):
            insert_rows(connection, "drafts", [Draft(draft_id, name, digests["table"])])
        return draft_id

    def save_draft(self, draft_id: str, settings: bytes) -> None:
        for row in self.database.select_rows("drafts", "WHERE id = ?", draft_id):
            checksum = append_checksum(Draft(*row)._replace(settings=settings))[-1]
            self.database.execute_statement(
                "UPDATE drafts SET settings = ?, checksum = ? WHERE id = ?", settings, checksum, draft_id
            )

    def list_drafts(self) -> list[Draft]:
        return [Draft(*row) for row in self.database.select_rows("drafts", "ORDER BY rowid DESC")]

    def set_job_running(self, owner_id: str, kind: str, is_running: bool) -> None:
        """Record in the database whether the job with `owner_id` and `kind` is running.

        If a job is recorded as running but no process runs it, a server shutdown interrupted it.
        """
        insert_sql, delete_sql = (
            "INSERT OR IGNORE INTO jobs VALUES (?, ?)",
            "DELETE FROM jobs WHERE owner = ? AND kind = ?",
        )
        self.database.execute_statement(insert_sql if is_running else delete_sql, owner_id, kind)

    def has_job(self, owner_id: str, kind: str) -> bool:
        return bool(
            self.database.fetch_rows("SELECT 1 FROM jobs WHERE owner = ? AND kind = ?", owner_id, kind)
        )

    def get_access_token(self) -> str:
        """Return the access token, creating it on first use.

        The token is saved, so that open pages stay authenticated after a restart. If it cannot be saved, a new
        unsaved token is returned.
        """
        with suppress(OSError, sqlite3.OperationalError):
            if not read_token(self.data_directory):
                # The write lock makes two servers that start together agree on one token.
                with self.database.begin_transaction():
                    if not read_token(self.data_directory):
                        write_token(self.data_directory)
        return read_token(self.data_directory) or generate_token()

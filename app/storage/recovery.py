"""Recovery of the intact reviews and files of a corrupt data directory into a new one."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from app.storage.database import DATABASE_NAME, get_schema_version, insert_rows, verify_row
from app.storage.files import FileStore
from app.storage.migrations import CHECKSUM_VERSION, DATASETS_VERSION, convert_datasets, convert_settings
from app.storage.records import Draft, ReviewRow
from app.storage.store import Store
from ebm_engine.errors import InputError
from ebm_engine.file_io import open_atomic_writer

_READ_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError)


def _read_rows(source: sqlite3.Connection, table: str, column: str, key: str) -> list[tuple]:
    rows = source.execute(f"SELECT * FROM {table} WHERE {column} = ?", (key,)).fetchall()
    return (
        [verify_row(table, row) for row in rows] if get_schema_version(source) >= CHECKSUM_VERSION else rows
    )


def _read_names_by_id(source: sqlite3.Connection, table: str) -> dict[str, str]:
    """Return a mapping from id to name for the rows of `table`. Reading stops at the first unreadable database page."""
    names = {}
    with suppress(*_READ_ERRORS):
        for key, name in source.execute(f"SELECT id, name FROM {table}"):
            names[key] = name
    return names


def _read_review(source: sqlite3.Connection, review_id: str) -> dict[str, list[tuple]]:
    rows = {"reviews": _read_rows(source, "reviews", "id", review_id)}
    if get_schema_version(source) < DATASETS_VERSION:
        rows["reviews"] = [
            (*row[:-4], convert_datasets(*row[-4:]), convert_settings(row[-3])) for row in rows["reviews"]
        ]
    rows |= {table: _read_rows(source, table, "review", review_id) for table in ("entries", "events")}
    with suppress(*_READ_ERRORS):
        rows["origins"] = _read_rows(source, "origins", "review", review_id)
    (review,) = (ReviewRow(*row) for row in rows["reviews"])
    entry_ids = {0, *(row[1] for row in rows["entries"])}
    if len(rows["events"]) != review.revision or not {review.head, review.tip} <= entry_ids:
        raise sqlite3.DatabaseError("some of its rows are missing")
    return rows


def _iterate_row_recovery(source: sqlite3.Connection, store: Store) -> Iterator[str]:
    """Copy the intact reviews and drafts from `source` to `store`, and yield a status message for each one."""
    for table, kind in (("reviews", "review"), ("drafts", "training table")):
        for key, name in _read_names_by_id(source, table).items():
            try:
                if table == "reviews":
                    rows = _read_review(source, key)
                    detail = f", last changed {ReviewRow(*rows[table][0]).updated}"
                else:
                    rows, detail = {table: [Draft(*row) for row in _read_rows(source, table, "id", key)]}, ""
            except (*_READ_ERRORS, ValueError):
                yield f"Not recovered: the {kind} '{name}', whose rows are damaged."
                continue
            with store.database.begin_transaction() as connection:
                for row_table, table_rows in rows.items():
                    insert_rows(connection, row_table, table_rows)
            yield f"Recovered the {kind} '{name}'{detail}."


def _iterate_file_recovery(source_directory: Path, store: Store) -> Iterator[str]:
    """Copy the intact files from `source_directory` to `store`.

    Yield a message for each file that is corrupt or missing, or that no recovered review or draft references.
    Unreferenced files are saved in the subdirectory `unreferenced`.
    """
    source_files = FileStore(source_directory, store.database)
    referenced_digests = store.files.list_referenced_digests()
    for digest in sorted(source_files.list_digests() | referenced_digests):
        if not source_files.is_intact(digest):
            yield f"Not recovered: files/{digest} is damaged or missing; uploading the original repairs it."
            continue
        with (source_files.directory / digest).open("rb") as content:
            if digest in referenced_digests:
                store.repair_file(content)
                continue
            kind, suffix = ("model", ".json") if content.peek(1).startswith(b"{") else ("table", "")
            path = store.data_directory / "unreferenced" / f"{kind}-{digest[:12]}{suffix}"
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with open_atomic_writer(path, mode=0o600) as file:
                shutil.copyfileobj(content, file)
        yield f"Saved {path}, which belongs to no recovered review; you can upload it."


def recover_directory(source_directory: Path, target_directory: Path) -> Iterator[str]:
    """Copy the intact reviews and files from `source_directory` to `target_directory`, and yield status messages.

    `source_directory` is not modified. `target_directory` must be empty or not exist.
    """
    if not ((source_directory / DATABASE_NAME).exists() or (source_directory / "files").is_dir()):
        raise InputError(
            f"'{source_directory}' is not a data directory: it has no {DATABASE_NAME} or files/."
        )
    if target_directory.exists() and any(target_directory.iterdir()):
        raise InputError(f"The new directory '{target_directory}' must be empty or not exist yet.")
    store = Store(target_directory)
    with store.create_temporary_directory() as directory:
        # SQLite applies the journal, or the valid part of the log, to the copy.
        for name in (DATABASE_NAME, f"{DATABASE_NAME}-wal", f"{DATABASE_NAME}-journal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(source_directory / name, directory / name)
        with closing(sqlite3.connect(directory / DATABASE_NAME)) as source:
            source.text_factory = lambda data: data.decode(errors="replace")
            # This pragma makes SQLite read the remaining pages of a truncated file.
            source.execute("PRAGMA writable_schema = ON")
            yield from _iterate_row_recovery(source, store)
    yield from _iterate_file_recovery(source_directory, store)

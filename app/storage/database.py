"""The SQLite database of a data directory: its schema, connections, and integrity checks."""

import hashlib
import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Lock
from urllib.parse import quote

import msgspec

from app.storage import write_ahead_log
from app.storage.migrations import CHECKSUM_VERSION, MIGRATIONS, convert_datasets, convert_settings
from ebm_engine.errors import InputError

DATABASE_NAME = "reviews.sqlite"
_CHECKSUMMED_TABLES = ("reviews", "entries", "events", "origins", "drafts")
_LOCK_TIMEOUT_SECONDS = 60
# The journal modes in use, TRUNCATE and PERSIST, need only file locks. WAL mode is avoided because it needs shared
# memory, which a network file system lacks.
_WRITE_PRAGMAS = "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON"
_CORRUPTION_CODES = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class CorruptDatabaseError(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"The database {path} is missing or damaged: {cause}. Nothing was changed or deleted. "
            "Restore the data directory from a backup, or copy what is intact to a new one with: "
            f'ebm-workbench recover "{path.parent}" NEW_DIRECTORY'
        )


def _compute_checksum(*values: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(values)).digest()[:8]


def append_checksum(row: Sequence[object]) -> tuple:
    return (*row, _compute_checksum(*row))


def verify_row(table: str, row: tuple) -> tuple:
    """Verify the checksum in the last column of `row`, and return `row` without that column.

    Raise `sqlite3.DatabaseError`, with a message that names `table`, if the checksum does not match the other
    columns.
    """
    if row[-1] != _compute_checksum(*row[:-1]):
        raise sqlite3.DatabaseError(f"a row of the table '{table}' does not match its checksum")
    return row[:-1]


def insert_rows(connection: sqlite3.Connection, table: str, rows: Iterable[Sequence[object]]) -> None:
    for row in map(append_checksum, rows):
        connection.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def get_schema_version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def _migrate_schema(connection: sqlite3.Connection, target_version: int) -> None:
    connection.create_function("compute_checksum", -1, _compute_checksum)
    connection.create_function("convert_datasets", 4, convert_datasets)
    connection.create_function("convert_settings", 1, convert_settings)
    version = get_schema_version(connection)
    for next_version, script in enumerate(MIGRATIONS[version:target_version], version + 1):
        for statement in script.split(";"):
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {next_version}")


def _read_schema(connection: sqlite3.Connection) -> set[tuple]:
    return set(connection.execute("SELECT name, sql FROM sqlite_schema"))


def _verify_contents(connection: sqlite3.Connection, version: int) -> None:
    """Raise `sqlite3.DatabaseError` unless the schema, pages and rows are valid for `version`."""
    with closing(sqlite3.connect(":memory:")) as reference_connection:
        _migrate_schema(reference_connection, version)
        expected_schema, actual_schema = _read_schema(reference_connection), _read_schema(connection)
    if not expected_schema <= actual_schema or (actual_schema and not expected_schema):
        raise sqlite3.DatabaseError("its schema is not that of EBM Workbench")
    if connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
        raise sqlite3.DatabaseError("it fails SQLite's integrity check")
    if version >= CHECKSUM_VERSION:
        for table in _CHECKSUMMED_TABLES:
            for row in connection.execute(f"SELECT * FROM {table}"):
                verify_row(table, row)


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._reader_lock = Lock()
        self._writer_lock = Lock()
        self._writer: sqlite3.Connection | None = None

    def validate_file(self, has_stored_files: bool) -> None:
        """Raise `InputError` if the database is corrupt, missing or from a newer version. Modifies no file."""
        journal_paths = [Path(f"{self.path}{suffix}") for suffix in ("-wal", "-journal")]
        if not (self.path.exists() and self.path.stat().st_size):
            if has_stored_files or any(path.exists() and path.stat().st_size for path in journal_paths):
                raise CorruptDatabaseError(self.path, "it is absent or empty, but other stored data exists")
            return
        open_connection = (
            write_ahead_log.load_database_with_log
            if write_ahead_log.has_log(self.path)
            else _create_connection
        )
        with self._detect_corruption(), closing(open_connection(self.path)) as connection:
            connection.execute("BEGIN")
            version = get_schema_version(connection)
            if version > len(MIGRATIONS):
                raise InputError(
                    f"The reviews in {self.path.parent} were saved by a newer EBM Workbench; upgrade to open them."
                )
            _verify_contents(connection, version)
            if version == 0 and has_stored_files:
                raise CorruptDatabaseError(self.path, "it has no tables, but stored files exist")

    def open_connection(self) -> None:
        """Create or migrate the database, which must have passed `validate_file`, and open the read connection."""
        if not self.path.exists():
            self.path.touch(mode=0o600)
        try:
            with closing(_create_connection(self.path)) as connection:
                is_current = get_schema_version(connection) == len(MIGRATIONS)
            if not is_current:
                with self.begin_transaction() as connection:
                    _migrate_schema(connection, len(MIGRATIONS))
        except sqlite3.OperationalError as error:
            raise InputError(
                f"The database {self.path} cannot be created or upgraded ({error}). Stop any older EBM Workbench "
                "that uses it, and check that the directory is writable and that the disk has free space."
            ) from error
        # The read connection is reused: a new one per query would make a request several times slower.
        self._reader = _create_connection(self.path)
        weakref.finalize(self, self._reader.close)

    @contextmanager
    def _detect_corruption(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:
            raise CorruptDatabaseError(self.path, "its schema is not valid UTF-8") from error
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code is None and isinstance(error, sqlite3.OperationalError):
                # The sqlite3 module could not decode a text value. Its message is not used, as it quotes the value.
                raise CorruptDatabaseError(self.path, "a text value is not valid UTF-8") from error
            if code is None or (code & 0xFF) in _CORRUPTION_CODES:
                raise CorruptDatabaseError(self.path, error) from error
            raise

    @contextmanager
    def begin_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a new connection in a write transaction, which is committed unless the block raises.

        The write lock of the database is held until the block exits.
        """
        with self._detect_corruption(), closing(_create_connection(self.path)) as connection, connection:
            connection.executescript(f"PRAGMA journal_mode = TRUNCATE; {_WRITE_PRAGMAS}; BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def begin_append_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a write transaction that must not delete data.

        This is faster than `begin_transaction` and equally durable: the connection is reused, and the commit zeroes
        the journal's header instead of truncating the file. Old pages therefore stay in the journal until the next
        commit of `begin_transaction`.
        """
        with self._detect_corruption(), self._writer_lock:
            try:
                if self._writer is None:
                    self._writer = _create_connection(self.path)
                    self._close_writer = weakref.finalize(self, self._writer.close)
                    self._writer.executescript(f"PRAGMA journal_mode = PERSIST; {_WRITE_PRAGMAS}")
                with self._writer:
                    self._writer.execute("BEGIN IMMEDIATE")
                    yield self._writer
            except sqlite3.Error:
                # Discard the connection: if it was opened while the file was read-only, it would remain read-only
                # after the file becomes writable.
                if self._writer is not None:
                    self._writer = None
                    self._close_writer()
                raise

    def execute_statement(self, sql: str, *values: object) -> None:
        with self.begin_transaction() as connection:
            connection.execute(sql, values)

    def fetch_rows(self, sql: str, *values: object) -> list[tuple]:
        with self._detect_corruption(), self._reader_lock:
            return self._reader.execute(sql, values).fetchall()

    def select_rows(self, table: str, clause: str, *values: object) -> list[tuple]:
        """Return the rows of `table` that the SQL `clause` selects, verified and without their checksums."""
        rows = self.fetch_rows(f"SELECT * FROM {table} {clause}", *values)
        with self._detect_corruption():
            return [verify_row(table, row) for row in rows]


def _create_connection(path: Path) -> sqlite3.Connection:
    # Without mode=rw, SQLite would replace a database that has disappeared with an empty one.
    uri = f"file:{quote(os.fsencode(path.absolute()), safe='')}?mode=rw"
    connection = sqlite3.connect(
        uri, uri=True, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    # Sorts and statement journals hold row data, which must stay out of the system's temporary directory.
    connection.execute("PRAGMA temp_store = MEMORY")
    return connection

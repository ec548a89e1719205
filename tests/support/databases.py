"""Helpers that run a query on a data frame in SQLite, DuckDB or a temporary PostgreSQL server."""

import io
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from decimal import Decimal
from itertools import batched
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

MAX_PARAMETERS = 10_000


def quote_identifier(name):
    return '"' + name.replace('"', '""') + '"'


def get_sql_type(dtype):
    arrow_type = getattr(dtype, "pyarrow_dtype", None)
    if arrow_type is not None and pa.types.is_decimal(arrow_type):
        return f"DECIMAL({arrow_type.precision}, {arrow_type.scale})"
    if dtype.kind == "f":
        return "REAL" if dtype.itemsize == 4 else "DOUBLE PRECISION"
    return {"i": "BIGINT", "b": "BOOLEAN"}.get(dtype.kind, "TEXT")


def build_create_table_statement(frame, table):
    columns = ", ".join(f"{quote_identifier(name)} {get_sql_type(frame[name].dtype)}" for name in frame)
    return f"CREATE TEMPORARY TABLE {quote_identifier(table)} ({columns})"


def convert_to_sql_rows(frame):
    """Return the rows of `frame` as lists, with None for missing values and decimals as strings."""
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return [[str(value) if isinstance(value, Decimal) else value for value in row] for row in rows]


def build_embedded_runner(connect):
    """Return a function that loads a frame into an in-memory database from `connect` and queries it."""

    def run_query(query, frame, table="cases"):
        with closing(connect(":memory:")) as database:
            database.execute(build_create_table_statement(frame, table))
            placeholders = f"({', '.join('?' * frame.shape[1])})"
            for rows in batched(convert_to_sql_rows(frame), MAX_PARAMETERS // frame.shape[1], strict=False):
                statement = (
                    f"INSERT INTO {quote_identifier(table)} VALUES {', '.join([placeholders] * len(rows))}"
                )
                database.execute(statement, [value for row in rows for value in row])
            cursor = database.execute(query)
            return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])

    return run_query


query_sqlite, query_duckdb = build_embedded_runner(sqlite3.connect), build_embedded_runner(duckdb.connect)


def query_file_in_duckdb(query, path, options=""):
    """Run `query` after DuckDB's import of a CSV or Parquet file, with inferred column types."""
    with closing(duckdb.connect()) as database:
        reader = "read_parquet" if path.suffix == ".parquet" else "read_csv"
        database.execute(f"CREATE TABLE cases AS FROM {reader}(?{options})", [str(path)])
        return database.execute(query).df()


def find_postgresql_bin_directory():
    initdb_paths = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True),
        shutil.which("initdb"),
    ]
    if not initdb_paths[0]:
        pytest.fail("These tests need PostgreSQL's server programs; install the package 'postgresql'.")
    return Path(initdb_paths[0]).resolve().parent


@contextmanager
def start_postgresql():
    """Start a server on a Unix socket in a temporary directory, and yield a function that runs queries.

    The server opens no TCP port. PostgreSQL does not run as root, so root runs it as the user "nobody".
    """
    bin_directory, user = find_postgresql_bin_directory(), "nobody" if os.geteuid() == 0 else None
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PG")}
    with tempfile.TemporaryDirectory(prefix="pg") as directory:
        if user:
            shutil.chown(directory, user)

        def run_program(program, *arguments, script=None):
            options = {
                "user": user,
                "cwd": directory,
                "env": environment,
                "capture_output": True,
                "encoding": "utf-8",
            }
            process = subprocess.run(
                [bin_directory / program, *arguments], input=script, check=False, **options
            )
            assert not process.returncode, process.stderr
            return process.stdout

        def run_query(query, frame, table="cases"):
            rows = "".join(
                ",".join("" if cell is None else quote_identifier(str(cell)) for cell in row) + "\n"
                for row in convert_to_sql_rows(frame)
            )
            script = (
                f"{build_create_table_statement(frame, table)};\nCOPY {quote_identifier(table)} FROM "
                f"STDIN CSV;\n{rows}\\.\n{query};"
            )
            connection_arguments = [
                "--host",
                directory,
                "--username",
                "tester",
                "--dbname",
                "dbname=postgres client_encoding=UTF8",
            ]
            output = run_program(
                "psql", "-Xq", "--csv", "-v", "ON_ERROR_STOP=1", *connection_arguments, script=script
            )
            return pd.read_csv(io.StringIO(output), keep_default_na=False)

        run_program(
            "initdb", "-D", "data", "--no-sync", "-A", "trust", "-U", "tester", "-E", "UTF8", "--locale", "C"
        )
        settings = f"-c listen_addresses= -c unix_socket_directories={directory} -c fsync=off"
        run_program("pg_ctl", "start", "-D", "data", "-l", "log", "-w", "-o", settings)
        try:
            yield run_query
        finally:
            run_program("pg_ctl", "stop", "-D", "data", "-m", "immediate")

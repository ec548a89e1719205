"""The reader of Parquet: one file, or a directory of files such as Spark and Dask write."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from ebm_engine.errors import InputError
from ebm_engine.file_io import FILE_TOO_LARGE_MESSAGE, MAX_FILE_BYTES
from ebm_engine.formats.tables.layout.header_detection import NO_ROWS_MESSAGE
from ebm_engine.formats.tables.limits import SIZE_LIMIT_HINT, check_table_size
from ebm_engine.formats.tables.source import BatchReader

PARQUET_MAGIC_BYTES = b"PAR1"
_VALUES_PER_BATCH = 4_000_000
_NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def _open_parquet_file(source: Path | bytes, **options: object) -> Iterator[parquet.ParquetFile]:
    try:
        stream = pa.BufferReader(source) if isinstance(source, bytes) else source
        with parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False, **options) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, PermissionError | FileNotFoundError):
            raise
        name = f" ({source.name})" if isinstance(source, Path) and source.suffix == ".parquet" else ""
        raise InputError(
            f"This Parquet file{name} is damaged or cut short; copy or write it again."
        ) from error


def _is_text_type(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _count_text_bytes(column: pa.DictionaryArray) -> int:
    return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0


def _format_value(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def _convert_to_supported_type(column: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Return a numeric, boolean or dictionary `column` unchanged, and any other as strings."""
    type_predicates = (
        pa.types.is_integer,
        pa.types.is_floating,
        pa.types.is_decimal,
        pa.types.is_boolean,
        pa.types.is_dictionary,
    )
    if any(predicate(data_type) for predicate in type_predicates):
        return column
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        return pa.array(
            [None if value is None else _format_value(value) for value in column.to_pylist()], pa.string()
        )


def _list_column_names(schema: pa.Schema) -> list[str]:
    """Return the column names in `schema`, without the index columns of pandas and Dask."""
    return [name for name in schema.names if not re.match("__(null_dask_)?index_", name)]


def _iterate_row_group_batches(
    source: Path | bytes, row_group_index: int, schema: pa.Schema, partition_values: dict[str, str | None]
) -> Iterator[pa.Table]:
    # With dictionary encoding, the decoded size can be checked before a long string is copied into every row.
    text_column_names = [field.name for field in schema if _is_text_type(field.type)]
    column_names = set(_list_column_names(schema))
    with _open_parquet_file(source, read_dictionary=text_column_names) as file:
        for batch in file.iter_batches(max(_VALUES_PER_BATCH // len(schema), 1), [row_group_index]):
            pairs = [pair for pair in zip(batch.columns, schema, strict=True) if pair[1].name in column_names]
            if (
                sum(_count_text_bytes(column) for column, field in pairs if _is_text_type(field.type))
                > MAX_FILE_BYTES
            ):
                raise InputError(f"{FILE_TOO_LARGE_MESSAGE}; leave out its longest texts.")
            columns = [_convert_to_supported_type(column, field.type) for column, field in pairs]
            columns += [
                pa.repeat(pa.scalar(value, pa.string()), len(batch)) for value in partition_values.values()
            ]
            yield pa.table(columns, names=[str(index) for index in range(len(columns))])


def _find_data_files(directory: Path) -> dict[Path | bytes, dict[str, str | None]]:
    """Map each Parquet data file under `directory` to its Hive partition values.

    The partition values come from directory names: "ward=A" gives `{"ward": "A"}`. The files are in natural sort
    order, so part.2 precedes part.10.
    """

    def build_natural_sort_key(path: Path) -> list[str | int]:
        return [
            int(text) if index % 2 else text for index, text in enumerate(re.split("([0-9]+)", str(path)))
        ]

    partition_values_by_path: dict[Path | bytes, dict[str, str | None]] = {}
    for path in sorted(directory.rglob("*"), key=build_natural_sort_key):
        names = path.relative_to(directory).parts
        if path.is_file() and not any(name.startswith((".", "_")) for name in names):
            with path.open("rb") as file:
                if file.read(len(PARQUET_MAGIC_BYTES)) != PARQUET_MAGIC_BYTES:
                    raise InputError(
                        f"A directory is read as one Parquet table, but {path} is not a Parquet file."
                    )
            pairs = (map(unquote, name.split("=", 1)) for name in names[:-1] if "=" in name)
            partition_values_by_path[path] = {
                key: None if value == _NO_PARTITION_VALUE else value for key, value in pairs
            }
    return partition_values_by_path


def open_parquet_table(source: Path | bytes, enforce_limits: bool) -> tuple[list[str], list[BatchReader]]:
    """Open the Parquet file, directory or file contents `source`, and return `(column_names, batch_readers)`.

    There is one batch reader per row group. If `enforce_limits` is false, the table's row count and total size are
    not limited.
    """
    files = _find_data_files(source) if isinstance(source, Path) and source.is_dir() else {source: {}}
    header, partitions, n_rows, n_bytes = None, list[BatchReader](), 0, 0
    for file_source, path_values in files.items():
        with _open_parquet_file(file_source) as file:
            schema, metadata = file.schema_arrow, file.metadata
        partition_values = {key: value for key, value in path_values.items() if key not in schema.names}
        names = [*_list_column_names(schema), *partition_values]
        header = names if header is None else header
        if names != header:
            raise InputError(
                f"{file_source!s} has other columns than the preceding files; write the table again."
            )
        row_group_indices = range(metadata.num_row_groups)
        n_rows += metadata.num_rows
        n_bytes += sum(
            metadata.row_group(row_group_index).total_byte_size for row_group_index in row_group_indices
        )
        check_table_size(n_rows * enforce_limits, max(len(names), metadata.num_columns))
        if enforce_limits and n_bytes > MAX_FILE_BYTES:
            raise InputError(f"{FILE_TOO_LARGE_MESSAGE}; {SIZE_LIMIT_HINT}.")
        partitions += [
            partial(_iterate_row_group_batches, file_source, row_group_index, schema, partition_values)
            for row_group_index in row_group_indices
        ]
    if not header:
        raise InputError(NO_ROWS_MESSAGE)
    return header, partitions

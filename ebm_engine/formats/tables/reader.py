"""Detection of a data file's format from its content, and reading as one data frame or in batches."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from ebm_engine.errors import InputError
from ebm_engine.file_io import FILE_TOO_LARGE_MESSAGE, MAX_FILE_BYTES, open_decompressed, read_decompressed
from ebm_engine.formats.tables.arff import is_arff, open_arff_table
from ebm_engine.formats.tables.delimited import open_delimited_table
from ebm_engine.formats.tables.gamchanger import parse_sample_table
from ebm_engine.formats.tables.layout.header_detection import NO_ROWS_MESSAGE, deduplicate_column_names
from ebm_engine.formats.tables.layout.row_filters import compute_blank_mask, iterate_data_batches
from ebm_engine.formats.tables.limits import SIZE_LIMIT_HINT
from ebm_engine.formats.tables.parquet import PARQUET_MAGIC_BYTES, open_parquet_table
from ebm_engine.formats.tables.source import BatchReader, TableSource
from ebm_engine.formats.tables.spreadsheets.formula_cells import clear_uncalculated_cells
from ebm_engine.formats.tables.spreadsheets.reader import WORKBOOK_MAGIC_BYTES, read_workbook
from ebm_engine.formats.tables.statistical.reader import is_statistical_file, open_statistical_file
from ebm_engine.formats.tables.text_encoding import scan_text_file
from ebm_engine.formatting import format_list
from ebm_engine.model import Model
from ebm_engine.model.text_values.value_codes import VALUE_LABELS
from ebm_engine.parsing.headers import normalize_header
from ebm_engine.parsing.mismatches import NOTICES_KEY
from ebm_engine.parsing.notation import FIELD_SEPARATOR_KEY, PERCENT_COLUMNS_KEY

#: Reads a range of consecutive rows, one data frame at a time and independently of the other partitions.
type Partition = Callable[[], Iterable[pd.DataFrame]]

_HEAD_BYTES = 1024
# The optional bytes are byte order marks and the zero bytes of UTF-16.
_JSON_OBJECT = re.compile(rb'[\s\[\0\xef\xbb\xbf\xfe\xff]*\{[\s\0]*["}]')
_COMMENTED_JSON = re.compile(
    rb'(?s)(?:\xef\xbb\xbf)?(?:\s|(?://|#|--)[^\r\n]*+|(?>/\*.*?\*/))++[\s\[]*\{\s*"[^"]*"\s*:'
)
_UNSUPPORTED_FORMATS = {
    rb"RD[XAB][23]\n|X\n\0\0\0[\2\3]": "an R data file",
    rb"ARROW1|FEA1": "a Feather file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\*\*COMPRESSED\*\*": "a SAS CPORT file",
    rb"%PDF-": "a PDF document",
    rb"\xfd7zXZ|BZh[1-9]1AY|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed with another method than gzip",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table)\b": "HTML or XML",
}


def read_table_for(
    model: Model, path: str | os.PathLike[str], other_columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Read a table file that will be bound to `model`.

    Unlike `read_table`, this uses the model's feature names and categories, and also reads GAM Changer's samples.

    Parameters
    ----------
    model : Model
        Its feature names identify the header, the separator and the sheet. Its categories determine whether coded
        columns are read as codes or as value labels.
    path : str or path-like
        A file in any format that `read_table` supports, or a GAM Changer sample or document.
    other_columns : sequence of str, default=()
        Further expected column names, such as an identifier or the target.

    Returns
    -------
    pandas.DataFrame
        The data rows, as in `read_table`.

    Raises
    ------
    InputError
        If the file is not a supported table, has no rows or exceeds the size limits.
    """
    return _read_frame(path, _list_expected_names(model, other_columns), model)


def read_table(path: str | os.PathLike[str], expected_columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SPSS, Stata, SAS or ARFF file, optionally gzipped.

    The format is detected from the content, not from the file name. With a model, use `read_table_for`.

    Parameters
    ----------
    path : str or path-like
        The file, or a directory of Parquet files.
    expected_columns : sequence of str, default=()
        Column names that help to identify the header, the separator and the sheet.

    Returns
    -------
    pandas.DataFrame
        The data rows. Text such as "001", "NA" or "1,5" is not converted until binding or training. Titles, units
        rows, empty rows and footers are skipped and reported in `attrs["notices"]`. Empty columns without a name are
        dropped.

    Raises
    ------
    InputError
        If the file is not a supported table, has no rows or exceeds the size limits.
    """
    return _read_frame(path, expected_columns, None)


@contextmanager
def open_partitions(
    model: Model, path: str | os.PathLike[str], other_columns: Sequence[str] = ()
) -> Iterator[list[Partition]]:
    """Open the table at `path`, and yield a list of partitions that read the same rows as `read_table_for`.

    A Parquet table has one partition per row group. Any other format has a single partition. The row limit does not
    apply to CSV and Parquet.
    """
    with _ensure_seekable_path(Path(path)) as file:
        opened_table = _open_table(
            file, _list_expected_names(model, other_columns), model, enforce_limits=False
        )
        if isinstance(opened_table, pd.DataFrame):
            yield [partial(iter, [opened_table])]
        else:
            yield [
                partial(_iterate_frames, partition, opened_table.drop_partitions())
                for partition in opened_table.source.partitions
            ]


def read_embedded_table(path: str | os.PathLike[str]) -> pd.DataFrame | None:
    """Return the sample rows of a `.gamchanger` document, or None for any other model file.

    A document with rows can also be passed to `read_table_for` as the review's table.
    """
    return parse_sample_table(read_decompressed(path, SIZE_LIMIT_HINT))


def _list_expected_names(model: Model, other_columns: Sequence[str]) -> list[str]:
    return [*(feature.name for feature in model.features), *other_columns]


@contextmanager
def _ensure_seekable_path(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary copy if it is a pipe, which can be read only once."""
    if path.is_file() or path.is_dir():
        yield path.resolve()
        return
    with path.open("rb") as pipe, TemporaryDirectory() as directory:
        with (temporary_path := Path(directory, "table")).open("wb") as file:
            shutil.copyfileobj(pipe, file)
        yield temporary_path


class _OpenedTable(NamedTuple):
    source: TableSource
    names: list[str]
    #: The columns that the caller requires; without a model, all columns.
    required_names: list[str]

    def drop_partitions(self) -> _OpenedTable:
        """Return a copy without the partitions, small enough to send to a worker with each task."""
        return self._replace(source=self.source._replace(partitions=()))


def _open_source(
    path: Path, expected_names: Sequence[str], model: Model | None, enforce_limits: bool
) -> TableSource | pd.DataFrame:
    """Detect the format of `path` from its first bytes, and open it with that format's reader."""
    head = raw_head = PARQUET_MAGIC_BYTES
    if not path.is_dir():
        with open_decompressed(path) as decompressed_file, path.open("rb") as raw_file:
            head, raw_head = decompressed_file.read(_HEAD_BYTES), raw_file.read(_HEAD_BYTES)
    if _JSON_OBJECT.match(head):
        if (frame := parse_sample_table(read_decompressed(path, SIZE_LIMIT_HINT), model)) is None:
            raise InputError("This JSON file holds no table; choose a CSV, Excel or Parquet file.")
        return frame
    if _COMMENTED_JSON.match(head):
        raise InputError("This file is not valid JSON, because it starts with a comment; remove the comment.")
    if head.startswith(PARQUET_MAGIC_BYTES):
        return TableSource(
            *open_parquet_table(
                path if head == raw_head else read_decompressed(path, SIZE_LIMIT_HINT), enforce_limits
            )
        )
    if is_statistical_file(head):
        return open_statistical_file(path, model)
    if head.startswith(WORKBOOK_MAGIC_BYTES):
        return read_workbook(read_decompressed(path, SIZE_LIMIT_HINT), expected_names)
    for pattern, description in _UNSUPPORTED_FORMATS.items():
        if re.match(pattern, head):
            raise InputError(f"This file is {description}, which is not supported; save the table as CSV.")
    file = scan_text_file(path, enforce_limits)
    return open_arff_table(file) if is_arff(file) else open_delimited_table(file, expected_names)


def _open_table(
    path: Path, expected_names: Sequence[str], model: Model | None, enforce_limits: bool
) -> _OpenedTable | pd.DataFrame:
    """Open `path` and assign unique column names. A GAM Changer sample is returned as a data frame."""
    source = _open_source(path, expected_names, model, enforce_limits)
    if isinstance(source, pd.DataFrame):
        return source
    # Without a model, number every duplicate column name, so that a model trained on this table identifies its column
    # unambiguously.
    names = deduplicate_column_names(source.header, expected_names, number_first=model is None)
    keys = set(map(normalize_header, expected_names))
    required_names = [name for name in names if model is None or normalize_header(name) in keys]
    renamed_names = {
        name for name, field in zip(names, source.header, strict=True) if field.strip() not in ("", name)
    }
    if renamed_required_names := [name for name in required_names if name in renamed_names]:
        notice = f"Columns that share a name are identified by their number: {format_list(renamed_required_names)}."
        source = source._replace(notices=[*source.notices, notice])
    return _OpenedTable(source, names, required_names)


def _iterate_batches(
    partition: BatchReader, opened_table: _OpenedTable
) -> Iterator[tuple[pa.Table, list[str]]]:
    """Yield each non-empty batch of `partition`, with notices for the match report."""
    source = opened_table.source
    batches = (
        iterate_data_batches(partition, source.header)
        if source.has_free_layout
        else ((batch, []) for batch in partition() if len(batch))
    )
    for table, notices in batches:
        table = table.rename_columns(opened_table.names)
        if source.has_uncalculated_cells:
            table, formula_notices = clear_uncalculated_cells(table, opened_table.required_names)
            notices = [*notices, *formula_notices]
        yield table, [*source.notices, *notices]


def _convert_to_frame(table: pa.Table, notices: list[str], opened_table: _OpenedTable) -> pd.DataFrame:
    frame = table.to_pandas(
        types_mapper=lambda data_type: None if pa.types.is_dictionary(data_type) else pd.ArrowDtype(data_type)
    )
    if notices:
        frame.attrs[NOTICES_KEY] = list(dict.fromkeys(notices))
    if opened_table.source.separator is not None:
        frame.attrs[FIELD_SEPARATOR_KEY] = opened_table.source.separator
    if indices := opened_table.source.percent_indices:
        frame.attrs[PERCENT_COLUMNS_KEY] = [
            name for index, name in enumerate(opened_table.names) if index in indices
        ]
    if value_labels := opened_table.source.value_labels:
        frame.attrs[VALUE_LABELS] = {
            opened_table.names[index]: labels for index, labels in value_labels.items()
        }
    return frame


def _iterate_frames(partition: BatchReader, opened_table: _OpenedTable) -> Iterator[pd.DataFrame]:
    for table, notices in _iterate_batches(partition, opened_table):
        yield _convert_to_frame(table, notices, opened_table)


def _read_frame(
    path: str | os.PathLike[str], expected_names: Sequence[str], model: Model | None
) -> pd.DataFrame:
    """Read all rows of `path` into one data frame, within the size limits."""
    tables, notices, text_bytes = [], [], 0
    with _ensure_seekable_path(Path(path)) as file:
        opened_table = _open_table(file, expected_names, model, enforce_limits=True)
        if isinstance(opened_table, pd.DataFrame):
            return opened_table
        for partition in opened_table.source.partitions:
            for table, batch_notices in _iterate_batches(partition, opened_table):
                tables.append(table)
                notices += batch_notices
                # Parquet stores a repeated string once, so its decoded size is known only here.
                text_columns = (column for column in table.columns if column.type == pa.string())
                text_bytes += sum(column.nbytes - 4 * len(column) for column in text_columns)
                if text_bytes > MAX_FILE_BYTES:
                    raise InputError(f"{FILE_TOO_LARGE_MESSAGE}; {SIZE_LIMIT_HINT}.")
    if not tables:
        raise InputError(NO_ROWS_MESSAGE)
    try:
        combined_table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            "These Parquet files give one column different types; write the table again."
        ) from error
    column_indices = [
        index
        for index, name in enumerate(opened_table.source.header)
        if name.strip() or not compute_blank_mask(combined_table[index]).all()
    ]
    frame = _convert_to_frame(combined_table.select(column_indices), notices, opened_table)
    pa.default_memory_pool().release_unused()
    return frame

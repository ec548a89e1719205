"""SPSS, Stata and SAS files. User-defined missing values are read as null."""

import pickle
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ebm_engine.errors import InputError
from ebm_engine.file_io import FILE_TOO_LARGE_MESSAGE, MAX_FILE_BYTES, read_decompressed
from ebm_engine.formats.tables.layout.header_detection import NO_ROWS_MESSAGE
from ebm_engine.formats.tables.limits import MAX_ROWS, MAX_VALUES, SIZE_LIMIT_HINT, check_table_size
from ebm_engine.formats.tables.source import TableSource
from ebm_engine.formats.tables.statistical import sas_catalogs
from ebm_engine.formats.tables.statistical.value_labels import ValueLabels, apply_value_labels
from ebm_engine.model import FloatArray, Model


class _Format(NamedTuple):
    product: str
    #: The name of pyreadstat's function.
    reader_name: str
    signature: bytes


_FORMATS = (
    _Format("SPSS", "read_sav", rb"\$FL[23]@\(#\)"),
    # The signature follows 456 characters in lines of 80.
    _Format("SPSS", "read_por", rb"(?s).{456,470}SPSSPORT"),
    _Format("Stata", "read_dta", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    _Format("SAS", "read_sas7bdat", rb"\0{12}\xc2\xea\x81\x60"),
    _Format("SAS", "read_xport", rb"HEADER RECORD\*{7}LIB"),
)
_NUMERIC_TYPES = {
    "int8": pa.int64(),
    "int16": pa.int64(),
    "int32": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
}
_XPORT_RECORD_BYTES = 80
_WORKER_PATH = Path(__file__).with_name("readstat_worker.py")
_WORKER_TIMEOUT_SECONDS = 900


def _find_format(data: bytes) -> _Format | None:
    return next((file_format for file_format in _FORMATS if re.match(file_format.signature, data)), None)


def is_statistical_file(head: bytes) -> bool:
    is_catalog = head.startswith(sas_catalogs.CATALOG_MAGIC_BYTES)
    return is_catalog or sas_catalogs.is_sas_bundle(head) or _find_format(head) is not None


def _run_worker(description: str, function_name: str, *arguments: object) -> dict[str, Any]:
    """Call a function of `readstat_worker` in a subprocess. `description` names the file in errors."""
    try:
        # -P keeps this directory off sys.path, so that its modules cannot shadow others.
        process = subprocess.run(
            [sys.executable, "-P", _WORKER_PATH],
            input=pickle.dumps((function_name, arguments)),
            capture_output=True,
            check=True,
            timeout=_WORKER_TIMEOUT_SECONDS,
        )
        result = pickle.loads(process.stdout)
    except subprocess.CalledProcessError as error:
        result = f"the parser exited with status {error.returncode}"
    except subprocess.TimeoutExpired:
        result = "the parser timed out"
    if isinstance(result, str):
        raise InputError(
            f"This {description} cannot be read ({result}); copy it again, or save the table as CSV."
        )
    return result


def _build_column(values: FloatArray | list[str | None], storage_type: str) -> pa.Array:
    if isinstance(values, list):
        return pa.array(values, pa.string())
    return pa.array(values, from_pandas=True).cast(_NUMERIC_TYPES[storage_type])


def _read_table(data: bytes, file_format: _Format) -> tuple[pa.Table, dict[str, Any]]:
    """Parse the file contents `data` in a subprocess, and return `(table, metadata)`.

    Value labels are not applied yet, and numeric columns keep their stored precision.
    """
    limits = MAX_ROWS, MAX_VALUES, MAX_FILE_BYTES
    result = _run_worker(f"{file_format.product} file", "read_table", data, file_format.reader_name, *limits)
    check_table_size(result["row_count"], len(result["types"]))
    if result["text_bytes"] > MAX_FILE_BYTES:
        raise InputError(f"{FILE_TOO_LARGE_MESSAGE}; {SIZE_LIMIT_HINT}.")
    if not result["row_count"]:
        raise InputError(NO_ROWS_MESSAGE)
    columns = {
        name: _build_column(values, result["types"][name]) for name, values in result.pop("columns").items()
    }
    return pa.table(columns), result


def _normalize_format_name(name: str) -> str:
    """Convert the SAS format `name` to upper case and remove its width, so that "SEXF8." becomes "SEXF".

    Trailing digits are always a width, because SAS does not allow a format name to end in a digit.
    """
    return name.upper().rstrip("0123456789.")


def _read_catalog_labels(catalog: bytes, formats: dict[str, str]) -> dict[str, ValueLabels]:
    """Return the value labels by column. `formats` maps each column to its SAS format."""
    labels_by_format = _run_worker("SAS catalog", "read_catalog", catalog)
    label_sets = {_normalize_format_name(name): labels for name, labels in labels_by_format.items()}
    names = {column: _normalize_format_name(name) for column, name in formats.items()}
    return {column: label_sets[name] for column, name in names.items() if name in label_sets}


def _check_transport_file(data: bytes) -> None:
    """Reject the transport files that pyreadstat would misread without an error."""
    if len(data) % _XPORT_RECORD_BYTES:
        raise InputError("This SAS transport file is truncated; copy it again.")
    if data.count(b"HEADER RECORD*******MEMB") > 1:
        raise InputError("This SAS transport file holds several tables; export the one that you need.")


def open_statistical_file(path: Path, model: Model | None) -> TableSource:
    """Read the whole SPSS, Stata or SAS file at `path` into memory.

    A column with value labels is read as either codes or labels, whichever match the categories of `model`.
    """
    data, catalog = read_decompressed(path, SIZE_LIMIT_HINT), None
    if sas_catalogs.is_sas_bundle(data):
        data, catalog = sas_catalogs.read_sas_bundle(data)
    if (file_format := _find_format(data)) is None:
        raise InputError(sas_catalogs.CATALOG_WITHOUT_TABLE)
    if file_format.reader_name == "read_xport":
        _check_transport_file(data)
    table, metadata = _read_table(data, file_format)
    value_labels = metadata["value_labels"]
    if file_format.product == "SAS" and (catalog := catalog or sas_catalogs.read_adjacent_catalog(path)):
        value_labels = _read_catalog_labels(catalog, metadata["formats"])
    table, notices, applied_labels = apply_value_labels(table, value_labels, model)
    return TableSource(
        table.column_names, [partial(iter, [table])], notices=notices, value_labels=applied_labels
    )

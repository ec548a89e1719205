"""A script that runs pyreadstat in its own process, because a damaged file can crash the C parser.

It reads a pickled request from standard input and writes a pickled result to standard output. It imports
nothing of the engine, so that it starts quickly.
"""

import io
import pickle
import sys
from typing import Any

import numpy as np
import pyreadstat

_MAX_ERROR_CHARACTERS = 200


def _convert_values(values: list[Any], storage_type: str) -> np.ndarray | list[str | None]:
    """Return numbers as float64 with NaN for missing, and strings, dates and times as text."""
    first_value = next((value for value in values if value is not None), 0)
    if storage_type != "string" and isinstance(first_value, int | float):
        return np.array(values, dtype=np.float64)
    return [None if value in (None, "") else str(value) for value in values]


def read_table(
    data: bytes, reader_name: str, max_rows: int, max_cells: int, max_text_bytes: int
) -> dict[str, Any]:
    """Parse the file contents `data` with the pyreadstat function `reader_name`, and return columns and metadata.

    If the table exceeds `max_rows`, `max_cells` or `max_text_bytes`, the result's "columns" is empty. The caller
    detects that case from "row_count" and "text_bytes".
    """
    read_file = getattr(pyreadstat, reader_name)
    _, metadata = read_file(io.BytesIO(data), output_format="dict", metadataonly=True)
    types, widths = metadata.readstat_variable_types, metadata.variable_storage_width
    text_width = sum(widths[name] for name, storage_type in types.items() if storage_type == "string")
    row_limit = min(max_rows, max_cells // max(len(types), 1), max_text_bytes // max(text_width, 1))
    row_count, columns = metadata.number_rows or 0, {}
    if row_count <= row_limit:
        # Some formats do not state their row count. One row over the limit is enough to reject them.
        columns, metadata = read_file(io.BytesIO(data), output_format="dict", row_limit=row_limit + 1)
        row_count = len(next(iter(columns.values()), ()))
    if not all(isinstance(name, str) for name in columns):
        raise ValueError("a column has no name")
    names = list(columns) if row_count <= row_limit else []
    return {
        "row_count": row_count,
        "text_bytes": row_count * text_width,
        "types": types,
        "columns": {name: _convert_values(columns.pop(name), types[name]) for name in names},
        "value_labels": metadata.variable_value_labels,
        "formats": metadata.variable_to_label,
    }


def read_catalog(data: bytes) -> dict[str, Any]:
    """Return the value labels of a SAS catalog by format name."""
    return pyreadstat.read_sas7bcat(io.BytesIO(data), output_format="dict")[1].value_labels


def main() -> None:
    function_name, arguments = pickle.load(sys.stdin.buffer)
    try:
        result = read_catalog(*arguments) if function_name == "read_catalog" else read_table(*arguments)
    except Exception as error:
        # The parent reports any failure as an unreadable file. A string result is the cause.
        pickle.dump(str(error)[:_MAX_ERROR_CHARACTERS], sys.stdout.buffer)
    else:
        pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    main()

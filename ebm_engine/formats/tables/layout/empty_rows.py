"""Preservation of the empty rows of a one-column table, where an empty row is a record with a missing value."""

import numpy as np
import pyarrow as pa

from ebm_engine.model import IndexArray


class EmptyRowBuffer:
    """A buffer of the empty rows that are removed before footer detection and reinserted afterwards."""

    def __init__(self) -> None:
        #: For each empty row, the number of non-empty rows before it.
        self._indices: IndexArray = np.empty(0, dtype=np.intp)
        #: Whether each empty row was written as "", which is a record even at the end of the table.
        self._is_quoted = np.empty(0, dtype=bool)
        self._row_offset = 0

    def add_rows(self, indices: IndexArray, values: pa.ChunkedArray) -> None:
        """Record the empty rows whose fields are `values`.

        `indices[i]` is the number of non-empty rows in the table that precede the empty row `values[i]`.
        """
        self._indices = np.append(self._indices, indices)
        self._is_quoted = np.append(self._is_quoted, values.to_numpy() == "")

    def restore_rows(self, table: pa.Table, is_last: bool = False) -> pa.Table:
        """Return `table`, the next batch of non-empty rows, with the recorded empty rows reinserted as null rows.

        `is_last` marks the final batch. Empty rows after the final batch are reinserted only up to the last one that
        was written as "" in the file.
        """
        end = self._row_offset + len(table)
        count = int(np.searchsorted(self._indices, end))
        if is_last and len(quoted := np.flatnonzero(self._is_quoted & (self._indices == end))):
            count = int(quoted[-1]) + 1
        if count:
            source_indices = np.insert(np.arange(len(table)), self._indices[:count] - self._row_offset, -1)
            table = table.take(pa.array(source_indices, mask=source_indices < 0))
        self._indices, self._is_quoted, self._row_offset = self._indices[count:], self._is_quoted[count:], end
        return table

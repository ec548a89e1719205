"""Removal of the non-data rows below a header: empty rows, repeated headers and a footer."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebm_engine.errors import InputError
from ebm_engine.formats.tables.layout.empty_rows import EmptyRowBuffer
from ebm_engine.formats.tables.layout.footer_rows import MAX_FOOTER_ROWS, find_footer
from ebm_engine.formats.tables.source import BatchReader
from ebm_engine.model import BoolArray
from ebm_engine.model.columns import format_label
from ebm_engine.model.text_values.normalization import casefold_text

#: The number of trailing rows used for footer detection: the footer and the data rows to compare it with. It is
#: fixed, so that the batch size has no effect.
_TAIL_ROWS = 2 * MAX_FOOTER_ROWS


class FieldCountError(InputError):
    """A line near the end of a file has the wrong number of fields, which is valid only in a footer."""

    def __init__(self, message: str, tail: pa.Table) -> None:
        super().__init__(message)
        #: The invalid line and all following lines, padded to the table's column count.
        self.tail = tail


def compute_blank_mask(column: pa.ChunkedArray) -> BoolArray:
    """Return a mask of the values in `column` that are null, empty or whitespace."""
    if column.type != pa.string():
        return column.is_null().to_numpy()
    return pc.or_(pc.utf8_is_space(column), pc.equal(column, "")).fill_null(True).to_numpy()


def _convert_to_text_rows(table: pa.Table) -> list[tuple[str, ...]]:
    columns = (
        ["" if value is None else format_label(value) for value in column.to_pylist()]
        for column in table.columns
    )
    return list(zip(*columns, strict=True))


def _find_repeated_headers(table: pa.Table, header: Sequence[str]) -> BoolArray:
    """Return a mask of the rows that equal `header`, as in concatenated files and paginated reports."""
    is_header = np.zeros(len(table), dtype=bool)
    named_indices = [index for index, name in enumerate(header) if name.strip()]
    if len(named_indices) > 1 and (column := table.column(named_indices[-1])).type == pa.string():
        indices = np.flatnonzero(pc.ends_with(column, header[named_indices[-1]]).fill_null(False).to_numpy())
        for index in named_indices:
            if len(indices):
                values = table.column(index).take(indices).to_pylist()
                indices = indices[
                    [casefold_text(str(value)) == casefold_text(header[index]) for value in values]
                ]
        is_header[indices] = True
    return is_header


class _RowFilter:
    """One pass over a table's batches that removes empty rows and repeated headers, and records their indices."""

    def __init__(self, read_batches: BatchReader, header: Sequence[str]) -> None:
        self._batch_reader, self._header = read_batches, header
        self.row_count = self.repeated_header_count = 0
        self.first_empty_row_index: int | None = None
        #: Filled only for a table with one column.
        self.empty_rows = EmptyRowBuffer()
        #: The indices, in the filtered table, of the most recent rows that follow an empty row.
        self.indices_after_empty_row = deque[int](maxlen=_TAIL_ROWS)
        #: The index of the first line with a wrong field count, and the error to raise unless it is a footer.
        self.deferred_error: tuple[int, InputError] | None = None

    def _iterate_batches(self) -> Iterator[pa.Table]:
        try:
            yield from self._batch_reader()
        except FieldCountError as error:
            self.deferred_error = self.row_count, InputError(str(error))
            yield error.tail

    def __iter__(self) -> Iterator[pa.Table]:
        for table in self._iterate_batches():
            is_empty = np.ones(len(table), dtype=bool)
            for column in table.columns:
                if is_empty.any():
                    is_empty &= compute_blank_mask(column)
            is_header = _find_repeated_headers(table, self._header)
            self.repeated_header_count += int(is_header.sum())
            if not (is_data := ~(is_empty | is_header)).all():
                next_row_indices = self.row_count + is_data.cumsum()[is_empty]
                empty_row_indices = np.unique(next_row_indices).tolist()
                if table.num_columns == 1:
                    self.empty_rows.add_rows(next_row_indices, table.column(0).filter(pa.array(is_empty)))
                elif empty_row_indices and self.first_empty_row_index is None:
                    self.first_empty_row_index = empty_row_indices[0]
                self.indices_after_empty_row.extend(empty_row_indices)
                table = table.filter(pa.array(is_data))
            self.row_count += len(table)
            if len(table):
                yield table


def _iterate_prefix_batches(
    read_batches: BatchReader, header: Sequence[str], row_count: int
) -> Iterator[pa.Table]:
    for table in _RowFilter(read_batches, header):
        yield table.slice(0, row_count)
        if (row_count := row_count - len(table)) <= 0:
            return


def iterate_data_batches(
    read_batches: BatchReader, header: Sequence[str]
) -> Iterator[tuple[pa.Table, list[str]]]:
    """Yield `(batch, notices)` from `read_batches`, without empty rows, repetitions of `header` and the footer.

    Only the last batch has notices, which describe the skipped rows.
    """
    row_filter, pending = _RowFilter(read_batches, header), None
    for table in row_filter:
        if pending is not None:
            split_index = max(0, len(pending) - max(0, _TAIL_ROWS - len(table)))
            if split_index:
                yield row_filter.empty_rows.restore_rows(pending.slice(0, split_index)), []
            if split_index < len(pending):
                table = pa.concat_tables([pending.slice(split_index), table])
        pending = table
    if pending is None:
        return
    tail = _convert_to_text_rows(pending.slice(max(0, len(pending) - _TAIL_ROWS)))
    footer_count, notices = find_footer(
        tail,
        row_filter.row_count - len(tail),
        row_filter.indices_after_empty_row,
        partial(_iterate_prefix_batches, read_batches, header),
    )
    data_row_count = row_filter.row_count - footer_count
    if row_filter.deferred_error and row_filter.deferred_error[0] < data_row_count:
        raise row_filter.deferred_error[1]
    # An empty row between data rows may be a record, and skipping it shifts the later row numbers.
    if row_filter.first_empty_row_index is not None and row_filter.first_empty_row_index < data_row_count:
        notices.append(
            f"Rows with no value at all are skipped; the first is row {row_filter.first_empty_row_index + 1:,}."
        )
    if row_filter.repeated_header_count:
        notices.append(f"Rows that repeat the header are skipped: {row_filter.repeated_header_count:,}.")
    yield (
        row_filter.empty_rows.restore_rows(pending.slice(0, len(pending) - footer_count), is_last=True),
        notices,
    )

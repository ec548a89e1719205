"""The interface that the reader of each file format returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

#: Reads a file's rows from the start, in batches. It can be called repeatedly, also in another process.
type BatchReader = Callable[[], Iterable[pa.Table]]


class TableSource(NamedTuple):
    """An opened table file of any format."""

    header: list[str]
    partitions: Sequence[BatchReader]
    #: True for a sheet or text file, where empty rows and footers are skipped. With a schema, every row is data.
    has_free_layout: bool = False
    notices: Sequence[str] = ()
    #: The field separator; "" for a workbook or a single column, and None for a format with a schema.
    separator: str | None = None
    has_uncalculated_cells: bool = False
    #: The indices of the workbook columns that store 0.05 and display 5%.
    percent_indices: Sequence[int] = ()
    #: Maps the index of each column whose numeric codes were replaced by labels to its `{code: label}` mapping.
    value_labels: Mapping[int, Mapping[float, str]] = {}

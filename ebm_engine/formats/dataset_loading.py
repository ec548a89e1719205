"""Reading of a table file or data frame into a `Dataset`, under explicit options."""

import os

import pandas as pd
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding_inference import propose_binding
from ebm_engine.evaluation.datasets.dataset import Dataset, bind
from ebm_engine.evaluation.datasets.dataset_options import (
    DatasetOptions,
    apply_dataset_options,
    reject_ambiguous_numbers,
)
from ebm_engine.formats.tables.layout.header_detection import NO_ROWS_MESSAGE
from ebm_engine.formats.tables.reader import read_table_for
from ebm_engine.formatting import format_list
from ebm_engine.model import Model
from ebm_engine.parsing.notation import apply_decimal_separator

type TableInput = pd.DataFrame | str | os.PathLike[str]


def read_frame(model: Model, table: TableInput, options: DatasetOptions) -> pd.DataFrame:
    """Return the rows of `table`, a path or a data frame, with text column names and the chosen decimal separator."""
    if isinstance(table, str | os.PathLike):
        frame = read_table_for(model, table, options.column_names)
    elif isinstance(table, pd.DataFrame):
        frame = table.rename(columns=str).reset_index(drop=True)
        if frame.columns.has_duplicates:
            names = format_list(frame.columns[frame.columns.duplicated()].unique())
            raise InputError(f"The table has several columns named {names}.")
        if not len(frame):
            raise InputError(NO_ROWS_MESSAGE)
    else:
        raise InputError(f"A table must be a path or a pandas DataFrame, got {type(table).__name__}.")
    return apply_decimal_separator(frame, options.decimal_separator)


def build_dataset(
    model: Model,
    frame: pd.DataFrame,
    options: DatasetOptions,
    table_hash: str = "",
    table_name: str = "",
    used_for_fitting: bool | None = None,
) -> Dataset:
    """Bind `frame`, a result of `read_frame`, to `model` under `options`. Raise InputError for ambiguous numbers."""
    binding = apply_dataset_options(
        model, frame, propose_binding(model, frame, table_hash, table_name), options
    )
    dataset = bind(model, frame, replace(binding, used_for_fitting=used_for_fitting))
    reject_ambiguous_numbers(dataset.report, options)
    return dataset

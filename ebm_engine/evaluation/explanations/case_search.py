"""The identifiers of a dataset's rows, and the search for a row by its identifier."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.model import FloatArray, IndexArray
from ebm_engine.model.columns import format_label


class SearchIndex(NamedTuple):
    """The lower-case identifier of each row. A missing identifier is an empty string."""

    identifiers: pd.Series
    #: `identifiers` without leading zeros, which spreadsheets drop.
    unpadded_identifiers: pd.Series
    #: Whether the dataset has no identifier column, so that `identifiers` holds the 1-based row numbers.
    has_row_numbers: bool


def format_case_identifier(dataset: Dataset, row_index: int) -> str:
    """Format the identifier of one row. Without one, format the 1-based row number."""
    if dataset.binding.identifier is None:
        return f"{row_index + 1:,}"
    value = dataset.frame[dataset.binding.identifier].iat[row_index]
    return ("" if pd.isna(value) else format_label(value).strip()) or f"(row {row_index + 1:,})"


def build_search_index(dataset: Dataset) -> SearchIndex:
    column_name = dataset.binding.identifier
    values = pd.Series(np.arange(1, len(dataset) + 1)) if column_name is None else dataset.frame[column_name]
    if pd.api.types.is_integer_dtype(values):
        values = values.astype("int64[pyarrow]")
    texts = values.astype("string[pyarrow]").fillna("").str.strip().str.lower()
    if pd.api.types.is_float_dtype(values):
        texts = texts.str.removesuffix(".0")
    return SearchIndex(texts, texts.str.lstrip("0"), column_name is None)


def rank_identifiers(index: SearchIndex) -> FloatArray:
    """Return the sort rank of each identifier, or NaN if it is missing. Integers are ranked by value.

    Parsing the column as categories would take seconds, because all its values are distinct.
    """
    texts = index.identifiers.mask(index.identifiers == "")
    if texts.str.isdecimal().all():
        texts = texts.str.pad(int(index.identifiers.str.len().max()), fillchar="0")
    return texts.rank(method="min").to_numpy(dtype=float, na_value=np.nan)


def search_rows(index: SearchIndex, query: str, row_indices: IndexArray) -> IndexArray:
    """Return those of `row_indices` whose identifier matches `query`, ignoring letter case.

    Equal identifiers come first, then those that differ only in leading zeros, then those that contain `query`.
    Each group retains the order of `row_indices`.
    """
    query = query.strip().lower()
    if index.has_row_numbers:
        query = query.replace(",", "")
    is_equal = (index.identifiers == query).to_numpy(dtype=bool)
    is_equivalent = (index.unpadded_identifiers == query.lstrip("0")) & (index.identifiers != "")
    has_query = index.identifiers.str.contains(query, regex=False).to_numpy(dtype=bool)
    ranks = np.select([is_equal, is_equivalent.to_numpy(dtype=bool), has_query], [1, 2, 3])[row_indices]
    return np.concatenate([row_indices[ranks == rank] for rank in (1, 2, 3)])

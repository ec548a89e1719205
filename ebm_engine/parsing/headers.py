"""Matching of column names that differ in case, spacing or punctuation."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model.text_values.normalization import build_matcher, casefold_text, normalize_text

TARGET_NAMES = {"target", "outcome", "label", "labels", "class", "y", "response"}
IDENTIFIER_PATTERN = re.compile(r"(^|[\W_])(id|index|key|row|unnamed|column)($|[\W_])")


def normalize_header(name: str) -> str:
    return re.sub(r"[\s_.]+", "", casefold_text(name))


def build_header_matcher(headers: Iterable[str]) -> Callable[[str], str | None]:
    """Build a function that maps a name to the only one of `headers` that matches it, or to None."""
    return build_matcher(headers, str, normalize_text, casefold_text, normalize_header)


def find_columns(frame: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """Return the column of `frame` that matches each of `names`. Raise InputError if one has no match."""
    match = build_header_matcher(frame.columns)
    matches = [(name, match(name)) for name in names]
    if missing_names := [name for name, column in matches if column is None]:
        raise InputError(
            f"The table has no column {format_list(missing_names)}; it has {format_list(frame.columns, 30)}."
        )
    return [column for _, column in matches if column is not None]

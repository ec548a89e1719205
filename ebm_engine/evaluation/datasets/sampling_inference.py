"""Inference of a table's weight, exposure, group, date and identifier columns from their names and values."""

import re

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.model import FloatArray, Model, NumberColumn
from ebm_engine.parsing.columns import read_column
from ebm_engine.parsing.dates import is_date_column
from ebm_engine.parsing.headers import IDENTIFIER_PATTERN, build_header_matcher
from ebm_engine.parsing.notation import Notation

_SAMPLE_ROWS = 1000
_MIN_VALID_FRACTION = 0.9
_WORD_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z])(?=[A-Z])")
_CASE_IDENTIFIER_PATTERN = re.compile(r"(^|[\W_])(id|identifier|mrn|uuid)($|[\W_])")
_BIRTH_DATE_PATTERN = re.compile(r"birth|born|dob|death")
_NAME_PATTERNS = {
    "weight": re.compile(r"weight|wgt|(^|[\W_])(w|wt|ipw)($|[\W_])"),
    "exposure": re.compile(r"expo|years|months|days|duration|time|at.?risk|follow.?up"),
    "offset": re.compile(r"offset|init.?score|margin|(^|[\W_])(log|ln)"),
}


def _split_header_words(name: str) -> str:
    """Return `name` in lower case, with a space between its camel-case words."""
    return _WORD_BOUNDARY_PATTERN.sub(" ", name).casefold()


def is_named_like(column: str, role: str) -> bool:
    """Return whether the name `column` is typical of `role`, which is "weight", "exposure" or "offset"."""
    return _NAME_PATTERNS[role].search(_split_header_words(column)) is not None


def bind_recorded_columns(model: Model, frame: pd.DataFrame, binding: Binding) -> Binding:
    """Return a copy of `binding` with the weight, exposure and group columns whose names `model` records.

    A role that is already bound or declined is not changed.
    """
    match_header = build_header_matcher(frame.columns)
    if model.weight_name and is_question_open(binding, "weight"):
        binding = replace(binding, weight=match_header(model.weight_name))
    if model.exposure_name and is_question_open(binding, "exposure"):
        binding = replace(binding, exposure=match_header(model.exposure_name))
    if model.group_name and binding.group is None:
        binding = replace(binding, group=match_header(model.group_name))
    return binding


def is_offset_bound(binding: Binding) -> bool:
    """Return whether `binding` names an exposure or an offset column."""
    return binding.exposure is not None or binding.offset is not None


def is_question_open(binding: Binding, role: str) -> bool:
    """Return whether `binding` neither names nor declines a column for `role`: "weight", "exposure" or "offset"."""
    if role == "weight":
        return binding.weight is None and "weight" not in binding.declined_questions
    return not is_offset_bound(binding) and "offset" not in binding.declined_questions


def propose_descriptive_columns(frame: pd.DataFrame, binding: Binding) -> Binding:
    """Return a copy of `binding` with the date and identifier columns of `frame`.

    The date is the only unbound column of dates, other than dates of birth and death. The identifier is the first
    column that is named like one and is not a feature.
    """
    sample, bound_columns = frame.iloc[:_SAMPLE_ROWS], set(binding.bound_columns)
    dates = [
        name
        for name in frame.columns
        if name not in bound_columns
        and not pd.api.types.is_numeric_dtype(sample[name])
        and not _BIRTH_DATE_PATTERN.search(name.casefold())
        and is_date_column(sample[name])
    ]
    identifiers = (
        name
        for name in frame.columns
        if (name not in bound_columns or name == binding.group)
        and _CASE_IDENTIFIER_PATTERN.search(_split_header_words(name))
        and sample[name].nunique() > min(len(sample) / 2, 50)
    )
    return replace(binding, date=dates[0] if len(dates) == 1 else None, identifier=next(identifiers, None))


def read_spare_numbers(frame: pd.DataFrame, binding: Binding, notation: Notation) -> dict[str, FloatArray]:
    """Parse the numeric columns of `frame` that `binding` does not use and that are not named like identifiers.

    A column in which more than 10% of the values are not finite numbers is omitted.
    """
    bound_columns, columns = set(binding.bound_columns), {}
    for name in frame.columns:
        if name in bound_columns or IDENTIFIER_PATTERN.search(_split_header_words(name)):
            continue
        column = read_column(frame[name], notation.decimal_separator)
        if isinstance(column, NumberColumn) and _is_mostly_true(np.isfinite(column.values)):
            columns[name] = column.values
    return columns


def is_mostly_positive(values: FloatArray) -> bool:
    """Return whether `values` can be weights or exposures: at least 90% of them are above 0."""
    return _is_mostly_true(values > 0)


def _is_mostly_true(mask: np.ndarray) -> bool:
    return bool(np.count_nonzero(mask) >= max(_MIN_VALID_FRACTION * len(mask), 1))

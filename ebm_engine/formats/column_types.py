"""Inference of each column's type, and of whether to exclude it from training."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ebm_engine.model import Column, FloatArray, LabelColumn, NumberColumn
from ebm_engine.model.columns import convert_to_labels, format_label
from ebm_engine.model.text_values.normalization import DecimalSeparator, casefold_text
from ebm_engine.parsing.columns import read_column, read_numbers
from ebm_engine.parsing.dates import is_date_column
from ebm_engine.parsing.headers import TARGET_NAMES
from ebm_engine.parsing.identifiers import IdentifierKind, classify_labels, classify_numbers
from ebm_engine.parsing.identifiers.date_text import MONTH_YEAR_PATTERN
from ebm_engine.parsing.identifiers.headers import classify_header
from ebm_engine.parsing.identifiers.numeric_values import MIN_UNIQUE_VALUES
from ebm_engine.parsing.notation import (
    apply_decimal_separator,
    find_ambiguous_columns,
    infer_decimal_separator,
)
from ebm_engine.parsing.units import has_quantities

type ColumnKind = Literal["continuous", "nominal"]

_SAMPLE_ROWS, _MAX_EXAMPLES = 20_000, 3
#: The minimum count of distinct numbers in a numeric column with tokens such as "<0.1", and the maximum count of
#: distinct tokens.
_MIN_NUMERIC_LABELS, _MAX_TOKENS = 10, 8
_MAX_COMPARED_COLUMNS = 50
_INTERNATIONAL_PHONE = re.compile(r"\+\d{7,15}")


class ColumnProposal(NamedTuple):
    """The inferred type of one column, and whether to exclude it from training.

    Attributes
    ----------
    name : str
        The column name.
    kind : {"continuous", "nominal"}
        The inferred feature type.
    left_out_because : str
        The reason to exclude the column, or "" if it should be used.
    """

    name: str
    kind: ColumnKind
    #: The reason to exclude the column, or "" if it should be used.
    left_out_because: str
    is_date: bool
    #: The next three fields are computed from up to 20,000 evenly spaced rows.
    n_distinct: int
    missing_fraction: float
    examples: tuple[str, ...]
    #: The type of identifier, if the column's values must not be stored in a model.
    identifier_kind: IdentifierKind | None = None
    #: Whether `kind` is nominal only because the numbers have leading zeros.
    is_zero_padded: bool = False


def _sample_rows[Rows: (pd.Series, pd.DataFrame)](rows: Rows) -> Rows:
    return rows.iloc[:: len(rows) // _SAMPLE_ROWS + 1]


def _is_measurement_with_tokens(column: LabelColumn, decimal_separator: DecimalSeparator) -> bool:
    """Return whether `column` is a numeric measurement with a few non-numeric tokens, such as "<0.1".

    Only distinct labels are counted, so the number of rows that have a token does not matter.
    """
    if len(column.labels) <= _MIN_NUMERIC_LABELS:
        return False
    numbers = read_numbers(pd.Series(column.labels), decimal_separator)
    number_count = int(np.count_nonzero(~np.isnan(numbers.values)))
    token_count = len(numbers.unreadable_texts)
    return 0 < token_count <= _MAX_TOKENS and number_count >= max(_MIN_NUMERIC_LABELS, 5 * token_count)


def _parse_column(values: pd.Series, decimal_separator: DecimalSeparator) -> Column:
    column = read_column(values, decimal_separator)
    if isinstance(column, NumberColumn) or isinstance(values.dtype, pd.CategoricalDtype):
        return column
    return (
        read_numbers(values, decimal_separator)
        if _is_measurement_with_tokens(column, decimal_separator)
        else column
    )


def _is_repeated_serial_number(numbers: FloatArray, sample: pd.DataFrame) -> bool:
    """Return whether `numbers` are serial ids of entities, such as patients, that have several rows each.

    `numbers` has one value per row of `sample`. The ids must count up from 0, 1 or a round number. In addition,
    either the rows of each id are contiguous, or the id determines the value of another column. A column that merely
    bins `numbers` into ranges is no evidence, because its value seldom changes from one id to the next.
    """
    unique_values, first_rows, groups = np.unique(numbers, return_index=True, return_inverse=True)
    unique_count = len(unique_values)
    if (
        not MIN_UNIQUE_VALUES <= unique_count <= len(numbers) / 1.2
        or len(numbers) > 50 * unique_count
        or not np.isfinite(unique_values).all()
        or (unique_values % 1).any()
        or unique_values[0] % 100 > 1
        or unique_count < 0.8 * np.ptp(unique_values)
    ):
        return False
    # A table that is sorted by a percentage or by age also has contiguous groups, but fewer of them.
    if unique_count > 120 and np.count_nonzero(np.diff(numbers)) < unique_count:
        return True
    for _, other_column in sample.iloc[:, :_MAX_COMPARED_COLUMNS].items():
        codes = pd.factorize(other_column)[0]
        group_codes = codes[first_rows]
        is_relabeling = len(np.unique(group_codes)) == unique_count and isinstance(
            read_column(other_column, "."), NumberColumn
        )
        changes_often = np.count_nonzero(np.diff(group_codes)) > unique_count / 3
        if changes_often and not is_relabeling and np.array_equal(group_codes[groups], codes):
            return True
    return False


def _classify_labels(name: str, column: LabelColumn) -> IdentifierKind | None:
    counts = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)[1:]
    present = np.flatnonzero(counts)
    return classify_labels(name, [column.labels[code] for code in present], counts[present].astype(float))


def _propose_column(
    values: pd.Series, decimal_separator: DecimalSeparator, sample: pd.DataFrame
) -> ColumnProposal:
    """Infer the type of the column `values`, and any reason to exclude it from training.

    `sample` holds the sampled rows of the whole table. Its other columns are used to detect repeated record
    identifiers, but only if `values` has the same row count as `sample`.
    """
    name, column = str(values.name), _parse_column(values, decimal_separator)
    texts = [format_label(value) for value in values.dropna().iloc[:200].unique()]
    is_present = ~np.isnan(column.values) if isinstance(column, NumberColumn) else column.codes >= 0
    present_values = (column.values if isinstance(column, NumberColumn) else column.codes)[is_present].astype(
        np.float64
    )
    unique_values, is_zero_padded = np.unique(present_values), False
    is_numeric = isinstance(column, NumberColumn)
    if isinstance(column, LabelColumn):
        # Training rejects a continuous column with units, and names the value to correct.
        is_numeric = not isinstance(values.dtype, pd.CategoricalDtype) and has_quantities(column)
        identifier_kind = (
            None if is_numeric and not classify_header(name).kind else _classify_labels(name, column)
        )
    else:
        is_zero_padded = (
            any(text[:1] == "0" and text[1:].isdecimal() for text in texts) and not (present_values % 1).any()
        )
        is_ascending = bool((np.diff(present_values) > 0).all())
        identifier_kind = classify_numbers(
            name, unique_values, len(unique_values), len(present_values), is_ascending
        )
        # These formats of identifiers and dates also parse as numbers: 00123, +4930123456, 03.2020.
        if texts and all(map(_INTERNATIONAL_PHONE.fullmatch, texts)):
            identifier_kind = "phone numbers"
        elif len(texts) > 1 and all(map(MONTH_YEAR_PATTERN.fullmatch, texts)):
            identifier_kind = "dates"
        elif is_zero_padded and not identifier_kind:
            identifier_kind = _classify_labels(name, convert_to_labels(values))
        is_comparable = len(values) == len(sample) and not classify_header(name).is_measurement
        if (
            not identifier_kind
            and is_comparable
            and _is_repeated_serial_number(present_values, sample[is_present])
        ):
            identifier_kind = "record identifiers"
    reasons = {
        "it is empty": not len(present_values),
        "every row has the same value": len(unique_values) == 1 and len(present_values) == len(values),
        f"it holds {identifier_kind}": identifier_kind,
    }
    return ColumnProposal(
        name,
        "continuous" if is_numeric and not is_zero_padded else "nominal",
        next((reason for reason, applies in reasons.items() if applies), ""),
        identifier_kind == "dates" and (isinstance(column, NumberColumn) or is_date_column(values)),
        len(unique_values),
        1 - len(present_values) / len(values),
        tuple(text[:40] for text in texts[:_MAX_EXAMPLES]),
        identifier_kind,
        is_zero_padded,
    )


def propose_columns(frame: pd.DataFrame) -> list[ColumnProposal]:
    """Infer the type of each column, and whether to exclude it from training.

    Parameters
    ----------
    frame : pandas.DataFrame
        A table, as `read_table` returns it.

    Returns
    -------
    list of ColumnProposal
        One per column, in order. Each has the column's `name`, its `kind` ("continuous" or "nominal") and
        `left_out_because`, which is the reason to exclude it or "".
    """
    # Until the user chooses a separator, ambiguous values would be unreadable and their column would seem empty.
    if find_ambiguous_columns(frame):
        frame = apply_decimal_separator(frame, ".")
    sample, decimal_separator = _sample_rows(frame), infer_decimal_separator(frame)
    proposals = []
    for name, values in sample.items():
        proposal = _propose_column(values, decimal_separator, sample)
        # The sample can miss all values of a sparse column, or the rare value of a flag.
        if len(sample) < len(frame) and (proposal.n_distinct <= 1 or proposal.missing_fraction > 0.9):
            proposal = _propose_column(frame[name], decimal_separator, sample)
        proposals.append(proposal)
    return proposals


def propose_target(columns: list[ColumnProposal]) -> str:
    """Return the last usable column with a conventional target name, or else the last usable column."""
    best_column = max(
        reversed(columns),
        key=lambda column: (not column.left_out_because, casefold_text(column.name) in TARGET_NAMES),
    )
    return best_column.name

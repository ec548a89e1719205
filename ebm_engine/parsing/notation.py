"""The number formats of a whole table, and the user's choice where its values are ambiguous."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal, NamedTuple, cast

import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.model.text_values.normalization import DecimalSeparator, normalize_number
from ebm_engine.model.text_values.number_evidence import NumberEvidence, collect_evidence
from ebm_engine.model.text_values.number_formats import (
    NumberFormat,
    SeparatorSource,
    TrainingRange,
    resolve_format,
)

#: The key in a frame's `attrs` for its file's field separator; "" for a workbook or a single column.
FIELD_SEPARATOR_KEY = "separator"
#: The key in a frame's `attrs` for the workbook columns that store 0.05 and display 5%.
PERCENT_COLUMNS_KEY = "percent_columns"
#: The key in a frame's `attrs` for the decimal separator that the user chose.
DECIMAL_SEPARATOR_KEY = "decimal_separator"
_SOURCE_DESCRIPTIONS: dict[SeparatorSource | None, str] = {
    "user": "as chosen",
    "model": "because only that reading fits the model's training values",
    "digits": "because only that reading fits the column's other cells",
}
#: Columns are parsed in parallel, because Arrow releases the GIL.
PARSER_THREAD_COUNT = 4


class AmbiguousNumberError(InputError):
    """A column has values such as 2.174, and no evidence determines its decimal separator."""


class Notation(NamedTuple):
    """The number formats of a table, inferred from all its rows."""

    #: The number format evidence, keyed by column name.
    evidence: dict[str, NumberEvidence]
    field_separator: str | None = None
    #: The decimal separators that the user chose, keyed by column name.
    user_separators: Mapping[str, DecimalSeparator] = {}
    percent_columns: Collection[str] = ()

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, exhaustive: bool = False) -> Notation:
        """Build the notation of `frame` from the number format evidence of each column.

        `exhaustive` is passed to `collect_evidence`.
        """
        columns = dict(frame.items())
        with ThreadPoolExecutor(PARSER_THREAD_COUNT) as pool:
            evidence = pool.map(partial(collect_evidence, exhaustive=exhaustive), columns.values())
        return cls(
            dict(zip(columns, evidence, strict=True)),
            frame.attrs.get(FIELD_SEPARATOR_KEY),
            dict.fromkeys(frame.columns, frame.attrs.get(DECIMAL_SEPARATOR_KEY)),
            frame.attrs.get(PERCENT_COLUMNS_KEY, ()),
        )

    def merge_batch(self, other: Notation) -> Notation:
        """Return this notation merged with `other`, the notation of another batch of the same table."""
        return self._replace(
            evidence={
                name: evidence.merge_batch(other.evidence[name]) for name, evidence in self.evidence.items()
            }
        )

    @property
    def needs_exhaustive_evidence(self) -> bool:
        """Whether batches must be collected with `exhaustive=True` before they are merged.

        This is the case if any column has an ambiguous decimal separator or a unit.
        """
        return any(evidence.is_ambiguous or evidence.units - {""} for evidence in self.evidence.values())

    @property
    def decimal_separator(self) -> DecimalSeparator:
        """The table's decimal separator, or None if its columns disagree or give no evidence.

        Only columns whose values imply exactly one separator are considered.
        """
        separators = {
            min(evidence.separators) for evidence in self.evidence.values() if len(evidence.separators) == 1
        }
        return cast(DecimalSeparator, min(separators)) if len(separators) == 1 else None

    def apply_user_separators(self, separators: Mapping[str, DecimalSeparator]) -> Notation:
        return self._replace(user_separators={**self.user_separators, **separators})

    def resolve_format(self, column: str | None, training_range: TrainingRange | None = None) -> NumberFormat:
        """Return the number format of `column`, or the default format if `column` is None."""
        if column is None:
            return NumberFormat()
        if column in self.percent_columns and training_range and not training_range.expects_fraction:
            # SQL and pandas read only the stored 0.05, so rescaling it here would give a row two different scores.
            return NumberFormat(has_ambiguous_percent=True)
        evidence = self.evidence[column]
        return resolve_format(
            evidence,
            table_separator=self.decimal_separator if evidence.is_ambiguous else None,
            field_separator=self.field_separator,
            user_separator=self.user_separators.get(column),
            training_range=training_range,
        )


def infer_decimal_separator(frame: pd.DataFrame) -> DecimalSeparator:
    """Return the decimal separator on which the columns of `frame` agree, or None."""
    return Notation.from_frame(frame).decimal_separator


def apply_decimal_separator(frame: pd.DataFrame, separator: DecimalSeparator) -> pd.DataFrame:
    """Return a shallow copy of `frame` in which ambiguous columns are read with the decimal `separator`."""
    if separator is None:
        return frame
    frame = frame.copy(deep=False)
    frame.attrs = frame.attrs | {DECIMAL_SEPARATOR_KEY: separator}
    return frame


def resolve_training_formats(frame: pd.DataFrame) -> dict[str, NumberFormat]:
    """Resolve the format of each column of `frame` without a model."""
    notation = Notation.from_frame(frame)
    return {name: notation.resolve_format(name) for name in frame.columns}


def find_ambiguous_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns that cannot be trained on as numbers until the user chooses a decimal separator."""
    return [
        name
        for name, number_format in resolve_training_formats(frame).items()
        if number_format.needs_separator
    ]


def get_decimal_separators(frame: pd.DataFrame) -> dict[str, Literal[".", ","]]:
    """Map column names of `frame` to the decimal separator that training uses for them.

    Columns that need no separator, or whose separator is unresolved, are omitted. The result is stored in
    `Binding.decimal_separators`, because a subset of the rows, such as the hold-out set, may lack the values that
    determine a separator.
    """
    notation = Notation.from_frame(frame)
    return {
        name: separator
        for name, evidence in notation.evidence.items()
        if (evidence.separators or evidence.is_ambiguous)
        and (separator := notation.resolve_format(name).decimal_separator)
    }


def describe_ambiguity(column: str, text: str) -> str:
    """Return a message with both interpretations of the ambiguous `text`."""
    with_point, with_comma = (normalize_number(text, separator) for separator in (".", ","))
    return (
        f"The decimal separator of '{column}' is ambiguous: '{text}' is {with_point} with a decimal point "
        f"and {with_comma} with a decimal comma."
    )


def iterate_percent_notices(column: str, number_format: NumberFormat) -> Iterator[str]:
    """Yield a notice that states whether 5% is parsed as 5 or as 0.05, if `column` holds percentages."""
    if number_format.unit == "%":
        yield f"'{column}' holds percentages, and 5% is read as {0.05 if number_format.is_fraction else 5}."


def iterate_separator_notices(column: str, number_format: NumberFormat) -> Iterator[str]:
    """Yield a notice that states how an ambiguous value of `column` is parsed, and why.

    Yield nothing unless the decimal separator was chosen by the user, or inferred from the model or from digit
    patterns.
    """
    if reason := _SOURCE_DESCRIPTIONS.get(number_format.source):
        text = number_format.ambiguous_value
        yield f"In '{column}', '{text}' is read as {normalize_number(text, number_format.decimal_separator)}, {reason}."


def validate_number_formats(frame: pd.DataFrame, columns: Iterable[str]) -> None:
    """Raise `AmbiguousNumberError` if one of `columns` needs a decimal separator from the user."""
    formats = resolve_training_formats(frame)
    if problems := [
        describe_ambiguity(name, formats[name].ambiguous_value)
        for name in columns
        if formats[name].needs_separator
    ]:
        raise AmbiguousNumberError(" ".join(problems))

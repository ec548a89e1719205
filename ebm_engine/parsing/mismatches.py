"""Mismatches between a table and its model, with counts, examples and messages."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.formatting import format_exact_number, format_list, shorten_cell_text
from ebm_engine.model import MISSING, Axis, BoolArray, FloatArray, Model, NumberColumn, Rows, Term
from ebm_engine.model.columns import format_label
from ebm_engine.model.inputs import has_missing_score
from ebm_engine.model.text_values.number_formats import NumberFormat
from ebm_engine.parsing.notation import describe_ambiguity, iterate_percent_notices, iterate_separator_notices

type MismatchKind = Literal[
    "missing_column",
    "outcome_question",
    "sampling_question",
    "ambiguous_separator",
    "ambiguous_percent",
    "percent_scale",
    "unreadable",
    "unseen_category",
    "unseen_missing",
    "out_of_range",
    "no_outcome",
    "outcome_spelling",
    "init_score",
    "file_notice",
    "number_format",
]
#: The kinds for which a table has two interpretations. Treating their values as missing does not resolve them.
AMBIGUOUS_KINDS = ("ambiguous_separator", "ambiguous_percent")
_MAX_EXAMPLE_COUNT = 5
_MAX_SAMPLE_SIZE = 1000


#: The key in a frame's `attrs` under which the file reader stores messages to report with the mismatches.
NOTICES_KEY = "notices"


class _ValueSample(NamedTuple):
    """The inputs of a mismatch's message, retained so that the mismatches of several batches can be merged."""

    description: str
    first_row: int
    #: The first affected values, as in the file; None for an empty one.
    texts: tuple[str | None, ...]


class Mismatch(Struct, frozen=True):
    kind: MismatchKind
    #: The model's feature; empty for the target and for the model as a whole.
    feature: str
    column: str | None
    #: The number of affected rows.
    count: int
    examples: tuple[str, ...]
    #: `problem` describes the mismatch, and `consequence` states how the affected rows are treated.
    problem: str
    consequence: str = ""
    value_sample: _ValueSample | None = None

    @property
    def sentence(self) -> str:
        """The user-facing message: the problem and its consequence."""
        return f"{self.problem} {self.consequence}".strip()

    @property
    def is_serious(self) -> bool:
        return self.kind not in ("out_of_range", "number_format")


def _build_value_mismatch(
    kind: MismatchKind, feature: str, column: str, count: int, value_sample: _ValueSample, consequence: str
) -> Mismatch:
    examples = tuple(
        text for text, _ in Counter(filter(None, value_sample.texts)).most_common(_MAX_EXAMPLE_COUNT)
    )
    displayed_examples = map(shorten_cell_text, examples) if kind == "out_of_range" else examples
    examples_text = f": {format_list(displayed_examples)}" if examples else ""
    row = f"row {value_sample.first_row + 1:,}"
    location = row if count == 1 else f"{count:,} rows, first in {row}"
    problem = f"'{column}' {value_sample.description} in {location}{examples_text}."
    return Mismatch(kind, feature, column, count, examples, problem, consequence, value_sample)


def iterate_value_mismatches(
    kind: MismatchKind,
    feature: str,
    values: pd.Series,
    mask: BoolArray,
    description: str,
    consequence: str = "",
) -> Iterator[Mismatch]:
    """Yield one Mismatch for the `values` that `mask` selects, or nothing if it selects none.

    `description` is the phrase that follows the column name in the message, such as "is missing".
    """
    if count := int(np.count_nonzero(mask)):
        row_indices = np.flatnonzero(mask)[:_MAX_SAMPLE_SIZE]
        affected_values = values.iloc[row_indices]
        texts = tuple(
            None if is_missing else format_label(value)[:60]
            for value, is_missing in zip(affected_values.tolist(), affected_values.isna(), strict=True)
        )
        yield _build_value_mismatch(
            kind,
            feature,
            str(values.name),
            count,
            _ValueSample(description, int(row_indices[0]), texts),
            consequence,
        )


def merge_mismatch_reports(
    report: Sequence[Mismatch], next_report: Sequence[Mismatch], n_rows: int
) -> tuple[Mismatch, ...]:
    """Merge the mismatch reports of two consecutive batches of rows.

    `report` covers the first `n_rows` rows of the table, and `next_report` covers the rows after them.
    """

    def get_merge_key(mismatch: Mismatch) -> tuple[str, str, str]:
        return (
            mismatch.kind,
            mismatch.feature,
            mismatch.value_sample.description if mismatch.value_sample else mismatch.problem,
        )

    mismatch_by_key = {get_merge_key(mismatch): mismatch for mismatch in report}
    for new in next_report:
        old = mismatch_by_key.get(get_merge_key(new))
        count = new.count + (old.count if old else 0)
        if new.value_sample is None:
            mismatch_by_key[get_merge_key(new)] = replace(new, count=count)
            continue
        value_sample = new.value_sample._replace(first_row=n_rows + new.value_sample.first_row)
        if old and old.value_sample:
            value_sample = old.value_sample._replace(
                texts=(old.value_sample.texts + value_sample.texts)[:_MAX_SAMPLE_SIZE]
            )
        mismatch_by_key[get_merge_key(new)] = _build_value_mismatch(
            new.kind, new.feature, new.column or "", count, value_sample, new.consequence
        )
    return sort_mismatches(list(mismatch_by_key.values()))


def _describe_unseen_handling(term: Term, axis: Axis) -> str:
    has_score = term.scores.take(-1, axis=term.axes.index(axis)).any()
    return "Such a value gets the score for unseen values" + ("." if has_score else ", which is the average.")


def _mask_out_of_range(values: FloatArray, low: float, high: float) -> BoolArray:
    """Mark the `values` outside [low, high]. A value that equals a bound in float32 is inside."""
    outside = (values < low) | (values > high)
    with np.errstate(over="ignore"):
        narrowed, bounds = values[outside].astype(np.float32), np.array([low, high], dtype=np.float32)
    outside[outside] = ~np.isin(narrowed, bounds[np.isfinite(bounds)])
    return outside | np.isinf(values)


def iterate_format_mismatches(
    feature: str, values: pd.Series, number_format: NumberFormat
) -> Iterator[Mismatch]:
    """Yield a Mismatch for each ambiguity of `number_format`, and for each notice of how `values` are parsed.

    `feature` is the feature name, or "" for the target column.
    """
    column, examples = str(values.name), (number_format.ambiguous_value,)
    create_mismatch = partial(Mismatch, feature=feature, column=column, count=len(values), examples=())
    if number_format.needs_separator:
        yield create_mismatch(
            "ambiguous_separator",
            examples=examples,
            problem=describe_ambiguity(column, number_format.ambiguous_value),
            consequence="Such cells are unreadable until a decimal separator is chosen.",
        )
    if number_format.has_ambiguous_percent:
        yield create_mismatch(
            "ambiguous_percent",
            problem=f"'{column}' holds percentages, and 5% could be 5 or 0.05 for this model. "
            "Write the column as plain numbers on the model's scale, without a percent sign or format.",
            consequence="Until then its cells are unreadable.",
        )
    for notice in iterate_separator_notices(column, number_format):
        yield create_mismatch("number_format", examples=examples, problem=notice)
    for notice in iterate_percent_notices(column, number_format):
        yield create_mismatch("number_format", problem=notice)


def iterate_feature_mismatches(
    model: Model, rows: Rows, term: Term, axis: Axis, values: pd.Series | None, unreadable: BoolArray | None
) -> Iterator[Mismatch]:
    """Yield the mismatches between one feature of `model` and its column in `rows`.

    `term` is the feature's lowest-order term, and `axis` is the feature's axis in that term. `values` is the raw
    column, or None if the table lacks it. `unreadable` marks the non-numeric values that were already converted to
    missing values.
    """
    name, column = axis.feature, rows.columns[axis.feature]
    if values is None:
        problem = f"The table has no column for '{name}'."
        yield Mismatch("missing_column", name, None, len(rows), (), problem, "It is missing in every row.")
        return
    bins = rows.get_bins(axis)
    is_unseen, consequence = bins == axis.size - 1, _describe_unseen_handling(term, axis)
    if isinstance(column, NumberColumn):
        if unreadable is not None:
            is_unseen, consequence = unreadable, "Such a value counts as missing."
        yield from iterate_value_mismatches(
            "unreadable", name, values, is_unseen, "is not a clear number", consequence
        )
        low, high = model.get_feature(name).bounds or (-np.inf, np.inf)
        outside = _mask_out_of_range(column.values, low, high)
        description = (
            shorten_cell_text(
                f"is outside the training range of {format_exact_number(low)} to {format_exact_number(high)}"
            )
            if low > -np.inf
            else "is infinite"
        )
        consequence = "Such a value is scored by the graph's end."
        yield from iterate_value_mismatches("out_of_range", name, values, outside, description, consequence)
    else:
        description = "has a category that the model never saw"
        yield from iterate_value_mismatches(
            "unseen_category", name, values, is_unseen, description, consequence
        )
    if not has_missing_score(term, name):
        consequence = "The model learned no score for that, so it counts as average."
        yield from iterate_value_mismatches(
            "unseen_missing", name, values, bins == MISSING, "is missing", consequence
        )


def sort_mismatches(mismatches: Sequence[Mismatch]) -> tuple[Mismatch, ...]:
    """Sort `mismatches` by decreasing severity of their kind, and then by decreasing row count."""
    kinds = get_args(MismatchKind.__value__)
    return tuple(
        sorted(
            mismatches, key=lambda mismatch: (kinds.index(mismatch.kind), -mismatch.count, mismatch.feature)
        )
    )

"""Scoring of a table file in batches, locally or on a cluster. The results equal those of an in-memory read."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import BinaryIO, NamedTuple

import pandas as pd
from msgspec.structs import replace
lazy from joblib import Parallel, delayed

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import bind
from ebm_engine.evaluation.datasets.dataset_options import DatasetOptions, build_scoring_binding
from ebm_engine.evaluation.datasets.mapping_file import MappingFile
from ebm_engine.evaluation.datasets.problems.detection import list_problems
from ebm_engine.evaluation.datasets.sampling_inference import is_named_like
from ebm_engine.formats.exports.offset_source import resolve_offset_source
from ebm_engine.formats.exports.predictions_csv import compute_batch_size, encode_predictions
from ebm_engine.formats.exports.threshold_flag import ThresholdFlag
from ebm_engine.formats.tables.layout.header_detection import NO_ROWS_MESSAGE
from ebm_engine.formats.tables.reader import Partition, open_partitions
from ebm_engine.model import Model, Term
from ebm_engine.model.text_values.normalization import DecimalSeparator
from ebm_engine.parsing.headers import find_columns
from ebm_engine.parsing.mismatches import AMBIGUOUS_KINDS, Mismatch, merge_mismatch_reports
from ebm_engine.parsing.notation import Notation
from ebm_engine.parsing.percent_scale import (
    ValueRanges,
    compute_value_ranges,
    list_scale_mismatches,
    merge_value_ranges,
)
from ebm_engine.parsing.unmatched_columns import find_matched_features, iterate_unmatched_columns

# The scale of a column is checked on the whole table, since one batch may have only its smallest values. Whether an
# offset is required is checked before the first batch.
_WHOLE_TABLE_KINDS = ("percent_scale", "init_score", "sampling_question")
_INSPECTED_ROW_COUNT = 10_000
# A binding for scoring has no outcome or weight column, so "no_outcome" is an invalid exposure or offset.
_BLOCKING_KINDS = ("missing_column", "unreadable", "no_outcome")


class TableMismatchError(InputError):
    """Some values are unreadable, or columns are missing. The caller must discard the output written so far."""

    def __init__(self, mismatches: Sequence[Mismatch]) -> None:
        super().__init__(" ".join(mismatch.problem for mismatch in mismatches))
        self.mismatches = mismatches


class _ScoredBatch(NamedTuple):
    header: bytes
    lines: bytes
    n_rows: int
    report: tuple[Mismatch, ...]
    matched_features: set[str]
    value_ranges: ValueRanges


def _iterate_batch_results[Result](
    function: Callable[[pd.DataFrame], Result], partition: Partition, max_rows: int
) -> Iterator[Result]:
    """Call `function` on each batch of at most `max_rows` rows in `partition`, and yield the results."""
    for frame in partition():
        for start in range(0, len(frame), max_rows):
            yield function(frame.iloc[start : start + max_rows])


def _collect_batch_results[Result](
    function: Callable[[pd.DataFrame], Result], partition: Partition, max_rows: int
) -> list[Result]:
    return list(_iterate_batch_results(function, partition, max_rows))


def _iterate_partition_results[Result](
    function: Callable[[pd.DataFrame], Result],
    partitions: list[Partition],
    in_parallel: bool,
    max_rows: int = 2**31,
) -> Iterator[Result]:
    """Call `function` on each batch of all `partitions`, and yield the results in row order."""
    if in_parallel and len(partitions) > 1:
        tasks = (delayed(_collect_batch_results)(function, partition, max_rows) for partition in partitions)
        results_by_partition = Parallel(n_jobs=-1, batch_size=1, return_as="generator")(tasks)
    else:
        results_by_partition = (
            _iterate_batch_results(function, partition, max_rows) for partition in partitions
        )
    for results in results_by_partition:
        yield from results


def _infer_notation(partitions: list[Partition], in_parallel: bool, exhaustive: bool = False) -> Notation:
    """Infer the number notation of each column from all rows of `partitions`.

    Each batch is analyzed separately, and the results are merged. If there are several batches and the merged
    `Notation` has `needs_exhaustive_evidence` set, the table is read a second time with `exhaustive=True`.
    """
    notations = _iterate_partition_results(
        partial(Notation.from_frame, exhaustive=exhaustive), partitions, in_parallel
    )
    if (first := next(notations, None)) is None:
        raise InputError(NO_ROWS_MESSAGE)
    merged = reduce(Notation.merge_batch, notations, first)
    must_recount = merged.needs_exhaustive_evidence and merged is not first and not exhaustive
    return _infer_notation(partitions, in_parallel, exhaustive=True) if must_recount else merged


def _score_batch(
    model: Model,
    binding: Binding,
    notation: Notation,
    include_terms: bool,
    passthrough_columns: list[str],
    flag: ThresholdFlag | None,
    frame: pd.DataFrame,
) -> _ScoredBatch:
    dataset = bind(model, frame, binding, notation=notation)
    header, lines = encode_predictions(
        model, dataset.rows, include_terms, frame[passthrough_columns], flag, dataset.target
    )
    report = tuple(mismatch for mismatch in dataset.report if mismatch.kind not in _WHOLE_TABLE_KINDS)
    return _ScoredBatch(
        header,
        lines,
        len(frame),
        report,
        find_matched_features(model, dataset.rows),
        compute_value_ranges(model, dataset.rows),
    )


def _list_exposure_notices(model: Model, frame: pd.DataFrame, row_count: int) -> list[Mismatch]:
    """Return a notice if `model` may need an exposure that its file does not record, otherwise an empty list."""
    # Only this package's trainer records `target_name`, and it also records an exposure.
    if not model.link_function.is_log or model.target_name:
        return []
    column = next((name for name in frame.columns if is_named_like(name, "exposure")), None)
    message = (
        "The model file does not record whether it was fitted with an exposure"
        f"{'' if column is None else f", such as '{column}'"}. If it was, these predictions are rates per unit."
    )
    return [Mismatch("init_score", "", column, row_count, (), message)]


def _read_first_rows(partitions: list[Partition], max_rows: int) -> pd.DataFrame:
    """Read the first `max_rows` rows of `partitions`, whatever the size of their batches."""
    frames, remaining_count = [], max_rows
    for frame in (frame for partition in partitions for frame in partition()):
        frames.append(frame.iloc[:remaining_count])
        if (remaining_count := remaining_count - len(frame)) <= 0:
            break
    return pd.concat(frames, ignore_index=True)


def _describe_suspect_values(
    model: Model, binding: Binding, notation: Notation, partitions: list[Partition], row_count: int
) -> list[str]:
    """Describe each apparent missing code or unit error in the first rows of a table with `row_count` rows."""
    frame = _read_first_rows(partitions, _INSPECTED_ROW_COUNT)
    prefix = f"In the first {len(frame):,} rows: " if len(frame) < row_count else ""
    return [
        prefix + problem.message
        for problem in list_problems(bind(model, frame, binding, notation=notation))
        if problem.kind in ("missing_code", "unit_error")
    ]


def score_table(
    model: Model,
    path: str | os.PathLike[str],
    file: BinaryIO,
    *,
    terms: bool = False,
    mapped: Mapping[str, str] | None = None,
    keep: Sequence[str] = (),
    treat_as_missing: bool = False,
    in_parallel: bool = False,
    decimal_separator: DecimalSeparator = None,
    flag: ThresholdFlag | None = None,
    mapping_file: MappingFile | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    per_unit: bool = False,
    report_suspect_values: Callable[[str], None] | None = None,
) -> tuple[Mismatch, ...]:
    """Score a table file in batches, and write the predictions as CSV.

    Parameters
    ----------
    model : Model
        The model.
    path : str or path-like
        A table file that `read_table_for` supports. CSV and Parquet have no row limit.
    file : binary file object
        Receives the CSV output.
    terms : bool, default=False
        Whether to add the intercept and each term's contribution.
    mapped : mapping of str to str, optional
        Column names by feature name, for the features whose column has another name.
    keep : sequence of str, default=()
        Columns to copy to the output.
    treat_as_missing : bool, default=False
        Whether to score unreadable numbers and missing columns as missing values. A row with an invalid exposure or
        offset then has empty predictions.
    in_parallel : bool, default=False
        Whether to score the row groups of a Parquet table on joblib's active backend, which may be Dask's.
    decimal_separator : {".", ","}, optional
        Resolves ambiguous values such as 2.174 and 1,234.
    flag : ThresholdFlag, optional
        Adds a column that is 1 where the prediction is at or above a threshold.
    mapping_file : MappingFile, optional
        The result of `read_mapping_file`: column names, value mappings, missing codes and unit conversions.
    exposure, offset : str, optional
        The column that multiplies each predicted rate, or that is added to each score. The default is the column
        of `mapping_file`, or else the exposure column that the model records.
    per_unit : bool, default=False
        Whether to use no exposure or offset, which gives the rate per unit of exposure.
    report_suspect_values : callable, optional
        Called with a message for each apparent missing code or unit error in the first 10,000 rows.

    Returns
    -------
    tuple of Mismatch
        The match report: the differences between the table and the model's features.

    Raises
    ------
    TableMismatchError
        If a column is ambiguous or 100 times too small or, unless `treat_as_missing`, has an unreadable number or
        is missing. Discard the output in that case.
    """
    offset_source = resolve_offset_source(model, exposure, offset, per_unit, mapping_file)
    options = DatasetOptions(
        columns=mapped or {},
        mapping_file=mapping_file,
        decimal_separator=decimal_separator,
        treat_as_missing=treat_as_missing,
    )
    offset_columns = [] if offset_source is None else [offset_source.column]
    # Drop the bags, which are most of the model's size, before it is sent to the workers.
    model = replace(
        model,
        terms=tuple(Term(term.axes, term.scores, term.weights, edited=term.edited) for term in model.terms),
    )
    n_rows = 0
    report: tuple[Mismatch, ...] = ()
    matched_features = set[str]()
    value_ranges: ValueRanges = {}
    with open_partitions(model, path, [*options.column_names, *offset_columns, *keep]) as partitions:
        # A first pass infers each column's decimal separator, since only the last row may have evidence of it.
        notation = _infer_notation(partitions, in_parallel)
        notation = notation.apply_user_separators(dict.fromkeys(notation.evidence, decimal_separator))
        empty_frame = pd.DataFrame(columns=list(notation.evidence))
        binding = build_scoring_binding(model, empty_frame, options)
        if offset_source is not None:
            binding = offset_source.match_column(empty_frame).apply_to(binding)
        score_batch = partial(
            _score_batch,
            model,
            binding,
            notation,
            terms,
            list(dict.fromkeys(find_columns(empty_frame, keep))),
            flag,
        )
        for batch in _iterate_partition_results(
            score_batch, partitions, in_parallel, compute_batch_size(model, terms)
        ):
            if ambiguous := [mismatch for mismatch in batch.report if mismatch.kind in AMBIGUOUS_KINDS]:
                raise TableMismatchError(ambiguous)
            file.writelines([b"" if n_rows else batch.header, batch.lines])
            report = merge_mismatch_reports(report, batch.report, n_rows)
            n_rows += batch.n_rows
            matched_features |= batch.matched_features
            value_ranges = merge_value_ranges(value_ranges, batch.value_ranges)
        if report_suspect_values is not None:
            for message in _describe_suspect_values(model, binding, notation, partitions, n_rows):
                report_suspect_values(message)
    if scale_errors := list(list_scale_mismatches(model, value_ranges, binding.columns, n_rows)):
        raise TableMismatchError(scale_errors)
    errors = [mismatch for mismatch in report if mismatch.kind in _BLOCKING_KINDS]
    errors += iterate_unmatched_columns(model, report, matched_features)
    if errors and not binding.unreadable_as_missing:
        raise TableMismatchError(errors)
    if offset_source is None and not per_unit:
        report = (*_list_exposure_notices(model, empty_frame, n_rows), *report)
    return report

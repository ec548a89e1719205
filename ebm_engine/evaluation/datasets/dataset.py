"""A table parsed for evaluation with a model."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import (
    Binding,
    read_feature,
    resolve_feature_format,
    resolve_target_format,
    validate_mappings,
)
from ebm_engine.evaluation.datasets.outcome_choice import describe_outcome_question
from ebm_engine.evaluation.datasets.sampling import read_sampling_columns, validate_sampling_columns
from ebm_engine.evaluation.datasets.sampling_question import SamplingQuestion, find_sampling_question
from ebm_engine.formatting import format_list
from ebm_engine.model import Column, Feature, FloatArray, Model, NumberColumn, Rows
from ebm_engine.model.inputs import find_primary_terms
from ebm_engine.model.target import Target
from ebm_engine.model.text_values.normalization import DecimalSeparator, build_category_matcher
from ebm_engine.model.text_values.number_formats import NumberFormat
from ebm_engine.parsing.column_mapping import find_replacements
from ebm_engine.parsing.columns import read_column
from ebm_engine.parsing.mismatches import (
    AMBIGUOUS_KINDS,
    NOTICES_KEY,
    Mismatch,
    iterate_feature_mismatches,
    iterate_format_mismatches,
    iterate_value_mismatches,
    sort_mismatches,
)
from ebm_engine.parsing.notation import PARSER_THREAD_COUNT, Notation
from ebm_engine.parsing.percent_scale import compute_value_ranges, list_scale_mismatches
from ebm_engine.parsing.target_encoding import (
    read_class_indices,
    read_numeric_outcomes,
    replace_class_indices,
)


class Dataset(Struct, frozen=True, eq=False, dict=True):
    """A table parsed for a model. It also serves every edited version of that model, and drops no row.

    Attributes
    ----------
    rows : Rows
        The parsed column of each of the model's features.
    outcomes : ndarray of shape (n_rows,) or None
        Numbers or class indices, with NaN where the outcome is unknown. None without an outcome column, and
        while `sampling_question` is pending.
    sampling_question : SamplingQuestion or None
        The pending choice of a weight, exposure or offset column; see `answer_sampling_question`.
    report : tuple of Mismatch
        The mismatches between the table and the model, most severe first. Each has a `sentence`.
    """

    model: Model
    frame: pd.DataFrame
    binding: Binding
    #: A column for each of the model's features.
    rows: Rows
    #: The outcomes, weights, offsets and groups. Class indices refer to `model.classes`.
    target: Target
    #: The mismatches between the table and the model, most severe first.
    report: tuple[Mismatch, ...]
    notation: Notation
    #: The format with which the text values of each continuous feature were parsed.
    number_formats: dict[str, NumberFormat]
    sampling_question: SamplingQuestion | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def outcomes(self) -> FloatArray | None:
        return self.target.outcomes if self.target.has_outcomes else None

    @property
    def decimal_mark(self) -> DecimalSeparator:
        return self.notation.decimal_separator

    @property
    def ambiguities(self) -> list[Mismatch]:
        """The mismatches of the columns whose number format is ambiguous."""
        return [mismatch for mismatch in self.report if mismatch.kind in AMBIGUOUS_KINDS]

    @property
    def absent_features(self) -> list[str]:
        """The names of the features that the model uses and that have no column."""
        return [
            feature.name for feature in self.model.used_features if not self.binding.columns.get(feature.name)
        ]

    def parse_column(self, name: str) -> Column:
        """Return the column `name`, parsed as the feature that is bound to it, or else by its content."""
        if name not in self.frame.columns:
            raise InputError(f"The table has no column '{name}'.")
        for feature, column in self.binding.columns.items():
            if column == name:
                return self.rows.columns[feature]
        return read_column(self.frame[name], self.decimal_mark)


def bind(
    model: Model,
    frame: pd.DataFrame,
    binding: Binding,
    previous: Dataset | None = None,
    notation: Notation | None = None,
) -> Dataset:
    """Parse a table for evaluation with a model.

    Parameters
    ----------
    model : Model
        The original model. The result also serves its edited versions.
    frame : pandas.DataFrame
        The table.
    binding : Binding
        The result of `propose_binding` or `with_target`.
    previous : Dataset, optional
        The same table under another binding. Its parsed features are reused where possible.
    notation : Notation, optional
        The number notation of the whole table, if `frame` is one batch of it.

    Returns
    -------
    Dataset
        The parsed `rows`, the `outcomes` and the mismatch `report`.

    Raises
    ------
    InputError
        If `binding` has an unknown column, feature or class, or an invalid threshold or mapping.
    """
    _validate_binding(model, frame, binding)
    if (
        previous is not None
        and (previous.frame is frame and previous.model is model)
        and previous.binding.columns == binding.columns
        and previous.binding.mappings == binding.mappings
        and previous.binding.unreadable_as_missing == binding.unreadable_as_missing
        and previous.binding.decimal_separators == binding.decimal_separators
    ):
        notation, formats, rows = previous.notation, previous.number_formats, previous.rows
        report = [mismatch for mismatch in previous.report if mismatch.feature]
    else:
        notation = (notation or Notation.from_frame(frame)).apply_user_separators(binding.decimal_separators)
        formats = {
            feature.name: resolve_feature_format(
                model, feature, binding.columns.get(feature.name), notation, binding.get_mapping(feature.name)
            )
            for feature in model.features
            if feature.kind == "continuous"
        }
        rows, report = _read_features(model, frame, binding, notation, formats)
    target = Target.from_row_count(len(frame))
    if binding.target is not None and binding.has_outcomes:
        target, mismatches = _read_target(model, frame[binding.target], binding, notation)
        report += mismatches
    target, mismatches = read_sampling_columns(frame, binding, notation, target)
    report += mismatches
    if question := describe_outcome_question(model, binding):
        report.append(
            Mismatch("outcome_question", "", binding.target, len(frame), binding.target_candidates, question)
        )
    if sampling_question := find_sampling_question(model, frame, binding, notation, rows, target):
        # Without outcomes, no metric or fit can use a table whose weights or offsets are unknown.
        target = replace(target, outcomes=np.full(len(frame), np.nan), has_outcomes=False)
        report.append(Mismatch("sampling_question", "", None, len(frame), (), sampling_question.message))
    elif model.needs_init_score and target.offsets is None:
        message = "The model was fitted on top of another score, which these predictions leave out."
        report.append(Mismatch("init_score", "", None, len(frame), (), message))
    report += [
        Mismatch("file_notice", "", None, len(frame), (), text) for text in frame.attrs.get(NOTICES_KEY, ())
    ]
    return Dataset(
        model, frame, binding, rows, target, sort_mismatches(report), notation, formats, sampling_question
    )


def _validate_binding(model: Model, frame: pd.DataFrame, binding: Binding) -> None:
    if unknown_columns := [name for name in binding.bound_columns if name not in frame.columns]:
        raise InputError(f"The table has no column {format_list(unknown_columns)}.")
    for feature in binding.columns:
        model.get_feature(feature)
    validate_mappings(model, binding)
    validate_sampling_columns(model, binding)
    classes = model.class_names
    referenced_classes = [*binding.outcome_classes.values(), binding.positive_class]
    if unknown_classes := [name for name in referenced_classes if name is not None and name not in classes]:
        raise InputError(f"The model has no class {format_list(unknown_classes)}.")
    if binding.threshold is not None and not np.isfinite(binding.threshold):
        raise InputError(f"The threshold must be a finite number, not {binding.threshold}.")
    if classes and binding.threshold is not None and not 0 < binding.threshold < 1:
        raise InputError(
            f"The threshold must be a probability above 0 and below 1, not {binding.threshold:g}."
        )


def _read_features(
    model: Model,
    frame: pd.DataFrame,
    binding: Binding,
    notation: Notation,
    formats: dict[str, NumberFormat],
) -> tuple[Rows, list[Mismatch]]:
    def parse_feature(feature: Feature) -> Column:
        column_name = binding.columns.get(feature.name)
        return read_feature(model, feature, frame, column_name, notation, binding.get_mapping(feature.name))

    with ThreadPoolExecutor(PARSER_THREAD_COUNT) as pool:
        columns = dict(
            zip(
                (feature.name for feature in model.features),
                pool.map(parse_feature, model.features),
                strict=True,
            )
        )
    unreadable_masks = {}
    for name, column in columns.items():
        if binding.unreadable_as_missing and isinstance(column, NumberColumn):
            columns[name], unreadable_masks[name] = NumberColumn(column.values), column.unreadable
    rows, report = Rows(columns, len(frame)), list[Mismatch]()
    for name, (term, axis) in find_primary_terms(model).items():
        column_name = binding.columns.get(name)
        values = None if column_name is None else frame[column_name]
        mismatches = list(
            iterate_feature_mismatches(model, rows, term, axis, values, unreadable_masks.get(name))
        )
        if values is not None and name in formats:
            mismatches += iterate_format_mismatches(name, values, formats[name])
        # The values of an ambiguous column are unreadable only until the user chooses its decimal separator.
        report += [mismatch for mismatch in mismatches if mismatch.kind in AMBIGUOUS_KINDS] or mismatches
    report += list_scale_mismatches(model, compute_value_ranges(model, rows), binding.columns, len(frame))
    return rows, report


def _read_target(
    model: Model, values: pd.Series, binding: Binding, notation: Notation
) -> tuple[Target, list[Mismatch]]:
    mismatches: list[Mismatch] = []
    mapping = binding.get_mapping("")
    if model.is_classifier:
        outcomes = read_class_indices(
            model.class_names, values, binding.outcome_classes, notation.decimal_separator
        )
        if not mapping.is_identity:
            replacements = find_replacements(
                values, mapping, list(binding.outcome_classes), notation.decimal_separator
            )
            outcomes = replace_class_indices(model.class_names, outcomes, replacements)
    else:
        number_format = resolve_target_format(model, str(values.name), notation)
        outcomes = read_numeric_outcomes(values, mapping, number_format)
        mismatches += iterate_format_mismatches("", values, number_format)
    mismatches += _iterate_outcome_mismatches(model, values, binding, outcomes)
    return Target.from_outcomes(outcomes), mismatches


def _iterate_outcome_mismatches(
    model: Model, values: pd.Series, binding: Binding, outcomes: FloatArray
) -> Iterator[Mismatch]:
    """Yield mismatches for rows without a valid outcome, and for `values` spelled differently from their class."""
    expected = "one of the model's classes" if model.is_classifier else "a number"
    consequence = "Such a row is scored, but left out of the metrics."
    yield from iterate_value_mismatches(
        "no_outcome", "", values, np.isnan(outcomes), f"is missing or not {expected}", consequence
    )
    match_class = build_category_matcher(model.class_names)
    if remapped_values := {
        value: name for value, name in binding.outcome_classes.items() if match_class(value) != name
    }:
        pairs = ", ".join(
            f"'{value}' as class '{name}'" for value, name in list(remapped_values.items())[:10]
        )
        row_count = int(np.count_nonzero(~np.isnan(outcomes)))
        message = f"'{values.name}' is not spelled like the model's classes. Check that it is right to read {pairs}."
        yield Mismatch(
            "outcome_spelling", "", binding.target, row_count, tuple(remapped_values)[:10], message
        )

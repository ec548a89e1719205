"""Inference of a `Binding` from a model and a table."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import (
    TARGET_ATTRIBUTE,
    Binding,
    read_feature,
    resolve_target_format,
)
from ebm_engine.evaluation.datasets.outcome_fit import OutcomeFit, OutcomeTester
from ebm_engine.evaluation.datasets.sampling import read_sampling_columns
from ebm_engine.evaluation.datasets.sampling_inference import (
    bind_recorded_columns,
    propose_descriptive_columns,
)
from ebm_engine.formatting import format_list
from ebm_engine.model import Model, NumberColumn, Rows
from ebm_engine.model.columns import convert_to_labels
from ebm_engine.model.target import Target
from ebm_engine.model.text_values.normalization import (
    build_category_matcher,
    build_matcher,
    casefold_text,
    compute_category_key,
    is_missing_token,
)
from ebm_engine.model.text_values.number_parsing import parse_numbers
from ebm_engine.model.yes_no import is_no_label, is_yes_label
from ebm_engine.parsing.columns import read_column
from ebm_engine.parsing.headers import IDENTIFIER_PATTERN, build_header_matcher
from ebm_engine.parsing.notation import Notation
from ebm_engine.parsing.target_encoding import read_class_indices

_SAMPLE_ROWS = 5000
_MAX_OUTCOME_VALUES = 200
_MAX_CANDIDATES = 8
_MIN_MAPPED_FRACTION = 0.9


def match_columns(model: Model, frame: pd.DataFrame) -> dict[str, str | None]:
    """Map each feature name of `model` to the column of `frame` with the same name, ignoring case and spacing.

    A feature without a unique match maps to None.
    """
    match_header = build_header_matcher(frame.columns)
    matches = {feature.name: match_header(feature.name) for feature in model.features}
    match_counts = Counter(matches.values())
    return {
        name: column if match_counts[column] == 1 or column == name else None
        for name, column in matches.items()
    }


def _find_named_target(model: Model, frame: pd.DataFrame, binding: Binding) -> str | None:
    """Return the column of `frame` that is declared as the outcome, or None.

    A column declared by the file format takes precedence over the column that matches `model.target_name`.
    """
    if (stated := frame.attrs.get(TARGET_ATTRIBUTE)) in frame.columns:
        return stated
    target = build_header_matcher(frame.columns)(model.target_name) if model.target_name else None
    # Names are matched whatever their case, so the target "y" can match the column of a feature "Y".
    return None if target in (*binding.columns.values(), binding.weight, binding.exposure) else target


def propose_binding(model: Model, frame: pd.DataFrame, table_hash: str = "", table_name: str = "") -> Binding:
    """Match the columns of a table to a model's features by name, and infer the outcome column.

    The outcome column is the one that the model names, or else the only one that its predictions fit in mean and
    ranking. Column order is never used. The weight, exposure and group columns are those that the model names. Date
    and identifier columns are proposed from their names and values.

    Parameters
    ----------
    model : Model
        The model to evaluate.
    frame : pandas.DataFrame
        The table.
    table_hash, table_name : str, default=""
        The SHA-256 and the name of the table's file, which reports cite.

    Returns
    -------
    Binding
        If the evidence is inconclusive, `target` is None and `target_candidates` lists the possible columns.
    """
    classes = model.class_names
    binding = Binding(
        table_hash=table_hash,
        table_name=table_name,
        columns=match_columns(model, frame),
        positive_class=classes[-1] if classes else None,
        threshold=0.5 if classes else None,
    )
    binding = infer_target(model, frame, bind_recorded_columns(model, frame, binding))
    return propose_descriptive_columns(frame, binding)


def infer_target(model: Model, frame: pd.DataFrame, binding: Binding) -> Binding:
    """Return a copy of `binding` with the outcome column of `frame`, or else with the candidates for it."""
    if (target := _find_named_target(model, frame, binding)) is not None:
        return with_target(model, frame, binding, target)
    fits = _OutcomeSample(model, frame, binding).measure_unused_columns()
    conclusive = [name for name, fit in fits.items() if fit.is_conclusive]
    if len(conclusive) == 1:
        return with_target(model, frame, binding, conclusive[0])
    ranked = sorted(fits, key=lambda name: (not fits[name].is_conclusive, -abs(fits[name].correlation)))
    return replace(binding, target_candidates=tuple(ranked[:_MAX_CANDIDATES]))


def with_target(
    model: Model,
    frame: pd.DataFrame,
    binding: Binding,
    target: str | None,
    outcome_classes: Mapping[str, str] | None = None,
) -> Binding:
    """Return a copy of a binding with the given outcome column, and the class of each of its values.

    Parameters
    ----------
    model : Model
        The model to evaluate.
    frame : pandas.DataFrame
        The table.
    binding : Binding
        The binding to copy.
    target : str or None
        The outcome column, or None for no outcomes.
    outcome_classes : mapping of str to str, optional
        The class of each outcome value; of two values, one is enough. By default the mapping is inferred from the
        values' text and from the predictions.

    Returns
    -------
    Binding
        Its `needs_outcome_classes` is true if the mapping could not be inferred.

    Raises
    ------
    InputError
        If `frame` has no column `target`, or `outcome_classes` names an unknown value or class.
    """
    if target is not None and target not in frame.columns:
        raise InputError(f"The table has no column '{target}'.")
    binding = replace(binding, target=target, outcome_classes={}, target_candidates=())
    if target is None or not model.is_classifier:
        if outcome_classes:
            raise InputError(
                "Outcome values can be mapped to classes only for a classifier's outcome column."
            )
        return binding
    values, classes = list_target_values(frame, target), model.class_names
    if outcome_classes:
        return replace(binding, outcome_classes=_complete_mapping(values, classes, outcome_classes))
    mapping, is_unambiguous = _infer_mapping_from_text(values, classes)
    if is_unambiguous and target == _find_named_target(model, frame, binding):
        return replace(binding, outcome_classes=mapping)
    sample = _OutcomeSample(model, frame, binding)
    conclusive_mappings = [
        candidate
        for candidate in list_binary_mappings(values, classes)
        if sample.measure_column_fit(target, candidate).is_conclusive
    ]
    if conclusive_mappings and mapping.items() <= conclusive_mappings[0].items():
        return replace(binding, outcome_classes=conclusive_mappings[0])
    if (
        conclusive_mappings
        and not is_unambiguous
        and not any(isinstance(compute_category_key(value), str) for value in mapping)
    ):
        # The predictions override a partial match of numeric codes, which can be accidental. For example, the codes 1
        # and 2 share the value 1 with the classes 0 and 1.
        return replace(binding, outcome_classes=conclusive_mappings[0])
    # If the predictions fit only the reverse of `mapping`, the evidence conflicts, so no mapping is set.
    return replace(binding, outcome_classes=mapping if is_unambiguous and not conclusive_mappings else {})


def swap_outcome_classes(model: Model, binding: Binding) -> Binding:
    """Return a copy of a binary `binding` in which each target value maps to the other class."""
    classes = model.class_names
    opposite_class = dict(zip(classes, classes[::-1], strict=True))
    return replace(
        binding,
        outcome_classes={value: opposite_class[name] for value, name in binding.outcome_classes.items()},
    )


def list_target_values(frame: pd.DataFrame, target: str) -> list[str]:
    """List the most frequent values of the column `target`, in decreasing frequency."""
    column = convert_to_labels(frame[target])
    counts = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)[1:]
    frequent_codes = np.argsort(-counts, kind="stable")[:_MAX_OUTCOME_VALUES]
    return [column.labels[code] for code in frequent_codes if counts[code]]


def _map_values_by_text(values: list[str], classes: list[str]) -> dict[str, str]:
    """Map each of `values` to the class that has the same normalized text, and omit unmatched values.

    If there are two `classes`, a value also matches the class with the same yes/no meaning.
    """

    def compute_yes_no_key(text: str) -> object:
        if is_yes_label(casefold_text(text)):
            return compute_category_key("1")
        # In an outcome column, "None" is a missing value.
        return compute_category_key(
            "0" if is_no_label(casefold_text(text)) and not is_missing_token(text) else text
        )

    match_class = build_category_matcher(classes)
    match_yes_no = build_matcher(classes if len(classes) == 2 else (), compute_yes_no_key)
    return {
        value: name for value in values if (name := match_class(value) or match_yes_no(value)) is not None
    }


def _list_distinct_values(values: list[str], classes: list[str]) -> list[str]:
    """Deduplicate `values` by normalized text, and drop missing-value tokens that match none of `classes`."""
    match_class, representatives = build_category_matcher(classes), dict[object, str]()
    for value in values:
        if match_class(value) is not None or not is_missing_token(value):
            representatives.setdefault(compute_category_key(value), value)
    return list(representatives.values())


def list_binary_mappings(values: list[str], classes: list[str]) -> list[dict[str, str]]:
    """List the two possible one-to-one mappings from `values` to `classes`.

    The list is empty unless there are exactly two distinct values and two classes.
    """
    pair = sorted(_list_distinct_values(values, classes))
    if not len(pair) == len(classes) == 2:
        return []
    return [dict(zip(pair, order, strict=True)) for order in (classes, classes[::-1])]


def _infer_mapping_from_text(values: list[str], classes: list[str]) -> tuple[dict[str, str], bool]:
    """Map the outcome `values` to `classes` by their text, and return `(mapping, is_unambiguous)`.

    The mapping is unambiguous if every value or every class is matched. It is also unambiguous if at least two classes
    are matched and no unmatched value is a numeric code, which could denote a remaining class.
    """
    mapping = _map_values_by_text(values, classes)
    unmatched = [value for value in _list_distinct_values(values, classes) if value not in mapping]
    has_other_codes = any(not isinstance(compute_category_key(value), str) for value in unmatched)
    is_complete = not unmatched or set(mapping.values()) == set(classes)
    return mapping, is_complete or (len(set(mapping.values())) > 1 and not has_other_codes)


def _complete_mapping(
    values: list[str], classes: list[str], partial_mapping: Mapping[str, str]
) -> dict[str, str]:
    """Validate `partial_mapping` from `values` to `classes`, and add the entries that it omits.

    With two values and two classes, the remaining value maps to the remaining class. Otherwise the remaining classes
    are matched by text. Raise InputError for an unknown value or class.
    """
    match_value = build_category_matcher(_list_distinct_values(values, classes))
    match_class, mapping = build_category_matcher(classes), {}
    for value, label in partial_mapping.items():
        if (matched_value := match_value(str(value))) is None:
            raise InputError(f"The outcome column has no value '{value}'; it has {format_list(values)}.")
        if (matched_class := match_class(str(label))) is None:
            raise InputError(f"The model has no class '{label}'; it has {format_list(classes)}.")
        mapping[matched_value] = matched_class
    for complete in list_binary_mappings(values, classes):
        if mapping.items() <= complete.items():
            return complete
    text_mapping = _map_values_by_text(values, classes)
    return {value: label for value, label in text_mapping.items() if label not in mapping.values()} | mapping


class _OutcomeSample:
    """Evenly spaced rows of a table, on which columns are compared with the model's predictions."""

    def __init__(self, model: Model, frame: pd.DataFrame, binding: Binding) -> None:
        self._model, self._binding = model, binding
        self._frame = frame.iloc[:: len(frame) // _SAMPLE_ROWS + 1]
        self._has_predictions = model.link_function.is_invertible and len(model.classes or ()) != 1

    @cached_property
    def _notation(self) -> Notation:
        return Notation.from_frame(self._frame).apply_user_separators(self._binding.decimal_separators)

    @cached_property
    def _tester(self) -> OutcomeTester:
        columns = {
            feature.name: read_feature(
                self._model,
                feature,
                self._frame,
                self._binding.columns.get(feature.name),
                self._notation,
                self._binding.get_mapping(feature.name),
            )
            for feature in self._model.features
        }
        row_count = len(self._frame)
        sampling, _ = read_sampling_columns(
            self._frame, self._binding, self._notation, Target.from_row_count(row_count)
        )
        return OutcomeTester(self._model, Rows(columns, row_count), sampling)

    def measure_column_fit(self, name: str, mapping: Mapping[str, str]) -> OutcomeFit:
        """Measure how well the predictions fit the column `name`. `mapping` gives the class of each column value."""
        if not self._has_predictions:
            return OutcomeFit()
        return self._tester.measure_fit(
            read_class_indices(
                self._model.class_names, self._frame[name], mapping, self._notation.decimal_separator
            )
        )

    def measure_unused_columns(self) -> dict[str, OutcomeFit]:
        """Measure how well the predictions fit each candidate outcome column, and return the fits by column name.

        A column is a candidate if it is not bound to a feature or another role, and its values could be outcomes.
        """
        bound_columns = set(self._binding.bound_columns)
        measure = self._measure_class_column if self._model.is_classifier else self._measure_numeric_column
        return {
            name: fit
            for name in (self._frame.columns if self._has_predictions else ())
            if name not in bound_columns and (fit := measure(name)) is not None
        }

    def _measure_class_column(self, name: str) -> OutcomeFit | None:
        """Measure the fit of the column `name` under its best mapping of values to classes.

        Return None if the column's values cannot be the outcomes of this classifier.
        """
        values, classes = list_target_values(self._frame, name), self._model.class_names
        mapping, is_unambiguous = _infer_mapping_from_text(values, classes)
        # Allow one more distinct value than there are classes, because it may be a code for "unknown".
        has_few_values = 2 <= len(_list_distinct_values(values, classes)) <= len(classes) + 1
        if not (has_few_values or (mapping and self._is_mostly_mapped(name, mapping))):
            return None
        mappings = [mapping] if is_unambiguous else list_binary_mappings(values, classes)
        fits = [self.measure_column_fit(name, candidate) for candidate in mappings]
        return max(fits, key=lambda fit: (fit.is_conclusive, fit.correlation), default=OutcomeFit())

    def _is_mostly_mapped(self, name: str, mapping: Mapping[str, str]) -> bool:
        indices = read_class_indices(self._model.class_names, self._frame[name], mapping, None)
        return bool(np.isfinite(indices).sum() >= _MIN_MAPPED_FRACTION * self._frame[name].count())

    def _measure_numeric_column(self, name: str) -> OutcomeFit | None:
        """Measure the fit of the column `name` as a regression outcome.

        Return None if the column is empty, is not numeric, or is named like an identifier.
        """
        if IDENTIFIER_PATTERN.search(casefold_text(name)):
            return None
        if not self._frame[name].count() or not isinstance(
            read_column(self._frame[name], self._notation.decimal_separator), NumberColumn
        ):
            return None
        column = parse_numbers(self._frame[name], resolve_target_format(self._model, name, self._notation))
        # In a table sorted by its outcome, a sequence number correlates with the predictions.
        increments = np.diff(column.values)
        is_sequence_number = (increments == increments[:1]).all()
        return OutcomeFit() if is_sequence_number else self._tester.measure_fit(column.values)

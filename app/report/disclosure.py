"""Descriptions of a dataset's problems, mappings and subgroups that disclose no row and no identifying value."""

from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from ebm_engine.evaluation.cohorts.condition_labels import describe_conditions
from ebm_engine.evaluation.cohorts.conditions import (
    SWAPPED_COMPARISONS,
    Condition,
    Conditions,
)
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.problems.detection import list_problems
from ebm_engine.evaluation.datasets.problems.effects import describe_effect
from ebm_engine.formatting import format_count
from ebm_engine.model import CategoricalAxis, Model
from ebm_engine.model.text_values.normalization import normalize_number
from ebm_engine.parsing.column_mapping import ColumnMapping, find_replacements
from ebm_engine.parsing.mapping_descriptions import describe_mapping

#: A mapped value that occurs in fewer rows is not quoted, because it may be a name or a note.
_MIN_QUOTED_ROWS = 10
#: `MatchProblem.message` quotes data values, so the report uses these instead. Questions are displayed separately.
_PROBLEM_DESCRIPTIONS = {
    "missing_column": "No column, so missing throughout",
    "unreadable": "Not readable as a number",
    "unseen_category": "A category unknown to the model",
    "unseen_missing": "Missing, where the model has no score for that",
    "out_of_range": "Outside the training range",
    "no_outcome": "No usable outcome, so left out of the metrics",
    "ambiguous_separator": "An ambiguous decimal separator",
    "ambiguous_percent": "An ambiguous percentage",
    "percent_scale": "Percentages on another scale than in training",
    "outcome_spelling": "Another spelling of an outcome",
    "missing_code": "A probable code for missing, scored as a real value",
    "unit_error": "Probably in another unit than in training",
    "censored": "A limit in place of a number",
    "blank_value": "Blank, where a value is expected",
    "empty_feature": "Empty throughout",
    "level_shift": "At another level than in training",
}


def describe_problems(dataset: Dataset, is_serious: bool) -> list[str]:
    """Describe the serious or the minor match problems of `dataset`, largest effect first, with row counts."""
    sentences, subjects_by_description = [], dict[str, list[str]]()
    for problem in list_problems(dataset):
        if problem.is_serious != is_serious or not (description := _PROBLEM_DESCRIPTIONS.get(problem.kind)):
            continue
        column = problem.mismatch.column if problem.mismatch else None
        name = ", ".join(problem.features) or column or dataset.binding.target or "the table"
        subject = f"{name} ({format_count(problem.row_count, 'case')})"
        if is_serious:
            sentences.append(f"{description}: {subject}. {describe_effect(dataset.model, problem)}".strip())
        else:
            subjects_by_description.setdefault(description, []).append(subject)
    return sentences + [
        f"{text}: {', '.join(subjects)}." for text, subjects in subjects_by_description.items()
    ]


def _find_frequent_keys(dataset: Dataset, column: str, keys: Collection[str]) -> set[str]:
    """Return the `keys` that match at least `_MIN_QUOTED_ROWS` cells of `column`."""
    key_by_label = {str(index): key for index, key in enumerate(keys)}
    mapping = ColumnMapping(values={key: label for label, key in key_by_label.items()})
    matches = find_replacements(dataset.frame[column], mapping, (), dataset.decimal_mark)
    counts = np.bincount(matches.codes + 1, minlength=len(matches.labels) + 1)[1:]
    return {
        key_by_label[label]
        for label, count in zip(matches.labels, counts, strict=True)
        if count >= _MIN_QUOTED_ROWS
    }


def _describe_public_rules(dataset: Dataset, column: str, mapping: ColumnMapping) -> str:
    """Describe `mapping`, quoting only its numeric missing codes and the values that are frequent in `column`."""
    keys = {*mapping.values, *mapping.missing_codes}
    public_keys = {"", *filter(normalize_number, mapping.missing_codes)}
    public_keys |= _find_frequent_keys(dataset, column, keys) if keys - public_keys else set()
    public_mapping = replace(
        mapping,
        values={key: text for key, text in mapping.values.items() if key in public_keys},
        missing_codes=tuple(code for code in mapping.missing_codes if code in public_keys),
    )
    rare_count = len(keys - public_keys)
    rare_text = f"{format_count(rare_count, 'rare value')} mapped" if rare_count else ""
    return "; ".join(filter(None, [describe_mapping(public_mapping), rare_text]))


def describe_mappings(dataset: Dataset, identifiers: Collection[str]) -> list[str]:
    """Describe the column names and mappings in force. The rules of the features in `identifiers` are withheld."""
    binding, sentences = dataset.binding, []
    for feature, column in (binding.columns | {"": binding.target}).items():
        if column is None:
            continue
        parts = [f"from the column “{column}”"] if feature and column != feature else []
        if not (mapping := binding.get_mapping(feature)).is_identity:
            is_withheld = feature in identifiers
            parts.append("values mapped" if is_withheld else _describe_public_rules(dataset, column, mapping))
        if parts:
            sentences.append(f"{feature or column}: {'; '.join(parts)}.")
    return sentences


def _is_public_condition(dataset: Dataset, condition: Condition, identifiers: Collection[str]) -> bool:
    """Return whether `condition` quotes only a bound or the model's categories, of a non-identifying column."""
    model, binding, name = dataset.model, dataset.binding, condition.column
    if not condition.values:
        return True
    if name in identifiers or (binding.columns.get(name) or name) in (binding.group, binding.identifier):
        return False
    if name not in binding.columns:
        return condition.operator in SWAPPED_COMPARISONS
    axes = [term.get_axis(name) for term in model.get_feature_terms(name)]
    return any(
        not isinstance(axis, CategoricalAxis) or set(condition.values) <= set(axis.names) for axis in axes
    )


def describe_subgroup(
    model: Model, dataset: Dataset, conditions: Conditions, identifiers: Collection[str]
) -> str:
    """Format `conditions`, withholding the values of `identifiers` and the categories that the model lacks."""
    return " and ".join(
        describe_conditions(model, (condition,))
        if _is_public_condition(dataset, condition, identifiers)
        else f"{condition.column} (value withheld)"
        for condition in conditions
    )

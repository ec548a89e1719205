"""The values of a table that InterpretML would parse differently from this package.

InterpretML matches categories exactly and parses numbers as Python does. The comparison assumes that pandas
loads the file with its defaults, which convert some tokens to NaN and columns of numeric text to numbers.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ebm_engine.editing.edits import AddSpellings
from ebm_engine.editing.spellings import SpellingPairs, format_spellings
from ebm_engine.evaluation.datasets.binding import list_known_labels
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.formatting import format_count
from ebm_engine.model import MISSING, BoolArray, LabelColumn, Model, NumberColumn
from ebm_engine.model.columns import convert_to_labels, format_label, parse_labels
from ebm_engine.model.rebinning import merge_axes
from ebm_engine.model.spellings import get_active_spellings
from ebm_engine.model.text_values.normalization import PANDAS_MISSING_TOKENS
from ebm_engine.model.text_values.number_evidence import convert_to_text, has_numeric_dtype
from ebm_engine.model.text_values.number_parsing import parse_numbers
from ebm_engine.parsing.column_mapping import find_replacements
from ebm_engine.parsing.mapping_descriptions import describe_mapping
from ebm_engine.parsing.notation import FIELD_SEPARATOR_KEY

#: The reason that is recorded with the edits of `propose_spellings`.
REASON = "Make InterpretML read the table's spellings as EBM Workbench does"

_MAX_EXAMPLES = 3
_PANDAS_BOOLEANS = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}


class Difference(NamedTuple):
    """One way in which InterpretML would misread one feature's column."""

    feature: str
    message: str
    #: The alternative category labels that fix the difference when added to the model. If this is empty, the table
    #: itself must be converted.
    spellings: SpellingPairs = ()


def _format_examples(texts: Sequence[str]) -> str:
    return ", ".join(map(repr, texts[:_MAX_EXAMPLES])) + " and others" * (len(texts) > _MAX_EXAMPLES)


def _convert_like_pandas(texts: Sequence[str], is_text_file: bool) -> list[str | None]:
    """Return the label that InterpretML would receive for each of `texts`, the distinct values of a column.

    If `is_text_file` is true, the default conversions of pandas are applied, and None represents NaN.
    """
    if not is_text_file:
        return list(texts)
    present_texts = [text for text in texts if text not in PANDAS_MISSING_TOKENS]
    labels = dict(zip(present_texts, present_texts, strict=True))
    if labels.keys() <= _PANDAS_BOOLEANS.keys():
        labels = _PANDAS_BOOLEANS
    elif (numbers := pd.to_numeric(pd.Series(present_texts, dtype=object), errors="coerce")).notna().all():
        labels = dict(zip(present_texts, map(format_label, numbers.tolist()), strict=True))
    return [labels.get(text) for text in texts]


def _iterate_category_differences(
    model: Model, feature: str, values: pd.Series, column: LabelColumn, is_text_file: bool
) -> Iterator[Difference]:
    axis = merge_axes([term.get_axis(feature) for term in model.get_feature_terms(feature)])
    unseen_bin, known_spellings = axis.size - 1, get_active_spellings(model, feature)

    def get_bin(label: str | None) -> int:
        return MISSING if label is None else axis.find_bin(label)

    raw_column = convert_to_labels(values)
    codes, first_rows, row_counts = (
        part[int(raw_column.codes.min(initial=0) < 0) :]
        for part in np.unique(raw_column.codes, return_index=True, return_counts=True)
    )
    texts = [raw_column.labels[code] for code in codes]
    labels = [None if code < 0 else column.labels[code] for code in column.codes[first_rows]]
    indices_by_spelling = defaultdict[str | None, list[int]](list)
    for index, spelling in enumerate(_convert_like_pandas(texts, is_text_file)):
        indices_by_spelling[spelling].append(index)

    additions, added_indices, other_indices = list[tuple[str, str | None]](), list[int](), list[int]()
    for spelling, indices in indices_by_spelling.items():
        actual_bin = MISSING if spelling is None else get_bin(known_spellings.get(spelling, spelling))
        expected_bins = {get_bin(labels[index]) for index in indices}
        if expected_bins == {actual_bin}:
            continue
        is_unambiguous = len(expected_bins) == 1 and unseen_bin not in expected_bins
        if spelling is not None and get_bin(spelling) == unseen_bin and is_unambiguous:
            additions.append((spelling, labels[indices[0]]))
            added_indices += indices
        else:
            other_indices += [index for index in indices if get_bin(labels[index]) != actual_bin]
    if additions:
        rows = format_count(int(row_counts[added_indices].sum()), "row")
        message = f"'{values.name}' has spellings that the model lacks, in {rows}: "
        yield Difference(feature, f"{message}{format_spellings(tuple(additions))}.", tuple(additions))
    if other_indices:
        rows = format_count(int(row_counts[other_indices].sum()), "row")
        examples = _format_examples([texts[index] for index in other_indices])
        message = f"'{values.name}' has categories that would be misread, in {rows}: {examples}."
        yield Difference(feature, f"{message} Load the column as text, with the model's own labels.")


def _get_unreadable_mask(column: NumberColumn) -> BoolArray:
    return np.zeros(len(column), dtype=bool) if column.unreadable is None else column.unreadable


def _iterate_number_differences(
    feature: str, values: pd.Series, column: NumberColumn, has_decimal_point: bool, is_text_file: bool
) -> Iterator[Difference]:
    if has_numeric_dtype(values):
        return
    plain_pattern = r"^-?[0-9]+(?:\.[0-9]+)?$" if has_decimal_point else "^-?[0-9]+$"
    is_plain = pc.match_substring_regex(convert_to_text(values), plain_pattern).fill_null(True).to_numpy()
    row_indices = np.flatnonzero(~is_plain)
    raw_column = convert_to_labels(values.iloc[row_indices])
    replacements = dict.fromkeys(PANDAS_MISSING_TOKENS if is_text_file else (), "nan")
    if is_text_file and len(row_indices) == values.count():
        present_texts = set(raw_column.labels) - PANDAS_MISSING_TOKENS
        replacements |= _PANDAS_BOOLEANS if present_texts <= _PANDAS_BOOLEANS.keys() else {}
    actual = parse_labels(
        LabelColumn(raw_column.codes, tuple(replacements.get(text, text) for text in raw_column.labels))
    )
    expected = column.take_rows(row_indices)
    differs = ~np.isclose(actual.values, expected.values, rtol=0, atol=0, equal_nan=True)
    differs |= _get_unreadable_mask(actual) != _get_unreadable_mask(expected)
    if differs.any():
        rows = format_count(int(differs.sum()), "row")
        examples = _format_examples(
            [raw_column.labels[code] for code in pd.unique(raw_column.codes[differs])]
        )
        message = f"'{values.name}' has numbers that would be misread, in {rows}: {examples}."
        yield Difference(feature, f"{message} Convert the column to numbers first.")


def _find_unmapped_rows(model: Model, dataset: Dataset, feature: str, values: pd.Series) -> BoolArray:
    """Return a mask of the `values` that the mapping of `feature` leaves as they are written."""
    mapping = dataset.binding.get_mapping(feature)
    if feature in dataset.number_formats:
        mapped, unmapped = (
            dataset.rows.columns[feature],
            parse_numbers(values, dataset.number_formats[feature]),
        )
        assert isinstance(mapped, NumberColumn)
        is_equal = np.isclose(mapped.values, unmapped.values, rtol=0, atol=0, equal_nan=True)
        return is_equal & (_get_unreadable_mask(mapped) == _get_unreadable_mask(unmapped))
    return (
        find_replacements(values, mapping, list_known_labels(model, feature), dataset.decimal_mark).codes < 0
    )


def _iterate_feature_differences(
    model: Model, dataset: Dataset, feature: str, column_name: str
) -> Iterator[Difference]:
    values, column = dataset.frame[column_name], dataset.rows.columns[feature]
    is_text_file = FIELD_SEPARATOR_KEY in dataset.frame.attrs
    if column_name != feature:
        yield Difference(feature, f"'{column_name}' must be renamed to '{feature}'.")
    if not (mapping := dataset.binding.get_mapping(feature)).is_identity:
        # A mapping describes one table, so it is never offered as a spelling of the model's categories.
        message = (
            f"'{column_name}' is read with a mapping that the model file lacks: {describe_mapping(mapping)}."
        )
        yield Difference(feature, f"{message} Convert the column first.")
        is_unmapped = _find_unmapped_rows(model, dataset, feature, values)
        values, column = values[is_unmapped], column.take_rows(np.flatnonzero(is_unmapped))
    if isinstance(column, LabelColumn):
        yield from _iterate_category_differences(model, feature, values, column, is_text_file)
    else:
        has_decimal_point = dataset.number_formats[feature].decimal_separator == "."
        yield from _iterate_number_differences(feature, values, column, has_decimal_point, is_text_file)


def find_differences(model: Model, dataset: Dataset) -> list[Difference]:
    """Find the values of `dataset` that InterpretML would misread when it uses the exported `model`.

    `model` is `dataset.model` or an edited version of it. Differences that can be fixed by adding spellings to the
    model are listed first.
    """
    differences = [
        difference
        for feature in model.used_features
        if (column_name := dataset.binding.columns.get(feature.name))
        for difference in _iterate_feature_differences(model, dataset, feature.name, column_name)
    ]
    return sorted(differences, key=lambda difference: not difference.spellings)


def propose_spellings(differences: Sequence[Difference]) -> list[AddSpellings]:
    """Return the edits that add the spellings of `differences` to the model."""
    return [
        AddSpellings(feature=difference.feature, spellings=difference.spellings)
        for difference in differences
        if difference.spellings
    ]

"""The values of one row as text, after the mappings of its dataset."""

from collections.abc import Mapping

import numpy as np

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.formatting import format_number
from ebm_engine.model import Column, LabelColumn
from ebm_engine.model.text_values.normalization import (
    compute_category_key,
    is_missing_token,
    normalize_number,
)


def _format_converted_value(
    column: Column, row_index: int, text: str, dataset: Dataset, feature: str
) -> str | None:
    """Format the value of `column` at `row_index`, or return None if no mapping changed it from the table's `text`."""
    if isinstance(column, LabelColumn):
        if (code := column.codes[row_index]) >= 0:
            is_unchanged = compute_category_key(column.labels[code]) == compute_category_key(
                text, dataset.decimal_mark
            )
            return None if is_unchanged else column.labels[code]
    elif column.unreadable is not None and column.unreadable[row_index]:
        return None
    elif not np.isnan(value := float(column.values[row_index])):
        number = normalize_number(text, dataset.number_formats[feature].decimal_separator)
        return None if float(number or "nan") == value else format_number(value, 4)
    return None if is_missing_token(text) else "missing"


def annotate_converted_values(
    dataset: Dataset, row_index: int, texts: Mapping[str, str | None]
) -> dict[str, str | None]:
    """Return a copy of `texts`, one row's text by column, in which a mapped value is written like "232 (was 6.0)"."""
    annotated, binding = dict(texts), dataset.binding
    converted_values = {
        column: _format_converted_value(
            dataset.rows.columns[feature], row_index, texts[column] or "", dataset, feature
        )
        for feature in binding.mappings
        if (column := binding.columns.get(feature)) is not None
    }
    if binding.target and binding.get_mapping("").values and dataset.outcomes is not None:
        outcome, text = dataset.outcomes[row_index], texts[binding.target] or ""
        if dataset.model.is_classifier and not np.isnan(outcome) and is_missing_token(text):
            converted_values[binding.target] = dataset.model.class_names[int(outcome)]
    for column, value in converted_values.items():
        if value is not None:
            annotated[column] = f"{value} (was {texts[column] or 'blank'})"
    return annotated

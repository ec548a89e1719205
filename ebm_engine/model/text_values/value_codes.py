"""The numeric codes behind the value labels of an SPSS, Stata or SAS column."""

import pandas as pd

#: The key in a frame's `attrs` that maps each labelled column to its labels by code, in ascending code order.
VALUE_LABELS = "value_labels"


def get_value_labels(values: pd.Series) -> dict[float, str]:
    """Return the map from numeric codes to value labels for the column `values`, or {} if it has no value labels."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return {}
    return dict(values.attrs.get(VALUE_LABELS, {}).get(values.name, {}))


def restore_value_codes(values: pd.Series) -> pd.Series:
    """Replace the value labels in `values` with their numeric codes.

    Return `values` unchanged unless every category is a value label with exactly one code.
    """
    labels = get_value_labels(values)
    codes = {label: code for code, label in labels.items()}
    if not labels or len(codes) < len(labels) or not set(values.cat.categories) <= set(codes):
        return values
    return values.cat.rename_categories(codes).astype(float)

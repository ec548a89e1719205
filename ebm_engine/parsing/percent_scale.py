"""Detection of a column that holds fractions, such as 0.05, for a feature that was trained on percentages."""

from collections.abc import Iterator, Mapping

import numpy as np

from ebm_engine.model import Model, NumberColumn, Rows
from ebm_engine.parsing.mismatches import Mismatch

#: The minimum and maximum of each feature's nonzero values. Zero is the same on both scales.
type ValueRanges = dict[str, tuple[float, float]]

#: The factor by which correctly scaled values may exceed the training range.
_RANGE_TOLERANCE = 2


def compute_value_ranges(model: Model, rows: Rows) -> ValueRanges:
    """Return the minimum and maximum nonzero value in `rows` of each numeric feature that `model` uses.

    A feature is omitted unless its training values were all positive and `rows` has a nonzero value for it.
    """
    ranges = {}
    for feature in model.used_features:
        column = rows.columns[feature.name]
        if isinstance(column, NumberColumn) and feature.bounds and feature.bounds[0] > 0:
            values = column.values[np.abs(column.values) > 0]
            if len(values):
                ranges[feature.name] = float(values.min()), float(values.max())
    return ranges


def merge_value_ranges(first: ValueRanges, second: ValueRanges) -> ValueRanges:
    """Merge `first` and `second`, the value ranges of two batches of one table."""
    merged = dict(first)
    for name, (minimum, maximum) in second.items():
        other_minimum, other_maximum = first.get(name, (minimum, maximum))
        merged[name] = min(minimum, other_minimum), max(maximum, other_maximum)
    return merged


def list_scale_mismatches(
    model: Model, ranges: ValueRanges, columns: Mapping[str, str | None], row_count: int
) -> Iterator[Mismatch]:
    """Yield a Mismatch for each feature whose values appear to be 100 times too small.

    The feature's entry in `ranges` must be below the training range, and fit it when multiplied by 100. `columns` maps
    feature names to column names. `row_count` is reported as the number of affected rows.
    """
    for name, (minimum, maximum) in ranges.items():
        low, high = model.get_feature(name).bounds or (-np.inf, np.inf)
        is_below = maximum < low and minimum < low / _RANGE_TOLERANCE
        if is_below and low / _RANGE_TOLERANCE <= 100 * minimum and 100 * maximum <= high * _RANGE_TOLERANCE:
            problem = (
                f"'{columns[name]}' appears to be 100 times too small: its values, {minimum:.7g} to {maximum:.7g}, "
                f"fit the training range of {low:.7g} to {high:.7g} only when multiplied by 100. A cell in percent "
                "format stores 5% as 0.05. Write the column as plain numbers on the model's scale."
            )
            consequence = "Until then every value is scored by the graph's end."
            yield Mismatch("percent_scale", name, columns[name], row_count, (), problem, consequence)

"""The conversions that a user declares for the values of one table column, and their application.

The first of these rules that matches a cell determines its value:

1. A cell that matches one of `missing_codes` is missing.
2. A cell that matches a key of `values` gets that key's replacement, which no other rule changes.
3. A cell that would be missing, because it is empty or a token such as "NA", gets the replacement of the key "".
4. Any other cell is parsed as usual. For a continuous feature, `reads_limits` first removes a leading comparison
   operator, and the number is then converted to `number * factor + addend`.

Cells match codes and keys as they match categories: by value if both are numbers, and otherwise ignoring case and
spacing. Codes, keys and replacements always have a decimal point, whatever the table's decimal separator.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from msgspec import Struct

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model import BoolArray, FloatArray, LabelColumn, NumberColumn
from ebm_engine.model.columns import convert_to_labels
from ebm_engine.model.text_values.normalization import (
    DecimalSeparator,
    build_category_matcher,
    compute_category_key,
    is_missing_token,
    normalize_number,
    normalize_text,
    rename_labels,
)
from ebm_engine.model.text_values.number_formats import NumberFormat
from ebm_engine.model.text_values.number_parsing import parse_numbers
from ebm_engine.parsing.columns import read_categories

#: The comparison operators that `reads_limits` removes, longest first.
LIMIT_OPERATORS = ("<=", ">=", "<", ">", "≤", "≥")
_CENSORED_VALUE = re.compile(rf"(?:{'|'.join(LIMIT_OPERATORS)}) ?(.*[0-9].*)")


class ColumnMapping(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The conversion of a column's values to those of a model's feature.

    Parameters
    ----------
    values : dict of str to str, default={}
        Replacements, such as {"M": "male"}. The key "" stands for an empty cell. A key is in the table's unit, and
        its replacement is in the feature's.
    missing_codes : tuple of str, default=()
        The values that mean missing, such as "-9", in the table's unit.
    factor : float, default=1.0
        The factor that converts the column's unit to the feature's.
    reads_limits : bool, default=False
        Whether a censored value such as "<0.1" is read as its limit, 0.1.
    addend : float, default=0.0
        The number that is added after the multiplication by `factor`, as for temperatures.
    converts_above, converts_below : float, optional
        For a column with two units: `factor` and `addend` apply only to the numbers strictly above and below these.
    """

    values: dict[str, str] = {}
    missing_codes: tuple[str, ...] = ()
    factor: float = 1.0
    reads_limits: bool = False
    addend: float = 0.0
    converts_above: float | None = None
    converts_below: float | None = None

    @property
    def converts_unit(self) -> bool:
        return self.factor != 1 or self.addend != 0

    @property
    def is_identity(self) -> bool:
        return not (self.values or self.missing_codes or self.reads_limits or self.converts_unit)

    @property
    def replacements(self) -> dict[str, str]:
        """`values` and `missing_codes` as one table with distinct keys. The replacement "" means missing."""
        codes = {compute_category_key(code): code for code in self.missing_codes if normalize_text(code)}
        return dict.fromkeys(codes.values(), "") | {
            normalize_text(key): text if normalize_text(text) else ""
            for key, text in self.values.items()
            if compute_category_key(key) not in codes
        }


def validate_mapping(mapping: ColumnMapping, name: str, labels: Sequence[str] | None) -> None:
    """Raise InputError unless `mapping` can be applied to the feature or outcome column `name`.

    `labels` are its categories or classes, or None if it is continuous.
    """
    bounds = [bound for bound in (mapping.converts_above, mapping.converts_below) if bound is not None]
    if not all(map(math.isfinite, [mapping.factor, mapping.addend, *bounds])) or mapping.factor == 0:
        raise InputError(f"The unit conversion of '{name}' needs finite numbers and a factor other than 0.")
    if len(bounds) == 2 and bounds[0] >= bounds[1]:
        raise InputError(
            f"The unit conversion of '{name}' applies to no value: none is above {bounds[0]:g} and below {bounds[1]:g}."
        )
    text_by_key: dict[object, str] = {}
    for key, text in mapping.values.items():
        if text_by_key.setdefault(compute_category_key(key), text) != text:
            raise InputError(f"The mapping of '{name}' has two different replacements for '{key}'.")
    texts = [text for text in mapping.replacements.values() if text]
    if labels is None:
        if invalid_texts := [text for text in texts if normalize_number(text) is None]:
            raise InputError(
                f"'{name}' is numeric, so a value cannot be mapped to {format_list(invalid_texts)}. "
                "Write a number like 1234.5."
            )
        return
    if mapping.converts_unit or mapping.reads_limits:
        raise InputError(f"'{name}' has categories, so it can have no unit conversion and no limits.")
    match_label = build_category_matcher(labels, ".")
    if labels and (unknown_labels := [text for text in texts if match_label(text) is None]):
        raise InputError(
            f"'{name}' has no category {format_list(unknown_labels)} to map to; it has {format_list(labels, 12)}."
        )


def find_limit(text: str) -> str | None:
    """Return the text after the comparison operator of a censored value such as "<0.1", or None for other `text`."""
    match = _CENSORED_VALUE.fullmatch(normalize_text(text))
    return match and match[1]


def find_replacements(
    values: pd.Series,
    mapping: ColumnMapping,
    known_labels: Sequence[str],
    decimal_separator: DecimalSeparator,
) -> LabelColumn:
    """Return the replacement of each of `values` under `mapping`, with the code -1 where there is none.

    The label "" means missing. A token such as "NA" counts as an empty cell unless it is one of `known_labels`.
    """
    column, replacements = convert_to_labels(values), mapping.replacements
    match_key = build_category_matcher(replacements, decimal_separator)
    match_label = build_category_matcher(known_labels, decimal_separator)

    def find_replacement(text: str) -> str | None:
        if (key := match_key(text)) is not None:
            return replacements[key]
        return replacements.get("") if is_missing_token(text) and match_label(text) is None else None

    # The code -1 selects the entry for null cells at the end.
    texts = [*map(find_replacement, column.labels), replacements.get("")]
    labels = tuple(dict.fromkeys(text for text in texts if text is not None))
    codes = np.array([-1 if text is None else labels.index(text) for text in texts], dtype=np.int32)
    return LabelColumn(codes[column.codes], labels)


def read_mapped_categories(
    values: pd.Series,
    mapping: ColumnMapping,
    known_labels: Sequence[str],
    decimal_separator: DecimalSeparator,
) -> LabelColumn:
    """Parse `values` as categories under `mapping`, and match them to a model's `known_labels`."""
    column = read_categories(values, known_labels, decimal_separator)
    if mapping.is_identity:
        return column
    replacements = find_replacements(values, mapping, known_labels, decimal_separator)
    match_label = build_category_matcher(known_labels, ".")
    labels = (*column.labels, *(match_label(text) or text for text in replacements.labels))
    codes = np.where(replacements.codes < 0, column.codes, replacements.codes + len(column.labels))
    used_labels = {labels[code] for code in np.flatnonzero(np.bincount(codes + 1)[1:])} - {""}
    return rename_labels(LabelColumn(codes, labels), lambda label: label if label in used_labels else None)


def convert_unit(numbers: FloatArray, mapping: ColumnMapping) -> FloatArray:
    """Apply the `factor` and `addend` of `mapping` to the `numbers` within its bounds, and return a new array."""
    is_converted = np.ones(len(numbers), dtype=bool)
    if mapping.converts_above is not None:
        is_converted &= numbers > mapping.converts_above
    if mapping.converts_below is not None:
        is_converted &= numbers < mapping.converts_below
    with np.errstate(over="ignore"):
        return np.where(is_converted, numbers * mapping.factor + mapping.addend, numbers)


def _parse_replacement(text: str) -> float:
    return float(normalize_number(text, ".") or "nan")


def _parse_limits(values: pd.Series, number_format: NumberFormat) -> FloatArray:
    """Parse the limit of each of `values`, with NaN for a value that is not a censored number."""
    column = convert_to_labels(values)
    limits = pd.Series([*map(find_limit, column.labels), None], dtype="string")
    return parse_numbers(limits, number_format).values[column.codes]


def read_mapped_numbers(
    values: pd.Series, mapping: ColumnMapping, number_format: NumberFormat
) -> NumberColumn:
    """Parse `values` as numbers in `number_format` under `mapping`."""
    column = parse_numbers(values, number_format)
    if mapping.is_identity:
        return column
    numbers = convert_unit(column.values, mapping)
    unreadable: BoolArray = (
        np.zeros(len(numbers), bool) if column.unreadable is None else column.unreadable.copy()
    )
    if mapping.reads_limits and len(row_indices := np.flatnonzero(unreadable)):
        numbers[row_indices] = convert_unit(_parse_limits(values.iloc[row_indices], number_format), mapping)
        unreadable[row_indices] = np.isnan(numbers[row_indices])
    for key, text in mapping.replacements.items():
        numbers[column.values == _parse_replacement(key)] = _parse_replacement(text)
    if mapping.replacements and len(row_indices := np.flatnonzero(np.isnan(column.values))):
        replacements = find_replacements(
            values.iloc[row_indices], mapping, (), number_format.decimal_separator
        )
        is_replaced = replacements.codes >= 0
        replaced_numbers = np.array([*map(_parse_replacement, replacements.labels)])
        numbers[row_indices[is_replaced]] = replaced_numbers[replacements.codes[is_replaced]]
        unreadable[row_indices[is_replaced]] = False
    if not unreadable.any():
        return NumberColumn(numbers, is_fraction=column.is_fraction)
    unreadable_texts = convert_to_labels(values[unreadable].astype("string")).labels
    return NumberColumn(numbers, unreadable, unreadable_texts, column.is_fraction)

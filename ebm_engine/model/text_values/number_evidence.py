"""Collection of `NumberEvidence`: the properties of a column's text values that indicate its number format.

The evidence of several batches of rows can be merged.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ebm_engine.model.text_values.normalization import GROUP_SEPARATORS, MINUS_SIGN, NUMBER_PATTERNS
from ebm_engine.model.text_values.value_codes import restore_value_codes

UNIT_SYMBOLS = "%$€£¥₹₩₽₺₪"
#: Matches text such as "1,234", which is valid with either decimal separator. The two values differ by a factor of
#: 1,000.
AMBIGUOUS_PATTERN = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
MAX_AMBIGUOUS_VALUES = 30
_NONZERO_PATTERN = f"^[0.,+{GROUP_SEPARATORS}-]*[1-9][0-9.,eE+{GROUP_SEPARATORS}-]*$"
_HEAD_VALUE_COUNT = 30
_EMPTY_RANGE = (np.inf, 0.0)


class NumberEvidence(NamedTuple):
    #: Each decimal separator that is the only valid one for some value.
    separators: frozenset[str] = frozenset()
    #: The unit symbols next to the numbers. The set includes "" if a nonzero number has no symbol.
    units: frozenset[str] = frozenset()
    #: The lexicographically first distinct values that match AMBIGUOUS_PATTERN, without their unit.
    ambiguous_values: tuple[str, ...] = ()
    #: The separator characters ("." and ",") that occur in any value that matches AMBIGUOUS_PATTERN.
    ambiguous_characters: frozenset[str] = frozenset()
    #: The minimum and maximum magnitude of the ambiguous values, with their separator parsed as a decimal separator.
    ambiguous_range: tuple[float, float] = _EMPTY_RANGE
    #: The minimum and maximum magnitude of the values with "%".
    percent_range: tuple[float, float] = _EMPTY_RANGE
    #: Whether a value is an integer from 1 to 999.
    has_short_integer: bool = False
    #: Whether a value is an integer of five or more digits without a thousands separator.
    has_ungrouped_integer: bool = False

    @property
    def is_ambiguous(self) -> bool:
        """Whether the column needs a decimal separator that none of its values determines."""
        return bool(self.ambiguous_values) and not self.separators

    def merge_batch(self, other: NumberEvidence) -> NumberEvidence:
        """Return the evidence of the rows of both batches."""
        return NumberEvidence(
            self.separators | other.separators,
            self.units | other.units,
            tuple(sorted({*self.ambiguous_values, *other.ambiguous_values})[:MAX_AMBIGUOUS_VALUES]),
            self.ambiguous_characters | other.ambiguous_characters,
            _merge_ranges(self.ambiguous_range, other.ambiguous_range),
            _merge_ranges(self.percent_range, other.percent_range),
            self.has_short_integer or other.has_short_integer,
            self.has_ungrouped_integer or other.has_ungrouped_integer,
        )


def _merge_ranges(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    return min(first[0], second[0]), max(first[1], second[1])


def has_decimal_dtype(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.ArrowDtype) and pa.types.is_decimal(values.dtype.pyarrow_dtype)


def has_numeric_dtype(values: pd.Series) -> bool:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.dtype.categories.dtype.kind in "iuf"
    return values.dtype.kind in "biuf" or has_decimal_dtype(values)


def convert_to_text(values: pd.Series) -> pa.ChunkedArray:
    if not has_decimal_dtype(values) and values.dtype != pd.ArrowDtype(pa.string()):
        values = values.astype("string")
    return pa.chunked_array(pa.array(values)).cast(pa.string())


def normalize_texts(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Apply NFKC, trim whitespace and replace the Unicode minus sign."""
    return pc.replace_substring(pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFKC")), MINUS_SIGN, "-")


def strip_unit(texts: pa.ChunkedArray, unit: str) -> pa.ChunkedArray:
    """Remove one `unit` symbol before or after the digits of normalized `texts`; leave other values unchanged."""
    symbol, digits = re.escape(unit), f"[0-9.,{GROUP_SEPARATORS}]*[0-9][.,]?"
    pattern = f"^(?:([+-]?){symbol} ?([+-]?{digits})|([+-]?{digits}) ?{symbol})$"
    return pc.replace_substring_regex(texts, pattern, r"\1\2\3")


def _match_number_patterns(texts: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    """Return, for each decimal separator, a mask of the `texts` that are valid numbers with that separator."""
    return {
        separator: pc.match_substring_regex(texts, f"^{pattern}$")
        for separator, pattern in NUMBER_PATTERNS.items()
    }


def _has_match(texts: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _compute_magnitude_range(texts: pa.ChunkedArray) -> tuple[float, float]:
    """Return the minimum and maximum absolute value of the `texts` that have no thousands separator."""
    ungrouped = texts.filter(pc.match_substring_regex(texts, r"^[+-]?[0-9]+(?:[.,][0-9]+)?$"))
    magnitudes = np.abs(pc.replace_substring(ungrouped, ",", ".").cast(pa.float64()).to_numpy())
    return (float(magnitudes.min()), float(magnitudes.max())) if len(magnitudes) else _EMPTY_RANGE


def _collect_unit_evidence(texts: pa.ChunkedArray, unit: str) -> NumberEvidence:
    """Collect the number format evidence of the distinct `texts`, from which the symbol `unit` has been removed."""
    matches = _match_number_patterns(texts)
    if not any(pc.any(mask).as_py() for mask in matches.values()):
        return NumberEvidence()
    ambiguous = texts.filter(pc.match_substring_regex(texts, AMBIGUOUS_PATTERN))
    return NumberEvidence(
        frozenset(
            separator
            for separator, other_separator in (".,", ",.")
            if pc.any(pc.and_not(matches[separator], matches[other_separator])).as_py()
        ),
        frozenset([unit]),
        tuple(pc.unique(ambiguous).sort()[:MAX_AMBIGUOUS_VALUES].to_pylist()),
        frozenset(character for character in ".," if _has_match(ambiguous, f"[{character}]")),
        _compute_magnitude_range(ambiguous),
        _compute_magnitude_range(texts) if unit == "%" else _EMPTY_RANGE,
        _has_match(texts, r"^[+-]?[1-9][0-9]{0,2}$"),
        _has_match(texts, r"^[+-]?[1-9][0-9]{4,}$"),
    )


def _collect_exhaustive_evidence(texts: pa.ChunkedArray) -> NumberEvidence:
    """Collect the number format evidence of every distinct value in `texts`."""
    distinct = pa.chunked_array([pc.unique(texts).drop_null()])
    distinct = normalize_texts(distinct.filter(pc.match_substring_regex(distinct, "^[^A-DF-Za-df-z]*$")))
    if not len(distinct):
        return NumberEvidence()
    evidence = _collect_unit_evidence(distinct, "")
    if evidence.units and not _has_match(distinct, _NONZERO_PATTERN):
        # Zero is the same in every unit, so "0" is consistent with "29%".
        evidence = evidence._replace(units=frozenset())
    with_symbol = distinct.filter(pc.match_substring_regex(distinct, f"[{UNIT_SYMBOLS}]"))
    for unit in UNIT_SYMBOLS if len(with_symbol) else "":
        with_unit = with_symbol.filter(pc.match_substring(with_symbol, unit))
        evidence = evidence.merge_batch(_collect_unit_evidence(strip_unit(with_unit, unit), unit))
    return evidence


def collect_evidence(values: pd.Series, exhaustive: bool = False) -> NumberEvidence:
    """Collect the evidence of the number format of `values`.

    Unless `exhaustive` is true, the result for an unambiguous column of unitless numbers has only `separators` set.
    That is sufficient to parse `values`, but not to merge the evidence with that of a batch that is ambiguous or has
    a unit.
    """
    if has_numeric_dtype(restore_value_codes(values)):
        return NumberEvidence()
    texts = convert_to_text(values)
    if exhaustive:
        return _collect_exhaustive_evidence(texts)
    head = texts[: _HEAD_VALUE_COUNT**2].drop_null()
    # Ignore zeros, because a plain "0" also occurs in a column whose other numbers have a unit.
    head = head.filter(pc.match_substring_regex(head, "[1-9]"))
    head_matches = [
        frozenset(separator for separator, pattern in NUMBER_PATTERNS.items() if re.fullmatch(pattern, text))
        for text in head[:_HEAD_VALUE_COUNT].to_pylist()
    ]
    if any(head_matches):
        max_counts = sorted(pc.max(pc.count_substring(texts, separator)).as_py() or 0 for separator in ".,")
        separators = next((matches for matches in head_matches if len(matches) == 1), frozenset[str]())
        if max_counts == [0, 0] or (max_counts == [0, 1] and separators):
            return NumberEvidence(separators)
    return _collect_exhaustive_evidence(texts)

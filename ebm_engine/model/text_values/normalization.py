"""Interpretation of one text value, for all inputs: a missing-value token, a number or a category label.

Labels are compared at one of three strictness levels. Each level also equates what the previous one does.

1. Exact, `convert_legacy_label`: only representations of one Python value are equal ("1", "1.0" and
   "True"). It is for lookups that must agree with InterpretML.
2. Case-insensitive, `casefold_label`: case and surrounding whitespace are also ignored (" Male" and
   "male"). It pairs the labels of two models.
3. By value, `compute_category_key`: Unicode forms, inner whitespace and number formats are also ignored
   ("1,000" and "1e3"). It matches a table's values to a model's labels.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Literal

import numpy as np

from ebm_engine.model.columns import LabelColumn, convert_legacy_label, format_label

#: None if the separator is unknown.
type DecimalSeparator = Literal[".", ","] | None

#: The strings that `pandas.read_csv` converts to NaN by default, in any column.
PANDAS_MISSING_TOKENS = frozenset(
    {"", "NA", "N/A", "n/a", "#NA", "#N/A", "#N/A N/A", "<NA>", "NULL", "null", "None"}
    | {sign + token for sign in ("", "-") for token in ("NaN", "nan", "1.#IND", "1.#QNAN")}
)
_MISSING_TOKENS = PANDAS_MISSING_TOKENS | {"?", ".", "\\N", "NaT"}
CASEFOLDED_MISSING_TOKENS = frozenset(token.casefold() for token in _MISSING_TOKENS)
NUMBER_WORDS = {
    "true": "1",
    "false": "0",
    "inf": "inf",
    "-inf": "-inf",
    "infinity": "inf",
    "-infinity": "-inf",
}
#: Thousands separators other than the point and the comma.
GROUP_SEPARATORS = " '’"
MINUS_SIGN = "−"
IGNORED_CHARACTERS = "\0\u200b\ufeff"
_MAX_FLOAT32 = float(np.finfo(np.float32).max)


def _build_number_pattern(decimal_separator: str, thousands_separators: str) -> str:
    integer_part = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands_separators}{GROUP_SEPARATORS}][0-9]{{3}})+)"
    mantissa = rf"{integer_part}(?:[{decimal_separator}][0-9]*)?|[{decimal_separator}][0-9]+"
    return rf"[+-]?(?:{mantissa})(?:[eE][+-]?[0-9]{{1,3}})?"


#: The regular expression of a number, by decimal separator.
NUMBER_PATTERNS = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}


def normalize_text(text: str) -> str:
    """Apply NFKC normalization, remove invisible characters and collapse whitespace."""
    return " ".join(re.sub(f"[{IGNORED_CHARACTERS}]", "", unicodedata.normalize("NFKC", text)).split())


def casefold_text(text: str) -> str:
    """Apply `normalize_text` and case folding."""
    return normalize_text(text).casefold()


def is_missing_token(text: str) -> bool:
    return casefold_text(text) in CASEFOLDED_MISSING_TOKENS


def find_missing_labels(labels: Iterable[str]) -> set[str]:
    """Return the `labels` of a text column that training treats as missing.

    Missing-value tokens are case-sensitive, so "none" and "Na" are normally categories. If the column also contains
    the exact token ("None", "NA"), its case variants are missing too, because scoring ignores case.
    """
    candidates = [label for label in labels if is_missing_token(label)]
    tokens = {casefold_text(label) for label in candidates if normalize_text(label) in _MISSING_TOKENS}
    return {label for label in candidates if casefold_text(label) in tokens}


def normalize_number(text: str, decimal_separator: DecimalSeparator = None) -> str | None:
    """Convert `text` to Python's number syntax, or return None if it is not a number.

    For ambiguous text such as "1,234", return None unless `decimal_separator` is given.
    """
    text = casefold_text(text).replace(MINUS_SIGN, "-")
    candidates = {
        separator: re.sub(f"[^0-9e+{separator}-]", "", text).replace(separator, ".")
        for separator, pattern in NUMBER_PATTERNS.items()
        if re.fullmatch(pattern, text)
    }
    if len(candidates) == 2:
        return None if decimal_separator is None and "," in text else candidates[decimal_separator or "."]
    return next(iter(candidates.values()), NUMBER_WORDS.get(text))


def narrow_float32_label(label: str) -> str:
    """Shorten `label` if it is a non-integer number that a float32 represents exactly.

    For example, "0.10000000149011612" becomes "0.1". Any other `label` is returned unchanged.
    """
    value = float(normalize_number(label, ".") or "nan")
    is_float32 = abs(value) <= _MAX_FLOAT32 and float(np.float32(value)) == value
    return str(np.float32(value)) if is_float32 and not value.is_integer() else label


def casefold_label(label: object) -> str:
    """Return a comparison key for `label` that ignores case, surrounding whitespace and legacy forms such as "1.0"."""
    return convert_legacy_label(format_label(label).strip()).casefold()


def compute_category_key(text: str, decimal_separator: DecimalSeparator = ".") -> str | Decimal:
    """Return a comparison key for `text` that is equal for all representations of a category.

    For example, "1", "1.0" and "TRUE" have one key, and so do "Male" and "male".
    """
    number = normalize_number(text, decimal_separator)
    return casefold_text(text) if number is None else Decimal(number)


def build_matcher(
    candidates: Iterable[str], *key_functions: Callable[[str], object]
) -> Callable[[str], str | None]:
    """Build a function that maps a text to the matching element of `candidates`, or to None.

    The function tries `key_functions` in order, and stops at the first one under which exactly one candidate has the
    same key as the text.
    """
    names = list(dict.fromkeys(candidates))
    indexes: list[dict[object, list[str]]] = [defaultdict(list) for _ in key_functions]
    for key, index in zip(key_functions, indexes, strict=True):
        for name in names:
            index[key(name)].append(name)

    def find_match(text: str) -> str | None:
        matches = (index.get(key(text), []) for key, index in zip(key_functions, indexes, strict=True))
        return next((names[0] for names in matches if len(names) == 1), None)

    return find_match


def build_category_matcher(
    labels: Iterable[str], decimal_separator: DecimalSeparator = None
) -> Callable[[str], str | None]:
    """Build a function that maps a table's value to one of a model's `labels`, or to None.

    `decimal_separator` applies to the value only; `labels` always use a decimal point.
    """
    labels = list(labels)
    match_by_text = build_matcher(labels, str, normalize_text, casefold_text)
    match_by_value = build_matcher(
        labels, compute_category_key, lambda text: compute_category_key(narrow_float32_label(text))
    )

    def find_label(text: str) -> str | None:
        label = match_by_text(text)
        return match_by_value(normalize_number(text, decimal_separator) or text) if label is None else label

    return find_label


def rename_labels(column: LabelColumn, rename: Callable[[str], str | None]) -> LabelColumn:
    """Apply `rename` to each label of `column`. Equal results are merged, and None becomes missing."""
    code_by_name: dict[str, int] = {}
    names = map(rename, column.labels)
    codes = [-1 if name is None else code_by_name.setdefault(name, len(code_by_name)) for name in names]
    return LabelColumn(np.array([*codes, -1], dtype=np.int32)[column.codes], tuple(code_by_name))


def match_labels(
    column: LabelColumn, known_labels: Iterable[str], decimal_separator: DecimalSeparator
) -> LabelColumn:
    """Rename the labels of `column` to `known_labels`. An unmatched missing-value token becomes missing."""
    match = build_category_matcher(known_labels, decimal_separator)

    def resolve_label(text: str) -> str | None:
        label = match(text)
        return label if label is not None else None if is_missing_token(text) else text

    return rename_labels(column, resolve_label)

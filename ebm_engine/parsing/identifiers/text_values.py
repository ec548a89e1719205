"""Classification of a categorical column by its header, its labels and their row counts."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ebm_engine.model import FloatArray
from ebm_engine.model.text_values.normalization import is_missing_token, normalize_number, normalize_text
from ebm_engine.parsing.identifiers.date_text import is_date
from ebm_engine.parsing.identifiers.headers import HeaderEvidence, IdentifierKind, classify_header
from ebm_engine.parsing.identifiers.numeric_values import MIN_HEADER_VALUES, MIN_UNIQUE_VALUES
from ebm_engine.parsing.identifiers.person_names import contains_frequent_name, split_name

_LABEL_SAMPLE_SIZE, _MAX_LABEL_LENGTH = 200, 300
#: The largest plausible number of rows per person, such as visits.
_MAX_ROWS_PER_PERSON = 20
#: Without other evidence, a column holds identifiers if it has at least _MIN_SPARSE_CATEGORIES categories and the
#: category of the median row has at most _MAX_SPARSE_ROWS rows.
_MIN_SPARSE_CATEGORIES, _MAX_SPARSE_ROWS = 100, 10
_EMAIL = re.compile(r"[\w.+-]@[\w-]+\.\w")
_PHONE = re.compile(r"\+?(?:[ ()./-]{0,2}\d){7,15}(?: ?(?:x|ext\.?) ?\d+)?")
_RANGE = re.compile(r"\d+[05] ?- ?\d+[049]|\d+1 ?- ?\d+0")
_STREET = re.compile(r"\d+\w? .*\b(?:street|st|road|rd|avenue|ave|lane|drive|way|boulevard|blvd)\b.*")
#: Full British and Canadian postcodes, which cover a few households each.
_POSTCODE = re.compile(r"[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2}|[a-z]\d[a-z] ?\d[a-z]\d")
_LONG_CODE = re.compile(r"[a-z#_/-]{0,8}\d{6,}\w?|[0-9a-f-]{16,}")
_SERIAL_CODE = re.compile(r"\D*\d[\d_/-]*")


def _compute_match_fraction(labels: Sequence[str], predicate: Callable[[str], object]) -> float:
    return sum(bool(predicate(label)) for label in labels) / len(labels)


def _is_phone_number(text: str) -> bool:
    is_number = text[0] not in "+0" and normalize_number(text) is not None
    return bool(_PHONE.fullmatch(text)) and not is_number and not _RANGE.fullmatch(text)


def _is_address(text: str) -> bool:
    return bool(_STREET.fullmatch(text) or _POSTCODE.fullmatch(text))


def _classify_by_pattern(texts: Sequence[str]) -> IdentifierKind | None:
    """Return the identifier kind that the format of the case-folded `texts` indicates, or None.

    The formats are e-mail addresses, dates, postal addresses and phone numbers. They identify a person even in a
    column with few distinct values.
    """
    if _compute_match_fraction(texts, _EMAIL.search) >= 0.2:
        return "e-mail addresses"
    if _compute_match_fraction(texts, is_date) > 0.5:
        return "dates"
    if len(texts) >= MIN_HEADER_VALUES and _compute_match_fraction(texts, _is_address) > 0.5:
        return "addresses"
    if len(texts) >= MIN_HEADER_VALUES and _compute_match_fraction(texts, _is_phone_number) > 0.5:
        is_formatted = _compute_match_fraction(texts, str.isdecimal) < 0.5
        return "phone numbers" if is_formatted else "record identifiers"
    return None


def _are_person_names(labels: Sequence[str], header: HeaderEvidence, has_small_groups: bool) -> bool:
    names = [split_name(label) for label in labels]
    frequent_fraction = sum(map(contains_frequent_name, names)) / len(names)
    full_name_fraction = sum(len(words) > 1 for words in names) / len(names)
    if header.is_category:
        return frequent_fraction >= 0.6 and full_name_fraction >= 0.8
    if frequent_fraction >= 0.5 and (len(labels) >= MIN_HEADER_VALUES or full_name_fraction >= 0.8):
        return True
    if len(labels) < MIN_HEADER_VALUES:
        return False
    is_capitalized = _compute_match_fraction(labels, lambda label: label.istitle() or label.isupper()) >= 0.7
    return (frequent_fraction >= 0.25 and len(labels) >= MIN_UNIQUE_VALUES) or (
        full_name_fraction >= 0.8 and is_capitalized and (header.is_person or has_small_groups)
    )


def _are_serial_codes(texts: Sequence[str]) -> bool:
    """Return whether `texts` are a shared prefix or zero padding, followed by digits: P017, 00017."""
    codes = [text for text in texts if _SERIAL_CODE.fullmatch(text)]
    has_prefix = len({code[0] for code in codes}) == 1 and not codes[0][0].isdecimal()
    is_padded = any(re.fullmatch(r"0\d{3,}", code) for code in codes)
    return len(codes) >= 0.9 * len(texts) and (has_prefix or is_padded)


def classify_labels(name: str, labels: Sequence[str], row_counts: FloatArray | None) -> IdentifierKind | None:
    """Return the kind of identifier, date or free text that the categorical column `name` holds, or None.

    `labels` are the column's distinct values. `row_counts` gives the number of rows per label, or is None if
    unknown.
    """
    sample = [
        normalize_text(label[:_MAX_LABEL_LENGTH])
        for label in labels[:: len(labels) // _LABEL_SAMPLE_SIZE + 1]
    ]
    sample = [label for label in sample if not is_missing_token(label)]
    if not sample:
        return None
    header, texts = classify_header(name), [label.casefold() for label in sample]
    if kind := _classify_by_pattern(texts):
        return kind
    has_many_labels = len(labels) >= MIN_UNIQUE_VALUES
    if row_counts is None:
        is_mostly_unique = has_rare_labels = len(labels) >= _MIN_SPARSE_CATEGORIES and not header.is_category
        group_size = np.inf
    else:
        # The most frequent label may be a placeholder, such as "none" among comments.
        counts = np.sort(row_counts)[: max(len(labels) - 1, 1)]
        is_mostly_unique = bool(len(labels) > row_counts.sum() / 2 or len(counts) >= 0.9 * counts.sum())
        has_rare_labels = bool(np.median(counts) <= 2)
        group_size = counts[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    has_small_groups = has_many_labels and group_size <= _MAX_ROWS_PER_PERSON
    if _are_person_names(sample, header, has_small_groups):
        return "names"
    min_labels = MIN_UNIQUE_VALUES if header.kind in ("record identifiers", "dates") else MIN_HEADER_VALUES
    if header.kind and len(labels) >= (MIN_HEADER_VALUES if is_mostly_unique else min_labels):
        return header.kind
    word_count = np.mean([len(text.split()) for text in texts])
    if not header.is_category and (
        (word_count >= 3 and has_rare_labels and len(labels) >= MIN_HEADER_VALUES)
        or (word_count >= 5 and has_many_labels)
    ):
        return "free text"
    if not has_many_labels:
        return None
    if is_mostly_unique and (row_counts is not None or _compute_match_fraction(texts, _LONG_CODE.fullmatch)):
        return "free text" if word_count >= 3 else "record identifiers"
    if header.is_category or header.is_measurement:
        return None
    is_identifier = (
        _compute_match_fraction(texts, _LONG_CODE.fullmatch) >= 0.8
        or (has_small_groups and _are_serial_codes(texts))
        or (len(labels) >= _MIN_SPARSE_CATEGORIES and group_size <= _MAX_SPARSE_ROWS)
    )
    return "record identifiers" if is_identifier else None

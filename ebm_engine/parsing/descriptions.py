"""Parsing of the category labels, reference ranges and units that people write in a data dictionary."""

import re

from ebm_engine.errors import InputError
from ebm_engine.model.text_values.normalization import normalize_number, normalize_text

type ReferenceRange = tuple[float | None, float | None]

_NUMBER = r"[-+−]?(?:\d+(?:[.,]\d+)*|[.,]\d+)(?:e[-+]?\d+)?"
_UNIT_SUFFIX = r"\s*(?P<unit>(?:[^\d\s.,;:–—-]|10[\^*]).*)?"
_RANGE_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<low>{_NUMBER})\s*%?\s*(?:[-–—−]|to|\.\.)\s*(?P<high>{_NUMBER}){_UNIT_SUFFIX}",
        rf"(?:<=?|≤|up to|under|below)\s*(?P<high>{_NUMBER}){_UNIT_SUFFIX}",
        rf"(?:>=?|≥|at least|over|above)\s*(?P<low>{_NUMBER}){_UNIT_SUFFIX}",
        rf"(?P<low>{_NUMBER})\s*or more",
    )
]
_UNIT_FACTOR = (
    r"(?:(?:[kcdmnpfuμ]|mc)?(?:g|l|m|mol|eq|i?u|osm|pa|s)(?:\^?[23])?|mm ?hg|cm ?h2o|[x×]? ?10[\^*e]?\d+|1\.73 ?m\^?2"
    r"|%|°? ?[cf]|bpm|lbs?|oz|ft|inch(?:es)?|kcal|min|h|hrs?|yrs?|celsius|fahrenheit"
    r"|(?:year|month|week|day|hour|minute|second|beat|breath|cell|point|pound|kilogram|gram)s?|copies)"
)
_UNIT_NOTE = re.compile(
    rf"\(?(?:in |units?: ?)?(?P<unit>/?{_UNIT_FACTOR}(?:(?: ?/ ?| per ){_UNIT_FACTOR})*)\)?", re.IGNORECASE
)


def find_unit_in_note(note: str) -> str | None:
    """Return the unit of measurement that the free-text `note` consists of, or None if it is any other text."""
    match = _UNIT_NOTE.fullmatch(normalize_text(note))
    return match and match["unit"].replace("m2", "m²")


def parse_range_bound(text: str) -> float | None:
    """Parse one bound of a reference range; None if `text` is empty."""
    if not text:
        return None
    if (number := normalize_number(text)) is None:
        raise InputError(f"The reference limit '{text}' is not a clear number; write it as 1200 or 1.2.")
    return float(number)


def parse_reference_range(text: str) -> tuple[ReferenceRange, str]:
    """Parse a range such as "0.6-1.2 mg/dL" or "< 5", and return `(range, unit)`. Empty `text` gives two open ends."""
    if not (stripped := text.strip().strip("'[]() ")):
        return (None, None), ""
    for pattern in _RANGE_PATTERNS:
        if match := pattern.fullmatch(stripped):
            groups = match.groupdict("")
            # Any other suffix, such as "(men)" or a second range, qualifies the range.
            if not (unit := groups.get("unit", "")) or find_unit_in_note(unit):
                low, high = (parse_range_bound(groups.get(name, "")) for name in ("low", "high"))
                return (low, high), unit
    raise InputError(f"The reference range '{text}' is unclear; write it as '0.6 to 1.2', '< 5' or '> 60'.")


def parse_labels(text: str, is_redcap: bool = False) -> list[tuple[str, str]]:
    """Parse "0 = No | 1 = Yes" or "0, No | 1, Yes" to `(code, label)` pairs. A label may be empty.

    Line breaks, semicolons and commas also separate pairs. If `is_redcap`, a code always ends at the first comma.
    """
    if not text.strip():
        return []
    delimiters = [","] if is_redcap else [r"\s=(?:\s|$)", r"(?<![<>])=", ":", ",", r"\s[-–]\s"]
    separators = [r"\s\|\s|\n", r"[|\n]", *[";", ","] * (not is_redcap)]
    splits = [[item.strip() for item in re.split(pattern, text) if item.strip()] for pattern in separators]
    for items in [items for items in splits if len(items) > 1] or splits[:1]:
        for delimiter in delimiters:
            pairs = [re.split(delimiter, item, maxsplit=1) for item in items]
            if all(len(pair) == 2 and pair[0].strip() for pair in pairs):
                return [(code.strip(), label.strip()) for code, label in pairs]
    if text.count("=") == 1 and "|" not in text:
        code, _, label = text.partition("=")
        return [(code.strip(), label.strip())]
    raise InputError(f"The labels '{text[:60]}' are unclear; write them as '0 = No | 1 = Yes'.")


def format_labels(labels: dict[str, str]) -> str:
    """Format `labels` as the text that `parse_labels` reads."""
    return " | ".join(f"{code} = {label}".rstrip() for code, label in labels.items())

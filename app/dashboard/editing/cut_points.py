"""Parsing of a typed list of cut points."""

import math
import re

from ebm_engine.errors import InputError
from ebm_engine.model.text_values.normalization import normalize_number


def parse_cut_points(text: str, label: str) -> tuple[float, ...]:
    """Parse `text` as numbers separated by semicolons, or by a comma and a space, and return them sorted.

    A decimal comma is accepted only if `text` has a semicolon, because "65,80" alone can be one number or two. Raise
    an InputError that names the field's visible `label` for an ambiguous or invalid item.
    """
    has_semicolon, values = ";" in text, set()
    for item in filter(None, map(str.strip, re.split(";" if has_semicolon else r",(?:\s|$)", text))):
        if re.search(r"\s" if has_semicolon else r"[\s,]", item):
            raise InputError(
                f"{label}: '{item}' could be one number or several. Separate them with semicolons, like 1.5; 65; 80."
            )
        normalized_text = normalize_number(item)
        if normalized_text is None or not item[-1].isdigit() or not math.isfinite(float(normalized_text)):
            raise InputError(f"{label}: '{item}' is not a clear number. Write the list like 1.5; 65; 80.")
        values.add(float(normalized_text))
    if not values:
        raise InputError(f"Type at least one number for “{label}”.")
    return tuple(sorted(values))

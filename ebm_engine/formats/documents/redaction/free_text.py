"""Replacement of identifying values in text that reviewers typed."""

import re
from collections.abc import Iterable

from ebm_engine.model import CategoricalAxis, Model
from ebm_engine.model.text_values.normalization import casefold_text, is_missing_token
from ebm_engine.parsing.identifiers import IdentifierKind

REDACTED = "[redacted]"
#: Smaller numbers are common in text for other reasons, such as ages and years.
_MIN_REDACTED_NUMBER = 10_000
_MIN_LABEL_LENGTH = 3
_PLACEHOLDERS = frozenset({"unknown", "other", "none", "missing", "yes"})
_WORD = re.compile(r"[^\W_]+")
_NUMBER = re.compile(r"\d{1,3}(?:[,. ]\d{3}(?!\d))+|\d+")


class ValueRedactor:
    """A registry of identifying labels and number ranges, which replaces their occurrences in text."""

    def __init__(self) -> None:
        self._labels: set[tuple[str, ...]] = set()
        self._label_lengths: set[int] = set()
        self._name_parts: set[str] = set()
        self._ranges: list[tuple[float, float]] = []

    def add_labels(self, labels: Iterable[str], kind: IdentifierKind) -> None:
        """Register `labels` for redaction. Matching ignores letter case and punctuation."""
        for label in labels:
            words = tuple(map(casefold_text, _WORD.findall(label)))
            is_common_word = len(words) == 1 and (kind == "free text" or words[0] in _PLACEHOLDERS)
            if len("".join(words)) < _MIN_LABEL_LENGTH or is_common_word or is_missing_token(label):
                continue
            self._labels.add(words)
            self._label_lengths.add(len(words))
            if kind == "names":
                self._name_parts.update(word for word in words if len(word) >= _MIN_LABEL_LENGTH)

    def add_numbers(self, values: Iterable[float]) -> None:
        """Register the range of `values` for redaction, widened by 10% on each side.

        The margin is needed because `values` may be bin cuts, which span less than the training values. Numbers
        below `_MIN_REDACTED_NUMBER` are never redacted.
        """
        if ordered := sorted(values):
            margin = (ordered[-1] - ordered[0]) / 10
            self._ranges.append((max(ordered[0] - margin, _MIN_REDACTED_NUMBER), ordered[-1] + margin))

    def add_feature(self, model: Model, name: str, kind: IdentifierKind) -> None:
        """Register the values that `model` stores for the feature `name`."""
        feature = model.get_feature(name)
        numbers = list(feature.bounds or ())
        self.add_labels(feature.spellings, kind)
        for axis in {term.get_axis(name) for term in model.get_feature_terms(name)}:
            if isinstance(axis, CategoricalAxis):
                self.add_labels(axis.bin_by_label, kind)
            else:
                numbers += axis.cuts.tolist()
        self.add_numbers(numbers)

    def is_identifying_number(self, value: float) -> bool:
        return any(low <= value <= high for low, high in self._ranges)

    def _redact_number(self, match: re.Match[str]) -> str:
        candidates = [re.sub(r"\D", "", match[0]), *re.findall(r"\d+", match[0])]
        return (
            REDACTED
            if any(self.is_identifying_number(float(candidate)) for candidate in candidates)
            else match[0]
        )

    def redact_text(self, text: str) -> str:
        """Return `text` with each registered label, word of a name, and number replaced by `REDACTED`.

        Matching ignores letter case.
        """
        matches = list(_WORD.finditer(text))
        words = [casefold_text(match[0]) for match in matches]
        parts, copied_offset, index = [], 0, 0
        while index < len(words):
            is_name_part = words[index] in self._name_parts
            lengths = (
                label_length
                for label_length in self._label_lengths
                if tuple(words[index : index + label_length]) in self._labels
            )
            length = min(max(lengths, default=int(is_name_part)), len(words) - index)
            if length:
                parts += [text[copied_offset : matches[index].start()], REDACTED]
                copied_offset = matches[index + length - 1].end()
            index += length or 1
        return _NUMBER.sub(self._redact_number, "".join([*parts, text[copied_offset:]]))

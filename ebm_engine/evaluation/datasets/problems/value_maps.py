"""Proposals for text that a model cannot read: unseen categories, censored values, and words in a numeric column."""

import difflib
import re
from collections.abc import Iterator, Sequence

import numpy as np

from ebm_engine.evaluation.datasets.binding import list_known_labels
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.problems.feature_sample import FeatureSample
from ebm_engine.evaluation.datasets.problems.missing_codes import is_conventional_code
from ebm_engine.evaluation.datasets.problems.problem import MatchProblem
from ebm_engine.formatting import format_count, format_list
from ebm_engine.model import LabelColumn
from ebm_engine.model.columns import convert_to_labels, format_label
from ebm_engine.model.text_values.normalization import casefold_text, normalize_number
from ebm_engine.model.yes_no import is_no_label, is_yes_label
from ebm_engine.parsing.column_mapping import find_limit, read_mapped_numbers
from ebm_engine.parsing.mapping_descriptions import describe_values

_MAX_MAPPED_VALUES = 30
_MAX_COMPARED_LABELS = 300
_MIN_SPELLING_SIMILARITY = 0.88
_MISSING_WORDS = re.compile(
    r"-+|\?+|\*+|unk|unknown|missing|n\.?[ad]\.?|n/d|nk|not (?:done|known|recorded|measured|available|applicable)"
    r"|refused|pending|#[a-z/0]+[!?]"
)


def count_unknown_values(dataset: Dataset, feature: str) -> dict[str, int]:
    """Count the rows of each unseen category or unreadable text of `feature`, most frequent first."""
    column = dataset.rows.columns[feature]
    known_labels = set(list_known_labels(dataset.model, feature))
    if not isinstance(column, LabelColumn):
        name, mapping = dataset.binding.columns.get(feature), dataset.binding.get_mapping(feature)
        if name is None:
            return {}
        if dataset.binding.unreadable_as_missing:
            column = read_mapped_numbers(dataset.frame[name], mapping, dataset.number_formats[feature])
        if column.unreadable is None:
            return {}
        column = convert_to_labels(dataset.frame[name][column.unreadable])
    counts = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)[1:]
    return {
        column.labels[code]: int(counts[code])
        for code in np.argsort(-counts, kind="stable")
        if counts[code] and column.labels[code] not in known_labels
    }


def list_answer_labels(feature: FeatureSample) -> tuple[str, str] | None:
    """Return the values for no and for yes of a feature that has exactly these two, and otherwise None."""
    labels = list_known_labels(feature.dataset.model, feature.name)
    if feature.feature.kind == "continuous":
        return (
            ("0", "1") if feature.feature.bounds == (0, 1) and feature.feature.n_unique in (2, None) else None
        )
    no_labels, yes_labels = list(filter(is_no_label, labels)), list(filter(is_yes_label, labels))
    return (no_labels[0], yes_labels[0]) if len(labels) == 2 and no_labels and yes_labels else None


def _remove_punctuation(text: str) -> str:
    """Casefold `text`, and remove the spaces and punctuation that cannot be part of a number, sign or grade."""
    return re.sub(r"[\s_']+|(?<=[^\W\d])[-./](?=[^\W\d])|\.$", "", casefold_text(text))


def _is_abbreviation(short: str, long: str) -> bool:
    return short.isalpha() and long.startswith(short) and len(long) >= max(4, 2 * len(short))


def _find_similar_label(text: str, labels: Sequence[str]) -> str | None:
    """Return the only one of `labels` that `text` spells differently, abbreviates or is abbreviated by."""
    key, keys = _remove_punctuation(text), {label: _remove_punctuation(label) for label in labels}
    matches = [label for label in labels if keys[label] == key] or [
        label for label in labels if _is_abbreviation(key, keys[label]) or _is_abbreviation(keys[label], key)
    ]
    if not matches and key.isalpha():
        # A typing error rarely changes either end of a word, whereas a negation or a grade does.
        candidates = [label for label in labels if (keys[label][:2], keys[label][-2:]) == (key[:2], key[-2:])]
        matches = [
            label
            for label in candidates
            if difflib.SequenceMatcher(None, key, keys[label]).ratio() >= _MIN_SPELLING_SIMILARITY
            and not re.search(r"(?:^|\W)[ivx]+$", label.casefold())
        ]
    return matches[0] if len(matches) == 1 else None


def _propose_values(feature: FeatureSample, texts: Sequence[str]) -> dict[str, str]:
    """Map each of `texts` to the value of `feature` that it evidently means, and omit the others."""
    answers = list_answer_labels(feature)
    # All texts must be answers: the 1 of the codes 1 and 2 need not mean yes, nor the F of F and M false.
    if answers and all(is_no_label(text) or is_yes_label(text) for text in texts):
        return {text: answers[is_yes_label(text)] for text in texts}
    labels = list_known_labels(feature.dataset.model, feature.name)[:_MAX_COMPARED_LABELS]
    return {text: label for text in texts if (label := _find_similar_label(text, labels)) is not None}


def find_text_codes(feature: FeatureSample, counts: dict[str, int]) -> dict[str, int]:
    """Return the entries of `counts`, from `count_unknown_values`, that appear to mean missing."""
    labels = list_known_labels(feature.dataset.model, feature.name)
    numbers = {float(number) for text in (*labels, *counts) if (number := normalize_number(text, "."))}

    def is_code(text: str) -> bool:
        if (number := normalize_number(text, ".")) is None:
            return _MISSING_WORDS.fullmatch(casefold_text(text)) is not None
        # A number next to another category, such as 9 after 8, is more probably a new category. So is a lone 0.
        value = float(number)
        is_adjacent = value > 0 and bool({value - 1, value + 1} & numbers)
        return is_conventional_code(format_label(value)) and value != 0 and not is_adjacent

    return {text: count for text, count in list(counts.items())[:_MAX_MAPPED_VALUES] if is_code(text)}


def iterate_value_problems(feature: FeatureSample, counts: dict[str, int]) -> Iterator[MatchProblem]:
    """Yield the problems of the unknown values `counts` of `feature`: censored, mappable, and all others."""
    is_continuous = feature.feature.kind == "continuous"
    censored = [text for text in counts if is_continuous and normalize_number(find_limit(text) or "", ".")]
    if censored and not feature.mapping.reads_limits:
        row_count = sum(counts[text] for text in censored)
        yield MatchProblem(
            kind="censored",
            features=(feature.name,),
            row_count=row_count,
            message=f"'{feature.column}' gives a limit instead of a number in {format_count(row_count, 'row')}: "
            f"{format_list(censored)}.",
            remedies=feature.build_remedies(reads_limits=True),
            remedy_label=f"Read {censored[0]} as {find_limit(censored[0])}",
        )
        counts = {text: counts[text] for text in counts.keys() - set(censored)}
    texts = sorted(counts, key=lambda text: (-counts[text], text))
    values = _propose_values(feature, texts[:_MAX_MAPPED_VALUES]) if texts else {}
    labels = list_known_labels(feature.dataset.model, feature.name)
    description = "is not a clear number" if is_continuous else "has a category that the model never saw"
    mismatch = feature.find_mismatch("unreadable" if is_continuous else "unseen_category")
    assert mismatch is not None
    for is_mapped, group in ((True, list(values)), (False, [text for text in texts if text not in values])):
        if not (row_count := sum(counts[text] for text in group)):
            continue
        examples = format_list(text[:60] for text in group)
        message = f"'{feature.column}' {description} in {format_count(row_count, 'row')}: {examples}."
        if row_count == mismatch.count:
            message = mismatch.problem
        if not is_mapped:
            message += f" The model has {format_list(labels)}." * bool(labels) + f" {mismatch.consequence}"
        yield MatchProblem(
            kind=mismatch.kind,
            features=(feature.name,),
            row_count=row_count,
            message=message,
            remedies=feature.build_remedies(values=feature.mapping.values | values) if is_mapped else (),
            remedy_label=f"Read {describe_values(values)}" if is_mapped else "",
            code="mappable" if is_mapped else "",
            mismatch=mismatch,
        )

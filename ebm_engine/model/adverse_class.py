"""Infer from names which of two classes is the harmful outcome."""

import re
from collections.abc import Sequence

_ADVERSE_WORD = re.compile(
    "abnormal|bad|cancer|churn(ed)?|complication|dead|deaths?|deceased|default(ed)?|delinquent|denied|die[ds]"
    "|diseased?|expired|fail(ed|ure)?|fatal|fraud|ill|malignant|mortality|nonsurvivor|readmi(ssion|tted)"
    "|recurrence|rejected|relapse|sick|unfavou?rable"
)
_FAVOURABLE_WORD = re.compile(
    "accepted|alive|approved|benign|creditworthy|cured|favou?rable|good|healthy|lived|living|normal|(re)?paid"
    "|recover(ed|y)|remission|success(ful)?|surviv(al|e[ds]?|or)"
)
_NEGATIONS = frozenset({"no", "non", "not", "never", "without", "free"})


def classify_outcome_polarity(name: str) -> int:
    """Classify the class name or target name `name` as an adverse or a favourable outcome.

    Return 1 if it is adverse ("died"), -1 if it is favourable ("survived"), and 0 otherwise.
    """
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    # A favourable word takes precedence over an adverse one, as in "disease-free survival" and "cancer survivor".
    if any(map(_FAVOURABLE_WORD.fullmatch, words)):
        return 1 if words & (_NEGATIONS - {"free"}) else -1
    if any(map(_ADVERSE_WORD.fullmatch, words)):
        return -1 if words & _NEGATIONS else 1
    return 0


def find_adverse_label_index(labels: Sequence[str], target_name: str, yes_index: int | None) -> int | None:
    """Return the index of the adverse outcome among two `labels`, or None if the names do not determine it.

    If the labels mean yes and no, `yes_index` is the index of the "yes" label, and the polarity of `target_name`
    determines the result. Otherwise `yes_index` is None.
    """
    first_polarity, second_polarity = map(classify_outcome_polarity, labels)
    if first_polarity != second_polarity:
        return int(second_polarity > first_polarity)
    if yes_index is not None and (target_polarity := classify_outcome_polarity(target_name)):
        return yes_index if target_polarity > 0 else 1 - yes_index
    return None

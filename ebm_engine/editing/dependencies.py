"""The parts of a model on which the stored result of an edit depends."""

import re
from collections.abc import Iterable

from ebm_engine.editing.edits import Edit, Purify, Recalibrate, Refit, TermEdit
from ebm_engine.editing.history import Entry

# The suffix of `Recalibrate.aim` when the shift is computed from two entered means, and not from the model.
_TWO_MEANS_AIM_PATTERN = re.compile(r", from [-+.\de]+%?$")


def is_fit(edit: Edit) -> bool:
    """Return whether `edit` is a fit: a `Refit`, or a `Recalibrate` whose shift was computed from the model.

    A fit stores numbers that depend on the whole model, and recomputing them requires a dataset.
    """
    return isinstance(edit, Refit) or (
        isinstance(edit, Recalibrate) and not _TWO_MEANS_AIM_PATTERN.search(edit.aim)
    )


def select_fit_inputs(fit: Entry, entries: Iterable[Entry]) -> set[int]:
    """Return the ids of the `entries` on which the result of `fit` depends.

    These are the entries that precede `fit` and change a term or the intercept.
    """
    return {
        entry.id
        for entry in entries
        if entry.id < fit.id and any(change.terms or change.intercept is not None for change in entry.changes)
    }


def reads_intercept(edit: Edit) -> bool:
    """Return whether the result of `edit` depends on the intercept, which is the case for unit="outcome"."""
    return isinstance(edit, TermEdit) and edit.unit == "outcome"


def reads_terms(edit: Edit, terms: Iterable[frozenset[str]]) -> bool:
    """Return whether the result of `edit` can depend on one of `terms`, each given as its feature names."""
    key, feature = getattr(edit, "term", None), getattr(edit, "feature", None)
    if isinstance(edit, Purify):
        return any(term.issubset(edit.term) for term in terms)
    return any(feature in term if key is None else term == frozenset(key) for term in terms)

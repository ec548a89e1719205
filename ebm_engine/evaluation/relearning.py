"""Measurement of how much of each edit a refit has undone by changing the terms of correlated features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebm_engine.editing import Refit
from ebm_engine.editing.edits import Revert
from ebm_engine.editing.history import Entry, iterate_entry_models
from ebm_engine.editing.revert import find_reverted_ids
from ebm_engine.model import FloatArray, Model, Rows, TermKey, scoring

#: A relearned fraction at or above this value gets a warning.
MIN_WARNING_FRACTION = 0.1
_MIN_TERM_FRACTION, _MAX_LISTED_TERMS = 0.02, 3
_MAX_MATRIX_SIZE = 10_000_000


class RelearnedEdit(NamedTuple):
    """The extent to which a refit has undone one history entry. `sentence(model)` describes it."""

    entry_id: int
    summary: str
    #: The fraction of the edit that the refit undid: 0 if the edit persists, and 1 if it was reversed. It is the slope
    #: of a regression, over the rows, of the refit's score change on the score that the edit removed. It is capped at
    #: the fraction of the removed score that a linear combination of the refit's term changes can represent. Without
    #: the cap, a small edit would appear relearned whenever a large, correlated edit is.
    fraction: float
    #: The terms that contribute most to `fraction`, as (term key, contribution) pairs. It is empty if `fraction` is
    #: below `MIN_WARNING_FRACTION`.
    term_fractions: tuple[tuple[TermKey, float], ...]

    def sentence(self, model: Model) -> str:
        """Describe the relearned fraction and the terms that account for it.

        Parameters
        ----------
        model : Model
            The refitted model, which provides the titles of the terms.

        Returns
        -------
        str
            One sentence for the user.
        """
        if self.fraction < 0.005:
            return f"None of “{self.summary}” came back through other terms."
        names = ", ".join(
            f"{model.format_term_title(key)} {fraction:.0%}" for key, fraction in self.term_fractions
        )
        return f"{self.fraction:.0%} of “{self.summary}” came back through other terms{f' ({names})' * bool(names)}."


def _list_changed_terms(first: Model, second: Model) -> list[TermKey]:
    keys = dict.fromkeys(term.features for term in (*first.terms, *second.terms))
    return [key for key in keys if first.find_term(key) is not second.find_term(key)]


def _compute_score_change(
    first: Model, second: Model, keys: Sequence[TermKey], rows: Rows, weights: FloatArray
) -> FloatArray:
    """Compute how the summed scores of the terms `keys` change from model `first` to model `second` on `rows`.

    The result has its weighted mean subtracted, is multiplied by the square root of `weights`, and is flattened to
    shape (n_rows * n_outputs,).
    """
    change = np.zeros((len(rows), first.n_outputs))
    for key in keys:
        for sign, term in ((-1, first.find_term(key)), (1, second.find_term(key))):
            if term is not None:
                change += sign * scoring.compute_term_contribution(term, rows)
    if first.link_function.is_softmax:
        change -= change.mean(axis=1, keepdims=True)
    return (
        (change - np.average(change, 0, weights)) * np.sqrt(weights / weights.mean())[:, np.newaxis]
    ).ravel()


def relearning(
    original: Model, entries: Sequence[Entry], refitted: Model, rows: Rows, weights: FloatArray | None = None
) -> list[RelearnedEdit]:
    """Measure the fraction of each edit that a refit has undone through other terms.

    Parameters
    ----------
    original : Model
        The unedited model.
    entries : sequence of Entry
        The history before the refit.
    refitted : Model
        The model after the refit.
    rows : Rows
        The rows on which to measure, such as the `rows` of the result of `bind`.
    weights : ndarray of shape (n_rows,), optional
        The sample weights of `rows`.

    Returns
    -------
    list of RelearnedEdit
        By decreasing fraction. Entries that were reverted, or that shift all rows equally, are omitted.
    """
    history, reverted, results = list(iterate_entry_models(original, entries)), find_reverted_ids(entries), []
    if not history:
        return []
    edited_model = history[-1][2]
    keys = _list_changed_terms(edited_model, refitted)
    if not keys:
        return []
    max_rows = _MAX_MATRIX_SIZE // (len(keys) * edited_model.n_outputs)
    weights = np.ones(len(rows)) if weights is None else weights
    if len(rows) > max_rows:
        row_indices = np.random.default_rng(0).choice(len(rows), max_rows, replace=False)
        rows, weights = rows.take_rows(row_indices), weights[row_indices]
    refit_changes = np.array(
        [_compute_score_change(edited_model, refitted, [key], rows, weights) for key in keys]
    )
    inverse_gram = np.linalg.pinv(refit_changes @ refit_changes.T, hermitian=True)
    for entry, before, after in history:
        if entry.id in reverted or any(isinstance(edit, Refit | Revert) for edit in entry.edits):
            continue
        removed = _compute_score_change(after, before, _list_changed_terms(before, after), rows, weights)
        max_score = max((float(abs(term.scores).max()) for term in before.terms), default=0.0)
        if abs(removed).max() <= 1e-9 * max_score:
            continue
        inner_products, squared_norm = refit_changes @ removed, removed @ removed
        fraction = float(
            np.clip(inner_products.sum(), 0, inner_products @ inverse_gram @ inner_products) / squared_norm
        )
        contributions = (
            inner_products * fraction / inner_products.sum()
            if fraction >= MIN_WARNING_FRACTION
            else np.zeros(0)
        )
        term_fractions = [
            (keys[index], float(contributions[index]))
            for index in np.argsort(-contributions)[:_MAX_LISTED_TERMS]
        ]
        results.append(
            RelearnedEdit(
                entry.id,
                entry.summary,
                fraction,
                tuple(item for item in term_fractions if item[1] >= _MIN_TERM_FRACTION),
            )
        )
    return sorted(results, key=lambda item: -item.fraction)

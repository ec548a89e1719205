"""Incremental scoring of successive versions of a model on one dataset."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions, RowSubset, get_class_index
from ebm_engine.model import FloatArray, Model, Term, scoring

_MAX_GROUP_BYTES = 75_000_000
_SUM_CACHE_SIZE = 2
# The original, the current model, the preview and the preview before it.
_VERSION_CACHE_SIZE = 4


def _build_sum_function(
    dataset: Dataset, terms: tuple[Term, ...]
) -> Callable[[tuple[Term, ...]], FloatArray]:
    """Build a cached function that sums the per-row scores of `terms`, or of edited versions, on `dataset`.

    The terms are partitioned into fixed groups, and the sum of each group is cached. After an edit, only the group
    that contains the edited term is recomputed from its score tables. Rounding errors therefore do not accumulate,
    and rows outside the edit's selection keep bit-identical scores.
    """
    shape = (len(dataset), dataset.model.n_outputs)
    n_groups = max(1, min(math.isqrt(len(terms)), _MAX_GROUP_BYTES // (8 * max(math.prod(shape), 1))))
    group_indices = {term.features: index % n_groups for index, term in enumerate(terms)}

    # Closures, not methods: a cache that referenced its owner would retain a closed dataset until the next garbage
    # collection.
    @lru_cache(n_groups + _SUM_CACHE_SIZE)
    def sum_group(group: tuple[Term, ...]) -> FloatArray:
        total = np.zeros(shape)
        for term in group:
            scoring.add_table(term.axes, term.scores, dataset.rows, total)
        return total

    @lru_cache(_SUM_CACHE_SIZE)
    def sum_terms(versions: tuple[Term, ...]) -> FloatArray:
        groups: list[list[Term]] = [[] for _ in range(n_groups)]
        for term in versions:
            groups[group_indices.get(term.features, 0)].append(term)
        first, *others = (sum_group(tuple(group)) for group in groups)
        total = first + others.pop() if others else first
        for other in others:
            total += other
        return total

    return sum_terms


def _split_terms_by_order(model: Model) -> list[tuple[Term, ...]]:
    """Split the terms of `model` into main effects and interactions.

    The two are cached separately because main effects are edited most often and interactions are slowest to score.
    """
    return [
        tuple(term for term in model.terms if (len(term.axes) == 1) == is_main) for is_main in (True, False)
    ]


class ScoreCache:
    """A thread-safe, bounded cache that scores successive versions of a model on one dataset.

    Parameters
    ----------
    table : Dataset
        The result of `bind`.
    previous : ScoreCache, optional
        A cache whose sums are reused, if its dataset has the same parsed features.
    """

    _sum_functions: list[Callable[[tuple[Term, ...]], FloatArray]]

    def __init__(self, table: Dataset, previous: ScoreCache | None = None) -> None:
        """Build the caches for `table`, or reuse the sums of `previous`."""
        self.table = table
        sum_functions = self._sum_functions = (
            previous._sum_functions
            if previous and previous.table.rows is table.rows
            else [_build_sum_function(table, terms) for terms in _split_terms_by_order(table.model)]
        )
        positive_index = get_class_index(table.model, table.binding.positive_class)

        @lru_cache(_VERSION_CACHE_SIZE)
        def compute_predictions(model: Model) -> Predictions:
            scores = np.add(
                *(
                    sum_terms(terms)
                    for sum_terms, terms in zip(sum_functions, _split_terms_by_order(model), strict=True)
                )
            )
            scores += model.intercept
            if table.target.offsets is not None:
                scores += table.target.offsets
            return Predictions(model, scores, table.target, positive_index, table.binding.threshold)

        self._compute_predictions: Callable[[Model], Predictions] = compute_predictions

    def scored(self, model: Model, rows: RowSubset = None) -> Predictions:
        """Compute the predictions of one version of the model.

        Parameters
        ----------
        model : Model
            The dataset's model or an edited version. Models and terms are cached by identity, so pass the same
            objects again.
        rows : ndarray of bool or int, optional
            A row mask or row indices. By default all rows are scored.

        Returns
        -------
        Predictions
            The input of `impact` and `metric_changes`.
        """
        return self._compute_predictions(model).take_rows(rows)

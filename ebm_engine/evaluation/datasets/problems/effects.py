"""The effect of a match problem on a dataset's predictions."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from ebm_engine.evaluation.datasets.binding import read_feature
from ebm_engine.evaluation.datasets.problems.feature_sample import DatasetSample, FeatureSample
from ebm_engine.evaluation.datasets.problems.problem import MatchProblem, Remedy
from ebm_engine.formatting import format_number
from ebm_engine.model import (
    MISSING,
    BoolArray,
    CategoricalAxis,
    Column,
    FloatArray,
    LabelColumn,
    Model,
    NumberColumn,
    Rows,
    scoring,
)
from ebm_engine.model.axes import REAL

_UNKNOWN_VALUE_KINDS = ("unreadable", "unseen_category")
_MISSING_VALUE_KINDS = ("missing_column", "empty_feature", "unseen_missing")


def _draw_training_values(feature: FeatureSample, size: int) -> Column:
    """Draw `size` seeded values from the training bins of `feature`; uniformly if the model has no weights."""
    axis = feature.axis
    weights = np.ones(axis.size - 2) if feature.bin_weights is None else feature.bin_weights[REAL]
    indices = np.random.default_rng(0).choice(len(weights), size, p=weights / weights.sum())
    if isinstance(axis, CategoricalAxis):
        return LabelColumn(indices, tuple(slot[0] for slot in axis.slots))
    edges = axis.compute_edges(feature.feature.bounds)
    return NumberColumn(edges[indices] / 2 + edges[indices + 1] / 2)


def _mask_changed_values(before: Column, after: Column) -> BoolArray:
    if isinstance(before, LabelColumn) and isinstance(after, LabelColumn):
        old, new = (
            np.array([*column.labels, None], dtype=object)[column.codes] for column in (before, after)
        )
        return old != new
    assert isinstance(before, NumberColumn)
    assert isinstance(after, NumberColumn)
    was_unreadable, is_unreadable = (
        np.zeros(len(column), dtype=bool) if column.unreadable is None else column.unreadable
        for column in (before, after)
    )
    return ~np.isclose(before.values, after.values, rtol=0, atol=0, equal_nan=True) | (
        was_unreadable != is_unreadable
    )


class EffectEstimator:
    """Measures how predictions on `sample` change with the values of some features."""

    def __init__(self, sample: DatasetSample, features: Mapping[str, FeatureSample]) -> None:
        self._sample, self._features, self._model = sample, features, sample.dataset.model

    @cached_property
    def _scores(self) -> FloatArray:
        offsets = self._sample.dataset.target.offsets
        return scoring.compute_scores(
            self._model, self._sample.rows, None if offsets is None else offsets[self._sample.row_indices]
        )

    def _convert_scores(self, scores: FloatArray) -> FloatArray:
        if not self._model.link_function.is_invertible:
            return scores
        return scoring.convert_to_predictions(self._model, scores).reshape(len(scores), -1)

    def _measure_change(self, columns: Mapping[str, Column], mask: BoolArray) -> float | None:
        """Return the mean absolute change in prediction in the rows of `mask` if they had the values `columns`."""
        if not mask.any() or self._model.link_function.is_single_class:
            return None
        rows, scores = self._sample.rows, self._scores.copy()
        changed_rows = Rows({**rows.columns, **columns}, len(rows))
        for term in dict.fromkeys(term for name in columns for term in self._model.get_feature_terms(name)):
            scores += scoring.compute_term_contribution(
                term, changed_rows
            ) - scoring.compute_term_contribution(term, rows)
        changes = np.abs(self._convert_scores(scores[mask]) - self._convert_scores(self._scores[mask]))
        # A row without a valid exposure has no prediction.
        changes = changes[np.isfinite(changes).all(axis=1)]
        return float(changes.max(axis=1).mean()) if len(changes) else None

    def read_remedied_columns(self, remedies: Iterable[Remedy]) -> dict[str, Column]:
        """Parse the sampled values of the feature of each of `remedies` under that remedy."""
        return {
            remedy.feature: read_feature(
                self._model,
                self._model.get_feature(remedy.feature),
                self._sample.get_values(remedy.column).to_frame(),
                remedy.column,
                self._sample.dataset.notation,
                remedy.mapping,
            )
            for remedy in remedies
        }

    def mask_changed_rows(self, columns: Mapping[str, Column]) -> BoolArray:
        """Mark the sampled rows in which one of `columns` differs from the feature's current value."""
        return np.any(
            [
                _mask_changed_values(self._sample.rows.columns[name], column)
                for name, column in columns.items()
            ],
            axis=0,
        )

    def estimate_mean_change(self, problem: MatchProblem) -> float | None:
        """Estimate `MatchProblem.mean_change`. Return None for a kind without one, or if no sampled row is affected."""
        if not problem.features:
            return None
        if problem.remedies:
            columns = self.read_remedied_columns(problem.remedies)
            return self._measure_change(columns, self.mask_changed_rows(columns))
        feature, rows = self._features[problem.features[0]], self._sample.rows
        column, bins = rows.columns[feature.name], rows.get_bins(feature.axis)
        if problem.kind == "level_shift" and isinstance(column, NumberColumn) and feature.distribution:
            is_finite = np.isfinite(column.values)
            shift = np.median(column.values[is_finite]) - feature.distribution.compute_quantile(0.5)
            return self._measure_change({feature.name: NumberColumn(column.values - shift)}, is_finite)
        if problem.kind not in _UNKNOWN_VALUE_KINDS + _MISSING_VALUE_KINDS or feature.axis.size == 2:
            return None
        affected_bin = MISSING if problem.kind in _MISSING_VALUE_KINDS else feature.axis.size - 1
        return self._measure_change(
            {feature.name: _draw_training_values(feature, len(rows))}, bins == affected_bin
        )


def describe_effect(model: Model, problem: MatchProblem) -> str:
    """Describe `problem.mean_change` in one sentence; "" if it was not measured."""
    if problem.mean_change is None:
        return ""
    if model.is_classifier and model.link_function.is_invertible:
        points = format_number(100 * problem.mean_change, 2)
        size = (
            "under 0.1 percentage points"
            if problem.mean_change < 0.001
            else f"{points} percentage point{'s' * (points != '1')}"
        )
    else:
        size = format_number(problem.mean_change, 2)
    subject = "that row's prediction" if problem.row_count == 1 else "those rows' predictions"
    amount = size if problem.row_count == 1 else f"{size} on average"
    if problem.remedies:
        return f"Correcting it moves {subject} by {amount}."
    if problem.kind == "level_shift":
        return f"The difference moves predictions by {amount}."
    return f"Known values would move {subject} by {'' if size.startswith('under') else 'about '}{size}."

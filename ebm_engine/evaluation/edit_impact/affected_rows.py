"""The rows whose predictions differ between two model versions. Both must be scored on the same rows."""

from typing import NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.performance import metrics
from ebm_engine.evaluation.performance.variance import compute_weighted_mean
from ebm_engine.model import BoolArray, FloatArray, IndexArray

# Moving a constant between terms changes a sum only by rounding error, which does not count as a change.
_ROUNDING_TOLERANCE = 1e-11


class Impact(NamedTuple):
    """The effect of an edit on the rows of a dataset. Arrays hold row indices of the dataset.

    Attributes
    ----------
    affected : ndarray of int
        The rows whose score changed.
    """

    n_rows: int
    affected: IndexArray
    #: The rows whose prediction rose to the threshold or above (`crossed_up`), or fell below it (`crossed_down`).
    crossed_up: IndexArray
    crossed_down: IndexArray
    #: For multiclass, rows whose most probable class changed.
    changed_class: IndexArray
    #: The weighted mean prediction over all `n_rows` rows, including those without an outcome.
    mean_before: float | None
    mean_after: float | None
    #: The weighted fraction of the rows that are affected.
    affected_fraction: float = 0.0


class PredictionChange(NamedTuple):
    row: int
    before: float
    after: float


def _compute_affected_mask(before: Predictions, after: Predictions) -> BoolArray:
    with np.errstate(invalid="ignore"):
        change = np.subtract(after.scores, before.scores, order="F")
    if before.model.link_function.is_softmax:
        change -= change[:, :1].copy()
    tolerance = _ROUNDING_TOLERANCE * max(1.0, *np.abs(before.model.intercept))
    is_affected = np.logical_or.reduce(np.abs(change, out=change) > tolerance, axis=1)
    return is_affected if before.has_invalid_offset is None else is_affected & ~before.has_invalid_offset


def impact(before: Predictions, after: Predictions) -> Impact:
    """Find the rows whose score changes, or crosses the threshold, between two versions of a model.

    It is fast enough to run on every preview.

    Parameters
    ----------
    before, after : Predictions
        The results of `ScoreCache.scored` for the same rows.

    Returns
    -------
    Impact
        Its `affected` holds the indices of the rows whose score changed.
    """
    is_affected = _compute_affected_mask(before, after)
    has_crossed_up = has_crossed_down = has_changed_class = np.zeros(0, dtype=bool)
    if before.threshold is not None:
        was_positive, is_positive = (
            before.prediction >= before.threshold,
            after.prediction >= before.threshold,
        )
        has_crossed_up, has_crossed_down = (
            is_positive & ~was_positive & is_affected,
            was_positive & ~is_positive & is_affected,
        )
    if before.task == "multiclass":
        has_changed_class = (before.scores.argmax(axis=1) != after.scores.argmax(axis=1)) & is_affected
    affected, *crossed = (
        before.get_dataset_indices(np.flatnonzero(mask))
        for mask in (is_affected, has_crossed_up, has_crossed_down, has_changed_class)
    )
    means = [
        metrics.convert_non_finite_to_none(compute_weighted_mean(predictions, predictions.prediction))
        if predictions.weights.any()
        else None
        for predictions in (before, after)
    ]
    fraction = float(compute_weighted_mean(before, is_affected)) if before.weights.any() else 0.0
    return Impact(len(before), affected, crossed[0], crossed[1], crossed[2], means[0], means[1], fraction)


def find_smallest_indices(keys: FloatArray, count: int) -> IndexArray:
    """Return the indices of the `count` smallest `keys` in stable sorted order, with NaN last."""
    if 0 < count < len(keys) and not np.isnan(cutoff := np.partition(keys, count - 1)[count - 1]):
        lower, tied = np.flatnonzero(keys < cutoff), np.flatnonzero(keys == cutoff)
        return np.concatenate([lower[np.argsort(keys[lower], kind="stable")], tied[: count - len(lower)]])
    return np.argsort(keys, kind="stable")[:count]


def find_largest_changes(before: Predictions, after: Predictions, count: int = 10) -> list[PredictionChange]:
    """Return the `count` affected rows with the largest absolute change in prediction."""
    affected = np.flatnonzero(_compute_affected_mask(before, after))
    rows = affected[
        find_smallest_indices(-np.abs(after.prediction[affected] - before.prediction[affected]), count)
    ]
    columns = before.get_dataset_indices(rows), before.prediction[rows], after.prediction[rows]
    return [
        PredictionChange(*values) for values in zip(*(column.tolist() for column in columns), strict=True)
    ]

"""Confusion counts of a classifier. With weights, a count is the total weight of its rows."""

from typing import NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions, memoize_on_instance
from ebm_engine.evaluation.performance.event_counts import has_enough_events
from ebm_engine.model import BoolArray, IndexArray


def get_class_indices(predictions: Predictions) -> IndexArray:
    assert predictions.outcomes is not None
    return predictions.outcomes.astype(np.intp)


class Confusion(NamedTuple):
    """Counts by outcome and by predicted class. A prediction equal to the threshold is positive."""

    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float


def get_threshold(predictions: Predictions) -> float:
    return 0.5 if predictions.threshold is None else predictions.threshold


def flag_rows(predictions: Predictions) -> BoolArray:
    """Return the mask of the rows whose prediction is at or above the threshold."""
    return predictions.prediction >= get_threshold(predictions)


def predict_class_indices(predictions: Predictions) -> IndexArray:
    """Return each row's predicted class: by the threshold for a binary model, and otherwise the most probable."""
    if predictions.task == "multiclass":
        return predictions.scores.argmax(axis=1)
    return np.where(flag_rows(predictions), predictions.positive_index, 1 - predictions.positive_index)


def _count_categories(labelled: Predictions, category_indices: np.ndarray, category_count: int) -> np.ndarray:
    return np.bincount(category_indices, labelled.weights if labelled.is_weighted else None, category_count)


@memoize_on_instance
def compute_confusion(predictions: Predictions) -> Confusion:
    """Count the true and false positives and negatives of `predictions` at their threshold.

    For a multiclass model, all classes except the positive class count as negative.
    """
    labelled = predictions.labelled
    return Confusion(
        *_count_categories(labelled, 2 * ~flag_rows(labelled) + (labelled.observed == 0), 4).tolist()
    )


def compute_confusion_fractions(predictions: Predictions) -> Confusion | None:
    """Return the counts of `compute_confusion` as fractions of their sum; None if there are too few events."""
    if not has_enough_events(predictions):
        return None
    counts = compute_confusion(predictions)
    return Confusion(*(count / sum(counts) for count in counts))


def compute_confusion_matrix(predictions: Predictions) -> np.ndarray:
    """Count the labelled rows of `predictions` by true class and by the class of `predict_class_indices`.

    The first axis is the true class. Both axes are in the order of `model.classes`.
    """
    labelled, class_count = predictions.labelled, len(predictions.model.class_names)
    if not len(labelled):
        return np.zeros((class_count, class_count), dtype=np.intp)
    flat_indices = get_class_indices(labelled) * class_count + predict_class_indices(labelled)
    return _count_categories(labelled, flat_indices, class_count**2).reshape(class_count, class_count)

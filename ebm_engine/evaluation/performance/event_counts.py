"""Counts of rows and events, and the minimum below which performance is not judged."""

from typing import NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions, memoize_on_instance

MIN_EVENT_COUNT = 10


class EventCounts(NamedTuple):
    """Unweighted counts of the rows that have an outcome."""

    row_count: int
    #: The rows of the positive class or, for a log link, with an outcome other than 0. None for other regressors.
    event_count: int | None


@memoize_on_instance
def count_events(predictions: Predictions) -> EventCounts:
    """Count the labelled rows of `predictions`, and those with an event."""
    labelled = predictions.labelled
    if predictions.task == "regression" and not predictions.model.link_function.is_log:
        return EventCounts(len(labelled), None)
    return EventCounts(len(labelled), int(np.count_nonzero(labelled.observed != 0)))


def has_enough_events(predictions: Predictions) -> bool:
    """Return whether `predictions` has `MIN_EVENT_COUNT` events and, for a classifier, as many non-events.

    A regressor without events needs that many labelled rows.
    """
    row_count, event_count = count_events(predictions)
    if event_count is None:
        return row_count >= MIN_EVENT_COUNT
    if predictions.task == "regression":
        return event_count >= MIN_EVENT_COUNT
    return min(event_count, row_count - event_count) >= MIN_EVENT_COUNT


def has_enough_positives(predictions: Predictions) -> bool:
    """Return whether a classifier's `predictions` have `MIN_EVENT_COUNT` rows of the positive class."""
    return (count_events(predictions).event_count or 0) >= MIN_EVENT_COUNT


def has_enough_negatives(predictions: Predictions) -> bool:
    """Return whether a classifier's `predictions` have `MIN_EVENT_COUNT` labelled rows of the other classes."""
    row_count, event_count = count_events(predictions)
    return row_count - (event_count or 0) >= MIN_EVENT_COUNT


def has_enough_expected_events(predictions: Predictions) -> bool:
    """Return whether `has_enough_events` holds or, for a classifier, would hold if the predictions were right.

    Few events where many are expected are evidence of miscalibration, which must not be withheld.
    """
    if has_enough_events(predictions):
        return True
    if predictions.task == "regression":
        return False
    probabilities = predictions.labelled.prediction
    return bool(min(probabilities.sum(), (1 - probabilities).sum()) >= MIN_EVENT_COUNT)

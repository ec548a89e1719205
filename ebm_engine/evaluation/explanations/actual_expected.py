"""Actual against expected outcomes across the values of a feature."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebm_engine.editing.bounds import recover_bound
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.drift.merged_bins import merge_bins
from ebm_engine.evaluation.performance.event_counts import EventCounts, count_events
from ebm_engine.evaluation.performance.intervals import Estimate, estimate_metrics
from ebm_engine.evaluation.performance.ranking import get_exposures
from ebm_engine.formatting import format_number, shorten_numbers
from ebm_engine.model import MISSING, Axis, CategoricalAxis, Feature, IndexArray
from ebm_engine.model.labels import list_bin_names

_MAX_RANGE_COUNT = 10
_MAX_CATEGORY_COUNT = 15
_RATIO_KEY = "observed_expected_ratio"


class ActualExpected(NamedTuple):
    """The ratio of the observed to the predicted total, for the rows with some values of a feature."""

    label: str
    counts: EventCounts
    #: Empty if the rows have too few events.
    ratio: Estimate


def _format_step_label(feature: Feature, axis: Axis, bin_indices: IndexArray) -> str:
    """Describe the values of the merged bins `bin_indices` of `axis`."""
    first, last = bin_indices[0], bin_indices[-1]
    if first in (MISSING, axis.size - 1):
        return "(missing)" if first == MISSING else "(unknown)"
    names = list_bin_names(feature, axis)
    if isinstance(axis, CategoricalAxis):
        return names[first - 1] if first == last else "(all others)"
    if any(names[first - 1 : last]):
        return ", ".join(filter(None, names[first - 1 : last]))
    cuts = [recover_bound(cut) for cut in (*axis.cuts[: first - 1][-1:], *axis.cuts[last - 1 : last])]
    texts = [format_number(bound, 15) for bound in shorten_numbers(cuts, 3)]
    low, high = texts[0] if first > 1 else None, texts[-1] if last <= len(axis.cuts) else None
    if low is None:
        return "all values" if high is None else f"under {high}"
    return f"{low} and up" if high is None else f"{low} to {high}"


def compute_actual_expected(
    feature: str, samples: Sequence[tuple[Dataset, Predictions]]
) -> list[list[ActualExpected]]:
    """Compute actual over expected, with its 95% interval, by category or range of `feature`.

    Each of `samples` is a dataset of one model, with predictions for some or all of its rows. The result has one list
    per sample, all with the same labels. Ranges hold similar shares of the samples' total exposure.
    """
    models = (samples[-1][1].model, samples[0][0].model)
    described = next(item for model in models for item in model.features if item.name == feature)
    terms = samples[0][0].model.get_feature_terms(feature)
    axis = max((term.get_axis(feature) for term in terms), key=lambda axis: axis.size)
    labelled_bins, bin_weights = [], np.zeros(axis.size)
    for dataset, predictions in samples:
        labelled = predictions.labelled
        bins = dataset.rows.get_bins(axis)[labelled.get_dataset_indices(np.arange(len(labelled)))]
        bin_weights += np.bincount(bins, labelled.weights * get_exposures(labelled), axis.size)
        labelled_bins.append((labelled, bins))
    max_count = _MAX_CATEGORY_COUNT if isinstance(axis, CategoricalAxis) else _MAX_RANGE_COUNT
    bin_steps = merge_bins(axis, bin_weights, max_count)
    step_masks = [bin_steps == step for step in np.unique(bin_steps[bin_weights > 0])]

    def summarize_step(labelled: Predictions, bins: IndexArray, step_mask: np.ndarray) -> ActualExpected:
        rows, label = (
            labelled.take_rows(step_mask.take(bins)),
            _format_step_label(described, axis, np.flatnonzero(step_mask)),
        )
        return ActualExpected(label, count_events(rows), estimate_metrics(rows, [_RATIO_KEY])[_RATIO_KEY])

    return [[summarize_step(labelled, bins, mask) for mask in step_masks] for labelled, bins in labelled_bins]

"""Detection of the edits that were fitted to a dataset, whose metrics are then apparent instead of held out."""

from collections.abc import Sequence

import numpy as np

from ebm_engine.editing import Edit, Recalibrate, Refit
from ebm_engine.editing.history import Entry, apply_entries
from ebm_engine.editing.revert import find_reverted_ids
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.model.bin_weights import compute_total_weight

# The largest difference between two means that counts as rounding error, in standard deviations of the outcome.
_MEAN_TOLERANCE = 1e-7
# With fewer occupied bins, another table of the same size could have the training counts by chance.
_MIN_MATCHING_BINS = 20


def is_fitted_to_table(edits: Sequence[Edit], binding: Binding) -> bool:
    """Return whether one of `edits` records the hash of the table of `binding`, of its source, or of a part of it."""
    hashes = {binding.table_hash, *binding.source_hashes, *binding.part_hashes} - {""}
    return any(isinstance(edit, Refit | Recalibrate) and edit.table_hash in hashes for edit in edits)


def _has_calibrated_mean(predictions: Predictions) -> bool:
    """Return whether the mean prediction equals the mean outcome to rounding error, weighted or unweighted."""
    labelled = predictions.labelled
    if not len(labelled):
        return False
    residuals, tolerance = labelled.observed - labelled.prediction, _MEAN_TOLERANCE * labelled.observed.std()
    return bool(min(abs(residuals.mean()), abs(np.average(residuals, weights=labelled.weights))) < tolerance)


def find_fitted_entries(entries: Sequence[Entry], score_cache: ScoreCache) -> list[Entry]:
    """Find the edits of a history that were fitted to a dataset and have not been reverted.

    A refit or a recalibration counts if it records the hash of the dataset's table. It also counts if the mean
    prediction directly after it equals the dataset's mean outcome to rounding error, which identifies the rows
    without a hash.

    Parameters
    ----------
    entries : sequence of Entry
        The active history of the dataset's model, oldest first.
    score_cache : ScoreCache
        The dataset, bound to the original model.

    Returns
    -------
    list of Entry
        Oldest first.
    """
    reverted_ids, dataset = find_reverted_ids(entries), score_cache.table
    model, applied_count, fitted_entries = dataset.model, 0, []
    for entry_count, entry in enumerate(entries, 1):
        if entry.id in reverted_ids:
            continue
        if is_fitted_to_table(entry.edits, dataset.binding):
            fitted_entries.append(entry)
        elif dataset.outcomes is not None and any(
            isinstance(edit, Refit | Recalibrate) for edit in entry.edits
        ):
            model, applied_count = apply_entries(model, entries[applied_count:entry_count]), entry_count
            if _has_calibrated_mean(score_cache.scored(model)):
                fitted_entries.append(entry)
    return fitted_entries


def is_training_table(dataset: Dataset) -> bool:
    """Return whether the model was trained on `dataset`, by the user's statement or else by its bin weights.

    The rows are the training rows if their weights, summed by bin, equal the bin weights of every main effect.
    """
    if dataset.binding.used_for_fitting is not None:
        return dataset.binding.used_for_fitting
    weights, total_weight = dataset.target.weights, compute_total_weight(dataset.model)
    if total_weight is None or not np.isclose(weights.sum(), total_weight, rtol=1e-9):
        return False
    tables = [
        (term.axes[0], term.weights)
        for term in dataset.model.terms
        if len(term.axes) == 1 and term.weights is not None and not term.weights_estimated
    ]
    occupied_bin_count = sum(int(np.count_nonzero(table)) for _, table in tables)
    return occupied_bin_count >= _MIN_MATCHING_BINS and all(
        np.allclose(np.bincount(dataset.rows.get_bins(axis), weights, axis.size), table, rtol=1e-9)
        for axis, table in tables
    )


def describe_usage(
    binding: Binding, is_training: bool, fitted_entries: Sequence[Entry], preview: Sequence[Edit] = ()
) -> str | None:
    """Explain why the metrics on the table of `binding` are apparent, or return None if nothing was fitted to it.

    `is_training` is the result of `is_training_table`, and `fitted_entries` that of `find_fitted_entries`. `preview`
    holds edits that are not yet applied.
    """
    if is_training:
        cause = "the model was fitted to these cases"
    elif len(fitted_entries) == 1:
        cause = f"edit {fitted_entries[0].id} was fitted to these cases"
    elif fitted_entries:
        cause = f"edits {', '.join(str(entry.id) for entry in fitted_entries)} were fitted to these cases"
    elif is_fitted_to_table(preview, binding):
        cause = "this edit is fitted to these cases"
    else:
        return None
    return f"Apparent performance: {cause}, so the metrics flatter the model."

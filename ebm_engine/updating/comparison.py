"""The comparison of a model's updates by cross-validation on one dataset."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing import Refit
from ebm_engine.editing.expectations import Expectation, is_expectation_met
from ebm_engine.editing.history import Entry
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.predictions import infer_task
from ebm_engine.evaluation.performance.metric_formulas import compute_row_losses
from ebm_engine.evaluation.performance.variance import estimate_variance
from ebm_engine.formatting import format_count, format_list
from ebm_engine.model import IndexArray, Model, Rows, Term, TermKey
from ebm_engine.model.target import Target
from ebm_engine.training.progress import Cancelled, Progress
from ebm_engine.training.refit_constraints import collect_expectations, find_locked_terms
from ebm_engine.updating.steps import (
    STEP_LABELS,
    LabelledRows,
    UpdateConstraints,
    UpdatedModel,
    UpdateStep,
    iterate_updates,
    recalibrate_intercept,
)

_MIN_ROWS = 30
_MIN_CLASS_ROWS = 5
# Small datasets get more folds, so that each fit sees nearly as many rows as the final one.
_SMALL_DATASET_ROWS, _SMALL_DATASET_FOLDS, _LARGE_DATASET_FOLDS = 5000, 10, 5
# The limit on rows × unlocked terms × outputs, which bounds the time and memory of a fit.
_MAX_DESIGN_SIZE = 10_000_000
_MIN_SAMPLE_ROWS = 10_000


class UpdateCandidate(NamedTuple):
    """One step of a model update, with its cross-validated loss.

    Attributes
    ----------
    step : {'none', 'intercept', 'slope', 'scales', 'reshape'}
        The name of the step.
    loss : float
        The weighted mean log loss or deviance of the held-out rows.
    standard_error : float
        The standard error of the difference between `loss` and the lowest loss of any step.
    edit : Refit or None
        The update, fitted to the whole dataset. None for the step 'none'.
    """

    step: UpdateStep
    loss: float
    standard_error: float
    edit: Refit | None


class UpdateComparison(NamedTuple):
    """The updates of a model for one dataset.

    Attributes
    ----------
    candidates : dict of str to UpdateCandidate
        By step, from the smallest update to the largest. A step with nothing to fit is omitted.
    proposed : str
        The smallest step whose loss is within one standard error of the lowest.
    locked : tuple of tuple of str
        The terms that no update changes.
    row_count : int
        The number of rows in the cross-validation.
    """

    candidates: dict[UpdateStep, UpdateCandidate]
    proposed: UpdateStep
    locked: tuple[TermKey, ...]
    row_count: int

    def get_edit(self, step: UpdateStep | None = None) -> Refit | None:
        """Return the edit of `step`, by default the proposed one, or None for the step 'none'."""
        step = step or self.proposed
        if step not in self.candidates:
            cause = "has nothing to fit on these rows" if step in STEP_LABELS else "is unknown"
            raise InputError(f"The step '{step}' {cause}; choose one of {format_list(self.candidates)}.")
        return self.candidates[step].edit


def _select_labelled_rows(model: Model, rows: Rows, target: Target) -> LabelledRows:
    """Return the rows with an outcome and a positive weight. Raise InputError if they are too few for an update."""
    if infer_task(model) == "scores":
        raise InputError("This model's scores cannot be turned into predictions, so it cannot be updated.")
    indices = np.flatnonzero(~np.isnan(target.outcomes) & (target.weights > 0))
    if len(indices) < _MIN_ROWS:
        raise InputError(f"An update needs {_MIN_ROWS} rows with an outcome; the dataset has {len(indices)}.")
    data = LabelledRows(rows, target)
    data = data if len(indices) == len(rows) else data.take_rows(indices)
    for index, name in enumerate(model.class_names):
        if (row_count := int(np.count_nonzero(data.target.outcomes == index))) < _MIN_CLASS_ROWS:
            raise InputError(
                f"An update needs {_MIN_CLASS_ROWS} rows of every class; "
                f"the dataset has {format_count(row_count, 'row')} of class '{name}'."
            )
    return data


def _assign_folds(target: Target, fold_count: int, rng: np.random.Generator) -> IndexArray:
    """Return each row's fold. A group stays in one fold, and each fold gets a similar distribution of outcomes."""
    units = (
        np.arange(len(target)) if target.groups is None else np.unique(target.groups, return_inverse=True)[1]
    )
    mean_outcomes = np.bincount(units, target.outcomes) / np.bincount(units)
    order = np.lexsort((rng.random(len(mean_outcomes)), mean_outcomes))
    return (np.argsort(order) % fold_count)[units]


def _build_edit(model: Model, update: UpdatedModel, data: LabelledRows, template: Refit) -> Refit | None:
    """Return the edit that turns `model` into `update`, with the intercept fitted to all of `data`."""
    if update.step == "none":
        return None
    updated = recalibrate_intercept(update.model, data)
    return replace(
        template,
        refitted=tuple(Term(term.axes, term.scores) for term in updated.terms if term not in model.terms),
        shift=tuple((updated.intercept - model.intercept).tolist()),
        n_locked=0 if update.step == "intercept" else template.n_locked,
        update_step=update.description,
    )


def compare_updates(
    original: Model,
    model: Model,
    rows: Rows,
    target: Target,
    *,
    entries: Sequence[Entry] = (),
    expectations: Sequence[Expectation] = (),
    table_name: str = "",
    table_hash: str = "",
    progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
) -> UpdateComparison:
    """Fit each step of a model update to a dataset, and compare the steps by cross-validation.

    No step changes a term that a refit would lock, or violates an expectation that `model` satisfies. After every
    step, the weighted mean prediction equals the weighted mean outcome.

    Parameters
    ----------
    original : Model
        The model before any edit.
    model : Model
        The edited model.
    rows : Rows
        The feature values of a dataset.
    target : Target
        The dataset's outcomes, weights, offsets and groups.
    entries : sequence of Entry, default=()
        The history that leads from `original` to `model`.
    expectations : sequence of Expectation, default=()
        The expectations to preserve.
    table_name, table_hash : str, default=""
        The dataset's name and content hash, recorded in the edits.
    progress : callable, optional
        Called with a `Progress` after each fitted step.
    cancel : threading.Event, optional
        Setting it raises `Cancelled`.

    Returns
    -------
    UpdateComparison
        The candidates and the proposed step.
    """
    all_data = data = _select_labelled_rows(model, rows, target)
    expectations = collect_expectations(original, model, entries, expectations)
    constraints = UpdateConstraints(
        find_locked_terms(original, model, expectations),
        [expectation for expectation in expectations if is_expectation_met(model, expectation)],
    )
    rng, design_width = (
        np.random.default_rng(0),
        len(constraints.list_unlocked_terms(model)) * model.n_outputs,
    )
    if len(data.rows) > (sample_size := max(_MAX_DESIGN_SIZE // max(design_width, 1), _MIN_SAMPLE_ROWS)):
        data = data.take_rows(np.sort(rng.choice(len(data.rows), sample_size, replace=False)))
    fold_count = _SMALL_DATASET_FOLDS if len(data.rows) < _SMALL_DATASET_ROWS else _LARGE_DATASET_FOLDS
    if data.target.groups is not None and len(np.unique(data.target.groups)) < fold_count:
        # The groups are sites rather than patients, and the update is meant for these same sites.
        data = data._replace(target=replace(data.target, groups=None))

    def fit_updates(training_data: LabelledRows, fit_index: int) -> list[UpdatedModel]:
        updates: list[UpdatedModel] = []
        for update in iterate_updates(model, training_data, constraints):
            if cancel is not None and cancel.is_set():
                raise Cancelled
            updates.append(update)
            if progress is not None:
                fraction = (fit_index + len(updates) / len(STEP_LABELS)) / (fold_count + 1)
                progress(Progress("comparing updates", fraction))
        return updates

    updates = fit_updates(data, 0)
    folds, losses = _assign_folds(data.target, fold_count, rng), np.empty((len(updates), len(data.rows)))
    for fold in range(fold_count):
        test_indices = np.flatnonzero(folds == fold)
        test_data = data.take_rows(test_indices)
        fold_updates = fit_updates(data.take_rows(np.flatnonzero(folds != fold)), fold + 1)
        for index, step_losses in enumerate(losses):
            # If no term fails the test within a fold, its reshape step equals the step before.
            fold_model = fold_updates[min(index, len(fold_updates) - 1)].model
            step_losses[test_indices] = compute_row_losses(test_data.compute_predictions(fold_model))
    mean_losses = np.average(losses, axis=1, weights=data.target.weights)
    if not np.isfinite(mean_losses).all():
        raise InputError("The dataset has outcomes that are impossible under the model's objective.")
    template = Refit(
        shift=(),
        n_locked=len(constraints.locked),
        n_rows=len(all_data.rows),
        table_name=table_name,
        table_hash=table_hash,
    )
    predictions = data.compute_predictions(model)
    candidates = {
        update.step: UpdateCandidate(
            update.step,
            float(loss),
            estimate_variance(predictions, step_losses - losses[mean_losses.argmin()]).standard_error,
            _build_edit(model, update, all_data, template),
        )
        for update, loss, step_losses in zip(updates, mean_losses, losses, strict=True)
    }
    proposed = next(
        step
        for step, candidate in candidates.items()
        if candidate.loss <= mean_losses.min() + candidate.standard_error
    )
    return UpdateComparison(candidates, proposed, tuple(constraints.locked), len(data.rows))

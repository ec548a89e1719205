"""Edits that shift the intercept so that the mean prediction equals a target."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace
lazy from scipy.optimize import minimize, root
lazy from scipy.special import logsumexp

from ebm_engine.editing import Recalibrate
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.predictions import Predictions, get_class_index, infer_task
from ebm_engine.evaluation.performance.intercept_solver import compute_one_vs_rest_scores, solve_offset
from ebm_engine.model import FloatArray, Model


def recalibrate_to_outcomes(predictions: Predictions, target: str | None = None) -> Recalibrate:
    """Build the edit that makes the mean prediction equal the mean outcome on the labelled rows of `predictions`.

    The means are weighted, and the predictions include the rows' offsets. For a classifier, the equality holds for
    every class. `target` is the name of the outcome column, and is recorded with the edit.
    """
    _validate_task(predictions.model)
    labelled = predictions.labelled
    if labelled.outcomes is None or not len(labelled):
        raise InputError(
            "Recalibrating to the table needs rows with an outcome; choose a target column, "
            "and answer any question about its weights or exposure."
        )
    means = np.array([np.average(labelled.outcomes, weights=labelled.weights)])
    if predictions.task == "multiclass":
        totals = np.bincount(labelled.outcomes.astype(int), labelled.weights, predictions.model.n_outputs)
        means = totals / totals.sum()
    if predictions.model.is_classifier and not ((means > 0) & (means < 1)).all():
        raise InputError("Recalibrating to the table needs at least one row of every class.")
    source = f" in the column '{target}'" if target else ""
    return _build_recalibrate_edit(
        _solve_intercept_shifts(labelled, means), f"the outcomes of {len(labelled):,} rows{source}"
    )


def recalibrate_to_mean(predictions: Predictions, mean: float | Mapping[str, float]) -> Recalibrate:
    """Build the edit that makes the mean prediction on the rows of `predictions` equal `mean`.

    No outcomes are needed. For a classifier, `mean` is either the prevalence of the positive class, in (0, 1), or a
    mapping from each class name to its prevalence. If the rows have exposures, `mean` is a rate per unit of exposure.
    """
    model, classes = predictions.model, predictions.model.class_names
    _validate_task(model)
    if not predictions.weights.any():
        raise InputError("Recalibrating to a mean needs at least one row with a weight above 0.")
    if isinstance(mean, Mapping):
        fractions = np.array([mean.get(name, np.nan) for name in classes])
        if not (len(fractions) and (fractions > 0).all() and abs(fractions.sum() - 1) < 1e-6):
            raise InputError(
                f"mean must map each class to a fraction above 0, with a sum of 1, got {dict(mean)!r}."
            )
        description = "the class shares " + ", ".join(f"{fraction:.4g}" for fraction in fractions)
        return _build_recalibrate_edit(
            _solve_intercept_shifts(predictions, fractions[-model.n_outputs :] / fractions.sum()), description
        )
    output_index, response = _resolve_target_response(model, predictions.positive_index, mean)
    description = _describe_target_mean(model, predictions.positive_index, mean)
    if predictions.exposures is not None:
        response *= np.average(predictions.exposures, weights=predictions.weights)
        description = f"a mean rate of {mean:.6g} per unit of exposure"
    shift = np.zeros(model.n_outputs)
    shift[output_index] = _solve_output_shift(predictions, output_index, response)
    return _build_recalibrate_edit(shift, description)


def record_table(edit: Recalibrate, binding: Binding) -> Recalibrate:
    """Return a copy of `edit` that names the table of `binding` as the one to which it was fitted."""
    return replace(edit, table_name=binding.table_name, table_hash=binding.table_hash)


def recalibrate_from_prior(
    model: Model, training_mean: float, expected_mean: float, class_name: str | None = None
) -> Recalibrate:
    """Build the edit that shifts the intercept of `model` from `training_mean` to `expected_mean`.

    The shift is the difference between the two means on the link scale, so no rows are needed. For a classifier, the
    means are prevalences of `class_name`. The correction is then valid under label shift, in which the class
    frequencies change but the feature distribution within each class does not.
    """
    _validate_task(model)
    positive_index = get_class_index(model, class_name)
    (output_index, training_response), (_, expected_response) = (
        _resolve_target_response(model, positive_index, training_mean),
        _resolve_target_response(model, positive_index, expected_mean),
    )
    shift = np.zeros(model.n_outputs)
    shift[output_index] = np.diff(
        model.link_function.one_vs_rest.compute_scores(np.array([training_response, expected_response]))
    )[0]
    previous_mean = f"{100 * training_mean:.4g}%" if model.is_classifier else f"{training_mean:.6g}"
    return _build_recalibrate_edit(
        shift, f"{_describe_target_mean(model, positive_index, expected_mean)}, from {previous_mean}"
    )


def _validate_task(model: Model) -> None:
    if infer_task(model) == "scores":
        raise InputError(
            "This model's scores cannot be turned into predictions, so it cannot be recalibrated."
        )


def _resolve_target_response(model: Model, positive_index: int, mean: float) -> tuple[int, float]:
    """Convert the target `mean` of the class at `positive_index` to `(output_index, mean_response)`.

    A binary model has one output, for its second class, so a `mean` of the first class becomes `1 - mean`. Raise
    InputError if a classifier's `mean` is not in (0, 1).
    """
    if model.is_classifier and not 0 < mean < 1:
        raise InputError(f"A prevalence must be above 0 and below 1 (100%), not {mean:g} ({100 * mean:g}%).")
    if infer_task(model) == "binary":
        return 0, mean if positive_index else 1 - mean
    return positive_index, mean


def _describe_target_mean(model: Model, positive_index: int, mean: float) -> str:
    if model.classes is None:
        return f"a mean prediction of {mean:.6g}"
    return (
        f"a prevalence of {100 * mean:.4g}% for class {model.get_class_title(model.classes[positive_index])}"
    )


def _solve_output_shift(predictions: Predictions, output_index: int, mean: float) -> float:
    return solve_offset(*compute_one_vs_rest_scores(predictions, output_index), mean, predictions.weights)


def _solve_intercept_shifts(predictions: Predictions, means: FloatArray) -> FloatArray:
    if not predictions.model.link_function.is_softmax:
        return np.array(
            [_solve_output_shift(predictions, output_index, mean) for output_index, mean in enumerate(means)]
        )

    def compute_log_ratio_errors(shift: FloatArray) -> FloatArray:
        responses = replace(predictions, scores=predictions.scores + np.append(0.0, shift)).responses
        fractions = np.average(responses, axis=0, weights=predictions.weights)
        ratios = np.log(fractions / means)
        return ratios[1:] - ratios[0]

    def compute_loss(shift: FloatArray) -> float:
        log_sums = logsumexp(predictions.scores + np.append(0.0, shift), axis=1)
        return np.average(log_sums, weights=predictions.weights) - means[1:] @ shift

    solution = root(compute_log_ratio_errors, -compute_log_ratio_errors(np.zeros(len(means) - 1)), tol=1e-11)
    if not np.abs(solution.fun).max() < 1e-8:
        # If most probabilities are near 0 or 1, the root finder stalls. Minimizing this convex loss gives it a better
        # start.
        solution = root(
            compute_log_ratio_errors, minimize(compute_loss, np.zeros(len(means) - 1), tol=1e-9).x, tol=1e-11
        )
    shift = np.append(0.0, solution.x) if np.abs(solution.fun).max() < 1e-8 else np.full(len(means), np.nan)
    return shift - shift.mean()


def _build_recalibrate_edit(shift: FloatArray, description: str) -> Recalibrate:
    if not np.isfinite(shift).all():
        raise InputError("No intercept gives this model that mean prediction.")
    return Recalibrate(shift=tuple(shift.tolist()), aim=description)

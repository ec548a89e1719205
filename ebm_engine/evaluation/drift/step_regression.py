"""A quasi-likelihood regression of the outcome on a model's score and on step functions of its terms."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.performance.intercept_solver import (
    compute_one_vs_rest_scores,
    compute_responses_and_slopes,
)
from ebm_engine.jit import compile_cached
from ebm_engine.model import FloatArray
from ebm_engine.objectives.parsing import get_regression_objective

#: The step index of each row.
type StepArray = NDArray[np.uint8]

_MAX_ITERATIONS = 40
#: The fit has converged when a Newton step explains less than this chi-squared statistic.
_TOLERANCE = 0.05
_MIN_VARIANCE = 1e-12


class Derivatives(NamedTuple):
    """The weighted derivatives of the quasi-likelihood with respect to one output's score, each (n_rows,)."""

    gradients: FloatArray
    hessians: FloatArray

    @property
    def dispersion(self) -> float:
        """The ratio of the observed variance of the gradients to the variance that `hessians` imply."""
        return max(float(self.gradients @ self.gradients / self.hessians.sum()), 1e-100)


@compile_cached()
def _accumulate_normal_equations(
    columns: NDArray[np.int32],
    covariate: FloatArray,
    gradients: FloatArray,
    hessians: FloatArray,
    gradient_sums: FloatArray,
    information: FloatArray,
) -> None:
    """Add the rows to `gradient_sums` and to the lower triangle of `information`, in place.

    columns : int32 (n_rows, n_indicators), the increasing indices of each row's indicator coefficients, all above 0
    covariate : (n_rows,), the regressor of coefficient 0
    """
    for row in range(len(covariate)):
        gradient, hessian, value = gradients[row], hessians[row], covariate[row]
        gradient_sums[0] += gradient * value
        information[0, 0] += hessian * value * value
        for first in range(columns.shape[1]):
            column = np.uint32(columns[row, first])
            gradient_sums[column] += gradient
            information[column, 0] += hessian * value
            for second in range(first + 1):
                information[column, np.uint32(columns[row, second])] += hessian


class StepRegression:
    """A fit of an intercept, a slope on the model's score and any added steps, per output.

    Parameters
    ----------
    labelled : Predictions
        Rows that all have an outcome. Their scores are the offset of the regression.
    """

    def __init__(self, labelled: Predictions) -> None:
        self._labelled = labelled
        self._scores = np.array(labelled.scores, order="F")
        model_scores = labelled.scores if labelled.offsets is None else labelled.scores - labelled.offsets
        if labelled.model.link_function.is_softmax:
            model_scores = model_scores - model_scores.mean(axis=1, keepdims=True)
        deviations = model_scores.std(axis=0)
        is_constant = deviations <= 1e-12 * np.abs(model_scores).max(axis=0)
        #: (n_outputs, n_rows), the standardized scores without offsets.
        self.covariates = np.ascontiguousarray(
            ((model_scores - model_scores.mean(axis=0)) / np.where(is_constant, np.inf, deviations)).T
        )
        # Coefficient 0 is the slope, and coefficient 1 the intercept.
        self._columns = np.ones((len(labelled), 1), dtype=np.int32)
        self._coefficient_count = 2
        self._fit_coefficients()

    def add_steps(self, steps: StepArray) -> None:
        """Add one coefficient for each value of `steps`, and fit all coefficients again."""
        self._columns = np.column_stack([self._columns, steps + np.int32(self._coefficient_count)])
        self._coefficient_count += int(steps.max()) + 1
        self._fit_coefficients()

    def compute_derivatives(self, output_index: int) -> Derivatives:
        """Compute the derivatives at the fitted scores. A multiclass output is compared with all other classes."""
        labelled = self._labelled
        assert labelled.outcomes is not None
        scores, link = compute_one_vs_rest_scores(replace(labelled, scores=self._scores), output_index)
        responses, slopes = compute_responses_and_slopes(scores, link)
        if labelled.task == "regression":
            observed = labelled.outcomes
            power = get_regression_objective(labelled.model).param if link.is_log else 0
            variances = np.maximum(responses**power, 1e-100)
        else:
            observed = labelled.outcomes == (output_index if labelled.task == "multiclass" else 1)
            variances = np.maximum(responses * (1 - responses), _MIN_VARIANCE)
            slopes = np.maximum(slopes, _MIN_VARIANCE)
        factors = labelled.weights * slopes / variances
        return Derivatives(factors * (observed - responses), factors * slopes)

    def _fit_coefficients(self) -> None:
        """Update the scores by Newton steps, one output at a time."""
        is_linear = self._labelled.model.link_function.is_identity
        for iteration in range(_MAX_ITERATIONS):
            # A shrinking bound on the step stops Newton's method from oscillating where predictions are extreme.
            max_change = np.inf if is_linear else 2 * 0.9**iteration
            statistics = [self._apply_newton_step(index, max_change) for index in range(len(self.covariates))]
            if max(statistics) < _TOLERANCE:
                return

    def _apply_newton_step(self, output_index: int, max_change: float) -> float:
        """Move one output's coefficients by at most `max_change`, and return the full step's chi-squared value."""
        derivatives, covariate = self.compute_derivatives(output_index), self.covariates[output_index]
        count = self._coefficient_count
        gradient_sums, lower = np.zeros(count), np.zeros((count, count))
        _accumulate_normal_equations(self._columns, covariate, *derivatives, gradient_sums, lower)
        # The damping makes the matrix invertible, although the steps of each term add up to the intercept.
        damping = 0.01 * derivatives.hessians.mean() * np.eye(count)
        changes = np.linalg.solve(lower + np.tril(lower, -1).T + damping, gradient_sums)
        statistic = float(changes @ gradient_sums) / derivatives.dispersion
        if (largest_change := np.abs(changes).max()) > max_change:
            changes *= max_change / largest_change
        scores = self._scores[:, output_index]
        scores += changes[0] * covariate
        for columns in self._columns.T:
            scores += changes.take(columns)
        return statistic

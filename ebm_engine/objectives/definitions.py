"""The definitions of the training objectives.

To add an objective:

1. Define its class in this module, and list an instance in `OBJECTIVES`.
2. Add a loss constant to `training/kernels/state.py`, and set the class's `kernel_loss` to the name of that
constant.
3. Add a branch for the constant to `compute_derivatives` and `compute_deviance` in `training/kernels/losses.py`.
"""

import math
import sys

import numpy as np

from ebm_engine.errors import InputError
from ebm_engine.model import FloatArray, links
from ebm_engine.objectives.base import MAX_SOLVER_STEPS, Objective, ObjectiveParameter, RegressionObjective


class LogLoss(Objective):
    """Cross-entropy. `select_link` sets the link once the number of classes is known."""

    name = "log_loss"
    kernel_loss = "LOGISTIC"
    is_classification = True

    def compute_derivatives(self, scores: FloatArray, target: FloatArray) -> tuple[FloatArray, FloatArray]:
        predicted = self.link_function.compute_responses(scores)
        if self.link_function.is_softmax:
            target = np.eye(scores.shape[1]).take(target[:, 0].astype(np.intp), axis=0)
        return target - predicted, predicted * (1 - predicted)

    def fit_constant(self, scores: FloatArray, target: FloatArray, weights: FloatArray) -> FloatArray:
        if self.link_function.is_softmax:
            return _fit_class_shifts(scores, target, weights)
        return super().fit_constant(scores, target, weights)


class SquaredError(RegressionObjective):
    name = "rmse"
    kernel_loss = "SQUARED"
    has_squared_loss = True
    has_closed_form_constant = True

    def compute_derivatives(self, scores: FloatArray, target: FloatArray) -> tuple[FloatArray, FloatArray]:
        residual = target - scores
        return residual, np.ones_like(residual)


class PseudoHuber(RegressionObjective):
    name = "pseudo_huber"
    kernel_loss = "HUBER"
    parameter = ObjectiveParameter("delta", math.ulp(0), sys.float_info.max, "above 0")

    def compute_derivatives(self, scores: FloatArray, target: FloatArray) -> tuple[FloatArray, FloatArray]:
        residual = target - scores
        hessian = 1 / np.hypot(1, residual / self.param)
        return residual * hessian, hessian


class _TweedieFamily(RegressionObjective):
    """A log-link objective whose variance is the mean to the power `param`."""

    @property
    def variance_power(self) -> float:
        return self.param

    def validate_target(self, target: FloatArray) -> None:
        if self.param == 2 and target.min() <= 0:
            raise InputError(f"The objective '{self.name}' needs y above 0, but y holds {target.min():g}.")
        if target.min() < 0 or target.max() == 0:
            raise InputError(
                f"The objective '{self.name}' needs y >= 0 with at least one y > 0, but y is in "
                f"[{target.min():g}, {target.max():g}]."
            )

    def compute_derivatives(self, scores: FloatArray, target: FloatArray) -> tuple[FloatArray, FloatArray]:
        predicted = self.link_function.compute_responses(scores)
        scale = predicted ** (1 - self.param)
        return (target - predicted) * scale, (
            (self.param - 1) * target + (2 - self.param) * predicted
        ) * scale


class LogLinkSquaredError(_TweedieFamily):
    """Squared error with a log link.

    As in InterpretML, boosting uses the Poisson derivatives, and early stopping monitors the squared error.
    """

    name = "rmse_log"
    kernel_loss = "SQUARED_LOG"
    has_squared_loss = True
    has_closed_form_constant = True

    @property
    def variance_power(self) -> float:
        return 0.0


class PoissonDeviance(_TweedieFamily):
    name = "poisson_deviance"
    kernel_loss = "POISSON"
    has_closed_form_constant = True


class GammaDeviance(_TweedieFamily):
    name = "gamma_deviance"
    kernel_loss = "GAMMA"


class TweedieDeviance(_TweedieFamily):
    name = "tweedie_deviance"
    kernel_loss = "TWEEDIE"
    parameter = ObjectiveParameter("variance_power", 1, 2, "from 1 to 2")


LOG_LOSS = LogLoss(links.LOGIT.name)
SQUARED_ERROR = SquaredError(links.IDENTITY.name)
POISSON_DEVIANCE = PoissonDeviance(links.LOG.name, 1.0)
#: Each objective with its link and its default `param`, by name.
OBJECTIVES: dict[str, Objective] = {
    objective.name: objective
    for objective in (
        LOG_LOSS,
        SQUARED_ERROR,
        PseudoHuber(links.IDENTITY.name, 1.0),
        LogLinkSquaredError(links.LOG.name, 1.0),
        POISSON_DEVIANCE,
        GammaDeviance(links.LOG.name, 2.0),
        TweedieDeviance(links.LOG.name, 1.5),
    )
}


def get_default_regression_objective(link: links.Link) -> RegressionObjective:
    """Return the default objective for `link`, which applies to a regression model that records no objective."""
    return POISSON_DEVIANCE if link.is_log else SQUARED_ERROR


def _fit_class_shifts(scores: FloatArray, target: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the per-class score shifts that make each class's expected weight equal its observed weight."""
    observed = np.bincount(target.astype(np.intp), weights, minlength=scores.shape[1])
    observed = np.maximum(observed, 1e-15 * observed.sum())
    probabilities, factors = (
        np.maximum(links.SOFTMAX.compute_responses(scores), 1e-100),
        np.ones(len(observed)),
    )
    for _ in range(MAX_SOLVER_STEPS):
        correction = observed / (factors * ((weights / (probabilities @ factors)) @ probabilities))
        factors *= correction
        if np.abs(correction - 1).max() < 1e-9:
            break
    return np.log(factors / factors.max())

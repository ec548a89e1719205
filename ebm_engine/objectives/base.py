"""The interface of an objective, and the calculations that all objectives share."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
lazy from scipy import special

from ebm_engine.model import FloatArray, links

MAX_SOLVER_STEPS = 100


class ObjectiveParameter(NamedTuple):
    """The parameter that may follow an objective's name, with its inclusive range."""

    name: str
    minimum: float
    maximum: float
    #: The range as error messages state it.
    range_text: str


@dataclass(frozen=True)
class Objective(ABC):
    """A training loss and its link."""

    name: ClassVar[str]
    #: The name of the constant that selects this objective's branch in `training/kernels/losses.py`.
    kernel_loss: ClassVar[str]
    parameter: ClassVar[ObjectiveParameter | None] = None
    is_classification: ClassVar[bool] = False
    #: Whether the loss that early stopping monitors is the squared error.
    has_squared_loss: ClassVar[bool] = False
    #: Whether `fit_constant` can skip its Newton steps, because matching the mean prediction to the mean target is
    #: exact.
    has_closed_form_constant: ClassVar[bool] = False

    link: str
    #: The value passed to the training kernels as `loss_param`. It is delta for the pseudo-Huber loss, and the
    #: variance power that the derivatives use for a log-link objective.
    param: float = math.nan

    @property
    def link_function(self) -> links.Link:
        return links.get_link(self.link)

    def select_link(self, class_count: int) -> Self:
        """Return this objective with the default link for `class_count` classes."""
        return replace(self, link=links.list_links(class_count)[0])

    def validate_target(self, target: FloatArray) -> None:  # noqa: B027 (by default, every target is valid)
        """Raise InputError if `target` is outside the domain of the loss."""

    @abstractmethod
    def compute_derivatives(self, scores: FloatArray, target: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the negative gradient and the hessian for each row and output; `target` has one column."""

    def compute_newton_step(self, gradient: FloatArray, hessian: FloatArray) -> FloatArray:
        """Compute the Newton step from summed derivatives, clipped to [-1, 1] unless the link is the identity."""
        step = gradient / np.maximum(hessian, np.finfo(float).tiny ** 0.5)
        return step if self.link_function.is_identity else np.clip(step, -1, 1)

    def fit_constant(self, scores: FloatArray, target: FloatArray, weights: FloatArray) -> FloatArray:
        """Fit the constant that minimizes the weighted loss on `target` when it is added to `scores`.

        `scores` has shape (n_rows, n_outputs). The result has one value per output.
        """
        link, weight_fractions = self.link_function, weights / weights.sum()
        # Matching the mean prediction to the mean target is exact for some objectives, and close for the rest.
        means = np.array([weight_fractions @ target, weight_fractions @ link.compute_responses(scores)[:, 0]])
        target_score, predicted_score = link.compute_scores(means.clip(*link.response_bounds))
        constant = np.array([target_score - predicted_score])
        for _ in range(0 if self.has_closed_form_constant else MAX_SOLVER_STEPS):
            gradient, hessian = self.compute_derivatives(scores + constant, target[:, np.newaxis])
            step = self.compute_newton_step(weight_fractions @ gradient, weight_fractions @ hessian)
            constant = constant + step
            if abs(step[0]) < 1e-7 * (self.param if link.is_identity else 1):
                break
        return constant


class RegressionObjective(Objective):
    """An objective for a numeric target."""

    @property
    def variance_power(self) -> float:
        """The Tweedie power of the deviance by which predictions are evaluated; 0 is the squared error."""
        return 0.0

    def compute_unit_deviances(self, target: FloatArray, predictions: FloatArray) -> FloatArray:
        """Compute the deviance of each of `predictions` from `target`; NaN outside the distribution's support."""
        power = self.variance_power
        if not power:
            return np.square(target - predictions)
        with np.errstate(all="ignore"):
            if power == 1:
                halves = special.xlogy(target, target / predictions) - target + predictions
            elif power == 2:
                halves = np.log(predictions / target) + target / predictions - 1
            else:
                halves = (
                    target ** (2 - power) / ((1 - power) * (2 - power))
                    - target * predictions ** (1 - power) / (1 - power)
                    + predictions ** (2 - power) / (2 - power)
                )
        return np.where(np.isfinite(halves), 2 * halves, np.nan)

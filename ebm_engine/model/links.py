"""Link functions: conversion between summed scores and predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ebm_engine.errors import InputError
from ebm_engine.model.logistic import compute_logistic
from ebm_engine.model.types import FloatArray

type LinkTask = Literal["regression", "single_class", "binary", "multiclass"]
type ArrayFunction = Callable[[FloatArray], FloatArray]

_FINITE_DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class Link:
    """A link function and the properties of its score scale.

    A *response* is a prediction on the target's scale, with the shape of the scores. For a binary link it is
    the probability of the second class.
    """

    name: str
    #: None for a custom link, whose functions are unknown.
    task: LinkTask | None = None
    forward: ArrayFunction | None = None
    inverse: ArrayFunction | None = None
    #: The derivative of `inverse` as a function of the response. None selects a finite difference.
    derivative: ArrayFunction | None = None
    is_identity: bool = False
    #: A score is the logarithm of the response.
    is_log: bool = False
    #: A difference in score is the logarithm of an odds ratio.
    is_log_odds: bool = False
    #: The response of each class depends on the scores of all classes.
    is_softmax: bool = False
    #: The canonical link of an exponential family, in which `derivative` is also the variance function.
    is_canonical: bool = False
    #: Negating the score gives the probability of the other class.
    is_symmetric: bool = False
    #: For an asymmetric binary link, the name of the link that maps the negated score to the other class's
    #: probability.
    mirror_name: str | None = None
    #: The approximate difference in score that equals one unit of log-odds.
    log_odds_unit: float = 1.0
    #: The range to which a mean response is clipped so that its score is finite.
    response_bounds: tuple[float, float] = (-np.inf, np.inf)

    @property
    def is_invertible(self) -> bool:
        return self.inverse is not None

    @property
    def is_ratio_scale(self) -> bool:
        """Whether the exponential of a difference in score is a ratio of responses or of odds."""
        return self.is_log or self.is_log_odds

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def is_single_class(self) -> bool:
        return self.task == "single_class"

    @property
    def is_binary(self) -> bool:
        return self.task == "binary"

    @property
    def one_vs_rest(self) -> Link:
        """The elementwise link of one output against all others."""
        return LOGIT if self.is_softmax else self

    def compute_responses(self, scores: FloatArray) -> FloatArray:
        """Convert `scores` to responses. Raise InputError for a custom link."""
        return self._apply_function(self.inverse, scores)

    def compute_scores(self, responses: FloatArray) -> FloatArray:
        """Convert `responses` to scores. Raise InputError for a custom link."""
        return self._apply_function(self.forward, responses)

    def compute_derivatives(self, scores: FloatArray, responses: FloatArray) -> FloatArray:
        """Return the elementwise derivative of `responses` with respect to `scores`.

        `responses` must equal `compute_responses(scores)`.
        """
        if self.derivative is not None:
            return self.derivative(responses)
        return (
            self.compute_responses(scores + _FINITE_DIFFERENCE_STEP) - responses
        ) / _FINITE_DIFFERENCE_STEP

    def _apply_function(self, function: ArrayFunction | None, values: FloatArray) -> FloatArray:
        """Apply `function` to `values` without floating-point warnings. Raise InputError if `function` is None."""
        if function is None:
            raise InputError(
                f"The link '{self.name}' cannot be inverted here, so this model gives scores but no predictions."
            )
        with np.errstate(all="ignore"):
            return function(values)


def _compute_softmax(scores: FloatArray) -> FloatArray:
    max_scores = scores.max(axis=-1, keepdims=True)
    # The comparison gives classes at infinity equal probabilities, where inf - inf would be NaN.
    exponentials = np.exp(np.where(scores == max_scores, 0.0, scores - max_scores))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


IDENTITY = Link("identity", "regression", np.copy, np.copy, np.ones_like, is_identity=True, is_canonical=True)
LOG = Link(
    "log",
    "regression",
    np.log,
    np.exp,
    np.copy,
    is_log=True,
    is_canonical=True,
    response_bounds=(1e-300, 1e300),
)
LOGIT = Link(
    "logit",
    "binary",
    special.logit,
    compute_logistic,
    lambda p: p * (1 - p),
    is_log_odds=True,
    is_canonical=True,
    is_symmetric=True,
    response_bounds=(1e-15, 1 - 1e-15),
)
SOFTMAX = Link(
    "mlogit",
    "multiclass",
    lambda p: np.log(p / p.max(axis=-1, keepdims=True)),
    _compute_softmax,
    LOGIT.derivative,
    is_log_odds=True,
    is_softmax=True,
    is_canonical=True,
)
# The first link of each task is its default.
_LINKS = {
    link.name: link
    for link in (
        IDENTITY,
        LOG,
        LOGIT,
        Link("probit", "binary", special.ndtri, special.ndtr, is_symmetric=True, log_odds_unit=0.6),
        Link(
            "cloglog",
            "binary",
            lambda p: np.log(-np.log1p(-p)),
            lambda s: -np.expm1(-np.exp(s)),
            mirror_name="loglog",
        ),
        Link(
            "loglog",
            "binary",
            lambda p: -np.log(-np.log(p)),
            lambda s: np.exp(-np.exp(-s)),
            mirror_name="cloglog",
        ),
        Link(
            "cauchit",
            "binary",
            lambda p: np.tan(np.pi * (p - 0.5)),
            lambda s: 0.5 + np.arctan(s) / np.pi,
            is_symmetric=True,
        ),
        SOFTMAX,
        replace(LOGIT, name="vlogit", task="multiclass", is_canonical=False, is_symmetric=False),
        Link(
            "monoclassification",
            "single_class",
            lambda p: p * -np.inf,
            lambda s: np.where(np.isnan(s), s, 1.0),
        ),
    )
}


def get_link(name: str) -> Link:
    """Return the link called `name`. An unknown name gives a link that is not invertible."""
    return _LINKS.get(name) or Link(name)


def list_links(n_classes: int | None) -> list[str]:
    """Return the names of the links that are valid for `n_classes` classes; None means regression."""
    tasks: dict[int | None, LinkTask] = {None: "regression", 1: "single_class", 2: "binary"}
    return [name for name, link in _LINKS.items() if link.task == tasks.get(n_classes, "multiclass")]


def is_valid_link(name: str, class_count: int | None) -> bool:
    """Return whether a model with `class_count` classes (None for regression) can have the link `name`."""
    return name in list_links(class_count) or name.startswith("custom_")


def inv_link(scores: ArrayLike, link: str, link_param: float = np.nan) -> FloatArray:
    """Convert scores on the link scale to predictions.

    Parameters
    ----------
    scores : array-like
        Scores of any shape; for a multiclass link, the last axis is the class.
    link : str
        The name of the link, such as an estimator's `link_`.
    link_param : float, default=nan
        An estimator's `link_param_`. Must be NaN for the built-in links.

    Returns
    -------
    ndarray of float64
        Predicted values or, for a classification link, class probabilities on the last axis.
    """
    link_function = get_link(link)
    _validate_link_param(link_function, link_param)
    predicted = link_function.compute_responses(np.asarray(scores, dtype=np.float64))
    if link_function.is_binary:
        return np.stack([1 - predicted, predicted], axis=-1)
    return predicted[..., np.newaxis] if link_function.is_single_class else predicted


def link_func(predictions: ArrayLike, link: str, link_param: float = np.nan) -> FloatArray:
    """Convert predictions to scores on the link scale; the inverse of `inv_link`.

    Parameters
    ----------
    predictions : array-like
        Predicted values, or class probabilities on the last axis, which need not sum to 1.
    link : str
        The name of the link, such as an estimator's `link_`.
    link_param : float, default=nan
        An estimator's `link_param_`. Must be NaN for the built-in links.

    Returns
    -------
    ndarray of float64
        The scores. Only a multiclass link keeps the class axis.
    """
    link_function = get_link(link)
    _validate_link_param(link_function, link_param)
    values = np.asarray(predictions, dtype=np.float64)
    if link_function.is_binary or link_function.is_single_class:
        n_columns = values.shape[-1] if values.ndim else 0
        if n_columns not in ((1, 2) if link_function.is_binary else (1,)):
            raise InputError(
                f"predictions must have a last axis of class probabilities for the link '{link}', "
                f"got shape {values.shape}."
            )
        with np.errstate(invalid="ignore"):
            values = values[..., 1] / values.sum(axis=-1) if n_columns == 2 else values[..., 0]
    return link_function.compute_scores(values)


def _validate_link_param(link: Link, link_param: float) -> None:
    if link.is_invertible and not np.isnan(link_param):
        raise InputError(f"The link '{link.name}' takes no link_param, got {link_param!r}.")

"""Conversion between a `Target` and scikit-learn's estimators, which support no offsets.

With an exposure, an estimator fits the rate, weighted by the exposure, which is equivalent under the Poisson loss.
Another regressor fits the outcome minus the offset. A classifier gets the offsets as features.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace

from ebm_engine.evaluation import Predictions
from ebm_engine.model import FloatArray, Model, links
from ebm_engine.model.target import Target

# A squared-error fit can predict a rate of 0 or less, which has no logarithm.
_MIN_RATE = 1e-9


def has_exposure(model: Model, target: Target) -> bool:
    return target.offsets is not None and model.link_function.is_log


def build_fit_arguments(model: Model, target: Target) -> tuple[FloatArray, FloatArray | None]:
    """Return `y` and `sample_weight` for an estimator. The weights have the mean 1, or are None if all are equal."""
    y, weights = target.outcomes, target.weights
    if target.offsets is not None and not model.is_classifier:
        offsets = target.offsets[:, 0]
        y, weights = (
            (y / np.exp(offsets), weights * np.exp(offsets))
            if has_exposure(model, target)
            else (y - offsets, weights)
        )
    return y, weights / weights.mean() if np.ptp(weights) else None


def append_offset_features(model: Model, X: FloatArray, target: Target) -> FloatArray:
    """Return `X` with the offsets of `target` as its last columns if `model` is a classifier, and otherwise `X`."""
    return np.hstack([X, target.offsets]) if model.is_classifier and target.offsets is not None else X


def compute_predictions(model: Model, estimator: Any, X: Any, target: Target) -> Predictions:
    """Predict `X` with `estimator`, and return the result in the form that the metrics require."""
    if model.classes is None:
        predicted, offsets = (
            estimator.predict(X)[:, np.newaxis],
            0 if target.offsets is None else target.offsets,
        )
        if has_exposure(model, target):
            return Predictions(model, np.log(predicted.clip(_MIN_RATE)) + offsets, target)
        return Predictions(replace(model, link=links.IDENTITY.name), predicted + offsets, target)
    probabilities = np.zeros((len(target), len(model.classes)))
    probabilities[:, estimator.classes_.astype(np.intp)] = estimator.predict_proba(X)
    link = links.list_links(len(model.classes))[0]
    scores = links.link_func(probabilities.clip(1e-15), link).reshape(len(target), -1)
    return Predictions(replace(model, link=link), scores, target, len(model.classes) - 1)

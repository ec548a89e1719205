"""Properties of a model's bin weights, which are row counts unless the model was trained with sample weights."""

import numpy as np

from ebm_engine.model.model import Model


def compute_total_weight(model: Model) -> float | None:
    """Return the total training weight of `model`, or None if it has no bin weights."""
    totals = (float(term.weights.sum()) for term in model.terms if term.weights is not None)
    return max(totals, default=0.0) or None


def has_fractional_weights(model: Model) -> bool:
    """Return whether a bin weight is not an integer. Terms with `weights_estimated` are ignored."""
    return any(
        np.abs(term.weights - np.round(term.weights)).max() > 1e-6
        for term in model.terms
        if term.weights is not None and not term.weights_estimated
    )


def has_count_weights(model: Model) -> bool:
    """Return whether the bin weights of `model` can be reported as numbers of training rows."""
    return not model.weight_name and not has_fractional_weights(model)

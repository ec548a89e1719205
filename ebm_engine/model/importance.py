"""Term importances, computed from the training weights stored in the model."""

from typing import Literal

import numpy as np

from ebm_engine.errors import InputError
from ebm_engine.model.model import Model, Term
from ebm_engine.model.types import FloatArray

type ImportanceMeasure = Literal["avg_weight", "min_max", "variance"]


def compute_term_importance(term: Term, measure: ImportanceMeasure = "avg_weight") -> float:
    """Return the importance of `term` under `measure`.

    "avg_weight" is the weighted mean absolute score, and "variance" is the weighted variance of the scores. Both are
    averaged over classes. "min_max" is the range of the scores over all bins and classes.
    """
    if measure == "avg_weight":
        return float(term.compute_mean(np.abs(term.scores)).mean())
    if measure == "min_max":
        return float(term.scores.max() - term.scores.min())
    if measure == "variance":
        return float(term.compute_mean((term.scores - term.compute_mean(term.scores)) ** 2).mean())
    raise InputError(f"Unknown importance type '{measure}': use 'avg_weight', 'min_max' or 'variance'.")


def compute_term_importances(model: Model, measure: ImportanceMeasure = "avg_weight") -> FloatArray:
    if model.link_function.is_single_class:
        return np.zeros(len(model.terms))
    return np.array([compute_term_importance(term, measure) for term in model.terms])

"""A decision threshold proposed from the prevalence of the positive class."""

import numpy as np

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import get_class_index, infer_task
from ebm_engine.model import Model

_SIMULATED_ROW_COUNT = 4000
_MIN_THRESHOLD = 1e-6


def estimate_training_prevalence(model: Model) -> float:
    """Estimate the prevalence of a binary model's second class as its mean prediction on the training weights.

    A model stores no joint distribution, so the cells of each term are sampled independently.
    """
    generator, scores = np.random.default_rng(0), np.full(_SIMULATED_ROW_COUNT, model.intercept[0])
    quantiles = (np.arange(_SIMULATED_ROW_COUNT) + 0.5) / _SIMULATED_ROW_COUNT
    for term in model.terms:
        cumulative_weights = np.cumsum(term.get_effective_weights())
        cell_indices = np.searchsorted(cumulative_weights, quantiles * cumulative_weights[-1])
        scores += generator.permutation(term.scores.ravel()[cell_indices])
    return float(model.link_function.compute_responses(np.nan_to_num(scores)[:, None]).mean())


def compute_prevalence(dataset: Dataset | None) -> float | None:
    """Compute the weighted fraction of the second class; None unless `dataset` has outcomes of both classes."""
    if dataset is None or (outcomes := dataset.outcomes) is None:
        return None
    negative, positive = (dataset.target.weights[outcomes == index].sum() for index in (0, 1))
    return float(positive / (negative + positive)) if negative and positive else None


def _round_prevalence(prevalence: float) -> float:
    """Round to a whole percentage or, within 1% of 0 or 1, to one significant digit of the rarer class."""
    rarer = max(min(prevalence, 1 - prevalence), _MIN_THRESHOLD)
    rounded = round(rarer, 2) if rarer >= 0.01 else float(f"{rarer:.1g}")
    return rounded if prevalence <= 0.5 else round(1 - rounded, 15)


def propose_threshold(
    model: Model, positive_class: str | None = None, dataset: Dataset | None = None
) -> float:
    """Return the rounded prevalence of `positive_class`, which flags the rows of above-average risk.

    The prevalence is that of `dataset` if it has outcomes, and otherwise that of the training weights. The classes
    of a multiclass model share one threshold, so it is their mean prevalence.
    """
    if infer_task(model) != "binary":
        return _round_prevalence(1 / max(len(model.class_names), 2))
    prevalence = compute_prevalence(dataset) or estimate_training_prevalence(model)
    return _round_prevalence(prevalence if get_class_index(model, positive_class) else 1 - prevalence)

"""Simulated predictions and outcomes under several sampling designs."""

import numpy as np
from scipy import special

from ebm_engine.evaluation import Predictions
from ebm_engine.model.target import Target
from tests.support.datasets import BINARY, POISSON
from tests.support.factories import generate_model

MODELS = {task: generate_model(task) for task in (BINARY, POISSON)}


def simulate_rows(rng, design, row_count, slope=0.7, shift=0.3):
    """Simulate predictions whose true calibration line has `slope` and `shift`."""
    groups = offsets = None
    scores, noise, weights = rng.normal(-0.8, 1.3, row_count), rng.normal(size=row_count), np.ones(row_count)
    if design in ("clustered", "few_clusters"):
        groups = np.arange(row_count) // (8 if design == "clustered" else 50)
        scores = 0.8 * scores + 0.6 * rng.normal(size=groups[-1] + 1)[groups]
        noise = 0.9 * noise + np.sqrt(0.19) * rng.normal(size=groups[-1] + 1)[groups]
    if design == "poisson":
        scores, offsets = 0.4 * scores, np.log(rng.uniform(0.1, 2, (row_count, 1)))
        outcomes = rng.poisson(np.exp(slope * scores + shift + offsets[:, 0])).astype(float)
        return Predictions(
            MODELS[POISSON], scores[:, np.newaxis] + offsets, Target(outcomes, weights, offsets)
        )
    outcomes = (special.ndtr(noise) < special.expit(slope * scores + shift)).astype(float)
    if design == "weighted":
        weights = np.where(outcomes == 1, 1, 3) * rng.uniform(0.3, 2, row_count)
    return Predictions(MODELS[BINARY], scores[:, np.newaxis], Target(outcomes, weights, None, groups), 1, 0.3)

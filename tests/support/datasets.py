"""Random models with a synthetic table whose outcomes follow them."""

import numpy as np

from ebm_engine.evaluation import ScoreCache, bind, propose_binding
from ebm_engine.model import scoring
from ebm_engine.model.inputs import parse_rows
from tests.support.factories import generate_model, generate_rows

#: The seeds for which `generate_model` has each task.
REGRESSION, POISSON, BINARY, MULTICLASS = range(4)


def generate_frame(model, seed=0, n_rows=600):
    """Generate random rows with an "outcome" column that is sampled from the predictions of `model`."""
    frame, rng = generate_rows(seed, n_rows), np.random.default_rng(seed)
    predicted = scoring.convert_to_predictions(model, scoring.compute_scores(model, parse_rows(model, frame)))
    if model.classes:
        class_indices = (rng.random((n_rows, 1)) > predicted.cumsum(axis=1)).sum(axis=1)
        return frame.assign(outcome=np.array(model.classes)[class_indices])
    return frame.assign(outcome=rng.poisson(predicted) if model.link == "log" else rng.normal(predicted))


def bind_frame(model, frame):
    return bind(model, frame, propose_binding(model, frame))


def build_scoring_setup(seed, n_rows=600):
    """Return a random model, a dataset that is bound to it, and a score cache for that dataset."""
    model = generate_model(seed)
    dataset = bind_frame(model, generate_frame(model, seed, n_rows))
    return model, dataset, ScoreCache(dataset)

"""Synthetic datasets whose true outcome distribution is known, for tests of subgroups."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ebm_engine.evaluation import Binding, Predictions, bind
from ebm_engine.model import ContinuousAxis, Feature, Model, Term
from ebm_engine.model.target import Target

#: By scenario: the link, the classes and the intercept.
SCENARIOS = {
    "binary": ("logit", (0, 1), -1.0),
    "rare": ("logit", (0, 1), -5.0),
    "weighted": ("logit", (0, 1), -1.0),
    "case_control": ("logit", (0, 1), -3.0),
    "clustered": ("logit", (0, 1), -1.0),
    "multiclass": ("mlogit", (0, 1, 2), -0.5),
    "counts": ("log", None, -1.5),
    "regression": ("identity", None, 3.0),
}
_ROWS_PER_CLUSTER = 6


def build_dataset(scenario, row_count=3000, noise_column_count=3):
    """Build a dataset without outcomes. Its model has the features "age" and "x0", "x1", and so on."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "patient_id": np.arange(row_count) + 100_000,
            "age": rng.integers(20, 100, row_count),
            **{f"x{index}": rng.normal(size=row_count) for index in range(noise_column_count)},
            "ward": rng.choice(list("ABCDE"), row_count),
            "sex": rng.choice(["female", "male"], row_count),
        }
    )
    if scenario == "clustered":
        frame = frame.iloc[np.arange(row_count) // _ROWS_PER_CLUSTER].reset_index(drop=True)
    link, classes, _ = SCENARIOS[scenario]
    names, output_count = (
        [name for name in frame if name == "age" or name[0] == "x"],
        3 if link == "mlogit" else 1,
    )
    terms = tuple(
        Term((ContinuousAxis(name, np.array([0.0])),), np.zeros((4, output_count))) for name in names
    )
    features = tuple(Feature(name, "continuous") for name in names)
    model = Model(features, terms, np.zeros(output_count), link, classes)
    return bind(model, frame, Binding(columns={name: name for name in names}))


def simulate_predictions(dataset, scenario, seed, shift=0.0, slope=1.0):
    """Simulate outcomes whose true score is `slope` times the predicted score, plus `shift`."""
    rng, frame, row_count = np.random.default_rng(seed), dataset.frame, len(dataset)
    link, _, intercept = SCENARIOS[scenario]
    scores = np.zeros((row_count, dataset.model.n_outputs))
    scores[:, -1] = intercept + (frame["age"] - 60) / 40 + frame["x0"] / 2
    offsets = np.log(rng.uniform(0.1, 2, (row_count, 1))) if link == "log" else None
    scores += 0 if offsets is None else offsets
    positive_index = len(dataset.model.classes or [0]) - 1
    predictions = Predictions(dataset.model, scores, None, positive_index, 0.3)
    true_scores = slope * scores
    true_scores[:, -1] += shift
    truth = replace(predictions, scores=true_scores)
    uniforms, weights, groups, is_sampled = rng.random(row_count), np.ones(row_count), None, None
    if scenario == "clustered":
        groups = np.arange(row_count) // _ROWS_PER_CLUSTER
        uniforms = uniforms[groups]
    if link == "mlogit":
        outcomes = (uniforms[:, np.newaxis] > truth.responses.cumsum(axis=1)).sum(axis=1)
    elif link == "log":
        outcomes = rng.poisson(truth.prediction * rng.gamma(2, 0.5, row_count))
    elif link == "identity":
        outcomes = truth.prediction + (rng.exponential(size=row_count) - 1) * frame["age"].to_numpy() / 60
    else:
        outcomes = uniforms < truth.prediction
    if scenario == "weighted":
        weights = rng.lognormal(0, 0.7, row_count) * np.where(frame["ward"] == "A", 5, 1)
    if scenario == "case_control":
        weights, is_sampled = np.where(outcomes, 1.0, 5.0), outcomes | (rng.random(row_count) < 0.2)
    return replace(predictions, target=Target(outcomes.astype(float), weights, offsets, groups)).take_rows(
        is_sampled
    )


def shift_scores(predictions, shifts):
    """Return `predictions` with `shifts`, one per row of the dataset, added to the last score."""
    scores = predictions.scores.copy()
    scores[:, -1] += np.asarray(shifts)[predictions.get_dataset_indices(np.arange(len(predictions)))]
    return replace(predictions, scores=scores)

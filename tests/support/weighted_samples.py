"""Synthetic tables with exposures and case-control weights, and InterpretML models that were fitted to them."""

import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from scipy.special import expit

from ebm_engine.formats.documents.reader import load_document

FEATURES = ["age", "region"]
CONTROL_WEIGHT = 6
_OPTIONS = {
    "outer_bags": 1,
    "interactions": 0,
    "max_rounds": 80,
    "smoothing_rounds": 0,
    "learning_rate": 0.1,
    "max_bins": 16,
    "n_jobs": 1,
}


def _generate_features(rng, row_count):
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 80, row_count).astype(float),
            "region": rng.choice(["north", "south"], row_count),
        }
    )
    return frame, (frame["age"].to_numpy() - 50) / 25 + 0.4 * (frame["region"] == "north").to_numpy()


def generate_claims(seed=0, row_count=3000, years_range=(0.02, 0.3)):
    """Generate claim counts at about 3 a year, with their exposure `years` and an unrelated column `premium`."""
    rng = np.random.default_rng(seed)
    frame, scores = _generate_features(rng, row_count)
    years = rng.uniform(*years_range, row_count).round(3)
    premium = rng.uniform(200, 900, row_count).round()
    return frame.assign(premium=premium, years=years, claims=rng.poisson(years * np.exp(0.7 + scores)))


def generate_population(seed=0, row_count=9000, intercept=-2.0):
    rng = np.random.default_rng(seed)
    frame, scores = _generate_features(rng, row_count)
    return frame.assign(died=(rng.random(row_count) < expit(intercept + scores)).astype(int))


def generate_case_control_sample(seed=0):
    """Sample every death and one in `CONTROL_WEIGHT` survivors of a population, with their weights in `w`."""
    population = generate_population(seed)
    sample = population[(population["died"] == 1) | (population.index % CONTROL_WEIGHT == 0)]
    return sample.assign(w=np.where(sample["died"] == 1, 1, CONTROL_WEIGHT)).reset_index(drop=True)


def _fit_and_read(estimator, frame, target, **fit_options):
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        path = Path(directory) / "model.json"
        estimator.fit(frame[FEATURES], frame[target], **fit_options).to_json(str(path))
        return load_document(path).model


@cache
def fit_claims_model(years_range=(0.02, 0.3)):
    frame = generate_claims(years_range=years_range)
    estimator = ExplainableBoostingRegressor(objective="poisson_deviance", **_OPTIONS)
    return _fit_and_read(estimator, frame, "claims", init_score=np.log(frame["years"]))


@cache
def fit_case_control_model(weight_scale=1.0):
    frame = generate_case_control_sample()
    estimator = ExplainableBoostingClassifier(**_OPTIONS)
    return _fit_and_read(estimator, frame, "died", sample_weight=frame["w"] * weight_scale)


@cache
def fit_population_model():
    return _fit_and_read(ExplainableBoostingClassifier(**_OPTIONS), generate_population(), "died")

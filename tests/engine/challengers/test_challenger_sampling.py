"""Challengers with weights, offsets and groups, on synthetic data."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine.challengers import baselines, compare
from ebm_engine.challengers.baselines import FAMILIES, BaselineTrainer
from ebm_engine.errors import InputError
from ebm_engine.evaluation import bind
from ebm_engine.recipes import Recipe, Split, train_recipe
from tests.support.claims_table import generate_claims


def train_and_bind(frame, target, **roles):
    recipe = Recipe(target=target, split=Split(share=0), outer_bags=2, max_rounds=30, pairs=0, **roles)
    result = train_recipe(frame, recipe)
    return bind(result.model, frame, result.binding)


def evaluate_family(name, dataset):
    trainer = BaselineTrainer(dataset.model, dataset.rows, dataset.target, lambda: None)
    return trainer.evaluate_family(name, dataset.rows, dataset.target)


@pytest.fixture(scope="module")
def claims():
    frame = generate_claims().drop(columns="site")
    return train_and_bind(frame, "claims", exposure="exposure", weight="sample_weight", group="driver")


def test_compare_fits_every_family_with_exposure(claims):
    results = compare({"EBM": claims.model}, claims).results
    deviances = [{metric.key: metric.value for metric in result.metrics}["deviance"] for result in results]
    # The mean Poisson deviance of a correct model is about 1; without the exposure, it is about 1.4 here.
    assert len(deviances) == len(FAMILIES) + 2
    assert max(deviances) < 1.25


def test_compare_refuses_while_question_is_pending(claims):
    dataset = bind(claims.model, claims.frame, replace(claims.binding, exposure=None))
    with pytest.raises(InputError, match="rate per unit of 'exposure'"):
        compare({"EBM": claims.model}, dataset)


def generate_case_control_sample(patient_count, rows_per_patient):
    """Generate identical rows per patient, with a weighted prevalence of 20% that no feature predicts."""
    patients = np.repeat(np.arange(patient_count), rows_per_patient)
    features = np.random.default_rng(patient_count).normal(size=(patient_count, 3))[patients]
    frame = pd.DataFrame(features, columns=["a", "b", "c"])
    return frame.assign(patient=patients, y=patients % 2, w=np.where(patients % 2, 1, 4))


@pytest.mark.parametrize("name", FAMILIES)
def test_baseline_uses_weights_and_groups(name):
    dataset = train_and_bind(generate_case_control_sample(300, 4), "y", weight="w", group="patient")
    test_dataset = bind(dataset.model, generate_case_control_sample(2000, 1), dataset.binding)
    trainer = BaselineTrainer(dataset.model, dataset.rows, dataset.target, lambda: None)
    predicted = trainer.evaluate_family(name, test_dataset.rows, test_dataset.target).predictions.prediction
    assert predicted.mean() == pytest.approx(0.2, abs=0.06)
    # A larger spread means that the training patients were memorized.
    assert predicted.std() < 0.16


@pytest.mark.parametrize("name", ["Gradient boosting", "Second-order boosting"])
def test_boosting_details_distinguish_round_limit(name, claims, monkeypatch):
    dataset = bind(claims.model, claims.frame, replace(claims.binding, group=None))
    assert evaluate_family(name, dataset).details.endswith("stopped early")
    monkeypatch.setattr(baselines, "_MAX_TREES", 4)
    monkeypatch.setattr(baselines, "_TREES_PER_BATCH", 2)
    assert evaluate_family(name, dataset).details.endswith("stopped at the round limit")

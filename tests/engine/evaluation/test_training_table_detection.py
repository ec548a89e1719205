"""Recognition of a model's training table by its bin weights."""

import numpy as np
import pytest

import ebm_engine
from tests.support.factories import generate_cohort


@pytest.mark.parametrize("is_weighted", [False, True])
def test_only_training_rows_are_apparent(is_weighted):
    tables = {}
    for seed, name in enumerate(["training", "same size"]):
        X, signal = generate_cohort(seed=seed)
        tables[name] = X.assign(y=signal, weight=np.resize([1.0, 2.5], len(X)))
    training = tables["training"]
    tables["shuffled"] = training.sample(frac=1, random_state=0)
    ebm = ebm_engine.ExplainableBoostingRegressor(interactions=0, outer_bags=1, max_rounds=20).fit(
        training.drop(columns=["y", "weight"]), training.y, training.weight if is_weighted else None
    )
    results = ebm_engine.validate(ebm, tables, target="y").datasets
    assert [name for name in tables if results[name].apparent_reason] == ["training", "shuffled"]

"""Serialization of estimators with pickle and skops."""

import io
import json
import pickle

import numpy as np
import pytest
import skops.io
from msgspec.structs import replace

import ebm_engine
from ebm_engine.editing import Rescale
from ebm_engine.estimators.loading import build_estimator_with_history
from ebm_engine.evaluation.notes import signed_off
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from tests.support.factories import generate_cohort, generate_model, generate_outcomes
from tests.support.random_edits import generate_review


class RecordingUnpickler(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.class_paths = set()

    def find_class(self, module, name):
        if not module.startswith("numpy"):
            self.class_paths.add(f"{module}.{name}")
        return super().find_class(module, name)


def get_public_path(estimator):
    return f"ebm_engine.{type(estimator).__name__}"


def copy_with_pickle(estimator):
    unpickler = RecordingUnpickler(pickle.dumps(estimator))
    restored = unpickler.load()
    assert unpickler.class_paths == {get_public_path(estimator)}
    return restored


def copy_with_skops(estimator):
    return skops.io.loads(skops.io.dumps(estimator), trusted=[get_public_path(estimator)])


pytestmark = pytest.mark.parametrize("copy_estimator", [copy_with_pickle, copy_with_skops])


def test_unfitted_estimator_keeps_parameters(copy_estimator):
    estimator = ebm_engine.ExplainableBoostingRegressor(interactions=[("a", "b")], max_bins=9)
    assert copy_estimator(estimator).get_params() == estimator.get_params()


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression", "poisson"])
def test_edited_estimator_keeps_predictions(copy_estimator, task):
    X, signal = generate_cohort()
    if task in ("binary", "multiclass"):
        estimator = ebm_engine.ExplainableBoostingClassifier()
    else:
        estimator = ebm_engine.ExplainableBoostingRegressor(
            objective="poisson_deviance" if task == "poisson" else "rmse"
        )
    estimator.set_params(outer_bags=2, max_rounds=10, interactions=[("age", "ward")], max_bins=16)
    estimator.fit(X, generate_outcomes(task, signal)).edit(
        Rescale(term=("age",), factor=2), reason=None, author="A"
    )
    restored = copy_estimator(estimator)
    np.testing.assert_array_equal(restored.eval_terms(X), estimator.eval_terms(X))
    assert restored.to_jsonable() == estimator.to_jsonable()
    np.testing.assert_allclose(restored.revert(1).eval_terms(X), estimator.revert(1).eval_terms(X))


@pytest.mark.parametrize("edit_count", [0, 6])
@pytest.mark.parametrize("seed", range(4))
def test_loaded_estimator_keeps_complete_document(copy_estimator, seed, edit_count):
    document = generate_review(seed, generate_model(seed), edit_count)[0]
    document = replace(document, notes=(signed_off(document.model, "reviewer"),))
    content = json.loads(encode_document(document)) | {"vendor": {"run": [1, None]}}
    content["workbench"]["unverified"] = [{"edits": [{"summary": "An earlier edit"}]}]
    estimator = build_estimator_with_history(parse_document(json.dumps(content).encode()))
    restored = copy_estimator(estimator)
    assert len(restored.history()) == len(document.entries)
    assert restored.to_jsonable() == estimator.to_jsonable()
    assert restored.to_jsonable()["vendor"] == content["vendor"]

"""The parts of an estimator's history that a model file and a pickle contain."""

import copy
import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
import skops.io

import ebm_engine
from ebm_engine.editing import RemoveFeature, Shift

FRAME = pd.DataFrame({"age": np.arange(60.0), "email": [f"user{index}@example.org" for index in range(60)]})


def fit_estimator(**parameters):
    return ebm_engine.ExplainableBoostingRegressor(
        interactions=0, outer_bags=1, max_rounds=5, n_jobs=1, **parameters
    ).fit(FRAME, FRAME["age"])


def test_edit_without_reason_is_written_by_default(tmp_path):
    estimator = fit_estimator().scale("age", 2).edit(Shift(term=("age",), amount=1)).scale("age", 2)
    estimator.to_json(tmp_path / "model.json")
    assert len(ebm_engine.load(tmp_path / "model.json").scale("age", 2).to_jsonable()["edits"]) == 4


def test_interpretml_methods_write_no_history():
    estimator = fit_estimator().scale("age", 2).monotonize("age", increasing=False).remove_terms("email")
    assert "edits" not in estimator.to_jsonable()
    assert "edits" not in pickle.loads(pickle.dumps(estimator)).to_jsonable()


@pytest.mark.parametrize("feature_types", [None, ["continuous", FRAME["email"].tolist()]])
@pytest.mark.parametrize("method", ["edit", "remove_terms"])
def test_pickle_omits_removed_identifiers(method, feature_types):
    estimator = fit_estimator(feature_types=feature_types)
    getattr(estimator, method)(RemoveFeature(feature="email") if method == "edit" else "email")
    data = pickle.dumps(estimator)
    assert b"@example.org" not in data
    restored = pickle.loads(data)
    assert len(restored.history()) == 1
    np.testing.assert_array_equal(restored.predict(FRAME), estimator.predict(FRAME))


def test_skops_file_omits_removed_identifiers():
    data = skops.io.dumps(fit_estimator().remove_features("email"))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert not any(b"@example.org" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize("copy_estimator", [copy.copy, copy.deepcopy])
def test_removal_can_be_reverted_in_copy_of_pickled_estimator(copy_estimator):
    estimator = fit_estimator()
    expected = estimator.predict(FRAME)
    pickle.dumps(estimator.remove_features("email"))
    np.testing.assert_allclose(copy_estimator(estimator).revert(1).predict(FRAME), expected)

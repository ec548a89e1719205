"""Valid but unusual arguments of the estimators."""

import json
import tempfile

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingRegressor as TheirRegressor
from python_calamine import CalamineWorkbook

from ebm_engine import InputError
from ebm_engine.editing import Region, Shift
from tests.support.training_samples import create_estimator, fit_estimator, generate_features, generate_target

X, SCORE = generate_features()


@pytest.fixture(scope="module")
def fitted_estimator():
    return fit_estimator()


@pytest.mark.parametrize(
    "convert_rows",
    [
        lambda frame: list(frame.itertuples()),
        lambda frame: [row for _, row in frame.iterrows()],
        lambda frame: frame.to_records(),
        lambda frame: next(frame.itertuples()),
    ],
)
def test_predict_matches_named_rows_by_name(fitted_estimator, convert_rows):
    actual = fitted_estimator.predict(convert_rows(X[["slope", "wave", "noise", "kind"]][:4]))
    np.testing.assert_array_equal(actual, fitted_estimator.predict(X[: len(actual)]))


def test_predict_accepts_training_columns_after_rename():
    # "slope" now names another column, so a match by name alone would be silently wrong.
    names = ["slope", "Tilt", "Noise", "Kind"]
    model = fit_estimator(feature_names=names)
    expected = model.predict(X.to_numpy())
    np.testing.assert_array_equal(model.predict(X.iloc[:, ::-1].assign(Tilt=0)), expected)
    np.testing.assert_array_equal(model.predict(X.set_axis(names, axis=1)), expected)
    model.remove_features(names[1:])
    np.testing.assert_array_equal(model.predict(X), model.predict(X[["wave"]].to_numpy()))


def test_feature_types_series_matches_by_index():
    types = pd.Series({"kind": "nominal", "noise": "uniform", "slope": "auto", "wave": "auto"})
    assert fit_estimator(feature_types=types).feature_types_in_ == [*["continuous"] * 3, "nominal"]


def test_init_score_rejects_mismatched_model(fitted_estimator):
    first, y = fit_estimator("binary"), generate_target("binary", SCORE)
    second = create_estimator("binary").fit(X, y, init_score=first)
    with pytest.raises(InputError, match=r"classes \[1, 0\], not \[0, 1\]"):
        second.predict(X, init_score=first.copy().reorder_classes([1, 0]))
    with pytest.raises(InputError, match="init_score is a regressor"):
        second.predict(X, init_score=fitted_estimator)
    with pytest.raises(InputError, match="init_score is a classifier"):
        create_estimator().fit(X, SCORE, init_score=first)


@pytest.mark.parametrize("values", [[0.3, 0.1 + 0.2], [1.7e18, 1.7e18 + 256, 1.7e18 + 512], [1e17]])
def test_fit_supports_nearly_constant_column(values, tmp_path):
    frame = X.assign(noise=np.resize(values, len(X)))
    model, interpretml_model = create_estimator().fit(frame, SCORE), TheirRegressor()
    assert model.explain_global().visualize("noise").data
    model.to_json(tmp_path / "model.json")
    interpretml_model._from_json(tmp_path / "model.json")
    np.testing.assert_allclose(interpretml_model.predict(frame), model.predict(frame), atol=1e-12)


def test_recalibrate_handles_saturated_probabilities():
    frame = X.assign(kind=np.arange(len(X)) % 3)
    model = create_estimator("multiclass", learning_rate=0.2).fit(frame, frame.kind)
    model.recalibrate(frame, mean={0: 0.1, 1: 0.2, 2: 0.7})
    np.testing.assert_allclose(model.predict_proba(frame).mean(axis=0), [0.1, 0.2, 0.7], atol=1e-8)


def test_region_accepts_numeric_categories():
    frame = X.assign(kind=pd.Categorical(np.arange(len(X)) % 3))
    model = create_estimator().fit(frame, SCORE)
    edited = model.copy().edit(Shift(term=("kind",), where=(Region("kind", categories=[1, 2.0]),), amount=1))
    np.testing.assert_allclose(edited.predict(frame) - model.predict(frame), frame.kind != 0, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.edit([Shift(term=("wave",), amount=1)]), "must be an edit .* got list"),
        (lambda model: model.monotonize(["wave", "slope"]), "term must be one main effect"),
        (lambda model: model.recalibrate(X, mean=[0.1, 0.9]), "mean must be one number"),
    ],
)
def test_scalar_argument_rejects_list(fitted_estimator, call, message):
    with pytest.raises(InputError, match=message):
        call(fitted_estimator)


def test_to_json_writes_temporary_file_with_string_indent(fitted_estimator):
    with tempfile.NamedTemporaryFile() as file:
        fitted_estimator.to_json(file, indent="\t")
        file.seek(0)
        content = file.read()
    assert content.startswith(b'{\n\t"version"')
    assert json.loads(content) == fitted_estimator.to_jsonable()


def test_to_excel_writes_one_sheet_per_term(fitted_estimator, tmp_path):
    fitted_estimator.to_excel(tmp_path / "tables.xlsx")
    sheets = CalamineWorkbook.from_path(tmp_path / "tables.xlsx").sheet_names
    assert sheets == ["Model", *(f"{n} {name}" for n, name in enumerate(fitted_estimator.term_names_, 1))]

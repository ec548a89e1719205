"""Weights, exposures, offsets and groups in the estimators, on synthetic data."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score, cross_validate

from ebm_engine import ExplainableBoostingClassifier, ExplainableBoostingRegressor, load, merge_ebms
from ebm_engine.editing import Refit
from ebm_engine.errors import InputError

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": RNG.normal(size=600),
        "power": RNG.normal(size=600),
        "years": RNG.uniform(0.1, 2, 600),
        "weight": RNG.uniform(0.5, 2, 600),
        "driver": np.arange(600) // 3,
    }
)
X, WITH_YEARS, OFFSET = TABLE[["age", "power"]], TABLE[["age", "power", "years"]], np.log(TABLE.years)
Y = pd.Series(RNG.poisson(TABLE.years * np.exp(0.5 * TABLE.age)), name="claims")
PARAMETERS = {"outer_bags": 2, "max_rounds": 40, "smoothing_rounds": 10, "interactions": 0}


def create_regressor():
    return ExplainableBoostingRegressor(objective="poisson_deviance", **PARAMETERS)


def compute_fold_metrics(metric):
    """Cross-validate by hand, with the offset passed to both `fit` and `predict`."""
    return [
        metric(
            Y[test],
            create_regressor()
            .fit(X.iloc[train], Y[train], init_score=OFFSET[train])
            .predict(X.iloc[test], OFFSET[test]),
        )
        for train, test in KFold(3).split(X)
    ]


@pytest.mark.parametrize(
    ("table", "params"),
    [(WITH_YEARS, {"exposure": "years"}), (X.assign(offset=OFFSET), {"init_score": "offset"})],
)
@pytest.mark.parametrize("is_routed", [False, True])
def test_cross_validate_reads_offset_column(table, params, is_routed):
    with sklearn.config_context(enable_metadata_routing=is_routed):
        actual = cross_val_score(
            create_regressor(), table, Y, cv=3, params=params, scoring="neg_mean_poisson_deviance"
        )
    np.testing.assert_allclose(-actual, compute_fold_metrics(mean_poisson_deviance))


def test_cross_validate_routes_offset_array_to_default_scorer():
    with sklearn.config_context(enable_metadata_routing=True):
        actual = cross_val_score(create_regressor(), X, Y, cv=3, params={"init_score": OFFSET.to_numpy()})
    np.testing.assert_allclose(actual, compute_fold_metrics(r2_score))


def test_cross_validate_without_routing_names_remedy():
    with pytest.raises(InputError, match="add the offsets to X as a column"):
        cross_val_score(create_regressor(), X, Y, params={"init_score": OFFSET}, error_score="raise")


def test_predict_uses_offset_that_fit_can_reproduce():
    ebm = create_regressor().fit(WITH_YEARS, Y, init_score=OFFSET)
    np.testing.assert_array_equal(ebm.predict(WITH_YEARS), ebm.predict(WITH_YEARS, OFFSET))
    assert not create_regressor().fit(WITH_YEARS, Y, init_score=OFFSET / 2).exposure_name_
    base_model = PoissonRegressor().fit(X, Y)
    expected = ebm.fit(X, Y, init_score=base_model).predict(X, base_model)
    base_model.fit(X, Y + 5)
    np.testing.assert_array_equal(ebm.copy().predict(X), expected)
    assert b"PoissonRegressor" not in pickle.dumps(ebm)


def test_metadata_routing_passes_groups_to_fit():
    params, folds = {"groups": TABLE.driver}, GroupKFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(create_regressor(), X, Y, cv=folds, params=params, return_estimator=True)
        search = GridSearchCV(create_regressor(), {"max_bins": [8]}, cv=folds).fit(X, Y, **params)
    assert [ebm.group_name_ for ebm in result["estimator"]] == ["driver"] * 2
    expected = clone(search.best_estimator_).fit(X, Y, groups=TABLE.driver).predict(X)
    np.testing.assert_array_equal(search.predict(X), expected)


def test_column_names_survive_file_pickle_merge_and_refit(tmp_path):
    ebm = create_regressor().fit(WITH_YEARS, Y, TABLE.weight, groups=TABLE.driver, exposure="years")
    expected = ebm.predict(X, OFFSET)
    ebm.to_json(tmp_path / "model.json")
    for restored in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(ebm)), merge_ebms([ebm, ebm])):
        assert restored.feature_names_in_ == ["age", "power"]
        np.testing.assert_allclose(restored.predict(TABLE), expected)
        assert restored.predict(TABLE.iloc[0]) == pytest.approx(expected[0])
        assert restored.explain_local(TABLE).data(0)["extra"]["scores"][-1] == pytest.approx(OFFSET[0])
        assert restored.score(TABLE, Y) == pytest.approx(r2_score(Y, expected, sample_weight=TABLE.weight))
        restored.refit(TABLE, Y)
        assert TABLE.weight @ restored.predict(TABLE) == pytest.approx(TABLE.weight @ Y)
        model = restored.to_model()
        assert (model.weight_name, model.exposure_name, model.group_name) == ("weight", "years", "driver")
    with pytest.raises(InputError, match="cannot be merged with a model without an exposure"):
        merge_ebms([ebm, create_regressor().fit(X, Y)])
    ebm.needs_init_score_ = False
    np.testing.assert_allclose(ebm.predict(X) * TABLE.years, expected)
    assert not ebm.to_model().exposure_name


def test_fit_ignores_series_name_inherited_from_another_column():
    assert not create_regressor().fit(X, Y, sample_weight=Y + 1).weight_name_
    assert not create_regressor().fit(X, Y, sample_weight=X.age.abs()).weight_name_


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ebm: ebm.predict(X), "no column 'years', which is the exposure"),
        (lambda ebm: ebm.predict(X.assign(years=0)), "must be above 0, but holds 0"),
        (lambda ebm: ebm.predict(X.assign(years="?")), "not a finite number in 600"),
        (lambda ebm: ebm.refit(WITH_YEARS.assign(driver=1), Y), "fitted with the weights 'weight'"),
        (lambda ebm: ebm.recalibrate(WITH_YEARS, Y), "fitted with the weights 'weight'"),
        (lambda ebm: ebm.refit(TABLE.drop(columns="driver"), Y), "fitted with the groups 'driver'"),
        (lambda ebm: ebm.fit(TABLE, Y, exposure=TABLE.years), "must be the name of a column"),
        (lambda ebm: ebm.fit(TABLE, Y, exposure="years", init_score=OFFSET), "cannot both be passed"),
        (lambda ebm: ebm.set_params(objective="rmse").fit(TABLE, Y, exposure="years"), "requires a log link"),
    ],
)
def test_estimator_rejects_missing_or_invalid_column(call, message):
    ebm = create_regressor().fit(WITH_YEARS, Y, TABLE.weight, groups=TABLE.driver, exposure="years")
    with pytest.raises(InputError, match=message):
        call(ebm)


def test_refit_of_case_control_model_keeps_population_risk():
    rng = np.random.default_rng(1)
    population = pd.DataFrame(rng.normal(size=(6000, 2)), columns=["age", "pressure"])
    y = rng.random(6000) < 1 / (1 + np.exp(1.8 - population.age))
    is_sampled = y | (rng.random(6000) < 0.2)
    sample = population.assign(weight=np.where(y, 1, 5))[is_sampled]
    ebm = ExplainableBoostingClassifier(**PARAMETERS).fit(sample.iloc[:, :2], y[is_sampled], sample.weight)
    assert y[is_sampled].mean() > 0.5
    assert ebm.refit(sample, y[is_sampled]).predict_proba(population)[:, 1].mean() == pytest.approx(
        y.mean(), abs=0.015
    )


def test_refit_keeps_level_of_model_update():
    ebm = create_regressor().fit(WITH_YEARS, Y, exposure="years")
    ebm.edit(Refit(shift=(np.log(2),), n_locked=0, n_rows=100, update_step="intercept"))
    assert ebm.refit(TABLE, Y).predict(TABLE).sum() == pytest.approx(2 * Y.sum())


def test_update_corrects_level_with_recorded_exposure():
    ebm = create_regressor().fit(WITH_YEARS, Y, exposure="years")
    assert ebm.compare_updates(TABLE, 3 * Y).get_edit(None) is not None
    assert not ebm.update(TABLE, 3 * Y, "none").history()
    assert ebm.update(TABLE, 3 * Y, "intercept").predict(TABLE).sum() == pytest.approx(3 * Y.sum())


def test_recalibrate_uses_recorded_weights():
    ebm = create_regressor().fit(WITH_YEARS, Y, TABLE.weight, exposure="years")
    predicted = ebm.recalibrate(TABLE, Y + 1).predict(TABLE)
    assert TABLE.weight @ predicted == pytest.approx(TABLE.weight @ (Y + 1))

"""Fitting with each supported objective, sample weight and input format."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from interpret import glassbox
from interpret.utils import measure_interactions as measure_interpretml_interactions
from scipy import sparse

import ebm_engine
from tests.support import reference_boosting
from tests.support.training_samples import (
    TASKS,
    assert_same_model,
    create_estimator,
    fit_estimator,
    generate_features,
    generate_target,
    get_objective_name,
    predict_scores,
)

X, SCORE = generate_features()
Y = generate_target("rmse", SCORE)
X_NUMERIC = X.drop(columns="kind")


@pytest.mark.parametrize("task", TASKS)
def test_fit_matches_interpretml_test_loss(task):
    (X_train, score), (X_test, test_score) = generate_features(1500), generate_features(5000, seed=5)
    actual_model = create_estimator(
        task, outer_bags=2, learning_rate=0.1, smoothing_rounds=50, early_stopping_rounds=30
    )
    interpretml_model = getattr(glassbox, type(actual_model).__name__)(**actual_model.get_params())
    losses = []
    for model in actual_model, interpretml_model:
        model.fit(X_train, generate_target(task, score))
        scores = (model.eval_terms(X_test).sum(axis=1) + model.intercept_).reshape(len(X_test), -1)
        losses.append(
            reference_boosting.compute_losses(
                get_objective_name(task), scores, generate_target(task, test_score, seed=6)
            ).mean()
        )
    assert (actual_model.link_, actual_model.term_names_) == (
        interpretml_model.link_,
        interpretml_model.term_names_,
    )
    assert losses[0] < 1.03 * losses[1]


def test_fitted_attributes_match_interpretml():
    X_missing = X.mask(np.random.default_rng(0).random(X.shape) < 0.1).round(1)
    y, weights = generate_target("multiclass", SCORE), np.linspace(1, 2, len(X))
    actual_model = create_estimator(
        "multiclass", max_rounds=2, max_bins=256, feature_types=[None, [0.0], [-1, 1], None]
    )
    actual_model.set_params(interactions=[(1, 3)]).fit(X_missing, y, weights)
    interpretml_model = glassbox.ExplainableBoostingClassifier(**actual_model.get_params()).fit(
        X_missing, y, weights
    )
    for name in ["classes_", "n_features_in_", "feature_names_in_", "feature_types_in_", "feature_bounds_"]:
        np.testing.assert_array_equal(getattr(actual_model, name), getattr(interpretml_model, name), name)
    for name in ["unique_val_counts_", "term_features_", "term_names_", "link_param_"]:
        np.testing.assert_equal(getattr(actual_model, name), getattr(interpretml_model, name), name)
    for actual, expected in zip(actual_model.bin_weights_, interpretml_model.bin_weights_, strict=True):
        np.testing.assert_allclose(actual, expected)
    for name in "histogram_edges_", "histogram_weights_":
        np.testing.assert_allclose(
            getattr(actual_model, name)[0], getattr(interpretml_model, name)[0], atol=1e-9
        )
    for name in ["intercept_", "bagged_intercept_", "bag_weights_", "best_iteration_"]:
        assert np.shape(getattr(actual_model, name)) == np.shape(getattr(interpretml_model, name))
    for name in "bagged_scores_", "standard_deviations_":
        assert [item.shape for item in getattr(actual_model, name)] == [
            item.shape for item in getattr(interpretml_model, name)
        ]


@pytest.mark.parametrize("task", ["binary", "multiclass", "rmse", "poisson_deviance"])
def test_fit_centers_terms(task):
    np.testing.assert_allclose(fit_estimator(task).eval_terms(X).mean(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("task", ["binary", "multiclass", "rmse", "poisson_deviance"])
def test_mean_prediction_equals_mean_target(task):
    model, y = fit_estimator(task), generate_target(task, SCORE)
    if hasattr(model, "classes_"):
        np.testing.assert_allclose(model.predict_proba(X).mean(axis=0), np.bincount(y) / len(y), atol=1e-6)
    else:
        assert model.predict(X).mean() == pytest.approx(y.mean())


def test_rmse_log_converges_to_interpretml_scores():
    from interpret.glassbox import ExplainableBoostingRegressor

    rng = np.random.default_rng(0)
    flag, offset = rng.integers(0, 2, (200, 1)), rng.normal(size=200) / 2
    y = 5 * np.exp(flag[:, 0] + rng.normal(size=200) / 5)
    actual_model = create_estimator(
        "rmse_log", outer_bags=1, validation_size=0, max_rounds=400, learning_rate=0.1, n_jobs=1
    )
    interpretml_model = ExplainableBoostingRegressor(**actual_model.get_params())
    scores = [
        item.fit(flag, y, init_score=offset).term_scores_[0] for item in (actual_model, interpretml_model)
    ]
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_pseudo_huber_delta_controls_robustness():
    y = Y + 100 * (np.arange(len(Y)) % 20 == 0)
    robust, non_robust = (
        create_estimator(objective=f"pseudo_huber:delta={delta}").fit(X, y) for delta in (0.5, 1e4)
    )
    assert np.abs(robust.predict(X) - SCORE).mean() < 0.5 < 4 < np.abs(non_robust.predict(X) - SCORE).mean()


def test_tweedie_approaches_poisson_near_power_one():
    tweedie = fit_estimator(
        "tweedie_deviance", objective="tweedie_deviance:variance_power=1.001", max_rounds=50
    )
    np.testing.assert_allclose(
        tweedie.predict(X), fit_estimator("poisson_deviance", max_rounds=50).predict(X), rtol=0.02
    )


@pytest.mark.parametrize("factor", [2.0**-60, 2.0**60])
@pytest.mark.parametrize("task", ["rmse", "gamma_deviance"])
def test_fit_is_scale_invariant(task, factor):
    y, model = generate_target(task, SCORE), create_estimator(task, cat_smooth=0, max_rounds=100)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(X, y * factor).predict(X) / factor, expected, atol=1e-4)
    np.testing.assert_allclose(model.fit(X, y, np.full(len(y), factor)).predict(X), expected, atol=1e-4)


def test_fit_preserves_precision_with_large_target_offset():
    np.testing.assert_allclose(
        create_estimator().fit(X, Y + 1e9).predict(X) - 1e9, fit_estimator().predict(X), atol=0.05
    )


@pytest.mark.parametrize("task", ["binary", "multiclass", "poisson_deviance", "tweedie_deviance", "rmse_log"])
def test_fit_converges_on_separable_data(task):
    y = np.digitize(X.slope, [-1, 1] if task == "multiclass" else [0])
    model = create_estimator(task, learning_rate=0.5, max_bins=1024, validation_size=0, max_rounds=1500).fit(
        X, y
    )
    assert np.isfinite(predict_scores(model, X)).all()
    assert np.abs(model.predict(X) - y).mean() < 0.01


def test_sample_weight_resolves_conflicting_rows():
    X_duplicated, y = pd.concat([X, X]), np.concatenate([Y, -Y])
    model = create_estimator().fit(X_duplicated, y, sample_weight=np.repeat([3, 1], len(X)))
    assert np.polyfit(SCORE, model.predict(X), 1)[0] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("task", ["binary", "rmse"])
def test_fit_ignores_zero_weight_rows(task):
    y, has_weight = generate_target(task, SCORE), np.arange(len(X)) % 3 > 0
    assert_same_model(
        create_estimator(task).fit(X, y, has_weight * 1.0),
        create_estimator(task).fit(X[has_weight], y[has_weight]),
    )


def test_bags_assign_rows_in_either_orientation():
    halves = np.column_stack([X.noise < 0, X.noise >= 0]).astype(int)
    model = create_estimator(outer_bags=2, exclude=["noise"], interactions=0, max_rounds=300)
    model.fit(X, np.sign(X.noise) * X.slope, bags=halves)
    decrease, increase = model.bagged_scores_[1][:, -2] - model.bagged_scores_[1][:, 1]
    assert decrease < -3
    assert increase > 3
    assert list(model.bag_weights_) == list(halves.sum(axis=0))
    assert_same_model(model.copy(), model.fit(X, np.sign(X.noise) * X.slope, bags=halves.T))


@pytest.mark.parametrize("task", ["binary", "multiclass", "rmse", "gamma_deviance"])
def test_fit_with_init_score_learns_residuals(task):
    y, first = generate_target(task, SCORE), fit_estimator(task, interactions=0)
    second = create_estimator(task).fit(X, y, init_score=first)
    assert_same_model(second, create_estimator(task).fit(X, y, init_score=predict_scores(first, X)))
    assert second.term_importances()[:2].sum() < 0.3 * first.term_importances()[:2].sum()
    combined_scores, initial_scores = predict_scores(second, X, init_score=first), predict_scores(first, X)
    assert (
        reference_boosting.compute_losses(get_objective_name(task), combined_scores, y).mean()
        < reference_boosting.compute_losses(get_objective_name(task), initial_scores, y).mean()
    )


def test_loaded_model_requires_init_score(tmp_path):
    create_estimator().fit(X, Y, init_score=SCORE / 2).to_json(tmp_path / "model.json")
    with pytest.raises(ValueError, match="fitted with an init_score"):
        ebm_engine.load(tmp_path / "model.json").predict(X)


X_MISSING = X.round(1).mask(np.random.default_rng(3).random(X.shape) < 0.1)
INPUT_CONVERTERS = {
    "objects": lambda frame: frame.astype(object).where(frame.notna(), None),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "arrow table": pa.Table.from_pandas,
    "categorical": lambda frame: frame.astype({"kind": "category"}),
    "numbers as text": lambda frame: frame.astype("string"),
    "array": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
    "shuffled index": lambda frame: frame.set_axis(frame.index[::-1]),
}


@pytest.mark.parametrize("kind", INPUT_CONVERTERS)
def test_fit_is_independent_of_input_format(kind):
    model = create_estimator().fit(INPUT_CONVERTERS[kind](X_MISSING), pd.Series(Y).convert_dtypes())
    assert_same_model(model, create_estimator().fit(X_MISSING, Y.tolist()))


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_fit_accepts_sparse_input(kind):
    dense = X_NUMERIC.clip(lower=0).to_numpy()
    assert_same_model(create_estimator().fit(kind(dense), Y), create_estimator().fit(dense, Y))


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 7], [0.0, 1.0]], ids=str)
def test_fit_preserves_class_label_types(labels):
    model = create_estimator("binary").fit(
        X, pd.Categorical.from_codes(generate_target("binary", SCORE), labels)
    )
    assert model.classes_.tolist() == labels
    assert_same_model(model, fit_estimator("binary"))


def test_missing_values_get_separate_score():
    y = Y + 3 * X_MISSING["slope"].isna() - 3 * X_MISSING["kind"].isna()
    model = create_estimator().fit(X_MISSING, y)
    assert model.term_scores_[1][0] > 2
    assert model.term_scores_[3][0] < -2


def test_fit_warns_about_text_in_continuous_column():
    X_with_text = X.assign(slope=X.slope.astype(str).mask(X.slope < -1.9, "<0.1"))
    with pytest.warns(UserWarning, match="'slope' is continuous.*<0.1"):
        model = create_estimator().fit(X_with_text, Y)
    assert model.feature_types_in_[1] == "continuous"
    assert model.term_scores_[1][-1] < -0.5


@pytest.mark.parametrize("task", ["binary", "multiclass", "rmse"])
def test_fit_supports_degenerate_columns(task):
    X_degenerate = X.assign(constant=1.0, empty=np.nan, word="same", noise=X.noise.mask(X.noise > 1, np.inf))
    model = create_estimator(task, interactions=99, max_rounds=100).fit(
        X_degenerate, generate_target(task, SCORE)
    )
    assert np.isfinite(predict_scores(model, X_degenerate)).all()
    np.testing.assert_allclose(model.term_importances()[4:7], 0, atol=1e-9)


@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_fit_supports_tiny_datasets(n_rows):
    assert np.isfinite(ebm_engine.ExplainableBoostingRegressor().fit(X[:n_rows], Y[:n_rows]).predict(X[:1]))
    classifier = ebm_engine.ExplainableBoostingClassifier().fit(X[:n_rows], list("abcab")[:n_rows])
    np.testing.assert_allclose(classifier.predict_proba(X[:n_rows]).sum(axis=1), 1)


def test_fit_supports_single_class():
    model = create_estimator("binary").fit(X, ["only"] * len(X))
    assert set(model.predict(X)) == {"only"}
    assert (model.predict_proba(X) == 1).all()


def test_fit_supports_constant_target():
    np.testing.assert_allclose(create_estimator().fit(X, np.full(len(X), 2.5)).predict(X), 2.5)


@pytest.mark.parametrize("with_mains", [False, True])
@pytest.mark.parametrize("task", ["binary", "multiclass", "rmse"])
def test_measure_interactions_matches_interpretml(task, with_mains):
    coarse, y, weights = X.round(), generate_target(task, SCORE), np.linspace(1, 3, len(X))
    init_score = predict_scores(fit_estimator(task, interactions=0), X).squeeze() if with_mains else None
    arguments = {
        "init_score": init_score,
        "sample_weight": weights,
        "feature_types": [[-1.5, -0.5, 0.5, 1.5]] * 3 + [None],
    }
    actual, expected = (
        measure(coarse, y, **arguments)
        for measure in (ebm_engine.measure_interactions, measure_interpretml_interactions)
    )
    assert [pair for pair, _ in actual] == [pair for pair, _ in expected]
    assert dict(actual) == pytest.approx(dict(expected), rel=1e-3)


def test_measure_interactions_accepts_all_argument_types():
    mains = fit_estimator(interactions=0)
    assert [term for term, _ in ebm_engine.measure_interactions(X, Y, 1, mains)] == [(0, 1)]
    y = np.sign(X.wave * X.slope * X.noise) + Y / 10
    ranked = ebm_engine.measure_interactions(
        X, y, iter([(0, 1, 3), (0, 1), (2, 1, 0)]), max_interaction_bins=16
    )
    assert ranked[0][0] == (2, 1, 0)
    assert ranked[0][1] > 5 * ranked[1][1]


def test_pair_strength_is_independent_of_batch():
    rng = np.random.default_rng(0)
    levels = [2, 3, 4, 2, 5, 60, 60, 252, 253, 254]
    table = np.sort(rng.integers(levels, size=(40_000, len(levels))), axis=0)
    table[:, 1::2] = rng.permuted(table[:, 1::2], axis=0)
    y = (table @ rng.normal(size=len(levels))) % 3 + table[:, 0] * table[:, 1]
    batch_strengths = dict(ebm_engine.measure_interactions(table, y, max_interaction_bins=300))
    for pair in [(0, 1), (0, 2), (3, 4), (1, 5), (5, 6), (7, 8), (0, 9)]:
        ((_, single_strength),) = ebm_engine.measure_interactions(table[:, pair], y, max_interaction_bins=300)
        assert batch_strengths[pair] == pytest.approx(single_strength, rel=1e-3)


INVALID_PARAMETERS = {
    "feature_names": [["a"], "abcd"],
    "feature_types": [["ignore"] * 4, [None], [[2, 1], None, None, None], [None, None, None, ["a", "b"]]],
    "max_bins": [2, 10.5],
    "max_interaction_bins": [0],
    "interactions": [-1, 1.5, "many", [(0, 0)], [(0, 9)], [("wave", "absent")]],
    "exclude": ["pairs", ["absent"]],
    "validation_size": [-0.1, 1.5, 600],
    "outer_bags": [0, None],
    "inner_bags": [-1],
    "learning_rate": [0, np.nan, "fast"],
    "greedy_ratio": [-1],
    "cyclic_progress": [2],
    "smoothing_rounds": [-1],
    "interaction_smoothing_rounds": [0.5],
    "max_rounds": [-1],
    "early_stopping_rounds": [-1],
    "early_stopping_tolerance": [np.inf],
    "callback": [3],
    "min_samples_leaf": [-1],
    "min_hessian": [-1],
    "reg_alpha": [-1],
    "reg_lambda": [np.inf],
    "max_delta_step": [np.nan],
    "gain_scale": [-1],
    "min_cat_samples": [-1],
    "cat_smooth": [-1],
    "missing": ["drop"],
    "max_leaves": [0],
    "monotone_constraints": [[1], [2, 0, 0, 0], [0, 0, 0, 1]],
    "objective": ["log_loss", "mae", "rmse:delta=1", "pseudo_huber:delta=0", "poisson_deviance"],
    "n_jobs": [0],
    "random_state": [0.5],
}


@pytest.mark.parametrize("name", create_estimator().get_params())
def test_invalid_parameter_error_names_parameter(name):
    for value in INVALID_PARAMETERS[name]:
        with pytest.raises(ValueError, match=name):
            create_estimator(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.where(Y > 2, np.nan, Y)}, "y holds NaN"),
        ({"y": np.where(Y > 2, np.inf, Y)}, "y holds NaN or infinity"),
        ({"y": X["kind"]}, "y must hold numbers"),
        ({"y": Y[1:]}, "X has 600 rows but y has 599"),
        ({"X": X[:0], "y": Y[:0]}, "0 samples"),
        ({"X": X.rename(columns={"wave": "slope"})}, "more than one is 'slope'"),
        ({"sample_weight": Y}, "sample_weight cannot be negative"),
        ({"sample_weight": [1, 2]}, "sample_weight has 2 rows"),
        ({"sample_weight": 0 * Y}, "Every sample_weight is zero"),
        ({"init_score": Y[1:]}, "init_score has shape"),
        ({"init_score": Y + np.inf}, "init_score holds"),
        ({"bags": np.ones((600, 2))}, "bags has shape"),
        ({"bags": np.full((600, 3), 0.5)}, "bags must hold integers"),
        ({"bags": np.full((600, 3), -1)}, "needs a training row"),
    ],
)
def test_invalid_data_raises_without_changing_model(changes, message):
    model = fit_estimator(max_rounds=5)
    before = model.copy()
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y, **changes})
    assert_same_model(model, before)


def test_classifier_rejects_unsupported_input():
    with pytest.raises(ValueError, match="y is continuous"):
        create_estimator("binary").fit(X, Y)
    with pytest.raises(ValueError, match="y holds NaN or None"):
        create_estimator("binary").fit(X, X_MISSING["kind"].tolist())
    with pytest.raises(ValueError, match=r"monotone_constraints.*at most two classes"):
        fit_estimator("multiclass", monotone_constraints=[1, 0, 0, 0])


def test_fit_rejects_oversized_term_before_boosting():
    with pytest.raises(ValueError, match=r"wave & slope & noise.*cells"):
        fit_estimator(interactions=[(0, 1, 2)], max_interaction_bins=500, callback=lambda *_: pytest.fail())

"""The effect of each constructor parameter. Parameters of single trees are tested in test_kernels.py."""

import inspect
import itertools

import numpy as np
import pandas as pd
import pytest
from interpret import glassbox
from sklearn.base import clone
from sklearn.metrics import log_loss

import ebm_engine
from ebm_engine import ExplainableBoostingClassifier
from tests.support.training_samples import (
    assert_same_model,
    create_estimator,
    fit_estimator,
    generate_features,
    generate_target,
)

X, SCORE = generate_features()
Y = generate_target("rmse", SCORE)


def get_term_scores(model, name):
    return model.term_scores_[model.term_names_.index(name)][1:-1]


def compute_training_error(**parameters):
    return np.mean((fit_estimator(**parameters).predict(X) - Y) ** 2)


@pytest.mark.parametrize("name", ["ExplainableBoostingClassifier", "ExplainableBoostingRegressor"])
def test_constructor_signature_matches_interpretml(name):
    def list_defaults(library):
        return [(p.name, p.default) for p in inspect.signature(getattr(library, name)).parameters.values()]

    assert list_defaults(ebm_engine) == list_defaults(glassbox)


def test_feature_names_resolve_columns():
    named = create_estimator(feature_names=pd.Index(list("wxyz")), interactions=[("x", "w")]).fit(
        X.to_numpy(), Y
    )
    assert named.term_names_ == ["w", "x", "y", "z", "x & w"]
    assert fit_estimator(feature_names=["kind", "wave"], interactions=0).term_names_ == ["kind", "wave"]


def test_feature_types_select_binning_method():
    values = np.random.default_rng(0).lognormal(size=600)
    feature_types = ["auto", "continuous", "quantile", "rounded_quantile", "uniform", "winsorized", [0.5, 2]]
    model = create_estimator(feature_types=feature_types, max_bins=12, max_rounds=1, interactions=0)
    model.fit(np.tile(values, (len(feature_types), 1)).T, Y)
    auto, continuous, quantile, rounded, uniform, winsorized, explicit = (levels[0] for levels in model.bins_)
    assert auto.tolist() == continuous.tolist() == quantile.tolist()
    assert np.bincount(np.digitize(values, quantile)).tolist() == [60] * 10
    assert (np.digitize(values, rounded) == np.digitize(values, quantile)).all()
    assert len(str(rounded.tolist())) < len(str(quantile.tolist())) / 2
    np.testing.assert_allclose(uniform, np.linspace(values.min(), values.max(), 11)[1:-1])
    np.testing.assert_allclose(winsorized, np.linspace(quantile[0], quantile[-1], 9))
    assert explicit.tolist() == [0.5, 2]


def test_feature_types_define_categories():
    frame = pd.DataFrame({"code": np.resize([10, 9, 2], 600), "kind": X["kind"]})
    model = create_estimator(feature_types=["nominal", list("dcba")], max_rounds=1).fit(frame, Y)
    assert model.feature_types_in_ == ["nominal", "ordinal"]
    assert [list(levels[0]) for levels in model.bins_] == [["2", "9", "10"], list("dcba")]


def test_interaction_cuts_merge_low_count_bins_except_rare_flag():
    frame = pd.DataFrame(
        {"visits": np.repeat(range(7), [300, 240, 50, 4, 3, 2, 1]), "flag": np.arange(600) < 3}
    )
    visits, flag = create_estimator(max_rounds=1).fit(frame, Y).bins_
    assert [cuts.tolist() for cuts in visits] == [[0.5, 1.5, 2.5, 3.5, 4.5, 5.5], [0.5, 1.5]]
    assert flag[-1].tolist() == [0.5]


def test_max_bins_limits_term_shape():
    model = fit_estimator(max_bins=20, max_interaction_bins=7, interactions=[(0, 1)])
    assert (model.term_scores_[0].shape, model.term_scores_[-1].shape) == ((20,), (7, 7))


@pytest.mark.parametrize(
    ("interactions", "n_pairs"), [(0, 0), (2, 2), (0.6, 3), ("1x", 4), ("0.5x", 2), (99, 6)]
)
def test_interactions_sets_pair_count(interactions, n_pairs):
    pairs = fit_estimator(interactions=interactions).term_names_[4:]
    assert len(pairs) == n_pairs
    assert not pairs or "wave & slope" in pairs


def test_interactions_accepts_terms_of_any_order():
    model = fit_estimator(exclude="mains", interactions=[(3, 0, 1), ("slope", "wave"), (2,)])
    assert model.term_names_ == ["noise", "slope & wave", "kind & wave & slope"]


def test_triple_learns_three_way_interaction():
    y = np.sign(X.wave * X.slope * X.noise)
    assert create_estimator(interactions=6).fit(X, y).score(X, y) < 0.3
    assert create_estimator(interactions=[(0, 1, 2)]).fit(X, y).score(X, y) > 0.7


def test_exclude_omits_terms():
    names = fit_estimator(exclude=["noise", ("slope", "wave")], interactions=99).term_names_
    assert len(names) == 8
    assert not {"noise", "wave & slope"} & set(names)


@pytest.mark.parametrize(("size", "n_training"), [(0.25, 450), (40, 560), (0, 600)])
def test_validation_size_sets_training_row_count(size, n_training):
    assert list(fit_estimator(validation_size=size, max_rounds=5).bag_weights_) == [n_training] * 3


def test_outer_bags_determine_term_statistics():
    model = fit_estimator(outer_bags=11)
    assert len(np.unique(model.bagged_scores_[0], axis=0)) == 11
    np.testing.assert_allclose(model.bagged_scores_[0].mean(axis=0), model.term_scores_[0], atol=1e-12)
    np.testing.assert_allclose(model.bagged_scores_[0].std(axis=0), model.standard_deviations_[0], atol=1e-12)


def test_inner_bags_average_distinct_trees():
    one_tree = {"outer_bags": 1, "max_rounds": 1, "smoothing_rounds": 0, "greedy_ratio": 0}
    unbagged, bagged = (get_term_scores(fit_estimator(inner_bags=n, **one_tree), "slope") for n in (0, 20))
    assert len(np.unique(unbagged)) == 2 < len(np.unique(bagged))
    assert np.ptp(bagged) == pytest.approx(np.ptp(unbagged), rel=0.25)


def test_learning_rate_scales_step():
    slow, quick = (
        fit_estimator(learning_rate=rate, max_rounds=1, exclude=[1, 2, 3], interactions=0)
        for rate in (0.1, 0.3)
    )
    np.testing.assert_allclose(3 * get_term_scores(slow, "wave"), get_term_scores(quick, "wave"), rtol=1e-5)


def test_greedy_steps_skip_noise_without_cyclic_progress():
    def has_noise_effect(**parameters):
        return get_term_scores(fit_estimator(smoothing_rounds=0, max_rounds=20, **parameters), "noise").any()

    assert not has_noise_effect()
    assert has_noise_effect(greedy_ratio=0)
    assert has_noise_effect(cyclic_progress=True)
    assert has_noise_effect(cyclic_progress=0.5, greedy_ratio=2)
    assert not has_noise_effect(cyclic_progress=0.5, greedy_ratio=30)


@pytest.mark.parametrize(
    ("parameter", "term"), [("smoothing_rounds", 0), ("interaction_smoothing_rounds", 4)]
)
def test_smoothing_rounds_increase_distinct_scores(parameter, term):
    rough, smooth = (
        fit_estimator(outer_bags=1, max_rounds=30, **{parameter: n}).term_scores_[term] for n in (0, 30)
    )
    assert len(np.unique(smooth)) > len(np.unique(rough))


@pytest.mark.parametrize("parameters", [{"early_stopping_rounds": 0}, {"validation_size": 0}])
def test_fit_runs_max_rounds_without_early_stopping(parameters):
    model = fit_estimator(max_rounds=777, interactions=2, **parameters)
    assert model.best_iteration_.tolist() == [[777 * 4] * 3, [777 * 2] * 3]


def test_zero_rounds_predict_mean():
    np.testing.assert_allclose(fit_estimator(max_rounds=0).predict(X), Y.mean())


def test_early_stopping_parameters_control_step_count():
    def count_steps(**parameters):
        return fit_estimator(
            smoothing_rounds=0, interactions=0, max_rounds=3000, **parameters
        ).best_iteration_.mean()

    assert (
        count_steps(early_stopping_rounds=5)
        < count_steps()
        < count_steps(early_stopping_rounds=500)
        < 3000 * 4
    )
    assert (
        count_steps(early_stopping_tolerance=0.5)
        < count_steps()
        < count_steps(early_stopping_tolerance=-0.02)
    )


def test_early_stopping_restores_best_step():
    parameters = {"smoothing_rounds": 0, "max_rounds": 2000, "max_bins": 256, "interactions": 0}
    assert compute_training_error(early_stopping_rounds=0, **parameters) < 0.9 * compute_training_error(
        early_stopping_rounds=2000, **parameters
    )


def test_selected_noise_pairs_overfit_less_than_explicit_pairs():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(5600, 25))
    y = noise[:, 0] + rng.logistic(size=len(noise)) > 0
    automatic = ExplainableBoostingClassifier(interactions=30, outer_bags=8).fit(noise[:600], y[:600])
    explicit = (
        clone(automatic).set_params(interactions=automatic.term_features_[25:]).fit(noise[:600], y[:600])
    )
    losses = [log_loss(y[600:], item.predict_proba(noise[600:])) for item in (automatic, explicit)]
    assert losses[0] < 0.98 * losses[1]


def test_gain_scale_favors_categorical_terms():
    low, high = (
        np.ptp(get_term_scores(fit_estimator(gain_scale=g, smoothing_rounds=0, max_rounds=10), "kind"))
        for g in (0.1, 20)
    )
    assert high > 2 * low


@pytest.mark.parametrize(
    ("strategy", "missing_sign", "expected"),
    [
        ("low", 1, "low"),
        ("high", -1, "high"),
        ("gain", 1, "high"),
        ("gain", -1, "low"),
        ("separate", 1, None),
    ],
)
def test_missing_strategy_selects_leaf(strategy, missing_sign, expected):
    x = np.resize([0, 1, 0, 1, 0, 1, np.nan], 700)
    y = np.where(np.isnan(x), 1.5 * missing_sign, 2 * x - 1)
    model = create_estimator(missing=strategy, smoothing_rounds=0, max_rounds=1).fit(x[:, np.newaxis], y)
    missing, low, high, _ = model.term_scores_[0]
    assert {low: "low", high: "high"}.get(missing) == expected


def test_callback_observes_every_bag_without_side_effects():
    calls = []
    assert_same_model(
        fit_estimator(outer_bags=10, callback=lambda *call: calls.append(call)), fit_estimator(outer_bags=10)
    )
    assert {bag for bag, *_ in calls} == set(range(10))
    assert 0.2 < calls[-1][3] < 0.7 < calls[0][3]


def test_callback_stop_preserves_trained_terms():
    model = fit_estimator(outer_bags=10, callback=lambda _bag, step, _progressed, _loss: step >= 200)
    assert model.best_iteration_.shape == (1, 10)
    assert (np.abs(model.best_iteration_ - 200) < 30).all()
    assert model.score(X, Y) == pytest.approx(
        fit_estimator(max_rounds=52, interactions=0).score(X, Y), abs=0.1
    )


@pytest.mark.parametrize("task", ["rmse", "binary", "multiclass"])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"greedy_ratio": 0, "smoothing_rounds": 0},
        {"cyclic_progress": 0.3, "smoothing_rounds": 3},
        {"inner_bags": 2},
    ],
)
def test_callback_stops_fit_at_any_call_index(task, parameters):
    for last_call_index in range(0, 60, 3):
        call_indices = itertools.count()

        def should_stop(*_, call_indices=call_indices, last_call_index=last_call_index):
            return next(call_indices) >= last_call_index

        assert fit_estimator(task, callback=should_stop, **parameters).best_iteration_.max() <= 16 * (
            last_call_index + 2
        )


def test_random_state_determines_model():
    assert_same_model(fit_estimator(random_state=-5), fit_estimator(random_state=-5))
    for first_seed, second_seed in (1, 2), (None, None):
        assert (
            get_term_scores(fit_estimator(random_state=first_seed), "wave")
            != get_term_scores(fit_estimator(random_state=second_seed), "wave")
        ).any()


@pytest.mark.parametrize("task", ["binary", "multiclass", "rmse"])
def test_fit_is_independent_of_n_jobs(task):
    serial_model, *others = (
        fit_estimator(task, outer_bags=20, inner_bags=2, max_rounds=60, n_jobs=n) for n in (1, 2, 5, -1, None)
    )
    for other in others:
        assert_same_model(serial_model, other)


@pytest.mark.parametrize("max_leaves", [2, 4])
@pytest.mark.parametrize("missing", ["separate", "low", "high", "gain"])
@pytest.mark.parametrize("task", ["rmse", "binary", "poisson_deviance"])
def test_monotone_constraints_hold_for_every_term(task, missing, max_leaves):
    X_missing = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    terms = [(0, 1), (3, 0), (1, 2), (0, 1, 2)]
    model = create_estimator(task, monotone_constraints=[-1, 1, 0, 0], interactions=terms, missing=missing)
    model.set_params(max_leaves=max_leaves, max_rounds=150).fit(X_missing, generate_target(task, SCORE))
    for name, direction in ("wave", -1), ("slope", 1):
        grid = np.linspace(-2.1, 2.1, 60)
        lines = X_missing[:80].loc[lambda rows: rows.index.repeat(60)].assign(**{name: np.tile(grid, 80)})
        steps = np.diff(model.eval_terms(lines).reshape(80, 60, -1), axis=1) * direction
        assert steps.min() >= 0 < steps.max()


def test_monotone_pair_fits_target():
    y = (X.wave > 0) * (X.slope < 1) * 1.0
    model = create_estimator(monotone_constraints=[1, -1, 0, 0], exclude="mains", interactions=[(0, 1)])
    assert (
        model.set_params(max_interaction_bins=64, interaction_smoothing_rounds=0).fit(X, y).score(X, y) > 0.9
    )


def test_pair_selection_excludes_monotone_features():
    assert fit_estimator(monotone_constraints={"wave": 1, "slope": 1}, interactions=9).term_names_[4:] == [
        "noise & kind"
    ]

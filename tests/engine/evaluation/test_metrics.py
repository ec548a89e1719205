import numpy as np
import pytest
from msgspec.structs import replace
from scipy import optimize, special
from sklearn import metrics as sk

from ebm_engine.editing import Region, Shift, apply
from ebm_engine.evaluation import (
    Predictions,
    ScoreCache,
    bind,
    compute_all_metrics,
    compute_confusion,
    compute_confusion_matrix,
    compute_summary_metrics,
    impact,
    metric_changes,
)
from ebm_engine.evaluation.performance import curves
from ebm_engine.evaluation.performance.roc_auc import compute_roc_auc
from ebm_engine.model import scoring
from ebm_engine.model.target import Target
from tests.support.datasets import BINARY, MULTICLASS, POISSON, REGRESSION, bind_frame, build_scoring_setup
from tests.support.factories import generate_model, generate_rows

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def compute_metric_values(predictions):
    return {metric.key: metric.value for metric in compute_all_metrics(predictions)}


def assert_metrics_match(predictions, expected):
    assert {key: compute_metric_values(predictions)[key] for key in expected} == pytest.approx(
        expected, rel=1e-9
    )


@pytest.mark.parametrize("subset", [None, np.arange(0, 600, 3)])
def test_binary_metrics_match_sklearn(subset):
    model, dataset, _ = build_scoring_setup(BINARY)
    # One term leaves many ties.
    for version in (model, replace(model, terms=model.terms[:1])):
        predictions = replace(ScoreCache(dataset).scored(version, subset), threshold=0.3)
        y, p = predictions.observed, predictions.prediction
        (tn, fp), (fn, tp) = sk.confusion_matrix(y, p >= 0.3)
        assert compute_confusion(predictions) == (tp, fp, fn, tn)
        expected = {
            "auc": sk.roc_auc_score(y, p),
            "average_precision": sk.average_precision_score(y, p),
            "log_loss": sk.log_loss(y, p),
            "brier": sk.brier_score_loss(y, p),
            "accuracy": sk.accuracy_score(y, p >= 0.3),
            "sensitivity": sk.recall_score(y, p >= 0.3),
            "specificity": sk.recall_score(y, p >= 0.3, pos_label=0),
            "ppv": sk.precision_score(y, p >= 0.3),
            "net_benefit": (tp - fp * 3 / 7) / len(y),
            "mean_observed": y.mean(),
        }
        assert_metrics_match(predictions, expected)


@pytest.mark.parametrize("seed", range(20))
def test_auc_distinguishes_nearly_equal_probabilities(seed):
    rng = np.random.default_rng(seed)
    centres = rng.choice([0, 1e-300, 1e-12, 2.0**-15, 0.25, 0.5, *rng.random(300), 1], 2000)
    probabilities = (centres * (1 + rng.integers(-3, 4, 2000) * rng.choice([0, 2e-16, 1e-10], 2000))).clip(
        0, 1
    )
    is_positive = rng.random(2000) < 0.05 + 0.9 * probabilities
    assert compute_roc_auc(probabilities, is_positive) == pytest.approx(
        sk.roc_auc_score(is_positive, probabilities), abs=1e-13
    )


def test_score_cache_reuses_scores_after_threshold_change(monkeypatch):
    model, dataset, cache = build_scoring_setup(BINARY)
    before = cache.scored(model)
    monkeypatch.delattr(scoring, "add_table")
    rebound = bind(model, dataset.frame, replace(dataset.binding, threshold=0.123), previous=dataset)
    after = ScoreCache(rebound, cache).scored(model)
    assert after.threshold == 0.123
    np.testing.assert_array_equal(after.scores, before.scores)


def test_score_cache_ignores_cache_of_other_rows():
    model, dataset, cache = build_scoring_setup(BINARY)
    cache.scored(model)
    other = bind_frame(model, dataset.frame[::-1])
    np.testing.assert_allclose(
        ScoreCache(other, cache).scored(model).scores, scoring.compute_scores(model, other.rows)
    )


def test_multiclass_metrics_match_sklearn():
    model, dataset, cache = build_scoring_setup(MULTICLASS)
    predictions, y = cache.scored(model), dataset.outcomes.astype(int)
    p = predictions.responses
    expected = {
        "auc": sk.roc_auc_score(y, p, multi_class="ovr"),
        "average_precision": sk.average_precision_score(np.eye(3)[y], p),
        "log_loss": sk.log_loss(y, p),
        "brier": np.square(p - np.eye(3)[y]).sum(axis=1).mean(),
        "accuracy": sk.accuracy_score(y, p.argmax(axis=1)),
        "sensitivity": sk.recall_score(y == 1, p[:, 1] >= 0.5),
    }
    assert_metrics_match(predictions.select_positive_class("b"), expected)
    np.testing.assert_array_equal(
        compute_confusion_matrix(predictions), sk.confusion_matrix(y, p.argmax(axis=1))
    )


@pytest.mark.parametrize(
    ("seed", "objective", "power"),
    [(REGRESSION, None, 0), (POISSON, None, 1), (POISSON, "tweedie_deviance:variance_power=1.3", 1.3)],
)
def test_regression_metrics_match_sklearn(seed, objective, power):
    model, dataset, cache = build_scoring_setup(seed)
    predictions = cache.scored(replace(model, params={"objective": objective}))
    y, p = dataset.outcomes, predictions.prediction
    expected = {
        "rmse": sk.root_mean_squared_error(y, p),
        "mae": sk.mean_absolute_error(y, p),
        "r2": sk.r2_score(y, p),
        "deviance": sk.mean_tweedie_deviance(y, p, power=power),
    }
    if seed == REGRESSION:
        expected["calibration_slope"] = np.polyfit(p, y, 1)[0]
    assert_metrics_match(predictions, expected)


def test_calibration_line_maximizes_likelihood():
    model, _, cache = build_scoring_setup(BINARY)
    predictions = cache.scored(model)
    predictions = replace(predictions, scores=predictions.scores * 2 + 1)
    s, y = predictions.scores[:, 0], predictions.observed
    slope = optimize.minimize(lambda b: sk.log_loss(y, special.expit(b[0] + b[1] * s)), [0, 1]).x[1]
    intercept = optimize.brentq(lambda a: special.expit(s + a).mean() - y.mean(), -9, 9)
    values = compute_metric_values(predictions)
    actual = values["calibration_slope"], values["calibration_intercept"]
    assert actual == pytest.approx((slope, intercept), abs=1e-3)


def test_curves_match_sklearn():
    from sklearn.calibration import calibration_curve

    model, _, cache = build_scoring_setup(BINARY, n_rows=3000)
    predictions = cache.scored(model)
    y, p = predictions.observed, predictions.prediction
    observed, predicted = calibration_curve(y, p, n_bins=10, strategy="quantile")
    actual = curves.compute_calibration_curve(predictions)
    np.testing.assert_allclose([actual.observed, actual.predicted], [observed, predicted])
    assert (actual.low <= actual.observed).all()
    assert (actual.observed <= actual.high).all()
    curve = curves.compute_threshold_curve(predictions)
    exact = set(zip(*sk.roc_curve(y, p, drop_intermediate=False)[:2], strict=True))
    assert set(zip(curve.false_positive_rate, curve.sensitivity, strict=True)) <= exact
    assert curve.precision[curve.thresholds == 0.5] == pytest.approx(sk.precision_score(y, p >= 0.5))
    benefit = curves.compute_net_benefit_curve(predictions)
    assert benefit.model[benefit.thresholds == 0.5] == pytest.approx(
        compute_metric_values(predictions)["net_benefit"]
    )


@pytest.mark.parametrize("seed", range(4))
def test_undefined_metrics_are_none(seed):
    model, dataset, cache = build_scoring_setup(seed)
    same_outcome_indices = np.flatnonzero(dataset.outcomes == dataset.outcomes[0])
    unlabelled = ScoreCache(bind_frame(model, generate_rows(0))).scored(model)
    for predictions in (
        cache.scored(model, same_outcome_indices),
        cache.scored(model, same_outcome_indices[:1]),
        cache.scored(model, same_outcome_indices[:0]),
        unlabelled,
    ):
        assert compute_metric_values(predictions)["auc" if model.classes else "r2"] is None
        assert (compute_metric_values(predictions)["mean_predicted"] is None) == (not len(predictions))
        assert [change.change for change in metric_changes(predictions, predictions) if change.change] == []
        assert not len(impact(predictions, predictions).affected)


@pytest.mark.parametrize(
    "change", [{"link": "custom_binary"}, {"link": "monoclassification", "classes": (1,)}]
)
def test_compute_all_metrics_returns_only_mean_for_scores_task(change):
    model = replace(generate_model(BINARY), **change)
    predictions = ScoreCache(bind_frame(model, generate_rows(0).assign(outcome=1))).scored(model)
    assert [metric.key for metric in compute_all_metrics(predictions)] == ["mean_predicted"]


@pytest.mark.parametrize("seed", [REGRESSION, BINARY, MULTICLASS])
def test_paired_interval_widths_match_bootstrap(seed):
    model, _, cache = build_scoring_setup(seed, n_rows=1500)
    label = "c" if seed == MULTICLASS else None
    edited = apply(model, Shift(term=("x",), where=(Region("x", low=5),), class_label=label, amount=0.8))
    before, after, rng = cache.scored(model), cache.scored(edited), np.random.default_rng(0)
    draws = [
        [
            change.change
            for change in metric_changes(before.take_rows(rows), after.take_rows(rows), intervals=False)
        ]
        for rows in rng.integers(0, 1500, (300, 1500))
    ]
    widths = [change.high - change.low for change in metric_changes(before, after)]
    np.testing.assert_allclose(widths, 2 * 1.96 * np.std(draws, axis=0), rtol=0.15)


def test_auc_interval_matches_delong():
    rng, model = np.random.default_rng(0), generate_model(BINARY)
    y = rng.integers(0, 2, 40).astype(float)
    pair = [
        Predictions(model, rng.normal(y).round(1)[:, None], Target.from_outcomes(y), positive_index=1)
        for _ in range(2)
    ]
    concordances = [
        np.sign(np.subtract.outer(item.prediction[y == 1], item.prediction[y == 0])) / 2 for item in pair
    ]
    differences = concordances[1] - concordances[0]
    variance = sum(differences.mean(axis=axis).var(ddof=1) / differences.shape[1 - axis] for axis in (0, 1))
    change = metric_changes(*pair)[0]
    assert change.after == compute_summary_metrics(pair[1])[0].value
    assert (change.change, change.high) == pytest.approx(
        (differences.mean(), differences.mean() + 1.959964 * variance**0.5)
    )

"""Weighted metrics, curves and confidence intervals, against scikit-learn and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from msgspec.structs import replace
from scipy import interpolate, special, stats
from sklearn import metrics as sk
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from ebm_engine.errors import InputError
from ebm_engine.evaluation import (
    Estimate,
    compute_confusion_matrix,
    compute_summary_metrics,
    estimate_metrics,
    has_enough_events,
    metric_changes,
)
from ebm_engine.evaluation.explanations.actual_expected import compute_actual_expected
from ebm_engine.evaluation.performance import curves
from ebm_engine.evaluation.performance.formatting import format_metric
from ebm_engine.evaluation.performance.metric_definitions import list_metric_definitions
from ebm_engine.evaluation.performance.metric_formulas import compute_row_losses
from ebm_engine.evaluation.performance.pooling import pool_estimates
from ebm_engine.evaluation.performance.variance import compute_weighted_mean, estimate_variance
from tests.support.datasets import BINARY, MULTICLASS, POISSON, REGRESSION, build_scoring_setup
from tests.support.simulated_predictions import simulate_rows

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore:cov_type not fully supported"),
]


def simulate(design, row_count=400, **calibration):
    return simulate_rows(np.random.default_rng(1), design, row_count, **calibration)


def replace_target(predictions, **fields):
    return replace(predictions, target=replace(predictions.target, **fields))


def add_weights(predictions):
    return replace_target(predictions, weights=np.random.default_rng(2).uniform(0.2, 3, len(predictions)))


def score_task(task):
    model, _, cache = build_scoring_setup(task)
    return cache.scored(model)


def assert_values_match(predictions, expected):
    actual = {key: estimate.value for key, estimate in estimate_metrics(predictions, expected).items()}
    assert actual == pytest.approx(expected, rel=1e-9)


def fit_glm(predictions, design, family, offset=None):
    """Fit with statsmodels, and apply the factor G / (G - 1) to its uncorrected sandwich covariance."""
    groups = predictions.groups
    model = sm.GLM(predictions.observed, design, family, offset=offset, var_weights=predictions.weights)
    clustering = {"cov_type": "cluster", "cov_kwds": {"groups": groups, "use_correction": False}}
    result = model.fit(tol=1e-12, **({"cov_type": "HC0"} if groups is None else clustering))
    count = len(predictions) if groups is None else len(set(groups))
    return result.params, result.cov_params() * count / (count - 1)


@pytest.mark.parametrize("design", ["independent", "weighted"])
def test_binary_values_match_sklearn(design):
    rows = simulate(design)
    rows = replace(rows, scores=rows.scores.round(1))
    y, p, weights = rows.observed, rows.prediction, {"sample_weight": rows.weights}
    false_rates, true_rates, _ = sk.roc_curve(y, p, drop_intermediate=False, **weights)
    matrix = sk.confusion_matrix(y, p >= 0.3, **weights)
    expected = {
        "auc": sk.roc_auc_score(y, p, **weights),
        "gini": 2 * sk.roc_auc_score(y, p, **weights) - 1,
        "ks": np.abs(true_rates - false_rates).max(),
        "average_precision": sk.average_precision_score(y, p, **weights),
        "log_loss": sk.log_loss(y, p, **weights),
        "brier_score": sk.brier_score_loss(y, p, **weights),
        "scaled_brier_score": sk.r2_score(y, p, **weights),
        "observed_expected_ratio": rows.weights @ y / (rows.weights @ p),
        "accuracy": sk.accuracy_score(y, p >= 0.3, **weights),
        "sensitivity": sk.recall_score(y, p >= 0.3, **weights),
        "specificity": sk.recall_score(y, p >= 0.3, pos_label=0, **weights),
        "ppv": sk.precision_score(y, p >= 0.3, **weights),
        "npv": sk.precision_score(y, p >= 0.3, pos_label=0, **weights),
        "share_flagged": matrix[:, 1].sum() / matrix.sum(),
        "net_benefit": (matrix[1, 1] - matrix[0, 1] * 3 / 7) / matrix.sum(),
    }
    assert_values_match(rows, expected)
    np.testing.assert_allclose(compute_confusion_matrix(rows), matrix)
    assert compute_weighted_mean(rows, compute_row_losses(rows)) == pytest.approx(expected["log_loss"])
    curve, benefit = curves.compute_threshold_curve(rows), curves.compute_net_benefit_curve(rows)
    assert sk.auc(curve.false_positive_rate, curve.sensitivity) == pytest.approx(expected["auc"], abs=1e-3)
    assert curve.precision[curve.thresholds == 0.3] == pytest.approx(expected["ppv"])
    assert benefit.model[benefit.thresholds == 0.3] == pytest.approx(expected["net_benefit"])


def test_confusion_matrix_keeps_class_order_for_either_positive_class():
    rows = replace(simulate("independent"), positive_index=0)
    expected = sk.confusion_matrix(rows.outcomes, rows.prediction < 0.3)
    np.testing.assert_array_equal(compute_confusion_matrix(rows), expected)


def test_weighted_multiclass_values_match_sklearn():
    rows = add_weights(score_task(MULTICLASS))
    y, p, weights = rows.outcomes.astype(int), rows.responses, {"sample_weight": rows.weights}
    expected = {
        "auc": sk.roc_auc_score(y, p, multi_class="ovr", **weights),
        "average_precision": sk.average_precision_score(np.eye(3)[y], p, **weights),
        "log_loss": sk.log_loss(y, p, **weights),
        "scaled_brier_score": sk.d2_brier_score(y, p, **weights),
        "accuracy": sk.accuracy_score(y, p.argmax(axis=1), **weights),
    }
    assert_values_match(rows, expected)


def test_count_values_match_sklearn_and_rank_by_rate():
    rows = add_weights(simulate("poisson"))
    log_rates = (rows.scores - rows.offsets).round(1)
    rows = replace(rows, scores=log_rates + rows.offsets)
    y, p, weights = rows.observed, rows.prediction, {"sample_weight": rows.weights}
    # Gini is that of an AUC between each row's outcome and each row's exposure.
    masses = np.r_[rows.weights * y, rows.weights * rows.exposures]
    auc = sk.roc_auc_score(np.repeat([1, 0], len(y)), np.tile(log_rates[:, 0], 2), sample_weight=masses)
    expected = {
        "gini": 2 * auc - 1,
        "rmse": sk.root_mean_squared_error(y, p, **weights),
        "mae": sk.mean_absolute_error(y, p, **weights),
        "r2": sk.r2_score(y, p, **weights),
        "deviance": sk.mean_poisson_deviance(y, p, **weights),
    }
    assert_values_match(rows, expected)
    assert 1 - 2 * sk.auc(*curves.compute_lorenz_curve(rows)) == pytest.approx(expected["gini"], abs=1e-3)


def test_lift_deciles_have_equal_exposure():
    lift = curves.compute_lift(simulate("poisson", 5000))
    assert len(lift.counts) == 10
    assert lift.observed.mean() == pytest.approx(1, abs=0.005)
    assert (np.diff(lift.predicted) > 0).all()


@pytest.mark.parametrize("design", ["independent", "weighted", "clustered", "poisson", "linear"])
def test_calibration_matches_statsmodels(design):
    rows = add_weights(score_task(REGRESSION)) if design == "linear" else simulate(design)
    family = {"poisson": sm.families.Poisson, "linear": sm.families.Gaussian}.get(
        design, sm.families.Binomial
    )()
    offsets = np.zeros(len(rows)) if rows.offsets is None else rows.offsets[:, 0]
    scores, estimates = rows.scores[:, 0] - offsets, estimate_metrics(rows)
    quantile = stats.norm.ppf(0.975) if rows.groups is None else stats.t.ppf(0.975, rows.groups.max())
    fits = {
        "calibration_slope": fit_glm(rows, sm.add_constant(scores), family, offsets),
        "calibration_intercept": fit_glm(rows, np.ones((len(rows), 1)), family, scores + offsets),
    }
    for key, (coefficients, covariance) in fits.items():
        value, error = coefficients[-1], covariance[-1, -1] ** 0.5
        expected = value, value - quantile * error, value + quantile * error, error
        assert estimates[key] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("design", ["independent", "weighted"])
def test_smooth_calibration_matches_statsmodels(design):
    rows = simulate(design)
    scores = rows.scores[:, 0]
    knots = np.quantile(scores, [0.05, 0.35, 0.65, 0.95], weights=rows.weights, method="inverted_cdf")
    spline = interpolate.CubicSpline(knots, np.eye(4), bc_type="natural")

    def evaluate_basis(values):
        inner = values.clip(knots[0], knots[-1])
        return spline(inner) + spline(inner, 1) * (values - inner)[:, np.newaxis]

    coefficients, covariance = fit_glm(rows, evaluate_basis(scores), sm.families.Binomial())
    curve = curves.compute_smooth_calibration(rows)
    basis = evaluate_basis(special.logit(curve.predicted))
    margins = 1.959964 * np.sqrt((basis @ covariance * basis).sum(axis=1))
    expected = [special.expit(basis @ coefficients + shift) for shift in (0, -margins, margins)]
    np.testing.assert_allclose(curve[1:], expected, atol=1e-5)
    distances = np.abs(special.expit(evaluate_basis(scores) @ coefficients) - rows.prediction)
    assert estimate_metrics(rows)["ici"].value == pytest.approx(np.average(distances, weights=rows.weights))


def test_proportion_and_mean_intervals_match_statsmodels():
    rows = simulate("independent")
    estimates, is_flagged = estimate_metrics(rows), rows.prediction >= 0.3
    for key, successes in {
        "sensitivity": is_flagged[rows.observed == 1],
        "ppv": rows.observed[is_flagged],
    }.items():
        expected = proportion_confint(successes.sum(), len(successes), method="wilson")
        assert estimates[key][1:3] == pytest.approx(expected)
    assert estimates["mean_predicted"][1:3] == pytest.approx(DescrStatsW(rows.prediction).zconfint_mean())


def test_auc_interval_is_delong_on_logit_scale():
    rows = simulate("independent", 100)
    p, y = rows.prediction, rows.observed
    wins = np.greater.outer(p[y == 1], p[y == 0])
    error = sum(wins.mean(axis=axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)) ** 0.5
    auc = wins.mean()
    low, high = special.expit(special.logit(auc) + np.array([-1, 1]) * 1.959964 * error / (auc * (1 - auc)))
    assert estimate_metrics(rows)["auc"] == pytest.approx((auc, low, high, error))


@pytest.mark.parametrize("task", [BINARY, MULTICLASS, REGRESSION, POISSON])
def test_influences_are_derivatives_with_respect_to_weights(task):
    rows, step = add_weights(simulate("poisson") if task == POISSON else score_task(task)), 1e-4
    direction = np.random.default_rng(3).normal(size=len(rows))
    lower, upper = (
        replace_target(rows, weights=rows.weights * (1 + sign * step * direction)) for sign in (-1, 1)
    )
    for definition in list_metric_definitions(rows.task):
        if definition.key == "ks" or np.isnan(definition.formula(rows)):
            continue
        influences = definition.influences(rows)
        actual = compute_weighted_mean(
            rows, direction * (influences - compute_weighted_mean(rows, influences))
        )
        expected = (definition.formula(upper) - definition.formula(lower)) / (2 * step)
        # DeLong's variance has a small-sample factor per class.
        tolerance = 1e-4 if definition.key in ("auc", "gini") else 1e-9
        assert actual == pytest.approx(expected, rel=2e-3, abs=tolerance), definition.key


@pytest.mark.parametrize("design", ["weighted", "clustered", "poisson"])
def test_scaling_weights_changes_nothing(design):
    rows = simulate(design)
    scaled = estimate_metrics(replace_target(rows, weights=rows.weights * 37.3))
    for key, estimate in estimate_metrics(rows).items():
        assert scaled[key] == pytest.approx(estimate, rel=1e-4), key


def test_copies_within_a_group_do_not_narrow_paired_interval():
    before = simulate("independent")
    pair = before, replace(before, scores=before.scores + 0.3 * np.sin(3 * before.scores))
    indices = np.repeat(np.arange(len(before)), 4)
    copies = [replace_target(version.take_rows(indices), groups=indices) for version in pair]
    for single, copied in zip(metric_changes(*pair), metric_changes(*copies), strict=True):
        assert copied.high - copied.low == pytest.approx(single.high - single.low, rel=0.01)


def test_single_group_is_treated_as_independent_rows():
    rows = simulate("independent")
    grouped = replace_target(rows, groups=np.full(len(rows), 3))
    assert estimate_variance(grouped, rows.observed) == estimate_variance(rows, rows.observed)


@pytest.mark.parametrize(("event_count", "non_event_count"), [(9, 50), (50, 9), (3, 3), (10, 10)])
def test_too_few_events_withholds_metrics(event_count, non_event_count):
    rows = add_weights(simulate("independent", event_count + non_event_count))
    rows = replace_target(rows, outcomes=np.repeat([1.0, 0.0], [event_count, non_event_count]))
    is_enough, estimates, auc = event_count == 10, estimate_metrics(rows), compute_summary_metrics(rows)[0]
    assert has_enough_events(rows) == is_enough
    assert (estimates["auc"] != Estimate()) == is_enough
    assert (format_metric(rows.model, auc, auc.value) != "too few to judge") == is_enough
    assert (metric_changes(rows, rows)[0].low is not None) == is_enough
    assert estimates["mean_observed"].low < estimates["mean_observed"].high


def test_degenerate_predictions_give_undefined_estimates():
    rows = simulate("independent")
    separated = estimate_metrics(replace_target(rows, outcomes=(rows.prediction > 0.3).astype(float)))
    assert (separated["auc"], separated["calibration_slope"]) == (Estimate(1.0), Estimate())
    constant = estimate_metrics(replace(rows, scores=np.zeros_like(rows.scores)))
    assert (constant["auc"].value, constant["calibration_slope"]) == (0.5, Estimate())
    with pytest.raises(InputError, match="Unknown metric 'AUC'"):
        estimate_metrics(rows, ["AUC"])


@pytest.mark.parametrize("shift", [-12, 0, 12])
def test_calibration_fit_converges_from_any_shift(shift):
    rows = simulate("independent")
    before = estimate_metrics(rows)
    after = estimate_metrics(
        replace(rows, scores=rows.scores + before["calibration_intercept"].value + shift)
    )
    assert after["calibration_intercept"].value == pytest.approx(-shift, abs=1e-6)
    assert after["calibration_slope"] == pytest.approx(before["calibration_slope"], rel=1e-4)


def test_pool_estimates_matches_statsmodels():
    values, errors = np.array([0.7, 0.8, 0.65, 0.9, 0.75]), np.array([0.02, 0.03, 0.04, 0.02, 0.05])
    estimates = [Estimate(value, standard_error=error) for value, error in zip(values, errors, strict=True)]
    pooled = pool_estimates("auc", [*estimates, Estimate()])
    result = combine_effects(special.logit(values), (errors / (values * (1 - values))) ** 2, method_re="pm")
    margin = stats.t.ppf(0.975, 3) * np.sqrt(result.tau2 + result.var_eff_w_re)
    mean = result.mean_effect_re
    expected = special.expit([mean, *result.conf_int(use_t=True)[1], mean - margin, mean + margin])
    assert pooled == pytest.approx((*expected, 5, result.tau2), rel=1e-4)
    assert pool_estimates("auc", estimates[:2]).prediction_low is None
    assert pool_estimates("auc", estimates[:1]) is None


def test_actual_expected_matches_grouped_sums():
    model, dataset, cache = build_scoring_setup(POISSON, n_rows=1500)
    rows = add_weights(cache.scored(model)).take_rows(np.arange(0, 1500, 2))
    colours = dataset.frame["colour"].to_numpy()[::2]
    (steps,) = compute_actual_expected("colour", [(dataset, rows)])
    assert sum(step.counts.row_count for step in steps) == len(rows)
    matches = [
        (step, mask) for step in steps if (mask := colours == step.label).sum() == step.counts.row_count
    ]
    assert matches
    for step, mask in matches:
        weights = rows.weights * mask
        assert step.ratio.value == pytest.approx(weights @ rows.observed / (weights @ rows.prediction))

"""Small synthetic tables, and estimators that fit them in milliseconds."""

import numpy as np
import pandas as pd

from ebm_engine import ExplainableBoostingClassifier, ExplainableBoostingRegressor

REGRESSION_OBJECTIVES = [
    "rmse",
    "pseudo_huber",
    "rmse_log",
    "poisson_deviance",
    "gamma_deviance",
    "tweedie_deviance",
]
#: Every objective, and the softmax form of log loss.
TASKS = ["binary", "multiclass", *REGRESSION_OBJECTIVES]


def generate_features(n_rows=600, seed=0):
    """Return features and their true score: a sine, a linear term, their interaction and categories; `noise` has no
    effect.
    """
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-2, 2, (n_rows, 3)), columns=["wave", "slope", "noise"])
    X["kind"] = rng.choice(list("abcd"), n_rows)
    by_kind = X["kind"].map({"a": 0.5, "b": -0.5, "c": 0.8, "d": -0.8})
    return X, (np.sin(2 * X.wave) + 0.6 * X.slope + 0.4 * X.wave * X.slope + by_kind).to_numpy()


def generate_target(task, score, seed=1):
    rng = np.random.default_rng(seed)
    if task in ("binary", "multiclass"):
        return np.digitize(score + rng.logistic(0, 0.5, len(score)), [0] if task == "binary" else [-1, 1])
    if task in ("rmse", "pseudo_huber"):
        return score + rng.normal(0, 0.5, len(score))
    return np.exp(score / 2) * rng.gamma(10, 0.3, len(score))


def get_objective_name(task):
    return task if task in REGRESSION_OBJECTIVES else "log_loss"


def create_estimator(task="rmse", **parameters):
    estimator_class = (
        ExplainableBoostingRegressor if task in REGRESSION_OBJECTIVES else ExplainableBoostingClassifier
    )
    fast_parameters = {
        "outer_bags": 3,
        "max_bins": 32,
        "max_interaction_bins": 12,
        "interactions": 1,
        "n_jobs": 1,
    }
    return estimator_class(**{**fast_parameters, "objective": get_objective_name(task), **parameters})


def fit_estimator(task="rmse", **parameters):
    X, score = generate_features()
    return create_estimator(task, **parameters).fit(X, generate_target(task, score))


def predict_scores(model, X, **arguments):
    """Predict link-scale scores of shape (n_rows, n_outputs)."""
    method = getattr(model, "decision_function", None) or model.predict_score
    return method(X, **arguments).reshape(len(X), -1)


def assert_same_model(actual, expected):
    assert actual.term_features_ == expected.term_features_
    np.testing.assert_array_equal(actual.bagged_intercept_, expected.bagged_intercept_)
    for actual_scores, expected_scores in zip(actual.bagged_scores_, expected.bagged_scores_, strict=True):
        np.testing.assert_array_equal(actual_scores, expected_scores)

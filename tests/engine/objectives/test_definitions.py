"""Each objective's definition is consistent, and a model's recorded objective is read by the one parser."""

import numpy as np
import pytest

from ebm_engine.model import Model
from ebm_engine.objectives.definitions import OBJECTIVES
from ebm_engine.objectives.parsing import get_regression_objective
from ebm_engine.training.kernels import state


def test_objectives_have_distinct_kernel_losses():
    codes = {getattr(state, objective.kernel_loss) for objective in OBJECTIVES.values()}
    assert len(codes) == len(OBJECTIVES)


@pytest.mark.parametrize("name", ["rmse", "poisson_deviance", "gamma_deviance", "tweedie_deviance"])
def test_derivatives_match_half_deviance(name):
    objective, target, score, step = OBJECTIVES[name], np.array([2.5]), 0.3, 1e-4
    lower, middle, upper = (
        objective.compute_unit_deviances(
            target, objective.link_function.compute_responses(np.array([value]))
        ).mean()
        / 2
        for value in (score - step, score, score + step)
    )
    gradient, hessian = objective.compute_derivatives(np.array([[score]]), target[:, np.newaxis])
    assert gradient.item() == pytest.approx((lower - upper) / (2 * step), rel=1e-5)
    assert hessian.item() == pytest.approx((lower - 2 * middle + upper) / step**2, rel=1e-5)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_fit_constant_has_zero_gradient(name):
    objective, scores = OBJECTIVES[name], np.array([[0.1], [-0.4], [0.7]])
    target = np.array([0.0, 1.0, 1.0]) + (0 if objective.is_classification else 0.5)
    weights = np.array([1.0, 2.0, 0.5])
    constant = objective.fit_constant(scores, target, weights)
    gradient, _ = objective.compute_derivatives(scores + constant, target[:, np.newaxis])
    assert (weights @ gradient).item() == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("link", "recorded_objective", "expected"),
    [
        ("identity", None, 0),
        ("identity", "pseudo_huber:delta=2", 0),
        ("log", None, 1),
        ("log", "unknown_loss", 1),
        ("log", "rmse_log", 0),
        ("log", "gamma_deviance", 2),
        ("log", "tweedie_deviance", 1.5),
        ("log", "tweedie_deviance: variance_power = 1.3", 1.3),
        ("log", "Gamma_Deviance", 2),
        ("log", "tweedie_deviance:variance_power=13e-1", 1.3),
    ],
)
def test_variance_power_follows_recorded_objective(link, recorded_objective, expected):
    model = Model((), (), np.zeros(1), link, params={"objective": recorded_objective})
    assert get_regression_objective(model).variance_power == expected


def test_deviance_is_nan_outside_support():
    assert np.isnan(OBJECTIVES["poisson_deviance"].compute_unit_deviances(np.array([-1.0]), np.ones(1))).all()

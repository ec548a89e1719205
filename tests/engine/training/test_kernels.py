"""Comparison of the kernels with reference implementations, through short one-term fits that need no extra
compilation.
"""

import numpy as np
import pandas as pd
import pytest

from ebm_engine import measure_interactions
from ebm_engine.model import scoring
from ebm_engine.model.inputs import parse_rows
from tests.support import reference_boosting
from tests.support.training_samples import (
    TASKS,
    create_estimator,
    generate_target,
    get_objective_name,
    predict_scores,
)

LEARNING_RATE = 0.1
# The first rounds grow one tree for each pass over the rows, so they are exact under every loss.
EXACT_ROUNDS = 4
LEAF_LIMITS = [
    {"min_samples_leaf": 70},
    {"min_hessian": 12.0},
    {"reg_alpha": 3.0},
    {"reg_lambda": 30.0},
    {"max_delta_step": 0.3},
]


class KernelHarness:
    """A dataset of integer columns and weights, with bags that contain repeated, validation and omitted rows."""

    def __init__(self, task, sizes, n_rows=301, n_bags=3, probabilities=None):
        rng = np.random.default_rng(len(task) + sum(sizes))
        self.task, self.objective = task, get_objective_name(task)
        self.bins = np.column_stack([rng.choice(size, n_rows, p=probabilities) for size in sizes])
        self.y = generate_target(task, rng.normal(size=sizes)[*self.bins.T] + self.bins[:, 0] / sizes[0])
        self.weights = rng.uniform(0.5, 2, n_rows)
        self.bags = rng.choice([-2, -1, 0, 1, 1, 1, 1, 2], (n_rows, n_bags))

    def fit_model(self, n_rounds, **parameters):
        order = self.bins.shape[1]
        model = create_estimator(
            self.task,
            outer_bags=self.bags.shape[1],
            max_interaction_bins=64,
            learning_rate=LEARNING_RATE,
            max_rounds=n_rounds,
            smoothing_rounds=0,
            interaction_smoothing_rounds=0,
            early_stopping_rounds=0,
            interactions=[range(order)] if order > 1 else 0,
            exclude="mains" if order > 1 else None,
        )
        return model.set_params(**parameters).fit(self.bins, self.y, self.weights, self.bags)

    def compute_bag_scores(self, n_rounds, **parameters):
        model = self.fit_model(n_rounds, **parameters).to_model()
        return scoring.compute_bag_scores(model, parse_rows(model, self.bins))

    def compute_initial_scores(self):
        """Compute each bag's initial score: one Newton step from the optimal constant of all rows."""
        constant = predict_scores(self.fit_model(0), self.bins)
        gradients, hessians = reference_boosting.compute_derivatives(self.objective, constant, self.y)
        weights = np.maximum(self.bags.T, 0) * self.weights
        return constant[0] + weights @ gradients / (weights @ hessians)

    def iterate_reference_scores(self, compute_steps, n_rounds, **limits):
        for start, bag in zip(self.compute_initial_scores(), self.bags.T, strict=True):
            yield reference_boosting.boost_scores(
                self.objective,
                start,
                self.y,
                bag,
                self.weights,
                LEARNING_RATE,
                n_rounds,
                compute_steps,
                **limits,
            )

    def assert_matches_reference(self, compute_steps, n_rounds=EXACT_ROUNDS, limits=None, **parameters):
        limits = limits or {}
        actual_values = self.compute_bag_scores(n_rounds, **parameters, **limits)
        for actual, reference_scores in zip(
            actual_values, self.iterate_reference_scores(compute_steps, n_rounds, **limits), strict=True
        ):
            assert np.ptp(reference_scores) > 0.01
            # A fit ends by moving the intercept.
            np.testing.assert_allclose(
                actual - actual.mean(axis=0), reference_scores - reference_scores.mean(axis=0), atol=2e-4
            )

    def build_main_step_function(self, max_leaves=2):
        return lambda grower: grower.compute_steps(grower.grow_tree_1d(self.bins[:, 0], max_leaves))

    def compute_pair_steps(self, grower):
        return grower.compute_steps(grower.grow_tree_2d(self.bins))


@pytest.mark.parametrize("max_leaves", [2, 3, 5])
@pytest.mark.parametrize("task", TASKS)
def test_main_effect_trees_match_reference(task, max_leaves):
    harness = KernelHarness(task, [13])
    harness.assert_matches_reference(harness.build_main_step_function(max_leaves), max_leaves=max_leaves)


@pytest.mark.parametrize("sizes", [(5, 6), (7, 2), (2, 9)])
@pytest.mark.parametrize("task", ["rmse", "binary", "multiclass"])
def test_pair_trees_match_reference(task, sizes):
    harness = KernelHarness(task, sizes)
    harness.assert_matches_reference(harness.compute_pair_steps)


@pytest.mark.parametrize("limits", LEAF_LIMITS, ids=str)
@pytest.mark.parametrize("task", ["rmse", "binary", "multiclass"])
def test_leaf_limits_match_reference(task, limits):
    main_harness, pair_harness = (
        KernelHarness(task, [13], n_rows=500),
        KernelHarness(task, [5, 4], n_rows=500),
    )
    main_harness.assert_matches_reference(
        main_harness.build_main_step_function(3), limits=limits, max_leaves=3
    )
    pair_harness.assert_matches_reference(pair_harness.compute_pair_steps, limits=limits)


def test_kernel_lanes_train_independent_bags():
    harness = KernelHarness("binary", [9], n_bags=19)
    harness.assert_matches_reference(harness.build_main_step_function())


def test_histogram_reuse_is_exact_for_squared_error():
    main_harness, pair_harness = KernelHarness("rmse", [13]), KernelHarness("rmse", [5, 4])
    main_harness.assert_matches_reference(main_harness.build_main_step_function(3), 30, max_leaves=3)
    pair_harness.assert_matches_reference(pair_harness.compute_pair_steps, 20)


def test_histogram_reuse_approximates_log_loss():
    harness = KernelHarness("binary", [6])
    reference_scores = np.array(
        list(harness.iterate_reference_scores(harness.build_main_step_function(), 40))
    )
    assert np.std(harness.compute_bag_scores(40) - reference_scores) < 0.02 * np.std(reference_scores)


@pytest.mark.parametrize("probabilities", [None, [0.9, 0.04, 0.03, 0.03]], ids=["uniform", "skewed"])
def test_blocked_histograms_match_reference(probabilities):
    harness = KernelHarness("binary", [4], n_rows=70_001, n_bags=1, probabilities=probabilities)
    harness.assert_matches_reference(harness.build_main_step_function())


@pytest.mark.parametrize(("min_cat_samples", "cat_smooth"), [(1, 0.5), (14, 10.0)])
@pytest.mark.parametrize(("task", "n_rounds"), [("rmse", 12), ("binary", EXACT_ROUNDS)])
def test_category_ranking_matches_reference(task, n_rounds, min_cat_samples, cat_smooth):
    harness = KernelHarness(task, [15])

    def compute_steps(grower):
        return grower.compute_steps(
            grower.grow_tree_1d(
                grower.compute_category_keys(harness.bins[:, 0], min_cat_samples, cat_smooth), 3
            )
        )

    pooling = {"min_cat_samples": min_cat_samples, "cat_smooth": cat_smooth}
    harness.assert_matches_reference(
        compute_steps, n_rounds, max_leaves=3, feature_types=["nominal"], **pooling
    )


@pytest.mark.parametrize("direction", [1, -1])
def test_monotone_trees_match_reference(direction):
    harness = KernelHarness("rmse", [13])

    def compute_steps(grower):
        return grower.compute_monotone_steps(grower.grow_tree_1d(harness.bins[:, 0], 4, direction), direction)

    harness.assert_matches_reference(compute_steps, max_leaves=4, monotone_constraints=[direction])


def test_binary_triple_uses_full_grid():
    harness = KernelHarness("binary", [2, 2, 2])
    cells = harness.bins @ [4, 2, 1]
    harness.assert_matches_reference(
        lambda grower: grower.compute_steps([cells == cell for cell in range(8)])
    )


def test_smoothing_trees_fit_uniform_random_cuts():
    harness = KernelHarness("rmse", [5], n_bags=200)
    column, cuts = harness.bins[:, 0], []
    starts = harness.compute_initial_scores()
    for actual, start, bag in zip(
        harness.compute_bag_scores(1, smoothing_rounds=1), starts, harness.bags.T, strict=True
    ):
        cuts.append(column[actual[:, 0] == actual[column.argmin(), 0]].max())
        tree = [column <= cuts[-1], column > cuts[-1]]
        reference_scores = reference_boosting.boost_scores(
            "rmse",
            start,
            harness.y,
            bag,
            harness.weights,
            LEARNING_RATE,
            1,
            lambda g, t=tree: g.compute_steps(t),
        )
        assert np.ptp(actual - reference_scores) < 1e-5
    assert pd.Series(cuts).value_counts().reindex(range(4)).between(30, 70).all()


@pytest.mark.parametrize("task", TASKS)
def test_validation_losses_match_reference(task):
    harness, reported = KernelHarness(task, [13]), {}
    harness.fit_model(
        EXACT_ROUNDS, callback=lambda bag, _step, _progressed, loss: reported.update({bag: loss})
    )
    for bag, scores in enumerate(
        harness.iterate_reference_scores(harness.build_main_step_function(), EXACT_ROUNDS)
    ):
        weights = np.maximum(-harness.bags[:, bag], 0) * harness.weights
        expected = np.average(
            reference_boosting.compute_losses(harness.objective, scores, harness.y), weights=weights
        )
        assert reported[bag] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("sizes", [(6, 11), (3, 4, 10), (12,)])
@pytest.mark.parametrize("task", ["rmse", "binary", "multiclass", "poisson_deviance"])
def test_interaction_strength_matches_reference(task, sizes):
    harness = KernelHarness(task, sizes, n_rows=900)
    start = predict_scores(harness.fit_model(0), harness.bins)
    derivatives = reference_boosting.compute_derivatives(harness.objective, start, harness.y)
    grower = reference_boosting.TreeGrower(
        *(item * harness.weights[:, np.newaxis] for item in derivatives), np.ones(len(start))
    )
    ((_, strength),) = measure_interactions(
        harness.bins, harness.y, [range(len(sizes))], start, harness.weights, objective=harness.objective
    )
    expected = (
        grower.compute_fast_gain(harness.bins)
        / harness.weights.sum()
        * {"rmse": 2, "multiclass": 2 / 3}.get(task, 1)
    )
    assert strength == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("rare_axis", range(3))
def test_triple_counts_each_row_once(rare_axis):
    X = np.repeat(list(np.ndindex(2, 2, 2)), 50, axis=0)
    # The cells at the upper value of `rare_axis` keep 10 of their 50 rows.
    X = X[(X[:, rare_axis] == 0) | (np.arange(len(X)) % 5 == 0)]
    y = X.sum(axis=1) % 2.0

    def measure_triple(min_samples_leaf):
        options = {"interactions": [(0, 1, 2)], "min_samples_leaf": min_samples_leaf}
        ebm = create_estimator("regression", exclude="mains", validation_size=0, max_rounds=3, **options)
        strength = measure_interactions(X, y, objective="rmse", **options)[0][1]
        predictions = ebm.set_params(interaction_smoothing_rounds=0).fit(X, y).predict(X)
        return strength, np.ptp(predictions[X[:, rare_axis] == 1])

    full_strength, rare_range = measure_triple(10)
    assert rare_range > 0.01
    # A leaf with too few rows gets no update, so only 200 of the 240 rows contribute to the gain.
    assert measure_triple(11) == pytest.approx((full_strength * 200 / 240, 0), abs=1e-6)

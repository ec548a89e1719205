"""The changed-effect test, on synthetic data with a known relationship."""

import numpy as np
import pytest
import statsmodels.api as sm
from msgspec.structs import replace
from scipy import special

from ebm_engine.evaluation import Predictions
from ebm_engine.evaluation.drift.changed_effects import can_test_effects, find_changed_effects
from ebm_engine.model import ContinuousAxis, Feature, Model, NumberColumn, Rows, Term, scoring
from ebm_engine.model.target import Target

NAMES = ["a", "b", "c", "d"]
LINKS = {"binary": "logit", "multiclass": "mlogit", "regression": "identity", "counts": "log"}


def build_model(task):
    """Build a model with linear main effects on `NAMES`, and two pairs that contain "a"."""
    cuts = np.linspace(-2, 2, 21)
    axes = {name: ContinuousAxis(name, cuts) for name in NAMES}
    values = np.array([0, -2.1, *(cuts + 0.1), 0])
    directions = np.array([1.0, -1.0, 0.2] if task == "multiclass" else [1.0])
    terms = [
        Term((axes[name],), np.outer(values * slope, np.roll(directions, index)))
        for index, (name, slope) in enumerate(zip(NAMES, [0.5, 0.3, -0.4, 0.2], strict=True))
    ]
    pair_scores = 0.05 * np.multiply.outer(np.outer(values, values), directions)
    terms += [Term((axes["a"], axes[name]), pair_scores) for name in "bc"]
    classes = {"binary": (0, 1), "multiclass": (0, 1, 2)}.get(task)
    features = tuple(Feature(name, "continuous") for name in NAMES)
    return Model(features, tuple(terms), -directions, LINKS[task], classes)


def simulate(task, seed, row_count=1500, change=None, mean=0.0, intercept=0.0, slope=1.0, repeat_count=1):
    """Simulate predictions and rows. "b" is correlated with "a", and `change` adds to the true first score."""
    rng, model = np.random.default_rng(seed), build_model(task)
    values = rng.normal(mean, 1, (4, row_count))
    values[1] = 0.8 * values[0] + 0.6 * values[1]
    values[3, rng.random(row_count) < 0.1] = np.nan
    rows = Rows({name: NumberColumn(column) for name, column in zip(NAMES, values, strict=True)}, row_count)
    offsets = np.log(rng.uniform(0.1, 2, (row_count, 1))) if task == "counts" else None
    true_scores = slope * scoring.compute_scores(model, rows) + (0 if offsets is None else offsets)
    true_scores[:, 0] += intercept + (change(*values) if change else 0)
    expected = scoring.convert_to_predictions(model, true_scores)
    if model.classes:
        outcomes = (rng.random((row_count, 1)) > expected.cumsum(axis=1)).sum(axis=1)
    elif task == "counts":
        outcomes = rng.poisson(expected * rng.gamma(1, 1, row_count))
    else:
        outcomes = rng.normal(expected, np.exp(values[0] / 2))
    groups = np.arange(row_count) if repeat_count > 1 else None
    target = Target(outcomes.astype(float), np.ones(row_count), offsets, groups)
    predictions = Predictions(model, scoring.compute_scores(model, rows, offsets), target, 1)
    indices = np.tile(np.arange(row_count), repeat_count)
    return predictions.take_rows(indices), rows.take_rows(indices)


def list_changed_terms(predictions, rows):
    return [effect.term for effect in find_changed_effects(predictions, rows) if effect.is_changed]


@pytest.mark.parametrize("task", LINKS)
@pytest.mark.parametrize("shift", [{}, {"mean": 0.7, "intercept": -1.0, "slope": 0.7}])
def test_unchanged_effects_are_rarely_reported(task, shift):
    alarm_count = sum(bool(list_changed_terms(*simulate(task, seed, **shift))) for seed in range(40))
    assert alarm_count <= 4


@pytest.mark.parametrize("task", LINKS)
def test_change_is_attributed_to_its_term_only(task):
    assert list_changed_terms(*simulate(task, 0, 20_000, lambda a, b, c, d: 0.6 * np.abs(a))) == [("a",)]


def test_changed_missing_score_and_changed_pair_are_both_found():
    predictions, rows = simulate("binary", 0, 20_000, lambda a, b, c, d: np.isnan(d) + 0.5 * np.tanh(a * c))
    assert list_changed_terms(predictions, rows) == [("d",), ("a", "c")]
    effect = find_changed_effects(predictions, rows)[3]
    assert effect.effect_size == pytest.approx(0.3, abs=0.07)
    assert effect.cell_steps.shape == predictions.model.terms[3].shape
    assert np.count_nonzero(effect.cell_steps == effect.cell_steps[0]) == 1


def test_p_value_is_close_to_statsmodels_score_test():
    predictions, rows = simulate("binary", 3, 20_000, lambda a, b, c, d: 0.2 * np.abs(c))
    effect = find_changed_effects(predictions, rows)[2]
    steps = effect.cell_steps[rows.get_bins(predictions.model.terms[2].axes[0])]
    indicators = (steps[:, np.newaxis] == np.unique(steps)[1:]).astype(float)
    fit = sm.GLM(predictions.outcomes, sm.add_constant(predictions.scores), sm.families.Binomial()).fit()
    statistic = special.chdtri(indicators.shape[1], effect.p_value / 6)
    assert statistic == pytest.approx(fit.score_test(exog_extra=indicators).statistic.item(), rel=0.05)


def test_repeated_rows_of_a_group_add_no_evidence():
    assert (
        sum(bool(list_changed_terms(*simulate("binary", seed, 400, repeat_count=8))) for seed in range(20))
        <= 2
    )
    assert list_changed_terms(*simulate("binary", 0, 3000, lambda a, b, c, d: np.abs(c), repeat_count=3)) == [
        ("c",)
    ]


def test_case_control_weights_raise_no_alarm_and_have_no_scale():
    alarm_count = 0
    for seed in range(20):
        predictions, rows = simulate("binary", seed, 5000)
        indices = np.flatnonzero((predictions.outcomes == 1) | (np.arange(5000) % 8 == 0))
        sample = predictions.take_rows(indices)
        weights = np.where(sample.outcomes == 1, 1.0, 8.0)
        results = [
            find_changed_effects(replace(sample, target=replace(sample.target, weights=scaled)), rows)
            for scaled in (weights, weights / 1000)
        ]
        np.testing.assert_allclose(*([effect.p_value for effect in result] for result in results), rtol=1e-6)
        alarm_count += any(effect.is_changed for effect in results[0])
    assert alarm_count <= 2


def test_rows_without_outcomes_are_ignored():
    predictions, rows = simulate("binary", 0, 6000, lambda a, b, c, d: np.abs(c))
    for labelled_count, expected in [(4000, [("c",)]), (20, []), (0, [])]:
        outcomes = np.where(np.arange(6000) >= 6000 - labelled_count, predictions.outcomes, np.nan)
        partial = replace(predictions, target=replace(predictions.target, outcomes=outcomes))
        assert list_changed_terms(partial, rows) == expected
        assert can_test_effects(partial) == bool(expected)

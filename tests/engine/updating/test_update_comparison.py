"""Model updating on synthetic rows whose true model is known."""

import threading

import numpy as np
import pytest
import statsmodels.api as sm
from msgspec.structs import replace
from scipy import special

from ebm_engine.editing import Rescale
from ebm_engine.editing.expectations import Expectation, is_expectation_met
from ebm_engine.editing.history import propose
from ebm_engine.errors import InputError
from ebm_engine.model import ContinuousAxis, Feature, Model, NumberColumn, Rows, Term, scoring
from ebm_engine.model.target import Target
from ebm_engine.training.progress import Cancelled
from ebm_engine.updating.comparison import compare_updates
from ebm_engine.updating.penalized_fit import PenalizedFit
from ebm_engine.updating.steps import LabelledRows

NAMES = ("a", "b", "c", "d")
LINKS = {"logit": (0, 1), "probit": (0, 1), "mlogit": (0, 1, 2), "identity": None, "log": None}
CENTRES = np.linspace(-1, 1, 20)


def build_model(link="logit"):
    """Build a model in which each feature, uniform on (-1, 1), has a rising linear effect."""
    class_factors = np.array([-1.0, 0, 1]) if link == "mlogit" else np.ones(1)
    terms = tuple(
        Term(
            (ContinuousAxis(name, np.linspace(-1, 1, 21)[1:-1]),),
            np.pad(0.8 * CENTRES, 1)[:, None] * class_factors,
            np.pad(np.full(20, 100.0), 1),
        )
        for name in NAMES
    )
    features = tuple(Feature(name, "continuous", (-1.0, 1.0)) for name in NAMES)
    return Model(features, terms, np.zeros(len(class_factors)), link, LINKS[link])


def change_effects(model, step):
    """Return the true model for which `step` is the smallest sufficient update of `model`."""
    factors = {"slope": [0.5] * 4, "scales": [2, 0.2, 1, 1]}.get(step, [1] * 4)
    terms = [
        replace(term, scores=term.scores * factor) for term, factor in zip(model.terms, factors, strict=True)
    ]
    if step == "reshape":
        bump = np.pad(1.5 * (CENTRES**2 - 1 / 3), 1)[:, None]
        terms[0] = replace(terms[0], scores=terms[0].scores + bump * (np.arange(model.n_outputs) == 0))
    shift = 0.6 * (step != "none") * (np.arange(model.n_outputs) == 0)
    return replace(model, terms=tuple(terms), intercept=model.intercept + shift)


def sample_rows(true_model, row_count=4000, seed=0):
    rng = np.random.default_rng(seed)
    rows = Rows({name: NumberColumn(rng.uniform(-1, 1, row_count)) for name in NAMES}, row_count)
    offsets = np.log(rng.uniform(0.1, 2, (row_count, 1))) if true_model.link == "log" else None
    means = scoring.convert_to_predictions(true_model, scoring.compute_scores(true_model, rows, offsets))
    if true_model.is_classifier:
        outcomes = (rng.random((row_count, 1)) > means.cumsum(axis=1)).sum(axis=1)
    else:
        outcomes = rng.poisson(means) if true_model.link == "log" else rng.normal(means)
    return LabelledRows(rows, Target(outcomes.astype(float), np.ones(row_count), offsets))


def apply_candidate(model, comparison, step):
    return propose(model, [comparison.candidates[step].edit]).result


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("step", ["none", "intercept", "slope", "scales", "reshape"])
def test_proposal_is_smallest_sufficient_step(link, step):
    model = build_model(link)
    assert compare_updates(model, model, *sample_rows(change_effects(model, step))).proposed == step


def test_calibrated_model_is_rarely_updated():
    model = build_model()
    proposals = [compare_updates(model, model, *sample_rows(model, 300, seed)).proposed for seed in range(20)]
    assert proposals.count("none") >= 17


@pytest.mark.parametrize(
    ("link", "family"),
    [
        ("logit", sm.families.Binomial()),
        ("probit", sm.families.Binomial(sm.families.links.Probit())),
        ("identity", sm.families.Gaussian()),
        ("log", sm.families.Poisson()),
    ],
)
def test_fit_with_flat_prior_equals_weighted_glm(link, family):
    model = build_model(link)
    rows, target = sample_rows(change_effects(model, "scales"), 800)
    target = replace(target, weights=np.random.default_rng(1).uniform(1, 9, len(rows)))
    predictions = LabelledRows(rows, target).compute_predictions(model)
    design = scoring.compute_contributions(model, rows).transpose(1, 0, 2)
    expected = sm.GLM(
        target.outcomes,
        sm.add_constant(design[:, :, 0].T),
        family,
        offset=predictions.scores[:, 0],
        var_weights=target.weights,
    ).fit()
    np.testing.assert_allclose(
        PenalizedFit(predictions, design).fit_coefficients(1e4), expected.params[1:], atol=1e-3
    )


@pytest.mark.parametrize("link", ["logit", "log"])
def test_every_step_matches_weighted_mean_outcome(link):
    model = build_model(link)
    rows, target = sample_rows(change_effects(model, "reshape"))
    target = replace(target, weights=np.where(target.outcomes > 0, 1.0, 5.0))
    comparison = compare_updates(model, model, rows, target)
    for step in ("intercept", "slope", "scales", "reshape"):
        predictions = LabelledRows(rows, target).compute_predictions(apply_candidate(model, comparison, step))
        assert target.weights @ predictions.prediction == pytest.approx(target.weights @ target.outcomes)


def test_scale_of_weights_has_no_effect():
    model = build_model()
    rows, target = sample_rows(change_effects(model, "reshape"), 1500)
    first, second = (
        compare_updates(model, model, rows, replace(target, weights=target.weights * factor))
        for factor in (1, 500)
    )
    assert [item.loss for item in first.candidates.values()] == pytest.approx(
        [item.loss for item in second.candidates.values()]
    )


def test_updates_keep_locked_terms_and_expectations():
    original = build_model()
    model = propose(original, [Rescale(term=("b",), factor=0.5)]).result
    data, expectation = sample_rows(change_effects(original, "reshape")), Expectation("a", "should rise")
    unconstrained = apply_candidate(model, compare_updates(original, model, *data), "reshape")
    assert not is_expectation_met(unconstrained, expectation)
    comparison = compare_updates(original, model, *data, expectations=[expectation])
    for step in ("intercept", "slope", "scales", "reshape"):
        updated = apply_candidate(model, comparison, step)
        assert is_expectation_met(updated, expectation)
        np.testing.assert_array_equal(updated.get_term(("b",)).scores, model.get_term(("b",)).scores)


def test_scaling_never_reverses_a_term():
    model = build_model()
    reversed_model = replace(model, terms=tuple(replace(term, scores=-term.scores) for term in model.terms))
    comparison = compare_updates(model, model, *sample_rows(reversed_model, 1000))
    for step in ("slope", "scales"):
        assert is_expectation_met(apply_candidate(model, comparison, step), Expectation("a", "should rise"))


def test_groups_stay_in_one_fold():
    model = build_model()
    rows, target = sample_rows(model, 60, seed=3)
    copies = np.repeat(np.arange(60), 30)
    rows, target = rows.take_rows(copies), target.take_rows(copies)
    assert compare_updates(model, model, rows, target).proposed in ("scales", "reshape")
    assert compare_updates(model, model, rows, replace(target, groups=copies)).proposed == "none"


def test_reshape_approaches_true_curve_without_jumps():
    model = build_model()
    true_model = change_effects(model, "reshape")
    updated = apply_candidate(
        model, compare_updates(model, model, *sample_rows(true_model, 20_000)), "reshape"
    )
    curve, expected = (item.get_term(("a",)).scores[1:-1, 0] for item in (updated, true_model))
    assert np.abs(special.expit(curve) - special.expit(expected)).mean() < 0.015
    assert np.abs(np.diff(curve)).max() < 1.2 * np.abs(np.diff(expected)).max()


def test_too_few_rows_are_rejected():
    model = build_model()
    with pytest.raises(InputError, match="needs 30 rows with an outcome; the dataset has 20"):
        compare_updates(model, model, *sample_rows(model, 20))
    rows, target = sample_rows(model, 100)
    with pytest.raises(InputError, match="has 2 rows of class '1'"):
        compare_updates(model, model, rows, replace(target, outcomes=(np.arange(100) < 2).astype(float)))


def test_cancel_event_stops_comparison():
    model, cancel = build_model(), threading.Event()
    with pytest.raises(Cancelled):
        compare_updates(
            model, model, *sample_rows(model, 200), progress=lambda _: cancel.set(), cancel=cancel
        )

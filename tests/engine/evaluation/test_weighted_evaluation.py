"""Recalibration, impact, overlays, explanations and findings with weights, exposures and groups."""

import numpy as np
import pytest
import statsmodels.api as sm
from msgspec.structs import replace

from ebm_engine import evaluation
from ebm_engine.editing import Region, Shift, apply
from ebm_engine.evaluation.explanations.local import build_offset_contribution, extract_offset_value
from ebm_engine.evaluation.findings.scanner import scan_model
from ebm_engine.evaluation.relearning import relearning
from ebm_engine.model.target import Target
from tests.support.documents import MULTICLASS, build_edited_document
from tests.support.factories import generate_model
from tests.support.weighted_samples import (
    FEATURES,
    fit_case_control_model,
    fit_claims_model,
    generate_case_control_sample,
    generate_claims,
)

SHIFT = Shift(term=("age",), where=(Region(feature="age", low=60),), amount=0.8)
COLUMNS = {name: name for name in FEATURES}


def bind_claims():
    binding = evaluation.Binding(columns=COLUMNS, target="claims", exposure="years")
    return evaluation.bind(fit_claims_model(), generate_claims(), binding)


def bind_deaths(frame, model=None, **settings):
    binding = evaluation.Binding(
        columns=COLUMNS,
        target="died",
        outcome_classes={"0": "0", "1": "1"},
        positive_class="1",
        declined_questions=("weight", "offset"),
        **settings,
    )
    return evaluation.bind(model or fit_case_control_model(), frame, binding)


def bind_weighted_and_repeated():
    frame = generate_case_control_sample()
    return bind_deaths(frame, weight="w"), bind_deaths(frame.loc[frame.index.repeat(frame["w"])])


def predict_rows(dataset, model=None):
    return evaluation.ScoreCache(dataset).scored(model or dataset.model)


def test_recalibration_with_exposure_matches_totals():
    dataset = bind_claims()
    assert abs(evaluation.recalibrate_to_outcomes(predict_rows(dataset)).shift[0]) < 0.01
    edited = apply(dataset.model, SHIFT)
    model = apply(edited, evaluation.recalibrate_to_outcomes(predict_rows(dataset, edited)))
    assert predict_rows(dataset, model).prediction.sum() == pytest.approx(dataset.frame["claims"].sum())
    model = apply(edited, evaluation.recalibrate_to_mean(predict_rows(dataset, edited), 2.5))
    assert predict_rows(dataset, model).prediction.sum() / dataset.frame["years"].sum() == pytest.approx(2.5)


def test_weighted_multiclass_recalibration_matches_class_fractions():
    model, rng = generate_model(MULTICLASS), np.random.default_rng(0)
    outcomes = rng.integers(model.n_outputs, size=300)
    scores, target = (
        rng.normal(size=(300, model.n_outputs)),
        Target(outcomes.astype(float), 1.0 + 3 * outcomes),
    )
    edit = evaluation.recalibrate_to_outcomes(evaluation.Predictions(model, scores, target))
    responses = evaluation.Predictions(model, scores + edit.shift).responses
    assert target.weights @ responses == pytest.approx(np.bincount(outcomes, target.weights))


def test_weights_equal_repeated_rows():
    def compute_estimates(dataset):
        model, weights = dataset.model, dataset.target.weights
        document = build_edited_document(model, SHIFT)
        before, after = predict_rows(dataset), predict_rows(dataset, document.model)
        effect = evaluation.impact(before, after)
        refitted = apply(
            document.model, Shift(term=("age",), where=(Region(feature="age", low=70),), amount=-0.5)
        )
        importances = evaluation.compute_feature_importances(model, dataset.rows, weights)
        return [
            *evaluation.recalibrate_to_outcomes(after).shift,
            *evaluation.recalibrate_to_mean(after, 0.3).shift,
            *(effect.mean_before, effect.mean_after, effect.affected_fraction),
            *(value for item in importances for value in (item.mean_absolute, item.variance)),
            *(item.suggested for item in evaluation.estimate_observed_effects(dataset, after, ("region",))),
            evaluation.find_distribution_shifts(dataset, model, effect.affected)[0].distance,
            relearning(model, document.entries, refitted, dataset.rows, weights)[0].fraction,
        ]

    weighted, repeated = bind_weighted_and_repeated()
    assert compute_estimates(weighted) == pytest.approx(compute_estimates(repeated))


def test_impact_counts_rows():
    dataset, _ = bind_weighted_and_repeated()
    effect = evaluation.impact(predict_rows(dataset), predict_rows(dataset, apply(dataset.model, SHIFT)))
    assert (effect.n_rows, len(effect.affected)) == (len(dataset), (dataset.frame["age"] >= 60).sum())


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_observed_effect_matches_statsmodels_sandwich():
    frame = generate_case_control_sample()
    frame = frame.assign(patient=frame.index // 4)
    dataset, is_north = (
        bind_deaths(frame, weight="w", group="patient"),
        (frame["region"] == "north").to_numpy(),
    )
    predictions, rows = predict_rows(dataset), frame[is_north]
    expected = sm.GLM(
        rows["died"].to_numpy(),
        np.ones(len(rows)),
        sm.families.Binomial(),
        offset=predictions.scores[is_north, 0],
        var_weights=rows["w"].to_numpy(),
    ).fit(cov_type="cluster", cov_kwds={"groups": rows["patient"].to_numpy()})
    actual = evaluation.estimate_observed_effects(dataset, predictions, ("region",))[0]
    assert actual.n_rows == len(rows)
    assert actual.suggested - actual.current == pytest.approx(expected.params[0], abs=1e-6)
    assert actual.standard_error == pytest.approx(expected.bse[0], rel=1e-4)


def test_explanation_with_exposure_sums_to_prediction():
    dataset = bind_claims()
    offset = build_offset_contribution("years", extract_offset_value(dataset, 7), is_exposure=True)
    explanation = evaluation.explain_sample(
        dataset.model, evaluation.extract_sample(dataset, 7), None, offset
    )
    assert explanation.prediction == pytest.approx(predict_rows(dataset).prediction[7])
    for contributions in (explanation.terms, explanation.features):
        total = explanation.intercept + sum(item.score for item in contributions)
        assert np.exp(total) == pytest.approx(explanation.prediction)


@pytest.mark.parametrize("has_table", [False, True])
def test_findings_ignore_weight_scale(has_table):
    edited = apply(
        fit_case_control_model(), Shift(term=("age",), where=(Region(feature="age", low=70),), amount=-3)
    )

    def list_findings(scale):
        terms = tuple(
            replace(term, weights=term.weights * scale, weights_estimated=False) for term in edited.terms
        )
        model, frame = replace(edited, terms=terms, weight_name="w"), generate_case_control_sample()
        dataset = bind_deaths(frame.assign(w=frame["w"] * scale), model, weight="w") if has_table else None
        return [(finding.message, round(finding.score, 6)) for finding in scan_model(model, dataset)]

    findings = list_findings(1)
    assert findings
    assert findings == list_findings(1000) == list_findings(1e-4)
    assert not any("training case" in message for message, _ in findings)

"""A table's outcomes are withheld until its weight, exposure or offset column is known."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine.editing import DeclareOffset, Shift, apply
from ebm_engine.errors import InputError
from ebm_engine.evaluation import ScoreCache, bind, propose_binding, recalibrate_to_outcomes, with_target
from ebm_engine.evaluation.datasets.sampling_question import answer_sampling_question
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model.hashing import hash_model
from tests.support.documents import build_edited_document
from tests.support.weighted_samples import (
    fit_case_control_model,
    fit_claims_model,
    fit_population_model,
    generate_case_control_sample,
    generate_claims,
    generate_population,
)


def bind_table(model, frame, target, **settings):
    binding = with_target(
        model, frame, propose_binding(model, frame), target, {"1": "1"} if model.classes else None
    )
    return bind(model, frame, replace(binding, **settings))


def answer_question(dataset, role, column):
    model, frame = dataset.model, dataset.frame
    return bind(model, frame, answer_sampling_question(model, frame, dataset.binding, role, column))


def test_unrecorded_exposure_withholds_outcomes():
    model, frame = fit_claims_model(), generate_claims(1)
    dataset = bind_table(model, frame, "claims")
    assert dataset.sampling_question.candidates[0] == ("exposure", "years")
    assert dataset.outcomes is None
    predictions = ScoreCache(dataset).scored(model)
    assert predictions.prediction.mean() > 5 * frame["claims"].mean()
    with pytest.raises(InputError, match="weights or exposure"):
        recalibrate_to_outcomes(predictions)
    answered = answer_question(dataset, "exposure", "Years")
    assert answered.sampling_question is None
    assert ScoreCache(answered).scored(model).prediction.mean() == pytest.approx(
        answered.outcomes.mean(), rel=0.1
    )


def test_declined_question_releases_outcomes():
    dataset = answer_question(bind_table(fit_claims_model(), generate_claims(), "claims"), "exposure", None)
    assert dataset.sampling_question is None
    assert dataset.outcomes is not None
    assert dataset.target.offsets is None


def test_large_gap_without_spare_column_is_questioned():
    question = bind_table(
        fit_claims_model(), generate_claims().drop(columns="years"), "claims"
    ).sampling_question
    assert question.role == "exposure"


def test_logged_exposure_is_proposed_as_offset():
    frame = generate_claims()
    frame["base"] = np.log(frame.pop("years"))
    assert bind_table(fit_claims_model(), frame, "claims").sampling_question.candidates[0] == (
        "offset",
        "base",
    )


def test_exposure_with_mean_one_is_detected():
    years_range = (0.1, 1.9)
    dataset = bind_table(fit_claims_model(years_range), generate_claims(1, years_range=years_range), "claims")
    assert dataset.sampling_question.candidates[0] == ("exposure", "years")


def test_answer_lets_outcome_be_inferred():
    model, frame = fit_claims_model(), generate_claims()
    binding = propose_binding(model, frame)
    assert binding.target is None
    assert answer_sampling_question(model, frame, binding, "exposure", "years").target == "claims"


def test_recorded_columns_are_bound_and_are_not_the_outcome():
    model = replace(fit_case_control_model(), weight_name="W", group_name="patient id")
    frame = generate_case_control_sample(1)
    dates = pd.date_range("2024-01-01", periods=len(frame), freq="h").strftime("%Y-%m-%d")
    frame = frame.assign(Patient_ID=frame.index // 2, admitted=dates, birth_date=dates)
    binding = propose_binding(model, frame)
    assert (binding.target, binding.weight, binding.group) == ("died", "w", "Patient_ID")
    assert (binding.date, binding.identifier) == ("admitted", "Patient_ID")
    assert bind(model, frame, binding).sampling_question is None


@pytest.mark.parametrize(
    ("weight_scale", "seed", "evidence"),
    [(0.37, 1, "whole numbers"), (1.0, 0, "so does the column 'w'"), (1.0, 1, "with 'w' as the weight")],
)
def test_unrecorded_weights_are_questioned(weight_scale, seed, evidence):
    dataset = bind_table(fit_case_control_model(weight_scale), generate_case_control_sample(seed), "died")
    assert evidence in dataset.sampling_question.reason
    assert dataset.sampling_question.candidates[0] == ("weight", "w")
    assert answer_question(dataset, "weight", "w").sampling_question is None


def test_absent_weight_column_is_questioned():
    model, frame = fit_case_control_model(), generate_case_control_sample().drop(columns="w")
    assert bind_table(replace(model, weight_name="w"), frame, "died").sampling_question.role == "weight"
    assert (
        "training table has"
        in bind_table(model, frame, "died", used_for_fitting=True).sampling_question.reason
    )


@pytest.mark.parametrize("intercept", [-4.0, -2.0, -1.0, 1.0])
def test_prevalence_change_is_not_questioned(intercept):
    for seed in range(1, 6):
        frame, rng = generate_population(seed, 2000, intercept), np.random.default_rng(seed + 100)
        frame = frame.assign(visits=rng.integers(1, 9, len(frame)), bmi=rng.normal(27, 4, len(frame)))
        assert bind_table(fit_population_model(), frame, "died").sampling_question is None


def test_invalid_exposure_has_no_prediction():
    model, frame = fit_claims_model(), generate_claims().astype({"years": object})
    frame.loc[:3, "years"] = [0, -1, None, "n/k"]
    predictions = ScoreCache(bind_table(model, frame, "claims", exposure="years")).scored(model)
    assert np.flatnonzero(np.isnan(predictions.reported_prediction)).tolist() == [0, 1, 2, 3]
    assert len(predictions.labelled) == len(frame) - 4


@pytest.mark.parametrize(
    ("role", "column", "message"),
    [
        ("exposure", "w", "log link"),
        ("weight", "died", "outcome column"),
        ("weight", "region", "no numbers"),
        ("weight", "absent", "no column"),
    ],
)
def test_unusable_column_is_rejected(role, column, message):
    dataset = bind_table(fit_case_control_model(), generate_case_control_sample(), "died")
    with pytest.raises(InputError, match=message):
        answer_question(dataset, role, column)


def test_declared_exposure_is_exported_and_revertible(tmp_path):
    model, path = fit_claims_model(), tmp_path / "model.json"
    steps = [DeclareOffset(exposure_name="years"), Shift(term=("age",), amount=0.1)]
    path.write_bytes(encode_document(build_edited_document(model, *steps)))
    document = load_document(path)
    assert (document.model.exposure_name, document.model.needs_init_score) == ("years", True)
    assert len(document.entries) == 2
    assert not document.original.needs_init_score
    assert hash_model(build_edited_document(model, *steps, 1).model) == hash_model(apply(model, steps[1]))
    assert hash_model(apply(model, steps[0])) != hash_model(
        apply(model, DeclareOffset(exposure_name="months"))
    )
    with pytest.raises(InputError, match="log link"):
        apply(fit_population_model(), steps[0])

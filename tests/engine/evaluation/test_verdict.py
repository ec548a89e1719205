"""The verdict and the description of an edit's impact, on synthetic predictions."""

import re

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import confusion_matrix, roc_auc_score

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.edit_impact.description import describe_impact
from ebm_engine.evaluation.validation.verdict import VerdictSample, compute_verdict
from ebm_engine.model.target import Target
from tests.support.drifted_tables import build_model

MODEL = replace(build_model(), target_name="death")


def generate_predictions(intercept=-2.0, bias=0.0, slope=1.0, row_count=20_000, threshold=0.2, seed=0):
    """Generate binary predictions whose true log-odds are `intercept + bias + slope * (score - intercept)`."""
    generator = np.random.default_rng(seed)
    deviations = generator.normal(size=row_count)
    outcomes = generator.random(row_count) < 1 / (1 + np.exp(-intercept - bias - slope * deviations))
    target = Target(outcomes.astype(float), np.ones(row_count))
    return Predictions(MODEL, (intercept + deviations)[:, None], target, 1, threshold)


def describe_predictions(predictions, *others):
    return " ".join(compute_verdict(VerdictSample("ward", predictions), others).sentences)


@pytest.mark.parametrize(("intercept", "threshold", "denominator"), [(-2, 0.2, 100), (-5, 0.02, 1000)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_frequencies_match_confusion_matrix(intercept, threshold, denominator, is_weighted):
    predictions = generate_predictions(intercept, threshold=threshold)
    weights = 1 + is_weighted * 0.7 * predictions.observed
    predictions = replace(predictions, target=Target(predictions.observed, weights))
    matrix = denominator * confusion_matrix(
        predictions.observed, predictions.prediction >= threshold, sample_weight=weights, normalize="all"
    )
    text = describe_predictions(predictions)
    assert text.startswith(
        f"Of {denominator:,} cases, {matrix[:, 1].sum():.0f} are flagged; "
        f"they include {matrix[1, 1]:.0f} of the {matrix[1].sum():.0f} "
    )
    auc = roc_auc_score(predictions.observed, predictions.prediction, sample_weight=weights)
    assert float(re.search(r"AUC ([\d.]+\d)", text)[1]) == pytest.approx(auc, abs=0.005)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "about right on average"),
        ({"bias": -0.5}, "are too high"),
        ({"bias": 0.5}, "are too low"),
        ({"intercept": 0, "slope": 0.5}, "too extreme"),
        ({"intercept": 0, "slope": 2}, "too close to the average"),
        ({"slope": 0, "seed": 1}, "does not clearly rank"),
        ({"row_count": 30}, "too few to judge"),
        ({"threshold": 0.999}, "none is flagged"),
    ],
)
def test_verdict_names_planted_fault(options, expected):
    assert expected in describe_predictions(generate_predictions(**options))


def test_verdict_names_only_worse_datasets():
    others = [
        VerdictSample("east", generate_predictions(seed=1)),
        VerdictSample("north", generate_predictions(intercept=0, slope=0.4, seed=2)),
        VerdictSample("west", generate_predictions(bias=0.8, seed=3)),
    ]
    text = describe_predictions(generate_predictions(), *others)
    assert text.endswith("it ranks clearly worse in 'north'; it predicts too low in 'west'.")
    assert "not do clearly worse in 'east'" in describe_predictions(generate_predictions(), others[0])


def test_caveats_cover_problems_usage_and_event_count():
    sample = VerdictSample("ward", generate_predictions(row_count=300), "Apparent performance.", 2)
    problems, usage, precision = compute_verdict(sample).caveats
    assert "2 serious problems" in problems
    assert usage == "Apparent performance."
    assert f"{int(sample.predictions.observed.sum())} events" in precision


def test_verdict_without_outcomes_makes_no_claim():
    text = describe_predictions(replace(generate_predictions(), target=None))
    assert text.endswith("Without outcomes, its accuracy cannot be judged.")


def test_count_verdict_compares_totals():
    model, generator = replace(MODEL, classes=None, link="log"), np.random.default_rng(0)
    scores = generator.normal(-4, 0.7, 50_000)
    counts = generator.poisson(1.5 * np.exp(scores)).astype(float)
    text = describe_predictions(Predictions(model, scores[:, None], Target(counts, np.ones(len(counts)))))
    assert text.startswith(
        f"For 1,000 cases, the model predicts a total of {1000 * np.exp(scores).mean():.0f}"
    )
    assert f"against {1000 * counts.mean():.0f} observed" in text
    assert "its predictions are too low" in text


def test_describe_impact_counts_rows_of_subset():
    before = generate_predictions().take_rows(np.arange(5000, 6000))
    shifts = np.select([np.arange(1000) < 100, np.arange(1000) < 130], [1.0, -1.0])
    after = replace(before, scores=before.scores + shifts[:, None])
    is_new = (after.prediction >= 0.2) & (before.prediction < 0.2)
    text = describe_impact(before, after)
    assert text.startswith("raised the prediction for 100 of 1,000 cases")
    assert "lowered it for 30 " in text
    assert re.search(
        rf"; {is_new.sum()} are newly flagged \(.* in {int(after.observed[is_new].sum())}\)", text
    )
    assert describe_impact(before, before) is None

"""Each metric is withheld only if the rows that it depends on are too few."""

import numpy as np
import pytest

from ebm_engine.evaluation import ScoreCache, bind, compute_summary_metrics, estimate_metrics, propose_binding
from ebm_engine.evaluation.datasets.binding_inference import with_target
from tests.support.weighted_samples import (
    fit_claims_model,
    fit_population_model,
    generate_claims,
    generate_population,
)


def predict_frame(model, frame, target):
    binding = with_target(model, frame, propose_binding(model, frame), target)
    return ScoreCache(bind(model, frame, binding)).scored(model)


@pytest.mark.parametrize(
    ("row_count", "event_count", "expected_keys"),
    [
        (120, 115, {"observed_expected_ratio", "sensitivity"}),
        (120, 3, {"observed_expected_ratio", "specificity"}),
        (14, 12, {"sensitivity"}),
        (6, 3, set()),
    ],
)
def test_unbalanced_site_keeps_the_supported_metrics(row_count, event_count, expected_keys):
    frame = generate_population(row_count=row_count).assign(
        died=(np.arange(row_count) < event_count).astype(int)
    )
    predictions = predict_frame(fit_population_model(), frame, "died")
    estimates = estimate_metrics(
        predictions, ["auc", "observed_expected_ratio", "sensitivity", "specificity"]
    )
    assert {key for key, estimate in estimates.items() if estimate.value is not None} == expected_keys
    if "observed_expected_ratio" in expected_keys:
        ratio = estimates["observed_expected_ratio"]
        assert ratio.value == pytest.approx(event_count / predictions.prediction.sum())
        assert not ratio.low < 1 < ratio.high


def test_summary_of_a_count_model_has_the_deviance():
    years_range = (0.9, 1.1)
    frame = generate_claims(years_range=years_range).drop(columns="years")
    metrics = compute_summary_metrics(predict_frame(fit_claims_model(years_range), frame, "claims"))
    assert [metric.key for metric in metrics] == ["rmse", "deviance", "r2", "mean_predicted"]
    assert metrics[1].value > 0

"""Seeded simulations of the coverage of the 95% confidence intervals."""

import numpy as np
import pytest

from ebm_engine.evaluation import estimate_metrics
from tests.support.simulated_predictions import simulate_rows

# One metric per construction of an interval. The others share their code, and the oracle tests cover their variances.
CLASSIFIER_KEYS = [
    "auc",
    "ks",
    "brier_score",
    "observed_expected_ratio",
    "calibration_slope",
    "ici",
    "sensitivity",
]


def measure_coverage(design, keys, repeat_count=1000, row_count=600, **calibration):
    """Return, by metric, the fraction of intervals that contain the metric's value in a large population."""
    rng = np.random.default_rng(0)
    truths = estimate_metrics(simulate_rows(rng, design, 400_000, **calibration), keys)
    hit_counts = dict.fromkeys(truths, 0)
    for _ in range(repeat_count):
        for key, estimate in estimate_metrics(
            simulate_rows(rng, design, row_count, **calibration), keys
        ).items():
            hit_counts[key] += estimate.low <= truths[key].value <= estimate.high
    return {key: count / repeat_count for key, count in hit_counts.items()}


@pytest.mark.parametrize(
    ("design", "keys"),
    [
        ("independent", CLASSIFIER_KEYS),
        ("weighted", CLASSIFIER_KEYS),
        ("clustered", CLASSIFIER_KEYS),
        ("few_clusters", ["auc", "observed_expected_ratio", "sensitivity"]),
        ("poisson", ["gini", "deviance", "observed_expected_ratio", "calibration_slope", "ici"]),
    ],
)
def test_intervals_cover_93_to_97_percent(design, keys):
    coverage = measure_coverage(design, keys)
    assert {key: value for key, value in coverage.items() if not 0.93 <= value <= 0.97} == {}


@pytest.mark.parametrize(("key", "slope"), [("ici", 1), ("ks", 0)])
def test_interval_covers_a_true_value_of_zero(key, slope):
    rng = np.random.default_rng(0)
    samples = (simulate_rows(rng, "independent", 600, slope=slope, shift=0) for _ in range(300))
    assert np.mean([estimate_metrics(rows, [key])[key].low == 0 for rows in samples]) >= 0.93

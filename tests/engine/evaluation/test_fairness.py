"""The fairness table, against scikit-learn and statsmodels."""

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn import metrics
from statsmodels.stats.proportion import confint_proportions_2indep

from ebm_engine.errors import InputError
from ebm_engine.evaluation.cohorts.fairness import (
    compare_with_complements,
    compute_fairness_table,
    list_grouping_columns,
)
from ebm_engine.evaluation.cohorts.subgroups import Subgroup, partition_by_columns
from tests.support.subgroup_simulation import build_dataset, simulate_predictions


def test_metrics_match_sklearn_on_filtered_labelled_rows():
    dataset = build_dataset("weighted")
    predictions = simulate_predictions(dataset, "weighted", 0)
    predictions.target.outcomes[::7] = np.nan
    is_filtered = (dataset.frame["age"] > 40).to_numpy()
    table = compute_fairness_table(predictions.take_rows(is_filtered), partition_by_columns(dataset, ["sex"]))
    assert len(table.groups) == 2
    for group in table.groups:
        mask = (
            is_filtered & (dataset.frame["sex"] == group.label).to_numpy() & ~np.isnan(predictions.outcomes)
        )
        outcomes, risks, weights = (
            predictions.outcomes[mask],
            predictions.prediction[mask],
            predictions.weights[mask],
        )
        is_flagged = risks >= 0.3
        assert (group.row_count, group.event_count) == (mask.sum(), outcomes.sum())
        assert {key: estimate.value for key, estimate in group.metrics.items()} == pytest.approx(
            {
                "observed_expected_ratio": (weights @ outcomes) / (weights @ risks),
                "share_flagged": np.average(is_flagged, weights=weights),
                "sensitivity": metrics.recall_score(outcomes, is_flagged, sample_weight=weights),
                "false_positive_rate": metrics.recall_score(1 - outcomes, is_flagged, sample_weight=weights),
                "ppv": metrics.precision_score(outcomes, is_flagged, sample_weight=weights),
                "auc": metrics.roc_auc_score(outcomes, risks, sample_weight=weights),
            }
        )


def test_gap_interval_matches_statsmodels_newcombe():
    dataset = build_dataset("binary")
    predictions, subgroups = (
        simulate_predictions(dataset, "binary", 0),
        partition_by_columns(dataset, ["sex"]),
    )
    counts = []
    for subgroup in subgroups:
        rows = predictions.take_rows(subgroup.rows)
        is_flagged = rows.prediction[rows.observed == 0] >= 0.3
        counts += [is_flagged.sum(), len(is_flagged)]
    expected = pytest.approx(confint_proportions_2indep(*counts, method="newcomb"))
    table = compute_fairness_table(predictions, subgroups, subgroups[1].label)
    assert table.groups[0].gaps["false_positive_rate"][1:3] == expected
    assert table.groups[1].gaps == {}
    assert (
        compare_with_complements(predictions, subgroups[:1]).groups[0].gaps["false_positive_rate"][1:3]
        == expected
    )
    with pytest.raises(InputError, match="'other' is not one of the groups"):
        compute_fairness_table(predictions, subgroups, "other")


# The other scenarios flag almost no row, which leaves the PPV undefined.
@pytest.mark.parametrize(
    "scenario", ["binary", "weighted", "clustered", "multiclass", "counts", "regression"]
)
def test_large_group_has_intervals_and_small_group_is_not_judged(scenario):
    dataset = build_dataset(scenario)
    subgroups = [Subgroup("small", np.arange(9)), Subgroup("large", np.arange(9, len(dataset)))]
    table = compute_fairness_table(simulate_predictions(dataset, scenario, 0), subgroups)
    small, large = table.groups
    assert (table.reference, small.has_enough_events, small.metrics[table.keys[-1]].value) == (
        "large",
        False,
        None,
    )
    assert all(low <= value <= high and low < high for value, low, high, _ in large.metrics.values())


def test_table_without_outcomes_compares_predictions():
    dataset = build_dataset("binary")
    predictions = replace(simulate_predictions(dataset, "binary", 0), target=dataset.target)
    table = compute_fairness_table(predictions, partition_by_columns(dataset, ["sex"]))
    assert table.keys == ["mean_predicted", "share_flagged"]
    assert sum(group.row_count for group in table.groups) == len(dataset)


def test_grouping_columns_start_with_sex_and_omit_identifier():
    assert list_grouping_columns(build_dataset("binary")) == ["sex", "age", "x0", "x1", "x2", "ward"]

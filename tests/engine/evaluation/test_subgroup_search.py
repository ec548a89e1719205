"""The search for miscalibrated subgroups and the detection of harm, in seeded simulations."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error

from ebm_engine.evaluation import bind
from ebm_engine.evaluation.cohorts.conditions import parse_conditions
from ebm_engine.evaluation.cohorts.harm import find_harmed_subgroups
from ebm_engine.evaluation.cohorts.residual_tests import CalibrationBaseline
from ebm_engine.evaluation.cohorts.subgroup_search import find_miscalibrated_subgroups
from tests.support.subgroup_simulation import SCENARIOS, build_dataset, shift_scores, simulate_predictions


def list_labels(dataset, predictions):
    return [subgroup.label for subgroup in find_miscalibrated_subgroups(dataset, predictions).subgroups]


def compute_older_women_mask(frame):
    return ((frame["age"] >= 80) & (frame["sex"] == "female")).to_numpy()


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize(("shift", "slope"), [(0.0, 1.0), (0.8, 0.7)])
def test_search_controls_false_discoveries(scenario, shift, slope):
    dataset = build_dataset(scenario)
    results = [
        list_labels(dataset, simulate_predictions(dataset, scenario, seed, shift, slope))
        for seed in range(40)
    ]
    assert sum(map(bool, results)) <= 2


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_search_finds_planted_subgroup_without_duplicates(scenario):
    dataset = build_dataset(scenario, 12_000)
    predictions = simulate_predictions(dataset, scenario, 0, 1.2 * compute_older_women_mask(dataset.frame))
    assert list_labels(dataset, predictions) == ["age >= 80 and sex = female"]


def test_search_finds_two_subgroups_and_reports_weighted_means():
    dataset = build_dataset("weighted", 30_000)
    is_older_woman, is_in_ward = (
        compute_older_women_mask(dataset.frame),
        (dataset.frame["ward"] == "C").to_numpy(),
    )
    predictions = simulate_predictions(dataset, "weighted", 0, 1.2 * is_older_woman - 0.9 * is_in_ward)
    subgroups = {item.label: item for item in find_miscalibrated_subgroups(dataset, predictions).subgroups}
    assert set(subgroups) == {"age >= 80 and sex = female", "ward = C"}
    rows = predictions.take_rows(is_in_ward)
    assert subgroups["ward = C"].row_count == is_in_ward.sum()
    assert subgroups["ward = C"].observed_expected_ratio == pytest.approx(
        (rows.weights @ rows.observed) / (rows.weights @ rows.prediction)
    )
    rescaled = replace(predictions, target=replace(predictions.target, weights=predictions.weights * 1000))
    assert list_labels(dataset, rescaled) == list(subgroups)


def test_search_treats_rows_of_one_group_as_independent():
    dataset = build_dataset("binary", 12_000)
    predictions = simulate_predictions(dataset, "binary", 0, 1.2 * compute_older_women_mask(dataset.frame))
    grouped = replace(predictions, target=replace(predictions.target, groups=np.zeros(len(dataset), np.intp)))
    assert list_labels(dataset, grouped) == ["age >= 80 and sex = female"]


def test_search_skips_column_that_restates_outcome():
    dataset = build_dataset("binary")
    predictions = simulate_predictions(dataset, "binary", 0)
    dataset = bind(dataset.model, dataset.frame.assign(payout=predictions.observed * 250), dataset.binding)
    search = find_miscalibrated_subgroups(dataset, predictions)
    assert (search.subgroups, search.outcome_proxies) == ([], ["payout"])


@pytest.mark.parametrize("row_count", [0, 5])
def test_search_of_few_rows_tests_nothing(row_count):
    dataset = build_dataset("binary")
    predictions = simulate_predictions(dataset, "binary", 0).take_rows(np.arange(row_count))
    assert find_miscalibrated_subgroups(dataset, predictions).tested_count == 0


@pytest.mark.parametrize("event_count", [3, 6, 10])
def test_p_value_is_near_exact_binomial_for_small_expected_count(event_count):
    dataset = build_dataset("rare", 20_000)
    predictions = simulate_predictions(dataset, "rare", 0)
    outcomes = np.zeros(len(dataset))
    outcomes[:event_count] = outcomes[event_count - 200 :] = 1
    predictions = replace(
        predictions,
        scores=np.full((len(dataset), 1), -np.log(99)),
        target=replace(predictions.target, outcomes=outcomes),
    )
    exact = 2 * stats.binom.sf(event_count - 1, 50, 0.01)
    assert 0.5 < CalibrationBaseline(predictions).compute_p_value(np.arange(50)) / exact < 3


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_harm_is_rarely_reported_for_neutral_edit(scenario):
    dataset = build_dataset(scenario)
    shifts = 0.5 * (dataset.frame["age"] >= 50).to_numpy()
    samples = [simulate_predictions(dataset, scenario, seed, shifts / 2) for seed in range(40)]
    assert (
        sum(bool(find_harmed_subgroups(dataset, rows, shift_scores(rows, shifts))) for rows in samples) <= 3
    )


@pytest.mark.parametrize("scenario", ["weighted", "multiclass", "counts", "regression"])
def test_harm_names_edited_rows_with_sklearn_loss_change(scenario):
    dataset = build_dataset(scenario, 12_000)
    is_edited = (dataset.frame["age"] >= 80).to_numpy()
    before = simulate_predictions(dataset, scenario, 0)
    after = shift_scores(before, 1.2 * is_edited)
    (subgroup,) = find_harmed_subgroups(dataset, before, after)
    compute_loss = {"counts": mean_poisson_deviance, "regression": mean_squared_error}.get(scenario, log_loss)
    old_loss, new_loss = (
        compute_loss(rows.outcomes, rows.responses.squeeze(), sample_weight=rows.weights)
        for rows in (before.take_rows(is_edited), after.take_rows(is_edited))
    )
    assert (subgroup.label, subgroup.loss_change) == ("age >= 80", pytest.approx(new_loss - old_loss))
    assert (
        find_harmed_subgroups(dataset, after, before) == find_harmed_subgroups(dataset, before, before) == []
    )


def test_harm_names_saved_subgroup_although_overall_loss_decreases():
    dataset = build_dataset("binary", 12_000)
    before = simulate_predictions(dataset, "binary", 0, 1.0 * ~compute_older_women_mask(dataset.frame))
    saved = {
        "Older women": parse_conditions("sex = female and age >= 80"),
        "Men": parse_conditions("sex = male"),
        "Absent column": parse_conditions("bmi > 30"),
    }
    harmed = find_harmed_subgroups(dataset, before, shift_scores(before, np.ones(len(dataset))), saved)
    assert [subgroup.label for subgroup in harmed] == ["Older women"]


def test_evenly_spread_harm_is_reported_for_all_cases():
    dataset = build_dataset("regression")
    before = simulate_predictions(dataset, "regression", 0)
    harmed = find_harmed_subgroups(dataset, before, shift_scores(before, np.ones(len(dataset))))
    assert [(subgroup.label, subgroup.row_count) for subgroup in harmed] == [("all cases", len(dataset))]


@pytest.mark.parametrize("scenario", ["binary", "rare", "counts"])
def test_search_of_sampled_large_table_reports_all_rows(scenario):
    dataset = build_dataset(scenario, 260_000, 1)
    mask = compute_older_women_mask(dataset.frame)
    assert list_labels(dataset, simulate_predictions(dataset, scenario, 1)) == []
    predictions = simulate_predictions(dataset, scenario, 1, 0.6 * mask)
    (subgroup,) = find_miscalibrated_subgroups(dataset, predictions).subgroups
    assert (subgroup.row_count, subgroup.observed) == (
        mask.sum(),
        pytest.approx(predictions.observed[mask].mean()),
    )

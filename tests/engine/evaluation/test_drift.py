"""Feature drift, its findings, the trend and the density strip, on synthetic tables."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation import ScoreCache
from ebm_engine.evaluation.drift.feature_drift import measure_drift
from ebm_engine.evaluation.drift.merged_bins import merge_bins
from ebm_engine.evaluation.drift.periods import AmbiguousDateOrderError, assign_periods, list_date_columns
from ebm_engine.evaluation.drift.trend import compute_trend
from ebm_engine.evaluation.findings import Scanner, scan_model
from ebm_engine.evaluation.findings.detectors.drift import DriftSources
from ebm_engine.figures.density import DatasetDistribution
from ebm_engine.figures.plot_data import PlotData
from ebm_engine.figures.terms import build_term_figure
from ebm_engine.model import ContinuousAxis
from tests.support.drifted_tables import (
    add_outcomes,
    bind_table,
    build_model,
    corrupt_features,
    generate_features,
)
from tests.support.factories import generate_model, generate_rows, score_frame

MODEL = build_model()
TRAINING_FRAME = generate_features(4000, 0)


def measure_by_feature(frame, **binding_fields):
    drift = measure_drift(MODEL, bind_table(MODEL, frame, **binding_fields))
    return {feature.feature: feature for feature in drift.features}


def list_drift_findings(findings):
    return [finding for finding in findings if finding.kind == "drift"]


@pytest.mark.parametrize("seed", range(4))
def test_score_shifts_sum_to_weighted_mean_score_change(seed):
    model, rng = generate_model(seed), np.random.default_rng(seed)
    frames = [generate_rows(seed + offset).assign(w=rng.uniform(0, 3, 300)) for offset in (0, 9)]
    drift = measure_drift(model, *(bind_table(model, frame, weight="w") for frame in frames))
    means = [np.average(score_frame(model, frame), axis=0, weights=frame.w) for frame in frames]
    output_index = model.get_output_index(drift.class_name) if model.n_outputs > 1 else 0
    assert drift.score_shift == pytest.approx((means[0] - means[1])[output_index], abs=1e-12)
    shifts = [abs(feature.score_shift) for feature in drift.features]
    assert shifts == sorted(shifts, reverse=True)


def test_bin_weights_and_training_table_are_equal_references():
    dataset = bind_table(MODEL, corrupt_features(generate_features(500, 1)))
    results = [
        measure_drift(MODEL, dataset, reference) for reference in (None, bind_table(MODEL, TRAINING_FRAME))
    ]
    np.testing.assert_allclose(
        *([(item.psi, item.score_shift) for item in drift.features] for drift in results)
    )
    assert measure_drift(MODEL, dataset, class_name="0").score_shift == -results[0].score_shift


def test_pair_shift_is_divided_evenly_and_psi_matches_its_formula():
    frame = TRAINING_FRAME.assign(ward=np.resize(["A", "B", "C", "C"], 4000))
    drifts, pair_model = measure_by_feature(frame), replace(MODEL, terms=MODEL.terms[-1:])
    pair_shift = (score_frame(pair_model, frame) - score_frame(pair_model, TRAINING_FRAME)).mean()
    assert drifts["pressure"].score_shift == pytest.approx(pair_shift / 2)
    actual, expected = (table.ward.value_counts(normalize=True) for table in (frame, TRAINING_FRAME))
    assert drifts["ward"].psi == pytest.approx(((actual - expected) * np.log(actual / expected)).sum())
    assert drifts["age"].psi == pytest.approx(0)


def test_weights_undo_biased_sampling():
    frame = generate_features(6000, 2)
    frame = frame[(frame.ward != "A") | (frame.index % 6 == 0)]
    frame = frame.assign(w=np.where(frame.ward == "A", 6.0, 1.0))
    assert measure_by_feature(frame)["ward"].level == "serious"
    assert measure_by_feature(frame, weight="w")["ward"].psi < 0.01


def test_sampling_noise_raises_no_alarm():
    frames = [generate_features(row_count, seed) for row_count in (1, 12, 40, 100) for seed in range(1, 11)]
    drifts = [drift for frame in frames for drift in measure_by_feature(frame).values()]
    assert sum(drift.psi > 0.25 for drift in drifts) > 40
    assert sum(drift.level != "none" for drift in drifts) <= 1
    repeated = pd.concat([generate_features(30, 1).assign(patient=range(30))] * 20, ignore_index=True)
    assert {drift.level for drift in measure_by_feature(repeated, group="patient").values()} == {"none"}


def test_point_mass_does_not_use_up_the_merged_bins():
    weights = np.array([0, 900, *[1] * 90, 0], dtype=float)
    steps = merge_bins(ContinuousAxis("x", np.arange(90.0)), weights, 10)
    assert np.bincount(steps, weights).tolist() == [0, 900, *[10] * 9, 0]


def test_model_without_bin_weights_needs_a_training_dataset():
    model = replace(MODEL, terms=tuple(replace(term, weights=None) for term in MODEL.terms))
    dataset = bind_table(model, corrupt_features(generate_features(300, 1)))
    assert "no bin weights" in measure_drift(model, dataset).unavailable_reason
    sources = DriftSources((dataset,), bind_table(model, TRAINING_FRAME))
    assert len(list_drift_findings(Scanner(model, None, sources).scan(model))) == 3


def test_empty_and_shifted_features_are_the_first_findings():
    frame = add_outcomes(MODEL, generate_features(600, 1))
    assert not list_drift_findings(scan_model(MODEL, bind_table(MODEL, frame)))
    findings = scan_model(MODEL, bind_table(MODEL, corrupt_features(frame), "North"))
    messages = {finding.features[0]: finding.message for finding in list_drift_findings(findings[:3])}
    assert messages["age"].startswith("In North, age is empty; it was never missing in training.")
    assert messages["pressure"].startswith(
        f"In North, pressure has a median of {frame.pressure.median() + 15:g}, "
        f"against about {TRAINING_FRAME.pressure.median():g} in training."
    )
    assert "ward is empty" in messages["ward"]


def test_finding_quotes_a_code_outside_the_training_range():
    frame = generate_features(300, 1)
    frame.loc[:119, "age"] = -9
    (finding,) = list_drift_findings(scan_model(MODEL, bind_table(MODEL, frame)))
    assert "age is -9 in 40% of cases, outside the training range of 30 to 89." in finding.message


def test_removing_a_feature_resolves_its_drift_finding():
    scanner = Scanner(MODEL, bind_table(MODEL, generate_features(300, 1).assign(age=np.nan)))
    assert len(list_drift_findings(scanner.scan(MODEL))) == 1
    edited = replace(MODEL, terms=tuple(term for term in MODEL.terms if term.name != "age"))
    assert not list_drift_findings(scanner.scan(edited))


@pytest.mark.parametrize(
    ("dates", "day_first", "expected"),
    [
        (["2021-01-31", None, "2021-03-01 10:00"], None, ["Jan 2021", "Mar 2021"]),
        (pd.to_datetime(["1969-12-31", "2021-03-01"]), None, ["Dec 1969", "Mar 2021"]),
        (["01/02/2021", "13/03/2021"], False, ["Feb 2021", "Mar 2021"]),
        (["01.02.2021", "01.03.2021"], None, ["Feb 2021", "Mar 2021"]),
        (["01/02/2021", "01/03/2021"], True, ["Feb 2021", "Mar 2021"]),
        (["01/02/2021", "01/03/2021"], False, ["Jan 2021"]),
        ([20210131, 20210301], None, ["Jan 2021", "Mar 2021"]),
        ([2019, 2021], None, ["2019", "2021"]),
        (
            pd.date_range("2020", periods=48, freq="MS"),
            None,
            [f"Q{n % 4 + 1} {2020 + n // 4}" for n in range(16)],
        ),
    ],
)
def test_assign_periods(dates, day_first, expected):
    dataset = bind_table(MODEL, generate_features(len(dates), 1).assign(seen=dates))
    periods = assign_periods(dataset, "seen", day_first)
    assert [
        periods.format_period(index) for index in np.unique(periods.row_periods) if index >= 0
    ] == expected


def test_ambiguous_dates_and_plain_numbers_are_rejected():
    dataset = bind_table(MODEL, generate_features(2, 1).assign(seen=["01/02/2021", "01/03/2021"]))
    assert list_date_columns(dataset) == ["seen"]
    with pytest.raises(AmbiguousDateOrderError):
        assign_periods(dataset, "seen")
    with pytest.raises(InputError, match="are not dates"):
        assign_periods(dataset, "age")


def test_trend_matches_grouped_means_and_finds_the_drifted_month():
    frame = generate_features(1600, 3).assign(
        seen=np.resize(["2024-01-05", "2024-02-05", "2024-04-05", None], 1600)
    )
    frame.loc[frame.seen == "2024-04-05", "sodium"] += 6
    frame = add_outcomes(MODEL, frame).assign(w=np.resize([1.0, 2.0, 3.0], 1600))
    dataset = bind_table(MODEL, frame, weight="w")
    predictions, periods = ScoreCache(dataset).scored(MODEL), assign_periods(dataset, "seen")
    trend = compute_trend(dataset, predictions, periods)
    sums = (
        frame.assign(died=frame.died * frame.w, risk=predictions.prediction * frame.w).groupby("seen").sum()
    )
    np.testing.assert_allclose(
        [(period.mean_prediction, period.observed_expected_ratio.value) for period in trend.periods],
        np.column_stack([sums.risk / sums.w, sums.died / sums.risk]),
    )
    assert [period.largest_drift.is_drifted for period in trend.periods] == [False, False, True]
    assert (trend.periods[-1].largest_drift.feature, trend.undated_count) == ("sodium", 400)
    subset_trend = compute_trend(dataset, predictions.take_rows(np.arange(1, 1600, 4)), periods)
    assert [(period.label, period.row_count) for period in subset_trend.periods] == [("Feb 2024", 400)]


@pytest.mark.parametrize("feature", ["sodium", "ward"])
def test_density_strip_shows_the_training_table_like_the_bin_weights(feature):
    axis = MODEL.get_term((feature,)).axes[0]
    distribution = DatasetDistribution.from_dataset("<b>", bind_table(MODEL, TRAINING_FRAME), axis)
    traces = build_term_figure(PlotData(MODEL, (feature,), span="full", distributions=(distribution,)))[
        "data"
    ]
    training, dataset = (trace for trace in traces if isinstance(trace.get("meta"), list))
    assert dataset["meta"] == ["the cases in &lt;b&gt;"]
    expected, actual = (
        {(fraction, round(y, 4)) for fraction, y in zip(trace["customdata"], trace["y"], strict=True) if y}
        for trace in (training, dataset)
    )
    assert actual == expected != set()


def test_transposed_plot_term_keeps_its_attributes():
    pair = MODEL.terms[-1]
    pair = replace(pair, deviations=np.abs(pair.scores), edited=pair.scores > 0, weights_estimated=True)
    term = PlotData(replace(MODEL, terms=(pair,)), ("ward", "pressure")).term
    np.testing.assert_array_equal(term.deviations, pair.deviations.swapaxes(0, 1))
    np.testing.assert_array_equal(term.edited, pair.edited.swapaxes(0, 1))
    assert term.weights_estimated

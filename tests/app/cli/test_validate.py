"""`ebm-workbench validate` and `ebm_engine.validate`, on synthetic sites."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

import ebm_engine
from tests.support.mapped_tables import build_mapped_table, invoke_command, write_mapped_files

FEATURES = ["age", "sex"]


def build_site(seed, mean_age=60, row_count=1500):
    rng = np.random.default_rng(seed)
    age, sex = rng.normal(mean_age, 10, row_count).round(), rng.choice(["female", "male"], row_count)
    died = rng.random(row_count) < 1 / (1 + np.exp(-(age - 65) / 10 - 0.5 * (sex == "male")))
    dates = [f"2024-{month:02}-15" for month in rng.integers(1, 4, row_count)]
    return pd.DataFrame(
        {"age": age, "sex": sex, "died": died.astype(int), "w": rng.uniform(1, 3, row_count), "date": dates}
    )


SITES = {"north": build_site(1), "south": build_site(2, 70), "east": build_site(3)}


@pytest.fixture(scope="module")
def estimator():
    frame = build_site(0, row_count=4000)
    return ebm_engine.ExplainableBoostingClassifier(
        interactions=0, outer_bags=1, max_bins=16, max_rounds=300
    ).fit(frame[FEATURES], frame["died"])


@pytest.fixture(autouse=True)
def files(estimator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator.to_json("model.json")
    for name, frame in SITES.items():
        frame.to_csv(f"{name}.csv", index=False)
    SITES["south"].drop(columns="died").to_csv("unlabelled.csv", index=False)


def run_validate(*options, exit_code=0):
    result = invoke_command("validate", "model.json", "--json", *options)
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout, parse_constant=pytest.fail)


def test_json_matches_scikit_learn_with_weights(estimator):
    output = run_validate("--data=a=north.csv", "--data=south.csv", "--target=died", "--weight=w", "--by=sex")
    assert list(output["datasets"]) == ["a", "south.csv"]
    result, frame = output["datasets"]["south.csv"], SITES["south"]
    risks = estimator.predict_proba(frame[FEATURES])[:, 1]
    for key, oracle in (("auc", roc_auc_score), ("brier_score", brier_score_loss)):
        metric = result["metrics"][key]
        assert metric["value"] == pytest.approx(oracle(frame["died"], risks, sample_weight=frame["w"]))
        assert metric["low"] < metric["value"] < metric["high"]
    assert result["row_count"] == len(frame)
    assert [drift["feature"] for drift in result["drift"]] == FEATURES
    assert result["drift"][0]["psi"] > 0.25
    assert {group["label"]: group["row_count"] for group in result["subgroups"]} == dict(
        frame["sex"].value_counts()
    )
    assert [period["period"] for period in result["trend"]] == ["Jan 2024", "Feb 2024", "Mar 2024"]


def test_split_equals_separate_tables_and_python(estimator):
    pd.concat(frame.assign(site=name) for name, frame in SITES.items()).to_csv("all.csv", index=False)
    output = run_validate("--data=all.csv", "--split=site", "--reference=north", "--no-weights")
    result = ebm_engine.validate(estimator, SITES, target="died", reference="north", no_weights=True)
    for name, expected in result.to_dict()["datasets"].items():
        assert output["datasets"][name]["metrics"]["auc"] == pytest.approx(expected["metrics"]["auc"])
        assert output["datasets"][name]["is_apparent"] == (name == "north")
    assert output["pooled"]["auc"]["site_count"] == 2
    shift = np.subtract(
        *(estimator.decision_function(SITES[name][FEATURES]).mean() for name in ("south", "north"))
    )
    assert result.to_frame("drift").loc["south", "score_shift"].sum() == pytest.approx(shift)
    assert "north (apparent)" in repr(result)


def test_dataset_without_outcomes_gives_drift_and_fails_metric_limits():
    options = ("--data=north.csv", "--data=new=unlabelled.csv", "--target=died")
    result = run_validate(*options, "--max-psi=5")["datasets"]["new"]
    assert (result["metrics"], len(result["drift"])) == ({}, 2)
    limits = run_validate(*options, "--min-auc=0.5", exit_code=3)["limits"]
    assert [(check["passed"], check["value"] is None) for check in limits] == [(True, False), (False, True)]


@pytest.mark.parametrize(
    ("option", "exit_code"),
    [
        ("--min-auc=0.99", 3),
        ("--max-psi=0.1", 3),
        ("--max=brier_score=0.01", 3),
        ("--min=calibration_slope=0.1", 0),
    ],
)
def test_limits_set_exit_status(option, exit_code):
    assert run_validate("--data=south.csv", option, exit_code=exit_code)["passed"] == (exit_code == 0)


def test_small_subgroup_has_counts_and_null_metrics():
    output = run_validate(
        "--data=north.csv", "--subgroup=sex = female and age > 84", "--min-auc=0", exit_code=3
    )
    result = output["datasets"]["north.csv"]
    assert result["row_count"] == len(SITES["north"].query("sex == 'female' and age > 84"))
    assert result["metrics"]["auc"] == {"value": None, "low": None, "high": None}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--target=dead", "No table has the column 'dead'"),
        ("--by=ward", "no column 'ward'"),
        ("--split=ward", "'ward' to split by"),
        ("--reference=west", "no dataset 'west'"),
        ("--subgroup=sex = woman", "no value 'woman'"),
        ("--min=rmse=1", "no metric 'rmse'"),
        ("--min-auc=nan", "finite"),
        ("--date=age", "not dates"),
        ("--data=north.csv", "Two datasets are named"),
    ],
)
def test_invalid_option_is_an_error(option, message):
    result = invoke_command("validate", "model.json", "--data=north.csv", option)
    assert result.exit_code in (1, 2)
    assert message in result.stderr


def test_weight_that_one_table_lacks_needs_no_weights(estimator):
    tables = {"a": SITES["north"], "b": SITES["east"].drop(columns="w")}
    with pytest.raises(ebm_engine.InputError, match=r"b: .* add no_weights=True"):
        ebm_engine.validate(estimator, tables, weight="w")
    result = ebm_engine.validate(estimator, tables, weight="w", no_weights=True).to_dict()
    assert [dataset["columns"]["weight"] for dataset in result["datasets"].values()] == ["w", None]


def test_recalibration_makes_only_its_dataset_apparent(estimator):
    edited = estimator.copy()
    edited.recalibrate(SITES["south"][FEATURES], SITES["south"]["died"])
    result = ebm_engine.validate(edited, SITES)
    assert [dataset.apparent_reason is not None for dataset in result.datasets.values()] == [
        False,
        True,
        False,
    ]
    key = ("south", "observed_expected_ratio")
    assert result.to_frame().loc[key, "value"] == pytest.approx(1)
    original = ebm_engine.validate(estimator, SITES).to_frame()
    pd.testing.assert_frame_equal(result.to_frame("original_metrics"), original)


def test_changed_relationship_and_missing_code_are_reported(estimator):
    frame = build_site(4, row_count=6000)
    changed = frame.assign(died=frame["died"].where((frame["sex"] == "male") | (frame.index % 2 == 0), 1))
    coded = frame.assign(age=frame["age"].where(frame.index % 5 > 0, -9))
    result = ebm_engine.validate(estimator, {"changed": changed, "coded": coded})
    assert result.to_frame("changed_effects").loc["changed"].index[0] == "sex"
    assert "sex" in result.datasets["changed"].miscalibrated_subgroups[0].label
    assert "-9" in result.datasets["coded"].problems[0]
    assert result.datasets["coded"].problems[0] in repr(result)


def test_exposure_is_required_and_mappings_apply(tmp_path):
    frame, rates = build_mapped_table()
    write_mapped_files(tmp_path, frame.rename(columns={"years": "duration"}))
    options = ("--data=a=cases.csv", "--mapping=a=mapping.json")
    result = invoke_command("validate", "model.json", *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Pass --exposure COLUMN" in result.stderr
    ratio = run_validate(*options, "--exposure=duration")["datasets"]["a"]["metrics"][
        "observed_expected_ratio"
    ]
    assert ratio["value"] == pytest.approx(frame["claims"].sum() / (rates * frame["years"]).sum())

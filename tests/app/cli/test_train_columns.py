"""The columns that `ebm-workbench train` uses, and their types."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import ebm_engine
from app.cli.main import cli
from ebm_engine.formats.documents.reader import load_document
from tests.support.identifying_tables import IDENTIFIER_KINDS, generate_patients

PATIENTS = generate_patients()
DOSES = np.arange(len(PATIENTS)) % 40 / 2


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_train(frame, *options):
    frame.to_csv("table.csv", index=False)
    arguments = [
        "train",
        "table.csv",
        "--target=died",
        "-o",
        "model.json",
        "--outer-bags=1",
        "--max-rounds=20",
    ]
    return CliRunner().invoke(cli, [*arguments, "--interactions=0", *options])


def get_feature_kinds():
    return {feature.name: feature.kind for feature in load_document("model.json").model.features}


def test_train_excludes_and_names_identifiers():
    result = run_train(PATIENTS)
    assert list(get_feature_kinds()) == ["age", "sex"]
    for name, kind in IDENTIFIER_KINDS.items():
        assert f"'{name}' is left out: it holds {kind}." in result.stderr
    assert "--include COLUMN" in result.stderr
    assert "from 200 rows" in result.stderr


@pytest.mark.parametrize("option", ["--include", "--nominal", "--continuous"])
def test_column_option_includes_identifier(option):
    result = run_train(PATIENTS, option, "C4")
    assert list(get_feature_kinds()) == ["c4", "age", "sex"]
    assert "'c4' is included although it holds record identifiers" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--include=c1", "--ignore=c1"], "both included and ignored"),
        (["--nominal=age", "--continuous=age"], "both nominal and continuous"),
        (["--include=height"], "no column 'height'"),
        (["--continuous=died"], "--objective rmse"),
        (["--continuous=sex"], "is not a clear number"),
        (["--continuous=sex", "--treat-as-missing"], "'sex' has no numeric cell"),
        (["--ignore=age", "--ignore=sex"], "'c1' is left out"),
        (["--target=c1"], "at most 50 classes"),
    ],
)
def test_train_rejects_invalid_column_options(options, message):
    result = run_train(PATIENTS, *options)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not Path("model.json").exists()


def test_zero_padded_codes_are_nominal_unless_declared_continuous():
    frame = PATIENTS.assign(postcode=np.resize(["01234", "90210"], len(PATIENTS)))
    assert "'postcode' is read as categories" in run_train(frame).stderr
    assert get_feature_kinds()["postcode"] == "nominal"
    run_train(frame, "--continuous=postcode")
    assert get_feature_kinds()["postcode"] == "continuous"


def test_measurement_with_frequent_tokens_is_never_nominal_by_default():
    frame = PATIENTS.assign(dose=np.where(PATIENTS.index % 3, DOSES.astype(str), "<0.5"))
    assert "--treat-as-missing" in run_train(frame).stderr
    assert not Path("model.json").exists()
    run_train(frame, "--treat-as-missing")
    assert get_feature_kinds()["dose"] == "continuous"


@pytest.mark.parametrize(
    ("values", "maximum"),
    [
        (np.where(PATIENTS.index % 3, "?", DOSES.astype(str)), 19.5),
        ([f"{dose}%" for dose in DOSES], 0.195),
        ([f"${dose * 100:,.2f}" for dose in DOSES], 1950),
    ],
)
def test_formatted_numbers_are_continuous(values, maximum):
    assert run_train(PATIENTS.assign(dose=values)).exit_code == 0
    assert load_document("model.json").model.get_feature("dose").bounds == pytest.approx((0, maximum))


def test_ambiguous_decimal_separator_must_be_chosen():
    frame = PATIENTS.assign(dose=[f"{1 + row % 7},{100 + row % 50}" for row in PATIENTS.index])
    frame.to_csv("tabs.tsv", sep="\t", index=False)
    command = ["train", "tabs.tsv", "--target=died", "-o", "model.json", "--outer-bags=1", "--max-rounds=2"]
    assert "--decimal comma" in CliRunner().invoke(cli, command).stderr
    assert CliRunner().invoke(cli, [*command, "--decimal=point"]).exit_code == 0
    assert load_document("model.json").model.get_feature("dose").bounds[0] == 1100


def test_score_matches_estimator_on_na_text():
    smoker = np.where(
        PATIENTS.died & (PATIENTS.index % 2), "NA", np.resize(["yes", "no", "no"], len(PATIENTS))
    )
    run_train(PATIENTS.assign(smoker=smoker))
    term = load_document("model.json").model.get_term(("smoker",))
    assert term.axes[0].names == ("no", "yes")
    assert term.weights[0] == np.count_nonzero(smoker == "NA")
    actual = pd.read_csv(io.StringIO(CliRunner().invoke(cli, ["score", "model.json", "table.csv"]).stdout))
    expected = ebm_engine.load("model.json").predict_proba(pd.read_csv("table.csv"))[:, 1]
    np.testing.assert_allclose(actual.probability_1, expected)

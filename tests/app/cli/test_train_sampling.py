"""The options of `train` that select rows and assign roles to columns."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from ebm_engine import load
from tests.support.claims_table import generate_claims

CLAIMS = generate_claims()


@pytest.fixture
def run_train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CLAIMS.to_csv("claims.csv", index=False)
    command = "train claims.csv --target claims -o model.json --outer-bags 2 --max-rounds 20"
    return lambda options: CliRunner().invoke(cli, f"{command} {options}")


def test_train_records_columns_that_score_and_python_use(run_train):
    result = run_train(
        "--weight sample_weight --exposure Exposure --group driver --monotone age=up --where site=north"
    )
    assert result.exit_code == 0, result.stderr
    assert "from 300 rows" in result.stderr
    assert "looks like" not in result.stderr
    ebm = load("model.json")
    assert (ebm.weight_name_, ebm.exposure_name_, ebm.group_name_) == ("sample_weight", "exposure", "driver")
    assert (ebm.feature_names_in_, ebm.monotone_constraints) == (["age", "power"], {"age": 1})
    result = CliRunner().invoke(cli, "score model.json claims.csv -o scores.csv")
    assert result.exit_code == 0, result.stderr
    np.testing.assert_allclose(pd.read_csv("scores.csv").prediction, ebm.predict(CLAIMS))


def test_train_reports_features_that_look_like_roles(run_train):
    messages = run_train("--objective poisson_deviance --include sample_weight").stderr
    assert "'exposure' looks like each row's exposure, but is used as a feature" in messages
    assert "'sample_weight' looks like" not in messages


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--monotone age", "must be FEATURE=up or FEATURE=down"),
        ("--monotone age=up --monotone age=down", "both directions"),
        ("--where site", "must be COLUMN=VALUE"),
        ("--weight age --include age", "cannot be both the --weight and a feature"),
        ("--exposure years", "no column 'years'"),
    ],
)
def test_train_rejects_invalid_option(run_train, options, message):
    result = run_train(options)
    assert result.exit_code
    assert message in result.stderr

"""`ebm-workbench update`."""

import pandas as pd
import pytest
from typer.testing import CliRunner

import ebm_engine
from app.cli.main import cli
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH


@pytest.fixture
def weighted_frame(tmp_path):
    """Write 1,200 pneumonia rows in which each death has the weight 3 to site.csv, and return them."""
    frame = pd.read_csv(PNEUMONIA_DATA_PATH).head(1200)
    outcomes = frame.iloc[:, -1]
    frame["count"] = 1 + 2 * (outcomes == outcomes.value_counts().idxmin())
    frame.to_csv(tmp_path / "site.csv", index=False)
    return frame


def run_update(tmp_path, *options):
    arguments = [PNEUMONIA_MODEL_PATH, "--data", tmp_path / "site.csv", "--weight", "count", *options]
    return CliRunner().invoke(cli, ["update", *map(str, arguments)])


def test_update_writes_model_with_weighted_mean_outcome(tmp_path, weighted_frame):
    result = run_update(tmp_path, "-o", tmp_path / "out.json", "--step", "slope", "--reason", "New site")
    assert result.exit_code == 0, result.output
    ebm, weights = ebm_engine.load(tmp_path / "out.json"), weighted_frame["count"]
    assert ebm.predict_proba(weighted_frame)[:, 1] @ weights == pytest.approx(weights[weights > 1].sum())
    (entry,) = ebm.history()
    assert entry.reason == "New site"
    assert entry.summary.startswith("Update the intercept and slope")


def test_update_rejects_step_without_output(tmp_path, weighted_frame):
    assert run_update(tmp_path, "--step", "slope").exit_code == 2

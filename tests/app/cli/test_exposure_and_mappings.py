"""The exposure and mapping options of `score`, `export`, `findings` and `report`."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from msgspec.structs import replace

from ebm_engine.evaluation.datasets.mapping_file import read_mapping_file
from ebm_engine.formats.batch_scoring import score_table
from tests.support import databases
from tests.support.mapped_tables import (
    build_mapped_table,
    build_rate_model,
    invoke_command,
    write_mapped_files,
)

FRAME, RATES = build_mapped_table()
MAPPED = ("--mapping", "mapping.json")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_mapped_files(tmp_path, FRAME)


def run_score(*options):
    result = invoke_command("score", "model.json", "cases.csv", *MAPPED, *options)
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout))


def test_score_finds_recorded_exposure_and_terms_add_up():
    output = run_score("--terms")
    np.testing.assert_allclose(output["prediction"], RATES * FRAME["years"])
    np.testing.assert_allclose(np.exp(output.drop(columns="prediction").sum(axis=1)), output["prediction"])
    np.testing.assert_allclose(run_score("--per-unit")["prediction"], RATES)
    np.testing.assert_allclose(run_score("--offset", "YEARS")["prediction"], RATES * np.exp(FRAME["years"]))


def test_parallel_scoring_applies_exposure_and_mappings():
    FRAME.to_parquet("cases.parquet", row_group_size=60)
    file, mapping_file = io.BytesIO(), read_mapping_file("mapping.json")
    with parallel_config(backend="threading"):
        score_table(build_rate_model(), "cases.parquet", file, in_parallel=True, mapping_file=mapping_file)
    np.testing.assert_allclose(pd.read_csv(io.BytesIO(file.getvalue()))["prediction"], RATES * FRAME["years"])


@pytest.mark.parametrize(
    ("years", "message"),
    [(None, "no exposure column 'years'. Pass --exposure"), (0, "not an exposure above 0")],
)
def test_score_rejects_absent_or_invalid_exposure(tmp_path, years, message):
    write_mapped_files(tmp_path, FRAME.drop(columns="years") if years is None else FRAME.assign(years=years))
    result = invoke_command("score", "model.json", "cases.csv", *MAPPED)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_treat_as_missing_leaves_row_with_invalid_exposure_empty(tmp_path):
    write_mapped_files(tmp_path, FRAME.assign(years=FRAME["years"].where(FRAME["id"] != 3, -1)))
    assert run_score("--treat-as-missing")["prediction"].isna().to_numpy().nonzero()[0].tolist() == [3]


def test_score_names_likely_exposure_of_model_that_records_none(tmp_path):
    model = replace(build_rate_model(), target_name="", exposure_name="", needs_init_score=False)
    write_mapped_files(tmp_path, FRAME.rename(columns={"years": "exposure"}), model)
    assert "such as 'exposure'" in invoke_command("score", "model.json", "cases.csv", *MAPPED).stderr
    np.testing.assert_allclose(run_score("--exposure", "exposure")["prediction"], RATES * FRAME["years"])


@pytest.mark.parametrize("data_options", [(), ("--data", "cases.csv")])
def test_sql_export_follows_mapping_file(data_options):
    query = invoke_command("export", "model.json", "--to=sql", *MAPPED, *data_options).stdout
    np.testing.assert_allclose(databases.query_sqlite(query, FRAME)["prediction"], RATES * FRAME["years"])


def test_json_export_reports_mappings_and_adds_no_spellings():
    options = ("--to=json", "--data=cases.csv", "--add-spellings")
    result = invoke_command("export", "model.json", *options, *MAPPED)
    assert "'sex' is read with a mapping that the model file lacks: 'M' as 'male'" in result.stderr
    assert "misread" not in result.stderr
    assert not json.loads(result.stdout).get("edits")


def test_lookup_tables_name_the_exposure():
    assert "on top of log(years)" in invoke_command("export", "model.json", "--to=csv").stdout


def test_pending_question_fails_report_and_is_printed_by_findings(tmp_path):
    write_mapped_files(tmp_path, FRAME.rename(columns={"years": "duration"}))
    report = ("report", "model.json", "--data=cases.csv", "-o", "report.html", *MAPPED)
    result = invoke_command(*report)
    assert (result.exit_code, (tmp_path / "report.html").exists()) == (1, False)
    assert "Pass --exposure COLUMN" in result.stderr
    assert invoke_command(*report, "--exposure=duration").exit_code == 0
    result = invoke_command("findings", "model.json", "--data=cases.csv", *MAPPED)
    assert result.exit_code == 0
    assert "Pass --exposure COLUMN" in result.stderr


def test_score_warns_of_unmapped_missing_code(tmp_path):
    write_mapped_files(
        tmp_path, FRAME.assign(dose=np.where(FRAME["id"] % 4, FRAME["id"] / 40, -999), sex="male")
    )
    result = invoke_command("score", "model.json", "cases.csv")
    assert result.exit_code == 0
    assert "appears to mean missing" in result.stderr

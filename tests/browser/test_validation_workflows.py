"""A clinical validator and an actuary go from a synthetic table to an export in the browser."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from typer.testing import CliRunner

from app.cli.main import cli
from tests.support.claims_table import generate_claims


def generate_hospitals(row_count=300):
    """Generate three hospitals. South writes missing as -9 and has more disease; East records cholesterol as 0."""
    rng = np.random.default_rng(0)
    site = np.repeat(["North", "South", "East"], row_count)
    age, cholesterol = rng.integers(30, 80, len(site)), rng.integers(150, 350, len(site))
    scores = (age - 55) / 12 + (cholesterol - 250) / 60 + 1.5 * (site == "South")
    cholesterol[(site == "South") & (rng.random(len(site)) < 0.3)] = -9
    cholesterol[site == "East"] = 0
    disease = (rng.random(len(site)) < expit(scores)).astype(int)
    return pd.DataFrame({"site": site, "age": age, "cholesterol": cholesterol, "disease": disease})


def open_training_form(driver, frame, path):
    frame.to_csv(path, index=False)
    driver.upload_files(path)
    driver.fill_field("train.pairs", 0)


def start_training(driver):
    driver.wait_for_navigation(driver.wait_for_element("button", "Train").click)


def open_section(driver, label):
    driver.click_element("main .mantine-SegmentedControl-label", label)


def download_predictions(driver):
    driver.click_button("Cases")
    return pd.read_csv(driver.download_file(lambda: driver.click_element("main button", "Download")))


def run_command(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def run_query(path, frame):
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql("cases", connection)
        return pd.read_sql(path.read_text(), connection)


def test_model_is_validated_and_updated_for_another_hospital(driver, tmp_path):
    frame = generate_hospitals()
    open_training_form(driver, frame, tmp_path / "hospitals.csv")
    driver.select_option("train.where", "Rows where site")
    start_training(driver)
    driver.click_button("Validation")
    for code in ("-9", "0"):
        driver.click_element(".problem-summary button", "Resolve")
        driver.click_button(f"Read {code} as missing")
        driver.click_button("Done")
    driver.select_option("displayed_dataset", "South")
    open_section(driver, "Update")
    driver.click_element("main button", "Update for this dataset")
    driver.click_element("main button.primary", "Preview")
    driver.apply_edit()
    open_section(driver, "Performance")
    assert "apparent" in driver.wait_for_element("main th", "South").text
    assert "apparent" not in driver.wait_for_element("main th", "East").text

    model_path, query_path = driver.download_export("json"), driver.download_export("sql")
    expected = download_predictions(driver)["current_probability_1"]
    driver.click_element("#table-chip button", "300 ")
    mapping_path = driver.download_file(lambda: driver.click_button("Download"))
    south, table_path, scores_path = (
        frame[frame["site"] == "South"],
        tmp_path / "in.csv",
        tmp_path / "out.csv",
    )
    south.to_csv(table_path, index=False)
    run_command("score", model_path, table_path, "--mapping", mapping_path, "-o", scores_path)
    np.testing.assert_allclose(pd.read_csv(scores_path)["probability_1"], expected)
    np.testing.assert_allclose(run_query(query_path, south)["probability_1"], expected)
    assert expected.mean() == pytest.approx(south["disease"].mean())


def test_frequency_model_is_recalibrated_and_exported(driver, tmp_path):
    columns = ["age", "power", "exposure", "claims"]
    open_training_form(driver, generate_claims()[columns], tmp_path / "claims.csv")
    assert driver.read_field("train.exposure") == "exposure"
    start_training(driver)
    driver.open_term("age")
    driver.select_range(60)
    driver.open_tool("Flatten")
    driver.apply_edit()
    driver.click_button("Validation")
    driver.click_button("Recalibrate")
    driver.apply_edit()

    model_path, query_path = driver.download_export("json"), driver.download_export("sql")
    cases, table_path, scores_path = download_predictions(driver), tmp_path / "in.csv", tmp_path / "out.csv"
    expected = cases["current_prediction"]
    assert expected.sum() == pytest.approx(cases["claims"].sum())
    cases[columns].to_csv(table_path, index=False)
    run_command("score", model_path, table_path, "-o", scores_path)
    np.testing.assert_allclose(pd.read_csv(scores_path)["prediction"], expected)
    np.testing.assert_allclose(run_query(query_path, cases[columns])["prediction"], expected)
    result = json.loads(run_command("validate", model_path, "--data", f"held_out={table_path}", "--json"))
    assert result["datasets"]["held_out"]["metrics"]["observed_expected_ratio"]["value"] == pytest.approx(1)

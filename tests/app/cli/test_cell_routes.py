"""A file yields the same predictions through `train`, `score`, the estimators and SQL."""

import csv
import io
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet
from typer.testing import CliRunner

import ebm_engine
from app.cli.main import cli
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.documents.writer import encode_document, save_json
from ebm_engine.formats.exports.sql.query import build_select_statement
from ebm_engine.formats.tables import delimited
from tests.engine.parsing.test_columns import GROUPED_INTEGERS, build_continuous_model
from tests.support.databases import query_sqlite

TRAIN_COMMAND = (
    "train cases.csv --target y -o model.json --outer-bags 2 --max-rounds 30 --interactions 0 --jobs 1"
)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(command_line):
    return CliRunner().invoke(cli, command_line.split(), catch_exceptions=False)


def read_predictions(command_line):
    result = run_command(command_line)
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))["prediction"].to_numpy()


def save_model(*training_range):
    model = build_continuous_model(*training_range)
    save_json(encode_document(Document(model, model)), "model.json")


def create_mixed_format_frame():
    rng = np.random.default_rng(0)
    choices = {
        "dose": ["2", "2.5", "3", "?", "?"],
        "ward": ["north", "North ", "south", "NA", "?", ""],
        "pain": ["None", "Mild", "Severe"],
        "growth": ["0.5%", "5%", "250%", "1200%", "NA"],
        "cost": ["$5", "$1,200.50", "$70"],
    }
    indices = {name: rng.integers(len(values), size=200) for name, values in choices.items()}
    frame = pd.DataFrame({name: np.array(choices[name])[indices[name]] for name in choices})
    return frame.assign(y=sum(indices.values()) + rng.normal(size=200))


def test_training_file_predictions_match_across_interfaces():
    frame = create_mixed_format_frame()
    frame.to_csv("cases.csv", index=False)
    result = run_command(TRAIN_COMMAND)
    assert result.exit_code == 0, result.stderr
    assert "'pain' has 'None'" in result.stderr
    model = load_document("model.json").model
    bounds = {feature.name: feature.bounds for feature in model.features}
    assert bounds == {"dose": (2, 3), "ward": None, "pain": None, "growth": (0.005, 12), "cost": (5, 1200.5)}
    expected = read_predictions("score model.json cases.csv")
    np.testing.assert_allclose(ebm_engine.load("model.json").predict(pd.read_csv("cases.csv")), expected)
    for table in (frame, pd.read_csv("cases.csv")):
        np.testing.assert_allclose(
            query_sqlite(build_select_statement(model, "cases"), table)["prediction"], expected
        )
    is_small = frame["growth"] == "5%"
    frame[is_small].to_csv("subset.csv", index=False)
    np.testing.assert_allclose(read_predictions("score model.json subset.csv"), expected[is_small])


def test_estimator_fit_parses_values_like_score_command():
    frame = create_mixed_format_frame()
    frame.to_csv("cases.csv", index=False)
    X = pd.read_csv("cases.csv").drop(columns="y")
    estimator = ebm_engine.ExplainableBoostingRegressor(outer_bags=2, max_rounds=30, interactions=0, n_jobs=1)
    estimator.fit(X, frame["y"]).to_json("model.json")
    assert estimator.feature_types_in_ == ["continuous", "nominal", "nominal", "continuous", "continuous"]
    np.testing.assert_allclose(read_predictions("score model.json cases.csv"), estimator.predict(X))
    is_small = X["growth"] == "5%"
    np.testing.assert_array_equal(estimator.predict(X[is_small]), estimator.predict(X)[is_small])


def test_predict_warns_when_pandas_converted_a_category():
    X = pd.DataFrame({"pain": ["None", "Mild", None] * 40})
    estimator = ebm_engine.ExplainableBoostingRegressor(outer_bags=1, max_rounds=5, interactions=0, n_jobs=1)
    estimator.fit(X, np.arange(120.0) % 3)
    with pytest.warns(ebm_engine.UnseenValueWarning, match="keep_default_na=False"):
        estimator.predict(pd.read_csv(io.StringIO(X.to_csv())))


@pytest.mark.parametrize("options", ["", "--treat-as-missing"])
def test_score_rejects_ambiguous_column(options):
    save_model(0, 99999)
    Path("cases.csv").write_text("x;note\n42.174;a\n0;b\n")
    result = run_command(f"score model.json cases.csv {options}")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "'x' is ambiguous" in result.stderr
    assert "--decimal comma" in result.stderr
    assert read_predictions("score model.json cases.csv --decimal comma").tolist() == [6, 2]
    assert read_predictions("score model.json cases.csv --decimal point").tolist() == [2, 2]


def test_train_rejects_ambiguous_column():
    Path("cases.csv").write_text("x;y\n" + "45.000;1\n52.500;0\n" * 20)
    result = run_command(f"{TRAIN_COMMAND} --treat-as-missing")
    assert result.exit_code == 1
    assert "--decimal comma" in result.stderr
    assert run_command(f"{TRAIN_COMMAND} --decimal comma").exit_code == 0
    assert load_document("model.json").model.features[0].bounds == (45000, 52500)
    assert len(set(read_predictions("score model.json cases.csv"))) == 2


@pytest.mark.parametrize(
    ("texts", "expected_error"),
    [(["594"] * 60 + GROUPED_INTEGERS[2:], None), (["$5"] * 60 + ["7"] * 60, "is not a clear number")],
)
def test_streaming_merges_evidence_of_all_batches(texts, expected_error, monkeypatch):
    save_model(0, 9999)
    Path("cases.csv").write_text("x;note\n" + "".join(f"{text};a\n" for text in texts))
    single_batch = run_command("score model.json cases.csv")
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", 100)
    streamed = run_command("score model.json cases.csv")
    assert (streamed.stdout, streamed.stderr) == (single_batch.stdout, single_batch.stderr)
    assert (expected_error or "is read as 6072") in streamed.stderr


def read_copied_column(path):
    save_model(0, 10)
    result = run_command(f"score model.json {path} --keep id")
    assert result.exit_code == 0, result.stderr
    return [row[0] for row in csv.reader(io.StringIO(result.stdout, newline=""))][1:]


@pytest.mark.parametrize(
    ("values", "data_type", "expected"),
    [
        ([Decimal(10**17 + 1), Decimal(10**17 + 2)], pa.decimal128(18), [str(10**17 + 1), str(10**17 + 2)]),
        ([Decimal("3"), Decimal("1e-8")], pa.decimal128(12, 8), ["3.00000000", "0.00000001"]),
        ([2**63 - 1, None], pa.int64(), [str(2**63 - 1), ""]),
        ([2**64 - 1, 0], pa.uint64(), [str(2**64 - 1), "0"]),
        ([0.1, None], pa.float32(), ["0.1", ""]),
        ([1e16, 0.1 + 0.2], pa.float64(), ["10000000000000000", "0.30000000000000004"]),
        ([True, False], pa.bool_(), ["true", "false"]),
        (["007", None], pa.dictionary(pa.int32(), pa.string()), ["007", ""]),
    ],
)
def test_score_keep_option_preserves_typed_values(values, data_type, expected):
    parquet.write_table(pa.table({"id": pa.array(values, data_type), "x": [1, 2]}), "cases.parquet")
    assert read_copied_column("cases.parquet") == expected


@pytest.mark.parametrize("path", ["cases.csv", "cases.xlsx"])
def test_score_keep_option_preserves_text(path):
    texts = ["007", "1.0", "NA", " a ", 'b,"c"\nd', "-Nx3f", "@ann", "+49 30 1", "123456789012345678901"]
    frame = pd.DataFrame({"id": texts, "x": 1})
    (frame.to_csv if path.endswith("csv") else frame.to_excel)(path, index=False)
    assert read_copied_column(path) == texts


def test_score_keep_option_preserves_numbers_among_text_in_workbook():
    pd.DataFrame({"id": [1.234, "A7", 123456789012345], "x": 1}).to_excel("cases.xlsx", index=False)
    number, *others = read_copied_column("cases.xlsx")
    assert (float(number), others) == (1.234, ["A7", "123456789012345"])


def test_score_keep_option_escapes_formulas():
    formulas = ["=A1", " =1+1", "@SUM(A1)", "-2+3+cmd|' /C calc'!A0", "+\nHYPERLINK(B2)"]
    pd.DataFrame({"id": formulas, "x": 1}).to_csv("cases.csv", index=False)
    assert read_copied_column("cases.csv") == [f"'{formula}" for formula in formulas]


def write_percent_workbook(number_format):
    with xlsxwriter.Workbook("cases.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("B1", ["y", "x"])
        sheet.write_column("B2", [1.5, 2.5, 7.5] * 10)
        sheet.write_column("C2", [0.05, 0.5, 12] * 10, workbook.add_format({"num_format": number_format}))


@pytest.mark.parametrize(("number_format", "exit_code"), [(9, 1), ("0.0%", 1), ('0.0"%"', 0), ("0.00", 0)])
def test_score_rejects_percent_format_for_model_trained_on_points(number_format, exit_code):
    save_model(0, 100)
    write_percent_workbook(number_format)
    result = run_command("score model.json cases.xlsx")
    assert result.exit_code == exit_code
    assert ("'x' holds percentages" in result.stderr) == bool(exit_code)


def test_score_treats_percent_format_like_percent_text():
    write_percent_workbook("0%")
    assert run_command(TRAIN_COMMAND.replace("cases.csv", "cases.xlsx")).exit_code == 0
    Path("cases.csv").write_text("x,note\n" + "5%,a\n50%,a\n1200%,a\n" * 10)
    expected = read_predictions("score model.json cases.xlsx")
    assert len(set(expected)) == 3
    np.testing.assert_array_equal(read_predictions("score model.json cases.csv"), expected)

"""Units, value labels, summary rows and identifiers in the files that `train` and `score` read."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter
from typer.testing import CliRunner

from app.cli.main import cli
from ebm_engine.errors import InputError
from ebm_engine.evaluation import bind
from ebm_engine.formats.column_types import propose_columns
from ebm_engine.formats.documents import load_document
from ebm_engine.formats.tables import read_table
from ebm_engine.parsing.identifiers import classify_features
from ebm_engine.recipes.pipeline import train_recipe
from ebm_engine.recipes.specification import Recipe

ROW_COUNT = 400
TRAIN_OPTIONS = "-o model.json --outer-bags 1 --max-rounds 5 --interactions 0 --jobs 1"


@pytest.fixture
def patients(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    bounds = {"age": (20, 90), "pain": (0, 4), "y": (0, 2)}
    return pd.DataFrame({name: rng.integers(*value_range, ROW_COUNT) for name, value_range in bounds.items()})


def run_command(command):
    return CliRunner().invoke(cli, command.split(), catch_exceptions=False)


def run_training(arguments="cases.csv --target y"):
    return run_command(f"train {arguments} {TRAIN_OPTIONS}")


def train_model(arguments="cases.csv --target y"):
    result = run_training(arguments)
    assert result.exit_code == 0, result.stderr
    return load_document("model.json").model


def read_scores(arguments):
    result = run_command(f"score model.json {arguments}")
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout)).iloc[:, -1].tolist()


def write_spss(patients, outcome_labels=("Survived", "Died")):
    labels = {"pain": ("None", "Mild", "Moderate", "Severe"), "y": outcome_labels}
    value_labels = {name: dict(enumerate(label_names)) for name, label_names in labels.items()}
    pyreadstat.write_sav(patients, "cases.sav", variable_value_labels=value_labels)
    patients.to_csv("cases.csv", index=False)


def test_percent_column_accepts_zero_without_percent_sign(patients):
    patients.assign(x=["0", *(f"{age}%" for age in patients.age[1:])]).to_csv("cases.csv", index=False)
    assert train_model().get_feature("x").bounds == (0, 0.89)


@pytest.mark.parametrize("options", ["", "--continuous x --treat-as-missing"])
@pytest.mark.parametrize(
    ("template", "value"), [("{}%", "12"), ("${}", "€12"), ("{} mg", "1 g"), ("{}mg", "12")]
)
def test_train_reports_value_with_inconsistent_unit(patients, template, value, options):
    patients["x"] = [value if index == 7 else template.format(index / 10) for index in range(ROW_COUNT)]
    patients.to_csv("cases.csv", index=False)
    result = run_training(f"cases.csv --target y {options}")
    assert result.exit_code == 1
    assert f"'{value}' in row 8 differs" in result.stderr


def test_train_rejects_unit_text_unless_nominal(patients):
    patients.assign(x=[f"{age} mg" for age in patients.age], dose=patients.pain.map("{} mg".format)).to_csv(
        "cases.csv", index=False
    )
    for target in ("x", "y"):
        assert "'x' has a unit in its cells" in run_training(f"cases.csv --target {target}").stderr
    model = train_model("cases.csv --target y --nominal x")
    assert model.get_feature("x").kind == model.get_feature("dose").kind == "nominal"


def test_train_orders_labelled_classes_by_value_code(patients):
    write_spss(patients)
    train_model()
    expected = read_scores("cases.csv")
    assert train_model("cases.sav --target y --continuous pain").classes == ("Survived", "Died")
    assert read_scores("cases.sav") == read_scores("cases.csv") == expected
    assert train_model("cases.sav --target pain").classes == ("None", "Mild", "Moderate", "Severe")


def test_train_orders_negative_class_first_for_any_value_codes(patients):
    write_spss(patients, ("Yes", "No"))
    assert train_model("cases.sav --target y").classes == ("No", "Yes")


def test_labelled_regression_target_uses_codes(patients):
    write_spss(patients)
    frame = read_table("cases.sav")
    trained = train_recipe(
        frame, Recipe(target="pain", objective="rmse", pairs=0, outer_bags=1, max_rounds=5)
    )
    assert bind(trained.model, frame, trained.binding).outcomes.tolist() == patients.pain.tolist()


def test_score_rejects_codes_for_labelled_model(patients):
    write_spss(patients)
    train_model("cases.sav --target y")
    result = run_command("score model.json cases.csv")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "No cell of 'pain' matches a category" in result.stderr
    patients.assign(pain="Extreme").to_csv("cases.csv", index=False)
    assert len(read_scores("cases.csv")) == ROW_COUNT


def test_score_rejects_decimal_point_that_model_contradicts(patients):
    patients.assign(count=patients.age * 101).drop(columns="age").to_csv("cases.csv", index=False)
    train_model()
    expected = read_scores("cases.csv")
    patients.assign(count=[f"{age * 0.101:.3f}" for age in patients.age]).to_csv("cases.csv", index=False)
    assert "separator of 'count' is ambiguous" in run_command("score model.json cases.csv").stderr
    assert read_scores("cases.csv --decimal comma") == expected


@pytest.mark.parametrize(
    ("template", "is_skipped"),
    [
        ("All patients,{age:.1f},{pain:.2f},", True),
        ("Average age,{age:.1f},,", True),
        (",{age:.1f},{pain:.2f},{y:.2f}", True),
        ("P400,{age:.1f},,", False),
        ("All patients,21,3,1", False),
        ("\n,{age:.0f},{pain:.0f},{y:.0f}", False),
    ],
)
def test_summary_row_is_recognized_by_values(patients, template, is_skipped):
    text = patients.rename(index="P{}".format).to_csv(index_label="id")
    Path("cases.csv").write_text(text + template.format(**patients.mean()) + "\n")
    frame = read_table("cases.csv")
    assert len(frame) == ROW_COUNT + (not is_skipped)
    assert ("is skipped" in str(frame.attrs)) == is_skipped


@pytest.mark.parametrize("statistics", [["mean"], ["sum"], ["sum", "mean", "std"]])
def test_unlabelled_statistics_in_workbook_are_skipped(patients, statistics):
    rows = [list(patients), *patients.to_numpy().tolist(), [], *patients.agg(statistics).to_numpy().tolist()]
    with xlsxwriter.Workbook("cases.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    frame = read_table("cases.xlsx")
    assert len(frame) == ROW_COUNT
    assert "skipped" in frame.attrs["notices"][0]


def test_identifier_detection_matches_between_table_and_model(patients):
    rng = np.random.default_rng(1)

    def draw_series(*bounds):
        return rng.permutation(np.concatenate([rng.integers(*pair, ROW_COUNT // 2) for pair in bounds]))

    columns = {
        "a": (draw_series((10**5, 10**6), (10**6, 10**7)), "record identifiers"),
        "b": (draw_series((10**6, 2 * 10**6), (8 * 10**6, 9 * 10**6)), "record identifiers"),
        "born": (rng.integers(12_000, 36_000, ROW_COUNT), "dates"),
        "admitted": (rng.uniform(44_000, 45_000, ROW_COUNT), "dates"),
        "postcode": ([f"LS{index % 30} 4AB" for index in range(ROW_COUNT)], "addresses"),
    }
    for name in ("hosp_no", "Fallnummer", "chart"):
        columns[name] = rng.lognormal(14, 1, ROW_COUNT).astype(int), "record identifiers"
    patients = patients.assign(**{name: values for name, (values, _) in columns.items()})
    patients.assign(c=rng.lognormal(14, 0.7, ROW_COUNT).astype(int)).to_csv("cases.csv", index=False)
    expected = {name: kind for name, (_, kind) in columns.items()}
    proposals = propose_columns(read_table("cases.csv"))
    assert {
        proposal.name: proposal.identifier_kind for proposal in proposals if proposal.identifier_kind
    } == expected
    model = train_model("cases.csv --target y " + " ".join(f"--include {name}" for name in columns))
    assert classify_features(model, model.features) == expected


@pytest.mark.parametrize("comment", ["// exported\n", "# a, b\r\n", "/* two\nlines */ "])
def test_read_table_rejects_json_with_leading_comment(tmp_path, comment):
    path = tmp_path / "sample.json"
    path.write_text(comment + json.dumps({"featureNames": ["age"], "samples": [[1]] * 6000}))
    with pytest.raises(InputError, match="starts with a comment"):
        read_table(path)


def test_score_rejects_ods_percent_format_for_model_trained_on_points(patients):
    patients.to_csv("cases.csv", index=False)
    train_model()
    format_element = '<table:table-cell office:value-type="{}" office:{}="{}"/>'.format
    rows = [
        format_element("string", "string-value", "pain") + format_element("string", "string-value", "age")
    ]
    rows += [
        format_element("float", "value", 1) + format_element("percentage", "value", age / 100)
        for age in patients.age[:5]
    ]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile("cases.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<body><table:table table:name="A">{body}</table:table></body>')
    result = run_command("score model.json cases.ods")
    assert result.exit_code == 1
    assert "'age' holds percentages" in result.stderr

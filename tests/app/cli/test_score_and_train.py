import io

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from app.cli.main import cli
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.documents.writer import encode_document, save_json
from ebm_engine.formats.exports import predictions_csv
from ebm_engine.model import scoring
from ebm_engine.model.inputs import parse_rows
from tests.support.factories import generate_cohort, generate_model, generate_outcomes, generate_rows

FAST_TRAINING_OPTIONS = [
    "--outer-bags",
    "2",
    "--max-rounds",
    "20",
    "--interactions",
    "1",
    "--max-bins",
    "16",
    "--jobs",
    "1",
]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(*arguments):
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


def run_score(model, frame, *options):
    save_json(encode_document(Document(model, model)), "model.json")
    frame.to_csv("cases.csv", index=False)
    return run_command("score", "model.json", "cases.csv", *options)


def parse_csv_output(result, **options):
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout), engine="python", **options)


@pytest.mark.parametrize("seed", range(4))
def test_score_output_equals_model_predictions(seed, monkeypatch):
    monkeypatch.setattr(predictions_csv, "_VALUES_PER_BATCH", 2000)
    model, frame = generate_model(seed), generate_rows(seed).assign(id=range(300))
    result = run_score(model, frame, "--terms")
    actual, scores = parse_csv_output(result), scoring.compute_scores(model, parse_rows(model, frame))
    expected = scoring.convert_to_predictions(model, scores)
    if model.classes:
        np.testing.assert_array_equal(actual[[f"probability_{label}" for label in model.classes]], expected)
        expected = np.array(model.classes)[expected.argmax(axis=1)]
    np.testing.assert_array_equal(actual.iloc[:, 0], expected)
    contributions = actual.filter(
        regex="^(intercept|contribution)" + (".*_c$" if model.n_outputs > 1 else "")
    )
    np.testing.assert_allclose(contributions.sum(axis=1), scores[:, -1], atol=1e-12)
    assert "'pink'" in result.stderr


def test_score_rejects_invalid_table_unless_treat_as_missing(tmp_path):
    model, valid_frame = generate_model(2), generate_rows(0, 5).assign(x=[1, None, 3, 4, 5], y=np.nan)
    invalid_frame = valid_frame.assign(x=[1, "<0.1", 3, 4, 5]).drop(columns="y")
    strict_result = run_score(model, invalid_frame, "-o", "out.csv")
    assert (strict_result.exit_code, strict_result.stdout, (tmp_path / "out.csv").exists()) == (1, "", False)
    assert "no column for 'y'" in strict_result.stderr
    assert "row 2: '<0.1'" in strict_result.stderr
    lenient_result = run_score(model, invalid_frame, "--treat-as-missing")
    assert lenient_result.stdout == run_score(model, valid_frame).stdout
    assert lenient_result.stdout.startswith("prediction,probability_0,probability_1\n")
    assert "'<0.1'" in lenient_result.stderr


def test_score_map_option_selects_columns(tmp_path):
    model, frame = generate_model(0), generate_rows(0, 5)
    expected = run_score(model, frame).stdout
    assert (
        run_score(model, frame.rename(columns={"x": "Dose=mg"}), "--map", "x=dose=mg", "-o", "out.csv").stdout
        == ""
    )
    assert (tmp_path / "out.csv").read_text() == expected
    assert run_score(model, frame, "--map", "z=x").exit_code == 2
    assert run_score(model, frame, "--map", "x=z").exit_code == 1


def test_score_rejects_input_as_output():
    assert "also an input" in run_score(generate_model(0), generate_rows(0, 5), "-o", "cases.csv").stderr


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("=1+1", "'=1+1"),
        ("@x", "'@x"),
        ("-A1", "'-A1"),
        *((same, same) for same in ("-1", "+", "<=50K", 'a,"b"\nü')),
    ],
)
def test_score_escapes_formula_labels(label, expected):
    model = replace(generate_model(2), classes=("other", label), intercept=np.array([99.0]))
    actual = parse_csv_output(run_score(model, generate_rows(0, 2)), dtype=str)
    assert actual.prediction.tolist() == [expected] * 2
    assert actual.columns[-1] == f"probability_{label}"


def test_score_rejects_model_requiring_init_score():
    assert (
        "init_score"
        in run_score(replace(generate_model(0), needs_init_score=True), generate_rows(0, 2)).stderr
    )


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_train_output_scores_training_table(kind):
    X, signal = generate_cohort()
    X.assign(Result=generate_outcomes(kind, signal), id=range(400)).to_csv(
        "cases.csv", sep=";", decimal=",", index=False
    )
    result = run_command(
        "train",
        "cases.csv",
        "--target",
        "result",
        "-o",
        "m.json.gz",
        "--ignore",
        "id",
        "--nominal",
        "smoker",
        *FAST_TRAINING_OPTIONS,
    )
    assert result.exit_code == 0, result.stderr
    model = load_document("m.json.gz").model
    assert model.classes == {"binary": (0, 1), "multiclass": ("mild", "moderate", "severe")}.get(kind)
    assert [feature.kind for feature in model.features] == ["continuous"] * 2 + ["nominal"] * 3
    assert (model.target_name, model.n_bags, len(model.terms)) == ("Result", 2, 6)
    score_result = run_command("score", "m.json.gz", "cases.csv")
    assert score_result.stderr == ""
    assert abs(np.corrcoef(parse_csv_output(score_result).iloc[:, -1], signal)[0, 1]) > 0.5


def test_train_requires_options_to_skip_invalid_data(tmp_path):
    X, signal = generate_cohort()
    frame = X.assign(count=generate_outcomes("poisson", signal)).astype({"age": object})
    frame.loc[3, "age"], frame.loc[7, "count"] = ">89", np.nan
    frame.to_csv("cases.csv", index=False)
    command = [
        "train",
        "cases.csv",
        "--target",
        "count",
        "--objective",
        "poisson_deviance",
        "-o",
        "m.json",
        *FAST_TRAINING_OPTIONS,
    ]
    assert "in row 8" in run_command(*command).stderr
    assert "in row 4: '>89'" in run_command(*command, "--skip-unlabelled").stderr
    assert "has no column 'cost'" in run_command(*command, "--target", "cost").stderr
    assert not (tmp_path / "m.json").exists()
    assert "399 rows" in run_command(*command, "--skip-unlabelled", "--treat-as-missing").stderr
    model = load_document("m.json").model
    assert (model.link, model.get_feature("age").kind) == ("log", "continuous")

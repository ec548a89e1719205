"""File handling and standard error messages that all commands share."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from app.cli.main import cli
from ebm_engine.editing import Shift
from ebm_engine.editing.expectations import Expectation
from ebm_engine.editing.history import get_current_time
from ebm_engine.evaluation.findings import Scanner
from ebm_engine.evaluation.notes import Expected, create_dismissal_note
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.documents.writer import encode_document, save_json
from tests.support.paths import ROOT
from tests.support.training_samples import fit_estimator, generate_features

EXAMPLES_DIRECTORY = ROOT / "example_models"
FAST_TRAINING_OPTIONS = ["--outer-bags", "2", "--max-rounds", "20", "--jobs", "1"]
COMMANDS = [
    (["score", "model.json", "cases.csv"], "csv"),
    (["export", "model.json", "--to", "sql"], "sql"),
    (["replay", "model.json", "model.json"], "json"),
    (["diff", "model.json", "model.json"], "html"),
    (["report", "model.json"], "html"),
]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    document = fit_estimator().edit(Shift(term=("wave",), amount=1), reason="A test.").to_document()
    save_json(encode_document(replace(document, notices=("Something was left out.",))), "model.json")
    X, score = generate_features()
    X.assign(y=score).to_csv("cases.csv", index=False)


def run_command(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(("command", "suffix"), COMMANDS)
def test_output_format_matches_suffix(command, suffix):
    assert "Something was left out." in run_command(*command, "-o", f"out.{suffix}").stderr
    assert run_command(*command, "-o", f"out.{suffix}.gz").exit_code == 0
    assert (
        gzip.decompress(Path(f"out.{suffix}.gz").read_bytes())[:100]
        == Path(f"out.{suffix}").read_bytes()[:100]
    )
    for name in ("out.xlsx", "out.PDF"):
        result = run_command(*command, "-o", name)
        assert result.exit_code == 2
        assert f"in .{suffix}" in result.stderr
        assert not Path(name).exists()


def test_diff_error_names_invalid_file():
    assert (
        "Error: cases.csv: This file is not valid JSON"
        in run_command("diff", "model.json", "cases.csv").stderr
    )


def test_train_reports_skipped_rows():
    rows = np.arange(600)
    pd.read_csv("cases.csv").reindex([*rows[:9], -1, *rows[9:]]).to_csv("raw.csv", index=False)
    result = run_command("train", "raw.csv", "--target", "y", "-o", "new.json", *FAST_TRAINING_OPTIONS)
    assert "skipped; the first is row 10." in result.stderr


def test_train_accepts_fractional_interactions():
    run_command(
        "train",
        "cases.csv",
        "--target",
        "y",
        "-o",
        "new.json",
        "--interactions",
        "0.5",
        *FAST_TRAINING_OPTIONS,
    )
    assert len(load_document("new.json").model.terms) == 4 + 2


def test_train_prints_warning_without_source_location():
    options = ["--target=y", "--objective=log_loss", "--interactions=0", *FAST_TRAINING_OPTIONS]
    pd.read_csv("cases.csv")[:30].to_csv("few.csv", index=False)
    assert "y has 30 classes in 30 rows: is it a number to predict?" in (
        run_command("train", "few.csv", "-o", "new.json", *options).stderr.splitlines()
    )


def test_findings_applies_stored_notes():
    document = load_document(EXAMPLES_DIRECTORY / "pneumonia.json.gz")
    first_finding = Scanner(document.model).scan(document.model)[0]
    expectation_note = Expected(
        expectation=Expectation("age", "should rise"), author="a", time=get_current_time()
    )
    save_json(
        encode_document(
            replace(document, notes=(expectation_note, create_dismissal_note(first_finding, "Real.", "a")))
        ),
        "noted.json",
    )
    result = run_command("findings", "noted.json", "--json")
    findings = json.loads(result.stdout)
    assert (findings[0]["kind"], findings[0]["features"]) == ("contradiction", ["age"])
    assert first_finding.id not in [finding["id"] for finding in findings]
    assert "1 finding" in result.stderr


def test_findings_rejects_invalid_options():
    assert (
        "'kind' is missing or not a"
        in run_command("findings", "model.json", "--data=cases.csv", "--target=kind").stderr
    )
    assert run_command("findings", "model.json", "--target", "y").exit_code == 2
    assert run_command("findings", "model.json", "--class", "1").exit_code == 2


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--nominal=y"], "--objective log_loss reads 'y' as classes"),
        ([f"--ignore={name}" for name in ("wave", "slope", "noise", "kind")], "no column left"),
    ],
)
def test_train_reports_invalid_column_selection(options, expected_message):
    result = run_command("train", "cases.csv", "--target=y", "-o", "new.json", *options)
    assert result.exit_code == 1
    assert expected_message in result.stderr

"""The report of several datasets: agreement with `validate`, apparent metrics, questions and privacy."""

import json

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from app.cli.main import cli
from app.report import report_page
from app.report.disclosure import describe_subgroup
from app.resources import EXAMPLES
from ebm_engine.editing import Recalibrate, Region, Shift
from ebm_engine.editing.edits import Refit
from ebm_engine.evaluation import ScoreCache
from ebm_engine.evaluation.cohorts.conditions import parse_conditions
from ebm_engine.evaluation.datasets.binding_inference import propose_binding
from ebm_engine.evaluation.datasets.dataset import bind
from ebm_engine.evaluation.performance.formatting import format_compact_estimate, format_estimate
from ebm_engine.evaluation.performance.intervals import Estimate
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.evaluation.performance.recalibration import recalibrate_to_outcomes
from ebm_engine.formats.documents.writer import encode_document, save_json
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term
from ebm_engine.parsing.column_mapping import ColumnMapping
from tests.app.dashboard.test_performance_section import read_metric_table
from tests.app.report.test_report import ParsedPage
from tests.support.dashboard_client import DashboardClient
from tests.support.documents import build_edited_document

SHIFT = Shift(term=("x",), where=(Region("x", 7.0),), amount=0.3)
TERMS = (
    Term(
        (ContinuousAxis("x", np.array([3.0, 7.0])),),
        np.array([[0.0], [-1], [0], [1], [0]]),
        np.array([0, 300.0, 400, 300, 0]),
    ),
    Term(
        (CategoricalAxis.from_labels("sex", ["female", "male"]),),
        np.array([[0.0], [-0.2], [0.2], [0]]),
        np.array([0, 500.0, 500, 0]),
    ),
)
FEATURES = Feature("x", "continuous", (0.0, 10.0)), Feature("sex", "nominal")
RISK_MODEL = replace(Model(FEATURES, TERMS, np.zeros(1), "logit", (0, 1)), target_name="y")
RATE_MODEL = replace(RISK_MODEL, link="log", classes=None, exposure_name="years", needs_init_score=True)


def generate_cases(model, seed, row_count=600):
    rng = np.random.default_rng(seed)
    x, is_male = rng.uniform(0, 10, row_count), rng.random(row_count) < 0.5
    odds, years = np.exp(np.digitize(x, [3, 7]) - 1.2 + 0.4 * is_male), rng.uniform(0.1, 1, row_count)
    y = rng.binomial(1, odds / (1 + odds)) if model.classes else rng.poisson(odds * years)
    sex = np.where(is_male, "male", "female")
    return pd.DataFrame({"x": x, "sex": sex, "y": y, "years": years, "w": rng.integers(1, 9, row_count)})


def bind_cases(model, frame, **fields):
    return bind(model, frame, replace(propose_binding(model, frame), **fields))


def render_text(document, tables):
    return ParsedPage(report_page(document, tables)).text


def invoke_command(command_line):
    result = CliRunner().invoke(cli, command_line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("model", [RISK_MODEL, RATE_MODEL])
def test_report_command_agrees_with_validate(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    save_json(encode_document(build_edited_document(model, SHIFT)), "model.json")
    frames = {name: generate_cases(model, seed) for seed, name in enumerate("ABC")}
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv", index=False)
    arguments = "model.json --data A=A.csv --data B=B.csv --data C=C.csv --reference A --weight w"
    invoke_command(f"report {arguments} -o report.html")
    results = json.loads(invoke_command(f"validate {arguments} --json"))["datasets"]
    text = ParsedPage((tmp_path / "report.html").read_text()).text
    for result in results.values():
        for section in ("metrics", "original_metrics"):
            for key in ("auc" if model.classes else "gini", "observed_expected_ratio", "calibration_slope"):
                assert format_estimate(model, key, Estimate(**result[section][key])) in text
    for expected in ("A (apparent)", "Training dataset of 600 cases", "Weight “w”", "mean of the 2 datasets"):
        assert expected in text
    assert "B (apparent)" not in text
    if model.classes:
        frame = frames["B"]
        scores = np.digitize(frame.x, [3, 7]) + 0.4 * (frame.sex == "male")
        assert f"B. AUC {roc_auc_score(frame.y, scores, sample_weight=frame.w):.3f} before" in text
    else:
        assert all(expected in text for expected in ("Exposure “years”", "Lift", "Actual/expected"))


def test_downloaded_report_agrees_with_page_and_validate(serve):
    model_path, *table_paths = EXAMPLES["readmission"].files.values()
    page = DashboardClient(serve().url).open_files(model_path, *table_paths[1:3])
    assert page.apply_shift()
    page.send_command("open_tab", tab="validation")
    _, cells_by_label = read_metric_table(page)
    text = ParsedPage(page.download_export(to="report").text).text
    output = invoke_command(f"validate {model_path} --data {table_paths[1]} --data {table_paths[2]} --json")
    for index, result in enumerate(json.loads(output)["datasets"].values(), 1):
        for key in ("auc", "observed_expected_ratio", "calibration_slope", "brier_score"):
            estimate = Estimate(**result["metrics"][key])
            assert format_estimate(RISK_MODEL, key, estimate) in text
            assert (
                format_compact_estimate(RISK_MODEL, key, estimate)
                in cells_by_label[METRICS[key].label][index]
            )


def test_recalibration_without_hash_is_apparent_in_summary_table_and_log():
    fitted, other = (bind_cases(RISK_MODEL, generate_cases(RISK_MODEL, seed)) for seed in (1, 2))
    shift = recalibrate_to_outcomes(ScoreCache(fitted).scored(RISK_MODEL)).shift
    document = build_edited_document(RISK_MODEL, Recalibrate(shift=shift), SHIFT)
    text = render_text(document, {"Fitted": fitted})
    summary, log = text.partition("1. What changed")[0], text.rpartition("7. Every edit")[2]
    assert "Fitted (apparent)" in summary
    assert log.count("(apparent)") == 2
    assert "held out" not in text
    assert "It is not recorded" not in text
    assert "apparent" not in render_text(document, {"Other": other})


def test_refit_without_hash_is_not_presented_as_held_out():
    document = build_edited_document(RISK_MODEL, Refit(refitted=TERMS, shift=(0.1,), n_locked=0, n_rows=600))
    text = render_text(
        document, bind_cases(RISK_MODEL, generate_cases(RISK_MODEL, 1), used_for_fitting=False)
    )
    assert text.count("Edit 1 was fitted to an unrecorded table") == 2
    assert "held out" not in text


def test_question_and_too_few_events_replace_metrics():
    frame = generate_cases(RATE_MODEL, 1)
    tables = {
        "Pending": bind_cases(RATE_MODEL, frame.rename(columns={"years": "duration"})),
        "Small": bind_cases(RATE_MODEL, frame[:6]),
        "Corrupt": None,
    }
    text = render_text(build_edited_document(RATE_MODEL, SHIFT), tables)
    assert "It is not clear which column, if any, holds the exposure" in text
    assert "Small. Not measured: too few to judge" in text
    assert "Corrupt. Not measured: its table cannot be read" in text
    assert "Gini" not in text


def test_mappings_and_subgroups_withhold_private_values():
    frame = generate_cases(RISK_MODEL, 1, 2000).replace({"sex": {"male": "M"}})
    frame["patient"] = [f"private {index % 8}" for index in range(len(frame))]
    frame.loc[(frame.patient == "private 0") & (frame.index % 5 > 0), "y"] = 1
    frame.loc[1, "sex"] = "private note"
    mapping = ColumnMapping(values={"M": "male", "private note": "female"})
    dataset = bind_cases(RISK_MODEL, frame, mappings={"sex": mapping})
    text = render_text(build_edited_document(RISK_MODEL), dataset)
    assert "private" not in text
    assert all(expected in text for expected in ("'M'", "1 rare value mapped", "patient (value withheld)"))
    conditions = parse_conditions("sex = male and x >= 7")
    assert describe_subgroup(RISK_MODEL, dataset, conditions, {"x"}) == "sex = male and x (value withheld)"


def test_drift_withholds_values_of_identifying_feature():
    axis = ContinuousAxis("MRN", np.arange(1, 60) * 1000.0 + 500_000)
    term = Term((axis,), np.linspace(-1, 1, 62)[:, None], np.r_[0, np.full(60, 10.0), 0])
    feature = Feature("MRN", "continuous", (500_000.0, 560_000.0))
    model = replace(RISK_MODEL, features=(*FEATURES, feature), terms=(*TERMS, term))
    text = render_text(
        build_edited_document(model), bind_cases(model, generate_cases(model, 1).assign(MRN=987))
    )
    assert "MRN differs from training" in text
    assert "is 987" not in text

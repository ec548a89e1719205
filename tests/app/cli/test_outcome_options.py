"""Commands name the outcome column, or its candidates and the option that chooses one."""

import json
from functools import partial

import numpy as np
import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.review import ReviewService
from app.server.runner import Server
from tests.support.mortality_dataset import build_model, generate_flags, generate_samples, write_files

FRAME, DIED = generate_samples()
AMBIGUOUS_OUTCOME_FRAME = FRAME.assign(
    smoker=generate_flags(len(FRAME)), band=np.where(generate_flags(len(FRAME), seed=2), ">=5", "<5")
)


def run_command(directory, command, *options, frame=AMBIGUOUS_OUTCOME_FRAME, model=None):
    model_path, table_path = write_files(directory, model or build_model(), frame)
    output = {
        "report": ["-o", directory / "report.html"],
        "serve": ["--home", directory / "home", "--no-browser", "--port", 0],
    }
    arguments = [command, model_path, "--data", table_path, *output.get(command, ()), *options]
    return CliRunner().invoke(cli, list(map(str, arguments)))


@pytest.fixture(autouse=True)
def stop_server_immediately(monkeypatch):
    serve_requests = Server.serve_requests

    def start_and_close_server(server: Server):
        server.serve_requests = partial(serve_requests, server)
        server.start_background_thread()
        server.close()

    monkeypatch.setattr(Server, "serve_requests", start_and_close_server)


@pytest.mark.parametrize("command", ["findings", "report", "serve"])
def test_command_explains_outcome_selection(tmp_path, command):
    result = run_command(tmp_path, command)
    assert result.exit_code == 0
    assert all(text in result.stderr for text in ("'smoker'", "'band'", "--target COLUMN"))
    result = run_command(tmp_path, command, "--target", "band")
    assert result.exit_code != 0
    assert "--outcome-value VALUE=CLASS" in result.stderr + str(result.exception)
    result = run_command(tmp_path, command, "--target", "Band", "--outcome-value", ">=5=1")
    assert result.exit_code == 0
    assert "Outcomes are read from the column 'band'" in result.stderr


def test_serve_stores_outcome_mapping(tmp_path):
    run_command(tmp_path, "serve", "--target", "band", "--outcome-value", ">=5=1")
    service = ReviewService.open_directory(tmp_path / "home")
    (row,) = service.store.list_reviews()
    assert service.load_review(row.id).binding.outcome_classes == {"<5": "0", ">=5": "1"}


def test_report_metrics_require_outcome_column(tmp_path):
    run_command(tmp_path, "report")
    report = (tmp_path / "report.html").read_text()
    assert "No outcome column was chosen" in report
    assert "AUC" not in report
    run_command(tmp_path, "report", frame=AMBIGUOUS_OUTCOME_FRAME.assign(died=DIED))
    assert "Against the column “died”" in (tmp_path / "report.html").read_text()


def test_risk_option_refers_to_adverse_class(tmp_path):
    options = ["--json", "--should-not-lower-risk", "cancer", "--should-not-lower-risk", "asthma"]
    result = run_command(tmp_path, "findings", *options, model=build_model(("died", "survived"), sign=-1))
    findings = json.loads(result.stdout)
    assert [finding["features"] for finding in findings if finding["kind"] == "contradiction"] == [["asthma"]]

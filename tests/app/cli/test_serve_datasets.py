"""`serve --data` never deletes a table, and a command that fails changes no review."""

import socket
from functools import partial

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.review import Actor, ReviewService
from app.server.runner import Server
from ebm_engine.editing import Shift
from tests.support.mortality_dataset import build_model, generate_samples, write_files

FRAME, DIED = generate_samples()
LABELLED_FRAME = FRAME.assign(died=DIED)


@pytest.fixture
def service(tmp_path):
    return ReviewService.open_directory(tmp_path / "home")


@pytest.fixture
def run_serve(tmp_path, service, monkeypatch):
    """Return a function that runs the command, and returns its result and the review that `/` redirects to."""
    model_path, _ = write_files(tmp_path, build_model(target_name="died"), LABELLED_FRAME[:200])
    LABELLED_FRAME[:50].to_csv(tmp_path / "other.csv", index=False)
    serve_requests, locations = Server.serve_requests, []

    def start_and_close_server(server: Server):
        headers = {"Authorization": f"Bearer {server.token}"}
        locations.append(server.app.server.test_client().get("/", headers=headers).location)
        server.serve_requests = partial(serve_requests, server)
        server.start_background_thread()
        server.close()

    def run_command(table_name, *options):
        data = ["--data", tmp_path / table_name] if table_name else []
        arguments = [
            "serve",
            model_path,
            *data,
            "--home",
            service.data_directory,
            "--no-browser",
            "--port",
            0,
            *options,
        ]
        result = CliRunner().invoke(cli, list(map(str, arguments)))
        return result, service.load_review(locations.pop().partition("=")[2]) if locations else None

    monkeypatch.setattr(Server, "serve_requests", start_and_close_server)
    return run_command


def read_store_state(service):
    return service.list_reviews(), service.store.files.list_digests()


@pytest.mark.parametrize("first_table", [None, "cases.csv", "other.csv"])
def test_serve_with_unknown_target_leaves_store_unchanged(run_serve, service, first_table):
    run_serve(first_table)
    expected = read_store_state(service)
    result, _ = run_serve("other.csv", "--target", "nosuch")
    assert "nosuch" in result.stderr + str(result.exception)
    assert read_store_state(service) == expected


def test_serve_failure_creates_no_review(run_serve, service):
    assert run_serve("cases.csv", "--target", "nosuch")[0].exit_code != 0
    assert read_store_state(service) == ([], set())


def test_serve_on_used_port_leaves_store_unchanged(run_serve, service):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result, _ = run_serve("cases.csv", "--port", listener.getsockname()[1])
    assert "Cannot listen" in result.stderr + str(result.exception)
    assert read_store_state(service) == ([], set())


def test_serve_with_different_table_adds_dataset(run_serve, service):
    _, first = run_serve("cases.csv")
    service.apply_proposal(
        first, service.preview_edits(first, [Shift(term=("age",), amount=1)]), "Kept", Actor("me")
    )
    result, second = run_serve("other.csv")
    assert "keeps its other datasets" in result.stderr
    assert (second.id, [entry.reason for entry in second.entries]) == (first.id, ["Kept"])
    score_caches = ReviewService.open_directory(service.data_directory).datasets.load_score_caches(second)
    assert {name: len(cache.table) for name, cache in score_caches.items()} == {
        "cases.csv": 200,
        "other.csv": 50,
    }
    assert [run_serve(name)[1].row for name in (None, "other.csv", "cases.csv")] == [second.row] * 3


def test_serve_accepts_several_named_tables(run_serve, tmp_path):
    _, review = run_serve("cases.csv", "--data", f"North-East={tmp_path / 'other.csv'}")
    assert [dataset.name for dataset in review.datasets] == ["cases.csv", "North-East"]

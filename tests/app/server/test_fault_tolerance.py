"""Crashes, full disks, lost responses and concurrent clients neither lose nor duplicate an acknowledged edit."""

import itertools
import os
import random
import resource
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import requests

from app.review import ReviewService
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH, DashboardClient
from tests.support.server_process import ServerProcess

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process limits")


def is_database_intact(data_directory):
    with closing(sqlite3.connect(data_directory / "reviews.sqlite")) as database:
        return database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_server_kills_preserve_acknowledged_writes(tmp_path):
    rng, edit_counter = random.Random(0), itertools.count()
    edits, uploads, n_interrupted = [], [], 0
    with ServerProcess(tmp_path) as server:
        review_id = DashboardClient(server.url).open_files(PNEUMONIA_MODEL_PATH).view["review"]
        draft_id = DashboardClient(server.url).open_files(PNEUMONIA_DATA_PATH, to="drafts").view["draft"]

        def send_edits(client):
            while True:
                reason = f"edit {next(edit_counter)}"
                assert client.apply_shift(reason), client.notice
                edits.append(reason)

        def send_uploads():
            while True:
                uploads.append(
                    DashboardClient(server.url)
                    .upload_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH)
                    .json()["location"]
                )

        for round_number in range(100):
            client, is_training = (
                DashboardClient(server.url).open_page(f"?review={review_id}"),
                round_number % 5 == 4,
            )
            if is_training:
                # 66 pairs make training outlast the kill.
                DashboardClient(server.url).open_page(f"?train={draft_id}").set_field(
                    "train.pairs", "66"
                ).send_command("train")
            with ThreadPoolExecutor() as pool:
                workers = [pool.submit(send_edits, client)]
                workers += [pool.submit(send_uploads)] if round_number % 2 else []
                time.sleep(rng.uniform(0.02, 0.35))
                server.kill()
            for worker in workers:
                assert isinstance(worker.exception(), requests.RequestException), worker.exception()
            server.start()
            if is_training:
                assert "interrupted" in DashboardClient(server.url).open_page(f"?train={draft_id}").read_text(
                    "training-start"
                )
                assert "interrupted" in DashboardClient(server.url).open_page("?home").read_text("recent")
                n_interrupted += 1

        stored_reasons = DashboardClient(server.url).open_page(f"?review={review_id}").fetch_reasons()
    assert len(edits) > 20
    assert n_interrupted == 20
    assert [reason for reason in stored_reasons if reason in edits] == edits
    assert len(set(stored_reasons)) == len(stored_reasons) <= len(edits) + 100
    assert is_database_intact(tmp_path)
    service = ReviewService.open_directory(tmp_path)
    assert service.store.files.list_digests() == service.store.files.list_referenced_digests()
    assert not list(tmp_path.glob("files/*.partial"))
    rows = {row.id: row for row in service.store.list_reviews()}
    assert {location.removeprefix("?review=") for location in uploads} <= set(rows)
    assert all(
        len(service.datasets.load_score_cache(service.load_review(stored_id)).table)
        for stored_id in set(rows) - {review_id}
    )
    edited = service.load_review(review_id)
    score_changes = edited.model.get_term(("age",)).scores - edited.original.get_term(("age",)).scores
    np.testing.assert_allclose(score_changes[1:-1], 0.125 * len(stored_reasons))


def test_concurrent_clients_store_exactly_acknowledged_edits(tmp_path):
    with ServerProcess(tmp_path) as server:
        review_id = DashboardClient(server.url).open_files(PNEUMONIA_MODEL_PATH).view["review"]
        deadline = time.monotonic() + 60

        def send_edits(client_index):
            client, applied_reasons, rng = (
                DashboardClient(server.url).open_page(f"?review={review_id}"),
                [],
                random.Random(client_index),
            )
            for attempt in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
                time.sleep(rng.uniform(0, 2))
                client.send_command("poll")
                if client.apply_shift(f"{client_index}.{attempt}"):
                    applied_reasons.append(f"{client_index}.{attempt}")
                else:
                    assert "changed elsewhere" in client.notice
            return applied_reasons

        with ThreadPoolExecutor(20) as pool:
            acknowledged = [
                reason for applied_reasons in pool.map(send_edits, range(20)) for reason in applied_reasons
            ]
        stored_reasons = DashboardClient(server.url).open_page(f"?review={review_id}").fetch_reasons()
    assert len(acknowledged) >= 20
    assert sorted(stored_reasons) == sorted(acknowledged)


def test_simultaneous_edits_apply_exactly_one(serve):
    url = serve().url
    review_id = DashboardClient(url).open_files(PNEUMONIA_MODEL_PATH).view["review"]
    clients, barrier = (
        [DashboardClient(url).open_page(f"?review={review_id}") for _ in range(6)],
        threading.Barrier(6),
    )
    with ThreadPoolExecutor(6) as pool:
        is_applied = list(pool.map(lambda client: barrier.wait() >= 0 and client.apply_shift(), clients))
    assert sum(is_applied) == len(clients[0].fetch_reasons()) == 1


def test_retried_edit_is_idempotent(serve):
    client = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH)
    previous_view, commands = client.view, client.build_shift_commands("Once")
    client.run_commands(commands)
    client.view = previous_view
    client.run_commands(commands, is_repeat=True)
    assert client.apply_shift("Then this")
    assert client.fetch_reasons() == ["Once", "Then this"]


@requires_linux
def test_full_disk_fails_without_corruption(tmp_path):
    with ServerProcess(tmp_path) as server:
        client = DashboardClient(server.url).open_files(PNEUMONIA_MODEL_PATH)
        assert client.apply_shift("Before")
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
        assert not client.apply_shift("While full")
        assert "disk has free space" in client.notice
        assert client.view["fields"]["reason"] == "While full"
        assert (
            "disk has free space"
            in client.upload_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH).json()["error"]
        )
        assert client.fetch_reasons() == ["Before"]
        assert client.download_export(to="xlsx").content.startswith(b"PK")
        assert all(client.download_export(to=name).content for name in ("sql", "csv", "report"))
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        client.send_command("apply")
        assert client.fetch_reasons() == ["Before", "While full"]
    assert is_database_intact(tmp_path)
    assert len(ReviewService.open_directory(tmp_path).store.list_reviews()) == 1


def build_command(*arguments):
    # Root ignores file permissions unless it drops CAP_DAC_OVERRIDE.
    privilege_prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (
        os.geteuid() == 0
    )
    return [
        *privilege_prefix,
        sys.executable,
        "-c",
        "from app.cli.main import cli; cli()",
        *map(str, arguments),
    ]


def run_command(*arguments, **options):
    return subprocess.run(build_command(*arguments), capture_output=True, text=True, timeout=60, **options)


@requires_linux
def test_read_only_store_rejects_only_writes(tmp_path):
    with ServerProcess(tmp_path) as server:
        client = DashboardClient(server.url).open_files(PNEUMONIA_MODEL_PATH)
        assert client.apply_shift("Kept")
    paths = [tmp_path, *tmp_path.rglob("*")]
    for path in paths:
        path.chmod(0o500)
    serve_arguments = ["serve", "--no-browser", "--port", server.port, "--home"]
    with subprocess.Popen(build_command(*serve_arguments, tmp_path), stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            assert not client.apply_shift("Refused")
            assert "is writable" in client.notice
            assert "is writable" in client.upload_files(PNEUMONIA_MODEL_PATH).json()["error"]
            assert client.fetch_reasons() == ["Kept"]
        finally:
            process.kill()
    result = run_command(*serve_arguments, tmp_path / "new")
    assert (result.returncode, result.stderr) == (1, f"Error: {tmp_path / 'new'}: Permission denied.\n")
    for path in paths:
        path.chmod(0o700)
    assert is_database_intact(tmp_path)


@requires_linux
def test_output_file_write_is_atomic(tmp_path):
    output = tmp_path / "model.sql"
    output.write_text("last year's")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    result = run_command(
        "export", PNEUMONIA_MODEL_PATH, "--to", "sql", "-o", output, preexec_fn=limit_file_size
    )
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["last year's"]

"""A review's training table survives a replay, and is detached only after a confirmation."""

import io
import json

import pandas as pd
import pytest
from msgspec.structs import replace

from app.review import Actor, ReviewService
from app.review.dataset_files import write_dataset_file
from app.review.uploads import Upload
from ebm_engine.editing import Recalibrate, Shift
from ebm_engine.evaluation.datasets.binding_inference import propose_binding, with_target
from tests.support.dashboard_client import DashboardClient, iterate_elements
from tests.support.documents import BINARY, build_edited_document
from tests.support.factories import generate_model, generate_rows

ACTOR, MODEL = Actor("tester"), generate_model(BINARY)


@pytest.fixture
def service(tmp_path):
    return ReviewService.open_directory(tmp_path / "home")


@pytest.fixture
def tables(tmp_path):
    """Return a hold-out and a training table."""

    def build_table(name, seed, used_for_fitting):
        frame = generate_rows(seed, 60).assign(outcome=[0, 1] * 30)
        binding = with_target(MODEL, frame, propose_binding(MODEL, frame, "", name), "outcome")
        binding = replace(binding, used_for_fitting=used_for_fitting)
        return write_dataset_file(MODEL, frame, tmp_path / f"{name}.parquet", binding)

    return build_table("hold-out", 0, False), build_table("training", 1, True)


@pytest.mark.parametrize("has_hold_out", [True, False])
def test_replayed_review_keeps_attached_tables(serve, service, tables, has_hold_out):
    source = build_edited_document(MODEL, Shift(term=("x",), amount=1), Recalibrate(shift=(0.5,)))
    source_id = service.create_review_from_upload(Upload("Source", source), ACTOR)
    upload = Upload(
        "Target",
        build_edited_document(MODEL),
        tables if has_hold_out else tables[1:],
    )
    target = service.load_review(service.create_review_from_upload(upload, ACTOR))
    client = (
        DashboardClient(serve().url)
        .open_page(f"?review={source_id}")
        .send_command("compare_with", review=target.id)
    )
    client.open_page(client.send_command("open_replayed").effects["go"])
    replayed = service.load_review(client.view["review"])
    assert replayed.training_binding == target.training_binding
    assert target.training_binding == replace(tables[1].dataset.binding, is_threshold_proposed=True)
    assert replayed.binding == target.binding
    assert "No longer applies Recalibrate" in client.read_text("history-aside")
    assert "nothing to undo" in client.send_command("undo").notice
    workbook = io.BytesIO(client.download_export(to="xlsx").content)
    assert pd.read_excel(workbook, "Left out of a replay", engine="calamine").reason.tolist() == ["reason 2"]


def test_confirmed_detach_disables_refit(serve, service, tables):
    review_id = service.create_review_from_upload(
        Upload("Model", build_edited_document(MODEL), tables), ACTOR
    )
    client = (
        DashboardClient(serve().url).open_page(f"?review={review_id}").send_command("use_tool", tool="refit")
    )

    def click_detach_button(panel):
        buttons = (
            element
            for element in iterate_elements(client.panels[panel]["children"])
            if "data-command" in element
        )
        button = next(element for element in buttons if element["children"].startswith("Detach"))
        client.send_command(button["data-command"], **json.loads(button.get("data-arguments", "{}")))

    click_detach_button("tool-options")
    assert service.load_review(review_id).training_binding is not None
    click_detach_button("dialog-body")
    assert service.load_review(review_id).training_binding is None
    for command in ("start_refit", "suggest_pairs"):
        assert "attach a training table" in client.send_command(command).notice

"""Unapplied input is never applied under a positive class other than the one it was entered for."""

import numpy as np
import pytest

from ebm_engine.formats.documents.reader import parse_document
from tests.support.dashboard_client import DashboardClient
from tests.support.mortality_dataset import build_model, generate_samples, predict_frame, write_files

MODEL = build_model(("no", "yes"), "death")
FRAME, DIED = generate_samples()
CLASS_DEPENDENT_INPUTS = [
    {"tool": "set_value", "value": "30"},
    {"tool": "shift", "value": "5"},
    {"tool": "cap", "value.ceiling": "15"},
    {"tool": "monotonize", "direction": "down"},
    {"tool": "recalibrate", "aim": "typed", "expected": "12"},
]


@pytest.fixture
def page(serve, tmp_path):
    frame = FRAME.assign(death=np.where(DIED, "yes", "no"))
    client = DashboardClient(serve().url).open_files(*write_files(tmp_path, MODEL, frame))
    return client.send_command("open_term", term=["age"]).set_field("unit", "risk")


def open_second_tab(page):
    return DashboardClient(page.url).open_page(f"?review={page.view['review']}")


def enter_prevalence(page):
    return page.send_command("use_tool", tool="recalibrate", aim="typed", expected="12").set_field(
        "reason", "Audit"
    )


def compute_mean_risk(page):
    return predict_frame(parse_document(page.download_export().content).model, FRAME)[:, 1].mean()


@pytest.mark.parametrize("inputs", CLASS_DEPENDENT_INPUTS, ids=lambda inputs: inputs["tool"])
def test_external_change_moves_input_to_drafts(page, inputs):
    page.send_command("use_tool", **inputs).set_field("reason", "Audit")
    open_second_tab(page).set_field("binding.positive", "no")
    assert "The positive class is now 'no'" in page.send_command("poll").notice
    assert "for class 'yes': “Audit”" in page.read_text("drafts")
    assert page.send_command("apply").fetch_reasons() == []


def test_apply_rejects_input_after_unpolled_class_change(page):
    enter_prevalence(page)
    open_second_tab(page).set_field("binding.positive", "no")
    assert "The positive class is now 'no'" in page.send_command("apply").notice
    assert page.send_command("apply").fetch_reasons() == []


def test_input_queued_before_class_change_moves_to_drafts(page):
    queued = page.build_commands(("use_tool", {"tool": "set_value", "value": "30"}))
    open_second_tab(page).set_field("binding.positive", "no")
    page.send_command("poll").run_commands(queued)
    assert page.view["tool"] is None
    assert "for class 'yes'" in page.read_text("drafts")


def test_draft_resumes_only_under_original_class(page):
    enter_prevalence(page).send_command("cancel").set_field("binding.positive", "no")
    assert "entered for class 'yes'" in page.send_command("restore_draft", index=0).notice
    assert page.view["fields"]["reason"] == "Audit"
    assert page.send_command("apply").fetch_reasons() == []
    page.set_field("binding.positive", "yes").send_command("restore_draft", index=0).send_command("apply")
    assert compute_mean_risk(page) == pytest.approx(0.12)


def test_detach_table_keeps_positive_class(page):
    page.set_field("binding.positive", "no").send_command("use_tool", tool="set_value", value="30").set_field(
        "reason", "Audit"
    )
    assert page.send_command("detach_table", dataset_id=page.view["dataset"]).view["is_complement"]
    assert page.send_command("apply").fetch_reasons() == ["Audit"]


def test_draft_keeps_class_after_reload(page):
    enter_prevalence(page)
    reloaded = (
        open_second_tab(page).set_field("binding.positive", "no").send_command("resume", view=page.view)
    )
    assert "entered for class 'yes'" in reloaded.send_command("restore_draft", index=0).notice


def test_input_entered_after_class_change_is_applied(page):
    open_second_tab(page).set_field("binding.positive", "no")
    enter_prevalence(page.send_command("poll")).send_command("apply")
    assert compute_mean_risk(page) == pytest.approx(0.88)


def test_class_independent_tool_stays_open(page):
    page.send_command("use_tool", tool="rescale", factor="0.25").set_field("reason", "Audit")
    open_second_tab(page).set_field("binding.positive", "no")
    assert page.send_command("poll").send_command("apply").fetch_reasons() == ["Audit"]

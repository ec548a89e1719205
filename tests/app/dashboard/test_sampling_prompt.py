"""The page prompts for an exposure or weights before it shows a metric, and its exports follow the answer."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

from ebm_engine.evaluation import ScoreCache, bind, propose_binding
from ebm_engine.formats.documents.reader import load_document
from tests.support.dashboard_client import DashboardClient, iterate_elements
from tests.support.mortality_dataset import write_files
from tests.support.weighted_samples import (
    fit_case_control_model,
    fit_claims_model,
    generate_case_control_sample,
    generate_claims,
)


def click_button(page, panel, label):
    elements = iterate_elements(page.panels[panel]["children"])
    button = next(
        element for element in elements if "data-command" in element and element["children"] == label
    )
    arguments = json.loads(button.get("data-arguments", "{}"))
    return page.send_command(button["data-command"], **arguments).render_slow_panels()


def open_review(serve, directory, model, frame):
    page = DashboardClient(serve().url).open_files(*write_files(directory, model, frame))
    return page.send_command("close_dialog").render_slow_panels().send_command("refresh")


def download_document(page, directory):
    path = directory / "export.json"
    path.write_bytes(page.download_export(to="json").content)
    return load_document(path)


def test_exposure_answer_reaches_recalibration_and_export(serve, tmp_path):
    frame = generate_claims()
    page = click_button(open_review(serve, tmp_path, fit_claims_model(), frame), "model-facts", "claims")
    assert "Which column of cases.csv holds the exposure?" in page.read_text("model-facts")
    page.send_command("open_tab", tab="validation").render_slow_panels()
    assert "holds the exposure?" in page.read_text("validation-section")
    assert "Outcomes are from" not in page.read_text("validation-section")
    page.send_command("use_tool", tool="recalibrate")
    assert "holds the exposure" in page.notice + page.read_text("tool-status")
    click_button(page, "validation-section", "years")
    assert "Outcomes are from" in page.read_text("validation-section")
    assert page.apply_shift()
    page.send_command("use_tool", tool="recalibrate").set_field("reason", "Level").send_command("apply")
    document = download_document(page, tmp_path)
    assert document.entries[-1].edits[0].table_name == "cases.csv"
    dataset = bind(document.model, frame, propose_binding(document.model, frame))
    assert ScoreCache(dataset).scored(document.model).prediction.sum() == pytest.approx(frame["claims"].sum())
    page.open_files(tmp_path / "export.json", tmp_path / "cases.csv").render_slow_panels()
    page.send_command("open_tab", tab="validation").render_slow_panels()
    assert "The exposure is 'years'." in page.read_text("validation-section")


def test_undone_declaration_is_prompted_again(serve, tmp_path):
    page = click_button(
        open_review(serve, tmp_path, fit_claims_model(), generate_claims()), "model-facts", "claims"
    )
    click_button(page, "model-facts", "years").send_command("undo")
    assert not download_document(page, tmp_path).model.needs_init_score
    click_button(page, "model-facts", "Yes, record it")
    assert download_document(page, tmp_path).model.exposure_name == "years"
    page.set_field("sampling.offset", "none")
    assert download_document(page, tmp_path).model.exposure_name == "years"
    page.set_field("sampling.exposure", "none")
    assert not download_document(page, tmp_path).model.needs_init_score


def test_case_detail_uses_exposure(serve, tmp_path):
    model = replace(fit_claims_model(), exposure_name="years", needs_init_score=True, target_name="claims")
    frame = generate_claims()
    frame.loc[1, "years"] = np.nan
    predictions = ScoreCache(bind(model, frame, propose_binding(model, frame))).scored(model).prediction
    page = open_review(serve, tmp_path, model, frame).send_command("open_case", row=0).render_slow_panels()
    assert f"{predictions[0]:.4g}" in page.read_text("case-detail")
    page.set_field(page.find_what_if_field(), "2").render_slow_panels()
    displayed = page.read_text("what-if-result").partition("After ")[2].split()[0]
    assert displayed == f"{2 * predictions[0] / frame['years'][0]:.{len(displayed.partition('.')[2])}f}"
    page.send_command("open_case", row=1).render_slow_panels()
    assert "A prediction needs a number above 0 for years." in page.read_text("case-detail")
    assert f"{predictions[1]:.4g}" not in page.read_text("case-detail")


def test_weight_answer_adds_no_edit(serve, tmp_path):
    model = replace(fit_case_control_model(), target_name="died")
    page = open_review(serve, tmp_path, model, generate_case_control_sample())
    click_button(page, "model-facts", "w")
    assert "holds the weight?" not in page.read_text("model-facts")
    assert "Rows are weighted by 'w'." in page.send_command("open_tab", tab="graphs").read_text(
        "affected-rows"
    )
    assert not download_document(page, tmp_path).entries


def test_out_of_view_fraction_is_from_dataset(serve, tmp_path):
    frame = generate_claims(row_count=100)
    frame.loc[:48, "age"] = 500
    page = open_review(serve, tmp_path, fit_claims_model(), frame).send_command("open_term", term=["age"])
    assert "49% of the cases in cases.csv" in page.read_text("graph-notes")

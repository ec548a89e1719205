"""Every tab and the report use the selected positive class."""

import html

import numpy as np
import pytest

from app.resources import EXAMPLES
from ebm_engine.evaluation.explanations.local import explain_sample
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.model.inputs import parse_rows
from tests.support.dashboard_client import DashboardClient, iterate_elements
from tests.support.mortality_dataset import build_model, generate_samples, predict_frame, write_files

MODEL = build_model(("no", "yes"), "death")
FRAME, DIED = generate_samples()
SURVIVAL = "the chance of death = 'no'"


@pytest.fixture
def page(serve, tmp_path):
    frame = FRAME.assign(death=np.where(DIED, "yes", "no"))
    return DashboardClient(serve().url).open_files(*write_files(tmp_path, MODEL, frame))


def list_props(page, panel, prop):
    return [element[prop] for element in iterate_elements(page.panels[panel]["children"]) if prop in element]


def read_expectation_label(page, feature):
    inputs = iterate_elements(page.send_command("open_term", term=[feature]).panels["term-notes"]["children"])
    dropdown = next(element for element in inputs if element.get("data-field") == f"expect.{feature}")
    return next(option["label"] for option in dropdown["data"] if option["value"] == dropdown["value"])


def test_contributions_sum_to_displayed_prediction():
    explanation = explain_sample(MODEL, parse_rows(MODEL, FRAME.head(1)), "no")
    total = explanation.intercept + sum(contribution.score for contribution in explanation.terms)
    assert (explanation.class_name, explanation.score) == ("no", pytest.approx(total))
    assert 1 / (1 + np.exp(-total)) == pytest.approx(predict_frame(MODEL, FRAME)[0, 0])


def test_every_tab_uses_positive_class(page):
    assert page.apply_shift()
    thumbnails, step_classes = {}, {}
    for label in ("yes", "no"):
        page.set_field("binding.positive", label)
        thumbnails[label] = [
            list_props(page.send_command("open_tab", tab=tab).render_slow_panels(), panel, "src")[0]
            for tab, panel in (("overview", "gallery"), ("history", "entries"))
        ]
        page.send_command("open_tab", tab="cases").render_slow_panels()
        step_classes[label] = list_props(page, "case-detail", "className")
    assert all(first != second for first, second in zip(*thumbnails.values(), strict=True))
    increases = [index for index, name in enumerate(step_classes["yes"]) if "increase" in name]
    assert increases
    assert increases == [index for index, name in enumerate(step_classes["no"]) if "decrease" in name]
    assert f"Case 1: {SURVIVAL} Original {predict_frame(MODEL, FRAME)[0, 0]:.1%}" in page.read_text(
        "case-detail"
    )
    assert SURVIVAL in page.read_text("identity")
    assert SURVIVAL in page.read_text("cases-table")
    assert f"76.9% {SURVIVAL}" in page.send_command(
        "open_tab", tab="overview"
    ).render_slow_panels().read_text("model-tiles")
    assert "Should asthma" in page.read_text("findings")
    assert "cancer" not in page.read_text("findings")
    assert SURVIVAL in page.send_command("open_tab", tab="graphs").read_text("affected-rows")
    page.send_command("use_tool", tool="recalibrate", aim="typed", expected="90")
    assert "90% for class no" in page.read_text("tool-status")
    assert ["Mean predicted", "90.0%"] in [row[::2] for row in page.panels["summary-metrics"]["data"]["body"]]


def test_notes_keep_meaning_after_class_change(page):
    page.send_command("open_term", term=["age"]).set_field("expect.age", "should rise")
    page.send_command("ask_to_dismiss", finding="protective|asthma|").set_field(
        "dialog.reason", "Known"
    ).send_command("dismiss_finding")
    page.set_field("binding.positive", "no")
    assert read_expectation_label(page, "age") == "The chance of death = 'no' should fall with it"
    assert f"✓ It was expected that {SURVIVAL} should fall with age" in page.render_slow_panels().read_text(
        "term-guarantee"
    )
    assert "Should asthma" not in page.send_command(
        "open_tab", tab="overview"
    ).render_slow_panels().read_text("findings")
    page.send_command("open_term", term=["cancer"]).set_field("expect.cancer", "should not lower risk")
    assert page.render_slow_panels().read_text("term-guarantee").startswith("✓")
    page.send_command("open_term", term=["asthma"]).set_field("expect.asthma", "should rise").set_field(
        "binding.positive", "yes"
    )
    assert read_expectation_label(page, "asthma") == "The risk of death should fall with it"
    assert read_expectation_label(page, "cancer") == "It should not lower the risk of death"


@pytest.mark.parametrize("finding", ["protective|asthma|", "contradiction|age|should fall|None"])
def test_finding_fix_is_independent_of_positive_class(page, finding):
    page.set_field("expect.age", "should fall")
    predictions = []
    for label in ("yes", "no"):
        page.set_field("binding.positive", label).send_command("open_finding", finding=finding)
        assert page.set_field("reason", "Because").send_command("apply").notice.startswith("Applied")
        assert page.render_slow_panels().read_text("term-guarantee").startswith("✓")
        predictions.append(predict_frame(parse_document(page.download_export().content).model, FRAME))
        page.send_command("undo")
    np.testing.assert_array_equal(*predictions)


def test_report_uses_positive_class(page):
    assert page.apply_shift(amount="0.693")
    page.set_field("expect.age", "should rise").set_field("binding.positive", "no")
    report = html.unescape(page.download_export(to="report").text)
    assert f"predicts {SURVIVAL}" in report
    assert "Largest change: odds of death = 'no' × 0.5" in report
    assert f"{SURVIVAL} should fall with age" in report
    assert "Should cancer" not in report
    assert "Odds ratio of death = 'no'" in report
    assert "Odds ratio of death<" not in report


def test_multiclass_report_uses_displayed_class(serve):
    page = DashboardClient(serve().url).open_files(*EXAMPLES["wine"].files.values()).set_field("class", "B")
    assert "cultivar = 'B'" in page.read_text("identity")
    report = page.http.get(page.url + page.send_command("export", to="report").effects["download"]).text
    assert "The positive class is B" in report

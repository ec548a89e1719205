"""The verdict, the checklist, finding cards and the guided review, on the pneumonia example."""

import html
import json

import pytest

from tests.support.dashboard_client import (
    PNEUMONIA_DATA_PATH,
    PNEUMONIA_MODEL_PATH,
    DashboardClient,
    iterate_elements,
)


@pytest.fixture
def client(serve):
    return DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH)


def list_elements(client, panel):
    return list(iterate_elements(client.panels[panel]["children"]))


def find_command(client, label):
    button = next(item for item in list_elements(client, "guide-bar") if item.get("children") == label)
    return button["data-command"], json.loads(button.get("data-arguments", "{}"))


def click_button(client, label):
    return client.run_commands(client.build_commands(find_command(client, label)))


def apply_fix(client):
    return click_button(client, "Fix").set_field("reason", "Not plausible").send_command("apply")


def read_overview(client, panel):
    return client.send_command("open_tab", tab="overview").render_slow_panels().read_text(panel)


def test_guide_corrects_example_and_report_repeats_verdict(client):
    read_overview(client, "findings")
    cards = [item for item in list_elements(client, "findings") if item["component"] == "Li"]
    assert len({item["src"] for item in list_elements(client, "findings") if "src" in item}) == sum(
        1 if " & " in card["data-term"] else 2 for card in cards
    )
    client.send_command("start_guide")
    corrected_terms = []
    for _ in range(5):
        corrected_terms += client.view["term"]
        assert " of 6,000 " in apply_fix(client).read_text("guide-bar")
    assert sorted(corrected_terms) == ["BUN", "age", "age", "asthma", "heart_rate"]
    while client.view["dialog"] is None:
        click_button(client, "Looks right")
    assert client.read_text("dialog-body").count("flagged") >= 5
    assert "100% of the model's importance" in client.read_text("dialog-body")
    assert "drafts" not in client.view["fields"]
    client.send_command("leave_guide")
    assert "0 open findings, 5 edits" in read_overview(client, "checklist")
    report = html.unescape(client.download_export(to="report").text)
    texts = [
        item["children"] for item in list_elements(client, "verdict") if item["component"] in ("H2", "P")
    ]
    assert len(texts) == 4
    assert all(text in report for text in texts)
    assert client.apply_shift()
    assert "100%" not in read_overview(client, "checklist")


def test_double_click_decides_one_step(client):
    command = find_command(client.send_command("start_guide", graphs_only=True), "Looks right")
    client.run_commands(client.build_commands(command, command))
    assert "14 graphs left" in client.read_text("guide-bar")
    assert "marked as reviewed" in click_button(client, "Back").read_text("guide-bar")


def test_other_term_cannot_be_accepted(client):
    command = find_command(client.send_command("start_guide", graphs_only=True), "Looks right")
    client.send_command("open_term", term=["sex"]).run_commands(client.build_commands(command))
    assert "15 graphs left" in client.read_text("guide-bar")
    assert click_button(client, "Show it").view["term"] == ["age"]


def test_undone_fix_returns_to_guide(client):
    first_term = client.send_command("start_guide").view["term"]
    apply_fix(client).send_command("undo")
    assert " of 6,000 " not in client.read_text("guide-bar")
    assert click_button(client, "Skip").view["term"] == first_term


def test_guide_survives_reload_after_other_user_fixes_finding(client):
    saved_view = client.send_command("start_guide").view
    search = f"?review={saved_view['review']}&tab=graphs&feature={saved_view['term'][0]}"
    apply_fix(DashboardClient(client.url).open_page(search).send_command("start_guide"))
    client.open_page(search).send_command("resume", view=saved_view)
    assert "no longer stands" in client.read_text("guide-bar")
    assert click_button(client, "Next").view["term"] != saved_view["term"]


def test_overview_without_table_asks_for_one(serve):
    client = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH)
    assert "How well it works is not known" in read_overview(client, "verdict")
    assert "Attach a table with outcomes" in client.read_text("checklist")
    assert "Flatten" in apply_fix(client.send_command("start_guide")).read_text("guide-bar")


def test_reversal_fix_covers_interactions_and_follows_selection(client):
    client.send_command("start_guide")
    apply_fix(client)
    click_button(client, "Fix").render_slow_panels()
    assert client.view["term"] == ["age"]
    assert client.read_text("term-guarantee").startswith("✓")
    assert "age from 90 up" in client.set_field("select.low.0", "90").read_text("tool-status")


def test_sparse_tail_finding_shows_full_range_for_its_term_only(client):
    client.send_command("start_guide")
    while client.view["term"] != ["BUN"]:
        click_button(client, "Skip")
    assert "past 134" in client.read_text("guide-bar")
    assert client.view["fields"]["span"] == "full"
    assert not client.send_command("open_term", term=["age"]).view["fields"].get("span")


def test_fix_on_curve_without_finding_opens_draw_tool(client):
    client.send_command("start_guide", graphs_only=True)
    assert click_button(client, "Fix").view["tool"] == "draw"


def test_example_messages_use_its_outcome_and_case_noun(client):
    client.open_page(client.send_command("open_example", name="pneumonia").effects["go"])
    assert "11 of the 17 who die." in read_overview(client, "verdict")
    assert "403 patients in the table" in client.read_text("findings")

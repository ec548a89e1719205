"""The user's name, unit and time zone, and the glossary."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from app.auth.preferences import TIME_ZONE_COOKIE
from tests.support.dashboard_client import PNEUMONIA_MODEL_PATH, DashboardClient


@pytest.fixture
def page(serve):
    """Return the page of a first-time user."""
    return DashboardClient(serve().url, author="", unit="").open_files(PNEUMONIA_MODEL_PATH)


def enter_name(page, name):
    return page.set_field("dialog.author", name).send_command("save_author")


def test_first_edit_and_later_commands_wait_for_the_name(page):
    assert page.view["dialog"] is None
    assert not page.apply_shift("Too low")
    page.send_command("step_term", by=1)
    assert (page.view["dialog"], page.view["term"]) == ("author", ["age"])
    assert enter_name(page, " ").notice == "Type your name."
    assert page.fetch_reasons() == []
    enter_name(page, "Reviewer A")
    assert page.view["dialog"] is None
    assert page.view["term"] != ["age"]
    assert page.apply_shift("Again")
    edits = page.download_export().json()["edits"]
    assert [(edit["reason"], edit["author"]) for edit in edits] == [
        ("Again", "Reviewer A"),
        ("Too low", "Reviewer A"),
    ]


def test_dismissed_name_question_keeps_the_edit_unapplied(page):
    page.apply_shift("Too low")
    page.send_command("dismiss_dialog")
    assert (page.view["tool"], page.view["fields"]["reason"]) == ("shift", "Too low")
    page.send_command("open_dialog", name="names").set_field("dialog.author", "Reviewer A")
    assert page.send_command("save_names").fetch_reasons() == []


def test_graphs_open_in_risk_until_another_unit_is_chosen(page):
    assert page.view["fields"]["unit"] == "outcome"
    page.set_field("unit", "ratio")
    assert page.open_files(PNEUMONIA_MODEL_PATH).view["fields"]["unit"] == "ratio"
    other_user = DashboardClient(page.url, unit="").open_page(f"?review={page.view['review']}")
    assert other_user.view["fields"]["unit"] == "outcome"


@pytest.mark.parametrize(("reported_zone", "zone"), [("Asia/Kolkata", "Asia/Kolkata"), ("Nowhere", "UTC")])
def test_times_are_in_the_reported_zone(page, reported_zone, zone):
    page.http.cookies.set(TIME_ZONE_COOKIE, reported_zone)
    page.apply_shift()
    enter_name(page, "Reviewer A")
    time = datetime.fromisoformat(page.download_export().json()["edits"][0]["time"]).astimezone(
        ZoneInfo(zone)
    )
    page.send_command("open_tab", tab="history").render_slow_panels()
    assert f"{time:%Y, %H:%M}" in " ".join(map(page.read_text, page.panels))
    report = page.download_export(to="report").text
    assert f"Reviewer A, {time:%Y-%m-%d %H:%M}" in report
    assert f"time zone {zone}" in report


def test_help_searches_the_glossary(page):
    page.send_command("open_dialog", name="help").set_field("dialog.word", "psi")
    content = str(page.panels["dialog-body"])
    assert "Population stability index" in content
    assert "Brier" not in content

"""The entries that the server lists for the command palette."""

import json

import pytest

from app.dashboard.application import FEATURE_REGISTRIES
from app.dashboard.framework.registry import Registry
from app.dashboard.pages.palette import CONTEXTUAL_DIALOGS, CONTEXTUAL_TOOLS
from tests.support.dashboard_client import DashboardClient, iterate_elements
from tests.support.mortality_dataset import build_model, generate_samples, write_files


@pytest.fixture
def page(serve, tmp_path):
    frame, died = generate_samples()
    files = write_files(tmp_path, build_model((0, 1), "death"), frame.assign(death=died.astype(int)))
    return DashboardClient(serve().url).open_files(*files)


def fetch_entries(page):
    return json.loads(page.send_command("list_palette").effects["palette"])


def test_contextual_names_are_registered():
    registry = Registry(FEATURE_REGISTRIES)
    assert registry.dialogs.keys() >= CONTEXTUAL_DIALOGS
    assert registry.tools.keys() >= CONTEXTUAL_TOOLS


def test_every_enabled_entry_runs_without_error(page):
    entries = fetch_entries(page)
    assert {entry["kind"] for entry in entries} == {"Tab", "Validation", "Tool", "Graph", "Dataset", "Open"}
    for entry in entries:
        page.run_commands(page.build_commands(*entry["commands"]))
        is_rejected = (page.view["notice"] or {}).get("kind") == "error"
        assert is_rejected == entry["is_disabled"], (entry, page.notice)
        dialog_elements = iterate_elements(page.panels.get("dialog-body", {}).get("children"))
        assert "error-message" not in [element.get("className") for element in dialog_elements], entry


def test_renamed_term_keeps_its_column_name_as_alias(page):
    page.send_command("open_term", term=["age"]).send_command(
        "use_tool", tool="label", **{"name.age": "Years"}
    )
    entry = next(entry for entry in fetch_entries(page.send_command("apply")) if entry["label"] == "Years")
    assert (entry["alias"], entry["commands"]) == ("age", [["open_term", {"term": ["age"]}]])


def test_home_page_lists_no_review_entries(serve):
    assert fetch_entries(DashboardClient(serve().url).open_page("?home")) == []

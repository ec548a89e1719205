"""Input that a command discards is stored as a draft."""

import pytest

from tests.support.dashboard_client import PNEUMONIA_MODEL_PATH, DashboardClient, iterate_elements


@pytest.fixture
def page(serve):
    page = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH)
    page.send_command("open_term", term=["age"]).set_field("select.low.0", "100")
    return (
        page.send_command("use_tool", tool="shift")
        .set_field("tool.value", "0.5")
        .set_field("reason", "Typed with care")
    )


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("cancel", {}),
        ("open_term", {"term": ["asthma"]}),
        ("use_tool", {"tool": "flatten"}),
        ("clear_selection", {}),
        ("field", {"name": "unit", "value": "ratio"}),
    ],
)
def test_restore_draft_recovers_discarded_input(page, command, arguments):
    expected_summary = page.read_text("tool-status")
    page.send_command(command, **arguments)
    assert "Shift on age: “Typed with care”" in page.read_text("drafts")
    page.send_command("restore_draft", index=0)
    assert page.read_text("tool-status") == expected_summary
    assert page.send_command("apply").fetch_reasons() == ["Typed with care"]


def test_discard_draft_removes_stored_draft(page):
    assert page.send_command("cancel").send_command("discard_draft", index=0).read_text("drafts") == ""


def test_apply_stores_no_draft(page):
    assert page.send_command("apply").read_text("drafts") == ""


def test_reload_after_foreign_edit_keeps_input_as_draft(page):
    address, earlier_view = f"?review={page.view['review']}", page.set_field("comment.age", "Unsent").view
    assert DashboardClient(page.url).open_page(address).apply_shift(term="asthma")
    page.open_page(address + "&tab=graphs&feature=age").send_command("resume", view=earlier_view)
    assert page.view["tool"] is None
    assert page.view["fields"]["comment.age"] == "Unsent"
    assert page.send_command("restore_draft", index=0).send_command("apply").fetch_reasons() == [
        "Because",
        "Typed with care",
    ]


def test_cancel_button_keeps_dialog_text(page):
    dialog_name = "sign"
    page.send_command("open_dialog", name=dialog_name).set_field("dialog.statement", "Fit for a pilot")
    elements = iterate_elements(page.panels["dialog-body"]["children"])
    cancel_button = next(element for element in elements if element.get("children") == "Cancel")
    page.send_command(cancel_button["data-command"]).send_command("open_dialog", name=dialog_name)
    assert page.view["fields"]["dialog.statement"] == "Fit for a pilot"

"""Key presses reach the intended input, and discarded input can be restored."""

import json

import pytest
from selenium.webdriver import Keys


@pytest.fixture
def editor(driver):
    driver.open_example("Pneumonia")
    driver.open_term("age")
    return driver


def press_undo(driver, count=1):
    for _ in range(count):
        driver.press_keys("z", modifiers=[Keys.CONTROL])


def fetch_reasons(driver):
    return [entry["reason"] for entry in json.loads(driver.download_export().read_text()).get("edits", [])]


def test_tool_focuses_first_input(editor):
    editor.open_tool("Set")
    editor.press_keys("0.25")
    assert editor.read_field("tool.value") == "0.25"
    assert editor.run_script("return document.documentElement.dataset.tab") == "graphs"
    editor.open_tool("Flatten")
    editor.press_keys("dated evidence 2")
    assert editor.read_field("reason") == "dated evidence 2"
    editor.click_button("Zero")
    editor.press_keys("d")
    assert editor.read_field("reason") == "dated evidence 2d"
    assert editor.find_visible_elements("#term-list .reviewed") == []


def test_number_typed_after_drag_replaces_tool_value(editor):
    editor.open_tool("Rescale")
    editor.drag_x_range(40, 60)
    editor.press_keys("0.25")
    assert (editor.read_field("tool.factor"), editor.read_field("reason")) == ("0.25", "")


def test_keys_typed_before_tool_opens_reach_its_inputs(editor):
    editor.press_keys("v0.25", Keys.ENTER, "judged 1 too low", Keys.ENTER)
    editor.wait_until(lambda: editor.read_text("#notice").startswith("Applied"))
    assert "0.25" in editor.read_text("#notice")
    assert fetch_reasons(editor) == ["judged 1 too low"]


def test_undo_key_stays_within_focused_input(editor):
    editor.open_tool("Rescale")
    editor.apply_edit("First")
    editor.select_range("60", "90")
    editor.open_tool("Flatten")
    editor.press_keys("typo")
    press_undo(editor, 8)
    assert editor.read_field("reason") == ""
    assert (editor.read_field("select.low.0"), editor.read_field("select.high.0")) == ("60", "90")
    editor.click_button("Zero")
    press_undo(editor)
    assert (editor.read_field("select.low.0"), editor.read_field("select.high.0")) == ("60", "90")
    assert fetch_reasons(editor) == ["First"]


def test_undo_key_after_dropdown_keeps_bounds(driver):
    driver.open_example("Wine")
    driver.click_button("Graphs")
    driver.select_range("1", "2")
    driver.select_option("class", "Class B")
    press_undo(driver, 3)
    assert (driver.read_field("select.low.0"), driver.read_field("select.high.0")) == ("1", "2")


def test_preview_is_recoverable_after_navigation(editor):
    editor.select_range("100")
    editor.open_tool("Flatten")
    editor.press_keys("Too few patients")
    editor.click_element("#term-title h2")
    editor.press_keys(Keys.DOWN)
    assert editor.read_field("reason") == "Too few patients"
    editor.open_term("asthma")
    editor.click_button("Resume")
    assert (editor.read_field("select.low.0"), editor.read_field("reason")) == ("100", "Too few patients")
    editor.press_keys(Keys.ESCAPE, Keys.ESCAPE)
    editor.click_button("Resume")
    editor.press_keys(Keys.ENTER)
    assert editor.read_text("#notice").startswith("Applied: Flatten age")
    assert editor.find_visible_elements("#drafts button") == []


def test_dismissed_dialog_keeps_its_text(editor):
    editor.click_button("History")
    editor.click_button("Sign off")
    editor.press_keys("Checked by 2 of us", Keys.ESCAPE)
    editor.click_button("Sign off")
    assert editor.read_field("dialog.statement") == "Checked by 2 of us"


def test_review_deletion_in_other_window_shows_single_notice(editor):
    review_window = editor.web_driver.current_window_handle
    editor.web_driver.switch_to.new_window()
    editor.open_url(editor.home_url + "&home" if "?" in editor.home_url else editor.home_url + "?home")
    editor.click_element(".icon-trash")
    editor.click_button("Delete")
    editor.web_driver.close()
    editor.web_driver.switch_to.window(review_window)
    editor.wait_for_element(".drop-zone")
    editor.wait_until_idle()
    assert len(editor.read_texts(".notice, .error-message")) == 1
    assert "deleted" in editor.read_text("#notice")

"""Control points follow the mouse, and an unfinished curve survives every change of the view."""

import numpy as np
import pytest
from selenium.webdriver import ActionChains

from tests.support.browser_assertions import find_trace


def read_points(driver):
    inputs = driver.find_visible_elements(".control-points input")
    return np.array([float(element.get_attribute("value")) for element in inputs]).reshape(-1, 2)


def click_graph(driver, x, y):
    driver.drag_pointer(*[driver.convert_to_pixels(x, y)] * 2)


def select_last_class(driver):
    driver.click_element('input[data-field="class"]')
    driver.find_visible_elements('[role="option"]')[-1].click()
    driver.wait_until_idle()


def test_curve_is_drawn_with_mouse_and_kept_until_applied(driver):
    driver.open_example("Wine")
    driver.open_term("proline")
    driver.click_button("Risk")
    driver.open_tool("Draw")
    low, high = driver.read_figure()["layout"]["yaxis"]["range"]
    lower, middle, upper = low + (high - low) * np.array([0.3, 0.5, 0.7])
    for x, y in ((1100, upper), (500, lower), (650, lower), (800, lower)):
        click_graph(driver, x, y)
    driver.drag_pointer(*(driver.convert_to_pixels(800, y) for y in (lower, middle)))
    actions = ActionChains(driver.web_driver, duration=0)
    actions.w3c_actions.pointer_action.move_to_location(*driver.convert_to_pixels(650, lower)).context_click()
    actions.perform()
    driver.wait_until_idle()
    points = read_points(driver)
    assert points[:, 0].tolist() == [500, 800, 1100]
    assert points[:, 1] == pytest.approx([lower, middle, upper], abs=(high - low) * 0.02)

    driver.fill_field("reason", "Agreed shape")
    for leave_editor in (
        lambda: driver.open_term("hue"),
        lambda: driver.open_tool("Flatten"),
        lambda: select_last_class(driver),
    ):
        leave_editor()
        assert "Draw on proline" in driver.read_text("#drafts")
        driver.click_button("Resume")
    driver.click_button("History")
    driver.click_button("Graphs")
    driver.reload_page()
    np.testing.assert_array_equal(read_points(driver), points)
    assert driver.read_field("reason") == "Agreed shape"

    driver.apply_edit("")
    current = find_trace(driver.read_figure(), "Current")
    indices = np.searchsorted(current["x"], points[:, 0], side="right") - 1
    np.testing.assert_allclose(np.array(current["y"])[indices[:2]], points[:2, 1])

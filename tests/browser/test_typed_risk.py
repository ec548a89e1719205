"""With three classes, a typed or dragged risk is the risk that the graph then displays."""

import numpy as np
import pytest

from tests.support.browser_assertions import find_trace


def test_multiclass_graph_displays_entered_risk(driver):
    driver.open_example("Wine")
    driver.open_term("proline")
    driver.click_button("Risk")
    driver.select_range(600, 1000)
    driver.open_tool("Set")
    driver.fill_field("tool.value", 40)
    driver.apply_edit()
    assert "Set proline to 40% (risk of" in driver.read_text("#notice")
    current = find_trace(driver.read_figure(), "Current")
    is_selected = (np.array(current["x"]) >= 600) & (np.array(current["x"]) < 1000)
    np.testing.assert_allclose(np.array(current["y"])[is_selected], 40)
    driver.drag_pointer(driver.convert_to_pixels(800, 40), driver.convert_to_pixels(800, 30))
    amount = float(driver.read_field("tool.value"))
    assert amount == pytest.approx(-10, abs=0.5)
    np.testing.assert_allclose(
        np.array(find_trace(driver.read_figure(), "Preview")["y"])[is_selected], 40 + amount
    )

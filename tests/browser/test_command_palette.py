"""A correction made with the keyboard alone: the command palette, direct keys and Tab stops."""

from selenium.webdriver import Keys


def describe_focus(driver):
    """Return the focused element's field name, or else its label."""
    return driver.run_script(
        """const element = document.activeElement;
        return element === document.body ? null : element.dataset.field ?? element.ariaLabel ?? element.innerText"""
    )


def wait_for_focus(driver, expected):
    driver.wait_until(lambda: describe_focus(driver) == expected, f"the focus on {expected}")


def press_control(driver, key):
    driver.press_keys(key, modifiers=[Keys.CONTROL])


def test_keyboard_alone_reaches_terms_tools_and_fields(driver):
    driver.wait_for_navigation(
        lambda: (press_control(driver, "k"), driver.press_keys("pneumonia", Keys.ENTER))
    )
    assert driver.find_visible_elements("#palette") == []

    # One burst, so that each Enter arrives before the palette's entries do.
    driver.press_keys(
        ".bun", Keys.ENTER, ".age", Keys.ENTER, "b100", Keys.ENTER, ".flat", Keys.ENTER, "Too few"
    )
    driver.wait_until(lambda: driver.read_field("reason") == "Too few")
    press_control(driver, "b")
    driver.press_keys("95")
    press_control(driver, "e")
    wait_for_focus(driver, "reason")
    driver.press_keys(Keys.ENTER)
    assert driver.read_text("#notice").startswith("Applied: Flatten age")
    assert "95" in driver.read_text("#notice")
    wait_for_focus(driver, "age")

    driver.press_keys(Keys.DOWN)
    driver.wait_until(lambda: describe_focus(driver) == driver.read_text("#term-title h2") != "age")
    assert driver.run_script("return document.activeElement.matches(':focus-visible')")

    driver.press_keys(".all reviews", Keys.ESCAPE, "2")
    driver.run_script(
        """window.focusedElements = new Set();
        document.addEventListener("focusin", ({target}) => focusedElements.add(target))"""
    )
    driver.press_keys(Keys.TAB * 60)
    for group in ("#toolbar", ".tabs", "#term-list"):
        count_stops = "return [...focusedElements].filter((element) => element.closest(arguments[0])).length"
        assert driver.run_script(count_stops, group) == 1, group

    press_control(driver, "e")
    driver.press_keys(Keys.RIGHT)
    assert describe_focus(driver) == "Monotonize"

    driver.press_keys(".drift", Keys.ENTER)
    driver.wait_for_element("#validation-sections label[data-active]", "Drift")
    driver.press_keys("3.search", Keys.DOWN, Keys.UP, Keys.ENTER)
    wait_for_focus(driver, "case_search")

    press_control(driver, "k")
    driver.press_keys("export", Keys.ENTER)
    driver.wait_for_element(".mantine-Modal-title", "Export")
    press_control(driver, "k")
    driver.press_keys("no such entry", Keys.ENTER)
    assert driver.read_text("#palette").strip().startswith("Nothing matches")
    driver.press_keys(Keys.ESCAPE)
    assert driver.read_text(".mantine-Modal-title") == "Export"
    driver.press_keys(Keys.ESCAPE)
    driver.wait_until(lambda: not driver.read_text(".mantine-Modal-title") and describe_focus(driver))

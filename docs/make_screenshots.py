"""Take the walk-through's steps in a browser, and save its pictures: python -m docs.make_screenshots"""

from pathlib import Path

from selenium.webdriver import Keys

from benchmarks.page import start_dashboard

IMAGES = Path(__file__).parent / "images"
#: The feature of each of the guided review's first findings, and the reason for its fix.
CORRECTIONS = [
    ("heart_rate", "Zero was typed where no rate was measured."),
    ("age", "Very old age does not protect."),
    ("asthma", "These patients went straight to intensive care."),
    ("BUN", "The fall comes from treatment."),
    ("age", "Risk does not jump at retirement."),
]


def perform_walkthrough(driver, url):
    """Perform the walk-through, and yield a screenshot's name whenever the page shows it."""
    driver.open_url(url)
    yield "home"
    driver.open_example("Pneumonia")
    yield "overview"
    driver.click_button("Start the guided review")
    for index, (feature, reason) in enumerate(CORRECTIONS):
        assert feature in driver.read_text("#term-title")
        driver.click_element("[data-command=guide_fix]")
        if index == 0:
            yield "editor"
        driver.apply_edit(reason)
    driver.click_element("[data-command=leave_guide]")
    driver.open_term("age")
    driver.select_option("expect.age", "The risk of death should rise")
    assert driver.read_text("#term-guarantee").startswith("✗")
    driver.press_keys(Keys.ESCAPE)
    driver.open_tool("Monotonize")
    driver.apply_edit("Age does not protect.")
    assert driver.read_text("#term-guarantee").startswith("✓")
    # Move the pointer off the toolbar, whose hint covers the message.
    driver.click_element("#term-title h2")
    yield "monotone"
    driver.click_element('#impact [data-arguments*="crossed_up"]')
    yield "cases"
    driver.click_button("Validation")
    driver.wait_for_element("#validation-section .main-svg")
    assert "On 6,000 patients" in driver.read_text("#validation-section")
    yield "validation"
    driver.click_button("History")
    driver.click_button("Sign off")
    driver.click_button("Sign")
    driver.reload_page()
    yield "history"


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with start_dashboard() as (user, url):
        for name in perform_walkthrough(user, url):
            user.save_screenshot(IMAGES / f"{name}.png")

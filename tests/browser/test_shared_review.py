"""A browser and a second client, both with the default name, edit one review."""

from urllib.parse import urlsplit

from selenium.webdriver import Keys

from tests.support.dashboard_client import DashboardClient


def test_shared_review_reports_changes_of_other_user(driver):
    driver.open_example("Pneumonia")
    for term in ("asthma", "BUN"):
        driver.open_term(term)
        driver.open_tool("Flatten")
        driver.apply_edit(term)
    other_client = DashboardClient(driver.home_url).open_page(
        f"?{urlsplit(driver.web_driver.current_url).query}"
    )
    assert other_client.apply_shift("Theirs")
    driver.wait_for_element(".notice", "Updated with a change")
    driver.press_keys("z", modifiers=[Keys.CONTROL])
    assert driver.read_text("#notice").startswith("Undone: Flatten BUN")
    assert other_client.send_command("poll").fetch_reasons() == [
        "asthma",
        "BUN",
        "Theirs",
        "Undone by its author.",
    ]

    other_client.send_command("revert", entry=1).set_field("reason", "Asthma matters").send_command("apply")
    driver.wait_for_element("#undo-redo .badge", "1 edit reverted")
    driver.click_button("History")
    driver.reload_page()
    assert "Asthma matters" in driver.read_text("#dialog-body")
    driver.click_button("Mark as read")
    assert not driver.find_visible_elements("#undo-redo .badge")

"""Keyboard use of the Cases tab's grid."""

from selenium.webdriver import Keys


def test_arrows_move_within_grid_and_tab_leaves_it(driver):
    driver.open_example("Pneumonia")
    driver.click_button("Cases")
    driver.click_element('.ag-row[row-id="2"] .ag-cell')
    driver.press_keys(Keys.ARROW_DOWN, Keys.ENTER)
    driver.wait_for_element("#case-detail h2", "Case 4")
    driver.wait_for_element('.ag-row-selected[row-id="3"]')
    driver.press_keys(Keys.TAB)
    assert driver.run_script("return document.activeElement.getAttribute('aria-label')") == "Previous page"

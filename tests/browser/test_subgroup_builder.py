"""The subgroup builder and the fairness table's column picker, with real input."""

from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH


def test_builder_and_column_picker_change_fairness_table(driver):
    driver.upload_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH)
    driver.click_button("Validation")
    driver.click_element("label", "Subgroups")
    driver.click_button("Subgroup…")
    driver.select_option("dialog.condition.column", "age")
    driver.fill_field("dialog.value.first", 80)
    driver.click_button("Done")
    driver.wait_for_element("#subgroup-bar", "Subgroup: age > 80")
    driver.select_option("fairness.column", "asthma")
    driver.wait_for_element(".fairness th", "asthma")
    driver.click_button("Show all cases")
    driver.wait_for_element(".fairness td", "5,270")

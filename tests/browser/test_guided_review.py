"""End-to-end workflows: training, findings, refit, sign-off and replay."""

import json

import pandas as pd
from selenium.webdriver import Keys

import ebm_engine
from ebm_engine.editing.monotone import check_monotone
from ebm_engine.model.hashing import hash_model
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH


def click_finding_action(driver, term, kind, action):
    driver.open_term(term)
    driver.click_element(f'#term-findings [data-kind="{kind}"] button', action)


def test_guided_review_turns_csv_into_signed_report(driver, tmp_path):
    frame = pd.read_csv(PNEUMONIA_DATA_PATH)
    frame.insert(0, "Patient ID", [f"P{number:05}" for number in frame.index])
    frame.insert(
        1, "Admitted", pd.date_range("2020-01-01", periods=len(frame), freq="4h").strftime("%d.%m.%Y")
    )
    frame.to_csv(tmp_path / "ward.csv", sep=";", decimal=",", index=False)
    driver.upload_files(tmp_path / "ward.csv", button_selector=".train")
    assert "record identifiers" in driver.read_text("#training-columns")
    driver.click_button("By time")
    driver.fill_field("train.pairs", "3")
    driver.wait_until(lambda: "4,800 rows are for training" in driver.read_text("#training-plan"))
    driver.wait_for_navigation(driver.wait_for_element("[data-command=train]").click)
    assert driver.read_text("#table-chip") == "1,200 cases"

    click_finding_action(driver, "asthma", "protective", "Show")
    driver.apply_edit("They went straight to intensive care")
    click_finding_action(driver, "heart_rate", "spike", "Show")
    driver.apply_edit("Zero stands for not measured")
    driver.open_term("age")
    driver.select_option("expect.age", "The risk of death should rise")
    assert driver.read_text("#term-guarantee").startswith("✗")
    click_finding_action(driver, "age", "contradiction", "Show")
    driver.apply_edit("Age does not protect")
    assert driver.read_text("#term-guarantee").startswith("✓")
    click_finding_action(driver, "age", "jump", "Dismiss")
    driver.fill_field("dialog.reason", "Retirement changes who is admitted")
    driver.press_keys(Keys.ENTER)
    driver.fill_field("comment.age", "Agreed with geriatrics")
    driver.click_button("Add")
    driver.click_button("Reviewed")

    driver.click_button("Validation")
    driver.click_button("Refit")
    driver.click_button("Start")
    driver.wait_for_element("#tool-status .summary")
    assert "Did the edits come back?" in driver.read_text("#tool-options")
    driver.apply_edit("Let the rest adjust")
    metrics_text = driver.read_text("#metrics")
    assert "(training rows): Apparent performance" in metrics_text
    assert metrics_text.count("Apparent performance") == 1
    driver.click_button("Challengers")
    driver.click_button("Compare")
    driver.wait_for_element("#validation-job-section table")
    assert len(driver.read_table("#validation-job-section")) == 7

    driver.click_button("History")
    driver.click_button("Sign off")
    driver.fill_field("dialog.statement", "Fit for a pilot")
    driver.click_button("Sign")
    assert driver.read_text("#signed") == "Signed off"
    model, report = (
        ebm_engine.load(driver.download_export()).to_model(),
        driver.download_export("report").read_text(),
    )
    assert check_monotone(model, "age", "up").holds
    entered_texts = [
        "Fit for a pilot",
        "Zero stands for",
        "Retirement changes",
        "Agreed with geriatrics",
        "Let the rest",
    ]
    assert all(text in report for text in [hash_model(model), *entered_texts])
    assert "P00" not in report
    assert "<script" not in report

    driver.open_term("age")
    driver.open_tool("Rescale")
    driver.fill_field("tool.factor", "-1")
    driver.apply_edit()
    assert driver.read_text("#signed") == "Sign-off void"
    assert driver.read_text("#term-guarantee").startswith("✗")


def test_refit_on_attached_table_labels_metrics(driver):
    driver.open_example("Diabetes")
    driver.click_button("Validation")
    driver.click_button("Refit")
    driver.click_button("Suggest pairs")
    driver.click_element("[data-command=choose_pair]")
    driver.click_button("Start")
    driver.wait_for_element("#tool-status .summary")
    driver.wait_until_idle()
    assert "Apparent performance" in driver.read_text("#metrics")
    driver.apply_edit()
    assert "Apparent performance" in driver.read_text("#metrics")
    assert "4 pairs" in (driver.click_button("Overview") or driver.read_text("#model-tiles"))


def test_replay_applies_edits_to_other_model(driver):
    driver.open_example("Pneumonia")
    driver.open_term("age")
    driver.select_range(low=100)
    driver.open_tool("Flatten")
    driver.click_button("Zero")
    driver.apply_edit("Few patients")
    driver.click_button("History")
    driver.click_button("Compare")
    driver.wait_for_element('[role="dialog"] [data-upload]').click()
    driver.choose_files(PNEUMONIA_MODEL_PATH)
    driver.wait_for_element(".comparison")
    assert driver.read_texts(".comparison .term") == ["age"]
    driver.click_button("Replay my edits")
    driver.wait_for_navigation(driver.wait_for_element("[data-command=open_replayed]").click)
    assert driver.read_text("#identity h1") == "pneumonia, replayed"
    assert [entry["reason"] for entry in json.loads(driver.download_export().read_text())["edits"]] == [
        "Few patients"
    ]


def test_column_mapping_updates_mismatch_report(driver, tmp_path):
    frame = (
        pd.read_csv(PNEUMONIA_DATA_PATH).head(200).rename(columns={"age": "Alter"}).astype({"BUN": object})
    )
    frame.loc[3, "BUN"] = "<5"
    frame.to_excel(tmp_path / "cases.xlsx", index=False)
    driver.upload_files(PNEUMONIA_MODEL_PATH)
    driver.attach_table(tmp_path / "cases.xlsx")
    assert driver.read_field("binding.target") == "death"
    assert len(driver.find_visible_elements(".report .severe")) == 2
    assert "<5" in driver.read_text(".report")
    driver.select_option("binding.column.age", "Alter")
    unreadable_number, interpretml_difference = driver.read_texts(".report .severe")
    assert "<5" in unreadable_number
    assert "Alter" in interpretml_difference


def test_gam_changer_document_opens_completely(driver, shared):
    driver.upload_files(shared / "models/gamchanger/pneumonia-edited.gamchanger")
    assert "GAM Changer" in driver.read_text("#model-facts")
    assert driver.read_text("#table-chip").endswith("cases")
    driver.click_button("History")
    assert driver.find_visible_elements(".entry")

"""Upload a model, correct it with the mouse, and export a file that predicts what the page showed."""

import json

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import Keys
from sklearn import metrics

from app.resources import EXAMPLES
from tests.support import factories
from tests.support.browser_assertions import assert_graph_matches_export, find_trace, load_interpretml_model
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH


def list_visible_terms(driver):
    script = "return arguments[0].map((each) => JSON.parse(each.dataset.arguments).term)"
    return [
        tuple(term)
        for term in driver.run_script(script, driver.find_visible_elements("#term-list .term:not(.removed)"))
    ]


def select_central_range(driver):
    low, high = driver.read_figure()["layout"]["xaxis"]["range"]
    driver.drag_x_range(low + 0.3 * (high - low), low + 0.6 * (high - low))
    assert float(driver.read_field("select.low.0")) < float(driver.read_field("select.high.0"))


@pytest.mark.parametrize("source", ["example", "support2"])
def test_export_contains_every_edit_type(driver, request, source):
    if source == "example":
        model, frame = PNEUMONIA_MODEL_PATH, pd.read_csv(PNEUMONIA_DATA_PATH)
    else:
        shared = request.getfixturevalue("shared")
        model, frame = shared / "models/support2.json", pd.read_csv(shared / "data/support2.csv.gz")
    driver.upload_files(model)
    driver.click_button("Graphs")
    terms = list_visible_terms(driver)
    pairs = [term for term in terms if len(term) == 2]
    main_effects = [term[0] for term in terms if len(term) == 1]
    continuous_features = [
        name for name in main_effects if frame[name].dtype == float and frame[name].nunique() > 30
    ]
    categorical_feature = next(
        name for name in main_effects if frame[name].dtype == "str" and frame[name].nunique() > 2
    )
    edits = [("Flatten", level) for level in ("Mean", "Left edge", "Right edge", "Zero")]
    edits += [("Monotonize", "Down"), ("Rescale", None)]
    for (tool, option), name in zip(edits, continuous_features, strict=False):
        driver.open_term(name)
        select_central_range(driver)
        driver.open_tool(tool)
        if option:
            driver.click_button(option)
        if "Widen the selection" in driver.read_text("#tool-status"):
            driver.click_button("Include the steps at the selection's edges")
        if "change nothing" in driver.read_text("#tool-status"):
            driver.click_button("Up")
        previewed = find_trace(driver.read_figure(), "Preview")["y"]
        driver.apply_edit()
        assert (
            find_trace(driver.read_figure(), "Current")["y"]
            == previewed
            != find_trace(driver.read_figure(), "Original")["y"]
        )
    driver.open_term(continuous_features[0])
    driver.click_button("Clear")
    driver.open_tool("Monotonize")
    driver.apply_edit()
    driver.open_term(categorical_feature)
    driver.drag_x_range(-0.3, 1.3)
    driver.open_tool("Flatten")
    driver.apply_edit()
    for pair, tool in zip(pairs, ("Rescale", "Remove"), strict=False):
        driver.open_term(*pair)
        driver.open_tool(tool)
        driver.apply_edit()
    removed_feature = next(name for name in reversed(pairs[2]) if name not in pairs[0])
    driver.open_term(removed_feature)
    driver.open_tool("Remove")
    driver.click_button("The feature")
    driver.apply_edit()

    exported = driver.download_export()
    interpretml_model, remaining = load_interpretml_model(exported), list_visible_terms(driver)
    assert sorted(interpretml_model.term_names_) == sorted(map(" & ".join, remaining))
    assert pairs[1] not in remaining
    assert not [term for term in remaining if removed_feature in term]
    assert interpretml_model.explain_global().data(0)
    for term in {*((name,) for name in continuous_features[:6]), (categorical_feature,), pairs[0]} & set(
        remaining
    ):
        assert_graph_matches_export(driver, interpretml_model, term, frame)

    driver.open_url(driver.home_url)
    driver.upload_files(exported)
    assert "11 edits" in driver.read_text("#checklist")
    driver.press_keys("z", modifiers=[Keys.CONTROL])
    assert "choose Revert under History" in driver.read_text("#notice")


def test_metrics_after_pneumonia_edits_match_sklearn(driver):
    driver.open_example("Pneumonia")
    driver.open_term("asthma")
    driver.open_tool("Flatten")
    assert "6,000\nof 6,000 affected" in driver.read_text("#impact")
    driver.apply_edit("They went straight to intensive care")
    driver.open_term("age")
    driver.drag_x_range(60, 75)
    driver.open_tool("Interpolate")
    driver.apply_edit()
    driver.select_range(low=90)
    driver.open_tool("Monotonize")
    driver.click_button("Up")
    driver.apply_edit()
    assert driver.read_text("#term-guarantee").startswith("✓")
    driver.open_term("heart_rate")
    driver.drag_pointer(driver.convert_to_pixels(2), driver.convert_to_pixels(2))
    driver.open_tool("Set")
    driver.fill_field("tool.value", "0,1")
    driver.apply_edit()
    driver.open_term("BUN")
    driver.select_range(low=50)
    driver.open_tool("Monotonize")
    driver.click_button("Up")
    driver.apply_edit()
    driver.open_term("age", "systolic_bp")
    driver.drag_pointer(driver.convert_to_pixels(60, 100), driver.convert_to_pixels(90, 140))
    driver.open_tool("Flatten")
    driver.apply_edit()
    driver.open_term("albumin")
    missing = driver.convert_to_pixels(
        find_trace(driver.read_figure(), "Current, missing and unseen")["x"][0]
    )
    driver.drag_pointer(missing, missing)
    driver.open_tool("Shift")
    driver.fill_field("tool.value", "0.4")
    driver.apply_edit()
    summary_metrics = driver.read_table("#impact")

    frame, interpretml_model = (
        pd.read_csv(PNEUMONIA_DATA_PATH),
        load_interpretml_model(driver.download_export()),
    )
    risks, died = interpretml_model.predict_proba(frame.drop(columns="death"))[:, 1], frame["death"] == "yes"
    driver.click_button("Validation")
    driver.click_element("#metrics .mantine-SegmentedControl-label", "All")
    # The first line of a cell is the metric's label or value.
    displayed_metrics = {
        label.partition("\n")[0]: [cell.partition("\n")[0] for cell in cells]
        for label, cells in driver.read_table("#metrics").items()
    }
    for label, metric in {
        "AUC": metrics.roc_auc_score,
        "Average precision": metrics.average_precision_score,
        "Log loss": metrics.log_loss,
        "Brier score": metrics.brier_score_loss,
    }.items():
        assert displayed_metrics[label][1] == f"{metric(died, risks):.3f}"
        assert displayed_metrics[label][2] != "0"
        if label in summary_metrics:
            assert summary_metrics[label][1] == f"{metric(died, risks):.4f}" != summary_metrics[label][0]
    # The proposed threshold is the rounded prevalence.
    is_flagged = risks >= round(died.mean(), 2)
    assert displayed_metrics["Sensitivity"][1] == f"{metrics.recall_score(died, is_flagged):.1%}"
    assert displayed_metrics["PPV"][1] == f"{metrics.precision_score(died, is_flagged):.1%}"
    assert summary_metrics["Mean predicted"] == displayed_metrics["Mean predicted"][:2]
    driver.click_button("Cases")
    driver.wait_for_element('.ag-row [col-id="current"]')
    assert driver.read_texts('.ag-row [col-id="current"]')[:10] == [f"{risk:.1%}" for risk in risks[:10]]
    for term in [("age",), ("albumin",), ("heart_rate",), ("asthma",), ("age", "systolic_bp")]:
        assert_graph_matches_export(driver, interpretml_model, term, frame)


def test_drag_shifts_selection_by_pointer_distance(driver):
    driver.open_example("Pneumonia")
    driver.open_term("age")
    driver.drag_x_range(30, 50)
    start, end = driver.convert_to_pixels(40, -0.6), driver.convert_to_pixels(40, -0.1)
    driver.drag_pointer(
        start,
        end,
        before_release=lambda: driver.wait_until(lambda: driver.find_visible_elements(".drag-preview path")),
    )
    assert float(driver.read_field("tool.value")) == pytest.approx(0.5, abs=0.02)
    figure = driver.read_figure()
    score_changes = np.subtract(find_trace(figure, "Preview")["y"], find_trace(figure, "Current")["y"])
    assert set(score_changes.round(9)) == {0, float(driver.read_field("tool.value"))}


def test_multiclass_edit_changes_only_selected_class(driver):
    driver.open_example("Wine")
    driver.click_button("Graphs")
    driver.select_option("class", "Class B")
    name = list_visible_terms(driver)[0]
    driver.open_tool("Rescale")
    driver.apply_edit()
    interpretml_model, frame = (
        load_interpretml_model(driver.download_export()),
        pd.read_csv(EXAMPLES["wine"].files["wine.csv.gz"]),
    )
    assert_graph_matches_export(driver, interpretml_model, name, frame, output_index=1)
    means = interpretml_model.predict_proba(frame[interpretml_model.feature_names_in_]).mean(axis=0)
    assert driver.read_table("#impact")["Mean predicted"][1] == f"{means[1]:.1%}"
    driver.select_option("class", "Class C")
    assert driver.read_table("#impact")["Mean predicted"][1] == f"{means[2]:.1%}"
    assert_graph_matches_export(driver, interpretml_model, name, frame, output_index=2)
    assert "Original" not in [plotted_trace.get("name") for plotted_trace in driver.read_figure()["data"]]


def test_three_way_term_edit_changes_only_selected_slice(driver, tmp_path):
    before, rows = factories.fit_reference_model("triples"), factories.generate_cohort()[0]
    (tmp_path / "model.json").write_text(json.dumps(before.to_jsonable()))
    driver.upload_files(tmp_path / "model.json")
    driver.click_button("Graphs")
    triple = next(term for term in list_visible_terms(driver) if len(term) == 3)
    driver.open_term(*triple)
    driver.select_option(f"slice.{triple[2]}", "missing")
    driver.open_tool("Shift")
    driver.fill_field("tool.value", "1")
    driver.apply_edit()
    score_changes = factories.compute_interpretml_scores(
        load_interpretml_model(driver.download_export()), rows
    ) - factories.compute_interpretml_scores(before, rows)
    np.testing.assert_allclose(score_changes[:, 0], rows[triple[2]].isna(), atol=1e-9)


def test_edit_workflow_needs_only_keyboard(driver):
    def press_tab_until(condition):
        for _ in range(80):
            if driver.run_script(f"const at = document.activeElement; return Boolean({condition})"):
                return
            driver.web_driver.switch_to.active_element.send_keys(Keys.TAB)
        pytest.fail(f"Tab never reached {condition}")

    press_tab_until("at.matches('.example')")
    driver.wait_for_navigation(lambda: driver.web_driver.switch_to.active_element.send_keys(Keys.ENTER))
    driver.press_keys("2", "j", "k")
    press_tab_until("at.dataset.field === 'select.low.0'")
    driver.press_keys("100", Keys.ENTER)
    driver.press_keys("f")
    driver.press_keys(Keys.ENTER)
    driver.wait_until(lambda: driver.run_script("return document.activeElement.dataset.field === 'reason'"))
    driver.press_keys("Too few patients", Keys.ENTER)
    driver.press_keys("e")
    press_tab_until("at.dataset.command === 'export'")
    [entry] = json.loads(driver.download_file(lambda: driver.press_keys(Keys.ENTER)).read_text())["edits"]
    assert (entry["summary"], entry["reason"]) == (
        "Flatten age to its mean (age from 100 up)",
        "Too few patients",
    )


def test_graph_downloads_in_every_format(driver):
    driver.open_example("Diabetes")
    driver.open_term("bmi")
    files = {
        label: driver.download_file(lambda label=label: driver.click_button(label))
        for label in ("CSV", "SVG", "PNG")
    }
    assert [path.name for path in files.values()] == ["bmi.csv", "bmi.svg", "bmi.png"]
    assert files["PNG"].read_bytes().startswith(b"\x89PNG")
    assert "<path" in files["SVG"].read_text()
    driver.click_button("Full range")
    scores = pd.read_csv(files["CSV"], dtype=str)["score"][1:-1].map(float)
    assert scores.tolist() == find_trace(driver.read_figure(), "Current")["y"][:-1]

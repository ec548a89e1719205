"""The Performance section of the Validation tab."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import ebm_engine
from app.resources import EXAMPLES
from tests.support.dashboard_client import (
    PNEUMONIA_DATA_PATH,
    PNEUMONIA_MODEL_PATH,
    DashboardClient,
    iterate_elements,
)


def list_elements(page, component):
    content = page.render_slow_panels().panels["validation-section"]["children"]
    return [element for element in iterate_elements(content) if element["component"] == component]


def read_metric_table(page):
    """Return the header, and the cells of each row by the first line of its label."""
    table = list_elements(page, "Table")[0]["data"]
    return table["head"][1:], {label.partition("\n")[0]: cells for label, *cells in table["body"]}


def test_performance_section_compares_datasets(serve, tmp_path):
    frame = pd.read_csv(PNEUMONIA_DATA_PATH)
    tables = {
        "a.csv": frame[:1500],
        "b.csv": frame[1500:3000],
        "tiny.csv": frame[3000:3020],
        "unlabelled.csv": frame[4000:4300].drop(columns="death"),
    }
    for name, table in tables.items():
        table.to_csv(tmp_path / name, index=False)
    page = DashboardClient(serve().url).open_files(
        PNEUMONIA_MODEL_PATH, *(tmp_path / name for name in tables)
    )
    header, rows = read_metric_table(page.send_command("open_tab", tab="validation"))
    assert header[2].endswith("too few to judge")
    assert header[3].endswith("300 cases\nno outcomes")
    risks = ebm_engine.load(PNEUMONIA_MODEL_PATH).predict_proba(frame.drop(columns="death"))[:, 1]
    auc_text = f"{roc_auc_score(frame['death'][1500:3000], risks[1500:3000]):.3f}"
    assert rows["AUC"][1].startswith(f"{auc_text}\n")
    assert rows["AUC"][2:] == rows["Missed"][2:] == ["–", "–"]
    assert "%" in rows["Mean predicted"][3]
    calibration, _, forest, _ = (graph["figure"] for graph in list_elements(page, "Graph"))
    assert [trace["name"] for trace in calibration["data"] if trace.get("fill")] == ["a.csv", "b.csv"]
    assert {"Pooled", "needs three sites"} <= {item["text"] for item in forest["layout"]["annotations"]}

    assert page.apply_shift(amount="0.5")
    _, rows = read_metric_table(page.send_command("open_tab", tab="validation"))
    assert rows["AUC"][0] == "Original\nCurrent"
    assert [line.split()[0] for line in rows["AUC"][2].splitlines()] == [auc_text] * 2
    _, rows = read_metric_table(page.set_field("performance.view", "changes"))
    assert rows["AUC"][1] == rows["Calibration slope"][1] == "0\n"
    assert rows["Observed/expected"][1].startswith("-0.")

    header, _ = read_metric_table(page.set_field("active_subgroup", "age > 70"))
    for text, table in zip(header, tables.values(), strict=True):
        assert f"\n{(table['age'] > 70).sum():,} cases" in text


@pytest.mark.parametrize(
    ("example", "title"), [("diabetes", "Actual/expected by feature"), ("wine", "Confusion matrix")]
)
def test_performance_section_renders_each_task(serve, example, title):
    page = DashboardClient(serve().url).open_files(*EXAMPLES[example].files.values())
    page.send_command("open_tab", tab="validation").set_field("performance.scope", "all")
    assert " to " in read_metric_table(page)[1]["Observed/expected"][0]
    assert title in page.read_text("validation-section")
    assert all(graph["figure"]["data"] for graph in list_elements(page, "Graph"))

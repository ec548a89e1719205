"""Warnings and labels that keep displayed values from misleading."""

import numpy as np
import pandas as pd

from ebm_engine import ExplainableBoostingRegressor
from ebm_engine.evaluation.explanations.local import explain_sample
from ebm_engine.figures.contributions import build_contributions_figure
from ebm_engine.model.inputs import parse_rows
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH, DashboardClient


def test_table_with_missing_columns_warns_on_every_tab(serve, tmp_path):
    (tmp_path / "other.csv").write_text("age,colour\n" + "70,red\n" * 200)
    page = (
        DashboardClient(serve().url)
        .open_files(PNEUMONIA_MODEL_PATH, tmp_path / "other.csv")
        .render_slow_panels()
    )
    assert page.view["dialog"] == "table"
    assert "over the training cases" in page.read_text("importances")
    for tab, element in {"graphs": "affected-rows", "cases": "cases-table"}.items():
        assert "no column for 11 features" in page.send_command(
            "open_tab", tab=tab
        ).render_slow_panels().read_text(element)


def test_table_upload_without_model_opens_training(serve):
    assert DashboardClient(serve().url).open_files(PNEUMONIA_DATA_PATH).view["tab"] == "train"


def test_what_if_reports_unparsable_value(serve):
    page = (
        DashboardClient(serve().url)
        .open_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH)
        .send_command("open_case", row=0)
    )
    valid_detail = (
        page.set_field(page.find_what_if_field("age"), "99").render_slow_panels().read_text("case-detail")
    )
    page.set_field(page.find_what_if_field("BUN"), "abc").render_slow_panels()
    assert "BUN: 'abc' is not" in page.read_text("what-if-result")
    assert page.read_text("case-detail") == valid_detail


def test_categorical_graph_zooms_to_selection(serve, tmp_path):
    X = pd.DataFrame({"site": [f"site {number:03}" for number in range(200)] * 5})
    ExplainableBoostingRegressor(max_rounds=20).fit(X, np.arange(1000.0) % 200).to_json(
        tmp_path / "sites.json"
    )
    page = (
        DashboardClient(serve().url)
        .open_files(tmp_path / "sites.json")
        .send_command("open_term", term=["site"])
    )
    page.set_field("select.categories.0", ["site 100"]).set_field("span", "selection")
    ticks = page.panels["graph"]["figure"]["layout"]["xaxis"]["ticktext"]
    assert ticks[1:-1] == [f"site {number:03}" for number in range(98, 103)]
    page.send_command("drag_select", x=[97.4, 99.1], y=[0, 0])
    assert page.view["fields"]["select.categories.0"] == ["site 098", "site 099"]


def test_contribution_label_does_not_truncate_numbers():
    X = pd.DataFrame(
        {"ward": ["Primary admitting diagnosis: " + kind for kind in "AB"] * 50, "age": 62.84998}
    )
    X.loc[50:, "age"] = 30.0
    ebm = ExplainableBoostingRegressor(interactions=[(0, 1)], max_rounds=20).fit(X, np.arange(100.0))
    model = ebm.to_model()
    figure = build_contributions_figure({"Current": explain_sample(model, parse_rows(model, X[:1]))})
    assert "ward &amp; age = Primar…osis: A, 62.85" in figure["layout"]["yaxis"]["ticktext"]

"""The Drift section, drift findings and the datasets on a term's graph, on synthetic tables."""

import json

import numpy as np
import pytest

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.writer import encode_document
from tests.support.dashboard_client import DashboardClient, iterate_elements
from tests.support.drifted_tables import add_outcomes, build_model, corrupt_features, generate_features


@pytest.fixture
def client(serve, tmp_path):
    """Open a review of three datasets: an ordinary one, one with drift, and one with a changed effect of age."""
    model = build_model()
    (tmp_path / "model.json").write_bytes(encode_document(Document(model, model)))
    changed = generate_features(3000, 3).assign(seen=np.resize(["01/02/2024", "01/03/2024"], 3000))
    frames = {
        "east": add_outcomes(model, generate_features(500, 1)),
        "north": corrupt_features(generate_features(500, 2)).assign(sodium=0),
        "west": add_outcomes(model, changed, 1.5 * (changed.age.to_numpy() < 45)),
    }
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    paths = [tmp_path / name for name in ("model.json", "east.csv", "north.csv", "west.csv")]
    return DashboardClient(serve().url).open_files(*paths)


def find_elements(client, panel, prop):
    return [element for element in iterate_elements(client.panels[panel]["children"]) if prop in element]


def click_button(client, panel, label):
    button = next(item for item in find_elements(client, panel, "data-command") if item["children"] == label)
    client.send_command(button["data-command"], **json.loads(button.get("data-arguments", "{}")))
    return client.render_slow_panels()


def test_finding_of_another_dataset_links_to_its_drift(client):
    client.send_command("open_tab", tab="overview").render_slow_panels()
    assert client.read_text("findings").count("In north") == 4
    assert "In east" not in client.read_text("findings")
    text = click_button(client, "findings", "Show").read_text("validation-section")
    assert "The cases differ from the training cases" in text
    assert "that needs the outcomes" in text
    click_button(client, "validation-section", "Check the columns…")
    assert client.view["dialog"] == "table"


def test_changed_effect_links_to_its_graph_and_date_order_is_asked(client):
    client.send_command("open_tab", tab="validation").set_field("section", "drift").render_slow_panels()
    assert "No change in the relationship" in client.read_text("validation-section")
    text = click_button(client, "validation-section", "west.csv").read_text("validation-section")
    assert "The cases resemble the training cases" in text
    assert "The relationship with the outcome differs  for age." in text
    assert "could have the day or the month first" in text
    client.set_field(find_elements(client, "validation-section", "data-field")[0]["data-field"], "day")
    table = find_elements(client.render_slow_panels(), "validation-section", "data")[-1]["data"]
    assert [row[:2] for row in table["body"]] == [["Mar 2024", "1,500"], ["Feb 2024", "1,500"]]
    click_button(client, "validation-section", "Show with the outcomes")
    assert client.view["term"] == ["age"]
    assert any(trace.get("meta") == "observed" for trace in client.panels["graph"]["figure"]["data"])


def test_graph_draws_each_dataset_and_reports_hidden_cases(client):
    def list_dataset_names():
        traces = client.panels["graph"]["figure"]["data"]
        return [
            trace["name"] for trace in traces if isinstance(trace.get("meta"), list) and trace["showlegend"]
        ]

    client.send_command("open_term", term=["sodium"]).render_slow_panels().send_command("refresh")
    assert list_dataset_names() == ["east.csv", "north.csv", "west.csv"]
    assert "(100% of the cases in north" in client.read_text("graph-notes")
    client.set_field("distributions", False)
    assert list_dataset_names() == []

"""The active subgroup, saved subgroups, the fairness table and an edit's effect on each dataset."""

import pandas as pd
import pytest

from tests.support.dashboard_client import (
    PNEUMONIA_DATA_PATH,
    PNEUMONIA_MODEL_PATH,
    DashboardClient,
    iterate_elements,
)

FRAME = pd.read_csv(PNEUMONIA_DATA_PATH)
OLDER_WOMEN = FRAME.query("sex == 'female' and age > 80")


@pytest.fixture
def client(serve):
    client = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH)
    return client.render_slow_panels()


def add_typed_conditions(client, text):
    client.send_command("open_dialog", name="subgroup").set_field("dialog.value.text", text)
    return client.send_command("finish_subgroup")


def read_tables(client, element_id):
    elements = iterate_elements(client.render_slow_panels().panels[element_id]["children"])
    return [element["data"] for element in elements if element["component"] == "Table" and "data" in element]


def open_subgroups_section(client):
    return client.send_command("open_tab", tab="validation").set_field("section", "subgroups")


def test_builder_restricts_every_tab_until_cleared(client):
    client.send_command("open_dialog", name="subgroup").set_field("dialog.value.labels", ["female"])
    client.send_command("add_conditions").set_field("dialog.condition.column", "age")
    client.set_field("dialog.value.first", "80").send_command("finish_subgroup")
    for tab in ("overview", "cases", "validation", "history", "graphs"):
        bar = client.send_command("open_tab", tab=tab).render_slow_panels().read_text("subgroup-bar")
        assert f"sex = female and age > 80 {len(OLDER_WOMEN):,} of {len(FRAME):,} cases" in bar
    assert client.panels["summary-metrics"]["data"]["head"][1] == f"{len(OLDER_WOMEN):,} cases"
    assert client.send_command("activate_subgroup", text="").read_text("subgroup-bar") == ""


def test_mistyped_category_is_rejected_and_dialog_stays_open(client):
    add_typed_conditions(client, "sex = femal")
    assert "has no value 'femal'" in client.notice
    assert (client.view["dialog"], client.read_text("subgroup-bar")) == ("subgroup", "")


@pytest.mark.parametrize("text", ["age > 500", "absent_column = 1"])
def test_empty_subgroup_renders_on_every_tab(client, text):
    assert client.apply_shift()
    client.send_command("activate_subgroup", text=text).set_field("overlay", True)
    for tab in ("overview", "graphs", "cases", "validation"):
        client.send_command("open_tab", tab=tab).render_slow_panels()
    assert "No cases match" in open_subgroups_section(client).render_slow_panels().read_text(
        "validation-section"
    )


def test_recalibration_ignores_active_subgroup(client):
    client.send_command("open_tab", tab="graphs").send_command("use_tool", tool="recalibrate")
    expected = client.panels["summary-metrics"]["data"]
    add_typed_conditions(client, "age > 80").set_field("reason", "New site").send_command("apply")
    assert client.notice.startswith("Applied")
    client.send_command("activate_subgroup", text="")
    assert client.panels["summary-metrics"]["data"]["body"] == expected["body"]


def test_fairness_table_follows_column_and_active_subgroup(client):
    (table,) = read_tables(open_subgroups_section(client), "validation-section")
    assert table["head"][:3] == ["sex", "Cases", "Events"]
    add_typed_conditions(client, "sex = female and age > 80").set_field("fairness.column", "asthma")
    (table,) = read_tables(client, "validation-section")
    expected = OLDER_WOMEN.groupby("asthma")["death"].agg(["size", lambda values: (values == "yes").sum()])
    assert table["head"][0] == "asthma"
    assert sorted(row[:3] for row in table["body"]) == [
        [label, f"{count:,}", f"{events:,}"] for label, count, events in expected.itertuples()
    ]


def test_saved_subgroup_persists_and_is_not_exported(client):
    client.send_command("open_dialog", name="subgroup").set_field("dialog.value.text", "age > 80.4375")
    client.set_field("dialog.name", "Oldest patients").send_command("finish_subgroup")
    client.open_page(f"?review={client.view['review']}")
    assert (
        read_tables(open_subgroups_section(client), "validation-section")[-1]["body"][0][0]
        == "Oldest patients"
    )
    assert "80.4375" not in client.download_export().text
    client.send_command("delete_subgroup", name="Oldest patients")
    assert len(read_tables(client, "validation-section")) == 1


def test_preview_lists_each_dataset_and_harmed_subgroup(serve, tmp_path):
    FRAME.iloc[:500].to_csv(tmp_path / "north.csv", index=False)
    client = DashboardClient(serve().url)
    client.open_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH, tmp_path / "north.csv")
    client.send_command("open_term", term=["age"]).send_command("use_tool", tool="shift", value="0.001")
    counts = read_tables(client, "impact-details")[0]
    assert sorted(row[1] for row in counts["body"]) == sorted([f"{len(FRAME):,}", "500"])
    assert "get worse" not in client.read_text("impact-details")
    client.send_command("use_tool", tool="shift", value="2").render_slow_panels()
    assert "Predictions get worse for" in client.read_text("impact-details")

"""The Cases tab's card always shows the highlighted row of the list, and what-if values belong to one case."""

from io import BytesIO

import pandas as pd
import pytest

from tests.support.dashboard_client import (
    PNEUMONIA_DATA_PATH,
    PNEUMONIA_MODEL_PATH,
    DashboardClient,
    iterate_elements,
)


def write_table(path, start):
    frame = pd.read_csv(PNEUMONIA_DATA_PATH).iloc[start : start + 250]
    frame.assign(patient_id=[f"{index + 1:05}" for index in frame.index]).to_csv(path, index=False)
    return path


@pytest.fixture
def page(serve, tmp_path):
    client = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH, write_table(tmp_path / "a.csv", 0))
    return client.send_command("close_dialog").send_command("open_tab", tab="cases")


def read_selected_identifier(page):
    """Return the identifier of the highlighted row, and assert that the card shows that row's prediction."""
    elements = iterate_elements(page.render_slow_panels().panels["cases-table"]["children"])
    grid = next(element for element in elements if element["component"] == "AgGrid")
    (row,) = [row for row in grid["rowData"] if [row["id"]] == grid["selectedRows"]["ids"]]
    field = next(column["field"] for column in grid["columnDefs"] if column["colId"] == "current")
    assert page.read_text("case-detail").startswith(f"Case {row['c0']}:")
    assert row[field] in page.read_text("case-detail")
    return row["c0"]


def test_card_follows_list(page):
    assert read_selected_identifier(page.send_command("open_case", row=220)) == "00221"
    assert read_selected_identifier(page.set_field("page.cases", "1")) == "00101"
    assert read_selected_identifier(page.set_field("case_search", "12")) == "00012"
    download_url = page.url + page.send_command("download_cases", is_filtered=True).effects["download"]
    downloaded = pd.read_csv(BytesIO(page.http.get(download_url).content))
    assert downloaded.patient_id.tolist() == [number for number in range(1, 251) if "12" in str(number)]
    assert read_selected_identifier(page.send_command("open_case", row=150)) == "00151"
    assert not page.view["fields"]["case_search"]
    read_selected_identifier(page.send_command("sort_cases", column="current"))
    read_selected_identifier(page.send_command("activate_subgroup", text="age > 80"))
    assert page.apply_shift()
    assert "Case 00" in page.render_slow_panels().read_text("impact-details")
    read_selected_identifier(page.send_command("list_cases", rows="affected"))
    page.set_field("case_search", "none").render_slow_panels()
    assert page.read_text("cases-table") == "No patient_id matches “none”."
    assert page.read_text("case-detail") == page.read_text("what-if") == ""


def test_what_if_belongs_to_case_and_dataset(page, tmp_path):
    def read_result():
        return page.render_slow_panels().read_text("what-if-result")

    hint, first_dataset = read_result(), page.view["dataset"]
    page.set_field(page.find_what_if_field("age"), "101")
    result = read_result()
    assert "→ 101" in result
    assert result.partition("After ")[2].split()[0] == page.read_text("case-detail").split()[-1]
    page.set_field("page.cases", "1")
    assert read_result() == hint
    page.upload_files(write_table(tmp_path / "b.csv", 500), to=f"reviews/{page.view['review']}/table")
    page.send_command("poll")
    dropdown = next(
        item for item in iterate_elements(page.panels["table-chip"]["children"]) if "data" in item
    )
    other_dataset = next(item["value"] for item in dropdown["data"] if item["value"] != first_dataset)
    assert read_selected_identifier(page.send_command("select_dataset", dataset_id=other_dataset)) == "00501"
    assert read_result() == hint
    page.send_command("select_dataset", dataset_id=first_dataset)
    assert read_result() == result

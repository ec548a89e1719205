import json

import pytest

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.writer import encode_document
from tests.support.clinic_dataset import fit_clinic_model, generate_clinic_table
from tests.support.dashboard_client import DashboardClient, extract_text, iterate_elements


@pytest.fixture
def client(serve, tmp_path):
    """Return a client with the match report of "north" open. Both datasets code sex as 1 and 2, and have 0 in chol."""
    (tmp_path / "model.json").write_bytes(encode_document(Document(fit_clinic_model(), fit_clinic_model())))
    for seed, name in enumerate(["north", "south"], 1):
        frame = generate_clinic_table(200, seed)
        frame = frame.assign(
            chol=frame.chol.mask(frame.index % 2 == 0, 0), sex=frame.sex.map({"male": 1, "female": 2})
        )
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    paths = [tmp_path / name for name in ("model.json", "north.csv", "south.csv")]
    return DashboardClient(serve().url).open_files(*paths).send_command("open_dialog", name="table")


def click_button(client, label):
    elements = iterate_elements(client.panels["dialog-body"]["children"])
    button = next(
        item
        for item in elements
        if "data-command" in item and extract_text(item["children"]).startswith(label)
    )
    return client.send_command(button["data-command"], **json.loads(button.get("data-arguments", "{}")))


def get_mappings_path(client):
    return client.send_command("download_mappings").effects["download"]


def download_mappings(client):
    return client.http.get(client.url + get_mappings_path(client)).json().get("mappings", {})


def test_remedy_applies_to_all_datasets_is_stored_and_can_be_removed(client, serve):
    assert "'chol' is 0 in 100 rows" in client.read_text("dialog-body")
    click_button(client, "Here and in")
    assert "appears to mean missing" not in client.read_text("dialog-body")
    reopened = DashboardClient(serve().url).open_page(f"?review={client.view['review']}")
    reopened.send_command("open_dialog", name="table")
    assert download_mappings(click_button(reopened, "south")) == {"chol": {"missing_codes": ["0"]}}
    assert download_mappings(click_button(reopened, "Remove")) == {}
    assert "'chol' is 0 in 100 rows" in reopened.read_text("dialog-body")


def test_answered_value_map_is_offered_to_the_other_dataset(client):
    click_button(client, "Say what they mean")
    client.set_field("dialog.mapping.value.1", "male").set_field("dialog.mapping.value.2", "female")
    expected = {"sex": {"values": {"1": "male", "2": "female"}}}
    assert download_mappings(click_button(client, "Save")) == expected
    assert download_mappings(click_button(client, "south")) == {}
    assert download_mappings(click_button(client, "Use them here")) == expected


def test_editor_rejects_unclear_input_and_keeps_the_rest(client):
    client.set_field("mappings.add", "crp").set_field("dialog.mapping.factor", "0,5")
    click_button(client.set_field("dialog.mapping.codes", "-9, 99"), "Save")
    assert "semicolon" in client.notice
    click_button(client.set_field("dialog.mapping.codes", "-9; 99,9"), "Save")
    assert download_mappings(client) == {"crp": {"missing_codes": ["-9", "99.9"], "factor": 0.5}}


def test_downloaded_file_loads_into_another_dataset(client, tmp_path):
    click_button(client, "Read 0 as missing")
    (tmp_path / "m.json").write_bytes(client.http.get(client.url + get_mappings_path(client)).content)
    assert client.upload_files(tmp_path / "m.json", to=get_mappings_path(click_button(client, "south"))).ok
    assert download_mappings(client) == {"chol": {"missing_codes": ["0"]}}


def test_overview_warns_until_problems_are_accepted(client):
    assert "north" in client.render_slow_panels().read_text("overview-problems")
    click_button(click_button(client, "Leave as is"), "Leave as is")
    summary = client.render_slow_panels().read_text("overview-problems")
    assert ("north" in summary, "south" in summary) == (False, True)

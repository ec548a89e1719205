"""The download of cases with their predictions, and the exposure options of the Export dialog."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.support import databases
from tests.support.mapped_tables import build_mapped_table, fetch_download, open_mapped_review

FRAME, RATES = build_mapped_table()
FORMULAS = ["=1+1", "+A1", "@SUM(A1)", "-2+A1", "\tx"]


@pytest.fixture
def client(serve, tmp_path):
    notes = [*FORMULAS, "-9", 'a "b", c', *["x"] * (len(FRAME) - 7)]
    frame = FRAME.assign(years=FRAME["years"].where(FRAME["id"] != 3, 0), current_prediction=notes)
    return open_mapped_review(serve(), tmp_path, frame)


def download_cases(client, is_filtered):
    response = fetch_download(client, "download_cases", is_filtered=is_filtered)
    return pd.read_csv(io.BytesIO(response.content))


def test_download_has_table_columns_and_both_versions(client):
    assert client.apply_shift(term="sex", amount="0.5")
    cases = download_cases(client, False)
    assert list(cases) == ["case", *FRAME, "current_prediction", "original_prediction", "current_prediction_"]
    expected = (RATES * FRAME["years"]).where(FRAME["id"] != 3)
    np.testing.assert_allclose(cases["original_prediction"], expected)
    np.testing.assert_allclose(cases["current_prediction_"], expected * np.exp(0.5))
    assert cases["Dose (mg)"].tolist() == FRAME["Dose (mg)"].tolist()
    assert cases["current_prediction"][:7].tolist() == [*(f"'{text}" for text in FORMULAS), "-9", 'a "b", c']


def test_only_the_cases_tab_download_follows_the_subgroup(client):
    client.set_field("active_subgroup", "sex = female")
    assert download_cases(client, True)["id"].tolist() == FRAME["id"][FRAME["sex"] == "F"].tolist()
    assert len(download_cases(client, False)) == len(FRAME)


def test_export_dialog_names_dataset_and_offers_rate_per_unit(client):
    client.send_command("open_dialog", name="export")
    assert "mappings and number formats of cases" in str(client.panels["dialog-body"])
    client.set_field("dialog.per_unit", True)
    query = fetch_download(client, "export", to="sql").text
    np.testing.assert_allclose(databases.query_sqlite(query, FRAME)["prediction"], RATES)

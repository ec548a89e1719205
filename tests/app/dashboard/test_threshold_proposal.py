"""The threshold that is proposed from the prevalence."""

import pandas as pd
import pytest

from tests.support.dashboard_client import (
    PNEUMONIA_DATA_PATH,
    PNEUMONIA_MODEL_PATH,
    DashboardClient,
    iterate_elements,
)


def read_threshold(page):
    elements = iterate_elements(page.panels["threshold"]["children"])
    return next(float(element["value"]) for element in elements if "data-field" in element)


def test_proposal_is_the_prevalence_and_is_exported_only_once_confirmed(serve):
    outcomes = pd.read_csv(PNEUMONIA_DATA_PATH).iloc[:, -1]
    percentage = round(100 * outcomes.value_counts(normalize=True).min())
    page = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH)
    assert read_threshold(page) == percentage
    assert "proposed" in page.read_text("threshold")
    assert "flag_" not in page.download_export(to="sql").text
    page.send_command("confirm_threshold")
    assert read_threshold(page) == percentage
    assert "proposed" not in page.read_text("threshold")
    assert "flag_" in page.download_export(to="sql").text


@pytest.mark.parametrize(("typed_threshold", "expected"), [(None, 25), ("30", 30)])
def test_attached_table_replaces_only_a_proposal(serve, tmp_path, typed_threshold, expected):
    frame = pd.read_csv(PNEUMONIA_DATA_PATH)
    outcomes = frame.iloc[:, -1]
    is_event = outcomes == outcomes.value_counts().idxmin()
    pd.concat([frame[is_event].head(100), frame[~is_event].head(300)]).to_csv(
        tmp_path / "icu.csv", index=False
    )
    page = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH)
    assert read_threshold(page) == pytest.approx(100 * is_event.mean(), abs=2)
    if typed_threshold:
        page.set_field("binding.header.threshold", typed_threshold)
    page.upload_files(tmp_path / "icu.csv", to=f"reviews/{page.view['review']}/table").raise_for_status()
    page.open_page(f"?review={page.view['review']}")
    assert read_threshold(page) == expected
    assert ("proposed" in page.read_text("threshold")) == (typed_threshold is None)

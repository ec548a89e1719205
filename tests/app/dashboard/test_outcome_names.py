"""The display names of the outcome, its classes and the cases."""

import numpy as np
import pandas as pd
import pytest

import ebm_engine
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH, DashboardClient


@pytest.fixture
def page(serve):
    return DashboardClient(serve().url, author="").open_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH)


def save_names(page, outcome, first_class, second_class):
    labels = ebm_engine.load(PNEUMONIA_MODEL_PATH).classes_
    page.send_command("open_dialog", name="outcome_names")
    page.set_field("dialog.outcome", outcome).set_field("dialog.cases", "inpatients")
    for label, name in zip(labels, (first_class, second_class), strict=True):
        page.set_field(f"dialog.class.{label}", name)
    return page.send_command("save_outcome_names")


def test_names_are_shown_and_exported_without_changing_predictions(page, tmp_path):
    save_names(page, "relapse", "stayed well", "relapsed")
    page.set_field("dialog.author", "Reviewer A").send_command("save_author")
    assert page.view["dialog"] is None
    assert "Predicts the risk of relapse" in page.read_text("identity")
    assert "The positive class is relapsed" in page.download_export(to="report").text
    path = tmp_path / "named.json"
    path.write_bytes(page.download_export(history="no", detail="minimal").content)
    original, named = ebm_engine.load(PNEUMONIA_MODEL_PATH), ebm_engine.load(path)
    frame = pd.read_csv(PNEUMONIA_DATA_PATH, nrows=200).iloc[:, :-1]
    np.testing.assert_array_equal(named.predict_proba(frame), original.predict_proba(frame))
    np.testing.assert_array_equal(named.classes_, original.classes_)
    assert named.to_model().outcome_names.case_noun == "inpatients"
    assert "relapse" not in page.send_command("undo").read_text("identity")
    assert "risk of relapse" in page.open_files(path).read_text("identity")


def test_favourable_outcome_is_a_chance(page):
    save_names(page, "recovery", "", "").set_field("dialog.author", "Reviewer A").send_command("save_author")
    assert "Predicts the chance of recovery" in page.read_text("identity")


def test_duplicate_class_names_are_rejected(page):
    assert "Two classes cannot" in save_names(page, "death", "Died", "died").notice
    assert page.view["fields"]["dialog.outcome"] == "death"

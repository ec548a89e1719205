"""The Update section of the Validation tab."""

import time

import numpy as np
import pandas as pd

import ebm_engine
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH, DashboardClient

PANEL = "validation-job-section"


def wait_for_comparison(page):
    deadline = time.monotonic() + 120
    while "Stop" in page.send_command("tick").read_text(PANEL) and time.monotonic() < deadline:
        time.sleep(0.05)
    return page.read_text(PANEL)


def test_update_is_previewed_applied_and_exported(serve, tmp_path):
    frame = pd.read_csv(PNEUMONIA_DATA_PATH)
    died = frame.iloc[:, -1] == frame.iloc[:, -1].value_counts().idxmin()
    frame = frame[died | (frame.index % 4 == 0)].head(1500)
    frame.to_csv(tmp_path / "icu.csv", index=False)
    page = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH, tmp_path / "icu.csv")
    page.apply_shift()
    page.send_command("open_tab", tab="validation").set_field("section", "update").send_command(
        "start_update"
    )
    text = wait_for_comparison(page)
    assert "Intercept (proposed)" in text
    assert "locked by your edits" in text
    page.send_command("use_tool", tool="update", step="scales")
    assert "Update the intercept and the scales of" in page.read_text("tool-status")
    page.set_field("reason", "Sicker patients").send_command("apply")
    assert "Update for this dataset" in page.read_text(PANEL)
    (tmp_path / "updated.json").write_bytes(page.download_export(to="json").content)
    risks = ebm_engine.load(tmp_path / "updated.json").predict_proba(frame.iloc[:, :-1])[:, 1]
    np.testing.assert_allclose(risks.mean(), died[frame.index].mean())
    page.send_command("use_tool", tool="update", step="scales")
    assert "Compare the updates again" in page.read_text("tool-status")

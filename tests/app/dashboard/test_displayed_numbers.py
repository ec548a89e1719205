"""Displayed numbers are rounded, dragged bounds are round, and percent signs are accepted only for percentages."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine.editing import Shift
from ebm_engine.editing.history import entry_for, propose
from ebm_engine.estimators import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import load_document, parse_document
from ebm_engine.formats.documents.writer import encode_document
from tests.support import factories
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH, DashboardClient
from tests.support.displayed_numbers import UNROUNDED_NUMBER, find_unrounded_numbers


@pytest.mark.parametrize("text", ["3.6500000000000004", "-1.23636e-17", "-0", "-0.0%", "from 1.149902345 up"])
def test_pattern_matches_unrounded_number(text):
    assert UNROUNDED_NUMBER.search(text)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression", "poisson"])
def test_no_screen_shows_unrounded_number(serve, tmp_path, kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "crea": rng.lognormal(0.3, 0.4, 600).round(1).astype(np.float16).astype(float),
            "dose": rng.normal(0, 3, 600),
            "ward": rng.choice(["A", "B", "C"], 600),
        }
    )
    y = factories.generate_outcomes(kind, 2.0 * (X.crea > 1.5) + X.dose / 4 - 1 + rng.normal(0, 0.7, 600))
    options = {"outer_bags": 2, "max_rounds": 60, "max_bins": 32, "interactions": [("crea", "dose")]}
    if kind in ("binary", "multiclass"):
        estimator = ExplainableBoostingClassifier(**options)
    else:
        estimator = ExplainableBoostingRegressor(**options, **factories.MODEL_KINDS[kind])
    estimator.fit(X, pd.Series(y, name="outcome")).to_json(tmp_path / "model.json")
    X.assign(outcome=y).to_csv(tmp_path / "cases.csv", index=False)
    page = DashboardClient(serve().url).open_files(tmp_path / "model.json", tmp_path / "cases.csv")
    assert find_unrounded_numbers(page, [["crea"], ["crea", "dose"]]) == {}


@pytest.fixture
def page(serve):
    page = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH)
    return page.send_command("open_term", term=["age"]).set_field("reason", "Because")


def test_dragged_integer_bounds_name_the_edited_rows(page):
    page.send_command("drag_select", x=[67, 80], y=[0, 1]).send_command("use_tool", tool="shift", value="0.5")
    assert [page.view["fields"][f"select.{end}.0"] for end in ("low", "high")] == ["67", "81"]
    page.set_field("select.high.0", "75").set_field("reason", "Because").send_command("apply")
    assert "from 67 to under 75" in page.notice
    document, rows = parse_document(page.download_export().content), pd.read_csv(PNEUMONIA_DATA_PATH)
    before, after = (
        factories.score_frame(model, rows).ravel() for model in (document.original, document.model)
    )
    np.testing.assert_array_equal(~np.isclose(before, after), rows.age.between(67, 74))


@pytest.mark.parametrize(("text", "expected"), [("20%", "20%"), ("20 %", "20%"), ("20,5%", "20.5%")])
def test_risk_accepts_percent_sign(page, text, expected):
    page.set_field("unit", "outcome").send_command("use_tool", tool="set_value").set_field("tool.value", text)
    assert f"to {expected}" in page.set_field("reason", "Because").send_command("apply").notice


def test_score_rejects_percent_sign(page):
    page.set_field("unit", "score").send_command("use_tool", tool="set_value").set_field("tool.value", "20%")
    assert "'20%' is a percentage" in page.set_field("reason", "Because").send_command("apply").notice


def test_old_summary_is_rounded_on_screen_and_exact_in_export(serve, tmp_path):
    summary = "Shift age (age from 1.149902345 to under 2.24975586)"
    model = load_document(PNEUMONIA_MODEL_PATH).model
    proposal = propose(model, [Shift(term=("age",), amount=1)])
    entry = replace(entry_for(proposal, 1, 0, "Reviewer", "Because"), summary=summary, origin="")
    (tmp_path / "model.json").write_bytes(encode_document(Document(proposal.result, model, (entry,))))
    page = DashboardClient(serve().url).open_files(tmp_path / "model.json")
    page.send_command("open_tab", tab="history").render_slow_panels()
    for text in (str(page.panels), page.download_export(to="report").text):
        assert "from 1.15 to under 2.25" in text
        assert "1.1499" not in text
    assert parse_document(page.download_export().content).entries[0].summary == summary

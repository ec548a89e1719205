"""A tool honours the selection or rejects it, and its summary names everything that it changes."""

import numpy as np
import pytest

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model import ContinuousAxis, Feature, Model, Term
from tests.support.dashboard_client import PNEUMONIA_MODEL_PATH, DashboardClient


@pytest.fixture
def page(serve):
    return (
        DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH).send_command("open_term", term=["age"])
    )


def apply_tool(page, tool, **options):
    page.send_command("use_tool", tool=tool, **options).set_field("reason", "Test").send_command("apply")
    assert page.notice.startswith("Applied"), page.notice
    return parse_document(page.download_export().content).model


@pytest.mark.parametrize("every_case", [True, False])
@pytest.mark.parametrize("low", ["100", "101", "103"])
def test_monotonize_leaves_no_decrease_at_range_edge(page, low, every_case):
    before = parse_document(page.download_export().content).model.get_term(("age",))
    page.set_field("select.low.0", low)
    after = apply_tool(page, "monotonize", direction="up", every_case=every_case).get_term(("age",))
    ages = np.arange(18, 107)
    old_scores, new_scores = (
        term.scores[[term.axes[0].find_bin(age) for age in ages], 0] for term in (before, after)
    )
    assert np.diff(new_scores[ages >= int(low) - 1]).min() >= 0
    np.testing.assert_array_equal(new_scores[ages < int(low)], old_scores[ages < int(low)])
    assert "✓" in page.render_slow_panels().read_text("term-guarantee")
    assert "edges included" in page.read_text("term-guarantee")


def test_monotonize_reports_excluded_edges(page):
    apply_tool(page.set_field("select.low.0", "100"), "monotonize", direction="up", edges=False)
    assert "edges left out" in page.notice
    assert "edges are not checked" in page.render_slow_panels().read_text("term-guarantee")


@pytest.mark.parametrize("every_case", [True, False])
def test_auto_direction_uses_expectation(page, every_case):
    page.set_field("select.low.0", "100").send_command("use_tool", tool="monotonize", every_case=every_case)
    assert "only rise" not in page.read_text("tool-status")
    page.send_command("cancel").set_field("expect.age", "should rise").send_command(
        "use_tool", tool="monotonize", every_case=every_case
    )
    assert "only rise" in page.read_text("tool-status")


@pytest.mark.parametrize(
    ("tool", "options"),
    [
        ("remove", {}),
        ("purify", {}),
        ("treat_missing", {"like.age": "70"}),
        ("monotonize", {"every_case": True}),
    ],
)
def test_tool_rejects_unsupported_selection(page, tool, options):
    page.send_command("open_term", term=["age", "systolic_bp"]).set_field("select.low.1", "120")
    page.send_command("use_tool", tool=tool, **options).set_field("reason", "Test").send_command("apply")
    assert "cannot be limited to systolic_bp from 120 up" in page.notice
    assert page.fetch_reasons() == []
    assert page.send_command("clear_selection").send_command("apply").notice.startswith("Applied")


def test_summary_reports_missing_bin_changes(page):
    for tool in ("flatten", "rescale", "set_value", "shift"):
        page.send_command("use_tool", tool=tool, value="0.5")
        assert "including missing and unseen age" in page.read_text("tool-status")
    assert "missing" not in page.set_field("select.low.0", "50").read_text("tool-status")
    page.set_field("select.missing.0", True).send_command("use_tool", tool="smooth")
    assert "age from 50 up; missing values are not in the order and keep their scores" in page.read_text(
        "tool-status"
    )
    page.send_command("open_term", term=["age", "systolic_bp"]).set_field("select.low.0", "50").send_command(
        "use_tool", tool="flatten"
    )
    assert "including missing and unseen systolic_bp" in page.read_text("tool-status")


def test_only_typed_bound_adds_cut(serve, tmp_path):
    axis = ContinuousAxis("temperature", np.array([37.35, 38.85]))
    term = Term((axis,), np.arange(5.0)[:, None], np.ones(5))
    model = Model((Feature("temperature", "continuous", (36.0, 41.0)),), (term,), np.zeros(1), "identity")
    (tmp_path / "model.json").write_bytes(encode_document(Document(model, model)))
    page = (
        DashboardClient(serve().url)
        .open_files(tmp_path / "model.json")
        .send_command("open_term", term=["temperature"])
    )
    page.send_command("drag_select", x=[37.4, 38.8], y=[0, 0])
    assert apply_tool(page, "shift", value="1").terms[0].axes == (axis,)
    edited = apply_tool(page.set_field("select.low.0", "38.3"), "shift", value="1").terms[0]
    assert edited.axes[0].cuts.tolist() == [37.35, float(np.float32(38.3)), 38.85]
    assert "from 38.3 to under 38.9" in page.notice
    page.send_command("clear_selection").send_command("drag_select", x=[38.31, 38.8], y=[0, 0]).set_field(
        "form", "table"
    )
    assert page.view["fields"]["select.low.0"] == "38.3"
    assert "38.3" in str(page.panels["term-table"])
    assert "38.29" not in str(page.panels["term-table"])

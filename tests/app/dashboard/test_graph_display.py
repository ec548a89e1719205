"""The Data dictionary dialog, pairs as curves, all classes together, and the editor's legend."""

import numpy as np
import pandas as pd
import pytest

from ebm_engine.editing import Region, Shift, apply
from ebm_engine.figures.plot_data import PlotData
from ebm_engine.figures.terms import build_term_figure
from ebm_engine.formats.documents.reader import parse_document
from tests.support.coded_model import REDCAP_DICTIONARY, build_coded_model
from tests.support.dashboard_client import DashboardClient
from tests.support.mortality_dataset import write_files


@pytest.fixture
def page(serve, tmp_path):
    frame = pd.DataFrame(
        {"crea": [0.7, 2.1], "sex": [1, 2], "asthma": [0, 1], "race___1": [1, 0], "total": [2, 7]}
    )
    return DashboardClient(serve().url).open_files(*write_files(tmp_path, build_coded_model(), frame))


def fetch_document(page):
    return parse_document(page.download_export().content)


def get_layout(page):
    return page.panels["graph"]["figure"]["layout"]


def test_dictionary_is_previewed_applied_and_undone_as_one_edit(page, tmp_path):
    (tmp_path / "redcap.csv").write_text(REDCAP_DICTIONARY)
    reply = page.upload_files(tmp_path / "redcap.csv", to=f"reviews/{page.view['review']}/dictionary").json()
    page.send_command("open_term", term=["asthma"]).send_command(reply["command"], **reply["arguments"])
    assert "1 row matched no feature: 'record_id'" in page.read_text("dialog-body")
    assert not fetch_document(page).entries
    page.send_command("apply_dictionary")
    assert len(fetch_document(page).entries) == 1
    assert "dialog.dictionary" not in page.view["fields"]
    assert get_layout(page)["xaxis"]["ticktext"][1:-1] == ["No", "Yes"]
    page.send_command("open_tab", tab="cases").render_slow_panels()
    assert "Female (1)" in str(page.panels)
    page.send_command("undo")
    assert not any(feature.labels or feature.display_name for feature in fetch_document(page).model.features)


def test_reference_range_is_set_by_hand_and_shaded(page):
    page.send_command("open_term", term=["crea"]).send_command("use_tool", tool="label")
    page.set_field("tool.range.crea", "0.6-1.2")
    [shape] = (shape for shape in get_layout(page)["shapes"] if shape.get("showlegend"))
    assert (shape["x0"], shape["x1"]) == pytest.approx((0.6, 1.2))
    assert "Reference range: 0.6 to 1.2" in page.read_text("graph-legend")
    page.send_command("apply")
    assert fetch_document(page).model.get_feature("crea").reference_range == (0.6, 1.2)


def test_drag_on_curves_selects_only_the_plotted_feature(page):
    page.send_command("open_term", term=["crea", "sex"]).set_field("pair_view", "1")
    page.send_command("drag_select", x=[0.8, 1.2], y=[0, 0.1]).send_command("use_tool", tool="shift")
    page.set_field("tool.value", "1").set_field("reason", "Audit").send_command("apply")
    assert fetch_document(page).entries[-1].edits[0].where == (Region("sex", categories=("2",)),)


def test_pair_curves_equal_the_scores_at_their_levels():
    model, key = build_coded_model(), ("crea", "sex")
    where = (Region("crea", low=1.3, high=1.4),)
    preview = apply(model, Shift(term=key, where=where, amount=1.0))
    traces = build_term_figure(PlotData(model, key, preview=preview, selection=where, curve_axis=1))["data"]
    curves = [trace for trace in traces if trace.get("meta") in ("front", "curve")]
    assert len(curves) >= 8
    assert sum(curve["meta"] == "front" for curve in curves) == 1
    for curve in curves:
        level, _, version = curve["name"].partition(", ")
        term = (preview if version else model).get_term(key)
        np.testing.assert_array_equal(
            curve["y"][3:-3], term.scores[term.axes[0].find_bin(float(level)), 1:-1, 0]
        )


def test_class_probabilities_of_all_curves_sum_to_one():
    plot_data = PlotData(build_coded_model("abcd"), ("crea",), output=2, unit_kind="outcome", span="full")
    traces = build_term_figure(plot_data._replace(shows_all_classes=True))["data"]
    others = {trace["name"]: trace["y"][3:-3] for trace in traces if trace.get("meta") == "class"}
    edited = next(trace["y"] for trace in traces if trace.get("name") == "Current")
    assert list(others) == ["a", "b", "d"]
    np.testing.assert_allclose(np.sum([edited, *others.values()], axis=0), 100)

"""The toolbar, the Draw tool's commands and the cut points of Simplify."""

import json

import numpy as np
import pytest

from app.dashboard.editing.cut_points import parse_cut_points
from app.dashboard.editing.toolbar import TOOL_GROUPS
from ebm_engine.errors import InputError
from ebm_engine.formats.documents.reader import parse_document
from tests.support.dashboard_client import DashboardClient, iterate_elements
from tests.support.mortality_dataset import build_model, generate_samples, write_files
from tests.support.paths import ROOT


@pytest.fixture
def page(serve, tmp_path):
    frame, died = generate_samples()
    files = write_files(
        tmp_path, build_model(("no", "yes"), "death"), frame.assign(death=np.where(died, "yes", "no"))
    )
    client = DashboardClient(serve().url).open_files(*files)
    return client.send_command("open_term", term=["age"]).set_field("unit", "outcome")


def place_point(page, x, y, point_id=None):
    x_interval, y_interval = (None if value is None else [value - 0.1, value + 0.1] for value in (x, y))
    return page.send_command("place_point", point_id=point_id, x=x_interval, y=y_interval)


def get_exported_edit(page):
    page.set_field("reason", "Audit").send_command("apply")
    return parse_document(page.download_export().content).entries[-1].edits[0]


def test_each_tool_has_icon_and_hint(page):
    buttons = [item for item in iterate_elements(page.panels["toolbar"]["children"]) if "data-hint" in item]
    hints = {json.loads(button["data-arguments"])["tool"]: button["data-hint"] for button in buttons}
    assert list(hints) == [name for names in TOOL_GROUPS.values() for name in names]
    assert hints["restore"] == "Not available: This graph has not been edited."
    stylesheet = (ROOT / "assets" / "editor.css").read_text("utf-8")
    assert [name for name in hints if f".icon-{name} " not in stylesheet] == []


def test_pointer_commands_add_move_and_remove_points(page):
    page.send_command("use_tool", tool="draw")
    for x, y in ((70, 30), (50, 10), (60, 15), (50, -3)):
        place_point(page, x, y)
    place_point(page, None, 40, point_id="1").send_command("remove_point", point_id="3")
    assert page.read_text("drafts") == ""
    edit = get_exported_edit(page)
    assert (edit.points, edit.unit) == (((50, 0.01), (70, 40)), "outcome")


def test_points_are_added_and_typed_without_pointer(page):
    page.send_command("use_tool", tool="draw").send_command("add_point").send_command("add_point")
    page.set_field("tool.value.y.3", "many")
    assert "Point 2, value" in page.read_text("tool-status")
    points = get_exported_edit(page.set_field("tool.value.y.3", "12,5")).points
    assert (len(points), points[1][1]) == (3, 12.5)


@pytest.mark.parametrize(("field", "value"), [("unit", "ratio"), ("binding.positive", "no")])
def test_points_move_to_draft_when_their_meaning_changes(page, field, value):
    place_point(place_point(page.send_command("use_tool", tool="draw"), 50, 10), 70, 30)
    page.set_field(field, value)
    assert "Draw on age" in page.read_text("drafts")
    page.set_field("binding.positive", "yes").send_command("restore_draft", index=0)
    edit = get_exported_edit(page)
    assert (edit.points, edit.unit, edit.is_complement) == (((50, 10), (70, 30)), "outcome", False)


def test_simplify_stores_typed_cut_points(page):
    edit = get_exported_edit(page.send_command("use_tool", tool="simplify", by="cuts", cuts="80; 64,5"))
    assert (edit.cuts, edit.steps) == ((64.5, 80), None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("65", (65,)),
        ("80, 65,", (65, 80)),
        ("1,5; 2.5;2.5", (1.5, 2.5)),
        ("1,5;", (1.5,)),
        ("-1.234", (-1.234,)),
    ],
)
def test_parse_cut_points(text, expected):
    assert parse_cut_points(text, "Cuts") == expected


@pytest.mark.parametrize(
    "text", ["", ";", "65,80", "1,5, 2", "100 200", "1; 2, 3", "1,234; 5", "inf", "1e999", "a"]
)
def test_parse_cut_points_rejects_unclear_text(text):
    with pytest.raises(InputError, match="Cuts"):
        parse_cut_points(text, "Cuts")

"""An invalid value in any input gives a message with the input's visible label and the value."""

import re

import numpy as np
import pandas as pd
import pytest

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model import ContinuousAxis, Feature, Model, Term
from tests.support.dashboard_client import DashboardClient, extract_text, iterate_elements

CLASSES_BY_LINK = {"logit": ("alive", "dead"), "mlogit": ("a", "b", "c"), "identity": None, "log": None}
NON_NUMBERS = ["abc", "1e999"]
EXTREME_NUMBERS = ["-5", "0", "2.5", "150", "1e+30"]
#: The tools, with the options that reveal each of their text inputs.
TOOL_OPTIONS = [
    ("shift", {}),
    ("set_value", {}),
    ("cap", {}),
    ("rescale", {}),
    ("simplify", {}),
    ("smooth", {"curve": "natural"}),
    ("smooth", {"curve": "polynomial"}),
    ("smooth", {"by_hand": True}),
    ("treat_missing", {}),
    ("recalibrate", {"aim": "typed", "trained": "20", "expected": "30"}),
]
TOOLS_IN_GRAPH_UNIT = ("shift", "set_value", "cap", "rescale")
PYTHON_NAME_PATTERN = re.compile(r"[a-z]_[a-z]|\b(split|recipe|tool|train)\.[a-z]|\w=|\bNone\b")


@pytest.fixture
def table_path(tmp_path):
    path = tmp_path / "cases.csv"
    pd.DataFrame({"age": np.arange(80) % 8 + 0.5, "status": ["alive", "dead"] * 40}).to_csv(path, index=False)
    return path


@pytest.fixture
def open_review(serve, tmp_path):
    def open_model(link, *table_paths):
        axis, output_count = ContinuousAxis("age", np.arange(1.0, 8.0)), 3 if link == "mlogit" else 1
        scores = np.random.default_rng(0).uniform(-0.4, 0.4, (axis.size, output_count))
        features, terms = (
            (Feature("age", "continuous", (0.0, 8.0)),),
            (Term((axis,), scores, np.ones(axis.size)),),
        )
        model = Model(
            features, terms, np.zeros(output_count), link, CLASSES_BY_LINK[link], target_name="status"
        )
        path = tmp_path / "model.json"
        path.write_bytes(encode_document(Document(model, model)))
        return (
            DashboardClient(serve().url)
            .open_files(path, *table_paths)
            .send_command("open_term", term=["age"])
        )

    return open_model


def list_elements(page):
    return [element for panel in page.panels.values() for element in iterate_elements(panel.get("children"))]


def find_input_labels(page, prefix):
    """Return the label of each text input whose field name starts with `prefix`, by field name."""
    labels = {
        element["data-field"]: element.get("label") or element["aria-label"]
        for element in list_elements(page)
        if element["component"] == "TextInput" and element.get("data-field", "").startswith(prefix)
    }
    assert labels
    return labels


def read_tool_error(page):
    """Return the reason why the active tool has no preview, or "" if it accepts its inputs."""
    status = next(iterate_elements(page.panels["tool-status"]["children"]))
    is_accepted = status["className"] == "summary" or status["children"] == "This would change nothing."
    return "" if is_accepted else status["children"]


def read_panel_errors(page):
    errors = [element for element in list_elements(page) if element.get("className") == "error-message"]
    return " ".join(extract_text(element["children"]) for element in errors)


def assert_names_input(message, label, value):
    assert label in message
    assert f"'{value}'" in message
    assert not PYTHON_NAME_PATTERN.search(message)


def sweep_input(page, name, label, read_error):
    """Enter each test value in the field `name`. Non-numbers must be rejected, and every error must name the input."""
    previous_value = page.view["fields"].get(name)
    for value in NON_NUMBERS + EXTREME_NUMBERS:
        message = read_error(page.set_field(name, value))
        if message or value in NON_NUMBERS:
            assert_names_input(message, label, value)
    page.set_field(name, previous_value)


@pytest.mark.parametrize("link", CLASSES_BY_LINK)
def test_tool_errors_name_label_and_value(open_review, link):
    page = open_review(link)
    other_units = ["outcome"] if link == "identity" else ["ratio", "outcome"]
    for tool, options in TOOL_OPTIONS:
        for unit in ["score", *other_units * (tool in TOOLS_IN_GRAPH_UNIT)]:
            page.set_field("unit", unit).send_command("use_tool", tool=tool, **options)
            for name, label in find_input_labels(page, "tool.").items():
                sweep_input(page, name, label, read_tool_error)


@pytest.mark.parametrize(
    ("tool", "low_field", "high_field"),
    [("cap", "tool.value.floor", "tool.value.ceiling"), ("flatten", "select.low.0", "select.high.0")],
)
def test_reversed_limits_error_names_both_inputs(open_review, tool, low_field, high_field):
    page = open_review("logit").send_command("use_tool", tool=tool)
    message = read_tool_error(page.set_field(low_field, "6").set_field(high_field, "2"))
    labels = find_input_labels(page, "")
    assert_names_input(message, labels[low_field], "6")
    assert_names_input(message, labels[high_field], "2")


def test_selection_errors_name_label_and_value(open_review):
    page = open_review("logit").send_command("use_tool", tool="flatten")
    for name, label in find_input_labels(page, "select.").items():
        sweep_input(page, name, label, read_tool_error)


def test_threshold_errors_name_label_and_value(open_review, table_path):
    page = open_review("logit", table_path).render_slow_panels().send_command("open_dialog", name="table")
    ((name, label),) = find_input_labels(page, "binding.threshold").items()
    for value in [*NON_NUMBERS, "-5", "0", "100", "150"]:
        assert_names_input(page.set_field(name, value).notice, label, value)


def test_what_if_errors_name_label_and_value(open_review):
    page = open_review("logit").send_command("list_cases", rows="all").render_slow_panels()
    for name, label in find_input_labels(page, "what_if.").items():
        sweep_input(page, name, label, lambda page: read_panel_errors(page.render_slow_panels()))


def test_training_errors_name_label_and_value(serve, table_path):
    page = DashboardClient(serve().url).open_files(table_path, to="drafts")
    for name, label in find_input_labels(page, "train.").items():
        sweep_input(page, name, label, lambda page: read_panel_errors(page.render_slow_panels()))


@pytest.mark.parametrize(
    ("name", "label", "value"),
    [
        ("train.bins", "Bins per graph", "2"),
        ("train.pairs", "Pairs", "-1"),
        ("train.share", "Share to hold out (%)", "99"),
    ],
)
def test_train_rejects_out_of_range_value(serve, table_path, name, label, value):
    page = DashboardClient(serve().url).open_files(table_path, to="drafts")
    assert_names_input(page.set_field(name, value).send_command("train").notice, label, value)


def test_sql_export_errors_name_label_and_value(open_review):
    page = open_review("logit").send_command("open_dialog", name="export")
    for name, label, value in [
        ("dialog.table", "Table", ""),
        ("dialog.table", "Table", "schema."),
        ("dialog.keep", "Id column", "Prediction"),
    ]:
        assert_names_input(page.set_field(name, value).send_command("export", to="sql").notice, label, value)
        assert "download" not in page.effects
        assert page.view["dialog"] == "export"
        page.set_field(name, None)
    assert "download" in page.send_command("export", to="sql").effects

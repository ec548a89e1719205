"""For every link, class, unit and term order, a typed or dragged value is the value that is then displayed."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model import ContinuousAxis, Feature, Model, Term
from tests.support.dashboard_client import DashboardClient

INVERSE_LINKS = {
    "identity": lambda scores: scores,
    "log": np.exp,
    "logit": special.expit,
    "probit": stats.norm.cdf,
    "cloglog": stats.gumbel_l.cdf,
    "loglog": stats.gumbel_r.cdf,
    "cauchit": stats.cauchy.cdf,
    "mlogit": lambda scores: special.softmax(scores, axis=-1),
    "vlogit": special.expit,
}
BINARY_LINKS = ["logit", "probit", "cloglog", "loglog", "cauchit"]
CLASSES = dict.fromkeys(BINARY_LINKS, ("alive", "dead")) | dict.fromkeys(
    ["mlogit", "vlogit"], ("a", "b", "c")
)
#: The link and the displayed class.
TASKS = [("identity", None), ("log", None), ("mlogit", "b"), ("vlogit", "c")]
TASKS += [(link, label) for link in BINARY_LINKS for label in CLASSES[link]]
#: The real bins of `x` from 2 to under 6.
SELECTED_BINS = slice(2, 6)


def build_model(link):
    rng, classes = np.random.default_rng(1), CLASSES.get(link)
    output_count = 3 if link in ("mlogit", "vlogit") else 1
    x, y = ContinuousAxis("x", np.arange(1.0, 8.0)), ContinuousAxis("y", np.array([4.0]))
    terms = tuple(
        Term(axes, rng.uniform(-0.4, 0.4, (*shape, output_count)), np.ones(shape))
        for axes, shape in (((x,), (x.size,)), ((x, y), (x.size, y.size)))
    )
    features = tuple(Feature(name, "continuous", (0.0, 8.0)) for name in "xy")
    return Model(features, terms, rng.uniform(0.1, 0.3, output_count), link, classes, target_name="status")


def compute_values(model, key, unit, label):
    """Compute a term's displayed values without the product's conversions."""
    scores, is_first_class = model.get_term(key).scores, label == "alive"
    output_index = model.classes.index(label) if model.n_outputs > 1 else 0
    if unit != "outcome":
        signed = -scores[..., output_index] if is_first_class else scores[..., output_index]
        return np.exp(signed) if unit == "ratio" else signed
    responses = INVERSE_LINKS[model.link](scores + model.intercept)[..., output_index]
    return 100 * (1 - responses if is_first_class else responses) if label else responses


def read_graph(page):
    """Read the front layer's values in the real bins, with `x` as the first axis."""
    traces = page.panels["graph"]["figure"]["data"]
    if traces[0]["type"] == "heatmap":
        front = [trace for trace in traces if "coloraxis" in trace][-1]
        return np.array(front.get("text", front["z"]), dtype=float)[2:-2, 2:-2].T
    lines = (trace for trace in traces if trace.get("meta") == "front" and trace["mode"] == "lines")
    return np.array(next(lines)["y"][:-1])


class Editor:
    """A page with `x` from 2 to under 6 selected, in one unit."""

    def __init__(self, page, key, unit, label):
        self.page, self.key, self.unit, self.label = page, key, unit, label
        fields = {"unit": unit, "select.low.0": "2", "select.high.0": "6"}
        commands = [("field", {"name": name, "value": value}) for name, value in fields.items()]
        page.run_commands(page.build_commands(("open_term", {"term": list(key)}), *commands))
        self.before = read_graph(page)

    def read_preview(self):
        """Return the previewed values in the selection, and the summary."""
        values = read_graph(self.page)
        np.testing.assert_array_equal(
            np.delete(values, SELECTED_BINS, 0), np.delete(self.before, SELECTED_BINS, 0)
        )
        return values[SELECTED_BINS], self.page.read_text("tool-status")

    def preview_tool(self, tool, **options):
        self.page.send_command("use_tool", tool=tool, **options)
        return self.read_preview()

    def check_export(self):
        """Apply the preview, compare it with the exported model and history, and undo it."""
        previewed, summary = read_graph(self.page), self.page.read_text("tool-status")
        self.page.run_commands(
            self.page.build_commands(("field", {"name": "reason", "value": "Test"}), ("apply", {}))
        )
        document = parse_document(self.page.download_export().content)
        exported = compute_values(document.model, self.key, self.unit, self.label)
        np.testing.assert_allclose(exported[(slice(1, -1),) * len(self.key)], previewed)
        assert document.entries[-1].summary == summary
        self.page.send_command("undo")


def open_page(serve, tmp_path, link, label):
    model = build_model(link)
    (tmp_path / "model.json").write_bytes(encode_document(Document(model, model)))
    table = pd.DataFrame(
        {"x": np.arange(700) % 7, "y": 1, "status": np.resize(model.classes or [1.0, 2.0], 700)}
    )
    table.to_csv(tmp_path / "table.csv", index=False)
    page = (
        DashboardClient(serve().url)
        .open_files(tmp_path / "model.json", tmp_path / "table.csv")
        .send_command("close_dialog")
    )
    if label:
        page.set_field("binding.positive" if link in BINARY_LINKS else "class", label)
    return page


def check_typed_values(editor):
    before, is_ratio = editor.before[SELECTED_BINS], editor.unit == "ratio"
    is_percent = editor.unit == "outcome" and editor.label is not None
    floor, ceiling = np.quantile(before, [0.3, 0.7]).round(3).tolist()
    prefix, suffix = "× " * is_ratio, "%" * is_percent

    values, summary = editor.preview_tool("set_value", value=str(floor))
    np.testing.assert_allclose(values, floor)
    assert f"to {prefix}{floor:g}{suffix}" in summary
    assert (f"'{editor.label}'" if editor.label else "status") in summary
    title = editor.page.panels["graph"]["figure"]["layout"]["yaxis"]["title"]["text"]
    assert len(editor.key) > 1 or title.split()[0].lower() in summary

    values, summary = editor.preview_tool("cap", **{"value.floor": str(floor), "value.ceiling": str(ceiling)})
    np.testing.assert_allclose(values, before.clip(floor, ceiling))
    assert f"at least {prefix}{floor:g}{suffix} and at most {prefix}{ceiling:g}{suffix}" in summary

    values, summary = editor.preview_tool("shift", value="1.25")
    np.testing.assert_allclose(values, before * 1.25 if is_ratio else before + 1.25)
    assert ("by × 1.25" if is_ratio else "by +1.25" + " percentage points" * is_percent) in summary

    # A drag replaces any other tool, and a second drag continues the first.
    editor.page.send_command("use_tool", tool="flatten")
    editor.page.send_command("drag_shift", start=1, end=1.5).send_command("drag_shift", start=2, end=2.5)
    np.testing.assert_allclose(editor.read_preview()[0], before * 1.88 if is_ratio else before + 1)


def check_shape_tools(editor):
    convert_to_axis = np.log if editor.unit == "ratio" else np.asarray
    before = convert_to_axis(editor.before[SELECTED_BINS])
    neutral = convert_to_axis(editor.preview_tool("flatten", to="zero")[0])
    assert np.ptp(neutral) < 1e-9
    np.testing.assert_allclose(
        convert_to_axis(editor.preview_tool("rescale", factor="0.5")[0]), (before + neutral) / 2
    )
    np.testing.assert_allclose(
        convert_to_axis(editor.preview_tool("interpolate")[0]), np.linspace(before[0], before[-1], 4)
    )
    for tool, options in (("flatten", {}), ("simplify", {"steps": "1"})):
        assert np.ptp(editor.preview_tool(tool, **options)[0], axis=0).max() < 1e-9
    assert (
        np.ptp(
            np.sign(np.diff(editor.preview_tool("smooth", curve="polynomial", degrees="1")[0], axis=0)),
            axis=0,
        ).max()
        == 0
    )
    for direction, sign in (("up", 1), ("down", -1)):
        values, summary = editor.preview_tool(
            "monotonize", direction=direction, every_case=False, edges=False
        )
        assert (sign * np.diff(values, axis=0)).min() > -1e-9
        assert ("only rise" if sign > 0 else "only fall") in summary


@pytest.mark.parametrize(("link", "label"), TASKS)
def test_every_tool_uses_displayed_scale(serve, tmp_path, link, label):
    page = open_page(serve, tmp_path, link, label)
    units = ["score", "outcome"] + ["ratio"] * (link in ("log", "logit", "mlogit", "vlogit"))
    for key in (("x",), ("x", "y")):
        for unit in units:
            editor = Editor(page, key, unit, label)
            check_shape_tools(editor)
            check_typed_values(editor)
            editor.check_export()


def test_monotonize_feature_uses_positive_class(serve, tmp_path):
    page = open_page(serve, tmp_path, "logit", "alive").send_command("open_term", term=["x"])
    page.send_command("use_tool", tool="monotonize", direction="up").set_field("reason", "Test").send_command(
        "apply"
    )
    model = parse_document(page.download_export().content).model
    total = model.get_term(("x",)).scores[:, None] + model.get_term(("x", "y")).scores
    assert np.diff(total[1:-1], axis=0).max() <= 0
    assert "only rise for every case (chance of status = 'alive')" in page.notice
    assert "status = 'alive' never falls" in page.render_slow_panels().read_text("term-guarantee")


def test_softmax_heatmap_is_coloured_by_displayed_risk(serve, tmp_path):
    page = (
        open_page(serve, tmp_path, "mlogit", "b")
        .send_command("open_term", term=["x", "y"])
        .set_field("unit", "outcome")
    )
    heatmap = page.panels["graph"]["figure"]["data"][0]
    colours, risks = (np.array(heatmap[name], dtype=float).ravel() for name in ("z", "text"))
    np.testing.assert_array_equal(colours.argsort(), risks.argsort())


def test_tools_validate_risk_range(serve, tmp_path):
    page = (
        open_page(serve, tmp_path, "mlogit", "b")
        .send_command("open_term", term=["x"])
        .set_field("unit", "outcome")
    )
    for tool, value in (("set_value", "100"), ("set_value", "-1"), ("shift", "90")):
        assert "must be between 0 and 100%" in page.send_command(
            "use_tool", tool=tool, value=value
        ).read_text("tool-status")
    page.send_command("use_tool", tool="cap", **{"value.floor": "0", "value.ceiling": "15"})
    assert read_graph(page).max() == pytest.approx(15)


def test_graph_annotations_use_positive_class(serve, tmp_path):
    page = (
        open_page(serve, tmp_path, "logit", "dead")
        .send_command("open_term", term=["x"])
        .set_field("overlay", True)
    )

    def read_overlay():
        traces = page.panels["graph"]["figure"]["data"]
        return np.array(next(trace["y"] for trace in traces if trace.get("meta") == "observed"))

    for_second_class = read_overlay()
    page.set_field("binding.positive", "alive").set_field("form", "table")
    assert for_second_class.any()
    np.testing.assert_allclose(read_overlay(), -for_second_class)
    assert "Log-odds of status = 'alive'" in str(page.panels["term-table"])
    page.set_field("overlay", False).set_field("unit", "outcome").send_command("open_term", term=["x", "y"])
    colour_bar = page.panels["graph"]["figure"]["layout"]["coloraxis"]["colorbar"]
    expected = 100 * special.expit(np.array(colour_bar["tickvals"]) - build_model("logit").intercept)
    assert colour_bar["ticktext"] == [f"{risk:.3g}%" for risk in expected]

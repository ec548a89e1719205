import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from app.cli.main import cli
from app.report import report_page
from ebm_engine import editing as e
from ebm_engine.editing import Region
from ebm_engine.editing.edits import Refit
from ebm_engine.editing.history import get_current_time
from ebm_engine.editing.replay import replay_entries
from ebm_engine.evaluation import notes
from ebm_engine.evaluation.edit_impact.bin_weight_estimate import estimate_training_impact
from ebm_engine.evaluation.findings import Expectation, scan_model
from ebm_engine.evaluation.findings.guarantees import check_guarantees
from ebm_engine.figures.plot_data import PlotData
from ebm_engine.figures.svg import render_svg
from ebm_engine.figures.terms import build_term_figure
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.documents.writer import encode_document, save_json
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term, scoring
from ebm_engine.model.hashing import hash_model
from ebm_engine.model.inputs import parse_rows
from tests.support.datasets import bind_frame, generate_frame
from tests.support.documents import BINARY, build_edited_document
from tests.support.factories import generate_model

MARKUP = "</style></svg><script>alert('x')</script>&amp;"


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text_chunks = [], [], []
        self.feed(html)
        self.text = " ".join("".join(self.text_chunks).split())
        self.graphs = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", html)]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text_chunks.append(data)


def build_step_model():
    """Build a binary model of one term that scores 0 below 5 and 1 from 5, with 75% of the weight below."""
    term = Term(
        (ContinuousAxis("x", np.array([5.0])),), np.array([[0.0], [0], [1], [0]]), np.array([0, 75.0, 25, 0])
    )
    return Model((Feature("x", "continuous", (0.0, 10.0)),), (term,), np.zeros(1), "logit", (0, 1))


@pytest.mark.parametrize("seed", range(4))
def test_report_lists_every_edit_type(seed):
    model = generate_model(seed)
    document = build_edited_document(
        model,
        e.Shift(term=("x",), where=(Region("x", 2.2, 60),), amount=0.7),
        e.Flatten(term=("colour", "x"), where=(Region("colour", categories=("red",), missing=True),)),
        e.Rescale(term=("x", "grade", "y"), factor=0.5),
        e.Monotonize(term=("grade",)),
        e.Purify(term=("x", "y")),
        e.RemoveFeature(feature="y"),
        e.Recalibrate(shift=(0.1,) * model.n_outputs),
        e.Describe(feature="x", display_name="Dose", unit="mg"),
        2,
    )
    for dataset in (None, bind_frame(model, generate_frame(model))):
        html = report_page(document, dataset)
        page = ParsedPage(html)
        for entry in document.entries:
            assert f"{entry.id}. {entry.summary} {entry.author}," in page.text
            assert f"Reason: {entry.reason} Impact:" in page.text
        assert hash_model(document.model) in page.text
        assert hash_model(model) in page.text
        assert "Reverted later" in page.text
        assert len(page.graphs) > 15
        assert not re.search(r"\b(nan|None(?! (of|are|were))|inf)\b", html)
        assert all(link.startswith("#") and f'id="{link[1:]}"' in html for link in page.links)


def test_report_shows_statistics_without_data_values():
    model = generate_model(BINARY)
    frame = generate_frame(model).assign(patient="Private Name").astype({"x": object})
    frame.loc[0, ["x", "colour"]] = ["private note", "private colour"]
    document = build_edited_document(model, e.Shift(term=("y",), where=(Region("y", 4.0),), amount=3))
    text = ParsedPage(report_page(document, bind_frame(model, frame))).text
    rows = parse_rows(model, frame)
    before, after = (
        roc_auc_score(frame.outcome, scoring.compute_scores(version, rows))
        for version in (model, document.model)
    )
    assert f"AUC {before:.3f} before and {after:.3f} after, worse by more than chance." in text
    assert f"{(frame.y >= 4).sum()} of 600 cases get another prediction" in text
    assert "Not readable as a number: x (1 case)." in text
    assert "private" not in text.lower()


def test_report_marks_refit_table_as_training_data():
    model = generate_model(BINARY)
    refitted = tuple(replace(term, scores=term.scores / 2) for term in model.terms)
    document = build_edited_document(
        model, Refit(refitted=refitted, shift=(0.1,), n_locked=0, n_rows=600, table_hash="same")
    )
    dataset = bind_frame(model, generate_frame(model))
    for digest, is_marked in (("same", True), ("other", False)):
        text = ParsedPage(
            report_page(document, replace(dataset, binding=replace(dataset.binding, table_hash=digest)))
        ).text
        assert ("fitted to these cases, so" in text) == is_marked
        assert "It also changed" in text


def test_replay_skips_refit():
    model = generate_model(BINARY)
    refitted = tuple(replace(term, scores=term.scores / 2) for term in model.terms)
    document = build_edited_document(
        model, Refit(refitted=refitted, shift=(0.1,), n_locked=0, n_rows=600, table_hash="same")
    )
    assert (
        replay_entries(model, document.entries, generate_model(BINARY + 4)).outcomes[0].status
        == "no longer applies"
    )


def test_report_escapes_user_text():
    term = Term(
        (CategoricalAxis.from_labels(MARKUP, ["<i>", MARKUP, "\x01"]),), np.arange(5.0)[:, None], np.ones(5)
    )
    model = Model((Feature(MARKUP, "nominal"),), (term,), np.zeros(1), "logit", ("<a>", MARKUP))
    document = build_edited_document(model, e.Shift(term=(MARKUP,), amount=1))
    entry = replace(document.entries[0], author=MARKUP, reason=MARKUP)
    review_notes = (
        notes.signed_off(model, MARKUP, MARKUP),
        notes.Commented(author="a", time=get_current_time(), term=(MARKUP,), text=MARKUP),
    )
    page = ParsedPage(report_page(replace(document, entries=(entry,), notes=review_notes), name=MARKUP))
    assert not {"script", "i"} & set(page.tags)
    assert page.text.count(MARKUP) >= 9
    assert "<i>" in page.graphs[0].itertext()


def test_report_reflects_review_notes():
    model = e.apply(generate_model(BINARY), e.Rescale(term=("x",), factor=30))
    review_notes = [
        notes.signed_off(model, "The Board", "Approved."),
        notes.create_dismissal_note(scan_model(model)[0], "We know.", "a"),
    ]
    signed = ParsedPage(report_page(build_edited_document(model, notes=review_notes))).text
    assert "Signed off by The Board" in signed
    assert "Reason: We know." in signed
    voided = ParsedPage(
        report_page(build_edited_document(model, e.Shift(term=("y",), amount=1), notes=review_notes))
    ).text
    assert "changed after its sign-off" in voided
    assert "Signed off by" not in voided


def test_check_guarantees_uses_final_model():
    lower_tail = e.Shift(term=("x",), where=(Region("x", 8.0),), amount=-0.5)
    increasing = [Expectation("x", "should rise")]
    for steps, holds in [
        ([lower_tail, e.Monotonize(term=("x",))], True),
        ([lower_tail, e.Monotonize(term=("x",)), lower_tail], False),
    ]:
        document = build_edited_document(build_step_model(), *steps)
        # An edit that imposes an expected direction adds no second guarantee.
        for expectations, source in ((increasing, increasing[0]), ((), 2)):
            results = check_guarantees(document.original, document.entries, document.model, expectations)
            assert [(item.holds, item.source) for item in results] == [(holds, source)]


def test_estimate_training_impact_uses_bin_weights():
    model = build_step_model()
    assert estimate_training_impact(
        model, e.apply(model, e.Shift(term=("x",), where=(Region("x", 5.0),), amount=2))
    ) == (0.25, 0.5)
    assert estimate_training_impact(model, e.apply(model, e.Centre(term=("x",)))) == (0, 0)
    assert estimate_training_impact(model, e.apply(model, e.Recalibrate(shift=(0.5,)))) == (1, 0.5)


def test_render_svg_aligns_step_with_axis_ticks():
    svg = ElementTree.fromstring(
        render_svg(build_term_figure(PlotData(build_step_model(), ("x",))), 400, 240, has_titles=True)
    )
    x_ticks = {
        element.text: float(element.get("x")) for element in svg if element.get("text-anchor") == "middle"
    }
    y_ticks = {
        element.text: float(element.get("y")) - 3 for element in svg if element.get("text-anchor") == "end"
    }
    curve = next(element.get("d") for element in svg if element.get("stroke-width") == "1.4")
    start, low, _, _, step, high, end = map(float, re.findall(r"[\d.]+", curve))
    expected = [x_ticks["0"], y_ticks["0"], (x_ticks["4"] + x_ticks["6"]) / 2, y_ticks["1"], x_ticks["10"]]
    assert [start, low, step, high, end] == pytest.approx(expected, abs=0.11)


@pytest.mark.parametrize("name", ["pneumonia-edited.gamchanger", "iowa-house-regression-model.json"])
def test_report_renders_real_models(shared, name):
    assert len(ParsedPage(report_page(load_document(shared / "models/gamchanger" / name))).graphs) >= 8


def test_report_command_applies_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = generate_model(BINARY)
    save_json(encode_document(build_edited_document(model, e.Shift(term=("x",), amount=1))), "model.json")
    generate_frame(model).to_csv("cases.csv", index=False)
    command_line = "report model.json --data cases.csv --threshold 0.2 --training-data -o report.html"
    assert CliRunner().invoke(cli, command_line.split(), catch_exceptions=False).exit_code == 0
    text = ParsedPage((tmp_path / "report.html").read_text(encoding="utf-8")).text
    assert "threshold of 20.0%" in text
    assert "fitted to these cases, so" in text

"""Replay of a review's edits on a retrained model."""

import json

import numpy as np
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from app.cli.main import cli
from ebm_engine import editing as e
from ebm_engine.editing import Region
from ebm_engine.editing.history import get_current_time
from ebm_engine.editing.monotone import check_monotone
from ebm_engine.errors import InputError
from ebm_engine.evaluation import notes
from ebm_engine.evaluation.findings import Expectation
from ebm_engine.formats.documents.reader import load_document, parse_document
from ebm_engine.formats.documents.writer import encode_document, save_json
from ebm_engine.formats.replaying import carry_over
from ebm_engine.model import REAL, CategoricalAxis, ContinuousAxis, Term, scoring
from ebm_engine.model.hashing import hash_model
from ebm_engine.model.inputs import parse_rows
from ebm_engine.model.rebinning import transpose_term
from tests.support.documents import BINARY, MULTICLASS, REGRESSION, build_edited_document
from tests.support.factories import generate_model, generate_rows
from tests.support.model_variants import reorder_classes

RED_AND_BLUE = (Region("colour", categories=("red", "blue")),)
EDITS = [
    e.Shift(term=("x",), where=(Region("x", 2.2, 6.1),), amount=0.7),
    e.SetValue(term=("colour",), where=RED_AND_BLUE, value=0.3),
    e.Cap(term=("x", "y"), where=(Region("y", 4.4),), ceiling=-0.1),
    e.Monotonize(term=("y",), direction="down"),
    e.Restore(term=("x",), where=(Region("x", 5.0),)),
    e.TreatMissingAs(feature="grade", value="mid"),
    e.RemoveTerm(term=("y", "grade")),
]


def compute_scores(model):
    return scoring.compute_scores(model, parse_rows(model, generate_rows(0)))


@pytest.mark.parametrize("seed", range(4))
def test_replay_equals_direct_edits(seed):
    target_model = generate_model(seed + 4)
    transposed_model = replace(
        target_model, terms=tuple(transpose_term(term, term.features[::-1]) for term in target_model.terms)
    )
    result = carry_over(
        build_edited_document(generate_model(seed), *EDITS), build_edited_document(transposed_model)
    )
    document = parse_document(encode_document(result.document))
    np.testing.assert_allclose(
        compute_scores(document.model),
        compute_scores(build_edited_document(target_model, *EDITS).model),
        atol=1e-12,
    )
    assert hash_model(document.original) == hash_model(target_model)
    applied = [outcome.entry for outcome in result.replay.outcomes if outcome.status == "applied"]
    assert len(applied) >= len(EDITS) - 1
    assert [(entry.author, entry.reason) for entry in document.entries] == [
        (entry.author, entry.reason) for entry in applied
    ]


def test_replay_inverts_signs_for_opposite_class_order():
    note = notes.Expected(author="a", time=get_current_time(), expectation=Expectation("x", "should rise"))
    increasing_edit = e.MonotonizeFeature(feature="x", direction="up")
    source = build_edited_document(generate_model(BINARY), *EDITS, increasing_edit, notes=[note])
    target_model = generate_model(BINARY + 4)
    unmirrored, mirrored = (
        carry_over(source, build_edited_document(model))
        for model in (target_model, reorder_classes(target_model, [1, 0], -1))
    )
    assert mirrored.replay.is_mirrored
    np.testing.assert_allclose(
        compute_scores(mirrored.document.model), -compute_scores(unmirrored.document.model), atol=1e-6
    )
    assert mirrored.document.notes[0].expectation == Expectation("x", "should rise", 1)
    assert mirrored.contradictions == []


def test_replay_matches_classes_by_name():
    edit, target_model = e.Shift(term=("x",), amount=1, class_label="b"), generate_model(MULTICLASS + 4)
    result = carry_over(
        build_edited_document(generate_model(MULTICLASS), edit),
        build_edited_document(reorder_classes(target_model, [1, 2, 0])),
    )
    np.testing.assert_allclose(
        compute_scores(result.document.model)[:, 0], compute_scores(target_model)[:, 1] + 1
    )


def test_replay_requires_positive_class_for_ambiguous_labels():
    source = build_edited_document(generate_model(BINARY), EDITS[0])
    assert carry_over(
        source, build_edited_document(replace(source.original, classes=("yes", "no")))
    ).replay.is_mirrored
    named = build_edited_document(replace(source.original, classes=("dead", "well")))
    with pytest.raises(InputError, match="name the positive class"):
        carry_over(source, named)
    assert carry_over(source, named, "dead").replay.is_mirrored


def test_replay_rejects_different_link():
    source = build_edited_document(generate_model(BINARY), EDITS[0])
    with pytest.raises(InputError, match="different scales"):
        carry_over(source, build_edited_document(generate_model(REGRESSION)))


@pytest.mark.parametrize("edit", [e.Monotonize(term=("x",)), e.MonotonizeFeature(feature="x")])
def test_replay_keeps_resolved_auto_direction(edit):
    def build_model(values):
        term = Term((ContinuousAxis("x", np.arange(1.0, 5)),), np.array([0, *values, 0.0])[:, None])
        return replace(generate_model(BINARY), terms=(term,))

    result = carry_over(
        build_edited_document(build_model([0, 1, 0.5, 2, 3]), edit),
        build_edited_document(build_model([3, 4, 2, 1, 0])),
    )
    assert check_monotone(result.document.model, "x", "up").holds


def test_replay_reports_cause_of_skipped_edits():
    source = build_edited_document(
        generate_model(BINARY),
        e.Shift(term=("colour",), where=RED_AND_BLUE, amount=1),
        e.Flatten(term=("x", "y")),
        e.RemoveTerm(term=("x", "y")),
        e.Recalibrate(shift=(0.2,), aim="a prevalence of 5%"),
        e.Shift(term=("y",), where=(Region("y", 3),), amount=1),
        e.Rescale(term=("x",), factor=2),
        6,
        e.Rescale(term=("grade",), factor=0),
    )
    terms = [
        Term((CategoricalAxis.from_labels("colour", ["green", " Red"]),), np.zeros((4, 1))),
        Term((CategoricalAxis.from_labels("y", ["1", "2"]),), np.zeros((4, 1))),
        source.original.get_term(("x",)),
        source.original.get_term(("grade",)),
    ]
    terms.append(Term((*terms[2].axes, *terms[3].axes), np.ones((*terms[2].shape, 5, 1))))
    result = carry_over(source, build_edited_document(replace(source.original, terms=tuple(terms))))
    assert [(outcome.status, *outcome.remarks) for outcome in result.replay.outcomes] == [
        ("applied in part", "In the new model, 'colour' has no category 'blue'."),
        ("no longer applies", "The new model does not use the term 'x & y'."),
        ("not needed",),
        (
            "no longer applies",
            "Its numbers were worked out for the earlier model; do it again on the new one.",
        ),
        ("no longer applies", "'y' was a number, and in the new model it is a category."),
        ("reverted",),
        ("applied", "The new model also reads 'grade' in 'x & grade', which this edit leaves as it is."),
    ]
    assert result.document.model.get_term(("colour",)).scores[REAL, 0].tolist() == [0, 1]
    assert result.document.model.get_term(("x",)) is terms[2]


def test_replay_reproduces_gam_changer_history(shared):
    for path in (shared / "models/gamchanger").glob("*.gamchanger"):
        source = load_document(path)
        document = parse_document(
            encode_document(carry_over(source, build_edited_document(source.original)).document)
        )
        assert document.entries
        assert hash_model(document.model) == hash_model(source.model)


def test_replay_command_writes_diffable_model(tmp_path, monkeypatch):
    def run_command(line):
        return CliRunner().invoke(cli, line.split(), catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    save_json(
        encode_document(build_edited_document(generate_model(BINARY), EDITS[0], e.Recalibrate(shift=(1,)))),
        "old.json",
    )
    save_json(encode_document(build_edited_document(generate_model(BINARY + 4))), "new.json")
    assert run_command("replay old.json new.json -o out.json --strict").exit_code == 1
    assert "no history" in run_command("replay new.json old.json -o out.json").stderr
    assert not (tmp_path / "out.json").exists()
    assert "No longer applies: Recalibrate" in run_command("replay old.json new.json -o out.json").stdout
    assert "1 of 8 terms differ" in run_command("diff new.json out.json -o diff.html").stdout
    assert (tmp_path / "diff.html").read_text().count("<svg") == 1
    first_term = json.loads(run_command("diff new.json out.json --json").stdout)["terms"][0]
    assert (first_term["features"], first_term["largest"]) == (["x"], pytest.approx(0.7))

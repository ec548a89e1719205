import json

import numpy as np
import pytest
from msgspec.structs import replace

from ebm_engine.editing import Describe, Recalibrate, Region, RemoveFeature, Shift, apply
from ebm_engine.editing.history import get_current_time
from ebm_engine.errors import InputError
from ebm_engine.evaluation import notes
from ebm_engine.evaluation.findings import Expectation, Finding
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.interpretml.writer import DETAIL_LEVELS
from ebm_engine.formats.documents.reader import load_document, parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model import CategoricalAxis, Term
from ebm_engine.model.hashing import hash_model
from ebm_engine.model.rebinning import transpose_term
from tests.support.factories import generate_model

BINARY, MULTICLASS = 2, 3
NOTE_METADATA = {"author": "reviewer", "time": get_current_time()}
FINDING = Finding(id="jump|x|5", kind="jump", features=("x",), message="A jump.", score=1, term=("x",))


def round_trip_document(model, detail="all", **fields):
    return parse_document(encode_document(Document(model, model, **fields), detail))


@pytest.mark.parametrize("detail", DETAIL_LEVELS)
def test_model_hash_is_unchanged_by_export(detail):
    for seed in range(8):
        model = apply(generate_model(seed), Shift(term=("x", "y"), where=(Region("x", 3.3, 7.7),), amount=1))
        partial_axis = CategoricalAxis.from_labels("colour", ["grey", "1.0"])
        scores = np.random.default_rng(seed).normal(size=(4, 5, model.n_outputs))
        model = replace(
            model, terms=(*model.terms, Term((partial_axis, model.get_term(("grade",)).axes[0]), scores))
        )
        assert hash_model(round_trip_document(model, detail).model) == hash_model(model)


def test_real_model_hash_is_unchanged_by_export(shared):
    for name in ("written_by_0.7.6.json", "gamchanger/pneumonia-model.json"):
        model = load_document(shared / "models" / name).model
        assert hash_model(round_trip_document(model, "minimal").model) == hash_model(model)


def test_model_hash_depends_on_content_not_layout():
    model = generate_model(BINARY)
    edits = [
        Shift(term=("x",), where=(Region("x", 3.3),), amount=1e-12),
        Shift(term=("x",), where=(Region("x", 3.31),), amount=1e-12),
        Shift(term=("x",), where=(Region("x", values=False, missing=True),), amount=1),
        Shift(term=("colour", "x"), where=(Region("colour", values=False, unseen=True),), amount=1),
        Shift(term=("colour",), where=(Region("colour", categories=("red",)),), amount=1),
        Recalibrate(shift=(1e-12,)),
        Describe(feature="x", unit="mg"),
    ]
    others = [replace(model, classes=(1, 0)), replace(model, link="probit")]
    hashes = {hash_model(item) for item in (model, *others, *(apply(model, edit) for edit in edits))}
    assert len(hashes) == 3 + len(edits)
    transposed_terms = tuple(transpose_term(term, term.features[::-1]) for term in reversed(model.terms))
    assert hash_model(replace(model, terms=transposed_terms)) == hash_model(model)


def test_standing_invalidates_approvals_after_edit():
    model = generate_model(BINARY)
    review_notes = [
        notes.create_reviewed_note(model, key, "first") for key in [("x",), ("y",), ("y", "x"), ("grade",)]
    ]
    review_notes += [
        notes.Unreviewed(term=("grade",), **NOTE_METADATA),
        notes.signed_off(model, "first", "Fit for use."),
    ]
    state = notes.standing(review_notes, model)
    assert (state.signers, state.is_voided, state.n_reviewed) == (["first"], False, 3)
    assert state.get_term_status(("x", "y")) == "reviewed"
    later = notes.standing([*review_notes, review_notes[0], notes.signed_off(model, "second")], model)
    assert [item.n_later_notes for item in later.signatures] == [1, 0]

    edited = apply(model, Shift(term=("x",), amount=0.1))
    state = notes.standing(review_notes, edited)
    assert (state.is_signed, state.is_voided, state.n_reviewed) == (False, True, 2)
    statuses = [state.get_term_status((name,)) for name in ("x", "y", "grade")]
    assert statuses == ["edited since", "reviewed", "unreviewed"]
    assert notes.standing([*review_notes, notes.signed_off(edited, "second")], edited).signers == ["second"]


def test_standing_applies_latest_note():
    model = generate_model(BINARY)
    increasing, decreasing = Expectation("x", "should rise"), Expectation("x", "should fall")
    review_notes = [notes.Expected(expectation=item, **NOTE_METADATA) for item in (increasing, decreasing)]
    review_notes.append(notes.create_dismissal_note(FINDING, "Known.", "reviewer"))
    state = notes.standing(review_notes, model)
    assert (state.expectations, state.filter_open_findings([FINDING])) == ((decreasing,), [])
    assert notes.standing(review_notes, apply(model, RemoveFeature(feature="x"))).expectations == ()
    review_notes += [
        notes.Withdrawn(expectation=decreasing, **NOTE_METADATA),
        notes.Reopened(finding=FINDING.id, **NOTE_METADATA),
    ]
    state = notes.standing(review_notes, model)
    assert (state.expectations, state.filter_open_findings([FINDING])) == ((), [FINDING])


@pytest.mark.parametrize(
    ("note", "message"),
    [
        (notes.Commented(term=("x",), text=" ", **NOTE_METADATA), "Type a comment"),
        (notes.Commented(term=("x",), text="a" * 20_001, **NOTE_METADATA), "limit"),
        (notes.Commented(term=("z",), text="a", **NOTE_METADATA), "no term"),
        (notes.create_dismissal_note(FINDING, "", "reviewer"), "Say why"),
        (notes.create_dismissal_note(FINDING, "Known.", " "), "your name"),
        (
            notes.Expected(expectation=Expectation("colour", "should rise", "a"), **NOTE_METADATA),
            "cannot be checked",
        ),
        (notes.Expected(expectation=Expectation("x", "should rise"), **NOTE_METADATA), "cannot be checked"),
    ],
)
def test_validate_note_rejects_invalid_note(note, message):
    with pytest.raises(InputError, match=message):
        notes.validate_note(note, generate_model(MULTICLASS))


def test_notes_round_trip_with_history():
    model = generate_model(BINARY)
    review_notes = (
        notes.Commented(term=("x",), text="<b>", **NOTE_METADATA),
        notes.signed_off(model, "reviewer"),
    )
    assert tuple(notes.decode_note(notes.encode_note(note)) for note in review_notes) == review_notes
    document = round_trip_document(model, notes=review_notes)
    assert document.notes == review_notes
    assert notes.standing(document.notes, document.model).is_signed
    assert parse_document(encode_document(document, history=False)).notes == ()


def test_parse_document_rejects_damaged_note():
    model = generate_model(BINARY)
    review_notes = (
        notes.Commented(term=("x",), text="<b>", **NOTE_METADATA),
        notes.signed_off(model, "reviewer"),
    )
    damaged = json.loads(encode_document(round_trip_document(model, notes=review_notes)))
    del damaged["workbench"]["notes"][1]["time"]
    with pytest.raises(InputError, match=r"damaged.*time"):
        parse_document(json.dumps(damaged).encode())

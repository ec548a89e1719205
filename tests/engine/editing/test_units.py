"""Edits with a unit or a class, outside the dashboard."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from ebm_engine import editing
from ebm_engine.editing.class_complement import restate_edit
from ebm_engine.editing.replay import replay_entries
from ebm_engine.editing.units import ValueUnit
from ebm_engine.errors import InputError
from ebm_engine.estimators.editing import reorder_model_classes
from tests.support.factories import build_edited_document, generate_model, generate_rows, score_frame

BINARY, MULTICLASS, REGRESSION = generate_model(2), generate_model(3), generate_model(0)
ROWS = generate_rows(0)


def test_decoded_edit_defaults_to_score_unit():
    edit = msgspec.json.decode(b'{"operation":"setvalue","term":["x"],"value":0.4}', type=editing.SetValue)
    assert (editing.apply(BINARY, edit).get_term(("x",)).scores == 0.4).all()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (REGRESSION, {"unit": "ratio"}, "not available with the link 'identity'"),
        (MULTICLASS, {"unit": "outcome"}, "requires a class_label"),
        (MULTICLASS, {"is_complement": True}, "requires a model with two classes"),
        (BINARY, {"unit": "percent"}, "has an invalid field"),
    ],
)
def test_apply_rejects_unsupported_unit(model, options, message):
    with pytest.raises(InputError, match=message):
        editing.apply(model, editing.SetValue(term=("x",), value=2, **options))


@pytest.mark.parametrize("edit_type", [editing.Flatten, editing.Monotonize])
def test_softmax_risk_edit_is_idempotent(edit_type):
    edit = edit_type(term=("x",), unit="outcome", class_label="b")
    assert editing.resolve_edit(edit, editing.apply(MULTICLASS, edit)).is_empty


@pytest.mark.parametrize(
    "edit",
    [
        editing.Shift(term=("x",), amount=0.5),
        editing.SetValue(term=("x",), value=0.5),
        editing.Cap(term=("x",), floor=0.1),
        editing.Flatten(term=("x",)),
        editing.Monotonize(term=("x",), direction="up"),
        editing.MonotonizeFeature(feature="x", direction="up"),
        editing.Recalibrate(shift=(0.5,)),
    ],
)
def test_restate_edit_preserves_scores(edit):
    restated = restate_edit(edit, True)
    assert restated.is_complement
    np.testing.assert_array_equal(
        *(score_frame(editing.apply(BINARY, candidate), ROWS) for candidate in (edit, restated))
    )


@pytest.mark.parametrize("is_complement", [False, True])
@pytest.mark.parametrize("classes", [(0, 1), (1, 0)])
def test_replay_sets_risk_of_same_class(classes, is_complement):
    document = build_edited_document(
        BINARY, editing.SetValue(term=("x",), value=40, unit="outcome", is_complement=is_complement)
    )
    retrained = reorder_model_classes(replace(BINARY, intercept=BINARY.intercept + 1), classes)
    result = replay_entries(BINARY, document.entries, retrained)
    unit = ValueUnit(result.model, "outcome", is_complement=is_complement != (classes == (1, 0)))
    np.testing.assert_allclose(unit.convert_scores(result.model.get_term(("x",)).scores), 40)
    assert "to 40%" in result.entries[0].summary

"""The `Draw` edit, and `Simplify` with cut points."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.interpolate import PchipInterpolator

from ebm_engine.editing import Draw, Region, Simplify, apply
from ebm_engine.editing.class_complement import restate_edit
from ebm_engine.editing.history import entry_for, propose
from ebm_engine.editing.replay import replay_entries
from ebm_engine.editing.units import ValueUnit
from ebm_engine.errors import InputError
from ebm_engine.model import ContinuousAxis, Feature, Model, Term
from tests.support.factories import score_frame

POINTS = ((1.1, 10.0), (4.0, 30.0), (6.0, 30.0), (9.3, 5.0))


def build_model(class_count=2, cuts=(2.0, 7.0)):
    output_count = class_count if class_count > 2 else 1
    axis, rng = ContinuousAxis("x", np.array(cuts)), np.random.default_rng(0)
    term = Term((axis,), rng.normal(size=(axis.size, output_count)), np.ones(axis.size))
    return Model(
        features=(Feature("x", "continuous", bounds=(0.0, 10.0)),),
        terms=(term,),
        intercept=rng.normal(size=output_count),
        link="mlogit" if class_count > 2 else "logit",
        classes=tuple("abc"[:class_count]),
    )


def compute_values(model, x, unit="score", output_index=0, is_complement=False):
    scores = score_frame(model, pd.DataFrame({"x": x})).reshape(len(x), -1) - model.intercept
    return ValueUnit(model, unit, output_index, is_complement).convert_scores(scores)


@pytest.mark.parametrize("unit", ["score", "ratio", "outcome"])
@pytest.mark.parametrize(("class_count", "is_complement"), [(2, False), (2, True), (3, False)])
def test_draw_follows_points_and_changes_nothing_outside(unit, class_count, is_complement):
    model, label = build_model(class_count), "b" if class_count == 3 else None
    edit = Draw(term=("x",), points=POINTS[::-1], unit=unit, class_label=label, is_complement=is_complement)
    edited, display = apply(model, edit), (unit, int(class_count == 3), is_complement)
    x, y = np.array(POINTS).T
    for dtype in (np.float64, np.float32):
        np.testing.assert_allclose(compute_values(edited, x.astype(dtype), *display), y)
    grid = np.linspace(x[0], x[-1], 300)
    expected = (
        np.exp(PchipInterpolator(x, np.log(y))(grid)) if unit == "ratio" else PchipInterpolator(x, y)(grid)
    )
    actual = compute_values(edited, grid, *display)
    np.testing.assert_allclose(actual, expected, atol=2)
    assert actual.max() == pytest.approx(30)
    assert (np.diff(actual[grid < 4]) > -1e-9).all()
    outside = pd.DataFrame({"x": [-5, 1.0999, 9.3001, 50, np.nan]})
    np.testing.assert_array_equal(score_frame(edited, outside), score_frame(model, outside))


@pytest.mark.parametrize("link", ["identity", "log"])
def test_draw_sets_regression_predictions(link):
    model = replace(build_model(), link=link, classes=None)
    edited, (x, y) = apply(model, Draw(term=("x",), points=POINTS, unit="outcome")), np.array(POINTS).T
    scores = score_frame(edited, pd.DataFrame({"x": x})).ravel()
    np.testing.assert_allclose(np.exp(scores) if link == "log" else scores, y)


def test_draw_is_replayed_on_other_cuts():
    model = build_model()
    proposal = propose(model, [Draw(term=("x",), points=POINTS, unit="outcome")])
    assert "10% at 1.1, 30% at 4" in proposal.summary
    replay = replay_entries(model, [entry_for(proposal, 1, 0, "tester", "Reason")], build_model(cuts=(3.0,)))
    np.testing.assert_allclose(compute_values(replay.model, [1.1, 5, 9.3], "outcome"), [10, 30, 5])


def test_restated_draw_has_same_effect():
    model, edit = build_model(), Draw(term=("x",), points=POINTS)
    expected, actual = (apply(model, item).terms[0].scores for item in (edit, restate_edit(edit, True)))
    np.testing.assert_allclose(actual, expected)


def test_simplify_steps_change_exactly_at_cut_points():
    model = build_model()
    edited = apply(model, Simplify(term=("x",), cuts=(4.3,)))
    first, second, third = model.terms[0].scores[1:4, 0]
    low, high = np.average([first, second], weights=[1, 0.46]), np.average([second, third], weights=[0.54, 1])
    for dtype in (np.float64, np.float32):
        values = compute_values(edited, np.array([0, 4.2999, 4.3, 10], dtype=dtype))
        np.testing.assert_allclose(values, [low, low, high, high], atol=1e-6)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Draw(term=("x",), points=((1, 1),)), "at least 2 points"),
        (Draw(term=("x",), points=((1, 1), (1, 2))), "Two points are at 1"),
        (Draw(term=("x",), points=((1, 1), (np.inf, 2))), "finite"),
        (Draw(term=("x",), points=((1, 1), (2, 0)), unit="ratio"), "above 0"),
        (Draw(term=("x",), points=((1, 1), (2, 100)), unit="outcome"), "between 0 and 100%"),
        (Draw(term=("x",), points=POINTS, where=(Region("x", 20),)), "outside the selection"),
        (Simplify(term=("x",)), "Exactly one"),
        (Simplify(term=("x",), steps=2, cuts=(1,)), "Exactly one"),
        (Simplify(term=("x",), cuts=(1,), where=(Region("x", 5),)), "cut point 1 is outside"),
    ],
)
def test_invalid_edit_is_rejected(edit, message):
    with pytest.raises(InputError, match=message):
        apply(build_model(), edit)

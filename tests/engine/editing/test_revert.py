"""A revert gives the model that the remaining edits would have given, without any stale fit."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from ebm_engine import ExplainableBoostingRegressor, InputError, load
from ebm_engine import editing as e
from ebm_engine.editing import Region
from ebm_engine.editing.edits import AddSpellings
from ebm_engine.editing.history import entry_for, get_current_time
from ebm_engine.editing.revert import find_reverted_ids, propose_revert
from ebm_engine.evaluation.findings import Expectation
from ebm_engine.evaluation.notes import Expected
from ebm_engine.evaluation.performance.recalibration import recalibrate_from_prior
from ebm_engine.formats.documents.writer import encode_document, save_json
from ebm_engine.model import Term
from tests.support.documents import BINARY, build_edited_document
from tests.support.factories import generate_model, generate_rows, score_frame
from tests.support.random_edits import generate_edit

ROWS = generate_rows(0)
MODEL = generate_model(BINARY)
SHIFT = e.Shift(term=("x",), where=(Region("x", high=5),), amount=-9)
RECALIBRATE = e.Recalibrate(shift=(0.4,), aim="the outcomes of 300 rows")
Y_TERM = MODEL.get_term(("y",))
REFIT = e.Refit(refitted=(Term(Y_TERM.axes, Y_TERM.scores + 1),), shift=(0.1,), n_locked=1, n_rows=300)


def assert_same_scores(actual_model, expected_model):
    np.testing.assert_allclose(score_frame(actual_model, ROWS), score_frame(expected_model, ROWS), atol=1e-9)


def test_estimator_revert_includes_dependent_fits():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=400)
    X = pd.DataFrame({"dose": dose, "proxy": dose + rng.normal(0, 0.3, 400)})
    ebm = ExplainableBoostingRegressor(interactions=0, outer_bags=2, max_rounds=60, max_bins=16).fit(X, dose)
    expected = ebm.predict(X)
    ebm.remove_features("dose").refit(X, dose).recalibrate(X, mean=3.0)
    refitted = ebm.predict(X)
    with pytest.warns(UserWarning, match=r"dependent fits with ids \[2, 3\]"):
        ebm.revert(1)
    np.testing.assert_array_equal(ebm.predict(X), expected)
    np.testing.assert_array_equal(ebm.revert(4).predict(X), refitted)


@pytest.mark.parametrize(("rule", "direction"), [("should rise", "up"), ("should fall", "down")])
@pytest.mark.parametrize("method", ["monotonize", "monotonize_feature"])
@pytest.mark.filterwarnings("ignore:The term")
def test_estimator_auto_direction_follows_expectation(tmp_path, method, rule, direction):
    note = Expected(author="tester", time=get_current_time(), expectation=Expectation("x", rule))
    save_json(encode_document(build_edited_document(MODEL, notes=[note])), tmp_path / "model.json")
    ebm = getattr(load(tmp_path / "model.json"), method)("x")
    assert ebm.history()[-1].edits[0].direction == direction


@pytest.mark.parametrize("fit", [REFIT, RECALIBRATE])
def test_revert_includes_only_dependent_fits(fit):
    later_edit = e.Rescale(term=("y",), factor=2)
    document = build_edited_document(MODEL, SHIFT, fit, later_edit, 1)
    assert find_reverted_ids(document.entries) == {1, 2}
    assert "dependent fit, edit 2" in document.entries[-1].summary
    assert_same_scores(document.model, e.apply(MODEL, later_edit))


@pytest.mark.parametrize(
    ("edit", "fit"),
    [
        (e.Describe(feature="x", unit="mg"), REFIT),
        (AddSpellings(feature="colour", spellings=(("Red", "red"),)), RECALIBRATE),
        (SHIFT, recalibrate_from_prior(MODEL, 0.2, 1e-5)),
        (SHIFT, recalibrate_from_prior(MODEL, 1e-5, 0.2)),
    ],
)
def test_revert_keeps_independent_fit(edit, fit):
    document = build_edited_document(MODEL, edit, fit, 1)
    assert find_reverted_ids(document.entries) == {1}
    assert_same_scores(document.model, e.apply(MODEL, fit))


def test_revert_of_revert_includes_intervening_fit():
    document = build_edited_document(MODEL, SHIFT, REFIT, 1, RECALIBRATE, 3)
    assert find_reverted_ids(document.entries) == {3, 4}
    assert_same_scores(document.model, build_edited_document(MODEL, SHIFT, REFIT).model)


def test_revert_of_revert_skips_fit_with_reverted_input():
    document = build_edited_document(MODEL, e.Rescale(term=("grade",), factor=2), SHIFT, REFIT, 2, 1, 4)
    assert_same_scores(document.model, e.apply(MODEL, SHIFT))


@pytest.mark.parametrize(
    "later_edit",
    [
        e.Cap(term=("x",), ceiling=-2),
        e.TreatMissingAs(feature="x", value=1.0),
        e.Flatten(term=("x",), where=(Region("x", 4.9),), to="left"),
        e.MonotonizeFeature(feature="x", direction="up"),
    ],
)
def test_revert_recomputes_edit_that_reads_changed_cells(later_edit):
    assert_same_scores(build_edited_document(MODEL, SHIFT, later_edit, 1).model, e.apply(MODEL, later_edit))


def test_revert_recomputes_edit_that_reads_intercept():
    typed_risk = e.SetValue(term=("y",), value=40, unit="outcome")
    assert_same_scores(
        build_edited_document(MODEL, RECALIBRATE, typed_risk, 1).model, e.apply(MODEL, typed_risk)
    )


def test_revert_of_overwritten_edit_is_logged():
    entries = build_edited_document(MODEL, SHIFT, e.SetValue(term=("x",), value=1)).entries
    proposal = propose_revert(MODEL, entries, 1)
    assert not proposal.is_empty
    entries = (*entries, entry_for(proposal, 3, 2, "tester", ""))
    assert_same_scores(propose_revert(MODEL, entries, 2).result, MODEL)


@pytest.mark.parametrize("seed", range(12))
def test_revert_equals_review_without_edit(seed):
    rng, original, edits = np.random.default_rng(seed), generate_model(seed), []
    model = original
    while len(edits) < 6 and model.terms:
        edit = generate_edit(rng, model)
        if not isinstance(edit, e.Recalibrate) and getattr(edit, "direction", "") != "auto":
            with suppress(InputError):
                model = e.apply(model, edit, original)
                edits.append(edit)
    entries = build_edited_document(original, *edits).entries
    for index in range(len(edits)):
        expected = build_edited_document(original, *edits[:index], *edits[index + 1 :]).model
        assert_same_scores(propose_revert(original, entries, index + 1).result, expected)

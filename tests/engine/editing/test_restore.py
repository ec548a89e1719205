"""A `Restore` reverts the fits that depend on the scores that it restores."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine import ExplainableBoostingRegressor
from ebm_engine import editing as e
from ebm_engine.editing.dependencies import is_fit
from ebm_engine.editing.history import entry_for
from ebm_engine.editing.restore import propose_in_history
from ebm_engine.editing.revert import find_reverted_ids, propose_revert
from ebm_engine.evaluation.performance.recalibration import recalibrate_from_prior
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.formats.replaying import carry_over
from ebm_engine.model import Term
from tests.support.documents import BINARY, REGRESSION, build_edited_document
from tests.support.factories import generate_model, generate_rows, score_frame

MODEL, ROWS = generate_model(BINARY), generate_rows(0)
SHIFT, RESTORE = e.Shift(term=("x",), where=(e.Region("x", high=5),), amount=3), e.Restore(term=("x",))
RESCALE = e.Rescale(term=("y",), factor=2)


def build_refit(model):
    term = model.get_term(("y",))
    shift = (0.1,) * model.n_outputs
    return e.Refit(refitted=(Term(term.axes, term.scores + 1),), shift=shift, n_locked=1, n_rows=300)


def append_step(document, step):
    """Append an edit, or the revert of an entry id, and return the document as it reads back from a file."""
    if isinstance(step, int):
        proposal = propose_revert(document.original, document.entries, step)
    else:
        proposal = propose_in_history(document.model, [step], document.original, document.entries)
    last_id = document.entries[-1].id
    entries = (*document.entries, entry_for(proposal, last_id + 1, last_id, "tester", ""))
    return parse_document(encode_document(replace(document, model=proposal.result, entries=entries)))


def assert_same_scores(actual_model, expected_model):
    np.testing.assert_allclose(score_frame(actual_model, ROWS), score_frame(expected_model, ROWS), atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_restore_reverts_only_dependent_fits(seed):
    model = generate_model(seed)
    recalibrate = e.Recalibrate(shift=(0.3,) * model.n_outputs)
    before = build_edited_document(model, SHIFT, build_refit(model), RESCALE, recalibrate)
    restored = append_step(before, RESTORE)
    assert find_reverted_ids(restored.entries) == {2, 4}
    assert_same_scores(restored.model, e.apply(model, RESCALE))
    assert_same_scores(append_step(restored, 3).model, model)
    assert_same_scores(append_step(restored, 1).model, restored.model)
    assert_same_scores(append_step(restored, 5).model, before.model)
    # Only the recalibration was fitted to the rescaled term, so the refit returns without it.
    expected_model = build_edited_document(model, SHIFT, build_refit(model)).model
    assert_same_scores(append_step(append_step(restored, 3), 5).model, expected_model)


@pytest.mark.parametrize(
    ("steps", "restore"),
    [
        ((build_refit(MODEL), SHIFT), RESTORE),
        ((SHIFT, build_refit(MODEL)), replace(RESTORE, where=(e.Region("x", low=6),))),
        ((SHIFT, recalibrate_from_prior(MODEL, 0.135, 0.2)), RESTORE),
    ],
)
def test_restore_keeps_independent_fit(steps, restore):
    assert not find_reverted_ids(append_step(build_edited_document(MODEL, *steps), restore).entries)


def test_replay_applies_restore_with_fit_revert():
    target_model = generate_model(BINARY + 4)
    source = append_step(build_edited_document(MODEL, SHIFT, build_refit(MODEL)), RESTORE)
    result = carry_over(source, build_edited_document(target_model))
    assert [outcome.status for outcome in result.replay.outcomes] == ["applied", "reverted", "applied"]
    assert_same_scores(result.document.model, target_model)


def test_replayed_restore_reverts_fit_of_target():
    source = build_edited_document(MODEL, SHIFT)
    target = append_step(carry_over(source, build_edited_document(MODEL)).document, build_refit(MODEL))
    source = append_step(source, RESTORE)
    result = carry_over(source, target)
    assert "dependent fit, edit 2" in result.replay.outcomes[1].remarks[0]
    assert_same_scores(result.document.model, MODEL)
    assert not carry_over(source, result.document).replay.entries


def test_estimator_restore_reverts_refit():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=400)
    X = pd.DataFrame({"dose": dose, "proxy": dose + rng.normal(0, 0.3, 400)})
    ebm = ExplainableBoostingRegressor(interactions=0, outer_bags=2, max_rounds=60, max_bins=16).fit(X, dose)
    expected = ebm.predict(X)
    ebm.edit(e.Flatten(term=("dose",), to="zero")).refit(X, dose)
    with pytest.warns(UserWarning, match=r"dependent fits with ids \[2\]"):
        ebm.edit(e.Restore(term=("dose",)))
    np.testing.assert_array_equal(ebm.predict(X), expected)


@pytest.mark.parametrize(("seed", "suffix"), [(BINARY, ", from 13.5%"), (REGRESSION, ", from 0.135")])
def test_is_fit_excludes_recalibration_from_two_means(seed, suffix):
    edit = recalibrate_from_prior(generate_model(seed), 0.135, 0.2)
    assert edit.aim.endswith(suffix)
    assert not is_fit(edit)

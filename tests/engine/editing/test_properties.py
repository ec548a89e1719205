"""Property tests on random models and random edits."""

import json
from contextlib import suppress

import numpy as np
import pytest

from ebm_engine.editing import Restore, Shift, apply
from ebm_engine.editing.history import apply_entries, entry_for
from ebm_engine.editing.revert import propose_revert
from ebm_engine.errors import InputError
from ebm_engine.estimators.ebm import build_estimator
from ebm_engine.formats.documents import json_arrays
from ebm_engine.formats.documents.interpretml.writer import DETAIL_LEVELS
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model import scoring
from ebm_engine.model.inputs import parse_rows
from ebm_engine.model.validation import validate_model
from tests.support.factories import (
    build_edited_document,
    compute_interpretml_scores,
    generate_model,
    generate_rows,
    load_with_interpretml,
    score_frame,
)
from tests.support.random_edits import (
    compute_selection_mask,
    generate_region,
    generate_review,
    generate_term_edit,
)

pytestmark = pytest.mark.filterwarnings("ignore")
SEEDS = range(40)
ROWS = generate_rows(0, 1500)


def compute_contributions_by_term(model):
    rows = parse_rows(model, ROWS)
    return {
        frozenset(term.features): scoring.compute_term_contribution(term, rows).tobytes()
        for term in model.terms
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_term_edit_preserves_unselected_scores(seed):
    rng, model = np.random.default_rng(seed), generate_model(seed)
    original, changed_count = model, 0
    for _ in range(20):
        edit = generate_term_edit(rng, model)
        with suppress(InputError):
            before, model = model, apply(model, edit, original)
            is_changed = score_frame(model, ROWS) != score_frame(before, ROWS)
            assert not is_changed[~compute_selection_mask(ROWS, edit.where)].any(), edit
            if edit.class_label:
                assert not np.delete(is_changed, model.get_output_index(edit.class_label), axis=1).any(), edit
            changed_count += is_changed.any()
    assert changed_count > 3


@pytest.mark.parametrize("seed", SEEDS)
def test_shift_changes_exactly_selected_rows(seed):
    rng, model = np.random.default_rng(seed), generate_model(seed)
    for term in model.terms:
        where = tuple(generate_region(rng, feature) for feature in term.features)
        differences = score_frame(
            apply(model, Shift(term=term.features, where=where, amount=1)), ROWS
        ) - score_frame(model, ROWS)
        np.testing.assert_allclose(differences[:, 0], compute_selection_mask(ROWS, where), atol=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_review_round_trips(seed):
    original = generate_model(seed)
    encoded_original = json_arrays.encode_json(original)
    document, models = generate_review(seed, original)
    assert json_arrays.encode_json(original) == encoded_original

    for count, model in enumerate(models):
        validate_model(model)
        # Undo applies the stored changes up to an entry.
        assert json_arrays.encode_json(
            apply_entries(original, document.entries[:count])
        ) == json_arrays.encode_json(model)
        if original.bag_intercepts is not None:
            bags = scoring.compute_bag_scores(model, parse_rows(model, ROWS))
            np.testing.assert_allclose(bags.mean(axis=0), score_frame(model, ROWS), atol=1e-9)

    expected = score_frame(document.model, ROWS)
    interpretml_model = load_with_interpretml(json.loads(encode_document(document)))
    if document.model.terms:
        np.testing.assert_allclose(compute_interpretml_scores(interpretml_model, ROWS), expected, atol=1e-12)
    assert interpretml_model.explain_global().data()
    assert build_estimator(document.model).explain_global().data(-1)

    reloaded = parse_document(encode_document(document, DETAIL_LEVELS[seed // 4 % 4]))
    assert json_arrays.encode_json(reloaded.entries) == json_arrays.encode_json(document.entries)
    np.testing.assert_array_equal(score_frame(reloaded.model, ROWS), expected)
    for count, model in enumerate(models):
        assert compute_contributions_by_term(
            apply_entries(reloaded.original, reloaded.entries[:count])
        ) == compute_contributions_by_term(model)
    assert parse_document(encode_document(reloaded)).entries


@pytest.mark.parametrize("seed", SEEDS)
def test_revert_of_last_entry_restores_model_exactly(seed):
    document, models = generate_review(seed, generate_model(seed))
    for count, before in enumerate(models[:-1], 1):
        restored = propose_revert(document.original, document.entries[:count], count).result
        np.testing.assert_array_equal(score_frame(restored, ROWS), score_frame(before, ROWS))
        assert json_arrays.encode_json(restored.features) == json_arrays.encode_json(before.features)


@pytest.mark.parametrize("seed", SEEDS)
def test_revert_removes_shifts_in_any_order(seed):
    rng, model = np.random.default_rng(seed), generate_model(seed)
    terms = [model.terms[index].features for index in rng.choice([0, 4, 5], 5)]
    edits = [Shift(term=term, where=(generate_region(rng, term[0]),), amount=rng.normal()) for term in terms]
    entries, remaining_edits = list(build_edited_document(model, *edits).entries), dict(enumerate(edits, 1))
    for entry_id in rng.permutation(list(remaining_edits)).tolist():
        proposal = propose_revert(model, entries, entry_id)
        entries.append(entry_for(proposal, len(entries) + 1, len(entries), "tester", ""))
        del remaining_edits[entry_id]
        expected = build_edited_document(model, *remaining_edits.values()).model
        np.testing.assert_allclose(
            score_frame(proposal.result, ROWS), score_frame(expected, ROWS), atol=1e-12
        )
    assert compute_contributions_by_term(proposal.result) == compute_contributions_by_term(model)


@pytest.mark.parametrize("seed", SEEDS)
def test_restore_recovers_original_terms(seed):
    original = generate_model(seed)
    model = generate_review(seed, original)[0].model
    term_keys = [term.features for term in model.terms if original.find_term(term.features)]
    for key in term_keys:
        model = apply(model, Restore(term=key), original)
    actual, expected = compute_contributions_by_term(model), compute_contributions_by_term(original)
    assert all(actual[frozenset(key)] == expected[frozenset(key)] for key in term_keys)

import threading
from functools import cache

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine.editing import (
    Flatten,
    Monotonize,
    MonotonizeFeature,
    Recalibrate,
    RemoveFeature,
    RemoveTerm,
    apply,
)
from ebm_engine.editing.history import Entry, apply_entries, entry_for, propose
from ebm_engine.editing.revert import propose_revert
from ebm_engine.errors import InputError
from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.evaluation.findings import Expectation, find_contradiction
from ebm_engine.evaluation.relearning import relearning
from ebm_engine.formats.documents import json_arrays
from ebm_engine.model import scoring
from ebm_engine.model.validation import validate_model
from ebm_engine.training import Cancelled, RegressionSettings, Settings, train_model
from ebm_engine.training.refit import find_locked_terms, refit, suggest_pairs

TASKS = ["number", "binary", "classes"]


@cache
def fit_model_with_dataset(task, constraints=None):
    """Fit a model where `twin` correlates with `dose`, `asthma` is independent, and the `age` x `ward` term is
    absent.
    """
    rng, n = np.random.default_rng(0), 2500
    X = pd.DataFrame({name: rng.normal(size=n).round(1) for name in ("age", "dose", "pulse")})
    X["twin"] = (X.dose + rng.normal(0, 0.2, n)).round(1)
    X["asthma"], X["ward"] = rng.choice(["no", "yes"], n), rng.choice(list("ABC"), n)
    signal = X.dose + np.sin(2 * X.pulse) - (X.asthma == "yes") + X.age * np.where(X.ward == "B", 1.5, -0.3)
    noisy = signal + rng.normal(0, 0.5 if task == "number" else 1.2, n)
    y = {"number": noisy, "binary": noisy > 0, "classes": np.digitize(noisy, [-1, 0.5])}[task]
    settings_class = RegressionSettings if task == "number" else Settings
    pairs = [] if constraints else [("age", "asthma"), ("age", "pulse")]
    settings = settings_class(interactions=pairs, outer_bags=4, monotone_constraints=constraints)
    model, frame = train_model(X, pd.Series(y, name="y"), settings), X.assign(y=y)
    return model, bind(model, frame, propose_binding(model, frame))


def refit_after_edits(original, dataset, *edits, **options):
    """Apply `edits` and a refit; return the history entries, the edited model and the refitted model."""
    model, entries = original, []
    for number, edit in enumerate(edits, 1):
        proposal = propose(model, [edit])
        model = proposal.result
        entries.append(entry_for(proposal, number, number - 1, "", ""))
    edit = refit(original, model, dataset.rows, dataset.outcomes, entries=entries, **options)
    return entries, model, apply(model, edit)


@pytest.mark.parametrize("task", TASKS)
def test_refit_relearns_effect_only_through_correlated_feature(task):
    original, dataset = fit_model_with_dataset(task)
    entries, edited, result = refit_after_edits(
        original, dataset, RemoveFeature(feature="dose"), Flatten(term=("asthma",))
    )
    assert find_locked_terms(original, edited) == [("asthma",), ("age", "asthma")]
    assert all(result.get_term(key) is edited.get_term(key) for key in find_locked_terms(original, edited))
    assert find_locked_terms(original, result) == find_locked_terms(original, edited)
    dose, asthma = relearning(original, entries, result, dataset.rows)
    assert (dose.entry_id, dose.term_fractions[0][0]) == (1, ("twin",))
    assert 0.7 < dose.fraction < 1.2
    assert abs(asthma.fraction) < 0.06
    assert "came back through other terms (twin" in dose.sentence(result)


@pytest.mark.parametrize("task", TASKS)
def test_refit_adds_suggested_pair_with_consistent_bags(task):
    original, dataset = fit_model_with_dataset(task)
    best = suggest_pairs(original, original, dataset.rows, dataset.outcomes)[0].features
    assert best == ("age", "ward")
    result = refit_after_edits(original, dataset, add_pairs=[best], reboost=False)[2]
    validate_model(result)
    assert result.terms[:-1] == original.terms
    assert result.get_term(best).compute_mean(abs(result.get_term(best).scores)).mean() > 0.2
    for model in (
        result,
        refit_after_edits(original, dataset, RemoveTerm(term=("dose",)), add_pairs=[best])[2],
    ):
        mean = np.average(scoring.compute_bag_scores(model, dataset.rows), axis=0, weights=model.bag_weights)
        assert mean == pytest.approx(scoring.compute_scores(model, dataset.rows), abs=1e-9)


def test_added_pair_does_not_restore_edited_main_effect():
    original, dataset = fit_model_with_dataset("number")
    flat = Flatten(term=("asthma",))
    entries, edited, result = refit_after_edits(original, dataset, flat, add_pairs=[("asthma", "ward")])
    assert abs(relearning(original, entries, result, dataset.rows)[0].fraction) < 0.06
    suggested = suggest_pairs(original, edited, dataset.rows, dataset.outcomes, 99)
    assert not any("asthma" in item.features for item in suggested)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("is_edited_first", [False, True])
def test_refit_satisfies_expectations(task, is_edited_first):
    original, dataset = fit_model_with_dataset(task)
    label = 2 if task == "classes" else None
    expectations = [Expectation(name, "should rise", label) for name in ("age", "pulse", "asthma")]
    edits = [MonotonizeFeature(feature="age", direction="up", class_label=label)] * is_edited_first
    pairs = [("age", "ward"), ("pulse", "asthma")]
    _, edited, result = refit_after_edits(
        original, dataset, *edits, expectations=expectations, add_pairs=pairs
    )
    assert [find_contradiction(result, item) for item in expectations] == [None] * 3
    assert all(result.get_term(key) is edited.get_term(key) for key in find_locked_terms(original, edited))
    validate_model(result)


def test_refit_preserves_training_constraints():
    original, dataset = fit_model_with_dataset("number", (0, 0, 1, 0, 0, 0))
    result = refit_after_edits(original, dataset)[2]
    assert np.diff(result.get_term(("pulse",)).scores[1:-1, 0]).min() >= 0


def test_refit_fits_intercept_unless_recalibrated():
    original, dataset = fit_model_with_dataset("number")
    for edits, expected_offset in [([], 0), ([Recalibrate(shift=(2.0,))], 2)]:
        result = refit_after_edits(original, dataset, RemoveFeature(feature="dose"), *edits)[2]
        assert scoring.compute_scores(result, dataset.rows).mean() == pytest.approx(
            dataset.outcomes.mean() + expected_offset
        )


def test_refit_edit_round_trips_through_history():
    original, dataset = fit_model_with_dataset("binary")
    states = []
    edit = refit(
        original,
        original,
        dataset.rows,
        dataset.outcomes,
        add_pairs=[("age", "ward")],
        table_name="t.csv",
        table_hash="abc",
        progress=states.append,
    )
    fractions = [state.fraction for state in states]
    assert fractions == sorted(fractions)
    assert [state.stage for state in states].index("done") == len(states) - 1
    proposal = propose(original, [edit])
    assert proposal.summary == "Refit 8 terms and add the pair age & ward, on 2,500 rows of t.csv"
    entry = json_arrays.decode_json(json_arrays.encode_json(entry_for(proposal, 1, 0, "", "")), Entry)
    for model in (apply_entries(original, [entry]), propose(original, entry.edits).result):
        assert np.array_equal(
            scoring.compute_scores(model, dataset.rows), scoring.compute_scores(proposal.result, dataset.rows)
        )
    revert = propose_revert(original, [entry], 1)
    assert scoring.compute_scores(revert.result, dataset.rows) == pytest.approx(
        scoring.compute_scores(original, dataset.rows)
    )
    assert entry.edits[0].table_hash == "abc"


def test_refit_rejects_invalid_input():
    model, dataset = fit_model_with_dataset("binary")
    frame = dataset.frame.drop(columns="age")
    without_age = bind(model, frame, propose_binding(model, frame))
    for message, arguments, options in [
        ("no value of 'age'", (model, without_age.rows, dataset.outcomes), {}),
        ("rows with an outcome", (model, dataset.rows, None), {}),
        ("every class", (model, dataset.rows, 0 * dataset.outcomes), {}),
        ("probit", (replace(model, link="probit"), dataset.rows, dataset.outcomes), {}),
        ("lacks", (model, dataset.rows, dataset.outcomes), {"add_pairs": [("pulse", "age")]}),
        ("nothing to refit", (model, dataset.rows, dataset.outcomes), {"reboost": False}),
    ]:
        with pytest.raises(InputError, match=message):
            refit(model, *arguments, **options)


def test_refit_raises_when_cancelled():
    model, dataset = fit_model_with_dataset("binary")
    cancel = threading.Event()
    with pytest.raises(Cancelled):
        refit(model, model, dataset.rows, dataset.outcomes, progress=lambda _: cancel.set(), cancel=cancel)


@pytest.mark.parametrize("direction", ["up", "auto"])
def test_added_pair_preserves_feature_monotonicity(direction):
    original, dataset = fit_model_with_dataset("number")
    edit = MonotonizeFeature(feature="age", direction=direction)
    *_, after = refit_after_edits(original, dataset, edit, add_pairs=[("age", "ward")])
    assert after.get_term(("age", "ward")).scores.any()
    assert find_contradiction(after, Expectation("age", "should rise")) is None


def test_added_pair_preserves_main_term_direction():
    original, dataset = fit_model_with_dataset("number")
    no_pairs = [RemoveTerm(term=term.features) for term in original.terms if len(term.axes) > 1]
    edits = [*no_pairs, Monotonize(term=("age",), direction="up")]
    *_, after = refit_after_edits(original, dataset, *edits, add_pairs=[("age", "ward")])
    assert find_contradiction(after, Expectation("age", "should rise")) is None


def test_refit_uses_sample_weight():
    original, dataset = fit_model_with_dataset("binary")
    weights = np.where(dataset.outcomes == 1, 9.0, 1.0)
    *_, after = refit_after_edits(original, dataset, Flatten(term=("pulse",)), sample_weight=weights)
    risks = scoring.convert_to_predictions(after, scoring.compute_scores(after, dataset.rows))[:, 1]
    assert np.average(risks, weights=weights) == pytest.approx(np.average(dataset.outcomes, weights=weights))


def test_refit_ignores_positional_constraints_after_feature_removal():
    original, dataset = fit_model_with_dataset("number", (0, 1, 0, 0, 0, 0))
    # As after an export without history: the non-monotone `pulse` now has the index of `dose`.
    reduced_model = apply(original, RemoveFeature(feature="age"))
    *_, after = refit_after_edits(reduced_model, dataset)
    assert find_contradiction(after, Expectation("pulse", "should rise")) is not None

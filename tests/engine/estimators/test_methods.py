"""The estimators' editing, history and merging methods."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import ebm_engine
from ebm_engine import InputError, from_interpret, merge_ebms
from ebm_engine.editing import Describe, Region, Restore, SetValue, Shift
from ebm_engine.estimators.ebm import build_estimator
from ebm_engine.formats.documents.reader import load_document
from tests.support.factories import (
    compute_interpretml_scores,
    fit_reference_model,
    generate_cohort,
    generate_edge_case_rows,
    generate_model,
    generate_outcomes,
    generate_rows,
    load_with_interpretml,
    score_frame,
)

pytestmark = pytest.mark.filterwarnings("ignore")
X, SIGNAL = generate_cohort()
SET_OLDEST_AGES = SetValue(term=("age",), where=(Region("age", low=90.25),), value=2)


@pytest.fixture
def ebm():
    return from_interpret(fit_reference_model("binary"))


def build_estimator_pair(kind="binary"):
    return from_interpret(fit_reference_model(kind)), copy.deepcopy(fit_reference_model(kind))


def assert_same_scores(actual_model, expected_model):
    rows = generate_edge_case_rows()
    np.testing.assert_allclose(
        compute_interpretml_scores(actual_model, rows),
        compute_interpretml_scores(expected_model, rows),
        atol=1e-12,
    )


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("monotonize", ["age"]),
        ("monotonize", ["dose", False]),
        ("monotonize", [3, False, 0.5]),
        ("scale", ["dose & age", 0.5]),
        ("remove_terms", [["ward", 6]]),
        ("remove_terms", [[True] + [False] * 6]),
    ],
)
def test_edit_methods_match_interpretml(method, arguments):
    ebm, interpretml_model = build_estimator_pair("regression")
    assert getattr(ebm, method)(*arguments) is ebm
    getattr(interpretml_model, method)(*arguments)
    assert ebm.term_names_ == interpretml_model.term_names_
    np.testing.assert_allclose(ebm.predict(X), interpretml_model.predict(X), atol=1e-9)


def test_monotonize_passthrough_centres_term(ebm):
    ebm.term_scores_[0] += 1
    before = ebm.copy().monotonize("age")
    ebm.monotonize("age", passthrough=1)
    assert np.average(ebm.term_scores_[0], weights=ebm.bin_weights_[0]) == pytest.approx(0, abs=1e-12)
    assert_same_scores(ebm, before)


def test_sweep_removes_unused_parts(ebm):
    for name in ("dose & age", "age & ward", "smoker"):
        ebm.scale(name, 0)
    before = ebm.copy()
    assert len(ebm.sweep(terms=False).term_names_) == 7
    assert (len(ebm.sweep(bins=False).term_names_), len(ebm.bins_[0])) == (4, 2)
    assert (len(ebm.sweep().bins_[0]), ebm.n_features_in_) == (1, 5)
    assert ebm.sweep(features=True).feature_names_in_ == ["age", "dose", "ward", "grade"]
    assert_same_scores(ebm, before)


@pytest.mark.parametrize(("kind", "order"), [("binary", [1, 0]), ("multiclass", [2, 0, 1])])
@pytest.mark.parametrize("link", [None, "cloglog"])
def test_reorder_classes_preserves_predictions(kind, order, link):
    ebm = from_interpret(fit_reference_model(kind))
    ebm.link_ = link if link and kind == "binary" else ebm.link_
    probabilities, predicted = ebm.predict_proba(X), ebm.predict(X)
    ebm.reorder_classes(ebm.classes_[order])
    np.testing.assert_allclose(ebm.predict_proba(X), probabilities[:, order], atol=1e-12)
    np.testing.assert_array_equal(ebm.predict(X), predicted)


ASSIGNMENTS = {
    "a score": lambda ebm: ebm.term_scores_[0].__setitem__(slice(3, 9), 5),
    "a table": lambda ebm: ebm.term_scores_.__setitem__(5, ebm.term_scores_[5] * 3),
    "a cut": lambda ebm: ebm.bins_[0][0].__setitem__(0, 21.0),
    "a category": lambda ebm: ebm.bins_[2][0].update(A=2, B=1),
    "the intercept": lambda ebm: ebm.intercept_.__iadd__(1),
    "a name": lambda ebm: ebm.feature_names_in_.__setitem__(slice(2), ["dose", "age"]),
}


@pytest.mark.parametrize("assignment", ASSIGNMENTS)
@pytest.mark.parametrize(
    "duplicate", [lambda ebm: ebm, copy.deepcopy, lambda ebm: pickle.loads(pickle.dumps(ebm))]
)
def test_predict_uses_assigned_attributes(assignment, duplicate):
    estimator, interpretml_model = build_estimator_pair()
    before = estimator.predict_proba(X)
    estimator = duplicate(estimator)
    for model in (estimator, interpretml_model):
        ASSIGNMENTS[assignment](model)
    assert not np.allclose(estimator.predict_proba(X), before)
    np.testing.assert_allclose(estimator.predict_proba(X), interpretml_model.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("convert", [np.ndarray.tolist, np.float32, lambda table: table.repeat(2)[::2]])
def test_eval_terms_uses_assigned_table_of_any_type(ebm, convert):
    ebm.term_scores_[0] = convert(ebm.term_scores_[0])
    ebm.eval_terms(X)
    ebm.term_scores_[0][:] = [7] * len(ebm.term_scores_[0])
    assert (ebm.eval_terms(X)[:, 0] == 7).all()


def test_edit_replaces_only_edited_array(ebm):
    tables, duplicate = list(ebm.term_scores_), ebm.copy()
    ebm.edit(SET_OLDEST_AGES)
    assert [new is old for new, old in zip(ebm.term_scores_, tables, strict=True)] == [False] + [True] * 6
    assert_same_scores(duplicate, fit_reference_model("binary"))


def test_edit_is_atomic(ebm):
    with pytest.raises(InputError, match="no term 'height'"):
        ebm.edit(SET_OLDEST_AGES, Shift(term=("height",), amount=1))
    assert_same_scores(ebm, fit_reference_model("binary"))
    assert not ebm.history()


def test_revert_removes_edits_around_restore(ebm):
    pair = Shift(term=("age", "ward"), where=(Region("age", 33.3, 44.4),), amount=1)
    ebm.edit(pair).edit(SET_OLDEST_AGES).scale("dose & age", 2).edit(Restore(term=("age",))).revert(3)
    assert_same_scores(ebm, from_interpret(fit_reference_model("binary")).edit(pair))
    assert_same_scores(ebm.revert(1), fit_reference_model("binary"))
    assert [entry.id for entry in ebm.history()] == [1, 2, 3, 4, 5, 6]


def test_history_continues_after_reload(ebm, tmp_path):
    path = tmp_path / "model.json"
    # The edit inserts a cut into one pair, but the file and the attributes share it between both pairs.
    ebm.edit(
        Shift(term=("age", "ward"), where=(Region("age", 33.3),), amount=1), reason="Too low", author="tester"
    )
    ebm.to_json(path)
    reloaded = ebm_engine.load(path).edit(Shift(term=("dose", "age"), where=(Region("age", 50),), amount=1))
    reloaded.edit(Describe(feature="age", unit="years")).remove_terms("age & ward").to_json(path)
    document = load_document(path)
    assert [entry.reason for entry in document.entries] == ["Too low", "", "", ""]
    assert document.model.get_feature("age").unit == "years"
    np.testing.assert_allclose(
        score_frame(document.original, X),
        compute_interpretml_scores(fit_reference_model("binary"), X),
        atol=1e-12,
    )
    np.testing.assert_allclose(
        score_frame(document.model, X), compute_interpretml_scores(reloaded, X), atol=1e-12
    )
    assert "edits" not in reloaded.to_jsonable(history=False)


def test_to_jsonable_omits_interpretml_edits_by_default(ebm):
    ebm.remove_features("smoker")
    assert "smoker" not in str(ebm.to_jsonable()["ebm"]["features"])
    assert "initial_ebm" not in ebm.to_jsonable()
    assert len(ebm.to_jsonable(history=True)["edits"]) == 1


def test_history_becomes_unverified_after_assignment(ebm, tmp_path):
    ebm.edit(SET_OLDEST_AGES, reason="Too few cases").term_scores_[1][2] += 1
    ebm.edit(Shift(term=("ward",), amount=1)).to_json(tmp_path / "model.json")
    document = load_document(tmp_path / "model.json")
    assert len(document.entries) == 1
    assert b"Too few cases" in bytes(document.unverified[0]["edits"])


def test_fit_clears_history(ebm):
    ebm.edit(SET_OLDEST_AGES, reason="Too few cases").fit(X, SIGNAL > 0)
    assert "Too few" not in str(ebm.to_jsonable(history=True))


@pytest.mark.parametrize("kind", ["binary", "multiclass", "poisson"])
def test_recalibrate_matches_target_mean(kind):
    ebm, y = from_interpret(fit_reference_model(kind)), generate_outcomes(kind, SIGNAL + 0.5)
    ebm.recalibrate(X, y, reason="A sicker ward")
    if kind == "poisson":
        assert ebm.predict(X).mean() == pytest.approx(y.mean())
    else:
        np.testing.assert_allclose(ebm.predict_proba(X).mean(axis=0), [np.mean(y == c) for c in ebm.classes_])
    assert ebm.history()[0].reason == "A sicker ward"


def test_recalibrate_matches_given_prevalence(ebm):
    assert ebm.recalibrate(X, mean=0.1).predict_proba(X)[:, 1].mean() == pytest.approx(0.1)
    assert ebm.recalibrate(X, mean={0: 0.7, 1: 0.3}).predict_proba(X)[:, 1].mean() == pytest.approx(0.3)
    with pytest.raises(InputError, match="'2', which is not one of the model's classes"):
        ebm.recalibrate(X, np.full(len(X), 2))


def test_refit_adds_pair_around_fixed_term():
    ebm = from_interpret(fit_reference_model("regression")).edit(SET_OLDEST_AGES)
    edited, y = ebm.eval_terms(X)[:, 0], SIGNAL + 2 * X.smoker * (X.dose > 1)
    before = ebm.score(X, y)
    ebm.refit(X, y, add_pairs=[("dose", "smoker")])
    np.testing.assert_array_equal(ebm.eval_terms(X)[:, 0], edited)
    assert "dose & smoker" in ebm.term_names_
    assert ebm.score(X, y) > before


def test_monotonize_feature_constrains_class_probability():
    ebm = from_interpret(fit_reference_model("multiclass")).monotonize_feature(
        "age", False, class_label="severe"
    )
    probabilities = [ebm.predict_proba(X[:30].assign(age=age))[:, 2] for age in range(20, 100)]
    assert np.diff(probabilities, axis=0).max() < 1e-12


@pytest.mark.parametrize("kinds", [("binary", "triples"), ("multiclass", "multiclass")])
def test_merge_ebms_matches_interpretml(kinds):
    from interpret.glassbox import merge_ebms as their_merge

    interpretml_models = list(map(fit_reference_model, kinds))
    ebm, expected = (
        merge_ebms([from_interpret(interpretml_models[0]), *interpretml_models[1:]]),
        their_merge(interpretml_models),
    )
    assert ebm.term_features_ == expected.term_features_
    np.testing.assert_allclose(ebm.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    np.testing.assert_array_equal(ebm.bag_weights_, expected.bag_weights_)
    np.testing.assert_allclose(ebm.predict_with_uncertainty(X)[..., 0], ebm.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_merge_ebms_averages_scores(seed):
    models, rows = [generate_model(seed), generate_model(seed + 4)], generate_rows(seed)
    merged = merge_ebms(map(build_estimator, models))
    expected = np.mean([score_frame(model, rows) for model in models], axis=0)
    for model in (merged, load_with_interpretml(merged.to_jsonable())):
        np.testing.assert_allclose(compute_interpretml_scores(model, rows), expected, atol=1e-12)


def test_merge_ebms_supports_interpretml_two_stage_recipe():
    mains, pairs = (
        from_interpret(fit_reference_model("binary")).remove_terms([5, 6]),
        from_interpret(fit_reference_model("no_mains")),
    )
    for index, feature_bins in enumerate(pairs.bins_):
        pairs.bins_[index] = feature_bins or mains.bins_[index]
    joined = merge_ebms([mains, pairs])
    for index in range(len(joined.term_names_)):
        joined.scale(index, 2)
        joined.bin_weights_[index] *= 0.5
    joined.intercept_ = mains.intercept_ + pairs.intercept_
    joined.bagged_intercept_ = joined.bagged_scores_ = joined.standard_deviations_ = None
    expected = pairs.decision_function(X, init_score=mains)
    np.testing.assert_allclose(joined.decision_function(X), expected, atol=1e-9)
    assert_same_scores(joined, load_with_interpretml(joined.to_jsonable()))
    assert joined.explain_global().data(0)["upper_bounds"] is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ebm: ebm.scale("height", 2), "no term 'height'"),
        (lambda ebm: ebm.scale("age", np.nan), "not finite"),
        (lambda ebm: ebm.remove_terms([True]), "mask has 1 entries"),
        (lambda ebm: ebm.monotonize("ward"), "no order"),
        (lambda ebm: ebm.monotonize("dose & age"), "main effect"),
        (lambda ebm: ebm.monotonize("age", "up"), "increasing must be"),
        (lambda ebm: ebm.term_importances("gain"), "Unknown importance"),
        (lambda ebm: ebm.reorder_classes([0, 2]), "each of '0', '1' once"),
        (lambda ebm: ebm.predict(X.to_numpy()[:, 1:]), "X has 4 features"),
        (lambda ebm: ebm.predict(X, init_score=[1.0]), "init_score has shape"),
        (lambda ebm: ebm.explain_local(X, [1]), "y has 1"),
        (lambda ebm: ebm.recalibrate(X), "either y or mean"),
        (lambda ebm: merge_ebms([ebm, fit_reference_model("regression")]), "cannot be merged"),
        (lambda ebm: from_interpret(Ridge()), "got Ridge"),
    ],
)
def test_methods_reject_invalid_arguments(ebm, call, message):
    with pytest.raises(InputError, match=message):
        call(ebm)


@pytest.mark.parametrize("method", ["to_jsonable", "explain_global", "sweep", "history", "to_interpret"])
def test_unfitted_estimator_raises_not_fitted_error(method):
    with pytest.raises(NotFittedError):
        getattr(ebm_engine.ExplainableBoostingRegressor(), method)()

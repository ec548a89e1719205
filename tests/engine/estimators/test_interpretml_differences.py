"""Cases in which InterpretML 0.7.8 silently gives a wrong result, and this package must not."""

import copy
import json

import numpy as np
import pandas as pd
import pytest

import ebm_engine
from ebm_engine import (
    ExplainableBoostingRegressor,
    InputError,
    UnseenValueWarning,
    from_interpret,
    merge_ebms,
)
from ebm_engine.estimators.ebm import build_estimator
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.model import CategoricalAxis, Feature, Model, Term
from tests.support.factories import GRADES, fit_reference_model, generate_cohort, load_with_interpretml

X, SIGNAL = generate_cohort()
FAST_PARAMETERS = {"outer_bags": 2, "max_rounds": 20, "interactions": 0, "n_jobs": 1}


@pytest.fixture
def ebm():
    return from_interpret(fit_reference_model("regression"))


def build_categorical_estimator(kind, labels):
    axis = CategoricalAxis.from_labels("x", labels)
    term = Term((axis,), np.array([0.0, *range(1, len(labels) + 1), 0])[:, np.newaxis])
    return build_estimator(Model((Feature("x", kind),), (term,), np.zeros(1), "identity"))


@pytest.mark.parametrize("method", ["remove_features", "sweep"])
def test_feature_removal_preserves_column_mapping(ebm, method):
    has_age = ["age" in name for name in ebm.term_names_]
    expected = ebm.eval_terms(X)[:, np.logical_not(has_age)]
    ebm.remove_features("age") if method == "remove_features" else ebm.remove_terms(has_age).sweep(
        features=True
    )
    for model in (ebm, load_with_interpretml(ebm.to_jsonable())):
        np.testing.assert_array_equal(model.eval_terms(X.drop(columns="age").to_numpy()), expected)


@pytest.mark.parametrize("labels", [["False", "True"], ["0.0", "1.0"]])
@pytest.mark.parametrize("values", [[False, True], [0.0, 1.0], [0, 1]])
def test_predict_matches_legacy_category_labels(labels, values):
    ebm, rows = build_categorical_estimator("nominal", labels), pd.DataFrame({"x": values})
    for model in (ebm, ebm.to_interpret(), load_with_interpretml(ebm.to_jsonable())):
        assert model.predict(rows).tolist() == [1, 2]
    assert parse_document(json.dumps(ebm.to_jsonable()).encode()).model.terms[0].axes[0].names == tuple(
        labels
    )


@pytest.mark.filterwarnings("ignore:The term")
def test_monotonize_handles_zero_weight_end_bins(ebm):
    ebm.bin_weights_[0][[1, -2]] = 0
    scores = ebm.monotonize("age", True).term_scores_[0][1:-1]
    assert np.isfinite(scores).all()
    assert (np.diff(scores) >= 0).all()


def test_monotonize_warns_about_non_monotone_pairs(ebm):
    def compute_steps():
        return np.diff([ebm.predict(X[:40].assign(age=age)) for age in range(20, 100)], axis=0)

    with pytest.warns(UserWarning, match="its interactions are not"):
        ebm.monotonize("age", True)
    assert compute_steps().min() < -0.01
    ebm.monotonize_feature("age", True)
    assert compute_steps().min() > -1e-12


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"dose": "<0.1"}, "'dose' has 400 that are no numbers .'<0.1'"),
        ({"ward": "Z"}, "unknown categories .'Z'"),
        ({"age": np.nan}, "had none in training"),
    ],
)
def test_predict_warns_about_unseen_values(ebm, values, message):
    with pytest.warns(UnseenValueWarning, match=message):
        ebm.predict(X.assign(**values))


@pytest.mark.filterwarnings("error")
def test_predict_accepts_training_values_without_warning(ebm):
    assert np.isfinite(ebm.predict(X)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "text", "value"),
    [("ward", "a ", "A"), ("ward", "?", None), ("dose", "1,5", 1.5), ("dose", "?", np.nan)],
)
def test_predict_parses_text_like_score_command(ebm, name, text, value):
    rows = X.head(20)
    np.testing.assert_array_equal(
        ebm.eval_terms(rows.assign(**{name: text})), ebm.eval_terms(rows.assign(**{name: value}))
    )


def test_predict_rejects_missing_or_duplicate_column(ebm):
    with pytest.raises(InputError, match="no column 'age'"):
        ebm.predict(X.rename(columns={"age": "Age"}))
    with pytest.raises(InputError, match="more than one column named 'age'"):
        ebm.predict(pd.concat([X, X.age], axis=1))


def test_merge_ebms_preserves_ordinal_order():
    merged = merge_ebms(
        [
            build_categorical_estimator("ordinal", ["low", "high"]),
            build_categorical_estimator("ordinal", GRADES),
        ]
    )
    assert list(merged.bins_[0][0]) == GRADES
    with pytest.raises(InputError, match="different orders"):
        merge_ebms([build_categorical_estimator("ordinal", GRADES[::-1]), merged])


def test_fit_ignores_text_value_in_numeric_column():
    rows = X[["age"]].astype(object)
    rows.loc[0, "age"] = ">89"
    with pytest.warns(UserWarning, match="'>89'"):
        fitted_estimator = ExplainableBoostingRegressor(**FAST_PARAMETERS).fit(rows, SIGNAL)
    assert (fitted_estimator.feature_types_in_, fitted_estimator.feature_bounds_[0, 0]) == (
        ["continuous"],
        20,
    )


def test_score_table_with_wrong_length_is_rejected(ebm):
    content = copy.deepcopy(fit_reference_model("regression").to_jsonable())
    content["ebm"]["terms"][0]["scores"].pop()
    with pytest.raises(InputError, match="scores of 'age' have shape"):
        parse_document(json.dumps(content).encode())
    ebm.predict(X)
    ebm.term_scores_[0] = ebm.term_scores_[0][:-1]
    with pytest.raises(InputError, match="'age' has scores of shape"):
        ebm.predict(X)


def test_bags_follow_assigned_scores(ebm):
    spread = ebm.predict_with_uncertainty(X)[:, 1]
    ebm.term_scores_[0][5:9] = 3
    ebm.intercept_ += 1
    np.testing.assert_allclose(ebm.predict_with_uncertainty(X), np.column_stack([ebm.predict(X), spread]))


def test_scale_keeps_deviations_positive(ebm):
    before = ebm.standard_deviations_[1].copy()
    np.testing.assert_allclose(ebm.scale(1, -2).standard_deviations_[1], 2 * before)


def test_to_json_records_init_score_requirement(tmp_path):
    ExplainableBoostingRegressor(**FAST_PARAMETERS).fit(X, SIGNAL, init_score=X.smoker).to_json(
        tmp_path / "model.json"
    )
    with pytest.raises(InputError, match="fitted with an init_score"):
        ebm_engine.load(tmp_path / "model.json").predict(X)

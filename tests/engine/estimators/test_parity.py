"""Every kind of model, read from InterpretML's file and written back to it."""

import copy
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ebm_engine
from ebm_engine import InputError, from_interpret
from ebm_engine.formats.documents.interpretml.writer import DETAIL_LEVELS
from tests.support.factories import (
    MODEL_KINDS,
    compute_interpretml_scores,
    fit_reference_model,
    generate_cohort,
    generate_edge_case_rows,
    generate_outcomes,
    load_with_interpretml,
)

pytestmark = pytest.mark.filterwarnings("ignore")
ATTRIBUTES = [
    "classes_", "n_features_in_", "feature_names_in_", "feature_types_in_", "bins_", "feature_bounds_",
    "histogram_edges_", "histogram_weights_", "unique_val_counts_", "term_features_", "term_names_",
    "bin_weights_", "bagged_scores_", "term_scores_", "standard_deviations_", "link_", "link_param_",
    "bag_weights_", "best_iteration_", "intercept_", "bagged_intercept_", "min_target_", "max_target_",
]  # fmt: skip


def assert_nested_equal(actual, expected, path=""):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for key in expected:
            assert_nested_equal(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected), path
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_nested_equal(*pair, f"{path}[{index}]")
    elif np.asarray(expected).dtype.kind == "f":
        assert np.shape(actual) == np.shape(expected), path
        np.testing.assert_allclose(actual, expected, atol=1e-12, rtol=1e-12, err_msg=path)
    else:
        assert np.array_equal(actual, expected), path


def assert_same_predictions(actual_model, expected_model, X=None):
    X = generate_edge_case_rows() if X is None else X
    for method in ("eval_terms", "predict", "predict_proba", "decision_function"):
        if hasattr(expected_model, method):
            assert_nested_equal(getattr(actual_model, method)(X), getattr(expected_model, method)(X), method)


def assert_opens_in_interpret(ebm):
    for interpretml_model in (load_with_interpretml(ebm.to_jsonable()), ebm.to_interpret()):
        assert_same_predictions(ebm, interpretml_model)
        assert interpretml_model.explain_global().data()["type"] == "univariate"


@pytest.fixture
def reload_estimator(tmp_path):
    def reload_from_json(interpretml_model, **options):
        interpretml_model.to_json(tmp_path / "model.json", **options)
        return ebm_engine.load(tmp_path / "model.json")

    return reload_from_json


@pytest.mark.parametrize("detail", DETAIL_LEVELS)
@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_json_round_trip_preserves_predictions(reload_estimator, kind, detail):
    ebm = reload_estimator(fit_reference_model(kind), detail=detail)
    assert_same_predictions(ebm, fit_reference_model(kind))
    assert_opens_in_interpret(ebm)


@pytest.mark.parametrize("detail", DETAIL_LEVELS)
@pytest.mark.parametrize("kind", [kind for kind in MODEL_KINDS if kind != "no_mains"])
def test_to_jsonable_matches_interpretml(reload_estimator, kind, detail):
    expected = json.loads(json.dumps(fit_reference_model(kind).to_jsonable(detail)))
    assert reload_estimator(fit_reference_model(kind)).to_jsonable(detail)["ebm"] == expected["ebm"]


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression", "triples"])
def test_fitted_attributes_match_interpretml(reload_estimator, kind):
    interpretml_model = fit_reference_model(kind)
    for ebm in (
        reload_estimator(interpretml_model),
        from_interpret(interpretml_model),
        from_interpret(interpretml_model).to_interpret(),
    ):
        for name in ATTRIBUTES:
            assert hasattr(ebm, name) == hasattr(interpretml_model, name), name
            assert_nested_equal(getattr(ebm, name, None), getattr(interpretml_model, name, None), name)
        assert (ebm.max_bins, ebm.outer_bags) == (32, 3)
    assert (
        from_interpret(interpretml_model).to_jsonable()["ebm"]["implementation_params"]["objective"]
        == interpretml_model.objective
    )


def load_with_link(kind, link, tmp_path):
    content = fit_reference_model(kind).to_jsonable()
    content["ebm"]["outputs"][0]["link"] = link
    (tmp_path / "model.json").write_text(json.dumps(content))
    return ebm_engine.load(tmp_path / "model.json"), fit_reference_model(kind)


@pytest.mark.parametrize("link", ["probit", "cloglog", "loglog", "cauchit", "vlogit"])
def test_predict_supports_links_without_objective(tmp_path, link):
    (ebm, interpretml_model), X = (
        load_with_link("multiclass" if link == "vlogit" else "binary", link, tmp_path),
        generate_edge_case_rows(),
    )
    probabilities = ebm_engine.inv_link(compute_interpretml_scores(interpretml_model, X).squeeze(), link)
    assert_nested_equal(ebm.predict_proba(X), probabilities)
    np.testing.assert_array_equal(ebm.predict(X), ebm.classes_[probabilities.argmax(axis=1)])
    assert ebm.to_jsonable()["ebm"]["outputs"][0]["link"] == link


def test_custom_link_supports_only_scores(tmp_path):
    (ebm, interpretml_model), X = (
        load_with_link("regression", "custom_regression", tmp_path),
        generate_edge_case_rows(),
    )
    assert_nested_equal(ebm.predict_score(X), compute_interpretml_scores(interpretml_model, X)[:, 0])
    with pytest.raises(InputError, match="scores but no predictions"):
        ebm.predict(X)


def test_json_io_supports_all_file_kinds(tmp_path):
    (tmp_path / "in.json").write_bytes(
        gzip.compress(json.dumps(fit_reference_model("binary").to_jsonable()).encode())
    )
    ebm = ebm_engine.load(tmp_path / "in.json")
    assert_same_predictions(ebm, fit_reference_model("binary"))
    text, binary = io.StringIO(), io.BytesIO()
    for file in (tmp_path / "out.json.gz", text, binary):
        ebm.to_json(file, indent=4)
    assert (
        gzip.decompress((tmp_path / "out.json.gz").read_bytes())
        == binary.getvalue()
        == text.getvalue().encode()
    )
    assert text.getvalue().startswith('{\n    "version"')
    assert json.loads(text.getvalue()) == ebm.to_jsonable()


@pytest.mark.parametrize("modification", ["merged", "monotonized", "scaled"])
def test_load_supports_models_modified_by_interpretml(reload_estimator, modification):
    from interpret.glassbox import merge_ebms

    interpretml_model = copy.deepcopy(fit_reference_model("binary"))
    interpretml_model = {
        "merged": lambda: merge_ebms([interpretml_model, fit_reference_model("triples")]),
        "monotonized": lambda: interpretml_model.monotonize("age"),
        "scaled": lambda: interpretml_model.scale("age", -2),
    }[modification]()
    for ebm in (reload_estimator(interpretml_model), from_interpret(interpretml_model)):
        assert_same_predictions(ebm, interpretml_model)
        assert_opens_in_interpret(ebm)


def test_support2_model_round_trips(shared):
    ebm = ebm_engine.load(shared / "models/support2.json")
    X = pd.read_csv(shared / "data/support2.csv.gz")
    assert_same_predictions(ebm, load_with_interpretml(ebm.to_jsonable()), X.iloc[:, :-1])
    expected = json.loads((shared / "models/support2.json").read_bytes())
    assert ebm.to_jsonable("interpretable")["ebm"]["terms"] == expected["ebm"]["terms"]


def test_load_supports_interpretml_0_7_6(shared):
    ebm = ebm_engine.load(shared / "models/written_by_0.7.6.json")
    X = pd.read_csv(shared / "models/written_by_0.7.6.csv")
    expected = X.pop("expected")
    for model in (ebm, ebm.to_interpret(), load_with_interpretml(ebm.to_jsonable())):
        actual = model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)
        np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("kind", MODEL_KINDS)
@pytest.mark.parametrize("measure", ["avg_weight", "min_max"])
def test_term_importances_match_interpretml(kind, measure):
    assert_nested_equal(
        from_interpret(fit_reference_model(kind)).term_importances(measure),
        fit_reference_model(kind).term_importances(measure),
    )


@pytest.mark.parametrize("kind", ["binary", "regression", "poisson"])
def test_scoring_methods_match_interpretml(kind):
    (X, signal), interpretml_model, ebm = (
        generate_cohort(),
        fit_reference_model(kind),
        from_interpret(fit_reference_model(kind)),
    )
    assert_nested_equal(ebm.predict_with_uncertainty(X), interpretml_model.predict_with_uncertainty(X))
    assert ebm.score(X, generate_outcomes(kind, signal)) == pytest.approx(
        interpretml_model.score(X, generate_outcomes(kind, signal))
    )
    expected = interpretml_model.predict(X, init_score=compute_interpretml_scores(interpretml_model, X)[:, 0])
    for init_score in (compute_interpretml_scores(interpretml_model, X)[:, 0], interpretml_model, ebm):
        np.testing.assert_allclose(ebm.predict(X, init_score=init_score), expected, atol=1e-9)


def test_predict_with_uncertainty_covers_each_class():
    ebm, X = from_interpret(fit_reference_model("multiclass")), generate_edge_case_rows()
    actual = ebm.predict_with_uncertainty(X)
    assert_nested_equal(actual[..., 0], ebm.decision_function(X))
    assert (actual[..., 1] > 0).all()


INPUT_CONVERTERS = {
    "reordered, with extras": lambda X: X.assign(other=1).iloc[:, ::-1],
    "array": lambda X: X.to_numpy(),
    "lists": lambda X: X.to_numpy().tolist(),
    "dict": lambda X: X.to_dict("list"),
    "records": lambda X: X.to_dict("records"),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda X: X.astype("category"),
    "masked": lambda X: np.ma.masked_array(X.fillna({"dose": 1, "ward": "A"}).to_numpy(), X.isna()),
}


@pytest.mark.parametrize("table_type", INPUT_CONVERTERS)
@pytest.mark.parametrize("rows", [slice(None), slice(1, 2), slice(8, 9)])
def test_predict_accepts_all_table_types(table_type, rows):
    X = generate_cohort()[0][rows]
    actual = from_interpret(fit_reference_model("regression")).predict(INPUT_CONVERTERS[table_type](X))
    assert_nested_equal(actual, fit_reference_model("regression").predict(X))


def test_predict_accepts_single_empty_or_sparse_input():
    ebm, X = from_interpret(fit_reference_model("regression")), generate_cohort()[0]
    for row in (X.iloc[0], X.iloc[0].tolist(), X.iloc[0].to_dict()):
        assert_nested_equal(ebm.predict(row), ebm.predict(X[:1]))
    assert ebm.eval_terms(X[:0]).shape == (0, 7)
    numbers = np.random.default_rng(0).integers(0, 3, (20, 5))
    assert_nested_equal(ebm.predict(sparse.csr_array(numbers)), ebm.predict(numbers))


def test_large_input_fast_paths_match_interpretml():
    X = generate_cohort(25_000)[0].astype({"ward": "string[pyarrow]"})
    assert_same_predictions(
        from_interpret(fit_reference_model("multiclass")), fit_reference_model("multiclass"), X
    )


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_explain_global_matches_interpretml(kind):
    actual, expected = (
        from_interpret(fit_reference_model(kind)).explain_global("mine"),
        fit_reference_model(kind).explain_global(),
    )
    count = len(expected.feature_names)
    assert (actual.name, actual.explanation_type, actual.feature_types[:count]) == (
        "mine",
        "global",
        expected.feature_types,
    )
    assert_nested_equal(
        {key: value if key == "type" else value[:count] for key, value in actual.data().items()},
        expected.data(),
    )
    for key in range(count):
        assert_nested_equal(actual.data(key), expected.data(key), str(key))
    assert_nested_equal(actual.data(-1)["specific"][:count], expected.data(-1)["specific"])
    pd.testing.assert_frame_equal(actual.selector[:count], expected.selector, check_dtype=False)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "poisson"])
@pytest.mark.parametrize("has_targets", [True, False])
def test_explain_local_matches_interpretml(kind, has_targets):
    X, signal = generate_cohort()
    X, y = X[:12], generate_outcomes(kind, signal)[:12] if has_targets else None
    actual, expected = (
        from_interpret(fit_reference_model(kind)).explain_local(X, y),
        fit_reference_model(kind).explain_local(X, y),
    )
    assert actual.data() is None
    for key in range(len(X)):
        assert_nested_equal(actual.data(key), expected.data(key), str(key))
    pd.testing.assert_frame_equal(actual.selector, expected.selector, check_dtype=False)


def test_explain_local_sums_to_prediction_with_init_score():
    ebm, X = from_interpret(fit_reference_model("regression")), generate_cohort()[0][:2]
    data = ebm.explain_local(X, init_score=[3.0, 4.0]).data(1)
    assert sum(data["scores"]) + sum(data["extra"]["scores"]) == pytest.approx(ebm.predict(X)[1] + 4)


@pytest.mark.parametrize("kind", ["multiclass", "triples", "poisson", "one_class"])
def test_visualize_returns_figure_for_every_key(kind):
    from plotly.graph_objects import Figure

    ebm = from_interpret(fit_reference_model(kind))
    global_explanation, local_explanation = ebm.explain_global(), ebm.explain_local(generate_edge_case_rows())
    figures = [
        global_explanation.visualize(),
        *map(global_explanation.visualize, ebm.term_names_),
        local_explanation.visualize(),
        local_explanation.visualize(4),
    ]
    assert all(isinstance(figure, Figure) for figure in figures)
    assert sorted(figures[0].data[0].x) == sorted(ebm.term_importances())
    with pytest.raises(InputError, match="from 0 to 59, got 60"):
        local_explanation.visualize(60)


def test_visualize_selects_class():
    ebm = from_interpret(fit_reference_model("multiclass"))
    for explanation in (ebm.explain_global(), ebm.explain_local(generate_edge_case_rows())):
        assert "moderate" in explanation.visualize(0, class_label="moderate").to_json()
        assert "moderate" not in explanation.visualize(0, class_label="mild").to_json()

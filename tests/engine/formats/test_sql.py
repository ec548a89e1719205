import io

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine import from_interpret
from ebm_engine.errors import InputError
from ebm_engine.formats.exports.predictions_csv import encode_predictions
from ebm_engine.formats.exports.sql.query import MAX_COLUMNS, build_select_statement
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term
from ebm_engine.model.inputs import parse_rows
from tests.support import databases
from tests.support.factories import (
    fit_reference_model,
    generate_cohort,
    generate_model,
    generate_rows,
    generate_sized_model,
    generate_sized_rows,
)


def assert_sql_matches_engine(run_query, model, frame, table_name="cases", parsed_frame=None):
    """Assert that the SQL export and the engine give the same predictions for `frame`.

    If `frame` uses database-specific representations, `parsed_frame` holds the equivalent values for the engine.
    """
    actual = run_query(
        build_select_statement(model, table_name, passthrough_columns=["id"]),
        frame.assign(id=range(len(frame))),
        table_name,
    )
    actual = actual.sort_values("id").drop(columns="id")
    output = io.BytesIO()
    output.writelines(
        encode_predictions(model, parse_rows(model, frame if parsed_frame is None else parsed_frame))
    )
    expected = pd.read_csv(io.BytesIO(output.getvalue()))
    assert list(actual) == list(expected)
    for name in expected:
        if name == "prediction" and model.classes:
            assert actual[name].tolist() == expected[name].tolist()
        else:
            np.testing.assert_allclose(actual[name].astype(float), expected[name], rtol=1e-11, atol=1e-11)


def build_single_term_model(feature, axis):
    scores = np.arange(axis.size, dtype=float)[:, np.newaxis]
    return Model((feature,), (Term((axis,), scores),), np.zeros(1), "identity")


@pytest.mark.parametrize("seed", range(4))
def test_sql_matches_engine_on_random_models(run_query, seed):
    assert_sql_matches_engine(run_query, generate_model(seed), generate_rows(seed, 120))


@pytest.mark.parametrize(
    ("seed", "link"),
    [
        (2, "logit"),
        (2, "probit"),
        (2, "cloglog"),
        (2, "loglog"),
        (2, "cauchit"),
        (2, "custom_binary"),
        (3, "vlogit"),
        (3, "mlogit"),
        (3, "custom_ovr"),
    ],
)
def test_sql_link_functions_handle_extreme_scores(run_query, seed, link):
    scores = np.concatenate([np.linspace(-9, 9, 37), [-2000, -720, -40, 40, 720, 2000]])
    axis = ContinuousAxis("x", np.arange(1.0, len(scores) - 2))
    table = scores[:, np.newaxis] * ([1, -1, 0.5] if seed == 3 else [1])
    model = generate_model(seed)
    model = replace(model, terms=(Term((axis,), table),), link=link, intercept=model.intercept * 0)
    assert_sql_matches_engine(run_query, model, pd.DataFrame({"x": [np.nan, *np.arange(len(scores) - 2.0)]}))


@pytest.mark.parametrize("kind", ["multiclass", "one_class"])
def test_sql_scores_interpretml_models(run_query, kind):
    assert_sql_matches_engine(
        run_query, from_interpret(fit_reference_model(kind)).to_model(), generate_cohort(50)[0]
    )


def test_sql_bins_values_at_cut_boundaries(run_query):
    rng = np.random.default_rng(0)
    cuts = np.unique(rng.normal(size=150) * 10.0 ** rng.integers(-8, 9, 150))
    values = np.concatenate([cuts, np.nextafter(cuts, -np.inf), [-np.inf, np.inf, np.nan]])
    model = build_single_term_model(Feature("x", "continuous"), ContinuousAxis("x", cuts))
    assert_sql_matches_engine(run_query, model, pd.DataFrame({"x": values}))


def test_sqlite_reads_every_cut_exactly():
    cuts = np.unique(np.random.default_rng(0).random(8000).round(12))
    model = build_single_term_model(Feature("x", "continuous"), ContinuousAxis("x", cuts))
    frame = pd.DataFrame({"x": np.concatenate([cuts, np.nextafter(cuts, -np.inf)])})
    assert_sql_matches_engine(databases.query_sqlite, model, frame)


def test_sql_parses_numbers_in_text_columns(run_query):
    texts = [
        "5",
        " 5 ",
        "+1.5",
        "-.5",
        "2.",
        "1e-1",
        "1E+1",
        "inf",
        "<0.1",
        "5,0",
        "1-2",
        "-",
        "e5",
        "1.2.3",
        "1e",
        "high",
    ]
    model = build_single_term_model(
        Feature("x", "continuous"), ContinuousAxis("x", np.array([0.0, 1, 2, 5, 10]))
    )
    frame = pd.DataFrame({"x": [*texts, "", "NA", "NaN", None, "TRUE"]})
    assert_sql_matches_engine(
        run_query, model, frame, parsed_frame=pd.DataFrame({"x": [*texts, None, None, None, None, "1"]})
    )


@pytest.mark.parametrize("values", [[True, False], [1, 0, 2], [1.0, 0.0, 2.5, np.nan]])
@pytest.mark.parametrize("labels", [None, ["0", "1", "2.5"], ["False", "True"], ["0.0", "1.0"]])
def test_sql_matches_codes_in_any_column_type(run_query, values, labels):
    if labels is None:
        model = build_single_term_model(
            Feature("x", "continuous", (0, 1)), ContinuousAxis("x", np.array([0.5]))
        )
    else:
        model = build_single_term_model(Feature("x", "nominal"), CategoricalAxis.from_labels("x", labels))
    assert_sql_matches_engine(run_query, model, pd.DataFrame({"x": values}))


def test_sql_escapes_special_characters(run_query):
    name, labels = "a\"b'; --\n?", ["it's", "'); DROP TABLE cases; --", "back\\", "NA", "größe", "/* :x $$"]
    model = build_single_term_model(Feature(name, "nominal"), CategoricalAxis.from_labels(name, labels))
    model = replace(model, classes=("no'", 'ye"s'), link="logit", intercept=np.array([-3.5]))
    assert_sql_matches_engine(
        run_query, model, pd.DataFrame({name: [*labels, "other"]}), table_name='my "cases"; --'
    )


def test_sql_fails_on_absent_column():
    model = generate_model(0)
    with pytest.raises(Exception, match="no such column"):
        databases.query_sqlite(
            build_select_statement(model, "cases"), generate_rows(0, 3).drop(columns="colour")
        )


def test_sql_for_100_terms_fits_database_limits(run_query):
    model = generate_sized_model(n_features=25, n_cuts=1021, n_pairs=75, n_pair_cuts=61)
    assert_sql_matches_engine(run_query, model, generate_sized_rows(model, 40))


def test_sql_avoids_postgresql_jit_optimization(in_postgresql):
    model = generate_sized_model(n_features=25, n_cuts=1021, n_pairs=0)
    insert_statement = "INSERT INTO cases SELECT cases.* FROM cases, generate_series(1, 5000); ANALYZE cases;"
    plan = in_postgresql(
        f"{insert_statement} EXPLAIN {build_select_statement(model, 'cases')}", generate_sized_rows(model, 10)
    )
    assert not plan.iloc[:, 0].str.contains("Optimization true").any()


def test_sql_supports_term_count_above_expression_depth_limit():
    model = generate_sized_model(n_features=1000, n_cuts=2, n_pairs=200, n_pair_cuts=1)
    assert_sql_matches_engine(databases.query_sqlite, model, generate_sized_rows(model, 5))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"needs_init_score": True}, {}, "init_score"),
        ({"intercept": np.array([np.inf])}, {}, "no infinity"),
        ({}, {"passthrough_columns": ["Prediction"]}, "cannot be kept"),
        ({}, {"passthrough_columns": list(map(str, range(MAX_COLUMNS)))}, "at most 1,600"),
        ({}, {"table": "cases."}, "needs a name"),
    ],
)
def test_sql_export_rejects_unsupported_input(change, options, message):
    with pytest.raises(InputError, match=message):
        build_select_statement(replace(generate_model(0), **change), **{"table": "cases"} | options)

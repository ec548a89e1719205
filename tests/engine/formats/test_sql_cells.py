"""The SQL export assigns each value to the same bin as the dashboard."""

import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from msgspec.structs import replace

from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import bind
from ebm_engine.formats.exports.sql.query import build_select_statement
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term
from tests.support import databases

CUTS = np.array([-2000, -3, -0.04, 0, 0.04, 0.3, 1, 1.5, 2, 3, 6, 13, 99, 1200, 2000, 1e5, 1e6, 1e8, 1e100])
NUMBER_TOKENS = [*"0112359..,, -+e'", "234", "500", "000", "\u00a0", "\u202f", "’", "−", "５", "E", "\t"]


def build_model(axis, **feature_options):
    """Build a model of the feature "x" whose prediction is the bin index."""
    feature = Feature("x", "continuous" if isinstance(axis, ContinuousAxis) else "nominal", **feature_options)
    scores = np.arange(axis.size, dtype=float)[:, np.newaxis]
    return Model((feature,), (Term((axis,), scores),), np.zeros(1), "identity")


def build_number_model(**feature_options):
    return build_model(ContinuousAxis("x", CUTS), **feature_options)


def bind_values(model, values, column="x", **binding_options):
    frame = pd.DataFrame({column: values, "id": range(len(values))})
    return bind(model, frame, Binding(columns={"x": column}, **binding_options))


def query_bins(run_query, model, frame, dataset=None):
    result = run_query(build_select_statement(model, "cases", ["id"], dataset), frame)
    return result.sort_values("id")["prediction"].astype(int).tolist()


def assert_same_bins(run_query, dataset, *, uses_dataset):
    actual = query_bins(run_query, dataset.model, dataset.frame, dataset if uses_dataset else None)
    expected = dataset.rows.get_bins(dataset.model.terms[0].axes[0]).tolist()
    rows = zip(dataset.frame.iloc[:, 0], actual, expected, strict=True)
    assert [row for row in rows if row[1] != row[2]] == []


def generate_number_texts(count):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(NUMBER_TOKENS, rng.integers(1, 7))) for _ in range(count)]
    texts += ["1,234,567.5", "1.234.567,5", "1 234.567", "1 234,567", "0,123", "0.123,5", "01,234", "1,234."]
    texts += ["1e999", "-1e999", "1e-999", "1,5e+3", "--5", "-+5", "9e9e9", "A5", "5Z", "9G", "O.5", "1 2345"]
    return [*texts, "TRUE ", "False", "-Infinity", "n/a", " ? ", "\u00a0", "\ufeff5", "<0.1", "5%", None]


@pytest.mark.parametrize("separators", [{}, {"x": "."}, {"x": ","}])
def test_sql_parses_random_numbers_with_decimal_separator(run_query, separators):
    dataset = bind_values(build_number_model(), generate_number_texts(1500), decimal_separators=separators)
    assert dataset.number_formats["x"].decimal_separator == separators.get("x")
    assert_same_bins(run_query, dataset, uses_dataset=True)


@pytest.mark.parametrize("uses_dataset", [False, True])
@pytest.mark.parametrize("bounds", [(0.0, 0.9), (0.0, 5000.0)])
@pytest.mark.parametrize(
    "texts",
    [
        ["1,9", "12,5\u00a0", " -3,25", "1.234,5", "1 234,5", "1\u202f234", "NA", "?", "", "high"],
        ["1.9", "1,234.5", "1'234", "1,234,567", "2.174", "１２", "true"],
        ["5%", "30 %", "-4%", "12,5\u00a0%", "%5", "%", "1e1%", "?"],
        ["$5", "$ 1,234.50", "-$5", "$-5", "-$-5", "5$", "$$5", "$5$", "$inf"],
        ["5 €", "1.234,50 €"],
    ],
)
def test_sql_parses_number_notations(run_query, texts, bounds, uses_dataset):
    assert_same_bins(
        run_query, bind_values(build_number_model(bounds=bounds), texts), uses_dataset=uses_dataset
    )


@pytest.mark.parametrize(
    ("bounds", "expected"), [((0.0, 50.0), 1.234), ((500.0, 9000.0), 1234), ((0.5, 9000.0), None)]
)
def test_sql_resolves_ambiguous_comma_from_training_range(run_query, bounds, expected):
    dataset = bind_values(build_number_model(bounds=bounds), ["1,234", "-1,234"])
    np.testing.assert_equal(dataset.rows.columns["x"].values[0], expected or np.nan)
    assert_same_bins(run_query, dataset, uses_dataset=False)


@pytest.mark.parametrize("uses_dataset", [False, True])
@pytest.mark.parametrize(
    "labels",
    [
        ["male", "not stated", "None"],
        ["Male", "male", "MALE ", "yes"],
        ["Größe", "ÉLEVÉ", "Женский", "οδός", "istanbul", "Việt", "5 µg", "m²"],
    ],
)
def test_sql_matches_category_label_variants(run_query, labels, uses_dataset):
    variants = [
        str.upper,
        str.lower,
        str.title,
        "{} ".format,
        "\u00a0{}\u2003\t".format,
        "\ufeff{}\n".format,
        "{}x".format,
        lambda label: label.replace(" ", " \u00a0 "),
        lambda label: unicodedata.normalize("NFD", label),
        lambda label: unicodedata.normalize("NFD", label.upper()),
    ]
    texts = [*labels, *(variant(label) for label in labels for variant in variants)]
    texts += ["ＭＡＬＥ", "İSTANBUL", "NONE", "na", "?", " ", None]
    dataset = bind_values(build_model(CategoricalAxis.from_labels("x", labels)), texts)
    assert_same_bins(run_query, dataset, uses_dataset=uses_dataset)


def test_sql_normalizes_compatibility_characters_in_dataset(run_query):
    dataset = bind_values(
        build_model(CategoricalAxis.from_labels("x", ["fit 2", "II"])), ["ﬁt\u2002²", "Ⅱ", "Ⅲ"]
    )
    assert query_bins(run_query, dataset.model, dataset.frame, dataset) == [1, 2, 3]


def convert_to_decimals(texts):
    return pd.array([Decimal(text) for text in texts], pd.ArrowDtype(pa.decimal128(9, 3)))


@pytest.mark.parametrize("uses_dataset", [False, True])
@pytest.mark.parametrize(
    "labels", [["0", "1", "3", "0.1", "2.5"], ["False", "True", "3.00", "0.10000000149011612"], ["4", "4.0"]]
)
@pytest.mark.parametrize(
    "values",
    [
        ["3.00", "03", "3,0", "+3", "0,1", "1e-1", "2,50 ", "TRUE", "false", "4.0", "4.00", "4", "x", "NA"],
        convert_to_decimals(["3", "0.1", "2.5", "1", "7"]),
        np.array([0.1, 3, 2.5, 0.2, np.nan], dtype=np.float32),
        [0.1, 3.0, 0.0, 0.10000000149011612],
        [True, False],
    ],
    ids=["text", "decimal", "float32", "float64", "boolean"],
)
def test_sql_matches_numeric_categories_in_every_column_type(run_query, values, labels, uses_dataset):
    dataset = bind_values(build_model(CategoricalAxis.from_labels("x", labels)), values)
    assert_same_bins(run_query, dataset, uses_dataset=uses_dataset)


def test_sql_distinguishes_long_integer_labels(run_query):
    model = build_model(CategoricalAxis.from_labels("x", ["123456789012345678"]))
    assert_same_bins(
        run_query, bind_values(model, [123456789012345678, 123456789012345679]), uses_dataset=False
    )


@pytest.mark.parametrize(
    "values",
    [[2.174, -2.174], np.array([2.174, 0.3, 0.04], np.float32), convert_to_decimals(["2.174", "0.3"])],
)
def test_sql_ignores_decimal_comma_for_typed_columns(run_query, values):
    model = build_number_model()
    dataset, typed_dataset = bind_values(model, ["2.174", "1,5"]), bind_values(model, values)
    assert query_bins(run_query, model, dataset.frame, dataset)[0] == model.terms[0].axes[0].find_bin(2174)
    assert (
        query_bins(run_query, model, typed_dataset.frame, dataset)
        == typed_dataset.rows.get_bins(model.terms[0].axes[0]).tolist()
    )


def test_sql_treats_typed_nan_as_missing(in_postgresql):
    query = build_select_statement(build_number_model(), "cases")
    for run_query in (databases.query_duckdb, in_postgresql):
        result = run_query(f"UPDATE cases SET x = 'NaN'; {query}", pd.DataFrame({"x": [1.0]}))
        assert result["prediction"].tolist() == [0]


def test_sql_applies_binding_options(run_query):
    dataset = bind_values(build_number_model(), ["<0.1", "5"], 'Dose "mg"', unreadable_as_missing=True)
    assert query_bins(run_query, dataset.model, dataset.frame, dataset) == [0, 11]


@pytest.mark.parametrize("axis", [ContinuousAxis("x", CUTS), CategoricalAxis.from_labels("x", ["1", "a"])])
def test_sql_treats_unmapped_feature_as_missing(run_query, axis):
    dataset = bind_values(build_model(axis), ["1", "a"])
    dataset = bind(dataset.model, dataset.frame, replace(dataset.binding, columns={"x": None}))
    assert query_bins(run_query, dataset.model, dataset.frame, dataset) == [0, 0]


def test_sql_contains_no_dataset_values():
    dataset = bind_values(build_model(CategoricalAxis.from_labels("x", ["male"])), ["MALE", "Zoë Example"])
    query = build_select_statement(dataset.model, "cases", dataset=dataset)
    assert [text for text in ("MALE", "Zo", "ë", "Example") if text in query] == []

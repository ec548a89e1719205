"""Number formats, missing-value tokens and float32 values, against small hand-built models."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ebm_engine.evaluation import Binding, bind
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, NumberColumn, Term
from ebm_engine.model.inputs import parse_rows
from ebm_engine.model.text_values.normalization import normalize_number
from ebm_engine.parsing.columns import (
    describe_value_conversions,
    infer_categories,
    read_column,
    read_numbers,
)
from ebm_engine.parsing.notation import (
    FIELD_SEPARATOR_KEY,
    AmbiguousNumberError,
    apply_decimal_separator,
    find_ambiguous_columns,
    get_decimal_separators,
    validate_number_formats,
)

NAN = np.nan
GROUPED_INTEGERS = ["0", "594", *(f"{value // 1000}.{value % 1000:03}" for value in range(1055, 9000, 173))]


def build_model(feature, axis):
    scores = np.arange(1.0, axis.size + 1)[:, np.newaxis]
    return Model((feature,), (Term((axis,), scores),), np.zeros(1), "identity")


def build_continuous_model(low, high, is_integer=False, **fields):
    cuts = np.linspace(low, high, 12)[1:-1]
    axis = ContinuousAxis("x", cuts // 1 + 0.5 if is_integer else cuts * 1.000123)
    return build_model(Feature("x", "continuous", (low, high), **fields), axis)


def build_frame(texts, separator=";", **other_columns):
    frame = pd.DataFrame({"x": texts, **other_columns})
    frame.attrs[FIELD_SEPARATOR_KEY] = separator
    return frame


def bind_frame(model, frame, **fields):
    return bind(model, frame, Binding(columns={"x": "x"}, **fields))


def list_kinds(dataset):
    return [mismatch.kind for mismatch in dataset.report]


@pytest.mark.parametrize(
    ("texts", "separator", "other", "training_range", "expected"),
    [
        (["2.174", "3.500"], ";", "a", (500, 5000), [2174, 3500]),
        (["2,174", "3,500"], ",", "a", (500, 5000), [2174, 3500]),
        (["1.015", "1.020"], ";", "a", (1, 1.04), [1.015, 1.02]),
        (["1,015", "1,020"], ";", "a", (1, 1.04), [1.015, 1.02]),
        (["-2.174", "-3.500"], "\t", "a", (-5000, -500), [-2174, -3500]),
        (["2.174", "0"], ";", "a", (0, 99999, True), [2174, 0]),
        (["2.174", "0"], ";", "1,5", (0, 99999), [2174, 0]),
        (["2.174", "0"], ";", "1.5", (0, 99999), [2.174, 0]),
        (["2.174", "0"], ",", "a", (0, 99999), [2.174, 0]),
        (["2.174", "12000"], ";", "a", (0, 99999), [2.174, 12000]),
        (["2.174", "0.5"], ";", "1,5", (500, 5000), [2.174, 0.5]),
        (["$2,174", "$5"], ",", "a", (0, 99999), [2174, 5]),
        (["2.174 €", "3.500 €"], ";", "a", (500, 5000), [2174, 3500]),
    ],
)
def test_evidence_resolves_decimal_separator(texts, separator, other, training_range, expected):
    dataset = bind_frame(build_continuous_model(*training_range), build_frame(texts, separator, other=other))
    assert dataset.rows.columns["x"].values.tolist() == expected
    assert dataset.ambiguities == []


@pytest.mark.parametrize(
    ("cell", "separator", "other", "training_range"),
    [
        ("2.174", ";", "a", (0, 99999)),
        ("2.174", "\t", "a", (0, 99999)),
        ("2,174", ",", "a", (0, 99999)),
        ("2.174", ",", "1,2", (0, 99999)),
        ("2.174", ",", "a", (0, 99999, True)),
        ("2.174", ",", "2.54", (500, 5000)),
        ("2.174", ";", "250.01", (500, 5000)),
        ("1.015", ";", "1,5", (1, 1.04)),
    ],
)
def test_inconclusive_evidence_requires_decimal_separator_choice(cell, separator, other, training_range):
    model, frame = build_continuous_model(*training_range), build_frame([cell], separator, other=other)
    dataset = bind_frame(model, frame)
    assert list_kinds(dataset) == ["ambiguous_separator"]
    assert np.isnan(dataset.rows.columns["x"].values[0])
    for choice in ".,":
        binding = Binding(columns={"x": "x"}, decimal_separators={"x": choice})
        dataset = bind(model, frame, binding, previous=dataset)
        assert dataset.rows.columns["x"].values[0] == float(normalize_number(cell, choice))
        assert dataset.ambiguities == []


def test_inferred_separator_is_reported():
    dataset = bind_frame(build_continuous_model(500, 5000), build_frame(["2.174"]))
    assert "'2.174' is read as 2174" in dataset.report[0].sentence


def test_target_bounds_resolve_regression_target():
    base = build_continuous_model(0, 1)
    model = Model(base.features, base.terms, base.intercept, "identity", target_bounds=(900.0, 9000.0))
    dataset = bind_frame(model, build_frame(["0", "1"], cost=["2.174", "950"]), target="cost")
    assert dataset.outcomes.tolist() == [2174, 950]


def test_digits_resolve_separator_without_model():
    frame = build_frame(GROUPED_INTEGERS)
    assert read_column(frame["x"], None).values[:3].tolist() == [0, 594, 1055]
    assert get_decimal_separators(frame) == {"x": ","}


def test_training_rejects_ambiguous_column_until_separator_is_chosen():
    frame = build_frame(["45.000", "52.500"])
    assert isinstance(read_column(frame["x"], None), NumberColumn)
    with pytest.raises(AmbiguousNumberError, match=r"'x' is ambiguous: '52\.500' is 52\.500 .* 52500"):
        validate_number_formats(frame, ["x"])
    chosen = apply_decimal_separator(frame, ",")
    assert read_column(chosen["x"], None).values.tolist() == [45000, 52500]
    assert (find_ambiguous_columns(frame), find_ambiguous_columns(chosen)) == (["x"], [])


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["2", "?", "?", "?", "2.5", " NA"], [2, NAN, NAN, NAN, 2.5, NAN]),
        (["5.1%", "12 %", "-3%", "?", ".5%"], [0.051, 0.12, -0.03, NAN, 0.005]),
        (["$5", "-$1,200.50", "$-3", None], [5, -1200.5, -3, NAN]),
        (["5 €", "1.200,50\xa0€"], [5, 1200.5]),
        ([*["NA"] * 40, "£7"], [*[NAN] * 40, 7]),
    ],
)
def test_read_column_parses_decorated_numbers(texts, expected):
    column = read_column(pd.Series(texts), None)
    np.testing.assert_array_equal(column.values, expected)
    assert column.unreadable is None


@pytest.mark.parametrize(
    ("texts", "unreadable"),
    [(["5%", "0.05"], ("5%",)), (["$5", "5 €"], ("$5", "5 €")), (["5%", "5%%"], ("5%%",))],
)
def test_read_numbers_requires_uniform_unit(texts, unreadable):
    assert read_numbers(pd.Series(texts), None).unreadable_texts == unreadable


@pytest.mark.parametrize(
    ("cell", "training_range", "is_fraction", "expected"),
    [
        ("5%", (0, 1), False, 0.05),
        ("110%", (0, 1.2), False, 1.1),
        ("5%", (0, 100), False, 5),
        ("2.5%", (0.5, 3.5), False, 2.5),
        ("1.2%", (0.5, 1.8), False, 1.2),
        ("0.5%", (0, 1), True, 0.005),
        ("5%", (0, 25), True, 0.05),
        ("0.5%", (0, 1), False, NAN),
        ("250%", (0, 3), False, NAN),
    ],
)
def test_percent_scale_follows_model(cell, training_range, is_fraction, expected):
    model, frame = build_continuous_model(*training_range, is_fraction=is_fraction), build_frame([cell])
    dataset = bind_frame(model, frame)
    np.testing.assert_array_equal(dataset.rows.columns["x"].values, [expected])
    np.testing.assert_array_equal(parse_rows(model, frame).columns["x"].values, [expected])
    assert list_kinds(dataset) == ["ambiguous_percent" if np.isnan(expected) else "number_format"]


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        (["a", "NA", "?", "None", "NULL", " n/a"], ("a",)),
        (["K", "Na", "none"], ("K", "Na", "none")),
        (["a", "None", "none"], ("a",)),
        (pd.Categorical(["Mild", "None"]), ("Mild", "None")),
    ],
)
def test_training_treats_tokens_as_missing(texts, labels):
    assert infer_categories(pd.Series(texts)).labels == labels


def test_training_notice_names_tokens():
    (notice,) = describe_value_conversions(
        build_frame(["Mild", "None", "None"], dose=["1", "?", "2"]), ["x", "dose"]
    )
    assert notice.startswith("'x' has 'None' in 2 of its rows")


@pytest.mark.parametrize(
    ("labels", "values", "expected_bin"),
    [
        (["0.1", "0.2"], np.float32([0.2]), 2),
        (["0.10000000149011612", "0.20000000298023224"], np.float64([0.2]), 2),
        (["0.2", "0.20000000298023224"], np.float32([0.2]), 2),
        (["0.1", "0.2"], np.float64([0.200000001]), 3),
        (["2", "3"], pd.array([Decimal("3.00")], pd.ArrowDtype(pa.decimal128(5, 2))), 2),
        (["a", "?"], ["?"], 2),
        (["a", "b"], ["?"], 0),
    ],
)
def test_parse_rows_selects_same_category_as_bind(labels, values, expected_bin):
    axis = CategoricalAxis.from_labels("x", labels)
    model, frame = build_model(Feature("x", "nominal"), axis), build_frame(values)
    assert bind_frame(model, frame).rows.get_bins(axis).tolist() == [expected_bin]
    assert parse_rows(model, frame).get_bins(axis).tolist() == [expected_bin]


def test_decimal_column_is_read_as_nearest_float():
    values = pd.array([Decimal("2.174"), None, Decimal("38.300")], pd.ArrowDtype(pa.decimal128(9, 3)))
    dataset = bind_frame(build_continuous_model(500, 5000), build_frame(values, other="1,5"))
    np.testing.assert_array_equal(dataset.rows.columns["x"].values, [2.174, NAN, 38.3])


def test_estimator_input_keeps_floats_among_text():
    frame = pd.DataFrame({"x": np.array([1.234, "5,5", "?", "high"], dtype=object)})
    column = parse_rows(build_continuous_model(0, 10), frame).columns["x"]
    np.testing.assert_array_equal(column.values, [1.234, 5.5, NAN, NAN])
    assert column.unreadable.tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("training_dtype", "table_dtype"), [(np.float32, np.float64), (np.float64, np.float32)]
)
def test_float32_rounding_is_not_out_of_range(training_dtype, table_dtype):
    for bounds in ([0.1, 38.3], [0.7, 40.2]):
        model = build_continuous_model(*training_dtype(bounds).tolist())
        assert list_kinds(bind_frame(model, build_frame(table_dtype(bounds)))) == []
        assert list_kinds(bind_frame(model, build_frame(table_dtype(bounds) + 0.001))) == ["out_of_range"]


def test_training_separators_apply_to_subset_without_evidence():
    frame = build_frame(["1.234.567", "2.174"])
    separators = get_decimal_separators(frame)
    subset = pd.DataFrame({"x": ["2.174"]})
    dataset = bind_frame(build_continuous_model(0, 2e6), subset, decimal_separators=separators)
    assert dataset.rows.columns["x"].values.tolist() == [2174]

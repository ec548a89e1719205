"""The waterfall of a prediction, the search by identifier and the order of a dataset's rows."""

from decimal import Decimal
from itertools import accumulate

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine import training
from ebm_engine.evaluation import ScoreCache, bind, propose_binding
from ebm_engine.evaluation.explanations.case_search import (
    build_search_index,
    format_case_identifier,
    search_rows,
)
from ebm_engine.evaluation.explanations.case_table import sort_by_column
from ebm_engine.evaluation.explanations.local import build_offset_contribution, extract_sample
from ebm_engine.evaluation.explanations.waterfall import compute_waterfall, format_waterfall_totals
from tests.support.weighted_samples import fit_claims_model, generate_claims

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 5)).round(2), columns=list("abcde"))
SIGNAL = FRAME.a + FRAME.b * FRAME.c + FRAME.d / 2
TARGETS = {"binary": SIGNAL > 0.5, "multiclass": np.digitize(SIGNAL, [-0.5, 0.5]), "regression": SIGNAL * 40}


def train_model(task):
    settings = training.RegressionSettings if task == "regression" else training.Settings
    return training.train_model(
        FRAME, TARGETS[task], settings(outer_bags=1, max_rounds=30, interactions=[("b", "c")])
    )


@pytest.fixture(scope="module")
def regression_model():
    return train_model("regression")


def bind_column(model, values, is_identifier=False):
    frame = FRAME.head(len(values)).assign(extra=values)
    return bind(
        model, frame, replace(propose_binding(model, FRAME), identifier="extra" if is_identifier else None)
    )


@pytest.mark.parametrize("task", TARGETS)
def test_waterfall_adds_up_to_prediction_of_every_class(task):
    model = train_model(task)
    dataset = bind(model, FRAME, propose_binding(model, FRAME))
    predictions = ScoreCache(dataset).scored(model)
    for class_name in model.class_names or [None]:
        expected = (predictions.select_positive_class(class_name) if class_name else predictions).prediction
        for row_index in range(12):
            steps, totals = compute_waterfall(
                model,
                extract_sample(dataset, row_index),
                class_name,
                by_feature=row_index % 2 == 1,
                max_steps=row_index,
            )
            assert totals[-1] == pytest.approx(expected[row_index])
            assert len(steps) == min(row_index + 1, 5 if row_index % 2 else 6)
            texts = format_waterfall_totals(model, totals)
            displayed = [Decimal(text.removesuffix("%")) for text in texts.totals]
            assert list(accumulate(map(Decimal, texts.changes), initial=displayed[0])) == displayed


def test_waterfall_labels_use_display_names_units_and_category_labels():
    model, frame = fit_claims_model(), generate_claims().assign(age=82.0, region="north")
    descriptions = {
        "age": {"display_name": "Age", "unit": "years"},
        "region": {"labels": {"north": "Highlands"}},
    }
    model = replace(
        model, features=tuple(replace(item, **descriptions[item.name]) for item in model.features)
    )
    steps = compute_waterfall(
        model, extract_sample(bind(model, frame, propose_binding(model, frame)), 0)
    ).steps
    assert {step.label for step in steps} == {"Age 82 years", "region Highlands"}


def test_waterfall_multiplies_rate_by_exposure_first():
    model, frame = fit_claims_model(), generate_claims()
    sample = extract_sample(bind(model, frame, propose_binding(model, frame)), 0)
    rates = compute_waterfall(model, sample).totals
    steps, counts = compute_waterfall(model, sample, offset=build_offset_contribution("years", 2.5, True))
    assert steps[0].label == "years 2.5"
    np.testing.assert_allclose(counts, [rates[0], *(2.5 * rates)])


@pytest.mark.parametrize(
    ("values", "query", "expected"),
    [
        (["1230", "00123", "123", None, "9"], "123", [2, 1, 0]),
        (["1230", "00123", "123", None, "9"], " 00123 ", [1, 2]),
        ([1230, 123, 7], "0123", [1]),
        ([1230.0, np.nan, 123.0, 0.0], "0", [3, 0]),
        (["AB-1", "ab.1", "x"], "B.", [1]),
        (pd.Categorical(["AB-1", None, "ab"]), "ab", [2, 0]),
    ],
)
def test_search_ranks_exact_matches_first(regression_model, values, query, expected):
    dataset = bind_column(regression_model, values, is_identifier=True)
    assert search_rows(build_search_index(dataset), query, np.arange(len(values))).tolist() == expected


def test_row_number_replaces_absent_identifier(regression_model):
    dataset = bind_column(regression_model, ["x"] * 30)
    assert search_rows(build_search_index(dataset), "3", np.arange(30)).tolist() == [2, 12, 22, 29]
    assert format_case_identifier(dataset, 2) == "3"
    dataset = bind_column(regression_model, ["007", None], is_identifier=True)
    assert [format_case_identifier(dataset, index) for index in (0, 1)] == ["007", "(row 2)"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["15/01/2021", "02/03/2020", None, "28/12/2020", "pending"], [1, 3, 0, 2, 4]),
        (["3 Mar 2021", "10 Jan 2021", "1 Apr 2020"], [2, 1, 0]),
        (pd.to_datetime(["2021-03-01", None, "2020-01-01"]), [2, 0, 1]),
        (["10", "9", "100", "-2"], [3, 1, 0, 2]),
        (pd.Categorical(["10", "9", "100"]), [1, 0, 2]),
        (["b", "C", "a"], [2, 0, 1]),
    ],
)
def test_sort_by_column_orders_by_value(regression_model, values, expected):
    assert sort_by_column(bind_column(regression_model, values), "extra", False, None).tolist() == expected


def test_sort_by_column_requires_order_of_ambiguous_dates(regression_model):
    dataset = bind_column(regression_model, ["01/02/2021", "02/01/2021", "pending"])
    assert sort_by_column(dataset, "extra", False, None) is None
    assert sort_by_column(dataset, "extra", False, True).tolist() == [1, 0, 2]
    assert sort_by_column(dataset, "extra", False, False).tolist() == [0, 1, 2]


@pytest.mark.parametrize("values", [["10", None, "009", "100"], [10, np.nan, 9, 100], ["b", " ", "A", "C"]])
def test_sort_by_column_orders_identifiers(regression_model, values):
    dataset = bind_column(regression_model, values, is_identifier=True)
    assert sort_by_column(dataset, "extra", False, None).tolist() == [2, 0, 3, 1]
    assert sort_by_column(dataset, "extra", True, None).tolist() == [3, 0, 2, 1]

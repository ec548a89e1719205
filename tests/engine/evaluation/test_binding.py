import msgspec
import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation import (
    Binding,
    ScoreCache,
    bind,
    compute_all_metrics,
    propose_binding,
    swap_outcome_classes,
    with_target,
)
from ebm_engine.parsing.columns import read_categories, read_numbers
from tests.support.datasets import (
    BINARY,
    MULTICLASS,
    REGRESSION,
    bind_frame,
    build_scoring_setup,
    generate_frame,
)
from tests.support.factories import generate_model

NAN = np.nan


@pytest.mark.parametrize(
    ("texts", "decimal_separator", "expected", "unreadable"),
    [
        (["1.5", " 2 ", "1e3", "TRUE", "−4", "１２"], None, [1.5, 2, 1000, 1, -4, 12], ()),
        (["NA", "", "null", "#N/A", None], None, [NAN] * 5, ()),
        (["<0.1", "?", "5%", "1_0", "0x10", "3"], None, [NAN] * 5 + [3], ("<0.1", "5%", "1_0", "0x10")),
        (["1,5", "1,234", "1.234,5"], ".", [1.5, 1.234, 1234.5], ()),
        (["1,234", "950"], ".", [1234, 950], ()),
        (["1.234", "950"], ",", [1234, 950], ()),
        (["1.234", "0.5"], ",", [1.234, 0.5], ()),
        (["1,234", "950"], None, [NAN, 950], ("1,234",)),
        (["1,234", "1,234,567"], None, [1234, 1234567], ()),
        (["0.5", "0.25", "5,0", "1,234"], ".", [0.5, 0.25, 5, NAN], ("1,234",)),
        (["0,5", "0,25", "5.5", "1.234"], ",", [0.5, 0.25, 5.5, NAN], ("1.234",)),
    ],
)
def test_read_numbers_rejects_only_unclear_text(texts, decimal_separator, expected, unreadable):
    column = read_numbers(pd.Series(texts, dtype="string"), decimal_separator)
    np.testing.assert_array_equal(column.values, expected)
    assert column.unreadable_texts == unreadable


@pytest.mark.parametrize(
    ("text", "model_labels", "label"),
    [
        ("TRUE", ["0", "1"], "1"),
        ("1", ["False", "True"], "True"),
        ("2,5", ["2.5"], "2.5"),
        ("1", ["001", "002"], "001"),
        ("a ", ["a", "A"], "a"),
        ("private", [" Private"], " Private"),
        ("None", ["None", "Mild"], "None"),
        ("NA", ["None", "Mild"], None),
        ("1.0", ["01", "001"], "1.0"),
        ("9007199254740993", ["9007199254740992"], "9007199254740993"),
    ],
)
def test_read_categories_matches_unambiguous_model_label(text, model_labels, label):
    assert read_categories(pd.Series([text]), model_labels, None).labels == (
        () if label is None else (label,)
    )


def test_propose_binding_matches_columns_by_name():
    model = generate_model(BINARY)
    frame = generate_frame(model).rename(columns={"x": "X ", "colour": "hue"})
    binding = propose_binding(model, frame, "abc", "cases.csv")
    assert binding.columns == {"x": "X ", "y": "y", "colour": None, "grade": "grade"}
    assert msgspec.json.decode(msgspec.json.encode(binding), type=Binding) == binding
    dataset = bind(model, frame, binding)
    assert (dataset.report[0].kind, dataset.report[0].feature) == ("missing_column", "colour")
    assert not dataset.rows.get_bins(model.get_term(("colour",)).axes[0]).any()
    mapped = bind(model, frame, replace(binding, columns=binding.columns | {"colour": "hue"}), dataset)
    np.testing.assert_array_equal(
        ScoreCache(mapped).scored(model).scores,
        ScoreCache(bind_frame(model, generate_frame(model))).scored(model).scores,
    )


def test_bind_reports_mismatches_with_examples():
    model = generate_model(BINARY)
    unlearned = replace(model.terms[1], scores=model.terms[1].scores * 0, weights=None)
    model = replace(model, terms=(model.terms[0], unlearned, *model.terms[2:]))
    frame = pd.DataFrame(
        {
            "x": ["<0.1", "<0.1", "11", "1"],
            "y": ["1", "NA", "1", "1"],
            "colour": ["red", "pink", "RED", "red"],
            "grade": "low",
            "outcome": ["1", "0", "maybe", None],
        }
    )
    dataset = bind(model, frame, with_target(model, frame, propose_binding(model, frame), "outcome"))
    assert [(item.kind, item.column, item.count, item.examples) for item in dataset.report] == [
        ("unreadable", "x", 2, ("<0.1",)),
        ("unseen_category", "colour", 1, ("pink",)),
        ("unseen_missing", "y", 1, ("NA",)),
        ("out_of_range", "x", 1, ("11",)),
        ("no_outcome", "outcome", 2, ("maybe",)),
    ]
    assert dataset.report[0].problem == "'x' is not a clear number in 2 rows, first in row 1: '<0.1'."
    predictions = ScoreCache(dataset).scored(model)
    assert (len(predictions), len(predictions.labelled)) == (4, 2)
    axis = model.terms[0].axes[0]
    assert dataset.rows.get_bins(axis)[0] == axis.size - 1
    lenient = bind(model, frame, replace(dataset.binding, unreadable_as_missing=True), dataset)
    assert (lenient.rows.get_bins(axis)[0], lenient.report[0].count) == (0, 2)


@pytest.mark.parametrize("seed", [REGRESSION, BINARY, MULTICLASS])
def test_propose_binding_finds_target_among_unused_columns(seed):
    model = generate_model(seed)
    frame = generate_frame(model).assign(patient_id=np.arange(600), note=[f"n{row}" for row in range(600)])
    assert propose_binding(model, frame.rename(columns={"outcome": "result"})).target == "result"
    assert propose_binding(model, frame.drop(columns="outcome")).target is None
    named = replace(model, target_name="Late result")
    assert propose_binding(named, frame.assign(late_result=frame.outcome)).target == "late_result"


@pytest.mark.parametrize("labels", [("no", "yes"), ("survived", "died"), ("alive", "dead"), (1, 2), (2, 1)])
def test_bind_maps_alternative_outcome_labels(labels):
    model = generate_model(BINARY)
    frame = generate_frame(model)
    dataset = bind_frame(model, frame.assign(outcome=np.array(labels)[frame.outcome]))
    np.testing.assert_array_equal(dataset.outcomes, frame.outcome)
    assert "outcome_spelling" in [item.kind for item in dataset.report]
    swapped = bind(model, dataset.frame, swap_outcome_classes(model, dataset.binding), dataset)
    np.testing.assert_array_equal(swapped.outcomes, 1 - frame.outcome)


def test_swap_positive_class_mirrors_metrics():
    model, dataset, cache = build_scoring_setup(BINARY)
    other = ScoreCache(bind(model, dataset.frame, replace(dataset.binding, positive_class="0"), dataset))
    first, second = (
        {metric.key: metric.value for metric in compute_all_metrics(item.scored(model))}
        for item in (cache, other)
    )
    assert second["auc"] == pytest.approx(first["auc"])
    assert second["sensitivity"] == pytest.approx(first["specificity"])
    assert second["mean_predicted"] == pytest.approx(1 - first["mean_predicted"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": "z"}, "no column 'z'"),
        ({"positive_class": "2"}, "no class '2'"),
        ({"threshold": 1.0}, "above 0 and below 1"),
        ({"columns": {"q": "x"}}, "no feature.*'q'"),
    ],
)
def test_bind_rejects_invalid_binding(change, message):
    model, dataset, _ = build_scoring_setup(BINARY)
    with pytest.raises(InputError, match=message):
        bind(model, dataset.frame, replace(dataset.binding, **change))

"""An outcome column or a mapping of its values is chosen automatically only if the evidence is conclusive."""

import numpy as np
import pytest
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation import bind, propose_binding, with_target
from ebm_engine.evaluation.datasets.outcome_choice import (
    describe_prediction,
    inherit_binding_settings,
    replace_positive_class,
)
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.tables.reader import read_table_for
from tests.support.datasets import MULTICLASS, generate_frame
from tests.support.factories import generate_model
from tests.support.mortality_dataset import (
    build_model,
    build_regressor,
    generate_flags,
    generate_samples,
    predict_frame,
)

MODEL, REGRESSOR = build_model(), build_regressor()
FRAME, DIED = generate_samples()
SMOKER = generate_flags(len(FRAME))
PROBABILITIES = predict_frame(MODEL, FRAME)[:, 1]
AMOUNTS = np.random.default_rng(2).normal(predict_frame(REGRESSOR, FRAME))


@pytest.mark.parametrize(
    ("model", "values"),
    [
        pytest.param(MODEL, SMOKER, id="same level, unrelated"),
        pytest.param(MODEL, np.where(SMOKER, "M", "F"), id="two words"),
        pytest.param(MODEL, DIED | generate_flags(len(FRAME), 0.3), id="same ranking, other level"),
        pytest.param(MODEL, 1 - DIED, id="reversed"),
        pytest.param(MODEL, (FRAME.age >= 78).astype(int), id="derived from one feature"),
        pytest.param(MODEL, (PROBABILITIES > 0.5).astype(int), id="predicted class"),
        pytest.param(REGRESSOR, 700_000 + np.arange(len(FRAME)), id="record number"),
        pytest.param(REGRESSOR, AMOUNTS + 3, id="shifted"),
        pytest.param(REGRESSOR, AMOUNTS[::-1], id="reordered"),
        pytest.param(REGRESSOR, predict_frame(REGRESSOR, FRAME), id="prediction"),
    ],
)
@pytest.mark.parametrize("name", ["spare", "outcome"])
def test_propose_binding_lists_inconclusive_column_as_candidate(model, values, name):
    frame = FRAME.assign(**{name: values})
    binding = propose_binding(model, frame)
    assert (binding.target, binding.target_candidates) == (None, (name,))
    assert bind(model, frame, binding).outcomes is None


@pytest.mark.parametrize(
    ("model", "values", "expected"),
    [
        (MODEL, DIED, DIED),
        (MODEL, np.where(DIED, "died", "survived"), DIED),
        (MODEL, DIED + 1, DIED),
        (MODEL, 2 - DIED, DIED),
        (REGRESSOR, AMOUNTS, AMOUNTS),
    ],
)
def test_propose_binding_selects_conclusive_column(model, values, expected):
    frame = FRAME.assign(status=values, smoker=SMOKER, number=np.arange(len(FRAME)))
    binding = propose_binding(model, frame)
    assert (binding.target, binding.target_candidates) == ("status", ())
    np.testing.assert_array_equal(bind(model, frame, binding).outcomes, expected)


def test_propose_binding_lists_two_conclusive_columns_as_candidates():
    other = (np.random.default_rng(5).random(len(FRAME)) < PROBABILITIES).astype(int)
    binding = propose_binding(MODEL, FRAME.assign(smoker=SMOKER, ward=DIED, year=other))
    assert binding.target is None
    assert set(binding.target_candidates[:2]) == {"ward", "year"}


def test_propose_binding_needs_target_name_for_small_table():
    frame = FRAME.assign(death=DIED, site="north").head(12)
    assert propose_binding(MODEL, frame).target_candidates == ("death",)
    assert propose_binding(build_model(target_name="Death"), frame).has_outcomes


def test_propose_binding_excludes_feature_column_from_target():
    assert propose_binding(build_model(target_name="Cancer"), FRAME).target is None


@pytest.mark.parametrize(
    "values",
    [np.where(SMOKER, "died", "survived"), SMOKER + 1, np.where(SMOKER, 9, DIED + 1), 1 - DIED],
    ids=["words without fit", "codes without fit", "three codes", "spelling against fit"],
)
def test_with_target_leaves_ambiguous_values_unmapped(values):
    frame = FRAME.assign(status=values)
    binding = with_target(MODEL, frame, propose_binding(MODEL, frame), "status")
    assert binding.needs_outcome_classes
    assert not binding.has_outcomes


def test_propose_binding_leaves_shifted_codes_unmapped():
    model = replace(generate_model(MULTICLASS), classes=(0, 1, 2), target_name="outcome")
    frame = generate_frame(model)
    assert propose_binding(model, frame.assign(outcome=frame.outcome + 1)).needs_outcome_classes


def test_with_target_completes_partial_mapping():
    frame = FRAME.assign(status=SMOKER + 1)
    proposed = propose_binding(MODEL, frame)
    assert with_target(MODEL, frame, proposed, "status", {"1": "0"}).outcome_classes == {"1": "0", "2": "1"}
    for mapping, message in (({"3": "0"}, "no value '3'"), ({"1": "dead"}, "no class 'dead'")):
        with pytest.raises(InputError, match=message):
            with_target(MODEL, frame, proposed, "status", mapping)


def test_describe_prediction_uses_outcome_mapping():
    frame = FRAME.assign(alive=1 - DIED)
    binding = with_target(MODEL, frame, propose_binding(MODEL, frame), "alive", {"0": "1"})
    assert describe_prediction(MODEL, binding) == "the risk of alive = '0' (class '1')"


def test_inherit_choices_carries_binding_to_replacement_table():
    frame = FRAME.assign(status=np.where(SMOKER, "a", "b"))
    proposed = propose_binding(MODEL, frame)
    chosen = with_target(MODEL, frame, replace(proposed, threshold=0.2), "status", {"a": "1"})
    chosen = replace_positive_class(MODEL, chosen, "0")
    assert chosen.threshold == 0.8
    assert inherit_binding_settings(MODEL, frame, proposed, chosen) == chosen
    contradicting = FRAME.assign(status=np.where(DIED, "b", "a"))
    assert inherit_binding_settings(MODEL, contradicting, proposed, chosen).needs_outcome_classes


@pytest.mark.parametrize(
    ("model_file", "table_file", "expected"),
    [
        ("support2.json", "data/support2.csv.gz", "hospdead"),
        ("gamchanger/adult-model.json", "data/adult.csv.gz", "Income"),
        (
            "gamchanger/iowa-house-regression-model.json",
            "models/gamchanger/iowa-house-regression-sample.json",
            "label",
        ),
    ],
)
def test_propose_binding_finds_target_in_real_tables(shared, model_file, table_file, expected):
    model = load_document(shared / "models" / model_file).model
    frame = read_table_for(model, shared / table_file)
    frame["smoker"] = generate_flags(len(frame))
    binding = propose_binding(model, frame)
    assert binding.target == expected
    assert binding.has_outcomes
    assert propose_binding(model, frame.drop(columns=expected)).target is None

"""Recipes with weights, an exposure, groups, monotone features and a row condition."""

import numpy as np
import pytest

from ebm_engine.editing.monotone import check_monotone
from ebm_engine.errors import InputError
from ebm_engine.evaluation import ScoreCache, bind
from ebm_engine.formats.column_types import propose_columns
from ebm_engine.recipes import Recipe, Split, train_recipe
from ebm_engine.recipes.sampling_columns import detect_sampling_columns
from tests.support.claims_table import generate_claims

CLAIMS = generate_claims()
ROLES = {"weight": "sample_weight", "exposure": "exposure", "group": "driver"}


def train_claims(frame=CLAIMS, **options):
    return train_recipe(
        frame, Recipe(**{"target": "claims", "outer_bags": 2, "max_rounds": 30, "pairs": 1} | options)
    )


def test_train_recipe_uses_and_records_sampling_columns():
    model, training_rows, held_out_rows, binding, _ = train_claims(**ROLES, monotone={"power": "down"})
    assert [feature.name for feature in model.features] == ["site", "age", "power"]
    assert (model.weight_name, model.exposure_name, model.group_name) == tuple(ROLES.values())
    assert (binding.weight, binding.exposure, binding.group) == tuple(ROLES.values())
    assert model.params["objective"] == "poisson_deviance"
    assert check_monotone(model, "power", "down").holds
    assert len(held_out_rows) == 180
    assert set(CLAIMS.driver[training_rows]).isdisjoint(CLAIMS.driver[held_out_rows])
    rows = CLAIMS.iloc[training_rows]
    predicted = ScoreCache(bind(model, rows, binding)).scored(model).prediction
    assert rows.sample_weight @ predicted == pytest.approx(rows.sample_weight @ rows.claims)


def test_time_split_omits_held_out_rows_of_training_groups():
    frame = CLAIMS.assign(year=2000 + (np.arange(len(CLAIMS)) + 1) // 90)
    result = train_claims(frame, **ROLES, split=Split(method="time", column="year"))
    assert set(frame.driver[result.training_rows]).isdisjoint(frame.driver[result.held_out_rows])
    assert "Left out: 1 held-out row with the same 'driver' as a training row." in result.sentences


def test_train_recipe_infers_types_from_selected_rows_only():
    frame = CLAIMS.assign(power=CLAIMS.power.astype(str).where(CLAIMS.site == "South", "unknown code"))
    result = train_claims(frame, **ROLES, where=("site", "south"))
    assert sorted([*result.training_rows, *result.held_out_rows]) == list(range(300, 600))
    assert {feature.name: feature.kind for feature in result.model.features} == dict.fromkeys(
        ["age", "power"], "continuous"
    )


def test_monotone_notice_names_constrained_class():
    frame = CLAIMS.assign(claims=np.where(CLAIMS.claims, "claimed", "safe"))
    result = train_claims(frame, monotone={"age": "down"})
    assert "The probability that 'claims' is safe never rises with higher 'age'." in result.sentences


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"exposure": CLAIMS.exposure.mask(CLAIMS.index == 4, 0)}, ROLES, "not an exposure above 0 in row 5"),
        ({"sample_weight": -1}, ROLES, "not a weight of at least 0"),
        ({"sample_weight": 0}, ROLES, "is 0 in every row"),
        ({"claims": "many"}, ROLES, "must hold counts or amounts"),
        ({"driver": "one"}, ROLES, "'driver' has 1 group"),
        ({}, {"exposure": "exposure", "objective": "rmse"}, "requires an objective with a log link"),
        ({}, {"weight": "claims"}, "cannot be both the target and the weight"),
        ({}, {"group": "owner"}, "no column 'owner'"),
        ({}, {"monotone": {"site": "up"}}, "its categories have no order"),
        ({}, ROLES | {"monotone": {"exposure": "up"}}, "it is not a feature"),
        ({}, {"where": ("site", "West")}, "No row has 'West' in 'site'"),
    ],
)
def test_train_recipe_rejects_invalid_role(changes, options, message):
    with pytest.raises(InputError, match=message):
        train_claims(CLAIMS.assign(**changes), **options)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {"Exposure": CLAIMS.exposure, "SampleWeight": CLAIMS.power},
            {"exposure": "Exposure", "weight": "SampleWeight"},
        ),
        ({"weight": np.where(CLAIMS.claims, 1, 5)}, {"weight": "weight"}),
        ({"weight": CLAIMS.power, "years": CLAIMS.age, "exposure": CLAIMS.index % 2}, {}),
    ],
)
def test_detect_sampling_columns_ignores_ordinary_features(columns, expected):
    frame = CLAIMS[["claims"]].assign(**columns)
    assert detect_sampling_columns(frame, propose_columns(frame), "claims") == expected

"""The round numbers that are displayed for cuts select the same rows as the cuts."""

import numpy as np
import pytest

from ebm_engine.editing import Region, Shift
from ebm_engine.editing.history import propose
from ebm_engine.editing.round_bounds import BoundRounder
from ebm_engine.editing.selection import build_bin_mask, build_region, describe_region, insert_region_cuts
from ebm_engine.model import ContinuousAxis, Feature, Model, NumberColumn, Rows, Term


def build_model(values):
    unique_values = np.unique(values)
    axis = ContinuousAxis("x", (unique_values[1:] + unique_values[:-1]) / 2)
    feature = Feature("x", "continuous", (values.min(), values.max()), n_unique=len(unique_values))
    return Model(
        features=(feature,),
        terms=(Term((axis,), np.zeros((axis.size, 1))),),
        intercept=np.zeros(1),
        link="identity",
    ), axis


def build_rows(values):
    return Rows({"x": NumberColumn(np.asarray(values, dtype=float))}, len(values))


def select_rows(axis, region, rows):
    axis = insert_region_cuts(axis, region)
    return build_bin_mask(axis, region)[rows.get_bins(axis)]


def build_typed_region(region):
    rounded_bounds = dict(region.rounded_bounds)
    return Region("x", *(rounded_bounds.get(bound, bound) for bound in (region.low, region.high)))


@pytest.mark.parametrize("seed", range(24))
def test_typed_round_bounds_select_same_rows_in_every_dataset(seed):
    rng = np.random.default_rng(seed)
    scale, decimals = [(30, 0), (2, 1), (1e-3, 12), (1e6, 12), (5, 2), (40, 12)][seed % 6]
    dtype = np.float32 if seed % 4 == 3 else float
    training_values = rng.normal(scale, scale, 200).round(decimals).astype(dtype).astype(float)
    other_values = rng.normal(scale, scale, 500).round(decimals + seed // 12)
    model, axis = build_model(training_values)
    row_sets = build_rows(training_values), build_rows(other_values)
    rounder = BoundRounder(model, *row_sets)
    for _ in range(20):
        region = build_region(axis, rng.integers(1, axis.size - 1, 2))
        typed_region = build_typed_region(rounder.round_region(region))
        for rows in row_sets:
            np.testing.assert_array_equal(
                select_rows(axis, typed_region, rows), select_rows(axis, region, rows)
            )


@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([60, 66, 67, 80, 81], "x from 67 to under 81"),
        ([0.9, 1.1, 1.2, 2.2, 2.3], "x from 1.2 to under 2.3"),
        ([0.8999023, 1.0998535, 1.1999512, 2.1997070, 2.2998047], "x from 1.15 to under 2.25"),
    ],
)
def test_bounds_are_displayed_as_round_numbers_and_split_no_bin(values, expected, has_table):
    model, axis = build_model(np.array(values, dtype=float))
    region = BoundRounder(model, *[build_rows(values)] * has_table).round_region(build_region(axis, [3, 4]))
    assert describe_region(model, region) == expected
    assert propose(model, [Shift(term=("x",), where=(region,), amount=1)]).result.terms[0].axes == (axis,)


def test_fractional_value_in_one_dataset_prevents_integer_bound():
    model, axis = build_model(np.array([60.0, 66, 67, 80, 81]))
    region = BoundRounder(model, build_rows([60, 67]), build_rows([66.7])).round_region(
        build_region(axis, [3, 4])
    )
    assert describe_region(model, region) == "x from 66.5 to under 80.5"

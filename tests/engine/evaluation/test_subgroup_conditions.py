"""The text form of subgroup conditions, and the rows that they select."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation import bind
from ebm_engine.evaluation.cohorts.condition_masks import compute_subgroup_mask, validate_conditions
from ebm_engine.evaluation.cohorts.conditions import Condition, format_conditions, parse_conditions
from ebm_engine.evaluation.cohorts.subgroups import partition_by_columns
from tests.support.subgroup_simulation import build_dataset


@pytest.fixture(scope="module")
def dataset():
    template = build_dataset("binary", 5, 1)
    frame = pd.DataFrame(
        {
            "years": ["80", "81", None, "59", "unclear"],
            "x0": np.array([38.3, 38.4, 38.2, np.nan, 1], dtype=np.float32),
            "care unit": ["A", "b and c", None, "O'Neil", "a"],
            "seen": ["2023-12-31 10:00", "2024-01-01 09:30", None, "2024-02-01 00:00", "2022-05-06 00:00"],
        }
    )
    return bind(template.model, frame, replace(template.binding, columns={"age": "years", "x0": "x0"}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", [0, 1, 2, 3, 4]),
        ("age > 80", [1]),
        ("AGE ≥ 80 AND years<81", [0]),
        ("59 < age <= 80", [0]),
        ("age between 59 and 80", [0, 3]),
        ("age is missing", [2]),
        ("age in (59, 81.0)", [1, 3]),
        ("x0 >= 38.3", [0, 1]),
        ("x0 = 38.3", [0]),
        ('x0 < "38,3"', [2, 4]),
        ("care unit = a", [0, 4]),
        ("care unit != A", [1, 3]),
        ("'care unit' in (\"b and c\", O'Neil)", [1, 3]),
        ("care unit is not missing and seen <= 2024-01-01", [0, 1, 4]),
    ],
)
def test_compute_subgroup_mask_selects_rows(dataset, text, expected):
    assert np.flatnonzero(compute_subgroup_mask(dataset, text)).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age >", "ends where a bound"),
        ("age > 80 or age < 20", "has 'or' where 'and'"),
        ("age > old", "not a clear number"),
        ('age > "1,234"', "not a clear number"),
        ('care unit = "A', "unmatched"),
        ("bmi > 30", "no column 'bmi'"),
        ("care unit > 3", "does not hold numbers"),
        ("age = old", "holds numbers"),
        ("age > 2024-01-01", "does not hold dates"),
        ("seen > 2024-13-01", "not a valid date"),
        ("care unit = Z", "has no value 'Z'"),
    ],
)
def test_invalid_condition_is_rejected(dataset, text, message):
    with pytest.raises(InputError, match=message):
        validate_conditions([dataset], parse_conditions(text))


def test_format_conditions_round_trips_any_text():
    rng = np.random.default_rng(0)
    fragments = ["and", "a", " ", '"', "'", "<=", ",", "(", "é", "missing", "1.5", "\n", "!", "IN"]
    for _ in range(500):
        column, *values = ("".join(rng.choice(fragments, rng.integers(4))) for _ in range(rng.integers(2, 5)))
        conditions = (Condition(column, "not in", tuple(values)), Condition(column, ">", ("-1.5",)))
        assert parse_conditions(format_conditions(conditions)) == conditions


def test_crossed_partition_conditions_select_their_rows():
    dataset = build_dataset("binary", 300)
    subgroups = partition_by_columns(dataset, ["sex", "x0"])
    assert len(subgroups) == 8
    for subgroup in subgroups:
        assert np.array_equal(
            np.flatnonzero(compute_subgroup_mask(dataset, subgroup.conditions)), subgroup.rows
        )

import numpy as np
import pytest

from ebm_engine.training.preprocessing.unique_values import count_unique_values


@pytest.mark.parametrize(
    "inserted_value", [None, np.nan, np.inf, -np.inf, 0.5, 1e-300, 4095, 4096, -4097, 2.0**60]
)
@pytest.mark.parametrize("offset", [0, -7, 1e9, 2.0**53, 0.25])
def test_count_unique_values_matches_numpy(inserted_value, offset):
    numbers = np.random.default_rng(0).integers(0, 9, 60) + float(offset)
    for index in (0, 50) if inserted_value is not None else (None,):
        column = numbers if index is None else np.insert(numbers, index, inserted_value)
        expected = np.unique(column[np.isfinite(column)], return_counts=True)
        for actual_values, expected_values in zip(count_unique_values(column), expected, strict=True):
            np.testing.assert_array_equal(actual_values, expected_values)


@pytest.mark.parametrize("column", [[], [np.nan], [np.inf, np.nan]])
def test_count_unique_values_is_empty_without_finite_values(column):
    assert [len(part) for part in count_unique_values(np.array(column, dtype=float))] == [0, 0]

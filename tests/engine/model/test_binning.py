import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ebm_engine.model import CategoricalAxis, ContinuousAxis, factorization
from ebm_engine.model.bin_search import bin_numbers
from ebm_engine.model.columns import convert_to_labels, convert_to_numbers

DISTRIBUTIONS = {
    "even": lambda rng, n: rng.random(n),
    "skewed": lambda rng, n: rng.lognormal(0, 4, n),
    "whole": lambda rng, n: rng.integers(-50, 50, n).astype(float),
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * 1.7e308,
    "tiny": lambda rng, n: rng.integers(0, 2000, n) * 5e-324,
    "adjacent": lambda rng, n: 1 + rng.integers(0, 2000, n) * 2.0**-52,
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("n_cuts", [0, 1, 2, 3, 61, 1500])
def test_bin_column_matches_searchsorted(distribution, n_cuts):
    rng = np.random.default_rng(n_cuts)
    cuts = np.unique(DISTRIBUTIONS[distribution](rng, n_cuts))
    for n_rows in (0, 5, 20_000):
        boundary_values = np.concatenate([cuts, np.nextafter(cuts, -np.inf), [np.nan, np.inf, -np.inf, -0.0]])
        values = rng.permutation(np.concatenate([DISTRIBUTIONS[distribution](rng, n_rows), boundary_values]))
        expected = np.where(np.isnan(values), 0, np.searchsorted(cuts, values, side="right") + 1)
        np.testing.assert_array_equal(
            ContinuousAxis("x", cuts).bin_column(convert_to_numbers(values)), expected
        )


@pytest.mark.parametrize("seed", range(10))
def test_bin_numbers_stays_in_range_for_invalid_cuts(seed):
    rng = np.random.default_rng(seed)
    pool = np.append(rng.normal(size=30), [np.nan, np.inf, -np.inf] * (seed % 3))
    cuts, values, bins = (
        rng.choice(pool, 2 + 30 * seed),
        rng.choice(pool, 20_000),
        np.empty(20_000, dtype=np.int32),
    )
    bin_numbers(values, cuts, bins)
    assert 0 <= bins.min() <= bins.max() <= len(cuts) + 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *((value, 0) for value in [None, np.nan, pd.NA, pd.NaT, "nan", "NaN"]),
        *((value, 1) for value in [False, -np.inf, 0.99]),
        *((value, 2) for value in [True, 1, "1e0"]),
        *((value, 3) for value in ["5", " 5 ", "1_0", b"5", np.inf, "inf"]),
        *((value, 4) for value in ["", "NA", "<0.1", "5,0", "0x5", "True"]),
    ],
)
@pytest.mark.parametrize("neighbour", [2.0, "unreadable"])
def test_continuous_axis_bins_raw_values(value, expected, neighbour):
    column = convert_to_numbers(np.array([value, neighbour], dtype=object))
    assert ContinuousAxis("x", np.array([1.0, 5.0])).bin_column(column)[0] == expected


@pytest.mark.parametrize(
    ("value", "label"),
    [
        (1, "1"),
        (1.0, "1"),
        (True, "1"),
        (-0.0, "0"),
        (2.5, "2.5"),
        (1e16, "1e+16"),
        (1e-5, "1e-05"),
        (np.float32(0.1), "0.10000000149011612"),
        ("1.0", "1.0"),
        (" a", " a"),
        ("", ""),
        ("nan", "nan"),
    ],
)
def test_convert_to_labels_formats_values(value, label):
    assert convert_to_labels(np.array([value], dtype=object)).labels == (label,)
    assert convert_to_labels(pd.Series([value, value])).labels == (label,)


def test_categorical_axis_bins_pandas_categories_by_label():
    axis = CategoricalAxis("x", (("a", "b"), ("c",)))
    column = convert_to_labels(pd.Series(pd.Categorical(["c", "b", None, "z", "a"], ["z", "c", "b", "a"])))
    assert axis.bin_column(column).tolist() == [2, 1, 0, 3, 1]


@pytest.mark.parametrize(("n_labels", "max_length"), [(3, 1), (200, 9), (200, 24), (200, 25), (300, 12)])
@pytest.mark.parametrize("arrow_type", [pa.string(), pa.large_string()])
def test_factorize_strings_matches_pandas(n_labels, max_length, arrow_type):
    rng = np.random.default_rng(max_length)
    # Labels that differ in a single byte at any offset, or only in length.
    labels = [
        ("a" * rng.integers(max_length) + rng.choice(["b", "\0"]) + "a" * max_length)[
            : rng.integers(max_length + 1)
        ]
        for _ in range(50 * n_labels)
    ]
    texts = rng.choice(
        np.array([*list(dict.fromkeys(labels))[:n_labels], None], dtype=object), 21_000
    ).tolist()
    for chunks in ([texts], [texts[:999], texts[999:]]):
        values = pd.arrays.ArrowStringArray(pa.chunked_array(chunks, arrow_type))[7:]
        (codes, actual_labels), (expected_codes, expected_labels) = (
            factorization.factorize_strings(values),
            pd.factorize(values),
        )
        np.testing.assert_array_equal(codes, expected_codes)
        assert actual_labels.tolist() == expected_labels.tolist()

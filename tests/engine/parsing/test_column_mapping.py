import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ebm_engine.errors import InputError
from ebm_engine.model.text_values.number_formats import NumberFormat
from ebm_engine.parsing.column_mapping import (
    ColumnMapping,
    read_mapped_categories,
    read_mapped_numbers,
    validate_mapping,
)

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "mapping", "separator", "expected"),
    [
        (["-9", "-9.0", " -9 ", "−9", "9"], {"missing_codes": ("-9",)}, ".", [NAN, NAN, NAN, NAN, 9]),
        ([-9, 2], {"missing_codes": ("-9.0",), "factor": 10}, ".", [NAN, 20]),
        (["99,9", "1,5"], {"missing_codes": ("99.9",), "factor": 2}, ",", [NAN, 3]),
        (["N.D.", "1"], {"missing_codes": ("n.d.",)}, ".", [NAN, 1]),
        (["<0,1", "> 100", "≤2", ">=3", "4"], {"reads_limits": True, "factor": 2}, ",", [0.2, 200, 4, 6, 8]),
        (["<5", "<6"], {"reads_limits": True, "values": {"<5": "2.5"}}, ".", [2.5, 6]),
        (["1", "2", "3"], {"values": {"1": "2", "2": "1"}, "factor": 10}, ".", [2, 1, 30]),
        (
            [None, " ", "NA", "-9", "1"],
            {"values": {"": "0"}, "missing_codes": ("-9",)},
            ".",
            [0, 0, 0, NAN, 1],
        ),
        ([37.0, 98.6], {"factor": 5 / 9, "addend": -160 / 9, "converts_above": 60}, ".", [37, 37]),
    ],
)
def test_read_mapped_numbers_applies_rules_in_order(cells, mapping, separator, expected):
    values = pd.Series(cells)
    column = read_mapped_numbers(values, ColumnMapping(**mapping), NumberFormat(separator))
    assert_allclose(column.values, expected)
    assert column.unreadable is None
    assert values.equals(pd.Series(cells))


def test_read_mapped_numbers_keeps_other_text_unreadable():
    column = read_mapped_numbers(
        pd.Series(["<1", "<LOD", "high", "2"]), ColumnMapping(reads_limits=True), NumberFormat()
    )
    assert column.unreadable.tolist() == [False, True, True, False]
    assert column.unreadable_texts == ("<LOD", "high")


def test_read_mapped_categories_matches_keys_like_categories():
    mapping = ColumnMapping(values={"M": "Male", "1": "female", "": "female"}, missing_codes=("-9",))
    cells = [" m", "1.0", None, "?", "None", "-9.0", "MALE", "x"]
    column = read_mapped_categories(pd.Series(cells), mapping, ["male", "female", "None"], ".")
    actual = [column.labels[code] if code >= 0 else None for code in column.codes]
    assert actual == ["male", "female", "female", "female", "None", None, "male", "x"]


@pytest.mark.parametrize(
    ("mapping", "labels", "message"),
    [
        ({"factor": 0}, None, "factor other than 0"),
        ({"factor": 2, "converts_above": 5, "converts_below": 1}, None, "applies to no value"),
        ({"values": {"a": "high"}}, None, "is numeric"),
        ({"values": {"a": "1", "A": "2"}}, None, "two different replacements"),
        ({"values": {"M": "man"}}, ["male"], "no category 'man'"),
        ({"factor": 2}, ["male"], "has categories"),
    ],
)
def test_validate_mapping_rejects_inapplicable_rules(mapping, labels, message):
    with pytest.raises(InputError, match=message):
        validate_mapping(ColumnMapping(**mapping), "x", labels)

"""The century of two-digit years."""

import numpy as np
import pandas as pd
import pytest

from ebm_engine.errors import InputError
from ebm_engine.parsing.dates import parse_dates
from ebm_engine.parsing.two_digit_years import expand_two_digit_years


def format_dates(years):
    return [f"31/12/{year % 100:02}" for year in years]


@pytest.mark.parametrize(
    "years", [range(1960, 2000), range(1940, 2027), range(2020, 2036), [1935, 2015, 2025], [2027]]
)
def test_century_is_inferred_from_column(years):
    assert expand_two_digit_years(format_dates(years), 2027, "date") == [f"31/12/{year}" for year in years]


def test_years_that_span_century_are_rejected():
    with pytest.raises(InputError, match="'date' span a century"):
        expand_two_digit_years(format_dates(range(100)), 2027, "date")


@pytest.mark.parametrize("text", ["31 dec 2020", "2020-12-31", "31/12/2020", "tue 31 dec 10:30:00 2019"])
def test_date_with_four_digit_year_is_unchanged(text):
    assert expand_two_digit_years([text], 2027, "date") == [text]


@pytest.mark.parametrize("template", ["31/12/{}", "12/31/{} 3:30 PM", "31-Dec-{}", "31DEC{}:10:30:00"])
def test_years_60_to_99_are_ascending(template):
    times = parse_dates(pd.Series([template.format(year) for year in range(60, 100)], name="date"), None)
    assert (np.diff(times) > 0).all()

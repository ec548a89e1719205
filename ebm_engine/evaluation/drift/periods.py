"""Assignment of a dataset's rows to calendar months, quarters or years."""

from typing import Literal

import numpy as np
import pandas as pd
from msgspec import Struct

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.model import FloatArray, IndexArray
from ebm_engine.model.columns import convert_to_labels
from ebm_engine.model.text_values.normalization import casefold_text
from ebm_engine.parsing.dates import is_date_column, parse_dates
from ebm_engine.parsing.identifiers.date_text import YEAR_LAST_PATTERN

type PeriodUnit = Literal["month", "quarter", "year", "decade"]

_MAX_PERIOD_COUNT = 36
_MONTHS_PER_UNIT: dict[PeriodUnit, int] = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MIN_YEAR, _MAX_YEAR = 1900, 2100


class AmbiguousDateOrderError(InputError):
    """The dates of a column are valid both with the day first and with the month first."""


class Periods(Struct, frozen=True, eq=False):
    unit: PeriodUnit
    #: Each row's period, as the number of `unit`s since the year 0; -1 for a row without a date.
    row_periods: IndexArray

    def format_period(self, period: int) -> str:
        """Format `period`, such as "Mar 2021", "Q1 2021", "2021" or "2020s"."""
        year, month = divmod(period * _MONTHS_PER_UNIT[self.unit], 12)
        prefix = {"month": f"{_MONTH_NAMES[month]} ", "quarter": f"Q{month // 3 + 1} "}.get(self.unit, "")
        return f"{prefix}{year}{'s' * (self.unit == 'decade')}"


def list_date_columns(dataset: Dataset) -> list[str]:
    """List the bound date column of `dataset`, and then its other columns that hold dates."""
    names = [str(name) for name, values in dataset.frame.items() if is_date_column(values)]
    return list(dict.fromkeys(filter(None, [dataset.binding.date, *names])))


def has_ambiguous_order(values: pd.Series) -> bool:
    """Return whether the dates in `values` are all valid, but different, with the day first and the month first."""
    if values.dtype.kind == "M":
        return False
    is_different = False
    for label in convert_to_labels(values).labels:
        if match := YEAR_LAST_PATTERN.fullmatch(casefold_text(label)):
            first, second = int(match[1]), int(match[3])
            if max(first, second) > 12:
                return False
            # Dates with points as separators always have the day first.
            is_different |= first != second and match[2] != "."
    return is_different


def _convert_numbers_to_months(numbers: FloatArray, column: str) -> FloatArray:
    """Convert `numbers` of the form YYYY, YYYYMM or YYYYMMDD to months since the year 0."""
    for year_months in (numbers // 1 * 100 + 1, numbers, numbers // 100):
        years, months = np.divmod(year_months, 100)
        is_valid = (years >= _MIN_YEAR) & (years <= _MAX_YEAR) & np.isin(months, range(1, 13))
        if (is_valid | np.isnan(numbers)).all():
            return years * 12 + months - 1
    raise InputError(
        f"The numbers in '{column}' are not dates. Write them like 2021-03-31, 20210331, 202103 or 2021."
    )


def _parse_months(dataset: Dataset, column: str, day_first: bool | None) -> FloatArray:
    """Parse the dates in `column` as months since the year 0, with NaN for missing values."""
    values = dataset.frame[column]
    if values.dtype.kind != "M":
        is_ambiguous = has_ambiguous_order(values)
        if is_ambiguous and day_first is None:
            raise AmbiguousDateOrderError(
                f"The dates in '{column}' could have the day or the month first; specify the order."
            )
        times = parse_dates(values, dataset.decimal_mark, day_first if is_ambiguous else None)
        if not is_date_column(values):
            return _convert_numbers_to_months(times, column)
        values = pd.Series(pd.to_datetime(np.floor(times), unit="s"))
    return (values.dt.year * 12 + values.dt.month - 1).to_numpy(dtype=np.float64, na_value=np.nan)


def assign_periods(dataset: Dataset, column: str, day_first: bool | None = None) -> Periods:
    """Assign each row to a month of the dates in `column`, or to a longer period if there are over 36 months.

    `day_first` applies only if the dates themselves do not determine the order of day and month. Raise
    AmbiguousDateOrderError if it is needed and None, and InputError if `column` does not hold dates.
    """
    if column not in dataset.frame.columns:
        raise InputError(f"The table has no column '{column}'.")
    months = _parse_months(dataset, column, day_first)
    distinct_months = np.unique(months[~np.isnan(months)])
    if not len(distinct_months):
        raise InputError(f"The column '{column}' holds no dates.")
    units = [
        unit
        for unit, length in _MONTHS_PER_UNIT.items()
        if len(np.unique(distinct_months // length)) <= _MAX_PERIOD_COUNT
    ]
    unit = units[0] if units else "decade"
    if unit in ("month", "quarter") and len(distinct_months) > 1 and not (distinct_months % 12).any():
        unit = "year"
    return Periods(unit, np.nan_to_num(months // _MONTHS_PER_UNIT[unit], nan=-1).astype(np.intp))

"""The cell texts of a term's lookup table. The CSV download has full precision."""

from math import isnan
from typing import Any

import pandas as pd

from app.dashboard.framework.context import RequestContext
from app.dashboard.terms.selection import load_bound_rounder
from ebm_engine.formatting import format_axis_number, format_exact_number, remove_noise
from ebm_engine.model import ContinuousAxis, Term


def _format_cell(value: Any, rounded_cuts: dict[float, float] | None, scale: float) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if isnan(value):
        return ""
    if rounded_cuts is not None:
        return format_exact_number(rounded_cuts.get(value, value))
    return format_axis_number(remove_noise(value, scale))


def format_lookup_rows(
    context: RequestContext, term: Term, frame: pd.DataFrame, page_slice: slice
) -> dict[Any, list[str]]:
    """Format the rows `page_slice` of the lookup table `frame` of `term`, keyed by row index.

    A bin edge is shown as the round number that a dragged selection shows for it.
    """
    rounded_cuts: dict[str, dict[float, float]] = {}
    for axis in term.axes:
        if isinstance(axis, ContinuousAxis):
            names = [name for name in frame.columns if name.startswith(f"{axis.feature}: ")]
            rounded_cuts |= dict.fromkeys(names, load_bound_rounder(context).round_axis_cuts(axis))
    scales = frame.select_dtypes("float").abs().median().to_dict()
    return {
        index: [
            _format_cell(value, rounded_cuts.get(name), scales.get(name, 0))
            for name, value in zip(frame.columns, values, strict=True)
        ]
        for index, *values in frame[page_slice].itertuples()
    }

"""Partitioning of a table's rows by the values of a site column."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.model import IndexArray
from ebm_engine.model.columns import convert_to_labels
from ebm_engine.model.text_values.normalization import normalize_text

MAX_PART_COUNT = 30
#: The label of the rows whose site is empty.
MISSING_LABEL = "(missing)"
_SITE_NAME_PATTERN = re.compile(
    r"(^|[\W_])(site|hospital|cent(er|re)|clinic|cohort|study|dataset|institution|facility|branch|country|region)"
    r"(name|id|code)?($|[\W_])",
    re.IGNORECASE,
)


def split_rows(frame: pd.DataFrame, column: str) -> dict[str, IndexArray]:
    """Partition the rows of a table by the values of one column.

    Parameters
    ----------
    frame : pandas.DataFrame
        The table.
    column : str
        The site column. Surrounding spaces in its values are ignored.

    Returns
    -------
    dict of str to ndarray of int
        The row indices of each value, in order of first appearance. Rows without a value are under "(missing)".

    Raises
    ------
    InputError
        If `frame` has no `column`, or `column` has more than 30 distinct values.
    """
    if column not in frame.columns:
        raise InputError(f"The table has no column '{column}'.")
    values = convert_to_labels(frame[column])
    # The code of an empty cell is -1, which selects the appended label.
    labels = [*(normalize_text(label) or MISSING_LABEL for label in values.labels), MISSING_LABEL]
    label_codes, unique_labels = pd.factorize(np.array(labels, dtype=object))
    row_codes = label_codes[values.codes]
    used_codes = pd.unique(row_codes)
    if len(used_codes) > MAX_PART_COUNT:
        raise InputError(
            f"'{column}' has {len(used_codes):,} different values, and a table can be split into at most "
            f"{MAX_PART_COUNT} datasets. Choose a column such as the hospital or the region."
        )
    return {unique_labels[code]: np.flatnonzero(row_codes == code) for code in used_codes}


def find_site_columns(frame: pd.DataFrame, exclude: Collection[str] = ()) -> list[str]:
    """Return the columns of `frame`, other than `exclude`, that are named like a site and have 2 to 30 values."""
    return [
        name
        for name in frame.columns
        if name not in exclude
        and _SITE_NAME_PATTERN.search(name)
        and 2 <= frame[name].nunique() <= min(MAX_PART_COUNT, len(frame) // 2)
    ]

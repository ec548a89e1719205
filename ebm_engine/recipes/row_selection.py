"""Selection of the rows that `Recipe.where` specifies."""

import numpy as np
import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.splitting import split_rows
from ebm_engine.formatting import format_list
from ebm_engine.model import IndexArray
from ebm_engine.model.text_values.normalization import casefold_text


def select_recipe_rows(frame: pd.DataFrame, where: tuple[str, str] | None) -> tuple[pd.DataFrame, IndexArray]:
    """Return the rows of `frame` whose column `where[0]` has the value `where[1]`, and their indices.

    If no value matches exactly, case and a trailing ".0" are ignored. If `where` is None, return all rows.
    """
    if where is None:
        return frame, np.arange(len(frame))
    column, value = where
    indices_by_label = split_rows(frame, column)
    key = casefold_text(value).removesuffix(".0")
    matches = (label for label in indices_by_label if casefold_text(label).removesuffix(".0") == key)
    label = value if value in indices_by_label else next(matches, None)
    if label is None:
        raise InputError(f"No row has '{value}' in '{column}'; it has {format_list(indices_by_label)}.")
    return frame.iloc[indices_by_label[label]].reset_index(drop=True), indices_by_label[label]

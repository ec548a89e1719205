"""Validation and description of `Recipe.monotone`."""

from collections.abc import Iterator, Mapping

import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.formats.column_types import ColumnKind
from ebm_engine.formatting import format_list
from ebm_engine.parsing.target_encoding import TrainingTarget
from ebm_engine.recipes.class_order import order_labelled_classes
from ebm_engine.recipes.specification import Recipe

SIGN_BY_DIRECTION = {"up": 1, "down": -1}


def validate_monotone_features(
    recipe: Recipe, columns: Mapping[str, ColumnKind], target: TrainingTarget
) -> None:
    """Raise InputError unless `recipe.monotone` can be applied to the features in `columns` and to `target`."""
    for name, direction in recipe.monotone.items():
        if direction not in SIGN_BY_DIRECTION:
            raise InputError(f"The direction of '{name}' must be 'up' or 'down', got {direction!r}.")
        if name not in columns:
            raise InputError(f"'{name}' cannot be monotone, because it is not a feature.")
        if columns[name] != "continuous":
            raise InputError(f"'{name}' cannot be monotone, because its categories have no order.")
    if recipe.monotone and target.are_classes and (class_count := len(pd.unique(target.values))) > 2:
        raise InputError(
            f"Monotone features require at most two classes, but '{recipe.target}' has {class_count}."
        )


def iterate_monotone_notices(frame: pd.DataFrame, recipe: Recipe, target: TrainingTarget) -> Iterator[str]:
    """Yield a notice per direction in `recipe.monotone`. For a classifier, it names the class that is constrained."""
    if not recipe.monotone:
        return
    subject = f"The predicted '{recipe.target}'"
    if target.are_classes:
        classes = order_labelled_classes(frame[recipe.target], target.values) or sorted(
            pd.unique(target.values)
        )
        subject = f"The probability that '{recipe.target}' is {classes[-1]}"
    for direction, verb in {"up": "falls", "down": "rises"}.items():
        if names := [name for name in recipe.monotone if recipe.monotone[name] == direction]:
            yield f"{subject} never {verb} with higher {format_list(names)}."

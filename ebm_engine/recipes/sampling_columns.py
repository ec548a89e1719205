"""The weight, exposure and group columns of a recipe, and the detection of columns that look like them."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.sampling_inference import is_mostly_positive, is_named_like
from ebm_engine.formats.column_types import ColumnProposal
from ebm_engine.formatting import format_count
from ebm_engine.model import BoolArray, FloatArray, IndexArray
from ebm_engine.model.text_values.normalization import casefold_text, is_missing_token, rename_labels
from ebm_engine.objectives.definitions import PoissonDeviance
from ebm_engine.objectives.parsing import parse_objective
from ebm_engine.parsing.columns import infer_categories
from ebm_engine.parsing.mismatches import iterate_value_mismatches
from ebm_engine.parsing.notation import validate_number_formats
from ebm_engine.parsing.training_data import parse_training_table
from ebm_engine.recipes.specification import Recipe

type NumericRole = Literal["weight", "exposure"]

_SAMPLE_ROWS = 2000
# These names identify a role without a model to test. "weight" and "years" alone are usually features.
_UNAMBIGUOUS_NAMES: dict[NumericRole, re.Pattern[str]] = {
    "weight": re.compile(r"(sampl(e|ing)|survey|case|design|ipw?|p).?(weights?|wg?t)|ipt?w"),
    "exposure": re.compile(
        r"(earned.?)?expo(sure)?(.?(years|time))?|(person|patient|policy).?(years|time)|.*at.?risk"
    ),
}


class SamplingColumns(NamedTuple):
    """The parsed columns of a recipe, with one entry per row of the table; None where the recipe has no column."""

    weights: FloatArray | None
    log_exposures: FloatArray | None
    groups: IndexArray | None


def resolve_objective(recipe: Recipe) -> str | None:
    """Return the objective of `recipe`, or None if the target decides. With an exposure, the default is Poisson."""
    if recipe.exposure is None:
        return recipe.objective
    objective = recipe.objective or PoissonDeviance.name
    if not parse_objective(objective).link_function.is_log:
        raise InputError(
            f"The exposure '{recipe.exposure}' requires an objective with a log link: a count (poisson_deviance) or a "
            f"positive amount (gamma_deviance, tweedie_deviance), not '{objective}'."
        )
    return objective


def encode_groups(values: pd.Series) -> IndexArray:
    """Return a group code for each row, after normalizing the labels. A row without a label is its own group."""
    column = rename_labels(
        infer_categories(values),
        lambda text: None if is_missing_token(text) else casefold_text(text).removesuffix(".0").lstrip("0"),
    )
    return np.where(column.codes < 0, -1 - np.arange(len(values)), column.codes)


def _read_numbers(frame: pd.DataFrame, column: str) -> FloatArray:
    return parse_training_table(frame, continuous=[column], only_named=True).frame[column].to_numpy()


def _read_role_numbers(
    frame: pd.DataFrame, column: str, role: NumericRole, is_labelled: BoolArray
) -> FloatArray:
    """Parse `column`, and raise InputError if a row in `is_labelled` has a value that is invalid for `role`."""
    validate_number_formats(frame, [column])
    numbers = _read_numbers(frame, column)
    is_valid = np.isfinite(numbers) & (numbers >= 0 if role == "weight" else numbers > 0)
    description = "is missing or not " + (
        "a weight of at least 0" if role == "weight" else "an exposure above 0"
    )
    for mismatch in iterate_value_mismatches(
        "no_outcome", "", frame[column], is_labelled & ~is_valid, description
    ):
        raise InputError(f"{mismatch.problem} Correct or remove such rows, or choose another {role} column.")
    if not numbers[is_labelled].any():
        raise InputError(f"The weight '{column}' is 0 in every row.")
    return numbers


def validate_role_columns(frame: pd.DataFrame, recipe: Recipe) -> None:
    """Raise InputError unless the target, weight, exposure and group of `recipe` are distinct columns of `frame`."""
    roles = {
        "target": recipe.target,
        "weight": recipe.weight,
        "exposure": recipe.exposure,
        "group": recipe.group,
    }
    role_by_column: dict[str, str] = {}
    for role, column in roles.items():
        if column is None:
            continue
        if column not in frame.columns:
            raise InputError(f"The table has no column '{column}'.")
        if role_by_column.setdefault(column, role) != role:
            raise InputError(f"'{column}' cannot be both the {role_by_column[column]} and the {role}.")


def parse_sampling_columns(frame: pd.DataFrame, recipe: Recipe, is_labelled: BoolArray) -> SamplingColumns:
    """Parse the weight, exposure and group columns of `recipe`. Only the rows in `is_labelled` must be valid."""
    weights = log_exposures = groups = None
    if recipe.weight is not None:
        weights = _read_role_numbers(frame, recipe.weight, "weight", is_labelled)
    if recipe.exposure is not None:
        exposures = _read_role_numbers(frame, recipe.exposure, "exposure", is_labelled)
        log_exposures = np.log(np.where(is_labelled, exposures, 1))
    if recipe.group is not None:
        groups = encode_groups(frame[recipe.group])
        if (group_count := len(np.unique(groups[is_labelled]))) < 3:
            raise InputError(
                f"'{recipe.group}' has {format_count(group_count, 'group')}, and training needs at least 3 to set "
                "some aside. Choose a column of smaller groups, such as patients, or no group."
            )
    return SamplingColumns(weights, log_exposures, groups)


def _iterate_role_candidates(
    sample: pd.DataFrame, proposals: Sequence[ColumnProposal], target: str
) -> Iterator[tuple[NumericRole, str]]:
    for proposal in proposals:
        name = proposal.name
        if name == target or proposal.kind != "continuous" or proposal.n_distinct < 2:
            continue
        if _UNAMBIGUOUS_NAMES["exposure"].fullmatch(casefold_text(name)):
            # In epidemiology, an "exposure" with few values is a risk factor.
            outcomes = _read_numbers(sample, target)
            outcomes = outcomes[~np.isnan(outcomes)]
            if proposal.n_distinct > 2 and len(outcomes) and (outcomes >= 0).all():
                yield "exposure", name
        elif _UNAMBIGUOUS_NAMES["weight"].fullmatch(casefold_text(name)):
            yield "weight", name
        elif is_named_like(name, "weight"):
            # The weights of a case-control sample have one value per outcome.
            value_counts = sample.groupby(target, observed=True)[name].nunique()
            if len(value_counts) < len(sample) / 10 and (value_counts == 1).all():
                yield "weight", name


def detect_sampling_columns(
    frame: pd.DataFrame, proposals: Sequence[ColumnProposal], target: str
) -> dict[str, str]:
    """Map "weight" and "exposure" to the first column of `frame` whose name and values suggest that role, if any."""
    sample = frame.iloc[:: len(frame) // _SAMPLE_ROWS + 1]
    columns: dict[str, str] = {}
    for role, name in _iterate_role_candidates(sample, proposals, target):
        if is_mostly_positive(_read_numbers(sample, name)):
            columns.setdefault(role, name)
    return columns

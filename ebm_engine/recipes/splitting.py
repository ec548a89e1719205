"""Selection of a recipe's features, and assignment of its rows to training and hold-out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.formats.column_types import ColumnKind, ColumnProposal, propose_columns
from ebm_engine.formatting import format_count, format_list
from ebm_engine.model import BoolArray, IndexArray
from ebm_engine.model.columns import format_label
from ebm_engine.objectives.parsing import parse_objective
from ebm_engine.parsing.dates import parse_dates
from ebm_engine.parsing.notation import (
    apply_decimal_separator,
    infer_decimal_separator,
    validate_number_formats,
)
from ebm_engine.parsing.target_encoding import TrainingTarget, parse_training_target
from ebm_engine.parsing.units import validate_units
from ebm_engine.recipes.column_selection import iterate_selection_notices, select_columns
from ebm_engine.recipes.monotone_features import iterate_monotone_notices, validate_monotone_features
from ebm_engine.recipes.sampling_columns import (
    SamplingColumns,
    encode_groups,
    parse_sampling_columns,
    resolve_objective,
    validate_role_columns,
)
from ebm_engine.recipes.specification import Recipe
from ebm_engine.training import holdout

MAX_CLASSES = 50
_MIN_TRAINING_ROWS = 10


class UnreadableValuesError(InputError):
    """Numeric columns have values that are not numbers, and `Recipe.unreadable_as_missing` is False."""


class UnlabelledRowsError(InputError):
    """Rows have no target value, and `Recipe.skip_unlabelled` is False."""


class SplitSizeError(InputError):
    """The split leaves too few training rows, in total or of one class."""


class TrainingPlan(NamedTuple):
    """The features and the split of a training run.

    Row indices are ascending. A row without a target value, or without a date in a split by time, is in neither set.
    """

    training_rows: IndexArray
    held_out_rows: IndexArray
    target: TrainingTarget
    #: A summary of the split, followed by notices.
    messages: tuple[str, ...]
    #: The features and their kinds.
    columns: dict[str, ColumnKind]
    sampling: SamplingColumns


def _split_rows(
    frame: pd.DataFrame, recipe: Recipe, target: TrainingTarget, groups: IndexArray | None
) -> tuple[IndexArray, BoolArray, list[str]]:
    """Split the labelled rows of `frame` by `recipe.split`, and return `(row_indices, is_held_out, messages)`.

    A random split keeps each of `groups` whole. `is_held_out` is a mask over `row_indices`. The first message
    describes the held-out rows, and any others are notices.
    """
    split, row_indices = recipe.split, np.flatnonzero(target.is_labelled)
    if not 0 <= split.share < 1:
        raise InputError(f"The share to hold out must be from 0 to below 100%, got {split.share * 100:g}%.")
    if split.method == "random" or not split.share:
        strata = holdout.compute_strata(pd.factorize(target.values)[0], target.are_classes)
        labelled_groups = None if groups is None or not split.share else groups[row_indices]
        is_held_out = holdout.select_stratified_groups(
            strata, labelled_groups, split.share, recipe.seed % 2**64
        )
        description = (
            "drawn at random" if groups is None else f"as whole groups of '{recipe.group}' drawn at random"
        )
        return row_indices, is_held_out, [description]
    if split.column not in frame.columns or split.column == recipe.target:
        raise InputError(f"Choose the column, other than the target, that gives each row's {split.method}.")
    values = frame[split.column]
    if split.method == "group":
        groups = encode_groups(values)[row_indices]
        is_held_out = holdout.select_random_groups(groups, split.share, recipe.seed % 2**64)
        held_out_group_count, n_groups = len(np.unique(groups[is_held_out])), len(np.unique(groups))
        return (
            row_indices,
            is_held_out,
            [f"those of {held_out_group_count:,} of the {n_groups:,} groups in '{split.column}'"],
        )
    times = parse_dates(values, infer_decimal_separator(frame), split.day_first)
    dated_indices = row_indices[~np.isnan(times[row_indices])]
    if not len(dated_indices):
        raise InputError(f"'{split.column}' is empty, so the rows cannot be split by it.")
    is_held_out = holdout.select_latest_rows(times[dated_indices], split.share)
    first_held_out_index = dated_indices[is_held_out][times[dated_indices[is_held_out]].argmin()]
    messages = [
        f"those with '{split.column}' from {format_label(values.iloc[first_held_out_index]).strip()} on"
    ]
    if n_undated := len(row_indices) - len(dated_indices):
        messages.append(f"Left out: {format_count(n_undated, 'row')} without a value of '{split.column}'.")
    return dated_indices, is_held_out, messages


def _exclude_training_groups(
    recipe: Recipe, groups: IndexArray, training_indices: IndexArray, held_out_indices: IndexArray
) -> tuple[IndexArray, list[str]]:
    """Return the `held_out_indices` whose group has no training row, and a notice about the others.

    A split by time, or by another column than `recipe.group`, can divide a group.
    """
    is_shared = np.isin(groups[held_out_indices], groups[training_indices])
    if not is_shared.any():
        return held_out_indices, []
    if is_shared.all():
        raise InputError(
            f"Every held-out row shares its '{recipe.group}' with a training row. Choose another split, or no group."
        )
    rows = format_count(int(is_shared.sum()), "held-out row")
    return held_out_indices[~is_shared], [
        f"Left out: {rows} with the same '{recipe.group}' as a training row."
    ]


def _select_features(recipe: Recipe, candidates: Sequence[ColumnProposal]) -> dict[str, ColumnKind]:
    """Resolve `recipe.columns` and `recipe.include` against `candidates`, the columns that may be features."""
    reserved = recipe.reserved_columns
    proposed = select_columns(candidates, include=[name for name in recipe.include if name not in reserved])
    columns = proposed
    if recipe.columns is not None:
        included = {name: kind for name, kind in proposed.items() if name in recipe.include}
        columns = {name: kind for name, kind in (included | recipe.columns).items() if name not in reserved}
    if not columns:
        problem = f"The table has no column left from which to predict '{recipe.target}'."
        notices = iterate_selection_notices(candidates, columns)
        raise InputError(" ".join([problem, *notices, "Include at least one column."]))
    return columns


def plan_recipe(
    frame: pd.DataFrame, recipe: Recipe, proposals: Sequence[ColumnProposal] | None = None
) -> TrainingPlan:
    """Return the columns and the split that `train_recipe` will use, without training.

    `frame` must hold only the rows that `recipe.where` selects. `proposals` is the result of `propose_columns(frame)`,
    for a caller that already has it.
    """
    validate_role_columns(frame, recipe)
    frame = apply_decimal_separator(frame, recipe.decimal_separator)
    proposals = proposals or propose_columns(frame)
    candidates = [proposal for proposal in proposals if proposal.name not in recipe.reserved_columns]
    columns = _select_features(recipe, candidates)
    continuous_names = [
        name for name, kind in columns.items() if kind == "continuous" and name in frame.columns
    ]
    validate_number_formats(frame, [recipe.target, *continuous_names])
    if isinstance(recipe.pairs, int) and recipe.pairs < 0:
        raise InputError(f"The number of pairs (interactions) must be at least 0, got {recipe.pairs}.")
    objective = resolve_objective(recipe)
    is_classification = parse_objective(objective).is_classification if objective else None
    validate_units(
        frame,
        continuous_names if is_classification else [recipe.target, *continuous_names],
        [recipe.target] if is_classification is None else [],
    )
    target = parse_training_target(frame, recipe.target, is_classification)
    if recipe.exposure is not None and (not len(target.values) or target.values.min() < 0):
        raise InputError(
            f"With the exposure '{recipe.exposure}', '{recipe.target}' must hold counts or amounts of at least 0."
        )
    if target.unlabelled and not recipe.skip_unlabelled:
        raise UnlabelledRowsError(target.unlabelled.problem)
    unique_targets = pd.unique(target.values)
    if len(unique_targets) < 2:
        raise InputError(
            f"'{recipe.target}' needs at least two different outcomes; it has {len(unique_targets)}."
        )
    # `MAX_CLASSES` applies to a target of identifiers even if `recipe.check_size` is False, because the model would
    # store the identifiers as its class labels.
    is_identifying = any(proposal.identifier_kind for proposal in proposals if proposal.name == recipe.target)
    if target.are_classes and len(unique_targets) > MAX_CLASSES and (recipe.check_size or is_identifying):
        raise InputError(
            f"'{recipe.target}' has {len(unique_targets):,} different values, and a classifier at most "
            f"{MAX_CLASSES} classes. Choose another target, or predict it as a number."
        )
    validate_monotone_features(recipe, columns, target)
    sampling = parse_sampling_columns(frame, recipe, target.is_labelled)
    row_indices, is_held_out, (split_description, *notices) = _split_rows(
        frame, recipe, target, sampling.groups
    )
    training_indices, held_out_indices = row_indices[~is_held_out], row_indices[is_held_out]
    if sampling.groups is not None:
        held_out_indices, group_notices = _exclude_training_groups(
            recipe, sampling.groups, training_indices, held_out_indices
        )
        notices += group_notices
    if recipe.check_size and len(training_indices) < _MIN_TRAINING_ROWS:
        raise SplitSizeError(
            f"Training needs at least {_MIN_TRAINING_ROWS} rows, and this leaves {len(training_indices)}."
        )
    if target.are_classes:
        training_classes, held_out_classes = (
            set(select_target_values(target, indices).tolist())
            for indices in (training_indices, held_out_indices)
        )
        if held_out_only_classes := sorted(held_out_classes - training_classes):
            raise SplitSizeError(
                f"This split leaves no row of {format_list(held_out_only_classes)} to train on; choose another."
            )
        if len(held_out_indices) and (training_only_classes := sorted(training_classes - held_out_classes)):
            notices.append(f"No held-out row has the outcome {format_list(training_only_classes)}.")
    if target.unlabelled:
        notices.append(f"{target.unlabelled.problem} Such a row is left out.")
    held_out_description = (
        f"{len(held_out_indices):,} ({len(held_out_indices) / len(row_indices):.0%}) are held out, {split_description}"
        if len(held_out_indices)
        else "none is held out"
    )
    summary = f"{len(training_indices):,} rows are for training, and {held_out_description}."
    if recipe.where is not None:
        summary = f"Where '{recipe.where[0]}' is {recipe.where[1]}, {summary}"
    if recipe.exposure is not None:
        notices.append(f"The model predicts '{recipe.target}' per unit of '{recipe.exposure}'.")
    notices += iterate_monotone_notices(frame, recipe, target)
    return TrainingPlan(
        training_indices,
        held_out_indices,
        target,
        (summary, *notices, *iterate_selection_notices(candidates, columns)),
        columns,
        sampling,
    )


def select_target_values(target: TrainingTarget, row_indices: IndexArray) -> np.ndarray:
    """Return the target values at `row_indices`, which are indices of labelled rows in the whole table."""
    return target.values[target.is_labelled.cumsum()[row_indices] - 1]

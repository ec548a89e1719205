"""The pipeline from a raw table to a trained model and its held-out rows, for Python, the CLI and the dashboard.

trained = train_recipe(frame, Recipe(target="died"), progress=print)
held_out = bind(trained.model, frame.iloc[trained.held_out_rows], trained.binding)
"""

import threading
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import pandas as pd
from msgspec.structs import replace

from ebm_engine import training
from ebm_engine.errors import InputError
from ebm_engine.evaluation import Binding, propose_binding
from ebm_engine.formats.column_types import ColumnProposal
from ebm_engine.formatting import format_list
from ebm_engine.model import IndexArray, Model
from ebm_engine.parsing.columns import describe_value_conversions, record_percent_features
from ebm_engine.parsing.mismatches import Mismatch
from ebm_engine.parsing.notation import apply_decimal_separator, get_decimal_separators
from ebm_engine.parsing.training_data import parse_training_table
from ebm_engine.recipes.class_order import order_labelled_classes
from ebm_engine.recipes.monotone_features import SIGN_BY_DIRECTION
from ebm_engine.recipes.row_selection import select_recipe_rows
from ebm_engine.recipes.sampling_columns import resolve_objective
from ebm_engine.recipes.specification import Recipe
from ebm_engine.recipes.splitting import (
    TrainingPlan,
    UnreadableValuesError,
    plan_recipe,
    select_target_values,
)


class TrainingResult(NamedTuple):
    """The result of `train_recipe`.

    Attributes
    ----------
    model : Model
        The trained model.
    training_rows, held_out_rows : ndarray of int
        Ascending row indices into the table.
    binding : Binding
        Makes `bind` parse the table, or any subset of its rows, as training did.
    sentences : tuple of str
        A summary of the split, followed by notices about rows and columns.
    """

    model: Model
    training_rows: IndexArray
    held_out_rows: IndexArray
    #: Makes `bind` parse the table, or any subset of its rows, as training did.
    binding: Binding
    sentences: tuple[str, ...]


def _build_settings(recipe: Recipe, is_classification: bool) -> training.Settings:
    settings = training.Settings() if is_classification else training.RegressionSettings()
    settings.objective = resolve_objective(recipe) or settings.objective
    settings.monotone_constraints = {
        name: SIGN_BY_DIRECTION[direction] for name, direction in recipe.monotone.items()
    } or None
    settings.interactions = settings.interactions if recipe.pairs is None else recipe.pairs
    settings.max_bins, settings.outer_bags = recipe.max_bins, recipe.outer_bags
    settings.max_rounds, settings.n_jobs, settings.random_state = (
        recipe.max_rounds,
        recipe.n_jobs,
        recipe.seed,
    )
    return settings


def _build_training_features(
    frame: pd.DataFrame, plan: TrainingPlan
) -> tuple[pd.DataFrame, tuple[Mismatch, ...]]:
    """Parse the feature columns of `frame` with the types in `plan`, and return `(X, unreadable)`.

    `X` contains only the training rows. `unreadable` describes the values that could not be parsed, in all rows of
    `frame`.
    """
    nominal, continuous = (
        [name for name in plan.columns if plan.columns[name] == kind] for kind in ("nominal", "continuous")
    )
    typed_frame, unreadable = parse_training_table(frame, nominal, continuous, only_named=True)
    X = typed_frame if len(plan.training_rows) == len(typed_frame) else typed_frame.iloc[plan.training_rows]
    categorical_columns = {name: X[name].cat.remove_unused_categories() for name in nominal}
    return pd.DataFrame({name: categorical_columns.get(name, X[name]) for name in X}, copy=False), unreadable


def _list_messages(
    frame: pd.DataFrame, plan: TrainingPlan, unreadable: Sequence[Mismatch]
) -> tuple[str, ...]:
    return (
        *plan.messages,
        *describe_value_conversions(frame, plan.columns),
        *(f"{mismatch.problem} Such a value counts as missing." for mismatch in unreadable),
    )


def describe_recipe(
    frame: pd.DataFrame, recipe: Recipe, proposals: Sequence[ColumnProposal] | None = None
) -> tuple[str, ...]:
    """Return the `sentences` that `train_recipe` will report, without training."""
    frame = apply_decimal_separator(select_recipe_rows(frame, recipe.where)[0], recipe.decimal_separator)
    plan = plan_recipe(frame, recipe, proposals)
    continuous = [name for name, kind in plan.columns.items() if kind == "continuous"]
    _, unreadable = parse_training_table(frame, [], continuous, only_named=True)
    return _list_messages(frame, plan, unreadable)


def train_recipe(
    frame: pd.DataFrame,
    recipe: Recipe,
    *,
    progress: Callable[[training.Progress], object] | None = None,
    cancel: threading.Event | None = None,
    proposals: Sequence[ColumnProposal] | None = None,
    report_notice: Callable[[str], object] | None = None,
) -> TrainingResult:
    """Split a table and train a model on the training rows.

    Bins and categories are computed from the training rows only.

    Parameters
    ----------
    frame : pandas.DataFrame
        A table, as `read_table` returns it.
    recipe : Recipe
        The target, features, split and hyperparameters.
    progress : callable, optional
        Called with a `training.Progress` during the fit.
    cancel : threading.Event, optional
        Setting it stops the fit, which raises `training.Cancelled`.
    proposals : sequence of ColumnProposal, optional
        The result of `propose_columns` on the rows that `recipe.where` selects, for a caller that already has it.
    report_notice : callable, optional
        Called with each notice about rows and columns before the fit starts.

    Returns
    -------
    TrainingResult
        The `model`, the row indices `training_rows` and `held_out_rows`, the `binding` for `bind`, and `sentences`:
        a summary of the split followed by the notices.

    Raises
    ------
    InputError
        If `recipe` is invalid for `frame`.
    """
    frame, row_indices = select_recipe_rows(frame, recipe.where)
    frame = apply_decimal_separator(frame, recipe.decimal_separator)
    plan = plan_recipe(frame, recipe, proposals)
    X, unreadable = _build_training_features(frame, plan)
    if unreadable and not recipe.unreadable_as_missing:
        raise UnreadableValuesError("\n".join(mismatch.problem for mismatch in unreadable))
    if non_numeric := [
        unreadable_column.feature
        for unreadable_column in unreadable
        if X[unreadable_column.feature].isna().all()
    ]:
        raise InputError(
            f"{format_list(non_numeric)} has no numeric cell, so it cannot be a continuous feature."
        )
    messages = _list_messages(frame, plan, unreadable)
    if report_notice is not None:
        for notice in messages[1:]:
            report_notice(notice)
    y, settings = (
        select_target_values(plan.target, plan.training_rows),
        _build_settings(recipe, plan.target.are_classes),
    )
    classes = order_labelled_classes(frame[recipe.target], y) if plan.target.are_classes else None
    if classes:
        # The trainer sorts class labels, so pass class indices instead to preserve the order of `classes`.
        y = pd.Index(classes).get_indexer(y)
    weights, offsets, groups = (
        None if values is None else values[plan.training_rows] for values in plan.sampling
    )
    model = training.train_model(
        X,
        y,
        settings,
        sample_weight=weights,
        init_score=offsets,
        groups=groups,
        progress=progress,
        cancel=cancel,
    )
    model = replace(
        model,
        target_name=recipe.target,
        classes=classes or model.classes,
        weight_name=recipe.weight or "",
        exposure_name=recipe.exposure or "",
        group_name=recipe.group or "",
    )
    model = record_percent_features(model, frame)
    columns_by_question: dict[Literal["weight", "offset"], str | None] = {
        "weight": recipe.weight,
        "offset": recipe.exposure,
    }
    binding = replace(
        propose_binding(model, frame),
        unreadable_as_missing=bool(unreadable),
        decimal_separators=get_decimal_separators(frame),
        declined_questions=tuple(
            question for question, column in columns_by_question.items() if column is None
        ),
    )
    return TrainingResult(
        model, row_indices[plan.training_rows], row_indices[plan.held_out_rows], binding, messages
    )

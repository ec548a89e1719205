"""The subgroup to which a browser tab restricts everything that it displays. Fits never use it."""

import numpy as np

from app.dashboard.framework.context import RequestContext
from ebm_engine.errors import InputError
from ebm_engine.evaluation.cohorts.condition_masks import compute_subgroup_mask
from ebm_engine.evaluation.cohorts.conditions import Conditions, format_conditions, parse_conditions
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.model import IndexArray, Model

_FIELD_NAME = "active_subgroup"
_ROW_CACHE_SIZE = 16
_PREDICTION_CACHE_SIZE = 12


def get_active_conditions(context: RequestContext) -> Conditions:
    """Return the conditions of the active subgroup; empty if there is none."""
    return parse_conditions(context.form.get_text(_FIELD_NAME))


def set_active_conditions(context: RequestContext, conditions: Conditions) -> None:
    context.form.set_value(_FIELD_NAME, format_conditions(conditions))
    context.form.clear_fields("page.cases")
    context.form.clear_fields("case")


def _evaluate_conditions(dataset: Dataset, conditions: Conditions) -> tuple[IndexArray, str | None]:
    try:
        return np.flatnonzero(compute_subgroup_mask(dataset, conditions)), None
    except InputError as error:
        return np.empty(0, dtype=np.intp), str(error)


def find_subgroup_rows(
    context: RequestContext, score_cache: ScoreCache, conditions: Conditions
) -> tuple[IndexArray, str | None]:
    """Return `(row_indices, error_message)`. If `conditions` do not apply to the dataset, there are no rows."""
    return context.review.function_cache(
        _evaluate_conditions, score_cache.table, conditions, max_size=_ROW_CACHE_SIZE
    )


def get_subgroup_rows(context: RequestContext, score_cache: ScoreCache) -> IndexArray | None:
    """Return the indices of the dataset's rows in the active subgroup, or None if no subgroup is active."""
    conditions = get_active_conditions(context)
    return find_subgroup_rows(context, score_cache, conditions)[0] if conditions else None


def _restrict_predictions(predictions: Predictions, dataset: Dataset, conditions: Conditions) -> Predictions:
    return predictions.take_rows(_evaluate_conditions(dataset, conditions)[0])


def get_subgroup_predictions(context: RequestContext, score_cache: ScoreCache, model: Model) -> Predictions:
    """Return the predictions of `model` for the active subgroup, or for all rows if no subgroup is active."""
    predictions, conditions = (
        context.lookups.get_predictions(score_cache, model),
        get_active_conditions(context),
    )
    if not conditions:
        return predictions
    return context.review.function_cache(
        _restrict_predictions, predictions, score_cache.table, conditions, max_size=_PREDICTION_CACHE_SIZE
    )

"""Validation of a model on named datasets that are already parsed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ebm_engine.editing.history import Entry
from ebm_engine.errors import InputError
from ebm_engine.evaluation.cohorts.condition_masks import validate_conditions
from ebm_engine.evaluation.cohorts.conditions import Condition
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.performance.pooling import PooledEstimate, pool_estimates
from ebm_engine.evaluation.validation.dataset_validation import (
    DatasetValidation,
    ValidationSettings,
    list_main_metric_keys,
    validate_dataset,
)
from ebm_engine.evaluation.validation.limits import Limit, check_limit, validate_limits
from ebm_engine.evaluation.validation.result import ValidationResult
from ebm_engine.model import Model


@contextmanager
def name_dataset_in_errors(name: str) -> Iterator[None]:
    """Prefix the message of an `InputError` with the dataset's `name`, and keep the error's type."""
    try:
        yield
    except InputError as error:
        error.args = (f"{name}: {error}",)
        raise


def _pool_metrics(model: Model, results: Mapping[str, DatasetValidation]) -> dict[str, PooledEstimate]:
    held_out = [result for result in results.values() if result.metrics and result.apparent_reason is None]
    return {
        key: pooled
        for key in list_main_metric_keys(model)
        if (pooled := pool_estimates(key, (result.metrics[key] for result in held_out))) is not None
    }


def validate_datasets(
    model: Model,
    entries: Sequence[Entry],
    score_caches: Mapping[str, ScoreCache],
    settings: ValidationSettings,
    limits: Sequence[Limit] = (),
) -> ValidationResult:
    """Validate `model`, the result of the history `entries`, on each of `score_caches`, which are keyed by name.

    The datasets must be bound to the original model. `limits` apply to all but the reference dataset, unless it is
    the only one. Raise InputError if a limit is invalid, or a column in `settings` is in none of the datasets.
    """
    validate_limits(model, limits)
    column_conditions = [Condition(column, "is missing") for column in settings.by_columns]
    validate_conditions(
        [cache.table for cache in score_caches.values()], [*settings.conditions, *column_conditions]
    )
    reference = None if settings.reference is None else score_caches[settings.reference].table
    results = {}
    for name, score_cache in score_caches.items():
        with name_dataset_in_errors(name):
            other_reference = None if name == settings.reference else reference
            results[name] = validate_dataset(model, entries, name, score_cache, other_reference, settings)
    checked_names = [name for name in results if name != settings.reference] or list(results)
    checks = [check_limit(limit, name, results[name]) for name in checked_names for limit in limits]
    return ValidationResult(model, settings, results, _pool_metrics(model, results), checks)

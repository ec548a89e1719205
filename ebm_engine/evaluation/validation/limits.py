"""Limits on metrics and drift, for scheduled monitoring. A limit that cannot be evaluated fails."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.predictions import infer_task
from ebm_engine.evaluation.performance.metric_definitions import list_metric_definitions
from ebm_engine.evaluation.validation.dataset_validation import DatasetValidation
from ebm_engine.model import Model

#: The attributes of `FeatureDrift` whose largest absolute value over the features can be limited.
_DRIFT_KEYS = ("psi", "score_shift")


class Limit(NamedTuple):
    #: A metric key, "psi" or "score_shift".
    key: str
    kind: Literal["min", "max"]
    bound: float


class LimitCheck(NamedTuple):
    """The result of one limit on one dataset."""

    dataset: str
    limit: Limit
    #: None if the limit cannot be evaluated.
    value: float | None
    passed: bool
    message: str


def build_limits(minimums: Iterable[tuple[str, float]], maximums: Iterable[tuple[str, float]]) -> list[Limit]:
    """Build limits from the `(key, bound)` pairs in `minimums` and `maximums`."""
    return [
        *(Limit(key, "min", bound) for key, bound in minimums),
        *(Limit(key, "max", bound) for key, bound in maximums),
    ]


def validate_limits(model: Model, limits: Iterable[Limit]) -> None:
    """Raise InputError if one of `limits` is not finite, or is on a metric that `model` does not have."""
    keys = [*(definition.key for definition in list_metric_definitions(infer_task(model))), *_DRIFT_KEYS]
    for key, _, bound in limits:
        if key not in keys:
            raise InputError(f"This model has no metric '{key}' to limit. The keys are {', '.join(keys)}.")
        if not math.isfinite(bound):
            raise InputError(f"The limit on {key} must be a finite number, not {bound}.")


def _find_limited_value(key: str, result: DatasetValidation) -> tuple[float | None, str]:
    """Return the value of `key` and its subject in a message, or None and the reason why there is no value."""
    if key in _DRIFT_KEYS:
        if not result.drift.features:
            return None, result.drift.unavailable_reason or "The model has no features."
        drift = max(result.drift.features, key=lambda feature: abs(getattr(feature, key)))
        return abs(getattr(drift, key)), f"{key} of '{drift.feature}'"
    if key not in result.metrics:
        return None, "No case has an outcome."
    if (value := result.metrics[key].value) is not None:
        return value, key
    return None, "It is undefined here." if result.has_enough_events else "There are too few events to judge."


def check_limit(limit: Limit, name: str, result: DatasetValidation) -> LimitCheck:
    """Check `limit` on `result`, the validation of the dataset `name`. A value equal to the bound passes."""
    value, description = _find_limited_value(limit.key, result)
    if value is None:
        return LimitCheck(name, limit, None, False, f"{name}: {limit.key} cannot be evaluated. {description}")
    passed = bool(value >= limit.bound if limit.kind == "min" else value <= limit.bound)
    message = f"{name}: {description} is {value:.4g}, and the {limit.kind}imum is {limit.bound:g}."
    return LimitCheck(name, limit, value, passed, message)

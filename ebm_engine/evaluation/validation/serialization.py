"""Conversion of validation results to the values of strict JSON."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ebm_engine.evaluation.cohorts.fairness import FairnessTable
from ebm_engine.evaluation.drift.trend import Trend
from ebm_engine.evaluation.performance.intervals import Estimate
from ebm_engine.evaluation.validation.dataset_validation import DatasetValidation
from ebm_engine.model.model import format_term_name

type JsonValue = dict[str, JsonValue] | list[JsonValue] | str | float | bool | None


def convert_to_strict_json(value: Any) -> Any:
    """Replace the NumPy scalars in `value` by Python's, and non-finite numbers by None."""
    if isinstance(value, dict):
        return {key: convert_to_strict_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [convert_to_strict_json(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _select_attributes(value: object, *names: str) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}


def _serialize_estimate(estimate: Estimate | None) -> dict[str, Any]:
    return _select_attributes(estimate or Estimate(), "value", "low", "high")


def _serialize_estimates(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    return {key: _serialize_estimate(estimate) for key, estimate in estimates.items()}


def _serialize_fairness(table: FairnessTable) -> list[dict[str, Any]]:
    return [
        _select_attributes(group, "label", "row_count", "event_count", "has_enough_events")
        | {
            "is_reference": group.label == table.reference,
            "metrics": _serialize_estimates(group.metrics),
            "gaps": _serialize_estimates(group.gaps),
        }
        for group in table.groups
    ]


def _serialize_trend(trend: Trend) -> list[dict[str, Any]]:
    return [
        {
            "period": period.label,
            "row_count": period.row_count,
            "mean_predicted": period.mean_prediction,
            "mean_observed": period.mean_observed,
            "observed_expected_ratio": _serialize_estimate(period.observed_expected_ratio),
            "largest_drift": period.largest_drift and period.largest_drift._asdict(),
        }
        for period in trend.periods
    ]


def serialize_dataset(result: DatasetValidation) -> dict[str, Any]:
    """Convert `result` to the nested dicts and lists of one dataset in `validate --json`."""
    drift_keys = ("feature", "psi", "score_shift", "missing_fraction", "reference_missing_fraction", "level")
    subgroup_keys = (
        "label",
        "row_count",
        "observed",
        "expected",
        "observed_expected_ratio",
        "adjusted_p_value",
    )
    return {
        **_select_attributes(result, "row_count", "labelled_count", "event_count", "has_enough_events"),
        "columns": _select_attributes(
            result.binding, "target", "weight", "exposure", "offset", "group", "date"
        ),
        **_select_attributes(result.binding, "positive_class", "threshold"),
        "is_apparent": result.apparent_reason is not None,
        "metrics": _serialize_estimates(result.metrics),
        "original_metrics": _serialize_estimates(result.original_metrics),
        "metric_changes": {
            key: {"value": change.change, "low": change.low, "high": change.high}
            for key, change in result.metric_changes.items()
        },
        "drift": [_select_attributes(drift, *drift_keys) for drift in result.drift.features],
        "subgroups": [] if result.fairness is None else _serialize_fairness(result.fairness),
        "miscalibrated_subgroups": [
            _select_attributes(subgroup, *subgroup_keys) for subgroup in result.miscalibrated_subgroups
        ],
        "changed_effects": [
            {
                "term": format_term_name(effect.term),
                "p_value": effect.p_value,
                "effect_size": effect.effect_size,
            }
            for effect in result.changed_effects
        ],
        "trend": [] if result.trend is None else _serialize_trend(result.trend),
        "problems": result.problems,
        "notices": list(
            filter(None, [result.apparent_reason, result.drift.unavailable_reason, *result.notices])
        ),
    }

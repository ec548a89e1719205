"""Metrics by subgroup, with the gap from each subgroup to a reference."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebm_engine.errors import InputError
from ebm_engine.evaluation.cohorts.candidates import bin_candidate_columns
from ebm_engine.evaluation.cohorts.conditions import Conditions
from ebm_engine.evaluation.cohorts.subgroups import Subgroup
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.performance.event_counts import count_events, has_enough_events
from ebm_engine.evaluation.performance.intervals import Estimate, estimate_metrics
from ebm_engine.formatting import format_list
from ebm_engine.model import BoolArray

# The words that mark a column as the default, in order of preference.
_DEFAULT_COLUMN_WORDS = (
    {"sex", "gender", "female", "male"},
    {"race", "ethnicity", "ethnic"},
    {"age", "agecat"},
    {"site", "hospital", "region"},
)


class GroupMetrics(NamedTuple):
    """The metrics of one subgroup.

    Attributes
    ----------
    label : str
        The subgroup's name.
    conditions : tuple of Condition or None
        The conditions that select the subgroup.
    row_count : int
        The number of its rows that have an outcome; all of its rows if the dataset has no outcomes.
    event_count : int or None
        The number of its rows with an event; None if the task has no events.
    has_enough_events : bool
        False if there are too few events or non-events to judge performance.
    metrics : dict of str to Estimate
        By metric key.
    gaps : dict of str to Estimate
        Each metric minus that of the reference. Empty for the reference itself.
    """

    label: str
    conditions: Conditions | None
    row_count: int
    event_count: int | None
    has_enough_events: bool
    metrics: dict[str, Estimate]
    gaps: dict[str, Estimate]


class FairnessTable(NamedTuple):
    """Metrics by subgroup.

    Attributes
    ----------
    reference : str or None
        The label of the reference group; None if each group is compared with all rows outside it.
    keys : list of str
        The keys of the metrics, in display order.
    groups : list of GroupMetrics
        One item per subgroup.
    """

    reference: str | None
    keys: list[str]
    groups: list[GroupMetrics]


def list_grouping_columns(dataset: Dataset) -> list[str]:
    """List the columns that are suitable for a fairness table, best default first. None is an identifier."""

    def rank_column(name: str) -> int:
        words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
        ranks = (rank for rank, preferred in enumerate(_DEFAULT_COLUMN_WORDS) if words & preferred)
        return next(ranks, len(_DEFAULT_COLUMN_WORDS))

    return sorted((column.name for column in bin_candidate_columns(dataset)), key=rank_column)


def _list_metric_keys(predictions: Predictions) -> list[str]:
    is_classification = predictions.task in ("binary", "multiclass")
    if not len(predictions.labelled):
        return ["mean_predicted", "share_flagged"] if is_classification else ["mean_predicted"]
    if is_classification:
        return [
            "observed_expected_ratio",
            "share_flagged",
            "sensitivity",
            "false_positive_rate",
            "ppv",
            "auc",
        ]
    if predictions.model.link_function.is_log:
        return ["mean_observed", "mean_predicted", "observed_expected_ratio", "gini", "deviance"]
    return ["mean_observed", "mean_predicted", "calibration_intercept", "mae", "rmse", "r2"]


def _estimate_group_metrics(predictions: Predictions, keys: list[str]) -> dict[str, Estimate]:
    """Estimate the metrics `keys`, where "false_positive_rate" is 1 minus the specificity."""
    estimates = {}
    for key in keys:
        if key == "false_positive_rate":
            specificity = estimate_metrics(predictions, ["specificity"])["specificity"]
            value, high, low = (None if number is None else 1 - number for number in specificity[:3])
            estimates[key] = Estimate(value, low, high, specificity.standard_error)
        else:
            estimates |= estimate_metrics(predictions, [key])
    return estimates


def _estimate_gap(group: Estimate, reference: Estimate) -> Estimate:
    """Estimate the difference of two independent estimates, with Newcombe's square-and-add interval."""
    if group.value is None or reference.value is None:
        return Estimate()
    gap = group.value - reference.value
    if group.low is None or group.high is None or reference.low is None or reference.high is None:
        return Estimate(gap)
    return Estimate(
        gap,
        gap - math.hypot(group.value - group.low, reference.high - reference.value),
        gap + math.hypot(group.high - group.value, reference.value - reference.low),
        math.hypot(group.standard_error or 0, reference.standard_error or 0) or None,
    )


def _compute_member_mask(predictions: Predictions, subgroup: Subgroup) -> BoolArray:
    return np.isin(predictions.get_dataset_indices(np.arange(len(predictions))), subgroup.rows, kind="table")


def _select_counted_rows(predictions: Predictions) -> Predictions:
    return predictions.labelled if len(predictions.labelled) else predictions


def _summarize_group(subgroup: Subgroup, rows: Predictions, keys: list[str]) -> GroupMetrics:
    event_count = None if rows.outcomes is None else count_events(rows).event_count
    metrics = _estimate_group_metrics(rows, keys)
    return GroupMetrics(
        subgroup.label, subgroup.conditions, len(rows), event_count, has_enough_events(rows), metrics, {}
    )


def _add_gaps(group: GroupMetrics, reference: dict[str, Estimate]) -> GroupMetrics:
    return group._replace(
        gaps={key: _estimate_gap(value, reference[key]) for key, value in group.metrics.items()}
    )


def compute_fairness_table(
    predictions: Predictions, subgroups: Sequence[Subgroup], reference: str | None = None
) -> FairnessTable:
    """Estimate the metrics of disjoint subgroups, and their gaps to one of them.

    Parameters
    ----------
    predictions : Predictions
        The result of `ScoreCache.scored`, for all or some rows. Subgroups without any of these rows are omitted.
    subgroups : sequence of Subgroup
        The result of `partition_by_columns`.
    reference : str, optional
        The label of the reference group. By default, the largest group that has enough events.

    Returns
    -------
    FairnessTable
        Its metrics depend on the model's task.

    Raises
    ------
    InputError
        If no group has the label `reference`.
    """
    keys, predictions = _list_metric_keys(predictions), _select_counted_rows(predictions)
    groups = [
        _summarize_group(subgroup, predictions.take_rows(mask), keys)
        for subgroup in subgroups
        if (mask := _compute_member_mask(predictions, subgroup)).any()
    ]
    table = FairnessTable(None, keys, groups)
    if reference is None and groups:
        reference = max(groups, key=lambda group: (group.has_enough_events, group.row_count)).label
    return table if reference is None else select_reference(table, reference)


def select_reference(table: FairnessTable, reference: str) -> FairnessTable:
    """Return `table` with gaps to the group whose label is `reference`."""
    metrics_by_label = {group.label: group.metrics for group in table.groups}
    if reference not in metrics_by_label:
        raise InputError(
            f"The reference '{reference}' is not one of the groups {format_list(metrics_by_label)}."
        )
    groups = [
        group._replace(gaps={}) if group.label == reference else _add_gaps(group, metrics_by_label[reference])
        for group in table.groups
    ]
    return FairnessTable(reference, table.keys, groups)


def compare_with_complements(predictions: Predictions, subgroups: Sequence[Subgroup]) -> FairnessTable:
    """Estimate the metrics of `subgroups`, which may overlap, and the gap from each to the rows outside it."""
    keys, predictions, groups = _list_metric_keys(predictions), _select_counted_rows(predictions), []
    for subgroup in subgroups:
        mask = _compute_member_mask(predictions, subgroup)
        group = _summarize_group(subgroup, predictions.take_rows(mask), keys)
        groups.append(_add_gaps(group, _estimate_group_metrics(predictions.take_rows(~mask), keys)))
    return FairnessTable(None, keys, groups)

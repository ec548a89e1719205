"""The metrics, drift, subgroups, changed effects and trend of a model on one dataset."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from msgspec import Struct
from threadpoolctl import threadpool_limits

from ebm_engine.editing import Recalibrate, Refit
from ebm_engine.editing.history import Entry
from ebm_engine.editing.revert import find_reverted_ids
from ebm_engine.errors import InputError
from ebm_engine.evaluation.cohorts.condition_masks import InapplicableConditionError, compute_subgroup_mask
from ebm_engine.evaluation.cohorts.conditions import Conditions
from ebm_engine.evaluation.cohorts.fairness import FairnessTable, compute_fairness_table
from ebm_engine.evaluation.cohorts.subgroup_search import (
    MiscalibratedSubgroup,
    find_miscalibrated_subgroups,
    sample_large_predictions,
)
from ebm_engine.evaluation.cohorts.subgroups import partition_by_columns
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions, infer_task
from ebm_engine.evaluation.datasets.problems.detection import list_current_problems
from ebm_engine.evaluation.datasets.problems.effects import describe_effect
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.datasets.usage import describe_usage, find_fitted_entries, is_training_table
from ebm_engine.evaluation.drift.changed_effects import TermEffect, can_test_effects, find_changed_effects
from ebm_engine.evaluation.drift.descriptions import describe_feature_drift
from ebm_engine.evaluation.drift.feature_drift import Drift, measure_drift
from ebm_engine.evaluation.drift.periods import assign_periods
from ebm_engine.evaluation.drift.trend import Trend, compute_trend
from ebm_engine.evaluation.edit_impact.metric_intervals import MetricChange, estimate_metric_change
from ebm_engine.evaluation.performance.event_counts import count_events, has_enough_events
from ebm_engine.evaluation.performance.intervals import Estimate, estimate_metrics
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.model import Model

_QUESTION_KINDS = ("outcome_question", "sampling_question")


class ValidationSettings(NamedTuple):
    #: The name of the training dataset, with which the others' distributions are compared.
    reference: str | None = None
    #: The subgroup to which all results except drift are restricted.
    conditions: Conditions = ()
    #: The columns that are crossed for the fairness table.
    by_columns: Sequence[str] = ()
    #: The order of ambiguous dates; see `assign_periods`.
    day_first: bool | None = None
    #: Whether a date column that gives no trend is an error instead of a notice.
    requires_trend: bool = False


class DatasetValidation(Struct, kw_only=True, eq=False):
    """The results for one dataset. They hold no rows.

    Attributes
    ----------
    row_count : int
        The number of rows in the subgroup, or else in the dataset.
    metrics : dict of str to Estimate
        By key, each with `value`, `low` and `high`. Empty if the dataset has no outcomes.
    apparent_reason : str or None
        Why the metrics are apparent instead of held out; None if nothing is known to be fitted to these rows.
    problems : list of str
        The serious problems in how the table matches the model, largest effect first.
    notices : list of str
        Why any result is absent.
    """

    binding: Binding
    row_count: int
    #: The number of rows with an outcome.
    labelled_count: int = 0
    event_count: int | None = None
    has_enough_events: bool = False
    metrics: dict[str, Estimate] = {}
    #: The metrics before the edits, and the paired changes in the main ones. Empty without a history.
    original_metrics: dict[str, Estimate] = {}
    metric_changes: dict[str, MetricChange] = {}
    apparent_reason: str | None = None
    drift: Drift
    #: By feature with moderate or serious drift: a predicate that describes it.
    drift_descriptions: dict[str, str] = {}
    fairness: FairnessTable | None = None
    miscalibrated_subgroups: list[MiscalibratedSubgroup] = []
    changed_effects: list[TermEffect] = []
    trend: Trend | None = None
    problems: list[str] = []
    notices: list[str] = []


def list_main_metric_keys(model: Model) -> list[str]:
    """List the keys of the metrics that summarize `model` on a dataset, and that are pooled across datasets."""
    if infer_task(model) == "scores":
        return []
    if model.is_classifier:
        return ["auc", "observed_expected_ratio", "calibration_slope", "brier_score"]
    if model.link_function.is_log:
        return ["gini", "observed_expected_ratio", "calibration_slope", "deviance"]
    return ["r2", "rmse", "calibration_intercept", "calibration_slope"]


def _list_serious_problems(dataset: Dataset, model: Model) -> list[str]:
    return [
        f"{problem.message} {describe_effect(dataset.model, problem)}".strip()
        for problem in list_current_problems(dataset, model)
        if problem.is_serious and problem.kind not in _QUESTION_KINDS
    ]


def iterate_namesake_notices(name: str, binding: Binding, entries: Sequence[Entry]) -> Iterator[str]:
    """Yield a notice for each edit that was fitted to a table that has this dataset's name and another hash."""
    reverted_ids = find_reverted_ids(entries)
    for entry in entries:
        table_names = {edit.table_name for edit in entry.edits if isinstance(edit, Refit | Recalibrate)}
        if entry.id not in reverted_ids and table_names & ({name, binding.table_name} - {""}):
            yield f"Edit {entry.id} was fitted to a table of this name. If it had these cases, metrics are apparent."


def _add_outcome_results(
    result: DatasetValidation, dataset: Dataset, current: Predictions, original: Predictions | None
) -> None:
    result.labelled_count, result.event_count = count_events(current)
    result.has_enough_events = has_enough_events(current)
    result.metrics = estimate_metrics(current)
    if original is not None:
        result.original_metrics = estimate_metrics(original)
        result.metric_changes = {
            key: estimate_metric_change(METRICS[key], original, current)
            for key in list_main_metric_keys(current.model)
        }
    sample = sample_large_predictions(current.labelled)
    if can_test_effects(sample):
        effects = find_changed_effects(sample, dataset.rows)
        result.changed_effects = [effect for effect in effects if effect.is_changed]


def _add_grouped_results(
    result: DatasetValidation,
    dataset: Dataset,
    predictions: Predictions,
    reference: Dataset | None,
    settings: ValidationSettings,
) -> None:
    """Add the fairness table and the trend to `result`, or a notice if `dataset` lacks a usable column for one."""
    if settings.by_columns:
        try:
            result.fairness = compute_fairness_table(
                predictions, partition_by_columns(dataset, settings.by_columns, predictions.model)
            )
        except InapplicableConditionError as error:
            result.notices.append(f"There are no subgroups. {error}")
    if dataset.binding.date is not None:
        try:
            periods = assign_periods(dataset, dataset.binding.date, settings.day_first)
        except InputError as error:
            if settings.requires_trend:
                raise
            result.notices.append(f"There is no trend. {error}")
        else:
            result.trend = compute_trend(dataset, predictions, periods, reference)


def validate_dataset(
    model: Model,
    entries: Sequence[Entry],
    name: str,
    score_cache: ScoreCache,
    reference: Dataset | None,
    settings: ValidationSettings,
) -> DatasetValidation:
    """Validate `model`, the result of `entries`, on the dataset of `score_cache`, which is bound to the original.

    `reference` is the training dataset, or None to measure drift against the model's bin weights.
    """
    dataset = score_cache.table
    drift = measure_drift(model, dataset, reference)
    result = DatasetValidation(
        binding=dataset.binding,
        row_count=0,
        drift=drift,
        drift_descriptions={
            feature.feature: describe_feature_drift(dataset, reference, feature, model)
            for feature in drift.features
            if feature.level != "none"
        },
        problems=_list_serious_problems(dataset, model),
    )
    try:
        mask = compute_subgroup_mask(dataset, settings.conditions) if settings.conditions else None
    except InapplicableConditionError as error:
        result.notices.append(f"The subgroup does not apply. {error}")
        return result
    current = score_cache.scored(model, mask)
    result.row_count = len(current)
    if not len(current):
        result.notices.append("No case is in the subgroup.")
    # While a sampling question is pending, the predictions may lack their exposure.
    if not len(current) or current.task == "scores" or dataset.sampling_question is not None:
        return result
    if len(current.labelled):
        # The search takes about as long as all other results, and its kernels release the GIL. BLAS threads would
        # compete with these two.
        with threadpool_limits(1), ThreadPoolExecutor(1) as pool:
            search = pool.submit(find_miscalibrated_subgroups, dataset, current)
            original = score_cache.scored(dataset.model, mask) if entries else None
            _add_outcome_results(result, dataset, current, original)
            result.miscalibrated_subgroups = search.result().subgroups
        result.apparent_reason = describe_usage(
            dataset.binding, is_training_table(dataset), find_fitted_entries(entries, score_cache)
        )
        if result.apparent_reason is None:
            result.notices += iterate_namesake_notices(name, dataset.binding, entries)
    _add_grouped_results(result, dataset, current, reference, settings)
    return result

"""Evaluation of a model on data: datasets, metrics, and the impact of an edit.

dataset = bind(original, frame, propose_binding(original, frame))
cache = ScoreCache(dataset)
before, after = cache.scored(current), cache.scored(preview)
compute_summary_metrics(after), impact(before, after), metric_changes(before, after)
compute_all_metrics(after.take_rows(compute_selection_mask(dataset, current, term, where)))
"""

from ebm_engine.evaluation.cohorts.condition_masks import compute_subgroup_mask
from ebm_engine.evaluation.cohorts.conditions import Condition, parse_conditions
from ebm_engine.evaluation.cohorts.distribution_shift import find_distribution_shifts
from ebm_engine.evaluation.cohorts.fairness import compute_fairness_table
from ebm_engine.evaluation.cohorts.harm import find_harmed_subgroups
from ebm_engine.evaluation.cohorts.subgroup_search import find_miscalibrated_subgroups
from ebm_engine.evaluation.cohorts.subgroups import (
    compute_selection_mask,
    partition_by_column,
    partition_by_columns,
)
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.binding_inference import (
    list_target_values,
    propose_binding,
    swap_outcome_classes,
    with_target,
)
from ebm_engine.evaluation.datasets.dataset import Dataset, bind
from ebm_engine.evaluation.datasets.mapping_file import (
    apply_mapping_file,
    read_mapping_file,
    write_mapping_file,
)
from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.datasets.problems.detection import list_problems
from ebm_engine.evaluation.datasets.problems.problem import MatchProblem, apply_remedies
from ebm_engine.evaluation.datasets.sampling_question import answer_sampling_question
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.edit_impact.affected_rows import Impact, find_largest_changes, impact
from ebm_engine.evaluation.edit_impact.metric_intervals import MetricChange, metric_changes
from ebm_engine.evaluation.explanations.case_table import list_prediction_rows
from ebm_engine.evaluation.explanations.importances import (
    Importance,
    compute_feature_importances,
    compute_term_importances,
)
from ebm_engine.evaluation.explanations.local import (
    explain_sample,
    extract_sample,
    format_sample_values,
    override_sample_values,
)
from ebm_engine.evaluation.explanations.observed_effects import estimate_observed_effects
from ebm_engine.evaluation.performance.intervals import Estimate, estimate_metrics, has_enough_events
from ebm_engine.evaluation.performance.metrics import (
    Metric,
    compute_all_metrics,
    compute_confusion,
    compute_confusion_matrix,
    compute_summary_metrics,
)
from ebm_engine.evaluation.performance.recalibration import (
    recalibrate_from_prior,
    recalibrate_to_mean,
    recalibrate_to_outcomes,
)
from ebm_engine.parsing.column_mapping import ColumnMapping
from ebm_engine.parsing.mismatches import Mismatch

__all__ = [
    "Binding",
    "ColumnMapping",
    "Condition",
    "Dataset",
    "Estimate",
    "Impact",
    "Importance",
    "MatchProblem",
    "Metric",
    "MetricChange",
    "Mismatch",
    "Predictions",
    "ScoreCache",
    "answer_sampling_question",
    "apply_mapping_file",
    "apply_remedies",
    "bind",
    "compute_all_metrics",
    "compute_confusion",
    "compute_confusion_matrix",
    "compute_fairness_table",
    "compute_feature_importances",
    "compute_selection_mask",
    "compute_subgroup_mask",
    "compute_summary_metrics",
    "compute_term_importances",
    "estimate_metrics",
    "estimate_observed_effects",
    "explain_sample",
    "extract_sample",
    "find_distribution_shifts",
    "find_harmed_subgroups",
    "find_largest_changes",
    "find_miscalibrated_subgroups",
    "format_sample_values",
    "has_enough_events",
    "impact",
    "list_prediction_rows",
    "list_problems",
    "list_target_values",
    "metric_changes",
    "override_sample_values",
    "parse_conditions",
    "partition_by_column",
    "partition_by_columns",
    "propose_binding",
    "read_mapping_file",
    "recalibrate_from_prior",
    "recalibrate_to_mean",
    "recalibrate_to_outcomes",
    "swap_outcome_classes",
    "with_target",
    "write_mapping_file",
]

"""The validation results of a report's datasets, computed as for `ebm-workbench validate`."""

from collections.abc import Collection, Mapping
from functools import cached_property

from app.report import disclosure
from ebm_engine import evaluation
from ebm_engine.editing import Refit
from ebm_engine.editing.revert import find_reverted_ids
from ebm_engine.evaluation import Dataset, Impact, Predictions, ScoreCache
from ebm_engine.evaluation.datasets.outcome_choice import describe_outcome_question
from ebm_engine.evaluation.drift.feature_drift import FeatureDrift
from ebm_engine.evaluation.edit_impact.metric_intervals import estimate_metric_change
from ebm_engine.evaluation.performance.formatting import TOO_FEW_EVENTS_TEXT, format_change_estimate
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.evaluation.validation.dataset_validation import (
    DatasetValidation,
    ValidationSettings,
    iterate_namesake_notices,
)
from ebm_engine.evaluation.validation.verdict import VerdictSample
from ebm_engine.evaluation.validation.workflow import validate_datasets
from ebm_engine.formats.documents.document import Document
from ebm_engine.parsing.identifiers import classify_features

_MAX_DRIFT_COUNT = 3


class ReportDataset:
    """One readable dataset of a report. Its descriptions withhold the values of the features in `identifiers`."""

    def __init__(
        self,
        document: Document,
        name: str,
        role: str,
        score_cache: ScoreCache,
        result: DatasetValidation,
        identifiers: Collection[str],
    ) -> None:
        self._document, self._identifiers = document, identifiers
        self.name, self.role, self.score_cache, self.result = name, role, score_cache, result
        self.table, self.binding = score_cache.table, score_cache.table.binding
        #: The name, marked if the metrics are apparent.
        self.label = f"{name} (apparent)" if result.apparent_reason else name

    @cached_property
    def original(self) -> Predictions:
        return self.score_cache.scored(self._document.original)

    @cached_property
    def edited(self) -> Predictions:
        return self.score_cache.scored(self._document.model)

    @cached_property
    def impact(self) -> Impact:
        return evaluation.impact(self.original, self.edited)

    @property
    def verdict_sample(self) -> VerdictSample:
        return VerdictSample(
            self.name,
            self.edited,
            self.result.apparent_reason,
            len(self.result.problems),
            self.binding.is_threshold_proposed,
        )

    @property
    def question(self) -> str | None:
        """The pending question that is displayed instead of metrics."""
        if self.table.sampling_question is not None:
            return self.table.sampling_question.message
        return describe_outcome_question(self.table.model, self.binding)

    @property
    def unavailable_reason(self) -> str | None:
        """The reason why performance cannot be judged, as a short phrase; None if it can."""
        if self.table.sampling_question is not None:
            return f"its {self.table.sampling_question.role} is not settled"
        if self.question:
            return "its outcome is not settled"
        if not self.result.metrics:
            return "no outcomes to compare with"
        return None if self.result.has_enough_events else TOO_FEW_EVENTS_TEXT

    def format_change(self, key: str) -> tuple[str, str]:
        """Format the change in the metric `key`, with an asterisk if it exceeds chance, and its paired interval."""
        change = self.result.metric_changes.get(key) or estimate_metric_change(
            METRICS[key], self.original, self.edited
        )
        return format_change_estimate(self._document.model, key, change.metric, *change[3:])

    def list_usage_caveats(self) -> list[str]:
        """List the edits that may have been fitted to these rows, although no hash or mean shows it."""
        entries = self._document.entries
        reverted_ids = find_reverted_ids(entries)
        return list(iterate_namesake_notices(self.name, self.binding, entries)) or [
            f"Edit {entry.id} was fitted to an unrecorded table. If it had these cases, metrics are apparent."
            for entry in entries
            if entry.id not in reverted_ids
            and any(
                isinstance(edit, Refit) and not (edit.table_hash and self.binding.table_hash)
                for edit in entry.edits
            )
        ]

    def describe_problems(self, is_serious: bool) -> list[str]:
        return disclosure.describe_problems(self.table, is_serious)

    def describe_mappings(self) -> list[str]:
        return disclosure.describe_mappings(self.table, self._identifiers)

    def list_drift(self) -> list[tuple[FeatureDrift, str]]:
        """List the drifted features with the largest score shifts and all serious ones, each with a predicate."""
        drifted = [drift for drift in self.result.drift.features if drift.level != "none"]
        descriptions = self.result.drift_descriptions | dict.fromkeys(
            self._identifiers, "differs from training"
        )
        return [
            (drift, descriptions[drift.feature])
            for index, drift in enumerate(drifted)
            if index < _MAX_DRIFT_COUNT or drift.level == "serious"
        ]

    def list_subgroup_labels(self) -> list[str]:
        """List a label for each of `result.miscalibrated_subgroups`."""
        return [
            disclosure.describe_subgroup(
                self._document.model, self.table, subgroup.conditions, self._identifiers
            )
            for subgroup in self.result.miscalibrated_subgroups
        ]


class ReportValidation:
    """The results of `document` on `tables`, which are keyed by name. A table that cannot be read is None.

    A name that `roles` lacks has the role "training" if its binding is `used_for_fitting`, else "validation".
    """

    def __init__(
        self, document: Document, tables: Mapping[str, Dataset | None], roles: Mapping[str, str]
    ) -> None:
        caches = {name: ScoreCache(table) for name, table in tables.items() if table is not None}
        roles = {
            name: roles.get(name, "training" if cache.table.binding.used_for_fitting else "validation")
            for name, cache in caches.items()
        }
        #: The name of the training dataset, against which drift is measured.
        self.reference = next((name for name, role in roles.items() if role == "training"), None)
        result = validate_datasets(
            document.model, document.entries, caches, ValidationSettings(self.reference)
        )
        self.identifiers = set(classify_features(document.original, document.original.used_features))
        self.pooled = result.pooled
        self.unreadable_names = [name for name in tables if name not in caches]
        self.datasets = [
            ReportDataset(document, name, roles[name], cache, result.datasets[name], self.identifiers)
            for name, cache in caches.items()
        ]
        self.judged = [dataset for dataset in self.datasets if dataset.unavailable_reason is None]
        #: The datasets whose predictions do not depend on a pending question.
        self.scored = [dataset for dataset in self.datasets if dataset.table.sampling_question is None]

"""The template context of a report, computed from a document and its datasets."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import version
from typing import Literal, NamedTuple

from msgspec.structs import replace

from app.report.datasets import ReportValidation
from app.report.figures import (
    DiffGraphRenderer,
    Graph,
    choose_report_unit,
    render_term_graph,
)
from app.report.validation_charts import Chart, ForestPlot, build_forest_plot, iterate_charts
from ebm_engine import evaluation
from ebm_engine.editing import Recalibrate, Refit, Region
from ebm_engine.editing.edits import Revert, TermEdit
from ebm_engine.editing.history import Entry, iterate_entry_models, list_changed_terms
from ebm_engine.editing.replay import UNRESOLVED_STATUSES
from ebm_engine.editing.revert import find_reverting_entries
from ebm_engine.editing.selection import select_bins
from ebm_engine.errors import InputError
from ebm_engine.evaluation import Dataset, Impact, MetricChange
from ebm_engine.evaluation.datasets.outcome_choice import describe_prediction, is_complement_shown
from ebm_engine.evaluation.datasets.usage import find_fitted_entries, is_training_table
from ebm_engine.evaluation.edit_impact.bin_weight_estimate import TrainingImpact, estimate_training_impact
from ebm_engine.evaluation.findings import Finding, Scanner
from ebm_engine.evaluation.findings.detectors.drift import DriftSources
from ebm_engine.evaluation.findings.guarantees import Guarantee, check_guarantees
from ebm_engine.evaluation.model_diff import ModelDiff, TermDiff, diff
from ebm_engine.evaluation.notes import Dismissed, get_left_out_notes, standing
from ebm_engine.evaluation.validation.dataset_validation import list_main_metric_keys
from ebm_engine.evaluation.validation.verdict import Verdict, compute_verdict, describe_unmeasured_model
from ebm_engine.formats.documents.document import Document
from ebm_engine.model import Model, TermKey
from ebm_engine.model.hashing import hash_model

_GRAPHS_PER_EDIT = 3
_MAX_UNCHANGED_GRAPHS = 8


class LoggedEdit(NamedTuple):
    entry: Entry
    #: The later entry that reverts `entry`, if any.
    reverter: Entry | None
    graphs: list[Graph]
    #: The titles of the changed terms that have no graph in `graphs`.
    other_terms: list[str]
    #: `impact` and `metric` come from the dataset; without one, `estimate` comes from the training weights.
    impact: Impact | None
    metric: MetricChange | None
    estimate: TrainingImpact | None
    #: Whether the model before or after the edit was fitted to the dataset of `metric`.
    is_apparent: bool


class FindingResolution(NamedTuple):
    status: Literal["open", "new", "dismissed", "resolved"]
    message: str
    dismissal: Dismissed | None = None
    #: The ids of the entries that changed the finding's term.
    entry_ids: tuple[int, ...] = ()


class TermRow(NamedTuple):
    key: TermKey
    title: str
    #: The term's mean absolute score in the original and in the edited model; None if that model lacks the term.
    before: float | None
    after: float | None


def _restrict_to_terms(model: Model, keys: tuple[TermKey, ...]) -> Model:
    return replace(model, terms=tuple(filter(None, dict.fromkeys(map(model.find_term, keys)))))


def _get_entry_selection(entry: Entry, term: TermDiff) -> tuple[Region, ...]:
    """Return the regions that the edit in `entry` selected, for highlighting in the graph of `term`.

    Return () unless `entry` consists of exactly one `TermEdit` whose regions are valid for the edited model. Edits
    loaded from a file may have invalid regions.
    """
    edit = entry.edits[0] if len(entry.edits) == 1 else None
    if not isinstance(edit, TermEdit):
        return ()
    try:
        select_bins(term.second, term.second.get_term(edit.term), edit.where)
    except InputError:
        return ()
    return edit.where


class ReportContext:
    """The values that the report's templates display."""

    def __init__(
        self,
        document: Document,
        tables: Mapping[str, Dataset | None],
        roles: Mapping[str, str],
        impact_name: str | None,
    ) -> None:
        self.document, self.validation = document, ReportValidation(document, tables, roles)
        #: The dataset on which each edit is scored and the findings are supported.
        self.impact_dataset = min(
            self.validation.scored, key=lambda dataset: dataset.name != impact_name, default=None
        )
        self.main_keys = list_main_metric_keys(document.model)
        self.model, self.original, self.entries = document.model, document.original, document.entries
        self.review_state = standing(document.notes, self.model)
        self.reverted = find_reverting_entries(self.entries)
        self.left_out = get_left_out_notes(document.notes, self.entries)
        self.unresolved_count = sum(note.status in UNRESOLVED_STATUSES for note in self.left_out)
        binding = next((dataset.binding for dataset in self.validation.datasets), None)
        self.is_complement = is_complement_shown(self.model, binding)
        self.unit = choose_report_unit(self.model, self.is_complement)
        self.prediction_description = describe_prediction(self.model, binding)
        self.hash, self.original_hash = hash_model(self.model), hash_model(self.original)
        self.authors = list(dict.fromkeys(entry.author for entry in self.entries if entry.author))
        self.terms_by_order = Counter(min(len(term.axes), 2) for term in self.model.terms)
        self.version = version("ebm-workbench")

    @cached_property
    def verdict(self) -> Verdict:
        """The verdict on `impact_dataset`, or else a description of the model."""
        if (displayed := self.impact_dataset) is None:
            has_tables = self.validation.datasets or self.validation.unreadable_names
            reason = "no table could be scored" if has_tables else "there is no table to test it on"
            return describe_unmeasured_model(self.model, self.prediction_description, reason)
        others = [dataset.verdict_sample for dataset in self.validation.scored if dataset is not displayed]
        return compute_verdict(displayed.verdict_sample, others, displayed.original if self.entries else None)

    @cached_property
    def net_diff(self) -> ModelDiff:
        return diff(self.original, self.model)

    @cached_property
    def entry_ids_by_term(self) -> dict[frozenset[str], list[int]]:
        entry_ids: dict[frozenset[str], list[int]] = {}
        for entry in self.entries:
            for key in list_changed_terms(entry.changes):
                entry_ids.setdefault(frozenset(key), []).append(entry.id)
        return entry_ids

    def get_entry_ids(self, key: TermKey) -> tuple[int, ...]:
        return tuple(self.entry_ids_by_term.get(frozenset(key), ()))

    def render_net_graph(self, term: TermDiff) -> Graph:
        return DiffGraphRenderer(("Original", "Edited"), self.is_complement).render_graph(term)

    @cached_property
    def terms(self) -> list[TermRow]:
        """The terms by decreasing importance, with removed terms last."""
        original_importances = {
            frozenset(importance.key): importance
            for importance in evaluation.compute_term_importances(self.original)
        }
        rows = []
        for new in evaluation.compute_term_importances(self.model):
            previous = original_importances.pop(frozenset(new.key), None)
            rows.append(
                TermRow(
                    new.key,
                    new.title,
                    None if previous is None else previous.mean_absolute,
                    new.mean_absolute,
                )
            )
        return rows + [
            TermRow(importance.key, importance.title, importance.mean_absolute, None)
            for importance in original_importances.values()
        ]

    def render_unchanged_graphs(self) -> list[Graph]:
        """Render the graphs of the most important terms that the review did not change."""
        changed = {frozenset(term.key) for term in self.net_diff.differing}
        keys = [row.key for row in self.terms if frozenset(row.key) not in changed][:_MAX_UNCHANGED_GRAPHS]
        return [render_term_graph(self.model, self.model.get_term(key), self.is_complement) for key in keys]

    @cached_property
    def guarantees(self) -> list[Guarantee]:
        return check_guarantees(
            self.original,
            self.entries,
            self.model,
            self.review_state.expectations,
            is_complement=self.is_complement,
        )

    def _build_scanner(self) -> Scanner:
        # A drift finding takes its dataset's name from the binding.
        tables = {
            item.name: replace(item.table, binding=replace(item.binding, table_name=item.name))
            for item in self.validation.datasets
        }
        sources = DriftSources(tuple(tables.values()), tables.get(self.validation.reference or ""))
        dataset = self.impact_dataset or next(iter(self.validation.datasets), None)
        return Scanner(self.original, dataset.table if dataset else None, sources)

    def _describe_finding(self, finding: Finding) -> str:
        """Return the message of `finding`, without the values of an identifying feature that has drifted."""
        if finding.kind == "drift" and finding.features[0] in self.validation.identifiers:
            return f"In {finding.dataset_name}, {finding.features[0]} differs from training."
        return finding.message

    @cached_property
    def findings(self) -> list[FindingResolution]:
        """The findings of the original and of the edited model, and the dismissed findings, each with its status.

        They are sorted by status: new, open, dismissed, resolved.
        """
        scanner, dismissals = self._build_scanner(), self.review_state.dismissals
        original_findings, final_findings = (
            {item.id: item for item in scanner.scan(model)} for model in (self.original, self.model)
        )
        expectation_features = {expectation.feature for expectation in self.review_state.expectations}

        def resolve_finding(finding: Finding) -> FindingResolution:
            entry_ids, message = self.get_entry_ids(finding.term), self._describe_finding(finding)
            if finding.id not in final_findings:
                return FindingResolution("resolved", message, entry_ids=entry_ids)
            return FindingResolution(
                "open" if finding.id in original_findings else "new", message, entry_ids=entry_ids
            )

        resolutions = [
            resolve_finding(finding)
            for finding in (
                final_findings
                | {key: item for key, item in original_findings.items() if key not in final_findings}
            ).values()
            if finding.id not in dismissals
            # As in the dashboard, omit a remaining "protective" finding if its feature has an expectation.
            # `guarantees` checks that expectation instead.
            and not (
                finding.kind == "protective"
                and finding.features[0] in expectation_features
                and finding.id in final_findings
            )
        ]
        resolutions += [FindingResolution("dismissed", note.message, note) for note in dismissals.values()]
        return sorted(
            resolutions, key=lambda item: ("new", "open", "dismissed", "resolved").index(item.status)
        )

    def count_findings_by_status(self) -> Counter[str]:
        return Counter(resolution.status for resolution in self.findings)

    def iterate_charts(self) -> Iterator[Chart]:
        return iterate_charts(self.validation, bool(self.entries))

    def list_forest_plots(self) -> list[ForestPlot]:
        return [plot for key in self.main_keys[:2] if (plot := build_forest_plot(self.validation, key))]

    def iterate_logged_edits(self) -> Iterator[LoggedEdit]:
        renderer = DiffGraphRenderer(("Before", "After"), self.is_complement)
        dataset, is_fitted = self.impact_dataset, False
        is_training = dataset is not None and is_training_table(dataset.score_cache.table)
        for entry_count, (entry, before, after) in enumerate(
            iterate_entry_models(self.original, self.entries), 1
        ):
            keys = list_changed_terms(entry.changes)
            changed = diff(_restrict_to_terms(before, keys), _restrict_to_terms(after, keys)).differing
            graphs = [
                renderer.render_graph(term, _get_entry_selection(entry, term))
                for term in changed[:_GRAPHS_PER_EDIT]
            ]
            impact = metric = estimate = None
            is_apparent = is_fitted
            if dataset is None:
                estimate = estimate_training_impact(before, after, self.model.n_outputs - 1)
            else:
                pair = dataset.score_cache.scored(before), dataset.score_cache.scored(after)
                impact = evaluation.impact(*pair)
                if dataset.unavailable_reason is None:
                    metric = evaluation.metric_changes(*pair, intervals=False)[0]
                if any(isinstance(edit, Refit | Recalibrate | Revert) for edit in entry.edits):
                    is_fitted = bool(find_fitted_entries(self.entries[:entry_count], dataset.score_cache))
                is_apparent = is_apparent or is_fitted or is_training
            other_terms = [term.title for term in changed[_GRAPHS_PER_EDIT:]]
            yield LoggedEdit(
                entry, self.reverted.get(entry.id), graphs, other_terms, impact, metric, estimate, is_apparent
            )

"""Incremental scanning of a model: only the terms that an edit replaced are scanned again."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing.expectations import Expectation
from ebm_engine.editing.round_bounds import BoundRounder
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.outcome_choice import (
    find_adverse_class,
    is_complement_shown,
    replace_adverse_class,
    replace_positive_class,
)
from ebm_engine.evaluation.findings.detectors import effect_size
from ebm_engine.evaluation.findings.detectors.contradictions import find_contradiction
from ebm_engine.evaluation.findings.detectors.drift import DriftSources, iterate_drift_findings
from ebm_engine.evaluation.findings.detectors.identifiers import add_identifier_findings
from ebm_engine.evaluation.findings.detectors.jumps import build_jump_finding, find_jumps
from ebm_engine.evaluation.findings.detectors.low_support import (
    iterate_low_support_cell_findings,
    iterate_low_support_effect_findings,
)
from ebm_engine.evaluation.findings.detectors.missing_values import iterate_missing_value_findings
from ebm_engine.evaluation.findings.detectors.protective_effects import iterate_protective_findings
from ebm_engine.evaluation.findings.detectors.reversals import iterate_reversal_findings
from ebm_engine.evaluation.findings.detectors.spikes import find_spikes
from ebm_engine.evaluation.findings.effect_scale import build_effect_scale
from ebm_engine.evaluation.findings.finding import Finding
from ebm_engine.evaluation.findings.shape_function import iterate_shape_functions
from ebm_engine.model import ClassLabel, Model, Term
from ebm_engine.parsing.identifiers import classify_features

# A finding's priority is multiplied by `_SAME_KIND_DECAY` for each higher-ranked finding of the same kind, and also by
# `_SAME_TERM_DECAY` for each of those on the same term. This prevents one kind from filling the first page.
_SAME_KIND_DECAY, _SAME_TERM_DECAY = 0.85, 0.7


def _has_overlap(first: Finding, second: Finding) -> bool:
    if first.low is None or first.high is None or second.low is None or second.high is None:
        return first.id == second.id
    return first.low < second.high and second.low < first.high


def _deduplicate_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Remove the `findings` that overlap a more informative finding.

    One defect can be reported for several classes and by several detectors. Among findings of one kind, the highest
    score is retained. A "thin_evidence" finding is also removed if it overlaps a finding of another kind.
    """
    unique_findings: list[Finding] = []
    for finding in sorted(
        findings, key=lambda candidate: (candidate.kind == "thin_evidence", -candidate.score)
    ):
        comparable_findings = [
            other for other in unique_findings if finding.kind in (other.kind, "thin_evidence")
        ]
        if not any(finding.id == other.id or _has_overlap(finding, other) for other in comparable_findings):
            unique_findings.append(finding)
    return unique_findings


class Scanner:
    """A thread-safe detector of suspicious shapes in the versions of one model. Use one per model and dataset.

    Parameters
    ----------
    original : Model
        The unedited model, which sets the scale of effect sizes.
    table : Dataset, optional
        The result of `bind`, which adds row counts and outcomes to the evidence.
    drift_sources : DriftSources, optional
        The datasets to check for drift, and their reference. By default `table`, against the model's bin weights.
    positive_class : class label, optional
        Of two classes, the one that messages describe. By default that of the dataset's binding.
    adverse_class : class label, optional
        Of two classes, the harmful one, against which a feature counts as protective. By default that of the
        dataset's binding.
    """

    def __init__(
        self,
        original: Model,
        table: Dataset | None = None,
        drift_sources: DriftSources | None = None,
        *,
        positive_class: ClassLabel | None = None,
        adverse_class: ClassLabel | None = None,
    ) -> None:
        binding = Binding(columns={}) if table is None else table.binding
        if positive_class is not None:
            binding = replace_positive_class(original, binding, str(positive_class))
        if adverse_class is not None:
            binding = replace_adverse_class(original, binding, str(adverse_class))
        self.is_complement = is_complement_shown(original, binding)
        self.adverse_class = find_adverse_class(original, binding)
        is_finite = all(np.isfinite(term.scores).all() for term in original.terms)
        # A single-class model has infinite scores, and no shapes to scan.
        self._effect_scale = (
            replace(
                build_effect_scale(original, table),
                is_complement=self.is_complement,
                adverse_class=self.adverse_class,
            )
            if is_finite and original.terms
            else None
        )
        self._identifiers = classify_features(original, original.used_features)
        self._drift_sources = drift_sources or DriftSources(() if table is None else (table,))
        datasets = dict.fromkeys([table, *self._drift_sources.datasets, self._drift_sources.reference])
        self._rounder = BoundRounder(original, *(dataset.rows for dataset in datasets if dataset is not None))
        self._cache: dict[Hashable, Any] = {}

    def _round_bounds(self, finding: Finding) -> Finding:
        return replace(
            finding,
            where=tuple(map(self._rounder.round_region, finding.where)),
            edits=tuple(map(self._rounder.round_edit, finding.edits)),
        )

    def _scan_term(self, model: Model, term: Term) -> tuple[list[Finding], effect_size.EffectSize]:
        """Run the per-term detectors, and return their findings and the effect size of `term`."""
        assert self._effect_scale is not None
        effect_scale = replace(self._effect_scale, case_noun=model.outcome_names.case_noun)
        findings: list[Finding] = []
        if len(term.axes) > 1:
            findings += iterate_low_support_cell_findings(model, term, effect_scale)
        for curve in iterate_shape_functions(model, term, effect_scale) if len(term.axes) == 1 else ():
            spikes, remainder = find_spikes(curve)
            findings += spikes
            if len(remainder) > 1 and model.get_feature(curve.feature).is_ordered:
                jumps = list(find_jumps(remainder))
                findings += [
                    *(build_jump_finding(remainder, jump) for jump in jumps),
                    *iterate_reversal_findings(remainder, jumps),
                ]
            findings += iterate_low_support_effect_findings(remainder)
            findings += iterate_missing_value_findings(curve)
            findings += iterate_protective_findings(curve)
        return _deduplicate_findings(findings), effect_size.compute_effect_size(model, term, effect_scale)

    def scan(self, model: Model, expectations: Sequence[Expectation] = ()) -> list[Finding]:
        """Detect suspicious shapes in one version of the model.

        Parameters
        ----------
        model : Model
            The original model or an edited version of it.
        expectations : sequence of Expectation, default=()
            Rules to check. Each violated rule gives a finding.

        Returns
        -------
        list of Finding
            In decreasing priority. Each has a stable `id` and suggested `edits`.
        """
        if self._effect_scale is None:
            return add_identifier_findings([], model, self._identifiers)
        previous_cache, next_cache = self._cache, dict[Hashable, Any]()

        def get_or_compute_result[Result](
            terms: Sequence[Term], key: Hashable, function: Callable[..., Result], argument: object
        ) -> Result:
            key = (
                key,
                model.outcome_names,
                *terms,
                *(model.get_feature(name) for term in terms for name in term.features),
            )
            next_cache[key] = previous_cache[key] if key in previous_cache else function(model, argument)
            return next_cache[key]

        findings, effect_sizes = [], {}
        paired_features = {name for term in model.terms if len(term.axes) > 1 for name in term.features}
        for term in model.terms:
            # The suggested edits of a main effect depend on whether its feature has interactions.
            is_paired = term.features[0] in paired_features
            term_findings, effect_sizes[term] = get_or_compute_result(
                [term], is_paired, self._scan_term, term
            )
            findings += term_findings
        # An expectation supersedes a "protective" finding on its feature, and leakage supersedes all findings on its
        # term.
        expectation_features = {expectation.feature for expectation in expectations}
        leaks = list(effect_size.iterate_leakage_findings(model, effect_sizes, self._effect_scale))
        findings = [
            finding
            for finding in findings
            if not (finding.kind == "protective" and finding.features[0] in expectation_features)
            and not any(finding.term == leak.term for leak in leaks)
        ]
        findings += [
            *leaks,
            *iterate_drift_findings(model, self._drift_sources),
            *effect_size.iterate_negligible_findings(model, effect_sizes, self._effect_scale),
        ]
        repeat_counts: Counter[Hashable] = Counter()
        ranked = []
        for finding in sorted(findings, key=lambda finding: -finding.score):
            factor = (
                _SAME_KIND_DECAY ** repeat_counts[finding.kind]
                * _SAME_TERM_DECAY ** repeat_counts[finding.kind, finding.term]
            )
            ranked.append(replace(finding, score=finding.score * factor))
            repeat_counts.update([finding.kind, (finding.kind, finding.term)])
        ranked = add_identifier_findings(ranked, model, self._identifiers)
        check_expectation = partial(find_contradiction, is_complement=self.is_complement)
        for expectation in dict.fromkeys(expectations):
            terms = model.terms if model.n_outputs > 1 else model.get_feature_terms(expectation.feature)
            ranked += filter(
                None, [get_or_compute_result(terms, expectation, check_expectation, expectation)]
            )
        # Replacing the whole dict evicts old versions, and is safe during another thread's scan.
        self._cache = next_cache
        return sorted(map(self._round_bounds, ranked), key=lambda finding: -finding.score)


def scan_model(
    model: Model, dataset: Dataset | None = None, expectations: Sequence[Expectation] = ()
) -> list[Finding]:
    """Scan `model` once. To scan successive edited versions, reuse a `Scanner`."""
    return Scanner(model, dataset).scan(model, expectations)

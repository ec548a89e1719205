"""Detection and ranking of suspicious shapes in a model.

scanner = Scanner(original, dataset)          # the dataset is optional
for finding in scanner.scan(current, [Expectation("age", "should rise")]):
    preview = propose(current, finding.edits)
"""

from ebm_engine.editing.expectations import Expectation, Rule, list_applicable_rules
from ebm_engine.evaluation.findings.detectors.contradictions import find_contradiction
from ebm_engine.evaluation.findings.finding import Finding, FindingKind
from ebm_engine.evaluation.findings.scanner import Scanner, scan_model

__all__ = [
    "Expectation",
    "Finding",
    "FindingKind",
    "Rule",
    "Scanner",
    "find_contradiction",
    "list_applicable_rules",
    "scan_model",
]

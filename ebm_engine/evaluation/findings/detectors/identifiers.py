"""Features that store identifiers, dates or free text in the model."""

from collections.abc import Mapping

from ebm_engine.editing import RemoveFeature
from ebm_engine.evaluation.findings.finding import Finding, build_finding_id
from ebm_engine.model import Model
from ebm_engine.parsing.identifiers import IdentifierKind

#: The priority of an identifier finding. It exceeds that of every statistical finding, which is at most 3.
_SCORE = 5.0


def add_identifier_findings(
    findings: list[Finding], model: Model, identifiers: Mapping[str, IdentifierKind]
) -> list[Finding]:
    """Return `findings` plus one new finding for each feature in `identifiers` that `model` uses.

    Existing findings on the terms of those features are dropped, because their messages quote identifying values.
    """
    added = [
        Finding(
            id=build_finding_id("identifier", (name,)),
            kind="identifier",
            features=(name,),
            message=f"{model.format_term_title([name])} appears to hold {kind}. The model stores values of "
            f"it, and every "
            "export discloses them. Once the feature is removed, exports and reports omit them, history included.",
            score=_SCORE,
            term=min(terms, key=lambda term: len(term.axes)).features,
            edits=(RemoveFeature(feature=name),),
        )
        for name, kind in identifiers.items()
        if (terms := model.get_feature_terms(name))
    ]
    return [*added, *(finding for finding in findings if identifiers.keys().isdisjoint(finding.term))]

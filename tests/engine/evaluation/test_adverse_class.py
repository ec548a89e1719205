"""Findings are evaluated against the adverse class, and their messages describe the positive class."""

import numpy as np
import pytest
from msgspec.structs import replace

from ebm_engine.editing.history import propose
from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.evaluation.datasets.outcome_choice import replace_positive_class
from ebm_engine.evaluation.findings import Expectation, Scanner
from ebm_engine.evaluation.findings.guarantees import check_guarantees
from tests.support.mortality_dataset import build_model, generate_samples

FRAME, DIED = generate_samples()
MODEL = build_model(("no", "yes"), "death")


def list_protective_features(scanner, model):
    return [finding.features[0] for finding in scanner.scan(model) if finding.kind == "protective"]


@pytest.mark.parametrize(
    ("classes", "target_name", "sign"),
    [
        ((0, 1), "", 1),
        (("no", "yes"), "death", 1),
        (("alive", "dead"), "status", 1),
        (("died", "survived"), "", -1),
        ((0, 1), "Survived", -1),
        ((False, True), "isAlive", -1),
        (("no", "yes"), "disease_free", -1),
        (("survived", "not survived"), "", 1),
    ],
)
@pytest.mark.parametrize("positive_index", [0, 1])
def test_scanner_never_reports_harmful_feature_as_protective(classes, target_name, sign, positive_index):
    model = build_model(classes, target_name, sign)
    scanner = Scanner(model, positive_class=classes[positive_index])
    (finding,) = (item for item in scanner.scan(model) if item.kind == "protective")
    assert finding.features == ("asthma",)
    assert list_protective_features(scanner, propose(model, finding.edits).result) == []


def test_scanner_takes_adverse_class_from_column_or_argument():
    model, frame = build_model(sign=-1), FRAME.assign(survived=1 - DIED)
    assert list_protective_features(
        Scanner(model, bind(model, frame, propose_binding(model, frame))), model
    ) == ["asthma"]
    scanner = Scanner(model, adverse_class=0)
    assert list_protective_features(scanner, model) == ["asthma"]
    messages = {finding.kind: finding.message for finding in scanner.scan(model)}
    assert messages["jump"].startswith("The chance of the outcome drops")
    assert messages["protective"].startswith("Should asthma lower the risk of '0'?")


def test_positive_class_changes_only_messages():
    frame = FRAME.assign(death=np.where(DIED, "yes", "no"))
    binding = propose_binding(MODEL, frame)
    expectations = [Expectation("age", "should fall")]
    second, first = (
        Scanner(MODEL, bind(MODEL, frame, replace_positive_class(MODEL, binding, label))).scan(
            MODEL, expectations
        )
        for label in ("yes", "no")
    )
    assert [replace(item, message="") for item in first] == [replace(item, message="") for item in second]
    messages = [{item.kind: item.message for item in findings} for findings in (second, first)]
    assert messages[0]["jump"].startswith("The risk of death jumps")
    assert messages[1]["jump"].startswith("The chance of death = 'no' drops")
    assert "odds of death = 'no' × 0.3" in messages[1]["jump"]
    assert messages[1]["protective"].startswith(
        "Should asthma lower the risk of death? “Yes” means odds of death = 'no' × 2.2"
    )
    assert messages[1]["contradiction"].startswith(
        "You expect that the chance of death = 'no' should rise with age, but the chance of death = 'no' falls"
    )


def test_guarantee_describes_positive_class():
    (guarantee,) = check_guarantees(MODEL, (), MODEL, [Expectation("age", "should rise")], is_complement=True)
    assert guarantee.holds
    assert "the chance of death = 'no' should fall with age" in guarantee.sentence

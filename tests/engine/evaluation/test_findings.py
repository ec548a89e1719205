import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from app.cli.main import cli
from benchmarks.cohorts import TUNING_DESIGNS, simulate_cohort
from ebm_engine import from_interpret
from ebm_engine.editing import Describe, Region, RemoveFeature, Shift, apply
from ebm_engine.editing.expectations import is_expectation_met
from ebm_engine.editing.history import propose
from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.evaluation.findings import (
    Expectation,
    Scanner,
    find_contradiction,
    list_applicable_rules,
    scan_model,
)
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term
from ebm_engine.training import RegressionSettings, Settings, train_model
from tests.support.factories import (
    MODEL_KINDS,
    fit_reference_model,
    generate_cohort,
    generate_model,
    generate_rows,
)
from tests.support.paths import ROOT

EXAMPLES = ROOT / "example_models"
AGES = np.arange(20.0, 100)


def bind_frame(model, frame):
    return bind(model, frame, propose_binding(model, frame))


def build_age_model(scores, weights=150.0):
    """Build a model of one term with a bin for each year of age."""
    axis = ContinuousAxis("age", AGES[1:] - 0.5)
    term = Term((axis,), np.pad(scores, 1)[:, None], np.pad(weights * np.ones(len(AGES)), 1))
    feature = Feature("age", "continuous", (20.0, 99.0))
    return Model((feature,), (term,), np.array([-1.0]), "logit", (0, 1), target_name="death")


def collect_finding_kinds(findings, feature, value=None):
    """Return the kinds of the `findings` on `feature`, restricted to those whose range includes `value` if given."""
    feature_findings = [finding for finding in findings if finding.features == (feature,)]
    return {
        finding.kind
        for finding in feature_findings
        if value is None or (finding.low is not None and finding.low <= value <= finding.high)
    }


@pytest.mark.parametrize(
    ("scores", "weights", "message"),
    [
        (
            AGES / 100 + 0.7 * (AGES >= 65),
            150,
            "The risk of death jumps suddenly at age near 65 (odds of death × 2.1), with 900 "
            "training cases (7.5%) close by; a round number may point to a rule or a treatment.",
        ),
        (
            AGES / 40 - 0.15 * (AGES - 88).clip(0),
            150,
            "The risk of death rises with age but turns back past 88",
        ),
        (
            AGES / 100 + 0.8 * (AGES == 41),
            150,
            "The risk of death has a narrow spike at age 41 (odds of death × 2.2",
        ),
        (AGES / 100, np.where(AGES == 58, 900, 150), "age is about 58 for 900 training cases (7.1%), scored"),
        (1.0 * (AGES > 96), np.where(AGES > 94, 3, 150), "has a large effect (odds of death × 2.7"),
    ],
)
def test_scan_reports_defect_once_with_effective_fix(scores, weights, message):
    model = build_age_model(scores, weights)
    scanner = Scanner(model)
    (finding,) = scanner.scan(model)
    assert message in finding.message
    assert finding.id not in [item.id for item in scanner.scan(propose(model, finding.edits).result)]


@pytest.mark.parametrize(
    "shape", [AGES / 30, np.tanh((AGES - 60) / 8), ((AGES - 55) / 30) ** 2, np.log(AGES)]
)
def test_scan_ignores_smooth_shapes(shape):
    assert scan_model(build_age_model(shape)) == []


def test_scan_finds_smoothed_jump_in_outcomes():
    rng = np.random.default_rng(0)
    model = build_age_model(0.5 * np.tanh((AGES - 59.5) / 10))
    age = rng.choice(AGES, 12000)
    for true_scores, kinds in [
        (0.5 * np.sign(age - 59.5), {"jump"}),
        (0.5 * np.tanh((age - 59.5) / 10), set()),
    ]:
        frame = pd.DataFrame({"age": age, "death": 1 * (true_scores + rng.logistic(size=len(age)) > 1)})
        assert collect_finding_kinds(scan_model(model, bind_frame(model, frame)), "age", 60) == kinds


def test_scan_meets_accuracy_targets_on_simulated_defects():
    detections, false_positive_counts = [], []
    for seed, design in enumerate(
        [TUNING_DESIGNS[name] for name in ("binary", "numeric", "coarse binary", "three classes")] * 3
    ):
        X, y, flaws, clean = simulate_cohort(design, seed)
        model = train_model(
            X, y, (RegressionSettings if design.task == "numeric" else Settings)(interactions=0)
        )
        findings = scan_model(model, bind_frame(model, X.assign(outcome=y)))
        detections += [any(flaw.is_detected_by(item) for item in findings[:10]) for flaw in flaws]
        false_positive_counts += [
            len(collect_finding_kinds(findings, name) & {"spike", "jump", "reversal"}) for name in clean
        ]
    assert np.mean(detections) >= 0.9
    assert np.mean(false_positive_counts) <= 0.1


def test_scan_finds_known_defects_in_pneumonia_model(shared):
    findings = scan_model(load_document(shared / "models" / "gamchanger" / "pneumonia-model.json").model)[:15]
    assert collect_finding_kinds(findings, "age", 67) == {"jump"}
    assert any("with age" in item.message and "turns back past 100" in item.message for item in findings)
    assert collect_finding_kinds(findings, "heart_rate", 0) == {"spike"}
    assert collect_finding_kinds(findings, "asthma") == {"protective"}


def test_scan_keeps_majority_point_mass_after_zeroing(shared):
    model = load_document(shared / "models" / "gamchanger" / "pneumonia-model.json").model
    point_mass = next(
        item for item in scan_model(model) if item.kind == "spike" and item.features == ("heart_rate",)
    )
    assert point_mass.id in [item.id for item in scan_model(propose(model, point_mass.edits).result)]


def test_scan_prefers_training_counts_to_small_dataset():
    model = load_document(EXAMPLES / "pneumonia.json.gz").model
    small_frame = pd.read_csv(EXAMPLES / "pneumonia.csv.gz")[:3]
    assert scan_model(model, bind(model, small_frame, propose_binding(model, small_frame))) == scan_model(
        model
    )


def test_findings_command_reports_example_defects():
    model, data = (str(EXAMPLES / f"pneumonia.{kind}.gz") for kind in ("json", "csv"))
    result = CliRunner().invoke(cli, ["findings", model, "--data", data, "--json"])
    top = json.loads(result.stdout)[:5]
    assert sorted(item["features"][0] for item in top) == ["BUN", "age", "age", "asthma", "heart_rate"]
    assert all((item["low"] is None) == (item["kind"] == "protective") for item in top)
    assert all(
        text in " ".join(item["message"] for item in top) for text in ("66 to 67", "past 100", "exactly 0")
    )
    output = CliRunner().invoke(cli, ["findings", model, "--should-not-lower-risk", "asthma"]).stdout
    assert output.startswith("  1. Against your expectation: You expect that asthma should not lower")
    assert "Should asthma" not in output
    assert (
        "no feature 'height'"
        in CliRunner().invoke(cli, ["findings", model, "--should-rise", "height"]).stderr
    )


@cache
def build_model_with_rows(kind_or_seed):
    """Return a model and a frame for it. For odd seeds, the features have no bounds."""
    if kind_or_seed in MODEL_KINDS:
        return from_interpret(fit_reference_model(kind_or_seed)).to_model(), generate_cohort()[0]
    model = generate_model(kind_or_seed)
    features = tuple(
        replace(feature, bounds=None) if kind_or_seed % 2 else feature for feature in model.features
    )
    return replace(model, features=features), generate_rows(kind_or_seed)


@pytest.mark.parametrize("kind_or_seed", [*MODEL_KINDS, *range(16)])
def test_scan_returns_valid_findings_for_any_model(kind_or_seed):
    model, frame = build_model_with_rows(kind_or_seed)
    for dataset in (None, bind_frame(model, frame), bind_frame(model, frame.iloc[:1, :2])):
        findings = scan_model(model, dataset)
        assert len({item.id for item in findings}) == len(findings)
        for finding in findings:
            assert np.isfinite([finding.score, finding.low or 0, finding.high or 0]).all()
            assert "nan" not in finding.message
            # Drift is a property of the table, which no edit changes.
            assert propose(model, finding.edits).is_empty == (finding.kind == "drift")


@pytest.mark.parametrize("seed", range(8))
def test_contradiction_edits_satisfy_expectation(seed):
    model = generate_model(seed)
    model = replace(model, terms=model.terms[:4]) if seed > 3 else model
    label = {1: None, 3: "b"}[model.n_outputs] if seed != 6 else 0
    expectations = [
        Expectation(name, rule, label)
        for name in ("x", "colour")
        for rule in list_applicable_rules(model, name)
    ]
    for expectation in expectations:
        finding = find_contradiction(model, expectation)
        assert (finding is None) == is_expectation_met(model, expectation)
        assert (
            find_contradiction(propose(model, finding.edits if finding else ()).result, expectation) is None
        )


def test_reused_scanner_matches_new_scanner():
    model, expectations = build_age_model(AGES / 30), [Expectation("age", "should rise")]
    scanner = Scanner(model)
    non_monotone = apply(model, Shift(term=("age",), where=(Region("age", 50, 52),), amount=-0.05))
    renamed = apply(non_monotone, Describe(feature="age", display_name="Age", unit="years"))
    removed = apply(model, RemoveFeature(feature="age"))
    for version, count in [(model, 0), (non_monotone, 1), (renamed, 1), (removed, 0), (model, 0)]:
        findings = scanner.scan(version, expectations)
        assert [item.kind for item in findings] == ["contradiction"] * count
        assert findings == Scanner(model).scan(version, expectations)


def test_scan_limits_edits_for_high_cardinality_feature():
    rng, size = np.random.default_rng(0), 5000
    axis = CategoricalAxis.from_labels("code", [f"c{number}" for number in range(size)])
    term = Term((axis,), rng.normal(size=(size + 2, 3)), np.pad(rng.integers(1, 60, size), 1).astype(float))
    model = Model((Feature("code", "nominal"),), (term,), np.zeros(3), "mlogit", ("a", "b", "c"))
    expectation = Expectation("code", "should not lower risk", "a")
    violation, low_support = scan_model(model, expectations=[expectation])
    assert (violation.kind, low_support.kind) == ("contradiction", "thin_evidence")
    assert len(violation.edits) <= 12
    assert is_expectation_met(propose(model, violation.edits).result, expectation)

"""Measure how many planted flaws are among the top ten findings, and how many findings are false alarms.

python benchmarks/findings.py [--cohorts N] [--seed FIRST] [--interpret]

Each synthetic cohort of cohorts.py is fitted at the trainer's defaults, with 10 pairs, and scanned once with
its table and once without. A false alarm is a spike, jump or reversal, at any rank, on a smooth feature that has no
planted flaw.
With --interpret, InterpretML fits the main effects instead, for the binary and numeric designs of up to 6,000 rows.
"""

import argparse
from collections import Counter

import ebm_engine
from benchmarks.cohorts import FLAWS, HELD_OUT_DESIGNS, TUNING_DESIGNS, simulate_cohort
from ebm_engine.editing.history import propose
from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.evaluation.findings import Scanner

TOP_COUNT = 10
SHAPE_KINDS = ("spike", "jump", "reversal")


def count_detections(cohort, model, dataset):
    scanner, counts = Scanner(model, dataset), Counter()
    findings = scanner.scan(model)
    for flaw in cohort.flaws:
        is_detected = any(flaw.is_detected_by(finding) for finding in findings[:TOP_COUNT])
        counts.update(
            {"planted": 1, "found": is_detected, (flaw.name, "planted"): 1, (flaw.name, "found"): is_detected}
        )
    counts["clean"] = len(cohort.clean)
    counts["alarms"] = sum(
        candidate.kind in SHAPE_KINDS and candidate.features[0] in cohort.clean for candidate in findings
    )
    for finding in findings:
        after = scanner.scan(propose(model, finding.edits).result)
        counts.update(fixes=1, fixed=all(other.id != finding.id for other in after))
    return counts


def print_row(name, with_table, without_table):
    fields = [
        f"{counts['found']} of {counts['planted']} ({counts['found'] / counts['planted']:.0%}) | "
        f"{10 * counts['alarms'] / counts['clean']:.2f}"
        for counts in (with_table, without_table)
    ]
    print(f"| {name} | {' | '.join(fields)} |", flush=True)


def fit_model(cohort, design, use_interpretml):
    name = "ExplainableBoostingRegressor" if design.task == "numeric" else "ExplainableBoostingClassifier"
    if not use_interpretml:
        return getattr(ebm_engine, name)(interactions=10).fit(cohort.X, cohort.y).to_model()
    from interpret import glassbox

    interpretml_model = getattr(glassbox, name)(interactions=0, n_jobs=1).fit(cohort.X, cohort.y)
    return ebm_engine.from_interpret(interpretml_model).to_model()


def measure_designs(title, designs, options, seeds):
    totals = [Counter(), Counter()]
    for name, design in designs.items():
        if options.interpret and (design.n_rows > 6000 or design.task == "classes"):
            continue
        counts = [Counter(), Counter()]
        for _ in range(options.cohorts):
            cohort = simulate_cohort(design, next(seeds))
            model = fit_model(cohort, design, options.interpret)
            frame = cohort.X.assign(outcome=cohort.y)
            counts[0] += count_detections(cohort, model, bind(model, frame, propose_binding(model, frame)))
            counts[1] += count_detections(cohort, model, None)
        print_row(f"{name}, {design.n_rows:,} rows", *counts)
        totals = [total + addend for total, addend in zip(totals, counts, strict=True)]
    print_row(f"**{title}**", *totals)
    return totals[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--cohorts", type=int, default=10, help="for each design")
    parser.add_argument("--seed", type=int, default=5000)
    parser.add_argument("--interpret", action="store_true")
    options = parser.parse_args()
    seeds = iter(range(options.seed, 2**31))
    print("| Design | In the top ten | False alarms per ten | Without the table | False alarms per ten |")
    print("| --- | --- | --- | --- | --- |")
    total = measure_designs("Tuning designs", TUNING_DESIGNS, options, seeds) + measure_designs(
        "Fresh designs", HELD_OUT_DESIGNS, options, seeds
    )
    print("\nFound, by flaw:", ", ".join(f"{f} {total[f, 'found']} of {total[f, 'planted']}" for f in FLAWS))
    print(f"Gone after the suggested fix: {total['fixed']} of {total['fixes']} findings")

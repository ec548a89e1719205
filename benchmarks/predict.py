"""Compare the CPU time that ebm_engine and InterpretML take to score a DataFrame.

python -m benchmarks.predict TABLE.csv.gz

The table's last column is a binary target. ebm_engine fits one model with default settings, and both libraries
score with that model.
"""

import sys
import time
import warnings
from functools import partial
from statistics import median

import pandas as pd

import ebm_engine

HEADER = "| Work | Ours | InterpretML | Times faster |\n| --- | --- | --- | --- |"


def compare_timings(label, run_workbench, run_interpretml, repeats=9, calls=1):
    """Time both functions alternately, after one unmeasured call each, and print a table row."""
    seconds = {run_workbench: [], run_interpretml: []}
    for _ in range(repeats + 1):
        for run, times in seconds.items():
            start = time.process_time()
            for _ in range(calls):
                run()
            times.append((time.process_time() - start) / calls)
    workbench_seconds, interpretml_seconds = (median(times[1:]) for times in seconds.values())
    print(
        f"| {label} | {workbench_seconds * 1000:,.2f} ms | {interpretml_seconds * 1000:,.2f} ms | "
        f"{interpretml_seconds / workbench_seconds:.1f} |",
        flush=True,
    )


def fit_default_model(table):
    warnings.simplefilter("ignore")
    frame = pd.read_csv(table)
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    return ebm_engine.ExplainableBoostingClassifier().fit(X, y), X


def main(table):
    workbench_model, X = fit_default_model(table)
    interpretml_model, large_sample = (
        workbench_model.to_interpret(),
        X.sample(100_000, replace=True, random_state=0),
    )
    print(f"{len(workbench_model.term_names_)} terms\n\n{HEADER}")
    for method, rows, calls in [
        ("predict_proba", large_sample, 1),
        ("eval_terms", large_sample, 1),
        ("predict_proba", X[:1], 100),
    ]:
        runs = (partial(getattr(model, method), rows) for model in (workbench_model, interpretml_model))
        compare_timings(f"`{method}`, {len(rows):,} row{'s' * (len(rows) > 1)}", *runs, calls=calls)


if __name__ == "__main__":
    main(*sys.argv[1:])

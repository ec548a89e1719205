"""Measure the CPU time of a scan for findings, a monotonicity check and repair, and a refit, on synthetic data.

python benchmarks/scan_monotonize_refit.py
"""

import time

import numpy as np
import pandas as pd

from ebm_engine.editing import Flatten, MonotonizeFeature, Region, apply
from ebm_engine.editing.monotone import check_monotone
from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.evaluation.findings import Expectation, Scanner
from ebm_engine.training import Settings, train_model
from ebm_engine.training.refit import refit


def print_timing(name, function):
    start = time.process_time()
    result = function()
    print(f"| {name} | {1000 * (time.process_time() - start):,.0f} ms |", flush=True)
    return result


def fit_and_bind(n_rows, n_features, settings, n_categories=0):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_features))).add_prefix("x")
    signal = 0.4 * np.sin(X.iloc[:, :25]).sum(axis=1) + 0.15 * X.x0 * X.iloc[:, 1:16].sum(axis=1)
    y = (signal + rng.logistic(size=n_rows) > 0).astype(int).rename("y")
    if n_categories:
        X = X.join(pd.Series(pd.Categorical(np.arange(n_rows) % n_categories), name="code"))
    model, frame = train_model(X, y, settings), X.join(y)
    print(f"| **{len(model.terms):,} terms, {n_rows:,} rows** | |")
    return model, bind(model, frame, propose_binding(model, frame))


def time_scans(model, dataset):
    expectations = [Expectation(f"x{number}", "should rise") for number in range(10)]
    scanner = Scanner(model, dataset)
    print_timing("First scan, with 10 expectations", lambda: scanner.scan(model, expectations))
    edited = apply(model, Flatten(term=("x0",), where=(Region("x0", 1.0),)))
    print_timing("Scan after one edit", lambda: scanner.scan(edited, expectations))
    return edited


if __name__ == "__main__":
    model, table = fit_and_bind(100_000, 25, Settings())
    repair = MonotonizeFeature(feature="x0", direction="up")
    # Run once before timing, so that imports and kernel compilation are not measured.
    Scanner(model, table).scan(apply(model, repair))
    edited = time_scans(model, table)
    print_timing(
        f"Monotone check of a feature in {len(model.get_feature_terms('x0'))} terms",
        lambda: check_monotone(model, "x0", "up"),
    )
    print_timing("Its repair", lambda: apply(model, repair))
    print_timing("Refit after one edit", lambda: refit(model, edited, table.rows, table.outcomes))
    time_scans(*fit_and_bind(10_000, 1000, Settings(interactions=0, outer_bags=4), n_categories=5000))

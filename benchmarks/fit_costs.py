"""Fit time by row count and thread count, compile time, `measure_interactions`, and a comparison with LightGBM.

python benchmarks/fit_costs.py DATA_DIRECTORY [rows] [threads] [compiling] [interactions] [lightgbm]
"""

import os
import re
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from threadpoolctl import threadpool_limits

import ebm_engine
from benchmarks.fit import SETTINGS, compute_test_loss, fit_and_measure
from benchmarks.fit_cases import REAL, load_case


def print_row(*fields):
    print("|", " | ".join(fields), "|", flush=True)


def print_header(*fields):
    print()
    print_row(*fields)
    print_row("---", *["---:"] * (len(fields) - 1))


def measure_seconds(function, *arguments, clock=time.process_time):
    start = clock()
    function(*arguments)
    return clock() - start


def run_in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _read_memory_megabytes(key):
    """Return the memory field `key` of /proc/self/status in megabytes.

    `resource.getrusage` is not used, because its peak value includes the peak of the parent process.
    """
    return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _measure_short_fit(library, n_rows, n_rounds):
    """Fit 10 features and 3 pairs on `n_rows` rows for `n_rounds` rounds, with the module named `library`.

    Return the CPU seconds and a string "PEAK (INCREASE)". PEAK is the peak memory of the process in megabytes, and
    INCREASE is PEAK minus the memory in use before the fit.
    """
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 10))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + random.logistic(size=n_rows) > 0
    model = import_module(library).ExplainableBoostingClassifier(
        max_rounds=n_rounds, interactions=[(0, 1), (1, 2), (2, 3)], n_jobs=1
    )
    with threadpool_limits(1):
        model.fit(X[:100], y[:100])
        before, cpu_seconds = _read_memory_megabytes("VmRSS"), measure_seconds(model.fit, X, y)
    return (
        cpu_seconds,
        f"{_read_memory_megabytes('VmHWM'):,.0f} ({_read_memory_megabytes('VmHWM') - before:,.0f})",
    )


def measure_row_scaling(_directory):
    print_header("Rows", "20 more rounds, s", "Per million rows", "Peak MB (the fit's part)", "InterpretML's")
    for n_rows in 30_000, 300_000, 1_000_000, 3_000_000:
        (short, _), (long, peak) = (
            run_in_new_process(_measure_short_fit, "ebm_engine", n_rows, n) for n in (1, 21)
        )
        _, interpretml_peak = run_in_new_process(_measure_short_fit, "interpret.glassbox", n_rows, 1)
        print_row(
            f"{n_rows:,}",
            f"{long - short:.2f}",
            f"{(long - short) / n_rows * 1e6:.1f}",
            peak,
            interpretml_peak,
        )


def measure_thread_scaling(directory):
    """Print the wall-clock fit time on one thread and on two, each as the minimum of two runs.

    The machine must be otherwise idle.
    """
    print_header("Table", "One thread, s", "Two threads, s", "Times faster")
    for name in "bike", "california", "adult", "flights":
        case = load_case(name, directory)
        one, two = (
            min(
                measure_seconds(fit_and_measure, ebm_engine, case, 0, {"n_jobs": n}, clock=time.perf_counter)
                for _ in range(2)
            )
            for n in (1, 2)
        )
        print_row(name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}")


def _measure_first_fit(directory):
    return fit_and_measure(ebm_engine, load_case("tiny", directory), 0, SETTINGS["older"])[1].seconds


def measure_compilation(directory):
    print_header("First fit of a process, 120 rows", "CPU seconds")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        for label in "Nothing compiled", "From the cache":
            print_row(label, f"{run_in_new_process(_measure_first_fit, directory):.1f}")
        del os.environ["NUMBA_CACHE_DIR"]


def measure_interaction_ranking(directory):
    from interpret.utils import measure_interactions as peer

    print_header("Table", "InterpretML, ms", "Ours, ms", "Times faster")
    cases, speedups = [load_case(name, directory) for name in [*REAL, "wide"]], []
    base_case = load_case("support2", directory)
    row_indices = np.random.default_rng(0).integers(len(base_case.X), size=100_000)
    cases.append(
        replace(
            base_case,
            name="support2, 100,000 rows",
            X=base_case.X.iloc[row_indices],
            y=base_case.y.iloc[row_indices],
        )
    )
    for case in cases:
        objective = "log_loss" if case.is_classification else "rmse"
        interpretml_seconds, workbench_seconds = (
            min(
                measure_seconds(lambda m=measure, c=case, o=objective: m(c.X, c.y, objective=o))
                for _ in range(7)
            )
            for measure in (peer, ebm_engine.measure_interactions)
        )
        print_row(
            case.name,
            f"{interpretml_seconds * 1000:,.0f}",
            f"{workbench_seconds * 1000:,.0f}",
            f"{interpretml_seconds / workbench_seconds:.1f}",
        )
        speedups.append(interpretml_seconds / workbench_seconds)
    print_row("Geometric mean", "", "", f"{geometric_mean(speedups):.1f}")


def compare_with_lightgbm(directory):
    """Compare with one LightGBM model whose branches may combine only the features of one EBM term."""
    import lightgbm as lgb
    from sklearn.model_selection import train_test_split

    print_header("Table", "Ours, s", "LightGBM, s", "Our loss", "LightGBM's loss")
    for case in (load_case(name, directory) for name in REAL):
        case.X = case.X.astype(dict.fromkeys(case.X.select_dtypes(exclude="number"), "category"))
        fit_and_measure(ebm_engine, case.take_small_sample(200), 0, {"outer_bags": 1})
        ebm, result = fit_and_measure(ebm_engine, case, 0, {})
        X, _, y, *_ = case.split_rows(0)
        X, validation_X, y, validation_y = train_test_split(X, y, test_size=0.15, random_state=0)
        booster = (lgb.LGBMClassifier if case.is_classification else lgb.LGBMRegressor)(
            n_estimators=20_000,
            learning_rate=0.05,
            num_leaves=8,
            early_stopping_round=100,
            interaction_constraints=[list(term) for term in ebm.term_features_],
            n_jobs=1,
            verbose=-1,
        )
        start = time.process_time()
        booster.fit(X, y, eval_set=[(validation_X, validation_y)])
        times = result.seconds, time.process_time() - start
        print_row(
            case.name,
            *(f"{t:.2f}" for t in times),
            f"{result.loss:.5g}",
            f"{compute_test_loss(booster, case, 0):.5g}",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        "rows": measure_row_scaling,
        "threads": measure_thread_scaling,
        "compiling": measure_compilation,
        "interactions": measure_interaction_ranking,
        "lightgbm": compare_with_lightgbm,
    }
    with threadpool_limits(1):
        for name in sys.argv[2:] or parts:
            parts[name](Path(sys.argv[1]))

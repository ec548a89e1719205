"""Compare the training CPU time and test loss of ebm_engine and InterpretML, with equal arguments on one thread.

python benchmarks/fit.py DATA_DIRECTORY [--cache DIRECTORY] [--only NAME ...] [--settings NAME ...]

DATA_DIRECTORY holds NAME.csv.gz for the tables of `fit_cases.REAL`, each with its target last.
With --cache, InterpretML's results are stored in DIRECTORY and reused, so later runs measure only ebm_engine.
"""

import argparse
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, geometric_mean

import joblib
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

from benchmarks.fit_cases import GROUPS, BenchmarkCase, load_case

SETTINGS = {"defaults": {}, "older": {"max_leaves": 3, "interactions": 0.9}}


@dataclass
class Result:
    seconds: float
    loss: float


def compute_test_loss(model, case: BenchmarkCase, split):
    """Return the log loss or RMSE on the split's test rows."""
    _, X, _, y, _, weights = case.split_rows(split)
    if case.is_classification:
        return log_loss(y, model.predict_proba(X), labels=model.classes_, sample_weight=weights)
    return root_mean_squared_error(y, model.predict(X), sample_weight=weights)


def fit_and_measure(library, case: BenchmarkCase, split, arguments):
    """Fit a model on one split, and return it with its `Result`."""
    kind = "Classifier" if case.is_classification else "Regressor"
    model = getattr(library, f"ExplainableBoosting{kind}")(**{"n_jobs": 1, **case.arguments, **arguments})
    X, _, y, _, weights, _ = case.split_rows(split)
    start = time.process_time()
    model.fit(X, y, sample_weight=weights)
    return model, Result(time.process_time() - start, compute_test_loss(model, case, split))


def measure_interpretml(case: BenchmarkCase, split, setting, cache: Path | None) -> Result:
    from interpret import glassbox

    cache_path = cache and cache / f"{case.name}-{setting}-{split}.joblib"
    if cache_path and cache_path.exists():
        return Result(**joblib.load(cache_path)["result"])
    model, result = fit_and_measure(glassbox, case, split, SETTINGS[setting])
    if cache_path:
        joblib.dump({"model": model, "result": vars(result)}, cache_path)
    return result


def average_results(results) -> Result:
    results = list(results)
    return Result(fmean(result.seconds for result in results), fmean(result.loss for result in results))


def compare_libraries(cases: list[BenchmarkCase], setting, cache):
    import ebm_engine

    print(f"\n{setting}: {SETTINGS[setting]}\n")
    print("| Table | InterpretML, s | Ours, s | Times faster | InterpretML's loss | Our loss | Loss ratio |")
    print("| --- |" + " ---: |" * 6)
    speedups, ratios = [], []
    for case in cases:
        # The first fit of a kind loads or compiles its kernels.
        fit_and_measure(ebm_engine, case.take_small_sample(200), 0, {**SETTINGS[setting], "outer_bags": 1})
        interpretml_result = average_results(
            measure_interpretml(case, split, setting, cache) for split in range(case.n_splits)
        )
        workbench_result = average_results(
            fit_and_measure(ebm_engine, case, split, SETTINGS[setting])[1] for split in range(case.n_splits)
        )
        speedups.append(interpretml_result.seconds / workbench_result.seconds)
        ratios.append(workbench_result.loss / interpretml_result.loss)
        print(
            f"| {case.name} | {interpretml_result.seconds:.1f} | {workbench_result.seconds:.2f} | {speedups[-1]:.1f} "
            f"| {interpretml_result.loss:.5g} | {workbench_result.loss:.5g} | {ratios[-1]:.4f} |",
            flush=True,
        )
    print(f"| Geometric mean | | | {geometric_mean(speedups):.1f} | | | {geometric_mean(ratios):.4f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--only", nargs="+", default=["real"], help=f"tables, or groups: {', '.join(GROUPS)}")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    options = parser.parse_args()
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    cases = [load_case(name, options.data) for given in options.only for name in GROUPS.get(given, [given])]
    with threadpool_limits(1):
        for setting in options.settings:
            compare_libraries(cases, setting, options.cache)


if __name__ == "__main__":
    main()

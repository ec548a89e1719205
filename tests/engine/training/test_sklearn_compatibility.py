"""Fitting under scikit-learn, joblib and Dask; progress reporting and cancellation."""

import logging
import pickle
import signal
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest
from numba import njit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from ebm_engine.training import Cancelled, progress
from ebm_engine.training.progress import ProgressMonitor
from tests.support.training_samples import (
    assert_same_model,
    create_estimator,
    fit_estimator,
    generate_features,
    generate_target,
)

X, SCORE = generate_features()
Y = generate_target("rmse", SCORE)
UNBOUNDED_PARAMETERS = {"outer_bags": 16, "early_stopping_rounds": 0, "max_rounds": 10**9}

_SAMPLE_WEIGHT_REASON = (
    "Bins and validation sets count rows, so a weight of 2 is not the same as a repeated row."
)
EXPECTED_FAILURES = {
    "check_fit2d_predict1d": "As in InterpretML, a flat list of values is taken as one row.",
    "check_sample_weight_equivalence_on_dense_data": _SAMPLE_WEIGHT_REASON,
    "check_sample_weight_equivalence_on_sparse_data": _SAMPLE_WEIGHT_REASON,
}


@parametrize_with_checks(
    [create_estimator(task, max_rounds=100) for task in ("binary", "rmse")],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


def test_grid_search_tunes_pipeline():
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    grid = {"explainableboostingregressor__interactions": [0, 1]}
    search = GridSearchCV(make_pipeline(encoder, create_estimator()), grid, cv=3).fit(X, Y)
    assert list(search.best_params_.values()) == [1]
    assert search.best_score_ > 0.7


def test_clone_fits_identical_model():
    model = fit_estimator("multiclass")
    assert_same_model(clone(model).fit(X, generate_target("multiclass", SCORE)), model)


def test_pickle_preserves_predictions():
    model = fit_estimator("multiclass")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_progress_increases_through_stages():
    reports = []
    assert_same_model(create_estimator().fit(X, Y, progress=reports.append), fit_estimator())
    stages = dict.fromkeys(report.stage for report in reports if report.stage != "compiling")
    assert list(stages) == ["binning", "main effects", "ranking pairs", "interactions", "done"]
    fractions = [report.fraction for report in reports]
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1]) == (0, 1)
    assert reports[-2].rounds > 100
    assert 0.2 < reports[-2].loss < 0.6


def test_compilation_is_announced_once_per_process(caplog):
    reports = []
    progress._log_compilation_once.cache_clear()
    with caplog.at_level(logging.WARNING):
        for _ in range(2):
            kernel = njit(lambda values: np.sort(values).cumsum())
            ProgressMonitor(reports.append).call_kernel(kernel, np.ones(3), announces_compilation=True)
    assert caplog.text.count("Compiling the trainer") == 1
    assert reports[-1].stage == "compiling"


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_cancel_preserves_previous_fit(n_jobs):
    model, cancel = fit_estimator(), threading.Event()
    model.set_params(n_jobs=n_jobs, **UNBOUNDED_PARAMETERS)
    with pytest.raises(Cancelled):
        model.fit(X, Y, cancel=cancel, progress=lambda report: report.rounds and cancel.set())
    assert_same_model(model, fit_estimator())


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_sigint_stops_all_fit_threads(n_jobs, pytestconfig):
    fit_estimator()
    script = f"""
import signal, threading
from tests.support.training_samples import create_estimator, generate_features
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    create_estimator(n_jobs={n_jobs}, **{UNBOUNDED_PARAMETERS}).fit(
        *generate_features(), progress=lambda p: p.rounds and print(flush=True))
except KeyboardInterrupt:
    for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
        thread.join()
    raise SystemExit(42)
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 42
        finally:
            process.kill()


def test_process_backend_matches_local_fit():
    X_large, score = generate_features(
        40_000
    )  # Large enough for joblib to pass the workers read-only arrays.
    model = create_estimator(outer_bags=10, max_rounds=20, n_jobs=2)
    local = clone(model).fit(X_large, score)
    with joblib.parallel_config(backend="loky"):
        assert_same_model(model.fit(X_large, score), local)


@pytest.fixture(scope="module")
def dask_client():
    distributed = pytest.importorskip("distributed")
    fit_estimator()  # The workers load the kernels that this compiles.
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def count_executed_tasks(client):
    return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))


def test_dask_backend_matches_local_fit(dask_client):
    before = count_executed_tasks(dask_client)
    with joblib.parallel_config(backend="dask"):
        remote = fit_estimator("binary", outer_bags=40, n_jobs=-1)
    assert (count_executed_tasks(dask_client) > before).all()
    assert_same_model(remote, fit_estimator("binary", outer_bags=40))


def test_dask_cross_validation_matches_local_scores(dask_client):
    before = count_executed_tasks(dask_client)
    with joblib.parallel_config(backend="dask"):
        remote = cross_val_score(create_estimator(outer_bags=10), X, Y, cv=4, n_jobs=-1)
    assert count_executed_tasks(dask_client).sum() > before.sum()
    np.testing.assert_array_equal(remote, cross_val_score(create_estimator(outer_bags=10), X, Y, cv=4))

import threading

import numpy as np
import pytest

from ebm_engine.challengers.baselines import FAMILIES
from ebm_engine.challengers.comparison import RETRAINED_EBM_NAME, compare
from ebm_engine.errors import InputError
from ebm_engine.evaluation import ScoreCache, bind, compute_summary_metrics, propose_binding
from ebm_engine.training import Cancelled, RegressionSettings, Settings, train_model
from tests.support.factories import generate_cohort, generate_outcomes


def build_model_with_datasets(kind):
    """Return a model, its test dataset and its training dataset. The test dataset has values unseen in training."""
    X, signal = generate_cohort(900)
    frame = X.assign(empty=np.nan, y=generate_outcomes(kind, signal))
    frame.loc[0, "ward"], frame.loc[1, "age"], frame.loc[2, "age"] = "Z", np.inf, np.nan
    test_frame, training_frame = frame[:400], frame[400:]
    settings = (RegressionSettings if kind == "regression" else Settings)(interactions=1, outer_bags=2)
    model = train_model(training_frame.drop(columns="y"), training_frame.y, settings)
    return model, *(bind(model, part, propose_binding(model, part)) for part in (test_frame, training_frame))


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_compare_reports_metrics_for_every_family(kind):
    model, test_dataset, training_dataset = build_model_with_datasets(kind)
    states = []
    results, description = compare(
        {"Original": model}, test_dataset, training_dataset, progress=states.append
    )
    assert [result.name for result in results] == ["Original", *FAMILIES]
    assert [state.stage for state in states] == [*FAMILIES, "done"]
    assert set(results[0].metrics) >= set(compute_summary_metrics(ScoreCache(test_dataset).scored(model))[:3])
    key, min_value = ("r2", 0.2) if kind == "regression" else ("auc", 0.65)
    values = {result.name: {metric.key: metric.value for metric in result.metrics}[key] for result in results}
    assert min(values.values()) > min_value
    # The effect of age is a wave.
    assert values["Spline GAM"] > values["Linear model"] + 0.03
    assert "500 rows" in description


def test_compare_splits_single_dataset_without_leakage():
    model, dataset, _ = build_model_with_datasets("binary")
    shuffled = dataset.frame.assign(y=np.random.default_rng(0).permutation(dataset.frame.y))
    results, description = compare({}, bind(model, shuffled, dataset.binding))
    assert [result.name for result in results] == [RETRAINED_EBM_NAME, *FAMILIES]
    assert max(result.metrics[0].value for result in results) < 0.62
    assert "fitted on 280 random rows" in description


def test_compare_rejects_unusable_dataset():
    model, test_dataset, _ = build_model_with_datasets("binary")
    for frame, message in [
        (test_dataset.frame.drop(columns="age"), "no column for 'age'"),
        (test_dataset.frame[:20], "30 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            compare({}, bind(model, frame, propose_binding(model, frame)))


def test_compare_raises_when_cancelled():
    _, test_dataset, training_dataset = build_model_with_datasets("binary")
    cancel = threading.Event()
    with pytest.raises(Cancelled):
        compare({}, test_dataset, training_dataset, progress=lambda _: cancel.set(), cancel=cancel)

"""Trained cuts assign a decimal the same bin as float32 and as float64."""

import numpy as np
import pandas as pd
import pytest

from ebm_engine import ExplainableBoostingRegressor
from ebm_engine.editing.selection import format_bound
from ebm_engine.training.preprocessing import cuts
from ebm_engine.training.preprocessing.float32_cuts import align_cuts

TRAINING_VALUES = np.arange(360, 411, 2) / 10
SCORED_VALUES = np.arange(3600, 4101) / 100


@pytest.mark.parametrize("training_dtype", [np.float64, np.float32])
@pytest.mark.parametrize("method", ["quantile", "rounded_quantile", "uniform", "winsorized"])
def test_predictions_do_not_depend_on_float_width(method, training_dtype):
    temperatures = np.repeat(TRAINING_VALUES, 10).astype(training_dtype)
    frame = pd.DataFrame({"temperature": temperatures, "flag": np.arange(len(temperatures)) % 2})
    model = ExplainableBoostingRegressor(
        feature_types=[method, "nominal"],
        max_bins=52,
        max_interaction_bins=27,
        interactions=[(0, 1)],
        outer_bags=1,
        max_rounds=20,
        n_jobs=1,
    ).fit(frame, temperatures * (1 + frame.flag))
    scored = pd.DataFrame({"temperature": SCORED_VALUES, "flag": 1})
    np.testing.assert_array_equal(
        model.eval_terms(scored), model.eval_terms(scored.astype({"temperature": np.float32}))
    )


@pytest.mark.parametrize("method", cuts.METHODS)
@pytest.mark.parametrize(
    "values",
    [TRAINING_VALUES, np.arange(-300, 300) / 100, np.sort(np.random.default_rng(0).normal(size=500))],
)
def test_align_cuts_preserves_training_bins(method, values):
    original = cuts.METHODS[method](values, np.ones(len(values), dtype=np.intp), 49)
    np.testing.assert_array_equal(
        align_cuts(original, values).searchsorted(values, "right"), original.searchsorted(values, "right")
    )


def test_align_cuts_preserves_cut_between_training_representations():
    assert align_cuts(np.array([38.3]), np.array([float(np.float32(38.3)), 38.3])).tolist() == [38.3]


def test_aligned_cuts_are_formatted_as_short_decimals():
    original = cuts.compute_quantile_cuts(TRAINING_VALUES, np.ones(len(TRAINING_VALUES), dtype=np.intp), 100)
    labels = [format_bound(cut) for cut in align_cuts(original, TRAINING_VALUES).tolist()]
    assert max(map(len, labels)) == len("38.3")


@pytest.mark.parametrize("cut", [0.0, 2.5, 123456789.5, 1234567.1, 1e300, 1e-300])
def test_align_cuts_preserves_exact_or_unresolvable_cut(cut):
    assert align_cuts(np.array([cut]), np.array([-1e308, 1e308])).tolist() == [cut]


def test_rounded_quantile_cuts_need_no_alignment():
    rounded = cuts.compute_rounded_quantile_cuts(
        TRAINING_VALUES, np.ones(len(TRAINING_VALUES), dtype=np.intp), 100
    )
    np.testing.assert_array_equal(align_cuts(rounded, TRAINING_VALUES), rounded)
    assert max(len(repr(cut)) for cut in rounded.tolist()) <= len("38.295")

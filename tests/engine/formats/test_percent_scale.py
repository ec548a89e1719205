"""Columns that hold fractions for a feature that was trained on percentages."""

import io

import numpy as np
import pandas as pd
import pytest

from ebm_engine import ExplainableBoostingRegressor
from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.formats import batch_scoring


@pytest.fixture(scope="module")
def model():
    rates = np.linspace(2, 40, 60)
    estimator = ExplainableBoostingRegressor(interactions=0, outer_bags=1, max_rounds=5, n_jobs=1)
    return estimator.fit(pd.DataFrame({"rate": rates}), rates).to_model()


@pytest.fixture
def score_rates(model, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_scoring, "compute_batch_size", lambda *_: 1)

    def score(rates):
        pd.DataFrame({"rate": rates}).to_csv(tmp_path / "table.csv", index=False)
        return batch_scoring.score_table(model, tmp_path / "table.csv", io.BytesIO())

    return score


@pytest.mark.parametrize("rates", [[0.05], [0.05, np.nan, 0, 0.45]])
def test_fractions_are_rejected_by_score_and_serious_in_report(model, score_rates, rates):
    with pytest.raises(batch_scoring.TableMismatchError, match="'rate' appears to be 100 times too small"):
        score_rates(rates)
    frame = pd.DataFrame({"rate": rates})
    mismatch, *_ = bind(model, frame, propose_binding(model, frame)).report
    assert (mismatch.kind, mismatch.is_serious) == ("percent_scale", True)


@pytest.mark.parametrize("rates", [[0.05, 12], [1.5], [0.0001], [-0.05]])
def test_other_small_values_are_only_out_of_range(score_rates, rates):
    assert [mismatch.kind for mismatch in score_rates(rates)] == ["out_of_range"]

"""A fit never produces a model that is too large to save."""

import numpy as np
import pandas as pd
import pytest

from ebm_engine import ExplainableBoostingClassifier, InputError, file_io
from ebm_engine.formats.documents import size_limits
from ebm_engine.training import grid_layout

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"code": [f"c{index % 100}" for index in range(400)], **{name: RNG.random(400) for name in "abc"}}
)
Y = RNG.integers(2, size=400)
QUICK_SETTINGS = {"outer_bags": 2, "max_rounds": 5, "max_bins": 16, "max_interaction_bins": 8}


def test_stored_number_limit_fits_in_model_file():
    # An axis has at least 3 bins, so there is at most one list of 3 bytes for every 2 numbers.
    assert grid_layout.MAX_STORED_NUMBERS * (size_limits.MAX_BYTES_PER_NUMBER + 1.5) < file_io.MAX_FILE_BYTES
    assert grid_layout.MAX_STORED_NUMBERS / 2 < size_limits.MAX_JSON_LISTS


def test_fit_skips_automatic_pairs_beyond_cell_limit(monkeypatch):
    monkeypatch.setattr(grid_layout, "MAX_STORED_NUMBERS", 3 * 500)
    with pytest.warns(UserWarning, match="3 of the 6 requested interactions"):
        ebm = ExplainableBoostingClassifier(interactions=6, **QUICK_SETTINGS).fit(X, Y)
    assert sorted(name for name in ebm.term_names_ if "&" in name) == ["a & b", "a & c", "b & c"]


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"interactions": [("code", "a")]}, "largest is 'code & a'"),
        ({"outer_bags": 10_001}, "at most 10,000"),
    ],
)
def test_fit_rejects_oversized_model_before_boosting(monkeypatch, settings, expected_message):
    monkeypatch.setattr(grid_layout, "MAX_STORED_NUMBERS", 3 * 500)
    ebm = ExplainableBoostingClassifier(
        **QUICK_SETTINGS | settings, callback=lambda *_: pytest.fail("Boosted")
    )
    with pytest.raises(InputError, match=expected_message):
        ebm.fit(X, Y)

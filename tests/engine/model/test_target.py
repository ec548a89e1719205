"""Row selection on a `Target`."""

import numpy as np

from ebm_engine.model.target import Target


def test_take_rows_keeps_arrays_aligned():
    target = Target(np.array([1, np.nan, 0]), np.array([2.0, 3.0, 4.0]), np.array([[5.0], [6.0], [7.0]]))
    labelled = target.take_rows(target.find_labelled_indices())
    assert labelled.outcomes.tolist() == [1, 0]
    assert labelled.weights.tolist() == [2, 4]
    assert labelled.offsets.tolist() == [[5], [7]]

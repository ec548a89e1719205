"""Conversion from bins to a region."""

import numpy as np
import pytest

from ebm_engine.editing.selection import build_bin_mask, build_region, expand_labels, get_first_labels
from ebm_engine.model import CategoricalAxis, ContinuousAxis

GROUPED_AXIS = CategoricalAxis("ward", (("a", "b"), ("c",), ("d",)))
CONTINUOUS_AXIS = ContinuousAxis("age", np.array([30.0, 60.0]))


@pytest.mark.parametrize("axis", [GROUPED_AXIS, CONTINUOUS_AXIS])
@pytest.mark.parametrize("bins", [[0], [4], [1], [2, 3], [0, 1, 2, 4]])
@pytest.mark.parametrize("container", [list, np.array])
def test_build_region_selects_given_bins(axis, bins, container):
    assert np.flatnonzero(build_bin_mask(axis, build_region(axis, container(bins)))).tolist() == bins


def test_continuous_region_includes_intermediate_bins():
    region = build_region(CONTINUOUS_AXIS, [3, 1])
    assert np.flatnonzero(build_bin_mask(CONTINUOUS_AXIS, region)).tolist() == [1, 2, 3]


def test_region_selects_same_labels_on_ungrouped_axis():
    ungrouped_axis = CategoricalAxis.from_labels("ward", "abcd")
    assert np.flatnonzero(build_bin_mask(ungrouped_axis, build_region(GROUPED_AXIS, [1]))).tolist() == [1, 2]


def test_picker_labels_round_trip():
    region = build_region(GROUPED_AXIS, [1, 3])
    first_labels = get_first_labels(GROUPED_AXIS, region.categories)
    assert first_labels == ["a", "d"]
    assert expand_labels(GROUPED_AXIS, first_labels) == region.categories


def test_expand_labels_keeps_unknown_label():
    assert expand_labels(GROUPED_AXIS, ["z", "b"]) == ("z", "a", "b")

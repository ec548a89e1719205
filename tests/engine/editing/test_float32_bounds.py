"""A typed bound has the float32 and the float64 representation of its value on the same side."""

import json
import math

import numpy as np
import pandas as pd
import pytest

from ebm_engine.editing import Flatten, Monotonize, MonotonizeFeature, Region, SetValue, apply
from ebm_engine.editing.bounds import compute_cut, recover_bound
from ebm_engine.editing.monotone import check_monotone
from ebm_engine.editing.selection import build_region
from ebm_engine.evaluation.cohorts.subgroups import _discretize_column
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model import ContinuousAxis, Feature, Model, NumberColumn, Term
from tests.support.factories import (
    build_edited_document,
    compute_interpretml_scores,
    load_with_interpretml,
    score_frame,
)


def build_model(cuts, scores=None):
    axis = ContinuousAxis("x", np.array(cuts))
    scores = np.arange(axis.size) if scores is None else [0, *scores, 0]
    term = Term((axis,), np.array(scores, dtype=float)[:, None], np.ones(axis.size))
    return Model((Feature("x", "continuous", (-50.0, 50.0)),), (term,), np.zeros(1), "identity")


def score_both_representations(model, value):
    tables = (pd.DataFrame({"x": np.array([value], dtype=dtype)}) for dtype in (np.float32, np.float64))
    return [score_frame(model, table).item() for table in tables]


# The float32 representation of 38.3 and of -0.1 is the lower one; that of 38.2 and of 0.1 is the higher one.
@pytest.mark.parametrize("bound", [38.3, 38.2, 0.1, -0.1])
def test_region_bound_treats_float32_like_float64(bound):
    rounded = float(np.float32(bound))
    ranges = {(bound, None): True, (None, bound): False, (bound, math.nextafter(bound, math.inf)): True}
    for existing_cut in (bound - 0.05, bound, rounded, (bound + rounded) / 2, bound + 0.05):
        for (low, high), is_selected in ranges.items():
            edit = SetValue(term=("x",), where=(Region("x", low, high),), value=9)
            document = build_edited_document(build_model([existing_cut]), edit)
            assert f" {bound}" in document.entries[0].summary
            scores = score_both_representations(document.model, bound)
            assert [score == 9 for score in scores] == [is_selected] * 2
            for neighbour, is_inside in ((bound - 1e-4, low is None), (bound + 1e-4, high is None)):
                assert (score_both_representations(document.model, neighbour)[1] == 9) == is_inside
            interpretml_model = load_with_interpretml(json.loads(encode_document(document)))
            for dtype, expected in zip((np.float32, np.float64), scores, strict=True):
                assert (
                    compute_interpretml_scores(interpretml_model, np.array([[bound]], dtype=dtype)).item()
                    == expected
                )


def test_region_bound_at_existing_cut_leaves_no_spike():
    model = build_model([37.3, 38.3], [1, -5, 2])
    flattened = apply(model, Flatten(term=("x",), where=(Region("x", 38.3),), to="left"))
    assert score_both_representations(flattened, 40) == [2, 2]
    where = Region("x", 37.3, 38.3)
    for edit in (
        SetValue(term=("x",), where=(where,), value=1.5),
        Monotonize(term=("x",), where=(where,), direction="up"),
        MonotonizeFeature(feature="x", where=where, direction="up"),
    ):
        edited = apply(model, edit)
        assert check_monotone(edited, "x", "up").holds
        assert score_both_representations(edited, 38.3) == [2, 2]


def test_subgroups_treat_float32_like_float64():
    values = np.arange(380, 392) / 10
    as_float64, as_float32 = (
        _discretize_column("x", NumberColumn(values.astype(dtype).astype(float)))[0]
        for dtype in (np.float64, np.float32)
    )
    assert as_float32.labels == as_float64.labels
    assert "under 38.3" in as_float32.labels
    np.testing.assert_array_equal(as_float32.codes, as_float64.codes)


def test_build_region_adds_no_cut():
    model = build_model([37.3, 38.3])
    where = (build_region(model.terms[0].axes[0], np.array([2])),)
    assert apply(model, SetValue(term=("x",), where=where, value=9)).terms[0].axes == model.terms[0].axes


@pytest.mark.parametrize("bound", [100000010.0, 600000.2, 38.2999999999, 1e300, 1e-300, 0.0, 16777217.0])
def test_compute_cut_keeps_bound_beyond_float32_precision(bound):
    assert compute_cut(bound) == recover_bound(bound) == bound

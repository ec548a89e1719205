"""A monotone range includes the steps at its edges, and changes nothing outside."""

import numpy as np
import pytest
from scipy.optimize import minimize

from ebm_engine.editing import Monotonize, MonotonizeFeature, Region, Shift, apply
from ebm_engine.editing.monotone import check_monotone
from ebm_engine.errors import InputError
from ebm_engine.evaluation.findings.guarantees import check_guarantees
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term
from tests.support.factories import build_edited_document, generate_model, generate_rows, score_frame
from tests.support.random_edits import compute_selection_mask

X = ContinuousAxis("x", np.arange(1.0, 6.0))
FEATURES = (Feature("x", "continuous", (0.0, 6.0)), Feature("y", "continuous"), Feature("grade", "ordinal"))


def build_model(scores, axis=X):
    term = Term((axis,), np.array([0, *scores, 0], dtype=float)[:, None], np.ones(axis.size))
    return Model(FEATURES, (term,), np.zeros(1), "identity")


def build_edits(region, **options):
    return [
        Monotonize(term=(region.feature,), where=(region,), **options),
        MonotonizeFeature(feature=region.feature, where=region, **options),
    ]


@pytest.mark.parametrize("edit", build_edits(Region("x", 1, 5), direction="up"))
def test_monotonize_clips_range_to_anchors(edit):
    edited = apply(build_model([1, 0, 3, 2, 9, 4]), edit)
    assert edited.terms[0].scores[1:-1, 0].tolist() == [1, 1, 2.5, 2.5, 4, 4]


@pytest.mark.parametrize("edit", build_edits(Region("grade", categories=("b", "d")), direction="down"))
def test_monotonize_clips_categories_to_anchors(edit):
    edited = apply(build_model([5, 9, 3, 4, 1], CategoricalAxis.from_labels("grade", "abcde")), edit)
    assert edited.terms[0].scores[1:-1, 0].tolist() == [5, 5, 3, 3, 1]


@pytest.mark.parametrize("edit", build_edits(Region("x", 1, 5), direction="up"))
def test_monotonize_rejects_misordered_anchors(edit):
    with pytest.raises(InputError, match="Widen the selection"):
        apply(build_model([4, 0, 3, 2, 9, 1]), edit)


def test_guarantee_fails_after_decrease_at_edge():
    model = build_model([1, 0, 3, 2, 9, 4])
    document = build_edited_document(
        model, MonotonizeFeature(feature="x", where=Region("x", 1), direction="up")
    )
    assert check_guarantees(model, document.entries, document.model)[0].holds
    assert not check_guarantees(model, document.entries, build_model([1, 0, 3, 4, 5, 6]))[0].holds


def add_trend(model, slope):
    """Add a slope in `x` to the first output, so that a range's neighbours are in increasing order."""
    for cut in (2.25, 7.25):
        label = "a" if model.n_outputs > 1 else None
        model = apply(model, Shift(term=("x",), where=(Region("x", cut),), amount=slope, class_label=label))
    return model


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("where", [Region("x", 2.25), Region("x", None, 7.25), Region("x", 2.25, 7.25)])
def test_monotonize_feature_range_is_monotone_for_every_row(seed, where):
    model, rows = add_trend(generate_model(seed), 3), generate_rows(seed)
    label = "a" if model.n_outputs > 1 else None
    edited = apply(model, MonotonizeFeature(feature="x", where=where, direction="up", class_label=label))
    assert not check_monotone(model, "x", "up", where, label).holds
    assert check_monotone(edited, "x", "up", where, label).holds
    is_outside = ~compute_selection_mask(rows, (where,))
    np.testing.assert_array_equal(score_frame(edited, rows)[is_outside], score_frame(model, rows)[is_outside])


def repair_between_anchors(seed, slack):
    """Repair a main effect and a pair whose minimum total increase from one anchor to the other is `slack`."""
    rng, y = np.random.default_rng(seed), ContinuousAxis("y", np.array([0.0]))
    main, pair = rng.normal(size=X.size), rng.normal(size=(X.size, y.size))
    main[6] = main[1] - (pair[6] - pair[1]).min() + slack
    terms = Term((X,), main[:, None], np.ones(main.shape)), Term((X, y), pair[..., None], np.ones(pair.shape))
    where = Region("x", 1, 5)
    edited = apply(
        Model(FEATURES, terms, np.zeros(1), "identity"),
        MonotonizeFeature(feature="x", where=where, direction="up"),
    )
    return main, pair, edited


@pytest.mark.parametrize("slack", [0.0, 1e-9, 0.05])
@pytest.mark.parametrize("seed", range(3))
def test_monotonize_feature_handles_close_anchors(seed, slack):
    assert check_monotone(repair_between_anchors(seed, slack)[2], "x", "up", Region("x", 1, 5)).holds


@pytest.mark.parametrize("slack", [0.05, 2.0])
@pytest.mark.parametrize("seed", range(3))
def test_monotonize_feature_is_minimal_between_anchors(seed, slack):
    main, pair, edited = repair_between_anchors(seed, slack)

    def compute_steps(changes):
        total = main[:, None] + pair
        total[2:6] += changes.reshape(4, 5)[:, :1] + changes.reshape(4, 5)[:, 1:]
        return np.diff(total[1:-1], axis=0).ravel()

    weights = np.tile([1, *[0.25] * 4], 4)
    optimum = minimize(
        lambda changes: weights @ changes**2, np.zeros(20), constraints={"type": "ineq", "fun": compute_steps}
    )
    actual = np.column_stack(
        [edited.terms[0].scores[2:6, 0] - main[2:6], edited.terms[1].scores[2:6, :, 0] - pair[2:6]]
    )
    assert optimum.success
    assert weights @ actual.ravel() ** 2 == pytest.approx(optimum.fun, rel=0.02)

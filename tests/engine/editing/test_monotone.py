"""Tests of `check_monotone` and `MonotonizeFeature`."""

import copy
import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import logit

from ebm_engine.editing import MonotonizeFeature, Region, apply, resolve_edit
from ebm_engine.editing.monotone import check_monotone, has_ordered_bins
from ebm_engine.errors import InputError
from ebm_engine.estimators.ebm import build_estimator
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term, scoring
from ebm_engine.model.inputs import parse_rows
from tests.support.factories import GRADES, generate_model

NUMBERS = np.arange(-1, 22) / 2 + 0.1
VALUES = {
    "x": [*NUMBERS, None, "other"],
    "y": [*NUMBERS, None, "other"],
    "colour": ["red", "green", "blue", "grey", None, "other"],
    "grade": [*GRADES, None, "other"],
}


def compute_responses(model, rows):
    """Compute each row's score or, for a multiclass model, its probability of class "b"."""
    with warnings.catch_warnings(action="ignore"):
        scores = scoring.compute_scores(model, parse_rows(model, pd.DataFrame(rows, dtype=object)))
    return scores[:, 0] if model.n_outputs == 1 else scoring.convert_to_predictions(model, scores)[:, 1]


def compute_all_curves(model, feature):
    """Compute the response along the values of `feature`, for every combination of the other features."""
    other_features = [name for name in VALUES if name != feature]
    grid = itertools.product(*(VALUES[name] for name in other_features), VALUES[feature][:-2])
    rows = pd.DataFrame(grid, columns=[*other_features, feature], dtype=object)
    return compute_responses(model, rows).reshape(-1, len(VALUES[feature]) - 2)


def get_class_label(model):
    return "b" if model.n_outputs > 1 else None


def select_terms(model, *names):
    return replace(model, terms=tuple(term for term in model.terms if term.name in names))


def build_small_model(seed, shapes, n_outputs=1):
    """Build a model with three bins of x, in terms whose other axes have the category counts in `shapes`."""
    rng = np.random.default_rng(seed)
    terms, features = [], [Feature("x", "continuous", (0.0, 3.0))]
    for sizes in shapes:
        axes = [ContinuousAxis("x", np.array([1.0, 2.0]))]
        for size in sizes:
            features.append(Feature(f"z{len(features)}", "nominal"))
            axes.append(CategoricalAxis.from_labels(features[-1].name, list("abc"[:size])))
        shape = tuple(axis.size for axis in axes)
        terms.append(Term(tuple(axes), rng.normal(0, 1, (*shape, n_outputs)), rng.uniform(0.2, 5, shape)))
    link, classes = ("identity", None) if n_outputs == 1 else ("mlogit", ("a", "b", "c"))
    return Model(tuple(features), tuple(terms), np.zeros(n_outputs), link, classes)


@pytest.mark.parametrize("seed", range(8))
def test_monotonize_feature_is_monotone_for_every_row(seed):
    model, feature = generate_model(seed), ["x", "grade", "y"][seed % 3]
    if seed >= 6:
        model = replace(model, terms=tuple(term for term in model.terms if term.name != feature))
    direction, sign = [("up", 1), ("down", -1)][seed // 4]
    edit = MonotonizeFeature(feature=feature, direction=direction, class_label=get_class_label(model))
    repaired = apply(model, edit)
    assert (sign * np.diff(compute_all_curves(repaired, feature))).min() >= (
        0 if model.n_outputs == 1 else -1e-14
    )
    assert check_monotone(repaired, feature, direction, class_label=get_class_label(model)).holds
    assert resolve_edit(edit, repaired).is_empty
    assert all(term in repaired.terms for term in model.terms if feature not in term.features)


@pytest.mark.parametrize("seed", range(12))
def test_counter_example_violates_direction(seed):
    model = generate_model(seed)
    result = check_monotone(model, "x", "up", class_label=get_class_label(model))
    example = result.counter_example
    rows = [
        dict.fromkeys(VALUES, 1) | example.other_values | {"x": value}
        for value in (example.start, example.end)
    ]
    before, after = compute_responses(model, rows)
    assert result.status == "violated"
    assert example.start < example.end
    assert after < before
    expected_change = logit(after) - logit(before) if model.n_outputs > 1 else after - before
    assert example.change == pytest.approx(expected_change)


@pytest.mark.parametrize("seed", [0, 1, 2, 4])
def test_check_monotone_is_exact_for_pairs(seed):
    model = select_terms(generate_model(seed), "x", "x & y", "colour & x")
    main = Term((ContinuousAxis("x", np.arange(1, 20) / 2),), np.zeros((22, 1)))
    min_step = np.diff(compute_all_curves(replace(model, terms=(main, *model.terms[1:])), "x")).min()
    for slope, status in [(-min_step + 1e-9, "guaranteed"), (-min_step - 1e-9, "violated")]:
        linear_term = replace(main, scores=slope * np.arange(22.0)[:, None])
        assert (
            check_monotone(replace(model, terms=(linear_term, *model.terms[1:])), "x", "up").status == status
        )


def test_check_monotone_reports_cancelling_triple_as_unproven():
    model = build_small_model(0, [(2, 2)])
    triple = model.terms[0]
    triple = replace(triple, scores=np.repeat(triple.scores[:, :, :1], 4, axis=2))
    pair = Term(triple.axes[:2], -triple.scores[:, :, 0])
    result = check_monotone(replace(model, terms=(pair, triple)), "x", "up")
    assert result.status == "unproven"
    assert "cannot be guaranteed" in result.sentence


@pytest.mark.parametrize(
    ("shapes", "n_outputs"), [([(), (2,), (1,)], 1), ([(2,), (1,)], 1), ([(), (1, 1)], 1), ([(), (1,)], 3)]
)
def test_monotonize_feature_matches_slsqp_optimum(shapes, n_outputs):
    model = build_small_model(1, shapes, n_outputs)
    start = np.concatenate([term.scores.ravel() for term in model.terms])
    weights = np.concatenate(
        [np.repeat(term.weights / term.weights.sum(), n_outputs) for term in model.terms]
    )
    identity_blocks = np.split(np.eye(len(start)), np.cumsum([term.scores.size for term in model.terms])[:-1])
    tables = [part.reshape(5, -1, n_outputs, len(start)) for part in identity_blocks]
    signs = [[1]] if n_outputs == 1 else [[-1, 1, 0], [0, 1, -1]]
    steps = np.array(
        [
            sign @ sum(row_steps)
            for step, sign in itertools.product((1, 2), np.array(signs))
            for row_steps in itertools.product(*(table[step + 1] - table[step] for table in tables))
        ]
    )
    optimum = minimize(
        lambda x: (weights @ (x - start) ** 2, 2 * weights * (x - start)),
        np.zeros(len(start)),
        jac=True,
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda x: steps @ x, "jac": lambda _: steps},
        options={"ftol": 1e-12, "maxiter": 500},
    )
    repaired = apply(
        model, MonotonizeFeature(feature="x", direction="up", class_label=get_class_label(model))
    )
    actual = np.concatenate([term.scores.ravel() for term in repaired.terms])
    assert optimum.success
    assert (steps @ actual).min() > -1e-14
    assert weights @ (actual - start) ** 2 == pytest.approx(optimum.fun, rel=1e-4)


def test_monotonize_feature_preserves_scores_outside_range():
    model, where = generate_model(2), Region("x", 2.25, 7.25)
    repaired = apply(model, MonotonizeFeature(feature="x", direction="up", where=where, include_edges=False))
    before, after = compute_all_curves(model, "x"), compute_all_curves(repaired, "x")
    is_inside = (NUMBERS >= 2.25) & (NUMBERS < 7.25)
    assert np.array_equal(before[:, ~is_inside], after[:, ~is_inside])
    assert np.diff(after[:, is_inside]).min() >= 0
    assert check_monotone(repaired, "x", "up", where, include_edges=False).holds
    assert not check_monotone(repaired, "x", "up").holds


def test_check_monotone_orders_only_yes_no_categories():
    axis = CategoricalAxis.from_labels("asthma", ["Yes", "No"])
    term = Term((axis,), np.array([[0], [-0.3], [0.1], [0]]), np.array([0.0, 1, 3, 0]))
    model = Model((Feature("asthma", "nominal"),), (term,), np.zeros(1), "logit", (0, 1))
    assert check_monotone(model, "asthma", "up").sentence == (
        "The risk falls when asthma goes from 'No' to 'Yes' (odds × 0.67)."
    )
    repaired = apply(model, MonotonizeFeature(feature="asthma", direction="up"))
    assert repaired.terms[0].scores == pytest.approx(0)
    assert not has_ordered_bins(generate_model(0), "colour")
    with pytest.raises(InputError, match="no order"):
        check_monotone(generate_model(0), "colour")


def test_check_monotone_requires_class_for_multiclass():
    with pytest.raises(InputError, match="Choose a class"):
        check_monotone(generate_model(3), "x")


def test_estimator_monotonize_warns_about_interactions():
    estimator = build_estimator(select_terms(generate_model(2), "x", "x & y"))
    with pytest.warns(UserWarning, match=r"falls when x goes from .*monotonize_feature\('x', True\)"):
        copy.deepcopy(estimator).monotonize("x", True)
    estimator.monotonize_feature("x", increasing=True)
    assert np.diff(compute_all_curves(estimator.to_model(), "x")).min() >= 0


def test_monotonize_feature_preserves_support2_invariants(shared):
    model = load_document(shared / "models" / "support2.json").model
    repaired = apply(model, MonotonizeFeature(feature="age"))
    assert check_monotone(repaired, "age", "up").holds
    assert np.diff(repaired.get_term(("age",)).scores[1:-1, 0]).min() >= 0
    for before, after in zip(model.get_feature_terms("age"), repaired.get_feature_terms("age"), strict=True):
        assert not after.scores[..., -1, :].any()
        assert after.compute_mean(after.scores) == pytest.approx(before.compute_mean(before.scores), abs=1e-9)

"""Each operation on each kind of term, compared with a reference implementation."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.interpolate import CubicSpline
from sklearn.isotonic import IsotonicRegression

from ebm_engine import editing as e
from ebm_engine.editing import Region, apply, resolve_edit
from ebm_engine.editing.revert import propose_revert
from ebm_engine.errors import InputError
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term
from tests.support.factories import build_edited_document, generate_model, generate_rows, score_frame

LETTERS = tuple("abcdefghij")
AXES = {
    "x": ContinuousAxis("x", np.arange(1.0, 10)),
    "rank": CategoricalAxis.from_labels("rank", LETTERS),
    "name": CategoricalAxis.from_labels("name", LETTERS),
}
FEATURES = (Feature("x", "continuous", (0.0, 10.0)), Feature("rank", "ordinal"), Feature("name", "nominal"))
#: Each selects the bins 3 to 8 of its axis.
REGIONS = {"x": Region("x", 2, 8)} | {
    name: Region(name, categories=LETTERS[2:8]) for name in ("rank", "name")
}
#: The features of a term, and the feature along which the operation runs.
ORDERED_TERMS = [("x", "x"), ("rank", "rank"), ("x name", "x"), ("name rank", "rank"), ("name x rank", "x")]
ALL_TERMS = [*ORDERED_TERMS, ("name", "name"), ("x name", "name")]
POSITIONS = np.arange(6.0)


def build_model(features, n_outputs=1):
    rng, axes = np.random.default_rng(3), tuple(AXES[name] for name in features.split())
    shape = tuple(axis.size for axis in axes)
    bags = rng.normal(size=(2, *shape, n_outputs))
    term = Term(axes, bags.mean(axis=0), rng.uniform(1, 9, shape), bags.std(axis=0), bags)
    return Model(
        FEATURES,
        (term,),
        np.zeros(n_outputs),
        *(("mlogit", ("p", "q", "r")) if n_outputs > 1 else ("identity",)),
    )


def compute_edited_lines(edit_type, features, along, n_outputs, **options):
    """Apply an edit, and return the selected scores before and after it and their weights, as lines along `along`."""
    model = build_model(features, n_outputs)
    term, output = model.terms[0], n_outputs // 2
    where = tuple(REGIONS[name] for name in term.features)
    edit = edit_type(
        term=term.features, where=where, along=along, class_label="q" if output else None, **options
    )
    edited = apply(model, edit).terms[0]
    block = (slice(3, 9),) * len(term.axes)
    is_outside = np.ones(term.scores.shape, dtype=bool)
    is_outside[*block, output] = False
    np.testing.assert_array_equal(edited.scores[is_outside], term.scores[is_outside])
    np.testing.assert_array_equal(edited.edited, edited.scores != term.scores)
    np.testing.assert_allclose(edited.bags.mean(axis=0), edited.scores, atol=1e-12)
    np.testing.assert_allclose(edited.bags.std(axis=0), edited.deviations, atol=1e-12)
    assert term.name in edit.format_description(model)
    tables = (term.scores[*block, output], edited.scores[*block, output], term.weights[block])
    return [np.moveaxis(table, term.features.index(along), -1).reshape(-1, 6) for table in tables]


def build_isotonic_fitter(increasing):
    return lambda y, bin_weights: IsotonicRegression(increasing=increasing).fit_transform(
        POSITIONS, y, sample_weight=bin_weights
    )


def build_polynomial_fitter(degree):
    return lambda y, bin_weights: np.polyval(
        np.polyfit(POSITIONS, y, degree, w=np.sqrt(bin_weights)), POSITIONS
    )


def fit_natural_spline(y, bin_weights):
    basis = CubicSpline([0, 2, 5], np.eye(3), bc_type="natural")(POSITIONS)
    return basis @ np.linalg.solve(basis.T * bin_weights @ basis, basis.T * bin_weights @ y)


UNORDERED_OPERATIONS = [
    (e.Flatten, {}, lambda y, w: np.average(y, weights=w)),
    (e.Flatten, {"to": "zero"}, lambda y, w: 0),
    (e.Flatten, {"to": "left"}, lambda y, w: y[:, :1]),
    (e.Flatten, {"to": "right"}, lambda y, w: y[:, -1:]),
    (e.Rescale, {"factor": -0.5}, lambda y, w: y / -2),
    (e.Shift, {"amount": 0.25}, lambda y, w: y + 0.25),
    (e.SetValue, {"value": 7}, lambda y, w: 7),
    (e.Cap, {"ceiling": -0.5}, lambda y, w: np.minimum(y, -0.5)),
    (e.Cap, {"floor": -0.2, "ceiling": 0.1}, lambda y, w: np.minimum(np.maximum(y, -0.2), 0.1)),
]
ORDERED_OPERATIONS = [
    (e.Monotonize, {"direction": "up", "include_edges": False}, build_isotonic_fitter(True)),
    (e.Monotonize, {"direction": "down", "include_edges": False}, build_isotonic_fitter(False)),
    (e.Interpolate, {}, lambda y, w: np.linspace(y[0], y[-1], 6)),
    (e.Interpolate, {"method": "line"}, build_polynomial_fitter(1)),
    (e.Smooth, {"method": "polynomial", "degrees": 2}, build_polynomial_fitter(2)),
    (e.Smooth, {"method": "natural", "degrees": 2}, fit_natural_spline),
]


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize(("edit_type", "options", "expected"), UNORDERED_OPERATIONS)
def test_unordered_operation_matches_reference(edit_type, options, expected, n_outputs):
    for features, along in ALL_TERMS:
        before, after, weights = compute_edited_lines(edit_type, features, along, n_outputs, **options)
        np.testing.assert_allclose(after, np.broadcast_to(expected(before, weights), after.shape), atol=1e-12)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize(("edit_type", "options", "expected"), ORDERED_OPERATIONS)
def test_ordered_operation_matches_reference(edit_type, options, expected, n_outputs):
    for features, along in ORDERED_TERMS:
        before, after, weights = compute_edited_lines(edit_type, features, along, n_outputs, **options)
        np.testing.assert_allclose(after, list(map(expected, before, weights, strict=True)), atol=1e-9)
    with pytest.raises(InputError, match="no order to follow"):
        compute_edited_lines(edit_type, "name", "name", n_outputs, **options)


@pytest.mark.parametrize(("features", "along"), ORDERED_TERMS)
def test_monotonize_auto_selects_smaller_change(features, along):
    def compute_squared_change(direction):
        before, after, weights = compute_edited_lines(
            e.Monotonize, features, along, 1, direction=direction, include_edges=False
        )
        return (weights * (after - before) ** 2).sum()

    assert compute_squared_change("auto") == min(compute_squared_change("up"), compute_squared_change("down"))


@pytest.mark.parametrize(("features", "along"), ORDERED_TERMS)
def test_smooth_strength_ranges_from_identity_to_line(features, along):
    results = [
        compute_edited_lines(e.Smooth, features, along, 1, strength=strength) for strength in (0, 0.5, 0.7, 1)
    ]
    before, _, weights = results[0]
    assert (np.diff([(np.diff(after, 2) ** 2).sum() for _, after, _ in results]) < 0).all()
    np.testing.assert_allclose(results[0][1], before, atol=0.01)
    np.testing.assert_allclose(
        results[-1][1], list(map(build_polynomial_fitter(1), before, weights, strict=True)), atol=0.01
    )


def test_smooth_cross_validation_removes_noise():
    axis = ContinuousAxis("x", np.linspace(0, 10, 300)[1:-1])
    expected = np.sin(np.linspace(0, 10, axis.size))[:, np.newaxis]
    term = Term((axis,), expected + np.random.default_rng(0).normal(0, 0.3, expected.shape))
    smoothed = apply(replace(build_model("x"), terms=(term,)), e.Smooth(term=("x",))).terms[0]
    assert (smoothed.scores - expected)[1:-1].std() < 0.1


@pytest.mark.parametrize(("features", "along"), ALL_TERMS)
def test_simplify_minimizes_squared_error(features, along):
    for before, after, weights in zip(
        *compute_edited_lines(e.Simplify, features, along, 1, steps=3), strict=True
    ):
        order = np.argsort(before) if along == "name" else np.arange(6)
        y, bin_weights = before[order], weights[order]
        errors = [
            sum(
                bin_weights[part] @ (y[part] - np.average(y[part], weights=bin_weights[part])) ** 2
                for part in np.split(np.arange(6), breaks)
            )
            for breaks in combinations(range(1, 6), 2)
        ]
        assert len(set(after)) == 3
        assert weights @ (after - before) ** 2 == pytest.approx(min(errors))


@pytest.mark.parametrize("feature", list(AXES))
@pytest.mark.parametrize(("region_field", "bin_index"), [("missing", 0), ("unseen", 11)])
def test_set_value_changes_only_selected_special_bin(feature, region_field, bin_index):
    model, where = build_model(feature), (Region(feature, values=False, **{region_field: True}),)
    edited = apply(model, e.SetValue(term=(feature,), where=where, value=9)).terms[0]
    assert np.flatnonzero(edited.scores != model.terms[0].scores).tolist() == [bin_index]
    with pytest.raises(InputError, match="no bin that this tool can work on"):
        apply(model, e.Simplify(term=(feature,), where=where, steps=1))


def test_interpolate_preserves_special_bins():
    model = build_model("x")
    edited = apply(model, e.Interpolate(term=("x",))).terms[0]
    np.testing.assert_array_equal(edited.scores[[0, -1]], model.terms[0].scores[[0, -1]])


def test_region_bounds_insert_exact_cuts():
    model = build_model("x")
    edited = apply(model, e.Shift(term=("x",), where=(Region("x", 2.25, 100),), amount=1))
    rows = pd.DataFrame({"x": [np.nextafter(2.25, 0), 2.25, 99.9, 100]})
    np.testing.assert_allclose((score_frame(edited, rows) - score_frame(model, rows))[:, 0], [0, 1, 1, 0])
    old_weights, new_weights = model.terms[0].weights, edited.terms[0].weights
    np.testing.assert_allclose(
        new_weights[[3, 4, -3, -2]], [old_weights[3] / 4, old_weights[3] * 3 / 4, old_weights[-2], 0]
    )
    assert edited.terms[0].weights_estimated


@pytest.mark.parametrize("weights", [None, np.zeros(12), np.eye(12)[5]])
@pytest.mark.parametrize(
    ("edit_type", "options", "_"),
    [*UNORDERED_OPERATIONS, *ORDERED_OPERATIONS, (e.Smooth, {}, None), (e.Simplify, {"steps": 2}, None)],
)
def test_operation_handles_degenerate_selection(weights, edit_type, options, _):
    model = build_model("x")
    model = replace(model, terms=(replace(model.terms[0], weights=weights),))
    for high in (3, 4, 5, None):
        scores = (
            apply(model, edit_type(term=("x",), where=(Region("x", 2, high),), **options)).terms[0].scores
        )
        assert np.abs(scores).max() < 20


def test_edit_with_numpy_fields_round_trips():
    shift = e.Shift(term=["x"], where=[Region("x", np.int64(3))], amount=np.float32(1))
    document = build_edited_document(generate_model(0), shift, e.RemoveTerm(term=np.array(["y"])))
    reloaded = parse_document(encode_document(document))
    assert [entry.edits for entry in reloaded.entries] == [entry.edits for entry in document.entries]


def test_no_op_edit_resolves_to_empty_change():
    monotone = e.Monotonize(term=("x",), direction="up")
    model = apply(build_model("x"), monotone)
    for edit in (
        monotone,
        e.Rescale(term=("x",), factor=1),
        e.Shift(term=("x",), where=(Region("x", 2.5),), amount=0),
    ):
        assert resolve_edit(edit, model).is_empty


@pytest.mark.parametrize(("features", "_"), ALL_TERMS)
def test_restore_recovers_selected_scores_with_bags(features, _):
    original = build_model(features)
    key = original.terms[0].features
    flat = apply(original, e.Rescale(term=key, factor=0))
    restored = apply(flat, e.Restore(term=key, where=tuple(REGIONS[name] for name in key)), original).terms[0]
    block = (slice(3, 9),) * len(key)
    np.testing.assert_array_equal(restored.bags[:, *block], original.terms[0].bags[:, *block])
    np.testing.assert_array_equal(restored.scores[block], original.terms[0].scores[block])
    np.testing.assert_array_equal(restored.edited, restored.scores == 0)


ROWS = generate_rows(0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("feature", "value"), [("x", 3.3), ("colour", "blue"), ("grade", "mid")])
def test_treat_missing_as_matches_imputation(seed, feature, value):
    model = generate_model(seed)
    edited = apply(model, e.TreatMissingAs(feature=feature, value=value))
    np.testing.assert_array_equal(
        score_frame(edited, ROWS), score_frame(model, ROWS.fillna({feature: value}))
    )
    assert resolve_edit(e.TreatMissingAs(feature=feature, value=value, term=(feature,)), model).terms == (
        (feature,),
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("key", [("x", "y"), ("colour", "x"), ("x", "grade", "y")])
def test_decomposition_edits_preserve_predictions(seed, key):
    model = apply(generate_model(seed), e.RemoveTerm(term=("colour",)))
    purified, centred = apply(model, e.Purify(term=key)), apply(model, e.Centre(term=key))
    for edited in (purified, centred):
        np.testing.assert_allclose(score_frame(edited, ROWS), score_frame(model, ROWS), atol=1e-12)
        np.testing.assert_allclose(
            edited.get_term(key).compute_mean(edited.get_term(key).scores), 0, atol=1e-9
        )
    weighted = purified.get_term(key).scores * purified.get_term(key).get_effective_weights()[..., np.newaxis]
    for axis in range(len(key)):
        np.testing.assert_allclose(weighted.sum(axis=axis), 0, atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_removal_equals_flatten_to_mean(seed):
    model = generate_model(seed)
    keys = [term.features for term in model.get_feature_terms("x")]
    weighted = replace(model, terms=tuple(replace(term, weights=np.ones(term.shape)) for term in model.terms))
    flat = build_edited_document(weighted, *(e.Flatten(term=key) for key in keys)).model
    without_terms = build_edited_document(weighted, *(e.RemoveTerm(term=key) for key in keys)).model
    without_feature = apply(weighted, e.RemoveFeature(feature="x"))
    for edited in (without_terms, without_feature):
        np.testing.assert_allclose(
            score_frame(edited, ROWS.drop(columns="x")), score_frame(flat, ROWS), atol=1e-12
        )
    assert (len(without_terms.features), len(without_feature.features)) == (4, 3)


def test_recalibrate_shifts_intercept():
    model = generate_model(3)
    edited = build_edited_document(model, e.Recalibrate(shift=(1, 0, -1))).model
    np.testing.assert_allclose(
        score_frame(edited, ROWS), score_frame(model, ROWS) + np.array([1, 0, -1]), atol=1e-12
    )


def test_describe_changes_only_display_metadata():
    model = generate_model(3)
    edited = build_edited_document(model, e.Describe(feature="x", display_name="Age", unit="y")).model
    np.testing.assert_array_equal(score_frame(edited, ROWS), score_frame(model, ROWS))
    assert (edited.format_term_title(("x", "y")), edited.get_feature("x").unit) == ("Age & y", "y")


def test_revert_recomputes_only_dependent_edits():
    model = generate_model(0)
    shift, cap = e.Shift(term=("x",), where=(Region("x", high=5),), amount=1), e.Cap(term=("x",), ceiling=0)
    for later_edit, replayed in [
        (e.Shift(term=("x",), where=(Region("x", 6.1),), amount=1), False),
        (cap, True),
    ]:
        proposal = propose_revert(model, build_edited_document(model, shift, later_edit).entries, 1)
        np.testing.assert_array_equal(
            score_frame(proposal.result, ROWS), score_frame(apply(model, later_edit), ROWS)
        )
        assert proposal.edits[0].replayed == replayed
    with pytest.raises(InputError, match="nothing to revert"):
        propose_revert(model, build_edited_document(model, shift).entries, 2)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (e.Shift(term=("x",), where=(Region("x", 5, 5),), amount=1), "lower bound must be below"),
        (e.Shift(term=("x",), where=(Region("x", np.inf),), amount=1), "finite number"),
        (e.Shift(term=("x",), where=(Region("y", 1),), amount=1), "does not read 'y'"),
        (e.Shift(term=("x",), where=(Region("x", categories=("1",)),), amount=1), "is a number"),
        (e.Shift(term=("colour",), where=(Region("colour", 1),), amount=1), "has categories"),
        (e.Shift(term=("colour",), where=(Region("colour", categories=("pink",)),), amount=1), "no category"),
        (e.Shift(term=("x",), class_label="z", amount=1), "no class 'z'"),
        (e.Shift(term=("x",), amount=np.inf), "not finite"),
        (e.Shift(term=("x",), amount="much"), "has an invalid field"),
        (e.Flatten(term=("x",), to="top"), "has an invalid field"),
        (e.Cap(term=("x",)), "Give a lowest value"),
        (e.Cap(term=("x",), floor=1, ceiling=0), "must not be above"),
        (e.Smooth(term=("x",), strength=2), "between 0 and 1"),
        (e.Smooth(term=("x",), method="natural", degrees=0), "from 1 to 30"),
        (e.Simplify(term=("x",), steps=0), "at least 1"),
        (e.Restore(term=("x",)), "no original"),
        (e.Purify(term=("x",)), "Only an interaction"),
        (e.TreatMissingAs(feature="x", value="old"), "must be a finite number"),
        (e.TreatMissingAs(feature="colour", value="pink"), "no category"),
        (e.Recalibrate(shift=(1,)), "3 finite number"),
        (e.RemoveFeature(feature="z"), "no feature 'z'"),
    ],
)
def test_apply_rejects_invalid_edit(edit, message):
    with pytest.raises(InputError, match=message):
        apply(generate_model(3), edit)

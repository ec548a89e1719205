import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from msgspec.structs import replace

from ebm_engine import evaluation as ev
from ebm_engine.editing import Centre, Purify, Region, RemoveFeature, RemoveTerm, Rescale, Shift, apply
from ebm_engine.errors import InputError
from ebm_engine.evaluation.performance import curves
from ebm_engine.figures.contributions import build_contributions_figure
from ebm_engine.figures.performance import (
    build_calibration_figure,
    build_net_benefit_figure,
    build_precision_recall_figure,
    build_predicted_observed_figure,
    build_residuals_figure,
    build_roc_figure,
)
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model import scoring
from ebm_engine.model.inputs import parse_rows
from tests.support.datasets import (
    BINARY,
    MULTICLASS,
    POISSON,
    REGRESSION,
    bind_frame,
    build_scoring_setup,
    generate_frame,
)
from tests.support.factories import generate_model, generate_rows

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
RAISE_HIGH_X = Shift(term=("x",), where=(Region("x", low=5.3),), amount=1.0)


@pytest.mark.parametrize("seed", [BINARY, MULTICLASS])
def test_score_cache_matches_export_after_many_edits(seed):
    model, dataset, cache = build_scoring_setup(seed, n_rows=100)
    rng, edited = np.random.default_rng(seed), apply(model, RemoveTerm(term=("colour",)))
    for _ in range(1000):
        term = edited.terms[rng.integers(len(edited.terms))].features
        edited = apply(edited, Rescale(term=term, factor=rng.lognormal(0, 0.05)))
        scores = cache.scored(edited).scores
    np.testing.assert_array_equal(scores, ev.ScoreCache(dataset).scored(edited).scores)
    exported = parse_document(encode_document(Document(edited, edited))).model
    np.testing.assert_allclose(
        scores, scoring.compute_scores(exported, parse_rows(exported, dataset.frame)), rtol=0, atol=1e-13
    )


def test_score_cache_is_thread_safe():
    model, dataset, cache = build_scoring_setup(BINARY)
    versions = [apply(model, Shift(term=term.features, amount=n)) for term in model.terms for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        for version, predictions in zip(versions * 3, pool.map(cache.scored, versions * 3), strict=True):
            np.testing.assert_allclose(
                predictions.scores, scoring.compute_scores(version, dataset.rows), atol=1e-13
            )


def test_impact_returns_dataset_row_indices():
    model, dataset, cache = build_scoring_setup(BINARY)
    edited, odd = apply(model, RAISE_HIGH_X), np.arange(600) % 2 == 1
    old, new = cache.scored(model).prediction, cache.scored(edited).prediction
    selected = ev.compute_selection_mask(dataset, model, ("x",), RAISE_HIGH_X.where)
    np.testing.assert_array_equal(selected, dataset.frame.x >= 5.3)
    before, after = cache.scored(model, odd), cache.scored(edited, odd)
    actual = ev.impact(before, after)
    np.testing.assert_array_equal(actual.affected, np.flatnonzero(selected & odd))
    np.testing.assert_array_equal(actual.crossed_up, np.flatnonzero((old < 0.5) & (new >= 0.5) & odd))
    np.testing.assert_array_equal(ev.impact(after, before).crossed_down, actual.crossed_up)
    assert len(actual.crossed_up)
    assert not len(actual.crossed_down)
    assert actual.mean_after - actual.mean_before == pytest.approx((new - old)[odd].mean())
    largest = np.argsort(-(new - old) * odd, kind="stable")[:3]
    assert ev.find_largest_changes(before, after, 3) == [(row, old[row], new[row]) for row in largest]


@pytest.mark.parametrize(
    ("seed", "edit"),
    [(BINARY, Centre(term=("x",))), (BINARY, Purify(term=("x", "y"))), (MULTICLASS, RAISE_HIGH_X)],
)
def test_impact_is_empty_for_prediction_preserving_edit(seed, edit):
    model, _, cache = build_scoring_setup(seed)
    assert not len(ev.impact(cache.scored(model), cache.scored(apply(model, edit))).affected)


def test_partition_by_column_covers_each_row_once():
    model = generate_model(BINARY)
    extra_columns = {
        "site": [f"s{row % 30}" for row in range(600)],
        "weight": ["heavy", *[f"{n},5" for n in range(599)]],
        "blank": None,
    }
    dataset = bind_frame(model, generate_frame(model).assign(**extra_columns))
    labels = {}
    for column in dataset.frame.columns:
        groups = ev.partition_by_column(dataset, column)
        assert sorted(np.concatenate([group.rows for group in groups])) == list(range(600))
        labels[column] = [group.label for group in groups]
    assert labels["weight"] == [
        "under 150",
        "150 to under 300",
        "300 to under 450",
        "450 and up",
        "(unreadable)",
    ]
    assert (labels["outcome"], labels["site"][-1], labels["blank"]) == (
        ["0", "1"],
        "(all others)",
        ["(missing)"],
    )


def test_find_distribution_shifts_describes_shifted_features():
    model, is_selected = generate_model(BINARY), np.arange(600) < 200
    frame = generate_frame(model).assign(y=np.where(is_selected, 8.0, 2.0))
    frame.loc[:99, "colour"] = "red"
    frame.loc[100:, "colour"] = "blue"
    dataset = bind_frame(model, frame)
    assert [item.sentence for item in ev.find_distribution_shifts(dataset, model, is_selected)] == [
        "Their median y is 8, against 2 in the rest.",
        "colour is 'red' in 50% of them, against 0% of the rest.",
    ]
    assert [
        item.feature
        for item in ev.find_distribution_shifts(dataset, model, is_selected, excluded_features=["y"])
    ] == ["colour"]
    assert ev.find_distribution_shifts(dataset, model, np.ones(600, dtype=bool)) == []


@pytest.mark.parametrize("term", [("x",), ("colour",), ("colour", "x")])
@pytest.mark.parametrize("seed", range(4))
def test_estimate_observed_effects_recovers_true_term(seed, term):
    model, dataset, cache = build_scoring_setup(seed, n_rows=8000)
    output_index, label = (1, "b") if seed == MULTICLASS else (0, None)
    shifted_model = apply(model, Shift(term=term, class_label=label, amount=1.0))
    effects = ev.estimate_observed_effects(dataset, cache.scored(shifted_model), term, output_index)
    errors = np.array([(item.suggested - item.current + 1) / item.standard_error for item in effects])
    assert sum(item.n_rows for item in effects) > 7950
    assert 0.25 < np.sqrt(np.mean(errors**2)) < 1.8


@pytest.mark.parametrize(
    ("seed", "link"),
    [(REGRESSION, "identity"), (POISSON, "log"), (MULTICLASS, "mlogit"), (MULTICLASS, "vlogit")]
    + [(BINARY, link) for link in ("logit", "probit", "cloglog", "loglog", "cauchit")],
)
def test_recalibration_reaches_target_mean(seed, link):
    model, _, cache = build_scoring_setup(seed)
    model = replace(model, link=link, intercept=model.intercept + np.arange(model.n_outputs) + 4)
    after = cache.scored(apply(model, ev.recalibrate_to_outcomes(cache.scored(model))))
    for predictions in [after.select_positive_class(str(name)) for name in model.classes or ()] or [after]:
        assert predictions.prediction.mean() == pytest.approx(predictions.observed.mean(), abs=1e-8)
    first = replace(cache.scored(model), positive_index=0)
    recalibrated = cache.scored(apply(model, ev.recalibrate_to_mean(first, 0.02)))
    assert replace(recalibrated, positive_index=0).prediction.mean() == pytest.approx(0.02, abs=1e-9)


def test_recalibrate_to_mean_reaches_class_fractions():
    model, _, cache = build_scoring_setup(MULTICLASS)
    edit = ev.recalibrate_to_mean(cache.scored(model), {"a": 0.7, "b": 0.2, "c": 0.1})
    np.testing.assert_allclose(cache.scored(apply(model, edit)).responses.mean(axis=0), [0.7, 0.2, 0.1])


def test_recalibrate_from_prior_shifts_by_log_odds_difference():
    assert ev.recalibrate_from_prior(generate_model(BINARY), 0.5, 0.2).shift == pytest.approx([np.log(0.25)])


def test_recalibration_rejects_unreachable_target():
    model, _, cache = build_scoring_setup(MULTICLASS)
    with pytest.raises(InputError, match="above 0 and below 1"):
        ev.recalibrate_to_mean(cache.scored(model), 15)
    with pytest.raises(InputError, match="every class"):
        ev.recalibrate_to_outcomes(cache.scored(model, np.array([0])))


def test_importances_match_piml_definition():
    model, dataset, _ = build_scoring_setup(BINARY)
    contributions = dict(
        zip(
            (term.features for term in model.terms),
            scoring.compute_contributions(model, dataset.rows)[..., 0].T,
            strict=True,
        )
    )
    terms = {item.key: item for item in ev.compute_term_importances(model, dataset.rows)}
    pair = contributions["x", "y"]
    total = sum(contribution.var() for contribution in contributions.values())
    assert terms["x", "y"][2:] == pytest.approx(
        (np.abs(pair).mean(), np.ptp(pair), pair.var(), pair.var() / total)
    )
    grade = contributions[("grade",)] + contributions["y", "grade"] / 2 + contributions["x", "grade", "y"] / 3
    features = {item.key: item for item in ev.compute_feature_importances(model, dataset.rows)}
    assert features[("grade",)][2:5] == pytest.approx((np.abs(grade).mean(), np.ptp(grade), grade.var()))
    by_term, by_feature = ev.compute_term_importances(model), ev.compute_feature_importances(model)
    assert sum(item.mean_absolute for item in by_feature) == pytest.approx(
        sum(item.mean_absolute for item in by_term)
    )


@pytest.mark.parametrize("seed", range(8))
def test_explain_sample_contributions_sum_to_score(seed):
    model, dataset, cache = build_scoring_setup(seed)
    edited, sample = apply(model, RemoveFeature(feature="colour")), ev.extract_sample(dataset, 5)
    for version in (model, edited):
        explanation = ev.explain_sample(version, sample)
        assert explanation.prediction == pytest.approx(cache.scored(version).prediction[5])
        for contributions in (explanation.terms, explanation.features):
            assert explanation.intercept + sum(
                contribution.score for contribution in contributions
            ) == pytest.approx(explanation.score)
        bags = scoring.compute_bag_scores(version, dataset.rows)[:, 5, -1]
        assert explanation.standard_deviation == (
            pytest.approx(bags.std()) if model.bag_weights is not None else None
        )


def test_override_sample_values_parses_or_rejects_text():
    model, dataset, _ = build_scoring_setup(REGRESSION)
    sample = ev.override_sample_values(
        model, ev.extract_sample(dataset, 0), {"x": "7,5", "colour": " Blue", "y": ""}
    )
    row = dataset.frame.iloc[[0]].assign(x=7.5, colour="blue", y=np.nan)
    assert (
        ev.explain_sample(model, sample).score == scoring.compute_scores(model, parse_rows(model, row))[0, 0]
    )
    assert ev.format_sample_values(ev.override_sample_values(model, None, {"x": "3"})) == {
        "x": "3",
        "y": "",
        "colour": "",
        "grade": "",
    }
    for overrides, message in (
        ({"x": "1,234"}, "'1,234' is not a clear number"),
        ({"x": "high"}, "'high' is not a clear number"),
        ({"colour": "mauve"}, "no category 'mauve'"),
    ):
        with pytest.raises(InputError, match=message):
            ev.override_sample_values(model, sample, overrides)


def test_override_sample_values_keeps_unchanged_invalid_values():
    model = generate_model(REGRESSION)
    dataset = bind_frame(model, generate_rows(0, 2).assign(x=["?", "<0.1"], colour="pink"))
    sample = ev.extract_sample(dataset, 1)
    assert ev.format_sample_values(sample)["x"] == "<0.1"
    assert ev.explain_sample(
        model, ev.override_sample_values(model, sample, ev.format_sample_values(sample))
    ) == ev.explain_sample(model, sample)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("sort_by", ["row", "change", "outcome", "column:x", "column:colour"])
def test_list_prediction_rows_paginates_in_sorted_order(sort_by, descending):
    model, dataset, cache = build_scoring_setup(BINARY)
    rows = np.arange(100, 300)
    pair = cache.scored(model, rows), cache.scored(apply(model, RAISE_HIGH_X), rows)
    paged = [
        prediction_row
        for start in range(0, 200, 64)
        for prediction_row in ev.list_prediction_rows(dataset, *pair, start, start + 64, sort_by, descending)
    ]
    frame = dataset.frame.iloc[rows].assign(row=rows, change=pair[1].prediction - pair[0].prediction)
    expected = frame.sort_values(sort_by.removeprefix("column:"), ascending=not descending, kind="stable")
    assert [prediction_row.row for prediction_row in paged] == expected.row.tolist()
    assert [prediction_row.outcome for prediction_row in paged] == expected.outcome.astype(str).tolist()
    assert [prediction_row.values["colour"] for prediction_row in paged] == [
        None if pd.isna(c) else c for c in expected.colour
    ]


@pytest.mark.parametrize("seed", [REGRESSION, BINARY, MULTICLASS])
def test_performance_figures_show_each_version_or_placeholder(seed):
    model, _, cache = build_scoring_setup(seed)
    versions = {"Original": cache.scored(model), "<b>mine": cache.scored(apply(model, RAISE_HIGH_X))}
    classification_builders = [build_roc_figure, build_precision_recall_figure, build_net_benefit_figure]
    regression_builders = [build_residuals_figure, build_predicted_observed_figure]
    for build_figure in [
        build_calibration_figure,
        *(classification_builders if model.classes else regression_builders),
    ]:
        figure = go.Figure(json.loads(json.dumps(build_figure(versions), allow_nan=False)))
        assert {"Original", "&lt;b&gt;mine"} <= {trace.name for trace in figure.data}
        empty = build_figure({"Current": cache.scored(model, np.arange(0))})
        assert not empty["data"]
        assert empty["layout"]["annotations"]


def test_contributions_figure_pools_only_unchanged_small_terms():
    model, dataset, _ = build_scoring_setup(BINARY)
    sample = ev.extract_sample(dataset, 0)
    original = ev.explain_sample(model, sample)
    edited = ev.explain_sample(apply(model, RemoveTerm(term=original.terms[-1].key)), sample)
    figure = go.Figure(build_contributions_figure({"Original": original, "Edited": edited}, max_count=2))
    assert figure.layout.yaxis.ticktext[3:] == ("5 more, together",)
    assert figure.data[1].x[2] == 0
    assert [sum(bars.x) for bars in figure.data] == pytest.approx(
        [explanation.score - explanation.intercept for explanation in (original, edited)]
    )


def test_residual_quantiles_cover_80_percent():
    model, _, cache = build_scoring_setup(REGRESSION)
    predictions = cache.scored(model).labelled
    quantiles = curves.compute_residual_quantiles(predictions)
    residuals = (predictions.observed - predictions.prediction)[np.argsort(predictions.prediction)]
    for low, high, group in zip(quantiles.low, quantiles.high, np.array_split(residuals, 10), strict=True):
        assert np.mean((low <= group) & (group <= high)) == pytest.approx(0.8, abs=0.04)


def test_residuals_figure_counts_every_row():
    model, _, cache = build_scoring_setup(REGRESSION)
    predictions = cache.scored(model).labelled
    errors = predictions.observed - predictions.prediction
    heatmap = build_residuals_figure({"Current": predictions})["data"][0]
    counts = np.array(heatmap["z"], dtype=float)
    assert np.nansum(counts) == len(predictions)
    heights = heatmap["y0"] + heatmap["dy"] * np.flatnonzero(np.nansum(counts, axis=1))
    assert heights[[0, -1]] == pytest.approx([errors.min(), errors.max()])


@pytest.mark.parametrize("seed", [REGRESSION, BINARY, MULTICLASS])
def test_score_cache_keeps_unselected_scores_bit_identical(seed):
    model, dataset, cache = build_scoring_setup(seed)
    is_unselected = ~ev.compute_selection_mask(dataset, model, ("x",), RAISE_HIGH_X.where)
    before, after = (cache.scored(version).scores for version in (model, apply(model, RAISE_HIGH_X)))
    np.testing.assert_array_equal(after[is_unselected], before[is_unselected])

import numpy as np
import pytest
from msgspec.structs import replace

from ebm_engine import editing as e
from ebm_engine.evaluation.model_diff import diff
from ebm_engine.figures.model_diff import build_diff_plot_data
from ebm_engine.figures.terms import build_term_figure
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Term
from ebm_engine.model.rebinning import transpose_term
from tests.support.documents import BINARY, MULTICLASS
from tests.support.factories import generate_model
from tests.support.model_variants import reorder_classes, replace_term


def test_diff_ranks_all_terms_by_weighted_difference():
    def build_term(name, cuts, values, weights):
        return Term((ContinuousAxis(name, np.array(cuts)),), np.array(values)[:, None], np.array(weights))

    model = generate_model(BINARY)
    first = (
        build_term("x", [5.0], [0, 0.0, 1, 0], [0, 5.0, 5, 0]),
        build_term("y", [5.0], [0, -2.0, 2, 0], [0, 1.0, 1, 0]),
    )
    second = build_term("x", [8.0], [0, 0.0, 1, 0], [0, 8.0, 2, 0])
    shared_term = model.get_term(("grade",))
    actual = diff(
        replace(model, terms=(shared_term, *first)), replace(model, terms=(second, shared_term))
    ).terms
    assert [
        (term_diff.key, term_diff.presence, term_diff.largest_difference, term_diff.location)
        for term_diff in actual
    ] == [
        (("y",), "first only", 2, "y under 5"),
        (("x",), "both", -1, "x from 5 to under 8"),
        (("grade",), "both", 0, ""),
    ]
    assert [term_diff.mean_difference for term_diff in actual] == pytest.approx([2, 0.3, 0])


def test_diff_ignores_equivalent_representations():
    for model, order, sign in [
        (generate_model(BINARY), [1, 0], -1),
        (generate_model(MULTICLASS), [2, 0, 1], 1),
    ]:
        other = reorder_classes(model, order, sign)
        other = replace(other, terms=tuple(transpose_term(term, term.features[::-1]) for term in other.terms))
        reversed_axis = CategoricalAxis.from_labels("colour", ["GREY", "blue", "green", "red "])
        other = replace_term(
            other, Term((reversed_axis,), other.get_term(("colour",)).scores[[0, 4, 3, 2, 1, 5]])
        )
        actual = diff(model, other)
        assert not actual.differing
        assert not actual.intercept.any()


@pytest.mark.parametrize("seed", range(4))
def test_diff_figure_shows_both_models(seed):
    first, second = generate_model(seed), e.apply(generate_model(seed + 4), e.RemoveFeature(feature="y"))
    partial_term = Term(
        (CategoricalAxis.from_labels("colour", ["blue", "pink"]),), np.ones((4, first.n_outputs))
    )
    for term in diff(first, replace_term(second, partial_term)).terms:
        names = {
            trace.get("name") for trace in build_term_figure(build_diff_plot_data(term, ("A", "B")))["data"]
        }
        assert {"A", "B"} <= names

import numpy as np
import pytest
from interpret import utils as interpretml_utils
from scipy import special, stats

from ebm_engine import InputError, inv_link, link_func, purify
from ebm_engine.model.logistic import compute_logistic


@pytest.mark.parametrize("link", ["identity", "log", "logit", "mlogit", "vlogit"])
def test_link_conversions_match_interpretml(link):
    scores = np.random.default_rng(0).uniform(-2.5, 2.5, (20, 3) if link in ("mlogit", "vlogit") else 20)
    predictions = inv_link(scores, link)
    np.testing.assert_allclose(predictions, interpretml_utils.inv_link(scores, link), atol=1e-14)
    np.testing.assert_allclose(
        link_func(predictions, link), interpretml_utils.link_func(predictions, link), atol=1e-9
    )


@pytest.mark.parametrize(
    ("link", "distribution"),
    [
        ("probit", stats.norm),
        ("cloglog", stats.gumbel_l),
        ("loglog", stats.gumbel_r),
        ("cauchit", stats.cauchy),
    ],
)
def test_binary_links_match_scipy_distributions(link, distribution):
    scores = np.linspace(-2.5, 2.5, 21)
    np.testing.assert_allclose(inv_link(scores, link)[:, 1], distribution.cdf(scores), atol=1e-14)
    np.testing.assert_allclose(link_func(inv_link(scores, link), link), scores, atol=1e-9)


def test_inv_link_handles_extreme_scores():
    assert inv_link([-np.inf, -1000, 1000, np.inf], "logit")[:, 1].tolist() == [0, 0, 1, 1]
    assert inv_link([[np.inf, 0, np.inf]], "mlogit").tolist() == [[0.5, 0, 0.5]]
    assert inv_link([-np.inf], "monoclassification").tolist() == [[1]]


def test_inv_link_rejects_custom_link():
    with pytest.raises(InputError, match="scores but no predictions"):
        inv_link([0], "custom_regression")


def test_inv_link_rejects_unused_link_param():
    with pytest.raises(InputError, match="takes no link_param, got 2"):
        inv_link([0], "logit", 2)


@pytest.mark.parametrize("shape", [(5,), (5, 4), (4, 3, 5)])
@pytest.mark.parametrize("classes", [(), (3,)])
def test_purify_returns_exact_pure_decomposition(shape, classes):
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=shape + classes), rng.integers(0, 9, shape).astype(float)
    pure, parts, intercept = purify(scores, weights)
    broadcast_parts = [
        np.expand_dims(part, tuple(set(range(len(shape))) - set(axes))) for axes, part in parts
    ]
    np.testing.assert_allclose(sum(broadcast_parts, pure + intercept), scores, atol=1e-12)
    for axis in range(len(shape)):
        np.testing.assert_allclose((pure.T * weights.T).T.sum(axis=axis), 0, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"is_randomized": False}, {"tolerance": 1e-10}])
def test_purify_matches_interpretml(options):
    rng = np.random.default_rng(1)
    scores, weights = rng.normal(size=(4, 3, 5)), rng.uniform(1, 9, (4, 3, 5))
    pure, parts, intercept = purify(scores, weights, **options)
    expected = interpretml_utils.purify(scores, weights)
    np.testing.assert_allclose(pure, expected[0], atol=1e-8)
    np.testing.assert_allclose(intercept, expected[2], atol=1e-8)
    assert dict(parts).keys() == dict(expected[1]).keys()
    for axes, part in expected[1]:
        np.testing.assert_allclose(dict(parts)[axes], part, atol=1e-8)


def test_compute_logistic_matches_scipy():
    rng = np.random.default_rng(0)
    scores = np.append(rng.uniform(-708, 60, 50_000), rng.normal(size=50_000)).reshape(-1, 4)
    probabilities = compute_logistic(scores)
    np.testing.assert_allclose(probabilities, special.expit(scores), rtol=1e-15)
    for index in (np.s_[::-3, 1], np.s_[7], np.s_[5, 2], np.s_[:0], np.s_[::2, ::-1]):
        np.testing.assert_array_equal(compute_logistic(scores[index]), probabilities[index])
    assert isinstance(compute_logistic(np.array(0.5)), float)
    np.testing.assert_array_equal(compute_logistic(scores.T), probabilities.T)
    assert (np.diff(compute_logistic(np.sort(scores, axis=None))) >= 0).all()
    extremes = np.array([0, np.nan, np.inf, -np.inf, 1e300, -1e300, 37, -710])
    np.testing.assert_array_equal(compute_logistic(extremes), [0.5, np.nan, 1, 0, 1, 0, 1, 0])

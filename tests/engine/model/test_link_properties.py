"""The properties of each link agree with its functions."""

import numpy as np
import pytest

from ebm_engine.errors import InputError
from ebm_engine.model.links import get_link, is_valid_link, list_links

LINK_NAMES = [name for class_count in (None, 2, 3) for name in list_links(class_count)]
SCORES = np.array([[-1.2, 0.3, 0.9], [0.4, -0.1, 1.5]])
STEP = np.array([1.0, 0.0, 0.0])


@pytest.mark.parametrize("name", LINK_NAMES)
def test_derivative_matches_central_difference(name):
    link = get_link(name)
    upper, lower = (link.compute_responses(SCORES + sign * 1e-5 * STEP) for sign in (1, -1))
    derivatives = link.compute_derivatives(SCORES, link.compute_responses(SCORES))
    np.testing.assert_allclose(derivatives[:, 0], (upper - lower)[:, 0] / 2e-5, rtol=1e-4)


@pytest.mark.parametrize("name", LINK_NAMES)
def test_scale_properties_match_responses(name):
    link = get_link(name)
    before, after = link.compute_responses(SCORES), link.compute_responses(SCORES + STEP)
    assert link.is_softmax == (not np.allclose(before[:, 1:], after[:, 1:]))
    before, after = before[:, 0], after[:, 0]
    assert link.is_identity == np.allclose(after - before, 1)
    assert link.is_log == np.allclose(after / before, np.e)
    assert link.is_log_odds == np.allclose(after / (1 - after) * (1 - before) / before, np.e)


@pytest.mark.parametrize("name", list_links(2))
def test_mirror_link_gives_complement_probability(name):
    link = get_link(name)
    assert link.is_symmetric == (link.mirror_name is None)
    mirror = get_link(link.mirror_name or name)
    np.testing.assert_allclose(mirror.compute_responses(-SCORES), 1 - link.compute_responses(SCORES))


def test_custom_link_is_not_invertible():
    link = get_link("custom_regression")
    assert not link.is_invertible
    with pytest.raises(InputError, match="'custom_regression' cannot be inverted"):
        link.compute_responses(SCORES)


@pytest.mark.parametrize(
    ("name", "class_count", "expected"),
    [
        ("log", None, True),
        ("log", 2, False),
        ("vlogit", 2, False),
        ("custom_binary", 2, True),
        ("x", 2, False),
    ],
)
def test_link_validity_depends_on_class_count(name, class_count, expected):
    assert is_valid_link(name, class_count) == expected

"""Bags and held-out rows that keep each group on one side, on synthetic data."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from ebm_engine import ExplainableBoostingClassifier
from ebm_engine.errors import InputError
from ebm_engine.training import Settings, holdout
from ebm_engine.training.bagging import draw_bags, draw_inner_bags
from ebm_engine.training.preprocessing.targets import parse_training_target


def generate_patients(patient_count, rows_per_patient, seed):
    """Generate near-identical rows per patient, with an outcome that is independent of the features."""
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(patient_count), rows_per_patient)
    X = rng.normal(size=(patient_count, 6))[groups] + rng.normal(0, 0.02, (len(groups), 6))
    return X, rng.integers(0, 2, patient_count)[groups], groups


def test_fit_with_groups_learns_no_noise():
    (X, y, groups), (X_test, y_test, _) = generate_patients(250, 8, 0), generate_patients(3000, 1, 1)

    def compute_test_loss(groups, **parameters):
        ebm = ExplainableBoostingClassifier(outer_bags=8, max_rounds=600, interactions=5, **parameters)
        return log_loss(y_test, ebm.fit(X, y, groups=groups).predict_proba(X_test))

    assert compute_test_loss(None) > 0.85
    assert compute_test_loss(groups) == pytest.approx(np.log(2), abs=0.02)
    assert compute_test_loss(groups, inner_bags=2) == pytest.approx(np.log(2), abs=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_draw_bags_keeps_groups_whole_and_stratified(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 200, 1000)
    y = (groups < 20) & (rng.random(1000) < 0.7)
    target = parse_training_target(y, "log_loss", groups=[f"patient {group}" for group in groups])
    counts = draw_bags(target, Settings(outer_bags=6, validation_size=0.2), rng)
    for bag in counts:
        assert set(groups[bag > 0]).isdisjoint(groups[bag < 0])
        assert len(set(groups[bag < 0])) == round(0.2 * len(set(groups)))
        assert len(set(groups[(bag < 0) & y])) == pytest.approx(0.2 * len(set(groups[y])), abs=1)
    assert not draw_inner_bags(counts.T, 3, rng)[:, counts.T < 0].any()


def test_fit_with_one_row_per_group_equals_fit_without_groups():
    X, y, groups = generate_patients(120, 1, 2)
    ebm = ExplainableBoostingClassifier(outer_bags=2, max_rounds=20, interactions=1)
    expected = ebm.fit(X, y).predict_proba(X)
    for labels in (groups, [None] * len(y)):
        np.testing.assert_array_equal(ebm.fit(X, y, groups=labels).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": ["a"] * 40}, "groups has 1 distinct value, too few"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"groups": range(40), "bags": np.ones((40, 2))}, "bags and groups cannot both"),
    ],
)
def test_fit_rejects_invalid_groups(arguments, message):
    X, y, _ = generate_patients(40, 1, 3)
    with pytest.raises(InputError, match=message):
        ExplainableBoostingClassifier(outer_bags=2).fit(X, y, **arguments)


@pytest.mark.parametrize("group_count", [2, 3, 40])
def test_select_stratified_groups_holds_out_whole_groups(group_count):
    groups = np.arange(400) % group_count
    is_held_out = holdout.select_stratified_groups(groups % 2, groups, 0.2, 0)
    assert 0 < is_held_out.mean() < 1
    assert set(groups[is_held_out]).isdisjoint(groups[~is_held_out])

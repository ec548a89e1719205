"""A test of each term for an effect on the outcome that differs from the model's."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.drift.merged_bins import merge_bins
from ebm_engine.evaluation.drift.step_regression import Derivatives, StepArray, StepRegression
from ebm_engine.evaluation.performance.variance import find_clusters
from ebm_engine.jit import compile_cached
from ebm_engine.model import Axis, CategoricalAxis, FloatArray, IndexArray, Rows, Term, TermKey

#: The probability that any term is reported as changed when none has changed.
SIGNIFICANCE_LEVEL = 0.05
#: The minimum number of labelled rows or groups and, for a classifier, of rows outside its most frequent class.
MIN_ROW_COUNT, MIN_EVENT_COUNT = 30, 10
#: A smaller `effect_size` is not a change, however significant. For the identity link, the unit is the residuals'
#: standard deviation.
_MIN_EFFECT_SIZE = 0.03
_ROWS_PER_STEP, _MIN_STEP_ROWS = 60, 5
_MAX_NUMERIC_STEPS, _MAX_CATEGORY_STEPS, _MAX_TESTED_STEPS = 8, 12, 32
_MAX_CONDITIONED_TERMS = 10
#: An interaction's steps can also express a change in a main effect, so it needs this many times the evidence.
_ORDER_PENALTY = 1.5


class TermEffect(NamedTuple):
    """The result of testing one term for a changed effect.

    Attributes
    ----------
    term : tuple of str
        The term's features.
    p_value : float
        Bonferroni-adjusted for the number of terms, and conditional on the changed terms that were found before it.
    is_changed : bool
        Whether the change is significant, large enough to matter, and not attributed to another term.
    effect_size : float
        The root mean square of the change over the rows, on the link scale, less the part that noise explains.
    cell_steps : ndarray of int, with the term's shape
        The step of each cell, from 0. Missing and unseen values have steps of their own. A step may have no rows.
    """

    term: TermKey
    p_value: float
    is_changed: bool
    effect_size: float
    cell_steps: IndexArray


class _TermSteps(NamedTuple):
    cell_steps: IndexArray
    #: The index of each row's step among the `tested_count` tested steps; `tested_count` for the other steps.
    row_steps: StepArray
    tested_count: int


class _ScoreTest(NamedTuple):
    p_value: float
    #: The chi-squared statistic in standard deviations above its mean. It orders tests whose `p_value` underflows.
    strength: float
    effect_size: float


@compile_cached()
def _accumulate_step_sums(steps: StepArray, row_values: FloatArray, sums: FloatArray) -> None:
    """Add each of `row_values`, (n_rows, 6), to its step's row of `sums`, (n_steps, 6), in place."""
    for row in range(len(steps)):
        step = steps[row]
        for column in range(6):
            sums[step, column] += row_values[row, column]


@compile_cached()
def _accumulate_cluster_products(
    steps: StepArray, gradients: FloatArray, order: IndexArray, ends: IndexArray, products: FloatArray
) -> None:
    """Add the outer product of each cluster's gradient sums by step to `products`, (n_steps, n_steps), in place.

    `order` lists the rows cluster by cluster, and `ends` holds the end of each cluster in `order`.
    """
    sums, start = np.zeros(len(products)), 0
    for end in ends:
        for row in order[start:end]:
            sums[steps[row]] += gradients[row]
        for first in range(len(sums)):
            if sums[first]:
                for second in range(len(sums)):
                    products[first, second] += sums[first] * sums[second]
        sums[:] = 0
        start = end


def _compute_quadratic_form(
    vector: FloatArray, covariance: FloatArray, scales: FloatArray
) -> tuple[float, int]:
    """Return the chi-squared statistic of `vector` and the rank of `covariance`, relative to variances `scales`."""
    deviations = np.sqrt(np.maximum(scales, 1e-100))
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    is_positive = eigenvalues > 1e-4
    components = (vector / deviations) @ eigenvectors[:, is_positive]
    return float((components**2 / eigenvalues[is_positive]).sum()), int(is_positive.sum())


class _ScoreTester:
    """Score tests of step functions for one output, with the intercept and the slope as nuisance parameters."""

    def __init__(self, derivatives: Derivatives, covariate: FloatArray, groups: IndexArray | None) -> None:
        gradients, hessians = derivatives
        self._gradients, self._dispersion = gradients, derivatives.dispersion
        self._total_hessian = hessians.sum()
        # Centring makes the slope orthogonal to the intercept.
        covariate = covariate - hessians @ covariate / self._total_hessian
        self._nuisance_information = np.array([self._total_hessian, max(hessians @ covariate**2, 1e-100)])
        cluster_sums = row_sums = [gradients, gradients * covariate]
        self._clusters = None
        if groups is not None:
            cluster_sums = [np.bincount(groups, values) for values in row_sums]
            row_sums = [sums[groups] for sums in cluster_sums]
            self._clusters = np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))
        self._nuisance_gradients = np.sum(cluster_sums, axis=1)
        self._nuisance_products = np.inner(cluster_sums, cluster_sums)
        self._row_values = np.column_stack(
            [
                gradients,
                gradients**2,
                hessians,
                hessians * covariate,
                *(gradients * sums for sums in row_sums),
            ]
        )

    def test_steps(self, steps: _TermSteps) -> _ScoreTest:
        """Test whether the residuals differ between the tested `steps`.

        The statistic is the smaller of two. The sandwich version allows for weights, clusters and unequal variances,
        but overstates a step that has no events. The model-based version overstates one with a few surprising events.
        """
        count = steps.tested_count
        sums = np.zeros((count + 1, 6))
        _accumulate_step_sums(steps.row_steps, self._row_values, sums)
        products = np.diag(sums[:, 1])
        if self._clusters is not None:
            products[:] = 0
            _accumulate_cluster_products(steps.row_steps, self._gradients, *self._clusters, products)
        sums, products = sums[:count], products[:count, :count]
        hessians, cross_information, cross_products = sums[:, 2], sums[:, 2:4], sums[:, 4:]
        projection = cross_information / self._nuisance_information
        gradients = sums[:, 0] - projection @ self._nuisance_gradients
        information = np.diag(hessians) - projection @ cross_information.T
        explained, rank = _compute_quadratic_form(gradients, information, hessians)
        if not rank:
            return _ScoreTest(1.0, 0.0, 0.0)
        correction = projection @ cross_products.T
        sandwich = products - correction - correction.T + projection @ self._nuisance_products @ projection.T
        robust_statistic, _ = _compute_quadratic_form(gradients, sandwich, np.diag(products))
        statistic = min(explained / self._dispersion, robust_statistic)
        signal_fraction = 1 - rank / statistic if statistic > rank else 0.0
        return _ScoreTest(
            float(special.chdtrc(rank, statistic)),
            (statistic - rank) / np.sqrt(2 * rank),
            float(np.sqrt(signal_fraction * explained / self._total_hessian)),
        )


def _build_term_steps(
    term: Term, rows: Rows, row_indices: IndexArray | slice, bin_counts: dict[Axis, FloatArray]
) -> _TermSteps:
    """Merge the cells of `term` into steps. `bin_counts` holds the number of selected rows in each bin."""
    order = len(term.axes)
    cell_steps = np.zeros((), dtype=np.intp)
    for axis in term.axes:
        max_count = min(int(bin_counts[axis].sum() / _ROWS_PER_STEP), _MAX_NUMERIC_STEPS)
        if isinstance(axis, CategoricalAxis):
            max_count = _MAX_CATEGORY_STEPS
        axis_steps = merge_bins(axis, bin_counts[axis], max(round(max_count ** (1 / order)), 3 - (order > 1)))
        cell_steps = np.add.outer(cell_steps * (axis_steps[-1] + 1), axis_steps)
    cells = rows.compute_cell_indices(term.axes)[row_indices]
    cell_counts = bin_counts[term.axes[0]] if order == 1 else np.bincount(cells, minlength=cell_steps.size)
    step_counts = np.bincount(cell_steps.ravel(), cell_counts)
    largest = np.argsort(-step_counts, kind="stable")[:_MAX_TESTED_STEPS]
    tested = largest[step_counts[largest] >= _MIN_STEP_ROWS]
    tested_indices = np.full(len(step_counts), len(tested), dtype=np.uint8)
    tested_indices[tested] = np.arange(len(tested))
    return _TermSteps(cell_steps, tested_indices[cell_steps.ravel()].take(cells), len(tested))


def can_test_effects(predictions: Predictions) -> bool:
    """Return whether `predictions` have enough varied outcomes for `find_changed_effects`."""
    labelled = predictions.labelled
    if len(labelled) < MIN_ROW_COUNT or labelled.outcomes is None or not np.isfinite(labelled.scores).all():
        return False
    if find_clusters(labelled).cluster_count < MIN_ROW_COUNT:
        return False
    if labelled.task == "regression":
        return bool(np.ptp(labelled.outcomes) > 0)
    return bool(len(labelled) - np.bincount(labelled.outcomes.astype(np.intp)).max() >= MIN_EVENT_COUNT)


def find_changed_effects(predictions: Predictions, rows: Rows) -> list[TermEffect]:
    """Test each term of `predictions.model` for an effect that differs from the model's.

    Each test is a score test of a few steps of the term, with the model's score as the offset, after fitting an
    overall intercept and slope. Testing is forward: the most significant term joins the fit, and the other
    significant terms are tested again, so that one change is not also attributed to correlated terms.

    Parameters
    ----------
    predictions : Predictions
        Rows without an outcome are ignored.
    rows : Rows
        The features of the same rows, or of the whole dataset if `predictions` is a subset of it.

    Returns
    -------
    list of TermEffect
        One per term, in the model's order. No term is changed unless `can_test_effects(predictions)`.
    """
    model, labelled = predictions.model, predictions.labelled
    row_indices: IndexArray | slice = slice(None)
    if len(rows) != len(predictions):
        if labelled.row_indices is None:
            raise ValueError(f"rows has {len(rows)} rows, but predictions has {len(predictions)}.")
        row_indices = labelled.row_indices
    elif labelled is not predictions:
        row_indices = np.flatnonzero(~np.isnan(predictions.observed))
    bin_counts = {
        axis: np.bincount(rows.get_bins(axis)[row_indices], minlength=axis.size).astype(np.float64)
        for axis in {axis for term in model.terms for axis in term.axes}
    }
    steps = [_build_term_steps(term, rows, row_indices, bin_counts) for term in model.terms]
    effects = [
        TermEffect(term.features, 1.0, False, 0.0, term_steps.cell_steps)
        for term, term_steps in zip(model.terms, steps, strict=True)
    ]
    if not can_test_effects(predictions):
        return effects

    regression, groups = StepRegression(labelled), find_clusters(labelled).codes
    min_effect_size = _MIN_EFFECT_SIZE * model.link_function.log_odds_unit
    if model.link_function.is_identity:
        gradients, weights = regression.compute_derivatives(0)
        residual_variance = gradients**2 @ (1 / np.where(weights > 0, weights, np.inf)) / weights.sum()
        min_effect_size = max(
            min_effect_size * float(np.sqrt(residual_variance)), 1e-6 * float(labelled.scores.std())
        )
    candidates = list(range(len(effects)))
    for conditioned_count in range(_MAX_CONDITIONED_TERMS + 1):
        testers = [
            _ScoreTester(regression.compute_derivatives(index), covariate, groups)
            for index, covariate in enumerate(regression.covariates)
        ]
        strengths = {}
        for index in candidates:
            tests = [tester.test_steps(steps[index]) for tester in testers]
            test = min(tests, key=lambda result: (result.p_value, -result.strength))
            p_value = min(test.p_value * len(testers) * len(effects), 1.0)
            is_changed = bool(p_value < SIGNIFICANCE_LEVEL and test.effect_size >= min_effect_size)
            effects[index] = effects[index]._replace(
                p_value=p_value, is_changed=is_changed, effect_size=test.effect_size
            )
            strengths[index] = test.strength / _ORDER_PENALTY ** len(effects[index].term)
        candidates = [index for index in candidates if effects[index].is_changed]
        candidates.sort(key=lambda index: -strengths[index])
        if len(candidates) < 2 or conditioned_count == _MAX_CONDITIONED_TERMS:
            break
        regression.add_steps(steps[candidates.pop(0)].row_steps)
    # The remaining candidates were not tested against each other, so only the strongest on each feature counts.
    changed_features: set[str] = set()
    for index in candidates:
        if changed_features.isdisjoint(effects[index].term):
            changed_features.update(effects[index].term)
        else:
            effects[index] = effects[index]._replace(is_changed=False)
    return effects

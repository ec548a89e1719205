"""The reference scale against which detectors measure effect sizes and noise."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.findings.finding import format_count_with_percentage
from ebm_engine.formatting import format_percentage
from ebm_engine.model import BoolArray, FloatArray, Model, Term, scoring
from ebm_engine.model.bin_weights import compute_total_weight, has_count_weights
from ebm_engine.model.importance import compute_term_importances
from ebm_engine.model.target import Target, compute_effective_count

# The assumed size of the training set if neither the model nor a dataset gives it.
_DEFAULT_SAMPLE_COUNT = 5000
# A dataset with fewer rows is ignored if the model has training weights, because those are more informative.
_MIN_DATASET_ROWS = 50
_LOW_SUPPORT_COUNT, _LOW_SUPPORT_FRACTION = 30, 0.02
_MIN_GROUP_COUNT = 30
# In a main effect, the mean variance between bags times the sample count is about this multiple of the noise variance
# of one sample.
_BAG_VARIANCE_FACTOR = 2.2


class Residuals(NamedTuple):
    """The residuals of the original model on a dataset, shape (n_outputs, n_rows); 0 for unlabelled rows.

    For any group of rows, the sum of `gradients` divided by the sum of `weights` is the score shift that fits it.
    """

    gradients: FloatArray
    #: Normalized so that their sum is the effective number of labelled rows.
    weights: FloatArray
    #: The mean by which `gradients` and `weights` were divided, shape (n_outputs,). For a classifier it is the Fisher
    #: information of one row.
    mean_weight: FloatArray
    #: The variance of the gradient of one unweighted row.
    noise_variance: float


class EffectScale(Struct, frozen=True, eq=False):
    """The reference values against which detectors measure effect sizes and noise.

    They are computed from the original model, so that editing one term does not change the findings on other terms.
    """

    #: The score difference that counts as large: 1 in log-odds, or about the standard deviation of the predictions.
    unit: float
    #: Per output, the inverse variance of a score estimated from one sample.
    information: FloatArray
    #: Per output, the fraction of the samples in that class.
    class_fractions: FloatArray
    sample_count: float
    dataset: Dataset | None
    residuals: Residuals | None
    #: Whether the bin weights are numbers of rows. Otherwise only their proportions are used.
    has_count_weights: bool = True
    #: Whether messages describe a binary model's first class. It affects no id, priority or suggested edit.
    is_complement: bool = False
    #: The class of a binary model that is the harmful outcome. A feature is protective if it lowers the probability of
    #: this class.
    adverse_class: str | None = None
    #: The plural noun for the rows in messages.
    case_noun: str = "cases"

    @property
    def low_support_count(self) -> float:
        """The maximum sample count that is too low to support a large effect."""
        return min(_LOW_SUPPORT_COUNT, _LOW_SUPPORT_FRACTION * self.sample_count)

    def compute_priority(self, effect: float, fraction: float) -> float:
        """Compute the priority of a finding whose score difference `effect` applies to `fraction` of the samples.

        The priority grows sublinearly with `fraction`, because an error is equally severe for each member of a small
        group.
        """
        return float(min(abs(effect) / self.unit, 2.0) * fraction**0.3)

    def _count_rows_by_cell(self, term: Term) -> FloatArray | None:
        dataset = self.dataset
        if dataset is None or not len(dataset) or not all(map(dataset.binding.columns.get, term.features)):
            return None
        counts = np.bincount(dataset.rows.compute_cell_indices(term.axes), minlength=int(np.prod(term.shape)))
        return counts.reshape(term.shape).astype(np.float64)

    def estimate_cell_counts(self, term: Term) -> FloatArray:
        """Estimate the number of training samples in each cell of `term`, from its weights or else from the dataset."""
        weights = None if _has_weights(term) else self._count_rows_by_cell(term)
        weights = term.get_effective_weights() if weights is None else weights
        return weights * (self.sample_count / weights.sum())

    def has_cell_counts(self, term: Term) -> bool:
        return _has_weights(term) or self._count_rows_by_cell(term) is not None

    def describe_support(self, term: Term, cells: BoolArray) -> str:
        """Describe the number of samples in `cells`, such as "412 cases in the table (4.1%)"."""
        row_counts = self._count_rows_by_cell(term)
        if row_counts is not None and (row_counts[cells].any() or not _has_weights(term)):
            return format_count_with_percentage(
                row_counts[cells].sum(), row_counts.sum(), self.case_noun, "{} in the table"
            )
        return self.describe_training_support(term, cells)

    def describe_training_support(self, term: Term, cells: BoolArray) -> str:
        """Describe the training weight in `cells`: as a count if it is a number of rows, else as a percentage."""
        if term.weights is None or not term.weights.any():
            return f"an unknown number of {self.case_noun}"
        weight, total = term.weights[cells].sum(), term.weights.sum()
        if self.has_count_weights and not term.weights_estimated:
            return format_count_with_percentage(weight, total, self.case_noun, "training {}")
        percentage = format_percentage(weight / total, is_approximate=True)
        noun = self.case_noun if self.has_count_weights else "weight"
        return f"about {percentage} of the training {noun}".replace("about under", "under")


def _has_weights(term: Term) -> bool:
    return term.weights is not None and bool(term.weights.any())


def _compute_residuals(model: Model, dataset: Dataset | None) -> Residuals | None:
    if dataset is None or dataset.outcomes is None or not model.link_function.is_canonical:
        return None
    if (
        dataset.absent_features
        or (model.needs_init_score and dataset.target.offsets is None)
        or np.count_nonzero(~np.isnan(dataset.outcomes)) < _LOW_SUPPORT_COUNT
    ):
        return None
    scores, is_known = scoring.compute_scores(model, dataset.rows), ~np.isnan(dataset.outcomes)
    if dataset.target.offsets is not None:
        scores = scores + dataset.target.offsets
    predicted = model.link_function.compute_responses(scores).T
    observed = (
        dataset.outcomes == np.arange(model.n_outputs)[:, np.newaxis]
        if model.n_outputs > 1
        else dataset.outcomes
    )
    slopes = model.link_function.compute_derivatives(scores.T, predicted)
    sample_weights = np.where(is_known, dataset.target.weights, 0)
    mean_slopes = np.average(slopes, 1, sample_weights, keepdims=True).clip(1e-12)
    gradients, weights = (
        np.where(is_known, values / mean_slopes, 0) for values in (observed - predicted, slopes)
    )
    deviations = gradients - np.average(gradients, 1, sample_weights, keepdims=True)
    noise_variance = float(np.average(deviations**2, 1, sample_weights).mean())
    effective_count = compute_effective_count(sample_weights) / _compute_design_effect(
        dataset.target, deviations[0] * sample_weights
    )
    row_factors = sample_weights * (effective_count / sample_weights.sum())
    return Residuals(gradients * row_factors, weights * row_factors, mean_slopes[:, 0], noise_variance)


def _compute_design_effect(target: Target, residuals: FloatArray) -> float:
    """Return the factor, at least 1, by which the groups of `target` inflate the variance of a sum of `residuals`.

    A few large groups, such as sites, do not determine this factor, and give 1.
    """
    if target.groups is None or target.groups.max() < _MIN_GROUP_COUNT or not residuals.any():
        return 1.0
    return max(float(np.sum(np.bincount(target.groups, residuals) ** 2) / np.sum(residuals**2)), 1.0)


def _is_weighted(dataset: Dataset | None) -> bool:
    """Return whether `dataset` has sample weights, or shows signs of them."""
    if dataset is None:
        return False
    question = dataset.sampling_question
    return dataset.binding.weight is not None or (question is not None and question.role == "weight")


def _estimate_noise_from_bags(model: Model, sample_count: float) -> float:
    """Estimate the noise variance of a single sample, on the link scale, from the deviations between bags.

    Return 0 if no main effect of `model` has both recorded deviations and enough bins.
    """
    variances = [
        term.compute_mean(term.deviations**2)[0]
        for term in model.terms
        if len(term.axes) == 1 and term.deviations is not None and term.shape[0] > 20
    ]
    return float(np.median(variances) * sample_count / _BAG_VARIANCE_FACTOR) if variances else 0.0


def build_effect_scale(model: Model, dataset: Dataset | None) -> EffectScale:
    total_weight, are_counts = (
        compute_total_weight(model),
        has_count_weights(model) and not _is_weighted(dataset),
    )
    if total_weight and dataset is not None and len(dataset) < _MIN_DATASET_ROWS:
        dataset = None
    if total_weight and are_counts:
        sample_count = total_weight
    else:
        sample_count = (
            compute_effective_count(dataset.target.weights) if dataset else 0
        ) or _DEFAULT_SAMPLE_COUNT
    # The number of distinct values is a lower bound on `sample_count`.
    sample_count = float(max([sample_count, *(feature.n_unique or 0 for feature in model.features)]))
    variances = np.sort(compute_term_importances(model, "variance"))
    score_deviation = float(np.sqrt(variances.sum())) or 1.0
    residuals = _compute_residuals(model, dataset)
    if not (model.is_classifier and model.link_function.is_invertible):
        noise_variance = _estimate_noise_from_bags(model, sample_count)
        if residuals is not None:
            noise_variance = residuals.noise_variance
        # Without a noise estimate, assume that R² is 0.5.
        noise_variance = (
            max(noise_variance, 1e-6 * score_deviation**2) if noise_variance > 0 else score_deviation**2
        )
        # One dominant term, such as a leaked outcome, must not make all other effects look small.
        typical_deviation = min(score_deviation, 2 * float(np.sqrt(variances[:-1].sum())) or score_deviation)
        return EffectScale(
            0.6 * typical_deviation,
            np.array([1 / noise_variance]),
            np.ones(1),
            sample_count,
            dataset,
            residuals,
            are_counts,
        )
    scores = model.intercept + score_deviation * np.random.default_rng(0).normal(size=(2000, model.n_outputs))
    probabilities = model.link_function.compute_responses(scores)
    unit = model.link_function.log_odds_unit
    information = np.maximum((probabilities * (1 - probabilities)).mean(axis=0), 1e-9) / unit**2
    if residuals is not None:
        information = residuals.mean_weight
    return EffectScale(
        unit, information, probabilities.mean(axis=0), sample_count, dataset, residuals, are_counts
    )

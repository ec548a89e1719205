"""The drift of each feature of a dataset from a reference distribution."""

from typing import Literal

import numpy as np
from msgspec import Struct

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import get_class_index
from ebm_engine.evaluation.drift.distributions import (
    compute_cell_fractions,
    compute_feature_reference,
    estimate_effective_count,
)
from ebm_engine.evaluation.drift.stability_index import compare_fractions
from ebm_engine.model import MISSING, Axis, FloatArray, IndexArray, Model, Term
from ebm_engine.model.importance import compute_term_importances
from ebm_engine.model.inputs import find_primary_terms

type DriftLevel = Literal["none", "moderate", "serious"]

#: The conventional limits of the population stability index.
MODERATE_PSI, SERIOUS_PSI = 0.1, 0.25
#: The probability that sampling noise alone makes any feature of a dataset significant.
SIGNIFICANCE_LEVEL = 0.01
#: Moderate drift is serious if it shifts the mean score by this many log-odds or, for other links, standard deviations
#: of the training scores.
_SERIOUS_SHIFT = 0.1
#: A smaller shift, in the same unit, has no practical effect on predictions.
MIN_RELATIVE_SHIFT = 0.01


class FeatureDrift(Struct, frozen=True, eq=False):
    """The difference between one feature's distribution in a dataset and in the reference."""

    feature: str
    #: The population stability index, on about ten merged bins plus missing and unseen.
    psi: float
    #: The change in the mean contribution of the feature's terms to the score of the positive class. An interaction's
    #: change is divided evenly among its features.
    score_shift: float
    #: The largest absolute score shift of any class, in log-odds or in standard deviations of the training scores.
    relative_shift: float
    #: Whether the difference exceeds sampling noise, allowing for the number of features.
    is_significant: bool
    #: "none" unless `is_significant`. The limits apply to `psi` less the value that sampling noise gives.
    level: DriftLevel
    axis: Axis
    #: The merged bin of each bin of `axis`.
    bin_steps: IndexArray
    #: The weighted fraction of the rows in each bin of `axis`.
    fractions: FloatArray
    reference_fractions: FloatArray

    @property
    def is_empty(self) -> bool:
        """Whether the feature is missing in every row of the dataset."""
        return not self.fractions[1:].any()

    @property
    def missing_fraction(self) -> float:
        return float(self.fractions[MISSING])

    @property
    def reference_missing_fraction(self) -> float:
        return float(self.reference_fractions[MISSING])


class Drift(Struct, frozen=True, eq=False):
    """The drift of a dataset's features.

    Attributes
    ----------
    features : tuple of FeatureDrift
        By decreasing absolute `score_shift`. Empty if there is an `unavailable_reason`.
    unavailable_reason : str
        Why drift cannot be measured, with the remedy; empty if it can.
    """

    features: tuple[FeatureDrift, ...] = ()
    unavailable_reason: str = ""
    #: The class to which the score shifts refer; None for regression.
    class_name: str | None = None
    #: The score difference that counts as large, and the unit of `FeatureDrift.relative_shift`.
    score_unit: float = 1.0

    @property
    def score_shift(self) -> float:
        """The change in the mean score, without offsets."""
        return sum(feature.score_shift for feature in self.features)

    @property
    def max_psi(self) -> float | None:
        return max((feature.psi for feature in self.features), default=None)


def describe_unavailable_drift(model: Model, dataset: Dataset, reference: Dataset | None) -> str:
    """Return the reason why the drift of `dataset` cannot be measured, or an empty string if it can."""
    if not dataset.target.weights.any():
        return "The dataset has no cases with a weight above 0."
    if reference is not None:
        return "" if reference.target.weights.any() else "The training dataset has no cases to compare with."
    if all(term.weights is not None and term.weights.any() for term in (*model.terms, *dataset.model.terms)):
        return ""
    return (
        "There is nothing to compare with: the model file does not record how its training cases were "
        "distributed (it has no bin weights). Add the training table as a dataset with the role “training”."
    )


def _compute_score_shifts(model: Model, dataset: Dataset, reference: Dataset | None) -> dict[str, FloatArray]:
    """Compute the score shift of each feature of `model`, each with shape (n_outputs,)."""
    shifts = {feature.name: np.zeros(model.n_outputs) for feature in model.used_features}
    if model.link_function.is_single_class:
        return shifts
    for term in model.terms:
        if reference is None:
            reference_fractions = term.get_effective_weights() / term.get_effective_weights().sum()
        else:
            reference_fractions = compute_cell_fractions(reference, term.axes)
        differences = compute_cell_fractions(dataset, term.axes) - reference_fractions
        shift = differences.ravel() @ term.scores.reshape(-1, model.n_outputs)
        for name in term.features:
            shifts[name] += shift / len(term.features)
    return shifts


def _compute_score_unit(model: Model) -> float:
    """Return the score difference that counts as large: one log-odds, or the deviation of the training scores."""
    if model.is_classifier:
        return model.link_function.log_odds_unit
    return float(np.sqrt(compute_term_importances(model, "variance").sum())) or 1.0


def find_drift_axes(model: Model, dataset: Dataset) -> dict[str, tuple[Term, Axis]]:
    """Map each feature that `model` uses to the term and axis on which its distributions are compared.

    They come from the dataset's original model, because an edit only estimates the weights of the bins that it splits.
    """
    original_terms = find_primary_terms(dataset.model)
    return {name: original_terms.get(name, primary) for name, primary in find_primary_terms(model).items()}


def measure_drift(
    model: Model, dataset: Dataset, reference: Dataset | None = None, class_name: str | None = None
) -> Drift:
    """Measure the drift of each feature that `model` uses. Outcomes are not needed.

    Parameters
    ----------
    model : Model
        The dataset's model or an edited version, whose scores give the score shifts.
    dataset : Dataset
        The result of `bind`. Its weights apply, and its groups widen the allowance for sampling noise.
    reference : Dataset, optional
        The training data. By default the reference is the model's bin weights.
    class_name : str, optional
        The class to which the score shifts refer. By default the positive class of the dataset's binding.

    Returns
    -------
    Drift
        Its `features` each have `feature`, `psi`, `score_shift`, `missing_fraction` and `level`.
    """
    if reason := describe_unavailable_drift(model, dataset, reference):
        return Drift(unavailable_reason=reason)
    shifts, unit = _compute_score_shifts(model, dataset, reference), _compute_score_unit(dataset.model)
    positive_index = get_class_index(model, class_name or dataset.binding.positive_class)
    sign = -1.0 if len(model.class_names) == 2 and not positive_index else 1.0
    features = []
    for name, (term, axis) in find_drift_axes(model, dataset).items():
        shift = shifts[name]
        expected = compute_feature_reference(dataset.model, term, axis, reference)
        fractions = compute_cell_fractions(dataset, (axis,))
        comparison = compare_fractions(
            np.bincount(expected.bin_steps, fractions),
            estimate_effective_count(dataset.target, dataset.rows.get_bins(axis), expected.bin_steps),
            expected.step_fractions,
            expected.effective_count,
        )
        is_significant = comparison.p_value * len(shifts) < SIGNIFICANCE_LEVEL
        relative_shift = float(np.abs(shift).max() / unit)
        level: DriftLevel = "none"
        if is_significant and not fractions[1:].any():
            level = "serious"
        elif is_significant and comparison.excess_psi >= MODERATE_PSI:
            is_serious = comparison.excess_psi >= SERIOUS_PSI or relative_shift >= _SERIOUS_SHIFT
            level = "serious" if is_serious else "moderate"
        features.append(
            FeatureDrift(
                feature=name,
                psi=comparison.psi,
                score_shift=sign * float(shift[positive_index if model.n_outputs > 1 else 0]) + 0.0,
                relative_shift=relative_shift,
                is_significant=is_significant,
                level=level,
                axis=axis,
                bin_steps=expected.bin_steps,
                fractions=fractions,
                reference_fractions=expected.fractions,
            )
        )
    features.sort(key=lambda drift: (-abs(drift.score_shift), -drift.psi))
    return Drift(
        tuple(features),
        class_name=model.class_names[positive_index] if model.classes else None,
        score_unit=unit,
    )

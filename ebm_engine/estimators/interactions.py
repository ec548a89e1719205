"""Ranking of candidate interactions."""

import warnings
from collections.abc import Sequence
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.multiclass import type_of_target

from ebm_engine.errors import InputError
from ebm_engine.estimators.argument_types import InitScore, TableLike
from ebm_engine.estimators.docstrings import fill_docstring
from ebm_engine.estimators.fitting import compute_training_offset
from ebm_engine.objectives.definitions import LOG_LOSS, SQUARED_ERROR
from ebm_engine.training import Settings
from ebm_engine.training.parameter_types import FeatureTypes, TermList
from ebm_engine.training.preprocessing.targets import parse_training_target
from ebm_engine.training.settings import validate_settings
lazy from ebm_engine.training.interactions import compute_interaction_strengths
lazy from ebm_engine.training.preprocessing.features import compute_interaction_bins
lazy from ebm_engine.training.preprocessing.terms import parse_terms


def _infer_objective(y: ArrayLike, init_score: Any) -> str:
    if hasattr(init_score, "fit") and (is_classifier(init_score) or is_regressor(init_score)):
        return LOG_LOSS.name if is_classifier(init_score) else SQUARED_ERROR.name
    values = np.asarray(y).ravel()
    if values.dtype.kind not in "iuf":
        try:
            values = values.astype(np.float64)
        except TypeError, ValueError:
            return LOG_LOSS.name
    if not np.isfinite(values).all():
        return SQUARED_ERROR.name
    with warnings.catch_warnings(action="ignore"):
        target_type = type_of_target(values)
    has_one_score = init_score is not None and np.shape(init_score)[1:] in ((), (1,))
    # Integers with this many unique values are counts or amounts, not classes.
    is_numeric_target = target_type == "multiclass" and (
        has_one_score or (init_score is None and len(np.unique(values)) > 20)
    )
    return SQUARED_ERROR.name if target_type == "continuous" or is_numeric_target else LOG_LOSS.name


@fill_docstring()
def measure_interactions(
    X: TableLike,
    y: ArrayLike,
    interactions: int | TermList | None = None,
    init_score: InitScore | None = None,
    sample_weight: ArrayLike | None = None,
    feature_names: Sequence[str] | None = None,
    feature_types: FeatureTypes | None = None,
    max_interaction_bins: int = 64,
    min_samples_leaf: int = 4,
    min_hessian: float = 1e-4,
    reg_alpha: float = 0.0,
    reg_lambda: float = 0.0,
    max_delta_step: float = 0.0,
    objective: str | None = None,
) -> list[tuple[tuple[int, ...], float]]:
    """Rank candidate interactions with the FAST algorithm.

    Main effects contribute to a term's strength unless `init_score` accounts for them.

    Parameters
    ----------
    $X
    $y
    interactions : int or iterable of tuple, optional
        The number of pairs to return, or the terms to rank, of any order. None ranks all pairs.
    $init_score
    $sample_weight
    $feature_names
    $feature_types
    $max_interaction_bins
    $min_samples_leaf
    $min_hessian
    $reg_alpha
    $reg_lambda
    $max_delta_step
    objective : str, optional
        An objective of the estimators. None infers 'log_loss' or 'rmse' from `y` and `init_score`.

    Returns
    -------
    list of (tuple of int, float)
        The feature indices and strength of each term, strongest first.
    """
    settings = Settings(
        feature_names=feature_names,
        feature_types=feature_types,
        max_interaction_bins=max_interaction_bins,
        min_samples_leaf=min_samples_leaf,
        min_hessian=min_hessian,
        reg_alpha=reg_alpha,
        reg_lambda=reg_lambda,
        max_delta_step=max_delta_step,
        objective=objective or _infer_objective(y, init_score),
    )
    settings = validate_settings(settings)
    target = parse_training_target(
        y, settings.objective, sample_weight, compute_training_offset(init_score, X, y, settings.objective)
    )
    bins = compute_interaction_bins(X, target, settings)
    axes = list(bins)
    count = int(interactions) if isinstance(interactions, Integral) else 0
    if count < 0:
        raise InputError(f"interactions cannot be negative, but is {count}.")
    terms: list[tuple[int, ...]]
    if interactions is None or isinstance(interactions, Integral):
        terms = list(combinations(range(len(axes)), 2))
    else:
        terms = parse_terms(interactions, [axis.feature for axis in axes], "interactions")
    term_strengths = compute_interaction_strengths(
        [tuple([axes[index] for index in term]) for term in terms], bins.__getitem__, target, settings
    )
    ranked_indices = np.argsort(-term_strengths, kind="stable")[: count or None]
    return list(
        zip(
            [terms[index] for index in ranked_indices.tolist()],
            term_strengths[ranked_indices].tolist(),
            strict=True,
        )
    )

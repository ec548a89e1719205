"""Conversion and merging of in-memory estimators, including InterpretML's."""

import copy
from collections.abc import Iterable

from msgspec.structs import replace
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError

from ebm_engine.errors import InputError
from ebm_engine.estimators.ebm import (
    Estimator,
    ExplainableBoostingClassifier,
    ExplainableBoostingRegressor,
    build_estimator,
)
from ebm_engine.model.merge import merge_models
from ebm_engine.model.validation import validate_model
from ebm_engine.training.settings import serialize_settings


def from_interpret(estimator: BaseEstimator) -> Estimator:
    """Convert an InterpretML estimator.

    Parameters
    ----------
    estimator : BaseEstimator
        A fitted Explainable Boosting Machine.

    Returns
    -------
    ExplainableBoostingClassifier or ExplainableBoostingRegressor
        An independent copy with the same predictions.
    """
    if not hasattr(estimator, "eval_terms"):
        raise InputError(
            f"estimator must be an Explainable Boosting Machine, got {type(estimator).__name__}."
        )
    if not hasattr(estimator, "term_scores_"):
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet.")
    if isinstance(estimator, Estimator):
        return estimator.copy()
    converted = (
        ExplainableBoostingClassifier() if hasattr(estimator, "classes_") else ExplainableBoostingRegressor()
    )
    parameter_names = converted.get_params()
    for name, value in vars(estimator).items():
        if name in parameter_names:
            setattr(converted, name, value)
        elif name.endswith("_"):
            setattr(converted, name, copy.deepcopy(value))
    model = converted.to_model()
    validate_model(model)
    params = {name: value for name, value in serialize_settings(converted).items() if name in vars(estimator)}
    converted._set_model(replace(model, params=params or None), previous=model)
    return converted


def merge_ebms(models: Iterable[BaseEstimator]) -> Estimator:
    """Merge estimators by pooling their outer bags.

    Parameters
    ----------
    models : iterable of BaseEstimator
        Fitted estimators of this package or of InterpretML, with the same link and classes.

    Returns
    -------
    ExplainableBoostingClassifier or ExplainableBoostingRegressor
        A model whose scores are the weighted mean of the scores of `models`.
    """
    estimators = [model if isinstance(model, Estimator) else from_interpret(model) for model in models]
    merged = build_estimator(merge_models([model.to_model() for model in estimators]))
    if is_classifier(merged):
        merged.classes_ = copy.copy(estimators[0].classes_)
    return merged

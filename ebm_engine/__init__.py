"""Explainable Boosting Machines: train, score, edit, read and write."""

from ebm_engine.errors import InputError, UnseenValueWarning

# Lazy, so that the dashboard and `--help` do not import scikit-learn.
lazy from ebm_engine.estimators import (
    ExplainableBoostingClassifier,
    ExplainableBoostingRegressor,
    from_interpret,
    load,
    measure_interactions,
    merge_ebms,
)
lazy from ebm_engine.model.links import inv_link, link_func
lazy from ebm_engine.model.purify import purify
lazy from ebm_engine.validation import validate

__all__ = [
    "ExplainableBoostingClassifier",
    "ExplainableBoostingRegressor",
    "InputError",
    "UnseenValueWarning",
    "from_interpret",
    "inv_link",
    "link_func",
    "load",
    "measure_interactions",
    "merge_ebms",
    "purify",
    "validate",
]

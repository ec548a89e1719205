"""The scikit-learn interface of the engine: drop-in replacements for InterpretML's EBMs."""

from ebm_engine.estimators.ebm import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from ebm_engine.estimators.interactions import measure_interactions
from ebm_engine.estimators.interop import from_interpret, merge_ebms
from ebm_engine.estimators.loading import load

__all__ = [
    "ExplainableBoostingClassifier",
    "ExplainableBoostingRegressor",
    "from_interpret",
    "load",
    "measure_interactions",
    "merge_ebms",
]

"""Training: `train_model` fits a complete model, and `train_terms` boosts given terms from an offset."""

from ebm_engine.training.progress import Cancelled, Progress
from ebm_engine.training.settings import RegressionSettings, Settings

# Loading an estimator needs the settings, but not the kernels.
lazy from ebm_engine.training.trainer import train_model, train_terms

__all__ = ["Cancelled", "Progress", "RegressionSettings", "Settings", "train_model", "train_terms"]

"""The pipeline from a raw table to a split and a trained model."""

from ebm_engine.recipes.pipeline import train_recipe
from ebm_engine.recipes.specification import Recipe, Split

__all__ = ["Recipe", "Split", "train_recipe"]

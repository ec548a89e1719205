"""Imports that the fork server runs once, so that test servers start quickly."""

import app.server.runner  # noqa: F401
from ebm_engine.recipes.pipeline import train_recipe  # noqa: F401

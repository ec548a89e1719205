"""Baseline models, and their comparison with an EBM."""

from ebm_engine.challengers.comparison import compare

__all__ = ["compare"]

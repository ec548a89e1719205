"""Validation of a model on several datasets: the results that `validate` and reports present."""

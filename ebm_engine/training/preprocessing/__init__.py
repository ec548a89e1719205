"""Validation and binning of `X`, `y` and term lists."""

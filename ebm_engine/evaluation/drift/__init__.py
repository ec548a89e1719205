"""Differences between a dataset and the training data: in the features' distributions, and in their effects."""

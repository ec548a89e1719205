"""Redaction of the values of identifying features that a review removed."""

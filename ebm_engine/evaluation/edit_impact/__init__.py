"""Affected rows and paired metric intervals between two versions of a model."""

"""Subgroups, and differences between sets of rows."""

"""Widgets, the dialog frame and job progress."""

"""Metrics, curves and recalibration."""

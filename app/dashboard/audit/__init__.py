"""Findings, term notes, notifications and sign-off."""

"""Objectives: one definition each, with its link, derivatives and deviance."""

"""Model updating: a sequence of increasingly flexible corrections for one dataset, compared by cross-validation."""

"""Local explanations, importances and observed effects."""

"""The dashboard and the command line. `app.show(model, X, y)` opens a review from Python."""

# Lazy, so that `ebm-workbench --help` does not import Dash.
lazy from app.notebook import show

__all__ = ["show"]

"""Plotly figures as plain dicts, shared by the dashboard, the report and notebooks."""

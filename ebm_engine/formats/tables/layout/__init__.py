"""Separation of a table's data rows from titles, headers, units rows and footers."""

"""Readers of data files: one module per file format."""

from ebm_engine.formats.tables.reader import read_table, read_table_for

__all__ = ["read_table", "read_table_for"]

"""The data directory: a SQLite database and content-addressed files. It stores bytes and imports no model code."""

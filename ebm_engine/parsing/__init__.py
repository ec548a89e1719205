"""Parsing of a table's columns into numbers, categories and dates, and reports of mismatches."""

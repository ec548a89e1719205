"""Parsing of text as missing values, labels and numbers, shared by table files and the Python API."""

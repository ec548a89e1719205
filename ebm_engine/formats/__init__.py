"""Readers and writers of data files, model files and exports."""
